import os

import numpy as np
import pytest

from fastvec.core.files import replacing
from fastvec.core.spool import Spool


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, error):
    path = tmp_path / "file"
    path.write_text("old")

    def write():
        with replacing(path) as file:
            file.write(b"new")
            raise error

    with pytest.raises(error):
        write()
    assert (os.listdir(tmp_path), path.read_text()) == (["file"], "old")


def test_replacing_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    with replacing(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("max_memory", [0, 1000, 1 << 21, 1 << 30])
def test_a_spool_gives_back_its_pieces(max_memory):
    with Spool(np.int64, max_memory) as spool:
        assert len(spool.array()) == 0
        for piece in np.split(np.arange(400_000), [0, 3, 100, 200_000]):
            spool.append(piece)
        array = spool.array()
    np.testing.assert_array_equal(array, np.arange(400_000))
