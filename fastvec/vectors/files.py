"""Between `VectorTable` and other programs' files."""

import io
import os
import warnings
from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from fastvec.core.checks import check_choice
from fastvec.core.container import Saveable
from fastvec.core.files import PathLike, plain_suffix, replacing
from fastvec.core.keys import Keys
from fastvec.core.memory import check_fits, row_blocks
from fastvec.formats import fasttext, model2vec, projector, word2vec
from fastvec.formats.content import Content
from fastvec.text.subwords import Subwords
from fastvec.text.tokenizer import UNKNOWN
from fastvec.vectors.table import VectorTable, check_finite

T = TypeVar("T", bound=VectorTable)

FORMATS = ["fv", "text", "binary", "glove", "fasttext", "spacy", "projector", "model2vec"]
SUFFIXES = {".fv": "fv", ".txt": "text", ".vec": "text", ".bin": "binary"}


def choose_format(path: PathLike, format: str | None) -> str:
    format = format or SUFFIXES.get(plain_suffix(os.fspath(path)))
    if format is None:
        raise ValueError(
            f"cannot tell a format from the name {os.fspath(path)!r}; end it in "
            f"{', '.join(SUFFIXES)}, or give the format: {', '.join(FORMATS)}"
        )
    check_choice("format", format, FORMATS)
    return format


def save(table: VectorTable, path: PathLike, format: str | None) -> None:
    format, keys, values = choose_format(path, format), table.keys(), table._values
    rules = table._tokenizer
    keys.check()
    if format == "fv":
        Saveable.save(table, path)
    elif format == "fasttext":
        save_fasttext(table, path)
    elif format == "projector":
        projector.write(os.path.expanduser(path), keys, values)
    elif format == "model2vec":
        words = rules.split in ("words", "chinese")
        folder = os.path.expanduser(path)
        model2vec.write(folder, keys, values, words=words, lowercase=rules.lowercase)
    else:
        word2vec.check_keys(keys, format, allow_spaces=format in ("glove", "spacy"))
        with replacing(path) as file:
            word2vec.write(file, keys, values, binary=format == "binary", header=format != "glove")


def read(cls: type[T], name: str, file: io.BufferedReader, limit: int | None) -> T:
    """Read any format but `.fv`. Raises `ValueError`, without the file's name."""
    counts = subwords = None
    with Content(file) as content:
        if fasttext.is_model(content.head(64)):
            model = fasttext.read(content.read(), limit)
            keys, counts, (matrix, subwords) = model.keys, model.counts, _compose(model)
        else:
            keys, matrix = word2vec.read(content, limit)
    return without_repeats(cls._wrap(keys, matrix, counts, UNKNOWN, subwords), name)


def with_integer_keys(table: T) -> T:
    try:
        numbers = [int(key) for key in table]
    except ValueError as error:
        raise ValueError(f"key_type=int does not fit its keys: {error}") from None
    return table._take(Keys.of(numbers), slice(None))


def without_repeats(table: T, name: str) -> T:
    keys = table.keys()
    if not len(keys.repeats):
        return table
    warnings.warn(
        f"{name} repeats {len(keys.repeats):,} of its keys, such as {keys[keys.repeats[0]]!r} in "
        f"row {keys.repeats[0] + 1:,}; the first vector of each is kept",
        stacklevel=5,
    )
    rows = np.delete(np.arange(len(keys)), keys.repeats)
    return table._take(keys.take(rows), rows)


def save_fasttext(
    table: VectorTable,
    path: PathLike,
    outputs: np.ndarray | None = None,
    settings: fasttext.Settings | None = None,
) -> None:
    """Write a `.bin`. Each word gets the own row that makes fastText compose its vector."""
    keys, subwords = table.keys(), table._subwords
    keys.check()
    if keys.integer:
        keys = Keys.of(map(str, keys))
    if not len(keys):
        raise ValueError("fastText cannot open a model without words")
    if not keys.text[: keys.offsets[-1]].all():
        key = next(key for key in keys if "\0" in str(key))
        raise ValueError(f"fastText ends a key at a zero byte, so {key!r} cannot be saved")
    hashing, blocks = subwords.hashing if subwords else (0, 0, 0), row_blocks(len(keys), table.dim)

    def inputs() -> Iterator[np.ndarray]:
        for rows in blocks:
            own = table._values[rows].astype(np.float32)
            if subwords:
                means, n_ngrams = _ngram_means(subwords, keys, rows, False)
                own += n_ngrams * (own - means)
            yield own
        for buckets in row_blocks(hashing[2], table.dim):
            assert subwords
            yield subwords.at(np.arange(buckets.start, buckets.stop, dtype=np.int32))

    zeros = np.broadcast_to(np.float32(0), table._values.shape)
    counts = np.ones(len(keys), np.int64) if table.counts is None else table.counts.clip(1)
    layout = table.dim, hashing, settings or fasttext.Settings()
    with replacing(path) as file:
        output_blocks = ((zeros if outputs is None else outputs)[rows] for rows in blocks)
        fasttext.write(file, keys, counts, *layout, inputs(), output_blocks)


def _compose(model: fasttext.Model) -> tuple[np.ndarray, Subwords | None]:
    """Return the finished word vectors: the mean of a word's own row and its n-grams'."""
    size = model.word_rows.nbytes + model.ngram_rows.nbytes
    check_fits(size, "this fastText model", "load its .vec file, which has no n-grams")
    keys, dim = model.keys, model.word_rows.shape[1]
    matrix, subwords = np.empty((len(keys), dim), np.float32), None
    if n_buckets := len(model.ngram_rows):
        ngram_rows = np.empty((n_buckets, dim), np.float32)
        subwords = Subwords(model.shortest, model.longest, n_buckets, ngram_rows)
        for rows in row_blocks(n_buckets, dim):  # in pieces, so that Ctrl-C is prompt
            ngram_rows[rows] = model.ngram_rows[rows]
            if not np.isfinite(ngram_rows[rows]).all():
                raise ValueError("its n-gram rows hold NaN or infinity")
    for rows in row_blocks(len(keys), dim, 1 << 21):
        matrix[rows] = model.word_rows[rows]
        if subwords:
            means, n_ngrams = _ngram_means(subwords, keys, rows, model.line_end_has_ngrams)
            with np.errstate(over="ignore", invalid="ignore"):  # check_finite names the key
                matrix[rows] += n_ngrams * means
                matrix[rows] /= 1 + n_ngrams
    check_finite(keys, matrix)
    return matrix, subwords


def _ngram_means(
    subwords: Subwords, keys: Keys, rows: slice, line_end_has_ngrams: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of each key's n-grams, and as a column how many fastText counts."""
    means, n_ngrams = subwords.means(keys.text, keys.offsets[rows.start : rows.stop + 1])
    if not line_end_has_ngrams:
        n_ngrams[np.arange(rows.start, rows.stop) == keys.find(["</s>"])[0]] = 0
    return means, n_ngrams.astype(np.float32)[:, None]
