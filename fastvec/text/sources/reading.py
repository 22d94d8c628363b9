"""Reads any source once, as blocks of UTF-8 or as lines."""

import codecs
import glob
import io
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from fastvec.core.keys import SETS, as_list
from fastvec.io.files import (
    PathLike,
    is_hidden,
    open_file_system,
    open_members,
    uncompressed_suffix,
)
from fastvec.io.paths import is_url
from fastvec.text.sources.columns import check_one_text_column, unwrap_single_column
from fastvec.text.sources.records import file_field, record_field, table_field

Source = PathLike | Iterable[Any]

BLOCK_BYTES = 1 << 20
MAX_RUN = 1 << 24  # bytes without ASCII white space
RECORD_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")


class FileName(NamedTuple):
    """A file's name or URL as a path object. `pathlib` would fold the slashes of a URL."""

    name: str

    def __fspath__(self) -> str:
        return self.name


class Block(NamedTuple):
    """Part of a text file, cut between two words."""

    data: bytes
    name: str
    offset: int


def read_source(source: Source, field: str | None, encoding: str, blocks: bool) -> Iterator[Any]:
    """Yield lines: strings, or sequences of tokens. With `blocks`, text files come as `Block`s."""
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f"encoding must name a text encoding; got {encoding!r}") from None
    if isinstance(source, str | os.PathLike):
        return _read_files([source], field, encoding, blocks)
    if field is None:
        source = unwrap_single_column(source)
        check_one_text_column(source)
    if hasattr(source, "columns"):
        return iter(table_field(source, field))
    if isinstance(source, SETS):
        source = as_list(source)
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise TypeError(f"expected a path, or an iterable of lines; got {type(source).__name__}")
    if isinstance(source, list | tuple) and source and all(map(_names_file, source)):
        raise ValueError(
            f"strings in a list are lines of text, but these name files, such as {source[0]!r}; "
            "to read the files, pass a list of pathlib.Path"
        )
    items = iter(source.dropna() if hasattr(source, "dropna") else source)
    first = list(itertools.islice(items, 1))
    lines = itertools.chain(first, items)
    if first and isinstance(first[0], os.PathLike):
        return _read_files(lines, field, encoding, blocks)
    return lines if field is None else record_field("the source", lines, field)


def is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def undecodable(name: str, error: UnicodeError, offset: int | None = None) -> ValueError:
    """Explain a decoding error. `offset` is where in the file its bytes begin, if that is known."""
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
        return _find_remote(name)
    files = []
    for path in [name] if os.path.exists(name) else sorted(glob.glob(name, recursive=True)):
        if os.path.isdir(path):
            inside = glob.glob(os.path.join(glob.escape(path), "**"), recursive=True)
            files += sorted(filter(os.path.isfile, inside))
        else:
            files.append(path)
    if not files:
        hint = "; to pass text itself, put it in a list" if " " in name else ""
        problem = "holds no files" if os.path.isdir(name) else "matches no file"
        raise FileNotFoundError(f"{name!r:.200} {problem}{hint}")
    return list(dict.fromkeys(files))


def _find_remote(url: str) -> list[str]:
    if url.startswith(("http://", "https://")):
        return [url]
    system, path = open_file_system(url)
    if system.isfile(path):
        return [url]
    if system.isdir(path):
        paths = [p for p in system.find(path) if not is_hidden(p[len(path) :])]
    else:
        paths = [p for p in system.glob(path) if system.isfile(p)]
    if not paths:
        raise FileNotFoundError(f"{url!r} matches no file")
    chained = "".join(url.partition("::")[1:])
    return [system.unstrip_protocol(p) + chained for p in sorted(paths)]


def _names_file(item: object) -> bool:
    return isinstance(item, str) and os.path.isfile(item)


def _read_files(
    patterns: Iterable[PathLike], field: str | None, encoding: str, blocks: bool
) -> Iterator[Any]:
    paths = [path for pattern in patterns for path in find_files(pattern)]
    for name, file in itertools.chain.from_iterable(map(open_members, paths)):
        try:
            if field is not None:
                yield from file_field(name, file, field, encoding)
            elif uncompressed_suffix(name.partition("::")[0]) in RECORD_SUFFIXES:
                raise ValueError(
                    f"{name} holds records: pass field= to name the one with the text "
                    "(or an open file, to read its lines as they are)"
                )
            else:
                yield from _read_text(name, file, encoding, blocks)
        except UnicodeError as error:
            raise undecodable(name, error) from None


def _read_text(name: str, file: io.BufferedReader, encoding: str, blocks: bool) -> Iterator[Any]:
    utf8 = is_utf8(encoding)
    head = file.peek(512)[:512]
    if utf8 and head.count(0) > len(head) / 5:
        raise ValueError(
            f"{name} is not UTF-8 text: it is full of zero bytes. Pass encoding='utf-16' if it is "
            "that, unpack it if it is a tar archive, or use fv.load if fastvec saved it"
        )
    if utf8 and blocks:
        yield from cut_blocks(name, iter(lambda: file.read(BLOCK_BYTES), b""))
        return
    with io.TextIOWrapper(file, "utf-8-sig" if utf8 else encoding) as text:
        if blocks:
            yield from cut_blocks(name, iter(lambda: text.read(BLOCK_BYTES).encode(), b""))
        else:
            yield from (line.removesuffix("\n") for line in text)


def cut_blocks(name: str, pieces: Iterator[bytes], offset: int = 0) -> Iterator[Block]:
    """Join and cut a file's bytes, from `offset` on, so that each block ends between words."""
    rest = b""
    for piece in pieces:
        cut = 1 + (piece.rfind(b" ") if b" " in piece else max(map(piece.rfind, b"\n\r\t")))
        if cut:
            yield Block(rest + memoryview(piece)[:cut], name, offset)
            offset, rest = offset + len(rest) + cut, b""
        rest += piece[cut:]
        if len(rest) > MAX_RUN:
            raise ValueError(
                f"{name} has over 16 MiB without a space or line end at byte {offset:,}"
            )
    yield Block(rest + b"\n", name, offset)
