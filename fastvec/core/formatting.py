"""Plain text for reports: tables, and values that are safe to print."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

# Unicode's control characters, surrogates, and separators of lines and of paragraphs
UNPRINTABLE_CATEGORIES = "Cc", "Cs", "Zl", "Zp"
NONCHARACTERS = "\ufffe\uffff"

_is_tab_separated = ContextVar("is_tab_separated", default=False)


@contextmanager
def tab_separated_tables(is_on: bool) -> Iterator[None]:
    """In a `with` block, make `format_table` write for a program, and not for a reader."""
    token = _is_tab_separated.set(is_on)
    try:
        yield
    finally:
        _is_tab_separated.reset(token)


def join_tables(tables: Mapping[str, str], heading: str) -> str:
    """Return results of `format_table`, each below its title.

    Under `tab_separated_tables` the titles are a first column, named `heading`, and a header is
    written only where it changes.
    """
    if not _is_tab_separated.get():
        return "\n\n".join(f"{printable(title)}\n{table}" for title, table in tables.items())
    lines = []
    last_header = None
    for title, table in tables.items():
        header, *rows = table.split("\n")
        if header != last_header:
            lines.append(f"{heading}\t{header}")
        last_header = header
        lines += [f"{printable(title)}\t{row}" for row in rows]
    return "\n".join(lines)


def format_table(rows: Sequence[Sequence[object]], n_flush_left: int = 1) -> str:
    """Return rows as lines of text, with the first columns flush left and the others flush right.

    Under `tab_separated_tables`, the cells have a tab between them and no padding.
    """
    if _is_tab_separated.get():
        return "\n".join(["\t".join(map(printable, row)) for row in rows])
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_display_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        padded = []
        for column, (cell, width) in enumerate(zip(row, widths, strict=True)):
            gap = " " * (width - _display_width(cell))
            padded.append(cell + gap if column < n_flush_left else gap + cell)
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)


def printable(value: object) -> str:
    """Return `str(value)`, escaping each character that a terminal would act on or not encode."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1]
        if unicodedata.category(char) in UNPRINTABLE_CATEGORIES or char in NONCHARACTERS
        else char
        for char in text
    )


def _display_width(text: str) -> int:
    """Return the columns that text takes in a terminal, where East Asian characters take two."""
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)
