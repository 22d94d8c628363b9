"""Tables of records: JSON Lines, JSON, and dictionaries in memory.

Python's `json` parses them. pyarrow's reader refuses a field whose type differs between records,
such as a number among texts, and reads no JSON but JSON Lines.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain, islice
from typing import Any

from fastvec.core.patterns import PLAIN_INTEGER, lazy_pattern
from fastvec.io.files import uncompressed_suffix
from fastvec.io.tables.recognition import AmbiguousJsonError, ColumnKey, is_missing
from fastvec.io.tables.table import (
    HEAD_ROWS,
    Batch,
    Selection,
    Table,
    find_column,
    matching_columns,
)

JSON_START = lazy_pattern(r'\s*(\{\s*["}]|\[\s*([\[{]|\]\s*$))')
JSON_LINES_SUFFIXES = ".jsonl", ".ndjson"
BATCH_RECORDS = 256


class RecordTable(Table):
    """A table whose rows are dictionaries or lists. A missing value is a row of empty cells.

    Its columns are the fields of its first records, and any other that `find` is asked for.
    """

    def __init__(self, name: str, records: Iterable[Any]) -> None:
        self.name = name
        self._rest = iter(records)
        self._head = list(islice(self._rest, HEAD_ROWS))
        mappings = [record for record in self._head if isinstance(record, Mapping)]
        lists = [record for record in self._head if isinstance(record, list | tuple)]
        self._fields: list[Any] = _fields_of(mappings)
        self.names = None if lists and not mappings else list(map(str, self._fields))
        self.n_columns = len(self._fields) if mappings else max(map(len, lists), default=0)

    @cached_property
    def number_columns(self) -> list[int]:  # type: ignore[override]
        return [i for i in range(self.n_columns) if _is_number(self._first_value(i))]

    @cached_property
    def list_columns(self) -> list[int]:  # type: ignore[override]
        values = enumerate(map(self._first_value, range(self.n_columns)))
        return [i for i, value in values if is_number_list(value)]

    def _first_value(self, position: int) -> object:
        """Return the first value of a column that is not missing, or None."""
        values = self._values(self._head, position, 0)
        return next((value for value in values if not is_missing(value)), None)

    def find(self, column: ColumnKey) -> int:
        """Return a column's position. Whether any record has its name shows only on reading."""
        if not isinstance(column, str) or self.names is None:
            return super().find(column)
        if column not in self.names:
            if self._is_complete() or matching_columns(column, self.names):
                return super().find(column)
            self._fields.append(column)
            self.names.append(column)
            self.n_columns += 1
        return self.names.index(column)

    def _is_complete(self) -> bool:
        """Return whether the first records are all that there are."""
        return len(self._head) < HEAD_ROWS and bool(self._fields)

    def column_batches(self, column: ColumnKey) -> Iterator[list[Any]]:
        return super().column_batches(column) if self._head else iter(())

    def records(self) -> Iterator[Any]:
        """Return the records as they are. The table then has no rows left."""
        return chain(self._head, self._rest)

    def _batches(self, selection: Selection) -> Iterator[Batch]:
        later = iter(lambda: list(islice(self._rest, BATCH_RECORDS)), [])
        seen = _fields_of(self._head)
        unseen = {self._fields[i] for i in selection.cells if self.names} - set(seen)
        n_rows = 0
        for records in chain([self._head], later):
            cells = [self._values(records, i, n_rows) for i in selection.cells]
            numbers = [self._values(records, i, n_rows) for i in selection.numbers]
            yield Batch(cells, self._stack(numbers, selection, len(records), n_rows))
            n_rows += len(records)
            unseen = {field for field in unseen if not _any_has_field(records, field)}
            seen = seen or _fields_of(records)
        for field in unseen if seen else ():
            find_column(self.name, field, seen, len(seen))  # This raises the usual error.

    def _values(self, records: list[Any], position: int, n_rows_before: int) -> list[Any]:
        """Return one field of each record, with None where a record lacks it."""
        field = self._fields[position] if self.names else position
        return [
            record[field]
            if type(record) is dict and field in record
            else self._unusual_value(record, field, number)
            for number, record in enumerate(records, n_rows_before + 1)
        ]

    def _unusual_value(self, record: Any, field: Any, number: int) -> object:
        """Return a field of a record that is no plain dictionary with exactly that key."""
        if isinstance(record, Mapping) and self.names:
            keys = list(record)
            if not matching_columns(str(field), keys):
                return None
            place = f"record {number:,} of {self.name}"
            return record[keys[find_column(place, str(field), keys, len(keys))]]
        if isinstance(record, list | tuple) and self.names is None:
            return record[field] if field < len(record) else None
        if is_missing(record):
            return None
        raise ValueError(f"item {number:,} of {self.name} is no record: it is {record!r:.60}")


def _fields_of(records: list[Any]) -> list[Any]:
    """Return the keys of all dictionaries among `records`, in the order of first appearance."""
    return list(dict.fromkeys(key for r in records if isinstance(r, Mapping) for key in r))


def _any_has_field(records: list[Any], field: str) -> bool:
    return any(matching_columns(field, list(r)) for r in records if isinstance(r, Mapping))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_number_list(value: Any) -> bool:
    """Return whether a cell is a list or an array that begins with a number."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return isinstance(value, list | tuple) and bool(value) and _is_number(value[0])


def parse_json(
    name: str, lines: Iterable[str], column: ColumnKey | None, keyed: bool = False
) -> Iterator[Any]:
    """Yield the records of JSON Lines, or of one JSON value. The options are `open_table`'s."""
    values = _parse_values(name, iter(lines))
    first = list(islice(values, 2))
    if len(first) == 1:
        lists = first[0] if keyed and isinstance(first[0], dict) else {}
        if lists and all(map(is_number_list, lists.values())):
            return ({"key": key, "vector": vector} for key, vector in lists.items())
        is_one_record = uncompressed_suffix(name) in JSON_LINES_SUFFIXES
        if column is not None and not is_one_record and (cells := _lone_column(first[0])):
            return ([cell] for cell in cells)
        return iter(_records_of_document(first[0], column))
    return chain(first, values)


def _parse_values(name: str, lines: Iterator[str]) -> Iterator[Any]:
    """Yield the value on each line that is not blank, or one value that spans all the lines."""
    decode = json.JSONDecoder().raw_decode  # `loads` adds a third to the time of a short line.
    is_first = True
    for number, line in enumerate(lines, 1):
        if not (text := line.removeprefix("\ufeff").strip()):
            continue
        try:
            try:
                value, end = decode(text)
            except json.JSONDecodeError as error:
                if not is_first or error.pos < len(text):
                    raise
                text = "".join(chain([text, "\n"], lines)).rstrip()  # The value goes on.
                value, end = decode(text)
            if end < len(text):
                raise json.JSONDecodeError("Extra data", text, end)
        except (RecursionError, ValueError) as error:
            number += getattr(error, "lineno", 1) - 1
            cause = getattr(error, "msg", error)
            raise ValueError(f"line {number:,} of {name} is not valid JSON: {cause}") from None
        is_first = False
        yield value


def _lone_column(value: Any) -> list[Any]:
    """Return the cells of an array of plain values, or of a Series as pandas writes it, or none."""
    if isinstance(value, dict) and all(map(str.isdecimal, value)):
        value = list(value.values())
    is_column = isinstance(value, list) and not any(isinstance(cell, dict | list) for cell in value)
    return value if is_column else []


def _records_of_document(value: Any, column: ColumnKey | None) -> Iterable[Any]:
    """Return the records in a file's only value, which may have any layout that pandas writes."""
    if isinstance(value, list):
        return value if all(isinstance(row, dict | list | None) for row in value) else [value]
    if not isinstance(value, dict) or not value:
        return [value]
    rows = value.get("data")
    if isinstance(rows, list) and value.keys() == {"schema", "data"}:  # orient="table"
        return rows
    is_split = value.keys() - {"index"} == {"columns", "data"}  # orient="split"
    if is_split and isinstance(rows, list) and isinstance(names := value["columns"], list):
        names = list(map(str, names))
        labels: Any = value.get("index")
        # The index holds the keys of vectors. A column that is asked for keeps its position.
        if column is None and _are_labels(labels, len(rows)):
            names = ["", *names]
            pairs = zip(labels, rows, strict=True)
            rows = [[label, *row] if isinstance(row, list) else row for label, row in pairs]
        return (dict(zip(names, r, strict=False)) if isinstance(r, list) else r for r in rows)
    if not all(isinstance(inner, dict) for inner in value.values()):
        return [value]
    return _records_of_nested(value, column)


def _records_of_nested(table: dict[str, dict[str, Any]], column: ColumnKey | None) -> Iterable[Any]:
    """Return the records of an object of objects, which may be its rows or its columns."""
    inner = list(dict.fromkeys(chain.from_iterable(table.values())))
    if not inner:
        return []
    rows: Iterable[dict[str, Any]] = table.values()
    index: list[Any] = list(table)
    if not _holds_rows(table, inner, column):
        rows = ({name: cells.get(row) for name, cells in table.items()} for row in inner)
        index = inner
    if all(map(PLAIN_INTEGER.fullmatch, index)):  # JSON has made strings of them.
        index = list(map(int, index))
    if column is None and _are_labels(index, len(index)):
        return ({"": label} | row for label, row in zip(index, rows, strict=True))
    return rows


def _holds_rows(
    table: dict[str, dict[str, Any]], inner: list[str], column: ColumnKey | None
) -> bool:
    """Return whether the inner objects, whose keys are `inner`, are rows and not columns.

    pandas writes either. The name of a wanted column tells which, or else that a column has one
    type. Numbered keys do not tell, since pandas numbers columns as well as rows.
    """
    outer = list(table)
    if isinstance(column, str):
        is_inner = bool(matching_columns(column, inner))
        if not (is_inner and matching_columns(column, outer)):
            return is_inner
    outer_types: set[tuple[str, type]] = set()
    inner_types: set[tuple[str, type]] = set()
    for name, cells in table.items():
        for key, cell in cells.items():
            if cell is not None:
                kind = float if _is_number(cell) else type(cell)
                outer_types.add((name, kind))
                inner_types.add((key, kind))
    if len(outer) > 1 and len(inner) > 1:
        is_outer_mixed = len(outer_types) > len(dict(outer_types))
        if is_outer_mixed != (len(inner_types) > len(dict(inner_types))):
            return is_outer_mixed
    elif (kinds := {kind for _, kind in outer_types}) != {float}:  # One column has lists or texts.
        names, labels = (inner, outer) if len(inner) == 1 else (outer, inner)
        if kinds == {list} or (all(map(str.isdecimal, labels)) and not names[0].isdecimal()):
            return len(inner) == 1
    raise AmbiguousJsonError(
        f"the keys {outer[:3]!r:.60} of the JSON object could name rows or columns; save the "
        "table with to_json(orient='split'), or as CSV or Parquet"
    )


def _are_labels(index: object, n_rows: int) -> bool:
    """Return whether pandas's index has a label for each row, other than the row's number."""
    return isinstance(index, list) and len(index) == n_rows and index != list(range(n_rows))
