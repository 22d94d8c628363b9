"""Reports as plain text and as HTML: tables, and values that are safe to show."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import NamedTuple

# Unicode's control characters, surrogates, and separators of lines and of paragraphs
UNPRINTABLE_CATEGORIES = "Cc", "Cs", "Zl", "Zp"
NONCHARACTERS = "\ufffe\uffff"
MAX_SHOWN_ROWS = 50  # of a long list of results

_is_tab_separated = ContextVar("is_tab_separated", default=False)


class Table(NamedTuple):
    """What a result shows: a header and rows, of which the first columns are flush left.

    `n_rows` is the number of rows that the result has, if those here are only the first.
    """

    rows: Sequence[Sequence[object]]
    title: str = ""
    n_flush_left: int = 1
    n_rows: int = 0

    def to_text(self) -> str:
        """Return the table as lines of text. A program gets the header and the rows alone."""
        table = format_table(self.rows, self.n_flush_left)
        if _is_tab_separated.get():
            return table
        return "\n".join(filter(None, [printable(self.title), table, self._footer()]))

    def to_html(self) -> str:
        """Return the table for a notebook, in which no text can act as markup or as a formula."""
        from html import escape

        def element(tag: str, value: object, side: str = "left") -> str:
            return f'<{tag} style="text-align: {side}">{escape(printable(value))}</{tag}>'

        def line(tag: str, row: Sequence[object]) -> str:
            sides = ["left" if i < self.n_flush_left else "right" for i in range(len(row))]
            return f"<tr>{''.join(map(element, [tag] * len(row), row, sides))}</tr>"

        header, *body = self.rows
        parts = [
            '<div class="tex2jax_ignore mathjax_ignore">',
            element("p", self.title) if self.title else "",
            f"<table><thead>{line('th', header)}</thead><tbody>",
            *(line("td", row) for row in body),
            "</tbody></table>",
            element("p", self._footer()) if self._footer() else "",
            "</div>",
        ]
        return "\n".join(filter(None, parts))

    def _footer(self) -> str:
        n_shown = len(self.rows) - 1
        return f"the first {n_shown} of {self.n_rows:,} rows" if self.n_rows > n_shown else ""


def scored_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], n_rows: int, title: str = ""
) -> Table:
    """Return a table of the first of `n_rows` rows, each of which ends in a score."""
    shown = [[*cells, f"{score:.4f}"] for *cells, score in islice(rows, MAX_SHOWN_ROWS)]
    return Table([header, *shown], title, n_flush_left=len(header) - 1, n_rows=n_rows)


def ranked_table(
    header: Sequence[str],
    names: Sequence[Sequence[object]],
    scores: Iterable[Iterable[float]],
    title: str,
) -> Table:
    """Return a table of several rankings: each row has the ranking's number, a rank and a result.

    A list of `scores` may be longer than its list of `names`.
    """
    rows = (
        (number, rank, name, score)
        for number, ranking in enumerate(zip(names, scores, strict=True))
        for rank, (name, score) in enumerate(zip(*ranking, strict=False), 1)
    )
    return scored_table(header, rows, sum(map(len, names)), title)


class TabularResult:
    """A result that shows its `_table`: as text in a terminal, and as HTML in a notebook."""

    __slots__ = ()

    def _table(self) -> Table:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._table().to_text()

    def _repr_html_(self) -> str:
        return self._table().to_html()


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
