"""Between `VectorTable` and other programs' files."""

import io
import os
import re
import warnings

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
from fastvec.vectors.storage import T, VectorTable
from fastvec.vectors.subwords.fasttext import compose_fasttext, save_fasttext

FORMATS = ["fv", "text", "binary", "glove", "fasttext", "spacy", "projector", "model2vec"]
SUFFIXES = {".fv": "fv", ".txt": "text", ".vec": "text", ".bin": "binary"}
FOLDER_FILES = {"projector": projector.FILES, "model2vec": model2vec.FILES}
INTEGER = re.compile(r"[-+]?[0-9]{1,64}")


def choose_format(path: PathLike, format: str | None) -> str:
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


def save(table: VectorTable, path: PathLike, format: str | None) -> None:
    format, keys, values = choose_format(path, format), table.keys(), table._values
    rules = table._tokenizer
    verify_mapped(values)
    keys.check()
    if format == "fv":
        Saveable.save(table, path)
    elif format == "fasttext":
        save_fasttext(table, path)
    elif format == "projector":
        projector.write(path, keys, values)
    elif format == "model2vec":
        words = rules.splitter.drops_punctuation
        model2vec.write(path, keys, values, words=words, lowercase=rules.lowercase)
    else:
        word2vec.check_keys(keys, format, allow_spaces=format in ("glove", "spacy"))
        with atomic_output(path) as file:
            word2vec.write(file, keys, values, binary=format == "binary", header=format != "glove")


def read(cls: type[T], name: str, file: io.BufferedReader, limit: int | None) -> T:
    """Read any format but `.fv`. Raises `ValueError`, without the file's name."""
    counts = subwords = None
    with FileBuffer(file) as content:
        if fasttext.is_model(content.head(64)):
            model = fasttext.read(content.read(), limit)
            keys, counts, (matrix, subwords) = model.keys, model.counts, compose_fasttext(model)
        else:
            keys, matrix = word2vec.read(content, limit)
    return without_repeats(cls._wrap(keys, matrix, counts, UNKNOWN_TOKENIZER, subwords), name)


def with_integer_keys(table: T) -> T:
    keys = table.keys()[:]
    for key in map(str, keys):  # `int` alone would read "12_34" as 1234
        if not INTEGER.fullmatch(key) or not -(2**63) <= int(key) < 2**63:
            raise ValueError(f"key_type=int does not fit its key {key!r:.80}")
    return table._take(Keys.of(list(map(int, keys))), slice(None))


def without_repeats(table: T, name: str) -> T:
    keys = table.keys()
    if not len(keys.repeats):
        return table
    warnings.warn(
        f"{name} repeats {len(keys.repeats):,} of its keys, such as {keys[keys.repeats[0]]!r} in "
        f"row {keys.repeats[0] + 1:,}; the first vector of each is kept",
        stacklevel=6,
    )
    rows = np.delete(np.arange(len(keys)), keys.repeats)
    return table._take(keys.take(rows), rows)
