"""Merges the word counts of several `Encoder`s, and sorts them into a `Vocabulary`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys import key_table
from fastvec._native.keys.key_sort import assign_parts, sort_keys
from fastvec._native.text.encoder import Encoder
from fastvec.core.keys import Keys, count_slots
from fastvec.core.memory import ceil_div, row_blocks
from fastvec.core.threads import run_threads
from fastvec.text.vocabulary import Vocabulary

MIN_PARALLEL_KEYS = 1 << 16  # Fewer keys are merged and sorted on one thread.
MAX_PARTS = 256
MAX_KEYS = 2**31 - 2
SAMPLES_PER_PART = 64  # of the keys that decide where the parts of a sort meet
MAX_UINT16 = 0xFFFF


class PackedCounts(NamedTuple):
    """Unsorted keys and their counts, without the hash table that a `Vocabulary` would build.

    Key `i` is the bytes `text[offsets[i] : offsets[i + 1]]`.
    """

    text: NDArray[np.uint8]
    offsets: NDArray[np.int64]
    counts: NDArray[np.int64]

    @classmethod
    def from_encoder(cls, encoder: Encoder) -> "PackedCounts":
        return cls(*encoder.packed_counts())


class _SortedKeys(NamedTuple):
    """Keys in the order of a vocabulary, with the row that each came from, and its hash."""

    order: NDArray[np.int64]
    keys: PackedCounts
    hashes: NDArray[np.uint64]


def merge_encoders(encoders: list[Encoder]) -> tuple[PackedCounts, list[np.ndarray]]:
    """Return the summed counts of all encoders, and for each a map from its ids to the merged ones.

    It uses a thread for each encoder, and changes them, so they are of no use afterwards.
    """
    first, *others = encoders
    if sum(map(len, others)) > MIN_PARALLEL_KEYS:
        return _merge_by_hash(encoders)
    id_maps = [np.arange(len(encoder), dtype=np.int32) for encoder in encoders]
    for other, id_map in zip(others, id_maps[1:], strict=True):
        first.absorb(other, id_map)
    return PackedCounts.from_encoder(first), id_maps


def _merge_by_hash(encoders: list[Encoder]) -> tuple[PackedCounts, list[np.ndarray]]:
    """Do as `merge_encoders`, with the keys dealt by their hash to a part for each thread."""
    n_threads = len(encoders)
    n_parts = min(n_threads, MAX_PARTS)

    def group(encoder: Encoder) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.int64]]:
        ids, bounds = encoder.group_by_hash(n_parts)
        return ids, ids.copy(), bounds

    old_ids, ids_in_parts, bounds = zip(*run_threads(group, encoders, n_threads), strict=True)

    def merge_part(number: int) -> Encoder:
        part = Encoder()
        part.reserve(max(map(len, encoders)) // n_parts)
        for encoder, ids, edges in zip(encoders, ids_in_parts, bounds, strict=True):
            part.absorb(encoder, ids[edges[number] : edges[number + 1]])
        return part

    parts = run_threads(merge_part, range(n_parts), n_threads)
    if sum(map(len, parts)) > MAX_KEYS:
        raise ValueError("there are over 2**31 distinct tokens")
    first_ids = np.cumsum([0, *map(len, parts)], dtype=np.int32)
    first_bytes = np.cumsum([0, *(part.n_bytes for part in parts)])
    text = np.empty(first_bytes[-1], np.uint8)
    offsets = np.zeros(first_ids[-1] + 1, np.int64)
    counts = np.empty(first_ids[-1], np.int64)

    def finish(number: int) -> NDArray[np.int32]:
        """Copy a part to its place, and return the map of the encoder with the same number."""
        if number < n_parts:
            rows = slice(first_ids[number], first_ids[number + 1])
            parts[number].copy_to(text, first_bytes[number], offsets[1:][rows], counts[rows])
            parts[number].clear()
        encoders[number].clear()
        new_ids = np.repeat(first_ids[:-1], np.diff(bounds[number]))
        new_ids += ids_in_parts[number]
        id_map = np.empty_like(new_ids)
        id_map[old_ids[number]] = new_ids
        return id_map

    id_maps = run_threads(finish, range(n_threads), n_threads)
    return PackedCounts(text, offsets, counts), id_maps


def add_counts(
    encoder: Encoder, extra: PackedCounts, n_threads: int
) -> tuple[PackedCounts, NDArray[np.int32]]:
    """Return the sum of an encoder's counts and `extra`, and the id there of each extra key.

    New keys follow those of the encoder. It is only read, so several threads can search it.
    """

    def find_block(start: int) -> NDArray[np.int32]:
        offsets = extra.offsets[start : start + MIN_PARALLEL_KEYS + 1]
        return encoder.find_spans(extra.text, np.column_stack([offsets[:-1], np.diff(offsets)]))

    known = PackedCounts.from_encoder(encoder)
    n_known = len(encoder)
    block_starts = range(0, len(extra.counts), MIN_PARALLEL_KEYS)
    ids = np.concatenate(run_threads(find_block, block_starts, n_threads))
    new = np.flatnonzero(ids < 0)
    ids[new] = np.arange(n_known, n_known + len(new), dtype=np.int32)

    counts = np.zeros(n_known + len(new), np.int64)
    counts[ids] = extra.counts
    counts[:n_known] += known.counts
    new_text, new_offsets = key_table.gather(extra.text, extra.offsets[new], extra.offsets[1:][new])
    text = np.concatenate([known.text, new_text])
    offsets = np.concatenate([known.offsets, new_offsets[1:] + len(known.text)])
    return PackedCounts(text, offsets, counts), ids


def invert_order(order: NDArray[np.int64], n_ids: int) -> NDArray[np.int32]:
    """Return the position in `order` of each id below `n_ids`, or -1 for one that it lacks.

    One more entry of -1 follows, so that the index -1 (a dropped token) gives -1 again.
    """
    positions = np.full(n_ids + 1, -1, np.int32)
    positions[order] = np.arange(len(order), dtype=np.int32)
    return positions


def sort_by_count(
    packed: PackedCounts, *, integer: bool, n_threads: int = 1
) -> tuple[Vocabulary, NDArray[np.int32]]:
    """Return the vocabulary by falling count and then by key, and each packed key's row in it.

    A key with a count of 0 is left out, and gets the row -1.
    """
    if n_threads > 1 and len(packed.counts) > MIN_PARALLEL_KEYS:
        order, (text, offsets, counts), hashes = _sort_in_parts(packed, n_threads)
    else:
        order, (text, offsets, counts), hashes = _sort_rows(packed, np.flatnonzero(packed.counts))
    slots = key_table.slots_of_distinct_keys(hashes, count_slots(offsets))
    vocabulary = Vocabulary(Keys(text, offsets, integer, slots), counts)
    return vocabulary, invert_order(order, len(packed.counts))


def _order_by_count(packed: PackedCounts, rows: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return some rows by falling count, and then by key."""
    order = sort_keys(packed.text, packed.offsets, rows)
    counts = packed.counts[order]
    # NumPy sorts 16-bit numbers by radix, so sort the clipped counts, and then the few large ones.
    order = order[np.argsort(~np.minimum(counts, MAX_UINT16).astype(np.uint16), kind="stable")]
    commonest = order[: np.count_nonzero(counts >= MAX_UINT16)]
    commonest[:] = commonest[np.argsort(-packed.counts[commonest], kind="stable")]
    return order


def _sort_rows(packed: PackedCounts, rows: NDArray[np.int64]) -> _SortedKeys:
    order = _order_by_count(packed, rows)
    text, offsets = key_table.gather(packed.text, packed.offsets[order], packed.offsets[1:][order])
    keys = PackedCounts(text, offsets, packed.counts[order])
    return _SortedKeys(order, keys, key_table.hash_keys(text, offsets))


def _sort_in_parts(packed: PackedCounts, n_threads: int) -> _SortedKeys:
    """Sort the keys that have a count, by a sample sort with a part for each thread."""
    n_keys = len(packed.counts)
    n_parts = min(n_threads, MAX_PARTS)
    sample = np.arange(0, n_keys, ceil_div(n_keys, SAMPLES_PER_PART * n_parts))
    splitters = _order_by_count(packed, sample)[np.arange(1, n_parts) * len(sample) // n_parts]
    parts = np.empty(n_keys, np.uint8)
    sizes = run_threads(
        lambda rows: assign_parts(*packed, splitters, rows.start, rows.stop, parts),
        row_blocks(n_keys, 1, MIN_PARALLEL_KEYS),
        n_threads,
    )
    first_rows, first_bytes = np.pad(np.sum(sizes, axis=0).cumsum(axis=1), [(0, 0), (1, 0)])
    order = np.empty(first_rows[-1], np.int64)
    hashes = np.empty(len(order), np.uint64)
    text = np.empty(first_bytes[-1], np.uint8)
    offsets = np.zeros(len(order) + 1, np.int64)
    counts = np.empty_like(order)

    def sort_part(number: int) -> None:
        rows = np.flatnonzero(parts == number)
        part = _sort_rows(packed, rows[packed.counts[rows] != 0])
        place = slice(first_rows[number], first_rows[number + 1])
        order[place] = part.order
        hashes[place] = part.hashes
        text[first_bytes[number] : first_bytes[number + 1]] = part.keys.text
        np.add(part.keys.offsets[1:], first_bytes[number], out=offsets[1:][place])
        counts[place] = part.keys.counts

    run_threads(sort_part, range(n_parts), n_threads)
    return _SortedKeys(order, PackedCounts(text, offsets, counts), hashes)
