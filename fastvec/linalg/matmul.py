"""Products with a caller's matrix, dense or sparse, taken in blocks so that it is never copied."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from fastvec._native.linalg import skinny_gemm
from fastvec.core.memory import CACHE_LINE, check_fits_memory, padded_rows, row_blocks
from fastvec.core.threads import blas_threads, blas_threads_for, run_threads
from fastvec.linalg.sparse import SparseRows

FloatType = type[np.floating[Any]]
Job = TypeVar("Job")
Result = TypeVar("Result")

CACHED = 1 << 17  # elements of a block that stays in a core's own cache
LARGEST_BLOCK = 1 << 22
THIN_BYTES = 256  # of a factor's rows; up to that, our kernel is faster than BLAS
SHALLOW = 32  # a factor's rows; likewise
TINY_PRODUCT = 1 << 18  # multiplications; OpenBLAS does as many on the calling thread
TINY_ROWS = 1024  # NumPy is slow to centre many short rows
THREAD_VALUES = 1 << 20  # to read or write; fewer take less time than starting a thread
PRODUCTS_PER_VALUE = 16  # multiplications that take as long as reading a value


def result_dtype(data: Any) -> FloatType:
    """Return the type of results: float32 for float32 data, and float64 for any other."""
    return np.float32 if data.dtype == np.float32 else np.float64


def threads_for(n_values: int, n_threads: int) -> int:
    """Return how many of the threads a pass over so many values repays.

    Callers cut their jobs without regard to it, so that it never changes a result.
    """
    return max(1, min(n_threads, n_values // THREAD_VALUES))


def run_blas_jobs(
    work: Callable[[Job], Result], jobs: Sequence[Job], n_threads: int
) -> list[Result]:
    """`run_threads` for jobs that call BLAS."""
    with blas_threads(1):
        return run_threads(work, jobs, n_threads)


def dense_block(block: Any, dtype: DTypeLike, mean: np.ndarray | None = None) -> np.ndarray:
    """Return some rows, less `mean`, as an array that may be a view if there is no mean."""
    block = block if isinstance(block, np.ndarray) else block.toarray()
    if mean is None:
        return np.asarray(block, dtype)
    return np.subtract(block, mean.astype(dtype, copy=False), dtype=dtype)


def with_padded_rows(matrix: np.ndarray) -> np.ndarray:
    """Return the matrix, or a copy, with contiguous rows that fill whole cache lines."""
    if matrix.flags.c_contiguous and matrix.shape[1] * matrix.itemsize % CACHE_LINE == 0:
        return matrix
    copy = padded_rows(len(matrix), matrix.shape[1], matrix.dtype)
    copy[:, : matrix.shape[1]] = matrix
    return copy


def add_skinny_product(large: np.ndarray, factor: np.ndarray, result: np.ndarray) -> None:
    """Add `large @ factor` to `result`, for a `with_padded_rows` factor of a few columns."""
    skinny_gemm.add_product(large, None, factor, result)


def empty_result(n_rows: int, n_columns: int, dtype: DTypeLike) -> np.ndarray:
    size = n_rows * n_columns * np.dtype(dtype).itemsize
    check_fits_memory(size, f"a result of {n_rows:,} x {n_columns:,}", "pass fewer rows at a time")
    return np.empty((n_rows, n_columns), dtype)


def project(
    data: Any,
    matrix: np.ndarray,
    n_threads: int,
    mean: np.ndarray | None = None,
    *,
    offset: np.ndarray | None = None,
    finish: Callable[[np.ndarray], object] | None = None,
    dtype: DTypeLike | None = None,
) -> np.ndarray:
    """Return `(data - mean) @ matrix + offset`. `finish` may change each block of it in place.

    Dense rows are centred before the product, so that data far from the origin keeps its digits.
    """
    dtype = dtype or result_dtype(data)
    (n, d), k, matrix = data.shape, matrix.shape[1], matrix.astype(dtype, copy=False)
    offset = None if offset is None else np.ascontiguousarray(offset, dtype)
    if not isinstance(data, np.ndarray):
        return _project_sparse(data, np.ascontiguousarray(matrix), n_threads, mean, offset, finish)
    result = empty_result(n, k, dtype)
    if n <= TINY_ROWS and n * d * k <= TINY_PRODUCT:
        _blas_product(data, mean, matrix, result, offset)
        if finish:
            finish(result)
        return result
    if is_thin := k * result.itemsize <= THIN_BYTES or (d <= SHALLOW and d * k <= CACHED // 2):
        product, matrix, size = _thin_product, with_padded_rows(matrix), 4 * CACHED
        offset = np.zeros(k, dtype) if offset is None else offset
    else:  # BLAS copies the matrix for each call, which takes more rows to repay as it grows
        product, size = _blas_product, min(max(CACHED, 2 * k * max(d, k)), LARGEST_BLOCK)
    mean = None if mean is None else np.ascontiguousarray(mean, dtype)

    def work(rows: slice) -> None:
        product(data[rows], mean, matrix, result[rows], offset)
        if finish:
            finish(result[rows])

    blocks = row_blocks(n, max(d, k), max(size, 48 * max(d, k)))
    n_values = n * (d + k + d * k // PRODUCTS_PER_VALUE)
    with (
        nullcontext()
        if is_thin
        else blas_threads_for(2 * n * d * k * (len(blocks) == 1), n_threads)
    ):
        run_threads(work, blocks, threads_for(n_values, n_threads))
    return result


def expand(scores: Any, components: np.ndarray, n_threads: int) -> np.ndarray:
    """Return `scores @ components`, where the work is little more than writing the result.

    That is over so soon that BLAS's waiting threads beat ours, which must first start.
    """
    (n, k), d, dtype = scores.shape, components.shape[1], result_dtype(scores)
    if n * d < THREAD_VALUES or not isinstance(scores, np.ndarray):
        return project(scores, components, n_threads)
    result, components = empty_result(n, d, dtype), components.astype(dtype, copy=False)
    with blas_threads(n_threads):
        for rows in row_blocks(n, max(k, d), 4 * LARGEST_BLOCK):  # for Ctrl-C
            _blas_product(scores[rows], None, components, result[rows], None)
    return result


def _thin_product(rows: Any, mean: Any, matrix: np.ndarray, result: Any, offset: Any) -> None:
    skinny_gemm.add_product(dense_block(rows, result.dtype), mean, matrix, result, offset)


def _blas_product(rows: Any, mean: Any, matrix: np.ndarray, result: Any, offset: Any) -> None:
    np.matmul(dense_block(rows, result.dtype, mean), matrix, out=result)
    if offset is not None:
        result += offset


def _project_sparse(
    data: Any, matrix: np.ndarray, n_threads: int, mean: Any, offset: Any, finish: Any
) -> np.ndarray:
    rows = SparseRows.from_scipy(data, matrix.dtype, canonical=False)
    if mean is not None:
        rows, mean = rows.centred(mean)
    result = empty_result(data.shape[0], matrix.shape[1], matrix.dtype)
    rows.multiply(matrix, n_threads, out=result)
    if mean is not None:
        with blas_threads(1):
            result -= mean.astype(matrix.dtype, copy=False) @ matrix
    if offset is not None:
        result += offset
    if finish:
        run_threads(lambda part: finish(result[part]), row_blocks(*result.shape), n_threads)
    return result
