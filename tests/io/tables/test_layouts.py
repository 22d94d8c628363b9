"""Layouts that resemble others are read as they were meant, or are refused."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import fastvec as fv
from fastvec.cli.matrix_files import TableOptions, read_table
from fastvec.io.tables import delimited
from fastvec.io.tables.opening import read_rows

MATRIX = np.arange(18).reshape(6, 3) / 4 + 0.125
KEYS = ["cat", "dog", "ox", "hen", "eel", "bee"]
VECTORS = fv.Vectors(KEYS, MATRIX)
FRAME = pd.DataFrame(MATRIX, KEYS, ["x", "y", "z"])


@pytest.fixture
def save(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return str(tmp_path / name)

    return save


@pytest.mark.parametrize("orient", ["columns", "index"])
def test_nested_json_is_told_by_its_types_and_keeps_its_labels(save, orient):
    path = save(FRAME.assign(kind="pet").to_json(orient=orient), "t.json")
    table = read_table(path, TableOptions())
    assert table.values.tolist() == MATRIX.tolist()
    assert table.kept_columns == [("", KEYS), ("kind", ["pet"] * 6)]
    assert fv.load(path) == VECTORS
    assert list(fv.Corpus(path, field=3)) == [["pet"]] * 6
    lists = pd.DataFrame({"vector": list(MATRIX)}, KEYS)
    assert fv.load(save(lists.to_json(orient=orient))) == VECTORS
    filtered = FRAME.reset_index(names="word").set_axis(range(3, 9))
    assert fv.load(save(filtered.to_json(orient=orient))) == VECTORS


@pytest.mark.parametrize("orient", ["columns", "index"])
@pytest.mark.parametrize("frame", [FRAME, FRAME.reset_index(drop=True), pd.DataFrame(MATRIX, KEYS)])
def test_nested_json_of_one_type_is_refused(save, frame, orient):
    path = save(frame.to_json(orient=orient), "t.json")
    for read in fv.load, lambda p: read_table(p, TableOptions()), lambda p: fv.Corpus(p, field=0):
        with pytest.raises(ValueError, match="orient='split'"):
            read(path)


@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_object_of_lists_is_vectors(save, indent):
    lists = dict(zip(KEYS, MATRIX.tolist(), strict=True))
    assert fv.load(save(json.dumps(lists, indent=indent), "t.json")) == VECTORS
    with pytest.raises(ValueError, match="row 7"):
        fv.load(save(json.dumps(lists | {"ant": [1]}, indent=indent), "t.json"))


@pytest.mark.parametrize("block", [7, 1 << 20])
@pytest.mark.parametrize("columns", [["text", "n"], ["n", "text"], ["n", "text", "m"]])
def test_tsv_cells_hold_tabs_and_line_ends(save, monkeypatch, columns, block):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    monkeypatch.setattr(delimited, "CHARACTERS_PER_COLUMN", 0)
    texts = ["a\tb\nc", "d\ne\tf", "g\th\ni\tj", 'k"\t\n\tl', "m"] * 30
    text = pd.DataFrame({"text": texts, "n": 1, "m": 2})[columns].to_csv(sep="\t", index=False)
    assert list(fv.Corpus(save(text), field="text")) == list(fv.Corpus(texts))
    assert [row.cells[columns.index("text")] for row in read_rows(save(text))[1][1:]] == texts


def test_tsv_that_is_plainly_unquoted_keeps_its_rows():
    text = 'n\ttext\n1\t"a\n2\tb"\n3\tc "d" e\n'
    assert list(fv.Corpus(io.StringIO(text), field="text")) == [['"a'], ['b"'], ["c", '"d"', "e"]]


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("upper", [["a", "a", "b"], ["a", "b", "c"]])
def test_two_rows_of_names_are_refused(save, upper, index):
    frame = FRAME.set_axis(pd.MultiIndex.from_arrays([upper, [1, 2, 1]]), axis=1)
    with pytest.raises(ValueError, match="more names or units"):
        read_table(save(frame.to_csv(index=index)), TableOptions())


def test_a_row_like_units_is_data_once_the_header_is_stated(save):
    path = save(FRAME.to_csv(index_label="name").replace("\n", "\nunit,1,0.001,10\n", 1))
    with pytest.raises(ValueError, match="--header"):
        read_table(path, TableOptions())
    assert len(read_table(path, TableOptions(header=True)).values) == 7


def test_keys_come_from_a_column_of_csv(save):
    matrix = save(FRAME.to_csv(index=False))
    rows = "".join(f"{key},{i}\n" for i, key in enumerate(KEYS))
    for text in rows, "name,n\n" + rows, rows.replace(",", ";"), pd.Series(KEYS).to_csv():
        assert fv.load(matrix, keys=save(text, "k.csv")) == VECTORS
    assert fv.load(matrix, keys=save(rows, "k.txt"), key_column=0) == VECTORS
    with pytest.raises(ValueError, match="key_column="):
        fv.load(matrix, keys=save(rows, "k.txt"))
    places = [f"{key}, Ohio" for key in KEYS]
    assert list(fv.load(matrix, keys=save("\n".join(places), "k.txt"))) == places
    quoted = pd.Series(places).to_csv(index=False, header=False)
    assert list(fv.load(matrix, keys=save(quoted, "k.csv"))) == places


@pytest.mark.parametrize(
    "text",
    [
        '"text","n"\n"1","a b",5\n"2","c",6\n',
        "text\tn\n1\ta b\t5\n2\tc\t6\n",
        '"text"\n"1","a b"\n"2","c"\n',
    ],
)
def test_a_corpus_with_the_row_names_of_r(save, text):
    assert list(fv.Corpus(save(text), field="text")) == [["a", "b"], ["c"]]


def test_unquoted_commas_are_no_row_names(save):
    with pytest.raises(ValueError, match="3 cells in place of 2"):
        fv.Corpus(save("id,text\n1,a, b\n2,c, d\n"), field="text")


def test_a_partition_is_a_field(tmp_path):
    frame = pd.DataFrame({"topic": ["a b", "a b", "c"], "n": [1, 2, 3]})
    frame.to_parquet(tmp_path, partition_cols=["topic"])
    assert list(fv.Corpus(tmp_path, field="topic")) == [["a", "b"], ["a", "b"], ["c"]]


@pytest.mark.parametrize("n_copies", [1, 40])
@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
def test_the_footer_of_savetxt_is_no_data(save, monkeypatch, delimiter, n_copies):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 7)
    monkeypatch.setattr(delimited, "CHARACTERS_PER_COLUMN", 0)
    matrix = np.tile(MATRIX, (n_copies, 1))
    np.savetxt(
        file := io.StringIO(), matrix, delimiter=delimiter, footer='a, 5" b c d\n\n1 2\n' * 4
    )
    assert read_table(save(file.getvalue()), TableOptions()).values.tolist() == matrix.tolist()


def test_a_last_key_may_look_like_a_comment(save):
    assert list(fv.load(save("word,x,y\na,0.5,1.5\nb,2.5,1.5\n# c,1.5,2.5\n"))) == ["a", "b", "# c"]


def test_a_total_is_no_vector(save):
    path = save(pd.concat([FRAME, FRAME.sum().to_frame("Total").T]).to_csv())
    with pytest.raises(ValueError, match="total of the others"):
        fv.load(path)
    assert len(fv.load(path, key_column=0)) == 7


def test_numbered_dimensions_may_come_in_any_order(save):
    frame = FRAME.set_axis(["d0", "d1", "d2"], axis=1)
    assert fv.load(save(frame[["d2", "d0", "d1"]].to_csv())) == VECTORS
