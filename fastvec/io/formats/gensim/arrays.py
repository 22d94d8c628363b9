"""Rebuilds arrays and scalars from a checked type, shape and bytes, and reads side files."""

import math
import os
import stat
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.io.inert_pickle import Kind
from fastvec.core.memory import check_fits_memory
from fastvec.core.patterns import lazy_pattern
from fastvec.io.files import open_single
from fastvec.io.formats import npy
from fastvec.io.formats.file_buffer import FileBuffer
from fastvec.io.formats.float_copy import copy_as_float32
from fastvec.io.formats.gensim.values import Values
from fastvec.io.streams import is_regular_file

NUMBER_TYPE = lazy_pattern(r"[<>|=](?:b1|[iu][1248]|f[248])")
WRITE_PERMISSIONS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


class StoredArray(NamedTuple):
    """An array of gensim's, which has to be copied before it is kept unless it `is_stable`."""

    array: np.ndarray
    is_stable: bool
    release: Callable[[int, int], None] | None = None  # drops the pages of some mapped bytes

    def float_rows(self, rows: NDArray[np.int64] | None = None) -> NDArray[np.float32]:
        """Return some of a matrix's rows, or all, as float32 in C order that can be kept."""
        matrix = self.array
        if rows is not None and np.array_equal(rows, np.arange(len(matrix))):
            rows = None
        is_float32 = matrix.dtype == np.float32 and matrix.flags.aligned
        if rows is None and is_float32 and matrix.flags.c_contiguous and self.is_stable:
            return matrix

        def release_block(block: slice, _: np.ndarray) -> None:
            if self.release and block.stop <= len(matrix):
                row_bytes = matrix[0].nbytes
                self.release(block.start * row_bytes, block.stop * row_bytes)

        return copy_as_float32(matrix, release_block, rows)


def read_array(record: Values) -> np.ndarray:
    """Return the array of numbers that one record stands for."""
    if record.would_call("_frombuffer")[0]:  # This is how protocol 5 writes an array.
        data, dtype, shape, order = map(record.argument, range(4))
        is_fortran = order.spell("F")[0]
    else:
        shape, dtype, order, data = map(record.state().item, range(1, 5))
        is_fortran = order.plain_numbers()[0] != 0
    [type_name] = _type_names(dtype)
    lengths = shape.items()[:3].plain_numbers().tolist()
    content, _ = data.packed()
    if not _is_plain_array(type_name, lengths) or len(content) != _n_bytes(type_name, lengths):
        raise record.damaged()
    return content.view(type_name).reshape(lengths, order="F" if is_fortran else "C")


def array_content(records: Values) -> Values:
    """Return the content of each array: its bytes, or for an array of objects their list."""
    return records.state().item(4).or_else(records.argument(0))


def read_scalars(values: Values) -> list[str | int | float | None]:
    """Return strings and numbers, of Python or of NumPy. Any other value becomes None."""
    scalars = np.full(len(values), None, object)
    for kind in Kind.INTEGER, Kind.FLOAT:
        scalars[values.are(kind)] = values[values.are(kind)].plain_numbers()
    is_string = values.are_strings()
    scalars[is_string] = np.array(values[is_string].strings(), object)
    is_numpy = values.would_call("scalar")
    records = values[is_numpy]
    contents = records.argument(1).byte_strings()
    converted = map(_numpy_scalar, _type_names(records.argument(0)), contents)
    scalars[is_numpy] = np.array(list(converted), object)
    return scalars.tolist()


def read_numbers(values: Values) -> np.ndarray:
    """Return numbers of Python or of NumPy as an array, with 0 for None."""
    if not (values.are(Kind.RECORD) | values.are(Kind.NONE)).any():
        return values.plain_numbers()
    is_given = ~values.are(Kind.NONE)
    given = read_scalars(values[is_given])
    if not all(isinstance(number, int | float) for number in given):
        raise values.damaged()
    converted = np.array(given)
    numbers = np.zeros(len(values), converted.dtype)
    numbers[is_given] = converted
    return numbers


def _type_names(dtypes: Values) -> list[str]:
    """Return the name of each record of a `numpy.dtype`, such as "<f4"."""
    return list(map(str.__add__, dtypes.state().item(1).strings(), dtypes.argument(0).strings()))


def _numpy_scalar(type_name: str, content: bytes) -> str | int | float | None:
    if type_name[1:2] == "U":
        return content.decode("utf-32-be" if type_name[0] == ">" else "utf-32-le", "replace")
    if NUMBER_TYPE.fullmatch(type_name) and len(content) == int(type_name[2:]):
        return np.frombuffer(content, type_name).item()
    return None


def _is_plain_array(type_name: str, shape: list[int]) -> bool:
    """Return whether a type and a shape are those of a vector or a matrix of numbers."""
    are_lengths = all(type(length) is int and 0 <= length < 2**31 for length in shape)
    return bool(NUMBER_TYPE.fullmatch(type_name)) and 1 <= len(shape) <= 2 and are_lengths


def _n_bytes(type_name: str, shape: list[int]) -> int:
    return math.prod(shape) * int(type_name[2:])


def read_side_file(path: str) -> StoredArray:
    """Return a view of the array in a `.npy` or `.npz` file.

    gensim saves over a side file in place, which would change a mapped array or crash its reader.
    So a view may be kept only of a file that nobody can write, or of our own copy of a stream.
    """
    with open_single(path) as (_, file), FileBuffer(file) as content:
        shape, _, dtype, start = npy.read_header(content.read(npy.MAX_HEADER_BYTES))
        if not _is_plain_array(dtype.str, list(shape)):
            raise ValueError("it holds no vector or matrix of numbers")
        stop = start + _n_bytes(dtype.str, list(shape))
        if not content.complete:
            check_fits_memory(stop, "an array of this model", "load it on a larger machine")
        # Reading to the end makes a decompressor test its checksum.
        array, _ = npy.read_array(content.read(stop + 1))
        is_stable = not is_regular_file(file) or _is_read_only(file.fileno())
        return StoredArray(array, is_stable, content.release)


def _is_read_only(descriptor: int) -> bool:
    is_writable = os.fstat(descriptor).st_mode & WRITE_PERMISSIONS
    return not is_writable or bool(os.fstatvfs(descriptor).f_flag & os.ST_RDONLY)
