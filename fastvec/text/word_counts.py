"""Merges the word counts of several `Encoder`s, and sorts them into a `Vocabulary`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys import key_table
from fastvec._native.keys.key_sort import sort_keys
from fastvec._native.text.encoder import Encoder
from fastvec.core.keys import Keys
from fastvec.core.threads import run_threads
from fastvec.text.vocabulary import Vocabulary

MIN_PARALLEL_KEYS = 1 << 16  # Fewer keys are merged on one thread.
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


class _MergedEncoders(NamedTuple):
    """An encoder that has absorbed others. `id_maps[i]` maps the ids of the i-th to its own."""

    encoder: Encoder
    id_maps: list[np.ndarray]


def merge_encoders(encoders: list[Encoder]) -> tuple[PackedCounts, list[np.ndarray]]:
    """Return the summed counts of all encoders, and for each a map from its ids to the merged ones.

    The encoders absorb each other in pairs, so they are changed.
    """
    n_threads = len(encoders) if sum(map(len, encoders)) > MIN_PARALLEL_KEYS else 1
    groups = [_MergedEncoders(encoder, [np.arange(len(encoder))]) for encoder in encoders]
    while len(groups) > 1:
        first, second = groups[:2]
        if len(groups) == 2 and len(second.encoder) >= MIN_PARALLEL_KEYS:
            # The last merge needs no hash table afterwards, so all threads can share it.
            extra = PackedCounts.from_encoder(second.encoder)
            merged, new_ids = add_counts(first.encoder, extra, n_threads)
            return merged, [*first.id_maps, *(new_ids[id_map] for id_map in second.id_maps)]
        pairs = [groups[i : i + 2] for i in range(0, len(groups), 2)]
        groups = run_threads(_merge_into_first, pairs, n_threads)
    return PackedCounts.from_encoder(groups[0].encoder), groups[0].id_maps


def _merge_into_first(groups: list[_MergedEncoders]) -> _MergedEncoders:
    """Add the keys of the later groups to the encoder of the first, in place."""
    encoder, id_maps = groups[0]
    for other in groups[1:]:
        new_ids = encoder.add(*other.encoder.packed_counts())
        id_maps = [*id_maps, *(new_ids[id_map] for id_map in other.id_maps)]
    return _MergedEncoders(encoder, id_maps)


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


def sort_by_count(packed: PackedCounts, *, integer: bool) -> tuple[Vocabulary, NDArray[np.int32]]:
    """Return the vocabulary by falling count and then by key, and each packed key's row in it.

    A key with a count of 0 is left out, and gets the row -1.
    """
    text, offsets, counts = packed
    order = sort_keys(text, offsets, np.flatnonzero(counts))
    # NumPy sorts 16-bit numbers by radix, so sort the clipped counts, and then the few large ones.
    clipped = np.minimum(counts, MAX_UINT16).astype(np.uint16)
    order = order[np.argsort(~clipped[order], kind="stable")]
    commonest = order[: np.count_nonzero(counts >= MAX_UINT16)]
    commonest[:] = commonest[np.argsort(-counts[commonest], kind="stable")]
    keys = Keys(*key_table.gather(text, offsets[order], offsets[order + 1]), integer)
    return Vocabulary(keys, counts[order]), invert_order(order, len(counts))
