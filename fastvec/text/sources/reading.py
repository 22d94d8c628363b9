"""Reads any source once, as blocks of UTF-8 or as lines."""

import codecs
import glob
import io
import itertools
import os
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import SETS, as_list
from fastvec.core.patterns import lazy_pattern
from fastvec.io.files import (
    PathLike,
    is_hidden,
    is_regular_file,
    open_file_system,
    open_members,
    uncompressed_suffix,
)
from fastvec.io.formats.key_encoding import check_encoding, is_utf8
from fastvec.io.paths import hiding_credentials, is_opened_whole, is_url
from fastvec.io.tables.recognition import (
    ARROW_SIGNATURE,
    TABLE_SUFFIXES,
    ColumnKey,
    check_is_no_document,
    is_missing,
    is_table,
)
from fastvec.text.sources.columns import (
    check_is_no_chunk_of_texts,
    check_one_text_column,
    unwrap_single_column,
)
from fastvec.text.sources.fields import (
    FIELD_ADVICE,
    Field,
    make_field,
    read_field,
    read_record_field,
)

Source = PathLike | Iterable[Any]

BLOCK_BYTES = 1 << 20
PROBE_BYTES = 256  # These many before the end of a block usually hold a place to cut.
MAX_TOKEN_BYTES = 1 << 24  # without ASCII white space
# Spark, Dask and Hadoop put these files beside the parts of a table.
MARKER_FILE = lazy_pattern(r"(^|/)_(metadata|common_metadata|SUCCESS|(committed|started)_\d+)$")


class FileName(NamedTuple):
    """A file's name or URL as a path object. `pathlib.Path` would merge the slashes of a URL."""

    name: str

    def __fspath__(self) -> str:
        return self.name


class Block(NamedTuple):
    """Part of the text file `name` as UTF-8, cut between two words. It starts at byte `offset`."""

    data: Any  # `bytes`, except in a block that was an `UnreadBlock`
    name: str
    offset: int


class _Descriptor:
    """A copy of a file's descriptor, which stays open as long as a block refers to it."""

    def __init__(self, file: io.BufferedReader) -> None:
        self.file_size = os.fstat(file.fileno()).st_size
        self.number = os.dup(file.fileno())
        weakref.finalize(self, os.close, self.number)


class UnreadBlock(NamedTuple):
    """The place of a `Block` in a file on disk, so that the thread that encodes it can read it."""

    descriptor: _Descriptor
    name: str
    offset: int
    size: int

    def read(self, buffer: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Return the block's bytes, as the start of a `block_buffer` that can be used again."""
        data = buffer[: self.size]
        n_read = 0
        while n_read < self.size:
            n_new = os.preadv(self.descriptor.number, [data[n_read:].data], self.offset + n_read)
            if not n_new:
                raise ValueError(f"{self.name} became shorter while it was being read")
            n_read += n_new
        return data


def block_buffer() -> NDArray[np.uint8]:
    """Return room for any `UnreadBlock`. Its pages cost nothing until they are written."""
    return np.empty(BLOCK_BYTES, np.uint8)


def read_source(
    source: Source, field: Field | ColumnKey | None, encoding: str, blocks: bool
) -> Iterator[Any]:
    """Return an item for each line or row of a source: a string, tokens, or a missing value.

    With `blocks`, text files come as `Block`s and `UnreadBlock`s in place of lines. `field` picks
    from tables.
    """
    check_encoding(encoding)
    field = field if isinstance(field, Field) else make_field(field)
    if isinstance(source, str | os.PathLike):
        return _read_files([source], field, encoding, blocks)
    if field is None:
        source = unwrap_single_column(source)
        check_one_text_column(source)
    if is_table(source) or (field is not None and is_open_file(source)):
        return read_field(source, field, encoding)
    if isinstance(source, SETS):
        source = as_list(source)
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise TypeError(f"expected a path, or an iterable of lines; got {type(source).__name__}")
    if isinstance(source, list | tuple) and source and all(map(_is_name_of_file, source)):
        raise ValueError(
            f"strings in a list are lines of text, but these name files, such as {source[0]!r}; "
            "to read the files, pass a list of pathlib.Path"
        )
    first, items = peek(source)
    if isinstance(first, os.PathLike):
        return _read_files(itertools.filterfalse(is_missing, items), field, encoding, blocks)
    if is_table(first):  # The source gives a table in chunks.
        return itertools.chain.from_iterable(read_field(chunk, field) for chunk in items)
    if field is not None:
        return read_record_field(items, field)
    check_is_no_chunk_of_texts(first)
    return items


def is_open_file(source: object) -> bool:
    """Return whether a source is a file. pandas's readers of chunks have a `read` too."""
    return hasattr(source, "read") and hasattr(source, "readline")


def peek(source: Iterable[Any]) -> tuple[object, Iterator[Any]]:
    """Return the first item that is not missing (or None), and an iterator over all items."""
    items = iter(source)
    head = []
    for item in items:
        head.append(item)
        if not is_missing(item):
            return item, itertools.chain(head, items)
    return None, iter(head)


def decoding_error(name: str, error: UnicodeError, offset: int | None = None) -> ValueError:
    """Return an error that explains `error`, whose bytes start at `offset` in the file `name`."""
    detail = str(error)
    if isinstance(error, UnicodeDecodeError):
        near = error.object[max(0, error.start - 20) : error.start + 20]
        where = "" if offset is None else f" at byte {offset + error.start:,}"
        detail = f"invalid {error.encoding}{where}, near {near!r}"
    return ValueError(
        f"cannot decode {name}: {detail}; pass its encoding, such as encoding='latin-1', "
        "'gb18030' or 'utf-16'"
    )


def find_files(pattern: PathLike) -> list[str]:
    """Return the files that a name, folder, glob or URL stands for, in sorted order."""
    name = os.path.expanduser(pattern)
    if is_url(name):
        with hiding_credentials(name):
            return _find_remote_files(name)
    files = []
    for path in [name] if os.path.exists(name) else sorted(glob.glob(name, recursive=True)):
        if os.path.isdir(path):
            inside = glob.glob(os.path.join(glob.escape(path), "**"), recursive=True)
            files += sorted(filter(os.path.isfile, inside))
        else:
            files.append(path)
    if files != [name]:
        files = list(itertools.filterfalse(MARKER_FILE.search, files))
    if not files:
        hint = "; to pass text itself, put it in a list" if " " in name else ""
        problem = "holds no files" if os.path.isdir(name) else "matches no file"
        raise FileNotFoundError(f"{name!r:.200} {problem}{hint}")
    return list(dict.fromkeys(files))


def _find_remote_files(url: str) -> list[str]:
    """Return the URLs of the files that a URL stands for, which may be a folder or a glob."""
    if is_opened_whole(url):
        return [url]
    system, path = open_file_system(url)
    if system.isfile(path):
        return [url]
    if system.isdir(path):
        paths = [p for p in system.find(path) if not is_hidden(p[len(path) :])]
    else:
        paths = [p for p in system.glob(path) if system.isfile(p)]
    paths = list(itertools.filterfalse(MARKER_FILE.search, paths))
    if not paths:
        raise FileNotFoundError(f"{url!r} matches no file")
    chained = "".join(url.partition("::")[1:])  # as in zip://*.txt::s3://bucket/texts.zip
    return [system.unstrip_protocol(p) + chained for p in sorted(paths)]


def _is_name_of_file(item: object) -> bool:
    return isinstance(item, str) and os.path.isfile(item)


def _read_files(
    patterns: Iterable[PathLike], field: Field | None, encoding: str, blocks: bool
) -> Iterator[Any]:
    """Yield what `read_source` describes, from every file and archive member that is named."""
    paths = [path for pattern in patterns for path in find_files(pattern)]
    for name, file in itertools.chain.from_iterable(map(open_members, paths)):
        start = file.peek(16)
        check_is_no_document(name, start)
        try:
            if field is not None:
                yield from read_field(file, field, encoding, name)
            elif holds_table(name, start):
                raise ValueError(
                    f"{name} holds a table: {FIELD_ADVICE}. To read its lines as they are, pass "
                    "an open file"
                )
            elif blocks and is_utf8(encoding) and is_regular_file(file):
                yield from _plan_blocks(name, file)
            else:
                yield from read_text_file(name, file, encoding, blocks)
        except UnicodeError as error:
            raise decoding_error(name, error) from None


def holds_table(name: str, start: bytes) -> bool:
    """Return whether a file is a table, by its name and its first bytes."""
    suffix = uncompressed_suffix(name.partition("::")[0])
    return suffix in TABLE_SUFFIXES or bool(ARROW_SIGNATURE.match(start))


def read_text_file(
    name: str, file: io.BufferedReader, encoding: str, blocks: bool
) -> Iterator[Block | str]:
    """Yield an open file of plain text as blocks of UTF-8, or as decoded lines."""
    utf8 = is_utf8(encoding)
    if utf8:
        _check_is_text(name, file)
    if utf8 and blocks:
        yield from cut_blocks(name, iter(lambda: file.read(BLOCK_BYTES), b""))
        return
    with io.TextIOWrapper(file, "utf-8-sig" if utf8 else encoding) as text:
        if blocks:
            yield from cut_blocks(name, iter(lambda: text.read(BLOCK_BYTES).encode(), b""))
        else:
            yield from (line.removesuffix("\n") for line in text)


def _check_is_text(name: str, file: io.BufferedReader) -> None:
    head = file.peek(512)[:512]
    if head.count(0) > len(head) / 5:
        raise ValueError(
            f"{name} is not UTF-8 text: it is full of zero bytes. Pass encoding='utf-16' if it is "
            "that, unpack it if it is a tar archive, or use fv.load if fastvec saved it"
        )


def _plan_blocks(name: str, file: io.BufferedReader) -> Iterator[Block | UnreadBlock]:
    """Yield the blocks of a UTF-8 file on disk, having read little more than where they end.

    The end of the file, and all that follows a block without a place to cut, go to `cut_blocks`.
    """
    _check_is_text(name, file)
    offset = file.tell()
    size = os.fstat(file.fileno()).st_size
    descriptor = None
    while offset + BLOCK_BYTES < size:
        for n_probed in min(PROBE_BYTES, BLOCK_BYTES), BLOCK_BYTES:
            n_skipped = BLOCK_BYTES - n_probed
            if cut := 1 + _last_separator(os.pread(file.fileno(), n_probed, offset + n_skipped)):
                break
        else:
            break
        descriptor = descriptor or _Descriptor(file)
        yield UnreadBlock(descriptor, name, offset, n_skipped + cut)
        offset += n_skipped + cut
    if descriptor:
        file.seek(offset)
    yield from cut_blocks(name, iter(lambda: file.read(BLOCK_BYTES), b""), offset)


def cut_blocks(name: str, pieces: Iterator[bytes], offset: int = 0) -> Iterator[Block]:
    """Regroup a file's bytes, from `offset` on, into blocks that end between words.

    No block ends between a CR and its LF. If the last line has no end, it gets one.
    """
    rest = b""
    is_in_line = False
    for piece in pieces:
        cut = 1 + _last_separator(piece)
        if cut:
            yield Block(rest + memoryview(piece)[:cut], name, offset)
            offset += len(rest) + cut
            rest = b""
        rest += piece[cut:]
        if len(rest) > MAX_TOKEN_BYTES:
            raise ValueError(
                f"{name} has over 16 MiB without a space or line end at byte {offset:,}"
            )
        is_in_line = not piece.endswith((b"\n", b"\r"))
    is_only_bom = offset == 0 and rest == codecs.BOM_UTF8
    yield Block(rest + b"\n" if is_in_line and not is_only_bom else rest, name, offset)


def _last_separator(piece: bytes) -> int:
    """Return the position of the last space, or else of the last tab or line end, or else -1.

    A CR at the very end does not count, since the next piece may start with its LF.
    """
    if b" " in piece:
        return piece.rfind(b" ")
    return max(piece.rfind(b"\n"), piece.rfind(b"\t"), piece.rfind(b"\r", 0, -1))
