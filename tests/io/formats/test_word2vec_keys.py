"""Keys and headers that word2vec's formats make easy to misread."""

import io

import numpy as np
import pytest
from gensim.models import KeyedVectors
from hypothesis import given
from hypothesis import strategies as st

import fastvec as fv

FORMATS = ["text", "binary", "glove"]


def load(data, **options):
    return fv.load(io.BytesIO(data.encode() if isinstance(data, str) else data), **options)


def saved(vectors, format, **options):
    vectors.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def binary(keys, matrix, end=b""):
    rows = (
        key + b" " + row.tobytes() + end for key, row in zip(keys, np.float32(matrix), strict=True)
    )
    return b"%d %d\n" % np.shape(matrix) + b"".join(rows)


@pytest.mark.parametrize("key", ["new york", "a b", "los angeles ca", "big cat", "são paulo", "a "])
@pytest.mark.parametrize("dim", [3, 8, 100])
@pytest.mark.parametrize("end", [b"", b"\n"])
def test_a_space_in_a_binary_key_is_named(rng, key, dim, end):
    for row in [0, 1, 2] * 10:
        keys = [b"cat", b"dog"]
        keys.insert(row, key.encode())
        with pytest.raises(ValueError, match="space"):
            load(binary(keys, rng.standard_normal((3, dim)), end))


def test_gensims_key_with_a_space_is_quoted(tmp_path):
    theirs = KeyedVectors(2)
    theirs.add_vectors(["cat", "new york", "dog"], [[1, 0], [0.5, 0.25], [0, 1]])
    theirs.save_word2vec_format(tmp_path / "v.bin", binary=True)
    with pytest.raises(ValueError, match="'new york' holds a space"):
        fv.load(tmp_path / "v.bin")


@pytest.mark.parametrize("dim", [1, 2, 3, 10])
def test_values_that_spell_words_are_no_spaces(rng, dim):
    matrix = rng.standard_normal((100_000, dim), np.float32)
    keys = [b"%c%d" % (ord("0Az"[i % 3]), i) for i in range(len(matrix))]
    assert np.array_equal(load(binary(keys, matrix)).matrix, matrix)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("key", "encoding"),
    [
        ("päivä", "latin-1"),
        ("café", "cp1252"),
        ("привет", "cp1251"),
        ("中文", "gbk"),
        ("表", "sjis"),
    ],
)
def test_another_encoding_is_asked_for_and_used(format, key, encoding):
    vectors = fv.Vectors(["a", key], [[1, 2], [3, 4]])
    data = saved(vectors, format, encoding=encoding)
    assert key.encode(encoding) + b" " in data
    assert load(data, encoding=encoding) == vectors
    with pytest.raises(ValueError, match=r"not UTF-8.*encoding="):
        load(data)
    assert saved(load(data, encoding="utf-8"), format) == data


def test_gensim_reads_our_encoding(tmp_path):
    fv.Vectors(["päivä"], [[1, 2]]).save(tmp_path / "v.bin", encoding="latin-1")
    theirs = KeyedVectors.load_word2vec_format(tmp_path / "v.bin", binary=True, encoding="latin-1")
    assert theirs.index_to_key == ["päivä"]


def test_cut_keys_and_a_rare_stray_byte_load():
    cut = ["ж".encode() * 49 + b"\xd0", "語".encode()[:2], b"x" * 97 + b"\xe3"]
    assert len(load(binary(cut, np.ones((3, 2))))) == 3
    crawled = ["é".encode(), "ü".encode(), b"\xa0x"]
    assert list(load(binary(crawled, np.ones((3, 2))))) == ["é", "ü", "\udca0x"]


def test_utf16_text_loads_with_its_encoding():
    assert list(load("1 2\ncafé 1 2\n".encode("utf-16"), encoding="utf-16")) == ["café"]


def test_a_fasttext_model_in_another_encoding():
    data = saved(fv.Vectors(["p\udce4iv\udce4"], [[1, 2]]), "fasttext")
    assert load(data, encoding="latin-1") == fv.Vectors(["päivä"], [[1, 2]])
    with pytest.warns(UserWarning, match="encoding=") as caught:
        load(data)
    assert caught[0].filename == __file__


def test_a_wrong_encoding_is_refused():
    vectors = fv.Vectors(["語"], [[1, 2]])
    with pytest.raises(ValueError, match="cannot hold the key '語'"):
        saved(vectors, "text", encoding="latin-1")
    with pytest.raises(ValueError, match="applies only to"):
        saved(vectors, "fv", encoding="latin-1")
    with pytest.raises(ValueError, match="is not ascii"):
        load(saved(vectors, "text"), encoding="ascii")
    with pytest.raises(ValueError, match="must name a text encoding"):
        load("a 1\n", encoding="latin-0.5")


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "key",
    [
        "k" * 4096,
        "k" * 2**20,
        "\v",
        "\fa\v",
        "\0",
        "\x85\u2028",
        "<html>",
        "PAR1",
        '{"a"',
        "1",
        "a,1,",
    ],
    ids=lambda key: ascii(key[:9]),
)
def test_odd_keys_load_back(format, key):
    for keys in [key, "b"], ["b", key], [key]:
        vectors = fv.Vectors(keys, np.ones((len(keys), 2)))
        assert load(saved(vectors, format)) == vectors


def test_a_key_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="up to 1,048,576 bytes"):
        saved(fv.Vectors(["k" * (2**20 + 1)], [[1]]), "binary")


@given(
    st.lists(st.sampled_from([b"abc?", b"1\n\0?", b"7\r\x80?", b"a b?"]), min_size=1, max_size=3)
)
def test_binary_values_that_look_like_text_load_back(values):
    vectors = fv.Vectors(
        list("abc"[: len(values)]), np.frombuffer(b"".join(values), "<f4")[:, None]
    )
    assert load(saved(vectors, "binary")) == vectors


@pytest.mark.parametrize("matrix", [[[1], [2]], [[1, 2], [3, 4]], [[2, 1e20], [0.1, 3]]])
def test_integer_keys_load_back_without_a_header(matrix):
    vectors = fv.Vectors([1, 2], matrix)
    assert load(saved(vectors, "glove")) == fv.Vectors(["1", "2"], matrix)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("2 3 7200\na 1 2 3\nb 4 5 6\n", "line 1, '2 3 7200', is no header.*'2 3'"),
        ("2 2 7200\na 1 2\nb 4 5\n", "line 1, '2 2 7200', is no header"),
        ("2 2 7200\n5 1.5 2\n6 4 5\n", "line 1, '2 2 7200', is no header"),
        (b"1 1 7200\na \0\0\x80?", "line 1, '1 1 7200', is no header"),
        ("vectors 2024\na 1 2\nb 4 5\n", "line 1, 'vectors 2024', has 1 values"),
        ("a 1\nb 1 2\nc 4 5\n", "line 1, 'a 1', has 1 values"),
        ("2 3\na 1 2\nb 4 5\n", r"line 2, 'a 1 2'\) has 2 values in place of 3; check the header"),
        ("\n2 2\r\n\r\na 1 2\r\nb 4\r\n", r"row 2 \(line 5, 'b 4'\)"),
    ],
)
def test_the_line_at_fault_is_named(data, message):
    with pytest.raises(ValueError, match=message):
        load(data)
