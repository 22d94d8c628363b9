"""Rows in 8-bit, 4-bit or product codes, which the kernels read in place of a float matrix.

`src_c/common/matrix.pxd` describes the codes.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native.vectors.quantization import Decoder
from fastvec.core.memory import call_aligned, ceil_div
from fastvec.core.state import State, check_stored_array
from fastvec.core.validation import MAX_DIM, check_choice, check_integer

CODE_NAMES = ["int8", "int4", "pq"]
N_CENTROIDS = 256
MAX_PART_WIDTH = 8  # columns, which thus get at least a bit each
MAX_UNIT_LENGTH = 1e9

RowSelection = slice | NDArray[np.integer]


@dataclass(frozen=True, eq=False)
class Codec:
    """What all rows of a compressed matrix share.

    Attributes:
        name: one of `CODE_NAMES`.
        width: the bytes of codes in a row.
        axis: a unit vector along which rows are stored at full precision, or None.
        centroids: for "pq", row `i` has centroid `i` of every part, as 8-bit codes.
        unit_length: for "pq", the length at which a new row is compared with the centroids.
        n_learned: the number of rows that there were when the axis and centroids were chosen.
    """

    name: str
    dim: int
    width: int
    axis: NDArray[np.float32] | None = None
    centroids: NDArray[np.uint8] | None = None
    unit_length: float = 1.0
    n_learned: int = 0

    @property
    def row_bytes(self) -> int:
        """The size of a row's codes, its scale, and any weight of the axis."""
        return self.width + (4 if self.axis is None else 8)

    @cached_property
    def centroid_words(self) -> NDArray[np.uint64]:
        """The centroids as the kernels read them, with the shape (parts, centroids)."""
        assert self.centroids is not None
        padded = np.zeros((self.width, N_CENTROIDS, MAX_PART_WIDTH), np.uint8)
        for part, columns in enumerate(part_columns(self.dim, self.width)):
            padded[part, :, : columns.stop - columns.start] = self.centroids[:, columns]
        return padded.view(np.uint64).reshape(self.width, N_CENTROIDS)

    def reads_like(self, other: Codec) -> bool:
        """Return whether the same codes stand for the same row under both."""
        return self is other or (
            (self.name, self.dim, self.width) == (other.name, other.dim, other.width)
            and np.array_equal(self.axis, other.axis)  # type: ignore[arg-type]
            and np.array_equal(self.centroids, other.centroids)  # type: ignore[arg-type]
        )


def code_width(name: str, dim: int) -> int:
    """Return the bytes of codes in a row. For "pq" that is a choice, and this is the default."""
    if name == "int4":
        return 4 * ceil_div(dim, 8)
    return dim if name == "int8" else ceil_div(dim, 4)


def part_columns(dim: int, n_parts: int) -> list[slice]:
    """Cut the columns into parts that differ in width by at most one, the narrow ones first."""
    width, n_wide = divmod(dim, n_parts)
    starts = [part * width + max(part - n_parts + n_wide, 0) for part in range(n_parts + 1)]
    return [slice(*ends) for ends in pairwise(starts)]


@dataclass(frozen=True, eq=False)
class CompressedRows:
    """Row `i` is `scales[i]` times the levels of `codes[i]`, plus `weights[i]` times any axis.

    Indexing decodes rows, as a new float32 matrix.
    """

    codec: Codec
    codes: NDArray[np.uint8]
    scales: NDArray[np.float32]
    weights: NDArray[np.float32] | None

    @classmethod
    def empty(cls, codec: Codec, n_rows: int) -> CompressedRows:
        """Return rows whose arrays are yet to be filled."""
        codes = np.empty((n_rows, codec.width), np.uint8)
        weights = None if codec.axis is None else np.empty(n_rows, np.float32)
        return cls(codec, codes, np.empty(n_rows, np.float32), weights)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.codes), self.codec.dim

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: RowSelection) -> NDArray[np.float32]:
        return Decoder(self).rows(self.row_numbers(rows))

    def row_numbers(self, rows: RowSelection) -> NDArray[np.int64]:
        if isinstance(rows, slice):
            return np.arange(*rows.indices(len(self)))
        return np.ascontiguousarray(rows, np.int64)

    def take(self, rows: RowSelection) -> CompressedRows:
        """Return some of the rows, still compressed. A slice gives views."""
        weights = None if self.weights is None else self.weights[rows]
        return CompressedRows(self.codec, self.codes[rows], self.scales[rows], weights)

    def fill(self, other: CompressedRows) -> None:
        """Copy into these arrays as many other rows, which have the same codec."""
        self.codes[:] = other.codes
        self.scales[:] = other.scales
        if self.weights is not None:
            self.weights[:] = other.weights

    def divided_by(self, divisors: NDArray[np.float64]) -> CompressedRows:
        """Return each row divided by a number, with the same codes."""
        weights = None if self.weights is None else (self.weights / divisors).astype(np.float32)
        return replace(self, scales=(self.scales / divisors).astype(np.float32), weights=weights)

    def state(self) -> State:
        return {
            "storage": self.codec.name,
            "dim": self.codec.dim,
            "n_learned": self.codec.n_learned,
            "codes": self.codes,
            "scales": self.scales,
            "weights": self.weights,
            "axis": self.codec.axis,
            "centroids": self.codec.centroids,
            "unit_length": self.codec.unit_length,
        }

    @classmethod
    def from_state(cls, state: State, n_rows: int | None, dim: int | None) -> CompressedRows:
        """Check and rebuild saved rows of this shape, where None is any length."""
        name = state["storage"]
        check_choice("the storage", name, CODE_NAMES)
        dim = check_integer("the rows' dimension", state["dim"], dim or 1, dim or MAX_DIM)
        width = None if name == "pq" else code_width(name, dim)
        codes = check_stored_array(state["codes"], np.uint8, n_rows, width)
        n_rows, width = codes.shape
        axis = weights = centroids = None
        if state["axis"] is not None or state["weights"] is not None:
            axis = check_stored_array(state["axis"], np.float32, dim)
            weights = check_stored_array(state["weights"], np.float32, n_rows)
        if name == "pq":
            check_integer("the number of parts", width, ceil_div(dim, MAX_PART_WIDTH), dim)
            centroids = check_stored_array(state["centroids"], np.uint8, N_CENTROIDS, dim)
        if not 1 <= state["unit_length"] <= MAX_UNIT_LENGTH:
            raise ValueError(f"its centroids cannot have the scale {state['unit_length']}")
        codec = Codec(name, dim, width, axis, centroids, state["unit_length"], state["n_learned"])
        return cls(codec, codes, check_stored_array(state["scales"], np.float32, n_rows), weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return call_aligned, (CompressedRows.from_state, self.state(), None, None)


Rows = np.ndarray | CompressedRows
"""What the kernels read: a C-contiguous matrix of float32 or float16, or compressed rows."""
