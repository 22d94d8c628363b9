"""Means of groups of rows, on several threads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native.linalg import pooling
from fastvec.core.threads import run_threads

JOB_VALUES = 1 << 23  # that one thread's job reads


def mean_rows(
    matrix: Any,
    rows: NDArray[np.int32],
    offsets: NDArray[np.int64],
    weights: NDArray[np.float32] | None = None,
    n_threads: int = 1,
    unit_length: bool = False,
) -> NDArray[np.float32]:
    """Return the mean of `matrix[rows[offsets[i]:offsets[i + 1]]]` for each group `i`.

    Negative entries of `rows` are skipped, and an empty group gives zeros. `weights` holds a factor
    for each entry of `rows`. The weighted sum is still divided by the number of rows, or
    with `unit_length` by its own length. `matrix` is of float32 or float16, or compressed rows.
    """
    means = np.empty((len(offsets) - 1, matrix.shape[1]), np.float32)
    if len(rows) * matrix.shape[1] < JOB_VALUES:  # This keeps a single text fast.
        pooling.mean_rows(matrix, rows, offsets, weights, means, unit_length)
        return means
    groups_per_job = max(1, JOB_VALUES * len(means) // (matrix.shape[1] * (1 + len(rows))))

    def pool_groups(first: int) -> None:
        job_offsets = offsets[first : first + groups_per_job + 1]
        job_means = means[first : first + groups_per_job]
        pooling.mean_rows(matrix, rows, job_offsets, weights, job_means, unit_length)

    run_threads(pool_groups, range(0, len(means), groups_per_job), n_threads)
    return means
