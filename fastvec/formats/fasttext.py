"""fastText's `.bin` models, in its current layout and the two before it."""

import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native import keytable, vectorfile
from fastvec.core.keys import Keys
from fastvec.core.search import MAX_DIM

MAGIC = struct.pack("<i", 793712314)
VERSION = 12
SUPERVISED = 3
ARGUMENTS = struct.Struct("<12id")
ENTRY_BYTES = 9  # after a word: its count and its type


class Model(NamedTuple):
    keys: Keys
    counts: NDArray[np.int64]
    word_rows: NDArray[np.float32]
    ngram_rows: NDArray[np.float32]
    shortest: int
    longest: int
    line_end_has_ngrams: bool  # `</s>` has, in older versions


def is_model(head: bytes) -> bool:
    """The oldest files have no signature, so they are known by plausible arguments."""
    if head.startswith(MAGIC) or len(head) < ARGUMENTS.size:
        return head.startswith(MAGIC)
    dim, _, _, _, _, _, loss, model, *_ = ARGUMENTS.unpack_from(head)
    return 0 < dim <= MAX_DIM and 1 <= loss <= 4 and 1 <= model <= 3


def read(data: NDArray[np.uint8], limit: int | None) -> Model:
    """Raises `ValueError`, without the file's name. The arrays are views of `data`."""
    position = 0

    def take(layout: str) -> tuple:
        nonlocal position
        start, position = position, position + struct.calcsize(layout)
        if position > len(data):
            raise ValueError(f"this fastText model is cut short at byte {len(data):,}")
        return struct.unpack_from(layout, data.data, start)

    signed = data[:4].tobytes() == MAGIC
    version = take("<2i")[1] if signed else 0
    if version > VERSION:
        raise ValueError(f"it is a fastText model of version {version}; up to {VERSION} is known")
    dim, _, _, _, _, _, _, model, n_buckets, shortest, longest, _, _ = take(ARGUMENTS.format)
    n_entries, n_words, _, _ = take("<3iq")
    n_pruned = take("<q")[0] if signed else -1
    if not (0 < dim <= MAX_DIM and 0 <= n_words <= n_entries and n_buckets >= 0):
        raise ValueError("the header of this fastText model is damaged")

    entries = vectorfile.find_keys(data, position, n_entries, 0, ENTRY_BYTES)
    if len(entries) < n_entries:
        raise ValueError(f"this fastText model is cut short at word {len(entries) + 1:,}")
    position = int(entries[-1, 1]) + 1 + ENTRY_BYTES if n_entries else position
    position += 8 * max(n_pruned, 0)
    if (signed and take("<?")[0]) or n_pruned >= 0:
        raise ValueError("it is a quantised fastText model (.ftz); load the .bin that it came from")
    shape = take("<2q")
    if shape != (n_words + n_buckets, dim):
        raise ValueError(f"its matrix is {shape[0]} by {shape[1]}, against its header")
    if position + 4 * shape[0] * dim > len(data):
        row = (len(data) - position) // (4 * dim) + 1
        raise ValueError(f"this fastText model is cut short at row {row:,} of {shape[0]:,}")
    matrix = data[position : position + 4 * shape[0] * dim].view("<f4").reshape(shape)

    starts, stops = entries[:n_words][:limit].T.copy()
    counts = data[stops[:, None] + np.arange(1, 9)].view("<i8").ravel()
    if longest <= 0 or (version == 11 and model == SUPERVISED):
        n_buckets = 0
    keys, ngram_rows = Keys(*keytable.gather(data, starts, stops)), matrix[n_words:][:n_buckets]
    return Model(keys, counts, matrix[: len(keys)], ngram_rows, shortest, longest, version < 12)
