"""Kernel functions between sets of rows, and the kernel matrix of one set, in cached tiles."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.spatial.distance import cdist

from fastvec._native.linalg import elementwise
from fastvec.core.memory import check_fits_memory, padded_rows, row_blocks
from fastvec.core.resources import installed_memory
from fastvec.core.threads import blas_threads, map_threads
from fastvec.linalg.matmul import (
    FloatType,
    add_skinny_product,
    dense_block,
    empty_result,
    run_blas_jobs,
    with_padded_rows,
)
from fastvec.linalg.norms import rescaled_rows
from fastvec.linalg.operators import SymmetricOperator

NAMES = ["linear", "rbf", "poly", "sigmoid", "cosine", "precomputed"]
TILE = 512  # rows and columns
# The most gamma |x|^2 for float32. A distance is a difference of such terms, and keeps their error.
FLOAT32_REACH = 100
MAX_STORED = 1700 << 20  # bytes of a kernel matrix: all that 20,000 rows take in float64


class Points(NamedTuple):
    """Rows made ready for a kernel, and their squared lengths."""

    rows: Any
    squares: np.ndarray


@dataclass(frozen=True)
class Kernel:
    """`origin` is subtracted from dense rows, where that changes only the rounding."""

    name: str | Callable[..., float]
    gamma: float
    degree: float
    coef0: float
    options: dict[str, Any]
    dtype: FloatType
    origin: np.ndarray | None = None

    def prepare(self, rows: Any) -> Points:
        if self.name == "cosine":
            is_sparse = scipy.sparse.issparse(rows)
            wide = scipy.sparse.csr_array(rows, dtype=float) if is_sparse else rows.astype(float)
            rows = rescaled_rows(wide)
        if scipy.sparse.issparse(rows) and self.origin is None and not callable(self.name):
            rows = scipy.sparse.csr_array(rows, dtype=self.dtype)
            squares = rows.multiply(rows).sum(axis=1)
        else:
            rows = dense_block(rows, self.dtype, self.origin)
            squares = np.einsum("ij,ij->i", rows, rows)
        return Points(rows, squares)

    def loses_digits(self, data: Any) -> bool:
        """Say whether some rows lie too far from the origin for float32 to give their distances."""
        if self.name != "rbf" or self.dtype != np.float32:
            return False
        with np.errstate(over="ignore"):
            blocks = (self.prepare(data[rows]) for rows in row_blocks(data.shape[0], 1, TILE))
            return any(self.gamma * float(p.squares.max()) > FLOAT32_REACH for p in blocks)

    def tiles(self, data: Any) -> list[tuple[slice, Points]]:
        return [(rows, self.prepare(data[rows])) for rows in row_blocks(data.shape[0], 1, TILE)]

    def between(self, left: Points, right: Points, tile: np.ndarray) -> None:
        """Fill `tile` with the kernel's values, which may hold NaN if they overflow."""
        if callable(self.name):
            tile[:] = cdist(left.rows, right.rows, self.name, **self.options)
            return
        with np.errstate(all="ignore"):
            if isinstance(left.rows, np.ndarray) and isinstance(right.rows, np.ndarray):
                np.matmul(left.rows, right.rows.T, out=tile)
            else:
                tile[:] = dense_block(left.rows @ right.rows.T, self.dtype)
            if self.name == "rbf":
                elementwise.apply_rbf(tile, left.squares, right.squares, self.gamma)
                if left is right:
                    np.fill_diagonal(tile, 1)
            elif self.name == "cosine":
                tile /= np.sqrt(np.where(left.squares > 0, left.squares, 1))[:, None]
                tile /= np.sqrt(np.where(right.squares > 0, right.squares, 1))
            else:
                tile *= self.gamma
                tile += self.coef0
                if self.name == "sigmoid":
                    np.tanh(tile, out=tile)
                else:
                    _raise_to(tile, self.degree)

    def diagonal(self, data: Any) -> np.ndarray:
        """Return each row's value with itself, at the cost of a few values for each row."""
        parts = []
        for rows in row_blocks(data.shape[0], 1, 1 if callable(self.name) else TILE // 8):
            points = self.prepare(data[rows])
            tile = np.empty((len(points.squares),) * 2, self.dtype)
            self.between(points, points, tile)
            parts.append(tile.diagonal())
        return np.concatenate(parts)

    def project(
        self, data: Any, basis: Any, matrix: np.ndarray, mean: np.ndarray | None, n_threads: int
    ) -> np.ndarray:
        """Return `(kernel(data, basis) - mean) @ matrix`, without holding the kernel's values."""
        result = empty_result(data.shape[0], matrix.shape[1], self.dtype)
        tiles, matrix = self.tiles(basis), matrix.astype(self.dtype, copy=False)

        def work(rows: slice) -> None:
            points, result[rows] = self.prepare(data[rows]), 0
            for columns, others in tiles:
                tile = np.empty((len(points.squares), len(others.squares)), self.dtype)
                self.between(points, others, tile)
                with np.errstate(all="ignore"):
                    if mean is not None:
                        tile -= mean[columns]
                    result[rows] += tile @ matrix[columns]
            check_values(result[rows])

        run_blas_jobs(work, row_blocks(data.shape[0], 1, TILE), n_threads)
        return result


def _raise_to(tile: np.ndarray, degree: float) -> None:
    if degree == 3:  # the default, for which NumPy has no fast route
        tile *= tile * tile
    else:
        tile **= degree


def check_values(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise ValueError(
            "the kernel gives NaN or infinity; scale the data, or change gamma or degree"
        )


class KernelMatrix(SymmetricOperator):
    """The tiles on and above the diagonal, in strips of columns. With "precomputed", `data` is it.

    The first strips are stored, as many as `MAX_STORED` allows. The tiles of the others are
    computed again for each product, so that any number of rows fits in memory.
    """

    def __init__(self, kernel: Kernel, data: Any, n_threads: int) -> None:
        self.kernel, self.data, self.n_threads = kernel, data, n_threads
        self.n, self.dtype = data.shape[0], kernel.dtype
        self.parts = row_blocks(self.n, 1, TILE)
        self.points = [] if kernel.name == "precomputed" else [p for _, p in kernel.tiles(data)]
        self.offsets: np.ndarray | None = None  # of `centre`
        sizes = np.cumsum([part.stop * (part.stop - part.start) for part in self.parts])
        room = min(MAX_STORED, installed_memory() // 4) // np.dtype(self.dtype).itemsize
        n_stored = max(1, int(np.count_nonzero(sizes <= room)))
        self.is_stored = n_stored == len(self.parts)

        def build(i: int) -> np.ndarray:
            own = self.parts[i]
            strip = np.empty((own.stop, own.stop - own.start), self.dtype)
            for j, rows in enumerate(self.parts[: i + 1]):
                self._compute(j, i, strip[rows])
            return strip

        self.strips = run_blas_jobs(build, range(n_stored)[::-1], n_threads)[::-1]

    @property
    def shape(self) -> tuple[int, int]:
        return self.n, self.n

    def _compute(self, j: int, i: int, tile: np.ndarray) -> None:
        if self.points:
            self.kernel.between(self.points[j], self.points[i], tile)
        else:
            tile[:] = dense_block(self.data[self.parts[j], self.parts[i]], self.dtype)
        if self.offsets is not None:
            self._centre_tile(j, i, tile, self.offsets)

    def _centre_tile(self, j: int, i: int, tile: np.ndarray, offsets: np.ndarray) -> None:
        tile -= offsets[self.parts[j], None]
        tile -= offsets[self.parts[i]]

    def _tile(self, j: int, i: int) -> np.ndarray:
        """Return the values between the rows of the parts `j` and `i`, for `j <= i`."""
        rows, columns = self.parts[j], self.parts[i]
        if i < len(self.strips):
            return self.strips[i][rows]
        tile = np.empty((rows.stop - rows.start, columns.stop - columns.start), self.dtype)
        self._compute(j, i, tile)
        return tile

    def matmat(self, factor: np.ndarray) -> np.ndarray:
        if len(self.parts) == 1:
            with np.errstate(all="ignore"):
                return self.strips[0] @ factor
        width, factor = factor.shape[1], with_padded_rows(factor)

        def work(_: None, i: int) -> np.ndarray:
            own = self.parts[i]
            result = padded_rows(own.stop, width, self.dtype)
            add_skinny_product(self._tile(i, i), factor[own], result[own])
            for j, rows in enumerate(self.parts[:i]):
                tile = self._tile(j, i)
                for half in row_blocks(len(tile), 1, TILE // 2):  # it stays cached for both uses
                    add_skinny_product(tile[half], factor[own], result[rows][half])
                    add_skinny_product(tile[half].T, factor[rows][half], result[own])
            return result

        longest_first = range(len(self.parts))[::-1]
        with blas_threads(1), map_threads(work, longest_first, [None] * self.n_threads) as results:
            total = next(results)
            for part in results:
                total[: len(part)] += part
        return total[:, :width]

    def centre(self, means: np.ndarray) -> None:
        """Subtract the means of the rows and of the columns, and add back the overall mean."""
        offsets = self.offsets = means - means.mean() / 2

        def work(i: int) -> None:
            for j in range(i + 1):
                self._centre_tile(j, i, self._tile(j, i), offsets)

        run_blas_jobs(work, range(len(self.strips))[::-1], self.n_threads)

    def diagonal(self) -> np.ndarray:
        return np.concatenate([self._tile(i, i).diagonal().copy() for i in range(len(self.parts))])

    def whole(self) -> np.ndarray:
        size = 4 * self.n**2 * np.dtype(self.dtype).itemsize
        check_fits_memory(
            size, f"the kernel matrix of {self.n:,} rows", "set n_components or n_landmarks"
        )
        matrix = np.empty((self.n, self.n), self.dtype)
        for i, own in enumerate(self.parts):
            for j, rows in enumerate(self.parts[:i]):
                matrix[rows, own] = self._tile(j, i)
                matrix[own, rows] = matrix[rows, own].T
            matrix[own, own] = self._tile(i, i)
        return matrix
