"""Counts, means and scatter of rows, summed in blocks: all that PCA, LDA and CCA need of data.

A scatter matrix is a covariance matrix that has not been divided by the number of rows.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastvec._native.linalg import moments as moments_kernel
from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.threads import blas_threads, map_threads
from fastvec.linalg.matmul import dense_block, result_dtype, threads_for
from fastvec.linalg.sparse import DenseOrCsr, SciPyCsr, SparseRows

BLOCK_VALUES = 5 << 18  # over the 4 MiB from which NumPy asks for huge pages
MIN_BLOCK_ROWS = 2048  # With fewer, adding up the blocks' scatters takes much of the time.
MAX_BLOCK_ROWS = 16_384  # With more, float32 sums lose too many digits.
MAX_NARROW = int(moments_kernel.MAX_NARROW)  # columns that our own kernel sums, in float64
MAX_PARALLEL_COLUMNS = 2048  # With more, a scatter for each thread takes too much memory.
MAX_SPARSE_DENSITY = 0.03  # Up to this share of entries, a sparse product beats a dense one.
SCATTER_COPIES = 4  # in memory at once, while one is summed or factorised


@dataclass(frozen=True, eq=False)
class Moments:
    """A summary of rows in one or more classes. `a + b` summarises the rows of both.

    Attributes:
        counts: the number of rows in each class.
        means: a row for each class, of zeros if the class is empty.
        scatter: the sum of `outer(x - m, x - m)` over all rows `x`, with `m` the mean of its class.
    """

    counts: NDArray[np.int64]
    means: NDArray[np.float64]
    scatter: np.ndarray

    @classmethod
    def from_rows(
        cls,
        *views: DenseOrCsr,
        classes: np.ndarray | None = None,
        n_classes: int = 1,
        dtype: DTypeLike = np.float64,
        n_threads: int = 1,
    ) -> Moments:
        """Sum the rows of matrices that stand side by side, making one block dense at a time.

        `classes` holds each row's class, from 0. Products within a block are taken in `dtype`
        or better, and everything else in float64.
        """
        n = views[0].shape[0]
        d = sum(view.shape[1] for view in views)
        check_scatter_fits(d)
        if n == 0:
            return cls(np.zeros(n_classes, np.int64), np.zeros((n_classes, d)), np.zeros((d, d)))
        is_narrow = d <= MAX_NARROW and classes is None

        def sum_block(_: None, rows: slice) -> Moments:
            blocks = [view[rows] for view in views]
            if is_narrow:
                return cls._from_narrow_block(blocks)
            block_classes = None if classes is None else classes[rows]
            return cls._from_block(blocks, dtype, block_classes, n_classes)

        if is_narrow:
            jobs = row_blocks(n, d, BLOCK_VALUES)
        else:
            jobs = row_blocks(n, 1, min(max(BLOCK_VALUES // d, MIN_BLOCK_ROWS), MAX_BLOCK_ROWS))
        is_wide = d > MAX_PARALLEL_COLUMNS
        n_workers = 1 if is_wide else threads_for(n * d, n_threads)
        with (
            blas_threads(n_threads if is_wide else 1),
            map_threads(sum_block, jobs, [None] * n_workers) as parts,
        ):
            return cls.sum(parts)

    @classmethod
    def from_sparse(cls, matrix: SciPyCsr, n_threads: int = 1) -> Moments:
        """Sum CSR rows of one class in float64, by a sparse product if they have few entries.

        The mean is subtracted after that product, which costs digits only in a column that most
        rows store. Such columns are centred first.
        """
        n, d = matrix.shape
        if matrix.nnz > MAX_SPARSE_DENSITY * n * d:
            return cls.from_rows(matrix, n_threads=n_threads)
        check_scatter_fits(d)
        rows = SparseRows.from_scipy(matrix, np.float64).to_scipy()
        is_common = np.bincount(rows.indices, minlength=d) > n / 2
        with np.errstate(all="ignore"):
            mean = rows.sum(axis=0) / n
            scatter = (rows.T @ rows).toarray()
            scatter -= n * np.outer(mean, mean)
            if is_common.any():
                _, common_means, common = center_rows([rows[:, is_common]], np.float64)
                mean[is_common] = common_means[0]
                products = rows.T @ common - np.outer(mean, common.sum(axis=0))
                products[is_common] = common.T @ common
                scatter[:, is_common] = products
                scatter[is_common] = products.T
        check_sum_of_squares(scatter.diagonal().max())
        return cls(np.array([n]), mean[None], scatter)

    @classmethod
    def _from_narrow_block(cls, views: list[DenseOrCsr]) -> Moments:
        """Sum a block of one class and at most `MAX_NARROW` columns, with our own kernel."""
        parts = [dense_block(view, result_dtype(view)) for view in views]
        block = parts[0] if len(parts) == 1 else np.hstack(parts)
        n, d = block.shape
        means = np.empty((1, d))
        scatter = np.empty((d, d))
        moments_kernel.narrow_scatter(block, means[0], scatter)
        check_sum_of_squares(scatter.diagonal().max())
        return cls(np.array([n]), means, scatter)

    @classmethod
    def _from_block(
        cls, views: list[DenseOrCsr], dtype: DTypeLike, classes: np.ndarray | None, n_classes: int
    ) -> Moments:
        """Sum a block with BLAS, and again in float64 if its squares leave float32's range."""
        with np.errstate(all="ignore"):
            counts, means, centered = center_rows(views, dtype, classes, n_classes)
            scatter = centered.T @ centered
        largest = float(scatter.diagonal().max())
        if scatter.dtype == np.float32 and not is_in_float32_range(largest):
            return cls._from_block(views, np.float64, classes, n_classes)
        check_sum_of_squares(largest)
        return cls(counts, means, scatter)

    @classmethod
    def sum(cls, parts: Iterable[Moments]) -> Moments:
        """Merge one part or more (Chan, Golub and LeVeque 1983), and leave them unchanged."""
        parts = iter(parts)
        first = next(parts)
        counts = first.counts.copy()
        means = first.means.copy()
        scatter = first.scatter.astype(np.float64)
        # Each merge adds the outer product of the weighted gap between two means. The gaps wait
        # here, so that one matrix product adds many of them.
        pending_gaps: list[np.ndarray] = []

        def add_pending_gaps() -> None:
            if pending_gaps:
                gaps = np.concatenate(pending_gaps)
                scatter[:] += gaps.T @ gaps
                pending_gaps.clear()

        for part in parts:
            if part.means.shape != means.shape:
                raise ValueError(f"cannot merge means of {means.shape} and {part.means.shape}")
            present = np.flatnonzero(part.counts)
            share = part.counts[present] / (counts + part.counts)[present]
            gap = part.means[present] - means[present]
            pending_gaps.append(gap * np.sqrt(counts[present] * share)[:, None])
            means[present] += gap * share[:, None]
            counts += part.counts
            scatter += part.scatter
            if sum(map(len, pending_gaps)) > MIN_BLOCK_ROWS:
                add_pending_gaps()
        add_pending_gaps()
        return cls(counts, means, scatter)

    def __add__(self, other: Moments) -> Moments:
        return Moments.sum([self, other])

    @property
    def count(self) -> int:
        """The number of rows in all classes."""
        return int(self.counts.sum())

    @property
    def mean(self) -> NDArray[np.float64]:
        """The mean of the rows of all classes."""
        return (self.counts / self.count) @ self.means


def center_rows(
    views: Sequence[DenseOrCsr],
    dtype: DTypeLike,
    classes: np.ndarray | None = None,
    n_classes: int = 1,
) -> tuple[NDArray[np.int64], NDArray[np.float64], np.ndarray]:
    """Return the classes' counts and means, and the views side by side less those means.

    One row of each class is subtracted first. That keeps the digits of data far from the origin,
    and makes a constant column exactly zero.
    """
    n = views[0].shape[0]
    edges = [0, *accumulate(view.shape[1] for view in views)]
    classes = np.zeros(n, np.int64) if classes is None else np.ascontiguousarray(classes, np.int64)
    counts = np.bincount(classes, minlength=n_classes)
    origin_rows = np.zeros(n_classes, np.int64)
    origin_rows[classes] = np.arange(n)
    means = np.empty((n_classes, edges[-1]))
    centered = np.empty((n, edges[-1]), dtype)
    for view, (start, stop) in zip(views, pairwise(edges), strict=True):
        block = np.ascontiguousarray(dense_block(view, dtype))
        origins = block[origin_rows]
        offsets = np.zeros(origins.shape)
        target = centered[:, start:stop]
        moments_kernel.center_by_class(block, classes, counts, origins, offsets, target)
        means[:, start:stop] = origins + offsets
    means[counts == 0] = 0
    return counts, means, centered


class CenteredRows(NamedTuple):
    """Dense float64 rows less the means of their classes.

    They stand in for `Moments` where there are more features than rows.
    """

    means: NDArray[np.float64]  # a row for each class
    rows: NDArray[np.float64]
    column_scatter: NDArray[np.float64]  # the sum of squares of each column of `rows`

    @classmethod
    def from_rows(
        cls, data: np.ndarray, classes: np.ndarray | None = None, n_classes: int = 1
    ) -> CenteredRows:
        check_fits_memory(32 * data.size, "the centred rows", "reduce the features first, with PCA")
        with np.errstate(all="ignore"):
            _, means, rows = center_rows([data], np.float64, classes, n_classes)
            column_scatter = np.einsum("ij,ij->j", rows, rows)
        check_sum_of_squares(column_scatter.max())
        return cls(means, rows, column_scatter)


def column_variances(rows: np.ndarray) -> NDArray[np.float64]:
    if rows.shape[1] > MAX_NARROW:
        return rows.var(axis=0, dtype=np.float64)
    # NumPy is slow on many short rows.
    return Moments.from_rows(rows).scatter.diagonal() / len(rows)


def check_scatter_fits(n_features: int) -> None:
    """Raise `MemoryError` if there is no room to work on a scatter matrix of this size."""
    check_fits_memory(
        SCATTER_COPIES * 8 * n_features**2,
        f"the covariance of {n_features:,} features",
        "reduce them first, with TruncatedSVD or PCA",
    )


def mean_sum_of_squares(mean: np.ndarray, count: int) -> float:
    """Return what the mean adds to the sum of squares of `count` rows. It may be infinite."""
    with np.errstate(over="ignore"):
        return float(count * (mean @ mean))


def is_in_float32_range(sum_of_squares: float) -> bool:
    """Return whether float32 products of about this size are safe from underflow and overflow."""
    return 1e-15 < sum_of_squares < 1e25


def check_sum_of_squares(total: float) -> None:
    """Refuse data whose sum of squares is NaN, or close to overflowing float64."""
    if not total < 1e300:
        raise ValueError("the input holds NaN, infinity, or values too large to square")
