"""The newest rows of an index, which are scanned exactly until there are enough for a segment."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastvec._native.search.knn import RowSet, Scanner
from fastvec.core.keys import Key, Keys, is_key
from fastvec.search.exact import empty_codes
from fastvec.vectors.index.segment import KeyedRows, Segment
from fastvec.vectors.storage.floats import float_storage

TAIL_VALUES = 1 << 17  # A scan of so many takes about 3 microseconds.
MIN_TAIL_ROWS = 128
MAX_TAIL_ROWS = 4096


def tail_capacity(dim: int) -> int:
    return min(max(TAIL_VALUES // dim, MIN_TAIL_ROWS), MAX_TAIL_ROWS)


class TailBuffer:
    """Room for rows and their keys. It is only appended to, so readers need no lock."""

    def __init__(self, dim: int, dtype: DTypeLike) -> None:
        self.matrix = np.zeros((tail_capacity(dim), dim), dtype)
        self.scanner = Scanner(self.matrix, *empty_codes(*self.matrix.shape))
        self.keys: list[Key] = []
        self.latest_rows: dict[Key, int] = {}
        self.earlier_rows: list[int] = []  # for each row, the one that its key had before, or -1


class Tail:
    """The first `n_rows` of a buffer, with the methods of a `Segment`."""

    ivf = None
    has_codes = True

    def __init__(self, buffer: TailBuffer, n_rows: int = 0) -> None:
        self.buffer = buffer
        self.n_rows = n_rows
        self.key_source = buffer.keys
        self.scanner = buffer.scanner

    def has_room_for(self, n_rows: int) -> bool:
        """Return whether rows can be appended. They cannot after a change that was interrupted."""
        buffer = self.buffer
        return len(buffer.keys) == self.n_rows and self.n_rows + n_rows <= len(buffer.matrix)

    def appended(self, keys: list[Key], matrix: np.ndarray) -> Tail:
        """Return the tail with more rows, for which it has room. This one stays as it is."""
        buffer, stop = self.buffer, self.n_rows + len(keys)
        buffer.keys += keys
        for row, key in enumerate(keys, self.n_rows):
            buffer.earlier_rows.append(buffer.latest_rows.get(key, -1))
            buffer.latest_rows[key] = row
        buffer.matrix[self.n_rows : stop] = matrix
        buffer.scanner.encode(self.n_rows, stop)
        return Tail(buffer, stop)

    def find(self, keys: Keys | list[Any]) -> NDArray[np.int64]:
        """Return the last row of each key, or -1."""
        if isinstance(keys, Keys) and len(keys) > self.n_rows:  # Look the few up among the many.
            places = keys.find_exactly(self.buffer.keys[: self.n_rows])
            rows = np.full(len(keys) + 1, -1)  # The extra place takes each -1.
            np.maximum.at(rows, places, np.arange(self.n_rows))
            return rows[:-1]
        return np.array([self._find_one(key) for key in keys], np.int64)

    def _find_one(self, key: Any) -> int:
        row = self.buffer.latest_rows.get(key, -1) if is_key(key) else -1
        while row >= self.n_rows:
            row = self.buffer.earlier_rows[row]
        return row

    def rows(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        return self.buffer.matrix[rows].astype(np.float32, copy=False)

    def live_keys(self, live: RowSet, first_row: int) -> Keys:
        rows = live.members(first_row, first_row + self.n_rows)
        return Keys.of([self.buffer.keys[row] for row in rows.tolist()])

    def live_rows(self, live: RowSet, first_row: int) -> KeyedRows:
        matrix = self.buffer.matrix[live.members(first_row, first_row + self.n_rows)]
        return KeyedRows(self.live_keys(live, first_row), float_storage(matrix))

    def purged(self, live: RowSet, first_row: int) -> Segment:
        keys, storage = self.live_rows(live, first_row)
        return Segment(keys, storage, storage.make_index())
