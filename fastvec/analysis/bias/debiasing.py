"""Hard debiasing (Bolukbasi et al. 2016): neutralising words, and equalising sets of them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvec._native.linalg import cosine
from fastvec.analysis.bias.arguments import (
    BIAS_ENTRIES,
    NEGLIGIBLE,
    KeySets,
    as_key_sets,
    orthonormal_basis,
)
from fastvec.analysis.bias.directions import direction as find_direction
from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key, Keys
from fastvec.linalg.norms import l2_normalize
from fastvec.vectors.internal import (
    copy_matrix,
    known_keys,
    subwords_of,
    unseen_spelling,
    with_matrix,
    wrap_vectors,
)
from fastvec.vectors.subwords.steps import AffineStep, NormalizeStep, OverrideStep, Step
from fastvec.vectors.validation import check_finite
from fastvec.vectors.vectors import Vectors


@fill_docstring(BIAS_ENTRIES)
def neutralize(
    vectors: Vectors, keys: Iterable[Key], direction: ArrayLike, *, skip_unknown: bool = False
) -> Vectors:
    """Remove from some words' vectors the part that lies along a direction.

    Parameters
    ----------
    {vectors}
    keys : iterable of keys
        The words to neutralise. If they cover every stored key, the unseen words of subword vectors
        are neutralised too.
    {subspace}
    {skip_unknown}

    Returns
    -------
    Vectors
        All keys. The neutralised vectors are not scaled back to their length.

    Examples
    --------
    >>> import fastvec as fv
    >>> vectors = fv.Vectors(["she", "he", "nurse"], [[1, 1], [-1, 1], [2, 5]])
    >>> gender = fv.bias.direction(vectors, ("she", "he"))
    >>> fv.bias.neutralize(vectors, ["nurse"], gender)["nurse"].tolist()
    [0.0, 5.0]
    """
    basis = orthonormal_basis(direction, vectors.dim)
    listed = known_keys(vectors, vectors.keys().list_in_order(keys), skip_unknown)
    all_keys, matrix = _copy_for_editing(vectors, listed)
    rows = all_keys.rows(listed)
    cosine.remove_subspace(matrix, rows, basis, NEGLIGIBLE)
    if subwords_of(vectors) and np.isin(np.arange(len(vectors)), rows).all():
        return _with_edits(vectors, all_keys, matrix, _neutralizing_step(basis))
    return _with_edits(vectors, all_keys, matrix)


@fill_docstring(BIAS_ENTRIES)
def equalize(
    vectors: Vectors, sets: KeySets, direction: ArrayLike, *, skip_unknown: bool = False
) -> Vectors:
    """Make the words of each set differ only along a direction, and give them unit length.

    Every neutralised word is then equally close to all the words of a set.

    Parameters
    ----------
    {vectors}
    sets : pair of keys, or iterable of pairs or larger sets
        No word may be in two sets. A set of n words needs a subspace of n - 1 dimensions.
    {subspace}
    {skip_unknown_sets}

    Returns
    -------
    Vectors
        All keys, of which only those in `sets` have changed.

    Examples
    --------
    >>> import fastvec as fv
    >>> vectors = fv.Vectors(["aunt", "uncle", "cook"], [[3, 4], [-4, 3], [0, 1]])
    >>> equal = fv.bias.equalize(vectors, [("aunt", "uncle")], [1, 0])
    >>> [round(equal.similarity("cook", word), 2) for word in ("aunt", "uncle")]
    [0.7, 0.7]
    """
    basis = orthonormal_basis(direction, vectors.dim)
    listed = as_key_sets(vectors, sets, skip_unknown)
    all_keys, matrix = _copy_for_editing(vectors, list(chain(*listed)))
    _equalize_in_place(all_keys, matrix, listed, basis)
    return _with_edits(vectors, all_keys, matrix)


@fill_docstring(BIAS_ENTRIES)
def debias(
    vectors: Vectors,
    pairs: KeySets,
    *,
    equal: KeySets = (),
    keep: Iterable[Key] = (),
    neutral: Iterable[Key] | None = None,
    method: str = "mean",
    n_components: int = 1,
    skip_unknown: bool = False,
) -> Vectors:
    """Normalise, find the direction of `pairs`, neutralise, and equalise `pairs` and `equal`.

    Parameters
    ----------
    {vectors}
    {pairs}
    equal : pair of keys, or iterable of pairs or larger sets, default ()
        Further sets to equalise, which take no part in finding the direction.
    keep : iterable of keys, default ()
        Words that carry the direction by their meaning, and so are not neutralised. The vectors
        need not know them all.
    neutral : iterable of keys or None, default None
        The words to neutralise. None is all but those in `pairs`, `equal` and `keep`, and includes
        the unseen words of subword vectors.
    {method}
    {skip_unknown_sets}

    Returns
    -------
    Vectors
        All keys, at unit length.

    Examples
    --------
    >>> import fastvec as fv
    >>> vectors = fv.Vectors(["she", "he", "nurse"], [[3, 4], [-3, 4], [2, 5]])
    >>> fair = fv.bias.debias(vectors, [("she", "he")])
    >>> [round(fair.similarity("nurse", word), 2) for word in ("she", "he")]
    [0.8, 0.8]
    """
    pairs = as_key_sets(vectors, pairs)
    sets = pairs + as_key_sets(vectors, equal)
    # A word is not neutral even if its set is skipped, since it carries the direction by meaning.
    spared = [*vectors.keys().list_in_order(keep), *chain(*sets)]
    pairs = as_key_sets(vectors, pairs, skip_unknown)
    sets = as_key_sets(vectors, sets, skip_unknown)
    named_neutral = [] if neutral is None else vectors.keys().list_in_order(neutral)
    named_neutral = known_keys(vectors, named_neutral, skip_unknown)
    all_keys, matrix = _copy_for_editing(vectors, spared + named_neutral)
    cosine.scale_to_unit(matrix, matrix)
    normalized = wrap_vectors(all_keys, matrix)
    subspace = find_direction(normalized, pairs, method=method, n_components=n_components)
    basis = orthonormal_basis(subspace, vectors.dim)

    is_neutral = np.full(len(all_keys), neutral is None)
    is_neutral[all_keys.rows(named_neutral)] = True
    steps: list[Step] = [NormalizeStep()]
    if subwords_of(vectors) and is_neutral[: len(vectors)].all():
        steps = [_neutralizing_step(basis), NormalizeStep()]
    spared_rows = all_keys.find(spared)
    is_neutral[spared_rows[spared_rows >= 0]] = False
    cosine.remove_subspace(matrix, np.flatnonzero(is_neutral), basis, NEGLIGIBLE)
    cosine.scale_to_unit(matrix, matrix)
    _equalize_in_place(all_keys, matrix, sets, basis)
    return _with_edits(vectors, all_keys, matrix, *steps)


def _copy_for_editing(vectors: Vectors, named: list[Key]) -> tuple[Keys, NDArray[np.float32]]:
    """Return the keys and a writable copy of their rows.

    With subwords, each unseen word among `named` is appended, so that it can be edited too.
    """
    keys = vectors.keys()
    if not subwords_of(vectors):
        return keys, copy_matrix(vectors)
    absent = [key for key in named if isinstance(key, str) and key not in keys]
    unseen = list(dict.fromkeys(unseen_spelling(vectors, word) for word in absent))
    if not unseen:
        return keys, copy_matrix(vectors)
    matrix = np.concatenate([copy_matrix(vectors), vectors[unseen]])
    return keys.concatenate(Keys.of(unseen)), matrix


def _with_edits(
    vectors: Vectors, all_keys: Keys, matrix: NDArray[np.float32], *steps: Step
) -> Vectors:
    """Return the vectors with the rows that `_copy_for_editing` gave, after they were edited.

    The appended unseen words keep their edited rows. `steps` apply to all other unseen words.
    """
    check_finite(all_keys, matrix)
    n_stored = len(vectors)
    if len(all_keys) > n_stored:
        steps = *steps, OverrideStep(Keys.of(all_keys[n_stored:]), matrix[n_stored:].copy())
    return with_matrix(vectors, matrix[:n_stored], *steps)


def _neutralizing_step(basis: NDArray[np.float64]) -> AffineStep:
    """Return the step that takes the span of an orthonormal basis out of a vector."""
    return AffineStep.linear(np.eye(basis.shape[1]) - basis.T @ basis)


def _equalize_in_place(
    keys: Keys, matrix: NDArray[np.float32], sets: list[list[Key]], basis: NDArray[np.float64]
) -> None:
    """Equalise the rows of each set along an orthonormal basis. A repeated set counts once.

    Each word gets the part of the set's mean outside the subspace. Its own deviation from the mean
    within the subspace is then scaled to make up unit length.
    """
    distinct_sets = {frozenset(keys.rows(words).tolist()): words for words in sets}
    equalized: set[int] = set()
    for members, words in distinct_sets.items():
        if len(words) > len(basis) + 1:
            raise ValueError(
                f"equalising {words} needs a subspace of {len(words) - 1} dimensions, and this has "
                f'{len(basis)}; use direction(..., method="pca", n_components={len(words) - 1})'
            )
        if shared := equalized & members:
            raise ValueError(f"{keys[min(shared)]!r} is in two sets, and one would undo the other")
        equalized |= members
        rows = keys.rows(words)
        unit_vectors = l2_normalize(matrix[rows]).astype(np.float64)
        mean = unit_vectors.mean(axis=0)
        outside = mean - mean @ basis.T @ basis
        deviations = (unit_vectors - mean) @ basis.T
        lengths = np.linalg.norm(deviations, axis=1, keepdims=True)
        n_spanned = np.linalg.matrix_rank(deviations, NEGLIGIBLE)
        if n_spanned < len(words) - 1 or lengths.min() < NEGLIGIBLE:
            raise ValueError(f"{words} do not differ along the direction, so they would collapse")
        length_inside = math.sqrt(max(0, 1 - outside @ outside))
        matrix[rows] = outside + length_inside * (deviations / lengths) @ basis
