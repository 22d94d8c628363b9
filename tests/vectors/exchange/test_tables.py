"""Vectors to and from CSV, Parquet, Arrow, .npy, DataFrames and the projector's folder."""

import gzip
import io
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import feather, parquet

import fastvec as fv

SUFFIXES = ["csv", "tsv", "parquet", "arrow", "jsonl", "npy"]
MATRIX = np.float32([[0.5, 0.25, 1], [-2.5, 0.125, 3.5]])
PETS = fv.Vectors(["cat", "dog"], MATRIX)
NUMBERED = fv.Vectors([0, 1], MATRIX)
ODD_KEYS = ["NA", "null", "007", "=1+1", "'=1", "a,b", 'say "hi"', "a\nb", "\r", " a ", "", "key"]
ODD_KEYS += ["#x", "a\tb", "[1, 2]", "\ufeffa", "-1", "\0", "é" * 5000]


def load(data, **options):
    return fv.load(io.BytesIO(data.encode() if isinstance(data, str) else data), **options)


def written(write, *arguments, **options):
    """Return the bytes that a function writes to its first argument."""
    write(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def assert_same(found, expected):
    assert found == expected
    assert found.keys().integer == expected.keys().integer
    assert np.array_equal(found.counts, expected.counts)


@pytest.mark.parametrize("suffix", [*SUFFIXES, "feather", "csv.gz", "parquet.xz", "npy.bz2"])
@pytest.mark.parametrize(
    "keys",
    [ODD_KEYS, ["NA", "null"], ["007", "1"], ["5"], [5, -(2**63), 2**63 - 1], [0, 1]],
    ids=len,
)
@pytest.mark.parametrize("has_counts", [False, True])
def test_what_saves_loads(tmp_path, rng, suffix, keys, has_counts):
    counts = 2**60 + np.arange(len(keys)) if has_counts else None
    vectors = fv.Vectors(keys, rng.standard_normal((len(keys), 3)), counts)
    vectors.save(tmp_path / f"v.{suffix}")
    assert_same(fv.load(tmp_path / f"v.{suffix}"), vectors)


@pytest.mark.parametrize("format", SUFFIXES)
@settings(max_examples=40)
@given(
    keys=st.lists(st.text("a1,;\"' \t\n\r=#.", max_size=4), min_size=1, max_size=4, unique=True),
    dim=st.integers(1, 3),
    value=st.sampled_from([0, 1, 0.1]),
)
def test_any_keys_load_back(format, keys, dim, value):
    vectors = fv.Vectors(keys, np.full((len(keys), dim), value))
    assert_same(load(written(vectors.save, format)), vectors)


@pytest.mark.parametrize("format", ["csv", "parquet", "arrow", "npy"])
@pytest.mark.parametrize("limit", [0, 1, 4097, 6000])
def test_a_limit_and_an_empty_set(rng, format, limit):
    vectors = fv.Vectors(map(str, range(5000)), rng.random((5000, 2)), np.arange(5000))
    assert_same(load(written(vectors.save, format), limit=limit), vectors.head(limit))
    assert load(written(vectors.head(0).save, format)).matrix.shape == (0, 2)


def test_peers_read_our_files(tmp_path, vectors):
    for suffix in SUFFIXES:
        vectors.save(tmp_path / f"v.{suffix}")
    assert np.array_equal(np.load(tmp_path / "v.npy", mmap_mode="r"), vectors.matrix)
    frame = pd.read_csv(tmp_path / "v.csv", index_col="key")
    assert np.array_equal(frame.drop(columns="count").astype(np.float32), vectors.matrix)
    for frame in pd.read_parquet(tmp_path / "v.parquet"), pd.read_feather(tmp_path / "v.arrow"):
        assert frame["key"].tolist() == list(vectors)
        assert np.array_equal(np.stack(frame["vector"]), vectors.matrix)
    assert b"\n'=1+1," in written(fv.Vectors(["=1+1"], [[1]]).save, "csv")


FRAMES = {
    "lists": pd.DataFrame({"word": list(PETS), "embedding": MATRIX.tolist()}),
    "arrays": pd.DataFrame({"embedding": list(MATRIX), "name": list(PETS), "year": [1999, 2001]}),
    "columns": pd.DataFrame(MATRIX, columns=list("xyz")).assign(name=list(PETS)),
    "index": pd.DataFrame(MATRIX, list(PETS)),
    "named index": pd.DataFrame(MATRIX, pd.Index(list(PETS), name="pet"), list("xyz")),
    "filtered": pd.DataFrame({"name": list(PETS), "v": MATRIX.tolist()}, index=[9, 4]),
}


@pytest.mark.parametrize("layout", FRAMES)
def test_the_tables_of_pandas_load(layout):
    frame = FRAMES[layout]
    assert fv.Vectors.from_pandas(frame) == PETS
    table = pa.Table.from_pandas(frame)
    assert fv.Vectors.from_arrow(table) == PETS
    assert load(written(frame.to_parquet)) == PETS
    assert load(written(lambda file: feather.write_feather(table, file))) == PETS
    for separator in ",;\t":
        assert load(frame.to_csv(sep=separator)) == PETS


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(MATRIX, [7, 3]),
        pd.DataFrame(MATRIX, pd.Index([7, 3], name="user")).assign(group=[1, 1])[[0, 1, 2]],
        pd.DataFrame(MATRIX).assign(user=[7, 3]),
        pd.DataFrame({"user": [7, 3], "v": list(MATRIX)}),
    ],
)
def test_integer_keys_in_a_column_or_the_index(frame):
    expected = fv.Vectors([7, 3], MATRIX)
    assert_same(fv.Vectors.from_pandas(frame), expected)
    assert_same(load(written(frame.rename(columns=str).to_parquet)), expected)


def test_objects_go_there_and_back(vectors):
    assert fv.Vectors.from_pandas(vectors.to_pandas()) == vectors
    assert fv.Vectors.from_pandas(pd.Series(list(MATRIX), list(PETS))) == PETS
    assert_same(fv.Vectors.from_arrow(vectors.to_arrow()), vectors)
    assert_same(
        fv.Vectors.from_arrow(vectors.to_arrow().slice(7).to_reader()),
        vectors.drop(vectors.keys()[:7]),
    )
    assert fv.Vectors.from_arrow(pa.table({"v": MATRIX.tolist()})) == NUMBERED


@pytest.mark.parametrize(
    "data",
    [
        "cat, 0.5, 0.25, 1\ndog, -2.5, 0.125, 3.5\n",
        '"","V1","V2","V3"\n"cat",0.5,0.25,1\n"dog",-2.5,0.125,3.5\n',
        '"V1" "V2" "V3"\n"cat" 0.5 0.25 1\n"dog" -2.5 0.125 3.5\n',
        '"cat"\t0.5\t0.25\t1\n"dog"\t-2.5\t0.125\t3.5\n',
        "\ufeffPets 2024\r\n\r\nWord;a;b;c\r\ncat;0,5;0,25;1\r\ndog;-2,5;0,125;3,5\r\n;;;\r\n",
        "word,dim 1,dim 2,dim 3\ncat,0.5,0.25,1\ndog,-2.5,0.125,3.5\n",
        "word\t0\t1\t2\ncat\t0.5\t0.25\t1.0\ndog\t-2.5\t0.125\t3.5\n",
        'cat,"[0.5, 0.25, 1]"\ndog,"[-2.5\n 0.125 3.5]"\n',
        '{"word": "cat", "v": [0.5, 0.25, 1]}\n{"word": "dog", "v": [-2.5, 0.125, 3.5]}\n',
        "word\ta\tb\tc\ncat\t0.5\t0.25\t1\ndog\t-2.5\t0.125\t3.5\n".encode("utf-16"),
        ",word,a,,b,c,note\n,cat,0.5,,0.25,1,ok\n,dog,-2.5,,0.125,3.5,\n",
        "name,cost,count,worth\ncat,0.5,0.25,1\ndog,-2.5,0.125,3.5\n",
        "word,a,,b\ncat,0.5,0.25,1\ndog,-2.5,0.125,3.5\n",
        gzip.compress(b"cat,0.5,0.25,1\ndog,-2.5,0.125,3.5"),
    ],
    ids=range(14),
)
def test_text_tables_as_people_save_them(data):
    assert load(data) == PETS


@pytest.mark.parametrize("separator", [",", "\t", " ", ", "])
@pytest.mark.parametrize("matrix", [MATRIX, [[1, 0, 0], [0, 1, 1]], [[1.5], [2.5]]], ids=len)
def test_a_bare_matrix_never_loses_a_column(separator, matrix):
    text = "".join(separator.join(map(str, row)) + "\n" for row in matrix)
    with pytest.raises(ValueError, match="key_column=False"):
        load(text)
    assert load(text, key_column=False) == fv.Vectors([0, 1], matrix)
    assert load(text, keys=["a", "b"]) == fv.Vectors(["a", "b"], matrix)


def test_a_first_column_of_ids_is_named_by_an_option():
    text = "7\t0.5\t0.25\t1\n3\t-2.5\t0.125\t3.5\n"
    assert load(text, key_column=0) == fv.Vectors(["7", "3"], MATRIX)
    assert load(text, key_type=int) == fv.Vectors([7, 3], MATRIX)


@pytest.mark.parametrize(
    ("columns", "message", "options"),
    [
        (
            {"a": list(PETS), "b": ["x", "y"], "v": list(MATRIX)},
            "'a', 'b'.*key_column=",
            {"key_column": "a"},
        ),
        (
            {"id": [1, 2], "a": list(PETS), "v": list(MATRIX)},
            "'id', 'a'.*key_column=",
            {"key_column": 1},
        ),
        (
            {"a": list(PETS), "u": [[1], [2]], "v": list(MATRIX)},
            "'u', 'v'.*columns=",
            {"columns": "v"},
        ),
        (
            {"a": list(PETS), "year": [1, 2], **dict(zip("xyz", MATRIX.T, strict=True))},
            "'year' holds integers.*columns=",
            {"columns": list("xyz")},
        ),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(columns, message, options):
    frame = pd.DataFrame(columns)
    for read in (
        lambda **o: fv.Vectors.from_pandas(frame, **o),
        lambda **o: load(written(frame.to_parquet), **o),
    ):
        with pytest.raises(ValueError, match=message):
            read()
        assert read(**options) == PETS


def test_a_header_of_numbers_is_asked_about():
    text = "country\t1952\t1957\t1962\ncat\t0.5\t0.25\t1\ndog\t-2.5\t0.125\t3.5\n"
    with pytest.raises(ValueError, match="header=True"):
        load(text)
    assert load(text, header=True) == PETS


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"k": ["a", None], "v": [[1.0], [2.0]]}, "keys must be all strings.*None"),
        ({"key": [0.5, 1.5], "v": [[1.0], [2.0]]}, "keys must be all strings"),
        ({"k": ["a", "a"], "v": [[1.0], [2.0]]}, "'a' is repeated in row 2"),
        ({"k": ["a", "b"], "v": [[1.0], [2.0, 3.0]]}, "row 2"),
        ({"k": ["a", "b"], "v": [[1.0], None]}, "row 2"),
        ({"k": ["a", "b"], "v": [[1.0], [None]]}, "row 2"),
        ({"k": ["a", "b"], "v": [[], []]}, "no column of numbers|any of the columns"),
        ({"k": ["a", "b"], "x": [1.0, 1e39]}, "row 2"),
        ({"k": ["a", "b"], "count": [1, -1], "x": [1.0, 2.0]}, "counts must be"),
        ({"key": ["a"], "x": [1.0], "y": ["?"], "z": [1.0]}, "'y' holds no numbers"),
        ({"k": ["a", "b"]}, "no column of numbers"),
    ],
)
def test_a_bad_table_is_refused(columns, message):
    with pytest.raises(ValueError, match=message):
        load(written(lambda file: parquet.write_table(pa.table(columns), file)))
    with pytest.raises(ValueError, match=message):
        fv.Vectors.from_arrow(pa.table(columns))


def test_a_named_key_column_keeps_the_first_of_a_repeated_key():
    with pytest.warns(UserWarning, match="repeats"):
        assert list(load("a,0.5\nb,1.5\na,2.5\n", key_column=0)) == ["a", "b"]


def test_a_bad_list_in_csv_is_refused():
    for cell in "[0.5, ..., 1]", "[0.5]", "":
        with pytest.raises(ValueError, match="row 10"):
            load("word,v\n" + "".join(f'w{i},"[1, 2]"\n' for i in range(9)) + f'x,"{cell}"\n')


def test_options_of_tables_are_refused_elsewhere():
    for format in "fv", "fasttext":
        with pytest.raises(ValueError, match="no table"):
            load(written(PETS.save, format), keys=["a", "b"])


def test_keys_outside_utf8():
    assert list(load("word,x\ncafé,0.5\n".encode("latin-1"), encoding="latin-1")) == ["café"]
    cut = fv.Vectors(["a\udcd1"], [[0.5]])
    assert load(written(cut.save, "csv"), encoding="utf-8") == cut == load(written(cut.save, "npy"))
    with pytest.raises(ValueError, match="cannot hold the key"):
        written(cut.save, "parquet")


@pytest.mark.parametrize("array", [MATRIX, MATRIX.astype(">f8"), np.asfortranarray(MATRIX, "f2")])
def test_numpys_matrices_get_row_numbers(array):
    assert_same(load(written(np.save, array)), NUMBERED)
    assert load(written(np.savez_compressed, array)) == NUMBERED


def test_the_keys_of_a_matrix_come_from_a_list_or_a_file(tmp_path):
    data = written(np.save, MATRIX)
    (tmp_path / "keys.txt").write_bytes(b"\xef\xbb\xbfcat\r\ndog\r\n\r\n")
    np.save(tmp_path / "keys.npy", list(PETS))
    for keys in PETS.keys(), pd.Series(list(PETS)), pa.array(list(PETS)), *tmp_path.iterdir():
        assert load(data, keys=keys) == PETS
        assert load(data, keys=keys, limit=1) == PETS.head(1)
    with pytest.raises(ValueError, match="2 rows, and there are 3 keys"):
        load(data, keys=["a", "b", "c"])


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was run",)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (written(np.save, np.array([[Trap()]])), "pickled Python objects"),
        (written(np.save, np.ones(3)), r"shape \(3,\)"),
        (written(np.save, MATRIX + 1j), "complex"),
        (written(np.save, np.ones((2, 0))), "0 dimensions"),
        (written(np.save, [[1.0], [1e39]]), "vector of 1 holds"),
        (written(np.save, MATRIX)[:-1], "cut short"),
        (written(np.save, MATRIX)[:40], "header.*damaged"),
        (written(np.save, MATRIX) * 2, "several arrays"),
        (written(np.save, MATRIX) + pickle.dumps(Trap()), "goes on after"),
        (written(PETS.save, "npy")[:-3], "damaged"),
        (written(PETS.save, "parquet")[:-9], "damaged"),
        (written(PETS.save, "arrow")[:-9], "damaged"),
    ],
    ids=range(12),
)
def test_a_bad_binary_file_is_refused(data, message):
    with pytest.raises(ValueError, match=message):
        load(data)


@pytest.mark.parametrize("store", ["", "memory://"])
def test_the_projectors_folder_loads_back(tmp_path, store):
    vectors = fv.Vectors(["=1+1", '"a', " NA,b"], [[1, 2], [0.5, 3], [0, 0]])
    vectors.save(folder := f"{store}{tmp_path}", "projector")
    assert fv.load(folder) == vectors
    assert fv.load(folder, limit=2) == vectors.head(2)
    with pytest.raises(ValueError, match="keys="):
        fv.load(f"{folder}/vectors.tsv", header=False)


def test_the_projectors_metadata_may_have_several_columns(tmp_path):
    PETS.save(tmp_path, "projector")
    (tmp_path / "metadata.tsv").write_text("Frequency\tWord\n9\tcat\n4\tdog\n")
    assert fv.load(tmp_path) == PETS
    assert list(fv.load(tmp_path, key_column="Frequency")) == ["9", "4"]


def test_a_folder_of_parquet_files_loads(tmp_path, vectors):
    with pytest.raises(FileNotFoundError, match="holds no"):
        fv.load(tmp_path)
    for start in 0, 150:
        parquet.write_table(vectors.to_arrow().slice(start, 150), tmp_path / f"{start:03}.parquet")
    assert_same(fv.load(tmp_path), vectors)


@pytest.mark.parametrize(
    "text",
    [
        "cat 0.5,0.25,1\ndog 1,2,3.5\n",
        "cat,0.5 0.25 1\ndog,1 2 3.5\n",
        "cat 0,5 0,25 1\ndog 1,5 3,5 2\n",
        "# a title\n0.5 0.25 1\n1.5 3.5 2\n",
    ],
)
def test_values_never_become_keys(text):
    with pytest.raises(ValueError, match="keys end in numbers"):
        load(text)


def test_numbered_columns_are_dimensions():
    expected = fv.Vectors(["a", "b"], [[0, 1, 2], [1, 0.5, 2.5]])
    assert fv.Vectors.from_pandas(pd.DataFrame([[0, 1, 2], [1, 0.5, 2.5]], ["a", "b"])) == expected
    assert load("word 0 1 2\na 0.0 1.0 2.0\nb 1 0.5 2.5\n") == expected
    assert load(written(expected.save, "glove")) == expected


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("0,cat,0.5,0.25,1\n1,dog,-2.5,0.125,3.5\n", [2, 3, 4]),  # pandas's index, with no header
        ("rank,word,x,y,z\n1,cat,0.5,0.25,1\n2,dog,-2.5,0.125,3.5\n", ["x", "y", "z"]),
        ("word,freq,d0,d1,d2\ncat,9,0.5,0.25,1\ndog,7,-2.5,0.125,3.5\n", ["d0", "d1", "d2"]),
        ("word,V1,V2,V3,score\ncat,0.5,0.25,1,0.9\ndog,-2.5,0.125,3.5,0.7\n", [1, 2, 3]),
    ],
)
def test_numbers_apart_from_the_dimensions_need_columns(text, columns):
    with pytest.raises(ValueError, match=r"may be no dimension; pass columns="):
        load(text)
    assert load(text, columns=columns, key_column=int(text[0] != "w")) == PETS


@pytest.mark.parametrize("names", [["cat", "dog", "word"], ["id", "key", "zoo"]])
def test_a_term_that_is_named_as_keys_are_is_not_dropped(names):
    frame = pd.DataFrame(MATRIX, ["cat", "dog"], names)
    with pytest.raises(ValueError, match=r"may be a dimension; pass columns="):
        fv.Vectors.from_pandas(frame)
    assert fv.Vectors.from_pandas(frame, columns=names) == PETS


def test_the_index_of_split_json_holds_the_keys():
    assert load(PETS.to_pandas().to_json(orient="split")) == PETS


@pytest.mark.parametrize("name", [None, "item", "número"])
@pytest.mark.parametrize("ids", [range(1, 5001), range(5000), range(9000, -1000, -2)])
def test_ids_that_pandas_notes_as_a_range_are_the_keys(ids, name):
    matrix = np.random.default_rng(0).random((5000, 2), np.float32)
    frame = pd.DataFrame(matrix, pd.RangeIndex(ids, name=name), ["x", "y"])
    table = pa.Table.from_pandas(frame)
    expected = fv.Vectors(ids, matrix)
    assert load(frame.to_parquet()) == load(written(frame.to_feather)) == expected
    with pa.ipc.new_stream(stream := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table, max_chunksize=2000)
    assert load(stream.getvalue().to_pybytes()) == expected
    assert fv.Vectors.from_arrow(table) == expected
    assert list(fv.Vectors.from_arrow(table.slice(1, 2))) == [0, 1]  # The note no longer fits.


def test_integers_among_floats_need_columns_in_csv_too():
    frame = pd.DataFrame({"word": list("abcdefghijklmnop"), "freq": 100, "x": 0.5, "y": 2.0})
    with pytest.raises(ValueError, match="'freq' holds integers among floats"):
        load(frame.to_csv(index=False))
    assert load(frame.to_csv(index=False), columns=["x", "y"]).dim == 2


def test_lists_in_csv_as_numpy_prints_them():
    assert load(pd.DataFrame({"w": list(PETS), "v": list(map(list, MATRIX))}).to_csv()) == PETS
    shortened = pd.DataFrame({"w": list(PETS), "v": list(np.ones((2, 1536)))}).to_csv()
    with pytest.raises(ValueError, match="as NumPy prints a long array"):
        load(shortened)
