"""Writing columns of labels beside a matrix, as CSV, TSV, Parquet, Arrow or JSON Lines."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from fastvec._native.keys import key_table
from fastvec.core.keys import Keys
from fastvec.core.logging import log_info
from fastvec.core.memory import row_blocks
from fastvec.core.patterns import lazy_pattern
from fastvec.io.csv_cells import escape_formula, escape_formulas
from fastvec.io.tables.recognition import is_missing
from fastvec.io.tables.rows import quoted

if TYPE_CHECKING:
    import pyarrow as pa

Column = tuple[str, Any]
"""A name, and a value for each row: a list, a NumPy or Arrow array, or `Keys`."""

DELIMITER_OF_FORMAT = {"csv": ",", "tsv": "\t"}
# A spreadsheet may split at another separator than the file's, and so find a formula inside a cell.
NEEDS_QUOTES = lazy_pattern(r'[,;|\t"\r\n]|^\s|\s$')
GROUP_VALUES = 1 << 24  # in a row group of Parquet, or a record batch of Arrow


def write_table(
    file: IO[bytes],
    format: str,
    columns: Sequence[Column],
    matrix: np.ndarray,
    names: Sequence[str] | str | None,
) -> None:
    """Write `columns` and then the matrix, in a format that is a value of `FORMAT_OF_SUFFIX`.

    `names` has a name for each column of the matrix, or is the name of one column of lists. CSV
    has no lists, and numbers that name instead. With None, CSV gets no header, and the other
    formats get numbers as names.
    """
    if matrix.size and not np.isfinite([matrix.min(), matrix.max()]).all():
        raise ValueError("the table would hold NaN or infinity")
    log_info("writing %d rows and %d columns of numbers as %s", *matrix.shape, format)
    if format in DELIMITER_OF_FORMAT:
        if isinstance(names, str):
            names = [f"{names}{i}" for i in range(matrix.shape[1])]
        _write_delimited(file, DELIMITER_OF_FORMAT[format], columns, matrix, names)
        return
    table = to_arrow(columns, matrix, names)
    n_rows = max(1, GROUP_VALUES // max(1, matrix.shape[1]))
    if format == "parquet":
        from pyarrow import parquet

        labels = table.column_names[: len(columns)]  # A dictionary of floats only costs time.
        parquet.write_table(table, file, row_group_size=n_rows, use_dictionary=labels)
    elif format == "arrow":
        from pyarrow import ipc

        with ipc.new_file(file, table.schema) as writer:
            writer.write_table(table, max_chunksize=n_rows)
    else:
        for rows in row_blocks(*matrix.shape):
            lines = (
                json.dumps(r, ensure_ascii=False, default=str) for r in table[rows].to_pylist()
            )
            file.write("".join(f"{line}\n" for line in lines).encode())


def to_arrow(
    columns: Sequence[Column], matrix: np.ndarray, names: Sequence[str] | str | None
) -> pa.Table:
    """Return the table that `write_table` describes, in Arrow."""
    import pyarrow as pa

    arrays = []
    for name, values in columns:
        try:
            is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
            arrays.append(values if is_arrow else pa.array(values[:], from_pandas=True))
        except (UnicodeError, pa.ArrowException) as error:
            raise ValueError(
                f"the column {name!r} must be valid Unicode, and of one type: {error}; write CSV"
            ) from None
    if isinstance(names, str):
        flat = pa.array(np.ascontiguousarray(matrix).reshape(-1))
        arrays.append(pa.FixedSizeListArray.from_arrays(flat, matrix.shape[1]))
        names = [names]
    else:
        arrays += map(pa.array, np.ascontiguousarray(matrix.T))
        names = names or [str(len(columns) + i + 1) for i in range(matrix.shape[1])]
    all_names = [*(name for name, _ in columns), *names]
    if len(set(all_names)) < len(all_names):
        repeated = next(name for name in all_names if all_names.count(name) > 1)
        raise ValueError(f"more than one column would be named {repeated!r}; rename one")
    return pa.Table.from_arrays(arrays, all_names)


def _write_delimited(
    file: IO[bytes],
    delimiter: str,
    columns: Sequence[Column],
    matrix: np.ndarray,
    names: Sequence[str] | None,
) -> None:
    """Write CSV, with formulas escaped, and with all the digits of the matrix's type."""
    from fastvec.io.formats.word2vec import write_rows

    if names:
        all_names = [*(name for name, _ in columns), *names]
        file.write(
            format_row(map(escape_formula, all_names), delimiter).encode(errors="surrogateescape")
        )
    texts = [map(_quote_if_needed, escape_formulas(_cells(values))) for _, values in columns]
    starts = [delimiter.join(row) or '""' for row in zip(*texts, strict=True)]
    keys = Keys(*key_table.pack(starts, False)) if starts else None
    dtype = np.float32 if matrix.dtype in (np.float16, np.float32) else np.float64
    write_rows(file, keys, matrix, binary=False, separator=delimiter.encode(), dtype=dtype)


def format_row(cells: Iterable[str], delimiter: str) -> str:
    """Return a line of CSV, with its end. The caller has escaped any formula."""
    return delimiter.join(map(_quote_if_needed, cells)) + "\n"


def _cells(values: Any) -> list[object]:
    """Return a column as a list, with an empty string for a missing value."""
    values = values.to_pylist() if hasattr(values, "to_pylist") else values
    return [value if type(value) is str or not is_missing(value) else "" for value in values]


def _quote_if_needed(text: str) -> str:
    return quoted(text) if NEEDS_QUOTES.search(text) else text
