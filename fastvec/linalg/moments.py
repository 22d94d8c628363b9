"""Counts, means and scatter of rows, summed in blocks: all that PCA, LDA and CCA need of data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastvec._native.linalg import moments as moments_kernel
from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.threads import blas_threads, map_threads
from fastvec.linalg.matmul import dense_block, result_dtype, threads_for
from fastvec.linalg.sparse import SparseRows

BLOCK_ELEMENTS = 5 << 18  # over the 4 MiB from which NumPy asks for huge pages
BLOCK_ROWS = 2048, 16_384  # enough to repay adding a scatter; few enough for float32 sums
NARROW = int(
    moments_kernel.MAX_NARROW
)  # columns; up to that, a kernel of ours sums them in float64
WIDE = 2048  # columns; past that, a scatter for each thread takes too much memory
SPARSE = 0.03  # of the entries; up to that, a sparse product is faster than a dense one
SCATTER_COPIES = 4  # in memory at once, while one is summed or factorised


@dataclass(frozen=True, eq=False)
class Moments:
    """Rows in one or more classes. `a + b` is what the rows of both would give, up to rounding.

    Attributes:
        counts: the rows in each class.
        means: a row for each class, of zeros if it is empty.
        scatter: the sum of `outer(x - m, x - m)` over all rows, each `m` the mean of its class.
    """

    counts: NDArray[np.int64]
    means: NDArray[np.float64]
    scatter: np.ndarray

    @classmethod
    def from_rows(
        cls,
        *views: Any,
        classes: np.ndarray | None = None,
        n_classes: int = 1,
        dtype: DTypeLike = np.float64,
        n_threads: int = 1,
    ) -> "Moments":
        """Sum the rows of dense or CSR matrices that stand side by side.

        `classes` holds each row's class, from 0. Products within a block are taken in `dtype`
        or better, and everything else in float64.
        """
        n, d = views[0].shape[0], sum(view.shape[1] for view in views)
        check_scatter_fits(d)
        if n == 0:
            return cls(np.zeros(n_classes, np.int64), np.zeros((n_classes, d)), np.zeros((d, d)))

        is_narrow = d <= NARROW and classes is None

        def work(_: None, rows: slice) -> "Moments":
            if is_narrow:
                return cls._of_narrow([view[rows] for view in views])
            own = None if classes is None else classes[rows]
            return cls._of_block([view[rows] for view in views], dtype, own, n_classes)

        if is_narrow:
            blocks = row_blocks(n, d, BLOCK_ELEMENTS)
            if len(blocks) == 1:
                return work(None, blocks[0])
        else:
            blocks = row_blocks(n, 1, min(max(BLOCK_ELEMENTS // d, BLOCK_ROWS[0]), BLOCK_ROWS[1]))
        ours, theirs = (1, n_threads) if d > WIDE else (threads_for(n * d, n_threads), 1)
        with blas_threads(theirs), map_threads(work, blocks, [None] * ours) as parts:
            return cls.sum(parts)

    @classmethod
    def of_sparse(cls, matrix: Any, n_threads: int = 1) -> "Moments":
        """Sum CSR rows in float64, without filling them in if they have few entries.

        The mean is subtracted after the product, which costs digits only in a column that most
        rows store. Those columns are centred first.
        """
        n, d = matrix.shape
        if matrix.nnz > SPARSE * n * d:
            return cls.from_rows(matrix, n_threads=n_threads)
        check_scatter_fits(d)
        rows = SparseRows.from_scipy(matrix, np.float64).to_scipy()
        is_common = np.bincount(rows.indices, minlength=d) > n / 2
        with np.errstate(all="ignore"):
            mean = rows.sum(axis=0) / n
            scatter = (rows.T @ rows).toarray()
            scatter -= n * np.outer(mean, mean)
            if is_common.any():
                _, means, common = center([rows[:, is_common]], np.float64)
                mean[is_common] = means[0]
                products = rows.T @ common - np.outer(mean, common.sum(axis=0))
                products[is_common] = common.T @ common
                scatter[:, is_common] = products
                scatter[is_common] = products.T
        check_squares(scatter.diagonal().max())
        return cls(np.array([n]), mean[None], scatter)

    @classmethod
    def _of_narrow(cls, views: list[Any]) -> "Moments":
        parts = [dense_block(view, result_dtype(view)) for view in views]
        block = parts[0] if len(parts) == 1 else np.hstack(parts)
        means, scatter = np.empty((1, block.shape[1])), np.empty((block.shape[1],) * 2)
        moments_kernel.narrow_scatter(block, means[0], scatter)
        check_squares(scatter.diagonal().max())
        return cls(np.array([len(block)]), means, scatter)

    @classmethod
    def _of_block(cls, views: list[Any], dtype: DTypeLike, *classes: Any) -> "Moments":
        with np.errstate(all="ignore"):
            counts, means, centred = center(views, dtype, *classes)
            scatter = centred.T @ centred
        largest = float(scatter.diagonal().max())
        if scatter.dtype == np.float32 and not is_in_range(largest):
            return cls._of_block(views, np.float64, *classes)
        check_squares(largest)
        return cls(counts, means, scatter)

    @classmethod
    def sum(cls, parts: Iterable["Moments"]) -> "Moments":
        """Merge one part or more (Chan, Golub and LeVeque 1983), and leave them unchanged."""
        parts = iter(parts)
        first = next(parts)
        counts, means, scatter = first.counts.copy(), first.means.copy(), first.scatter.astype("d")
        gaps: list[np.ndarray] = []  # between means, weighted; one product adds many of them

        def add_gaps() -> None:
            if gaps:
                stacked = np.concatenate(gaps)
                scatter[:] += stacked.T @ stacked
                gaps.clear()

        for part in parts:
            if part.means.shape != means.shape:
                raise ValueError(f"cannot merge means of {means.shape} and {part.means.shape}")
            filled = np.flatnonzero(part.counts)
            share = part.counts[filled] / (counts + part.counts)[filled]
            gap = part.means[filled] - means[filled]
            gaps.append(gap * np.sqrt(counts[filled] * share)[:, None])
            means[filled] += gap * share[:, None]
            counts += part.counts
            scatter += part.scatter
            if sum(map(len, gaps)) > BLOCK_ROWS[0]:
                add_gaps()
        add_gaps()
        return cls(counts, means, scatter)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments.sum([self, other])

    @property
    def count(self) -> int:
        return int(self.counts.sum())

    @property
    def mean(self) -> NDArray[np.float64]:
        return (self.counts / self.count) @ self.means


def center(
    views: Sequence[Any], dtype: DTypeLike, classes: np.ndarray | None = None, n_classes: int = 1
) -> tuple[NDArray[np.int64], NDArray[np.float64], np.ndarray]:
    """Return the classes' counts and means, and the views side by side less those means.

    One row of each class is subtracted first. That keeps the digits of data far from the origin,
    and makes a constant column exactly zero.
    """
    n, edges = views[0].shape[0], [0, *accumulate(view.shape[1] for view in views)]
    classes = np.zeros(n, np.int64) if classes is None else np.ascontiguousarray(classes, np.int64)
    counts, members = np.bincount(classes, minlength=n_classes), np.zeros(n_classes, np.int64)
    members[classes] = np.arange(n)
    means, centred = np.empty((n_classes, edges[-1])), np.empty((n, edges[-1]), dtype)
    for view, (start, stop) in zip(views, pairwise(edges), strict=True):
        block = np.ascontiguousarray(dense_block(view, dtype))
        origins, rests = block[members], np.zeros((n_classes, stop - start))
        moments_kernel.center_by_class(
            block, classes, counts, origins, rests, centred[:, start:stop]
        )
        means[:, start:stop] = origins + rests
    means[counts == 0] = 0
    return counts, means, centred


def column_variances(rows: np.ndarray) -> NDArray[np.float64]:
    if rows.shape[1] > NARROW:
        return rows.var(axis=0, dtype=np.float64)
    return Moments.from_rows(rows).scatter.diagonal() / len(rows)  # NumPy would loop over the rows


def centered_copy(views: Sequence[Any], *classes: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the means and rows of `center` in float64, and each column's sum of squares.

    They stand in for `Moments` where there are more features than rows.
    """
    size = 32 * sum(view.size for view in views)
    check_fits_memory(size, "the centred rows", "reduce the features first, with PCA")
    with np.errstate(all="ignore"):
        _, means, rows = center(views, np.float64, *classes)
        squares = np.einsum("ij,ij->j", rows, rows)
    check_squares(squares.max())
    return means, rows, squares


def check_scatter_fits(d: int) -> None:
    what = f"the covariance of {d:,} features"
    check_fits_memory(
        SCATTER_COPIES * 8 * d * d, what, "reduce them first, with TruncatedSVD or PCA"
    )


def squares_of(mean: np.ndarray, count: int) -> float:
    """Return what the mean adds to a sum of squares, which may be infinite."""
    with np.errstate(over="ignore"):
        return float(count * (mean @ mean))


def is_in_range(squares: float) -> bool:
    """Say whether float32 products of about this size are safe from underflow and overflow."""
    return 1e-15 < squares < 1e25


def check_squares(total: float) -> None:
    if not total < 1e300:
        raise ValueError("the input holds NaN, infinity, or values too large to square")
