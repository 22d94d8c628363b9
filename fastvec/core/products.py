"""Products with a caller's matrix, dense or sparse, taken in blocks so that it is never copied."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from fastvec._native import thin
from fastvec.core.memory import CACHE_LINE, check_fits, padded_rows, row_blocks
from fastvec.core.sparse import SparseRows
from fastvec.core.threads import blas_for, blas_threads, run_threads

FloatType = type[np.floating[Any]]
Job = TypeVar("Job")
Result = TypeVar("Result")

CACHED = 1 << 17  # elements of a block that stays in a core's own cache
LARGEST_BLOCK = 1 << 22
THIN_BYTES = 256  # of a factor's rows; up to that, our kernel is faster than BLAS


def float_type(data: Any) -> FloatType:
    """Return the type of results: float32 for float32 data, and float64 for any other."""
    return np.float32 if data.dtype == np.float32 else np.float64


def run_products(
    work: Callable[[Job], Result], jobs: Sequence[Job], n_threads: int
) -> list[Result]:
    """`run_threads` for jobs that call BLAS."""
    with blas_threads(1):
        return run_threads(work, jobs, n_threads)


def dense_block(block: Any, dtype: DTypeLike, mean: np.ndarray | None = None) -> np.ndarray:
    """Return some rows, less `mean`, as an array that may be a view if there is no mean."""
    block = block.toarray() if scipy.sparse.issparse(block) else block
    if mean is None:
        return np.asarray(block, dtype)
    return np.subtract(block, mean.astype(dtype, copy=False), dtype=dtype)


def padded(matrix: np.ndarray) -> np.ndarray:
    """Return the matrix, or a copy, with contiguous rows that fill whole cache lines."""
    if matrix.flags.c_contiguous and matrix.shape[1] * matrix.itemsize % CACHE_LINE == 0:
        return matrix
    copy = padded_rows(len(matrix), matrix.shape[1], matrix.dtype)
    copy[:, : matrix.shape[1]] = matrix
    return copy


def add_thin(
    large: np.ndarray, factor: np.ndarray, result: np.ndarray, mean: np.ndarray | None = None
) -> None:
    """Add `(large - mean) @ factor` to `result`, for a `padded` factor of a few columns."""
    thin.add_product(large, np.empty(0, result.dtype) if mean is None else mean, factor, result)


def empty_result(n_rows: int, n_columns: int, dtype: DTypeLike) -> np.ndarray:
    size = n_rows * n_columns * np.dtype(dtype).itemsize
    check_fits(size, f"a result of {n_rows:,} x {n_columns:,}", "pass fewer rows at a time")
    return np.empty((n_rows, n_columns), dtype)


def project(
    data: Any,
    matrix: np.ndarray,
    n_threads: int,
    mean: np.ndarray | None = None,
    *,
    finish: Callable[[np.ndarray], object] | None = None,
    dtype: DTypeLike | None = None,
) -> np.ndarray:
    """Return `(data - mean) @ matrix`. `finish` may change each block of the result in place.

    Dense rows are centred before the product, so that data far from the origin keeps its digits.
    """
    dtype = dtype or float_type(data)
    (n, d), k = data.shape, matrix.shape[1]
    if scipy.sparse.issparse(data):
        return _project_sparse(data, np.ascontiguousarray(matrix, dtype), n_threads, mean, finish)
    result, matrix = empty_result(n, k, dtype), matrix.astype(dtype, copy=False)
    is_thin = k * result.itemsize <= THIN_BYTES
    if is_thin:
        matrix, size = padded(matrix), 4 * CACHED
    else:  # BLAS copies the matrix for each call, which takes more rows to repay as it grows
        size = min(max(CACHED, 2 * k * max(d, k)), LARGEST_BLOCK)
    mean = None if mean is None else np.ascontiguousarray(mean, dtype)

    def work(rows: slice) -> None:
        if is_thin:
            result[rows] = 0
            add_thin(dense_block(data[rows], dtype), matrix, result[rows], mean)
        else:
            np.matmul(dense_block(data[rows], dtype, mean), matrix, out=result[rows])
        if finish:
            finish(result[rows])

    blocks = row_blocks(n, max(d, k), max(size, 48 * max(d, k)))
    with blas_for(2 * n * d * k if len(blocks) == 1 else 0, n_threads):
        run_threads(work, blocks, n_threads)
    return result


def _project_sparse(
    data: Any, matrix: np.ndarray, n_threads: int, mean: np.ndarray | None, finish: Any
) -> np.ndarray:
    rows = SparseRows.from_scipy(data, matrix.dtype, canonical=False)
    if mean is not None:
        rows, mean = rows.centred(mean)
    result = empty_result(data.shape[0], matrix.shape[1], matrix.dtype)
    rows.multiply(matrix, n_threads, out=result)
    if mean is not None:
        with blas_threads(1):
            result -= mean.astype(matrix.dtype, copy=False) @ matrix
    if finish:
        run_threads(lambda part: finish(result[part]), row_blocks(*result.shape), n_threads)
    return result
