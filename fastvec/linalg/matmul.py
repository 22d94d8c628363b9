"""Products with a caller's matrix, dense or sparse, taken in blocks so that it is never copied."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from fastvec._native.linalg import skinny_gemm
from fastvec.core.memory import CACHE_LINE, check_fits_memory, padded_rows, row_blocks
from fastvec.core.threads import blas_threads, blas_threads_for, run_threads
from fastvec.linalg.sparse import DenseOrCsr, SciPyCsr, SparseRows

FloatType = type[np.floating[Any]]
BlockFunction = Callable[[np.ndarray], object]  # changes a block of a result in place
Job = TypeVar("Job")
Result = TypeVar("Result")

CACHE_VALUES = 1 << 17  # in a block that stays in a core's own cache
MAX_BLOCK_VALUES = 1 << 22
MIN_BLOCK_ROWS = 48
# The skinny kernel is faster than BLAS for a factor with rows this short, or with this few rows.
MAX_SKINNY_BYTES = 256
MAX_SHALLOW_ROWS = 32
# A product within both limits is one NumPy call, which keeps single predictions fast.
TINY_PRODUCT = 1 << 18  # multiplications; OpenBLAS does this many on the calling thread
TINY_ROWS = 1024  # NumPy is slow to centre more short rows than this
THREAD_VALUES = 1 << 20  # to read or write; fewer take less time than starting a thread
PRODUCTS_PER_VALUE = 16  # multiplications that take as long as reading a value


def result_dtype(data: DenseOrCsr) -> FloatType:
    """Return the type of results: float32 for float32 data, and float64 for any other."""
    return np.float32 if data.dtype == np.float32 else np.float64


def threads_for(n_values: int, n_threads: int) -> int:
    """Return how many of `n_threads` are worth starting for a pass over `n_values`.

    Callers cut their jobs without regard to this number, so that it never changes a result.
    """
    return max(1, min(n_threads, n_values // THREAD_VALUES))


def run_blas_jobs(
    work: Callable[[Job], Result], jobs: Sequence[Job], n_threads: int
) -> list[Result]:
    """Return `work(job)` for each job, on our threads, with BLAS held to one thread in each."""
    with blas_threads(1):
        return run_threads(work, jobs, n_threads)


def dense_block(block: DenseOrCsr, dtype: DTypeLike, mean: np.ndarray | None = None) -> np.ndarray:
    """Return `block - mean` as a dense array. Without a mean, the result may be a view."""
    block = block if isinstance(block, np.ndarray) else block.toarray()
    if mean is None:
        return np.asarray(block, dtype)
    return np.subtract(block, mean.astype(dtype, copy=False), dtype=dtype)


def with_padded_rows(matrix: np.ndarray) -> np.ndarray:
    """Return the matrix, or a copy with columns of zeros, whose rows fill whole cache lines."""
    if matrix.flags.c_contiguous and matrix.shape[1] * matrix.itemsize % CACHE_LINE == 0:
        return matrix
    copy = padded_rows(len(matrix), matrix.shape[1], matrix.dtype)
    copy[:, : matrix.shape[1]] = matrix
    return copy


def add_skinny_product(large: np.ndarray, factor: np.ndarray, result: np.ndarray) -> None:
    """Add `large @ factor` to `result`, for a `with_padded_rows` factor of a few columns."""
    skinny_gemm.add_product(large, None, factor, result)


def empty_result(n_rows: int, n_columns: int, dtype: DTypeLike) -> np.ndarray:
    """Allocate a matrix, or raise a clear `MemoryError` if it cannot fit."""
    size = n_rows * n_columns * np.dtype(dtype).itemsize
    check_fits_memory(size, f"a result of {n_rows:,} x {n_columns:,}", "pass fewer rows at a time")
    return np.empty((n_rows, n_columns), dtype)


def project(
    data: DenseOrCsr,
    matrix: np.ndarray,
    n_threads: int,
    mean: np.ndarray | None = None,
    *,
    offset: np.ndarray | None = None,
    finish: BlockFunction | None = None,
    dtype: DTypeLike | None = None,
) -> np.ndarray:
    """Return `(data - mean) @ matrix + offset`, by default in the `result_dtype` of the data.

    `finish` is called on each block of the result, and may change the block in place. Dense rows
    are centred before the product, so that data far from the origin keeps its digits.
    """
    dtype = dtype or result_dtype(data)
    n, d = data.shape
    k = matrix.shape[1]
    matrix = matrix.astype(dtype, copy=False)
    offset = None if offset is None else np.ascontiguousarray(offset, dtype)
    if not isinstance(data, np.ndarray):
        return _project_sparse(data, matrix, n_threads, mean, offset=offset, finish=finish)
    result = empty_result(n, k, dtype)
    if n <= TINY_ROWS and n * d * k <= TINY_PRODUCT:
        _blas_product(data, mean, matrix, result, offset)
        if finish:
            finish(result)
        return result

    is_shallow = d <= MAX_SHALLOW_ROWS and d * k <= CACHE_VALUES // 2
    is_skinny = k * result.itemsize <= MAX_SKINNY_BYTES or is_shallow
    width = max(d, k)
    if is_skinny:
        product = _skinny_product
        matrix = with_padded_rows(matrix)
        offset = np.zeros(k, dtype) if offset is None else offset
        block_values = 4 * CACHE_VALUES
    else:
        product = _blas_product
        # BLAS copies the matrix in each call, so a larger matrix needs larger blocks of rows.
        block_values = min(max(CACHE_VALUES, 2 * k * width), MAX_BLOCK_VALUES)
    mean = None if mean is None else np.ascontiguousarray(mean, dtype)

    def project_block(rows: slice) -> None:
        product(data[rows], mean, matrix, result[rows], offset)
        if finish:
            finish(result[rows])

    blocks = row_blocks(n, width, max(block_values, MIN_BLOCK_ROWS * width))
    blas_limit: AbstractContextManager[None] = nullcontext()
    if not is_skinny:  # BLAS gets the threads only if there is a single block.
        blas_limit = blas_threads_for(2 * n * d * k if len(blocks) == 1 else 0, n_threads)
    n_values = n * (d + k + d * k // PRODUCTS_PER_VALUE)
    with blas_limit:
        run_threads(project_block, blocks, threads_for(n_values, n_threads))
    return result


def reconstruct(scores: DenseOrCsr, components: np.ndarray, n_threads: int) -> np.ndarray:
    """Return `scores @ components`, for a result that is much wider than the scores.

    The work is little more than writing the result. It ends so soon that BLAS's threads, which are
    already waiting, beat those of `project`, which must first start.
    """
    n, k = scores.shape
    d = components.shape[1]
    if n * d < THREAD_VALUES or not isinstance(scores, np.ndarray):
        return project(scores, components, n_threads)
    result = empty_result(n, d, result_dtype(scores))
    components = components.astype(result.dtype, copy=False)
    with blas_threads(n_threads):
        # Ctrl-C can interrupt between blocks, but not within a call of BLAS.
        for rows in row_blocks(n, max(k, d), 4 * MAX_BLOCK_VALUES):
            _blas_product(scores[rows], None, components, result[rows], None)
    return result


def _skinny_product(
    rows: np.ndarray,
    mean: np.ndarray | None,
    matrix: np.ndarray,
    result: np.ndarray,
    offset: np.ndarray | None,
) -> None:
    """Do what `_blas_product` does with our kernel, which needs a padded matrix and an offset."""
    skinny_gemm.add_product(dense_block(rows, result.dtype), mean, matrix, result, offset)


def _blas_product(
    rows: np.ndarray,
    mean: np.ndarray | None,
    matrix: np.ndarray,
    result: np.ndarray,
    offset: np.ndarray | None,
) -> None:
    """Set `result` to `(rows - mean) @ matrix + offset`."""
    np.matmul(dense_block(rows, result.dtype, mean), matrix, out=result)
    if offset is not None:
        result += offset


def _project_sparse(
    data: SciPyCsr,
    matrix: np.ndarray,
    n_threads: int,
    mean: np.ndarray | None,
    *,
    offset: np.ndarray | None,
    finish: BlockFunction | None,
) -> np.ndarray:
    """Do what `project` does for sparse rows, with `mean @ matrix` subtracted after the product."""
    matrix = np.ascontiguousarray(matrix)
    rows = SparseRows.from_scipy(data, matrix.dtype, canonical=False)
    if mean is not None:
        rows, mean = rows.center_full_columns(mean)
    result = empty_result(data.shape[0], matrix.shape[1], matrix.dtype)
    rows.multiply(matrix, n_threads, out=result)
    if mean is not None:
        with blas_threads(1):
            result -= mean.astype(matrix.dtype, copy=False) @ matrix
    if offset is not None:
        result += offset
    if finish:
        run_threads(lambda block: finish(result[block]), row_blocks(*result.shape), n_threads)
    return result
