"""Counts pairs of words in a text of any length, within a budget of memory.

A text whose index exceeds the budget is indexed and counted for one range of words at a time. A far
longer text is also cut into chunks. Each chunk but the last leaves partial counts on disk, and
those are added in while the last chunk is counted.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastvec._native.cooccurrence.cooccurrence import RowCounter, split_column_blocks
from fastvec.core.memory import ceil_div, check_fits_memory
from fastvec.core.resources import installed_memory
from fastvec.embed.cooccurrence.inverted_index import InvertedIndex, TextChunk
from fastvec.io.spill_array import SpillArray, append_in_threads
from fastvec.linalg.sparse import SparseRows, balanced_ranges

TOKEN_BYTES = 4  # of a token's id, and of its entry in the inverted index
MAX_PASSES = 8  # over a chunk, each of which indexes a range of the words
MAX_CHUNK_TOKENS = 1 << 29  # In more, the commonest word's row would delay Ctrl-C by over a second.
JOB_PAIRS = 3 << 18  # in one call of the kernel; NumPy would ask for huge pages for more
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
    """Counts a matrix for each of the `windows`. Row `i` holds the neighbours of word `i`.

    Ids from `n_words` on are dropped before windows are formed. `n_tokens` is the length of the
    whole text. Half of `max_memory`, in bytes, is for indexing a chunk, and half for the counts.
    The counts are raised to a `power`. With `splits_blocks`, each block of a window's columns
    becomes a square matrix of its own, which is faster than counting a window for each.
    """

    windows: Sequence[Window]
    n_words: int
    n_tokens: int
    max_memory: int
    power: float = 1
    splits_blocks: bool = False

    @property
    def radius(self) -> int:
        """The greatest distance from the centre in any window."""
        return max(abs(offset) for window in self.windows for offset in window)

    @property
    def unit(self) -> float:
        """The count that a fixed-point sum of 1 stands for: the finest that cannot overflow."""
        max_count = self.n_tokens * 2 * self.radius
        return 2.0 ** (max_count.bit_length() - SUM_BITS)

    @property
    def n_columns(self) -> int:
        """The width of the first matrix."""
        return self.n_words * (1 if self.splits_blocks else count_blocks(self.windows[0]))

    def count_text(
        self, tokens: NDArray[np.int32], n_threads: int, on_progress: OnProgress
    ) -> list[SparseRows]:
        """Return the matrices. Progress is in words, each of which every window visits."""
        with ExitStack() as files:
            counters = self._new_counters(n_threads, files, on_progress)
            *earlier, last = self._cut_into_chunks(len(tokens))
            partials = self._spill(tokens, earlier, counters)
            return self._finish(self._copy_chunk(tokens, last, n_threads), partials, counters)

    def count_part(self, tokens: NDArray[np.int32], n_threads: int) -> list[list[PartialCounts]]:
        """Count a part of the text. Return, for each window, the partial counts of each chunk."""
        with ExitStack() as files:
            counters = self._new_counters(n_threads, files, ignore_progress)
            return self._spill(tokens, self._cut_into_chunks(len(tokens)), counters)

    def add_up(self, partials: list[list[PartialCounts]], n_threads: int) -> list[SparseRows]:
        """Return the matrices, given the list of each window's partial counts."""
        no_text = self._copy_chunk(np.zeros(0, np.int32), slice(0, 0), n_threads)
        with ExitStack() as files:
            counters = self._new_counters(n_threads, files, ignore_progress)
            return self._finish(no_text, partials, counters)

    @property
    def _max_positions(self) -> int:
        """The size of an index. A chunk's words may take as much memory, and then go to disk."""
        return self.max_memory // 4 // TOKEN_BYTES

    def _cut_into_chunks(self, length: int) -> list[slice]:
        """Return the chunks of a text. Each is read in no order, so it must fit the file cache."""
        cached_tokens = installed_memory() // 4 // TOKEN_BYTES
        max_length = min(MAX_PASSES * self._max_positions, cached_tokens, MAX_CHUNK_TOKENS)
        n_chunks = max(1, ceil_div(length, max_length))
        return [
            slice(length * i // n_chunks, length * (i + 1) // n_chunks) for i in range(n_chunks)
        ]

    def _copy_chunk(self, tokens: NDArray[np.int32], span: slice, n_threads: int) -> TextChunk:
        """Return a chunk of the text, ready to be indexed."""
        return TextChunk(
            tokens,
            span,
            n_words=self.n_words,
            radius=self.radius,
            max_memory=self._max_positions * TOKEN_BYTES,
            n_threads=n_threads,
        )

    def _new_counters(
        self, n_threads: int, files: ExitStack, on_progress: OnProgress
    ) -> list["_WindowCounter"]:
        """Return a counter for each window. `files` closes their temporary files."""
        return [
            _WindowCounter(self, window, n_threads, files, on_progress) for window in self.windows
        ]

    def _spill(
        self, tokens: NDArray[np.int32], spans: list[slice], counters: list["_WindowCounter"]
    ) -> list[list[PartialCounts]]:
        """Count some chunks to disk. Return, for each window, the partial counts of each chunk."""
        for span in spans:
            chunk = self._copy_chunk(tokens, span, counters[0].n_threads)
            for index in chunk.indexes(self._max_positions):
                for counter in counters:
                    counter.spill_rows(index)
                del index  # The budget has room for only one index, and one chunk.
            del chunk
        return [counter.spilled_counts() for counter in counters]

    def _finish(
        self,
        chunk: TextChunk,
        partials: list[list[PartialCounts]],
        counters: list["_WindowCounter"],
    ) -> list[SparseRows]:
        """Count a last chunk, add each window's partial counts, and return the matrices."""
        for index in chunk.indexes(self._max_positions):
            for counter, window_partials in zip(counters, partials, strict=True):
                counter.finish_rows(index, window_partials)
            del index
        return [matrix for counter in counters for matrix in counter.finished_matrices()]


def count_blocks(window: Window) -> int:
    """Return how many blocks of columns a window has."""
    return 1 + max(neighbour.column_block for neighbour in window.values())


Rows = tuple[NDArray[np.int64], NDArray[np.int32], np.ndarray]
"""The lengths, the columns and the values of some rows of a matrix."""


class _Counted(NamedTuple):
    """What a job has counted, besides its entries."""

    row_lengths: list[NDArray[np.int64]]  # for each matrix
    n_tokens: int


class _GrowingCsr:
    """The arrays of a CSR matrix, each of which moves to disk past `max_memory` bytes."""

    def __init__(self, value_type: DTypeLike, max_memory: int, files: ExitStack) -> None:
        self.row_starts = files.enter_context(SpillArray(np.int64, max_memory))
        self.columns = files.enter_context(SpillArray(np.int32, max_memory))
        self.values = files.enter_context(SpillArray(value_type, max_memory))

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the row starts, the columns and the values."""
        return self.row_starts.array(), self.columns.array(), self.values.array()


class _WindowCounter:
    """Counts one window, from one index after another."""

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
        self.on_progress = on_progress
        n_columns = counter.n_words * count_blocks(window)
        if n_columns >= 2**31:
            raise ValueError(f"{n_columns:,} columns are too many; lower window or max_vocab")
        table_bytes = TABLE_BYTES_PER_COLUMN * n_columns * n_threads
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
        self.spilled = _GrowingCsr(np.uint64, 0, files)
        n_matrices = count_blocks(window) if counter.splits_blocks else 1
        self.matrix_width = n_columns // n_matrices
        # The columns and the values of all windows share half of the budget.
        max_memory = counter.max_memory // 4 // len(counter.windows) // n_matrices
        self.finished = [_GrowingCsr(np.float32, max_memory, files) for _ in range(n_matrices)]

    def spill_rows(self, index: InvertedIndex) -> None:
        """Count the rows of an index, and write their partial counts to disk."""
        self._append_rows([self.spilled], index, partials=[], unit=0)

    def spilled_counts(self) -> list[PartialCounts]:
        """Return the partial counts of each spilled chunk, mapped from disk."""
        row_starts, columns, sums = self.spilled.arrays()
        starts_by_chunk = row_starts.reshape(-1, self.counter.n_words + 1)
        return [PartialCounts(starts, columns, sums) for starts in starts_by_chunk]

    def finish_rows(self, index: InvertedIndex, partials: list[PartialCounts]) -> None:
        """Count the rows of an index of the last chunk, and add their partial counts."""
        self._append_rows(self.finished, index, partials, self.counter.unit)

    def finished_matrices(self) -> list[SparseRows]:
        """Return the float32 matrices, once all rows are finished."""
        return [SparseRows(*matrix.arrays(), self.matrix_width) for matrix in self.finished]

    def _append_rows(
        self,
        matrices: list[_GrowingCsr],
        index: InvertedIndex,
        partials: list[PartialCounts],
        unit: float,
    ) -> None:
        """Append the rows of an index: their counts in its chunk, plus those in `partials`.

        The values are the fixed-point sums times `unit`, or the sums themselves if `unit` is 0.
        """
        first_row = index.rows.start
        cumulative_pairs = index.word_starts * np.count_nonzero(self.weights)
        for partial in partials:
            row_starts = partial.row_starts[first_row : index.rows.stop + 1]
            cumulative_pairs += row_starts - row_starts[0]
        jobs = balanced_ranges(cumulative_pairs, JOB_PAIRS)
        row_counters = [
            RowCounter(self.weights, self.first_columns, self.counter.n_words)
            for _ in range(min(self.n_threads, len(jobs)))
        ]

        def count_rows(row_counter: RowCounter, rows: slice) -> tuple[list[np.ndarray], _Counted]:
            """Return the columns and the values for each matrix, and the rest of the result."""
            word_starts = index.word_starts[rows.start : rows.stop + 1]
            counted = row_counter.count_rows(
                index.words, index.positions, word_starts, first_row + rows.start, partials, unit
            )
            blocks = self._finish_values(counted) if unit else [counted]
            pieces = [piece for _, columns, values in blocks for piece in (columns, values)]
            n_tokens = int(word_starts[-1] - word_starts[0])
            return pieces, _Counted([lengths for lengths, _, _ in blocks], n_tokens)

        all_lengths = []

        def record(counted: _Counted) -> None:
            all_lengths.append(counted.row_lengths)
            self.on_progress(counted.n_tokens)

        n_earlier = [matrix.columns.size for matrix in matrices]
        arrays = [array for matrix in matrices for array in (matrix.columns, matrix.values)]
        append_in_threads(count_rows, jobs, row_counters, arrays, record)
        for matrix, start, *row_lengths in zip(matrices, n_earlier, *all_lengths, strict=True):
            if first_row == 0:
                matrix.row_starts.append(np.array([start], np.int64))
            matrix.row_starts.append(start + np.concatenate(row_lengths).cumsum())

    def _finish_values(self, rows: Rows) -> list[Rows]:
        """Raise counted rows to the power, and return their part of each finished matrix."""
        values = rows[2]
        if self.counter.power != 1:
            values **= self.counter.power
        if len(self.finished) == 1:
            return [rows]
        return split_column_blocks(*rows, len(self.finished), self.matrix_width)
