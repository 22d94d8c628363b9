"""Counts pairs of words in a text of any length, within a budget of memory."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.cooccurrence.cooccurrence import Counter, Shard
from fastvec.core.memory import check_fits_memory
from fastvec.core.progress import SilentBar
from fastvec.core.threads import map_threads
from fastvec.io.spill_array import SpillArray
from fastvec.linalg.sparse import SparseRows, balanced_ranges

SHARD_BYTES_PER_TOKEN = 8
MAX_SHARD = 1 << 27  # tokens; indexing more would delay Ctrl-C by over a second
JOB_PAIRS = 1 << 20

Layout = dict[int, tuple[float, int]]
"""For each distance, negative to the left: the weight of a pair, and its block of columns."""

Run = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The row starts, columns and integer sums of a part of the text."""


class PairCounter(NamedTuple):
    """Half of the `budget` indexes text, and half holds counts. `n_tokens` is of the whole text.

    Text that does not fit is counted in shards. Each leaves a run of integer sums on disk, and the
    last shard adds up the runs.
    """

    layouts: Sequence[Layout]
    n_words: int
    n_tokens: int
    budget: int

    def n_columns(self, layout: Layout) -> int:
        return self.n_words * (1 + max(block for _, block in layout.values()))

    @property
    def reach(self) -> int:
        return max(abs(d) for layout in self.layouts for d in layout)

    def matrices(self, tokens: NDArray[np.int32], n_threads: int, bar: Any) -> list[SparseRows]:
        """Return each layout's counts."""
        with ExitStack() as stack:
            tallies, last = self._spill(tokens, n_threads, stack, bar)
            return [tally.finish(last, tally.runs()) for tally in tallies]

    def runs(self, tokens: NDArray[np.int32], n_threads: int) -> list[list[Run]]:
        """Return each layout's runs of a part of the text."""
        with ExitStack() as stack:
            tallies, last = self._spill(tokens, n_threads, stack, SilentBar())
            for tally in tallies:
                tally.spill(last)
            return [tally.runs() for tally in tallies]

    def add(self, runs: list[list[Run]], n_threads: int) -> list[SparseRows]:
        """Return each layout's counts from its runs."""
        with ExitStack() as stack:
            tallies, empty = self._spill(np.zeros(0, np.int32), n_threads, stack, SilentBar())
            return [tally.finish(empty, own) for tally, own in zip(tallies, runs, strict=True)]

    def _spill(
        self, tokens: NDArray[np.int32], n_threads: int, stack: ExitStack, bar: Any
    ) -> tuple[list["_Tally"], Shard]:
        """Count all shards but the last, and return that."""
        tallies = [_Tally(self, layout, n_threads, stack, bar) for layout in self.layouts]
        longest = min(self.budget // 2 // SHARD_BYTES_PER_TOKEN, MAX_SHARD)
        n_shards = max(1, -(-len(tokens) // longest))
        for i in range(n_shards):
            start, stop = len(tokens) * i // n_shards, len(tokens) * (i + 1) // n_shards
            shard = Shard(tokens, start, stop, self.n_words, self.reach)
            if i < n_shards - 1:
                for tally in tallies:
                    tally.spill(shard)
                del shard
        return tallies, shard


class _Tally:
    """One layout's counts so far."""

    def __init__(
        self, counting: PairCounter, layout: Layout, n_threads: int, stack: ExitStack, bar: Any
    ) -> None:
        self.n_columns, n_words = counting.n_columns(layout), counting.n_words
        self.max_memory = counting.budget // 4 // len(counting.layouts)  # of columns, and of values
        unit = 2.0 ** (
            (counting.n_tokens * 2 * counting.reach).bit_length() - 62
        )  # no sum overflows
        if self.n_columns >= 2**31:
            raise ValueError(f"{self.n_columns:,} columns are too many; lower window or max_vocab")
        check_fits_memory(12 * self.n_columns * n_threads, "counting", "lower window or max_vocab")
        shape = 2, max(map(abs, layout))
        self.weights, self.shifts = np.zeros(shape, np.uint64), np.zeros(shape, np.int32)
        for d, (weight, block) in layout.items():
            place = int(d > 0), abs(d) - 1
            self.weights[place], self.shifts[place] = round(weight / unit), block * n_words
        self.n_words, self.unit, self.n_threads = n_words, unit, n_threads
        self.stack, self.bar = stack, bar
        self.spilled = self._spools(np.uint64, 0)  # one after the other, to keep few files open

    def spill(self, shard: Shard) -> None:
        self._count(shard, [], 0.0, *self.spilled)

    def runs(self) -> list[Run]:
        row_starts, columns, sums = (spool.array() for spool in self.spilled)
        return [(starts, columns, sums) for starts in row_starts.reshape(-1, self.n_words + 1)]

    def finish(self, shard: Shard, runs: list[Run]) -> SparseRows:
        result = self._spools(np.float32, self.max_memory)
        self._count(shard, runs, self.unit, *result)
        return SparseRows(result[0].array(), result[1].array(), result[2].array(), self.n_columns)

    def _spools(self, dtype: type, max_memory: int) -> list[SpillArray]:
        return [
            self.stack.enter_context(SpillArray(t, max_memory)) for t in (np.int64, np.int32, dtype)
        ]

    def _count(
        self,
        shard: Shard,
        runs: list[Any],
        unit: float,
        starts: SpillArray,
        columns: SpillArray,
        values: SpillArray,
    ) -> None:
        occurrences = shard.occurrences()
        work = occurrences * np.count_nonzero(self.weights) + sum(r[0] - r[0][0] for r in runs)
        jobs = balanced_ranges(work, JOB_PAIRS)
        counters = [
            Counter(self.weights, self.shifts, self.n_words) for _ in jobs[: self.n_threads]
        ]

        def count(counter: Counter, rows: slice) -> tuple[np.ndarray, ...]:
            return counter.count(shard, rows.start, rows.stop, runs, unit)

        starts.append(np.array([columns.size]))
        with map_threads(count, jobs, counters) as results:
            for rows, (lengths, new_columns, new_values) in zip(jobs, results, strict=True):
                starts.append(columns.size + lengths.cumsum())
                columns.append(new_columns)
                values.append(new_values)
                self.bar.update(int(occurrences[rows.stop] - occurrences[rows.start]))
