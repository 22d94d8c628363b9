"""Independent component analysis by Hyvärinen's (1999) fixed-point iteration."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array

from fastvec._native.linalg import elementwise
from fastvec.base import schema
from fastvec.base.inputs import Matrix
from fastvec.core.docstrings import fill_docstring
from fastvec.core.logging import log_info
from fastvec.core.memory import row_blocks
from fastvec.core.random import Seed, make_legacy_generator
from fastvec.core.threads import blas_threads, run_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.linalg.components import count_components, describe_shape
from fastvec.linalg.matmul import dense_block, project, result_dtype, threads_for
from fastvec.linalg.principal_axes import principal_axes
from fastvec.linalg.spectrum import AxesRequest
from fastvec.reduce.linear.solver_options import SOLVER_DOCS
from fastvec.reduce.reducer import Reducer

BLOCK_VALUES = 1 << 16  # A block and its sources stay in a core's cache.
MIN_BLOCK_ROWS = 512
BLOCKS_PER_JOB = 4

Contrast = Callable[..., tuple[np.ndarray, np.ndarray]]
RowMap = Callable[[np.ndarray], np.ndarray]  # from rows of an unmixing matrix to new ones


class _FixedPoint(NamedTuple):
    """Where an iteration ended."""

    unmixing: np.ndarray
    n_iter: int
    converged: bool


@fill_docstring()
class FastICA(Reducer):
    """Unmixes `X = S @ mixing_.T + mean_` into independent sources `S`, up to order and sign.

    The rows may be dense or sparse. From the same `random_state`, it takes scikit-learn's steps.

    Parameters
    ----------
    n_components : int or None, default None
        The number of sources. Whitening first reduces the data to this many dimensions. None takes
        as many as the data has, which may be fewer than its features.
    algorithm : {"parallel", "deflation"}, default "parallel"
        Whether to find all the sources at once, or one after another.
    whiten : {"unit-variance", "arbitrary-variance", False}, default "unit-variance"
        The first gives sources of variance 1, and the second sources of length 1. False is for data
        that is already white, and ignores `n_components` with a warning.
    fun : {"logcosh", "exp", "cube"} or callable, default "logcosh"
        The contrast, whose derivative g is tanh(alpha x), x exp(-x^2 / 2) or x^3. A function takes
        sources in rows, and returns g of them and the mean of g' in each row.
    fun_args : dict or None, default None
        The keywords of `fun`. "logcosh" takes an `alpha` between 1, the default, and 2.
    max_iter : int, default 200
        The most steps; with "deflation", for each source.
    tol : float, default 1e-4
        The iteration stops when the cosine by which a step turns each source is within this of 1.
    w_init : array of shape (n_components, n_components) or None, default None
        The unmixing matrix to start from. None draws one from `random_state`.
    whiten_solver : {"svd", "eigh"}, default "svd"
        It is checked, and has no effect. Whitening takes the cheapest exact solver.
    {random_state}
    {n_jobs}

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features_in_)
        Gives the sources as `(X - mean_) @ components_.T`.
    mixing_ : ndarray of shape (n_features_in_, n_components)
        The pseudo-inverse of `components_`.
    mean_ : ndarray of shape (n_features_in_,)
        The mean of the rows. It is not set with `whiten=False`.
    whitening_ : ndarray of shape (n_components, n_features_in_)
        The principal axes, divided by their singular values. It is not set with `whiten=False`.
    n_iter_ : int
        The steps that were taken; with "deflation", the most for any source.
    {n_features_in_}
    {feature_names_in_}

    Examples
    --------
    >>> import fastvec as fv
    >>> import numpy as np
    >>> time = np.arange(2000)
    >>> sources = np.column_stack([np.sin(time / 7), time % 31 / 31])
    >>> ica = fv.FastICA(2, random_state=0)
    >>> found = ica.fit_transform(sources @ [[1, 1], [0.5, 2]])
    >>> abs(np.corrcoef(sources.T, found.T)[:2, 2:]).max(axis=1).round(2)
    array([1., 1.])
    """

    components_: np.ndarray
    mixing_: np.ndarray
    mean_: np.ndarray
    whitening_: np.ndarray
    n_iter_: int

    _min_rows = 2
    _fit_options = ("random_state", "fun", "fun_args", "w_init")
    _once_unchecked = ("n_components", "fun_args")
    _stored: ClassVar = {
        "components_": schema.floats("k", "d"),
        "mixing_": schema.floats("d", "k"),
        "mean_": schema.optional(schema.floats("d")),
        "whitening_": schema.optional(schema.floats("k", "d")),
        "n_iter_": schema.plain(int),
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        algorithm: str = "parallel",
        whiten: str | bool = "unit-variance",
        fun: str | Contrast = "logcosh",
        fun_args: dict[str, Any] | None = None,
        max_iter: int = 200,
        tol: float = 1e-4,
        w_init: ArrayLike | None = None,
        whiten_solver: str = "svd",
        random_state: Seed = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.whiten = whiten
        self.fun = fun
        self.fun_args = fun_args
        self.max_iter = max_iter
        self.tol = tol
        self.w_init = w_init
        self.whiten_solver = whiten_solver
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fill_docstring(SOLVER_DOCS)
    def transform(self, X: Matrix, copy: bool = True) -> Matrix:
        """Return the sources of the rows.

        Parameters
        ----------
        X : array, sparse matrix or Dask array of shape (n_samples, n_features_in_)
            The mixed signals.
        {copy}

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The sources; for a Dask array, as one that is computed later.
        """
        return super().transform(X)

    @fill_docstring(SOLVER_DOCS)
    def inverse_transform(self, X: Matrix, copy: bool = True) -> np.ndarray:
        """Mix sources again.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_components)
            Sources, as `transform` gives them.
        {copy}

        Returns
        -------
        ndarray of shape (n_samples, n_features_in_)
            `X @ mixing_.T + mean_`.
        """
        mean = getattr(self, "mean_", None)
        return project(self._check_scores(X), self.mixing_.T, self._n_threads, offset=mean)

    def _check_options(self) -> None:
        if self.n_components is not None:
            check_integer("n_components", self.n_components, 1)
        check_choice("algorithm", self.algorithm, ["parallel", "deflation"])
        check_choice("whiten", self.whiten, ["unit-variance", "arbitrary-variance", False])
        check_choice("whiten_solver", self.whiten_solver, ["svd", "eigh"])
        check_integer("max_iter", self.max_iter, 1)
        check_number("tol", self.tol, low=0)
        if not isinstance(self.fun_args, dict | None):
            raise TypeError(f"fun_args must be a dictionary or None; got {self.fun_args!r:.60}")
        if not callable(self.fun):
            check_choice("fun", self.fun, elementwise.CONTRASTS)
            check_number("alpha", (self.fun_args or {}).get("alpha", 1), low=1, high=2)

    def _check_stored(self) -> None:
        super()._check_stored()
        if getattr(self, "mean_", 0) is None:
            raise ValueError("its mean_ is damaged")

    def _fit(self, X: Matrix) -> np.ndarray:
        n, d = X.shape
        with blas_threads(1):
            if self.whiten:
                k = count_components(self.n_components, min(n, d), describe_shape(n, d))
                return self._whiten_and_unmix(X, k)
            if self.n_components not in (None, d):
                message = f"whiten=False ignores n_components, and finds all {d} sources"
                warnings.warn(message, stacklevel=2)
            unmixing = self._find_unmixing(X)
            self.components_ = unmixing.astype(result_dtype(X))
            self.mixing_ = unmixing.T.astype(result_dtype(X))
            return self._transform(X)

    def _whiten_and_unmix(self, X: Matrix, k: int) -> np.ndarray:
        """Fit up to `k` sources in the span of the leading principal axes, and return them."""
        n, d = X.shape
        dtype = result_dtype(X)
        axes = principal_axes(X, AxesRequest(k), self._n_threads)
        rank = int(np.count_nonzero(axes.eigenvalues))
        if rank == 0:
            raise ValueError("X is constant, so it has no sources")
        # With scikit-learn's signs, a random_state starts from the same place as there.
        basis = axes.components[:rank] * np.where(axes.components[:rank, :1] < 0, -1, 1)
        singular_values = np.sqrt(axes.eigenvalues[:rank])
        whitening = basis / singular_values[:, None]
        white = project(X, whitening.T * n**0.5, self._n_threads, axes.mean)
        # Sources that were asked for past the rank of the data are zero.
        n_missing = 0 if self.n_components is None else k - rank
        unmixing = np.vstack([self._find_unmixing(white), np.zeros((n_missing, rank))])
        source_deviation = 1.0 if self.whiten == "unit-variance" else n**-0.5
        source_length = source_deviation * n**0.5
        self.components_ = (unmixing @ whitening * source_length).astype(dtype)
        self.mixing_ = (basis.T * (singular_values / source_length) @ unmixing.T).astype(dtype)
        self.whitening_ = np.vstack([whitening, np.zeros((n_missing, d))]).astype(dtype)
        self.mean_ = axes.mean.astype(dtype)
        return project(white, unmixing.T * source_deviation, self._n_threads)

    def _find_unmixing(self, white: Matrix) -> np.ndarray:
        """Return the rotation that makes white columns most independent, and set `n_iter_`."""
        n, k = white.shape
        if self.w_init is None:
            start = make_legacy_generator(self.random_state).normal(size=(k, k))
        else:
            start = check_array(self.w_init, dtype=np.float64, input_name="w_init")
            if start.shape != (k, k):
                raise ValueError(f"w_init must have shape {(k, k)}; got {start.shape}")
        update = self._make_update(white)
        if self.algorithm == "parallel":
            result = self._iterate(update, _nearest_rotation(start), _nearest_rotation)
        else:
            result = self._iterate_each_row(update, start)
        self.n_iter_ = result.n_iter
        log_info("FastICA: %d sources of %d rows after %d steps", k, n, result.n_iter)
        if not result.converged:
            message = f"FastICA did not converge in {self.max_iter} steps; raise max_iter or tol"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return result.unmixing

    def _iterate(self, update: RowMap, rows: np.ndarray, orthonormalize: RowMap) -> _FixedPoint:
        """Update and orthonormalise unit rows until their directions stop changing."""
        for n_iter in range(1, self.max_iter + 1):
            previous = rows
            rows = update(previous)
            if not np.isfinite(rows).all():
                raise ValueError("FastICA diverged; whiten the data, or choose another fun")
            rows = orthonormalize(rows)
            cosines = (rows * previous).sum(axis=1)
            if abs(abs(cosines) - 1).max() < self.tol:
                return _FixedPoint(rows, n_iter, converged=True)
        return _FixedPoint(rows, self.max_iter, converged=False)

    def _iterate_each_row(self, update: RowMap, start: np.ndarray) -> _FixedPoint:
        """Find the rows of the unmixing matrix in turn, each orthogonal to the earlier ones."""
        unmixing = np.zeros(start.shape)
        results = []
        for i in range(len(start)):
            unit_start = _orthonormalize_row(start[i : i + 1], earlier=start[:0])
            orthonormalize = partial(_orthonormalize_row, earlier=unmixing[:i])
            results.append(self._iterate(update, unit_start, orthonormalize))
            unmixing[i] = results[-1].unmixing
        n_iter = max(result.n_iter for result in results)
        return _FixedPoint(unmixing, n_iter, all(result.converged for result in results))

    def _make_update(self, white: Matrix) -> RowMap:
        """Return the function that maps each row `w` to `E[x g(w x)] - E[g'(w x)] w`.

        The expectations are over the rows `x` of `white`, which are held in transposed blocks.
        """
        n, k = white.shape
        dtype = result_dtype(white)
        fun = self.fun
        options = self.fun_args or {}
        # A user's function gets all the rows at once, as it does in scikit-learn.
        block_values = n * k if callable(fun) else max(BLOCK_VALUES, MIN_BLOCK_ROWS * k)
        blocks = [_transpose_block(white[rows], dtype) for rows in row_blocks(n, k, block_values)]
        jobs = [blocks[i : i + BLOCKS_PER_JOB] for i in range(0, len(blocks), BLOCKS_PER_JOB)]
        n_threads = threads_for(2 * n * k, self._n_threads)  # The sources double the values.

        def update(unmixing: np.ndarray) -> np.ndarray:
            unmixing_in_dtype = unmixing.astype(dtype)

            def sum_job(job: list[Matrix]) -> np.ndarray:
                products = np.zeros(unmixing.shape)
                derivative_sums = np.zeros(len(unmixing))
                for block in job:
                    sources = np.ascontiguousarray(unmixing_in_dtype @ block)
                    if callable(fun):
                        sources, derivatives = fun(sources, **options)
                        derivative_sums += n * np.reshape(derivatives, (len(unmixing), -1)).mean(1)
                    else:
                        alpha = options.get("alpha", 1)
                        elementwise.apply_contrast(sources, derivative_sums, fun, alpha)
                    products += sources @ block.T  # The sources have been replaced by g of them.
                return products - derivative_sums[:, None] * unmixing

            return np.sum(run_threads(sum_job, jobs, n_threads), axis=0) / n

        return update

    def _transform(self, X: Matrix) -> np.ndarray:
        return project(X, self.components_.T, self._n_threads, getattr(self, "mean_", None))


def _transpose_block(block: Matrix, dtype: type) -> Matrix:
    """Return the transpose in `dtype`: contiguous if the block is dense, and otherwise sparse."""
    if isinstance(block, np.ndarray):
        return np.ascontiguousarray(dense_block(block, dtype).T)
    return block.astype(dtype).T


def _nearest_rotation(rows: np.ndarray) -> np.ndarray:
    """Return `(W W^T)^(-1/2) W`, the orthogonal matrix nearest to the square matrix `W`."""
    eigenvalues, vectors = np.linalg.eigh(rows @ rows.T)
    if eigenvalues[0] > 1e-8 * eigenvalues[-1]:
        return (vectors / np.sqrt(eigenvalues)) @ (vectors.T @ rows)
    left, _, right = np.linalg.svd(rows)  # This is slower, but right for a singular matrix too.
    return left @ right


def _orthonormalize_row(row: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """Return the unit part of a row that is orthogonal to the orthonormal `earlier` rows.

    If the row lies in their span, return any unit row that is orthogonal to them.
    """
    orthogonal = row - row @ earlier.T @ earlier
    if (length := np.linalg.norm(orthogonal)) > 1e-8 * np.linalg.norm(row):
        return orthogonal / length
    return np.linalg.qr(earlier.T, "complete")[0].T[-1:]
