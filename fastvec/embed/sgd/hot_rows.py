"""Which rows each Hogwild thread keeps a private copy of, and how many threads a text can use.

A hot row is one in such demand that it would bounce between the caches of the cores. A private copy
avoids that, but is stale between merges. The bounds here keep the quality of one thread;
docs/benchmarks/quality.md has the measurements. src_c/sgd/hot_rows.pxd does the merging.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.sgd import logistic

BATCH_EXAMPLES = int(logistic.BATCH_EXAMPLES)  # The kernel can merge after each such batch.
USES_PER_MERGE = 4  # how often a hot row is used between merges, on two threads
MIN_USES_PER_MERGE = 2  # A row that would have to merge sooner is cheaper to share directly.
MAX_LEVELS = 10  # Rows that are too rare for these levels are not worth a private copy.
MIN_MERGES = 500  # of each hot row by each thread in a run, so that staleness averages out
MAX_PRIVATE_BYTES = 2 << 20  # for a thread's copies from one matrix
TOP_CURVATURE_FRACTION = 0.1  # About this much of a row's curvature lies in its stiffest direction.
PERPLEXITY_PER_THREAD = 32  # With less, every row changes too much between merges.
MAX_COLLISION_PROBABILITY = 2e-4  # that two uses meet on a shared row; above it two threads stall


class HotRows(NamedTuple):
    """The rows of one matrix that each thread copies, which are the first `level_stops[-1]`.

    Attributes:
        level_stops: The first `level_stops[i]` rows are merged every `2**i` batches of examples.
        curvatures: For each hot row, the curvature of the loss that its steps meet in one batch,
            for a learning rate of 1 and rows of length 1 in the other matrix.
    """

    level_stops: NDArray[np.int64]
    curvatures: NDArray[np.float32]


def perplexity(probabilities: NDArray[np.float64]) -> float:
    """Return the exponential of the entropy: the effective number of outcomes."""
    return float(np.exp(-probabilities @ np.log(probabilities.clip(1e-300))))


def choose_merge_levels(
    frequencies: NDArray[np.float64], dim: int, n_examples: float, n_threads: int
) -> NDArray[np.int64]:
    """Return `HotRows.level_stops`. An example uses row `i` `frequencies[i]` times on average.

    Each row goes to the first level whose interval is long enough to hold a few uses of it. One
    thread needs no hot rows.
    """
    # Each further thread makes a private copy staler, so fewer rows are copied and merge sooner.
    thread_pairs = max(1, n_threads / 2)
    n_levels = max(3, MAX_LEVELS - int(np.ceil(5 / 3 * np.log2(thread_pairs))))
    intervals = BATCH_EXAMPLES * 2 ** np.arange(n_levels)  # examples between merges
    longest_interval = n_examples / n_threads / MIN_MERGES
    intervals = intervals[: max(1, np.searchsorted(intervals, longest_interval))]
    min_uses = np.full(len(intervals), max(MIN_USES_PER_MERGE, USES_PER_MERGE / thread_pairs))
    min_uses[-1] = MIN_USES_PER_MERGE
    max_hot_rows = MAX_PRIVATE_BYTES // (4 * dim) if n_threads > 1 else 0
    # Count the rows whose frequency reaches each level's `min_uses / interval`.
    negated = np.sort(-frequencies[:max_hot_rows])
    return np.searchsorted(negated, -min_uses / intervals, side="right")


def choose_hot_rows(
    frequencies: NDArray[np.float64],
    curvature: float | np.ndarray,
    dim: int,
    n_examples: float,
    n_threads: int,
) -> HotRows:
    """Choose a matrix's hot rows. One use of a row meets `curvature`, summed over directions."""
    level_stops = choose_merge_levels(frequencies, dim, n_examples, n_threads)
    curvatures = TOP_CURVATURE_FRACTION * curvature * BATCH_EXAMPLES * frequencies
    return HotRows(level_stops, curvatures[: level_stops[-1]].astype(np.float32))


def limit_threads_by_contention(
    frequencies: NDArray[np.float64], dim: int, n_examples: float, n_threads: int
) -> int:
    """Return how many of the threads can share rows of these frequencies at no cost in quality.

    The number is lowered further until threads seldom collide on the rows that are not hot.
    """
    n_threads = max(1, min(n_threads, int(perplexity(frequencies) / PERPLEXITY_PER_THREAD)))
    while n_threads > 1:
        n_hot = choose_merge_levels(frequencies, dim, n_examples, n_threads)[-1]
        shared = frequencies[n_hot:]
        # The bound grows, because many threads that often wait are still faster than one.
        if shared @ shared <= MAX_COLLISION_PROBABILITY * np.sqrt(n_threads / 2):
            break
        n_threads = 3 * n_threads // 4
    return n_threads
