"""Opening outputs: files that are replaced atomically, URLs and streams."""

import fcntl
import io
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from fastvec.io import paths
from fastvec.io.atomic_write import may_write, write_and_rename
from fastvec.io.compression import PACKERS, compressing
from fastvec.io.files import UNWRITABLE_SUFFIXES, explain_full_temporary_folder
from fastvec.io.paths import PathLike, is_url

READ_ONLY_URLS = *paths.WEB_URLS, "zip://", "tar://"
FOLDED_URL = re.compile(r"[a-z][a-z0-9]+:/(?!/)")  # pathlib turns s3://bucket into s3:/bucket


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
        with explain_full_temporary_folder(), open(copy.name, "wb") as file:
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
