"""Writing a file aside and renaming it, so that a failure, a kill or a power cut loses nothing."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

SEND_BYTES = 1 << 21


@contextmanager
def renamed_when_whole(name: str) -> Iterator[IO[bytes]]:
    if os.path.exists(name) and not os.path.isfile(name):  # a pipe or a device
        with open(name, "wb") as file:
            yield file
        return
    target = os.path.realpath(name)
    temporary = os.path.join(os.path.dirname(target), f".fastvec-{os.urandom(8).hex()}.partial")
    existed = os.path.exists(target)
    try:
        with _create(temporary, _EagerFile if existed else io.FileIO) as file:
            if existed:
                os.fchmod(file.fileno(), stat.S_IMODE(os.stat(target).st_mode))
            yield file
            if existed:  # or a power cut could leave neither version
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)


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
def _create(name: str, kind: type[io.FileIO]) -> Iterator[IO[bytes]]:
    """On Linux the file gets its name only once it is whole, so that a kill leaves nothing."""
    try:
        descriptor = os.open(os.path.dirname(name), getattr(os, "O_TMPFILE", 0) | os.O_RDWR, 0o666)
    except OSError:  # another system, or a file system without unnamed files
        descriptor = None
    raw = kind(name, "xb") if descriptor is None else kind(descriptor, "wb")
    with io.BufferedWriter(raw) as file:
        yield file
        if descriptor is not None:
            file.flush()
            _give_name(descriptor, name)


def _give_name(descriptor: int, name: str) -> None:
    try:  # without a `dir_fd`, which an absolute path ignores, Python would not follow the link
        os.link(f"/proc/self/fd/{descriptor}", name, src_dir_fd=descriptor)
    except OSError:  # /proc is not mounted, or hard links are forbidden
        import shutil

        with open(descriptor, "rb", closefd=False) as source, open(name, "xb") as copy:
            os.fchmod(copy.fileno(), stat.S_IMODE(os.fstat(descriptor).st_mode))
            source.seek(0)
            shutil.copyfileobj(source, copy)
            copy.flush()
            os.fsync(copy.fileno())
