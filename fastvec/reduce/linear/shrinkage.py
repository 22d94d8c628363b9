"""Rules for how far LDA shrinks a covariance that was estimated from few rows."""

import numpy as np
import scipy.sparse
import scipy.special

from fastvec.core.memory import row_blocks
from fastvec.linalg.covariance import standard_scales
from fastvec.linalg.matmul import dense_block
from fastvec.linalg.sparse import DenseOrCsr

RIDGES = np.logspace(2, -12, 29)  # tried for a singular covariance of standardised features


def ledoit_wolf(rows: DenseOrCsr, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Return the rows' covariance, shrunk as Ledoit and Wolf (2004) do, in standard units."""
    n, d = rows.shape
    scales = standard_scales(covariance.diagonal())
    correlations = covariance / scales / scales[:, None]
    fourth_moment = 0.0  # the mean of |x|^4 over the standardised rows
    for block in row_blocks(n, d):
        squared_lengths = dense_block(rows[block], np.float64, mean) ** 2 @ scales**-2
        fourth_moment += (squared_lengths**2).sum() / n
    mean_variance = correlations.trace() / d
    squared_norm = (correlations**2).sum()
    distance_to_target = squared_norm - d * mean_variance**2
    sampling_error = (fourth_moment - squared_norm) / n
    shrinkage = min(max(sampling_error / distance_to_target, 0), 1) if distance_to_target > 0 else 0
    return (1 - shrinkage) * covariance + np.diag(shrinkage * mean_variance * scales**2)


def degrees_of_freedom(rows: DenseOrCsr, n_classes: int, rank: int) -> int:
    """Return the degrees of freedom of a covariance within classes. `rows` may be a Dask array.

    They are `n - n_classes`, except that repeated rows add none. So where it is the distinct rows,
    and not the columns, that limit the covariance's `rank`, they equal that rank.
    """
    n, d = rows.shape
    degrees = n - n_classes
    sample = rows[:: max(1, n // (8 * (rank + n_classes)))]
    has_few_rows = _count_distinct_rows(sample) <= rank + n_classes
    is_wide = d > degrees and 2 * rank > degrees
    return max(rank, 1) if has_few_rows or is_wide else max(rank, degrees)


def _count_distinct_rows(rows: DenseOrCsr) -> int:
    if not scipy.sparse.issparse(rows):
        return len({row.tobytes() for row in np.asarray(rows)})
    rows = rows.copy()
    rows.sum_duplicates()
    rows.eliminate_zeros()
    columns = np.split(rows.indices, rows.indptr[1:-1])
    values = np.split(rows.data, rows.indptr[1:-1])
    return len({(a.tobytes(), b.tobytes()) for a, b in zip(columns, values, strict=True)})


def best_shrinkage(
    eigenvalues: np.ndarray, means: np.ndarray, counts: np.ndarray, priors: np.ndarray, degrees: int
) -> float:
    """Return the shrinkage with which discriminants are expected to err least on new rows.

    For each pair of classes, the margin and the variance along their discriminant are corrected
    for the fit's optimism by the rows' mean leverage, as in generalised cross-validation.

    Parameters:
        eigenvalues: those of the covariance within the classes.
        means: each class's centred mean, in the coordinates of the eigenvectors.
        degrees: the degrees of freedom of that covariance, which are at least its rank.
    """
    n = counts.sum()
    first, second = np.triu_indices(len(counts), 1)
    spare_degrees = degrees - np.count_nonzero(eigenvalues)

    def pair_distances(weights: np.ndarray) -> np.ndarray:
        """Return the squared distance between each pair of means, with weighted coordinates."""
        products = (means * weights) @ means.T
        return products[first, first] + products[second, second] - 2 * products[first, second]

    def log_error(ridge: float) -> float:
        """Estimate the log of the error rate with this ridge, summed over the pairs of classes."""
        inverse = 1 / (eigenvalues + ridge)
        one_less_leverage = (spare_degrees + ridge * inverse[eigenvalues > 0].sum()) / degrees
        # A new row's squared Mahalanobis length, by which noise inflates the means' distances.
        noise = n * (1 - one_less_leverage) / one_less_leverage
        margins = pair_distances(inverse) - noise * (1 / counts[first] + 1 / counts[second])
        variances = pair_distances(eigenvalues * inverse**2) * n / degrees / one_less_leverage**2
        separations = margins.clip(0) / np.sqrt(variances.clip(1e-100))
        log_errors = scipy.special.log_ndtr(-separations / 2)
        return float(scipy.special.logsumexp(log_errors, b=priors[first] + priors[second]))

    ridge = min(RIDGES, key=log_error)
    return float(ridge / (1 + ridge))
