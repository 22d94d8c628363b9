"""Replacing a file so that a failure, a kill or a power cut loses nothing.

The new content goes to a temporary file, which gets the old file's permissions and is then renamed
over it. Where the permissions cannot be copied, the finished content is copied into the old file.
"""

import errno
import fcntl
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Any

from fastvec.io.permissions import copy_permissions

CHUNK_BYTES = 1 << 21
PRIVATE_MODE = 0o600
DEFAULT_MODE = 0o666  # less the umask, as for any new file


@contextmanager
def write_and_rename(name: str) -> Iterator[IO[bytes]]:
    """Give a temporary file that becomes the file `name` if the `with` block ends with no error."""
    target = os.path.realpath(name)
    folder = os.path.dirname(target)
    existed = os.path.exists(target)
    if existed and not may_write(folder):
        import tempfile

        folder = tempfile.gettempdir()
    temporary = os.path.join(folder, f".fastvec-{os.urandom(8).hex()}.partial")
    try:
        with _create_temporary(temporary, replaces=existed) as file:
            yield file
            if existed:  # Without the sync, a power cut could leave neither version.
                file.flush()
                os.fsync(file.fileno())
        if not _try_rename(temporary, target):
            _overwrite_in_place(temporary, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)


def may_write(name: str) -> bool:
    """Return whether the effective user may write to a file or folder."""
    return os.access(name, os.W_OK, effective_ids=True)


def mark_in_use(file: IO[bytes]) -> None:
    """Take a shared lock on a file, so that no save overwrites it in place under its reader.

    The lock lasts while the file is open, or mapped through this descriptor.
    """
    with suppress(OSError):  # Some file systems have no locks.
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)


def _try_rename(temporary: str, target: str) -> bool:
    """Rename `temporary` to `target` if that changes nobody's access, and return whether it did."""
    if os.path.dirname(temporary) != os.path.dirname(target):
        return False
    if os.path.exists(target) and not copy_permissions(target, temporary):
        return False
    try:
        os.replace(temporary, target)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        return False  # The target is a mount point, as a single file given to a container is.
    return True


def _overwrite_in_place(temporary: str, target: str) -> None:
    """Copy `temporary` into the existing file `target`, which so keeps its owner and permissions.

    Raises `PermissionError` if `mark_in_use` has locked the target, since a reader that has mapped
    it would crash.
    """
    with open(temporary, "rb") as source, open(os.open(target, os.O_WRONLY), "wb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise PermissionError(
                f"cannot write {target}: a program has it open, and a new file in its place could "
                "not get the same owner and permissions; close it there, or save under another name"
            ) from None
        except OSError:  # Some file systems have no locks.
            pass
        _preallocate(file.fileno(), os.path.getsize(temporary))
        try:
            _copy_and_sync(source, file)
        except KeyboardInterrupt:  # The old content is partly gone, so the copy must finish.
            _copy_and_sync(source, file)
            raise


def _preallocate(descriptor: int, size: int) -> None:
    """Pad a file with zeros to `size`, so that a full disk shows before old content is lost."""
    old_size = end = os.fstat(descriptor).st_size
    try:
        while end < size:
            end += os.pwrite(descriptor, bytes(min(CHUNK_BYTES, size - end)), end)
    except BaseException:
        os.ftruncate(descriptor, old_size)
        raise


def _copy_and_sync(source: IO[bytes], file: IO[bytes]) -> None:
    """Replace all the content of `file` by that of `source`, and wait until the disk has it."""
    source.seek(0)
    file.seek(0)
    file.writelines(iter(partial(source.read, CHUNK_BYTES), b""))
    file.truncate()
    os.fsync(file.fileno())


class _WritebackFile(io.FileIO):
    """A file that asks the system to write each chunk to disk as soon as the chunk is complete.

    The disk then works while later chunks are made, which shortens the final `fsync`.
    """

    _n_started = 0  # bytes whose writeback has begun

    def write(self, data: Any) -> int:
        """Write up to `CHUNK_BYTES` of `data`, and return how many bytes were taken."""
        n_written = super().write(data[:CHUNK_BYTES])
        n_new = self.tell() // CHUNK_BYTES * CHUNK_BYTES - self._n_started
        if n_new > 0 and hasattr(os, "posix_fadvise"):
            # Linux starts to write the pages, and keeps them cached since they are not yet clean.
            os.posix_fadvise(self.fileno(), self._n_started, n_new, os.POSIX_FADV_DONTNEED)
            self._n_started += n_new
        return n_written


@contextmanager
def _create_temporary(name: str, replaces: bool) -> Iterator[IO[bytes]]:
    """Give a new file, which exists under `name` once the `with` block has ended.

    On Linux it has no name until then, so that a kill leaves nothing behind. A file that `replaces`
    another is private, until it is given that file's permissions.
    """
    file_class = _WritebackFile if replaces else io.FileIO
    mode = PRIVATE_MODE if replaces else DEFAULT_MODE
    try:
        descriptor = os.open(os.path.dirname(name), getattr(os, "O_TMPFILE", 0) | os.O_RDWR, mode)
    except OSError:  # This system, or this file system, has no unnamed files.
        descriptor = None
    if descriptor is None:
        raw = file_class(name, "xb", opener=partial(os.open, mode=mode))
    else:
        raw = file_class(descriptor, "wb")
    with io.BufferedWriter(raw) as file:
        yield file
        if descriptor is not None:
            file.flush()
            _link_unnamed(descriptor, name, mode)


def _link_unnamed(descriptor: int, name: str, mode: int) -> None:
    """Give a name to a file that was opened with `O_TMPFILE`, or else copy it to that name."""
    try:
        # Python follows the symbolic link only if given a `dir_fd`, which an absolute path ignores.
        os.link(f"/proc/self/fd/{descriptor}", name, src_dir_fd=descriptor)
    except OSError:  # /proc is not mounted, or hard links are forbidden.
        with (
            open(descriptor, "rb", closefd=False) as source,
            open(name, "xb", opener=partial(os.open, mode=mode)) as copy,
        ):
            _copy_and_sync(source, copy)
