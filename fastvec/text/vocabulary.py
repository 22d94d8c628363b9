"""Encoded text, and merging and ordering the vocabularies that encoders count."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native import keytable
from fastvec._native.encoder import Encoder
from fastvec._native.keysort import sort_keys
from fastvec.core.keys import Keys

MAX_MEMORY = 32 << 20  # bytes of ids; more go to a mapped temporary file

Vocabulary = tuple[NDArray[np.uint8], NDArray[np.int64], NDArray[np.int64]]
"""The text and offsets of packed keys, and their counts."""


class Encoded(NamedTuple):
    """`ids` are rows of `keys`, which go by falling count, with -1 after each line."""

    ids: NDArray[np.int32]
    keys: Keys
    counts: NDArray[np.int64]
    split_natively: bool = False


def merge(encoders: list[Encoder]) -> tuple[Vocabulary, list[np.ndarray]]:
    """Count all keys in the first encoder; return its vocabulary, and each one's ids in it."""
    first, *others = encoders
    ids: list[np.ndarray] = [np.arange(len(first))]
    ids += [first.add(*other.vocabulary()) for other in others]
    return first.vocabulary(), ids


def places(order: NDArray[np.int64], n_ids: int) -> NDArray[np.int32]:
    """Return where each id stands in `order`, or -1. A last entry of -1 is what -1 picks."""
    found = np.full(n_ids + 1, -1, np.int32)
    found[order] = np.arange(len(order), dtype=np.int32)
    return found


def ranked(
    text: NDArray[np.uint8], offsets: NDArray[np.int64], counts: NDArray[np.int64], integer: bool
) -> tuple[Keys, NDArray[np.int64], NDArray[np.int32]]:
    """Return keys and counts by falling count and then by key, and each old id's new one."""
    order = sort_keys(text, offsets, np.arange(len(counts)))
    order = order[np.argsort(-counts[order], kind="stable")]
    keys = Keys(*keytable.gather(text, offsets[order], offsets[order + 1]), integer)
    return keys, counts[order], places(order, len(order))
