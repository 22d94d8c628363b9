"""One column of a table as the lines of a text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from fastvec.io.tables.recognition import ColumnKey, is_missing

if TYPE_CHECKING:
    from fastvec.io.tables.opening import TableSource
    from fastvec.io.tables.table import Table


TEXT_COLUMN = "text"  # where a classifier looks for the texts of a table, unless it is told
# `fit` and its like take no `field`, so the advice names a call whose result all of them take.
FIELD_ADVICE = "name the column of text, as in fv.Corpus(source, field='text') or with --field"


class Field(NamedTuple):
    """The column that holds the text, and the options of `open_table` for finding it in CSV."""

    column: ColumnKey
    header: bool | None = None
    delimiter: str | None = None


def make_field(
    column: ColumnKey | None, header: bool | None = None, delimiter: str | None = None
) -> Field | None:
    """Return the `Field` that a user's options give, or None for plain text."""
    if column is not None:
        return Field(column, header, delimiter)
    if header is not None or delimiter is not None:
        raise ValueError("header and delimiter describe a table, so they need field")
    return None


def read_field(
    source: TableSource, field: Field | None, encoding: str = "utf-8", name: str | None = None
) -> Iterator[Any]:
    """Yield the lines in a table's column. A table of one column needs no `field`."""
    from fastvec.io.tables.arrow import ArrowTable
    from fastvec.io.tables.opening import open_table

    options = field._asdict() if field else {}
    with open_table(source, encoding=encoding, name=name, **options) as table:
        if field is None and table.n_columns != 1:
            raise ValueError(f"the table has the columns {table.names!r:.300}; {FIELD_ADVICE}")
        column = field.column if field else 0
        if isinstance(table, ArrowTable) and isinstance(column, str):
            table = table.with_partition(column)
        yield from column_lines(table, column)


def read_record_field(records: Iterable[Any], field: Field) -> Iterator[Any]:
    """Yield the line in one field of each dictionary, or at one position of each row."""
    from fastvec.io.tables.records import RecordTable

    return column_lines(RecordTable("the source", records), field.column)


def column_lines(table: Table, column: ColumnKey) -> Iterator[Any]:
    """Return the lines in a column."""
    batches = table.column_batches(column)
    return chain.from_iterable(to_lines(cells, table, column) for cells in batches)


def to_lines(cells: list[Any], table: Table, column: ColumnKey) -> list[Any]:
    """Return cells of a column as lines. Most batches hold only strings, and need no converting."""
    return cells if set(map(type, cells)) == {str} else [_to_line(c, table, column) for c in cells]


def _to_line(cell: object, table: Table, column: ColumnKey) -> object:
    """Return a cell as a line. A number or a date becomes the text that CSV would hold."""
    if isinstance(cell, Mapping):
        raise ValueError(
            f"the column {column!r} of {table.name} holds records, such as {cell!r:.60}, and no "
            "text; flatten them first, as pandas.json_normalize does"
        )
    return cell if is_missing(cell) or isinstance(cell, Iterable) else str(cell)
