"""Opening inputs: files, URLs and pipes, whether plain, compressed or inside a zip."""

import errno
import io
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import IO, Any

from fastvec.core.logging import log_info
from fastvec.core.validation import import_extra
from fastvec.io import paths
from fastvec.io.atomic_write import mark_in_use
from fastvec.io.compression import COMPRESSOR_MODULES
from fastvec.io.decompression import find_codec, open_decompressed
from fastvec.io.paths import PathLike, is_url

UNWRITABLE_SUFFIXES = ".zip", ".zst"
PEEK = 64  # bytes at the start of a file, which are enough to tell its format


def uncompressed_suffix(name: str) -> str:
    """Return a name's suffix in lower case, ignoring compression: ".txt" for "a.TXT.gz"."""
    stem, suffix = os.path.splitext(name.lower())
    return (
        os.path.splitext(stem)[1]
        if suffix in (*COMPRESSOR_MODULES, *UNWRITABLE_SUFFIXES)
        else suffix
    )


def is_hidden(relative_path: str) -> bool:
    """Return whether any part of a path begins with a dot, or is macOS's folder of metadata."""
    return any(part.startswith((".", "__MACOSX")) for part in relative_path.split("/"))


def open_members(path: PathLike) -> Iterator[tuple[str, io.BufferedReader]]:
    """Yield the name and a decompressing reader of a file or URL, or of each file in a zip."""
    with _member_openers(path) as members:
        for name, open_member in members.items():
            with open_member() as file:
                yield name, file


@contextmanager
def open_single(path: PathLike) -> Iterator[tuple[str, io.BufferedReader]]:
    """Give the name and a decompressing reader of a file or URL. A zip must hold one file."""
    with _member_openers(path) as members:
        if not members:
            raise ValueError(f"{os.fspath(path)} is an empty zip")
        if len(members) > 1:
            choices = ", ".join(map(repr, list(members)[:10]))
            raise ValueError(f"{os.fspath(path)} holds several files; open one of {choices}")
        name, open_member = members.popitem()
        with open_member() as file:
            yield name, file


@contextmanager
def open_seekable(path: PathLike) -> Iterator[IO[bytes]]:
    """Give a file or URL as a seekable file on disk, without decompressing it."""
    with _open_raw(os.path.expanduser(path)) as file, seekable(file) as local:
        yield local


def _open_raw(name: str) -> AbstractContextManager[io.BufferedReader]:
    """Open a file or URL without decompressing it."""
    return _open_url(name) if is_url(name) else open(name, "rb")


@contextmanager
def _member_openers(path: PathLike) -> Iterator[dict[str, Callable[[], io.BufferedReader]]]:
    """Open a file or URL, and give a function that opens each of its members, by name.

    A zip has a member for each file that is not hidden. Any other file is its own only member.
    """
    name = os.path.expanduser(path)
    with ExitStack() as stack:
        file = stack.enter_context(_open_raw(name))
        size = "a stream"
        if is_regular_file(file):
            mark_in_use(file)
            size = f"{os.fstat(file.fileno()).st_size:,} bytes"
        codec = find_codec(name, file.peek(PEEK))
        log_info(
            "reading %s (%s, %s)", paths.without_credentials(name), size, codec or "uncompressed"
        )
        if codec is None:
            yield {name: lambda: file}
        elif codec == "zip":
            import zipfile

            with _report_damage(name):
                archive = stack.enter_context(zipfile.ZipFile(stack.enter_context(seekable(file))))

            def open_member(member: zipfile.ZipInfo) -> io.BufferedReader:
                with _report_damage(name):
                    return _buffered_reader(name, archive.open(member))

            yield {
                f"zip://{member.filename}::{name}": partial(open_member, member)
                for member in archive.infolist()
                if not member.filename.endswith("/") and not is_hidden(member.filename)
            }
        else:
            yield {name: lambda: _buffered_reader(name, open_decompressed(name, file, codec))}


def is_regular_file(file: IO[bytes]) -> bool:
    """Return whether an open file reads straight from a file on disk, and so can be mapped."""
    raw = getattr(file, "raw", None)
    return isinstance(raw, io.FileIO) and stat.S_ISREG(os.fstat(raw.fileno()).st_mode)


@contextmanager
def seekable(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Give the file itself if it is on disk, or else a temporary copy of its remaining bytes."""
    if is_regular_file(file):
        yield file
        return
    import shutil
    import tempfile

    with tempfile.TemporaryFile() as copy:
        # Write through a second file object, since closing one whose write failed fails again.
        with explain_full_temporary_folder(), open(copy.fileno(), "wb", closefd=False) as writer:
            shutil.copyfileobj(file, writer, 1 << 20)
        copy.seek(0)
        yield copy


@contextmanager
def explain_full_temporary_folder() -> Iterator[None]:
    """Add to the error of a full disk which temporary folder was used, and how to change it."""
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
    """Give a reader of a URL's bytes, through fsspec."""
    streaming = url.startswith(paths.WEB_URLS)  # Not every server answers requests for a range.
    if streaming:
        import_extra("aiohttp", "http")
    system, path = open_file_system(url)
    with system.open(path, "rb", **({"block_size": 0} if streaming else {})) as file:
        yield _buffered_reader(url, file)


def open_file_system(url: str) -> tuple[Any, str]:
    """Return fsspec's file system and inner path for a URL. A damaged archive is a `ValueError`."""
    import lzma
    import tarfile
    import zipfile
    import zlib

    try:
        return paths.file_system(url)
    except (EOFError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{url} is damaged or cut short: {error}") from error


@contextmanager
def _report_damage(name: str) -> Iterator[None]:
    """Turn a decompressor's exception into a `ValueError` that calls the file `name` damaged."""
    try:
        yield
    except (MemoryError, TimeoutError):
        raise
    except Exception as error:  # Each decompressor has its own exception classes.
        # A wrong offset in a zip gives EINVAL. Other error numbers come from the disk or network.
        if isinstance(error, OSError) and error.errno not in (None, 0, errno.EINVAL):
            raise
        raise ValueError(f"{name} is damaged or cut short: {error}") from error


class _DamageReportingReader(io.RawIOBase):
    """A raw file around any object with `read(size)`, whose errors go through `_report_damage`."""

    def __init__(self, name: str, source: IO[bytes]) -> None:
        self._name = name
        self._source = source

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _report_damage(self._name):
            data = self._source.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._source.close()
        super().close()


def _buffered_reader(name: str, source: IO[bytes]) -> io.BufferedReader:
    """Wrap a decompressor or a remote file, so that it has `peek` and reports damage by name."""
    return io.BufferedReader(_DamageReportingReader(name, source), 1 << 16)
