"""Kernel PCA (Schölkopf, Smola and Müller 1998), with pre-images."""

import math
import warnings
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from fastvec.base import schema
from fastvec.core.memory import row_blocks
from fastvec.core.random import Seed, make_generator
from fastvec.core.resources import installed_memory
from fastvec.core.threads import blas_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.linalg.components import (
    check_variance_fits,
    component_signs,
    count_components,
    pad_columns,
)
from fastvec.linalg.eigen import Eigenpairs, direct_cost, lanczos, lanczos_cost, top_eigenpairs
from fastvec.linalg.matmul import FloatType, dense_block, project, result_dtype
from fastvec.linalg.moments import is_in_range
from fastvec.linalg.principal_axes import precisions, principal_axes
from fastvec.linalg.spectrum import EPS, Request
from fastvec.reduce.kernel.kernels import NAMES, Kernel, KernelMatrix, check_values
from fastvec.reduce.kernel.preimages import Preimages, Regression
from fastvec.reduce.reducer import Reducer

MAX_EXACT = 20_000  # rows; past that, landmarks are tried first
LANDMARKS = 2000, 4000, 8000  # tried in turn
PREIMAGE_LANDMARKS = 500, 2000, 4000  # scores have few dimensions, so fewer span their kernel
ROWS_PER_LANDMARK = 10  # at least; with fewer, the exact solution takes about as long
CHECKED_ROWS = 1000  # on which the landmarks' eigenvectors meet the true kernel
MAX_RESIDUAL = 0.0075  # of each eigenvalue, for landmarks to be kept
RECOMPUTED_TOL = 1e-5  # the least `tol` where each product must compute the kernel again
ORIGIN_ROWS = 63  # whose median is subtracted from the rows of an RBF kernel
# Components are sought among the landmarks' own eigenvectors: at least this many and, as far as
# memory allows, a quarter of them and all whose eigenvalue is this share of the last wanted one.
FEWEST_FEATURES = 512
FEATURE_RANGE = 0.03
MARGIN = 30  # a float32 eigenvalue is trusted if it is this many times the bound on its error


class KernelPCA(Reducer):
    """PCA in the feature space of a kernel. A component without a positive eigenvalue is zero.

    Parameters:
        n_components: a number, or None for all that are not zero.
        kernel: "linear", "rbf", "poly", "sigmoid", "cosine", "precomputed", or a function of two
            rows and `kernel_params`.
        gamma: by default `1 / n_features`.
        n_landmarks: approximate the kernel through this many random rows (Williams and Seeger
            2001). None is exact. "auto" is exact up to 20,000 rows; past that it tries landmarks,
            and keeps them only if a check against the true kernel finds every eigenpair within
            1%. The linear and precomputed kernels are always exact.
        fit_inverse_transform: learn pre-images, by kernel ridge regression with the ridge `alpha`.
        eigen_solver: "dense" rules out iteration. With any other, the cheaper route is taken.
        tol: where an iteration stops: the residual relative to each eigenvalue.

    `max_iter`, `iterated_power` and `copy_X` are accepted for programs written for scikit-learn,
    and have no effect.

    Attributes:
        X_fit_: the rows that new ones are compared with: all, or the landmarks. None for the
            linear and precomputed kernels, which need none.
    """

    _stored: ClassVar = {
        "n_features_in_": schema.length("d"),
        "eigenvalues_": schema.floats("k"),
        "eigenvectors_": schema.floats(None, "k"),
        "gamma_": schema.plain(float),
        "X_fit_": schema.nullable(schema.floats("m", "d", sparse=True)),
        "X_transformed_fit_": schema.optional(schema.floats("p", "k")),
        "dual_coef_": schema.optional(schema.floats("p", "d")),
        # Scores are (values - _mean) @ _matrix: the kernel's values with X_fit_, or the input's.
        "_mean": schema.floats("m"),
        "_matrix": schema.floats("m", "k"),
        "_origin": schema.nullable(schema.floats("d")),
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: Any = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        iterated_power: int | str = "auto",
        remove_zero_eig: bool = False,
        random_state: Seed = None,
        copy_X: bool = True,
        n_landmarks: int | str | None = "auto",
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.alpha = alpha
        self.fit_inverse_transform = fit_inverse_transform
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.iterated_power = iterated_power
        self.remove_zero_eig = remove_zero_eig
        self.random_state = random_state
        self.copy_X = copy_X
        self.n_landmarks = n_landmarks
        self.n_jobs = n_jobs

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return approximate pre-images of scores."""
        X = self._scores(X)
        parts = () if self.kernel == "linear" else ("X_transformed_fit_", "dual_coef_")
        if not self.fit_inverse_transform or any(getattr(self, p, None) is None for p in parts):
            raise NotFittedError("pre-images need a fit with fit_inverse_transform=True")
        if self.kernel == "linear":  # the same ridge regression, in closed form
            shares = self.eigenvalues_ / (self.eigenvalues_ + self.alpha + (self.eigenvalues_ == 0))
            return project(X, (self._matrix * shares).T, self._n_threads, offset=self._mean)
        kernel = self._kernel(self.dual_coef_.dtype.type)
        rows = kernel.project(X, self.X_transformed_fit_, self.dual_coef_, None, self._n_threads)
        return rows.astype(result_dtype(X), copy=False)

    def _check_options(self) -> None:
        if not callable(self.kernel):
            check_choice("kernel", self.kernel, NAMES)
        if self.gamma is not None:
            check_number("gamma", self.gamma, low=0)
        if self.n_landmarks not in (None, "auto"):
            check_integer("n_landmarks", self.n_landmarks, 1)
        for name in "degree", "alpha", "tol":
            check_number(name, getattr(self, name), low=0)
        check_number("coef0", self.coef0)
        check_choice("eigen_solver", self.eigen_solver, ["auto", "dense", "arpack", "randomized"])
        if self.fit_inverse_transform and self.kernel == "precomputed":
            raise ValueError("a precomputed kernel has no input space for fit_inverse_transform")

    def _kernel(self, dtype: FloatType, origin: np.ndarray | None = None) -> Kernel:
        numbers = float(self.gamma_), float(self.degree), float(self.coef0)
        return Kernel(self.kernel, *numbers, self.kernel_params or {}, dtype, origin)

    def _precisions(self, rows: Any) -> list[FloatType]:
        """Return the types to try for the kernel's values with these rows, narrowest first."""
        is_far = self._kernel(result_dtype(rows), self._origin).loses_digits(rows)
        return [np.float64] if is_far else precisions(rows)

    def _fit(self, X: Any) -> np.ndarray:
        (n, d), dtype = X.shape, result_dtype(X)
        k = count_components(self.n_components, n, f"n_samples={n}")
        self.gamma_ = 1 / d if self.gamma is None else float(self.gamma)
        self.X_fit_ = self._origin = None
        with blas_threads(1):
            if self.kernel == "linear":
                found = self._fit_features(X, k)
            elif self.kernel == "precomputed":
                _check_symmetric(X)
                found = self._fit_exact(X, k)
            else:
                found = self._fit_kernel(X, k)
            self._keep(found, k, dtype)
            scores = self.eigenvectors_ * np.sqrt(self.eigenvalues_)
            if self.fit_inverse_transform and self.kernel != "linear":
                self._fit_preimages(scores, X)
        return scores

    def _fit_kernel(self, X: Any, k: int) -> Eigenpairs:
        """Solve through landmarks where they are asked for or prove accurate, or else exactly."""
        n, dtype = X.shape[0], result_dtype(X)
        if self.kernel == "rbf" and not scipy.sparse.issparse(X):
            # The median stays among the rows, where one wild value would drag the mean away.
            sample = X[:: math.ceil(n / ORIGIN_ROWS)].astype(dtype)
            self._origin = np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2].copy()
        for count in self._landmark_counts(n, k):
            order = self._shuffled(n)
            self.X_fit_ = X[np.sort(order[:count])].astype(dtype, copy=False)
            found, missed = self._fit_landmarks(X, k)
            if self.n_landmarks != "auto":
                return found
            error = self._landmark_error(X, found, missed, order[-CHECKED_ROWS:])
            if error <= MAX_RESIDUAL:
                return found
            if error > MAX_RESIDUAL * (LANDMARKS[-1] / count) ** 2:  # more would not do either
                break
        self.X_fit_ = X.astype(dtype)
        return self._fit_exact(X, k)

    def _landmark_counts(self, n: int, k: int) -> list[int]:
        if self.n_landmarks == "auto":
            counts = LANDMARKS if n > MAX_EXACT else ()
            return [count for count in counts if 2 * k <= count <= n / ROWS_PER_LANDMARK]
        if self.n_landmarks is None or (count := int(self.n_landmarks)) >= n:
            return []
        count_components(self.n_components, count, f"{count} landmarks")
        return [count]

    def _shuffled(self, n: int) -> np.ndarray:
        return make_generator(self.random_state).permutation(n)

    def _landmark_error(
        self, X: Any, found: Eigenpairs, missed: float, sample: np.ndarray
    ) -> float:
        """Estimate the largest residual of an eigenpair in the true kernel, over its eigenvalue.

        The residual bounds the eigenvalue's error, and is measured on a sample of the rows. A row
        far from all landmarks may be a component by itself, so each row's length is checked too.
        """
        n, rank = X.shape[0], np.count_nonzero(found.values)
        if rank == 0:
            return np.inf
        kernel = self._kernel(np.float64, self._origin)
        values, vectors = found.values[:rank], found.vectors[:, :rank].astype(np.float64)
        vectors -= vectors.mean(axis=0)
        images = kernel.project(X[sample], X, vectors, None, self._n_threads)
        # Centring the kernel would subtract one number from each image, which `std` ignores.
        residuals = np.sqrt(n) * (images - vectors[sample] * values).std(axis=0) / values
        # Components that came out as zero must be next to nothing beside the last of the others.
        last = values[-1] if rank == len(found.values) else values[-1] / n
        return float(max(residuals.max(), missed / last))

    def _fit_features(self, features: Any, k: int) -> Eigenpairs:
        """Where the feature space is at hand, its PCA gives the kernel matrix's eigenvectors."""
        direct, k = self.eigen_solver == "dense", min(k, *features.shape)
        axes = principal_axes(features, Request(k, direct=direct, tol=self.tol), self._n_threads)
        self._mean = axes.mean.astype(result_dtype(features))
        self._matrix = axes.components.T.astype(result_dtype(features))
        scores = project(features, self._matrix, self._n_threads, self._mean)
        scores /= np.sqrt(np.where(axes.squares > 0, axes.squares, np.inf))
        return Eigenpairs(axes.squares, scores)

    def _fit_landmarks(self, X: Any, k: int) -> tuple[Eigenpairs, float]:
        """Also return the largest squared length that the landmarks miss of any row's features."""
        kernel = self._kernel(np.float64, self._origin)
        among = KernelMatrix(kernel, self.X_fit_, self._n_threads).whole()
        check_values(among)
        values, vectors = top_eigenpairs(among, len(among), self._n_threads)
        error = len(among) * abs(among).max()  # times eps, this bounds an eigenvalue's error
        n_large = np.count_nonzero(values > FEATURE_RANGE * values[min(k, len(values) - 1)])
        n_wanted = max(int(n_large), len(among) // 4)
        n_affordable = installed_memory() // 4 // (8 * X.shape[0])
        values = values[: max(FEWEST_FEATURES, 2 * k, min(n_wanted, n_affordable))]
        dtype = self._precisions(self.X_fit_)[0]
        if is_in_range(error) and values[-1] > MARGIN * float(np.finfo(dtype).eps) * error:
            kernel = self._kernel(dtype, self._origin)
        values = values[: max(1, np.count_nonzero(values > MARGIN * EPS * error))]
        vectors = vectors[:, : len(values)]
        whitening = vectors / np.sqrt(np.where(values > 0, values, np.inf))
        rough = among.mean(axis=0).astype(kernel.dtype)  # subtracted early, for the digits
        features = kernel.project(X, self.X_fit_, whitening, rough, self._n_threads)
        found = self._fit_features(features, k)
        mean = rough + vectors @ (np.sqrt(values.clip(0)) * self._mean)
        self._mean = mean.astype(kernel.dtype)
        self._matrix = (whitening @ self._matrix).astype(kernel.dtype)
        if self.n_landmarks != "auto":
            return found, np.inf
        features += rough @ whitening
        missed = kernel.diagonal(X) - np.einsum("ij,ij->i", features, features)
        return found, float(missed.max())

    def _fit_exact(self, X: Any, k: int) -> Eigenpairs:
        n = X.shape[0]
        iterate = self.eigen_solver != "dense" and lanczos_cost(n, k, 5.0 * n * n) < direct_cost(n)
        # A whole spectrum always reaches down into float32's rounding.
        for dtype in [np.float64] if k == n else self._precisions(X):
            matrix = KernelMatrix(self._kernel(dtype, self._origin), X, self._n_threads)
            self._mean = matrix.matmat(np.full((n, 1), 1 / n, dtype))[:, 0].copy()
            size = float(np.maximum(abs(matrix.diagonal()).mean(), abs(self._mean).max()))
            if dtype == np.float32 and not is_in_range(size):
                continue
            check_values(self._mean)
            matrix.centre(self._mean)
            if iterate:
                values, vectors = self._iterate(matrix, k)
            else:
                values, vectors = top_eigenpairs(matrix.whole(), k, self._n_threads)
            del matrix
            error = float(np.finfo(dtype).eps) * n * size
            if values[-1] > MARGIN * error:
                break
        # Below this lies the rounding of the kernel, or of the data that it came from.
        eps = float(np.finfo(result_dtype(X)).eps)
        given = eps * n**0.5 * size if self.kernel == "precomputed" else eps**2 * n * size
        values = np.where(values > 4 * max(error, given), values, 0)
        lengths = np.sqrt(np.where(values > 0, values, np.inf))
        # With centred columns, a new row's own mean drops out of its product.
        self._matrix = ((vectors - vectors.mean(axis=0, dtype=np.float64)) / lengths).astype(dtype)
        return Eigenpairs(values, vectors)

    def _iterate(self, matrix: KernelMatrix, k: int) -> Eigenpairs:
        tol, width = self.tol, None
        if not matrix.is_stored:
            # Long rows make the kernel costly, and a wider block then shares that cost.
            tol = max(tol, RECOMPUTED_TOL)
            width = 64 if self.n_features_in_ > 128 else 16
        return lanczos(matrix, k, matrix.dtype, self._n_threads, tol, width=width)

    def _keep(self, found: Eigenpairs, k: int, dtype: FloatType) -> None:
        rank = int(np.count_nonzero(found.values))
        width = rank if self.n_components is None or self.remove_zero_eig else k
        check_variance_fits(found.values[0], dtype)
        signs = component_signs(found.vectors[:, :rank].T)
        self.eigenvalues_ = pad_columns(found.values[:rank], width, dtype)
        self.eigenvectors_ = pad_columns(found.vectors[:, :rank] * signs, width, dtype)
        self._matrix = pad_columns(self._matrix[:, :rank] * signs, width, self._matrix.dtype.type)

    def _fit_preimages(self, scores: np.ndarray, X: Any) -> None:
        """Solve through landmarks where they are asked for or prove accurate, or else exactly."""
        n, order = len(scores), self._shuffled(len(scores))
        problem = Regression(self._kernel(np.float64), scores, X, self.alpha, self._n_threads)
        count = self.X_fit_.shape[0]  # type: ignore[union-attr]
        if self.n_landmarks == "auto" and n > MAX_EXACT:
            found = _checked_preimages(problem, order)
        else:
            found = problem.through(order[:count]) if count < n else problem.exact()
        self.X_transformed_fit_, self.dual_coef_ = found

    def _transform(self, X: Any) -> np.ndarray:
        dtype = np.result_type(result_dtype(X), self._matrix).type
        if self.X_fit_ is None:
            scores = project(X, self._matrix, self._n_threads, self._mean, dtype=dtype)
        else:
            kernel = self._kernel(dtype, self._origin)
            scores = kernel.project(X, self.X_fit_, self._matrix, self._mean, self._n_threads)
        return scores.astype(result_dtype(X), copy=False)

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


def _checked_preimages(problem: Regression, order: np.ndarray) -> Preimages:
    """Try more and more landmarks from a random `order` of the rows, and then all the rows."""
    if not problem.alpha:  # the exact system is singular, so there is nothing to compare with
        return problem.through(order[: PREIMAGE_LANDMARKS[-1]])
    for count in PREIMAGE_LANDMARKS:
        found = problem.through(order[:count])
        if (error := problem.error(found, order[-CHECKED_ROWS:])) <= MAX_RESIDUAL:
            return found
    try:
        return problem.exact()
    except MemoryError:
        message = (
            f"exact pre-images of {len(order):,} rows do not fit in memory, and those through "
            f"{count:,} landmarks may be off by up to {error:.0%}; raise alpha, or lower gamma"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return found


def _check_symmetric(matrix: Any) -> None:
    n, d = matrix.shape
    if n != d:
        raise ValueError(f"a precomputed kernel must be a square matrix; got {n} x {d}")
    for rows in row_blocks(n, 1, 256):
        lower = dense_block(matrix[rows, : rows.stop], np.float64)
        upper = dense_block(matrix[: rows.stop, rows], np.float64)
        if abs(lower - upper.T).max() > 1e-3 * abs(lower).max():
            raise ValueError("a precomputed kernel must be symmetric")
