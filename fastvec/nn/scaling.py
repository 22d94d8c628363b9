"""Standardises data of any size and offset to the range in which a network learns."""

import math

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from fastvec.core.memory import ceil_div, row_blocks

MAX_SCALE = 1e150  # so that a squared error in the data's units is still finite
# An outlier's deviation exceeds `OUTLIER_RATIO` times this quantile of all samples' deviations.
INLIER_QUANTILE = 0.99
OUTLIER_RATIO = 10
MIN_SAMPLES_FOR_OUTLIERS = 20  # among fewer, no sample counts as an outlier
MEDIAN_SAMPLE_ROWS = 101  # evenly spaced rows from which each column's median is estimated


def shrink_outliers(rows: np.ndarray, bounds: NDArray[np.int64] | None = None) -> np.ndarray:
    """Return the rows or, if some samples are outliers, a copy with those drawn toward the median.

    A sample's deviation is the largest distance of any of its values from that column's median.
    One value of 999999 would otherwise set the scale and dominate the loss, and the network would
    learn nothing about the other samples. `bounds` groups the rows into sequences.
    """
    # "lower" takes a value of the data, so that the median is exact in the data's own type.
    spaced_rows = rows[:: ceil_div(len(rows), MEDIAN_SAMPLE_ROWS)]
    median = np.quantile(spaced_rows, 0.5, axis=0, method="lower")
    median = median.astype(np.result_type(rows, np.float32))
    with np.errstate(over="ignore"):
        deviations = np.concatenate(
            [np.abs(rows[block] - median).max(axis=1) for block in row_blocks(*rows.shape)]
        )
    if bounds is None:
        factors = outlier_shrink_factors(deviations)
    else:
        sequence_deviations = np.maximum.reduceat(deviations, bounds[:-1])
        factors = outlier_shrink_factors(sequence_deviations).repeat(np.diff(bounds))
    is_outlier = factors < 1
    if not is_outlier.any():
        return rows
    rows = rows.astype(median.dtype)
    offsets = rows[is_outlier].astype(np.float64) - median
    rows[is_outlier] = median + factors[is_outlier, None] * offsets
    return rows


def outlier_shrink_factors(deviations: np.ndarray) -> NDArray[np.float64]:
    """Return the factor that brings each sample's deviation within the limit: 1 for an inlier."""
    factors = np.ones(len(deviations))
    nonzero = deviations[deviations > 0]
    if len(nonzero) >= MIN_SAMPLES_FOR_OUTLIERS:
        limit = OUTLIER_RATIO * np.float64(np.quantile(nonzero, INLIER_QUANTILE, method="lower"))
        np.divide(limit, deviations, out=factors, where=deviations > limit)
    return factors


def mean_and_scale(rows: np.ndarray) -> tuple[NDArray[np.float64], float]:
    """Return each column's mean, and the root mean square of all differences from those means.

    One scale for every column keeps the loss proportional to the squared error in the data's own
    units, which is what PCA minimises.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        mean = rows.mean(axis=0, dtype=np.float64)
        center = mean.astype(np.result_type(rows, np.float32))
        norms = [euclidean_norm(rows[block] - center) for block in row_blocks(*rows.shape)]
    return mean, scale_from_norm(math.hypot(*norms), rows.size)


def euclidean_norm(values: np.ndarray) -> float:
    """Return the norm of all the values, by BLAS's `nrm2`, whose squares cannot overflow."""
    return float(scipy.linalg.norm(values.ravel(), check_finite=False))


def scale_from_norm(norm: float, n_values: int) -> float:
    """Return the root mean square of `n_values` values with this norm, or 1 if all are zero."""
    scale = norm / math.sqrt(n_values) or 1.0
    if not 1 / MAX_SCALE < scale < MAX_SCALE:
        raise ValueError(f"X has a spread of {scale:g}, which is out of range: rescale it")
    return scale
