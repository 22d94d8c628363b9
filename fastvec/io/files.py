"""Opening inputs, wherever they are and however they are packed; replacing outputs safely."""

import errno
import fcntl
import io
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import IO, Any

from fastvec.io import paths
from fastvec.io.atomic_write import mark_in_use, may_write, write_and_rename
from fastvec.io.compression import PACKERS, compressing
from fastvec.io.decompression import decompressed, find_codec
from fastvec.io.paths import PathLike, is_url

READ_ONLY_URLS = *paths.WEB_URLS, "zip://", "tar://"
FOLDED_URL = re.compile(r"[a-z][a-z0-9]+:/(?!/)")  # pathlib turns s3://bucket into s3:/bucket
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
        with naming_full_temporary_folder(), open(copy.fileno(), "wb", closefd=False) as writer:
            shutil.copyfileobj(file, writer, 1 << 20)
        copy.seek(0)
        yield copy


@contextmanager
def atomic_output(path: PathLike) -> Iterator[IO[bytes]]:
    """Give a file to write to. A path or URL keeps its earlier content if the block fails.

    `-`, /dev/stdout, /dev/fd/N, pipes and devices are written as streams. A name that ends in
    .gz, .bz2 or .xz is compressed.
    """
    check_writable(path)
    name = paths.resolve(path)
    suffix = os.path.splitext(name)[1].lower()
    if is_url(name):
        destination = _uploaded_when_whole(name)
    elif paths.is_stream(path):
        destination = _streamed(path)
    else:
        destination = write_and_rename(name)
    with _naming_failure(name), destination as file:
        if suffix in PACKERS:
            with compressing(file, suffix) as packed:
                yield packed
        else:
            yield file


@contextmanager
def atomic_outputs(folder: PathLike, names: Sequence[str]) -> Iterator[list[IO[bytes]]]:
    """Give a file for each name in a folder. None is replaced until all have been written."""
    check_writable_folder(folder, names)
    name = paths.resolve(folder)
    if is_url(name):
        system, inner = paths.file_system(name)
        system.makedirs(inner, exist_ok=True)
    else:
        os.makedirs(name, exist_ok=True)
    with ExitStack() as stack:
        files = [stack.enter_context(atomic_output(paths.join(folder, own))) for own in names]
        yield files
        for file in files:
            file.flush()


def check_writable(path: PathLike) -> None:
    """Raise now the error that saving to this path would raise after the work."""
    name = paths.resolve(path)
    if name.lower().endswith(UNWRITABLE_SUFFIXES):
        raise ValueError(f"cannot write {name}: to compress a file, end it in .gz, .bz2 or .xz")
    if is_url(name):
        system, inner = _writable_system(name)
        if system.isdir(inner):
            raise IsADirectoryError(f"cannot write {name}: it is a folder")
        return
    if (descriptor := paths.output_descriptor(path)) is not None:
        with _naming_failure(name):
            if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
                raise PermissionError(f"cannot write {name}: it is open only for reading")
        return
    _refuse_folded_url(name)
    target = name if os.path.exists(name) else os.path.realpath(name)
    folder = os.path.dirname(target)
    if os.path.isdir(target):
        raise IsADirectoryError(f"cannot write {name}: it is a folder")
    if not os.path.exists(target) and not os.path.isdir(folder):
        raise FileNotFoundError(f"cannot write {name}: its folder does not exist on this machine")
    if not may_write(target if os.path.exists(target) else folder):
        raise PermissionError(f"cannot write {name}: permission denied")


def check_writable_folder(folder: PathLike, names: Sequence[str]) -> None:
    """Raise now the error that saving these files in a folder, new or not, would raise."""
    name = paths.resolve(folder)
    if is_url(name):
        _writable_system(name)
        return
    _refuse_folded_url(name)
    nearest = os.path.realpath(name)
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    if paths.is_stream(folder) or not os.path.isdir(nearest):
        raise NotADirectoryError(f"cannot write {name}: this format needs a folder")
    if os.path.isdir(name):
        for own in names:
            check_writable(paths.join(folder, own))
    elif not may_write(nearest):
        raise PermissionError(f"cannot write {name}: permission denied")


def _refuse_folded_url(name: str) -> None:
    if FOLDED_URL.match(name) and not os.path.exists(name.partition("/")[0]):
        raise ValueError(f"cannot write {name}: pass a URL as a string, with both of its slashes")


def _writable_system(url: str) -> tuple[Any, str]:
    if any(part.startswith(READ_ONLY_URLS) for part in url.split("::")):
        raise ValueError(f"cannot write {url}: URLs of this kind can only be read")
    return paths.file_system(url)


@contextmanager
def _uploaded_when_whole(url: str) -> Iterator[IO[bytes]]:
    """Write a local copy first, because fsspec publishes whatever a file holds when it closes."""
    import tempfile

    system, path = paths.file_system(url)
    with tempfile.NamedTemporaryFile(prefix="fastvec-") as copy:
        with naming_full_temporary_folder(), open(copy.name, "wb") as file:
            yield file
        try:
            system.put_file(copy.name, path)
        except NotImplementedError:
            raise ValueError(f"cannot write {url}: URLs of this kind can only be read") from None


@contextmanager
def _streamed(path: PathLike) -> Iterator[IO[bytes]]:
    descriptor = paths.output_descriptor(path)
    if descriptor is None:
        raw = _Unseekable(paths.resolve(path), "wb")
    else:
        for printed in filter(None, [sys.__stdout__, sys.__stderr__]):
            printed.flush()  # what the program has printed comes first
        raw = _Unseekable(descriptor, "wb", closefd=False)
    with io.BufferedWriter(raw) as file:
        yield file


class _Unseekable(io.FileIO):
    """Makes NumPy and zipfile write in order. A seek fails in a pipe, and is lost after `>>`."""

    def seekable(self) -> bool:
        return False

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


@contextmanager
def _naming_failure(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:  # a full disk's error names no file
            error.filename = name
        raise


@contextmanager
def naming_full_temporary_folder() -> Iterator[None]:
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
