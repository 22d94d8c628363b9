"""A full disk, which a limit on the size of files stands in for, and a kill during a save."""

import errno
import gzip
import os
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

import fastvec as fv
from fastvec.io.formats import file_buffer
from fastvec.io.outputs import atomic_output
from fastvec.text import encoding
from fastvec.vectors.exchange.files import FORMATS
from tests.helpers import topic_lines


@contextmanager
def room_for(n_bytes):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("room", [0, 3000, 10_000])
@pytest.mark.parametrize("format", [*FORMATS, "gz"])
def test_a_full_disk_leaves_the_earlier_files(tmp_path, vectors, format, room):
    path, format = tmp_path / f"saved.{format}", format.replace("gz", "text")
    vectors.head(2).save(path, format)
    before = files_in(tmp_path)
    with pytest.raises(OSError, match=f"File too large.*{path.name}"), room_for(room):
        vectors.save(path, format)
    assert files_in(tmp_path) == before


def test_a_full_temporary_folder_is_named(tmp_path, vectors, monkeypatch):
    monkeypatch.setattr(encoding, "MAX_IDS_IN_MEMORY", 0)
    monkeypatch.setattr(file_buffer, "MAX_MEMORY", 0)
    vectors.save(tmp_path / "v.fv.gz")
    vectors.save(tmp_path / "v.txt.gz")
    corpus = fv.Corpus(np.random.default_rng(0).integers(9000, size=(3000, 100)))
    for call in [
        lambda: fv.load(tmp_path / "v.fv.gz"),
        lambda: fv.load(tmp_path / "v.txt.gz"),
        lambda: fv.Corpus(topic_lines()),
        lambda: fv.GloVe(max_memory="16MB").fit(corpus),
    ]:
        with pytest.raises(OSError, match="set TMPDIR"), room_for(1000):
            call()


def test_a_kill_during_a_save_leaves_the_earlier_file(tmp_path):
    (tmp_path / "file").write_text("old")
    code = """if True:
        import os, signal, sys
        from fastvec.io.outputs import atomic_output
        with atomic_output(sys.argv[1]) as file:
            file.write(bytes(100_000))
            os.kill(os.getpid(), signal.SIGKILL)
    """
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "file"])
    assert (done.returncode, (tmp_path / "file").read_text()) == (-signal.SIGKILL, "old")
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_RDWR))
    except (AttributeError, OSError):
        return  # without unnamed files, the partial one stays
    assert os.listdir(tmp_path) == ["file"]


@pytest.mark.parametrize("missing", ["open", "link"])
def test_saving_needs_neither_unnamed_files_nor_links(tmp_path, monkeypatch, missing):
    def refuse(name, *arguments, real=os.open, **options):
        if missing == "open" and not os.path.isdir(name):  # Only an unnamed file opens its folder.
            return real(name, *arguments, **options)
        raise OSError(errno.EOPNOTSUPP, "not here")

    (path := tmp_path / "file.gz").touch(0o600)
    with monkeypatch.context() as patch:
        patch.setattr(os, missing, refuse)
        with atomic_output(path) as file:
            file.write(b"new")
    assert (os.listdir(tmp_path), path.stat().st_mode & 0o777) == (["file.gz"], 0o600)
    assert gzip.decompress(path.read_bytes()) == b"new"
