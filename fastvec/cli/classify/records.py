"""Reads lines and whole rows of tables, a batch at a time, so that they can be written again."""

from __future__ import annotations

from abc import ABC, abstractmethod
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, islice, tee
from typing import TYPE_CHECKING, Any

import numpy as np

from fastvec.io.files import open_members
from fastvec.io.tables.arrow import ArrowTable
from fastvec.io.tables.opening import open_table
from fastvec.io.tables.recognition import ColumnKey, check_is_no_document
from fastvec.io.tables.records import RecordTable
from fastvec.io.tables.table import Table
from fastvec.text.sources.batches import in_batches
from fastvec.text.sources.fields import TEXT_COLUMN, column_lines, to_lines
from fastvec.text.sources.reading import decoding_error, holds_table, read_text_file

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_TEXTS = 4096
BATCH_CHARACTERS = 1 << 20


@dataclass
class Records(ABC):
    """Some records, the text of each, and the format of output that suits their source."""

    texts: list[Any]
    format: str

    @abstractmethod
    def select(self, is_kept: np.ndarray) -> Records:
        """Return the records that a mask marks."""

    @abstractmethod
    def to_dicts(self) -> list[dict[str, Any]]:
        """Return a dictionary for each record, which the caller may change."""

    def to_arrow(self) -> pa.RecordBatch | None:
        """Return the records as columns, or None if there are none to tell their types."""
        import pyarrow as pa

        return pa.RecordBatch.from_struct_array(pa.array(self.to_dicts())) if self.texts else None


class Lines(Records):
    def select(self, is_kept: np.ndarray) -> Records:
        return Lines(list(compress(self.texts, is_kept.tolist())), self.format)

    def to_dicts(self) -> list[dict[str, Any]]:
        return [{TEXT_COLUMN: text} for text in self.texts]


@dataclass
class Dicts(Records):
    rows: list[dict[str, Any]]

    def select(self, is_kept: np.ndarray) -> Records:
        texts, rows = (list(compress(part, is_kept.tolist())) for part in (self.texts, self.rows))
        return Dicts(texts, self.format, rows)

    def to_dicts(self) -> list[dict[str, Any]]:
        return self.rows


@dataclass
class Columns(Records):
    batch: pa.RecordBatch

    def select(self, is_kept: np.ndarray) -> Records:
        texts = list(compress(self.texts, is_kept.tolist()))
        return Columns(texts, self.format, self.batch.filter(is_kept))

    def to_dicts(self) -> list[dict[str, Any]]:
        return self.batch.to_pylist()

    def to_arrow(self) -> pa.RecordBatch:
        return self.batch


def read_records(path: str, args: Namespace) -> Iterator[Records]:
    """Yield the records of a file, or of an archive's files, under the flags for sources."""
    options = {"header": args.header, "delimiter": args.delimiter, "encoding": args.encoding}
    names_table = (args.field, args.header, args.delimiter) != (None, None, None)
    column = TEXT_COLUMN if args.field is None else args.field
    for name, file in open_members(path):
        start = file.peek(16)
        check_is_no_document(name, start)
        if names_table or holds_table(name, start):
            with open_table(file, column=column, name=name, **options) as table:
                yield from _read_table(table, column) if table.n_columns else ()
            continue
        try:
            lines = read_text_file(name, file, args.encoding, blocks=False)
            for texts in in_batches(lines, BATCH_TEXTS, BATCH_CHARACTERS):
                yield Lines(texts, "text")
        except UnicodeError as error:
            raise decoding_error(name, error) from None


def _read_table(table: Any, column: ColumnKey) -> Iterator[Records]:
    position = table.find(column)
    positions = list(range(table.n_columns))
    if isinstance(table, ArrowTable):
        for batch in table.record_batches(positions):
            texts = to_lines(batch.column(position).to_pylist(), table, column)
            yield Columns(texts, "jsonl", batch)
    elif isinstance(table, RecordTable):
        yield from _read_json(table, column)
    else:
        names = _column_names(table)
        format = "tsv" if table.delimiter == "\t" else "csv"
        for cells in table.cell_batches(positions):
            rows = [dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True)]
            yield Dicts(cells[position], format, rows)


def _read_json(table: RecordTable, column: ColumnKey) -> Iterator[Records]:
    """Yield batches of records, which end at a number of characters in their texts."""
    records, same_records = tee(table.records())
    texts = column_lines(RecordTable(table.name, same_records), column)
    for batch in in_batches(texts, BATCH_TEXTS, BATCH_CHARACTERS):
        rows = [row if type(row) is dict else _to_dict(row) for row in islice(records, len(batch))]
        yield Dicts(batch, "jsonl", rows)


def _to_dict(record: list[Any] | None) -> dict[str, Any]:
    """Return a record of JSON that is an array, or null, with its positions as names."""
    return {str(position): cell for position, cell in enumerate(record or ())}


def _column_names(table: Table) -> list[str]:
    """Return a distinct name for each column of CSV. A position stands in for a missing one."""
    given = table.names or [""] * table.n_columns
    names = [name or str(position) for position, name in enumerate(given)]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"{table.name} has more than one column {repeated!r}; rename one")
    return names
