"""Independent component analysis by Hyvärinen's (1999) fixed-point iteration."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array

from fastvec._native.linalg import elementwise
from fastvec.base import schema
from fastvec.core.memory import row_blocks
from fastvec.core.random import Seed, make_legacy_generator
from fastvec.core.threads import blas_threads, run_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.linalg.components import count_components, describe_shape
from fastvec.linalg.matmul import dense_block, project, result_dtype, threads_for
from fastvec.linalg.principal_axes import principal_axes
from fastvec.linalg.spectrum import Request
from fastvec.reduce.reducer import Reducer

BLOCK_ELEMENTS = 1 << 16  # a block and its sources stay in a core's cache
BLOCKS_PER_JOB = 4

Step = Callable[[np.ndarray], np.ndarray]


class FastICA(Reducer):
    """Unmixes `X = S @ mixing_.T + mean_` into independent sources `S`, up to order and sign.

    Parameters:
        n_components: the sources. Whitening first reduces the data to this many dimensions; None
            takes as many as it has.
        algorithm: "parallel" finds all the sources at once, and "deflation" one after another.
        whiten: "unit-variance", "arbitrary-variance", or False for data that is already white.
        fun: "logcosh", "exp", "cube", or a function that takes sources in rows and returns g of
            them and the mean of g' in each row.
        fun_args: its keywords; for "logcosh", an `alpha` between 1 and 2.

    `whiten_solver` is accepted for programs written for scikit-learn, and has no effect.
    """

    _takes_sparse = False
    _min_rows = 2
    _fit_options = ("random_state", "fun", "fun_args", "w_init")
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
        fun: Any = "logcosh",
        fun_args: dict[str, Any] | None = None,
        max_iter: int = 200,
        tol: float = 1e-4,
        w_init: Any = None,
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

    def transform(self, X: Any, copy: bool = True) -> Any:
        return super().transform(X)

    def inverse_transform(self, X: Any, copy: bool = True) -> np.ndarray:
        mean = getattr(self, "mean_", None)
        return project(self._scores(X), self.mixing_.T, self._n_threads, offset=mean)

    def _check_options(self) -> None:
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

    def _fit(self, X: np.ndarray) -> np.ndarray:
        (n, d), dtype = X.shape, result_dtype(X)
        k = count_components(self.n_components, min(n, d), describe_shape(n, d))
        with blas_threads(1):
            if not self.whiten:
                if self.n_components not in (None, d):
                    raise ValueError(f"with whiten=False, n_components must be None or {d}")
                unmixing = self._unmix(X)
                self.components_, self.mixing_ = unmixing.astype(dtype), unmixing.T.astype(dtype)
                return self._transform(X)
            axes = principal_axes(X, Request(k), self._n_threads)
            rank = int(np.count_nonzero(axes.squares))
            if rank == 0:
                raise ValueError("X is constant, so it has no sources")
            # With scikit-learn's signs, a random_state starts from the same place as there.
            signs = np.where(axes.components[:rank, :1] < 0, -1, 1)
            basis, lengths = axes.components[:rank] * signs, np.sqrt(axes.squares[:rank])
            whitening = basis / lengths[:, None]
            white = project(X, whitening.T * n**0.5, self._n_threads, axes.mean)
            unmixing = self._unmix(white)
            scale = 1.0 if self.whiten == "unit-variance" else n**-0.5
            # Sources that were asked for past the rank of the data are zero.
            missing = 0 if self.n_components is None else k - rank
            unmixing = np.vstack([unmixing, np.zeros((missing, rank))])
            self.components_ = (unmixing @ whitening * (scale * n**0.5)).astype(dtype)
            self.mixing_ = (basis.T * (lengths / (scale * n**0.5)) @ unmixing.T).astype(dtype)
            self.whitening_ = np.vstack([whitening, np.zeros((missing, d))]).astype(dtype)
            self.mean_ = axes.mean.astype(dtype)
            return project(white, unmixing.T * scale, self._n_threads)

    def _unmix(self, white: np.ndarray) -> np.ndarray:
        """Return the rotation that makes the columns of white data most independent."""
        k = white.shape[1]
        if self.w_init is None:
            start = make_legacy_generator(self.random_state).normal(size=(k, k))
        else:
            start = check_array(self.w_init, dtype=np.float64, input_name="w_init")
            if start.shape != (k, k):
                raise ValueError(f"w_init must have shape {(k, k)}; got {start.shape}")
        step = self._step(white)
        if self.algorithm == "parallel":
            unmixing, self.n_iter_, converged = self._iterate(
                step, _nearest_rotation(start), _nearest_rotation
            )
        else:
            unmixing, self.n_iter_, converged = np.zeros((k, k)), 0, True
            for i in range(k):
                unmixing[i], n_iter, settled = self._iterate(
                    step,
                    _unit_across(start[i : i + 1], start[:0]),
                    partial(_unit_across, earlier=unmixing[:i]),
                )
                self.n_iter_, converged = max(self.n_iter_, n_iter), converged and settled
        if not converged:
            message = f"FastICA did not converge in {self.max_iter} steps; raise max_iter or tol"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return unmixing

    def _iterate(self, step: Step, rows: np.ndarray, constrain: Step) -> tuple[Any, int, bool]:
        for n_iter in range(1, self.max_iter + 1):
            moved = step(rows)
            if not np.isfinite(moved).all():
                raise ValueError("FastICA diverged; whiten the data, or choose another fun")
            rows, before = constrain(moved), rows
            if abs(abs((rows * before).sum(axis=1)) - 1).max() < self.tol:
                return rows, n_iter, True
        return rows, self.max_iter, False

    def _step(self, white: np.ndarray) -> Step:
        """Return the update `w -> E[x g(w x)] - E[g'(w x)] w`, for each row `w`."""
        (n, k), dtype, options = white.shape, result_dtype(white), self.fun_args or {}
        size = n * k if callable(self.fun) else max(BLOCK_ELEMENTS, 512 * k)
        parts = row_blocks(n, k, size)
        blocks = [np.ascontiguousarray(dense_block(white[rows], dtype).T) for rows in parts]
        jobs = [blocks[i : i + BLOCKS_PER_JOB] for i in range(0, len(blocks), BLOCKS_PER_JOB)]
        n_threads = threads_for(2 * n * k, self._n_threads)  # and as many sources

        def step(rows: np.ndarray) -> np.ndarray:
            narrow = rows.astype(dtype)

            def work(job: list[np.ndarray]) -> np.ndarray:
                total, slopes = np.zeros(rows.shape), np.zeros(len(rows))
                for block in job:
                    sources = narrow @ block
                    if callable(self.fun):
                        sources, slope = self.fun(sources, **options)
                        slopes += n * np.reshape(slope, (len(rows), -1)).mean(axis=1)
                    else:
                        elementwise.apply_contrast(
                            sources, slopes, self.fun, options.get("alpha", 1)
                        )
                    total += sources @ block.T
                return total - slopes[:, None] * rows

            return np.sum(run_threads(work, jobs, n_threads), axis=0) / n

        return step

    def _transform(self, X: Any) -> np.ndarray:
        return project(X, self.components_.T, self._n_threads, getattr(self, "mean_", None))


def _nearest_rotation(rows: np.ndarray) -> np.ndarray:
    squares, vectors = np.linalg.eigh(rows @ rows.T)
    if squares[0] > 1e-8 * squares[-1]:
        return (vectors / np.sqrt(squares)) @ (vectors.T @ rows)
    left, _, right = np.linalg.svd(rows)  # slower, but right for any matrix
    return left @ right


def _unit_across(row: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    across = row - row @ earlier.T @ earlier
    if (length := np.linalg.norm(across)) > 1e-8 * np.linalg.norm(row):
        return across / length
    return np.linalg.qr(earlier.T, "complete")[0].T[-1:]
