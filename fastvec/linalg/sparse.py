"""Sparse matrices in the form that the kernels take."""

from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastvec._native.linalg import sparse_matmul as kernel
from fastvec.core.memory import CACHE_LINE_FLOATS, aligned_zeros
from fastvec.core.sparse import check_sparse
from fastvec.core.threads import run_threads

# SciPy has no type annotations, and a process that only queries vectors must not import it.
SciPyCsr: TypeAlias = Any
DenseOrCsr: TypeAlias = Any  # a NumPy array of two axes, or a `SciPyCsr`

JOB_PRODUCTS = 1 << 23  # multiplications in one thread's job
N_PROBED_ROWS = 1000  # A column that one of these first rows lacks cannot be full.


class SparseRows(NamedTuple):
    """CSR with 64-bit row starts and 32-bit columns, a mix that SciPy does not allow."""

    row_starts: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: np.ndarray  # float32 or float64
    n_columns: int

    @classmethod
    def from_scipy(
        cls, matrix: SciPyCsr, dtype: DTypeLike = np.float32, *, canonical: bool = True
    ) -> "SparseRows":
        """Check and convert any SciPy sparse matrix. The result may share memory with it.

        If `canonical`, each row's columns come out sorted and distinct. Products do not need that.
        """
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

    def to_scipy(self) -> SciPyCsr:
        from scipy.sparse import csr_array

        starts = self.row_starts.astype(np.int32 if len(self.values) < 2**31 else np.int64)
        return csr_array((self.values, self.columns, starts), shape=self.shape)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_starts) - 1, self.n_columns

    def row_sums(self) -> NDArray[np.float64]:
        sums = np.zeros(self.shape[0])
        has_entries = np.diff(self.row_starts) > 0
        if has_entries.any():
            sums[has_entries] = np.add.reduceat(self.values, self.row_starts[:-1][has_entries])
        return sums

    def center_full_columns(self, mean: np.ndarray) -> tuple["SparseRows", np.ndarray]:
        """Subtract `mean` from the columns that every row stores, without filling in others.

        Return the new rows, and the part of `mean` that has not been subtracted. Only full columns
        can lie far from the origin, where subtracting the mean after a product loses digits.
        """
        n = self.shape[0]
        n_probed = min(n, N_PROBED_ROWS)
        if np.bincount(self.columns[: self.row_starts[n_probed]], minlength=1).max() < n_probed:
            return self, mean
        rows = SparseRows.from_scipy(self.to_scipy(), self.values.dtype)
        is_full = np.bincount(rows.columns, minlength=self.n_columns) == n
        shift = np.where(is_full, mean, 0).astype(self.values.dtype)
        return rows._replace(values=rows.values - shift[rows.columns]), mean - shift

    def transpose(self) -> "SparseRows":
        columns = self.to_scipy().tocsc()
        starts = columns.indptr.astype(np.int64)
        rows = columns.indices.astype(np.int32, copy=False)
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

        def multiply_rows(rows: slice) -> None:
            starts = self.row_starts[rows.start : rows.stop + 1]
            kernel.multiply(starts, self.columns, self.values, dense, result[rows])

        job_entries = max(1, JOB_PRODUCTS // max(CACHE_LINE_FLOATS, dense.shape[1]))
        run_threads(multiply_rows, balanced_ranges(self.row_starts, job_entries), n_threads)
        return result

    def multiply_into(self, dense: np.ndarray, out: np.ndarray, *, adds: bool) -> None:
        """Set `out` to `self @ dense`, or with `adds` add that to it, in one call of the kernel."""
        if len(dense) != self.n_columns:
            raise ValueError(f"cannot multiply shapes {self.shape} and {dense.shape}")
        product = np.empty_like(out) if adds else out
        kernel.multiply(self.row_starts, self.columns, self.values, dense, product)
        if adds:
            out += product


def balanced_ranges(running_total: NDArray[np.int64], size: int) -> list[slice]:
    """Cut rows into slices with about `size` of work each.

    `running_total[i]` is the work in all the rows before row `i`, as in the row starts of CSR.
    """
    cuts = np.searchsorted(running_total, np.arange(size, running_total[-1], size))
    edges = sorted({0, *cuts.tolist(), len(running_total) - 1})
    return [slice(*edge) for edge in pairwise(edges)]
