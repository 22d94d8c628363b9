import bz2
import gzip
import lzma

import pytest

from fastvec.io import compression
from fastvec.io.files import open_single
from fastvec.io.outputs import atomic_output


@pytest.mark.parametrize("size", [0, 5, 1000, 3001])
@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_streams_read_back_as_one(tmp_path, monkeypatch, rng, suffix, module, size):
    monkeypatch.setattr(compression, "PIECE_BYTES", 100)
    monkeypatch.setattr(compression, "BATCH_BYTES", 400)
    path, data = tmp_path / f"file.{suffix}", rng.bytes(size)
    with atomic_output(path) as file:
        file.writelines([data[:3], data[3:950], data[950:]])
    assert module.decompress(path.read_bytes()) == data
    with open_single(path) as (_, file):
        assert file.read() == data
    assert path.stat().st_size


def test_gzip_still_finds_repeats_where_there_are_some(tmp_path, rng):
    with atomic_output(tmp_path / "file.gz") as file:
        file.write(rng.bytes(500) * 200)
    assert (tmp_path / "file.gz").stat().st_size < 2000
