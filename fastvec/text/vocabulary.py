"""Encoded text, and merging and ordering the vocabularies that encoders count."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys import key_table
from fastvec._native.keys.key_sort import sort_keys
from fastvec._native.text.encoder import Encoder
from fastvec.core.keys import Keys
from fastvec.core.memory import row_blocks
from fastvec.core.threads import run_threads
from fastvec.io.spill_array import SpillArray

MAX_MEMORY = 32 << 20  # bytes of ids; more go to a mapped temporary file
MANY_KEYS = 1 << 16

Vocabulary = tuple[NDArray[np.uint8], NDArray[np.int64], NDArray[np.int64]]
"""The text and offsets of packed keys, and their counts."""
Group = tuple[Encoder, list[np.ndarray]]


class Encoded(NamedTuple):
    """`ids` are rows of `keys`, which go by falling count, with -1 after each line."""

    ids: NDArray[np.int32]
    keys: Keys
    counts: NDArray[np.int64]
    split_natively: bool = False


def merge(encoders: list[Encoder]) -> tuple[Vocabulary, list[np.ndarray]]:
    """Return the vocabulary of all encoders, and each one's ids in it. This changes them."""
    n_threads = len(encoders) if sum(map(len, encoders)) > MANY_KEYS else 1
    # Each encoder of a group has its ids in the group's first. Groups merge in pairs.
    groups: list[Group] = [(encoder, [np.arange(len(encoder))]) for encoder in encoders]
    while len(groups) > 1:
        (first, ids), (last, more) = groups[:2]
        if len(groups) == 2 and len(last) >= MANY_KEYS:
            merged, rows = appended(first, last.vocabulary(), n_threads)
            return merged, [*ids, *(rows[own] for own in more)]
        pairs = [groups[i : i + 2] for i in range(0, len(groups), 2)]
        groups = run_threads(_absorb, pairs, n_threads)
    return groups[0][0].vocabulary(), groups[0][1]


def _absorb(groups: list[Group]) -> Group:
    (first, ids), *others = groups
    for other, more in others:
        rows = first.add(*other.vocabulary())
        ids = [*ids, *(rows[own] for own in more)]
    return first, ids


def appended(first: Encoder, last: Vocabulary, n_threads: int) -> tuple[Vocabulary, np.ndarray]:
    """Return both vocabularies as one, and the last's ids in it, without growing a table."""
    (text, offsets, counts), (more, edges, more_counts) = first.vocabulary(), last

    def find(start: int) -> np.ndarray:
        part = edges[start : start + MANY_KEYS + 1]
        return first.find_spans(more, np.column_stack([part[:-1], np.diff(part)]))

    ids = np.concatenate(run_threads(find, range(0, len(more_counts), MANY_KEYS), n_threads))
    new = np.flatnonzero(ids < 0)
    ids[new] = np.arange(len(first), len(first) + len(new), dtype=np.int32)
    totals = np.zeros(len(first) + len(new), np.int64)
    totals[ids] = more_counts
    totals[: len(first)] += counts
    more, edges = key_table.gather(more, edges[new], edges[1:][new])
    offsets = np.concatenate([offsets, edges[1:] + len(text)])
    return (np.concatenate([text, more]), offsets, totals), ids


def places(order: NDArray[np.int64], n_ids: int) -> NDArray[np.int32]:
    """Return where each id stands in `order`, or -1. A last entry of -1 is what -1 picks."""
    found = np.full(n_ids + 1, -1, np.int32)
    found[order] = np.arange(len(order), dtype=np.int32)
    return found


def ranked(
    text: NDArray[np.uint8], offsets: NDArray[np.int64], counts: NDArray[np.int64], integer: bool
) -> tuple[Keys, NDArray[np.int64], NDArray[np.int32]]:
    """Return keys and counts by falling count and then by key, and each old id's new one.

    A key with a count of 0 is left out.
    """
    order = sort_keys(text, offsets, np.flatnonzero(counts))
    # NumPy sorts 16 bits by radix, and few counts need more.
    order = order[np.argsort(~np.minimum(counts, 0xFFFF).astype(np.uint16)[order], kind="stable")]
    common = order[: np.count_nonzero(counts >= 0xFFFF)]
    common[:] = common[np.argsort(-counts[common], kind="stable")]
    keys = Keys(*key_table.gather(text, offsets[order], offsets[order + 1]), integer)
    return keys, counts[order], places(order, len(counts))


def renumbered(ids: NDArray[np.int32], rows: np.ndarray) -> NDArray[np.int32]:
    """Return a text with `rows[i]` for each word `i`."""
    table = np.append(rows, np.int32(-1)).astype(np.int32)  # a line end picks the last entry
    with SpillArray(np.int32, MAX_MEMORY) as spool:
        for part in row_blocks(len(ids), 1):
            spool.append(table[ids[part].clip(-1, len(rows) - 1)])
        return spool.array()
