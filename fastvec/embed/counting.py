"""Co-occurrence counts: the engine of GloVe and eigenwords."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native.cooccur import Counter, Shard
from fastvec.core.checks import check_bytes, check_choice, check_integer
from fastvec.core.keys import Keys
from fastvec.core.memory import check_fits
from fastvec.core.progress import Progress, progress_bar
from fastvec.core.sparse import SparseRows, balanced_ranges
from fastvec.core.spool import Spool
from fastvec.core.threads import count_threads, map_threads
from fastvec.embed.trainer import MAX_WINDOW, Trainer, no_pairs
from fastvec.text.corpus import Corpus, as_corpus
from fastvec.text.sources import Source
from fastvec.text.tokenizer import Tokenizer

MIN_MEMORY = 100_000
SHARD_BYTES_PER_TOKEN = 8
MAX_SHARD = 1 << 27  # tokens; indexing more would delay Ctrl-C by over a second
JOB_PAIRS = 1 << 20

Layout = dict[int, tuple[float, int]]
"""For each distance, negative to the left: the weight of a pair, and its block of columns."""


@dataclass(frozen=True, eq=False)
class Cooccurrence:
    """Row `i` of the float32 CSR `matrix` counts the neighbours of `keys[i]`, which occurs
    `counts[i]` times. It unpacks as `matrix, keys`."""

    matrix: Any
    keys: Keys
    counts: NDArray[np.int64]
    tokenizer: Tokenizer = field(repr=False)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.matrix, self.keys))


def cooccurrence(
    source: Corpus | Source,
    window: int = 10,
    *,
    context: str = "symmetric",
    weighting: str = "harmonic",
    min_count: int = 5,
    max_vocab: int | None = None,
    max_memory: int | str = "1GB",
    n_jobs: int | None = -1,
    progress: Progress = "auto",
) -> Cooccurrence:
    """Count how often words occur within `window` words of each other on a line.

    `context` is "symmetric", "left", "right" or "position". By position, the columns are
    `2 * window` blocks of all keys, for the distances -window, ..., -1, 1, ..., window.
    A pair at distance `d` adds `1 / d`, or 1 with `weighting="flat"`. Past `max_memory` the counts
    go to a mapped temporary file. They are the same for any budget and any number of threads.
    """
    check_integer("window", window, 1, MAX_WINDOW)
    check_choice("context", context, ["symmetric", "left", "right", "position"])
    check_choice("weighting", weighting, ["harmonic", "flat"])
    budget = check_bytes("max_memory", max_memory, MIN_MEMORY)
    options = Trainer(min_count=min_count, max_vocab=max_vocab, n_jobs=n_jobs, progress=progress)
    options.check_options()
    corpus = as_corpus(source, n_jobs, progress)
    layout = window_layout(window, context, weighting)
    (counts,) = count_pairs(corpus, [layout], budget, options)
    n = counts.shape[0]
    return Cooccurrence(
        counts.to_scipy(), corpus.keys.first(n), corpus.counts[:n], corpus._tokenizer
    )


def window_layout(window: int, context: str, weighting: str) -> Layout:
    left = range(-window, 0) if context != "right" else []
    right = range(1, window + 1) if context != "left" else []
    return {
        d: (1 / abs(d) if weighting == "harmonic" else 1, block if context == "position" else 0)
        for block, d in enumerate([*left, *right])
    }


def count_pairs(
    corpus: Corpus, layouts: Sequence[Layout], budget: int, options: Trainer
) -> list[SparseRows]:
    """Return a matrix for each layout. Half of the budget indexes text, and half holds counts.

    Text that does not fit is counted in shards. Each leaves a run of integer sums on disk, and
    the last shard adds up the runs.
    """
    n_words = corpus.count_words(options.min_count, options.max_vocab)
    n_tokens, n_threads = len(corpus.ids), count_threads(options.n_jobs)
    reach = max(abs(d) for layout in layouts for d in layout)
    n_shards = -(-n_tokens // min(budget // 2 // SHARD_BYTES_PER_TOKEN, MAX_SHARD))
    unit = 2.0 ** (int(n_tokens * 2 * reach).bit_length() - 62)  # no sum can overflow
    total = len(layouts) * int(corpus.counts[:n_words].sum())
    with ExitStack() as stack, progress_bar(options.progress, "counting", total, "words") as bar:
        tallies = [_Tally(layout, n_words, unit, n_threads, stack, bar) for layout in layouts]
        for i in range(n_shards):
            start, stop = n_tokens * i // n_shards, n_tokens * (i + 1) // n_shards
            shard = Shard(corpus.ids, start, stop, n_words, reach)
            if i < n_shards - 1:
                for tally in tallies:
                    tally.spill(shard)
                del shard
        matrices = [tally.finish(shard, budget // 2 // len(layouts)) for tally in tallies]
    if not any(len(matrix.values) for matrix in matrices):
        raise no_pairs(options.min_count)
    return matrices


class _Tally:
    """One layout's counts so far."""

    def __init__(
        self, layout: Layout, n_words: int, unit: float, n_threads: int, stack: ExitStack, bar: Any
    ) -> None:
        self.n_columns = n_words * (1 + max(block for _, block in layout.values()))
        if self.n_columns >= 2**31:
            raise ValueError(f"{self.n_columns:,} columns are too many; lower window or max_vocab")
        check_fits(12 * self.n_columns * n_threads, "counting", "lower window or max_vocab")
        shape = 2, max(map(abs, layout))
        self.weights, self.shifts = np.zeros(shape, np.uint64), np.zeros(shape, np.int32)
        for d, (weight, block) in layout.items():
            place = int(d > 0), abs(d) - 1
            self.weights[place], self.shifts[place] = round(weight / unit), block * n_words
        self.n_words, self.unit, self.n_threads = n_words, unit, n_threads
        self.stack, self.bar = stack, bar
        self.runs = self._spools(np.uint64, 0)  # one after the other, to keep few files open

    def spill(self, shard: Shard) -> None:
        self._count(shard, [], 0.0, *self.runs)

    def finish(self, shard: Shard, max_memory: int) -> SparseRows:
        row_starts, columns, sums = (spool.array() for spool in self.runs)
        runs = [(starts, columns, sums) for starts in row_starts.reshape(-1, self.n_words + 1)]
        result = self._spools(np.float32, max_memory // 2)
        self._count(shard, runs, self.unit, *result)
        return SparseRows(result[0].array(), result[1].array(), result[2].array(), self.n_columns)

    def _spools(self, dtype: type, max_memory: int) -> list[Spool]:
        return [self.stack.enter_context(Spool(t, max_memory)) for t in (np.int64, np.int32, dtype)]

    def _count(
        self,
        shard: Shard,
        runs: list[Any],
        unit: float,
        starts: Spool,
        columns: Spool,
        values: Spool,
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
