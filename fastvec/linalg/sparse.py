"""Sparse matrices in the form that the kernels take."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastvec._native.linalg import sparse_matmul as kernel
from fastvec.core.memory import CACHE_LINE_FLOATS, aligned_zeros
from fastvec.core.sparse import check_sparse
from fastvec.core.threads import run_threads

JOB_PRODUCTS = 1 << 23
FIRST_ROWS = 1000  # looked at to rule out full columns cheaply


class SparseRows(NamedTuple):
    """CSR with 64-bit row starts and 32-bit columns, a mix that SciPy does not allow."""

    row_starts: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: np.ndarray  # float32 or float64
    n_columns: int

    @classmethod
    def from_scipy(
        cls, matrix: Any, dtype: DTypeLike = np.float32, *, canonical: bool = True
    ) -> "SparseRows":
        """The result may share memory with `matrix`. Products do not need it `canonical`: with
        each row's columns sorted and distinct."""
        if matrix.shape[1] >= 2**31:
            raise ValueError(f"a sparse matrix needs under 2**31 columns; got {matrix.shape[1]:,}")
        matrix = check_sparse(matrix)
        if canonical and not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        with np.errstate(over="ignore"):
            values = np.require(matrix.data, dtype, ["C", "ALIGNED"])
        columns = np.require(matrix.indices, np.int32, ["C", "ALIGNED"])
        return cls(matrix.indptr.astype(np.int64), columns, values, matrix.shape[1])

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        starts = self.row_starts.astype(np.int32 if len(self.values) < 2**31 else np.int64)
        return csr_array((self.values, self.columns, starts), shape=self.shape)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_starts) - 1, self.n_columns

    def row_sums(self) -> NDArray[np.float64]:
        sums, filled = np.zeros(self.shape[0]), np.diff(self.row_starts) > 0
        if filled.any():
            sums[filled] = np.add.reduceat(self.values, self.row_starts[:-1][filled])
        return sums

    def centred(self, mean: np.ndarray) -> tuple["SparseRows", np.ndarray]:
        """Subtract `mean` from the columns that every row stores, and return what is left of it.

        Only those can lie far from the origin, where subtracting after a product loses digits.
        """
        n, n_first = self.shape[0], min(self.shape[0], FIRST_ROWS)
        if np.bincount(self.columns[: self.row_starts[n_first]], minlength=1).max() < n_first:
            return self, mean
        rows = SparseRows.from_scipy(self.to_scipy(), self.values.dtype)
        is_full = np.bincount(rows.columns, minlength=self.n_columns) == n
        shift = np.where(is_full, mean, 0).astype(self.values.dtype)
        return rows._replace(values=rows.values - shift[rows.columns]), mean - shift

    def transpose(self) -> "SparseRows":
        columns = self.to_scipy().tocsc()
        starts, rows = columns.indptr.astype(np.int64), columns.indices.astype(np.int32, copy=False)
        return SparseRows(starts, rows, columns.data, self.shape[0])

    def multiply(
        self, dense: np.ndarray, n_threads: int, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the product with a contiguous dense matrix of the same type.

        It is fastest if the dense rows fill whole cache lines, as those of `padded_rows` do.
        """
        if len(dense) != self.n_columns:
            raise ValueError(f"cannot multiply shapes {self.shape} and {dense.shape}")
        result = aligned_zeros((self.shape[0], dense.shape[1]), dense.dtype) if out is None else out

        def work(rows: slice) -> None:
            starts = self.row_starts[rows.start : rows.stop + 1]
            kernel.multiply(starts, self.columns, self.values, dense, result[rows])

        job_entries = max(1, JOB_PRODUCTS // max(CACHE_LINE_FLOATS, dense.shape[1]))
        run_threads(work, balanced_ranges(self.row_starts, job_entries), n_threads)
        return result


def balanced_ranges(running_total: NDArray[np.int64], size: int) -> list[slice]:
    """Cut rows into runs with about `size` of work each, given the work before each row."""
    cuts = np.searchsorted(running_total, np.arange(size, running_total[-1], size))
    edges = np.unique([0, *cuts, len(running_total) - 1]).tolist()
    return [slice(*edge) for edge in pairwise(edges)]
