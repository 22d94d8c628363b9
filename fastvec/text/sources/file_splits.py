"""Cuts large text files between lines, so that several workers can read one."""

import os
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from fastvec.core.memory import ceil_div
from fastvec.io.files import is_regular_file, open_members
from fastvec.text.sources.reading import (
    BLOCK_BYTES,
    Block,
    FileName,
    cut_blocks,
    is_utf8,
    read_source,
)

MIN_SPLIT_BYTES = 1 << 24  # Splits are large, since each has a vocabulary to merge.
MAX_SPLIT_BYTES = 1 << 28


class FileSplit(NamedTuple):
    """The bytes from `start` up to `stop` of a UTF-8 file, which are whole lines."""

    name: str
    start: int
    stop: int

    def read_blocks(self) -> Iterator[Block]:
        with open(self.name, "rb") as file:
            file.seek(self.start)
            pieces = iter(lambda: file.read(min(BLOCK_BYTES, self.stop - file.tell())), b"")
            yield from cut_blocks(self.name, pieces, self.start)


def split_files(names: list[str], encoding: str, n_readers: int) -> list[FileSplit | FileName]:
    """Return the files in order, with each large uncompressed one replaced by its splits."""
    sizes = [os.path.getsize(name) if os.path.isfile(name) else 0 for name in names]
    split_bytes = min(max(sum(sizes) // n_readers + 1, MIN_SPLIT_BYTES), MAX_SPLIT_BYTES)
    parts: list[FileSplit | FileName] = []
    for name, size in zip(names, sizes, strict=True):
        if size > split_bytes and _can_split(name, encoding):
            bounds = _find_split_bounds(name, size, ceil_div(size, split_bytes))
            parts += [FileSplit(name, start, stop) for start, stop in pairwise(bounds)]
        else:
            parts.append(FileName(name))
    return parts


def _can_split(name: str, encoding: str) -> bool:
    """Return whether a file is uncompressed UTF-8, which can be read from any line on."""
    # Reading the first block raises the usual error for a file that holds no plain text.
    next(read_source(FileName(name), None, encoding, blocks=True), None)
    return is_utf8(encoding) and all(is_regular_file(file) for _, file in open_members(name))


def _find_split_bounds(name: str, size: int, n_splits: int) -> list[int]:
    """Return 0, the start of the next line after each of `n_splits` equal shares, and `size`.

    A share that ends inside a very long line gets no bound, and so makes its split longer.
    """
    bounds = {0, size}
    with open(name, "rb") as file:
        for i in range(1, n_splits):
            file.seek(size * i // n_splits)
            if file.readline(BLOCK_BYTES).endswith(b"\n"):
                bounds.add(file.tell())
    return sorted(bounds)
