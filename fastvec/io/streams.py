"""Adapters that make any stream, such as a user's open file, into a buffered file of bytes."""

import codecs
import errno
import io
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

BUFFER_BYTES = 1 << 16


def is_regular_file(file: IO[bytes]) -> bool:
    """Return whether an open file reads straight from a file on disk, and so can be mapped."""
    raw = getattr(file, "raw", None)
    return isinstance(raw, io.FileIO) and stat.S_ISREG(os.fstat(raw.fileno()).st_mode)


def is_text_file(file: IO[Any]) -> bool:
    """Return whether a user's open file takes and gives `str`, and not bytes."""
    is_wrapped_text = isinstance(getattr(file, "encoding", None), str)  # as tempfile's files are
    return is_wrapped_text or isinstance(file, io.TextIOBase | codecs.StreamWriter)


@contextmanager
def report_damage(name: str) -> Iterator[None]:
    """Turn a decompressor's exception into a `ValueError` that calls the file `name` damaged."""
    try:
        yield
    except (MemoryError, TimeoutError, ConnectionError, PermissionError, UnicodeError):
        raise
    except Exception as error:  # Each decompressor has its own exception classes.
        # A wrong offset in a zip gives EINVAL. Other error numbers come from the disk or network.
        if isinstance(error, OSError) and error.errno not in (None, 0, errno.EINVAL):
            raise
        damaged = f"{name} is damaged or cut short: "
        raise ValueError(damaged + str(error).removeprefix(damaged)) from error


def buffered_reader(name: str, source: Any, close_source: bool = True) -> io.BufferedReader:
    """Wrap any object with `read(size)`, so that it has `peek` and reports damage by name.

    The first `peek` gives `BUFFER_BYTES`, however slowly they arrive. Text becomes UTF-8.
    """
    close = source.close if close_source else lambda: None
    return io.BufferedReader(_StreamReader(name, source.read, close), BUFFER_BYTES)


@contextmanager
def reading_open_file(name: str, file: IO[Any]) -> Iterator[io.BufferedReader]:
    """Give a reader of the rest of a user's file, and leave that file open."""
    _check_open(name, file, "readable")
    if not (is_regular_file(file) and file.tell() == 0):
        yield buffered_reader(name, file, close_source=False)
        return
    # A whole file on disk is read through its descriptor, so that it can be mapped.
    file.flush()
    try:
        with open(file.fileno(), "rb", closefd=False) as reader:
            reader.seek(0)
            yield reader
    finally:
        file.seek(0, os.SEEK_END)


@contextmanager
def writing_open_file(name: str, file: IO[Any]) -> Iterator[IO[bytes]]:
    """Give a writer of bytes into a user's file, which stays open. A text file takes UTF-8."""
    _check_open(name, file, "writable")
    with io.BufferedWriter(_StreamWriter(file), BUFFER_BYTES) as writer:
        yield writer
    if hasattr(file, "flush"):
        file.flush()


def _check_open(name: str, file: IO[Any], ability: str) -> None:
    """Raise unless a user's file is open, and "readable" or "writable"."""
    if getattr(file, "closed", False):
        raise ValueError(f"{name} is closed")
    if hasattr(file, ability) and not getattr(file, ability)():
        raise ValueError(f"{name} is not {ability}; open it in another mode")


class _StreamReader(io.RawIOBase):
    """A raw file that calls `read(size)`, whose errors go through `report_damage`."""

    def __init__(
        self, name: str, read: Callable[[int], bytes | str], close: Callable[[], None]
    ) -> None:
        self._name = name
        self._read = read
        self._close = close
        self._pending = memoryview(b"")  # Text may give more bytes than were asked for.
        self._is_at_start = True

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        """Read once, except at the start, where a format is told from a full buffer."""
        view = memoryview(buffer)
        n_read = n_new = self._read_once(view)
        while self._is_at_start and n_new and n_read < len(view):
            n_new = self._read_once(view[n_read:])
            n_read += n_new
        self._is_at_start = False
        return n_read

    def _read_once(self, view: memoryview) -> int:
        if not self._pending:
            try:
                with report_damage(self._name):
                    data = self._read(len(view))
            except UnicodeDecodeError as error:
                raise ValueError(
                    f"{self._name} is not {error.encoding} text; give its encoding, or read it as "
                    "bytes, in the mode 'rb'"
                ) from None
            self._pending = memoryview(
                data.encode(errors="surrogateescape") if isinstance(data, str) else data
            )
        size = min(len(view), len(self._pending))
        view[:size] = self._pending[:size]
        self._pending = self._pending[size:]
        return size

    def close(self) -> None:
        self._close()
        super().close()


class _StreamWriter(io.RawIOBase):
    """A raw file that cannot seek, around any object with `write`."""

    def __init__(self, target: IO[Any]) -> None:
        self._target = target
        self._decoder = None
        if is_text_file(target):
            self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if self._decoder:
            self._target.write(self._decoder.decode(bytes(data)))
            return len(data)
        n_written = self._target.write(bytes(data))
        # Only a raw file may take less than all. Others count in their own ways, or not at all.
        return n_written if isinstance(self._target, io.RawIOBase) else len(data)
