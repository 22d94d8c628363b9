"""One table reads alike from every format and every kind of source."""

import gzip
import io
import json
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

import fastvec as fv
from fastvec.io.tables.opening import open_table, read_rows
from fastvec.io.tables.recognition import FORMAT_OF_SUFFIX
from fastvec.io.tables.writing import write_table

KEYS = ["a", "b c", "é"]
MATRIX = np.array([[0.5, 1], [2, -3], [0.25, 8]])
FRAME = pd.DataFrame({"key": KEYS, "x": MATRIX[:, 0], "y": MATRIX[:, 1]})
LISTS = pd.DataFrame({"key": KEYS, "vector": list(MATRIX)})


def read(source):
    with open_table(source, numeric=True, column="key") as table:
        numbers = table.list_columns or [table.find("x"), table.find("Y")]
        assert table.list_columns or set(numbers) <= set(table.number_columns)
        (keys,), matrix = table.read([table.find("key")], numbers)
    return keys, matrix.tolist()


def write_stream(frame, path):
    table = pa.Table.from_pandas(frame)
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table, max_chunksize=2)


WRITERS = {
    "parquet": pd.DataFrame.to_parquet,
    "feather": pd.DataFrame.to_feather,
    "stream": write_stream,
    "lines": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    **{
        orient: lambda frame, path, orient=orient: frame.to_json(path, orient=orient, indent=1)
        for orient in ("columns", "records", "index", "split", "table")
    },
}


@pytest.mark.parametrize("frame", [FRAME, LISTS], ids=["columns", "lists"])
@pytest.mark.parametrize("format", WRITERS)
def test_what_pandas_writes_is_read_from_any_source(tmp_path, frame, format):
    WRITERS[format](frame, path := tmp_path / "table")
    (packed := tmp_path / "packed").write_bytes(gzip.compress(path.read_bytes()))
    with path.open("rb") as file:
        for source in path, packed, f"file://{path}", file, io.BytesIO(path.read_bytes()):
            assert read(source) == (KEYS, MATRIX.tolist())
        assert not file.closed


@pytest.mark.parametrize("frame", [FRAME, LISTS], ids=["columns", "lists"])
def test_tables_in_memory(frame):
    table = pa.Table.from_pandas(frame)
    for source in frame, table, table.to_batches()[0], table.to_reader(2):
        assert read(source) == (KEYS, MATRIX.tolist())


def test_a_parquet_folder_is_one_table(tmp_path):
    table = pa.Table.from_pandas(FRAME)
    pq.write_to_dataset(table, tmp_path, partition_cols=["key"])
    pq.write_metadata(table.schema, tmp_path / "_metadata")
    (tmp_path / "_SUCCESS").touch()
    assert dict(zip(*read(tmp_path), strict=True)) == dict(zip(KEYS, MATRIX.tolist(), strict=True))


@pytest.mark.parametrize("format", sorted(set(FORMAT_OF_SUFFIX.values())))
def test_pandas_reads_what_is_written(format):
    peers = {
        "csv": pd.read_csv,
        "tsv": pd.read_table,
        "parquet": pd.read_parquet,
        "arrow": pd.read_feather,
        "jsonl": lambda file: pd.read_json(file, lines=True),
    }
    write_table(file := io.BytesIO(), format, [("key", KEYS)], MATRIX, ["x", "y"])
    assert peers[format](io.BytesIO(file.getvalue())).to_dict() == FRAME.to_dict()
    if format not in ("csv", "tsv"):
        write_table(file := io.BytesIO(), format, [("key", KEYS)], MATRIX, "vector")
        assert read(io.BytesIO(file.getvalue())) == (KEYS, MATRIX.tolist())


@pytest.mark.parametrize("format", ["parquet", "lines", "memory"])
@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.assign(y=[1, np.nan, 2]), "row 2, column y, (is empty|holds nan)"),
        (LISTS.assign(vector=[[1, 2], [3], [4, 5]]), r"row 2, column vector, .*a list of 2 finite"),
        (LISTS.assign(vector=[[1, 2], [3, 4], None]), "row 3, column vector, is empty"),
    ],
)
def test_a_wrong_cell_is_named(tmp_path, format, frame, message):
    if format != "memory":
        WRITERS[format](frame, tmp_path / "table")
    with pytest.raises(ValueError, match=message):
        read(frame if format == "memory" else tmp_path / "table")


@pytest.mark.parametrize("format", ["parquet", "feather"])
def test_a_cut_file_is_refused(tmp_path, format):
    WRITERS[format](FRAME, path := tmp_path / "table")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="table is damaged"):
        read(path)


def test_a_field_may_first_appear_far_down():
    lines = [json.dumps({"id": i}) for i in range(500)]
    with open_table(io.StringIO("\n".join([*lines, '{"Text": "a"}']))) as table:
        assert list(chain.from_iterable(table.column_batches("text"))) == [None] * 500 + ["a"]
    with (
        open_table(io.StringIO("\n".join(lines))) as table,
        pytest.raises(ValueError, match="'id'"),
    ):
        list(table.column_batches("text"))


def test_rows_of_strings_begin_with_the_names():
    rows = read_rows(FRAME.assign(y=[1, None, 2]))[1]
    assert rows[:3] == [(0, ["key", "x", "y"]), (1, ["a", "0.5", "1.0"]), (2, ["b c", "2.0", ""])]


@pytest.mark.parametrize("format", ["parquet", "stream", "lines", "csv", "spaced"])
def test_a_matrix_that_underflows_to_zeros_is_refused(tmp_path, format):
    writers = WRITERS | {
        "csv": lambda frame, path: frame.to_csv(path, index=False),
        "lines": lambda frame, path: path.write_text(json.dumps(frame.to_dict("records"))),
        "spaced": lambda frame, path: path.write_text(frame.iloc[::2].to_string(index=False)),
    }

    def read_float32(x, y):
        writers[format](FRAME.assign(x=x, y=y), tmp_path / "table")
        with open_table(tmp_path / "table", numeric=True, column="key") as table:
            return table.read(numbers=[table.find("x"), table.find("y")], dtype=np.float32).matrix

    with pytest.raises(ValueError, match="too small for float32; scale it up"):
        read_float32([0, 0, 1e-60], 0.0)
    assert not read_float32(0.0, 0.0).any()
    assert read_float32(1e-60, [0, 0, 1.5]).sum() == 1.5


@pytest.mark.parametrize("text", ["a 0 0\nb 0 -1e-60\n", "1 2\na 0 1e-60\n", 'k,v\na,"[0, 1e-60]"'])
def test_vectors_that_underflow_to_zeros_are_refused(text):
    with pytest.raises(ValueError, match="too small for float32"):
        fv.load(io.StringIO(text))
    assert not fv.load(io.StringIO(text.replace("1e-60", "0e-60"))).matrix.any()


@pytest.mark.parametrize("line", ["1," * 9, "1 " * 9, '"a"\t' * 9, f"[[{'1,' * 9}1]]"])
def test_a_table_with_too_many_columns_is_refused(monkeypatch, line):
    for module in "table", "rows":
        monkeypatch.setattr(f"fastvec.io.tables.{module}.MAX_COLUMNS", 8)
    for reader in read, read_rows:
        with pytest.raises(ValueError, match="over 8 columns, which is the limit"):
            reader(io.StringIO(line))


def test_a_folder_of_other_files_is_refused_by_the_first_of_them(tmp_path):
    FRAME.to_parquet(tmp_path / "000000_0")
    assert read(tmp_path) == (KEYS, MATRIX.tolist())
    (tmp_path / "notes.txt").write_text("a note")
    for _ in "among Parquet files", "alone":
        with pytest.raises(ValueError, match=r"holds 'notes\.txt', which is not Parquet; name one"):
            read(tmp_path)
        (tmp_path / "000000_0").unlink(missing_ok=True)


@pytest.mark.parametrize("compression", [None, "lz4"])
def test_a_huge_length_in_a_stream_is_damage(compression):
    table = pa.table({"key": KEYS, "x": MATRIX[:, 0], "y": MATRIX[:, 1]})
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_stream(file := io.BytesIO(), table.schema, options=options) as writer:
        writer.write_table(table)
    data = file.getvalue()
    n_refused = 0
    for end in range(16, len(data), 8):  # Each length of 64 bits becomes 2**56 in turn.
        try:
            read(io.BytesIO(data[: end - 1] + b"\x01" + data[end:]))
        except ValueError:
            n_refused += 1
    assert n_refused > 10


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_a_column_of_text_that_is_not_utf8_is_refused(tmp_path, suffix):
    path = tmp_path / f"t.{suffix}"
    table = pa.table({"text": pa.array([b"fine", b"caf\xe9"]).view(pa.string())})
    (pq.write_table if suffix == "parquet" else feather.write_feather)(table, path)
    with pytest.raises(ValueError, match=f"t.{suffix} is damaged"), open_table(path) as opened:
        opened.read([0])
