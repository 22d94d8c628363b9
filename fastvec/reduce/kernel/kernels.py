"""Kernel functions between two sets of rows, computed in tiles that stay in the cache."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.spatial.distance import cdist

from fastvec._native.linalg import elementwise
from fastvec.core.memory import row_blocks
from fastvec.linalg.matmul import FloatType, dense_block, empty_result, run_blas_jobs
from fastvec.linalg.norms import rescaled_rows
from fastvec.linalg.sparse import DenseOrCsr

KernelFunction = Callable[..., float]  # of two rows, and any keywords

KERNEL_NAMES = ["linear", "rbf", "poly", "sigmoid", "cosine", "precomputed"]
TILE_ROWS = 512  # and as many columns
# The largest gamma |x|^2 for float32. A squared distance is a difference of such terms, and keeps
# their rounding error.
MAX_FLOAT32_EXPONENT = 100


class PreparedRows(NamedTuple):
    """Rows in the form that `Kernel.fill_tile` takes."""

    rows: DenseOrCsr
    squared_norms: np.ndarray


def tile_slices(n_rows: int) -> list[slice]:
    """Cut a number of rows into the sides of tiles."""
    return row_blocks(n_rows, 1, TILE_ROWS)


@dataclass(frozen=True)
class Kernel:
    """A kernel and its parameters, whose values are computed in `dtype`.

    Attributes:
        function: one of `KERNEL_NAMES`, or a function that takes `options` as keywords.
        origin: is subtracted from all rows. For the RBF kernel that only lessens rounding errors.
    """

    function: str | KernelFunction
    gamma: float
    degree: float
    coef0: float
    options: dict[str, Any]
    dtype: FloatType
    origin: np.ndarray | None = None

    def with_dtype(self, dtype: FloatType) -> Kernel:
        return replace(self, dtype=dtype)

    def prepare(self, rows: DenseOrCsr) -> PreparedRows:
        """Convert rows to `dtype` and measure them. Sparse rows stay so if the kernel allows."""
        is_sparse = scipy.sparse.issparse(rows)
        if self.function == "cosine":
            rows = scipy.sparse.csr_array(rows, dtype=float) if is_sparse else rows.astype(float)
            rows = rescaled_rows(rows)
        if is_sparse and self.origin is None and not callable(self.function):
            rows = scipy.sparse.csr_array(rows, dtype=self.dtype)
            return PreparedRows(rows, rows.multiply(rows).sum(axis=1))
        rows = dense_block(rows, self.dtype, self.origin)
        return PreparedRows(rows, np.einsum("ij,ij->i", rows, rows))

    def loses_digits(self, data: DenseOrCsr) -> bool:
        """Return whether some rows lie too far from the origin for float32 RBF distances."""
        if self.function != "rbf" or self.dtype != np.float32:
            return False
        with np.errstate(over="ignore"):
            blocks = (self.prepare(data[rows]) for rows in tile_slices(data.shape[0]))
            exponents = (self.gamma * float(block.squared_norms.max()) for block in blocks)
            return any(exponent > MAX_FLOAT32_EXPONENT for exponent in exponents)

    def fill_tile(self, left: PreparedRows, right: PreparedRows, tile: np.ndarray) -> None:
        """Set `tile[i, j]` to the kernel of `left`'s row i and `right`'s row j.

        A value that overflows becomes NaN or infinity, without a warning.
        """
        if callable(self.function):
            tile[:] = cdist(left.rows, right.rows, self.function, **self.options)
            return
        with np.errstate(all="ignore"):
            if isinstance(left.rows, np.ndarray) and isinstance(right.rows, np.ndarray):
                np.matmul(left.rows, right.rows.T, out=tile)
            else:
                tile[:] = dense_block(left.rows @ right.rows.T, self.dtype)
            if self.function == "rbf":
                elementwise.apply_rbf(tile, left.squared_norms, right.squared_norms, self.gamma)
                if left is right:
                    np.fill_diagonal(tile, 1)
            elif self.function == "cosine":
                tile /= np.sqrt(np.where(left.squared_norms > 0, left.squared_norms, 1))[:, None]
                tile /= np.sqrt(np.where(right.squared_norms > 0, right.squared_norms, 1))
            else:
                tile *= self.gamma
                tile += self.coef0
                if self.function == "sigmoid":
                    np.tanh(tile, out=tile)
                elif self.degree == 3:  # NumPy's power is slow for this, the default.
                    tile *= tile * tile
                else:
                    tile **= self.degree

    def diagonal(self, data: DenseOrCsr) -> np.ndarray:
        """Return the kernel of each row with itself, from small tiles along the diagonal."""
        parts = []
        for rows in row_blocks(data.shape[0], 1, 1 if callable(self.function) else TILE_ROWS // 8):
            block = self.prepare(data[rows])
            tile = np.empty((len(block.squared_norms),) * 2, self.dtype)
            self.fill_tile(block, block, tile)
            parts.append(tile.diagonal())
        return np.concatenate(parts)

    def project(
        self,
        data: DenseOrCsr,
        basis: DenseOrCsr,
        matrix: np.ndarray,
        n_threads: int,
        mean: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return `(kernel(data, basis) - mean) @ matrix`, holding one tile of values at a time."""
        result = empty_result(data.shape[0], matrix.shape[1], self.dtype)
        basis_blocks = [(rows, self.prepare(basis[rows])) for rows in tile_slices(basis.shape[0])]
        matrix = matrix.astype(self.dtype, copy=False)

        def project_rows(rows: slice) -> None:
            block = self.prepare(data[rows])
            result[rows] = 0
            for columns, basis_block in basis_blocks:
                tile = np.empty((rows.stop - rows.start, columns.stop - columns.start), self.dtype)
                self.fill_tile(block, basis_block, tile)
                with np.errstate(all="ignore"):
                    if mean is not None:
                        tile -= mean[columns]
                    result[rows] += tile @ matrix[columns]
            check_kernel_finite(result[rows])

        run_blas_jobs(project_rows, tile_slices(data.shape[0]), n_threads)
        return result


def check_kernel_finite(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise ValueError(
            "the kernel gives NaN or infinity; scale the data, or change gamma or degree"
        )
