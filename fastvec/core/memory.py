"""Matrices laid out for the kernels."""

import math
import mmap
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastvec.core.resources import installed_memory

CACHE_LINE = 64
CACHE_LINE_FLOATS = CACHE_LINE // 4


def ceil_div(dividend: int, divisor: int) -> int:
    """Divide integers, rounding up."""
    return (dividend + divisor - 1) // divisor


def aligned_zeros(shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return zeros that start on a cache line. NumPy asks for huge pages when they are many."""
    size = math.prod(shape if isinstance(shape, tuple) else [shape]) * np.dtype(dtype).itemsize
    block = np.zeros(size + 2 * CACHE_LINE, np.uint8)
    start = -block.ctypes.data % CACHE_LINE
    return block[start : start + size].view(dtype).reshape(shape)


def realigned(value: Any) -> Any:
    """Return an array, or containers of them, with a copy of any that is misaligned.

    Dask leaves an array wherever it falls in a message, which need not be a multiple of its type.
    """
    if isinstance(value, np.ndarray):
        return value if value.flags.aligned else value.copy("K")
    if type(value) in (list, tuple) and value and not isinstance(value[0], str | int):
        return type(value)(map(realigned, value))
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*map(realigned, value))
    if type(value) is dict and any(isinstance(x, np.ndarray) for x in value.values()):
        return {key: realigned(item) for key, item in value.items()}
    return value


def is_mapped(array: Any) -> bool:
    """Say whether an array's values lie in a mapped file."""
    while isinstance(array, np.ndarray | memoryview):
        array = array.obj if isinstance(array, memoryview) else array.base
    return isinstance(array, mmap.mmap)


def rebuilt(make: Callable[..., Any], *parts: Any) -> Any:
    """For `__reduce__`: call `make` with parts that the kernels can read."""
    return make(*map(realigned, parts))


def padded_rows(n_rows: int, dim: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Return zero rows of at least `dim` floats, each filling whole cache lines."""
    line = CACHE_LINE // np.dtype(dtype).itemsize
    return aligned_zeros((n_rows, ceil_div(dim, line) * line), dtype)


def unpad(padded: np.ndarray, dim: int) -> np.ndarray:
    """Return the first `dim` columns as a contiguous matrix, overwriting `padded` to hold it."""
    matrix = padded.reshape(-1)[: len(padded) * dim].reshape(-1, dim)
    for rows in row_blocks(*padded.shape):
        matrix[rows] = padded[rows, :dim]
    return matrix


def row_blocks(n_rows: int, n_columns: int, block_size: int = 1 << 18) -> list[slice]:
    """Cut a matrix into runs of rows with about `block_size` elements each."""
    step = max(1, block_size // max(1, n_columns))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def check_fits_memory(n_bytes: int, what: str, remedy: str) -> None:
    """Refuse work that needs more than the machine's memory, before the system has to kill it."""
    if n_bytes > (installed := installed_memory()):
        raise MemoryError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB, and this process may use "
            f"{installed / 1e9:,.1f} GB; {remedy}"
        )
