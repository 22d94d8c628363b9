"""Co-occurrence counts: the engine of GloVe and eigenwords."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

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

MIN_MEMORY = 100_000
SHARD_BYTES_PER_TOKEN = 8
MAX_SHARD = 1 << 27  # tokens; indexing more would delay Ctrl-C by over a second
JOB_PAIRS = 1 << 20

Layout = dict[int, tuple[float, int]]
"""For each distance, negative to the left: the weight of a pair, and its block of columns."""


class Cooccurrence(NamedTuple):
    """Row `i` of the float32 CSR `matrix` counts the neighbours of `keys[i]`."""

    matrix: Any
    keys: Keys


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
    return Cooccurrence(counts.to_scipy(), corpus.keys.first(counts.shape[0]))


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
    tallies = [_Tally(layout, n_words, unit, n_threads) for layout in layouts]
    total = len(layouts) * int(corpus.counts[:n_words].sum())
    with progress_bar(options.progress, "counting", total, "words") as bar:
        for i in range(n_shards):
            start, stop = n_tokens * i // n_shards, n_tokens * (i + 1) // n_shards
            shard = Shard(corpus.ids, start, stop, n_words, reach)
            last = i == n_shards - 1
            matrices = [t.add(shard, last, last * budget // 2 // len(layouts), bar) for t in tallies]
            del shard
    if not any(len(matrix.values) for matrix in matrices):
        raise no_pairs(options.min_count)
    return matrices


class _Tally:
    """One layout's counts so far."""

    def __init__(self, layout: Layout, n_words: int, unit: float, n_threads: int) -> None:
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
        self.runs: list[tuple[np.ndarray, ...]] = []

    def add(self, shard: Shard, last: bool, max_memory: int, bar: Any) -> SparseRows:
        occurrences = shard.occurrences()
        runs, unit = (self.runs, self.unit) if last else ([], 0.0)
        work = occurrences * np.count_nonzero(self.weights) + sum(run[0] for run in runs)
        jobs = balanced_ranges(work, JOB_PAIRS)
        counters = [
            Counter(self.weights, self.shifts, self.n_words) for _ in jobs[: self.n_threads]
        ]
        row_starts: NDArray[np.int64] = np.zeros(self.n_words + 1, np.int64)
        with ExitStack() as stack:
            columns = stack.enter_context(Spool(np.int32, max_memory // 2))
            values = stack.enter_context(Spool(np.float32 if last else np.uint64, max_memory // 2))
            results = stack.enter_context(
                map_threads(lambda c, job: c.count(shard, job.start, job.stop, runs, unit), jobs, counters)
            )
            for job, (lengths, new_columns, new_values) in zip(jobs, results, strict=True):
                row_starts[job.start + 1 : job.stop + 1] = columns.size + lengths.cumsum()
                columns.append(new_columns)
                values.append(new_values)
                bar.update(int(occurrences[job.stop] - occurrences[job.start]))
            self.runs.append((row_starts, columns.array(), values.array()))
        return SparseRows(*self.runs[-1], self.n_columns)  # type: ignore[call-arg]
