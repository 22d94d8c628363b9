import bz2
import gzip
import itertools
import os
import re
import struct
import zipfile

import numpy as np
import pytest
from gensim.models import KeyedVectors
from hypothesis import given
from hypothesis import strategies as st

import fastvec as fv
from fastvec.io.formats import file_buffer, word2vec

CLEAN = "2 3\nthe 0.1 -2 3e-5\ncafé 4 5 6\n"
EXPECTED = fv.Vectors(["the", "café"], [[0.1, -2, 3e-5], [4, 5, 6]])


@pytest.fixture
def load(tmp_path):
    def load(data, **options):
        (tmp_path / "file").unlink(missing_ok=True)
        (tmp_path / "file").write_bytes(data.encode() if isinstance(data, str) else data)
        return fv.load(tmp_path / "file", **options)

    return load


def floats(*values):
    return struct.pack(f"<{len(values)}f", *values)


@pytest.mark.parametrize("format", ["text", "binary", "glove"])
def test_gensim_reads_ours_and_we_read_gensims(tmp_path, vectors, format):
    path, binary, header = str(tmp_path / "file"), format == "binary", format != "glove"
    vectors.save(path, format)
    theirs = KeyedVectors.load_word2vec_format(path, binary=binary, no_header=not header)
    assert fv.Vectors.from_gensim(theirs) == vectors
    theirs.save_word2vec_format(path, binary=binary, write_header=header)
    assert fv.load(path) == vectors


def test_float32_survives_text_exactly(tmp_path, rng):
    values = rng.integers(2**32, size=300_000, dtype=np.uint32).view(np.float32)
    round_numbers = np.float32([*10.0 ** np.arange(-45, 39), *2.0 ** np.arange(-149, 128), 0, -0.0])
    edges = [np.nextafter(round_numbers, np.float32(x)) for x in (0, 3.4028235e38)]
    values = np.concatenate(
        [values[np.isfinite(values)], round_numbers, *edges, np.float32([3.4028235e38])]
    )
    fv.Vectors(range(len(values)), values[:, None]).save(tmp_path / "file.txt")
    assert fv.load(tmp_path / "file.txt").matrix.tobytes() == values.tobytes()
    assert (
        np.loadtxt(tmp_path / "file.txt", np.float32, skiprows=1)[:, 1].tobytes()
        == values.tobytes()
    )


def test_text_is_short_for_short_numbers(tmp_path):
    fv.Vectors(["a"], [[0.1, -2, 1.5e-7, 1200, 0.00025, 0, 1e20]]).save(tmp_path / "file.txt")
    assert (tmp_path / "file.txt").read_text() == "1 7\na 0.1 -2 1.5e-07 1200 0.00025 0 1e+20\n"


@given(
    st.from_regex(
        r"[-+]?([0-9]{1,25}(\.[0-9]{0,25})?|\.[0-9]{1,40})([eE](-[0-9]{1,3}|\+?[0-9]))?",
        fullmatch=True,
    )
)
def test_numbers_parse_as_python_parses_them(load, text):
    assert load(f"a {text} {text}\nb 1.5 1\n")["a"].tolist() == [np.float32(float(text))] * 2


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", " \r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "  "),
        "\ufeff\n" + CLEAN.replace("\n", "\n\n"),
        CLEAN.strip(),
        CLEAN[4:],
        "\ufeff" + CLEAN[4:].replace("\n", "\n  "),
        gzip.compress(CLEAN.encode()),
        bz2.compress(CLEAN.encode()),
    ],
)
def test_text_reads_the_same_however_it_was_saved(load, data):
    assert load(data) == EXPECTED


@pytest.mark.parametrize("end", [b"", b"\n"])
def test_the_newline_after_a_binary_row_is_optional(load, end):
    tricky = np.frombuffer(b" \n \n", np.float32)[0]
    loaded = load(b"2 1\nab " + floats(tricky) + end + b"cd " + floats(2) + end)
    assert loaded == fv.Vectors(["ab", "cd"], [[tricky], [2]])


def test_half_a_character_saves_back_to_the_same_bytes(load, tmp_path):
    data = b"2 1\nab\xd1 " + floats(1) + b"\ncd " + floats(2) + b"\n"
    load(data).save(tmp_path / "copy.fv")
    fv.load(tmp_path / "copy.fv").save(tmp_path / "copy.bin")
    assert (tmp_path / "copy.bin").read_bytes() == data


@pytest.mark.parametrize("key", [". . .", ".\u00a0.\u00a0."])
def test_spaces_inside_a_glove_key(load, tmp_path, key):
    loaded = load(f"b 3 4\n{key} 1 2\n")
    assert loaded == fv.Vectors(["b", key], [[3, 4], [1, 2]])
    loaded.subset([key, "b"]).save(tmp_path / "copy", "glove")
    assert fv.load(tmp_path / "copy") == loaded.subset([key, "b"])


@pytest.mark.parametrize("format", ["text", "binary", "glove"])
def test_a_key_loads_back_or_saving_refuses_it(tmp_path, format):
    path, outcomes = tmp_path / "file", set()

    @given(
        st.lists(st.text(" \n\t1.aé\ufeff\x1f", max_size=4), min_size=1, max_size=3, unique=True)
    )
    def save_and_load(keys):
        vectors = fv.Vectors(keys, np.ones((len(keys), 1)))
        path.write_text("old")
        try:
            vectors.save(path, format)
        except ValueError as error:
            outcomes.add("refused")
            assert any(repr(key) in str(error) for key in keys)  # noqa: PT017
            assert path.read_text() == "old"
        else:
            outcomes.add("saved")
            assert fv.load(path) == vectors
        assert os.listdir(tmp_path) == ["file"]

    save_and_load()
    assert outcomes == {"refused", "saved"}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        ("just some prose\n", "no known kind"),
        (CLEAN.encode("utf-16"), "UTF-16"),
        ("3 1\na 1\nb 2\n", "cut short.*row 3"),
        ("1 1\na 1\nb 2\n", "goes on after row 1"),
        ("2 2\na 1 2\nb 3\n", "row 2 .* 1 values in place of 2"),
        ("2 2\na 1\nb 3\n", "row 1 .* 1 values in place of 2"),
        ("a 1 2\nb 1 2 3\n", "row 2 .* 3 values in place of 2"),
        ("a 1 2\nb 3 4 c 5 6\n", "row 2 .* 5 fields"),
        ("a 1 2\nb 1 x\n", "row 2 .*'x'.* not a number"),
        ("a 1 2\nb 1 nan\n", "row 2 .* NaN"),
        ("a 1 2\nb 1 1e39\n", "row 2 .* too large"),
        ("999999999999 300\na 1\n", "cut short"),
        ("1 99999999999\na 1\n", "dimensions"),
        (b"999999999999 2\na " + floats(1, 2), "cut short.*row 2"),
        (b"2 2\na " + floats(1, 2) + b"b " + floats(1), "cut short.*row 2"),
        (b"1 1\na " + floats(1) + b"b " + floats(1), "goes on after row 1"),
        (b"2 1\na " + floats(1) + b"b " + floats(np.inf), "row 2 .* infinity"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
    ],
)
def test_a_bad_file_is_named_with_its_row_and_cause(load, data, message):
    with pytest.raises(ValueError, match=f"file.*{message}"):
        load(data)


def test_stanfords_extra_row_and_repeated_keys(load):
    assert list(load("1 1\na 1\n<unk> 2\n")) == ["a", "<unk>"]
    with pytest.warns(UserWarning, match="'a' in row 3"):
        assert load("a 1\nb 2\na 3\n") == fv.Vectors(["a", "b"], [[1], [2]])


@pytest.mark.parametrize("name", ["v.txt", "v.bin", "v.fv", "v.vec.gz", "v.bin.xz", "v.fv.bz2"])
@pytest.mark.parametrize("limit", [0, 1, 100, 300, 1000, None])
def test_limit(tmp_path, vectors, monkeypatch, name, limit):
    monkeypatch.setattr(file_buffer, "STEP", 500)
    monkeypatch.setattr(word2vec, "HEAD_BYTES", 500)
    monkeypatch.setattr(word2vec, "BLOCK_BYTES", 700)
    vectors.save(tmp_path / name)
    assert fv.load(tmp_path / name, limit) == vectors.head(300 if limit is None else limit)


@pytest.mark.parametrize("name", ["v.txt", "v.bin", "v.fv"])
def test_zips_and_urls(tmp_path, vectors, served, name):
    vectors.save(tmp_path / name)
    with zipfile.ZipFile(tmp_path / "one.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / name, name)
    for source in tmp_path / "one.zip", f"{served}/{name}", f"{served}/one.zip":
        assert fv.load(source) == vectors
    with zipfile.ZipFile(tmp_path / "one.zip", "a") as archive:
        archive.writestr("README", "hello")
    with pytest.raises(ValueError, match=f"several files.*zip://{name}::"):
        fv.load(tmp_path / "one.zip")
    assert fv.load(f"zip://{name}::{tmp_path}/one.zip") == vectors


@pytest.mark.parametrize("name", ["v.txt", "v.bin", "v.fv"])
def test_integer_keys(tmp_path, name):
    vectors = fv.Vectors([5, -7], [[1, 2], [3, 4]])
    vectors.save(tmp_path / name)
    assert fv.load(tmp_path / name, key_type=int) == vectors
    assert list(fv.load(tmp_path / name)) == ([5, -7] if name == "v.fv" else ["5", "-7"])


@pytest.mark.parametrize("key", ["12_34", "١", "1.0", str(2**63), "9" * 5000])
def test_only_whole_numbers_become_integer_keys(load, key):
    with pytest.raises(ValueError, match=f"does not fit its key '{key[:20]}"):
        load(f"5 1 2\n{key} 3 4\n", key_type=int)


@pytest.mark.parametrize("name", ["v.txt", "v.txt.gz"])
def test_keys_with_spaces_and_the_first_bad_row_in_a_file_of_many_blocks(
    tmp_path, vectors, monkeypatch, load, name
):
    monkeypatch.setattr(word2vec, "BLOCK_BYTES", 700)
    monkeypatch.setattr(file_buffer, "MAX_MEMORY", 0)
    spaced = fv.Vectors([f"a {key}" for key in vectors], vectors.matrix)
    spaced.save(tmp_path / name, "glove")
    assert fv.load(tmp_path / name) == spaced
    with pytest.raises(ValueError, match=r"row 201 .* not a number"):
        load("a 1 2\n" * 200 + "b 1 x\n" * 900)


@pytest.mark.filterwarnings("ignore:.*repeats")
@pytest.mark.parametrize("name", ["v.txt", "v.bin"])
def test_a_damaged_file_loads_or_is_refused_with_a_reason(tmp_path, load, name, rng):
    EXPECTED.save(tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    n_loaded, messages = 0, []
    for place, size in itertools.product(range(len(whole)), [None, None, None, -1, 9]):
        damaged = bytearray(whole)
        damaged[place] = rng.integers(256)
        try:
            loaded = load(bytes(damaged[:size]))
        except ValueError as error:
            messages.append(str(error).removeprefix(f"cannot load {tmp_path / 'file'}: "))
        else:
            n_loaded += 1
            assert loaded.matrix.shape == (len(list(loaded)), loaded.dim)
            assert np.isfinite(loaded.matrix).all()
    assert min(n_loaded, len(messages)) >= 10
    assert [
        text
        for text in messages
        if not re.match(r"it |its |row \d|line 1|1 of|in |the first row|cannot decode", text)
    ] == []
