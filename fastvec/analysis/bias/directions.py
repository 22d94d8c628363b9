"""Finding a direction of bias, and measuring words along it."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvec.analysis.bias.arguments import (
    BIAS_ENTRIES,
    NEGLIGIBLE,
    KeySets,
    as_key_sets,
    unit_direction,
)
from fastvec.analysis.bias.results import Extremes
from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key, as_keys
from fastvec.core.validation import check_choice, check_integer
from fastvec.linalg.norms import l2_normalize
from fastvec.vectors.internal import known_keys
from fastvec.vectors.queries import ScoredKeys
from fastvec.vectors.vectors import QUERY_ENTRIES, Vectors


@fill_docstring(BIAS_ENTRIES)
def direction(
    vectors: Vectors,
    pairs: KeySets,
    *,
    method: str = "mean",
    n_components: int = 1,
    skip_unknown: bool = False,
) -> NDArray[np.float32]:
    """Return the unit direction that points to the first word of a pair, or of each pair.

    For two lists of words that each stand for one end, use `axis`.

    Parameters
    ----------
    {vectors}
    {pairs}
    {method}
    {skip_unknown_sets}

    Returns
    -------
    ndarray of shape (dim,) or (n_components, dim), float32
        One unit vector, or with several components orthonormal rows.

    Examples
    --------
    >>> import fastvec as fv
    >>> vectors = fv.Vectors(["she", "he", "queen", "king"], [[1, 1], [-1, 1], [2, 5], [-2, 5]])
    >>> fv.bias.direction(vectors, [("she", "he"), ("queen", "king")]).tolist()
    [1.0, 0.0]
    """
    check_choice("method", method, ["mean", "pca"])
    check_integer("n_components", n_components, 1)
    key_sets = as_key_sets(vectors, pairs, skip_unknown)
    groups = [vectors[words].astype(np.float64) for words in key_sets]
    if not groups:
        raise ValueError("a direction needs at least one pair of known keys")
    mean_difference = np.mean([group[0] - group[1:].mean(axis=0) for group in groups], axis=0)
    scale = _largest_norm(groups)
    if method == "mean":
        if n_components > 1 or any(len(group) > 2 for group in groups):
            raise ValueError(
                'several components, or sets of over two words, need method="pca"; for two lists '
                "that each stand for one end, use bias.axis(vectors, toward, away)"
            )
        if np.linalg.norm(mean_difference) <= NEGLIGIBLE * scale:
            raise ValueError("the pairs give no direction: their differences are zero or cancel")
        return l2_normalize(mean_difference / scale)
    centered = np.concatenate([group - group.mean(axis=0) for group in groups])
    _, singular_values, components = np.linalg.svd(centered, full_matrices=False)
    n_spanned = int((singular_values > NEGLIGIBLE * scale).sum())
    if n_spanned < n_components:
        raise ValueError(f"n_components is {n_components}, but the pairs span only {n_spanned}")
    components = components[:n_components]
    components[components @ mean_difference < 0] *= -1  # Each points to the first words.
    return l2_normalize(components[0] if n_components == 1 else components)


@fill_docstring(BIAS_ENTRIES)
def axis(
    vectors: Vectors,
    toward: Key | Iterable[Key],
    away: Key | Iterable[Key],
    *,
    skip_unknown: bool = False,
) -> NDArray[np.float32]:
    """Return the unit direction from the mean of the `away` words to that of the `toward` words.

    Longer vectors count for more, so pass `vectors.normalize()` to give every word the same weight.

    Parameters
    ----------
    {vectors}
    toward, away : key or iterable of keys
        The words of each pole. The two may differ in number.
    {skip_unknown}

    Returns
    -------
    ndarray of shape (dim,), float32
        A unit vector.

    Examples
    --------
    >>> import fastvec as fv
    >>> vectors = fv.Vectors(["good", "great", "bad"], [[1, 1], [3, 3], [-2, 2]])
    >>> fv.bias.axis(vectors, ["good", "great"], "bad").tolist()
    [1.0, 0.0]
    """
    lists = map(vectors.keys().list_in_order, (toward, away))
    poles = [vectors[known_keys(vectors, keys, skip_unknown)].astype(np.float64) for keys in lists]
    if not all(map(len, poles)):
        raise ValueError("toward and away each need at least one key that is known")
    difference = poles[0].mean(axis=0) - poles[1].mean(axis=0)
    scale = _largest_norm(poles)
    if np.linalg.norm(difference) <= NEGLIGIBLE * scale:
        raise ValueError("toward and away give no direction: they have the same mean")
    return l2_normalize(difference / scale)


def _largest_norm(matrices: list[NDArray[np.float64]]) -> float:
    """Return the length of the longest row of any of the matrices."""
    return max(np.linalg.norm(matrix, axis=1).max() for matrix in matrices)


@fill_docstring(BIAS_ENTRIES)
def scores(
    vectors: Vectors, keys: Iterable[Key], direction: ArrayLike, *, skip_unknown: bool = False
) -> NDArray[np.float32]:
    """Return each key's cosine with a direction.

    Parameters
    ----------
    {vectors}
    keys : iterable of keys
        The words to measure.
    {single_direction}
    skip_unknown : bool, default False
        Whether a key that has no vector gets NaN, in place of a `KeyError`.

    Returns
    -------
    ndarray of shape (n_keys,), float32
        The cosines, in the order of `keys`.

    Examples
    --------
    >>> import fastvec as fv
    >>> vectors = fv.Vectors(["good", "bad", "superb", "dull"], [[1, 0], [-1, 0], [4, 3], [-3, 4]])
    >>> sentiment = fv.bias.axis(vectors, "good", "bad")
    >>> [round(x, 2) for x in fv.bias.scores(vectors, ["superb", "dull"], sentiment).tolist()]
    [0.8, -0.6]
    """
    unit = unit_direction(direction, vectors.dim)
    return vectors.similarity_matrix(as_keys(keys), unit, skip_unknown=skip_unknown)[:, 0]


@fill_docstring(BIAS_ENTRIES, QUERY_ENTRIES)
def rank(
    vectors: Vectors,
    direction: ArrayLike,
    k: int = 10,
    *,
    among: Iterable[Key] | None = None,
    skip_unknown: bool = False,
) -> Extremes:
    """Return the keys that lie farthest along a direction, and farthest against it.

    Parameters
    ----------
    {vectors}
    {single_direction}
    k : int, default 10
        The number of keys at each end, at most.
    {among}
    {skip_unknown}

    Returns
    -------
    Extremes
        The named tuple `(toward, away)` of two lists of keys with their cosines.

    Examples
    --------
    >>> import fastvec as fv
    >>> vectors = fv.Vectors(["superb", "fine", "dull"], [[4, 3], [1, 4], [-3, 4]])
    >>> [key for key, cosine in fv.bias.rank(vectors, [1, 0], k=2).toward]
    ['superb', 'fine']
    """
    unit = unit_direction(direction, vectors.dim)
    ends = np.array([unit, -unit])
    keys, _, cosines = vectors.search(ends, k, among=among, skip_unknown=skip_unknown)
    return Extremes(
        toward=ScoredKeys(zip(keys[0], cosines[0].tolist(), strict=True)),
        away=ScoredKeys(zip(keys[1], (-cosines[1]).tolist(), strict=True)),
    )
