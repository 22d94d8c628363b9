"""Pre-images: kernel ridge regression of rows on their kernel PCA scores (Bakır et al. 2004)."""

import warnings
from typing import NamedTuple

import numpy as np
import scipy.linalg
from sklearn.exceptions import ConvergenceWarning

from fastvec.core.logging import log_info
from fastvec.core.memory import row_blocks
from fastvec.core.threads import blas_threads_for
from fastvec.linalg.eigen import top_eigenpairs
from fastvec.linalg.matmul import MAX_BLOCK_VALUES, dense_block
from fastvec.linalg.sparse import DenseOrCsr
from fastvec.linalg.spectrum import EPS
from fastvec.reduce.kernel.kernel_matrix import dense_kernel_matrix
from fastvec.reduce.kernel.kernels import Kernel

MIN_EIGENVALUE_SHARE = 30 * EPS  # of the largest; the landmarks' smaller ones are rounding error
# These numbers of landmarks are tried in turn. Scores have few dimensions, so few span a kernel.
LANDMARK_COUNTS = 500, 2000, 4000


class KernelExpansion(NamedTuple):
    """The function that maps scores to `kernel(scores, basis) @ weights`."""

    basis: np.ndarray
    weights: np.ndarray


class PreimageRegression(NamedTuple):
    """The problem of predicting `rows` from their `scores`, with the ridge `alpha`."""

    kernel: Kernel
    scores: np.ndarray
    rows: DenseOrCsr
    alpha: float
    n_threads: int

    def solve_exactly(self) -> KernelExpansion:
        """Solve with a basis function for every row."""
        targets = dense_block(self.rows, np.float64)
        matrix = dense_kernel_matrix(self.kernel, self.scores, self.n_threads)
        return KernelExpansion(self.scores, self._solve_ridge(matrix, targets))

    def solve_with_landmarks(self, landmarks: np.ndarray) -> KernelExpansion:
        """Solve with a basis function for each of these rows. All rows count as examples."""
        basis = self.scores[landmarks]
        matrix = dense_kernel_matrix(self.kernel, basis, self.n_threads)
        values, vectors = top_eigenpairs(matrix, len(basis), self.n_threads)
        del matrix
        is_kept = values > MIN_EIGENVALUE_SHARE * values[0]
        whitening = vectors[:, is_kept] / np.sqrt(values[is_kept])
        n_features = whitening.shape[1]
        # The normal equations of a linear ridge regression on the Nyström features.
        gram = np.zeros((n_features, n_features))
        cross = np.zeros((n_features, self.rows.shape[1]))
        for block in row_blocks(len(self.scores), len(basis), 4 * MAX_BLOCK_VALUES):
            features = self._evaluate(KernelExpansion(basis, whitening), block)
            gram += features.T @ features
            cross += features.T @ self.rows[block]
        return KernelExpansion(basis, whitening @ self._solve_ridge(gram, cross))

    def solve_to_accuracy(
        self, order: np.ndarray, sample: np.ndarray, max_error: float
    ) -> KernelExpansion:
        """Try more and more landmarks from a random `order` of the rows, and then all the rows.

        The error of each attempt is estimated on the rows of `sample`.
        """
        if not self.alpha:  # The exact system is singular, so there is nothing to compare with.
            return self.solve_with_landmarks(order[: LANDMARK_COUNTS[-1]])
        for count in LANDMARK_COUNTS:
            solution = self.solve_with_landmarks(order[:count])
            error = self._estimate_error(solution, sample)
            log_info("KernelPCA: pre-images through %d landmarks err by %.2g", count, error)
            if error <= max_error:
                return solution
        try:
            return self.solve_exactly()
        except MemoryError:
            message = (
                f"exact pre-images of {len(order):,} rows do not fit in memory, and those through "
                f"{count:,} landmarks may be off by up to {error:.0%}; raise alpha, or lower gamma"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
            return solution

    def _estimate_error(self, solution: KernelExpansion, sample: np.ndarray) -> float:
        """Estimate a bound on the distance from the exact pre-images, over the rows' spread.

        The exact weights are the residuals over `alpha`. Weights made that way from the solution's
        residuals would reproduce an exact solution, and miss any other by more than its error.
        """
        fitted = self._evaluate(solution, sample)
        implied = np.zeros_like(fitted)
        for block in row_blocks(len(self.scores), self.rows.shape[1], 4 * MAX_BLOCK_VALUES):
            residuals = dense_block(self.rows[block], np.float64) - self._evaluate(solution, block)
            expansion = KernelExpansion(self.scores[block], residuals / self.alpha)
            implied += self._evaluate(expansion, sample)
        rows = dense_block(self.rows[sample], np.float64)
        spread = np.linalg.norm(rows - rows.mean(axis=0))
        return float(np.linalg.norm(implied - fitted) / spread) if spread else 0.0

    def _evaluate(self, expansion: KernelExpansion, rows: slice | np.ndarray) -> np.ndarray:
        """Return an expansion's values at the scores of some of the training rows."""
        return self.kernel.project(
            self.scores[rows], expansion.basis, expansion.weights, self.n_threads
        )

    def _solve_ridge(self, matrix: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Add `alpha` to the diagonal of `matrix`, in place, and solve for the targets."""
        matrix.flat[:: len(matrix) + 1] += self.alpha
        with blas_threads_for(len(matrix) ** 3, self.n_threads):
            try:
                factor = scipy.linalg.cho_factor(matrix.T, check_finite=False)
                return scipy.linalg.cho_solve(factor, targets, check_finite=False)
            except np.linalg.LinAlgError:  # A sigmoid kernel, or one without a ridge, can fail.
                return scipy.linalg.lstsq(matrix, targets, lapack_driver="gelsy")[0]
