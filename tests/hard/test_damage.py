"""Damaged files that need a check of their own."""

import io
import struct
import zipfile

import numpy as np
import pytest

import fastvec as fv
from fastvec._native.sgd import huffman
from fastvec._native.text.encoder import Encoder
from fastvec._native.vectors import ngrams
from fastvec.base.encoding import decode
from fastvec.io.tables.header import NUMBER, NUMERAL


@pytest.mark.parametrize("offsets", [[0, 1 << 40, 2], [-9, 1, 2], [0, 2, 1], []])
def test_kernels_check_every_offset_of_packed_keys(offsets):
    packed = np.zeros(2, np.uint8), np.array(offsets, np.int64)
    with pytest.raises(ValueError, match="keys is damaged"):
        ngrams.hash_ngrams(*packed, 1, 2, 5)
    with pytest.raises(ValueError, match="keys is damaged"):
        Encoder().add(*packed, np.ones(2, np.int64))


def test_row_starts_whose_differences_overflow():
    starts = np.array([0, 2**31 - 1, -2, 1], np.int32)
    state = {"data": np.ones(1), "indices": np.zeros(1, np.int32), "indptr": starts}
    with pytest.raises(ValueError, match=r"damaged|non-decreasing"):
        decode({"type": "csr_array", "shape": [3, 3], **state})


def test_a_tree_that_is_one_long_chain():
    nodes = 2 * np.arange(1500, dtype=np.int32)
    with pytest.raises(ValueError, match="tree is damaged"):
        huffman.tree_paths(np.append(nodes + 1, nodes[-1]), np.roll(nodes, 1))


@pytest.mark.parametrize(
    ("place", "number", "message"), [(48, 101, "longest n-gram"), (98, -1, "negative count")]
)
def test_impossible_numbers_in_a_fasttext_model(tmp_path, place, number, message):
    model = fv.Word2Vec(2, subsample=0, subwords=(1, 2), buckets=5).fit(["a b"] * 9)
    model.save(path := tmp_path / "model.bin", "fasttext")
    data = bytearray(path.read_bytes())
    struct.pack_into("<i", data, place, number)
    path.write_bytes(data)
    with pytest.raises(ValueError, match=message):
        fv.load(path)


def test_a_zip_whose_member_would_start_before_the_file(tmp_path):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("v.txt", "a 1 2")
    (tmp_path / "v.zip").write_bytes(file.getvalue().replace(b"a 1 2", b""))
    with pytest.raises(ValueError, match="damaged or cut short"):
        fv.load(tmp_path / "v.zip")


def test_a_zip_member_without_a_name(tmp_path):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("v.txt", "a 1 2")
    (tmp_path / "v.zip").write_bytes(file.getvalue().replace(b"v.txt", bytes(5)))
    assert fv.load(tmp_path / "v.zip")["a"].tolist() == [1, 2]


@pytest.mark.parametrize("run", "1 ")
def test_patterns_for_cells_do_not_backtrack(run):
    cell = "1" + run * 10**6 + "x"  # hours of work for a quadratic pattern
    assert not NUMBER.fullmatch(cell)
    assert not NUMERAL.fullmatch(cell)


@pytest.mark.parametrize("version", ["Infinity", "[" * 5000], ids=["infinite", "nested"])
def test_a_checkpoint_is_refused_as_any_other_damaged_file_is(tmp_path, version):
    header = f'{{"__metadata__":{{"fastvec":{version}}}}}'.encode()
    (path := tmp_path / "run").write_bytes(len(header).to_bytes(8, "little") + header)
    with pytest.raises(ValueError, match="cannot load"):
        fv.load(path)
    with pytest.raises(ValueError, match="cannot resume"):
        fv.Word2Vec(2, checkpoint=path).fit(["a b"] * 9)
