"""The CRC-32 checksums of a `.fv` file: one for its header, and one for each block of an array."""

import mmap
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.io.crc import crc32
from fastvec.core.threads import count_threads, map_threads

BLOCK_BYTES = 1 << 22  # part of the file format
MAX_CHECKSUM_THREADS = 8  # enough to outrun a disk, or the memory


class Checksums(NamedTuple):
    """The range of bytes that each array takes in a file, and the checksums of their blocks."""

    ranges: dict[str, tuple[int, int]]  # (start, stop), by the array's name
    values: NDArray[np.uint32]  # one for each block, in the order of `ranges`

    def verify(self, data: bytes | mmap.mmap) -> None:
        """Raise `ValueError` at the first block of the file that does not match its checksum."""
        blocks = [
            (name, start, stop)
            for name, byte_range in self.ranges.items()
            for start, stop in block_ranges(*byte_range)
        ]
        if len(blocks) != len(self.values):
            raise ValueError("the file is damaged: its checksums do not fit its arrays")
        view = memoryview(data)
        with with_checksums((view[start:stop] for _, start, stop in blocks), len(data)) as results:
            for number, (_, checksum) in enumerate(results):
                if checksum != self.values[number]:
                    name, start, stop = blocks[number]
                    raise ValueError(
                        f"the file is damaged: bytes {start:,} to {stop:,}, in the array {name}, "
                        "do not match their checksum"
                    )


class MappedFile(mmap.mmap):
    """A memory-mapped `.fv` file. `unverified` has its checksums until they have been compared."""

    unverified: Checksums | None = None


def block_ranges(start: int, stop: int) -> list[tuple[int, int]]:
    """Return the `(start, stop)` of each checksummed block in an array's range of bytes."""
    return [(first, min(first + BLOCK_BYTES, stop)) for first in range(start, stop, BLOCK_BYTES)]


def with_checksums(
    blocks: Iterable[memoryview], n_bytes: int
) -> AbstractContextManager[Iterator[tuple[memoryview, int]]]:
    """Give each block with its checksum, in order, for use in a `with` statement.

    Other threads compute the checksums of later blocks while the caller writes an earlier one.
    """
    n_threads = 1 if n_bytes <= BLOCK_BYTES else min(count_threads(-1), MAX_CHECKSUM_THREADS)
    return map_threads(lambda _, block: (block, crc32(block)), blocks, range(n_threads))


def verify_mapped(value: Any) -> None:
    """Verify the mapped files that an array, or dictionaries of arrays, are views of.

    This is for work that reads a whole file anyway. Each file is verified only once.
    """
    if isinstance(value, dict):
        for item in value.values():
            verify_mapped(item)
    elif isinstance(value, np.ndarray):
        verify_mapped(value.base)
    elif isinstance(value, memoryview):
        verify_mapped(value.obj)
    elif isinstance(value, MappedFile) and (checksums := value.unverified):
        checksums.verify(value)
        value.unverified = None
