"""CSV files of numbers, with columns of labels beside them."""

import codecs
import io
import re
from itertools import pairwise
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastvec._native.io import csv_rows as kernel
from fastvec._native.keys import key_table
from fastvec.core.keys import Keys
from fastvec.core.logging import log_info
from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.threads import count_threads, run_threads
from fastvec.io.csv_cells import escape_formula, escape_formulas, unescape_formula
from fastvec.io.formats.csv_layout import CsvLayout, find_layout, split
from fastvec.io.formats.file_buffer import FileBuffer
from fastvec.io.formats.word2vec import write_rows

LABEL_NAMES = {"", "class", "id", "index", "key", "label", "labels", "target", "unnamed: 0"}
TOTAL = re.compile(r"(grand )?total|sum", re.IGNORECASE)
# A spreadsheet may split at another separator than the file's, and so find a formula inside a cell.
NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]|^\s|\s$')

Column = tuple[str, Any]
"""A name, and a value for each row. Without a header, the name is the column's number."""


class CsvTable(NamedTuple):
    """The columns of numbers of a CSV file as a matrix, and its other columns as text."""

    matrix: np.ndarray
    names: list[str] | None  # of the matrix's columns, if there is a header
    kept: list[Column]  # the columns that are not in the matrix


def read(
    file: io.BufferedReader, keep: list[str], has_header: bool | None, dtype: DTypeLike
) -> CsvTable:
    """Read a CSV file. Columns of text, of ids, and those named in `keep` stay out of the matrix.

    Raises `ValueError`, without the file's name.
    """
    with FileBuffer(file) as content:
        data = content.read()
        if data[:2].tobytes() in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            data = np.frombuffer(str(data.data, "utf-16").encode(), np.uint8)
        data = data[3 * (data[:3].tobytes() == codecs.BOM_UTF8) :]
        layout = find_layout(data, has_header)
        names = layout.header or [str(i + 1) for i in range(len(layout.is_text))]
        asked = LABEL_NAMES | {name.casefold() for name in keep}
        is_kept = np.array([name.casefold() in asked for name in names]) | layout.is_text
        matrix, spans = _parse_rows(data, layout, names, is_kept, dtype)
        kept = [
            (names[column], _decode_cells(data, spans[:, 2 * i], spans[:, 2 * i + 1]))
            for i, column in enumerate(np.flatnonzero(is_kept))
        ]
    if any(TOTAL.match(values[-1]) for _, values in kept) and _last_row_is_total(matrix):
        raise ValueError("its last row is the total of the others; remove it")
    log_info("read a CSV table of %d rows and %d columns of numbers", *matrix.shape)
    return CsvTable(matrix, layout.header and [names[i] for i in np.flatnonzero(~is_kept)], kept)


def _parse_rows(
    data: np.ndarray, layout: CsvLayout, names: list[str], is_kept: np.ndarray, dtype: DTypeLike
) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix of numbers, and for each row the `(start, stop)` of each kept cell.

    Raises `ValueError` with the line and the column of the first wrong cell.
    """
    marks = ord(layout.separator), ord(layout.point)
    rows = kernel.find_rows(data, marks[0], ord(layout.line_end))[layout.n_skipped :]
    places = np.where(is_kept, -is_kept.cumsum(), (~is_kept).cumsum() - 1)
    n_numbers, n_kept = int((~is_kept).sum()), int(is_kept.sum())
    if not len(rows):
        raise ValueError("it has a header and no data")
    size = len(rows) * (n_numbers * np.dtype(dtype).itemsize + 16 * n_kept)
    check_fits_memory(size, "the table", "pass --dtype float32, or fewer rows")
    matrix, spans = np.empty((len(rows), n_numbers), dtype), np.empty((len(rows), 2 * n_kept), "i8")

    def parse(part: slice) -> tuple[int, int] | None:
        """Parse a block of rows, and return the `(row, column)` of its first wrong cell, if any."""
        wrong = kernel.parse_rows(data, rows[part], *marks, places, matrix[part], spans[part])
        return wrong and (part.start + wrong[0], wrong[1])

    results = run_threads(parse, row_blocks(len(rows), len(names)), count_threads(-1))
    if wrong := next(filter(None, results), None):
        (start, stop), column = rows[wrong[0]], wrong[1]
        line = 1 + np.count_nonzero(data[:start] == ord(layout.line_end))
        cells = split(data[start:stop], layout.separator)
        if column == len(names):
            raise ValueError(f"line {line:,} has {len(cells)} cells in place of {len(names)}")
        place = f"line {line:,}, column {names[column] or column + 1}"
        if is_kept[column]:
            raise ValueError(f"{place}, has a quotation mark or a line end out of place")
        found = f"holds {cells[column]!r:.40}" if any(cells[column : column + 1]) else "is empty"
        raise ValueError(
            f"{place}, {found}, and needs a finite number such as 1{layout.point}5; "
            "mend it, or pass the column to --keep"
        )
    return matrix, spans


def _last_row_is_total(matrix: np.ndarray) -> bool:
    """Return whether the last row is the sum of the others, to within 1%."""
    return len(matrix) > 2 and np.allclose(matrix[:-1].sum(axis=0, dtype=float), matrix[-1], 0.01)


def _decode_cells(data: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> list[str]:
    """Return the text of cells at these ranges of bytes, without quoting or formula escapes."""
    text, offsets = key_table.gather(data, starts.copy(), stops.copy())
    joined = text.tobytes()
    cells = (
        joined[start:stop].strip().decode(errors="surrogateescape")
        for start, stop in pairwise(offsets.tolist())
    )
    unquoted = (c[1:-1].replace('""', '"') if c[:1] == c[-1:] == '"' else c for c in cells)
    return list(map(unescape_formula, unquoted))


def _quote_if_needed(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if NEEDS_QUOTES.search(text) else text


def write(file: IO[bytes], cells: CsvTable, separator: str) -> None:
    """Write the kept columns, then the matrix with all the digits of its type."""
    if not np.isfinite([cells.matrix.min(), cells.matrix.max()]).all():
        raise ValueError("the result holds NaN or infinity")
    log_info("writing a CSV table of %d rows and %d columns of numbers", *cells.matrix.shape)
    if cells.names:
        names = [*(name for name, _ in cells.kept), *cells.names]
        header = separator.join(_quote_if_needed(escape_formula(name)) for name in names)
        file.write(f"{header}\n".encode(errors="surrogateescape"))
    columns = [map(_quote_if_needed, escape_formulas(values)) for _, values in cells.kept]
    starts = [separator.join(row) or '""' for row in zip(*columns, strict=True)]
    keys = Keys(*key_table.pack(starts, False)) if starts else None
    dtype = np.float32 if cells.matrix.dtype == np.float32 else np.float64
    write_rows(file, keys, cells.matrix, binary=False, separator=separator.encode(), dtype=dtype)
