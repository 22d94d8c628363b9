"""Brings data of any size and offset to the range in which a network learns."""

import math

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from fastvec.core.memory import row_blocks

MAX_SCALE = 1e150  # so that a squared error is still a number


def mean_and_scale(rows: np.ndarray) -> tuple[NDArray[np.float64], float]:
    """Return each column's mean, and the root mean square of all deviations from them.

    One scale for every column keeps the loss proportional to the squared error in the data's own
    units, which is what PCA minimises.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        mean = rows.mean(axis=0, dtype=np.float64)
        centre = mean.astype(np.result_type(rows, np.float32))
        norms = [norm(rows[block] - centre) for block in row_blocks(*rows.shape)]
    return mean, as_scale(math.hypot(*norms), rows.size)


def norm(values: np.ndarray) -> float:
    """The Euclidean norm, by a method whose squares cannot overflow."""
    return float(scipy.linalg.norm(values.ravel(), check_finite=False))


def as_scale(norm: float, n_values: int) -> float:
    """Return the root mean square of values with this norm, or 1 if they are all zero."""
    scale = norm / math.sqrt(n_values) or 1.0
    if not 1 / MAX_SCALE < scale < MAX_SCALE:
        raise ValueError(f"X has a spread of {scale:g}, which is out of range: rescale it")
    return scale
