"""The matrix of a sparse random projection, and the products of rows with it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.linalg import sparse_matmul
from fastvec._native.projection import sparse_jl
from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.threads import map_threads, run_threads
from fastvec.linalg.matmul import CACHE_VALUES, FloatType, empty_result, result_dtype, threads_for
from fastvec.linalg.sparse import SparseRows, balanced_ranges

MAX_WIDTH = 2**30 - 1  # A code holds a column and a sign in 31 bits.
JOB_ADDITIONS = 1 << 21
# Dense rows are multiplied in strips of this many, or of the fewer if that would leave the cache.
STRIP_ROWS = 64
MIN_STRIP_ROWS = 16
STRIPS_PER_JOB = 16


class _SparseJob(NamedTuple):
    """Some input rows, and the arrays that receive their product as CSR."""

    rows: slice
    row_ends: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: np.ndarray


class SignMatrix(NamedTuple):
    """A sparse matrix whose rows each have `per_row` entries of `±1 / sqrt(per_row)`."""

    codes: NDArray[np.int32]  # for each entry: twice its column, plus one if it is negative
    width: int

    @classmethod
    def draw(cls, n_rows: int, width: int, per_row: int, seed: int) -> SignMatrix:
        """Cut the columns into `per_row` ranges, and give each row a random entry in each range."""
        check_fits_memory(16 * n_rows * per_row, "the projection", "lower n_components or density")
        edges = (2 * (np.arange(per_row + 1) * width // per_row)).astype(np.uint32)
        codes = np.random.default_rng(seed).integers(2**32, size=(n_rows, per_row), dtype=np.uint32)
        codes %= np.diff(edges)
        codes += edges[:-1]
        return cls(codes.view(np.int32), width)

    @property
    def per_row(self) -> int:
        return self.codes.shape[1]

    @property
    def magnitude(self) -> float:
        """The absolute value of every entry, which gives each row a length of 1."""
        return self.per_row**-0.5

    def to_sparse_rows(self, dtype: FloatType) -> SparseRows:
        row_starts = np.arange(len(self.codes) + 1) * self.per_row
        codes = self.codes.ravel()
        values = (np.array([1, -1]) * self.magnitude).astype(dtype)[codes & 1]
        return SparseRows(row_starts, codes >> 1, values, self.width)

    def multiply_dense(self, X: np.ndarray, n_threads: int) -> np.ndarray:
        """Return `X @ self`. Strips of rows are transposed, so that an entry adds whole vectors."""
        n, d = X.shape
        dtype = result_dtype(X)
        transpose = self.to_sparse_rows(dtype).transpose()
        result = empty_result(n, self.width, dtype)

        def multiply_strips(strips: list[slice]) -> None:
            for rows in strips:
                strip = np.ascontiguousarray(X[rows].T, dtype)
                sums = np.empty((self.width, strip.shape[1]), dtype)
                sparse_matmul.multiply(
                    transpose.row_starts, transpose.columns, transpose.values, strip, sums
                )
                result[rows] = sums.T

        strips = row_blocks(n, 1, STRIP_ROWS if STRIP_ROWS * d <= CACHE_VALUES else MIN_STRIP_ROWS)
        jobs = [strips[i : i + STRIPS_PER_JOB] for i in range(0, len(strips), STRIPS_PER_JOB)]
        run_threads(multiply_strips, jobs, n_threads)
        return result

    def multiply_to_dense(self, X: SparseRows, n_threads: int) -> np.ndarray:
        """Return `X @ self` as an array."""
        result = empty_result(X.shape[0], self.width, X.values.dtype)

        def multiply_rows(rows: slice) -> None:
            sparse_jl.multiply_to_dense(*self._kernel_inputs(X, rows), result[rows])

        jobs, n_threads = self._plan_jobs(X, n_threads)
        run_threads(multiply_rows, jobs, n_threads)
        return result

    def multiply_to_sparse(self, X: SparseRows, n_threads: int) -> SparseRows:
        """Return `X @ self` as sparse rows, whose columns need not be sorted."""
        dtype = X.values.dtype
        max_entries = np.minimum(np.diff(X.row_starts) * self.per_row, self.width)  # of each row
        size = int(max_entries.sum())
        check_fits_memory(size * (4 + dtype.itemsize), "the result", "pass fewer rows at a time")
        row_starts = np.zeros(X.shape[0] + 1, np.int64)
        columns = np.empty(size, np.int32)
        values = np.empty(size, dtype)

        def allocate_job(rows: slice) -> _SparseJob:
            # The calling thread runs this, since its heap has pages ready and a new one's has none.
            row_ends = np.empty(len(max_entries[rows]), np.int64)
            capacity = max_entries[rows].sum() + 1
            return _SparseJob(
                rows, row_ends, np.empty(capacity, np.int32), np.empty(capacity, dtype)
            )

        def run_job(_: None, job: _SparseJob) -> _SparseJob:
            inputs = self._kernel_inputs(X, job.rows)
            sparse_jl.multiply_to_sparse(*inputs, job.row_ends, job.columns, job.values)
            return job

        slices, n_threads = self._plan_jobs(X, n_threads)
        with map_threads(run_job, map(allocate_job, slices), [None] * n_threads) as finished_jobs:
            for job in finished_jobs:
                start = row_starts[job.rows.start]
                count = job.row_ends[-1]
                row_starts[job.rows.start + 1 : job.rows.stop + 1] = start + job.row_ends
                columns[start : start + count] = job.columns[:count]
                values[start : start + count] = job.values[:count]
        for array in columns, values:
            array.resize(row_starts[-1], refcheck=False)
        return SparseRows(row_starts, columns, values, self.width)

    def _plan_jobs(self, X: SparseRows, n_threads: int) -> tuple[list[slice], int]:
        """Return slices of rows with about equal work, and the threads that are worth starting."""
        additions = X.row_starts * self.per_row
        additions += np.arange(len(additions)) * (self.width // 4)  # for reading out each row
        return balanced_ranges(additions, JOB_ADDITIONS), threads_for(additions[-1] // 2, n_threads)

    def _kernel_inputs(
        self, X: SparseRows, rows: slice
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float, np.ndarray]:
        """Return the arguments that both kernels take for some rows, with fresh slots to sum in."""
        row_starts = X.row_starts[rows.start : rows.stop + 1]
        slots = np.zeros(2 * self.width, X.values.dtype)
        return row_starts, X.columns, X.values, self.codes, self.magnitude, slots
