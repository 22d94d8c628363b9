"""Brings data of any size and offset to the range in which a network learns."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from fastvec.core.memory import check_fits, row_blocks


def mean_and_scale(rows: np.ndarray) -> tuple[np.ndarray, float]:
    """Return each column's mean, and the root mean square of all deviations from them.

    One scale for every column keeps the loss proportional to the squared error in the data's own
    units, which is what PCA minimises.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        mean = rows.mean(axis=0, dtype=np.float64).astype(np.result_type(rows, np.float32))
    return mean, root_mean_square(rows, mean, rows.size)


def root_mean_square(rows: np.ndarray, mean: np.ndarray, n_values: int) -> float:
    """Of `rows - mean`, and zeros up to `n_values`; 1 in place of 0."""
    with np.errstate(over="ignore", invalid="ignore"):
        peak = float(np.maximum(rows.max(axis=0) - mean, mean - rows.min(axis=0)).max())
    if not peak < 1e150:  # so that a squared error is a number
        raise ValueError("the data's values are too large: scale them down")
    total = 0.0
    for block in row_blocks(*rows.shape) if peak else ():
        deviations = np.divide(rows[block] - mean, peak).ravel()
        total += float(np.einsum("i,i", deviations, deviations))
    return peak * (total / n_values) ** 0.5 or 1.0


def standardized(rows: Any, mean: np.ndarray, scale: float) -> NDArray[np.float32]:
    check_fits(4 * rows.shape[0] * rows.shape[1], "a float32 copy of X", "pass fewer rows")
    result = np.empty(rows.shape, np.float32)
    with np.errstate(over="ignore"):
        for block in row_blocks(*rows.shape):
            values = rows[block].toarray() if scipy.sparse.issparse(rows) else rows[block]
            np.divide(values - mean, scale, out=result[block], casting="same_kind")
    return result
