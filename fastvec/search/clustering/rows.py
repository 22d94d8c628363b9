"""Brings a caller's matrix into the form that k-means reads, and measures it against centres."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastvec._native.kmeans.dense import MAX_DIM, squared_distances
from fastvec.core.memory import row_blocks
from fastvec.core.threads import run_threads
from fastvec.linalg.matmul import empty_result, run_blas_jobs, threads_for
from fastvec.linalg.sparse import DenseOrCsr, SparseRows
from fastvec.search.clustering.dense import DensePoints, rough_median, scale_for
from fastvec.search.clustering.protocols import Points
from fastvec.search.clustering.sparse import SparsePoints

MIN_DENSITY = 0.3  # A sparse matrix this full is faster, and no larger, when it is filled in.
MAX_DIRECT_ROWS = 4  # For more rows, it pays to prepare the centres.
SAFE_SQUARES = 1e-280, 1e280  # Within these, a squared distance needs no scaling.


def prepare_rows(X: DenseOrCsr, to_unit_length: bool, n_threads: int) -> DenseOrCsr:
    """Return dense rows as contiguous floats that lose no value, and CSR as it is.

    With `to_unit_length`, every row must be finite, and is scaled to that length unless it is zero.
    """
    if not isinstance(X, np.ndarray):
        if not to_unit_length:
            return X
        rows = SparseRows.from_scipy(X, np.float64)
        return rows._replace(values=_unit_values(rows)).to_scipy()
    is_single = X.dtype == np.float32 or (X.itemsize <= 2 and not to_unit_length)
    dtype = np.float32 if is_single else np.float64
    if X.dtype == dtype and X.flags.c_contiguous and not to_unit_length:
        return X
    result = empty_result(len(X), X.shape[1], dtype)

    def convert(block: slice) -> None:
        result[block] = X[block]
        if to_unit_length:
            _scale_to_unit_length(result[block])

    run_threads(convert, row_blocks(*X.shape), threads_for(X.size, n_threads))
    return result


def _scale_to_unit_length(rows: np.ndarray) -> None:
    limits = np.finfo(rows.dtype)
    with np.errstate(all="ignore"):
        squares = np.einsum("ij,ij->i", rows, rows)
        extreme = np.flatnonzero((squares < limits.tiny / limits.eps) | (squares == np.inf))
        if len(extreme):
            peaks = np.abs(rows[extreme]).max(axis=1, keepdims=True)
            rows[extreme] = scaled = rows[extreme] / np.where(peaks > 0, peaks, 1)
            squares[extreme] = np.einsum("ij,ij->i", scaled, scaled).clip(1)
        rows /= np.sqrt(squares)[:, None]


def _unit_values(rows: SparseRows) -> NDArray[np.float64]:
    """Return the values of sparse rows at unit length. The squares stay within range."""
    sizes = np.diff(rows.row_starts)
    with np.errstate(all="ignore"):
        means = rows._replace(values=np.abs(rows.values) / sizes.repeat(sizes)).row_sums()
        values = rows.values / np.where(means > 0, means, 1).repeat(sizes)
        return values / np.sqrt(rows._replace(values=values**2).row_sums().clip(1)).repeat(sizes)


def has_direction(unit_rows: DenseOrCsr) -> NDArray[np.bool_]:
    """Return which rows, of unit length or of zeros, are of the first kind."""
    if isinstance(unit_rows, np.ndarray):
        return np.einsum("ij,ij->i", unit_rows, unit_rows) != 0
    return np.asarray(abs(unit_rows).sum(axis=1)).ravel() != 0


def as_points(rows: DenseOrCsr, n_threads: int, centers: np.ndarray | None = None) -> Points:
    """Return the points of prepared rows, which will be compared with any given `centers`.

    Values that are not finite raise `FloatingPointError`.
    """
    n, dim = rows.shape
    is_dense = isinstance(rows, np.ndarray)
    if dim <= MAX_DIM and (is_dense or rows.nnz >= MIN_DENSITY * n * dim):
        dense = rows if is_dense else prepare_rows(rows.toarray(), False, n_threads)
        return DensePoints(dense, n_threads, centers)
    from scipy.sparse import csr_array

    return SparsePoints(csr_array(rows), n_threads, centers)


def nearest_directly(rows: DenseOrCsr, centers: np.ndarray) -> NDArray[np.int32] | None:
    """Return the nearest centres of a few prepared rows, from their differences in float64.

    Return None for rows that need `as_points`: too many, or any that is extreme or not finite.
    """
    if rows.shape[0] > MAX_DIRECT_ROWS:
        return None
    dense = np.ascontiguousarray(rows if isinstance(rows, np.ndarray) else rows.toarray(), float)
    centers = prepare_rows(centers, False, 1)
    squares = np.array([squared_distances(centers, row) for row in dense])
    is_safe = SAFE_SQUARES[0] <= squares.min() and squares.max() <= SAFE_SQUARES[1]
    return squares.argmin(axis=1).astype(np.int32) if is_safe else None


def distances(
    rows: DenseOrCsr, centers: np.ndarray, dtype: DTypeLike, n_threads: int
) -> np.ndarray:
    """Return the distance from each finite prepared row to each centre, from float64 products."""
    (n, dim), k = rows.shape, len(centers)
    result = empty_result(n, k, dtype)

    if isinstance(rows, np.ndarray):
        origin = rough_median(centers)
        ends = np.array([rows.min(), rows.max(), centers.min(), centers.max()], np.float64)
        scale = scale_for(float(np.abs(ends).max()))
        columns = (centers * np.float64(scale) - origin * scale).T
    else:
        points = SparsePoints(rows, n_threads, centers)
        scale = points.scale
        columns = points.as_columns(centers)
    center_squares = np.einsum("ij,ij->j", columns, columns)
    columns *= -2

    def measure(block: slice) -> None:
        if isinstance(rows, np.ndarray):
            shifted = np.multiply(rows[block], scale, dtype=np.float64)
            shifted -= origin * scale
            squares = np.einsum("ij,ij->i", shifted, shifted)
            products = shifted @ columns
        else:
            squares = points.squared_norms[block]
            products = points.multiply(block, columns)
        products += center_squares
        products += squares[:, None]
        np.sqrt(np.maximum(products, 0, out=products), out=products)
        with np.errstate(over="ignore"):
            np.divide(products, scale, out=result[block], casting="same_kind")
        if result[block].max() == np.inf:
            raise ValueError(f"the distances are too large for {result.dtype}; scale X down")

    row_size = k + (dim if isinstance(rows, np.ndarray) else rows.nnz // n)
    blocks = row_blocks(n, row_size, max(1 << 17, 128 * row_size))
    run_blas_jobs(measure, blocks, threads_for(4 * n * row_size, n_threads))
    return result
