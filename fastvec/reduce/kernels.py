"""Kernel functions between sets of rows, and the kernel matrix of one set, in cached tiles."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.spatial.distance import cdist

from fastvec._native import elementwise
from fastvec.core.lengths import rescaled_rows
from fastvec.core.memory import check_fits, padded_rows, row_blocks
from fastvec.core.products import (
    FloatType,
    add_thin,
    dense_block,
    empty_result,
    padded,
    run_products,
)

NAMES = ["linear", "rbf", "poly", "sigmoid", "cosine", "precomputed"]
TILE = 512  # rows and columns
# The most gamma |x|^2 for float32. A distance is a difference of such terms, and keeps their error.
FLOAT32_REACH = 100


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
                elementwise.gaussians(tile, left.squares, right.squares, self.gamma)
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

        run_products(work, row_blocks(data.shape[0], 1, TILE), n_threads)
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


class KernelMatrix:
    """The tiles on and below the diagonal, in strips of rows. With "precomputed", `data` is it."""

    def __init__(self, kernel: Kernel, data: Any, n_threads: int) -> None:
        self.n, self.dtype, self.n_threads = data.shape[0], kernel.dtype, n_threads
        size = self.n * (self.n + TILE) // 2 * np.dtype(self.dtype).itemsize
        check_fits(size, f"the kernel matrix of {self.n:,} rows", "set n_landmarks")
        self.parts = row_blocks(self.n, 1, TILE)
        self.longest_first = range(len(self.parts))[::-1]
        points = [] if kernel.name == "precomputed" else [p for _, p in kernel.tiles(data)]

        def build(i: int) -> np.ndarray:
            rows = self.parts[i]
            strip = np.empty((rows.stop, rows.stop - rows.start), self.dtype)
            for j, columns in enumerate(self.parts[: i + 1]):
                if points:
                    kernel.between(points[j], points[i], strip[columns])
                else:
                    strip[columns] = dense_block(data[columns, rows], self.dtype)
            return strip

        self.strips = self._each(build)[::-1]

    def _each(self, work: Callable[[int], Any]) -> list[Any]:
        return run_products(work, self.longest_first, self.n_threads)

    def times(self, factor: np.ndarray) -> np.ndarray:
        if len(self.strips) == 1:
            with np.errstate(all="ignore"):
                return self.strips[0] @ factor
        width, factor = factor.shape[1], padded(factor)

        def work(i: int) -> np.ndarray:
            strip, own = self.strips[i], self.parts[i]
            result = padded_rows(own.stop, width, self.dtype)
            add_thin(strip[own], factor[own], result[own])
            for part in row_blocks(own.start, 1, TILE // 2):
                add_thin(strip[part], factor[own], result[part])
                add_thin(strip[part].T, factor[part], result[own])
            return result

        total, *others = self._each(work)
        for part in others:
            total[: len(part)] += part
        return total[:, :width]

    def centre(self, means: np.ndarray) -> None:
        """Subtract the means of the rows and of the columns, and add back the overall mean."""
        offsets = means - means.mean() / 2

        def work(i: int) -> None:
            for part in self.parts[: i + 1]:
                tile = self.strips[i][part]
                tile -= offsets[part, None]
                tile -= offsets[self.parts[i]]

        self._each(work)

    def diagonal(self) -> np.ndarray:
        return np.concatenate([strip[-strip.shape[1] :].diagonal() for strip in self.strips])

    def whole(self) -> np.ndarray:
        size = 4 * self.n**2 * np.dtype(self.dtype).itemsize
        check_fits(
            size, f"the kernel matrix of {self.n:,} rows", "set n_components and n_landmarks"
        )
        matrix = np.empty((self.n, self.n), self.dtype)
        for part, strip in zip(self.parts, self.strips, strict=True):
            matrix[: part.stop, part] = strip
            matrix[part, : part.start] = strip[: part.start].T
        return matrix
