"""Brings data of any size and offset to the range in which a network learns."""

import math

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from fastvec.core.memory import row_blocks

MAX_SCALE = 1e150  # so that a squared error is still a number
# An outlier reaches more than `OUTLIER_REACH` times as far as this share of the samples does.
INLIER_SHARE, OUTLIER_REACH = 0.99, 10
FEWEST_SAMPLES = 20  # among which an outlier is looked for
N_MEDIAN_ROWS = 101


def shrink_outliers(rows: np.ndarray, bounds: NDArray[np.int64] | None = None) -> np.ndarray:
    """Return the rows or, if some samples are outliers, a copy with those drawn toward the median.

    One value of 999999 would otherwise set the scale and fill the loss, and the network would learn
    nothing about the other samples. `bounds` groups the rows into sequences.
    """
    # "lower" takes a value of the data, so that the centre is exact in the data's own type.
    sample = rows[:: math.ceil(len(rows) / N_MEDIAN_ROWS)]
    centre = np.quantile(sample, 0.5, axis=0, method="lower")
    centre = centre.astype(np.result_type(rows, np.float32))
    with np.errstate(over="ignore"):
        reaches = np.concatenate(
            [np.abs(rows[block] - centre).max(axis=1) for block in row_blocks(*rows.shape)]
        )
    if bounds is None:
        factors = outlier_factors(reaches)
    else:
        factors = outlier_factors(np.maximum.reduceat(reaches, bounds[:-1])).repeat(np.diff(bounds))
    if not (is_outlier := factors < 1).any():
        return rows
    rows = rows.astype(centre.dtype)
    offsets = rows[is_outlier].astype(np.float64) - centre
    rows[is_outlier] = centre + factors[is_outlier, None] * offsets
    return rows


def outlier_factors(reaches: np.ndarray) -> NDArray[np.float64]:
    """Return 1 for each inlier, and for each outlier the factor that makes it one."""
    factors, positive = np.ones(len(reaches)), reaches[reaches > 0]
    if len(positive) >= FEWEST_SAMPLES:
        limit = OUTLIER_REACH * np.float64(np.quantile(positive, INLIER_SHARE, method="lower"))
        np.divide(limit, reaches, out=factors, where=reaches > limit)
    return factors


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
