"""The eigenpairs of a centred kernel matrix: exactly, or through landmarks by Nyström's method."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastvec.core.logging import log_info
from fastvec.core.resources import installed_memory
from fastvec.linalg.eigen import Eigenpairs, direct_cost, lanczos, lanczos_cost, top_eigenpairs
from fastvec.linalg.matmul import FloatType, project, result_dtype
from fastvec.linalg.moments import is_in_float32_range
from fastvec.linalg.principal_axes import dtypes_to_try, principal_axes
from fastvec.linalg.sparse import DenseOrCsr
from fastvec.linalg.spectrum import EPS, AxesRequest
from fastvec.reduce.kernel.kernel_matrix import KernelMatrix, dense_kernel_matrix
from fastvec.reduce.kernel.kernels import Kernel, check_kernel_finite

MIN_RECOMPUTED_TOL = 1e-5  # the least `tol` where each product must compute the kernel again
# The Nyström features are the landmarks' own eigenvectors: at least this many and, as far as memory
# allows, a quarter of them and all whose eigenvalue is this share of the last wanted one.
MIN_FEATURES = 512
MIN_FEATURE_SHARE = 0.03
ERROR_MARGIN = 30  # An eigenvalue is trusted if it is this many times the bound on its error.


class KernelSolution(NamedTuple):
    """Eigenpairs of a centred kernel matrix, and how to score new rows.

    The scores of rows are `(values - mean) @ projection`. The values are the rows' kernel with
    those that were solved for, or with the landmarks. For the linear kernel they are the rows.
    """

    eigenvalues: np.ndarray
    eigenvectors: np.ndarray
    mean: np.ndarray
    projection: np.ndarray


@dataclass(frozen=True)
class KernelEigensolver:
    """Finds `k` eigenpairs of the centred kernel matrix of `X`. `direct` rules out Lanczos."""

    kernel: Kernel  # in float64
    X: DenseOrCsr
    k: int
    direct: bool
    tol: float
    n_threads: int

    def solve_linear(self, features: DenseOrCsr) -> KernelSolution:
        """Solve by the PCA of explicit features, whose unit scores are the eigenvectors."""
        dtype = result_dtype(features)
        request = AxesRequest(min(self.k, *features.shape), direct=self.direct, tol=self.tol)
        axes = principal_axes(features, request, self.n_threads)
        mean = axes.mean.astype(dtype)
        projection = axes.components.T.astype(dtype)
        scores = project(features, projection, self.n_threads, mean)
        scores /= _roots_to_divide_by(axes.eigenvalues)
        return KernelSolution(axes.eigenvalues, scores, mean, projection)

    def solve_exactly(self) -> KernelSolution:
        """Solve the whole kernel matrix, in float32 if that proves accurate enough."""
        n = self.X.shape[0]
        k = self.k
        use_lanczos = not self.direct and lanczos_cost(n, k, 5.0 * n * n) < direct_cost(n)
        # A whole spectrum always reaches down into float32's rounding error.
        dtypes: list[FloatType] = [np.float64] if k == n else self._dtypes_to_try(self.X)
        for dtype in dtypes:
            matrix = KernelMatrix(self.kernel.with_dtype(dtype), self.X, self.n_threads)
            mean = matrix.matmat(np.full((n, 1), 1 / n, dtype))[:, 0].copy()
            magnitude = float(np.maximum(abs(matrix.diagonal()).mean(), abs(mean).max()))
            if dtype == np.float32 and not is_in_float32_range(magnitude):
                continue
            check_kernel_finite(mean)
            matrix.center(mean)
            solver = "Lanczos" if use_lanczos else "LAPACK"
            log_info("KernelPCA: solving the whole kernel by %s in %s", solver, dtype.__name__)
            if use_lanczos:
                values, vectors = self._run_lanczos(matrix)
            else:
                values, vectors = top_eigenpairs(matrix.to_dense(), k, self.n_threads)
            del matrix  # It must not stay in memory beside one in float64.
            kernel_error = float(np.finfo(dtype).eps) * n * magnitude
            if values[-1] > ERROR_MARGIN * kernel_error:
                break
        # An eigenvalue is zero if rounding could explain it, in the kernel or in the given data.
        eps = float(np.finfo(result_dtype(self.X)).eps)
        is_precomputed = self.kernel.function == "precomputed"
        data_error = eps * n**0.5 * magnitude if is_precomputed else eps**2 * n * magnitude
        values = np.where(values > 4 * max(kernel_error, data_error), values, 0)
        # With centred columns in the projection, a new row's own mean drops out of its product.
        centered = vectors - vectors.mean(axis=0, dtype=np.float64)
        projection = (centered / _roots_to_divide_by(values)).astype(dtype)
        return KernelSolution(values, vectors, mean, projection)

    def solve_with_landmarks(self, landmarks: DenseOrCsr) -> tuple[KernelSolution, np.ndarray]:
        """Solve by the PCA of Nyström features (Williams and Seeger 2001).

        Also return those features of `X`, whose dot products approach the kernel.
        """
        landmark_kernel = dense_kernel_matrix(self.kernel, landmarks, self.n_threads)
        m = len(landmark_kernel)
        values, vectors = top_eigenpairs(landmark_kernel, m, self.n_threads)
        values = values[: self._count_features(values)]
        magnitude = m * abs(landmark_kernel).max()  # Times eps, it bounds an eigenvalue's error.
        dtype = self._dtypes_to_try(landmarks)[0]
        min_trusted = ERROR_MARGIN * float(np.finfo(dtype).eps) * magnitude
        if not (is_in_float32_range(magnitude) and values[-1] > min_trusted):
            dtype = np.float64
        values = values[: max(1, np.count_nonzero(values > ERROR_MARGIN * EPS * magnitude))]
        vectors = vectors[:, : len(values)]
        whitening = vectors / _roots_to_divide_by(values)

        # Subtracting most of the mean before the product keeps the digits of the features.
        rough_mean = landmark_kernel.mean(axis=0).astype(dtype)
        kernel = self.kernel.with_dtype(dtype)
        features = kernel.project(self.X, landmarks, whitening, self.n_threads, rough_mean)
        solution = self.solve_linear(features)
        mean = rough_mean + vectors @ (np.sqrt(values.clip(0)) * solution.mean)
        projection = whitening @ solution.projection
        features += rough_mean @ whitening
        solution = solution._replace(mean=mean.astype(dtype), projection=projection.astype(dtype))
        return solution, features

    def landmark_error(
        self, solution: KernelSolution, features: np.ndarray, sample: np.ndarray
    ) -> float:
        """Estimate the largest residual of an eigenpair in the true kernel, over its eigenvalue.

        The residual bounds the eigenvalue's error, and is measured on the rows of `sample`. A row
        far from all landmarks may be a component by itself, so the squared length that each row's
        Nyström `features` miss counts too.
        """
        n = self.X.shape[0]
        rank = np.count_nonzero(solution.eigenvalues)
        if rank == 0:
            return np.inf
        values = solution.eigenvalues[:rank]
        vectors = solution.eigenvectors[:, :rank].astype(np.float64)
        vectors -= vectors.mean(axis=0)
        images = self.kernel.project(self.X[sample], self.X, vectors, self.n_threads)
        # Centring the kernel would subtract one number from each image, which `std` ignores.
        residuals = np.sqrt(n) * (images - vectors[sample] * values).std(axis=0) / values
        squared_lengths = self.kernel.with_dtype(result_dtype(features)).diagonal(self.X)
        missed = float((squared_lengths - np.einsum("ij,ij->i", features, features)).max())
        # Components that came out as zero must be next to nothing beside the last of the others.
        smallest = values[-1] if rank == len(solution.eigenvalues) else values[-1] / n
        return float(max(residuals.max(), missed / smallest))

    def _count_features(self, landmark_eigenvalues: np.ndarray) -> int:
        """Return how many of the landmarks' eigenvectors to use as Nyström features."""
        m = len(landmark_eigenvalues)
        threshold = MIN_FEATURE_SHARE * landmark_eigenvalues[min(self.k, m - 1)]
        n_wanted = max(int(np.count_nonzero(landmark_eigenvalues > threshold)), m // 4)
        n_affordable = installed_memory() // 4 // (8 * self.X.shape[0])
        return max(MIN_FEATURES, 2 * self.k, min(n_wanted, n_affordable))

    def _dtypes_to_try(self, rows: DenseOrCsr) -> list[FloatType]:
        """Return the types to try for the kernel's values with these rows, narrowest first."""
        if self.kernel.with_dtype(result_dtype(rows)).loses_digits(rows):
            return [np.float64]
        return dtypes_to_try(rows)

    def _run_lanczos(self, matrix: KernelMatrix) -> Eigenpairs:
        """Run Lanczos, with fewer and wider products if each must compute the kernel again."""
        if matrix.is_stored:
            return lanczos(matrix, self.k, matrix.dtype, self.n_threads, self.tol)
        tol = max(self.tol, MIN_RECOMPUTED_TOL)
        block_size = 64 if self.X.shape[1] > 128 else 16  # Long rows make the kernel costlier.
        return lanczos(matrix, self.k, matrix.dtype, self.n_threads, tol, block_size=block_size)


def _roots_to_divide_by(eigenvalues: np.ndarray) -> np.ndarray:
    """Return square roots, with infinity for a value that is not positive, so that it gives 0."""
    return np.sqrt(np.where(eigenvalues > 0, eigenvalues, np.inf))
