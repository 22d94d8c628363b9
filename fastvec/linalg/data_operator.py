"""A caller's matrix, centred without being copied, as the products that an eigensolver needs."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from fastvec.core.memory import row_blocks
from fastvec.core.threads import blas_threads_for
from fastvec.linalg.matmul import (
    CACHED,
    THIN_BYTES,
    FloatType,
    add_skinny_product,
    dense_block,
    project,
    run_blas_jobs,
    with_padded_rows,
)
from fastvec.linalg.moments import check_squares, squares_of
from fastvec.linalg.sparse import SparseRows

STRIP_BYTES = 256  # of a dense factor's rows; more would leave the cache in a sparse product


class DataOperator:
    """Data less its mean if `centred`, known by its products."""

    mean: NDArray[np.float64]
    spreads: NDArray[np.float64]

    def __init__(self, data: Any, dtype: FloatType, centred: bool, n_threads: int) -> None:
        self.data, self.dtype, self.n_threads = data, dtype, n_threads
        self.centred = centred
        with np.errstate(over="ignore", invalid="ignore"):
            self._measure()
            self.size = self.spreads.sum() + squares_of(self.mean, data.shape[0])
            check_squares(self.size)
            self.origin = self._centre().astype(dtype) if centred else None

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.shape

    @property
    def column_squares(self) -> NDArray[np.float64]:
        return self.spreads if self.centred else self.spreads + self.data.shape[0] * self.mean**2

    def dense_rows(self, rows: slice, columns: slice | np.ndarray) -> NDArray[np.float64]:
        """Return a part of the matrix itself, in float64."""
        mean = self.mean[columns] if self.centred else None
        return dense_block(self.data[rows][:, columns], np.float64, mean)

    def _measure(self) -> None:
        raise NotImplementedError

    def _centre(self) -> np.ndarray:
        """Return what products must still subtract from the rows."""
        return self.mean

    def matmat(self, factor: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def rmatmat(self, factor: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def gram(self) -> np.ndarray:
        """Return the products of the rows with each other."""
        raise NotImplementedError


class DenseOperator(DataOperator):
    def _measure(self) -> None:
        n, d = self.data.shape
        blocks = row_blocks(n, d, CACHED)
        first = self.data[0].astype(np.float64)
        self.mean = first + sum((self.data[rows] - first).sum(axis=0) for rows in blocks) / n
        self.spreads = np.zeros(d)
        for rows in blocks:
            block = self.data[rows] - self.mean
            self.spreads += np.einsum("ij,ij->j", block, block)

    def _columns(self, columns: slice, rows: slice = slice(None)) -> np.ndarray:
        origin = None if self.origin is None else self.origin[columns]
        return dense_block(self.data[rows, columns], self.dtype, origin)

    def matmat(self, factor: np.ndarray) -> np.ndarray:
        return project(self.data, factor, self.n_threads, self.origin, dtype=self.dtype)

    def rmatmat(self, factor: np.ndarray) -> np.ndarray:
        (n, d), width = self.data.shape, factor.shape[1]
        result, is_thin = np.zeros((d, width), self.dtype), width * factor.itemsize <= THIN_BYTES
        factor = factor.astype(self.dtype, copy=False)
        factor = with_padded_rows(factor) if is_thin else factor

        def work(columns: slice) -> None:
            for rows in row_blocks(n, 1, 256):
                if is_thin:
                    add_skinny_product(
                        self._columns(columns, rows).T, factor[rows], result[columns]
                    )
                else:
                    result[columns] += self._columns(columns, rows).T @ factor[rows]

        run_blas_jobs(work, row_blocks(d, 1, 512), self.n_threads)
        return result

    def gram(self) -> np.ndarray:
        n, d = self.data.shape
        gram = np.zeros((n, n))
        with blas_threads_for(float(n) * n * d, self.n_threads):
            for columns in row_blocks(d, 1, 4096):
                block = self._columns(columns)
                gram += block @ block.T
        return gram


class SparseOperator(DataOperator):
    def _measure(self) -> None:
        self.rows = SparseRows.from_scipy(self.data, self.dtype, canonical=False)
        # Transposing sorts the entries, so that repeated ones are cheap to merge.
        self.columns = SparseRows.from_scipy(self.rows.transpose().to_scipy(), self.dtype)
        n, lengths = self.data.shape[0], np.diff(self.columns.row_starts)
        wide = self.columns._replace(values=self.columns.values.astype(np.float64, copy=False))
        self.mean = wide.row_sums() / n
        gaps = np.repeat(self.mean, lengths)
        gaps -= wide.values
        gaps *= gaps
        self.spreads = wide._replace(values=gaps).row_sums() + (n - lengths) * self.mean**2

    def _centre(self) -> np.ndarray:
        rows, rest = self.rows.centred(self.mean)
        if rows is not self.rows:
            self.rows, self.columns = rows, rows.transpose()
        return rest

    def _product(self, matrix: SparseRows, factor: np.ndarray) -> np.ndarray:
        strips = row_blocks(factor.shape[1], np.dtype(self.dtype).itemsize, STRIP_BYTES)
        parts = [
            matrix.multiply(np.ascontiguousarray(factor[:, strip], self.dtype), self.n_threads)
            for strip in strips
        ]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def matmat(self, factor: np.ndarray) -> np.ndarray:
        result = self._product(self.rows, factor)
        if self.origin is not None:
            result -= self.origin @ factor
        return result

    def rmatmat(self, factor: np.ndarray) -> np.ndarray:
        if self.origin is not None:  # centring the factor's columns centres the data's
            factor = factor - np.full(len(factor), 1 / len(factor), self.dtype) @ factor
        return self._product(self.columns, factor)

    def gram(self) -> np.ndarray:
        identity = np.eye(self.data.shape[0], dtype=self.dtype)
        strips = row_blocks(len(identity), np.dtype(self.dtype).itemsize, STRIP_BYTES)
        return np.hstack(
            [self.matmat(self.rmatmat(identity[:, strip])) for strip in strips], dtype="d"
        )


def operator_of(data: Any, dtype: FloatType, centred: bool, n_threads: int) -> DataOperator:
    kind = SparseOperator if scipy.sparse.issparse(data) else DenseOperator
    return kind(data, dtype, centred, n_threads)
