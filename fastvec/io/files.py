"""Opening inputs, wherever they are and however they are packed; replacing outputs safely."""

import errno
import io
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import IO, Any

from fastvec.io import paths
from fastvec.io.atomic_write import mark_in_use
from fastvec.io.compression import PACKERS
from fastvec.io.decompression import decompressed, find_codec
from fastvec.io.paths import PathLike, is_url

UNWRITABLE_SUFFIXES = ".zip", ".zst"
PEEK = 64


def uncompressed_suffix(name: str) -> str:
    """Return a name's suffix in lower case, looking past that of its compression."""
    stem, suffix = os.path.splitext(name.lower())
    return os.path.splitext(stem)[1] if suffix in (*PACKERS, *UNWRITABLE_SUFFIXES) else suffix


def is_hidden(relative_path: str) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in relative_path.split("/"))


def open_members(path: PathLike) -> Iterator[tuple[str, io.BufferedReader]]:
    """Yield the name and the unpacked bytes of a file or URL, or of each file in a zip."""
    with _members(path) as members:
        for name, unpack in members.items():
            with unpack() as file:
                yield name, file


@contextmanager
def open_single(path: PathLike) -> Iterator[tuple[str, io.BufferedReader]]:
    """Open a file as `open_members` does, but refuse a zip that does not hold just one."""
    with _members(path) as members:
        if not members:
            raise ValueError(f"{os.fspath(path)} is an empty zip")
        if len(members) > 1:
            choices = ", ".join(map(repr, list(members)[:10]))
            raise ValueError(f"{os.fspath(path)} holds several files; open one of {choices}")
        name, unpack = members.popitem()
        with unpack() as file:
            yield name, file


@contextmanager
def open_seekable(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file or URL without unpacking it, for a reader that moves about in it."""
    with _open_packed(os.path.expanduser(path)) as file, seekable(file) as local:
        yield local


def _open_packed(name: str) -> AbstractContextManager[io.BufferedReader]:
    return _open_url(name) if is_url(name) else open(name, "rb")


@contextmanager
def _members(path: PathLike) -> Iterator[dict[str, Callable[[], io.BufferedReader]]]:
    name = os.path.expanduser(path)
    with ExitStack() as stack:
        file = stack.enter_context(_open_packed(name))
        if is_regular_file(file):
            mark_in_use(file)
        kind = find_codec(name, file.peek(PEEK))
        if kind is None:
            yield {name: lambda: file}
        elif kind == "zip":
            import zipfile

            with _naming_damage(name):
                archive = stack.enter_context(zipfile.ZipFile(stack.enter_context(seekable(file))))

            def unpack(member: zipfile.ZipInfo) -> io.BufferedReader:
                with _naming_damage(name):
                    return _buffered(name, archive.open(member))

            yield {
                f"zip://{member.filename}::{name}": partial(unpack, member)
                for member in archive.infolist()
                if not member.filename.endswith("/") and not is_hidden(member.filename)
            }
        else:
            yield {name: lambda: _buffered(name, decompressed(name, file, kind))}


def is_regular_file(file: IO[bytes]) -> bool:
    """Say whether this is a plain file on disk, which can be mapped."""
    raw = getattr(file, "raw", None)
    return isinstance(raw, io.FileIO) and stat.S_ISREG(os.fstat(raw.fileno()).st_mode)


@contextmanager
def seekable(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Give the file itself if it is on disk, or else a temporary copy."""
    if is_regular_file(file):
        yield file
        return
    import shutil
    import tempfile

    with tempfile.TemporaryFile() as copy:
        # A writer of its own, since closing one that has failed fails again.
        with explain_full_temporary_folder(), open(copy.fileno(), "wb", closefd=False) as writer:
            shutil.copyfileobj(file, writer, 1 << 20)
        copy.seek(0)
        yield copy


@contextmanager
def explain_full_temporary_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        import tempfile

        advice = f"cannot spill to {tempfile.gettempdir()}; set TMPDIR to a folder with room"
        raise OSError(error.errno, f"{error.strerror}: {advice}") from error


@contextmanager
def _open_url(url: str) -> Iterator[io.BufferedReader]:
    from fastvec.core.validation import import_extra

    streaming = url.startswith(paths.WEB_URLS)  # not every server answers for a range
    if streaming:
        import_extra("aiohttp", "http")
    system, path = open_file_system(url)
    with system.open(path, "rb", **({"block_size": 0} if streaming else {})) as file:
        yield _buffered(url, file)


def open_file_system(url: str) -> tuple[Any, str]:
    """Return what `paths.file_system` does, and name the cause if it is a damaged archive."""
    import lzma
    import tarfile
    import zipfile
    import zlib

    try:
        return paths.file_system(url)
    except (EOFError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{url} is damaged or cut short: {error}") from error


@contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, TimeoutError):
        raise
    except Exception as error:  # each decompressor has its own classes
        # A wrong offset in a zip is an invalid seek; other numbers come from the disk or network.
        if isinstance(error, OSError) and error.errno not in (None, 0, errno.EINVAL):
            raise
        raise ValueError(f"{name} is damaged or cut short: {error}") from error


class _Stream(io.RawIOBase):
    def __init__(self, name: str, source: IO[bytes]) -> None:
        self._name, self._source = name, source

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _naming_damage(self._name):
            data = self._source.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._source.close()
        super().close()


def _buffered(name: str, source: IO[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_Stream(name, source), 1 << 16)
