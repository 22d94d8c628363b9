"""The matrix of a sparse random projection, and the products of rows with it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.linalg import sparse_matmul
from fastvec._native.projection import sparse_jl
from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.threads import map_threads, run_threads
from fastvec.linalg.matmul import CACHED, FloatType, empty_result, result_dtype, threads_for
from fastvec.linalg.sparse import SparseRows, balanced_ranges

MAX_WIDTH = 2**30 - 1  # a code holds a column and a sign in 31 bits
JOB_ADDITIONS = 1 << 21
STRIP = 64  # dense rows that are multiplied together
STRIPS_PER_JOB = 16


class SignMatrix(NamedTuple):
    """Rows of unit length, each with as many entries, which differ only in their signs."""

    codes: NDArray[np.int32]  # twice an entry's column, plus one if it is negative
    width: int

    @classmethod
    def draw(cls, n_rows: int, width: int, per_row: int, seed: int) -> "SignMatrix":
        """A row has one entry in each of `per_row` runs of the columns."""
        check_fits_memory(16 * n_rows * per_row, "the projection", "lower n_components or density")
        edges = (2 * (np.arange(per_row + 1) * width // per_row)).astype(np.uint32)
        codes = np.random.default_rng(seed).integers(2**32, size=(n_rows, per_row), dtype=np.uint32)
        codes %= np.diff(edges)
        codes += edges[:-1]
        return cls(codes.view(np.int32), width)

    @property
    def per_row(self) -> int:
        return self.codes.shape[1]

    def to_rows(self, dtype: FloatType) -> SparseRows:
        starts, codes = np.arange(len(self.codes) + 1) * self.per_row, self.codes.ravel()
        values = (np.array([1, -1]) * self.per_row**-0.5).astype(dtype)[codes & 1]
        return SparseRows(starts, codes >> 1, values, self.width)

    def multiply_dense(self, X: np.ndarray, n_threads: int) -> np.ndarray:
        """Turn strips of rows on their side, so that an entry adds whole vectors."""
        (n, d), dtype = X.shape, result_dtype(X)
        matrix, result = (
            self.to_rows(dtype).transpose(),
            empty_result(n, self.width, dtype),
        )
        height = STRIP if STRIP * d <= CACHED else STRIP // 4

        def work(strips: list[slice]) -> None:
            for rows in strips:
                strip = np.ascontiguousarray(X[rows].T, dtype)
                sums = np.empty((self.width, strip.shape[1]), dtype)
                sparse_matmul.multiply(
                    matrix.row_starts, matrix.columns, matrix.values, strip, sums
                )
                result[rows] = sums.T

        strips = row_blocks(n, 1, height)
        run_threads(
            work, [strips[s] for s in row_blocks(len(strips), 1, STRIPS_PER_JOB)], n_threads
        )
        return result

    def multiply_to_dense(self, rows: SparseRows, n_threads: int) -> np.ndarray:
        result = empty_result(rows.shape[0], self.width, rows.values.dtype)

        def work(part: slice) -> None:
            self._run(sparse_jl.multiply_to_dense, rows, part, result[part])

        run_threads(work, *self._share(rows, n_threads))
        return result

    def multiply_to_sparse(self, rows: SparseRows, n_threads: int) -> SparseRows:
        k, dtype = self.width, rows.values.dtype
        most = np.minimum(np.diff(rows.row_starts) * self.per_row, k)
        size = int(most.sum())
        check_fits_memory(size * (4 + dtype.itemsize), "the result", "pass fewer rows at a time")
        starts = np.zeros(len(most) + 1, np.int64)
        columns, values = np.empty(size, np.int32), np.empty(size, dtype)

        def job(part: slice) -> tuple[Any, ...]:
            # Made by the calling thread, whose heap has pages ready. A new thread's has none.
            ends, room = np.empty(len(most[part]), np.int64), most[part].sum() + 1
            return part, ends, np.empty(room, np.int32), np.empty(room, dtype)

        def work(_: None, job: tuple[Any, ...]) -> tuple[Any, ...]:
            self._run(sparse_jl.multiply_to_sparse, rows, *job)
            return job

        parts, n_threads = self._share(rows, n_threads)
        with map_threads(work, map(job, parts), [None] * n_threads) as results:
            for part, ends, found_columns, found_values in results:
                start, count = starts[part.start], ends[-1]
                starts[part.start + 1 : part.stop + 1] = start + ends
                columns[start : start + count] = found_columns[:count]
                values[start : start + count] = found_values[:count]
        for array in columns, values:
            array.resize(starts[-1], refcheck=False)
        return SparseRows(starts, columns, values, k)

    def _share(self, rows: SparseRows, n_threads: int) -> tuple[list[slice], int]:
        """Return runs of rows with about equal work, and the threads that they repay."""
        additions = rows.row_starts * self.per_row
        additions += np.arange(len(additions)) * (self.width // 4)
        return balanced_ranges(additions, JOB_ADDITIONS), threads_for(additions[-1] // 2, n_threads)

    def _run(self, kernel: Any, rows: SparseRows, part: slice, *results: np.ndarray) -> None:
        starts, scale = rows.row_starts[part.start : part.stop + 1], self.per_row**-0.5
        slots = np.zeros(2 * self.width, rows.values.dtype)
        kernel(starts, rows.columns, rows.values, self.codes, scale, slots, *results)
