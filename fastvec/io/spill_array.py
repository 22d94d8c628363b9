"""An array that is written piece by piece, and moves to disk when it grows large."""

import mmap
from contextlib import suppress
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from fastvec.core.resources import installed_memory
from fastvec.io.files import explain_full_temporary_folder

SMALL = 1 << 20  # bytes


class SpillArray:
    """Its temporary file has no name, so none is left behind however the process ends."""

    def __init__(self, dtype: DTypeLike, max_memory: int) -> None:
        self.dtype, self.max_memory, self.size = np.dtype(dtype), max_memory, 0
        self._memory = np.empty(0, self.dtype)
        self._file: IO[bytes] | None = None

    def __enter__(self) -> "SpillArray":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._file:
            with suppress(OSError):  # from a write that has failed already
                self._file.close()

    def append(self, piece: np.ndarray) -> None:
        start, self.size = self.size, self.size + len(piece)
        n_bytes = self.size * self.dtype.itemsize
        if self._file or n_bytes > self.max_memory:
            self._write(self._memory[:start], piece)
            self._memory = np.empty(0, self.dtype)
            return
        if self.size > len(self._memory):
            # Pages cost nothing until they are written, so a large array never has to move.
            room = 2 * n_bytes if n_bytes < SMALL else min(self.max_memory, installed_memory())
            old, self._memory = self._memory, np.empty(room // self.dtype.itemsize, self.dtype)
            self._memory[:start] = old[:start]
        self._memory[start : self.size] = piece

    def array(self) -> np.ndarray:
        """Return all that was appended so far. It is writable, and outlives the spool."""
        if self._file is None:
            # Not a slice, which SciPy would copy for being small beside its base.
            return np.frombuffer(self._memory.data, self.dtype, self.size)
        return np.frombuffer(mmap.mmap(self._file.fileno(), 0), self.dtype)

    def _write(self, *pieces: np.ndarray) -> None:
        import tempfile

        with explain_full_temporary_folder():
            self._file = self._file or tempfile.TemporaryFile(prefix="fastvec-")  # noqa: SIM115
            for piece in pieces:
                self._file.write(piece.data)
            self._file.flush()
