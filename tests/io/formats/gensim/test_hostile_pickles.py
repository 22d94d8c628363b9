"""Pickles that are damaged, hostile or of another kind run nothing, and get one clear error."""

import os
import pickle
import struct
import sys

import joblib
import numpy as np
import pytest

import fastvec as fv
from fastvec.io.formats.gensim import values
from tests import gensim_layouts as old

GOOD = old.dumps(old.keyed_vectors())
EXPECTED = fv.Vectors(old.WORDS, old.VECTORS)
DEEP = 300_000


@pytest.fixture
def load(tmp_path):
    def write_and_load(data, loader=fv.load):
        (tmp_path / "m").write_bytes(data)
        return loader(tmp_path / "m")

    return write_and_load


def with_attribute(name, opcodes):
    """Return good vectors in which some opcodes give the value of one attribute."""
    data = old.dumps(old.keyed_vectors(**{name: 0.123}))
    return data.replace(pickle.BINFLOAT + struct.pack(">d", 0.123), opcodes)


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("loader", [fv.load, fv.Vectors.load, fv.Word2Vec.load, fv.Phrases.load])
def test_a_function_that_a_pickle_names_is_not_run(load, tmp_path, loader, protocol):
    call = MakesFolder(tmp_path / "ran")
    with pytest.raises(ValueError, match=r"pickle of '\w+\.mkdir'"):
        load(pickle.dumps(call, protocol), loader)
    with pytest.raises(ValueError, match="cannot load"):
        load(old.dumps(old.keyed_vectors(vectors=call), protocol=protocol), loader)
    assert load(old.dumps(old.keyed_vectors(hashfxn=call), protocol=protocol)) == EXPECTED
    assert not (tmp_path / "ran").exists()
    pickle.loads(pickle.dumps(call, protocol))  # The test would see a call.
    assert (tmp_path / "ran").exists()


def test_a_module_that_a_pickle_names_is_not_imported(load, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("function = None")
    monkeypatch.syspath_prepend(tmp_path)
    assert load(with_attribute("hashfxn", b"cplanted\nfunction\n")) == EXPECTED
    assert "planted" not in sys.modules


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (old.dumps(old.Instance("ldamodel.LdaModel")), "'gensim.models.ldamodel.LdaModel', and"),
        (pickle.dumps(EXPECTED), r"pickle of 'fastvec\..*save\(\) method"),
        (pickle.dumps(np.eye(2)), "pickle of 'numpy"),
        (pickle.dumps({"cat": [1, 2]}), "pickle of no model"),
        (pickle.dumps(old.Instance("x"), 0), "protocol 0 or 1"),
        (old.dumps(old.Instance("word2vec.Word2Vec")), "holds no vectors"),
    ],
    ids=["lda", "fastvec", "array", "dict", "text", "empty"],
)
def test_another_kind_is_named(load, data, message):
    with pytest.raises(ValueError, match=message):
        load(data)


def test_files_of_joblib_are_named(tmp_path):
    from sklearn.decomposition import PCA

    vectors = pytest.importorskip("gensim") and EXPECTED.to_gensim()
    for model, message in (PCA(1).fit(np.eye(3)), "sklearn.*PCA"), (vectors, "joblib.dump wrote"):
        joblib.dump(model, tmp_path / "m")
        with pytest.raises(ValueError, match=message):
            fv.load(tmp_path / "m")


def test_every_cut_is_refused(load):
    for size in range(2, len(GOOD)):
        with pytest.raises(ValueError, match="cut short"):
            load(GOOD[:size])


# Each of these is a valid value, which Python could not hash, free, print or walk.
MONSTERS = {
    "deep tuple as a key": b"})" + b"\x85" * DEEP + b"Ns",
    "deep lists": b"]" * DEEP + b"a" * (DEEP - 1),
    "deep calls": b"N" + b")R" * DEEP,
    "cycle": b"]q\x00h\x00a",
    "doubling tuple as a key": b"})" + b"q\x00h\x00\x86" * 200 + b"Ns",
    "huge integer": b"\x8b" + struct.pack("<i", DEEP) + b"\x7f" * DEEP,
}


@pytest.mark.parametrize("name", MONSTERS)
def test_nesting_cycles_and_shared_values_are_harmless(load, name):
    assert load(with_attribute("lifecycle_events", MONSTERS[name])) == EXPECTED
    for attribute in "vectors", "key_to_index":
        with pytest.raises(ValueError, match="cannot load"):
            load(with_attribute(attribute, MONSTERS[name]))


@pytest.mark.parametrize(
    "opcodes",
    [
        b"\x8e" + struct.pack("<Q", 2**63 - 1),
        b"\x8d" + struct.pack("<Q", 2**64 - 1),
        b"T\xff\xff\xff\xff",
        b"\x8b\xff\xff\xff\xff",
        b"Nr\xff\xff\xff\x7f",
        b"j\xff\xff\xff\xff",
        b"0" * 99,
        b"\x82\x01",
        b"NQ",
    ],
)
def test_huge_lengths_and_wrong_opcodes_are_refused(load, opcodes):
    with pytest.raises(ValueError, match=r"its pickle is (damaged|cut short) at byte"):
        load(with_attribute("norms", opcodes))


def test_many_references_to_one_large_value_are_refused(load):
    n = 5000
    matrix = np.zeros((n, 1), np.float32)
    long_key = "x" * 100_000

    class SameKey(dict):
        def __reduce__(self):
            return dict, (), None, None, ((long_key, row) for row in range(n))

    with pytest.raises(ValueError, match="key_to_index is damaged"):
        load(old.dumps(old.keyed_vectors(key_to_index=SameKey(), vectors=matrix)))
    entry = old.Instance("keyedvectors.Vocab", **{f"a{i}": 0 for i in range(n)})
    vocab = dict.fromkeys(map(str, range(n)), entry)
    with pytest.raises(ValueError, match="index is damaged"):
        load(old.dumps(old.keyed_vectors(key_to_index=None, vocab=vocab, vectors=matrix)))


def test_too_many_opcodes_are_refused(load, monkeypatch):
    monkeypatch.setattr(values, "MAX_OPCODES", 50)
    with pytest.raises(ValueError, match="over 50 opcodes"):
        load(GOOD)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"vectors": old.VECTORS[:2]}, "4 keys do not fit its 2 vectors"),
        ({"vectors": old.VECTORS.astype(object)}, "vectors is damaged"),
        ({"vectors": old.VECTORS.astype("U3")}, "vectors is damaged"),
        ({"vectors": old.VECTORS[0]}, r"shape \(3,\)"),
        ({"vectors": old.VECTORS * [[1], [np.nan], [1], [1]]}, "'café' holds NaN"),
        ({"key_to_index": {"a": -1}}, "do not fit"),
        ({"key_to_index": {"a": 0, b"a": 1}}, "two of its keys are spelled 'a'"),
        ({"expandos": {"count": np.array([1, -1])}}, "counts are negative"),
        ({"__numpys": ["../vectors"]}, "list of side files is damaged"),
        ({"__numpys": ["vectors"]}, r"m\.vectors\.npy is missing"),
    ],
)
def test_wrong_attributes_are_named(load, changes, message):
    with pytest.raises(ValueError, match=message):
        load(old.dumps(old.keyed_vectors(**changes)))


def test_a_side_file_holds_only_a_whole_array_of_numbers(load, tmp_path):
    data = old.dumps(old.keyed_vectors(**{"vectors": None, "__numpys": ["vectors"]}))
    np.save(side := tmp_path / "m.vectors.npy", old.VECTORS)
    whole = side.read_bytes()
    assert load(data) == EXPECTED
    huge = whole.replace(b"(4, 3), }" + b" " * 9, b"(2000000000, 3), }")
    call = MakesFolder(tmp_path / "ran")
    for content in whole[:-1], whole[:20], b"", huge, pickle.dumps(call):
        side.write_bytes(content)
        with pytest.raises(ValueError, match=r"in its side file .* is damaged"):
            load(data)
    np.save(side, np.array([call]))
    with pytest.raises(ValueError, match="holds pickled Python objects"):
        load(data)
    assert not (tmp_path / "ran").exists()


def test_python_2_writes_a_large_count_in_decimal(load):
    data = old.dumps(old.word2vec("0.12")).replace(b"K(", b"I5000000000\n")
    assert load(data).counts[0] == 5_000_000_000


@pytest.mark.parametrize("dim", [640, 1152])
def test_the_oldest_fasttext_files_are_not_taken_for_pickles(load, tmp_path, dim):
    fv.Vectors(["a"], np.ones((1, dim))).save(tmp_path / "v.bin", "fasttext")
    data = (tmp_path / "v.bin").read_bytes()
    flag = data.index(struct.pack("<?2q", False, 1, dim))
    assert load(data[8:84] + data[92:flag] + data[flag + 1 :]).dim == dim
