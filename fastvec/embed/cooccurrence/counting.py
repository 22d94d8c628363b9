"""Counts pairs of words in a text of any length, within a budget of memory.

A text that exceeds the budget is counted in chunks. Each chunk but the last leaves partial counts
on disk, and those are added in while the last chunk is counted.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastvec._native.cooccurrence.cooccurrence import IndexedChunk, RowCounter
from fastvec.core.memory import ceil_div, check_fits_memory
from fastvec.core.threads import map_threads
from fastvec.io.spill_array import SpillArray
from fastvec.linalg.sparse import SparseRows, balanced_ranges

CHUNK_BYTES_PER_TOKEN = 8  # for its id, and its entry in the inverted index
MAX_CHUNK_TOKENS = 1 << 27  # Indexing more would delay Ctrl-C by over a second.
JOB_PAIRS = 1 << 20  # in one call of the kernel
SUM_BITS = 62  # No fixed-point sum needs more.
TABLE_BYTES_PER_COLUMN = 12  # in each thread's `RowCounter`

OnProgress = Callable[[int], object]
"""Is called with the number of further items that are done."""


class Neighbour(NamedTuple):
    """How a word at one offset from the centre of a window is counted."""

    weight: float
    column_block: int  # The matrix's columns are blocks, each with a column for every word.


Window = dict[int, Neighbour]
"""The offsets that one matrix counts. Those to the left of the centre are negative."""


class PartialCounts(NamedTuple):
    """The counts of a part of the text as CSR, in fixed point so that they add up exactly."""

    row_starts: NDArray[np.int64]  # They need not begin at 0.
    columns: NDArray[np.int32]
    sums: NDArray[np.uint64]


def ignore_progress(n_done: int) -> None:
    """Do nothing: the `OnProgress` of work that has no progress bar."""


class PairCounter(NamedTuple):
    """Counts one matrix for each of the `windows`. Row `i` holds the neighbours of word `i`.

    Ids from `n_words` on are dropped before windows are formed. `n_tokens` is the length of the
    whole text. Half of `max_memory`, in bytes, is for indexing a chunk, and half for the counts.
    """

    windows: Sequence[Window]
    n_words: int
    n_tokens: int
    max_memory: int

    @property
    def radius(self) -> int:
        """The greatest distance from the centre in any window."""
        return max(abs(offset) for window in self.windows for offset in window)

    @property
    def unit(self) -> float:
        """The count that a fixed-point sum of 1 stands for: the finest that cannot overflow."""
        max_count = self.n_tokens * 2 * self.radius
        return 2.0 ** (max_count.bit_length() - SUM_BITS)

    def n_columns(self, window: Window) -> int:
        """Return the width of a window's matrix."""
        return self.n_words * (1 + max(neighbour.column_block for neighbour in window.values()))

    def count_text(
        self, tokens: NDArray[np.int32], n_threads: int, on_progress: OnProgress
    ) -> list[SparseRows]:
        """Return each window's matrix. Progress is in words, each of which every window visits."""
        with ExitStack() as files:
            builders = self._new_builders(n_threads, files, on_progress)
            last_chunk = self._spill_all_but_last_chunk(tokens, builders)
            return [builder.finish(last_chunk, builder.spilled_counts()) for builder in builders]

    def count_part(self, tokens: NDArray[np.int32], n_threads: int) -> list[list[PartialCounts]]:
        """Count a part of the text. Return, for each window, the partial counts of each chunk."""
        with ExitStack() as files:
            builders = self._new_builders(n_threads, files, ignore_progress)
            last_chunk = self._spill_all_but_last_chunk(tokens, builders)
            for builder in builders:
                builder.spill(last_chunk)
            return [builder.spilled_counts() for builder in builders]

    def add_up(self, partials: list[list[PartialCounts]], n_threads: int) -> list[SparseRows]:
        """Return each window's matrix, given the list of that window's partial counts."""
        no_text = IndexedChunk(np.zeros(0, np.int32), 0, 0, self.n_words, self.radius)
        with ExitStack() as files:
            builders = self._new_builders(n_threads, files, ignore_progress)
            return [
                builder.finish(no_text, window_partials)
                for builder, window_partials in zip(builders, partials, strict=True)
            ]

    def _new_builders(
        self, n_threads: int, files: ExitStack, on_progress: OnProgress
    ) -> list["_MatrixBuilder"]:
        """Return a builder for each window. `files` closes their temporary files."""
        return [
            _MatrixBuilder(self, window, n_threads, files, on_progress) for window in self.windows
        ]

    def _spill_all_but_last_chunk(
        self, tokens: NDArray[np.int32], builders: list["_MatrixBuilder"]
    ) -> IndexedChunk:
        """Cut the text into chunks, count all but the last to disk, and return the last."""
        max_length = min(self.max_memory // 2 // CHUNK_BYTES_PER_TOKEN, MAX_CHUNK_TOKENS)
        n_chunks = max(1, ceil_div(len(tokens), max_length))

        def index_chunk(number: int) -> IndexedChunk:
            start = len(tokens) * number // n_chunks
            stop = len(tokens) * (number + 1) // n_chunks
            return IndexedChunk(tokens, start, stop, self.n_words, self.radius)

        for number in range(n_chunks - 1):
            chunk = index_chunk(number)
            for builder in builders:
                builder.spill(chunk)
            del chunk  # The budget has room for only one chunk.
        return index_chunk(n_chunks - 1)


class _GrowingCsr(NamedTuple):
    """The three arrays of a CSR matrix, to which rows are appended."""

    row_starts: SpillArray
    columns: SpillArray
    values: SpillArray


class _MatrixBuilder:
    """Builds the matrix of one window, from one chunk after another."""

    def __init__(
        self,
        counter: PairCounter,
        window: Window,
        n_threads: int,
        files: ExitStack,
        on_progress: OnProgress,
    ) -> None:
        self.counter = counter
        self.n_threads = n_threads
        self.files = files
        self.on_progress = on_progress
        self.n_columns = counter.n_columns(window)
        if self.n_columns >= 2**31:
            raise ValueError(f"{self.n_columns:,} columns are too many; lower window or max_vocab")
        table_bytes = TABLE_BYTES_PER_COLUMN * self.n_columns * n_threads
        check_fits_memory(table_bytes, "counting", "lower window or max_vocab")

        # The kernel takes the window as two arrays, by side and by distance.
        shape = 2, max(map(abs, window))
        self.weights = np.zeros(shape, np.uint64)
        self.first_columns = np.zeros(shape, np.int32)
        for offset, neighbour in window.items():
            index = int(offset > 0), abs(offset) - 1
            self.weights[index] = round(neighbour.weight / counter.unit)
            self.first_columns[index] = neighbour.column_block * counter.n_words
        # All chunks share these three files, so that few are open.
        self.spilled = self._new_csr(np.uint64, max_memory=0)

    def spill(self, chunk: IndexedChunk) -> None:
        """Count a chunk, and write its partial counts to disk."""
        self._append_rows(self.spilled, chunk, partials=[], unit=0)

    def spilled_counts(self) -> list[PartialCounts]:
        """Return the partial counts of each spilled chunk, mapped from disk."""
        row_starts, columns, sums = (array.array() for array in self.spilled)
        starts_by_chunk = row_starts.reshape(-1, self.counter.n_words + 1)
        return [PartialCounts(starts, columns, sums) for starts in starts_by_chunk]

    def finish(self, chunk: IndexedChunk, partials: list[PartialCounts]) -> SparseRows:
        """Count a last chunk, add the partial counts, and return the float32 matrix."""
        # The columns and the values of all windows share half of the budget.
        max_memory = self.counter.max_memory // 4 // len(self.counter.windows)
        matrix = self._new_csr(np.float32, max_memory)
        self._append_rows(matrix, chunk, partials, self.counter.unit)
        row_starts, columns, values = (array.array() for array in matrix)
        return SparseRows(row_starts, columns, values, self.n_columns)

    def _new_csr(self, value_type: DTypeLike, max_memory: int) -> _GrowingCsr:
        """Return an empty matrix, each of whose arrays moves to disk past `max_memory` bytes."""
        return _GrowingCsr(
            row_starts=self.files.enter_context(SpillArray(np.int64, max_memory)),
            columns=self.files.enter_context(SpillArray(np.int32, max_memory)),
            values=self.files.enter_context(SpillArray(value_type, max_memory)),
        )

    def _append_rows(
        self, matrix: _GrowingCsr, chunk: IndexedChunk, partials: list[PartialCounts], unit: float
    ) -> None:
        """Append every word's row: its counts in the chunk, plus those in `partials`.

        The values are the fixed-point sums times `unit`, or the sums themselves if `unit` is 0.
        """
        cumulative_counts = chunk.cumulative_counts()
        cumulative_pairs = cumulative_counts * np.count_nonzero(self.weights)
        for partial in partials:
            cumulative_pairs += partial.row_starts - partial.row_starts[0]
        jobs = balanced_ranges(cumulative_pairs, JOB_PAIRS)
        row_counters = [
            RowCounter(self.weights, self.first_columns, self.counter.n_words)
            for _ in range(min(self.n_threads, len(jobs)))
        ]

        def count_rows(row_counter: RowCounter, rows: slice) -> tuple[np.ndarray, ...]:
            return row_counter.count_rows(chunk, rows.start, rows.stop, partials, unit)

        matrix.row_starts.append(np.array([matrix.columns.size]))
        with map_threads(count_rows, jobs, row_counters) as results:
            for rows, (row_lengths, columns, values) in zip(jobs, results, strict=True):
                matrix.row_starts.append(matrix.columns.size + row_lengths.cumsum())
                matrix.columns.append(columns)
                matrix.values.append(values)
                self.on_progress(int(cumulative_counts[rows.stop] - cumulative_counts[rows.start]))
