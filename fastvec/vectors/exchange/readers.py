"""Reads vectors from other programs' files, whose first bytes tell their format.

Only the tests of those bytes are imported at once, since a process seldom reads two formats.
"""

import io
import warnings
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fastvec.core.keys import Keys
from fastvec.core.patterns import parse_int64
from fastvec.io import paths
from fastvec.io.files import open_single
from fastvec.io.formats import fasttext, key_encoding, npy, word2vec
from fastvec.io.formats.file_buffer import FileBuffer
from fastvec.io.streams import buffered_reader
from fastvec.io.tables.recognition import ARROW_SIGNATURE, AmbiguousJsonError, BadCellError
from fastvec.text.tokenizer import UNKNOWN_TOKENIZER
from fastvec.vectors.exchange.options import LoadOptions
from fastvec.vectors.mapping import VectorMapping
from fastvec.vectors.storage.floats import Float32Storage

V = TypeVar("V", bound=VectorMapping)
# Makes vectors of a class from the name of a file, the file, and the options.
Reader = Callable[[type[V], str, io.BufferedReader, LoadOptions], V]

HEAD_BYTES = 4096


def read_vectors(
    vectors_class: type[V], name: str, file: io.BufferedReader, options: LoadOptions
) -> V:
    """Read any format but `.fv`. Raises `ValueError`, without the file's name."""
    # Each format that has a signature: the test of a file's first bytes, and the reader.
    formats: list[tuple[Callable[[bytes], object], Reader[V]]] = [
        (npy.is_array, _read_npy),
        (ARROW_SIGNATURE.match, _read_table),
        (fasttext.is_model, _read_fasttext),
    ]
    head = file.peek(HEAD_BYTES)[:HEAD_BYTES]
    read = next((read for matches, read in formats if matches(head)), _read_unmarked)
    return _drop_repeated_keys(read(vectors_class, name, file, options), name)


def read_folder(vectors_class: type[V], name: str, options: LoadOptions) -> V:
    """Read the projector's pair of files, or else the Parquet files below a folder."""
    from fastvec.io.formats import projector

    metadata, matrix = (paths.join(name, file_name) for file_name in projector.FILES)
    if not paths.exists(matrix):
        return _drop_repeated_keys(_read_table(vectors_class, name, name, options), name)
    if options.keys is None and options.key_column is not False:
        options = options._replace(keys=metadata)
    with open_single(matrix) as (_, file):
        vectors = _read_table(vectors_class, matrix, file, options._replace(header=False))
    return _drop_repeated_keys(vectors, name)


def _read_table(
    vectors_class: type[V], name: str, file: io.BufferedReader | str, options: LoadOptions
) -> V:
    from fastvec.vectors.exchange.tables import read_table_file

    return read_table_file(vectors_class, name, file, options)


def _read_npy(
    vectors_class: type[V], name: str, file: io.BufferedReader, options: LoadOptions
) -> V:
    from fastvec.vectors.exchange.tables import read_npy

    return read_npy(vectors_class, name, file, options)


def _read_fasttext(
    vectors_class: type[V], name: str, file: io.BufferedReader, options: LoadOptions
) -> V:
    from fastvec.vectors.subwords.fasttext import compose_fasttext

    options.refuse_table_options()
    with FileBuffer(file) as content:
        model = fasttext.read(content.read(), options.limit)
        matrix, subwords = compose_fasttext(model)
    # fastText itself works on bytes, so the model is whole in any encoding.
    if options.encoding is None and (problem := key_encoding.explain_invalid_keys(model.keys)):
        warnings.warn(f"in {name}, {problem}", stacklevel=7)  # the caller of `fv.load`
    return vectors_class._from_parts(
        key_encoding.decode_keys(model.keys, options.encoding),
        Float32Storage(matrix),
        counts=model.counts,
        tokenizer=UNKNOWN_TOKENIZER,
        subwords=subwords,
    )


def _read_unmarked(
    vectors_class: type[V], name: str, file: io.BufferedReader, options: LoadOptions
) -> V:
    """Read a format that has no signature. If that fails, say what else the file is."""
    from fastvec.io.formats.other_kinds import describe_other_kind

    if options.encoding and not key_encoding.extends_ascii(options.encoding):
        file = buffered_reader(name, io.TextIOWrapper(file, options.encoding, newline=""))
        options = options._replace(encoding="utf-8")
    with FileBuffer(file) as content:
        head = content.head(word2vec.HEAD_BYTES)
        try:
            if options.describes_table() or word2vec.is_other_table(head):
                return _read_table(vectors_class, name, content.reopen(name), options)
            return _read_word2vec(vectors_class, content, options)
        except ValueError as error:
            has_records = isinstance(error, BadCellError) and head.lstrip().startswith(b"{")
            is_explained = has_records or isinstance(error, AmbiguousJsonError)
            if not is_explained and (kind := describe_other_kind(head)):
                raise ValueError(f"it is {kind}") from None
            raise


def _read_word2vec(vectors_class: type[V], content: FileBuffer, options: LoadOptions) -> V:
    keys, matrix = word2vec.read(content, options.limit)
    if options.encoding is None and (problem := key_encoding.explain_invalid_keys(keys)):
        raise ValueError(problem)
    return vectors_class._from_parts(
        key_encoding.decode_keys(keys, options.encoding),
        Float32Storage(matrix),
        counts=None,
        tokenizer=UNKNOWN_TOKENIZER,
        subwords=None,
    )


def with_integer_keys(vectors: V) -> V:
    """Return the vectors with their string keys parsed as 64-bit integers."""
    numbers = []
    for key in map(str, vectors.keys()):
        if (number := parse_int64(key)) is None:
            raise ValueError(f"key_type=int does not fit its key {key!r:.80}")
        numbers.append(number)
    return vectors._take(Keys.of(numbers), slice(None))


def _drop_repeated_keys(vectors: V, name: str) -> V:
    """Keep only the first row of each key, with a warning if the file `name` repeats any."""
    keys = vectors.keys()
    if not len(keys.repeats):
        return vectors
    warnings.warn(
        f"{paths.without_credentials(name)} repeats {len(keys.repeats):,} of its keys, such as "
        f"{keys[keys.repeats[0]]!r} in row {keys.repeats[0] + 1:,}; the first vector of each is "
        "kept",
        stacklevel=7,  # the caller of `fv.load`
    )
    rows = np.delete(np.arange(len(keys)), keys.repeats)
    return vectors._take(keys.take(rows), rows)
