"""Plain text for reports: aligned tables, and values that are safe to print."""

import unicodedata
from collections.abc import Sequence

UNPRINTABLE_CATEGORIES = "Cc", "Cs"  # Unicode's control characters and surrogates
NONCHARACTERS = "\ufffe\uffff"


def format_table(rows: Sequence[Sequence[object]]) -> str:
    """Return rows as lines of text, with the first column flush left and the others flush right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_display_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        gaps = [" " * (n - _display_width(cell)) for cell, n in zip(row, widths, strict=True)]
        first = row[0] + gaps[0]
        others = [gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True)]
        lines.append("  ".join([first, *others]).rstrip())
    return "\n".join(lines)


def printable(value: object) -> str:
    """Return `str(value)`, escaping each character that a terminal would act on or not encode."""
    return "".join(
        ascii(char)[1:-1]
        if unicodedata.category(char) in UNPRINTABLE_CATEGORIES or char in NONCHARACTERS
        else char
        for char in str(value)
    )


def _display_width(text: str) -> int:
    """Return the columns that text takes in a terminal, where East Asian characters take two."""
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)
