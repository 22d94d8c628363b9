"""A save changes nobody's access to a file."""

import errno
import os
import struct
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

import fastvec as fv
from fastvec.io import atomic_write
from fastvec.io.outputs import atomic_output
from fastvec.vectors.exchange.files import FORMATS

OWNER, GROUP, MEMBER = 1234, 4321, 5678
ACL = "system.posix_acl_access"
needs_root = pytest.mark.skipif(
    os.geteuid() != 0 or sys.platform != "linux", reason="it acts as other users of Linux"
)


def acl_for(reader):
    """The owner may write, and only one other user may read."""
    entries = [(0x01, 6, -1), (0x02, 4, reader), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def access(path):
    status = path.stat()
    attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    return status.st_uid, status.st_gid, status.st_mode, attributes


def write(path, data=b"new"):
    with atomic_output(path) as file:
        file.write(data)


@contextmanager
def acting_as(user):
    os.setegid(GROUP)
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


@pytest.fixture
def shared():
    """A file that a group may write, in a folder that other users can reach."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        path = Path(folder, "file.fv")
        path.write_bytes(b"the old content")
        os.chown(path, OWNER, GROUP)
        path.chmod(0o660)
        yield path


@needs_root
@pytest.mark.parametrize("format", [*FORMATS, "html"])
def test_every_writer_keeps_owner_group_mode_and_attributes(tmp_path, vectors, format):
    def save():
        if format == "html":
            fv.plot.points(vectors.matrix[:5, :2]).save(tmp_path / "saved.html")
        else:
            vectors.save(tmp_path / "saved", format)
        return {path: access(path) for path in tmp_path.rglob("*")}

    for path in save():
        os.chown(path, OWNER, GROUP)
        os.setxattr(path, ACL, acl_for(MEMBER))
        os.setxattr(path, "user.origin", b"survey")
    before = {path: access(path) for path in tmp_path.rglob("*")}
    assert save() == before


@needs_root
def test_a_folders_default_acl_reaches_only_new_files(shared):
    before = access(shared)
    os.setxattr(shared.parent, "system.posix_acl_default", acl_for(MEMBER))
    write(shared)
    write(shared.with_name("new"))
    assert access(shared) == before
    assert ACL in os.listxattr(shared.with_name("new"))


@needs_root
@pytest.mark.parametrize("folder_mode", [0o777, 0o1777, 0o755])
def test_a_user_who_cannot_chown_keeps_the_owner(shared, folder_mode):
    shared.parent.chmod(folder_mode)
    before = access(shared)
    with acting_as(MEMBER):
        write(shared)
    assert (access(shared), shared.read_bytes()) == (before, b"new")
    assert os.listdir(shared.parent) == [shared.name]


@needs_root
def test_a_read_only_file_is_refused(shared):
    shared.chmod(0o440)
    with acting_as(OWNER), pytest.raises(PermissionError, match="permission denied"):
        write(shared)
    assert shared.read_bytes() == b"the old content"


@pytest.fixture
def large(rng):
    return fv.Vectors(range(5000), rng.normal(size=(5000, 20)))


@needs_root
def test_another_users_file_is_not_overwritten_under_its_readers(shared, large):
    large.save(shared)
    mapped = fv.load(shared)
    with acting_as(MEMBER), pytest.raises(PermissionError, match="a program has it open"):
        write(shared)
    assert mapped == large
    del mapped
    with acting_as(MEMBER):
        write(shared)
    assert shared.read_bytes() == b"new"


def test_a_backup_by_a_hard_link_keeps_its_content(tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    os.link(tmp_path / "a", tmp_path / "b")
    write(tmp_path / "a")
    assert [(tmp_path / name).read_bytes() for name in "ab"] == [b"new", b"old"]


def test_a_full_disk_leaves_whole_a_file_that_must_be_overwritten(tmp_path, monkeypatch):
    def fill_up(descriptor, data, offset, pwrite=os.pwrite):
        pwrite(descriptor, data[:5], offset)
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "a").write_bytes(b"old")
    monkeypatch.setattr(atomic_write, "copy_permissions", lambda *_: False)
    monkeypatch.setattr(os, "pwrite", fill_up)
    with pytest.raises(OSError, match="No space"):
        write(tmp_path / "a", bytes(100))
    assert (tmp_path / "a").read_bytes() == b"old"


def test_a_replacement_is_private_while_it_is_written(tmp_path, monkeypatch):
    monkeypatch.delattr(atomic_write.os, "O_TMPFILE", raising=False)
    (tmp_path / "file").touch(0o640)
    with atomic_output(tmp_path / "file"):
        (partial,) = tmp_path.glob(".*.partial")
        assert partial.stat().st_mode & 0o077 == 0
