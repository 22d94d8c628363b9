"""Opening inputs: files, URLs, pipes and open files, whether plain, compressed or archived."""

import errno
import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any

from fastvec.core.logging import log_info
from fastvec.io import archives, paths
from fastvec.io.atomic_write import mark_in_use
from fastvec.io.compression import COMPRESSOR_MODULES
from fastvec.io.decompression import find_codec, open_decompressed
from fastvec.io.paths import PathLike, PathOrFile, ShownName, is_url
from fastvec.io.streams import (
    BUFFER_BYTES,
    buffered_reader,
    is_regular_file,
    reading_open_file,
    report_damage,
)

Openers = dict[str, Callable[[], io.BufferedReader]]  # by the name of each file

MAX_CODECS = 2  # around one file, as when a server compresses a .gz file once more
UNWRITABLE_SUFFIXES = ".zip", ".zst"
PEEK = 64  # bytes at the start of a file, which are enough to tell its format


def uncompressed_suffix(name: str) -> str:
    """Return a name's suffix in lower case, ignoring compression: ".txt" for "a.TXT.gz"."""
    stem, suffix = os.path.splitext(paths.without_query(name).lower())
    return (
        os.path.splitext(stem)[1]
        if suffix in (*COMPRESSOR_MODULES, *UNWRITABLE_SUFFIXES)
        else suffix
    )


def is_hidden(relative_path: str) -> bool:
    """Return whether any part of a path begins with a dot, or is macOS's folder of metadata."""
    return any(part.startswith((".", "__MACOSX")) for part in relative_path.split("/"))


def open_members(path: PathLike) -> Iterator[tuple[str, io.BufferedReader]]:
    """Yield the name and a decompressing reader of a file or URL, or of an archive's files."""
    with _member_openers(path) as members:
        for name, open_member in members.items():
            with open_member() as file:
                yield name, file


@contextmanager
def open_single(source: PathOrFile) -> Iterator[tuple[str, io.BufferedReader]]:
    """Give the name and a decompressing reader of a file or URL. An archive must hold one file."""
    with _member_openers(source) as members:
        shown = paths.without_credentials(paths.name_of(source))
        if not members:
            raise ValueError(f"{shown} is an empty archive")
        if len(members) > 1:
            choices = ", ".join(map(repr, list(members)[:10]))
            raise ValueError(f"{shown} holds several files; open one of {choices}")
        name, open_member = members.popitem()
        with open_member() as file:
            yield name, file


@contextmanager
def open_seekable(path: PathLike) -> Iterator[IO[bytes]]:
    """Give a file or URL as a seekable file on disk, without decompressing it."""
    with _open_raw(paths.name_of(path)) as file, seekable(file) as local:
        yield local


@contextmanager
def _open_raw(name: str) -> Iterator[io.BufferedReader]:
    """Open a file or URL without decompressing it."""
    if name.startswith(paths.WEB_URLS):
        from fastvec.io.web import WebFile

        raw: Any = WebFile(name, paths.storage_options())
        with io.BufferedReader(raw, BUFFER_BYTES) as file:
            yield file
    elif is_url(name) and paths.ARCHIVE_MEMBERS.match(name):
        with open_single(name) as (_, file):
            yield file
    elif is_url(name):
        system, path = open_file_system(name)
        with paths.hiding_credentials(name), system.open(path, "rb") as remote:
            yield buffered_reader(ShownName(name), remote)
    else:
        with open(name, "rb") as file:
            yield file if is_regular_file(file) else buffered_reader(name, file)


@contextmanager
def _member_openers(source: PathOrFile) -> Iterator[Openers]:
    """Open a source, and give a function that opens each of its members, by name.

    An archive has a member for each file that is not hidden. Any other file is its own only member.
    The names are `ShownName`s, so no reader's message can give a URL's credentials away.
    """
    name = paths.name_of(source)
    pattern = None
    with ExitStack() as stack:
        if not isinstance(source, str | os.PathLike):
            file = stack.enter_context(reading_open_file(ShownName(name), source))
        else:
            if is_url(name) and (chain := paths.ARCHIVE_MEMBERS.match(name)):
                pattern, name = chain[1].removeprefix("./"), os.path.expanduser(chain[2])
            file = stack.enter_context(_open_raw(name))
        location = name
        name = ShownName(location)
        size = "a stream"
        if is_regular_file(file):
            mark_in_use(file)
            size = f"{os.fstat(file.fileno()).st_size:,} bytes"
        codec = find_codec(name, file.peek(PEEK))
        log_info("reading %s (%s, %s)", name, size, codec or "uncompressed")
        if codec not in (None, "zip"):
            file = stack.enter_context(_decompressed(name, file))
        head = file.peek(PEEK)
        if find_codec("", head) == "zip":
            kind, open_archive = "zip", archives.open_zip
        elif archives.is_tar(head):
            kind, open_archive = "tar", archives.open_tar
        elif pattern is None:
            yield {name: lambda: file}
            return
        else:
            raise ValueError(f"{name} is no zip or tar archive")
        # Picking from a large zip on the web takes only the ranges that are needed.
        is_ranged = pattern is not None and kind == "zip" and file.seekable()
        content = file if is_ranged else stack.enter_context(seekable(file))
        members = stack.enter_context(open_archive(name, content))
        yield {
            ShownName(f"{kind}://{member}::{location}"): partial(
                _open_member, name, members[member]
            )
            for member in _pick_members(name, list(members), pattern)
        }


def _pick_members(name: str, members: list[str], pattern: str | None) -> list[str]:
    """Return the visible members or, in sorted order, those of a name, folder or glob."""
    visible = [member for member in members if not is_hidden(member)]
    if pattern is None:
        return visible
    if pattern in members:
        return [pattern]
    from fsspec.utils import glob_translate

    glob = re.compile(glob_translate(pattern))
    folder = f"{pattern.rstrip('/')}/".lstrip("/")
    if picked := [m for m in visible if glob.match(m) or m.startswith(folder)]:
        return sorted(picked)
    raise FileNotFoundError(f"{pattern!r} matches no file in {name}")


def _open_member(name: str, open_member: Callable[[], IO[bytes]]) -> io.BufferedReader:
    """Open a member of the archive `name`, which may be compressed by itself."""
    with report_damage(name):
        file = buffered_reader(name, open_member())
    return _decompressed(name, file)


def _decompressed(name: str, file: io.BufferedReader) -> io.BufferedReader:
    """Return a reader of what a compressed file holds, or the file itself if it is plain."""
    for _ in range(MAX_CODECS):
        if (codec := find_codec("", file.peek(PEEK))) in (None, "zip"):
            break
        file = buffered_reader(name, open_decompressed(name, file, str(codec)))
    return file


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


def open_file_system(url: str) -> tuple[Any, str]:
    """Return fsspec's file system and inner path for a URL. A damaged archive is a `ValueError`."""
    import lzma
    import tarfile
    import zipfile
    import zlib

    try:
        return paths.file_system(url)
    except (EOFError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{ShownName(url)} is damaged or cut short: {error}") from error
