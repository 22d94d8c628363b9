"""`Table`: what the readers of all formats have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastvec.core.memory import check_fits_memory

ColumnKey = str | int
"""A column's name, or its position counted from 0."""

HEAD_ROWS = 100  # The layout of a table is found from at most so many rows.
BATCH_ROWS = 4096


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


class BadCellError(ValueError):
    """A cell in a column of numbers holds something else. The message gives its place."""


class Table(ABC):
    """An open table, whose rows can be read once.

    Attributes:
        name: what errors call the table.
        names: the names of the columns, or None if the table has no header.
        n_columns: the number of columns.
        number_columns: the positions of the columns that hold numbers.
        list_columns: the positions of the columns that hold a list of numbers in each cell.
        integer_columns: those of `number_columns` whose type is an integer; None without types.
        index_column: the position of the column that pandas wrote for its index, if that is known.
    """

    name: str
    names: list[str] | None
    n_columns: int
    number_columns: list[int]
    list_columns: list[int]
    integer_columns: list[int] | None = None
    index_column: int | None = None

    def find(self, column: ColumnKey) -> int:
        """Return the position of a column, or raise a `ValueError` that lists the columns."""
        return find_column(self.name, column, self.names, self.n_columns)

    def column(self, column: ColumnKey) -> Iterator[Any]:
        """Yield the cells of one column, reading a batch at a time."""
        selection = Selection([self.find(column)], [], np.dtype(float), strip=False)
        for batch in self._batches(selection):
            yield from batch.cells[0]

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
        missing, or is not finite as `dtype`, raises `BadCellError`. `limit` keeps the first rows.
        """
        selection = Selection(cells, numbers, np.dtype(dtype), n_threads)
        lists: list[list[Any]] = [[] for _ in cells]
        matrix = np.empty((0, sum(map(self._n_values, numbers))), dtype)
        with closing(self._batches(selection)) as batches:  # type: ignore[type-var]
            for batch in batches:
                for whole, part in zip(lists, batch.cells, strict=True):
                    whole += part
                self._append_rows(matrix, batch.matrix)
                if limit is not None and len(matrix) >= limit:
                    return Batch([column[:limit] for column in lists], matrix[:limit].copy())
        return Batch(lists, matrix)

    def _n_values(self, position: int) -> int:
        """Return how many numbers each cell of a column holds, as far as is known unread."""
        return 1

    def _append_rows(self, matrix: np.ndarray, rows: np.ndarray) -> None:
        """Grow `matrix` in place, since joining all batches at the end would double the memory."""
        n_rows = len(matrix)
        if not len(rows):
            return
        if n_rows and rows.shape[1] != matrix.shape[1]:
            raise BadCellError(
                f"row {n_rows + 1:,} of {self.name} has {rows.shape[1]} numbers in place of "
                f"{matrix.shape[1]}"
            )
        check_fits_memory(matrix.nbytes + rows.nbytes, self.name, "read fewer rows, or as float32")
        matrix.resize((n_rows + len(rows), rows.shape[1]), refcheck=False)
        matrix[n_rows:] = rows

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
        blocks = [np.empty((n_rows, 0), selection.dtype)]
        for position, cells in zip(selection.numbers, columns, strict=True):
            block = finite_array(cells, selection.dtype)
            if block is None or block.ndim > 2:
                row, value, wanted = _first_bad_cell(cells, selection.dtype)
                raise self._bad_cell(f"row {n_rows_before + row + 1:,}", position, value, wanted)
            blocks.append(block)
        return np.column_stack(blocks)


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


def is_missing(value: object) -> bool:
    """Return whether a value is a table's empty cell: None, NaN, or pandas's NA or NaT."""
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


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
