"""Copies the rows that a file holds, of any type and order, to float32."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.threads import count_threads, run_threads
from fastvec.core.underflow import underflow_error, underflows

BLOCK_VALUES = 1 << 20  # that a thread copies at a time


def copy_as_float32(
    matrix: np.ndarray,
    after_block: Callable[[slice, NDArray[np.float32]], None],
    rows: NDArray[np.int64] | None = None,
) -> NDArray[np.float32]:
    """Copy some of a matrix's rows, or all, on several threads. Too large values become infinite.

    `after_block` gets the place and the values of each block of the copy, while it is in the cache.
    """
    n_rows = len(matrix if rows is None else rows)
    dim = matrix.shape[1]
    check_fits_memory(4 * n_rows * dim, f"{n_rows:,} vectors", "pass limit= to fv.load")
    copy = np.empty((n_rows, dim), np.float32)

    def copy_block(block: slice) -> None:
        with np.errstate(over="ignore"):
            copy[block] = matrix[block if rows is None else rows[block]]
        after_block(block, copy[block])

    run_threads(copy_block, row_blocks(n_rows, dim, BLOCK_VALUES), count_threads(-1))
    if rows is None and underflows(matrix, copy):
        raise underflow_error("the matrix")
    return copy
