"""The covariances of CCA's two views, decomposed from their moments, their QR or their rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastvec.core.logging import log_info
from fastvec.core.threads import blas_threads_for
from fastvec.distributed.arrays import is_dask_array
from fastvec.linalg.covariance import (
    CovarianceEigen,
    ImplicitEigenvectors,
    center_wide_rows,
    standard_scales,
)
from fastvec.linalg.matmul import FloatType, project, result_dtype
from fastvec.linalg.moments import CenteredRows, Moments
from fastvec.linalg.scatter_root import ScatterRoot
from fastvec.linalg.sparse import DenseOrCsr
from fastvec.linalg.spectrum import MIN_EIGENVALUE_RATIO

# The deviation of standardised features below which a direction counts as rounding error.
ROUNDING_DEVIATION: dict[FloatType, float] = {np.float32: 1e-5, np.float64: 1e-10}


class JointCovariance(NamedTuple):
    """All that CCA needs of two views. `mean` and `stds` have the columns of both."""

    x: CovarianceEigen
    y: CovarianceEigen
    cross: np.ndarray  # the covariance between the views' scores on their eigenvectors
    mean: np.ndarray
    stds: np.ndarray


@dataclass(frozen=True)
class ViewDecomposer:
    """Finds the `JointCovariance` of two views, dense, CSR or Dask, under CCA's options."""

    x: DenseOrCsr
    y: DenseOrCsr
    ridge: float
    scale: bool
    n_threads: int

    def from_moments(self, moments: Moments) -> JointCovariance | None:
        """Decompose the scatter of both views, or return None if that has lost a direction."""
        covariance = moments.scatter / max(moments.count - 1, 1)
        stds = standard_scales(covariance.diagonal())
        decompositions = []
        for view, columns in self._views_and_columns():
            eigen = CovarianceEigen.from_matrix(
                covariance[columns, columns],
                self._scales(stds[columns]),
                self._floor(view),
                self.n_threads,
            )
            if not self.ridge and not self._has_all_directions(eigen, view, moments.mean[columns]):
                return None
            decompositions.append(eigen)
        log_info("CCA: solving from the covariance")
        x, y = decompositions
        p = len(x.scales)
        cross = x.vectors.T @ (covariance[:p, p:] / x.scales[:, None] / y.scales) @ y.vectors
        return JointCovariance(x, y, cross, moments.mean, stds)

    def from_root(self, root: ScatterRoot) -> JointCovariance:
        """Decompose a QR of both views, which keeps the directions that their scatter loses."""
        log_info("CCA: solving from a QR of the rows")
        factor = root.factor / np.sqrt(root.count - 1)
        stds = standard_scales(np.einsum("ij,ij->j", factor, factor))
        decompositions = []
        scores = []
        for view, columns in self._views_and_columns():
            eigen = CovarianceEigen.from_factor(
                factor[:, columns], stds[columns], self._floor(view)
            )
            decompositions.append(eigen)
            scores.append(factor[:, columns] / eigen.scales @ eigen.vectors)
        x, y = decompositions
        return JointCovariance(x, y, scores[0].T @ scores[1], root.mean, stds)

    def from_wide_rows(self) -> JointCovariance:
        """Decompose views of which one has more columns than rows, forming no covariance."""
        log_info("CCA: multiplying the rows with each other")
        x, x_scores, x_mean, x_stds = self._decompose_wide(self.x)
        y, y_scores, y_mean, y_stds = self._decompose_wide(self.y)
        cross = x_scores.T @ y_scores / (len(x_scores) - 1)
        return JointCovariance(x, y, cross, np.append(x_mean, y_mean), np.append(x_stds, y_stds))

    def _decompose_wide(
        self, view: DenseOrCsr
    ) -> tuple[CovarianceEigen, np.ndarray, np.ndarray, np.ndarray]:
        """Return a view's eigenpairs, its scores on them, its mean, and its deviations."""
        n, d = view.shape
        centered = center_wide_rows(view)
        stds = standard_scales(centered.column_scatter / (n - 1))
        eigen = CovarianceEigen.from_wide_rows(
            centered, n - 1, self._scales(stds), self._floor(view), self.n_threads
        )
        if isinstance(centered, CenteredRows):
            with blas_threads_for(4.0 * n * n * d, self.n_threads):
                scores = centered.rows / eigen.scales @ eigen.vectors
        else:
            # The weights are the left singular vectors, divided by the singular values.
            assert isinstance(eigen.vectors, ImplicitEigenvectors)
            scores = eigen.vectors.weights * (eigen.values * np.sqrt(n - 1))
        return eigen, scores, centered.means[0], stds

    def _views_and_columns(self) -> list[tuple[DenseOrCsr, slice]]:
        """Return each view, with its columns when the two stand side by side."""
        p = self.x.shape[1]
        return [(self.x, slice(p)), (self.y, slice(p, None))]

    def _scales(self, stds: np.ndarray) -> np.ndarray:
        """Return the units to solve in: the deviations, unless a ridge is in the data's units."""
        return np.ones_like(stds) if self.ridge and not self.scale else stds

    def _floor(self, view: DenseOrCsr) -> float:
        """Return the eigenvalue that a view's own rounding can give. A ridge outweighs it."""
        return 0.0 if self.ridge else ROUNDING_DEVIATION[result_dtype(view)] ** 2

    def _has_all_directions(
        self, eigen: CovarianceEigen, view: DenseOrCsr, mean: np.ndarray
    ) -> bool:
        """Return whether squaring a view has buried none of its directions in rounding error.

        The directions that were left out must be empty in the rows, as with one-hot columns. A
        random probe among them tests that.
        """
        if result_dtype(view) == np.float32:  # The data's own rounding is coarser.
            return True
        if (eigen.values < MIN_EIGENVALUE_RATIO * eigen.values.max(initial=0)).any():
            return False
        if len(eigen.values) == len(mean):
            return True
        probe = np.random.default_rng(0).standard_normal((len(mean), 1))
        probe -= eigen.vectors @ (eigen.vectors.T @ probe)
        probe /= eigen.scales[:, None]
        if is_dask_array(view):
            scores = (view - mean) @ probe
        else:
            scores = project(view, probe, self.n_threads, mean)
        return bool(scores.std() <= ROUNDING_DEVIATION[np.float64])
