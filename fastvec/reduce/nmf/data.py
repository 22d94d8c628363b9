"""The data of an NMF, dense or sparse, and the passes over it that update the two factors.

H is held transposed, so that both factors have a column for each component.
"""

from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from fastvec._native.linalg import sparse_matmul as sparse_kernel
from fastvec._native.nmf import nmf as kernel
from fastvec.core.memory import aligned_zeros, row_blocks
from fastvec.core.threads import run_threads
from fastvec.linalg.matmul import project
from fastvec.linalg.sparse import SparseRows, balanced_ranges

# A thread's job has about this many multiplications. Jobs do not depend on the number of threads,
# and so neither do results.
DENSE_JOB_SIZE = 1 << 25
SPARSE_JOB_SIZE = 1 << 22


class MomentumFactor(NamedTuple):
    """W, or H transposed, during a fit."""

    current: np.ndarray
    extrapolated: np.ndarray  # `current` carried on by momentum; the next update starts here

    @classmethod
    def from_array(cls, start: np.ndarray, dtype: DTypeLike) -> "MomentumFactor":
        """Return a factor at rest, whose two arrays are aligned copies of `start`."""
        factor = cls(aligned_zeros(start.shape, dtype), aligned_zeros(start.shape, dtype))
        factor.current[:] = factor.extrapolated[:] = start
        return factor

    def reset_momentum(self) -> None:
        self.extrapolated[:] = self.current


class DataStatistics(NamedTuple):
    lowest: float  # NaN if the data holds one
    highest: float
    row_totals: np.ndarray  # each row's sum of its values to some power


class DenseData:
    """A contiguous matrix. The work is done in `dtype`, to which each job converts its own rows."""

    def __init__(self, matrix: np.ndarray, n_threads: int, dtype: DTypeLike | None = None) -> None:
        self.matrix = matrix
        self.n_threads = n_threads
        self.shape = matrix.shape[0], matrix.shape[1]
        self.dtype = np.dtype(dtype or matrix.dtype)
        self._h_products: list[np.ndarray] = []  # has a share from each job of `update_w`

    def as_float64(self) -> "DenseData":
        return DenseData(self.matrix, self.n_threads, np.float64)

    def take_rows(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.matrix[rows].astype(self.dtype, copy=False)

    def statistics(self, power: float) -> DataStatistics:
        """Return the range of the values, and each row's sum of `values ** power`, in one pass."""
        row_totals = np.empty(self.shape[0])
        ones = np.ones(self.shape[1], self.dtype)

        def scan(rows: slice) -> tuple[float, float]:
            block = self.take_rows(rows)
            with np.errstate(all="ignore"):
                if power == 1:
                    row_totals[rows] = block @ ones
                elif power == 2:
                    row_totals[rows] = np.einsum("ij,ij->i", block, block)
                else:
                    row_totals[rows] = (block**power).sum(axis=1, dtype=float)
            return block.min(), block.max()

        extremes = np.array(run_threads(scan, row_blocks(*self.shape), self.n_threads))
        return DataStatistics(float(extremes.min()), float(extremes.max()), row_totals)

    def matmat(self, block: np.ndarray) -> np.ndarray:
        """Return `X @ block`, in the type of `block`."""
        product = project(self.matrix, block, self.n_threads, dtype=self.dtype)
        return product.astype(block.dtype, copy=False)

    def rmatmat(self, block: np.ndarray) -> np.ndarray:
        """Return `X.T @ block`, in the type of `block`."""
        jobs = self.split_rows(block.shape[1], for_h=True)
        parts = run_threads(lambda rows: block[rows].T @ self.take_rows(rows), jobs, self.n_threads)
        return np.sum(parts, axis=0).T.astype(block.dtype, order="C")

    def update_w(
        self, w: MomentumFactor, h: np.ndarray, update: kernel.FactorUpdate, prepare_h: bool
    ) -> float:
        """Update W in place. With `prepare_h`, the same pass computes what `update_h` needs.

        Return the loss's cross term: the sum of `X * WH` with the new W or, for the KL loss, of
        `X * log(X / WH)` with the old.
        """

        def update_block(rows: slice) -> tuple[float, np.ndarray | None]:
            h_products = np.empty_like(h) if prepare_h else None
            cross_term = kernel.dense_pass(
                update, w.extrapolated[rows], w.current[rows], self.take_rows(rows), h, h_products
            )
            return cross_term, h_products

        results = run_threads(update_block, self.split_rows(h.shape[1], prepare_h), self.n_threads)
        self._h_products = [products for _, products in results if products is not None]
        return sum(cross_term for cross_term, _ in results)

    def update_h(self, h: MomentumFactor, w: np.ndarray, update: kernel.FactorUpdate) -> None:
        """Update H in place, from the products that the last `update_w` prepared."""

        def update_block(rows: slice) -> None:
            products = self._h_products[0][rows]
            for share in self._h_products[1:]:
                products += share[rows]
            kernel.update_rows(update, h.extrapolated[rows], h.current[rows], products)

        jobs = row_blocks(self.shape[1], w.shape[1] ** 2, DENSE_JOB_SIZE // 8)
        run_threads(update_block, jobs, self.n_threads)

    def split_rows(self, k: int, for_h: bool) -> list[slice]:
        """Return the jobs of a pass with `k` components.

        A job `for_h` gives a result as large as H, so it takes many more rows than there are
        components. Any other job may make many sweeps over each row, which count as columns.
        """
        min_rows = max(16 * k, 256) if for_h else 256
        row_cost = self.shape[1] if for_h else max(self.shape[1], 50 * k)
        n_rows = max(min_rows, min(DENSE_JOB_SIZE // k // row_cost, 8192))
        return row_blocks(self.shape[0], 1, n_rows)


class SparseData:
    """A CSR matrix with the methods of `DenseData`, whose work grows with the stored entries."""

    def __init__(self, matrix: SparseRows, n_threads: int) -> None:
        self.matrix = matrix
        self.n_threads = n_threads
        self.shape = matrix.shape
        self.dtype = matrix.values.dtype

    @cached_property
    def transposed(self) -> SparseRows:
        return self.matrix.transpose()

    def as_float64(self) -> "SparseData":
        return SparseData(_with_dtype(self.matrix, np.float64), self.n_threads)

    def take_rows(self, rows: slice | np.ndarray) -> scipy.sparse.csr_array:
        return self.matrix.to_scipy()[rows]

    def statistics(self, power: float) -> DataStatistics:
        """Return the range of the values with zero, and each row's sum of `values ** power`."""
        values = self.matrix.values
        with np.errstate(all="ignore"):
            row_totals = self.matrix._replace(values=values**power).row_sums()
        return DataStatistics(
            float(values.min(initial=0)), float(values.max(initial=0)), row_totals
        )

    def matmat(self, block: np.ndarray) -> np.ndarray:
        """Return `X @ block`, in the type of `block`."""
        return _with_dtype(self.matrix, block.dtype).multiply(block, self.n_threads)

    def rmatmat(self, block: np.ndarray) -> np.ndarray:
        """Return `X.T @ block`, in the type of `block`."""
        return _with_dtype(self.transposed, block.dtype).multiply(block, self.n_threads)

    def update_w(
        self, w: MomentumFactor, h: np.ndarray, update: kernel.FactorUpdate, prepare_h: bool
    ) -> float:
        """Update W in place, and return the cross term. `update_h` makes a pass of its own."""
        return self._update_factor(self.matrix, w, h, update)

    def update_h(self, h: MomentumFactor, w: np.ndarray, update: kernel.FactorUpdate) -> None:
        self._update_factor(self.transposed, h, w, update)

    def _update_factor(
        self,
        matrix: SparseRows,
        factor: MomentumFactor,
        other: np.ndarray,
        update: kernel.FactorUpdate,
    ) -> float:
        """Update `factor` in `matrix ~ factor @ other.T`, and return the loss's cross term."""
        columns = matrix.columns
        values = matrix.values

        def update_block(rows: slice) -> float:
            starts = matrix.row_starts[rows.start : rows.stop + 1]
            extrapolated = factor.extrapolated[rows]
            products = np.empty_like(extrapolated)
            if update.is_kl:
                cross_term = kernel.sparse_kl_products(
                    starts, columns, values, extrapolated, other, products
                )
                kernel.update_rows(update, extrapolated, factor.current[rows], products)
                return cross_term
            sparse_kernel.multiply(starts, columns, values, other, products)
            return kernel.update_rows(update, extrapolated, factor.current[rows], products)

        k = other.shape[1]
        # A row's sweeps cost about as much as `k` stored entries.
        running_cost = matrix.row_starts + k * np.arange(len(matrix.row_starts))
        jobs = balanced_ranges(running_cost, max(SPARSE_JOB_SIZE // max(k, 16), 64 * k))
        return sum(run_threads(update_block, jobs, self.n_threads))


NmfData: TypeAlias = DenseData | SparseData


def _with_dtype(matrix: SparseRows, dtype: DTypeLike) -> SparseRows:
    return matrix._replace(values=matrix.values.astype(dtype, copy=False))
