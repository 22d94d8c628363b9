"""An array that is written piece by piece, and moves to disk when it grows large."""

import mmap
from contextlib import suppress
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from fastvec.core.resources import installed_memory
from fastvec.io.files import explain_full_temporary_folder

DOUBLING_BYTES = 1 << 20  # Up to this size the buffer doubles. Past it, all the budget is reserved.


class SpillArray:
    """A growing 1-D array that moves to a temporary file once it exceeds `max_memory` bytes.

    Use it in a `with` block. The file has no name, so nothing is left however the process ends.
    """

    def __init__(self, dtype: DTypeLike, max_memory: int) -> None:
        self.dtype = np.dtype(dtype)
        self.max_memory = max_memory
        self.size = 0  # elements
        self._memory = np.empty(0, self.dtype)
        self._file: IO[bytes] | None = None

    def __enter__(self) -> "SpillArray":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._file:
            with suppress(OSError):  # Closing repeats the error of a failed write.
                self._file.close()

    def append(self, piece: np.ndarray) -> None:
        """Add the values of a contiguous 1-D array of the same type at the end."""
        start = self.size
        self.size += len(piece)
        n_bytes = self.size * self.dtype.itemsize
        if self._file or n_bytes > self.max_memory:
            self._append_to_file(self._memory[:start], piece)
            self._memory = np.empty(0, self.dtype)
            return
        if self.size > len(self._memory):
            # Pages cost nothing until they are written, so a large array never has to move.
            capacity = (
                2 * n_bytes
                if n_bytes < DOUBLING_BYTES
                else min(self.max_memory, installed_memory())
            )
            old = self._memory
            self._memory = np.empty(capacity // self.dtype.itemsize, self.dtype)
            self._memory[:start] = old[:start]
        self._memory[start : self.size] = piece

    def array(self) -> np.ndarray:
        """Return a writable view of all that was appended, which stays valid after the block."""
        if self._file is None:
            # SciPy would copy a slice of `_memory`, for being much smaller than its base.
            return np.frombuffer(self._memory.data, self.dtype, self.size)
        return np.frombuffer(mmap.mmap(self._file.fileno(), 0), self.dtype)

    def _append_to_file(self, *pieces: np.ndarray) -> None:
        """Write arrays at the end of the temporary file, which the first call creates."""
        import tempfile

        with explain_full_temporary_folder():
            self._file = self._file or tempfile.TemporaryFile(prefix="fastvec-")  # noqa: SIM115
            for piece in pieces:
                self._file.write(piece.data)
            self._file.flush()
