"""Memory for the kernels: aligned and padded arrays, blocks of rows, and a check of size."""

import math
import mmap
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from fastvec._old_pickles import moved_names
from fastvec.core.resources import installed_memory

T = TypeVar("T")

CACHE_LINE = 64  # bytes
CACHE_LINE_FLOATS = CACHE_LINE // 4
SCALAR_TYPES = frozenset([str, bytes, int, float, bool, type(None)])

if not TYPE_CHECKING:  # A type checker would accept any name from this module.
    __getattr__ = moved_names(__name__)


def ceil_div(dividend: int, divisor: int) -> int:
    """Divide integers, rounding up."""
    return (dividend + divisor - 1) // divisor


def aligned_zeros(shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return zeros that start on a cache line. NumPy gives a large array huge pages."""
    return _aligned(np.zeros, shape, dtype)


def aligned_empty(shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Do what `aligned_zeros` does without clearing the array, for threads that will fill it."""
    return _aligned(np.empty, shape, dtype)


def _aligned(
    allocate: Callable[..., np.ndarray], shape: int | tuple[int, ...], dtype: DTypeLike
) -> np.ndarray:
    """Return an array that starts on a cache line, within bytes from `allocate`."""
    n_bytes = math.prod(shape if isinstance(shape, tuple) else [shape]) * np.dtype(dtype).itemsize
    block = allocate(n_bytes + 2 * CACHE_LINE, np.uint8)
    start = -block.ctypes.data % CACHE_LINE
    return block[start : start + n_bytes].view(dtype).reshape(shape)


def align_arrays(value: T) -> T:
    """Return `value` with a copy of every array in it whose address does not suit its type.

    Kernels must not read such arrays. Dask makes them, since it leaves an array wherever it falls
    in a message. This looks inside lists, tuples and dictionaries, which are copied if an item
    changes, and inside fastvec's own objects, whose attributes are replaced in place.
    """
    return _align(value, set())


def call_aligned(function: Callable[..., T], *arguments: Any) -> T:
    """Call `function` after `align_arrays` on its arguments. Dask tasks and pickles start here."""
    return function(*align_arrays(arguments))


def _align(value: Any, visited: set[int]) -> Any:
    """Do the work of `align_arrays`. `visited` has the ids of the objects met so far."""
    if isinstance(value, np.ndarray):
        return value if value.flags.aligned else value.copy("K")
    kind = type(value)
    is_named_tuple = isinstance(value, tuple) and hasattr(value, "_fields")
    if kind in (list, tuple, dict) or is_named_tuple:
        items = value.values() if kind is dict else value
        if SCALAR_TYPES.issuperset(map(type, items)):  # This passes quickly over a vocabulary.
            return value
        aligned = [_align(item, visited) for item in items]
        if all(map(operator.is_, aligned, items)):
            return value
        if kind is dict:
            return dict(zip(value, aligned, strict=True))
        return kind(*aligned) if is_named_tuple else kind(aligned)
    is_ours = kind.__module__.startswith("fastvec.") and hasattr(value, "__dict__")
    if is_ours and id(value) not in visited:
        visited.add(id(value))
        attributes = vars(value).copy()  # Another thread may fill a cached property meanwhile.
        if (replaced := _align(attributes, visited)) is not attributes:
            vars(value).update(replaced)
    return value


def is_mapped(array: Any) -> bool:
    """Return whether an array is a view of a memory-mapped file."""
    while isinstance(array, np.ndarray | memoryview):
        array = array.obj if isinstance(array, memoryview) else array.base
    return isinstance(array, mmap.mmap)


def padded_rows(n_rows: int, dim: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Return a matrix of zeros whose `dim` columns are rounded up to whole cache lines."""
    per_line = CACHE_LINE // np.dtype(dtype).itemsize
    return aligned_zeros((n_rows, ceil_div(dim, per_line) * per_line), dtype)


def unpad(padded: np.ndarray, dim: int) -> np.ndarray:
    """Return the first `dim` columns as a contiguous matrix, overwriting `padded` to hold it."""
    matrix = padded.reshape(-1)[: len(padded) * dim].reshape(-1, dim)
    for rows in row_blocks(*padded.shape):
        matrix[rows] = padded[rows, :dim]
    return matrix


def row_blocks(n_rows: int, n_columns: int, block_size: int = 1 << 18) -> list[slice]:
    """Return slices that cut a matrix into blocks of rows, of about `block_size` elements each."""
    step = max(1, block_size // max(1, n_columns))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def check_fits_memory(n_bytes: int, what: str, remedy: str) -> None:
    """Raise `MemoryError` if `n_bytes` exceeds the memory that this process may use.

    The system would kill the process otherwise. The message names `what` needs the memory, and
    ends with `remedy`.
    """
    if n_bytes > (installed := installed_memory()):
        raise MemoryError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB, and this process may use "
            f"{installed / 1e9:,.1f} GB; {remedy}"
        )
