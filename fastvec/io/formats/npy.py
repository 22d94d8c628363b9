"""NumPy's `.npy` files, which are read without ever unpickling.

A file of vectors holds the matrix. Keys and counts follow as a second array, the bytes of a JSON
object, which `numpy.load` passes over.
"""

import io
import json
import math
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from fastvec.io.container import byte_blocks

MAGIC = b"\x93NUMPY"
MAX_HEADER_BYTES = 1 << 14  # NumPy itself allows 10,000.
HEADER_READERS = {1: npy_format.read_array_header_1_0, 2: npy_format.read_array_header_2_0}


def is_array(head: bytes) -> bool:
    return head.startswith(MAGIC)


def read_header(data: np.ndarray) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    """Return an array's shape, whether it is in Fortran's order, its type, and its start."""
    head = io.BytesIO(data[:MAX_HEADER_BYTES].tobytes())
    try:
        shape, is_fortran, dtype = HEADER_READERS[npy_format.read_magic(head)[0]](head)
    except Exception:  # The header is a Python literal, whose parser has many kinds of error.
        raise ValueError("the header of this .npy file is damaged") from None
    if dtype.hasobject:
        raise ValueError(
            "it holds pickled Python objects, which fastvec never loads; save an array of numbers "
            "or of strings"
        )
    return shape, is_fortran, dtype, head.tell()


def read_array(data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a view of the array that some bytes begin with, and the bytes that follow it."""
    shape, is_fortran, dtype, start = read_header(data)
    stop = start + math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or not dtype.itemsize or stop > len(data):
        raise ValueError(f"it is damaged or cut short: it lacks the values of the shape {shape}")
    values = data[start:stop].view(dtype)
    return values.reshape(shape, order="F" if is_fortran else "C"), data[stop:]


def read(data: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
    """Return a view of a file's matrix, and any "keys" and "counts" that `write` put after it."""
    matrix, rest = read_array(data)
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiu":
        raise ValueError(
            f"it holds {matrix.dtype} in the shape {matrix.shape}, and no matrix of numbers with a "
            "row for each vector"
        )
    if not len(rest):
        return matrix, {}
    try:
        labels = json.loads(read_array(rest)[0].tobytes())
    except (ValueError, RecursionError):
        labels = None
    if not isinstance(labels, dict) or not isinstance(labels.get("keys"), list):
        raise ValueError("it goes on after its matrix: it is damaged, or holds several arrays")
    return matrix, labels


def write(file: IO[bytes], matrix: np.ndarray, keys: list[Any], counts: np.ndarray | None) -> None:
    """Write a matrix and then its keys and counts, unless it has only row numbers."""
    _write_array(file, np.ascontiguousarray(matrix))
    if counts is not None or keys != list(range(len(keys))):
        labels = {"keys": keys, "counts": None if counts is None else counts.tolist()}
        _write_array(file, np.frombuffer(json.dumps(labels).encode(), np.uint8))


def _write_array(file: IO[bytes], array: np.ndarray) -> None:
    npy_format.write_array_header_1_0(file, npy_format.header_data_from_array_1_0(array))
    file.writelines(byte_blocks(array))
