"""Makes the snapshot that follows a change, and merges segments as a log-structured tree does.

A merge always takes the newest segments, so rows stay in the order in which they were added.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.search.knn import RowSet
from fastvec.core.keys import MAX_KEYS, Keys
from fastvec.io.checksums import verify_mapped
from fastvec.search.ivf.inverted_file import Goal
from fastvec.vectors.index.segment import KeyedRows, Segment, join_rows
from fastvec.vectors.index.snapshot import Snapshot
from fastvec.vectors.index.tail import Tail, TailBuffer, tail_capacity
from fastvec.vectors.storage.floats import float_storage

SIZE_RATIO = 2  # A segment joins a merge unless it has over so many times the rows of the newer.
MAX_DEAD_SHARE = 0.3  # A segment that has lost more of its rows is built again.
NO_ROWS = np.empty(0, np.int64)


class Settings(NamedTuple):
    """How an index builds its segments."""

    storage: str
    goal: Goal


def add_rows(old: Snapshot, keys: Keys, matrix: np.ndarray, settings: Settings) -> Snapshot:
    """Return the snapshot in which `keys` have the rows of `matrix`, which it takes over."""
    if old._live_rows.size + len(keys) > MAX_KEYS:
        raise ValueError(f"an index can hold at most {MAX_KEYS:,} keys")
    if old.segments and keys.integer != old._keys.integer:
        kind = "integers" if old._keys.integer else "strings"
        raise TypeError(f"the keys of this index are {kind}; got {keys[0]!r}")
    is_few = len(keys) <= tail_capacity(old.dim) // 2
    listed = keys[:] if is_few else keys
    replaced = old._keys.find(listed)
    n_rows = old.first_rows[-1]
    segments = list(old.segments)
    tail = segments.pop() if segments and isinstance(segments[-1], Tail) else None
    if tail is None and is_few:
        tail = _start_tail(segments, old.dim, settings)
    if isinstance(tail, Tail) and isinstance(listed, list) and tail.has_room_for(len(keys)):
        live = old._live_rows.changed(n_rows, len(keys), replaced)
        return Snapshot(old.dim, (*segments, tail.appended(listed, matrix)), live, keys.integer)
    live = old._live_rows.changed(n_rows, 0, replaced)
    first = min(len(segments), _first_decayed(old, live))
    return _merge(old, live, first, KeyedRows(keys, float_storage(matrix)), settings)


def remove_rows(old: Snapshot, rows: NDArray[np.int64], settings: Settings) -> Snapshot:
    """Return the snapshot without some rows."""
    live = old._live_rows.changed(old.first_rows[-1], 0, rows)
    first = _first_decayed(old, live) if live.size else 0
    if first < len(old.segments):
        return _merge(old, live, first, None, settings)
    return Snapshot(old.dim, old.segments, live, old._keys.integer)


def merge_all(old: Snapshot, settings: Settings) -> Snapshot:
    """Return the snapshot with all live rows in one new segment."""
    return _merge(old, old._live_rows, 0, None, settings)


def _start_tail(segments: list[Segment | Tail], dim: int, settings: Settings) -> Tail:
    """Return a new tail. If the last of `segments` fits into it, that is popped and copied.

    A tail is saved as a segment, so each round of loading, adding and saving would leave one more.
    """
    dtype = "float16" if settings.storage == "float16" else "float32"
    tail = Tail(TailBuffer(dim, dtype))
    last = segments[-1] if segments else None
    if isinstance(last, Segment) and last.storage.name == dtype and tail.has_room_for(last.n_rows):
        verify_mapped(last.storage.state())  # A copy has no checksums to show damage later.
        segments.pop()
        return tail.appended(last.keys[:], last.storage.to_floats())
    return tail


def _first_decayed(old: Snapshot, live: RowSet) -> int:
    """Return the place of the oldest segment that has too many dead rows, or one past the last."""
    for place, segment in enumerate(old.segments):
        if isinstance(segment, Segment):
            n_built = segment.n_rows + (segment.ivf.n_holes if segment.ivf else 0)
            if live.count(*old.first_rows[place : place + 2]) < (1 - MAX_DEAD_SHARE) * n_built:
                return place
    return len(old.segments)


def _merge(
    old: Snapshot, live: RowSet, first: int, added: KeyedRows | None, settings: Settings
) -> Snapshot:
    """Join the `live` rows of the segments from `first` on, and `added`, into one segment.

    Older segments join too, until the next is much larger.
    """
    starts = old.first_rows
    n_merged = live.count(starts[first], starts[-1]) + (len(added.keys) if added else 0)
    while first and (size := live.count(starts[first - 1], starts[first])) <= SIZE_RATIO * n_merged:
        n_merged += size
        first -= 1
    kept = old.segments[:first]
    new_live = live.changed(starts[first], n_merged, NO_ROWS)
    if not n_merged:
        return Snapshot(old.dim, kept, new_live, old._keys.integer)
    parts = [
        segment.live_rows(live, start)
        for segment, start in zip(old.segments[first:], starts[first:], strict=False)
        if live.count(start, start + segment.n_rows)
    ]
    like = kept[0].storage if kept and isinstance(kept[0], Segment) else None
    if added and not parts and settings.storage == "float32":
        rows = added  # They may be in float16, which then holds them exactly.
    else:
        rows = join_rows([*parts, added] if added else parts, settings.storage, like)
    del parts  # Building needs the memory of these copies.
    segment = Segment.build(rows, settings.goal)
    return Snapshot(old.dim, (*kept, segment), new_live, rows.keys.integer)
