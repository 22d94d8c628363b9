"""An index between two changes. A query reads one snapshot, and so sees a whole change or none.

Rows are numbered through all the segments, and removed ones keep their numbers until a merge.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys.key_table import joined_key_lists
from fastvec._native.search.knn import RowSet
from fastvec.core.keys import Key, Keys, as_iterated, as_keys, known_rows
from fastvec.search.segmented import SegmentedSearch
from fastvec.vectors.index.segment import Segment
from fastvec.vectors.index.tail import Tail
from fastvec.vectors.queries.ranking import VALUE_LIMITS, make_result
from fastvec.vectors.queries.results import SearchResult
from fastvec.vectors.queries.terms import check_query_vectors

Segments = tuple[Segment | Tail, ...]
"""Oldest first. Only the last may be a tail."""


class SegmentedKeys:
    """The keys of the live rows, with those methods of `Keys` that queries use."""

    def __init__(
        self, segments: Segments, first_rows: list[int], live: RowSet, integer: bool
    ) -> None:
        self._segments = segments
        self._first_rows = first_rows
        self._live = live
        self._sources = [segment.key_source for segment in segments]
        self.integer = integer

    def find(self, keys: Iterable[Any]) -> NDArray[np.int64]:
        """Return the row of each key, or -1."""
        listed = keys if isinstance(keys, Keys | list) else as_iterated(keys)
        found = np.full(len(listed), -1)
        for segment, first_row in zip(self._segments, self._first_rows, strict=False):
            self._live.copy_members(segment.find(listed), first_row, found)
        return found

    def rows(self, keys: Key | Iterable[Any], skip_unknown: bool = False) -> NDArray[np.int64]:
        """Return the row of each key. An absent one raises `KeyError`, or is left out."""
        listed = as_keys(keys)
        return known_rows(listed, self.find(listed), skip_unknown)

    def lists_at(self, rows: NDArray[np.int64]) -> list[list[Key]]:
        return joined_key_lists(self._sources, self._first_rows, rows)

    def list_in_order(self, keys: Any) -> list[Any]:
        return as_keys(keys)


class SegmentedRows:
    """Reads rows by their numbers, as a `Storage` does."""

    def __init__(self, segments: Segments, first_rows: list[int], dim: int) -> None:
        self._segments = segments
        self._first_rows = first_rows
        self._dim = dim

    def rows(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        if len(self._segments) == 1:
            return self._segments[0].rows(rows)
        matrix = np.empty((len(rows), self._dim), np.float32)
        owners = np.searchsorted(self._first_rows, rows, "right") - 1
        for owner in set(owners.tolist()):
            is_own = owners == owner
            matrix[is_own] = self._segments[owner].rows(rows[is_own] - self._first_rows[owner])
        return matrix


class Snapshot:
    """Segments, and which of their rows are live. It is `Searchable`."""

    def __init__(self, dim: int, segments: Segments, live: RowSet, integer: bool) -> None:
        self.dim = dim
        self.segments = segments
        self.first_rows = [0, *accumulate([segment.n_rows for segment in segments])]
        self._live_rows = live
        self._keys = SegmentedKeys(segments, self.first_rows, live, integer)
        self._storage = SegmentedRows(segments, self.first_rows, dim)
        self._index = SegmentedSearch(segments, self.first_rows, live)

    @classmethod
    def of(cls, dim: int, segments: list[Segment]) -> Snapshot:
        """Return the snapshot in which every row of some segments is live."""
        integer = any(segment.keys.integer for segment in segments)
        return cls(dim, tuple(segments), RowSet(sum(each.n_rows for each in segments)), integer)

    def placed_segments(self) -> list[tuple[Segment | Tail, int]]:
        """Return each segment that has a live row, with the number of its first row."""
        return [
            (segment, first)
            for segment, first in zip(self.segments, self.first_rows, strict=False)
            if self._live_rows.count(first, first + segment.n_rows)
        ]

    @cached_property
    def live_keys(self) -> Keys:
        placed = self.placed_segments()
        return Keys.join([segment.live_keys(self._live_rows, first) for segment, first in placed])

    def search_one(self, query: Any, k: int, metric: str) -> SearchResult | None:
        """Answer a service's usual query, one vector of floats, by a short way, or return None."""
        if type(query) is not np.ndarray or query.size != self.dim or query.dtype.kind != "f":
            return None
        matrix = check_query_vectors(query, self.dim, VALUE_LIMITS[metric])
        found = self._index.search_one(matrix, k, metric)
        return found and make_result(self, *found, metric)

    def __getitem__(self, key: Key) -> NDArray[np.float32]:
        return self._look_up([key])[0]

    def _look_up(self, keys: list[Any]) -> NDArray[np.float32]:
        return self._storage.rows(self._keys.rows(keys))

    def _has_vectors(self, keys: list[Any]) -> NDArray[np.bool_]:
        return self._keys.find(keys) >= 0
