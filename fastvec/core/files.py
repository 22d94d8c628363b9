"""Opening inputs, wherever they are and however they are packed; replacing outputs safely."""

import errno
import io
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any

from fastvec.core.packing import PACKERS, packing
from fastvec.core.renaming import renamed_when_whole

PathLike = str | os.PathLike[str]

SIGNATURE = re.compile(  # the groups have fsspec's names
    rb"(?P<gzip>\x1f\x8b\x08)"
    rb"|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))"
    rb"|(?P<xz>\xfd7zXZ\x00)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd)"
    rb"|(?P<zip>PK(?:\x03\x04|\x05\x06))"
)
UNWRITABLE_SUFFIXES = ".zip", ".zst"
PEEK = 64


def is_url(name: str) -> bool:
    return "://" in name and not os.path.exists(name)


def plain_suffix(name: str) -> str:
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
def _members(path: PathLike) -> Iterator[dict[str, Callable[[], io.BufferedReader]]]:
    name = os.path.expanduser(path)
    with ExitStack() as stack:
        file = stack.enter_context(_open_url(name) if is_url(name) else open(name, "rb"))  # noqa: SIM115
        signature = SIGNATURE.match(file.peek(PEEK))
        kind = signature and signature.lastgroup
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
            from fsspec.compression import compr

            if kind not in compr:
                raise ImportError(f"reading {name} needs `pip install backports.zstd`")
            yield {name: lambda: _buffered(name, compr[kind](file, mode="rb"))}


def is_regular(file: IO[bytes]) -> bool:
    """Say whether this is a plain file on disk, which can be mapped."""
    raw = getattr(file, "raw", None)
    return isinstance(raw, io.FileIO) and stat.S_ISREG(os.fstat(raw.fileno()).st_mode)


@contextmanager
def seekable(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Give the file itself if it is on disk, or else a temporary copy."""
    if is_regular(file):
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
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Write a file under a temporary name and rename it, so that a failure loses nothing.

    A name that ends in .gz, .bz2 or .xz is compressed.
    """
    name = os.path.expanduser(path)
    suffix = os.path.splitext(name)[1].lower()
    check_writable(name)
    with _naming_failure(name), renamed_when_whole(name) as file:
        if suffix in PACKERS:
            with packing(file, suffix) as packed:
                yield packed
        else:
            yield file


def check_writable(path: PathLike) -> None:
    """Raise now the error that saving to this path would raise after the work."""
    name = os.path.expanduser(path)
    folder = os.path.dirname(os.path.realpath(name))
    if name.lower().endswith(UNWRITABLE_SUFFIXES):
        raise ValueError(f"cannot write {name}: to compress a file, end it in .gz, .bz2 or .xz")
    if os.path.isdir(name):
        raise IsADirectoryError(f"cannot write {name}: it is a folder")
    if not os.path.isdir(folder) and not os.path.exists(name):
        raise FileNotFoundError(f"cannot write {name}: its folder does not exist on this machine")
    if not os.access(name if os.path.exists(name) else folder, os.W_OK):
        raise PermissionError(f"cannot write {name}: permission denied")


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
    import fsspec

    from fastvec.core.checks import import_extra

    streaming = url.startswith(("http://", "https://"))  # not every server answers for a range
    if streaming:
        import_extra("aiohttp", "http")
    system, path = fsspec.url_to_fs(url)
    with system.open(path, "rb", **({"block_size": 0} if streaming else {})) as file:
        yield _buffered(url, file)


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
