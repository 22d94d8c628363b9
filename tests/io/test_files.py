import bz2
import gzip
import lzma
import os

import numpy as np
import pytest

from fastvec.io import atomic_write, compression
from fastvec.io.files import open_single
from fastvec.io.outputs import atomic_output
from fastvec.io.spill_array import SpillArray


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, error):
    path = tmp_path / "file"
    path.write_text("old")

    def write():
        with atomic_output(path) as file:
            file.write(b"new")
            raise error

    with pytest.raises(error):
        write()
    assert (os.listdir(tmp_path), path.read_text()) == (["file"], "old")


def test_replacing_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    with atomic_output(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("max_memory", [0, 1000, 1 << 21, 1 << 30])
def test_a_spool_gives_back_its_pieces(max_memory):
    with SpillArray(np.int64, max_memory) as spool:
        assert len(spool.array()) == 0
        for piece in np.split(np.arange(400_000), [0, 3, 100, 200_000]):
            spool.append(piece)
        array = spool.array()
    np.testing.assert_array_equal(array, np.arange(400_000))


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


def test_a_replacement_that_is_sent_in_pieces_is_whole(tmp_path, monkeypatch, rng):
    monkeypatch.setattr(atomic_write, "CHUNK_BYTES", 4096)
    path, data = tmp_path / "file", rng.bytes(100_001)
    path.write_text("old")
    with atomic_output(path) as file:
        file.writelines([data[:5], data[5:]])
    assert path.read_bytes() == data
