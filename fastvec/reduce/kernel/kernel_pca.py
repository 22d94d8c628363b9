"""Kernel PCA (Schölkopf, Smola and Müller 1998), with pre-images."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import scipy.sparse
from sklearn.exceptions import NotFittedError

from fastvec.base import schema
from fastvec.base.inputs import Matrix
from fastvec.core.docstrings import fill_docstring
from fastvec.core.logging import log_info
from fastvec.core.memory import ceil_div, row_blocks
from fastvec.core.random import Seed, make_generator
from fastvec.core.threads import blas_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.linalg.components import (
    check_variance_fits,
    component_signs,
    count_components,
    pad_columns,
)
from fastvec.linalg.matmul import FloatType, dense_block, project, result_dtype
from fastvec.reduce.kernel.eigensolver import KernelEigensolver, KernelSolution
from fastvec.reduce.kernel.kernels import KERNEL_NAMES, Kernel, KernelFunction
from fastvec.reduce.kernel.preimages import PreimageRegression
from fastvec.reduce.linear.solver_options import SOLVER_DOCS, check_iterated_power
from fastvec.reduce.reducer import Reducer

if TYPE_CHECKING:
    from sklearn.utils import Tags


# The rules of n_landmarks="auto".
MAX_EXACT_ROWS = 20_000  # With more, landmarks are tried first.
LANDMARK_COUNTS = 2000, 4000, 8000  # tried in turn
MIN_ROWS_PER_LANDMARK = 10  # With fewer, the exact solution takes about as long.
N_CHECKED_ROWS = 1000  # on which a solution through landmarks is compared with the true kernel
MAX_LANDMARK_ERROR = 0.0075  # relative, for that solution to be kept

N_ORIGIN_ROWS = 63  # whose median is subtracted from the rows of an RBF kernel


@fill_docstring(SOLVER_DOCS)
class KernelPCA(Reducer):
    """PCA of dense or sparse rows in the feature space of a kernel.

    A component without a positive eigenvalue gives zeros.

    Parameters
    ----------
    n_components : int or None, default None
        The number of components. None keeps all that are not zero.
    kernel : str or callable, default "linear"
        "linear", "rbf", "poly", "sigmoid", "cosine", or a function of two rows. With "precomputed",
        the input is the kernel's values with the training rows.
    gamma : float or None, default None
        The factor in `exp(-gamma |x - y|^2)`, `(gamma x y + coef0) ** degree` and
        `tanh(gamma x y + coef0)`. None is `1 / n_features`.
    degree : float, default 3
        The power of "poly".
    coef0 : float, default 1
        The constant of "poly" and "sigmoid".
    kernel_params : dict or None, default None
        The keywords of a `kernel` that is a function.
    alpha : float, default 1
        The ridge of the regression that learns pre-images.
    fit_inverse_transform : bool, default False
        Whether to learn pre-images, which `inverse_transform` needs.
    eigen_solver : {"auto", "dense", "arpack", "randomized"}, default "auto"
        "dense" rules out Lanczos. With any other, the cheaper solver is taken. All give the same
        result, up to rounding.
    {lanczos_tol}
    max_iter : int or None, default None
        The limit of scikit-learn's "arpack". It is checked, and has no effect.
    {iterated_power}
    remove_zero_eig : bool, default False
        Whether to drop the components that are zero, even if `n_components` asks for more.
    {random_state}
    copy_X : bool, default True
        It has no effect, since `X_fit_` is always a copy.
    n_landmarks : int, "auto" or None, default "auto"
        The number of random rows through which to approximate the kernel, by Nyström's method. None
        is exact. "auto" is exact up to 20,000 rows. Past that it tries landmarks, and keeps them
        only if a check against the true kernel finds every eigenpair within 0.75%. The linear and
        precomputed kernels are always exact.
    {n_jobs}

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        Those of the centred kernel matrix, from the largest down.
    eigenvectors_ : ndarray of shape (n_samples, n_components)
        A unit column for each. Its largest entry is positive.
    gamma_ : float
        The `gamma` that was used.
    X_fit_ : ndarray, sparse matrix or None
        The rows that new ones are compared with: all, or the landmarks. It is None for the linear
        and precomputed kernels, which need none.
    X_transformed_fit_ : ndarray of shape (n_basis, n_components)
        The scores that pre-images are expanded in. It is set with `fit_inverse_transform`, except
        for the linear kernel, whose pre-images have a closed form.
    dual_coef_ : ndarray of shape (n_basis, n_features_in_)
        The weights of that expansion, which are set with it.
    {n_features_in_}
    {feature_names_in_}

    Examples
    --------
    >>> import fastvec as fv
    >>> from sklearn.datasets import make_circles
    >>> X, ring = make_circles(200, factor=0.2, random_state=0)
    >>> model = fv.KernelPCA(1, kernel="rbf", gamma=5)
    >>> is_positive = model.fit_transform(X)[:, 0] > 0
    >>> len(set(zip(is_positive, ring)))  # The sign tells the two rings apart.
    2
    """

    eigenvalues_: np.ndarray
    eigenvectors_: np.ndarray
    gamma_: float
    X_fit_: Matrix
    X_transformed_fit_: np.ndarray
    dual_coef_: np.ndarray

    _once_unchecked = (
        "n_components",
        "kernel_params",
        "fit_inverse_transform",
        "max_iter",
        "iterated_power",
        "remove_zero_eig",
        "copy_X",
    )
    _stored: ClassVar = {
        "n_features_in_": schema.length("d"),
        "eigenvalues_": schema.floats("k"),
        "eigenvectors_": schema.floats(None, "k"),
        "gamma_": schema.plain(float),
        "X_fit_": schema.nullable(schema.floats("m", "d", sparse=True)),
        "X_transformed_fit_": schema.optional(schema.floats("p", "k")),
        "dual_coef_": schema.optional(schema.floats("p", "d")),
        # The `mean` and `projection` of a `KernelSolution`, and the `origin` of its `Kernel`.
        "_mean": schema.floats("m"),
        "_matrix": schema.floats("m", "k"),
        "_origin": schema.nullable(schema.floats("d")),
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: str | KernelFunction = "linear",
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

    def inverse_transform(self, X: Matrix) -> np.ndarray:
        """Return approximate pre-images of scores.

        The model must have been fitted with `fit_inverse_transform=True`.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_components)
            Scores, as `transform` gives them.

        Returns
        -------
        ndarray of shape (n_samples, n_features_in_)
            The rows that kernel ridge regression predicts from the scores.
        """
        X = self._check_scores(X)
        needed = () if self.kernel == "linear" else ("X_transformed_fit_", "dual_coef_")
        has_preimages = all(getattr(self, name, None) is not None for name in needed)
        if not (self.fit_inverse_transform and has_preimages):
            raise NotFittedError("pre-images need a fit with fit_inverse_transform=True")
        if self.kernel == "linear":  # The same ridge regression has a closed form.
            shares = self.eigenvalues_ / (self.eigenvalues_ + self.alpha + (self.eigenvalues_ == 0))
            return project(X, (self._matrix * shares).T, self._n_threads, offset=self._mean)
        kernel = self._make_kernel(self.dual_coef_.dtype.type)
        rows = kernel.project(X, self.X_transformed_fit_, self.dual_coef_, self._n_threads)
        return rows.astype(result_dtype(X), copy=False)

    def _check_options(self) -> None:
        for name in "n_components", "max_iter":
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), 1)
        if not callable(self.kernel):
            check_choice("kernel", self.kernel, KERNEL_NAMES)
        if self.gamma is not None:
            check_number("gamma", self.gamma, low=0)
        for name in "degree", "alpha", "tol":
            check_number(name, getattr(self, name), low=0)
        check_number("coef0", self.coef0)
        if not isinstance(self.kernel_params, dict | None):
            raise TypeError(
                f"kernel_params must be a dictionary or None; got {self.kernel_params!r:.60}"
            )
        for name in "fit_inverse_transform", "remove_zero_eig", "copy_X":
            check_choice(name, getattr(self, name), [False, True])
        check_choice("eigen_solver", self.eigen_solver, ["auto", "dense", "arpack", "randomized"])
        check_iterated_power(self.iterated_power)
        if self.n_landmarks not in (None, "auto"):
            check_integer("n_landmarks", self.n_landmarks, 1)
        if self.fit_inverse_transform and self.kernel == "precomputed":
            raise ValueError("a precomputed kernel has no input space for fit_inverse_transform")

    def _make_kernel(self, dtype: FloatType, origin: np.ndarray | None = None) -> Kernel:
        return Kernel(
            self.kernel,
            gamma=float(self.gamma_),
            degree=float(self.degree),
            coef0=float(self.coef0),
            options=self.kernel_params or {},
            dtype=dtype,
            origin=origin,
        )

    def _fit(self, X: Matrix) -> np.ndarray:
        n, d = X.shape
        k = count_components(self.n_components, n, f"n_samples={n}")
        log_info("KernelPCA: finding up to %d components", k)
        self.gamma_ = 1 / d if self.gamma is None else float(self.gamma)
        self.X_fit_ = None
        has_origin = self.kernel == "rbf" and not scipy.sparse.issparse(X)
        self._origin = _sample_median(X) if has_origin else None
        solver = KernelEigensolver(
            self._make_kernel(np.float64, self._origin),
            X,
            k,
            direct=self.eigen_solver == "dense",
            tol=self.tol,
            n_threads=self._n_threads,
        )
        with blas_threads(1):
            if self.kernel == "linear":
                solution = solver.solve_linear(X)
            elif self.kernel == "precomputed":
                _check_symmetric(X)
                solution = solver.solve_exactly()
            else:
                solution, self.X_fit_ = self._solve_nonlinear(solver)
            self._set_components(solution, k, result_dtype(X))
            scores = self.eigenvectors_ * np.sqrt(self.eigenvalues_)
            if self.fit_inverse_transform and self.kernel != "linear":
                self._fit_preimages(scores, X)
        return scores

    def _solve_nonlinear(self, solver: KernelEigensolver) -> tuple[KernelSolution, Matrix]:
        """Solve through landmarks where they are asked for or prove accurate, or else exactly.

        Also return the rows that new ones must be compared with.
        """
        X = solver.X
        for count in self._landmark_counts(X.shape[0], solver.k):
            log_info("KernelPCA: solving through %d landmarks", count)
            order = make_generator(self.random_state).permutation(X.shape[0])
            landmarks = X[np.sort(order[:count])].astype(result_dtype(X), copy=False)
            solution, features = solver.solve_with_landmarks(landmarks)
            if self.n_landmarks != "auto":
                return solution, landmarks
            error = solver.landmark_error(solution, features, order[-N_CHECKED_ROWS:])
            del features  # The next attempt needs the memory.
            log_info("KernelPCA: the landmarks err by %.2g", error)
            if error <= MAX_LANDMARK_ERROR:
                return solution, landmarks
            if error > MAX_LANDMARK_ERROR * (LANDMARK_COUNTS[-1] / count) ** 2:
                break  # Not even the most landmarks would do.
        return solver.solve_exactly(), X.astype(result_dtype(X))

    def _landmark_counts(self, n: int, k: int) -> list[int]:
        """Return the numbers of landmarks to try for `k` components of `n` rows."""
        if self.n_landmarks == "auto":
            counts = LANDMARK_COUNTS if n > MAX_EXACT_ROWS else ()
            return [count for count in counts if 2 * k <= count <= n / MIN_ROWS_PER_LANDMARK]
        if self.n_landmarks is None or (count := int(self.n_landmarks)) >= n:
            return []
        count_components(self.n_components, count, f"{count} landmarks")
        return [count]

    def _set_components(self, solution: KernelSolution, k: int, dtype: FloatType) -> None:
        """Set the fitted attributes, with fixed signs, and with zeros past the rank if asked to."""
        check_variance_fits(solution.eigenvalues[0], dtype)
        rank = int(np.count_nonzero(solution.eigenvalues))
        width = rank if self.n_components is None or self.remove_zero_eig else k
        vectors = solution.eigenvectors[:, :rank]
        signs = component_signs(vectors.T)
        projection = solution.projection[:, :rank] * signs
        self.eigenvalues_ = pad_columns(solution.eigenvalues[:rank], width, dtype)
        self.eigenvectors_ = pad_columns(vectors * signs, width, dtype)
        self._mean = solution.mean
        self._matrix = pad_columns(projection, width, solution.projection.dtype.type)

    def _fit_preimages(self, scores: np.ndarray, X: Matrix) -> None:
        """Learn to predict the rows from their scores, with landmarks if the rows are many."""
        n = len(scores)
        order = make_generator(self.random_state).permutation(n)
        kernel = self._make_kernel(np.float64)
        regression = PreimageRegression(kernel, scores, X, self.alpha, self._n_threads)
        n_landmarks = self.X_fit_.shape[0]
        if self.n_landmarks == "auto" and n > MAX_EXACT_ROWS:
            sample = order[-N_CHECKED_ROWS:]
            expansion = regression.solve_to_accuracy(order, sample, MAX_LANDMARK_ERROR)
        elif n_landmarks < n:
            expansion = regression.solve_with_landmarks(order[:n_landmarks])
        else:
            expansion = regression.solve_exactly()
        self.X_transformed_fit_, self.dual_coef_ = expansion

    def _transform(self, X: Matrix) -> np.ndarray:
        dtype = np.result_type(result_dtype(X), self._matrix).type
        if self.X_fit_ is None:
            scores = project(X, self._matrix, self._n_threads, self._mean, dtype=dtype)
        else:
            kernel = self._make_kernel(dtype, self._origin)
            scores = kernel.project(X, self.X_fit_, self._matrix, self._n_threads, self._mean)
        return scores.astype(result_dtype(X), copy=False)

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


def _sample_median(X: np.ndarray) -> np.ndarray:
    """Return each column's median over a few evenly spaced rows.

    The median stays among the rows, where one wild value would drag the mean away.
    """
    sample = X[:: ceil_div(len(X), N_ORIGIN_ROWS)].astype(result_dtype(X))
    middle = len(sample) // 2
    return np.partition(sample, middle, axis=0)[middle].copy()


def _check_symmetric(matrix: Matrix) -> None:
    """Refuse a precomputed kernel that is not square, or differs from its transpose by 0.1%."""
    n, d = matrix.shape
    if n != d:
        raise ValueError(f"a precomputed kernel must be a square matrix; got {n} x {d}")
    for rows in row_blocks(n, 1, 256):
        lower = dense_block(matrix[rows, : rows.stop], np.float64)
        upper = dense_block(matrix[: rows.stop, rows], np.float64)
        if abs(lower - upper.T).max() > 1e-3 * abs(lower).max():
            raise ValueError("a precomputed kernel must be symmetric")
