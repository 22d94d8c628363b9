"""One field of each record in JSON Lines, CSV, Parquet or a table in memory."""

import io
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fastvec.core.validation import import_extra
from fastvec.io.csv_cells import CsvError, read_rows, unescape_formula
from fastvec.io.files import seekable

DELIMITERS = ",\t;|"
HEADER_SEARCH = 50  # lines: a title and notes may come first


def file_field(name: str, file: io.BufferedReader, field: str, encoding: str) -> Iterator[Any]:
    """Yield the field's value in each record of a file, whose content tells its format."""
    if file.peek(4).startswith(b"PAR1"):
        yield from _parquet_field(name, file, field)
        return
    with io.TextIOWrapper(file, encoding, newline="") as text:
        yield from _text_field(name, text, field)


def _text_field(name: str, text: Iterator[str], field: str) -> Iterator[Any]:
    head = list(itertools.islice(text, HEADER_SEARCH))
    head[:1] = [line.removeprefix("\ufeff") for line in head[:1]]
    lines = itertools.chain(head, text)
    start = "".join("".join(line[:100] for line in head).split())
    if start.startswith("{"):
        yield from record_field(name, _json_records(name, lines), field)
    elif start.startswith("[{"):
        (array,) = _json_records(name, ["".join(lines)])
        yield from record_field(name, array, field)
    elif start:
        yield from _csv_field(name, head, lines, field)


def table_field(table: Any, field: str | None) -> Iterable[Any]:
    """Return a column of a pandas, Polars or Arrow table."""
    names = list(getattr(table, "column_names", table.columns))
    if field is None:
        raise ValueError(f"a table needs field=, one of {names}")
    column = table[_match("the table", field, names)]
    if hasattr(column, "to_pylist"):
        return _arrow_cells(column)
    return (column.dropna() if hasattr(column, "dropna") else column).to_list()


def record_field(name: str, records: Iterable[Any], field: str) -> Iterator[Any]:
    for number, record in enumerate(records, 1):
        if type(record) is not dict and not isinstance(record, Mapping):
            raise ValueError(f"field= needs records, but item {number} of {name} is {record!r:.60}")
        if field in record:
            yield record[field]
        else:
            yield record[_match(f"record {number} of {name}", field, list(record))]


def _matches(field: str, names: list[Any]) -> list[Any]:
    exact = [name for name in names if name == field]
    return exact or [n for n in names if str(n).strip().casefold() == str(field).casefold()]


def _match(place: str, field: str, names: list[Any]) -> Any:
    matches = _matches(field, names)
    if len(matches) != 1:
        amount = "more than one" if matches else "no"
        raise ValueError(f"{place} has {amount} field {field!r}; its fields are {names!r:.300}")
    return matches[0]


def _json_records(name: str, lines: Iterable[str]) -> Iterator[Any]:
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


def _parquet_field(name: str, file: io.BufferedReader, field: str) -> Iterator[Any]:
    parquet = import_extra("pyarrow.parquet", "parquet")
    with seekable(file) as source:
        table = parquet.ParquetFile(source)
        column = _match(name, field, table.schema_arrow.names)
        for batch in table.iter_batches(4096, columns=[column]):
            yield from _arrow_cells(batch.column(0))


def _arrow_cells(column: Any) -> list[Any]:
    if str(column.type) in ("string", "large_string"):  # this way makes no Arrow object for each
        return column.to_numpy(zero_copy_only=False).tolist()
    return column.to_pylist()


def _cells(line: str, delimiter: str) -> list[str]:
    return list(map(unescape_formula, next(read_rows([line], delimiter))))


def _is_title(cells: list[str], lines_to_header: list[str]) -> bool:
    return len(cells) == 1 and not any(map(str.strip, lines_to_header))


def _find_header(name: str, head: list[str], field: str) -> tuple[int, str, list[str]]:
    """Return how many lines lead up to the first row of data, the delimiter, and the header."""
    widths, alone = set(), None
    for number, line in enumerate(head, 1):
        for delimiter in DELIMITERS:
            cells = _cells(line, delimiter)
            width = delimiter, sum(map(bool, cells))
            if _matches(field, cells) and width[1] < 2:  # the only column, or else a title
                alone = alone or (number, delimiter, cells)
            # Below a line of its own shape, this is a row of data that happens to hold the name.
            elif _matches(field, cells) and width not in widths:
                below = (_cells(row, delimiter) for row in head[number:] if row.strip())
                if not alone or (
                    _is_title(alone[2], head[alone[0] : number - 1])
                    and len(next(below, [])) == len(cells)
                ):
                    return number, delimiter, cells
            widths.add(width)
    if alone:
        return alone
    first = next(line for line in head if line.strip()).strip()
    raise ValueError(f"{name} has no column {field!r}; it begins with {first!r:.200}")


def _csv_field(name: str, head: list[str], lines: Iterator[str], field: str) -> Iterator[str]:
    n_skipped, delimiter, header = _find_header(name, head, field)
    column, width = header.index(_match(name, field, header)), len(header)
    numbers = itertools.count(n_skipped + 1)
    lines = (
        line for line, _ in zip(itertools.islice(lines, n_skipped, None), numbers, strict=False)
    )
    try:
        for row in _tab_rows(lines, width) if delimiter == "\t" else _rows(lines, delimiter):
            if len(row) == width or (column < len(row) and not any(map(str.strip, row[width:]))):
                if row != header:  # files that were joined repeat it
                    yield unescape_formula(row[column])
            elif any(map(str.strip, row)):
                raise CsvError(f"it has {len(row)} cells, and the header has {width}")
    except CsvError as error:
        raise ValueError(
            f"near line {next(numbers) - 1}, {name} is not valid CSV: {error}; a cell that holds "
            f"{delimiter!r} or a quotation mark must be quoted"
        ) from None


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    return read_rows(lines, delimiter, strict=True)


def _tab_rows(lines: Iterable[str], width: int) -> Iterator[list[str]]:
    """Much TSV is written without quoting, so a quotation mark may be just text. It is, if taking
    it as quoting would be invalid or would swallow a following line that is a whole row."""
    pairs = itertools.pairwise(
        itertools.chain(filter(lambda line: line.strip("\r\n"), lines), [""])
    )
    for line, following in pairs:
        try:
            yield next(_rows([line], "\t"))
        except CsvError:
            if line.count("\t") == width - 1 and (
                not following or following.count("\t") == width - 1
            ):
                yield line.rstrip("\r\n").split("\t")
            else:
                yield next(_rows(itertools.chain([line], (later for later, _ in pairs)), "\t"))
