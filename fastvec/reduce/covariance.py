"""A covariance matrix by its eigenvectors, on a scale that makes the features comparable."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from fastvec.core.eigen import top_eigen
from fastvec.core.memory import row_blocks
from fastvec.core.moments import Moments
from fastvec.core.products import dense_block
from fastvec.reduce.axes import MARGIN

LEAST_SHRINKAGE = 1e-6


class Covariance(NamedTuple):
    """`vectors * values @ vectors.T` is the covariance of the features divided by `scales`.

    The vectors leave out the directions without variance.
    """

    scales: NDArray[np.float64]
    values: NDArray[np.float64]
    vectors: NDArray[np.float64]

    @classmethod
    def of_matrix(
        cls, matrix: np.ndarray, scales: np.ndarray, floor: float, n_threads: int
    ) -> "Covariance":
        values, vectors = top_eigen(matrix / scales / scales[:, None], len(matrix), n_threads)
        kept = values > max(floor, 10 * np.finfo(np.float64).eps * values[0] * len(values) ** 0.5)
        return cls(scales, values[kept], vectors[:, kept])

    @classmethod
    def of_rows(
        cls, centred: np.ndarray, divisor: int, scales: np.ndarray, floor: float, n_threads: int
    ) -> "Covariance":
        """For fewer rows than features: this never forms the square of the features."""
        rows = centred / (scales * divisor**0.5)
        _, values, left = cls.of_matrix(rows @ rows.T, np.ones(len(rows)), floor, n_threads)
        return cls(scales, values, rows.T @ (left / np.sqrt(values)))


def deviations(variances: np.ndarray) -> NDArray[np.float64]:
    """Return scales that standardise the features, and leave a constant one as it is."""
    return np.sqrt(np.where(variances > 0, variances, 1))


def suits_float32(matrix: np.ndarray) -> bool:
    """Say whether a scatter of float32 products is far enough from singular to be inverted."""
    varying = np.flatnonzero(matrix.diagonal() > 0)
    shifted = matrix[np.ix_(varying, varying)] if len(varying) < len(matrix) else matrix.copy()
    shifted.flat[:: len(shifted) + 1] *= 1 - MARGIN * float(np.finfo(np.float32).eps)
    return not len(varying) or scipy.linalg.lapack.dpotrf(shifted.T, overwrite_a=True)[1] == 0


def invertible_moments(views: list[Any], n_threads: int, **classes: Any) -> Moments:
    """Sum in float32 if the views have that type, and each one's scatter then suits it."""
    if all(view.dtype == np.float32 for view in views):
        moments = Moments.of(*views, dtype=np.float32, n_threads=n_threads, **classes)
        edges = pairwise(np.cumsum([0, *(view.shape[1] for view in views)]))
        if all(suits_float32(moments.scatter[a:b, a:b]) for a, b in edges):
            return moments
    return Moments.of(*views, n_threads=n_threads, **classes)


def ledoit_wolf(rows: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Shrink the covariance of the standardised rows as Ledoit and Wolf (2004) do."""
    (n, d), scales = rows.shape, deviations(covariance.diagonal())
    standard, fourth = covariance / scales / scales[:, None], 0.0
    for part in row_blocks(n, d):
        fourth += ((dense_block(rows[part], np.float64, mean) ** 2 @ scales**-2) ** 2).sum() / n
    level, size = standard.trace() / d, (standard**2).sum()
    distance, error = size - d * level**2, (fourth - size) / n
    shrinkage = min(max(error / distance, 0), 1) if distance > 0 else 0
    return (1 - shrinkage) * covariance + np.diag(shrinkage * level * scales**2)


def oracle_shrinkage(values: np.ndarray, d: int, n: int) -> float:
    """Return the shrinkage of Chen et al. (2010), which needs only the eigenvalues."""
    trace, size = values.sum(), (values**2).sum()
    distance = (n + 1) * (size - trace**2 / d)
    return float(np.clip((size + trace**2) / distance, LEAST_SHRINKAGE, 1)) if distance > 0 else 1.0
