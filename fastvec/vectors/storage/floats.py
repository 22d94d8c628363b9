"""Rows that are stored as a plain matrix: of float32, or of float16 in half the space."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastvec._native.vectors.convert import fit_float16, to_float16
from fastvec.core.keys import Keys
from fastvec.core.memory import row_blocks
from fastvec.core.state import State, check_stored_array
from fastvec.core.threads import count_threads, run_threads
from fastvec.vectors.storage.base import RowSelection, Storage
from fastvec.vectors.validation import read_only_view


class FloatStorage(Storage):
    """A matrix of the NumPy type that `name` gives, which the kernels read directly."""

    _matrix: np.ndarray

    def __init__(self, matrix: np.ndarray) -> None:
        self._matrix = read_only_view(matrix)
        self.dim = matrix.shape[1]

    @classmethod
    def encode(cls, matrix: np.ndarray, keys: Keys) -> FloatStorage:
        converted = convert_floats(matrix, cls.name)
        if converted is None:
            raise cls._overflow_error(matrix, keys, first_row=0)
        return cls(converted)

    @classmethod
    def concatenate(
        cls, parts: list[Storage], keys: Keys, like: Storage | None = None
    ) -> FloatStorage:
        matrix = np.empty((sum(map(len, parts)), parts[0].dim), cls.name)
        start = 0
        for part in parts:
            for rows in row_blocks(len(part), part.dim):
                block = part.take(rows).to_floats()
                if (converted := convert_floats(block, cls.name)) is None:
                    raise cls._overflow_error(block, keys, first_row=start)
                matrix[start : start + len(block)] = converted
                start += len(block)
        return cls(matrix)

    @classmethod
    def _overflow_error(cls, block: np.ndarray, keys: Keys, first_row: int) -> ValueError:
        key = keys[first_row + int(np.abs(block).max(axis=1).argmax())]
        return ValueError(f"the vector of {key!r} holds a value too large for {cls.name}")

    @classmethod
    def wrote(cls, state: State) -> bool:
        matrix = state.get("matrix")
        return isinstance(matrix, np.ndarray) and matrix.dtype.type is getattr(np, cls.name)

    @classmethod
    def from_state(cls, state: State, n_rows: int) -> FloatStorage:
        return cls(check_float_matrix(state["matrix"], n_rows, None))

    def state(self) -> State:
        return {"matrix": self._matrix}

    def rows(self, rows: RowSelection) -> NDArray[np.float32]:
        # `take` is several times as fast as indexing by an array.
        chosen = self._matrix[rows] if isinstance(rows, slice) else self._matrix.take(rows, axis=0)
        return chosen.astype(np.float32, copy=False)

    def to_floats(self) -> np.ndarray:
        return self._matrix

    def take(self, rows: RowSelection) -> FloatStorage:
        return type(self)(self._matrix[rows])


class Float32Storage(FloatStorage):
    name = "float32"

    def row(self, row: int) -> NDArray[np.float32]:
        return self._matrix[row]


class Float16Storage(FloatStorage):
    name = "float16"

    def row(self, row: int) -> NDArray[np.float32]:
        return self._matrix[row].astype(np.float32)


def float_storage(matrix: np.ndarray) -> FloatStorage:
    """Return the storage that takes over a float32 or float16 matrix as it is."""
    return Float16Storage(matrix) if matrix.dtype == np.float16 else Float32Storage(matrix)


def exact_halves(matrix: np.ndarray) -> NDArray[np.float16] | None:
    """Return a float16 copy of a matrix if that loses nothing beside float32, as for pixels."""
    halves = np.empty(matrix.shape, np.float16)

    def narrow(rows: slice) -> bool:
        with np.errstate(over="ignore"):
            values = np.require(matrix[rows], np.float32, ["C", "A"]).ravel()
        return fit_float16(values) and to_float16(values, halves[rows].ravel().view(np.uint16))

    first, *others = row_blocks(*matrix.shape)
    return halves if narrow(first) and all(run_threads(narrow, others, count_threads(-1))) else None


def convert_floats(matrix: np.ndarray, dtype: DTypeLike) -> np.ndarray | None:
    """Return a matrix as float32 or float16, or None if a value is too large for float16."""
    if np.dtype(dtype) != np.float16 or matrix.dtype == dtype:
        return matrix.astype(dtype, copy=False)
    halves = np.empty(matrix.shape, np.float16)
    return halves if to_float16(matrix.ravel(), halves.ravel().view(np.uint16)) else None


def check_float_matrix(array: Any, n_rows: int | None, dim: int | None) -> np.ndarray:
    """Return a file's array if it is float32 or float16 and has this shape. None is any length."""
    is_float16 = getattr(array, "dtype", None) == np.float16
    return check_stored_array(array, np.float16 if is_float16 else np.float32, n_rows, dim)
