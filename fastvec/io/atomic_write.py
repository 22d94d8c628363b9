"""Writing a file aside and renaming it, so that a failure, a kill or a power cut loses nothing."""

import errno
import fcntl
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Any

from fastvec.io.permissions import copy_permissions

SEND_BYTES = 1 << 21
PRIVATE = 0o600
PUBLIC = 0o666  # less the umask, as for any new file

_open_private = partial(os.open, mode=PRIVATE)


@contextmanager
def write_and_rename(name: str) -> Iterator[IO[bytes]]:
    """Give a file whose content is found at `name` once the block has ended without an error."""
    target = os.path.realpath(name)
    folder = os.path.dirname(target)
    existed = os.path.exists(target)
    if existed and not may_write(folder):
        import tempfile

        folder = tempfile.gettempdir()
    temporary = os.path.join(folder, f".fastvec-{os.urandom(8).hex()}.partial")
    try:
        with _create(temporary, existed) as file:
            yield file
            if existed:  # or a power cut could leave neither version
                file.flush()
                os.fsync(file.fileno())
        if existed and os.path.exists(target):
            _replace(temporary, target)
        else:
            os.replace(temporary, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)


def may_write(name: str) -> bool:
    return os.access(name, os.W_OK, effective_ids=True)


def mark_in_use(file: IO[bytes]) -> None:
    """Keep saves from overwriting a file in place while it is open, or mapped from this opening."""
    with suppress(OSError):  # some file systems have no locks
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)


def _replace(temporary: str, target: str) -> None:
    """Rename the new file if nobody's access changes by that, or else copy it into the old one."""
    if not _rename(temporary, target) and not _overwrite(temporary, target):
        raise PermissionError(
            f"cannot write {target}: a program has it open, and a new file in its place could not "
            "get the same owner and permissions; close it there, or save under another name"
        )


def _rename(temporary: str, target: str) -> bool:
    if os.path.dirname(temporary) != os.path.dirname(target) or not copy_permissions(
        target, temporary
    ):
        return False
    try:
        os.replace(temporary, target)
    except OSError as error:
        if error.errno != errno.EBUSY:  # it is a mount point, as one file given to a container is
            raise
        return False
    return True


def _overwrite(temporary: str, target: str) -> bool:
    """Copy into a file, unless it is in use: a reader that has mapped it would crash."""
    with open(temporary, "rb") as source, open(os.open(target, os.O_WRONLY), "wb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError:  # some file systems have no locks
            pass
        _reserve(file.fileno(), os.path.getsize(temporary))
        try:
            _copy(source, file)
        except KeyboardInterrupt:  # the old content is partly gone, so the copy must finish
            _copy(source, file)
            raise
    return True


def _reserve(descriptor: int, size: int) -> None:
    """Grow a file to `size`, so that a full disk shows while the old content is still whole."""
    old_size = end = os.fstat(descriptor).st_size
    try:
        while end < size:
            end += os.pwrite(descriptor, bytes(min(SEND_BYTES, size - end)), end)
    except BaseException:
        os.ftruncate(descriptor, old_size)
        raise


def _copy(source: IO[bytes], file: IO[bytes]) -> None:
    source.seek(0)
    file.seek(0)
    file.writelines(iter(partial(source.read, SEND_BYTES), b""))
    file.truncate()
    os.fsync(file.fileno())


class _EagerFile(io.FileIO):
    """Starts each piece on its way to the disk, which leaves little to wait for at the end."""

    _n_sent = 0

    def write(self, data: Any) -> int:
        n_written = super().write(data[:SEND_BYTES])
        n_new = self.tell() // SEND_BYTES * SEND_BYTES - self._n_sent
        if n_new > 0 and hasattr(os, "posix_fadvise"):
            # Linux starts to write the pages, and keeps them cached since they are not yet clean.
            os.posix_fadvise(self.fileno(), self._n_sent, n_new, os.POSIX_FADV_DONTNEED)
            self._n_sent += n_new
        return n_written


@contextmanager
def _create(name: str, replaces: bool) -> Iterator[IO[bytes]]:
    """On Linux the file gets its name only once it is whole, so that a kill leaves nothing.

    One that `replaces` another is private until it is given that one's access.
    """
    kind = _EagerFile if replaces else io.FileIO
    mode = PRIVATE if replaces else PUBLIC
    try:
        descriptor = os.open(os.path.dirname(name), getattr(os, "O_TMPFILE", 0) | os.O_RDWR, mode)
    except OSError:  # another system, or a file system without unnamed files
        descriptor = None
    opener = _open_private if replaces else None
    raw = kind(name, "xb", opener=opener) if descriptor is None else kind(descriptor, "wb")
    with io.BufferedWriter(raw) as file:
        yield file
        if descriptor is not None:
            file.flush()
            _give_name(descriptor, name)


def _give_name(descriptor: int, name: str) -> None:
    try:  # without a `dir_fd`, which an absolute path ignores, Python would not follow the link
        os.link(f"/proc/self/fd/{descriptor}", name, src_dir_fd=descriptor)
    except OSError:  # /proc is not mounted, or hard links are forbidden
        opener = partial(os.open, mode=stat.S_IMODE(os.fstat(descriptor).st_mode))
        with (
            open(descriptor, "rb", closefd=False) as source,
            open(name, "xb", opener=opener) as copy,
        ):
            _copy(source, copy)
