"""An immutable run of an index's rows, with its own keys and search structure."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.search.knn import RowSet
from fastvec.core.keys import Keys
from fastvec.core.state import State
from fastvec.core.threads import count_threads
from fastvec.io.checksums import verify_mapped
from fastvec.search.exact import ExactIndex, scan_cost
from fastvec.search.ivf.inverted_file import Goal, InvertedFile
from fastvec.vectors.storage import STORAGES, storage_from_state
from fastvec.vectors.storage.base import Storage
from fastvec.vectors.storage.floats import FloatStorage, exact_halves, float_storage

# A segment with fewer rows, or fewer values, is scanned in about the time that an IVF would take.
MIN_IVF_ROWS = 8192
MIN_IVF_VALUES = 1 << 20
# Product codes are learned from no fewer rows. Their centroids would be copies of single rows, and
# would keep those after a removal.
MIN_PRODUCT_ROWS = 2048
USUAL_K = 10  # An IVF is kept if it is the faster way to find so many rows for one query.


class KeyedRows(NamedTuple):
    """Rows that are on their way into a segment."""

    keys: Keys
    storage: Storage


class Segment:
    """Keys, their rows, and either an IVF or the codes of an exact scan."""

    def __init__(
        self, keys: Keys, storage: Storage, exact: ExactIndex, ivf: InvertedFile | None = None
    ) -> None:
        self.keys = keys
        self.storage = storage
        self.exact = exact
        self.ivf = ivf
        self.n_rows = len(keys)
        self.key_source: Any = keys._table  # what `key_table.joined_key_lists` reads
        self.scanner = exact.scanner
        self.has_codes = exact.codes is not None or not isinstance(storage, FloatStorage)

    @classmethod
    def build(cls, rows: KeyedRows, goal: Goal) -> Segment:
        """Return the segment of some rows, with whichever structure reaches a goal sooner."""
        keys, storage = rows
        n_rows, dim = len(keys), storage.dim
        if goal.recall < 1 and n_rows >= max(MIN_IVF_ROWS, MIN_IVF_VALUES // dim):
            from fastvec.search.ivf.building import build_ivf

            if (
                storage.name == "float32"
                and (halves := exact_halves(storage.to_floats())) is not None
            ):
                storage = float_storage(halves)
            exact = storage.make_index(coded=False)
            # A second copy of each row's codes would outweigh a compressed row.
            may_spill = isinstance(storage, FloatStorage)
            ivf = build_ivf(exact, storage.rows, goal, may_spill, count_threads(-1))
            if ivf and ivf.plan(
                1, USUAL_K, n_rows, scan_cost(1, USUAL_K, n_rows, n_rows, dim, True)
            ):
                return cls(keys, storage, exact, ivf)
        return cls(keys, storage, storage.make_index())

    def find(self, keys: Keys | list[Any]) -> NDArray[np.int64]:
        """Return the row of each key, or -1."""
        return self.keys.find_exactly(keys)

    def rows(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        return self.storage.rows(rows)

    def live_keys(self, live: RowSet, first_row: int) -> Keys:
        """Return the keys of the rows that are in `live`, which knows row 0 as `first_row`."""
        kept = self._live_members(live, first_row)
        return self.keys if kept is None else self.keys.take(kept)

    def live_rows(self, live: RowSet, first_row: int) -> KeyedRows:
        """Return those rows with their keys, to be copied."""
        return self._take(self._live_members(live, first_row))

    def purged(self, live: RowSet, first_row: int) -> Segment:
        """Return a segment of those rows, in which no key or code of another remains."""
        if (kept := self._live_members(live, first_row)) is None:
            return self
        keys, storage = self._take(kept)
        exact = storage.make_index(coded=self.ivf is None)
        return Segment(keys, storage, exact, self.ivf and self.ivf.keep(kept))

    def _take(self, kept: NDArray[np.int64] | None) -> KeyedRows:
        """Return some rows with their keys, or all for None."""
        verify_mapped(self.storage.state())  # A copy has no checksums to show damage later.
        if kept is None:
            return KeyedRows(self.keys, self.storage)
        return KeyedRows(self.keys.take(kept), self.storage.take(kept))

    def _live_members(self, live: RowSet, first_row: int) -> NDArray[np.int64] | None:
        """Return the rows that are in `live`, or None if all are."""
        stop = first_row + self.n_rows
        return None if live.count(first_row, stop) == self.n_rows else live.members(first_row, stop)

    def state(self) -> State:
        return {
            "keys": self.keys.state(),
            **self.storage.state(),
            "search": self.exact.state(),
            "ivf": self.ivf and self.ivf.state(),
        }

    @classmethod
    def from_state(cls, state: State, dim: int, metric: str) -> Segment:
        keys = Keys.from_state(state["keys"])
        storage = storage_from_state(state, len(keys))
        if storage.dim != dim:
            raise ValueError(f"it has rows of {storage.dim} values in place of {dim}")
        ivf = state["ivf"] and InvertedFile.from_state(state["ivf"], metric, len(keys), dim)
        return cls(keys, storage, storage.make_index(state["search"], coded=False), ivf or None)


def join_rows(parts: list[KeyedRows], storage: str, like: Storage | None = None) -> KeyedRows:
    """Return one or more runs of rows as one, in the kind of storage that has this name.

    They take the codec of any storage `like` that they are to join later.
    """
    is_few = sum(len(part.keys) for part in parts) < MIN_PRODUCT_ROWS
    if storage == "pq" and is_few and not (like and like.name == "pq"):
        storage = "pq" if [part.storage.name for part in parts] == ["pq"] else "float32"
    if len(parts) == 1 and parts[0].storage.name == storage:
        return parts[0]
    keys = Keys.join([part.keys for part in parts])
    return KeyedRows(
        keys, STORAGES[storage].concatenate([part.storage for part in parts], keys, like)
    )
