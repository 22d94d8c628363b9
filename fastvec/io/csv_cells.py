"""Cells of CSV and TSV files: reading any length, and keeping text from becoming a formula."""

import importlib.util
from collections.abc import Iterable, Iterator
from typing import Any

from fastvec.core.patterns import lazy_pattern

MAX_CELL = 2**31 - 1  # characters
# A spreadsheet evaluates a cell that begins with one of these signs, and shows it as text after an
# apostrophe. Text that has apostrophes before the sign gets one more, so that reading can undo it.
FORMULA = lazy_pattern(r"""'*[\s"]*[-=+@－＝＋＠]""")
NUMBER = lazy_pattern(r"[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?")


def _private_parser() -> Any:
    """Return a second instance of the `_csv` module, which accepts cells of any length.

    The limit on a cell's length is global to an instance, and the user's own must not change.
    """
    spec = importlib.util.find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(MAX_CELL)
    return parser


_parser = _private_parser()
CsvError: type[Exception] = _parser.Error


def read_rows(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    """Yield the cells of each row. With `strict`, a stray quotation mark raises `CsvError`."""
    return _parser.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would evaluate as a formula."""
    return "'" + text if FORMULA.match(text) else text


def escape_formulas(column: Iterable[object]) -> list[str]:
    """Escape each cell of a column, unless all are numbers, such as the labels -1 and 1."""
    texts = list(map(str, column))
    if all(map(NUMBER.fullmatch, filter(None, texts))):
        return texts
    return list(map(escape_formula, texts))


def unescape_formula(cell: str) -> str:
    """Undo `escape_formula`."""
    return cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell
