"""The largest eigenvalues of a symmetric matrix, given whole or known only by its products."""

import warnings
from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import DTypeLike, NDArray
from sklearn.exceptions import ConvergenceWarning

from fastvec.core.memory import CACHE_LINE, aligned_zeros, check_fits_memory, row_blocks
from fastvec.core.threads import blas_threads, blas_threads_for, run_threads
from fastvec.linalg.matmul import CACHED, add_skinny_product, project, with_padded_rows
from fastvec.linalg.operators import LinearOperator

MAX_RESTARTS = 200
TINY = 16  # rows; choosing a solver and its threads would take longer than solving
SMALL = 1500  # rows; below that, the projected problem costs more than the products
CHUNK_ROWS = 2048  # of the basis, for one job


class Eigenpairs(NamedTuple):
    """Falling values, and a column for each."""

    values: NDArray[np.float64]
    vectors: np.ndarray


def direct_cost(n: int) -> float:
    """Costs are times, in floating-point operations of a large float32 product."""
    return 12.0 * n**3


def lanczos_cost(n: int, k: int, product_cost: float) -> float:
    """`product_cost` is for one vector."""
    n_vectors = 4 * k + (60 if n < SMALL else 200)
    if 2 * n_vectors > n:
        return np.inf
    return n_vectors * (product_cost + 10.0 * n * n_vectors + 2e6) + 4 * direct_cost(n_vectors)


def top_eigenpairs(matrix: np.ndarray, k: int, n_threads: int = 1) -> Eigenpairs:
    """Solve by LAPACK, from the lower triangle."""
    n = len(matrix)
    if n <= TINY:
        return _largest(*np.linalg.eigh(matrix), k)
    with blas_threads_for(direct_cost(n), n_threads):
        values = np.empty(0)
        if 6 * k < n:
            subset = n - k, n - 1
            values, vectors = scipy.linalg.eigh(matrix, subset_by_index=subset, check_finite=False)
        if len(values) != k:  # bisection can also come back short, inside a cluster
            values, vectors = scipy.linalg.eigh(matrix, driver="evd", check_finite=False)
    return _largest(values, vectors, k)


def _largest(values: np.ndarray, vectors: np.ndarray, k: int) -> Eigenpairs:
    return Eigenpairs(values[::-1][:k].astype(np.float64), vectors[:, ::-1][:, :k].copy())


def lanczos(
    operator: LinearOperator,
    k: int,
    dtype: DTypeLike,
    n_threads: int,
    tol: float = 0.0,
    *,
    atol: float = 0.0,
    width: int | None = None,
) -> Eigenpairs:
    """Solve by block Lanczos with thick restarts (Wu and Simon 2000).

    It runs until each residual is below `tol` times its eigenvalue, or eps^(2/3) if that is more.
    A residual below `atol` counts as zero. The start is fixed, so the result is the same each time.
    `width` is the number of vectors in a product; more of them take fewer products.
    """
    n = operator.shape[0]
    width = width or (4 if n < SMALL else CACHE_LINE // np.dtype(dtype).itemsize)
    eps = float(np.finfo(dtype).eps)
    tol = max(tol, eps ** (2 / 3))
    with blas_threads(1):
        while n >= k + 6 * width:
            found = _Krylov(n, k, width, dtype, n_threads).solve(operator, tol, atol)
            # A block finds only as many copies of a repeated value as it has columns.
            values = found.values
            close = 10 * (tol * abs(values) + eps * abs(values).max() + atol)
            spans = values[: max(0, k - width + 1)] - values[width - 1 :]
            if not (
                (spans <= close[width - 1 :]) & (values - values[-1] > close)[width - 1 :]
            ).any():
                return found
            width *= 2
    return top_eigenpairs(operator.matmat(np.eye(n, dtype=dtype)), k, n_threads)


class _Krylov:
    """An orthonormal basis, and the matrix as it acts within it."""

    def __init__(self, n: int, k: int, width: int, dtype: DTypeLike, n_threads: int) -> None:
        self.k, self.width, self.n_threads = k, width, n_threads
        capacity = min(3 * k + 24 * width, n - 2 * width)
        size = 2 * n * capacity * np.dtype(dtype).itemsize
        check_fits_memory(size, f"the search for {k:,} components", "ask for fewer")
        self.basis = np.empty((capacity, n), dtype)  # a vector in each row
        self.projected = np.zeros((capacity, capacity))
        self.size, self.chunks = 0, row_blocks(n, 1, CHUNK_ROWS)
        self.eps, self.rng = float(np.finfo(self.basis.dtype).eps), np.random.default_rng(0)

    def solve(self, operator: LinearOperator, tol: float, atol: float) -> Eigenpairs:
        k, width, (capacity, n) = self.k, self.width, self.basis.shape
        block = self._orthonormal(self._noise(n), np.zeros((0, width)))[0]
        scale, coupled, next_check, restarts = 0.0, 0, 2 * k + 2 * width, 0
        while True:
            start, self.size = self.size, self.size + width
            self.basis[start : self.size] = block.T
            block = np.ascontiguousarray(operator.matmat(block))
            scale = scale or float(abs(block).max()) or 1.0  # keeps squares within range
            block /= scale
            column = np.zeros((self.size, width))
            column[coupled:] = self._remove(block, coupled)
            block, coupling = self._orthonormal(block, column)
            self.projected[start : self.size, : self.size], coupled = column.T, start
            is_full = self.size + width > capacity
            if self.size < next_check and not is_full:
                continue
            kept = min(k + max(k // 3, width), capacity - 2 * width) if is_full else k
            values, vectors = top_eigenpairs(self.projected[: self.size, : self.size], kept)
            residuals = np.linalg.norm(coupling @ vectors[start:, :k], axis=0)
            allowed = tol * abs(values[:k]) + self.eps * max(abs(values).max(), 1e-3)
            excess = (residuals / (allowed + atol / scale)).max()
            if excess <= 1 or restarts == MAX_RESTARTS:
                if excess > 1:
                    message = "the eigenvectors did not converge; raise tol"
                    warnings.warn(message, ConvergenceWarning, stacklevel=2)
                return Eigenpairs(values[:k] * scale, self._combine(vectors[:, :k]))
            if is_full:
                self.basis[:kept] = self._combine(vectors).T
                self.projected[:kept, :kept] = np.diag(values)
                self.size, coupled, restarts = kept, 0, restarts + 1
            # A step seldom gains more than a digit.
            next_check = self.size + width * max(1, int(np.log10(excess)))

    def _noise(self, n: int) -> np.ndarray:
        return self.rng.random((n, self.width), self.basis.dtype) - 0.5

    def _combine(self, weights: np.ndarray) -> np.ndarray:
        return project(self.basis[: self.size].T, weights, self.n_threads)

    def _remove(self, block: np.ndarray, first: int) -> np.ndarray:
        """Take from `block` its parts along the basis from `first` on, and return their sizes."""
        basis = self.basis[first : self.size]
        if basis.size < CACHED:
            parts = basis @ block
            block -= basis.T @ parts
            return parts
        n_threads, factor = (
            self.n_threads if basis.size > 8 * CACHED else 1,
            with_padded_rows(block),
        )

        def measure(rows: slice) -> np.ndarray:
            sizes = np.zeros((len(basis), self.width), block.dtype)
            add_skinny_product(basis[:, rows], factor[rows], sizes)
            return sizes

        parts = np.add.reduce(run_threads(measure, self.chunks, n_threads))
        negative = with_padded_rows(-parts)
        # Backwards, since the last chunks are still in the cache.
        run_threads(
            lambda s: add_skinny_product(basis[:, s].T, negative, block[s]),
            self.chunks[::-1],
            n_threads,
        )
        return parts

    def _orthonormal(self, block: np.ndarray, column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Write `block` as `basis.T @ parts + result @ coupling`, and add the parts to `column`."""
        coupling, spare = np.eye(self.width), aligned_zeros(block.shape, block.dtype)
        known_length = 0.0  # of the columns, once a pass has scaled them
        while True:
            parts = self._remove(block, 0)
            column += parts @ coupling
            if not np.isfinite(gram := (block.T @ block).astype(np.float64)).all():
                raise ValueError("the matrix holds NaN, infinity, or values too large to square")
            squares, rotation = np.linalg.eigh(gram)
            # A pass that cancels much leaves rounding behind, so another must follow.
            is_clean = squares[0] > 0.1 * max(squares[-1], (parts**2).sum(axis=0).max(initial=0))
            floor = max(100 * self.eps * squares[-1], (self.eps * known_length) ** 2, self.eps**4)
            lengths = np.sqrt(np.maximum(squares, floor))
            np.matmul(block, (rotation / lengths).astype(block.dtype), out=spare)
            block, spare, known_length = spare, block, 1.0
            coupling = (rotation * lengths).T @ coupling
            if squares[0] < floor:  # the space is exhausted: go on in new directions
                block += self._noise(len(block)) * (self.eps / len(block) ** 0.5)
            elif is_clean:
                return block, coupling
