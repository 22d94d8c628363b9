"""Test matrices with planted structure, and the ways in which real tables distort them.

A generator takes a seed and sizes. A distortion takes a matrix and a random generator, and returns
a changed copy with the same rows in the same order, so that labels and splits still apply.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

SECONDS_IN_A_YEAR = 365 * 24 * 3600
UNIX_TIME = 1.7e9

Distortion = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def low_rank(
    seed: int, n_rows: int, n_columns: int, rank: int = 8, noise: float = 0.1
) -> np.ndarray:
    """Return Gaussian noise plus `rank` directions, whose deviations fall from 5 to 1."""
    rng = np.random.default_rng(seed)
    directions = np.linalg.qr(rng.standard_normal((n_columns, rank)))[0].T
    scores = rng.standard_normal((n_rows, rank)) * np.geomspace(5, 1, rank)
    return scores @ directions + noise * rng.standard_normal((n_rows, n_columns))


def clusters(
    seed: int, n_rows: int, n_columns: int, n_clusters: int = 4, separation: float = 4.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return shuffled rows of unit Gaussian clusters, and their labels.

    The centres are about `separation` apart, whatever the number of columns.
    """
    rng = np.random.default_rng(seed)
    centres = rng.standard_normal((n_clusters, n_columns))
    centres *= separation / np.sqrt(2) / np.linalg.norm(centres, axis=1, keepdims=True)
    labels = rng.permutation(n_rows) % n_clusters
    return centres[labels] + rng.standard_normal((n_rows, n_columns)), labels


def topic_counts(
    seed: int, n_rows: int, n_columns: int, n_topics: int = 8, length: int = 30
) -> tuple[sp.csr_matrix, np.ndarray]:
    """Return sparse word counts with Zipf's frequencies, and the topic of each row.

    A row draws 80% of its `length` words from the columns of its topic, and the rest from all.
    """
    rng = np.random.default_rng(seed)
    topics = rng.permutation(n_rows) % n_topics
    words_per_topic = n_columns // n_topics
    weights = 1 / np.arange(1, words_per_topic + 1)
    ranks = rng.choice(words_per_topic, (n_rows, length), p=weights / weights.sum())
    any_topic = rng.integers(n_topics, size=ranks.shape)
    sources = np.where(rng.random(ranks.shape) < 0.8, topics[:, None], any_topic)
    rows = np.repeat(np.arange(n_rows), length)
    columns = (ranks * n_topics + sources).ravel()
    return sp.csr_matrix((np.ones(len(rows)), (rows, columns)), (n_rows, n_columns)), topics


def unchanged(matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return matrix.copy()


def mixed_scales(matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give the columns units that span eight orders of magnitude."""
    return matrix * rng.permutation(np.geomspace(1e-4, 1e4, matrix.shape[1]))


def tiny_scale(matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return matrix * 1e-12


def huge_scale(matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return matrix * 1e12


def large_means(matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move the columns some 1e4 from zero, where float32 keeps three digits of a unit change."""
    return matrix + rng.uniform(1e4, 2e4, matrix.shape[1])


def with_times(matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add a column of Unix times over a year, which has both a huge mean and a huge variance."""
    times = UNIX_TIME + rng.uniform(0, SECONDS_IN_A_YEAR, len(matrix))
    return np.insert(matrix, matrix.shape[1] // 2, times, axis=1)


def with_start_and_end(matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add two columns of Unix times, which differ by a few minutes."""
    start = UNIX_TIME + rng.uniform(0, SECONDS_IN_A_YEAR, len(matrix))
    return np.column_stack([start, matrix, start + rng.uniform(0, 600, len(matrix))])


def with_flags(matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add a rare 0/1 column, and the one-hot columns of a category, which sum to one."""
    rare = rng.random(len(matrix)) < 0.02
    one_hot = np.eye(3)[rng.integers(3, size=len(matrix))]
    return np.column_stack([matrix, rare, one_hot])


def with_constants(matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add a column of zeros, and one of a value that binary floats do not hold exactly."""
    return np.column_stack([np.zeros(len(matrix)), matrix, np.full(len(matrix), 2024.1)])


def duplicate_columns(matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add copies of two columns and the total of all, so that the matrix is rank-deficient."""
    return np.column_stack([matrix, matrix[:, :2], matrix.sum(axis=1)])


def with_outliers(matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Multiply one row in 200 by a hundred."""
    changed = matrix.copy()
    changed[rng.choice(len(matrix), max(1, len(matrix) // 200), replace=False)] *= 100
    return changed


def with_sentinel(matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Put 999999, a common code for a missing value, in one cell of the first row."""
    changed = matrix.copy()
    changed[0, rng.integers(matrix.shape[1])] = 999_999
    return changed


def duplicate_rows(n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Return indices that repeat a tenth of the rows, for a matrix and its labels alike."""
    return rng.integers(max(1, n_rows // 10), size=n_rows)


DISTORTIONS: dict[str, Distortion] = {
    "plain": unchanged,
    "mixed scales": mixed_scales,
    "tiny scale": tiny_scale,
    "huge scale": huge_scale,
    "large means": large_means,
    "Unix times": with_times,
    "start and end times": with_start_and_end,
    "flags": with_flags,
    "constant columns": with_constants,
    "duplicate columns": duplicate_columns,
    "outliers": with_outliers,
    "a sentinel": with_sentinel,
}
"""Each keeps a matrix non-negative if it was."""
