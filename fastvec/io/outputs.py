"""Opening outputs: files that are replaced atomically, URLs and streams."""

import fcntl
import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from fastvec.core.logging import log_info
from fastvec.core.patterns import lazy_pattern
from fastvec.io import paths
from fastvec.io.atomic_write import may_write, write_and_rename
from fastvec.io.compression import COMPRESSOR_MODULES, open_compressed
from fastvec.io.files import UNWRITABLE_SUFFIXES, explain_full_temporary_folder
from fastvec.io.paths import PathLike, PathOrFile, is_url
from fastvec.io.streams import is_text_file, writing_open_file

READ_ONLY_URLS = *paths.WEB_URLS, "zip://", "tar://"
COLLAPSED_URL = lazy_pattern(r"[a-z][a-z0-9]+:/(?!/)")  # pathlib turns s3://bucket into s3:/bucket


@contextmanager
def atomic_output(path: PathOrFile, is_text: bool = False) -> Iterator[IO[bytes]]:
    """Give a file to write to. A path or URL keeps its earlier content if the block fails.

    `-`, /dev/stdout, /dev/fd/N, pipes and devices are written as streams. A name that ends in
    .gz, .bz2 or .xz is compressed. An open file is written as it is, and stays open; one in text
    mode is refused, unless the output `is_text` in UTF-8.
    """
    if not isinstance(path, str | os.PathLike):
        name = paths.name_of(path)
        if is_text_file(path) and not is_text:
            raise ValueError(f"cannot write this format to {name} in text mode; open it with 'wb'")
        with writing_open_file(name, path) as file:
            yield file
        return
    check_writable(path)
    name = paths.resolve(path)
    suffix = os.path.splitext(name)[1].lower()
    if is_url(name):
        destination = _write_and_upload(name)
    elif paths.is_stream(path):
        destination = _open_stream(path)
    else:
        destination = write_and_rename(name)
    with _add_name_to_errors(name), destination as file:
        if suffix in COMPRESSOR_MODULES:
            with open_compressed(file, suffix) as compressed:
                yield compressed
        else:
            yield file
        size = f"{file.tell():,} bytes" if file.seekable() else "a stream"
    codec = COMPRESSOR_MODULES.get(suffix, "uncompressed")
    log_info("wrote %s (%s, %s)", paths.without_credentials(name), size, codec)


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
        files = [
            stack.enter_context(atomic_output(paths.join(folder, file_name))) for file_name in names
        ]
        yield files
        for file in files:
            file.flush()  # A full disk must show before the first file is replaced.


def check_writable(path: PathLike) -> None:
    """Raise the error that saving to this path would raise, so that it comes before long work."""
    name = paths.resolve(path)
    if name.lower().endswith(UNWRITABLE_SUFFIXES):
        raise ValueError(f"cannot write {name}: to compress a file, end it in .gz, .bz2 or .xz")
    if is_url(name):
        system, inner = _writable_file_system(name)
        if system.isdir(inner):
            raise IsADirectoryError(f"cannot write {name}: it is a folder")
        return
    if (descriptor := paths.output_descriptor(path)) is not None:
        with _add_name_to_errors(name):
            if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
                raise PermissionError(f"cannot write {name}: it is open only for reading")
        return
    _refuse_collapsed_url(name)
    target = name if os.path.exists(name) else os.path.realpath(name)
    folder = os.path.dirname(target)
    if os.path.isdir(target):
        raise IsADirectoryError(f"cannot write {name}: it is a folder")
    if not os.path.exists(target) and not os.path.isdir(folder):
        raise FileNotFoundError(f"cannot write {name}: its folder does not exist on this machine")
    if not may_write(target if os.path.exists(target) else folder):
        raise PermissionError(f"cannot write {name}: permission denied")


def check_writable_folder(folder: PathLike, names: Sequence[str]) -> None:
    """Raise the error that saving files of these names in a folder, new or not, would raise."""
    name = paths.resolve(folder)
    if is_url(name):
        _writable_file_system(name)
        return
    _refuse_collapsed_url(name)
    nearest = os.path.realpath(name)  # the folder, or its nearest ancestor that exists
    while not os.path.exists(nearest):
        nearest = os.path.dirname(nearest)
    if paths.is_stream(folder) or not os.path.isdir(nearest):
        raise NotADirectoryError(f"cannot write {name}: this format needs a folder")
    if os.path.isdir(name):
        for file_name in names:
            check_writable(paths.join(folder, file_name))
    elif not may_write(nearest):
        raise PermissionError(f"cannot write {name}: permission denied")


def _refuse_collapsed_url(name: str) -> None:
    """Raise `ValueError` for a name such as `s3:/bucket`, unless a local folder is called `s3:`."""
    if COLLAPSED_URL.match(name) and not os.path.exists(name.partition("/")[0]):
        raise ValueError(f"cannot write {name}: pass a URL as a string, with both of its slashes")


def _writable_file_system(url: str) -> tuple[Any, str]:
    """Return fsspec's file system and inner path for a URL, unless its protocol is read-only."""
    if any(part.startswith(READ_ONLY_URLS) for part in url.split("::")):
        raise ValueError(f"cannot write {url}: URLs of this kind can only be read")
    return paths.file_system(url)


@contextmanager
def _write_and_upload(url: str) -> Iterator[IO[bytes]]:
    """Give a temporary file, which is uploaded to `url` if the `with` block ends with no error.

    Writing to the URL itself would not do, as fsspec publishes whatever a file holds when it
    closes.
    """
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
def _open_stream(path: PathLike) -> Iterator[IO[bytes]]:
    """Give a file that writes straight to a descriptor, a pipe or a device."""
    descriptor = paths.output_descriptor(path)
    if descriptor is None:
        raw = _UnseekableFile(paths.resolve(path), "wb")
    else:
        for printed in filter(None, [sys.__stdout__, sys.__stderr__]):
            printed.flush()  # What the program has printed must come first.
        raw = _UnseekableFile(descriptor, "wb", closefd=False)
    with io.BufferedWriter(raw) as file:
        yield file


class _UnseekableFile(io.FileIO):
    """A file that denies being seekable, so that NumPy and zipfile write to it in order.

    A seek fails in a pipe, and has no effect on a file that the shell opened with `>>`.
    """

    def seekable(self) -> bool:
        return False

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


@contextmanager
def _add_name_to_errors(name: str) -> Iterator[None]:
    """Set `name` as the file name of any `OSError` that has none."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:  # A full disk's error names no file.
            error.filename = name
        raise
