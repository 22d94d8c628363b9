"""The bytes of an open file as one buffer, decompressed no further than a reader needs."""

import io
import mmap
import sys
from types import SimpleNamespace

import numpy as np

from fastvec.io.spill_array import SpillArray
from fastvec.io.streams import buffered_reader, is_regular_file

ALL = sys.maxsize
STEP = 1 << 22  # bytes that are read from a stream at a time
MAX_MEMORY = 64 << 20  # bytes of a stream, past which it goes to a temporary file
HUGE_PAGE = 1 << 21  # Reading one byte may map this much around it.


class FileBuffer:
    """The bytes of an open file as the array `data`, for use in a `with` block.

    A file on disk is mapped whole. A stream is read on demand by `read`, and `complete` says
    whether `data` has reached its end.
    """

    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file
        self._spill = SpillArray(np.uint8, MAX_MEMORY)
        self.complete = is_regular_file(file) and bool(file.peek(1))
        self.data: np.ndarray = np.empty(0, np.uint8)
        if self.complete:
            self.data = np.frombuffer(
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8
            )

    def __enter__(self) -> "FileBuffer":
        return self

    def __exit__(self, *exception: object) -> None:
        self._spill.__exit__()

    def read(self, size: int = ALL) -> np.ndarray:
        """Make `data` hold at least `size` bytes, or all that there are, and return it."""
        if not self.complete and len(self.data) < size:
            while not self.complete and self._spill.size < size:
                piece = self._file.read(STEP)
                self._spill.append(np.frombuffer(piece, np.uint8))
                self.complete = len(piece) < STEP
            self.data = self._spill.array()
        return self.data

    def reopen(self, name: str) -> io.BufferedReader:
        """Return the whole file as a stream, in place of this buffer."""
        if is_regular_file(self._file):
            return self._file
        start = io.BytesIO(self.data.tobytes())
        source = SimpleNamespace(read=lambda size: start.read(size) or self._file.read(size))
        return buffered_reader(name, source, close_source=False)

    def release(self, start: int, stop: int) -> None:
        """Let the system drop the pages of a mapped range of bytes. They can still be read."""
        source = getattr(self.data.base, "obj", None)
        if isinstance(source, mmap.mmap):
            start -= start % HUGE_PAGE
            source.madvise(mmap.MADV_DONTNEED, start, stop + -stop % HUGE_PAGE - start)

    def head(self, size: int) -> bytes:
        """Return the first `size` bytes, or all if there are fewer."""
        return self.read(size)[:size].tobytes()
