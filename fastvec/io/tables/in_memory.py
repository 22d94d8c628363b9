"""Tables in memory: DataFrames of pandas and Polars, and Arrow's tables."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from fastvec.io.tables.arrow import from_batches
from fastvec.io.tables.records import is_number_list
from fastvec.io.tables.table import BATCH_ROWS, Batch, Selection, Table

NAME = "the table"


def open_in_memory(source: Any) -> Table:
    """Open anything for which `is_table` holds."""
    if hasattr(source, "compute") or hasattr(source, "collect"):
        raise TypeError(
            f"a lazy {type(source).__name__} cannot be read; compute it, or pass its files"
        )
    if hasattr(source, "iloc"):
        return _PandasTable(source)
    table = source.to_arrow() if hasattr(source, "to_arrow") else source
    if not hasattr(table, "schema"):
        raise TypeError(f"expected a table of pandas, Polars or Arrow; got {type(source).__name__}")
    if hasattr(table, "read_next_batch"):
        return from_batches(NAME, table.schema, table)
    batches = table.to_batches() if hasattr(table, "to_batches") else [table]
    return from_batches(NAME, table.schema, batches, len(table))


class _PandasTable(Table):
    """A DataFrame, without its index. Arrow would refuse a column of mixed Python objects."""

    def __init__(self, frame: Any) -> None:
        self.name = NAME
        self.names = list(map(str, frame.columns))
        self.n_columns = len(self.names)
        self.number_columns = [i for i, dtype in enumerate(frame.dtypes) if dtype.kind in "iuf"]
        self.integer_columns = [i for i, dtype in enumerate(frame.dtypes) if dtype.kind in "iu"]
        self.n_rows = len(frame)
        self._frame = frame

    @cached_property
    def list_columns(self) -> list[int]:  # type: ignore[override]
        others = set(range(self.n_columns)) - set(self.number_columns)
        firsts = {i: self._frame.iloc[:, i].dropna().iloc[:1].to_list() for i in sorted(others)}
        return [i for i, first in firsts.items() if any(map(is_number_list, first))]

    def _batches(self, selection: Selection) -> Iterator[Batch]:
        texts = [self._frame.iloc[:, i] for i in selection.cells]
        arrays = [self._frame.iloc[:, i].to_numpy() for i in selection.numbers]
        for start in range(0, len(self._frame), BATCH_ROWS):
            rows = slice(start, min(start + BATCH_ROWS, len(self._frame)))
            cells = [column.iloc[rows].to_list() for column in texts]
            numbers = [a[rows].tolist() if a.dtype == object else a[rows] for a in arrays]
            yield Batch(cells, self._stack(numbers, selection, rows.stop - start, start))
