"""Cuts large text files between lines, so that several workers can read one."""

import os
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from fastvec.io.files import is_regular_file, open_members
from fastvec.text.sources.reading import (
    BLOCK_BYTES,
    Block,
    FileName,
    cut_blocks,
    is_utf8,
    read_source,
)

MIN_SPAN = 1 << 24  # bytes; each span has a vocabulary to merge
MAX_SPAN = 1 << 28


class Span(NamedTuple):
    """Whole lines of a UTF-8 file."""

    name: str
    start: int
    stop: int

    def blocks(self) -> Iterator[Block]:
        with open(self.name, "rb") as file:
            file.seek(self.start)
            pieces = iter(lambda: file.read(min(BLOCK_BYTES, self.stop - file.tell())), b"")
            yield from cut_blocks(self.name, pieces, self.start)


def cut_files(names: list[str], encoding: str, n_readers: int) -> list[Span | FileName]:
    """Return the files in order, with the large ones that can be entered anywhere in spans."""
    sizes = [os.path.getsize(name) if os.path.isfile(name) else 0 for name in names]
    longest = min(max(sum(sizes) // n_readers + 1, MIN_SPAN), MAX_SPAN)
    parts: list[Span | FileName] = []
    for name, size in zip(names, sizes, strict=True):
        if size > longest and _is_plain(name, encoding):
            edges = _line_starts(name, size, -(-size // longest))
            parts += [Span(name, *pair) for pair in pairwise(edges)]
        else:
            parts.append(FileName(name))
    return parts


def _is_plain(name: str, encoding: str) -> bool:
    next(read_source(FileName(name), None, encoding, blocks=True), None)  # refuses what is not text
    return is_utf8(encoding) and all(is_regular_file(file) for _, file in open_members(name))


def _line_starts(name: str, size: int, n_spans: int) -> list[int]:
    """A very long line is passed over, and makes its span longer."""
    starts = {0, size}
    with open(name, "rb") as file:
        for i in range(1, n_spans):
            file.seek(size * i // n_spans)
            if file.readline(BLOCK_BYTES).endswith(b"\n"):
                starts.add(file.tell())
    return sorted(starts)
