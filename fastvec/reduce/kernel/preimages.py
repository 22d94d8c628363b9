"""Kernel ridge regression of rows on their kernel PCA scores (Bakır et al. 2004)."""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from fastvec.core.memory import row_blocks
from fastvec.core.threads import blas_threads_for
from fastvec.linalg.eigen import top_eigenpairs
from fastvec.linalg.matmul import LARGEST_BLOCK, dense_block
from fastvec.linalg.spectrum import EPS
from fastvec.reduce.kernel.kernels import Kernel, KernelMatrix, check_values

LEAST_EIGENVALUE = 30 * EPS  # of the largest; the landmarks' smaller ones are rounding


class Preimages(NamedTuple):
    """The pre-images of scores are `kernel(scores, basis) @ weights`."""

    basis: np.ndarray
    weights: np.ndarray


class Regression(NamedTuple):
    """The problem of predicting dense or CSR `rows` from `scores`, with the ridge `alpha`."""

    kernel: Kernel
    scores: np.ndarray
    rows: Any
    alpha: float
    n_threads: int

    def exact(self) -> Preimages:
        targets = dense_block(self.rows, np.float64)
        return Preimages(self.scores, self._ridge(self._kernel_among(self.scores), targets))

    def through(self, landmarks: np.ndarray) -> Preimages:
        """Solve with a basis function for each of these rows. All rows count as examples."""
        basis = self.scores[landmarks]
        values, vectors = top_eigenpairs(self._kernel_among(basis), len(basis), self.n_threads)
        kept = values > LEAST_EIGENVALUE * values[0]
        whitening = vectors[:, kept] / np.sqrt(values[kept])
        gram = np.zeros((kept.sum(), kept.sum()))
        cross = np.zeros((kept.sum(), self.rows.shape[1]))
        for block in row_blocks(len(self.scores), len(basis), 4 * LARGEST_BLOCK):
            features = self._predict(block, Preimages(basis, whitening))
            gram += features.T @ features
            cross += features.T @ self.rows[block]
        return Preimages(basis, whitening @ self._ridge(gram, cross))

    def error(self, found: Preimages, sample: np.ndarray) -> float:
        """Estimate a bound on the distance from the exact pre-images, over the rows' spread.

        The exact weights are the residuals over `alpha`. Weights made that way from `found` would
        reproduce it if it were exact, and otherwise miss it by more than it errs.
        """
        fitted = self._predict(sample, found)
        implied = np.zeros_like(fitted)
        for block in row_blocks(len(self.scores), self.rows.shape[1], 4 * LARGEST_BLOCK):
            residuals = dense_block(self.rows[block], np.float64) - self._predict(block, found)
            implied += self._predict(sample, Preimages(self.scores[block], residuals / self.alpha))
        rows = dense_block(self.rows[sample], np.float64)
        spread = np.linalg.norm(rows - rows.mean(axis=0))
        return float(np.linalg.norm(implied - fitted) / spread) if spread else 0.0

    def _predict(self, chosen: slice | np.ndarray, found: Preimages) -> np.ndarray:
        return self.kernel.project(self.scores[chosen], *found, None, self.n_threads)

    def _kernel_among(self, basis: np.ndarray) -> np.ndarray:
        matrix = KernelMatrix(self.kernel, basis, self.n_threads).whole()
        check_values(matrix)
        return matrix

    def _ridge(self, matrix: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Add `alpha` to the diagonal of `matrix`, in place, and solve for the targets."""
        matrix.flat[:: len(matrix) + 1] += self.alpha
        with blas_threads_for(len(matrix) ** 3, self.n_threads):
            try:
                factor = scipy.linalg.cho_factor(matrix.T, check_finite=False)
                return scipy.linalg.cho_solve(factor, targets, check_finite=False)
            except np.linalg.LinAlgError:  # a sigmoid kernel, or no ridge
                return scipy.linalg.lstsq(matrix, targets, lapack_driver="gelsy")[0]
