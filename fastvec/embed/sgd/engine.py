"""The engines that train rounds on this machine's threads, and the choice between them."""

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import ceil_div
from fastvec.core.threads import run_threads
from fastvec.embed.sgd.hogwild import HogwildThreads, count_hogwild_threads
from fastvec.embed.sgd.ngram_rows import NgramRows
from fastvec.embed.sgd.schedule import Round, RoundLengths, Segments
from fastvec.embed.sgd.sharded import (
    OutputShard,
    count_output_shards,
    merge_input_copies,
    round_lengths_for_merging,
)
from fastvec.embed.sgd.training_setup import LossTotals, TrainingSetup

JOBS_PER_THREAD = 64  # in a Hogwild round, at whose end threads idle while the last jobs finish
MAX_LOCAL_SHARDS = 4  # Eight are a fifth faster, but lower the scores on word pairs.
# Bounds on a round in which input rows are copied or composed, and so go stale.
MAX_STALE_TOKENS = 1_000_000
MAX_STALE_JOBS = 50
LONG_RUN_TOKENS = 70_000_000  # over all epochs; a subword run this long gets the longest rounds
WELL_TRAINED_USES = 300  # So does a run that uses its median word this often.
MIN_SUBWORD_ROUND_TOKENS = 2500  # A shorter round gains little, and is mostly overhead.
# With subwords, `MAX_STALE_TOKENS` is a dozen jobs between two passes over the n-grams, which is
# too few to share. Four or more threads get longer rounds and shorter jobs, by up to these factors.
MAX_ROUND_FACTOR = 2
MAX_JOB_FACTOR = 4


class Engine(Protocol):
    """Trains the rounds of a schedule on a matrix of input rows and one of output rows."""

    description: str  # for the log
    round_lengths: RoundLengths

    def train(self, round: Round) -> LossTotals:
        """Train a round, or on a cluster start it. Return the latest round's totals, to show."""

    def take_totals(self, *, update_matrices: bool) -> LossTotals:
        """Return the totals since the last call.

        Only after `update_matrices` are the caller's matrices sure to hold all the training.
        """


class LocalEngine(ABC):
    """An `Engine` whose tokens are in this process. A subclass says how threads share a round."""

    description: str
    round_lengths: RoundLengths
    n_threads: int

    def __init__(self, setup: TrainingSetup, tokens: NDArray[np.int32]) -> None:
        self.setup = setup
        self.tokens = tokens
        self.totals = np.zeros(2)

    def train(self, round: Round) -> LossTotals:
        """Train a round, and return its totals."""
        totals = self._train_segments(self.setup.schedule.segments(self.tokens, round), round)
        self.totals += totals
        return totals

    def take_totals(self, *, update_matrices: bool) -> LossTotals:
        """Return the totals since the last call, and reset them."""
        totals = self.totals
        self.totals = np.zeros(2)
        return totals

    @abstractmethod
    def _train_segments(self, segments: Segments, round: Round) -> LossTotals:
        """Train on a round's segments, and return their totals."""


class HogwildEngine(LocalEngine):
    """Threads race on the caller's matrices."""

    def __init__(
        self,
        setup: TrainingSetup,
        tokens: NDArray[np.int32],
        inputs: NDArray[np.float32],
        outputs: NDArray[np.float32],
        n_threads: int,
    ) -> None:
        super().__init__(setup, tokens)
        self.n_threads = max(1, min(n_threads, setup.schedule.jobs_per_epoch))
        self.description = f"Hogwild, threads={self.n_threads}"
        self.threads = HogwildThreads(setup, inputs, outputs, self.n_threads)
        length = JOBS_PER_THREAD * self.n_threads * setup.schedule.segments_per_job
        self.round_lengths = RoundLengths(shortest=length, longest=length)

    def _train_segments(self, segments: Segments, round: Round) -> LossTotals:
        return self.threads.train(segments, round)


class SubwordEngine(LocalEngine):
    """Hogwild on word vectors that are composed from n-gram rows before each round."""

    def __init__(
        self,
        setup: TrainingSetup,
        tokens: NDArray[np.int32],
        ngrams: NgramRows,
        outputs: NDArray[np.float32],
        n_threads: int,
    ) -> None:
        super().__init__(setup, tokens)
        self.ngrams = ngrams
        schedule = setup.schedule
        # The bounds suit two threads, and are scaled by how many times two there are.
        thread_pairs = max(1, min(n_threads, schedule.jobs_per_epoch) // 2)
        self.round_lengths = round_lengths_for_merging(
            schedule,
            n_copies=2,
            max_tokens=_subword_round_tokens(setup, thread_pairs),
            max_jobs=MAX_STALE_JOBS,
        )
        segments_per_job = max(1, schedule.segments_per_job // min(thread_pairs, MAX_JOB_FACTOR))
        jobs_per_round = ceil_div(max(1, self.round_lengths.longest), segments_per_job)
        self.n_threads = min(n_threads, max(2, schedule.jobs_per_epoch), jobs_per_round)
        self.description = f"Hogwild with subwords, threads={self.n_threads}"
        self.threads = HogwildThreads(
            setup, ngrams.word_vectors, outputs, self.n_threads, segments_per_job=segments_per_job
        )

    def _train_segments(self, segments: Segments, round: Round) -> LossTotals:
        segments = segments.compact(self.setup.examples.margin)
        self.ngrams.compose_words(self.setup.examples.input_ids(segments.tokens))
        totals = self.threads.train(segments, round)
        self.ngrams.apply_word_changes()
        return totals


def _subword_round_tokens(setup: TrainingSetup, thread_pairs: int) -> int:
    """Return the most tokens in a round with subwords.

    Words learn from each other's n-grams only between rounds. The shorter the run, the more its
    vectors rest on that, and so the more rounds it gets. Where most words are well trained by
    themselves, many merges would only blur them.
    """
    run_tokens = setup.schedule.n_tokens * setup.schedule.epochs
    run_fraction = run_tokens / LONG_RUN_TOKENS
    median_uses = setup.n_examples * np.median(setup.examples.input_frequencies)
    if run_fraction >= 1 or median_uses >= WELL_TRAINED_USES:
        return MAX_STALE_TOKENS * min(thread_pairs, MAX_ROUND_FACTOR)
    shortest = max(MIN_SUBWORD_ROUND_TOKENS, run_tokens / setup.max_subword_rounds)
    return int(max(shortest, MAX_STALE_TOKENS * run_fraction**2.5))


class ShardedEngine(LocalEngine):
    """One thread for each output shard, so that nothing races and a seed fixes the result."""

    def __init__(
        self,
        setup: TrainingSetup,
        tokens: NDArray[np.int32],
        inputs: NDArray[np.float32],
        outputs: NDArray[np.float32],
        n_shards: int,
    ) -> None:
        super().__init__(setup, tokens)
        self.inputs = inputs
        self.outputs = outputs
        self.n_threads = n_shards
        self.description = f"sharded, threads={n_shards}"
        self.round_lengths = round_lengths_for_merging(
            setup.schedule, n_shards, max_tokens=MAX_STALE_TOKENS, max_jobs=MAX_STALE_JOBS
        )
        self.shards = [
            OutputShard(setup, outputs[shard::n_shards], shard, n_shards)
            for shard in range(n_shards)
        ]

    def take_totals(self, *, update_matrices: bool) -> LossTotals:
        """Return the totals since the last call, and if asked copy the shards' output rows back."""
        if update_matrices:
            for number, shard in enumerate(self.shards):
                self.outputs[number :: len(self.shards)] = shard.outputs
        return super().take_totals(update_matrices=update_matrices)

    def _train_segments(self, segments: Segments, round: Round) -> LossTotals:
        """Let every shard train a copy of the round's input rows, and then merge the copies."""
        segments, input_ids = self._find_inputs(segments)

        def train_shard(shard: OutputShard) -> LossTotals:
            copies = shard.input_copies[: len(input_ids)]
            self.inputs.take(input_ids, axis=0, out=copies, mode="clip")  # "clip" needs no buffer.
            return shard.train(segments, round, input_ids)

        totals = run_threads(train_shard, self.shards, self.n_threads)
        all_copies = [shard.input_copies for shard in self.shards]
        merge_input_copies(self.inputs, input_ids, all_copies, self.n_threads)
        return np.sum(totals, axis=0)

    def _find_inputs(self, segments: Segments) -> tuple[Segments, NDArray[np.int32]]:
        """Return the segments as the shards are to read them, and the input rows that they use."""
        segments = segments.compact(self.setup.examples.margin)
        return segments, self.setup.examples.input_ids(segments.tokens)


def choose_local_engine(
    setup: TrainingSetup,
    tokens: NDArray[np.int32],
    inputs: NDArray[np.float32],
    outputs: NDArray[np.float32],
    *,
    ngrams: NgramRows | None = None,
    n_threads: int,
    reproducible: bool,
) -> LocalEngine:
    """Return a Hogwild engine, unless a run that must be `reproducible` can be sharded.

    A reproducible run that cannot be sharded gets one thread.
    """
    # Subwords are not sharded: merging the shards' changes, and then the changes of an n-gram's
    # words, costs accuracy.
    if reproducible and ngrams is None:
        n_shards = count_output_shards(setup, min(n_threads, MAX_LOCAL_SHARDS))
        if n_shards > 1:
            return ShardedEngine(setup, tokens, inputs, outputs, n_shards)
    n_threads = 1 if reproducible else count_hogwild_threads(setup, n_threads)
    if ngrams is None:
        return HogwildEngine(setup, tokens, inputs, outputs, n_threads)
    return SubwordEngine(setup, tokens, ngrams, outputs, n_threads)
