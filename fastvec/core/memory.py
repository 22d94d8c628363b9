"""Matrices laid out for the kernels."""

import math
import mmap
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

CACHE_LINE = 64
LINE_FLOATS = CACHE_LINE // 4
# Where cgroups 2 and 1 keep the memory that a container may use.
LIMIT_FILES = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]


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
    return aligned_zeros((n_rows, -(-dim // line) * line), dtype)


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


@cache
def installed_memory() -> int:
    """Return the machine's memory, or a container's share of it."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in LIMIT_FILES:
        with suppress(OSError, ValueError), open(path) as file:  # it is missing, or says "max"
            sizes.append(int(file.read()))
    return min(sizes)


def check_fits(n_bytes: int, what: str, remedy: str) -> None:
    """Refuse work that needs more than the machine's memory, before the system has to kill it."""
    if n_bytes > (installed := installed_memory()):
        raise MemoryError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB, and this machine has "
            f"{installed / 1e9:,.1f} GB; {remedy}"
        )
