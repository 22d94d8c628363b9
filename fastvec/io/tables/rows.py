"""Splitting lines into cells with Python's `csv` module, and the one rule for the separator."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from fastvec.core.patterns import lazy_pattern
from fastvec.io.csv_cells import CsvError, read_rows, unescape_formula
from fastvec.io.tables.table import HEAD_ROWS, MAX_COLUMNS

DELIMITERS = "\t,;|"  # in order of preference
OPTIONAL_QUOTING = "\t "  # Files with these separators are often written with no quoting at all.
MAX_OPEN_BYTES = 1 << 25  # In TSV, a quotation mark that stays open so long is a stray one.
QUOTE = ord('"')
COMMENT = lazy_pattern(r"#( [^\r\n]*)?\r?\n?")  # a line, as `numpy.savetxt` writes it
DECIMAL_COMMA = lazy_pattern(r"[+-]?[0-9]*,[0-9]+([eE][+-]?[0-9]+)?")


class Row(NamedTuple):
    """The cells of a row, and the number of its first line, counted from 1."""

    line: int
    cells: list[str]


def choose_delimiter(lines: list[str], allow_spaces: bool) -> str:
    """Return the separator of a table that begins with these lines.

    It is the one that gives the most rows the table's width. Of two that do equally well, the
    earlier in `DELIMITERS` wins, unless that is a comma which only marks decimals. If none splits
    the rows, the table is separated by spaces, or else has one column.
    """
    n_fitting = {}
    only_decimal_commas = set()
    for delimiter in filter("".join(lines).__contains__, DELIMITERS):
        rows = [row.cells for row in first_rows(lines, delimiter) if any(row.cells)]
        if (width := usual_width(rows)) > 1:
            n_fitting[delimiter] = sum(len(row) == width for row in rows)
            cells = chain.from_iterable(rows[len(rows) // 2 :])
            if delimiter != "," and all(DECIMAL_COMMA.fullmatch(c) for c in cells if "," in c):
                only_decimal_commas.add(delimiter)
    if not n_fitting:
        return " " if allow_spaces else ","
    return max(n_fitting, key=lambda d: (n_fitting[d], d == "\t" or d in only_decimal_commas))


def first_rows(lines: list[str], delimiter: str) -> list[Row]:
    """Return the rows of these lines, but no more than a layout is found from."""
    rows = []
    n_filled = 0
    for row in split_whole_rows(lines, delimiter):
        rows.append(row)
        n_filled += any(row.cells)
        if n_filled > HEAD_ROWS:
            break
    return rows


def usual_width(rows: list[list[str]]) -> int:
    """Return the commonest number of cells in the later half of the rows, which has no titles."""
    counts = Counter(map(len, rows[len(rows) // 2 :]))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def trimmed(cells: list[str]) -> list[str]:
    """Return a row without the empty cells at its end."""
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return cells[:width]


def split_whole_rows(
    lines: list[str],
    delimiter: str,
    first_line: int = 1,
    strict_name: str | None = None,
    width: int = 0,
) -> Iterable[Row]:
    """Do as `split_rows`, for lines that are all at hand and end with a row.

    In TSV, a quoted cell may then span lines that look like rows. It does if all the quoting is
    standard, and each row with such a cell has the table's width.
    """
    data = "".join(lines).encode(errors="surrogatepass") if delimiter == "\t" else b""
    if b'"' in data and end_of_whole_rows(data, delimiter) == len(data):
        rows = list(split_rows(lines, delimiter, first_line, trust_quotes=True))
        expected = width or usual_width([row.cells for row in rows if row.cells])
        spanning = (row for row in rows if re.search("[\r\n]", "".join(row.cells)))
        if all(len(row.cells) == expected for row in spanning):
            return rows
    return split_rows(lines, delimiter, first_line, strict_name, width)


def split_rows(
    lines: Iterable[str],
    delimiter: str,
    first_line: int = 1,
    strict_name: str | None = None,
    width: int = 0,
    trust_quotes: bool = False,
) -> Iterator[Row]:
    """Yield the rows of these lines, whatever their widths. A blank line has no cells.

    Cells lose their quoting, the blanks outside it, and the escape of a formula. A quotation mark
    that is not valid quoting is plain text where quoting is optional. Elsewhere it is an error in
    the file `strict_name`, or plain text as well if there is no such name. `width` is the table's
    number of columns; if that is unknown, the row above stands for it. Unless `trust_quotes` is
    set, a quotation mark that would swallow a whole row of that width is plain text too.
    """
    source = iter(lines)
    ahead: list[str] = []  # lines that were taken from `source` and put back, last one first
    taken: list[str] = []  # the lines of the current row

    def row_lines() -> Iterator[str]:
        """Yield the current row's line, and then more of them while a quoted cell is open."""
        yield taken[0].strip(" \r\n") + "\n" if _is_spaced(taken[0], delimiter) else taken[0]
        while line := (ahead.pop() if ahead else next(source, "")):
            taken.append(line)
            is_doubted = len(taken) == 2 and not trust_quotes
            if is_doubted and _are_separate_rows(taken[0], line, delimiter, width or n_above):
                return
            yield line

    number = first_line
    n_above = 0
    while line := (ahead.pop() if ahead else next(source, "")):
        taken[:] = [line]
        try:
            if '"' in line:
                cells = _strip_unquoted(next(read_rows(row_lines(), delimiter, True)), taken)
            else:
                cells = _split_plain(line, delimiter)
        except CsvError as error:
            if strict_name is not None and delimiter not in OPTIONAL_QUOTING:
                raise ValueError(
                    f"near line {number:,}, {strict_name} is not valid CSV: {error}; a cell that "
                    f"holds {delimiter!r} or a quotation mark must be quoted"
                ) from None
            ahead += reversed(taken[1:])
            del taken[1:]
            cells = _split_plain(line, delimiter)
        yield Row(number, list(map(unescape_formula, cells)) if "'" in "".join(taken) else cells)
        number += len(taken)
        n_above = len(cells) or n_above


def _is_spaced(line: str, delimiter: str) -> bool:
    """Return whether a line has blanks at its end that are outside any quotation marks."""
    return (delimiter == " " or line.rstrip(" \r\n").endswith('"')) and line.count('"') % 2 == 0


def _are_separate_rows(first: str, second: str, delimiter: str, width: int) -> bool:
    """Return whether a quotation mark left open in one line would swallow another whole row.

    Lines narrower than the table are no rows, but the parts of one whose quoted cell spans them.
    """
    if delimiter == " ":
        return True
    return delimiter == "\t" and max(1, width - 1) <= first.count("\t") == second.count("\t")


def _split_plain(line: str, delimiter: str) -> list[str]:
    """Return the cells of a line in which quotation marks are plain text.

    A line that is too wide is split only so far as to show that.
    """
    if delimiter == " ":
        line = line.strip(" \t\r\n").replace("\t", " ")
        if len(line) > MAX_COLUMNS:
            return re.split(" +", line, maxsplit=MAX_COLUMNS)
        return list(filter(None, line.split(" ")))
    if delimiter not in line and line.isspace():
        return []
    return [cell.strip(" \t\r\n") for cell in line.split(delimiter, MAX_COLUMNS)]


def _strip_unquoted(cells: list[str], lines: list[str]) -> list[str]:
    """Strip the blanks from each cell that is not between quotation marks in its lines."""
    text = "".join(lines)
    return [
        cell if cell == (bare := cell.strip(" \t")) or quoted(cell) in text else bare
        for cell in cells
    ]


def quoted(cell: str) -> str:
    """Return a cell between quotation marks, with those inside it doubled."""
    return '"' + cell.replace('"', '""') + '"'


def end_of_whole_rows(data: bytes, delimiter: str) -> int | None:
    """Return the length of some lines without any last row whose quoted cell is still open.

    The result is None if a quotation mark neither opens a cell, closes one nor is doubled.
    """
    if b'"' not in data:
        return len(data)
    codes = np.frombuffer(b"\n" + data + b"\n", np.uint8)
    quotes = np.flatnonzero(codes == QUOTE)
    neighbours = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]])
    if not np.isin(neighbours, list(f'"\r\n{delimiter}'.encode())).all():
        return None
    if len(quotes) % 2 == 0:
        return len(data)
    if delimiter == " " or (delimiter == "\t" and len(data) > MAX_OPEN_BYTES):
        return None
    line_ends = np.flatnonzero((codes == ord("\n")) | (codes == ord("\r")))
    return int(line_ends[np.searchsorted(quotes, line_ends) % 2 == 0][-1])


def split_footer(text: str) -> tuple[str, str]:
    """Return some lines without the comments at their end, and those comments."""
    start = end = len(text)
    while end:
        line_start = text.rfind("\n", 0, end - 1) + 1
        line = text[line_start:end]
        if COMMENT.fullmatch(line):
            start = line_start
        elif not line.isspace():
            break
        end = line_start
    return text[:start], text[start:]
