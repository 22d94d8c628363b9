"""fastText's `.bin` models, in its current layout and the two before it."""

import struct
from collections.abc import Iterable
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.io import vector_file
from fastvec._native.keys import key_table
from fastvec.core.keys import Keys
from fastvec.core.logging import log_info
from fastvec.core.validation import MAX_DIM

MAGIC = struct.pack("<i", 793712314)
VERSION = 12
MAX_INT32 = 2**31 - 1
SUPERVISED = 3  # the `model` of a classifier
LOSSES = {"hierarchical": 1, "negative": 2, "softmax": 3}
MODELS = {"cbow": 1, "skipgram": 2}
LR_UPDATE_RATE = 100  # fastText's default, which only its own training reads
# dim, ws, epoch, minCount, neg, wordNgrams, loss, model, bucket, minn, maxn, lrUpdateRate and t
ARGUMENTS = struct.Struct("<12id")
ENTRY_TAIL_BYTES = 9  # after a word and its zero byte: an int64 count, and a byte for its type


class TrainingSettings(NamedTuple):
    """How a model was trained; these are fastText's defaults."""

    window: int = 5
    epochs: int = 5
    min_count: int = 5
    negatives: int = 5
    loss: int = LOSSES["negative"]
    model: int = MODELS["skipgram"]
    subsample: float = 1e-4


class FastTextModel(NamedTuple):
    """The dictionary and the input matrix of a `.bin` file.

    A word's vector is the mean of its row in `word_rows` and its n-grams' rows in `ngram_rows`.
    """

    keys: Keys
    counts: NDArray[np.int64]
    word_rows: NDArray[np.float32]
    ngram_rows: NDArray[np.float32]
    shortest: int  # characters in an n-gram
    longest: int
    line_end_has_ngrams: bool  # Before version 12, `</s>` has n-grams like any word.
    settings: TrainingSettings
    output_start: int  # the position in the file of the output matrix's shape


def is_model(head: bytes) -> bool:
    """Return whether a file's first bytes are those of a fastText model.

    The oldest files have no magic number, so they are recognised by plausible arguments.
    """
    if head.startswith(MAGIC) or len(head) < ARGUMENTS.size:
        return head.startswith(MAGIC)
    dim, _, _, _, _, _, loss, model, *_ = ARGUMENTS.unpack_from(head)
    return 0 < dim <= MAX_DIM and 1 <= loss <= 4 and 1 <= model <= 3


def read(data: NDArray[np.uint8], limit: int | None) -> FastTextModel:
    """Parse the bytes of a `.bin` file, keeping only the first `limit` words if that is given.

    The matrices are views of `data`. Raises `ValueError`, without the file's name.
    """
    position = 0

    def read_fields(layout: str) -> tuple:
        """Unpack the next values by a `struct` format, and move past them."""
        nonlocal position
        start = position
        position += struct.calcsize(layout)
        if position > len(data):
            raise ValueError(f"this fastText model is cut short at byte {len(data):,}")
        return struct.unpack_from(layout, data.data, start)

    has_magic = data[:4].tobytes() == MAGIC
    version = read_fields("<2i")[1] if has_magic else 0
    if version > VERSION:
        raise ValueError(f"it is a fastText model of version {version}; up to {VERSION} is known")
    arguments = read_fields(ARGUMENTS.format)
    dim, window, epochs, min_count, negatives, _, loss, model = arguments[:8]
    n_buckets, shortest, longest, _, subsample = arguments[8:]
    n_entries, n_words, _n_labels, _n_tokens = read_fields("<3iq")
    n_pruned = read_fields("<q")[0] if has_magic else -1
    if not (0 < dim <= MAX_DIM and 0 <= n_words <= n_entries and n_buckets >= 0):
        raise ValueError("the header of this fastText model is damaged")

    entries = vector_file.find_keys(data, position, n_entries, key_end=0, payload=ENTRY_TAIL_BYTES)
    if len(entries) < n_entries:
        raise ValueError(f"this fastText model is cut short at word {len(entries) + 1:,}")
    position = int(entries[-1, 1]) + 1 + ENTRY_TAIL_BYTES if n_entries else position
    position += 8 * max(n_pruned, 0)  # a pair of int32 for each n-gram that pruning kept
    is_quantized = has_magic and read_fields("<?")[0]
    if is_quantized or n_pruned >= 0:
        raise ValueError("it is a quantised fastText model (.ftz); load the .bin that it came from")
    shape = read_fields("<2q")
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
    # fastText ignores the n-gram options of a classifier of version 11.
    if longest <= 0 or (version == 11 and model == SUPERVISED):
        n_buckets = 0
    keys = Keys(*key_table.gather(data, starts, stops))
    log_info(
        "read a fastText model: %d words, %d buckets, %d dimensions", len(keys), n_buckets, dim
    )
    return FastTextModel(
        keys,
        counts,
        word_rows=matrix[: len(keys)],
        ngram_rows=matrix[n_words:][:n_buckets],
        shortest=shortest,
        longest=longest,
        line_end_has_ngrams=version < 12,
        settings=TrainingSettings(window, epochs, min_count, negatives, loss, model, subsample),
        output_start=position + matrix.nbytes + has_magic,  # A flag for quantising comes between.
    )


def read_outputs(data: NDArray[np.uint8], model: FastTextModel) -> NDArray[np.float32]:
    """Return a view of the output matrix of a whole model that is not a classifier."""
    shape = model.word_rows.shape
    header = struct.pack("<2q", *shape)
    stored = data[model.output_start :][: len(header) + model.word_rows.nbytes]
    if len(stored) < len(header) + model.word_rows.nbytes:
        raise ValueError("this fastText model is cut short in its output rows")
    if stored[: len(header)].tobytes() != header:
        raise ValueError("the output rows of this fastText model do not fit its header")
    return stored[len(header) :].view("<f4").reshape(shape)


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
    """Write a `.bin` file of the current version.

    `hashing` is the shortest and longest n-gram length, and the number of buckets. The matrices
    come in blocks of rows: `inputs` has the words' own rows and then every bucket's, and `outputs`
    has a row for each word.
    """
    shortest, longest, n_buckets = hashing
    if len(keys) + n_buckets > MAX_INT32:
        raise ValueError(f"fastText cannot number {len(keys):,} words and {n_buckets:,} buckets")
    log_info(
        "writing a fastText model: %d words, %d buckets, %d dimensions", len(keys), n_buckets, dim
    )
    file.write(MAGIC + struct.pack("<i", VERSION))
    file.write(
        ARGUMENTS.pack(
            dim,
            min(settings.window, MAX_INT32),
            min(settings.epochs, MAX_INT32),
            min(settings.min_count, MAX_INT32),
            min(settings.negatives, MAX_INT32),
            1,  # wordNgrams
            settings.loss,
            settings.model,
            n_buckets,
            shortest,
            longest,
            LR_UPDATE_RATE,
            settings.subsample,
        )
    )

    # The dictionary: the numbers of entries, words, labels, tokens and pruned n-grams (-1 for no
    # pruning), and then each word with its tail.
    file.write(struct.pack("<3i2q", len(keys), len(keys), 0, counts.sum(), -1))
    tails = np.zeros((len(keys), 1 + ENTRY_TAIL_BYTES), np.uint8)
    tails[:, 1:9] = counts.astype("<i8")[:, None].view(np.uint8)
    text = keys.text[: keys.offsets[-1]]
    file.write(np.insert(text, keys.offsets[1:].repeat(tails.shape[1]), tails.ravel()).data)

    # Each matrix follows its shape and a flag that says it is not quantised.
    for n_rows, blocks in (len(keys) + n_buckets, inputs), (len(keys), outputs):
        file.write(struct.pack("<?2q", False, n_rows, dim))
        for block in blocks:
            file.write(np.ascontiguousarray(block, "<f4").data)
