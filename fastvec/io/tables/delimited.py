"""CSV and TSV, read a block of rows at a time.

pyarrow parses each block that is plain: rows of one width, standard quoting, and valid numbers.
It would misread or refuse any other without naming a line, so `split_rows` takes those blocks.
"""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice, zip_longest
from typing import IO, NamedTuple

import numpy as np

from fastvec.core.patterns import INTEGER, lazy_pattern
from fastvec.core.threads import map_threads
from fastvec.io.csv_cells import NUMBER, unescape_formula
from fastvec.io.streams import is_regular_file
from fastvec.io.tables.header import (
    find_layout,
    find_list_columns,
    find_named_header,
    find_number_columns,
)
from fastvec.io.tables.recognition import ColumnKey
from fastvec.io.tables.rows import (
    OPTIONAL_QUOTING,
    Row,
    choose_delimiter,
    end_of_whole_rows,
    first_rows,
    split_footer,
    split_rows,
    split_whole_rows,
)
from fastvec.io.tables.table import (
    BATCH_ROWS,
    HEAD_ROWS,
    Batch,
    Selection,
    Table,
    check_width,
    finite_array,
    matching_columns,
)

HEAD_CHARACTERS = 1 << 16  # The head of a wide table ends here, if it has `MIN_HEAD_ROWS`.
MIN_HEAD_ROWS = 12
MAX_HEAD_CHARACTERS = 1 << 25  # A stray quotation mark makes a row seem never to end.
BLOCK_CHARACTERS = 1 << 20
MAX_BLOCK_CHARACTERS = 1 << 24
CHARACTERS_PER_COLUMN = 1 << 12  # pyarrow has a cost for each column of each block.
SPARE_ROWS = 1.25  # times the rows that the first block suggests. Unused ones take no memory.
THOUSANDS = lazy_pattern(r"[+-]?[1-9]\d{0,2},\d{3}")
NUMPY_SCALAR = lazy_pattern(r"np\.\w+\(([^()]*)\)")  # how NumPy 2 prints a number in a list
NUMBER_START = lazy_pattern(r" *[+-]?\.?\d")
NO_NUMBERS = np.empty(0)


class _Block(NamedTuple):
    """Whole rows with standard quoting, as UTF-8."""

    data: bytes
    first_line: int
    n_lines: int


def read_head(lines: Iterable[str]) -> list[str]:
    """Return the first lines of a file: enough to show its layout, and to the end of a row."""
    head: list[str] = []
    size = n_quotes = n_rows = 0
    for line in lines:
        head.append(line if head else line.removeprefix("\ufeff"))
        size += len(line)
        n_quotes += line.count('"')
        n_rows += not line.isspace() and n_quotes % 2 == 0  # A quoted cell may span lines.
        is_enough = n_rows >= HEAD_ROWS or (n_rows >= MIN_HEAD_ROWS and size > HEAD_CHARACTERS)
        if (is_enough and n_quotes % 2 == 0) or (size > MAX_HEAD_CHARACTERS and len(head) > 2):
            break
    return head


class DelimitedTable(Table):
    """A table in a text file, whose first lines `head` have been read already."""

    def __init__(
        self,
        name: str,
        head: list[str],
        rest: IO[str],
        *,
        delimiter: str | None,
        header: bool | None,
        numeric: bool,
        column: ColumnKey | None,
    ) -> None:
        self.name = name
        self._rest = rest
        footer = ""
        self._may_have_footer = False
        if numeric:
            text, comments = split_footer("".join(head))
            lines = list(io.StringIO(text, newline="")) if comments else head
            # Where rows begin with text, one that begins with "#" is a row like the others.
            later = [line for line in lines[len(lines) // 2 :] if not line.isspace()]
            if later and all(map(NUMBER_START.match, later)):
                head, footer, self._may_have_footer = lines, comments, True
        self._delimiter = delimiter or choose_delimiter(head, allow_spaces=numeric)
        rows = self._first_rows(head)
        if not any(any(row.cells) for row in rows):
            raise ValueError(f"{name} has nothing but separators")
        if isinstance(column, str) and header is not False and not numeric:
            if delimiter is None and not any(matching_columns(column, r.cells) for r in rows):
                self._delimiter = choose_delimiter(head[:1], allow_spaces=False)
                rows = self._first_rows(head)
            layout = find_named_header(name, rows, column, header)
            if self._has_row_names(head, layout.body, layout.n_columns):
                names = ["", *(layout.names or ())]
                layout = layout._replace(names=names, n_columns=len(names))
        else:
            layout = find_layout(name, rows, header, numeric)
        self.names = layout.names
        self.n_columns = layout.n_columns
        if self.n_columns == 1 and delimiter is None:
            self._delimiter = ","
        self._sample = [row.cells for row in layout.body if any(row.cells)]
        self.list_columns = find_list_columns(self._sample) if numeric else []
        columns = zip_longest(self.names or (), *self._sample, fillvalue="")
        self.empty_columns = [i for i, cells in enumerate(columns) if not any(cells)]
        self._first_line = layout.body[0].line if layout.body else len(head) + 1
        self._unread = "".join(head[self._first_line - 1 :]) + footer

    @property
    def delimiter(self) -> str:
        return self._delimiter

    def _has_row_names(self, head: list[str], body: list[Row], n_names: int) -> bool:
        """Return whether each row begins with a name of its own that the header lacks, as in R.

        Text with an unquoted comma makes a row too wide as well, so the names must then be quoted.
        """
        rows = [row for row in body if any(row.cells)]
        return (
            {len(row.cells) for row in rows} == {n_names + 1}
            and any(row.cells[-1] for row in rows)
            and len({row.cells[0] for row in rows}) == len(rows)
            and (self._delimiter == "\t" or all(head[row.line - 1][0] == '"' for row in rows))
        )

    def _first_rows(self, head: list[str]) -> list[Row]:
        """Return the rows that the layout is found from, unless one is too wide."""
        rows = first_rows(head, self._delimiter)
        check_width(self.name, max(len(row.cells) for row in rows))
        return rows

    @cached_property
    def number_columns(self) -> list[int]:  # type: ignore[override]
        return [i for i in find_number_columns(self._sample) if i < self.n_columns]

    @cached_property
    def whole_columns(self) -> list[int]:  # type: ignore[override]
        if len(self._sample) < MIN_HEAD_ROWS:  # In a few rows, floats may be whole by chance.
            return []
        columns = list(zip_longest(*self._sample, fillvalue=""))
        whole = [i for i in self.number_columns if all(map(INTEGER.fullmatch, columns[i]))]
        return [i for i in whole if set(columns[i]) != {"0"}]  # R writes a float zero so.

    def _batches(self, selection: Selection) -> Iterator[Batch]:
        if set(selection.numbers) & set(self.list_columns):
            yield from self._batches_with_lists(selection)
            return
        point = self._find_decimal_mark(selection)
        # Counts and pixels parse faster as integers, so those are tried until a block has others.
        sample = (row[i] for row in self._sample for i in selection.numbers if i < len(row))
        try_integers = bool(selection.numbers) and all(map(str.isdecimal, sample))

        def parse(_: None, part: _Block | list[Row]) -> Batch:
            nonlocal try_integers
            if not isinstance(part, _Block):
                return self._convert_rows(part, selection, point)
            # pyarrow would take 0x1F for an integer.
            if try_integers and b"x" not in part.data and b"X" not in part.data:
                if batch := self._parse_plain_block(part, selection, point, "uint32"):
                    return batch
                try_integers = False
            if batch := self._parse_plain_block(part, selection, point):
                return batch
            lines = io.StringIO(part.data.decode(errors="surrogatepass"), newline="")
            rows = split_whole_rows(
                list(lines), self._delimiter, part.first_line, self.name, self.n_columns
            )
            return self._convert_rows(rows, selection, point)

        with map_threads(parse, self._parts(), [None] * selection.n_threads) as batches:
            yield from batches

    def _batches_with_lists(self, selection: Selection) -> Iterator[Batch]:
        """Read the columns of numbers as text, and parse the lists among them afterwards."""
        n_cells = len(selection.cells)
        as_text = selection._replace(cells=[*selection.cells, *selection.numbers], numbers=[])
        n_rows = 0
        for batch in self._batches(as_text):
            rows = [row for row in zip(*batch.cells, strict=True) if any(row)]
            if columns := list(map(list, zip(*rows, strict=True))):
                self._check_lists_are_whole(columns[n_cells:], n_rows)
                numbers = list(map(_parse_lists, columns[n_cells:]))
                yield Batch(columns[:n_cells], self._stack(numbers, selection, len(rows), n_rows))
                n_rows += len(rows)

    def _check_lists_are_whole(self, columns: list[list[str]], n_rows_before: int) -> None:
        """Refuse a list with "..." in it, which pandas writes for an array of over 1,000 values."""
        for row, cells in enumerate(zip(*columns, strict=True), n_rows_before + 1):
            if any("..." in cell for cell in cells):
                raise ValueError(
                    f"in {self.name}, row {row:,} has '...' in place of most numbers, as NumPy "
                    "prints a long array; save the table again as Parquet"
                )

    def _find_decimal_mark(self, selection: Selection) -> str:
        """Return a comma if the first rows have numbers with one, and otherwise a point.

        Commas that could all mark thousands, as in 1,234, are an error.
        """
        cells = (row[i] for row in self._sample for i in selection.numbers if i < len(row))
        commas = [cell for cell in cells if "," in cell and NUMBER.fullmatch(cell)]
        if commas and all(map(THOUSANDS.fullmatch, commas)):
            raise ValueError(
                f"in {self.name}, the comma in {commas[0]} could mark decimals or thousands; "
                "remove it"
            )
        return "," if commas else "."

    def _parts(self) -> Iterator[_Block | list[Row]]:
        """Yield the data as blocks, and as lists of rows from the first unusual quoting on."""
        size = max(
            BLOCK_CHARACTERS, min(self.n_columns * CHARACTERS_PER_COLUMN, MAX_BLOCK_CHARACTERS)
        )
        text = self._unread
        line = self._first_line
        while True:
            more = self._rest.read(max(size, len(text))) + self._rest.readline()
            text += more
            text, footer = split_footer(text) if self._may_have_footer else (text, "")
            data = text.encode(errors="surrogatepass")
            end = end_of_whole_rows(data, self._delimiter)
            if end is None or (end < len(data) and not more):
                break
            if end:
                block = data[:end]
                n_lines = _count_lines(block)
                if line == self._first_line:
                    self._n_rows_guess = int(SPARE_ROWS * n_lines * _size_on_disk(self._rest) / end)
                yield _Block(block, line, n_lines)
                line += n_lines
                text = data[end:].decode(errors="surrogatepass")
            if not more:
                return
            text += footer  # It is no footer if rows follow.
        ahead = self._rest.readline()
        text += footer + ahead if ahead else ""
        lines = chain(io.StringIO(text, newline=""), self._rest)
        rows = split_rows(lines, self._delimiter, line, self.name, self.n_columns)
        row_size = len(self._unread) // max(1, len(self._sample))
        n_rows = min(BATCH_ROWS, 1 + size // (1 + row_size))
        yield from iter(lambda: list(islice(rows, n_rows)), [])

    def _parse_plain_block(
        self, block: _Block, selection: Selection, point: str, number_type: str = "float64"
    ) -> Batch | None:
        """Parse a block with pyarrow, or return None if the block needs `_convert_rows`."""
        import pyarrow as pa
        from pyarrow import csv

        if block.data.startswith("\ufeff".encode()) or set(selection.cells) & {*selection.numbers}:
            return None
        # Columns past the table's own, which separators at the ends of lines make, must be empty.
        width = max(self.n_columns, len(self._sample[-1]) if self._sample else 0)
        types = dict.fromkeys(map(str, selection.numbers), pa.type_for_alias(number_type))
        types |= {str(i): pa.string() for i in selection.cells}
        types |= {str(i): pa.null() for i in range(self.n_columns, width)}
        try:
            table = csv.read_csv(
                pa.BufferReader(block.data),
                csv.ReadOptions(
                    use_threads=False,
                    block_size=len(block.data) + 1,
                    column_names=list(map(str, range(width))),
                ),
                csv.ParseOptions(
                    delimiter=self._delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=self.n_columns > 1,
                ),
                csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=[""],
                    decimal_point=point,
                ),
            )
        except (pa.ArrowInvalid, OverflowError):
            return None
        if self._delimiter in OPTIONAL_QUOTING and table.num_rows != block.n_lines:
            return None  # A stray quotation mark may have joined two rows.
        cells = [table[str(i)].to_pylist() for i in selection.cells]
        for position, column in zip(selection.cells, cells, strict=True):
            if not self._are_cells_final(column, position, selection):
                return None
        cells = [[unescape_formula(c) if c[:1] == "'" else c for c in column] for column in cells]
        if not selection.numbers or not table.num_rows:
            return Batch(cells, np.empty((table.num_rows, len(selection.numbers)), selection.dtype))
        (numbers,) = table.to_batches()  # The block is parsed as one.
        numbers = numbers.select(range(len(selection.numbers)))
        try:
            values = numbers.to_tensor().to_numpy()
        except pa.ArrowTypeError:  # A cell is empty.
            return None
        matrix = self._to_finite(values, selection.dtype)
        return None if matrix is None else Batch(cells, matrix)

    def _are_cells_final(self, cells: list[str], position: int, selection: Selection) -> bool:
        """Return whether pyarrow's cells are what `_convert_rows` would give.

        They may not be if they have blanks around them, or if one may be in a repeated header.
        """
        if self._delimiter == " " and "" in cells:
            return False
        if selection.strip and cells != [cell.strip(" \t") for cell in cells]:
            return False
        return bool(selection.numbers) or not self.names or self.names[position] not in cells

    def _convert_rows(self, rows: Iterable[Row], selection: Selection, point: str) -> Batch:
        """Return the selected columns of rows of any width, or raise an error that names a line."""
        cells: list[list[str]] = [[] for _ in selection.cells]
        numbers = []
        for row in rows:
            if not self._is_data(row, selection):
                continue
            padded = self._pad(row, selection)
            for column, position in zip(cells, selection.cells, strict=True):
                column.append(padded[position])
            texts = [padded[i] for i in selection.numbers]
            parsed = _parse_numbers(texts, point)
            values = self._to_finite(parsed, selection.dtype) if texts else NO_NUMBERS
            if values is None:
                raise self._bad_number(row.line, texts, selection, point)
            numbers.append(values)
        shape = len(numbers), len(selection.numbers)
        return Batch(cells, np.array(numbers, selection.dtype).reshape(shape))

    def _is_data(self, row: Row, selection: Selection) -> bool:
        """Return whether a row counts. Blank lines and repeated headers mostly do not.

        Among numbers, neither does a row of empty cells. In one column of text, every line does.
        """
        if selection.numbers:
            return any(row.cells)
        return self.n_columns == 1 or (bool(row.cells) and row.cells != self.names)

    def _pad(self, row: Row, selection: Selection) -> list[str]:
        """Return a row's cells with the table's width, or raise an error if it has another."""
        n_missing = self.n_columns - len(row.cells)
        if not n_missing:
            return row.cells
        check_width(self.name, len(row.cells))
        lacks_cell = not selection.numbers and len(row.cells) <= max(selection.cells, default=0)
        if any(row.cells[self.n_columns :]) or (lacks_cell and any(row.cells)):
            raise ValueError(
                f"in {self.name}, line {row.line:,} has {len(row.cells)} cells in place of "
                f"{self.n_columns}; quote any cell that holds {self._delimiter!r}, or name another "
                "separator with delimiter= (--delimiter)"
            )
        return row.cells + [""] * n_missing

    def _bad_number(
        self, line: int, texts: list[str], selection: Selection, point: str
    ) -> ValueError:
        """Return the error for the first of a row's selected cells that is no number."""
        position, text = next(
            (position, text)
            for position, text in zip(selection.numbers, texts, strict=True)
            if finite_array(_parse_numbers([text], point), selection.dtype) is None
        )
        return self._bad_cell(
            f"line {line:,}", position, text, f"a finite number such as 1{point}5"
        )


def _parse_numbers(texts: list[str], point: str) -> list[float]:
    """Return cells as numbers with this decimal mark, or a lone NaN if one is anything else."""
    joined = "".join(texts)
    if "_" in joined or (point == "," and "." in joined):  # Python reads 1_000 as a number.
        return [np.nan]
    try:
        return list(map(float, texts if point == "." else (t.replace(",", ".") for t in texts)))
    except ValueError:
        return [np.nan]


def _parse_lists(cells: list[str]) -> np.ndarray | list[list[str]]:
    """Return cells such as "[1, 2]" or "[1 2]" as a matrix or, if any is wrong, as lists."""
    cells = [NUMPY_SCALAR.sub(r"\1", cell) if "(" in cell else cell for cell in cells]
    texts = [
        cell.strip("[]").replace(",", " ").replace("\n", " ").replace("\r", " ") for cell in cells
    ]
    with suppress(ValueError):
        if all(map(str.strip, texts)):  # NumPy would pass over an empty list.
            return np.loadtxt(texts, comments=None, ndmin=2)
    return list(map(str.split, texts))


def _size_on_disk(text: IO[str]) -> int:
    """Return the bytes of an open file, or 0 for a stream or a compressed file."""
    file = getattr(text, "buffer", None)
    return os.fstat(file.fileno()).st_size if file and is_regular_file(file) else 0


def _count_lines(data: bytes) -> int:
    """Return the number of lines, which end at LF, CR LF or CR, or with the data."""
    codes = np.frombuffer(data, np.uint8)
    is_end = codes == ord("\n")
    if b"\r" in data:
        is_end[:-1] |= (codes[:-1] == ord("\r")) & ~is_end[1:]
    return 1 + int(np.count_nonzero(is_end[:-1]))
