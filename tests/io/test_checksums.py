import gzip
import json
import zlib

import fsspec
import numpy as np
import pytest
import safetensors.numpy

import fastvec as fv
from fastvec.cli import main
from fastvec.io import checksums, container
from tests.helpers import topic_lines


def flip(path, array):
    """Flip a bit in the middle of an array, in a new file under the same name."""
    data = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    begin, end = json.loads(data[8:start])[array]["data_offsets"]
    data[start + (begin + end) // 16 * 8] ^= 1
    path.unlink()
    path.write_bytes(data)


@pytest.fixture
def mapped(tmp_path):
    """A file that is mapped, and whose matrix has two blocks."""
    matrix = np.random.default_rng(0).normal(size=(5000, 256))
    fv.Vectors(range(5000), matrix).save(path := tmp_path / "large.fv")
    return path


def test_every_byte_of_a_file_is_covered(tmp_path):
    fv.Vectors(["a", "bc"], [[1, 2], [3, 4]], [2, 1]).save(path := tmp_path / "small.fv")
    whole = path.read_bytes()
    for place in range(len(whole)):
        data = bytearray(whole)
        data[place] ^= 1 << place % 8
        path.unlink()
        path.write_bytes(data)
        with pytest.raises(ValueError, match="cannot load"):
            fv.load(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data + b"\0",
        lambda data: data.replace(b'"fastvec":"2"', b'"fastvec":"1"'),
        lambda data: data.replace(b"__checksums__", b"__checksumz__"),
        lambda data: data.replace(b'integer\\": true', b'integer\\": null'),
    ],
)
def test_the_header_and_size_of_a_mapped_file_are_always_checked(mapped, change):
    mapped.write_bytes(change(mapped.read_bytes()))
    with pytest.raises(ValueError, match="damaged"):
        fv.load(mapped)


@pytest.mark.parametrize("array", ["matrix", "search.codes", "keys.slots"])
def test_a_mapped_file_is_checked_on_request(mapped, array, capsys):
    assert len(fv.load(mapped, verify=True)) == 5000
    flip(mapped, array)
    assert len(fv.load(mapped)) == 5000  # Opening reads no array.
    for limit in None, 1:
        with pytest.raises(ValueError, match=f"large.fv.*{array}.*checksum"):
            fv.load(mapped, limit, verify=True)
    assert main(["info", str(mapped)]) != 0
    assert "their checksum" in capsys.readouterr().err


def test_a_file_that_is_read_is_checked(mapped):
    flip(mapped, "search.codes")
    packed = mapped.with_suffix(".gz")
    packed.write_bytes(gzip.compress(mapped.read_bytes(), 0))
    with fsspec.open("memory://damaged.fv", "wb") as file:
        file.write(mapped.read_bytes())
    for source in packed, "memory://damaged.fv":
        with pytest.raises(ValueError, match="checksum"):
            fv.load(source)


def test_damage_is_not_copied_to_another_file(mapped):
    flip(mapped, "matrix")
    vectors, folder = fv.load(mapped), mapped.parent
    for copy, name in (vectors, "v.fv"), (vectors, "v.bin"), (vectors.normalize(), "v.fv"):
        with pytest.raises(ValueError, match="checksum"):
            copy.save(folder / name)
    assert main(["convert", str(mapped), str(folder / "v.bin"), "--dtype", "float16"]) != 0
    assert list(folder.iterdir()) == [mapped]


def test_work_that_reads_a_whole_mapped_file_checks_it(tmp_path, monkeypatch):
    monkeypatch.setattr(container, "MAX_UNMAPPED", 0)
    corpus, path = fv.Corpus(topic_lines(50)), tmp_path / "file.fv"
    resumable = fv.Word2Vec(4, checkpoint=tmp_path / "run")
    for model, array, use in [
        (corpus, "ids", fv.Word2Vec(4).fit),
        (resumable.fit(corpus), "outputs", lambda model: model.partial_fit(corpus)),
        (fv.PCA(2).fit(np.eye(4)), "fitted.mean_", lambda model: model),
    ]:
        model.save(path)
        flip(path, array)
        with pytest.raises(ValueError, match="checksum"):
            use(fv.load(path))
    flip(tmp_path / "run", "weights.inputs")
    with pytest.raises(ValueError, match=r"cannot resume.*checksum"):
        resumable.fit(corpus)


def test_the_checksums_are_as_the_format_describes(mapped):
    data = mapped.read_bytes()
    start, size = 8 + int.from_bytes(data[:8], "little"), 4 << 20
    arrays = safetensors.numpy.load(data)
    stored = arrays.pop("__checksums__").view("<u4").tolist()
    expected = [zlib.crc32(data[:start])]
    for name in filter(arrays.__contains__, json.loads(data[8:start])):
        content = arrays[name].tobytes()
        expected += [zlib.crc32(content[i : i + size]) for i in range(0, len(content), size)]
    assert stored == expected
    assert arrays["matrix"].nbytes > checksums.BLOCK_BYTES
