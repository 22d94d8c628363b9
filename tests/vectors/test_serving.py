import os

import numpy as np
import pytest

import fastvec as fv
from fastvec.io import container
from tests.fuzz.mutations import with_header_checksum
from tests.helpers import run_python


@pytest.fixture
def path(tmp_path, vectors):
    vectors.save(tmp_path / "v.fv")
    return tmp_path / "v.fv"


def test_opening_and_querying_import_numpy_alone(path):
    code = f"""
        import sys
        before = set(sys.modules)
        import fastvec as fv
        v = fv.load({str(path)!r})
        v["w1"], v.most_similar("w1"), v.analogy("w1", "w2", "w3")
        v.search(["w1"]), v.embed([["w1"]])
        new = {{name.split(".")[0] for name in set(sys.modules) - before}} - sys.stdlib_module_names
        print(*sorted(name for name in new if "cython" not in name))
    """
    assert run_python(code).split() == ["fastvec", "numpy"]


def test_small_files_keep_no_descriptor_open(path):
    before = len(os.listdir("/dev/fd"))
    loaded = [fv.load(path) for _ in range(20)]
    assert len(os.listdir("/dev/fd")) <= before
    assert not loaded[0].matrix.flags.writeable


def test_every_array_is_mapped_and_aligned(path, monkeypatch):
    monkeypatch.setattr(container, "MAX_UNMAPPED", 0)
    loaded = fv.load(path)
    for array in (
        loaded.matrix,
        loaded.keys().slots,
        loaded._index.codes,
        loaded._index.quantizations,
    ):
        assert not array.flags.writeable
        assert array.flags.aligned
    assert loaded._index.codes.ctypes.data % 64 == 0


def test_float16_storage(path, vectors):
    size = path.stat().st_size
    vectors.astype("float16").save(path)
    half, rounded = fv.load(path), fv.Vectors(vectors.keys(), vectors.matrix.astype(np.float16))
    assert path.stat().st_size < size - vectors.matrix.nbytes / 2.1
    assert half["w1"].dtype == half[["w1"]].dtype == half.matrix.dtype == np.float32
    assert half.most_similar("w1") == rounded.most_similar("w1")
    with pytest.raises(ValueError, match="'a'.*too large for float16"):  # noqa: RUF043
        fv.Vectors(["a"], [[1e5]]).astype("float16")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"fastvec":"2"', b'"fastvec":"9"', "version 9; upgrade"),
        (b'"kind":"Vectors"', b'"kind":"load"   ', "holds a 'load'"),
        (b'"shape":[300,17]', b'"shape":[17,300]', r"an array has shape \(17, 300\)"),
    ],
)
def test_a_header_is_checked(path, old, new, message):
    path.write_bytes(with_header_checksum(path.read_bytes().replace(old, new)))
    with pytest.raises(ValueError, match=message):
        fv.load(path)


def test_a_cut_file_is_refused(path):
    for size in [path.stat().st_size - 1, 100]:
        os.truncate(path, size)
        with pytest.raises(ValueError, match=r"v\.fv: it is cut short"):
            fv.load(path)


def test_an_empty_set_saves(tmp_path, vectors):
    for name in "v.fv", "v.txt", "v.bin":
        vectors.head(0).save(tmp_path / name)
        assert fv.load(tmp_path / name).matrix.shape == (0, 17)


def test_the_warning_of_a_repeated_key_points_to_the_caller(tmp_path):
    (tmp_path / "v.txt").write_text("a 1 2\na 3 4\n")
    for load in fv.load, fv.Vectors.load:
        with pytest.warns(UserWarning, match="repeats 1 of its keys") as caught:
            assert load(tmp_path / "v.txt")["a"].tolist() == [1, 2]
        assert caught[0].filename == __file__


def test_an_unknown_suffix_asks_for_the_format(tmp_path, vectors):
    with pytest.raises(ValueError, match="give the format"):
        vectors.save(tmp_path / "v.model")
