"""Saves vectors in any format, and reads them from other programs' files."""

import io
import os
import re
import warnings
from typing import TypeVar

import numpy as np

from fastvec.base.saving import Saveable
from fastvec.core.keys import Keys
from fastvec.core.validation import check_choice
from fastvec.io.checksums import verify_mapped
from fastvec.io.files import uncompressed_suffix
from fastvec.io.formats import fasttext, model2vec, projector, word2vec
from fastvec.io.formats.file_buffer import FileBuffer
from fastvec.io.outputs import atomic_output
from fastvec.io.paths import PathLike, is_stream
from fastvec.text.tokenizer import UNKNOWN_TOKENIZER
from fastvec.vectors.mapping import VectorMapping
from fastvec.vectors.storage.floats import Float32Storage
from fastvec.vectors.subwords.fasttext import compose_fasttext, save_fasttext

V = TypeVar("V", bound=VectorMapping)

FORMATS = ["fv", "text", "binary", "glove", "fasttext", "spacy", "projector", "model2vec"]
SUFFIXES = {".fv": "fv", ".txt": "text", ".vec": "text", ".bin": "binary"}
FOLDER_FILES = {"projector": projector.FILES, "model2vec": model2vec.FILES}
INTEGER = re.compile(r"[-+]?[0-9]{1,64}")


def choose_format(path: PathLike, format: str | None) -> str:
    """Return the given format, or else the one that the path's suffix implies."""
    format = format or SUFFIXES.get(uncompressed_suffix(os.fspath(path)))
    if format is None and is_stream(path):
        return "text"
    if format is None:
        raise ValueError(
            f"cannot tell a format from the name {os.fspath(path)!r}; end it in "
            f"{', '.join(SUFFIXES)}, or give the format: {', '.join(FORMATS)}"
        )
    check_choice("format", format, FORMATS)
    return format


def save_vectors(vectors: VectorMapping, path: PathLike, format: str | None) -> None:
    """Write vectors in one of `FORMATS`, after checking any file that they are mapped from."""
    format = choose_format(path, format)
    keys = vectors.keys()
    verify_mapped(vectors._storage.state())
    keys.check()
    if format == "fv":
        Saveable.save(vectors, path)
    elif format == "fasttext":
        save_fasttext(vectors, path)
    elif format == "projector":
        projector.write(path, keys, vectors._storage.to_floats())
    elif format == "model2vec":
        model2vec.write(
            path,
            keys,
            vectors._storage.to_floats(),
            words=vectors._tokenizer.splitter.drops_punctuation,
            lowercase=vectors._tokenizer.lowercase,
        )
    else:
        word2vec.check_keys(keys, format, allow_spaces=format in ("glove", "spacy"))
        matrix = vectors._storage.to_floats()
        with atomic_output(path) as file:
            word2vec.write(file, keys, matrix, binary=format == "binary", header=format != "glove")


def read_vectors(
    vectors_class: type[V], name: str, file: io.BufferedReader, limit: int | None
) -> V:
    """Read any format but `.fv`. Raises `ValueError`, without the file's name."""
    counts = subwords = None
    with FileBuffer(file) as content:
        if fasttext.is_model(content.head(64)):
            model = fasttext.read(content.read(), limit)
            keys = model.keys
            counts = model.counts
            matrix, subwords = compose_fasttext(model)
        else:
            keys, matrix = word2vec.read(content, limit)
    vectors = vectors_class._from_parts(
        keys, Float32Storage(matrix), counts=counts, tokenizer=UNKNOWN_TOKENIZER, subwords=subwords
    )
    return _drop_repeated_keys(vectors, name)


def with_integer_keys(vectors: V) -> V:
    """Return the vectors with their string keys parsed as 64-bit integers."""
    keys = vectors.keys()[:]
    for key in map(str, keys):  # `int` alone would read "12_34" as 1234.
        if not INTEGER.fullmatch(key) or not -(2**63) <= int(key) < 2**63:
            raise ValueError(f"key_type=int does not fit its key {key!r:.80}")
    return vectors._take(Keys.of(list(map(int, keys))), slice(None))


def _drop_repeated_keys(vectors: V, name: str) -> V:
    """Keep only the first row of each key, with a warning if the file `name` repeats any."""
    keys = vectors.keys()
    if not len(keys.repeats):
        return vectors
    warnings.warn(
        f"{name} repeats {len(keys.repeats):,} of its keys, such as {keys[keys.repeats[0]]!r} in "
        f"row {keys.repeats[0] + 1:,}; the first vector of each is kept",
        stacklevel=5,  # the caller of `fv.load`
    )
    rows = np.delete(np.arange(len(keys)), keys.repeats)
    return vectors._take(keys.take(rows), rows)
