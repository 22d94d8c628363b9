"""Generating the analogies that a set of vectors holds for a pair (Bolukbasi et al. 2016)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from fastvec.analysis.bias.arguments import BIAS_ENTRIES, NEGLIGIBLE, as_key_sets
from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key
from fastvec.core.memory import row_blocks
from fastvec.core.validation import check_integer, check_number
from fastvec.linalg.norms import l2_normalize
from fastvec.vectors.internal import known_keys, read_rows
from fastvec.vectors.queries.results import ScoredPairs
from fastvec.vectors.vectors import Vectors

N_CANDIDATES = 30_000  # the first keys; the paper has about as many
BLOCK_SIZE = 1 << 22  # cosines
MIN_SQUARED_DISTANCE = 1e-4  # Between closer unit vectors, a direction is only rounding error.

Pairs = tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float32]]
"""The rows of the first and of the second words, and the scores."""


@fill_docstring(BIAS_ENTRIES)
def analogies(
    vectors: Vectors,
    pair: Sequence[Key],
    k: int = 10,
    *,
    threshold: float = 1.0,
    among: Iterable[Key] | None = None,
    skip_unknown: bool = False,
) -> ScoredPairs:
    """Return the pairs of related words that differ most nearly as the words of `pair` do.

    For the pair (a, b), the score of (x, y) is the cosine of a - b with x - y, on unit vectors. No
    word comes twice on the same side, and a and b are in no answer. Since x and y must differ, even
    unbiased vectors give some pairs (Nissim et al. 2020), so read the scores too.

    Parameters
    ----------
    {vectors}
    pair : (key, key)
        Two words such as ("she", "he").
    k : int, default 10
        The number of pairs, at most.
    threshold : float, default 1.0
        The greatest distance between the unit vectors of x and y. 1 is a cosine of 0.5.
    among : iterable of keys or None, default None
        The words that may be in a pair. None is the first 30,000 keys. The time grows with the
        square of their number.
    skip_unknown : bool, default False
        Whether to pass over unknown keys in `among`, in place of raising `KeyError`.

    Returns
    -------
    list of (key, key, float)
        Each x, y and its positive score, best first. The list has a method `to_pandas`.

    Examples
    --------
    >>> import fastvec as fv
    >>> matrix = [[1, 4, 0], [-1, 4, 0], [1, 0, 4], [-1, 0, 4]]
    >>> vectors = fv.Vectors(["she", "he", "queen", "king"], matrix)
    >>> [(x, y, round(score, 2)) for x, y, score in fv.bias.analogies(vectors, ("she", "he"))]
    [('queen', 'king', 1.0)]
    """
    check_integer("k", k, 0)
    threshold = check_number("threshold", threshold, above=0, high=2)
    key_sets = as_key_sets(vectors, pair)
    if list(map(len, key_sets)) != [2]:
        raise ValueError(f"pair must be two keys, such as ('she', 'he'); got {pair!r:.60}")
    first, second = l2_normalize(vectors[key_sets[0]])
    if np.linalg.norm(first - second) <= NEGLIGIBLE:
        raise ValueError("the pair gives no direction: its two vectors point the same way")
    if among is None:
        rows = np.arange(min(len(vectors), N_CANDIDATES))
        keys, matrix = vectors.keys().at(rows), read_rows(vectors, rows)
    else:
        listed = list(dict.fromkeys(vectors.keys().list_in_order(among)))
        keys = known_keys(vectors, listed, skip_unknown)
        matrix = vectors[keys]
    units = l2_normalize(matrix)
    heights = units @ l2_normalize(first - second)
    is_candidate = units.any(axis=1) & np.array([key not in key_sets[0] for key in keys], bool)
    # In falling order along the direction, only a later word can follow x with a positive score.
    order = np.flatnonzero(is_candidate)[np.argsort(-heights[is_candidate], kind="stable")]
    chosen = _choose_pairs(units[order], heights[order], threshold, k)
    return ScoredPairs((keys[order[x]], keys[order[y]], score) for x, y, score in chosen)


def _choose_pairs(
    units: NDArray[np.float32], heights: NDArray[np.float32], threshold: float, k: int
) -> list[tuple[int, int, float]]:
    """Return the best `k` pairs of rows, passing over any that repeats a first or a second row."""
    parts = [
        _best_pairs(units, heights, block, threshold, k)
        for block in row_blocks(len(units), len(units), BLOCK_SIZE)
    ]
    if not parts:
        return []
    firsts, seconds, scores = map(np.concatenate, zip(*parts, strict=True))
    chosen: list[tuple[int, int, float]] = []
    used_firsts, used_seconds = set(), set()
    for i in np.argsort(-scores, kind="stable"):
        if len(chosen) == k:
            break
        x, y = int(firsts[i]), int(seconds[i])
        if x not in used_firsts and y not in used_seconds:
            used_firsts.add(x)
            used_seconds.add(y)
            chosen.append((x, y, min(float(scores[i]), 1.0)))
    return chosen


def _best_pairs(
    units: NDArray[np.float32], heights: NDArray[np.float32], block: slice, threshold: float, k: int
) -> Pairs:
    """Return the `k` best pairs that begin with each row of a block. No others can be chosen."""
    cosines = units[block] @ units[block.start :].T
    near = np.flatnonzero(cosines >= 1 - threshold**2 / 2)
    squared_distances = 2 - 2 * cosines.ravel()[near]
    firsts, seconds = (block.start + rows for rows in np.divmod(near, cosines.shape[1]))
    rises = heights[firsts] - heights[seconds]
    is_pair = (rises > NEGLIGIBLE) & (squared_distances > MIN_SQUARED_DISTANCE)
    firsts, seconds = firsts[is_pair], seconds[is_pair]
    scores = rises[is_pair] / np.sqrt(squared_distances[is_pair])
    # Scores lie between 0 and about 1, so this sorts by the first row and then by falling score.
    order = np.argsort(2.0 * firsts - scores)
    ranks = np.arange(len(order)) - np.searchsorted(firsts, firsts)
    best = order[ranks < k]
    return firsts[best], seconds[best], scores[best]
