"""Tables of Arrow's record batches: Parquet files and folders, Arrow files, and Arrow in memory."""

from __future__ import annotations

import mmap
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import unquote

from fastvec.core.patterns import lazy_pattern
from fastvec.io import paths
from fastvec.io.tables.table import BATCH_ROWS, Batch, Selection, Table, matching_columns

if TYPE_CHECKING:
    import pyarrow as pa

UNNAMED_INDEX = "__index_level_0__"  # as pandas names such a column
PARTITION = lazy_pattern(r"(?<![^/])([^/=]+)=([^/]*)/")  # a folder, as Hive names it
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
READ_BYTES = 1 << 16  # for each column. With no buffer, pyarrow reads a whole row group at once.

ReadColumns = Callable[[list[int]], Iterable["pa.RecordBatch"]]
"""Gives batches that hold the columns at some distinct positions, in that order."""


class ArrowTable(Table):
    """A table with an Arrow schema, whose types tell the columns of numbers."""

    def __init__(
        self, name: str, schema: pa.Schema, read_columns: ReadColumns, n_rows: int = 0
    ) -> None:
        self.name = name
        self.n_rows = n_rows
        self.names = schema.names
        self.n_columns = len(schema)
        self.number_columns = [i for i, kind in enumerate(schema.types) if _is_number(kind)]
        self.list_columns = [i for i, kind in enumerate(schema.types) if _is_number_list(kind)]
        self.integer_columns = [i for i, kind in enumerate(schema.types) if _is_integer(kind)]
        self._schema = schema
        self._index = _pandas_index(schema)
        self.index_columns = [i for i, own in enumerate(self.names) if own in self._index]
        self._types = schema.types
        self._read_columns = read_columns

    def with_range_index(self) -> ArrowTable:
        """Return the table with a last column for an index that pandas noted only as a range.

        pandas does so for any evenly spaced ids, such as 1, 2, 3. Bare row numbers get no column.
        """
        import pyarrow as pa

        noted = next((level for level in self._index if isinstance(level, dict)), {})
        try:
            ids = range(noted["start"], noted["stop"], noted["step"])
            fits = len(ids) == self.n_rows and max(map(abs, [ids.start, ids.stop])) < 2**63
        except (KeyError, OverflowError, TypeError, ValueError):
            return self
        name = noted.get("name")
        is_named = name is not None and str(name) not in self._schema.names
        if not fits or not (is_named or ids != range(self.n_rows)):
            return self
        field = pa.field(str(name) if is_named else UNNAMED_INDEX, pa.int64())
        last = self.n_columns

        def read_columns(positions: list[int]) -> Iterator[pa.RecordBatch]:
            start = 0
            for batch in self._read_columns([i for i in positions if i != last]):
                if last in positions:
                    column = pa.array(ids[start : start + batch.num_rows], field.type)
                    batch = batch.add_column(positions.index(last), field, column)
                start += batch.num_rows
                yield batch

        table = ArrowTable(self.name, self._schema.append(field), read_columns, self.n_rows)
        table.index_columns = [last]
        return table

    def with_partition(self, column: str) -> ArrowTable:
        """Return the table, or the column alone if only a folder named column=value holds it."""
        import pyarrow as pa

        folders = PARTITION.findall(self.name)
        found = matching_columns(column, [unquote(key) for key, _ in folders])
        if not found or matching_columns(column, self._schema.names):
            return self
        text = unquote(folders[found[-1]][1])
        value = pa.scalar(None if text == NULL_PARTITION else text, pa.string())
        batches = (
            pa.record_batch([pa.repeat(value, batch.num_rows)], [column])
            for batch in self._read_columns([0])
        )
        return from_batches(self.name, pa.schema([(column, pa.string())]), batches, self.n_rows)

    def _n_values(self, position: int) -> int:
        return getattr(self._types[position], "list_size", 1)

    def record_batches(self, positions: list[int]) -> Iterator[pa.RecordBatch]:
        """Yield the columns at some distinct positions, in validated batches of a bounded size."""
        with _reporting_damage(self.name):
            for whole in self._read_columns(positions):
                whole.validate()
                for column in whole.columns:
                    _check_offsets(column)
                for start in range(0, whole.num_rows, BATCH_ROWS):
                    yield whole.slice(start, BATCH_ROWS)

    def _batches(self, selection: Selection) -> Iterator[Batch]:
        positions = list(dict.fromkeys([*selection.cells, *selection.numbers]))
        n_rows = 0
        with _reporting_damage(self.name):
            for batch in self.record_batches(positions):
                columns = dict(zip(positions, batch.columns, strict=True))
                cells = [columns[i].to_pylist() for i in selection.cells]
                numbers = [_to_numbers(columns[i]) for i in selection.numbers]
                yield Batch(cells, self._stack(numbers, selection, batch.num_rows, n_rows))
                n_rows += batch.num_rows


def from_batches(
    name: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch], n_rows: int = 0
) -> ArrowTable:
    """Return a table of batches that each hold every column."""
    return ArrowTable(
        name, schema, lambda positions: (b.select(positions) for b in batches), n_rows
    )


def open_arrow_file(name: str, file: IO[bytes], signature: re.Match[bytes]) -> ArrowTable:
    """Open a file on disk: Parquet, or Arrow in its file format (Feather) or as a stream."""
    import pyarrow as pa

    with _reporting_damage(name):
        if signature["parquet"]:
            return _open_parquet(name, file)
        # Batches are views of the mapped file, so a damaged length allocates nothing.
        source = pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))

        def open_batches(fields: list[int] | None) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
            options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
            if signature["stream"]:
                reader = pa.ipc.open_stream(source, options=options)
                return reader.schema, reader
            reader = pa.ipc.open_file(source, options=options)
            return reader.schema, map(reader.get_batch, range(reader.num_record_batches))

        schema, batches = open_batches(None)
        # A range of keys is checked against the number of rows, which one column is enough to give.
        n_rows = sum(batch.num_rows for batch in open_batches([0])[1]) if len(schema) else 0
        return from_batches(name, schema, batches, n_rows)


def _open_parquet(name: str, file: IO[bytes]) -> ArrowTable:
    from pyarrow import parquet

    reader = parquet.ParquetFile(file, buffer_size=READ_BYTES, pre_buffer=False)
    schema = reader.schema_arrow

    def read_columns(positions: list[int]) -> Iterator[pa.RecordBatch]:
        all_names = schema.names
        names = [all_names[i] for i in positions]
        if len(set(all_names)) < len(all_names):  # Names cannot pick the columns.
            batches = reader.iter_batches(BATCH_ROWS, use_threads=False)
            return (batch.select(positions) for batch in batches)
        batches = reader.iter_batches(BATCH_ROWS, columns=names, use_threads=False)
        return (batch.select(names) for batch in batches)

    return ArrowTable(name, schema, read_columns, reader.metadata.num_rows)


def open_parquet_folder(name: str) -> ArrowTable:
    """Open the Parquet files below a folder as one table. Folders named key=value are columns."""
    import pyarrow as pa
    from pyarrow import dataset

    system, path = paths.file_system(name) if paths.is_url(name) else (None, name)
    name = paths.without_credentials(name)
    with _reporting_damage(name):
        listing = dataset.dataset(path, pa.schema([]), "parquet", system)  # This opens no file.
        if not listing.files:
            raise FileNotFoundError(f"{name} holds no Parquet files")
        if other := next((f for f in listing.files if not _is_parquet(listing.filesystem, f)), ""):
            raise ValueError(
                f"{name} is a folder that holds {other.rpartition('/')[2]!r}, which is not "
                "Parquet; name one file, or a folder of Parquet files alone"
            )
        files = dataset.dataset(path, format="parquet", partitioning="hive", filesystem=system)
    names = files.schema.names
    return ArrowTable(
        name,
        files.schema,
        lambda positions: files.to_batches(
            columns=[names[i] for i in positions], use_threads=False
        ),
    )


def _is_parquet(system: pa.fs.FileSystem, path: str) -> bool:
    """Return whether a file is Parquet by its suffix or, as Hive's parts are, by its start."""
    if path.endswith(".parquet"):
        return True
    with system.open_input_file(path) as file:
        return file.read(4) == b"PAR1"


@contextmanager
def _reporting_damage(name: str) -> Iterator[None]:
    """Turn pyarrow's errors, among them an `OSError` without a number, into a `ValueError`."""
    import pyarrow as pa

    try:
        yield
    except pa.ArrowMemoryError as error:  # A compressed part states its own size.
        raise ValueError(f"{name} is damaged, or has a part too large to read: {error}") from None
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if getattr(error, "errno", None) or isinstance(error, FileNotFoundError):
            raise
        raise ValueError(f"{name} is damaged, or is not Parquet or Arrow: {error}") from None


def _pandas_index(schema: pa.Schema) -> list[object]:
    """Return what pandas noted for each level of its index: a column's name, or a range."""
    try:
        return list(schema.pandas_metadata["index_columns"])
    except (KeyError, RecursionError, TypeError, ValueError):  # The note is absent or damaged.
        return []


def _is_integer(kind: pa.DataType) -> bool:
    from pyarrow import types

    return types.is_integer(kind)


def _is_number(kind: pa.DataType) -> bool:
    from pyarrow import types

    return types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)


def _is_number_list(kind: pa.DataType) -> bool:
    from pyarrow import types

    kind = getattr(kind, "storage_type", kind)  # as of a tensor
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return is_list and _is_number(kind.value_type)


def _check_offsets(column: pa.Array) -> None:
    """Validate a column, whose offsets could point anywhere if its file is damaged.

    Text is checked as bytes, since decoding it finds any invalid UTF-8 at no further cost.
    """
    import pyarrow as pa

    bytes_type = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary()}
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        column = column.view(bytes_type[column.type])
    column.validate(full=True)


def _to_numbers(column: pa.Array) -> Any:
    """Return a column as a NumPy array if it is a vector or a matrix, and otherwise as a list."""
    column = getattr(column, "storage", column)
    if column.null_count:
        return column.to_pylist()
    if _is_number(column.type):
        return column.to_numpy(zero_copy_only=False)
    if _is_number_list(column.type):
        from pyarrow import compute

        lengths = compute.list_value_length(column).to_numpy()
        if (lengths == lengths[0]).all():
            return column.flatten().to_numpy(zero_copy_only=False).reshape(len(column), lengths[0])
    return column.to_pylist()
