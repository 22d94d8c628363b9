"""Measures whether tokens have the word order of a language.

In a language, "of the" is far commoner than "the of", and three words apart most of that is gone.
Baskets and walks on a graph have no such asymmetry, and sorted baskets have it at every distance.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from fastvec.text.corpus.shards import Shards

FAR = 3  # the distance that adjacent tokens are compared with
MAX_SAMPLES = 100_000  # of the positions in a text, or in each of its shards
MIN_PAIRS = 200  # Fewer repeated pairs show nothing.


def measure_word_order(tokens: NDArray[np.int32] | Shards) -> float:
    """Return how much more asymmetric adjacent tokens are than those `FAR` apart, up to 1."""
    if isinstance(tokens, np.ndarray):
        sums = _asymmetry_sums(tokens)
    else:
        sums = np.sum(tokens.cluster.gather(tokens.map(_asymmetry_sums)), axis=0)
    asymmetries, n_pairs = sums.T
    if n_pairs.min() < MIN_PAIRS:
        return 0
    adjacent, far = asymmetries / n_pairs
    return float(adjacent - far)


def _asymmetry_sums(tokens: NDArray[np.int32]) -> NDArray[np.float64]:
    """Return `_sum_asymmetry` of a sample of the pairs within a line, at distances 1 and `FAR`."""
    n_starts = max(0, len(tokens) - FAR)
    starts = np.arange(min(n_starts, MAX_SAMPLES))
    if n_starts > MAX_SAMPLES:  # One random start in each stretch of the text cannot repeat.
        stretch = n_starts // MAX_SAMPLES
        starts = starts * stretch + np.random.default_rng(0).integers(stretch, size=MAX_SAMPLES)
    runs = np.stack([tokens[starts + offset] for offset in range(FAR + 1)]).astype(np.int64)
    runs = runs[:, runs.min(axis=0) >= 0]  # Line ends are negative.
    return np.array([_sum_asymmetry(runs[0], runs[1]), _sum_asymmetry(runs[0], runs[FAR])])


def _sum_asymmetry(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Return the summed asymmetry of the pairs of two words that meet again, and their number.

    If two words come in one order with probability `p`, their asymmetry is `(2 p - 1)**2`.
    """
    first, second = first[first != second], second[first != second]
    pairs = np.sort(
        np.minimum(first, second) << 32 | np.maximum(first, second) << 1 | (first < second)
    )
    starts = np.flatnonzero(np.diff(pairs >> 1, prepend=-1))
    n = np.diff(starts, append=len(pairs))
    surplus = 2 * np.add.reduceat(pairs & 1, starts) - n
    n, surplus = n[n > 1], surplus[n > 1]
    # The square of the surplus exceeds `n**2` times the asymmetry by chance, and this undoes that.
    return float(((surplus**2 - n) / (n - 1)).sum()), float(n.sum())
