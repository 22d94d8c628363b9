"""The bytes of an open file as one buffer, unpacked no further than a reader needs."""

import io
import mmap
import sys

import numpy as np

from fastvec.io.files import is_regular_file
from fastvec.io.spill_array import SpillArray

ALL = sys.maxsize
STEP = 1 << 22
MAX_MEMORY = 64 << 20
HUGE_PAGE = 1 << 21  # reading one byte may map this much around it


class FileBuffer:
    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self._spool = file, SpillArray(np.uint8, MAX_MEMORY)
        self.complete = is_regular_file(file) and bool(file.peek(1))
        self.data: np.ndarray = np.empty(0, np.uint8)
        if self.complete:
            self.data = np.frombuffer(
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8
            )

    def __enter__(self) -> "FileBuffer":
        return self

    def __exit__(self, *exception: object) -> None:
        self._spool.__exit__()

    def read(self, size: int = ALL) -> np.ndarray:
        """Make `data` hold at least `size` bytes, or all that there are, and return it."""
        if not self.complete and len(self.data) < size:
            while not self.complete and self._spool.size < size:
                piece = self._file.read(STEP)
                self._spool.append(np.frombuffer(piece, np.uint8))
                self.complete = len(piece) < STEP
            self.data = self._spool.array()
        return self.data

    def release(self, start: int, stop: int) -> None:
        """Stop holding a mapped range in this process's memory. It can still be read."""
        source = getattr(self.data.base, "obj", None)
        if isinstance(source, mmap.mmap):
            start -= start % HUGE_PAGE
            source.madvise(mmap.MADV_DONTNEED, start, stop + -stop % HUGE_PAGE - start)

    def head(self, size: int) -> bytes:
        return self.read(size)[:size].tobytes()
