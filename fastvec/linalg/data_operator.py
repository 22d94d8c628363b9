"""A caller's dense or sparse matrix as a linear operator, centred without being copied."""

from abc import ABC, abstractmethod

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from fastvec.core.memory import row_blocks
from fastvec.core.threads import blas_threads_for
from fastvec.linalg.matmul import (
    CACHE_VALUES,
    MAX_SKINNY_BYTES,
    FloatType,
    add_skinny_product,
    dense_block,
    project,
    run_blas_jobs,
    with_padded_rows,
)
from fastvec.linalg.moments import check_sum_of_squares, mean_sum_of_squares
from fastvec.linalg.sparse import DenseOrCsr, SparseRows

STRIP_BYTES = 256  # of a dense factor's rows; more would leave the cache in a sparse product
# The part of a dense matrix that is centred and multiplied at a time, in a transposed product.
TILE_ROWS = 256
TILE_COLUMNS = 512
GRAM_COLUMNS = 4096  # that are centred at a time for a Gram matrix


class DataOperator(ABC):
    """The `LinearOperator` of some data, less its mean if `center`, with products in `dtype`.

    Attributes:
        mean: the mean of the rows.
        column_scatter: each column's sum of squares about its mean.
        sum_of_squares: that of all the data, before centring.
        origin: what products must still subtract from the rows, or None without centring.
    """

    def __init__(self, data: DenseOrCsr, dtype: FloatType, center: bool, n_threads: int) -> None:
        self.data = data
        self.dtype = dtype
        self.center = center
        self.n_threads = n_threads
        with np.errstate(over="ignore", invalid="ignore"):
            self.mean, self.column_scatter = self._column_statistics()
            mean_squares = mean_sum_of_squares(self.mean, data.shape[0])
            self.sum_of_squares = self.column_scatter.sum() + mean_squares
            check_sum_of_squares(self.sum_of_squares)
            self.origin = self._start_centering().astype(dtype) if center else None

    @property
    def shape(self) -> tuple[int, int]:
        n_rows, n_columns = self.data.shape
        return n_rows, n_columns

    @property
    def column_squares(self) -> NDArray[np.float64]:
        """The sum of squares of each of the operator's columns."""
        if self.center:
            return self.column_scatter
        return self.column_scatter + self.shape[0] * self.mean**2

    def submatrix(self, rows: slice, columns: slice | np.ndarray) -> NDArray[np.float64]:
        """Return some of the operator's entries, as a dense array."""
        mean = self.mean[columns] if self.center else None
        return dense_block(self.data[rows][:, columns], np.float64, mean)

    def _start_centering(self) -> np.ndarray:
        """Subtract any part of the mean that can go in advance, and return the rest of it."""
        return self.mean

    @abstractmethod
    def _column_statistics(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return `mean` and `column_scatter`."""

    @abstractmethod
    def matmat(self, block: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def rmatmat(self, block: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def row_gram(self) -> NDArray[np.float64]:
        """Return `A @ A.T`, the dot products of the rows with each other."""


class DenseDataOperator(DataOperator):
    """Centres each block of an array just before multiplying that block."""

    def _column_statistics(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        n, d = self.shape
        blocks = row_blocks(n, d, CACHE_VALUES)
        first = self.data[0].astype(np.float64)  # Subtracting it keeps the digits of large values.
        mean = first + sum((self.data[rows] - first).sum(axis=0) for rows in blocks) / n
        column_scatter = np.zeros(d)
        for rows in blocks:
            centered = self.data[rows] - mean
            column_scatter += np.einsum("ij,ij->j", centered, centered)
        return mean, column_scatter

    def _tile(self, rows: slice, columns: slice) -> np.ndarray:
        """Return some of the operator's entries, in the type of its products."""
        origin = None if self.origin is None else self.origin[columns]
        return dense_block(self.data[rows, columns], self.dtype, origin)

    def matmat(self, block: np.ndarray) -> np.ndarray:
        return project(self.data, block, self.n_threads, self.origin, dtype=self.dtype)

    def rmatmat(self, block: np.ndarray) -> np.ndarray:
        n, d = self.shape
        result = np.zeros((d, block.shape[1]), self.dtype)
        is_skinny = block.shape[1] * block.itemsize <= MAX_SKINNY_BYTES
        block = block.astype(self.dtype, copy=False)
        if is_skinny:
            block = with_padded_rows(block)

        def multiply_columns(columns: slice) -> None:
            for rows in row_blocks(n, 1, TILE_ROWS):
                tile = self._tile(rows, columns)
                if is_skinny:
                    add_skinny_product(tile.T, block[rows], result[columns])
                else:
                    result[columns] += tile.T @ block[rows]

        run_blas_jobs(multiply_columns, row_blocks(d, 1, TILE_COLUMNS), self.n_threads)
        return result

    def row_gram(self) -> NDArray[np.float64]:
        n, d = self.shape
        gram = np.zeros((n, n))
        with blas_threads_for(float(n) * n * d, self.n_threads):
            for columns in row_blocks(d, 1, GRAM_COLUMNS):
                tile = self._tile(slice(None), columns)
                gram += tile @ tile.T
        return gram


class SparseDataOperator(DataOperator):
    """Holds a CSR matrix and its transpose, and accounts for the mean outside their products."""

    def __init__(self, data: DenseOrCsr, dtype: FloatType, center: bool, n_threads: int) -> None:
        self.rows = SparseRows.from_scipy(data, dtype, canonical=False)
        # Transposing sorts the entries, so that repeated ones are cheap to merge.
        self.columns = SparseRows.from_scipy(self.rows.transpose().to_scipy(), dtype)
        super().__init__(data, dtype, center, n_threads)

    def _column_statistics(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        n = self.shape[0]
        n_stored = np.diff(self.columns.row_starts)
        values = self.columns.values.astype(np.float64, copy=False)
        mean = self.columns._replace(values=values).row_sums() / n
        squared_gaps = np.repeat(mean, n_stored)
        squared_gaps -= values
        squared_gaps *= squared_gaps
        stored_scatter = self.columns._replace(values=squared_gaps).row_sums()
        return mean, stored_scatter + (n - n_stored) * mean**2

    def _start_centering(self) -> np.ndarray:
        rows, remaining_mean = self.rows.center_full_columns(self.mean)
        if rows is not self.rows:
            self.rows = rows
            self.columns = rows.transpose()
        return remaining_mean

    def _strips(self, n_columns: int) -> list[slice]:
        """Cut the columns of a dense factor into strips that a sparse product keeps in cache."""
        return row_blocks(n_columns, np.dtype(self.dtype).itemsize, STRIP_BYTES)

    def _multiply_in_strips(self, matrix: SparseRows, block: np.ndarray) -> np.ndarray:
        parts = [
            matrix.multiply(np.ascontiguousarray(block[:, strip], self.dtype), self.n_threads)
            for strip in self._strips(block.shape[1])
        ]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def matmat(self, block: np.ndarray) -> np.ndarray:
        result = self._multiply_in_strips(self.rows, block)
        if self.origin is not None:
            result -= self.origin @ block
        return result

    def rmatmat(self, block: np.ndarray) -> np.ndarray:
        if self.origin is not None:  # Centring the block's columns acts as centring the data's.
            block = block - np.full(len(block), 1 / len(block), self.dtype) @ block
        return self._multiply_in_strips(self.columns, block)

    def row_gram(self) -> NDArray[np.float64]:
        n = self.shape[0]
        identity = np.eye(n, dtype=self.dtype)
        parts = [self.matmat(self.rmatmat(identity[:, strip])) for strip in self._strips(n)]
        return np.hstack(parts, dtype=np.float64)


def data_operator(
    data: DenseOrCsr, dtype: FloatType, *, center: bool, n_threads: int
) -> DataOperator:
    """Return the dense or the sparse operator, whichever suits the data."""
    operator_type = SparseDataOperator if scipy.sparse.issparse(data) else DenseDataOperator
    return operator_type(data, dtype, center, n_threads)
