"""Means of groups of rows, on several threads."""

import numpy as np
from numpy.typing import NDArray

from fastvec._native.linalg import pooling
from fastvec.core.threads import run_threads

JOB_VALUES = 1 << 23


def mean_rows(
    matrix: np.ndarray,
    rows: NDArray[np.int32],
    offsets: NDArray[np.int64],
    weights: NDArray[np.float32] | None = None,
    n_threads: int = 1,
) -> NDArray[np.float32]:
    """Return the mean of each `rows[offsets[i]:offsets[i + 1]]`, passing over negative rows."""
    means = np.empty((len(offsets) - 1, matrix.shape[1]), np.float32)
    if len(rows) * matrix.shape[1] < JOB_VALUES:
        pooling.mean_rows(matrix, rows, offsets, weights, means)
        return means
    step = max(1, JOB_VALUES * len(means) // (matrix.shape[1] * (1 + len(rows))))

    def work(first: int) -> None:
        part = offsets[first : first + step + 1]
        pooling.mean_rows(matrix, rows, part, weights, means[first : first + step])

    run_threads(work, range(0, len(means), step), n_threads)
    return means
