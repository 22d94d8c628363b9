"""Which rows each Hogwild thread keeps a private copy of, and how many threads a text can use.

A private row is stale between merges, and a shared row that is in demand bounces between caches.
The bounds here keep the quality of one thread; docs/quality.md has the measurements.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.word2vec import word2vec

USES_PER_MERGE = 4  # how often a private row is used between merges, on two threads
LEAST_USES = 2  # a row that must merge sooner is cheaper to share directly
MAX_LEVELS = 10  # rarer rows are not worth a private copy
LEAST_MERGES = 500  # of each private row by each thread, so that staleness averages out
PRIVATE_BYTES = 2 << 20  # at most, for a thread's copy of one matrix
TOP_CURVATURE = 0.1  # about this share of a row's curvature lies in its stiffest direction
WORDS_PER_THREAD = 32  # as a perplexity; with fewer, every row changes too much between merges
MAX_COLLISION = 2e-4  # the chance that two words share a row; past it, two threads gain nothing


class HotRows(NamedTuple):
    """The private rows of one matrix.

    Attributes:
        levels: the first `levels[i]` rows are merged every `2**i * PLAN_STEPS` words.
        curvatures: what each private row's steps meet in `PLAN_STEPS` words, for a rate of 1 and
            partner rows of length 1.
    """

    levels: NDArray[np.int64]
    curvatures: NDArray[np.float32]


def perplexity(probabilities: NDArray[np.float64]) -> float:
    return float(np.exp(-probabilities @ np.log(probabilities.clip(1e-300))))


def merge_levels(
    shares: NDArray[np.float64], dim: int, n_words: float, n_threads: int
) -> NDArray[np.int64]:
    """Return `HotRows.levels` for rows that a word of the text uses `shares` times on average.

    `n_words` is the length of the whole run, after subsampling.
    """
    # Each further thread makes a private row staler, so fewer rows are copied and merge sooner.
    crowding = max(1, n_threads / 2)
    n_levels = max(3, MAX_LEVELS - int(np.ceil(5 / 3 * np.log2(crowding))))
    intervals = int(word2vec.PLAN_STEPS) * 2 ** np.arange(n_levels)
    intervals = intervals[: max(1, np.searchsorted(intervals, n_words / n_threads / LEAST_MERGES))]
    uses = np.full(len(intervals), max(LEAST_USES, USES_PER_MERGE / crowding))
    uses[-1] = LEAST_USES
    candidates = shares[: PRIVATE_BYTES // (4 * dim) if n_threads > 1 else 0]
    return np.searchsorted(np.sort(-candidates), -uses / intervals, side="right")


def plan_hot_rows(
    shares: NDArray[np.float64], curvature: float, dim: int, n_words: float, n_threads: int
) -> HotRows:
    """Choose the private rows. One use of a row meets this much `curvature`, in all directions."""
    levels = merge_levels(shares, dim, n_words, n_threads)
    uses = int(word2vec.PLAN_STEPS) * shares[: levels[-1]]
    return HotRows(levels, (TOP_CURVATURE * curvature * uses).astype(np.float32))


def count_hogwild_threads(
    shares: NDArray[np.float64], dim: int, n_words: float, n_threads: int
) -> int:
    """Return how many of the threads can train a text without costing quality or speed."""
    n_threads = max(1, min(n_threads, int(perplexity(shares) / WORDS_PER_THREAD)))
    while n_threads > 1:
        shared = shares[merge_levels(shares, dim, n_words, n_threads)[-1] :]
        # Many threads that often wait are still faster than one.
        if shared @ shared <= MAX_COLLISION * np.sqrt(n_threads / 2):
            break
        n_threads = 3 * n_threads // 4
    return n_threads
