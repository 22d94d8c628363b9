"""One field of each record in JSON Lines, CSV, Parquet or a table in memory."""

import io
import itertools
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastvec.core.validation import import_extra
from fastvec.io.csv_cells import CsvError, read_rows, unescape_formula
from fastvec.io.files import seekable

DELIMITERS = ",\t;|"
MAX_HEADER_LINES = 50  # A title and notes may come before the header.


class _Header(NamedTuple):
    """The header of a CSV file, which is its line `line_number`, counted from 1."""

    line_number: int
    delimiter: str
    cells: list[str]


def is_missing(value: object) -> bool:
    """Return whether a value is a table's empty cell: None, NaN, or pandas's NA or NaT."""
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def read_file_field(name: str, file: io.BufferedReader, field: str, encoding: str) -> Iterator[Any]:
    """Yield the field's value in each record of a file, whose content tells its format."""
    if file.peek(4).startswith(b"PAR1"):
        yield from _read_parquet_field(name, file, field)
        return
    with io.TextIOWrapper(file, encoding, newline="") as text:
        yield from _read_text_field(name, text, field)


def _read_text_field(name: str, text: Iterator[str], field: str) -> Iterator[Any]:
    """Yield a field from the lines of JSON Lines, a JSON array or CSV, as their start tells."""
    head = list(itertools.islice(text, MAX_HEADER_LINES))
    head[:1] = [line.removeprefix("\ufeff") for line in head[:1]]
    lines = itertools.chain(head, text)
    start = "".join("".join(line[:100] for line in head).split())
    if start.startswith("{"):
        yield from read_record_field(name, _parse_json_lines(name, lines), field)
    elif start.startswith("[{"):
        (array,) = _parse_json_lines(name, ["".join(lines)])
        yield from read_record_field(name, array, field)
    elif start:
        yield from _read_csv_field(name, head, lines, field)


def read_table_field(table: Any, field: str | None) -> Iterable[Any]:
    """Return every cell in a column of a pandas, Polars or Arrow table."""
    names = list(getattr(table, "column_names", table.columns))
    if field is None:
        raise ValueError(f"a table needs field=, one of {names}")
    column = table[_find_field("the table", field, names)]
    if hasattr(column, "to_pylist"):
        return _arrow_cells(column)
    return column.to_list()


def read_record_field(name: str, records: Iterable[Any], field: str) -> Iterator[Any]:
    """Yield a field of each dictionary, or None for a missing one. Errors call them `name`."""
    for number, record in enumerate(records, 1):
        if type(record) is not dict and not isinstance(record, Mapping):
            if not is_missing(record):
                raise ValueError(
                    f"field= needs records, but item {number} of {name} is {record!r:.60}"
                )
            yield None
        elif field in record:
            yield record[field]
        else:
            yield record[_find_field(f"record {number} of {name}", field, list(record))]


def _matching_names(field: str, names: list[Any]) -> list[Any]:
    """Return the names equal to `field`, or else those equal but for case and outer spaces."""
    exact = [name for name in names if name == field]
    return exact or [n for n in names if str(n).strip().casefold() == str(field).casefold()]


def _find_field(place: str, field: str, names: list[Any]) -> Any:
    """Return the one name that matches `field`. `place` tells an error where the names are."""
    matches = _matching_names(field, names)
    if len(matches) != 1:
        amount = "more than one" if matches else "no"
        raise ValueError(f"{place} has {amount} field {field!r}; its fields are {names!r:.300}")
    return matches[0]


def _parse_json_lines(name: str, lines: Iterable[str]) -> Iterator[Any]:
    """Yield the JSON value on each line of the file `name`. A blank line is no record."""
    decode = json.JSONDecoder().raw_decode  # `loads` adds a third to the time of a short line
    for number, line in enumerate(lines, 1):
        if line := line.removeprefix("\ufeff").strip():
            try:
                record, end = decode(line)
                if end < len(line):
                    raise json.JSONDecodeError("Extra data", line, end)
                yield record
            except (json.JSONDecodeError, RecursionError) as error:
                raise ValueError(f"line {number} of {name} is not valid JSON: {error}") from None


def _read_parquet_field(name: str, file: io.BufferedReader, field: str) -> Iterator[Any]:
    """Yield the cells in one column of a Parquet file, which is read in batches."""
    parquet = import_extra("pyarrow.parquet", "parquet")
    with seekable(file) as source:
        table = parquet.ParquetFile(source)
        column = _find_field(name, field, table.schema_arrow.names)
        for batch in table.iter_batches(4096, columns=[column]):
            yield from _arrow_cells(batch.column(0))


def _arrow_cells(column: Any) -> list[Any]:
    """Return an Arrow column as Python objects, with None for a null."""
    if str(column.type) in ("string", "large_string"):  # This makes no Arrow object per cell.
        return column.to_numpy(zero_copy_only=False).tolist()
    return column.to_pylist()


def _split_cells(line: str, delimiter: str) -> list[str]:
    """Return the cells of one line of CSV, leniently, as a possible header."""
    return list(map(unescape_formula, next(read_rows([line], delimiter))))


def _find_header(name: str, head: list[str], field: str) -> _Header:
    """Return the header among the first lines of a file, trying each delimiter.

    It is the first line that has `field` among two or more cells, and that has a new shape: below a
    line with as many cells, it is a row of data that happens to hold the name. A line with `field`
    alone is the header of a single column, unless it is a title above such a header.
    """
    shapes = set()
    lone_field: _Header | None = None
    for number, line in enumerate(head, 1):
        for delimiter in DELIMITERS:
            header = _Header(number, delimiter, _split_cells(line, delimiter))
            n_filled = sum(map(bool, header.cells))
            is_new_shape = (delimiter, n_filled) not in shapes
            shapes.add((delimiter, n_filled))
            if not _matching_names(field, header.cells):
                continue
            if n_filled < 2:
                lone_field = lone_field or header
            elif is_new_shape and (not lone_field or _is_title(lone_field, header, head)):
                return header
    if lone_field:
        return lone_field
    first = next(line for line in head if line.strip()).strip()
    raise ValueError(f"{name} has no column {field!r}; it begins with {first!r:.200}")


def _is_title(lone_field: _Header, header: _Header, head: list[str]) -> bool:
    """Return whether a line with the field's name alone is only a title above `header`.

    It is if it has one cell, blank lines alone lie between the two, and the row below `header` has
    as many cells as `header`.
    """
    between = head[lone_field.line_number : header.line_number - 1]
    if len(lone_field.cells) != 1 or any(map(str.strip, between)):
        return False
    below = next(filter(str.strip, head[header.line_number :]), None)
    return below is not None and len(_split_cells(below, header.delimiter)) == len(header.cells)


def _read_csv_field(name: str, head: list[str], lines: Iterator[str], field: str) -> Iterator[str]:
    """Yield a field of each row in a CSV file. `lines` are all its lines, and `head` the first.

    In a file of several columns, a blank line is no row, and neither is a repeated header, as
    joined files have. In a file of one column, the same lines are ordinary cells.
    """
    n_skipped, delimiter, header = _find_header(name, head, field)
    column = header.index(_find_field(name, field, header))
    width = len(header)
    line_numbers = itertools.count(n_skipped + 1)  # It advances with `lines`, for the error below.
    body = itertools.islice(lines, n_skipped, None)
    lines = (line for line, _ in zip(body, line_numbers, strict=False))
    try:
        for row in _parse_tsv(lines, width) if delimiter == "\t" else _parse_csv(lines, delimiter):
            if len(row) == width:
                if width == 1 or row != header:
                    yield unescape_formula(row[column])
            elif not any(map(str.strip, row)):
                if width == 1 or len(row) > 1:
                    yield ""
            elif column < len(row) and not any(map(str.strip, row[width:])):
                yield unescape_formula(row[column])
            else:
                raise CsvError(f"it has {len(row)} cells, and the header has {width}")
    except CsvError as error:
        raise ValueError(
            f"near line {next(line_numbers) - 1}, {name} is not valid CSV: {error}; a cell that "
            f"holds {delimiter!r} or a quotation mark must be quoted"
        ) from None


def _parse_csv(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """Yield the rows of CSV, and raise `CsvError` where its quoting is invalid."""
    return read_rows(lines, delimiter, strict=True)


def _parse_tsv(lines: Iterable[str], width: int) -> Iterator[list[str]]:
    """Yield the rows of TSV with `width` columns, whether it was written with quoting or without.

    A quotation mark is plain text if taking it as quoting would be invalid, or would swallow a
    following line that is a whole row.
    """
    pairs = itertools.pairwise(
        itertools.chain(filter(lambda line: line.strip("\r\n"), lines), [""])
    )
    for line, following in pairs:
        try:
            yield next(_parse_csv([line], "\t"))
        except CsvError:
            if line.count("\t") == width - 1 and (
                not following or following.count("\t") == width - 1
            ):
                yield line.rstrip("\r\n").split("\t")
            else:
                yield next(_parse_csv(itertools.chain([line], (later for later, _ in pairs)), "\t"))
