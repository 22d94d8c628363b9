"""An array that is written piece by piece, and moves to disk when it grows large."""

import mmap
from typing import IO

import numpy as np
from numpy.typing import DTypeLike


class Spool:
    """Its temporary file has no name, so none is left behind however the process ends."""

    def __init__(self, dtype: DTypeLike, max_memory: int) -> None:
        self.dtype, self.max_memory, self.size = np.dtype(dtype), max_memory, 0
        self._pieces: list[np.ndarray] = []
        self._file: IO[bytes] | None = None

    def __enter__(self) -> "Spool":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._file:
            self._file.close()

    def append(self, piece: np.ndarray) -> None:
        self.size += len(piece)
        if self._file is None and self.size * self.dtype.itemsize <= self.max_memory:
            self._pieces.append(piece.copy())  # a view would pin all of its base
            return
        import tempfile

        self._file = self._file or tempfile.TemporaryFile(prefix="fastvec-")  # noqa: SIM115
        try:
            for waiting in [*self._pieces, piece]:
                self._file.write(waiting.data)
            self._file.flush()
        except OSError as error:
            advice = f"cannot spill to {tempfile.gettempdir()}; set TMPDIR to a folder with room"
            raise OSError(error.errno, f"{error.strerror}: {advice}") from error
        self._pieces.clear()

    def array(self) -> np.ndarray:
        """Return all that was appended so far. It is writable, and outlives the spool."""
        if self._file is None:
            return np.concatenate([np.empty(0, self.dtype), *self._pieces])
        return np.frombuffer(mmap.mmap(self._file.fileno(), 0), self.dtype)
