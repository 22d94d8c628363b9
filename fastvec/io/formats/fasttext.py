"""fastText's `.bin` and quantised `.ftz` models, in its current layout and the two before it."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.io import vector_file
from fastvec._native.keys import key_table
from fastvec.core.keys import Keys
from fastvec.core.logging import log_info
from fastvec.core.validation import MAX_DIM

if TYPE_CHECKING:  # Most processes that ask `is_model` read no such file.
    from fastvec.io.formats.quantized_rows import QuantizedRows, Rows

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
CODEBOOK_SIZE = 256  # centroids for each part of a quantised row


class TrainingSettings(NamedTuple):
    """How a model was trained; these are fastText's defaults."""

    window: int = 5
    epochs: int = 5
    min_count: int = 5
    negatives: int = 5
    loss: int = LOSSES["negative"]
    model: int = MODELS["skipgram"]
    subsample: float = 1e-4
    word_ngrams: int = 1


class Dictionary(NamedTuple):
    """A model's words and labels with their counts, and which buckets have a row.

    `kept_buckets` is None unless the model is pruned. It rises, as the buckets' rows do.
    """

    words: Keys
    counts: NDArray[np.int64]
    labels: Keys | None = None
    label_counts: NDArray[np.int64] | None = None
    kept_buckets: NDArray[np.int32] | None = None


class FastTextModel(NamedTuple):
    """The dictionary and the input matrix of a file.

    A word's vector is the mean of its row in `word_rows` and its n-grams' rows in `ngram_rows`.
    """

    version: int  # 0 for the oldest layout
    dictionary: Dictionary
    inputs: Rows  # of all the words, and then of the buckets
    n_words: int  # in the file, which may be more than were read
    n_buckets: int
    shortest: int  # characters in an n-gram
    longest: int  # 0 if there are no such n-grams
    settings: TrainingSettings
    output_start: int  # the position in the file that follows the input matrix

    @property
    def keys(self) -> Keys:
        return self.dictionary.words

    @property
    def counts(self) -> NDArray[np.int64]:
        return self.dictionary.counts

    @property
    def word_rows(self) -> Rows:
        return self.inputs[: len(self.keys)]

    @property
    def ngram_rows(self) -> Rows:
        """The buckets' rows, or no rows if only word n-grams use them."""
        return self.inputs[self.n_words :] if self.longest else self.inputs[:0]

    @property
    def line_end_has_ngrams(self) -> bool:
        """Before version 12, `</s>` has n-grams like any word."""
        return self.version < 12


class _Cursor:
    """Reads a file's bytes in order, and raises `ValueError` at their end."""

    def __init__(self, data: NDArray[np.uint8], position: int = 0) -> None:
        self.data = data
        self.position = position

    def array(self, dtype: str, length: int) -> np.ndarray:
        """Return a view of the next values, which need not be aligned."""
        start = self.position
        self.position += np.dtype(dtype).itemsize * length
        if self.position > len(self.data):
            raise ValueError(f"this fastText model is cut short at byte {len(self.data):,}")
        return self.data[start : self.position].view(dtype)

    def fields(self, layout: str) -> tuple:
        """Unpack the next values by a `struct` format."""
        return struct.unpack(layout, self.array("u1", struct.calcsize(layout)).data)


def is_model(head: bytes) -> bool:
    """Return whether a file's first bytes are those of a fastText model.

    The oldest files have no magic number, so they are recognised by plausible arguments.
    """
    if head.startswith(MAGIC) or len(head) < ARGUMENTS.size:
        return head.startswith(MAGIC)
    dim, _, _, _, _, _, loss, model, *_ = ARGUMENTS.unpack_from(head)
    return 0 < dim <= MAX_DIM and 1 <= loss <= 4 and 1 <= model <= 3


def read(data: NDArray[np.uint8], limit: int | None) -> FastTextModel:
    """Parse the bytes of a file, keeping only the first `limit` words if that is given.

    A matrix of floats is a view of `data`. Raises `ValueError`, without the file's name.
    """
    cursor = _Cursor(data)
    has_magic = data[:4].tobytes() == MAGIC
    version = cursor.fields("<2i")[1] if has_magic else 0
    if version > VERSION:
        raise ValueError(f"it is a fastText model of version {version}; up to {VERSION} is known")
    arguments = cursor.fields(ARGUMENTS.format)
    dim, window, epochs, min_count, negatives, word_ngrams, loss, model = arguments[:8]
    n_buckets, shortest, longest, _, subsample = arguments[8:]
    n_entries, n_words, n_labels, _n_tokens = cursor.fields("<3iq")
    n_kept = cursor.fields("<q")[0] if has_magic else -1
    has_entries = min(n_words, n_labels) >= 0 and n_words + n_labels == n_entries
    if not (0 < dim <= MAX_DIM and has_entries and n_buckets >= max(n_kept, 0)):
        raise ValueError("the header of this fastText model is damaged")

    entries = vector_file.find_keys(data, cursor.position, n_entries, 0, ENTRY_TAIL_BYTES)
    if len(entries) < n_entries:
        raise ValueError(f"this fastText model is cut short at word {len(entries) + 1:,}")
    if n_entries:
        cursor.position = int(entries[-1, 1]) + 1 + ENTRY_TAIL_BYTES
    dictionary = Dictionary(
        *_read_entries(data, entries[:n_words][:limit], "word"),
        *_read_entries(data, entries[n_words:], "label"),
    )
    bucket_rows = cursor.array("<i4", 2 * max(n_kept, 0)).reshape(-1, 2)
    is_quantized = has_magic and cursor.fields("<?")[0]
    if n_kept >= 0 and not is_quantized:
        raise ValueError("this fastText model is pruned but not quantised, which fastText refuses")
    shape = n_words + (n_buckets if n_kept < 0 else n_kept), dim
    inputs = _read_matrix(cursor, shape, is_quantized)
    if n_kept >= 0:
        buckets, rows = _sort_kept_buckets(bucket_rows, n_buckets)
        dictionary = dictionary._replace(kept_buckets=buckets)
        inputs = inputs[np.append(np.arange(n_words), n_words + rows)]

    # fastText ignores the n-gram options of a classifier of version 11.
    if longest < 0 or not n_buckets or (version == 11 and model == SUPERVISED):
        longest = 0
    log_info(
        "read a fastText model: %d words, %d buckets, %d dimensions",
        len(dictionary.words),
        n_buckets,
        dim,
    )
    settings = TrainingSettings(
        window, epochs, min_count, negatives, loss, model, subsample, word_ngrams
    )
    return FastTextModel(
        version=version,
        dictionary=dictionary,
        inputs=inputs,
        n_words=n_words,
        n_buckets=n_buckets,
        shortest=shortest,
        longest=longest,
        settings=settings,
        output_start=cursor.position,
    )


def read_outputs(data: NDArray[np.uint8], model: FastTextModel) -> Rows:
    """Return the output matrix, which has a row for each label of a classifier, or each word."""
    cursor = _Cursor(data, model.output_start)
    is_flagged = model.version != 0 and cursor.fields("<?")[0]
    is_classifier = model.settings.model == SUPERVISED
    n_rows = len(model.dictionary.labels or ()) if is_classifier else model.n_words
    is_quantized = is_flagged and not isinstance(model.inputs, np.ndarray)
    return _read_matrix(cursor, (n_rows, model.inputs.shape[1]), is_quantized, "output ")


def _read_entries(
    data: NDArray[np.uint8], entries: NDArray[np.int64], kind: str
) -> tuple[Keys, NDArray[np.int64]]:
    """Return the keys that lie at these `(start, stop)` in a file, and their counts."""
    starts, stops = entries.T.copy()
    counts = data[stops[:, None] + np.arange(1, 9)].view("<i8").ravel()
    if (counts < 0).any():
        raise ValueError(
            f"{kind} {counts.argmin() + 1:,} of this fastText model has a negative count"
        )
    return Keys(*key_table.gather(data, starts, stops)), counts


def _sort_kept_buckets(
    pairs: NDArray[np.int32], n_buckets: int
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Check pairs of a bucket and its row among the kept ones, and return both by rising bucket."""
    buckets, rows = pairs[np.argsort(pairs[:, 0])].T.copy()
    if (pairs < 0).any() or (pairs >= [n_buckets, len(pairs)]).any() or not np.diff(buckets).all():
        raise ValueError("the list of n-grams that pruning kept in this fastText model is damaged")
    return buckets, rows.astype(np.int64)


def _read_matrix(
    cursor: _Cursor, shape: tuple[int, int], is_quantized: bool, which: str = ""
) -> Rows:
    """Read a matrix that must have this shape. `which` names it in errors."""
    n_rows, dim = shape
    has_norms = is_quantized and cursor.fields("<?")[0]
    if (found := cursor.fields("<2q")) != shape:
        raise ValueError(f"its {which}matrix is {found[0]} by {found[1]}, against its header")
    if is_quantized:
        return _read_quantized(cursor, n_rows, dim, has_norms)
    if (n_whole := (len(cursor.data) - cursor.position) // (4 * dim)) < n_rows:
        where = which and f"in its {which}rows, "
        raise ValueError(
            f"this fastText model is cut short {where}at row {n_whole + 1:,} of {n_rows:,}"
        )
    return cursor.array("<f4", n_rows * dim).reshape(shape)


def _read_quantized(cursor: _Cursor, n_rows: int, dim: int, has_norms: bool) -> QuantizedRows:
    """Read what follows the shape of a quantised matrix, as a copy."""
    from fastvec.io.formats.quantized_rows import QuantizedRows

    codes = cursor.array("u1", cursor.fields("<I")[0]).copy()
    n_parts, dsub, centroids = _read_codebooks(cursor, dim)
    if len(codes) != n_rows * n_parts:
        raise ValueError(f"it has {len(codes):,} codes for {n_rows:,} rows of {n_parts:,} parts")
    return QuantizedRows.from_state(
        {
            "dim": dim,
            "dsub": dsub,
            "codes": codes.reshape(n_rows, n_parts),
            "centroids": centroids,
            "norm_codes": cursor.array("u1", n_rows).copy() if has_norms else None,
            "norms": _read_codebooks(cursor, 1)[2] if has_norms else None,
        }
    )


def _read_codebooks(cursor: _Cursor, dim: int) -> tuple[int, int, NDArray[np.float32]]:
    """Return a quantiser's number of parts, the columns in a part, and its flat centroids."""
    sizes = cursor.fields("<4i")
    _, n_parts, dsub, _ = sizes
    if dsub < 1 or sizes != _codebook_sizes(dim, dsub):
        raise ValueError("a quantiser of this fastText model does not fit its matrix")
    return n_parts, dsub, cursor.array("<f4", CODEBOOK_SIZE * dim).copy()


def _codebook_sizes(dim: int, dsub: int) -> tuple[int, int, int, int]:
    """Return the columns, the parts, and the columns in a part and in the last one."""
    n_earlier, last_column = divmod(dim - 1, dsub)
    return dim, n_earlier + 1, dsub, last_column + 1


def write(
    file: IO[bytes],
    dictionary: Dictionary,
    dim: int,
    hashing: tuple[int, int, int],
    settings: TrainingSettings,
    inputs: Iterable[np.ndarray] | QuantizedRows,
    outputs: Iterable[np.ndarray] | QuantizedRows,
) -> None:
    """Write a file of the current version.

    `hashing` is the shortest and longest n-gram length, and the number of buckets. A matrix is
    quantised, or comes in blocks of rows. `inputs` has the words' own rows and then the buckets',
    and `outputs` has a row for each label, or for each word if there are no labels.
    """
    words, counts, labels, label_counts, kept_buckets = dictionary
    shortest, longest, n_buckets = hashing
    if len(words) + n_buckets > MAX_INT32:
        raise ValueError(f"fastText cannot number {len(words):,} words and {n_buckets:,} buckets")
    log_info(
        "writing a fastText model: %d words, %d buckets, %d dimensions", len(words), n_buckets, dim
    )
    file.write(MAGIC + struct.pack("<i", VERSION))
    file.write(
        ARGUMENTS.pack(
            dim,
            min(settings.window, MAX_INT32),
            min(settings.epochs, MAX_INT32),
            min(settings.min_count, MAX_INT32),
            min(settings.negatives, MAX_INT32),
            settings.word_ngrams,
            settings.loss,
            settings.model,
            n_buckets,
            shortest,
            longest,
            LR_UPDATE_RATE,
            settings.subsample,
        )
    )

    # The dictionary: the numbers of entries, words, labels, tokens and kept buckets (-1 for no
    # pruning), then each entry with its tail, and then each kept bucket with its place among them.
    n_labels = len(labels or ())
    n_kept = -1 if kept_buckets is None else len(kept_buckets)
    sizes = len(words) + n_labels, len(words), n_labels, counts.sum(), n_kept
    file.write(struct.pack("<3i2q", *sizes))
    _write_entries(file, words, counts, is_label=False)
    if labels is not None and label_counts is not None:
        _write_entries(file, labels, label_counts, is_label=True)
    if kept_buckets is not None:
        file.write(np.column_stack([kept_buckets, np.arange(n_kept)]).astype("<i4").tobytes())

    _write_matrix(file, (len(words) + (n_buckets if n_kept < 0 else n_kept), dim), inputs)
    _write_matrix(file, (n_labels or len(words), dim), outputs)


def _write_entries(file: IO[bytes], keys: Keys, counts: NDArray[np.int64], is_label: bool) -> None:
    tails = np.zeros((len(keys), 1 + ENTRY_TAIL_BYTES), np.uint8)
    tails[:, 1:9] = counts.astype("<i8")[:, None].view(np.uint8)
    tails[:, 9] = is_label
    text = keys.text[: keys.offsets[-1]]
    file.write(np.insert(text, keys.offsets[1:].repeat(tails.shape[1]), tails.ravel()).data)


def _write_matrix(
    file: IO[bytes], shape: tuple[int, int], rows: Iterable[np.ndarray] | QuantizedRows
) -> None:
    """Write a flag that says whether a matrix is quantised, and then the matrix."""
    if isinstance(rows, Iterable):
        file.write(struct.pack("<?2q", False, *shape))
        for block in rows:
            file.write(np.ascontiguousarray(block, "<f4").data)
        return
    file.write(struct.pack("<2?2qi", True, rows.norms is not None, *shape, rows.codes.size))
    file.write(rows.codes.tobytes())
    file.write(struct.pack("<4i", *_codebook_sizes(rows.dim, rows.dsub)))
    file.write(rows.state()["centroids"].tobytes())
    if rows.norms is not None and rows.norm_codes is not None:
        file.write(rows.norm_codes.tobytes())
        file.write(struct.pack("<4i", *_codebook_sizes(1, 1)))
        file.write(rows.norms.tobytes())
