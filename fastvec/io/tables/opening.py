"""Opening a table of any format, which its content tells."""

import codecs
import io
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import IO, Any

from fastvec.io import paths
from fastvec.io.files import open_single, seekable, uncompressed_suffix
from fastvec.io.paths import PathLike
from fastvec.io.tables.delimited import DelimitedTable, read_head
from fastvec.io.tables.recognition import (
    ARROW_SIGNATURE,
    JSON_SUFFIXES,
    ColumnKey,
    check_is_no_document,
    is_missing,
    is_table,
)
from fastvec.io.tables.records import JSON_START, RecordTable, parse_json
from fastvec.io.tables.rows import Row, choose_delimiter, split_whole_rows
from fastvec.io.tables.table import Table, check_width

TableSource = PathLike | IO[bytes] | IO[str] | Any
"""A path or URL, an open file, or a table in memory."""

DELIMITER_NAMES = {"\\t": "\t", "tab": "\t", "space": " "}  # A shell makes these hard to type.


@contextmanager
def open_table(
    source: TableSource,
    *,
    numeric: bool = False,
    column: ColumnKey | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    encoding: str = "utf-8",
    errors: str = "strict",
    name: str | None = None,
    keyed: bool = False,
) -> Iterator[Table]:
    """Give a table in CSV, JSON, JSON Lines, Parquet or Arrow, or one in memory.

    Args:
        numeric: whether the table is mostly numbers. Its CSV may then be separated by spaces, and
            a first row of numbers that could be names is an error unless `header` is given.
            An index of ids that pandas noted as a range becomes a column.
        column: a column that will be asked for. Its name shows which line of CSV is the header.
        header: whether CSV has a header. None decides by the content.
        delimiter: the separator of CSV. None decides by `choose_delimiter`.
        errors: what to do with bytes that are invalid in `encoding`, as in `open`.
        name: the name of a reader that `open_members` gave, which is then read as it is.
        keyed: whether a JSON object of lists of numbers has a row, `key` and `vector`, for each.
    """
    if header not in (None, True, False) or type(header) is int:
        raise ValueError(f"header must be True, False or None; got {header!r}")
    delimiter = _check_delimiter(delimiter)
    with _open_source(source, name, encoding, errors, column, keyed) as (name, opened):
        if isinstance(opened, Table):
            from fastvec.io.tables.arrow import ArrowTable

            check_width(name, opened.n_columns)
            if numeric and isinstance(opened, ArrowTable):
                opened = opened.with_range_index()
            yield opened
            return
        head, rest = opened
        yield DelimitedTable(
            name, head, rest, delimiter=delimiter, header=header, numeric=numeric, column=column
        )


def read_rows(
    source: TableSource, *, delimiter: str | None = None, encoding: str = "utf-8"
) -> tuple[str, list[Row]]:
    """Return the name of a small table, and all of its rows that are not empty, as strings.

    Titles, comments and any header are rows like the others, so rows may differ in width. Spaces
    may be the separator. In formats that name their columns, the names are the row of line 0.
    """
    delimiter = _check_delimiter(delimiter)
    with _open_source(source, None, encoding, "strict", None) as (name, opened):
        if isinstance(opened, Table):
            check_width(name, opened.n_columns)
            columns = opened.read(range(opened.n_columns)).cells
            texts = (["" if is_missing(c) else str(c) for c in column] for column in columns)
            rows = [Row(0, opened.names or [])]
            rows += [Row(i, list(cells)) for i, cells in enumerate(zip(*texts, strict=True), 1)]
        else:
            head, rest = opened
            delimiter = delimiter or choose_delimiter(head, allow_spaces=True)
            rows = list(split_whole_rows([*head, *rest], delimiter))
            check_width(name, max(len(row.cells) for row in rows))
    return name, [row for row in rows if any(row.cells)]


def _check_delimiter(delimiter: str | None) -> str | None:
    """Return the character that the option `delimiter` gives."""
    if delimiter is None:
        return None
    character = DELIMITER_NAMES.get(delimiter, delimiter)
    if not isinstance(character, str) or not re.fullmatch(r'(?!")[\t\x01-\x08\x1c-~]', character):
        raise ValueError(f'delimiter must be one ASCII character, or "tab"; got {delimiter!r}')
    return character


@contextmanager
def _open_source(
    source: TableSource,
    name: str | None,
    encoding: str,
    errors: str,
    column: ColumnKey | None,
    keyed: bool = False,
) -> Iterator[tuple[str, Table | tuple[list[str], IO[str]]]]:
    """Give a source's name, and its `Table` or, for CSV, its first lines and the rest of them."""
    if is_table(source):
        from fastvec.io.tables.in_memory import open_in_memory

        table = open_in_memory(source)
        yield table.name, table
        return
    if isinstance(source, str | os.PathLike) and paths.is_folder(folder := paths.resolve(source)):
        from fastvec.io.tables.arrow import open_parquet_folder

        with paths.hiding_credentials(folder):
            table = open_parquet_folder(folder)
            yield table.name, table
        return
    with ExitStack() as stack:
        file: Any = source
        if isinstance(source, io.TextIOBase):
            name = paths.without_credentials(paths.name_of(file))
        elif name is None:
            name, file = stack.enter_context(open_single(source))
        if not isinstance(file, io.TextIOBase):
            start = file.peek(16)
            check_is_no_document(name, start)
            if signature := ARROW_SIGNATURE.match(start):
                from fastvec.io.tables.arrow import open_arrow_file

                yield name, open_arrow_file(name, stack.enter_context(seekable(file)), signature)
                return
            is_utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            if is_utf16 and codecs.lookup(encoding).name == "utf-8":
                encoding = "utf-16"  # Spreadsheets call this "Unicode text".
            file = io.TextIOWrapper(file, encoding, errors, newline="")
            stack.callback(file.detach)  # Whoever opened the file closes it.
        try:
            yield name, _open_text(name, file, column, keyed)
        except UnicodeDecodeError as error:
            near = error.object[max(0, error.start - 20) : error.start + 20]
            raise ValueError(
                f"cannot decode {name}: invalid {error.encoding}, near {near!r}; pass its "
                "encoding, such as encoding='latin-1', 'gb18030' or 'utf-16'"
            ) from None


def _open_text(
    name: str, text: IO[str], column: ColumnKey | None, keyed: bool
) -> Table | tuple[list[str], IO[str]]:
    """Return the table of JSON or of an empty file, or else the first lines and the rest."""
    head = read_head(text)
    start = "".join(line[:100] for line in head if not line.isspace())
    if not start or JSON_START.match(start) or uncompressed_suffix(name) in JSON_SUFFIXES:
        return RecordTable(name, parse_json(name, chain(head, text), column, keyed))
    if start.count("\0") > len(start) / 5:
        raise ValueError(
            f"{name} is not a table: it is full of zero bytes. Pass its encoding if that is "
            "'utf-16-le' or the like"
        )
    return head, text
