"""Writes records with their predicted labels, a batch at a time."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastvec.cli.classify.records import Lines, Records
from fastvec.core.formatting import printable
from fastvec.io.csv_cells import NUMBER, escape_formula
from fastvec.io.tables.writing import DELIMITER_OF_FORMAT, format_row

if TYPE_CHECKING:
    import pyarrow as pa

DECIMALS = 6  # of a probability that is written as text
GROUP_BYTES = 1 << 25  # in a row group of Parquet
TO_JSON = json.JSONEncoder(ensure_ascii=False, default=str).encode
OTHER_FORMAT_ADVICE = "write JSON Lines, whose records may differ"


class Labelled(NamedTuple):
    """Records, and for each the rows of its labels, padded with -1, and their probabilities."""

    records: Records
    rows: np.ndarray
    probabilities: np.ndarray


@contextmanager
def open_writer(*arguments: Any) -> Iterator[Writer]:
    """Give a `Writer` with these arguments, and finish its file if the block succeeds."""
    writer = Writer(*arguments)
    try:
        yield writer
        writer.finish()
    finally:
        writer.close()


class Writer:
    """Writes in `format`, or with None in the one that suits the first records.

    `labels` has the label of each row, and `columns` names the two fields that are added. They hold
    lists if a record can get several labels. `is_filter` makes text give the lines themselves.
    """

    def __init__(
        self,
        file: IO[bytes],
        format: str | None,
        labels: np.ndarray,
        columns: Sequence[str],
        is_filter: bool,
    ) -> None:
        if columns[0] == columns[1]:
            raise ValueError(f"--columns needs two different names; got {columns[0]!r} twice")
        self._file = file
        self._format = format
        self._labels = labels
        self._columns = columns
        self._is_filter = is_filter
        self._names: list[str] | None = None  # the header of CSV
        self._arrow_writer: Any = None
        self._schema: Any = None
        self._waiting: list[pa.RecordBatch] = []

    def write(self, labelled: Labelled) -> None:
        self._format = self._format or labelled.records.format
        if self._format in ("parquet", "arrow"):
            self._write_arrow(labelled)
            return
        if self._format == "text":
            lines = self._text_lines(labelled)
        elif self._format == "jsonl":
            lines = [f"{TO_JSON(record)}\n" for record in self._dicts(labelled)]
        else:
            lines = self._csv_lines(self._dicts(labelled))
        # Half of a character, which only JSON can hold, is written as JSON's escape for it.
        self._file.write("".join(lines).encode(errors="backslashreplace"))
        self._file.flush()

    def _values(self, labelled: Labelled, labels: np.ndarray) -> tuple[list[Any], list[Any]]:
        """Return the two added columns, with the item of `labels` for each row."""
        _, rows, probabilities = labelled
        probabilities = probabilities.astype(float).round(DECIMALS)
        if rows.shape[1] == 1:
            columns = np.array([labels[rows[:, 0]], probabilities[:, 0]], object)
            columns[:, rows[:, 0] < 0] = None
            return columns[0].tolist(), columns[1].tolist()
        lengths = np.count_nonzero(rows >= 0, axis=1).tolist()
        width = max(lengths, default=0)
        first, second = (
            [row[:length] for row, length in zip(matrix.tolist(), lengths, strict=True)]
            for matrix in (labels[rows[:, :width]], probabilities[:, :width])
        )
        return first, second

    @cached_property
    def _label_objects(self) -> np.ndarray:
        return self._labels.astype(object)

    @cached_property
    def _label_texts(self) -> np.ndarray:
        return np.array(list(map(printable, self._labels.tolist())), object)

    def _text_lines(self, labelled: Labelled) -> list[str]:
        """Return the kept lines, or else each text's labels and probabilities between tabs."""
        if self._is_filter:
            if not isinstance(labelled.records, Lines):
                raise ValueError("the rows of a table cannot be kept as text; choose a --format")
            return [f"{text}\n" for text in labelled.records.texts]
        pairs = zip(*self._values(labelled, self._label_texts), strict=True)
        if labelled.rows.shape[1] == 1:
            return ["\n" if label is None else f"{label}\t{p:.6f}\n" for label, p in pairs]
        return ["\t".join(map("{}\t{:.6f}".format, labels, ps)) + "\n" for labels, ps in pairs]

    def _dicts(self, labelled: Labelled) -> list[dict[str, Any]]:
        records = labelled.records.to_dicts()
        for name, column in zip(
            self._columns, self._values(labelled, self._label_objects), strict=True
        ):
            for record, value in zip(records, column, strict=True):
                if name in record:
                    raise _taken_name_error(name)
                record[name] = value
        return records

    def _csv_lines(self, records: list[dict[str, Any]]) -> list[str]:
        """Return the rows of CSV, below the header if they are the first."""
        delimiter = DELIMITER_OF_FORMAT[str(self._format)]
        lines = []
        names = dict.fromkeys(name for record in records for name in record)
        if self._names is None and records:
            self._names = list(names)
            lines.append(format_row(map(_to_cell, self._names), delimiter))
        _check_no_new_field(list(names), self._names or [])
        for record in records:
            lines.append(format_row(map(_to_cell, map(record.get, self._names or [])), delimiter))
        return lines

    def _write_arrow(self, labelled: Labelled) -> None:
        """Add the two columns, and write once there is enough for a row group."""
        import pyarrow as pa

        try:
            if (batch := labelled.records.to_arrow()) is None:
                return
            for name, column in zip(self._columns, self._arrow_columns(labelled), strict=True):
                if name in batch.schema.names:
                    raise _taken_name_error(name)
                batch = batch.append_column(name, column)
            self._schema = self._schema or batch.schema
            self._waiting.append(_with_schema(batch, self._schema))
        except (pa.ArrowException, OverflowError, UnicodeError) as error:
            raise ValueError(
                f"a field does not keep one type of Arrow's ({error}); {OTHER_FORMAT_ADVICE}"
            ) from None
        if sum(batch.nbytes for batch in self._waiting) >= GROUP_BYTES:
            self._write_waiting()

    def _arrow_columns(self, labelled: Labelled) -> list[pa.Array]:
        import pyarrow as pa

        _, rows, probabilities = labelled
        has_label = rows >= 0
        if rows.shape[1] == 1:
            columns = self._labels[rows[:, 0]], probabilities[:, 0]
            return [pa.array(column, mask=~has_label[:, 0]) for column in columns]
        offsets = np.append([0], has_label.sum(axis=1).cumsum()).astype(np.int32)
        columns = self._labels[rows[has_label]], probabilities[has_label]
        return [pa.ListArray.from_arrays(offsets, pa.array(column)) for column in columns]

    def _write_waiting(self) -> None:
        import pyarrow as pa
        from pyarrow import parquet

        schema = self._schema or pa.schema([])
        if self._arrow_writer is None:
            open_file = parquet.ParquetWriter if self._format == "parquet" else pa.ipc.new_file
            self._arrow_writer = open_file(self._file, schema)
        self._arrow_writer.write_table(pa.Table.from_batches(self._waiting, schema))
        self._waiting = []

    def finish(self) -> None:
        """Write what is left. A table of Arrow without rows still needs its schema."""
        if self._format in ("parquet", "arrow") and (self._waiting or not self._arrow_writer):
            self._write_waiting()

    def close(self) -> None:
        if self._arrow_writer:
            self._arrow_writer.close()


def _with_schema(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Return a batch in the columns and types of the first. A field that it lacks is null."""
    import pyarrow as pa

    if batch.schema == schema:
        return batch
    _check_no_new_field(batch.schema.names, schema.names)
    columns = []
    for field in schema:
        column = batch[field.name] if field.name in batch.schema.names else pa.nulls(len(batch))
        # A plain cast would drop the new fields of nested records, and turn numbers into text.
        kinds = [pa.schema([("", kind)]) for kind in (field.type, column.type)]
        if pa.unify_schemas(kinds, promote_options="permissive") != kinds[0]:
            raise pa.ArrowInvalid(f"{field.name!r} is first {field.type}, and then {column.type}")
        columns.append(column.cast(field.type))
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _check_no_new_field(names: list[str], first_names: list[str]) -> None:
    if new := set(names).difference(first_names):
        raise ValueError(
            f"a later record has the field {min(new)!r:.60}, which the first ones lack; "
            f"{OTHER_FORMAT_ADVICE}"
        )


def _taken_name_error(name: str) -> ValueError:
    return ValueError(f"the records have a field {name!r} already; name others with --columns")


def _to_cell(value: object) -> str:
    """Return a value as a cell of CSV, in which no text can become a formula."""
    if value is None:
        return ""
    text = TO_JSON(value) if isinstance(value, list | dict) else str(value)
    return text if NUMBER.fullmatch(text) else escape_formula(text)
