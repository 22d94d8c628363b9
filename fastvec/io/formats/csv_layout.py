"""What the first rows of a CSV file say about it: separator, header, and which columns are text."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastvec._native.io import csv_rows as kernel
from fastvec.io.csv_cells import NUMBER, CsvError, read_rows, unescape_formula

SEPARATORS = "\t;|, "  # of two that fit, the first wins: a comma may be a decimal mark
HEAD_ROWS = 100
HEAD_BYTES = 1 << 16
LONG_ROWS = 4  # rows that are looked at past `HEAD_BYTES`
# Cells such as $1,200 or 5% are meant as numbers. They are errors, and not names or labels.
NUMERAL = re.compile(r"[-+−($€£ ]*[.,]?\d[\d.,'\s]*(([eE][+-]?\d+|[%$€£)])[\s%$€£)]*)?")
MISSING = re.compile(r"[-+?.]?|[+-]?(nan|inf|infinity)|#?n/?a|null|none", re.IGNORECASE)
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class CsvLayout(NamedTuple):
    """How a CSV file is written, as guessed from its first rows."""

    separator: str
    line_end: str
    point: str  # the decimal mark
    n_skipped: int  # rows before the data
    header: list[str] | None
    is_text: list[bool]  # for each column


def split(row: np.ndarray, separator: str) -> list[str]:
    """Return the cells of one row of bytes, without quotation marks and surrounding blanks."""
    text = row.tobytes().decode(errors="surrogateescape")
    try:
        cells = next(read_rows([text], separator))
    except CsvError:  # a line end of another kind
        cells = text.split(separator)
    return [cell.strip() for cell in cells]


def find_layout(data: np.ndarray, has_header: bool | None) -> CsvLayout:
    """Guess the layout of a file's bytes. Raises `ValueError`, without the file's name.

    With `has_header=None`, the header is guessed too.
    """
    size = HEAD_BYTES
    while size < len(data) and np.isin(data[:size], [10, 13]).sum() < 10:
        size *= 4
    head = data[:size]
    line_end = "\n" if 10 in head else "\r"
    options = {s: _head_rows(head, s, line_end, size < len(data)) for s in SEPARATORS}
    separator = max(options, key=lambda s: _separator_score(options[s], s))
    rows = [split(row, separator) for row in options[separator]]
    filled = [row for row in rows if any(map(NUMERAL.fullmatch, row))]
    if not filled:
        raise ValueError("it has no rows of numbers")
    width = Counter(map(len, reversed(filled))).most_common(1)[0][0]
    body = [row for row in filled if len(row) == width]
    is_text = [_is_text_column(column) for column in zip(*body[len(body) > 1 :], strict=True)]

    # Titles are narrower than the table. R's header is too, since it does not name the row names.
    narrowest = max(width - 1, min(width, 2))
    start = next(i for i, row in enumerate(rows) if len(row) >= narrowest or _is_all_numbers(row))
    if has_header is None:
        has_header = _is_header(rows[start:], is_text)
    header = None
    if has_header:
        header = [rows[start][0].removeprefix("#").lstrip(), *rows[start][1:]]  # NumPy's comment
        header = list(map(unescape_formula, header[separator == " " and not header[0] :]))
        if len(header) == width - 1 and is_text[0] and header[0]:
            header.insert(0, "")
        header += [""] * (width - len(header))
        is_text += [True] * (len(header) - width)  # mostly empty
        start += 1

    numbers = (c for row in rows[start:] for c, text in zip(row, is_text, strict=False) if not text)
    commas = [cell for cell in numbers if "," in cell and NUMBER.fullmatch(cell)]
    if commas and all(map(THOUSANDS.fullmatch, commas)):
        raise ValueError(f"the comma in {commas[0]} could mark decimals or thousands; remove it")
    return CsvLayout(separator, line_end, "," if commas else ".", start, header, is_text)


def _head_rows(head: np.ndarray, separator: str, line_end: str, cut: bool) -> list[np.ndarray]:
    """Return the first whole rows of `head`. With `cut`, the file goes on past `head`."""
    spans = kernel.find_rows(head, ord(separator), ord(line_end))
    whole = spans[: max(1, len(spans) - cut)]
    n_rows = min(HEAD_ROWS, int(np.searchsorted(whole[:, 1], HEAD_BYTES)) + LONG_ROWS)
    return [head[start:stop] for start, stop in whole[:n_rows]]


def _separator_score(head_rows: list[np.ndarray], separator: str) -> tuple[bool, float]:
    """Rate a separator: whether it splits rows into numbers, then how many characters they have.

    The right separator leaves the most characters in numbers. A space is the last resort.
    """
    rows = [split(row[:HEAD_BYTES], separator) for row in head_rows]
    numbers = [cell for row in rows for cell in row if NUMBER.fullmatch(cell)]
    splits = any(len(row) > 1 for row in rows[-3:]) and bool(numbers)
    return splits and separator != " ", sum(len(cell) + 1 for cell in numbers)


def _is_text_column(column: tuple[str, ...]) -> bool:
    """Return whether fewer than half of the cells that are not missing look like numbers."""
    cells = [cell for cell in column if not MISSING.fullmatch(cell)]
    return 2 * sum(bool(NUMERAL.fullmatch(cell)) for cell in cells) < len(cells)


def _is_all_numbers(row: list[str]) -> bool:
    return all(map(NUMBER.fullmatch, row))


def _is_header(rows: list[list[str]], is_text: list[bool]) -> bool:
    """Say whether the first row has names where the others have numbers."""
    first, *others = (
        [cell for cell, text in zip(row, is_text, strict=False) if not text] for row in rows[:2]
    )
    n_words = sum(not (NUMERAL.fullmatch(cell) or MISSING.fullmatch(cell)) for cell in first)
    if not others or not _is_consecutive_integers(first) or _is_consecutive_integers(others[0]):
        if not n_words or 2 * n_words != len(first):
            return 2 * n_words > len(first)
    elif n_words or not rows[0][0] or not any(map(str.isdecimal, others[0])):
        return True  # column numbers, or years
    raise ValueError(
        f"its first row, {' '.join(rows[0]):.40}, could be names or data; "
        "pass --header or --no-header"
    )


def _is_consecutive_integers(row: list[str]) -> bool:
    """Return whether a row's numbers rise by one, as column numbers or years do."""
    run = [cell for cell in row if NUMERAL.fullmatch(cell)]
    whole = len(run) > 1 and all(cell.isdecimal() and len(cell) < 9 for cell in run)
    return whole and all(int(b) == int(a) + 1 for a, b in pairwise(run))
