"""Where a CSV table begins below any titles, and whether its first row is a header."""

import re
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from fastvec.core.patterns import INTEGER, lazy_pattern
from fastvec.io.csv_cells import NUMBER
from fastvec.io.tables.rows import Row, trimmed, usual_width
from fastvec.io.tables.table import matching_columns

# Cells such as $1,200 or 5% are meant as numbers. They are errors, and not names or labels.
NUMERAL = lazy_pattern(r"[-+−($€£ ]*[.,]?\d[\d.,'\s]*(([eE][+-]?\d+|[%$€£)])[\s%$€£)]*)?")
MISSING = lazy_pattern(r"[-+?.]?|[+-]?(nan|inf|infinity)|#?n/?a|null|none", re.IGNORECASE)
NUMBER_LIST = lazy_pattern(r"\[\s*(np\.\w+\()?[-+]?\.?\d[^\]\s,]*[\s,][^\]]*\]$")
HEADER_OPTIONS = "header=True or header=False (in a command, --header or --no-header)"
MAX_SAMPLED_CELLS = 20_000  # A very wide table is judged by fewer rows, but by at least
MIN_SAMPLED_ROWS = 8
MIN_ROWS_OF_FRACTIONS = 4  # Above fewer of them, a row of whole numbers does not stand out.
UNITS = lazy_pattern(r"[(\[]?units?[)\]:]?", re.IGNORECASE)


class Layout(NamedTuple):
    """The header of a table, if it has one, and its first rows of data."""

    names: list[str] | None
    body: list[Row]
    n_skipped: int  # rows before the data
    n_columns: int


def find_named_header(name: str, rows: list[Row], column: str, header: bool | None) -> Layout:
    """Return the layout whose header is the first row that holds the name `column`.

    Below a row with as many cells, such a row is data that happens to hold the name. A row with
    the name alone heads a table of one column, unless it is a title right above such a header.
    """
    found = None
    widths = set()
    for i, (_, cells) in enumerate(rows):
        if not any(cells):
            continue
        if matching_columns(column, cells) and len(trimmed(cells)) not in widths:
            found = i
            if len(cells) > 1:
                break
        elif found is not None:
            break
        widths.add(len(trimmed(cells)))
    if found is None:
        first = next(row.cells for row in rows if any(row.cells))
        raise ValueError(f"{name} has no column {column!r}; its first row is {first!r:.300}")
    if header is None and NUMBER.fullmatch(column):
        raise ValueError(
            f"{column!r} in {name} could be a name or a value; give the column's position as an "
            "integer, or pass header=True"
        )
    names = rows[found].cells
    return Layout(names, rows[found + 1 :], found + 1, len(names))


def find_layout(name: str, rows: list[Row], header: bool | None, numeric: bool) -> Layout:
    """Return the layout of a table that begins with these rows. `numeric` is `open_table`'s."""
    filled = [(i, trimmed(row.cells)) for i, row in enumerate(rows) if any(row.cells)]
    table = [cells for _, cells in filled]
    width = usual_width(table if numeric else [rows[i].cells for i, _ in filled])
    start = _count_titles(table, width)
    i, first = filled[start]
    below = table[start + 1 :]
    names = first
    if names[0].startswith("#"):  # NumPy writes its header as a comment.
        names = names[1:] if names[0] == "#" and len(names) > width else names
        names = [names[0].removeprefix("#").lstrip(), *names[1:]]
    if numeric and names[0] and len(names) == len(rows[i].cells) == width - 1:
        names = ["", *names]  # R gives no name to its column of row names.
    is_stated = header is not None
    if header is None:
        is_renamed = names != first and _has_words(names, below)
        header = _is_header(name, names if is_renamed else first, below, numeric)
    if header:
        names = names + [""] * (width - len(names))
        if numeric and _has_second_header(names, below, is_stated):
            advice = "" if is_stated else ", or pass header=True (--header) if that row is data"
            raise ValueError(
                f"the row below the header of {name}, {' '.join(below[0]).strip():.40}, could be "
                f"more names or units; save the table with one row of names{advice}"
            )
        return Layout(names, rows[i + 1 :], i + 1, len(names))
    if not numeric:  # Without a header or numbers, nothing tells a title from a row.
        return Layout(None, rows, 0, width)
    if start and len(table[start - 1]) == width - 1 > 1:
        i = filled[start - 1][0]  # This is a row that lacks a cell, and no title.
    return Layout(None, rows[i:], i, max(map(len, table[start:])))


def _count_titles(rows: list[list[str]], width: int) -> int:
    """Return how many rows at the top are titles, which are narrower than the table."""
    narrowest = max(width - 1, min(width, 2))
    for i, row in enumerate(rows[:-1]):
        if all(map(NUMBER.fullmatch, row)):
            return i
        may_be_title = len(row) != width or row[0].startswith("#")
        if len(row) >= narrowest and not (may_be_title and _has_words(rows[i + 1], rows[i + 2 :])):
            return i
    return len(rows) - 1


def find_number_columns(rows: list[list[str]]) -> list[int]:
    """Return the columns in which half or more of the cells that are not missing are numbers."""
    n_rows = max(MIN_SAMPLED_ROWS, MAX_SAMPLED_CELLS // max(map(len, rows), default=1))
    columns = []
    for i, column in enumerate(zip_longest(*rows[:n_rows], fillvalue="")):
        if all(map(NUMBER.fullmatch, column)):  # Most columns of a wide table are settled here.
            columns.append(i)
            continue
        cells = [cell for cell in set(column) if not MISSING.fullmatch(cell)]
        words = {cell for cell in cells if not NUMERAL.fullmatch(cell)}
        n_filled = sum(map(set(cells).__contains__, column))
        if any(column) and 2 * sum(map(words.__contains__, column)) <= n_filled:
            columns.append(i)
    return columns


def find_list_columns(rows: list[list[str]]) -> list[int]:
    """Return the columns whose first cells are lists of numbers, as pandas writes arrays."""
    columns = zip_longest(*rows[:MIN_SAMPLED_ROWS], fillvalue="")
    return [i for i, column in enumerate(columns) if all(map(NUMBER_LIST.match, column))]


def _words_above_numbers(first: list[str], below: list[list[str]]) -> list[bool]:
    """Return, for each column of numbers, whether `first` has a word there."""
    cells = (first[i] for i in find_number_columns(below) if i < len(first))
    return [not (NUMERAL.fullmatch(cell) or MISSING.fullmatch(cell)) for cell in cells]


def _has_words(first: list[str], below: list[list[str]]) -> bool:
    """Return whether a row has words above most of the columns of numbers."""
    is_word = _words_above_numbers(first, below)
    return 2 * sum(is_word) > len(is_word)


def _is_header(name: str, first: list[str], below: list[list[str]], numeric: bool) -> bool:
    """Return whether the first row is a header, or raise an error if it could be either."""
    if lists := find_list_columns(below):
        return lists != find_list_columns([first])
    if _has_words(first, below) or _are_column_numbers(first, below):
        return True
    if any(_words_above_numbers(first, below)) or (numeric and _could_be_names(first, below)):
        raise ValueError(
            f"the first row of {name}, {' '.join(first):.40}, could be names or data; pass "
            f"{HEADER_OPTIONS}"
        )
    return False


def _has_second_header(names: list[str], rows: list[list[str]], is_stated: bool) -> bool:
    """Return whether the first of the rows below a header seems to hold more names, or units.

    If the user stated that there is a header, only the plain form of pandas's MultiIndex counts.
    """
    if len(rows) < 2:
        return False
    first, below = rows[0], rows[1 : 1 + MIN_SAMPLED_ROWS]
    lacks_label = not first[0] and all(row[0] for row in below)
    cells = first[1:] if lacks_label or not NUMBER.fullmatch(first[0]) else first
    cells = list(filter(NUMBER.fullmatch, cells))
    if not cells:
        return False
    is_whole = all(map(INTEGER.fullmatch, cells))
    is_grouped = 3 * len(set(names[-len(cells) :])) <= 2 * len(cells)  # as in a, a, b, b
    if lacks_label and not names[0] and is_grouped:
        return True
    if is_stated:
        return False
    if UNITS.fullmatch(first[0]) or (lacks_label and (is_whole or not names[0])):
        return True
    if is_grouped and (is_whole or 2 * len(set(cells)) <= len(cells)):
        return True
    if not is_whole or len(below) < MIN_ROWS_OF_FRACTIONS or set(cells) == {"0"}:
        return False
    n_fractional = sum(
        all(NUMBER.fullmatch(cell) and not INTEGER.fullmatch(cell) for cell in column)
        for column in zip(*below, strict=False)
    )
    return n_fractional >= max(2, len(cells) / 2)


def _are_column_numbers(first: list[str], below: list[list[str]]) -> bool:
    """Return whether a row counts up by one, as pandas names columns, above rows that do not.

    Above whole numbers, only the empty name of an index before the count makes this certain.
    """
    columns = [i for i, cell in enumerate(first) if INTEGER.fullmatch(cell) and len(cell) < 9]
    if not below or columns not in (list(range(len(first))), list(range(1, len(first)))):
        return False
    if (np.diff([int(first[i]) for i in columns]) != 1).any():
        return False
    if not first[0]:
        return all(row[0] for row in below)
    return len(columns) > 1 and not any(map(INTEGER.fullmatch, below[0][max(1, columns[0]) :]))


def _could_be_names(first: list[str], below: list[list[str]]) -> bool:
    """Return whether a first row of numbers stands out, as years or wavelengths would.

    It does if it is in order, if it alone is whole, or if it is far larger than the rows below.
    """
    columns = [i for i in find_number_columns(below) if i < len(first)]
    rows = [
        [row[i] for i in columns] for row in [first, *below] if columns and len(row) > columns[-1]
    ]
    if len(rows) < 2 or not all(map(NUMBER.fullmatch, rows[0])):
        return False
    rows = rows[: max(MIN_SAMPLED_ROWS, MAX_SAMPLED_CELLS // len(columns))]
    values = np.array([[_to_float(cell) for cell in row] for row in rows])
    is_whole = values == np.round(values)
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.sign(np.diff(values))
        is_ordered = np.abs(steps.sum(axis=1)) == len(columns) - 1
        is_far_larger = (np.abs(values[0]) > 2 * np.abs(values[1:]).max(axis=0)).all()
    may_be_chance = len(columns) < 3 and columns[0] == 0  # two numbers without a row's label
    if is_ordered[0] and not may_be_chance and (is_whole[0].all() or not is_ordered[1:].any()):
        return True
    is_alone_whole = is_whole[0].all() and values[0].any() and is_whole[1:].mean() < 0.5
    return bool(is_far_larger or is_alone_whole)


def _to_float(cell: str) -> float:
    """Return a cell's number, with either decimal mark, or 0 if it holds none."""
    return float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else 0.0
