"""Passes over a dense or a sparse matrix that improve the factors of its NMF."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastvec._native.linalg import sparse_matmul as sparse_kernel
from fastvec._native.nmf import nmf as kernel
from fastvec.core.memory import aligned_zeros, row_blocks
from fastvec.core.threads import run_threads
from fastvec.linalg.matmul import project
from fastvec.linalg.sparse import SparseRows, balanced_ranges

JOB_PRODUCTS = 1 << 25
SPARSE_JOB_PRODUCTS = 1 << 22


class Factor(NamedTuple):
    """W, or H transposed."""

    solved: np.ndarray
    ahead: np.ndarray  # carried on by momentum; the next iteration starts here

    @classmethod
    def of(cls, start: np.ndarray, dtype: DTypeLike) -> "Factor":
        factor = cls(*(aligned_zeros(start.shape, dtype) for _ in range(2)))
        factor.solved[:] = factor.ahead[:] = start
        return factor


class Totals(NamedTuple):
    lowest: float  # NaN if the data holds one
    highest: float
    row_sums: np.ndarray  # of the values to the power 1 or 2


class Dense:
    """A contiguous matrix. Jobs do not depend on the threads, and so neither do results.

    The work is done in `dtype`, to which each job converts its own rows.
    """

    def __init__(self, matrix: np.ndarray, n_threads: int, dtype: DTypeLike | None = None) -> None:
        self.matrix, self.n_threads = matrix, n_threads
        self.shape, self.dtype = matrix.shape, np.dtype(dtype or matrix.dtype)

    def in_float64(self) -> "Dense":
        return Dense(self.matrix, self.n_threads, np.float64)

    def take(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.matrix[rows].astype(self.dtype, copy=False)

    def totals(self, power: int) -> Totals:
        sums, ones = np.empty(self.shape[0]), np.ones(self.shape[1], self.dtype)

        def work(rows: slice) -> tuple[float, float]:
            block = self.take(rows)
            with np.errstate(all="ignore"):
                sums[rows] = block @ ones if power == 1 else np.einsum("ij,ij->i", block, block)
            return block.min(), block.max()

        ends = np.array(run_threads(work, row_blocks(*self.shape), self.n_threads))
        return Totals(float(ends.min()), float(ends.max()), sums)

    def matmat(self, thin: np.ndarray) -> np.ndarray:
        product = project(self.matrix, thin, self.n_threads, dtype=self.dtype)
        return product.astype(thin.dtype, copy=False)

    def rmatmat(self, thin: np.ndarray) -> np.ndarray:
        jobs = self._jobs(thin.shape[1])
        parts = run_threads(lambda rows: thin[rows].T @ self.take(rows), jobs, self.n_threads)
        return np.sum(parts, axis=0).T.astype(thin.dtype, order="C")

    def improve_rows(self, w: Factor, h: np.ndarray, update: kernel.Update, alone: bool) -> float:
        """Improve W, and prepare for `improve_columns` unless it is improved `alone`.

        Return the sum of X * WH with the new W or, for "kl", of X * log(X / WH) with the old.
        """

        def work(rows: slice) -> tuple[float, Any]:
            sums = None if alone else np.empty_like(h)
            parts = w.ahead[rows], w.solved[rows], self.take(rows)
            return kernel.dense_pass(update, *parts, h, sums), sums

        results = run_threads(work, self._jobs(h.shape[1], alone), self.n_threads)
        totals, self._sums = zip(*results, strict=True)
        return sum(totals)

    def improve_columns(self, h: Factor, w: np.ndarray, update: kernel.Update) -> None:
        def work(rows: slice) -> None:
            products = self._sums[0][rows]
            for sums in self._sums[1:]:
                products += sums[rows]
            kernel.update_rows(update, h.ahead[rows], h.solved[rows], products)

        jobs = row_blocks(self.shape[1], w.shape[1] ** 2, JOB_PRODUCTS // 8)
        run_threads(work, jobs, self.n_threads)

    def _jobs(self, k: int, alone: bool = False) -> list[slice]:
        # A job with sums as large as H takes many more rows than H has. One without may sweep long.
        fewest, width = (0, max(self.shape[1], 50 * k)) if alone else (16 * k, self.shape[1])
        return row_blocks(self.shape[0], 1, max(fewest, 256, min(JOB_PRODUCTS // k // width, 8192)))


class Sparse:
    """It does what `Dense` does, with work that grows with the stored entries alone."""

    def __init__(self, matrix: SparseRows, n_threads: int) -> None:
        self.matrix, self.n_threads = matrix, n_threads
        self.shape, self.dtype = matrix.shape, matrix.values.dtype
        self._transposed: SparseRows | None = None

    @property
    def transposed(self) -> SparseRows:
        self._transposed = self._transposed or self.matrix.transpose()
        return self._transposed

    def totals(self, power: int) -> Totals:
        values = self.matrix.values
        with np.errstate(all="ignore"):
            sums = self.matrix._replace(values=values**power).row_sums()
        return Totals(float(values.min(initial=0)), float(values.max(initial=0)), sums)

    def in_float64(self) -> "Sparse":
        return Sparse(_converted(self.matrix, np.float64), self.n_threads)

    def take(self, rows: slice | np.ndarray) -> Any:
        return self.matrix.to_scipy()[rows]

    def matmat(self, thin: np.ndarray) -> np.ndarray:
        return _converted(self.matrix, thin.dtype).multiply(thin, self.n_threads)

    def rmatmat(self, thin: np.ndarray) -> np.ndarray:
        return _converted(self.transposed, thin.dtype).multiply(thin, self.n_threads)

    def improve_rows(self, w: Factor, h: np.ndarray, update: kernel.Update, alone: bool) -> float:
        return self._improve(self.matrix, w, h, update)

    def improve_columns(self, h: Factor, w: np.ndarray, update: kernel.Update) -> None:
        self._improve(self.transposed, h, w, update)

    def _improve(
        self, matrix: SparseRows, own: Factor, other: np.ndarray, update: kernel.Update
    ) -> float:
        def work(rows: slice) -> float:
            part = matrix.row_starts[rows.start : rows.stop + 1], matrix.columns, matrix.values
            ahead, products, logs = own.ahead[rows], np.empty_like(own.ahead[rows]), None
            if update.divergence:
                logs = kernel.ratio_products(*part, ahead, other, products)
            else:
                sparse_kernel.multiply(*part, other, products)
            agreement = kernel.update_rows(update, ahead, own.solved[rows], products)
            return agreement if logs is None else logs

        k = other.shape[1]
        costs = matrix.row_starts + k * np.arange(len(matrix.row_starts))
        jobs = balanced_ranges(costs, max(SPARSE_JOB_PRODUCTS // max(k, 16), 64 * k))
        return sum(run_threads(work, jobs, self.n_threads))


def _converted(matrix: SparseRows, dtype: DTypeLike) -> SparseRows:
    return matrix._replace(values=matrix.values.astype(dtype, copy=False))
