"""fastText's `.bin` models, in its current layout and the two before it."""

import struct
from collections.abc import Iterable
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.io import vector_file
from fastvec._native.keys import key_table
from fastvec.core.keys import Keys
from fastvec.core.validation import MAX_DIM

MAGIC = struct.pack("<i", 793712314)
VERSION = 12
SUPERVISED = 3
LOSSES = {"hierarchical": 1, "negative": 2, "softmax": 3}
MODELS = {"cbow": 1, "skipgram": 2}
RATE_UPDATE = 100  # fastText's default, which only its own training reads
ARGUMENTS = struct.Struct("<12id")
ENTRY_BYTES = 9  # after a word: its count and its type


class FastTextModel(NamedTuple):
    keys: Keys
    counts: NDArray[np.int64]
    word_rows: NDArray[np.float32]
    ngram_rows: NDArray[np.float32]
    shortest: int
    longest: int
    line_end_has_ngrams: bool  # `</s>` has, in older versions


class TrainingSettings(NamedTuple):
    """How a model was trained; these are fastText's defaults."""

    window: int = 5
    epochs: int = 5
    min_count: int = 5
    negatives: int = 5
    loss: int = LOSSES["negative"]
    model: int = MODELS["skipgram"]
    subsample: float = 1e-4


def is_model(head: bytes) -> bool:
    """The oldest files have no signature, so they are known by plausible arguments."""
    if head.startswith(MAGIC) or len(head) < ARGUMENTS.size:
        return head.startswith(MAGIC)
    dim, _, _, _, _, _, loss, model, *_ = ARGUMENTS.unpack_from(head)
    return 0 < dim <= MAX_DIM and 1 <= loss <= 4 and 1 <= model <= 3


def read(data: NDArray[np.uint8], limit: int | None) -> FastTextModel:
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

    entries = vector_file.find_keys(data, position, n_entries, 0, ENTRY_BYTES)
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
    if (counts < 0).any():
        raise ValueError(
            f"word {counts.argmin() + 1:,} of this fastText model has a negative count"
        )
    if longest <= 0 or (version == 11 and model == SUPERVISED):
        n_buckets = 0
    keys, ngram_rows = Keys(*key_table.gather(data, starts, stops)), matrix[n_words:][:n_buckets]
    return FastTextModel(
        keys, counts, matrix[: len(keys)], ngram_rows, shortest, longest, version < 12
    )


def write(
    file: IO[bytes],
    keys: Keys,
    counts: NDArray[np.int64],
    dim: int,
    hashing: tuple[int, int, int],
    settings: TrainingSettings,
    inputs: Iterable[np.ndarray],
    outputs: Iterable[np.ndarray],
) -> None:
    """Write the current version. `hashing` is the shortest and longest n-gram, and the buckets.

    The matrices come in blocks: `inputs` has the words' own rows and then every bucket's.
    """
    (shortest, longest, n_buckets), (*training, loss, model, subsample) = hashing, settings
    if len(keys) + n_buckets >= 2**31:
        raise ValueError(f"fastText cannot number {len(keys):,} words and {n_buckets:,} buckets")
    training = [min(number, 2**31 - 1) for number in training]
    shape = loss, model, n_buckets, shortest, longest
    file.write(MAGIC + struct.pack("<i", VERSION))
    file.write(ARGUMENTS.pack(dim, *training, 1, *shape, RATE_UPDATE, subsample))
    file.write(struct.pack("<3i2q", len(keys), len(keys), 0, counts.sum(), -1))
    tails = np.zeros((len(keys), 1 + ENTRY_BYTES), np.uint8)
    tails[:, 1:9] = counts.astype("<i8")[:, None].view(np.uint8)
    text = keys.text[: keys.offsets[-1]]
    file.write(np.insert(text, keys.offsets[1:].repeat(tails.shape[1]), tails.ravel()).data)
    for n_rows, blocks in (len(keys) + n_buckets, inputs), (len(keys), outputs):
        file.write(struct.pack("<?2q", False, n_rows, dim))
        for block in blocks:
            file.write(np.ascontiguousarray(block, "<f4").data)
