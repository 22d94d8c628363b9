"""Vectors to and from tables: CSV, Parquet, Arrow, DataFrames, and bare matrices with keys."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterable
from typing import IO, TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys import key_table
from fastvec.core.keys import Key, Keys, as_iterated
from fastvec.core.patterns import PLAIN_INTEGER, lazy_pattern
from fastvec.core.threads import count_threads
from fastvec.core.validation import MAX_DIM
from fastvec.io.csv_cells import unescape_formula
from fastvec.io.files import open_single, uncompressed_suffix
from fastvec.io.formats import npy, text_rows
from fastvec.io.formats.file_buffer import FileBuffer
from fastvec.io.formats.float_copy import copy_as_float32
from fastvec.io.paths import PathLike
from fastvec.io.tables import writing
from fastvec.io.tables.delimited import read_head
from fastvec.io.tables.opening import open_table
from fastvec.io.tables.recognition import ColumnKey, is_table
from fastvec.io.tables.rows import choose_delimiter, first_rows, usual_width
from fastvec.io.tables.table import Table, ends_in_total
from fastvec.text.tokenizer import UNKNOWN_TOKENIZER
from fastvec.vectors.exchange import table_columns as names
from fastvec.vectors.exchange.options import LoadOptions
from fastvec.vectors.exchange.table_columns import choose_columns, find_key_column
from fastvec.vectors.mapping import VectorMapping
from fastvec.vectors.storage.floats import Float32Storage
from fastvec.vectors.validation import check_counts, check_finite

if TYPE_CHECKING:
    import pyarrow

V = TypeVar("V", bound=VectorMapping)

SAMPLE_ROWS = 20
QUOTED = lazy_pattern(r'^"((?:[^"]|"")*)"$')
OWN_HEADER = lazy_pattern(
    rb"(?:key|id)([,\t])(?:count\1)?d0[\r\n,\t]"
)  # as `write_table` writes it


def read_table_file(
    vectors_class: type[V], name: str, source: io.BufferedReader | str, options: LoadOptions
) -> V:
    """Read a table of any format from an open file, or from a folder of Parquet files."""
    own_header = None if isinstance(source, str) else OWN_HEADER.match(source.peek(64))
    with open_table(
        source,
        numeric=True,
        header=True if own_header and options.header is None else options.header,
        delimiter=own_header[1].decode() if own_header else options.delimiter,
        encoding=options.encoding or "utf-8",
        errors="surrogateescape" if options.keeps_invalid_bytes() else "strict",
        name="the table",
        keyed=not options.describes_table(),
    ) as table:
        if own_header and not table.number_columns:  # It has no rows to tell its columns by.
            table.number_columns = list(range(1, table.n_columns))
        if options.key_type is int and table.names is None and not options.names_keys():
            options = options._replace(key_column=0)
        return _read_table(vectors_class, table, options)


def from_table(
    vectors_class: type[V],
    source: Any,
    options: LoadOptions,
    fallback_keys: Iterable[Key] | None = None,
) -> V:
    """Read a table in memory, in which no key may be repeated.

    `fallback_keys` take the place of row numbers, if no column holds keys.
    """
    if not is_table(source):
        raise TypeError(f"expected a table of pandas, Polars or Arrow; got {type(source).__name__}")
    with open_table(source, numeric=True) as table:
        try:
            vectors = _read_table(vectors_class, table, options, fallback_keys)
        except ValueError as error:
            raise ValueError(f"cannot make vectors of the table: {error}") from None
    Keys.of(vectors.keys())
    return vectors


def _read_table(
    vectors_class: type[V],
    table: Table,
    options: LoadOptions,
    fallback_keys: Iterable[Key] | None = None,
) -> V:
    key_column = options.key_column if options.keys is None else False
    columns = choose_columns(table, key_column, options.columns)
    if len(columns.values) > MAX_DIM:  # Reading so many columns first would take seconds.
        _check_dim(len(columns.values))
    labels = [i for i in (columns.key, columns.counts) if i is not None]
    limit = options.limit
    cells, matrix = table.read(labels, columns.values, np.float32, count_threads(-1), limit)
    if columns.key is None:
        if fallback_keys is not None:
            options = options._replace(keys=fallback_keys)
        keys = _given_keys(len(matrix), options)
    else:
        is_id = table.names is not None and table.names[columns.key] == names.INTEGER_KEY_NAME
        is_untyped = table.integer_columns is None
        keys = _pack_keys(_as_integers(cells[0]) if is_id and is_untyped else cells[0])
        if key_column is None and is_untyped and ends_in_total(cells, matrix):
            raise ValueError(
                "its last row is the total of the others; remove it, or pass key_column= "
                "(--key-column) if it is a vector"
            )
        if key_column is None:
            _check_found_keys(keys, is_untyped and not names.is_named_as_keys(table, columns.key))
    return _assemble(vectors_class, keys, matrix, None if columns.counts is None else cells[-1])


def _check_found_keys(keys: Keys, may_be_values: bool) -> None:
    """Raise if a column that the user did not name seems to hold labels of classes, or values."""
    first = keys[:SAMPLE_ROWS]
    if may_be_values and text_rows.end_in_values([f" {key}" for key in first]):
        raise ValueError(f"its keys end in numbers, as {first[0]!r:.60} does; {names.KEY_OPTIONS}")
    if len(keys.repeats):
        row = keys.repeats[0]
        raise ValueError(
            f"its key {keys[row]!r:.60} is repeated in row {row + 1:,}; {names.KEY_OPTIONS}"
        )


def read_npy(vectors_class: type[V], name: str, file: io.BufferedReader, options: LoadOptions) -> V:
    """Read a matrix, under the keys that were given, those that follow it, or row numbers."""
    if options.columns is not None or (options.key_column and options.keys is None):
        raise ValueError("a .npy file has no named columns; to give its keys, pass keys=")
    with FileBuffer(file) as content:
        stored, labels = npy.read(content.read())
        _check_dim(stored.shape[1])
        if labels and not options.names_keys():
            options = options._replace(keys=labels["keys"])
        matrix = stored[: options.limit]
        keys = _given_keys(len(matrix), options)
        matrix = _copy_finite(keys, matrix)
    counts = labels.get("counts")
    return _assemble(
        vectors_class, keys, matrix, counts[: len(keys)] if isinstance(counts, list) else None
    )


def _copy_finite(keys: Keys, stored: np.ndarray) -> NDArray[np.float32]:
    """Return a float32 copy of a matrix, or name the first key whose row is not finite there."""
    are_finite: list[np.bool_] = []
    matrix = copy_as_float32(stored, lambda _, block: are_finite.append(np.isfinite(block).all()))
    if not all(are_finite):
        check_finite(keys, matrix)
    return matrix


def _assemble(
    vectors_class: type[V], keys: Keys, matrix: NDArray[np.float32], counts: list[Any] | None
) -> V:
    _check_dim(matrix.shape[1])
    return vectors_class._from_parts(
        keys,
        Float32Storage(matrix),
        counts=None if counts is None else _parse_counts(counts, len(keys)),
        tokenizer=UNKNOWN_TOKENIZER,
        subwords=None,
    )


def _check_dim(dim: int) -> None:
    if not 0 < dim <= MAX_DIM:
        raise ValueError(f"its vectors have {dim:,} dimensions; 1 to {MAX_DIM:,} are supported")


def _parse_counts(cells: list[Any], n_keys: int) -> NDArray[np.int64]:
    try:
        if cells and isinstance(cells[0], str):
            cells = [int(cell.removesuffix(".0")) for cell in cells]
        return check_counts(n_keys, np.array(cells))
    except (AttributeError, OverflowError, TypeError, ValueError):
        raise ValueError("its counts must be whole numbers, none of them negative") from None


def _as_integers(cells: list[Any]) -> list[Any]:
    """Return text as integers if that loses nothing, as it would for "007"."""
    if not all(isinstance(cell, str) and PLAIN_INTEGER.fullmatch(cell) for cell in cells):
        return cells
    integers = list(map(int, cells))
    return integers if all(-(2**63) <= number < 2**63 for number in integers) else cells


def _pack_keys(cells: list[Any]) -> Keys:
    """Return a column's keys, which may repeat."""
    is_integer = bool(cells) and not isinstance(cells[0], str)
    try:
        return Keys(*key_table.pack(cells, is_integer), is_integer)
    except TypeError as error:
        raise ValueError(f"its {error!s:.200}") from None


def _given_keys(n_rows: int, options: LoadOptions) -> Keys:
    """Return the keys that `keys=` gives for the rows that were read, or else row numbers."""
    given = options.keys
    if given is None:
        # The stored form of an integer key is the integer plus 2**63, in eight big-endian bytes.
        text = (np.arange(n_rows, dtype=np.uint64) | np.uint64(1 << 63)).astype(">u8")
        return Keys(text.view(np.uint8), 8 * np.arange(n_rows + 1), integer=True)
    keys = _read_keys(given, options) if isinstance(given, str | os.PathLike) else _as_list(given)
    if len(keys[: options.limit]) != n_rows:
        raise ValueError(f"it has {n_rows:,} rows, and there are {len(keys):,} keys")
    return _pack_keys(keys[:n_rows])


def _as_list(keys: Iterable[Key]) -> list[Any]:
    if type(keys) in (set, frozenset):
        raise TypeError("keys= needs the order of the rows, which a set lacks; pass a list")
    if hasattr(keys, "to_pylist"):  # Arrow's arrays iterate as scalars of their own.
        return keys.to_pylist()
    return as_iterated(keys)


def _read_keys(path: PathLike, options: LoadOptions) -> list[Any]:
    """Return the keys in a `.npy` array, in a column of CSV, or in a text file of one on each line.

    As in the projector's metadata, a first line with a tab is the header of several columns.
    """
    with open_single(path) as (name, file):
        data = file.read()
    if npy.is_array(data):
        return npy.read_array(np.frombuffer(data, np.uint8))[0].reshape(-1).tolist()
    errors = "surrogateescape" if options.keeps_invalid_bytes() else "strict"
    try:
        text = data.decode(options.encoding or "utf-8", errors).removeprefix("\ufeff")
    except UnicodeError:
        raise ValueError(f"{name} is not {options.encoding or 'UTF-8'}; pass encoding=") from None
    lines = [line for line in re.split(r"\r\n?|\n", text) if line.strip(" \t")]
    if lines and "\t" in lines[0]:
        return _read_key_column(name, text, "\t", True, options.key_column)
    suffix = uncompressed_suffix(name)
    if suffix == ".tsv" or not lines:
        return list(map(unescape_formula, lines))
    head = read_head(io.StringIO(text, newline=""))
    delimiter = choose_delimiter(head, allow_spaces=False)
    rows = [row.cells for row in first_rows(head, delimiter) if row.cells]
    if usual_width(rows) > 1 and (suffix == ".csv" or options.key_column is not None):
        is_named = any(names.KEY_LIKE.fullmatch(cell.lower()) for cell in rows[0])
        header = is_named or isinstance(options.key_column, str) or None
        return _read_key_column(name, text, delimiter, header, options.key_column)
    if suffix == ".csv":
        cells = (QUOTED.sub(lambda found: found[1].replace('""', '"'), line) for line in lines)
        return list(map(unescape_formula, cells))
    if len(lines) > 1 and all(re.search(re.escape(delimiter) + r"\S", line) for line in lines):
        raise ValueError(
            f"each line of {name} holds {delimiter!r}, and could be a key or a row of a table; "
            "pass key_column= (--key-column) for a table, or else the keys as a list, or end the "
            "file's name in .tsv"
        )
    return lines


def _read_key_column(
    name: str, text: str, delimiter: str, header: bool | None, column: ColumnKey | None
) -> list[Any]:
    """Return the keys in a table's column, or in the only column that can hold keys."""
    file = io.StringIO(text, newline="")
    with open_table(file, header=header, delimiter=delimiter, name=name) as table:
        if column is None:
            column = find_key_column(table, list(range(table.n_columns)), has_values=True)
        return table.read([table.find(column or 0)]).cells[0]


def write_table(file: IO[bytes], vectors: VectorMapping, format: str) -> None:
    """Write a row for each key, in a format of `FORMAT_OF_SUFFIX`."""
    is_delimited = format in ("csv", "tsv")
    key_name = names.INTEGER_KEY_NAME if is_delimited and vectors.keys().integer else names.KEY_NAME
    keys = vectors.keys()[:] if is_delimited else _keys_in_arrow(vectors.keys())
    vector_name = names.DIMENSION_PREFIX if is_delimited else names.VECTOR_NAME
    labels = _label_columns(vectors, key_name, keys)
    writing.write_table(file, format, labels, np.asarray(vectors), vector_name)


def to_arrow(vectors: VectorMapping) -> pyarrow.Table:
    labels = _label_columns(vectors, names.KEY_NAME, _keys_in_arrow(vectors.keys()))
    return writing.to_arrow(labels, np.asarray(vectors), names.VECTOR_NAME)


def _label_columns(vectors: VectorMapping, key_name: str, keys: Any) -> list[writing.Column]:
    counts = [] if vectors.counts is None else [(names.COUNT_NAMES[0], vectors.counts)]
    return [(key_name, keys), *counts]


def _keys_in_arrow(keys: Keys) -> pyarrow.Array:
    if (array := to_arrow_keys(keys)) is None:
        key = next(key for key in keys if re.search("[\ud800-\udfff]", str(key)))
        raise ValueError(f"Arrow cannot hold the key {key!r}, which is not UTF-8; save as .fv")
    return array


def to_arrow_keys(keys: Keys) -> pyarrow.Array | None:
    """Return a copy of the keys as an Arrow array, or None if one is not UTF-8."""
    import pyarrow

    if keys.integer:
        return pyarrow.array(keys[:], pyarrow.int64())
    # Arrow packs strings just as `Keys` does.
    offsets = pyarrow.py_buffer(keys.offsets.copy())
    text = pyarrow.py_buffer(keys.text.copy())
    try:
        strings = pyarrow.LargeStringArray.from_buffers(len(keys), offsets, text)
        strings.validate(full=True)
    except pyarrow.ArrowInvalid:
        return None
    return strings
