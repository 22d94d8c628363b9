"""Opening inputs, wherever they are and however they are packed; replacing outputs safely."""

import errno
import io
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import IO, Any

PathLike = str | os.PathLike[str]

SIGNATURES = {
    "gzip": rb"\x1f\x8b\x08",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "zip": rb"PK(\x03\x04|\x05\x06)",
}
COMPRESSED_SUFFIXES = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}
PEEK = 64


def is_url(name: str) -> bool:
    return "://" in name and not os.path.exists(name)


def plain_suffix(name: str) -> str:
    """Return a name's suffix in lower case, looking past that of its compression."""
    stem, suffix = os.path.splitext(name.lower())
    return os.path.splitext(stem)[1] if suffix in [*COMPRESSED_SUFFIXES, ".zst", ".zip"] else suffix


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
        head = file.peek(PEEK)
        packing = next((kind for kind in SIGNATURES if re.match(SIGNATURES[kind], head)), None)
        if packing is None:
            yield {name: lambda: file}
        elif packing == "zip":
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

            if packing not in compr:
                raise ImportError(f"reading {name} needs `pip install backports.zstd`")
            yield {name: lambda: _buffered(name, compr[packing](file, mode="rb"))}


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
    packing = COMPRESSED_SUFFIXES.get(os.path.splitext(name)[1].lower())
    with _naming_failure(name), _replacing(name) as file:
        if packing is None:
            yield file
        else:
            from fsspec.compression import compr

            with (
                compr[packing](file, mode="wb") as packed,
                io.BufferedWriter(_Sink(packed)) as sink,
            ):
                yield sink


def check_writable(path: PathLike) -> None:
    """Raise now the error that saving to this path would raise after the work."""
    name = os.path.expanduser(path)
    folder = os.path.dirname(os.path.realpath(name))
    if name.lower().endswith((".zip", ".zst")):
        raise ValueError(f"cannot write {name}: to compress a file, end it in .gz, .bz2 or .xz")
    if os.path.isdir(name):
        raise IsADirectoryError(f"cannot write {name}: it is a folder")
    if not os.path.isdir(folder) and not os.path.exists(name):
        raise FileNotFoundError(f"cannot write {name}: its folder does not exist on this machine")
    if not os.access(name if os.path.exists(name) else folder, os.W_OK):
        raise PermissionError(f"cannot write {name}: permission denied")


@contextmanager
def _replacing(name: str) -> Iterator[IO[bytes]]:
    check_writable(name)
    if os.path.exists(name) and not os.path.isfile(name):  # a pipe or a device
        with open(name, "wb") as file:
            yield file
        return
    target = os.path.realpath(name)
    temporary = os.path.join(os.path.dirname(target), f".fastvec-{os.urandom(8).hex()}.partial")
    existed = os.path.exists(target)
    try:
        with _create(temporary) as file:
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


@contextmanager
def _create(name: str) -> Iterator[IO[bytes]]:
    """On Linux the file gets its name only once it is whole, so that a kill leaves nothing."""
    try:
        descriptor = os.open(os.path.dirname(name), getattr(os, "O_TMPFILE", 0) | os.O_RDWR, 0o666)
    except OSError:  # another system, or a file system without unnamed files
        descriptor = None
    with open(name, "xb") if descriptor is None else open(descriptor, "wb") as file:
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


class _Sink(io.RawIOBase):
    """Hands a compressor little at a time, since Ctrl-C has to wait for it."""

    def __init__(self, target: IO[bytes]) -> None:
        self._target = target

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return self._target.write(data[: 1 << 17])


def _buffered(name: str, source: IO[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_Stream(name, source), 1 << 16)
