"""The largest eigenpairs of a symmetric matrix, given whole or as a linear operator."""

import warnings
from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import DTypeLike, NDArray
from sklearn.exceptions import ConvergenceWarning

from fastvec.core.logging import log_info
from fastvec.core.memory import CACHE_LINE, aligned_zeros, check_fits_memory, row_blocks
from fastvec.core.threads import blas_threads, blas_threads_for, run_threads
from fastvec.linalg.matmul import CACHE_VALUES, add_skinny_product, project, with_padded_rows
from fastvec.linalg.operators import LinearOperator

MAX_RESTARTS = 200
MAX_TINY_ROWS = 16  # NumPy solves a matrix this small at once, and in float64 for either type.
# Below this many rows, Lanczos's projected problem costs more than its products.
SMALL_MATRIX_ROWS = 1500
JOB_COORDINATES = 2048  # of each basis vector, in one thread's job


class Eigenpairs(NamedTuple):
    """Eigenvalues in descending order, and a column of `vectors` for each."""

    values: NDArray[np.float64]
    vectors: np.ndarray


def direct_cost(n: int) -> float:
    """Estimate the time of `top_eigenpairs`, in the flops of a large float32 product."""
    return 12.0 * n**3


def lanczos_cost(n: int, k: int, product_cost: float) -> float:
    """Estimate the time of `lanczos`, in the units of `direct_cost`.

    `product_cost` is that of multiplying one vector by the `n` x `n` operator. The result is
    infinite if the basis would span more than half of the space.
    """
    n_vectors = 4 * k + (60 if n < SMALL_MATRIX_ROWS else 200)
    if 2 * n_vectors > n:
        return np.inf
    return n_vectors * (product_cost + 10.0 * n * n_vectors + 2e6) + 4 * direct_cost(n_vectors)


def top_eigenpairs(matrix: np.ndarray, k: int, n_threads: int = 1) -> Eigenpairs:
    """Return the `k` largest eigenpairs by LAPACK, which reads only the lower triangle."""
    n = len(matrix)
    if n <= MAX_TINY_ROWS:
        values, vectors = np.linalg.eigh(matrix)
        return Eigenpairs(values[::-1][:k].astype(np.float64), vectors[:, ::-1][:, :k].copy())
    with blas_threads_for(direct_cost(n), n_threads):
        values = np.empty(0)
        if 6 * k < n:
            subset = n - k, n - 1
            values, vectors = scipy.linalg.eigh(matrix, subset_by_index=subset, check_finite=False)
        # Find them all if many are wanted, or if bisection returned too few from a cluster.
        if len(values) != k:
            values, vectors = scipy.linalg.eigh(matrix, driver="evd", check_finite=False)
    return Eigenpairs(values[::-1][:k].astype(np.float64), vectors[:, ::-1][:, :k].copy())


def lanczos(
    operator: LinearOperator,
    k: int,
    dtype: DTypeLike,
    n_threads: int,
    tol: float = 0.0,
    *,
    atol: float = 0.0,
    block_size: int | None = None,
) -> Eigenpairs:
    """Return the `k` largest eigenpairs of a symmetric operator.

    The method is block Lanczos with thick restarts (Wu and Simon 2000). It runs until each residual
    is below `tol` times its eigenvalue, where `tol` is at least eps^(2/3). A residual below `atol`
    counts as zero. The start is fixed, so the result is the same each time. `block_size` is the
    number of vectors in a product; larger blocks take fewer products.
    """
    n = operator.shape[0]
    if block_size is None:
        block_size = 4 if n < SMALL_MATRIX_ROWS else CACHE_LINE // np.dtype(dtype).itemsize
    eps = float(np.finfo(dtype).eps)
    tol = max(tol, eps ** (2 / 3))
    with blas_threads(1):
        while n >= k + 6 * block_size:
            eigenpairs = _KrylovSpace(n, k, block_size, dtype, n_threads).solve(operator, tol, atol)
            values = eigenpairs.values
            resolution = 10 * (tol * abs(values) + eps * abs(values).max() + atol)
            if not _may_miss_copies(values, resolution, block_size):
                return eigenpairs
            block_size *= 2
    return top_eigenpairs(operator.matmat(np.eye(n, dtype=dtype)), k, n_threads)


def _may_miss_copies(values: np.ndarray, resolution: np.ndarray, block_size: int) -> bool:
    """Return whether an eigenvalue above the last is repeated `block_size` times, to `resolution`.

    Block Lanczos finds only that many copies of a repeated eigenvalue, so there may be more.
    """
    last = slice(block_size - 1, None)  # of each run of `block_size` neighbouring values
    spans = values[: max(0, len(values) - block_size + 1)] - values[last]
    is_above_last = values - values[-1] > resolution
    return bool(((spans <= resolution[last]) & is_above_last[last]).any())


class _KrylovSpace:
    """The state of block Lanczos: an orthonormal basis, and the operator projected on that basis.

    The first `size` rows of `basis` are the vectors. The lower triangle of `projected` holds
    `basis @ A @ basis.T`.
    """

    def __init__(self, n: int, k: int, block_size: int, dtype: DTypeLike, n_threads: int) -> None:
        self.k = k
        self.block_size = block_size
        self.n_threads = n_threads
        capacity = min(3 * k + 24 * block_size, n - 2 * block_size)
        n_bytes = 2 * n * capacity * np.dtype(dtype).itemsize
        check_fits_memory(n_bytes, f"the search for {k:,} components", "ask for fewer")
        self.basis = np.empty((capacity, n), dtype)
        self.projected = np.zeros((capacity, capacity))
        self.size = 0
        self.jobs = row_blocks(n, 1, JOB_COORDINATES)
        self.eps = float(np.finfo(self.basis.dtype).eps)
        self.rng = np.random.default_rng(0)

    def solve(self, operator: LinearOperator, tol: float, atol: float) -> Eigenpairs:
        """Add a block to the basis for each product, until the top `k` Ritz pairs have converged.

        When the basis is full, it restarts from the best Ritz vectors.
        """
        k = self.k
        block_size = self.block_size
        capacity, n = self.basis.shape
        block, _ = self._orthonormalize(self._random_block(n), np.zeros((0, block_size)))
        scale = 0.0  # Products are divided by it, so that their squares stay in range.
        first_coupled = 0  # Without rounding, a product has no part along earlier basis vectors.
        next_check = 2 * k + 2 * block_size  # the size at which to test for convergence
        n_products = n_restarts = 0
        while True:
            start = self.size
            self.size += block_size
            self.basis[start : self.size] = block.T
            block = np.ascontiguousarray(operator.matmat(block))
            n_products += 1
            scale = scale or float(abs(block).max()) or 1.0
            block /= scale
            coefficients = np.zeros((self.size, block_size))
            coefficients[first_coupled:] = self._project_out(block, first_coupled)
            block, coupling = self._orthonormalize(block, coefficients)
            self.projected[start : self.size, : self.size] = coefficients.T
            first_coupled = start
            is_full = self.size + block_size > capacity
            if self.size < next_check and not is_full:
                continue

            n_kept = min(k + max(k // 3, block_size), capacity - 2 * block_size) if is_full else k
            values, vectors = top_eigenpairs(self.projected[: self.size, : self.size], n_kept)
            residuals = np.linalg.norm(coupling @ vectors[start:, :k], axis=0)
            allowed = tol * abs(values[:k]) + self.eps * max(abs(values).max(), 1e-3)
            excess = (residuals / (allowed + atol / scale)).max()
            if excess <= 1 or n_restarts == MAX_RESTARTS:
                break
            if is_full:
                self.basis[:n_kept] = self._ritz_vectors(vectors).T
                self.projected[:n_kept, :n_kept] = np.diag(values)
                self.size = n_kept
                first_coupled = 0
                n_restarts += 1
            # A product seldom gains more than a digit, so an earlier check would fail.
            next_check = self.size + block_size * max(1, int(np.log10(excess)))

        log_info(
            "Lanczos: %d eigenpairs from %d products of %d vectors, with %d restarts",
            k,
            n_products,
            block_size,
            n_restarts,
        )
        if excess > 1:
            message = "the eigenvectors did not converge; raise tol"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return Eigenpairs(values[:k] * scale, self._ritz_vectors(vectors[:, :k]))

    def _random_block(self, n: int) -> np.ndarray:
        return self.rng.random((n, self.block_size), self.basis.dtype) - 0.5

    def _ritz_vectors(self, eigenvectors: np.ndarray) -> np.ndarray:
        """Map eigenvectors of the projected matrix to the operator's own space."""
        return project(self.basis[: self.size].T, eigenvectors, self.n_threads)

    def _project_out(self, block: np.ndarray, first: int) -> np.ndarray:
        """Subtract from `block`, in place, its projection on the basis vectors from `first` on.

        Return the coefficients of that projection, with a row for each of those vectors.
        """
        basis = self.basis[first : self.size]
        if basis.size < CACHE_VALUES:
            coefficients = basis @ block
            block -= basis.T @ coefficients
            return coefficients
        n_threads = self.n_threads if basis.size > 8 * CACHE_VALUES else 1
        padded_block = with_padded_rows(block)

        def partial_coefficients(rows: slice) -> np.ndarray:
            sums = np.zeros((len(basis), self.block_size), block.dtype)
            add_skinny_product(basis[:, rows], padded_block[rows], sums)
            return sums

        def subtract(rows: slice) -> None:
            add_skinny_product(basis[:, rows].T, negated, block[rows])

        coefficients = np.add.reduce(run_threads(partial_coefficients, self.jobs, n_threads))
        negated = with_padded_rows(-coefficients)
        # The jobs run backwards, since the data of the last ones is still in the cache.
        run_threads(subtract, self.jobs[::-1], n_threads)
        return coefficients

    def _orthonormalize(
        self, block: np.ndarray, coefficients: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return orthonormal columns `Q`, orthogonal to the basis, and a square `coupling`.

        They satisfy `block = basis.T @ C + Q @ coupling`, and `C` is added to `coefficients` in
        place. `block` is overwritten.
        """
        coupling = np.eye(self.block_size)
        spare = aligned_zeros(block.shape, block.dtype)
        known_length = 0.0  # of the columns: 1 once a pass has scaled them
        while True:
            removed = self._project_out(block, 0)
            coefficients += removed @ coupling
            gram = (block.T @ block).astype(np.float64)
            if not np.isfinite(gram).all():
                raise ValueError("the matrix holds NaN, infinity, or values too large to square")
            squares, rotation = np.linalg.eigh(gram)
            # A pass that cancels most of a column leaves rounding errors, so another must follow.
            largest_removed = (removed**2).sum(axis=0).max(initial=0)
            is_accurate = squares[0] > 0.1 * max(squares[-1], largest_removed)
            floor = max(100 * self.eps * squares[-1], (self.eps * known_length) ** 2, self.eps**4)
            lengths = np.sqrt(np.maximum(squares, floor))
            np.matmul(block, (rotation / lengths).astype(block.dtype), out=spare)
            block, spare = spare, block
            known_length = 1.0
            coupling = (rotation * lengths).T @ coupling
            if squares[0] < floor:  # The Krylov space is exhausted, so add random directions.
                block += self._random_block(len(block)) * (self.eps / len(block) ** 0.5)
            elif is_accurate:
                return block, coupling
