"""Sources that hold both texts and labels: lines with `__label__` words, and tables."""

from __future__ import annotations

import codecs
import io
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress, islice
from typing import Any

import numpy as np

from fastvec._native.text.encoder import Encoder
from fastvec._native.text.label_lines import take_labels
from fastvec.core.keys import unpack
from fastvec.core.patterns import lazy_pattern
from fastvec.embed.classifier.features import LABEL_PREFIX
from fastvec.embed.classifier.inputs.labels import LabelCollector, Labels, Place
from fastvec.embed.classifier.inputs.tokenizing import FastTextSplitter
from fastvec.io import paths
from fastvec.io.files import open_members, open_single
from fastvec.io.formats.key_encoding import check_encoding
from fastvec.io.streams import is_text_file
from fastvec.io.tables.delimited import DelimitedTable
from fastvec.io.tables.opening import TableSource, open_table
from fastvec.io.tables.recognition import ColumnKey, check_is_no_document, is_missing, is_table
from fastvec.io.tables.records import RecordTable
from fastvec.io.tables.table import BATCH_ROWS, Table, matching_columns
from fastvec.text.encoded_text import LINE_END
from fastvec.text.sources.fields import TEXT_COLUMN, to_lines
from fastvec.text.sources.reading import (
    Block,
    Source,
    decoding_error,
    find_files,
    holds_table,
    is_open_file,
    peek,
    read_text_file,
)
from fastvec.text.sources.surrogates import explaining_surrogates

Batch = Block | list[Any]
"""Some texts: whole lines of UTF-8, or the cells of a column."""

LABEL_COLUMNS = "label", "labels"
# A list in a cell of CSV, as pandas, NumPy and JSON write one: ['a', 'b'], ['a' 'b'] or [1, 2].
ITEM = r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|(-?\d+)(?!\d)"""
LIST_ITEM = lazy_pattern(ITEM)
LIST_CELL = lazy_pattern(rf"\[\s*(?:(?:{ITEM})[\s,]*)*\]")
INDICATOR_CELLS = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}


@dataclass
class LabelledReader:
    """Reads texts a batch at a time, and keeps their labels.

    Attributes:
        prefix: what marks a word of a line as a label.
        field, label: the columns of a table, or None for the usual names. A list as `label` names
            a column of 0 and 1 for each label.
        header, delimiter, encoding: as in `Corpus`.
        is_like_fasttext: whether every file holds lines, whatever its name, and a line without a
            label is passed over.
    """

    prefix: str = LABEL_PREFIX
    field: ColumnKey | None = None
    label: ColumnKey | Sequence[ColumnKey] | None = None
    header: bool | None = None
    delimiter: str | None = None
    encoding: str = "utf-8"
    is_like_fasttext: bool = False

    def __post_init__(self) -> None:
        check_encoding(self.encoding)
        self._n_skipped = 0
        self._collector = LabelCollector()

    def labels(self) -> Labels:
        """Return the labels of all texts that have been read."""
        return self._collector.labels()

    def warn_of_skipped_lines(self) -> None:
        if self._n_skipped:
            warnings.warn(
                f"passed over {self._n_skipped:,} of the lines for having no {self.prefix} word",
                stacklevel=2,
            )

    def batches(self, source: Source) -> Iterator[Batch]:
        """Return the texts of files, a table, an open file, records, or lines in memory."""
        if isinstance(source, str | os.PathLike):
            return self._read_path(source)
        if is_table(source):
            return self._read_table(source)
        if is_open_file(source):
            return self._read_open_file(source)
        if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
            raise TypeError(f"expected texts, a path or a table; got {type(source).__name__}")
        first, items = peek(source)
        if isinstance(first, os.PathLike):
            return chain.from_iterable(map(self._read_path, items))
        if is_table(first):  # The source gives a table in chunks.
            return chain.from_iterable(map(self._read_table, items))
        if isinstance(first, Mapping) or self._names_columns:
            return self._read_rows(RecordTable("the source", items))
        return self._read_lines(_join_lines(items), "the texts")

    @property
    def _names_columns(self) -> bool:
        """Whether an option says that the source is a table."""
        return (self.field, self.label, self.header, self.delimiter) != (None,) * 4

    def _read_path(self, pattern: paths.PathLike) -> Iterator[Batch]:
        """Read a file, folder, glob or URL. Parquet's folders may be named after the labels."""
        files = find_files(pattern)
        if files[0].endswith(".parquet") and paths.is_folder(paths.resolve(pattern)):
            yield from self._read_table(pattern)
            return
        for name, file in chain.from_iterable(map(open_members, files)):
            yield from self._read_file(name, file, self.encoding)

    def _read_open_file(self, source: Any) -> Iterator[Batch]:
        with open_single(source) as (name, file):
            yield from self._read_file(
                name, file, "utf-8" if is_text_file(source) else self.encoding
            )

    def _read_file(self, name: str, file: io.BufferedReader, encoding: str) -> Iterator[Batch]:
        """Read one file. If it starts with a label it is no table, whatever its suffix."""
        start = file.peek(len(self.prefix.encode()) + 16)
        check_is_no_document(name, start)
        starts_with_label = start.removeprefix(codecs.BOM_UTF8).startswith(self.prefix.encode())
        holds_lines = starts_with_label or self.is_like_fasttext or not holds_table(name, start)
        if self._names_columns or not holds_lines:
            yield from self._read_table(file, name, encoding)
            return
        try:
            yield from self._read_lines(read_text_file(name, file, encoding, blocks=True), name)
        except UnicodeError as error:
            raise decoding_error(name, error) from None

    def _read_lines(self, blocks: Iterable[Any], name: str) -> Iterator[Block]:
        """Yield the blocks of one file without their labels and their blank lines."""
        n_lines = 0
        for text, offset in _whole_lines(blocks):
            labels, n_more, unlabelled = take_labels(text, self.prefix.encode())
            if unlabelled and not self.is_like_fasttext:
                raise self._unlabelled_error(name, n_lines + unlabelled[0] + 1)
            self._n_skipped += len(unlabelled)
            n_lines += n_more
            encoder = Encoder()
            ids = encoder.encode_text(labels, FastTextSplitter.alphabet, b"\n")
            lengths = np.diff(np.flatnonzero(ids == LINE_END), prepend=-1) - 1
            names = unpack(*encoder.packed_counts()[:2])
            self._collector.add_ids(names, ids[ids != LINE_END], lengths)
            yield Block(bytes(text), name, offset)

    def _unlabelled_error(self, name: str, line: int) -> ValueError:
        advice = "remove the line, or give it one"
        if line == 1:
            advice = (
                "pass the labels as y, give their prefix as label_prefix= (--label-prefix), or "
                "name a table's columns with field= and label= (--field, --label)"
            )
        return ValueError(
            f"line {line:,} of {name} has no label, which is a word such as {self.prefix}good; "
            f"{advice}"
        )

    def _read_table(
        self, source: TableSource, name: str | None = None, encoding: str = "utf-8"
    ) -> Iterator[Batch]:
        with open_table(
            source,
            column=self._text_column,
            header=self.header,
            delimiter=self.delimiter,
            encoding=encoding,
            name=name,
        ) as table:
            yield from self._read_rows(table)

    @property
    def _text_column(self) -> ColumnKey:
        return TEXT_COLUMN if self.field is None else self.field

    def _read_rows(self, table: Table) -> Iterator[Batch]:
        """Yield the texts of a table. A row with neither a text nor a label is passed over."""
        if not table.n_columns:  # The file is empty.
            return
        is_indicator = isinstance(self.label, list | tuple)
        columns: Any = self.label if is_indicator else [self._label_column(table)]
        positions = [table.find(column) for column in [self._text_column, *columns]]
        if len(set(positions)) < len(positions) or not columns:
            raise ValueError("field and label must name different columns")
        is_csv = isinstance(table, DelimitedTable)
        self._collector.are_from_csv = is_csv and not is_indicator
        n_rows = 0
        for cells in table.cell_batches(positions):
            numbers: Sequence[int] = range(n_rows + 1, n_rows + 1 + len(cells[0]))
            n_rows += len(numbers)
            if set(map(type, cells[0])) != {str} or not all(map(str.strip, cells[0])):
                is_filled = [not all(map(_is_blank, row)) for row in zip(*cells, strict=True)]
                numbers, *cells = (list(compress(part, is_filled)) for part in [numbers, *cells])
            place = _place_in(table, numbers)
            if is_indicator:
                names = [table.names[i] if table.names else str(i) for i in positions[1:]]
                labels = _marked_columns(names, cells[1:], place)
            else:
                labels = _parse_csv_labels(cells[1]) if is_csv else cells[1]
            self._collector.add(labels, place)
            yield to_lines(cells[0], table, self._text_column)

    def _label_column(self, table: Table) -> Any:
        if self.label is not None:
            return self.label
        for name in LABEL_COLUMNS:
            if matching_columns(name, table.names or []):
                return name
        raise ValueError(
            f"{table.name} has no column 'label'; name the one that has the labels with label= "
            f"(--label). Its columns are {table.names or list(range(table.n_columns))!r:.300}"
        )


def _whole_lines(blocks: Iterable[Block]) -> Iterator[tuple[bytearray, int]]:
    """Regroup a file's blocks into runs of whole lines, each with its offset in the file.

    A CR alone ends a line only in a file that starts without a line feed. Elsewhere it is a stray
    one inside a text, which fastText takes for a space.
    """
    rest = bytearray()
    offset = 0
    ends_lines_with_cr = False
    for number, (data, _, _) in enumerate(blocks):
        if number == 0:
            ends_lines_with_cr = b"\n" not in data and b"\r" in data
            if data.startswith(codecs.BOM_UTF8):
                data = data.removeprefix(codecs.BOM_UTF8)
                offset = len(codecs.BOM_UTF8)
        if ends_lines_with_cr:
            data = data.replace(b"\r\n", b" \n").replace(b"\r", b"\n")
        if cut := data.rfind(b"\n") + 1:
            rest += memoryview(data)[:cut]
            yield rest, offset
            offset += len(rest)
            rest = bytearray()
        rest += memoryview(data)[cut:]
    if rest:
        yield rest + b"\n", offset


def _join_lines(lines: Iterator[Any]) -> Iterator[Block]:
    """Yield labelled lines that are in memory as the blocks of a file."""
    while batch := list(islice(lines, BATCH_ROWS)):
        if not all(isinstance(line, str) for line in batch):
            raise ValueError("y is missing; only strings can hold their own labels")
        with explaining_surrogates():
            data = "".join([line.replace("\n", " ") + "\n" for line in batch]).encode()
        yield Block(data, "the texts", 0)


def _is_blank(cell: object) -> bool:
    return is_missing(cell) or (isinstance(cell, str) and not cell.strip())


def _place_in(table: Table, numbers: Sequence[int]) -> Place:
    return lambda row: f"row {numbers[row]:,} of {table.name}"


def _parse_csv_labels(cells: list[str]) -> list[Any]:
    """Return cells without the blanks around them, and with a list for each that spells one."""
    parsed = {cell: _parse_csv_label(cell.strip()) for cell in set(cells)}
    return list(map(parsed.__getitem__, cells))


def _parse_csv_label(cell: str) -> str | list[str]:
    if not LIST_CELL.fullmatch(cell):
        return cell
    items = ("".join(groups) for groups in LIST_ITEM.findall(cell))
    return [item.encode("latin-1", "backslashreplace").decode("unicode_escape") for item in items]


def _marked_columns(names: list[str], columns: list[list[Any]], place: Place) -> list[list[str]]:
    """Return, for each row, the names of the columns in which it has a 1."""
    marks = []
    for name, cells in zip(names, columns, strict=True):
        marks.append([INDICATOR_CELLS.get(str(cell).strip().lower()) for cell in cells])
        if None in marks[-1]:
            row = marks[-1].index(None)
            raise ValueError(
                f"{place(row)} has {cells[row]!r:.40} in the column {name!r}, and needs 0 or 1"
            )
    return [list(compress(names, row)) for row in zip(*marks, strict=True)]
