"""A covariance matrix by its eigenvectors, on a scale that makes the features comparable."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.special
from numpy.typing import NDArray

from fastvec.core.memory import row_blocks
from fastvec.linalg.eigen import top_eigenpairs
from fastvec.linalg.matmul import dense_block
from fastvec.linalg.moments import Moments
from fastvec.linalg.spectrum import MARGIN

RIDGES = np.logspace(2, -12, 29)  # tried for a singular covariance of standardised features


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
        values, vectors = top_eigenpairs(matrix / scales / scales[:, None], len(matrix), n_threads)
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

    @classmethod
    def of_factor(cls, factor: np.ndarray, scales: np.ndarray, floor: float) -> "Covariance":
        """For a square root of the covariance, whose SVD resolves twice as many digits."""
        _, lengths, rows = scipy.linalg.svd(factor / scales, full_matrices=False)
        kept = lengths**2 > floor
        return cls(scales, lengths[kept] ** 2, rows[kept].T)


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
        moments = Moments.from_rows(*views, dtype=np.float32, n_threads=n_threads, **classes)
        edges = pairwise(np.cumsum([0, *(view.shape[1] for view in views)]))
        if all(suits_float32(moments.scatter[a:b, a:b]) for a, b in edges):
            return moments
    return Moments.from_rows(*views, n_threads=n_threads, **classes)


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


def degrees_of_freedom(rows: Any, n_classes: int, rank: int) -> int:
    """Return those of a covariance within classes, for an array or a Dask array of rows.

    Repeated rows add none. That matters where the rows, and not the columns, limit the rank.
    """
    n, d = rows.shape
    degrees = n - n_classes
    sample = np.asarray(rows[:: max(1, n // (8 * (rank + n_classes)))])
    has_few_rows = len({row.tobytes() for row in sample}) <= rank + n_classes
    is_wide = d > degrees and 2 * rank > degrees
    return max(rank, 1) if has_few_rows or is_wide else max(rank, degrees)


def best_shrinkage(
    values: np.ndarray, gaps: np.ndarray, counts: np.ndarray, priors: np.ndarray, degrees: int
) -> float:
    """Return the shrinkage with which discriminants are expected to err least on new rows.

    For each pair of classes, the margin and the variance along their discriminant are corrected
    for the fit's optimism by the rows' mean leverage, as in generalised cross-validation.

    Parameters:
        values: the eigenvalues of the covariance within the classes.
        gaps: each class's mean along the eigenvectors.
        degrees: the degrees of freedom of that covariance, which are at least its rank.
    """
    n = counts.sum()
    first, second = np.triu_indices(len(counts), 1)
    spare = degrees - np.count_nonzero(values)

    def pair_distances(weights: np.ndarray) -> np.ndarray:
        products = (gaps * weights) @ gaps.T
        return products[first, first] + products[second, second] - 2 * products[first, second]

    def log_error(ridge: float) -> float:
        inverse = 1 / (values + ridge)
        unexplained = (spare + ridge * inverse[values > 0].sum()) / degrees  # 1 - leverage
        noise = n * (1 - unexplained) / unexplained  # a new row's squared Mahalanobis length
        margins = pair_distances(inverse) - noise * (1 / counts[first] + 1 / counts[second])
        variances = pair_distances(values * inverse**2) * n / degrees / unexplained**2
        separations = margins.clip(0) / np.sqrt(variances.clip(1e-100))
        errors = scipy.special.log_ndtr(-separations / 2)
        return float(scipy.special.logsumexp(errors, b=priors[first] + priors[second]))

    ridge = min(RIDGES, key=log_error)
    return float(ridge / (1 + ridge))
