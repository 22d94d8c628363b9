import os

import pytest

from fastvec.io import atomic_write
from fastvec.io.outputs import atomic_output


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


def test_a_replacement_that_is_sent_in_pieces_is_whole(tmp_path, monkeypatch, rng):
    monkeypatch.setattr(atomic_write, "CHUNK_BYTES", 4096)
    path, data = tmp_path / "file", rng.bytes(100_001)
    path.write_text("old")
    with atomic_output(path) as file:
        file.writelines([data[:5], data[5:]])
    assert path.read_bytes() == data
