"""What tells a table from other input. Plain text and vectors need no more of this package."""

import math
import re

import numpy as np

from fastvec.core.patterns import lazy_pattern

ColumnKey = str | int

FORMAT_OF_SUFFIX = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".jsonl": "jsonl",
}
JSON_SUFFIXES = ".jsonl", ".ndjson", ".json"
TABLE_SUFFIXES = ".csv", ".tsv", ".parquet", ".arrow", ".feather", *JSON_SUFFIXES
# The bytes of these files are not their text. `open_members` refuses the newer office files.
DOCUMENT_STARTS = b"\xd0\xcf\x11\xe0", b"%PDF-", b"{\\rtf1", b"SQLite format 3\0"
PYTHON_STARTS = b"\x93NUMPY", b"\x80\x02", b"\x80\x03", b"\x80\x04\x95", b"\x80\x05\x95"
# A stream of Arrow has no name at its start, but a marker and the length of its schema.
ARROW_SIGNATURE = lazy_pattern(
    rb"(?P<parquet>PAR1[\0-\x08\x0e-\x1f])|ARROW1\0\0|(?P<stream>\xff{4}...\0)", re.DOTALL
)


class BadCellError(ValueError):
    """A cell in a column of numbers holds something else. The message gives its place."""


class AmbiguousJsonError(ValueError):
    """An object of objects could be a table or its transpose."""


def is_table(source: object) -> bool:
    """Return whether an object is a DataFrame, or an Arrow table, batch or reader of batches."""
    return hasattr(source, "columns") or hasattr(source, "read_next_batch")


def is_missing(value: object) -> bool:
    """Return whether a value is a table's empty cell: None, NaN, or pandas's NA or NaT."""
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def check_is_no_document(name: str, start: bytes) -> None:
    """Refuse a spreadsheet, a document, a database, a pickle or an array, by its first bytes."""
    if start.startswith(DOCUMENT_STARTS):
        raise ValueError(
            f"{name} is a spreadsheet, a document or a database; export it as CSV or as plain text"
        )
    if start.startswith(PYTHON_STARTS):
        raise ValueError(
            f"{name} is a pickle or a NumPy file, and no text or table; open it in Python and "
            "pass its content, or use fv.load if it holds vectors"
        )
