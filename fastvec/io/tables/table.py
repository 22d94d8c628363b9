"""`Table`: what the readers of all formats have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastvec.core.memory import check_fits_memory
from fastvec.core.patterns import lazy_pattern
from fastvec.core.resources import installed_memory
from fastvec.core.underflow import underflow_error, underflows
from fastvec.io.tables.recognition import BadCellError, ColumnKey

"""A column's name, or its position counted from 0."""

HEAD_ROWS = 100  # The layout of a table is found from at most so many rows.
BATCH_ROWS = 4096
TOTAL = lazy_pattern(r"(grand )?total|sum", re.IGNORECASE)
MAX_COLUMNS = 1_000_000  # Even tables with a column for each gene are far narrower.


class Batch(NamedTuple):
    """Some or all rows of the columns that were asked for."""

    cells: list[list[Any]]  # a list of Python values for each column
    matrix: np.ndarray  # It has no columns if no numbers were asked for.


class Selection(NamedTuple):
    """What to read from a table. `Table.read` explains the fields."""

    cells: Sequence[int]
    numbers: Sequence[int]
    dtype: np.dtype
    n_threads: int = 1
    strip: bool = True  # whether the blanks around an unquoted cell of text matter, and must go


class Table(ABC):
    """An open table, whose rows can be read once.

    Attributes:
        name: what errors call the table.
        names: the names of the columns, or None if the table has no header.
        n_columns: the number of columns.
        number_columns: the positions of the columns that hold numbers.
        list_columns: the positions of the columns that hold a list of numbers in each cell.
        n_rows: how many rows to expect, or 0 if that is unknown.
        integer_columns: those of `number_columns` whose type is an integer; None without types.
        whole_columns: those columns of CSV whose first cells are all written as integers.
        empty_columns: those columns of CSV that have no name, and nothing in the first rows.
        index_columns: the positions of the columns that pandas wrote for its index, if known.
    """

    name: str
    names: list[str] | None
    n_columns: int
    number_columns: list[int]
    list_columns: list[int]
    n_rows = 0
    integer_columns: list[int] | None = None
    whole_columns: Sequence[int] = ()
    empty_columns: Sequence[int] = ()
    index_columns: Sequence[int] = ()
    _n_rows_guess = 0  # where `n_rows` is unknown
    _has_underflow = False  # whether some numbers that were read became nothing but zeros

    def find(self, column: ColumnKey) -> int:
        """Return the position of a column, or raise a `ValueError` that lists the columns."""
        return find_column(self.name, column, self.names, self.n_columns)

    def column_batches(self, column: ColumnKey) -> Iterator[list[Any]]:
        """Yield the cells of one column, a batch at a time. Text may keep the blanks around it."""
        for (cells,) in self.cell_batches([self.find(column)]):
            yield cells

    def cell_batches(self, positions: Sequence[int]) -> Iterator[list[list[Any]]]:
        """Do as `column_batches`, with a list of cells for each of several columns."""
        for batch in self._batches(Selection(positions, [], np.dtype(float), strip=False)):
            yield batch.cells

    def read(
        self,
        cells: Sequence[int] = (),
        numbers: Sequence[int] = (),
        dtype: DTypeLike = np.float64,
        n_threads: int = 1,
        limit: int | None = None,
    ) -> Batch:
        """Read all rows: the columns at `cells` as lists, and those at `numbers` as one matrix.

        CSV gives its cells as strings, and other formats give their own types. A list column among
        `numbers` fills as many columns of the matrix as its lists are long. A number that is
        missing, or is not finite as `dtype`, raises `BadCellError`, and a matrix that underflows
        to nothing but zeros raises `ValueError`. `limit` keeps the first rows.
        """
        selection = Selection(cells, numbers, np.dtype(dtype), n_threads)
        lists: list[list[Any]] = [[] for _ in cells]
        matrix = np.empty((0, sum(map(self._n_values, numbers))), dtype)
        n_rows = 0
        with closing(self._batches(selection)) as batches:  # type: ignore[type-var]
            for batch in batches:
                rows = slice(None if limit is None else limit - n_rows)
                for whole, part in zip(lists, batch.cells, strict=True):
                    whole += part[rows]
                if len(batch.matrix):
                    matrix = self._append_rows(matrix, n_rows, batch.matrix[rows], limit)
                    n_rows += len(batch.matrix[rows])
                if limit is not None and n_rows >= limit:
                    break
        matrix.resize((n_rows, matrix.shape[1]), refcheck=False)
        if self._has_underflow and n_rows and not matrix.any():
            raise underflow_error(f"the matrix in {self.name}")
        return Batch(lists, matrix)

    def _to_finite(self, values: Any, dtype: np.dtype) -> np.ndarray | None:
        """Do as `finite_array`, and note whether the values are all too small for `dtype`."""
        array = finite_array(values, dtype)
        if array is not None and dtype != np.float64 and underflows(values, array):
            self._has_underflow = True
        return array

    def _n_values(self, position: int) -> int:
        """Return how many numbers each cell of a column holds, as far as is known unread."""
        return 1

    def _append_rows(
        self, matrix: np.ndarray, n_rows: int, rows: np.ndarray, limit: int | None
    ) -> np.ndarray:
        """Put `rows` after the first `n_rows` of a matrix, and return it.

        The matrix is made whole if its size is known or can be guessed, which lets the system use
        huge pages. Otherwise it grows in place, since joining all batches would double the memory.
        """
        width = rows.shape[1]
        if n_rows and width != matrix.shape[1]:
            raise BadCellError(
                f"row {n_rows + 1:,} of {self.name} has {width} numbers in place of "
                f"{matrix.shape[1]}"
            )
        n_spare_rows = installed_memory() // 2 // max(1, width * rows.itemsize)
        n_expected = self.n_rows or min(self._n_rows_guess, n_spare_rows)
        n_expected = n_expected if limit is None else min(limit, n_expected)
        size = max(n_rows + len(rows), n_expected)
        if size > len(matrix) or not n_rows:
            n_bytes = size * width * rows.itemsize
            check_fits_memory(n_bytes, self.name, "read fewer rows, or as float32")
            if n_rows:
                matrix.resize((size, width), refcheck=False)
            else:
                matrix = np.empty((size, width), matrix.dtype)
        matrix[n_rows : n_rows + len(rows)] = rows
        return matrix

    @abstractmethod
    def _batches(self, selection: Selection) -> Iterator[Batch]:
        """Yield the selected columns, in batches of a bounded size."""

    def _bad_cell(self, place: str, column: int, value: object, wanted: str = "") -> BadCellError:
        """Return the error for a cell that should hold a number. `place` names its row or line."""
        label = (self.names and self.names[column]) or column + 1
        is_empty = value is None or (isinstance(value, str) and not value)
        found = "is empty" if is_empty else f"holds {value!r:.40}"
        return BadCellError(
            f"in {self.name}, {place}, column {label}, {found}, and needs "
            f"{wanted or 'a finite number'}"
        )

    def _stack(
        self, columns: Sequence[Any], selection: Selection, n_rows: int, n_rows_before: int
    ) -> np.ndarray:
        """Return one batch of the selected columns of numbers, or of lists, as a matrix."""
        blocks = []
        for position, cells in zip(selection.numbers, columns, strict=True):
            block = self._to_finite(cells, selection.dtype)
            if block is None or block.ndim > 2:
                row, value, wanted = _first_bad_cell(cells, selection.dtype)
                raise self._bad_cell(f"row {n_rows_before + row + 1:,}", position, value, wanted)
            blocks.append(block)
        if not blocks:
            return np.empty((n_rows, 0), selection.dtype)
        if all(block.ndim == 1 for block in blocks):
            # The padding keeps the columns from sharing a set of the cache as they are transposed.
            padded = np.empty((len(blocks), n_rows + 16), selection.dtype)
            return np.stack(blocks, out=padded[:, :n_rows]).T
        return blocks[0] if len(blocks) == 1 else np.column_stack(blocks)


def check_width(name: str, n_columns: int) -> None:
    """Refuse a table that has more than `MAX_COLUMNS`."""
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"{name} has over {MAX_COLUMNS:,} columns, which is the limit; check its separator and "
            "line ends, or save the matrix as .npy"
        )


def ends_in_total(labels: list[list[Any]], matrix: np.ndarray) -> bool:
    """Return whether the last row is labelled as a total, and is the others' sum to within 1%."""
    if len(matrix) < 3 or not any(TOTAL.match(str(column[-1])) for column in labels):
        return False
    sums = matrix[:-1].sum(axis=0, dtype=float)
    return bool(sums.any()) and np.allclose(sums, matrix[-1], 0.01)


def finite_array(values: Any, dtype: np.dtype) -> np.ndarray | None:
    """Return values as an array of `dtype`, or None unless all are finite numbers in that type."""
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(values, dtype)
    except (OverflowError, TypeError, ValueError):
        return None
    return array if np.isfinite(array).all() else None


def _first_bad_cell(cells: Any, dtype: np.dtype) -> tuple[int, object, str]:
    """Return the row and the value of the cell that spoils a column, and what it should hold."""
    shape = None
    for row, cell in enumerate(cells):
        array = finite_array(cell, dtype)
        if array is None or array.ndim > 1 or shape not in (None, array.shape):
            value = cell.tolist() if isinstance(cell, np.ndarray | np.generic) else cell
            if shape:
                return row, value, f"a list of {shape[0]} finite numbers"
            return row, value, "a list of finite numbers" if isinstance(value, list) else ""
        shape = array.shape
    raise AssertionError("every cell is right")


def matching_columns(name: str, names: Sequence[object]) -> list[int]:
    """Return the positions of `name`, or else of the names equal but for case and outer spaces."""
    exact = [i for i, own in enumerate(names) if own == name]
    folded = name.strip().casefold()
    return exact or [i for i, own in enumerate(names) if str(own).strip().casefold() == folded]


def find_column(
    table_name: str, column: ColumnKey, names: Sequence[object] | None, n_columns: int
) -> int:
    """Return the position of a column. A string is a name, and an integer is a position."""
    if isinstance(column, bool) or not isinstance(column, str | int | np.integer):
        raise TypeError(f"a column is given by its name or its position; got {column!r:.60}")
    if not isinstance(column, str):
        if not -n_columns <= column < n_columns:
            raise ValueError(
                f"{table_name} has no column at position {column}: it has {n_columns}, "
                "counted from 0"
            )
        return int(column) % n_columns
    if names is None:
        raise ValueError(
            f"{table_name} has no column {column!r}, since it has no header; give a position"
        )
    matches = matching_columns(column, names)
    if len(matches) != 1:
        amount = "more than one" if matches else "no"
        raise ValueError(
            f"{table_name} has {amount} column {column!r}; its columns are {list(names)!r:.300}"
        )
    return matches[0]
