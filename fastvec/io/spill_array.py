"""An array that is written piece by piece, and moves to disk when it grows large."""

import mmap
import os
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from functools import partial
from typing import IO, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from fastvec.core.resources import installed_memory
from fastvec.core.threads import map_threads, run_threads
from fastvec.io.files import explain_full_temporary_folder

Job = TypeVar("Job")
Result = TypeVar("Result")
Workspace = TypeVar("Workspace")
Write = Callable[[], object]

FEW_JOBS = 8  # The calling thread copies the pieces of so few jobs itself, while they run.
DOUBLING_BYTES = 1 << 20  # Up to this size the buffer doubles. Past it, all the budget is reserved.


class _SpillMap(mmap.mmap):
    """The shared mapping of a `SpillArray`'s file, which loses nothing if its pages are dropped."""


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
            self._file.close()

    def append(self, piece: np.ndarray) -> None:
        """Add the values of a contiguous 1-D array of the same type at the end."""
        if not len(piece):
            return
        n_bytes = (self.size + len(piece)) * self.dtype.itemsize
        self.reserve(piece, capacity=2 * n_bytes if n_bytes < DOUBLING_BYTES else None)()
        self._move_to_file()

    def reserve(self, piece: np.ndarray, capacity: int | None = None) -> Write:
        """Make room for a piece at the end, and return a function that copies it there.

        Any thread may call that function, but it must have returned before `append` or `array`. The
        buffer grows to `capacity` bytes if it is full. By default that is the whole budget, whose
        pages cost nothing until they are written, so the buffer never has to move again.
        """
        start = self.size
        self.size += len(piece)
        if self._file is None and self.size * self.dtype.itemsize > self.max_memory:
            import tempfile

            with explain_full_temporary_folder():
                self._file = tempfile.TemporaryFile(prefix="fastvec-")  # noqa: SIM115
            self._memory = self._memory[:start]  # Threads may still be writing to it.
        if self._file:
            return partial(self._write, piece, start)
        length = (capacity or min(self.max_memory, installed_memory())) // self.dtype.itemsize
        if len(self._memory) < (self.size if capacity else length):
            old = self._memory
            self._memory = np.empty(length, self.dtype)
            self._memory[:start] = old[:start]
        return partial(np.copyto, self._memory[start : self.size], piece)

    def array(self) -> np.ndarray:
        """Return a writable view of all that was appended, which stays valid after the block."""
        if self._file is None:
            # SciPy would copy a slice of `_memory`, for being much smaller than its base.
            return np.frombuffer(self._memory.data, self.dtype, self.size)
        self._move_to_file()
        return np.frombuffer(_SpillMap(self._file.fileno(), 0), self.dtype)

    def _move_to_file(self) -> None:
        """If there is a file, write to it the first values, which were still in memory."""
        if self._file and len(self._memory):
            self._write(self._memory, 0)
            self._memory = np.empty(0, self.dtype)

    def _write(self, piece: np.ndarray, start: int) -> None:
        """Write a piece to the file, from element `start` on."""
        assert self._file
        data = piece.view(np.uint8)
        offset = start * self.dtype.itemsize
        with explain_full_temporary_folder():
            while len(data):
                n_written = os.pwrite(self._file.fileno(), data.data, offset)
                data = data[n_written:]
                offset += n_written


def append_in_threads(
    work: Callable[[Workspace, Job], tuple[Sequence[np.ndarray], Result]],
    jobs: Iterable[Job],
    states: Sequence[Workspace],
    arrays: Sequence[SpillArray],
    on_result: Callable[[Result], object] = lambda _: None,
) -> None:
    """Run jobs as `map_threads` does, and append their pieces to `arrays` in the jobs' order.

    `work` returns a piece for each array, and a result for `on_result`. The calling thread only
    reserves room. The copies go to the threads with later jobs, since one thread could not keep up.
    """
    copies_at_once = len(states) == 1 or (isinstance(jobs, Sized) and len(jobs) <= FEW_JOBS)
    waiting: list[Write] = []

    def jobs_with_writes() -> Iterator[tuple[Job, list[Write]]]:
        for job in jobs:
            writes = waiting.copy()
            waiting.clear()
            yield job, writes

    def write_and_work(
        state: Workspace, task: tuple[Job, list[Write]]
    ) -> tuple[Sequence[np.ndarray], Result]:
        job, writes = task
        while writes:
            writes.pop()()  # This frees the piece, so the job can reuse its memory.
        return work(state, job)

    with map_threads(write_and_work, jobs_with_writes(), states) as results:
        for pieces, result in results:
            for array, piece in zip(arrays, pieces, strict=True):
                if copies_at_once:
                    array.append(piece)
                else:
                    waiting.append(array.reserve(piece))
            on_result(result)
    if waiting:
        run_threads(lambda write: write(), waiting, len(states))


def release_pages(array: np.ndarray) -> None:
    """Unmap the pages of a `SpillArray.array` on disk until they are read again.

    They stay in the system's file cache while there is room. Any other array is left alone.
    """
    base = array.base
    if isinstance(base, memoryview) and isinstance(base.obj, _SpillMap):
        base.obj.madvise(mmap.MADV_DONTNEED)
