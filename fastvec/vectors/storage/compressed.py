"""Rows that are stored in 8-bit, 4-bit or product codes, and decoded only as they are read."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Keys
from fastvec.core.state import State
from fastvec.vectors.storage.base import ALL_ROWS, RowSelection, Storage
from fastvec.vectors.storage.floats import Float32Storage

if TYPE_CHECKING:  # Most vectors are not compressed, so methods import what they need.
    from fastvec.search.compressed.rows import Codec, CompressedRows, Rows


class CompressedStorage(Storage):
    """`CompressedRows` with the codes that `name` gives."""

    _matrix: CompressedRows

    def __init__(self, matrix: CompressedRows) -> None:
        from fastvec._native.vectors.quantization import Decoder

        self._matrix = matrix
        self._decoder = Decoder(matrix)
        self.dim = matrix.codec.dim

    @classmethod
    def encode(cls, matrix: np.ndarray, keys: Keys) -> CompressedStorage:
        return cls.compress([matrix], keys)

    @classmethod
    def concatenate(
        cls, parts: list[Storage], keys: Keys, like: Storage | None = None
    ) -> CompressedStorage:
        codec = like._matrix.codec if isinstance(like, cls) else None
        return cls.compress([part.kernel_rows for part in parts], keys, codec=codec)

    @classmethod
    def compress(
        cls, parts: list[Rows], keys: Keys, width: int | None = None, codec: Codec | None = None
    ) -> CompressedStorage:
        """Return a storage for the rows of some matrices, in a `codec` or in one that suits them.

        Product codes then have `width` bytes.
        """
        from fastvec.search.compressed.encoding import RowTooLongError, compress_rows, encode_rows

        try:
            return cls(
                encode_rows(parts, codec) if codec else compress_rows(parts, cls.name, width)
            )
        except RowTooLongError as error:
            raise ValueError(
                f"the vector of {keys[error.row]!r} is too long for {cls.name}; scale it down"
            ) from None

    @classmethod
    def wrote(cls, state: State) -> bool:
        matrix = state.get("matrix")
        return isinstance(matrix, dict) and matrix.get("storage") == cls.name

    @classmethod
    def from_state(cls, state: State, n_rows: int) -> CompressedStorage:
        from fastvec.search.compressed.rows import CompressedRows

        return cls(CompressedRows.from_state(state["matrix"], n_rows, None))

    def state(self) -> State:
        return {"matrix": self._matrix.state()}

    def row(self, row: int) -> NDArray[np.float32]:
        return self._decoder.row(row)

    def rows(self, rows: RowSelection) -> NDArray[np.float32]:
        return self._decoder.rows(self._matrix.row_numbers(rows))

    def to_floats(self) -> np.ndarray:
        return self.rows(ALL_ROWS)

    def take(self, rows: RowSelection) -> CompressedStorage:
        return type(self)(self._matrix.take(rows))

    def replaced(self, matrix: NDArray[np.float32], keys: Keys) -> Storage:
        # Rounding again would double the error, and undo what a projection has just made exact.
        return Float32Storage(matrix)

    def normalized(self, keys: Keys) -> CompressedStorage:
        from fastvec.search.product_quantizer import row_lengths

        lengths = row_lengths(self._matrix)
        return type(self)(self._matrix.divided_by(np.where(lengths > 0, lengths, 1)))


class Int8Storage(CompressedStorage):
    name = "int8"


class Int4Storage(CompressedStorage):
    name = "int4"


class ProductStorage(CompressedStorage):
    name = "pq"
