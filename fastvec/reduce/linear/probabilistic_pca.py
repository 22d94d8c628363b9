"""The Gaussian model behind PCA (Tipping and Bishop 1999), and its likeliest rank (Minka 2000)."""

import numpy as np
from scipy.special import gammaln

from fastvec.core.memory import row_blocks
from fastvec.core.threads import blas_threads
from fastvec.linalg.matmul import dense_block
from fastvec.linalg.moments import check_scatter_fits
from fastvec.linalg.sparse import DenseOrCsr


def matrix_with_eigenvalues(
    components: np.ndarray, eigenvalues: np.ndarray, other_eigenvalue: float, n_threads: int
) -> np.ndarray:
    """Return the symmetric matrix that has these eigenvalues along the orthonormal `components`.

    In every direction orthogonal to the components, it has `other_eigenvalue`.
    """
    k, d = components.shape
    check_scatter_fits(d)
    if k == d:
        other_eigenvalue = 0.0
    scaled = components.T * (eigenvalues - other_eigenvalue).astype(components.dtype)
    with blas_threads(n_threads):
        matrix = scaled @ components
    matrix.flat[:: d + 1] += other_eigenvalue
    return matrix


def log_likelihoods(
    X: DenseOrCsr,
    mean: np.ndarray,
    components: np.ndarray,
    variances: np.ndarray,
    noise_variance: float,
    n_threads: int,
) -> np.ndarray:
    """Return the log density of each row under a Gaussian.

    The Gaussian has `variances` along the components, and `noise_variance` in other directions.
    """
    k, d = components.shape
    mahalanobis = []  # squared distances
    for rows in row_blocks(*X.shape):
        block = dense_block(X[rows], np.float64, mean)
        with blas_threads(n_threads):
            scores = block @ components.T
            residuals = ((block - scores @ components) ** 2).sum(axis=1) if k < d else 0
            mahalanobis.append(scores**2 @ (1 / variances) + residuals / noise_variance)
    log_determinant = np.log(variances).sum() + (d - k) * np.log(noise_variance)
    return -(np.concatenate(mahalanobis) + (log_determinant + d * np.log(2 * np.pi))) / 2


def likeliest_rank(eigenvalues: np.ndarray, n_rows: int) -> int:
    """Choose a rank from a whole spectrum, by Minka's Laplace approximation of the evidence.

    His equation 30 is evaluated for all the ranks `k` from 1 to `d - 1` at once.
    """
    d = len(eigenvalues)
    rank = int(np.count_nonzero(eigenvalues))
    if rank < d or d == 1:  # This rank leaves no noise at all, which no other can match.
        return max(rank, 1)
    values = eigenvalues / eigenvalues[0]
    k = np.arange(1, d)
    noise = values[::-1].cumsum()[::-1][1:] / (d - k)  # the mean of the values past each rank
    halves = (d - k + 1) / 2
    log_prior = np.cumsum(gammaln(halves) - halves * np.log(np.pi)) - k * np.log(2)
    n_parameters = d * k - k * (k + 1) / 2 + k
    log_determinant = np.log(values).cumsum()[:-1] + (d - k) * np.log(noise)
    log_evidence = log_prior + (
        n_parameters / 2 * np.log(2 * np.pi / n_rows) - n_rows / 2 * log_determinant
    )

    def masked_logs(gaps: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return np.log(np.where(mask, np.maximum(gaps, 1e-300), 1))

    # The Hessian's determinant has a factor for each pair of a kept value (a row) and a later one
    # (a column). In the gap between their inverses, a value past the rank counts as the noise.
    is_later = np.triu(np.ones((d, d), bool), 1)
    inverses = 1 / values
    log_hessian = masked_logs(values[:, None] - values, is_later).sum(axis=1).cumsum()[:-1]
    log_hessian += masked_logs(inverses - inverses[:, None], is_later).sum(axis=0).cumsum()[:-1]
    log_hessian += (d - k) * masked_logs(1 / noise - inverses[:, None], is_later[:, 1:]).sum(axis=0)
    return int((log_evidence - log_hessian / 2).argmax()) + 1
