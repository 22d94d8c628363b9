"""The engines that train rounds on this machine's threads, and the choice between them."""

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import ceil_div
from fastvec.embed.sgd.hogwild import HogwildThreads, count_hogwild_threads
from fastvec.embed.sgd.ngram_rows import NgramRows
from fastvec.embed.sgd.replicas import ReplicaThreads, count_replicas
from fastvec.embed.sgd.schedule import Round, RoundLengths, Segments
from fastvec.embed.sgd.training_setup import LossTotals, TrainingSetup

JOBS_PER_THREAD = 64  # in a round, at whose end threads idle while the last jobs finish
# Bounds on a round with subwords, in which the composed words go stale.
MAX_STALE_TOKENS = 1_000_000
MAX_STALE_JOBS = 50
STALE_TOKENS_PER_WORD = 15  # A large vocabulary takes longer to compose, and raises both bounds.
SUBWORD_ROUND_GROWTH = 0.2  # A round is at most this fraction of the text trained before it,
FIRST_SUBWORD_ROUND = 1 / 400  # or this fraction of the run, whichever is more.
LONG_RUN_TOKENS = 70_000_000  # over all epochs; a subword run this long gets the longest rounds
WELL_TRAINED_USES = 300  # So does a run that uses its median word this often.
MIN_SUBWORD_ROUND_TOKENS = 2500  # A shorter round gains little, and is mostly overhead.
# With subwords, `MAX_STALE_TOKENS` is a dozen jobs between two passes over the n-grams, which is
# too few to share. Four or more threads get longer rounds and shorter jobs, by up to these factors.
MAX_ROUND_FACTOR = 2
MAX_JOB_FACTOR = 4
MIN_REPLICA_TOKENS = 20_000  # in a round with subwords; with fewer, copying rows costs too much
# A round with so many tokens for each word meets most words, so finding those would not pay.
FULL_ROUND_TOKENS_PER_WORD = 10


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


class ReplicaEngine(LocalEngine):
    """Threads train copies of rows and merge them in a fixed order, so a seed fixes the result."""

    def __init__(
        self,
        setup: TrainingSetup,
        tokens: NDArray[np.int32],
        inputs: NDArray[np.float32],
        outputs: NDArray[np.float32],
        n_replicas: int,
    ) -> None:
        super().__init__(setup, tokens)
        self.n_threads = n_replicas
        self.description = f"replicas, threads={n_replicas}"
        self.threads = ReplicaThreads(setup, inputs, outputs, n_replicas)
        length = JOBS_PER_THREAD * n_replicas * setup.schedule.segments_per_job
        self.round_lengths = RoundLengths(shortest=length, longest=length)

    def _train_segments(self, segments: Segments, round: Round) -> LossTotals:
        return self.threads.train(segments, round)


class SubwordEngine(LocalEngine):
    """Trains word vectors that are composed from n-gram rows before each round.

    Within a round the threads race, or are replicas if the run must be `reproducible`.
    """

    threads: HogwildThreads | ReplicaThreads

    def __init__(
        self,
        setup: TrainingSetup,
        tokens: NDArray[np.int32],
        ngrams: NgramRows,
        outputs: NDArray[np.float32],
        n_threads: int,
        *,
        reproducible: bool,
    ) -> None:
        super().__init__(setup, tokens)
        self.ngrams = ngrams
        schedule, inputs = setup.schedule, ngrams.word_vectors
        # The bounds suit two threads, and are scaled by how many times two there are.
        thread_pairs = max(1, min(n_threads, schedule.jobs_per_epoch) // 2)
        self.round_lengths = _subword_round_lengths(setup, thread_pairs)
        n_segments = max(1, self.round_lengths.longest)
        segments_per_job = max(1, schedule.segments_per_job // min(thread_pairs, MAX_JOB_FACTOR))
        if reproducible:
            limit = min(n_segments, n_segments * schedule.segment_length // MIN_REPLICA_TOKENS)
        else:
            limit = min(max(2, schedule.jobs_per_epoch), ceil_div(n_segments, segments_per_job))
        self.n_threads = max(1, min(n_threads, limit))
        if reproducible and self.n_threads > 1:
            self.description = f"replicas with subwords, threads={self.n_threads}"
            self.threads = ReplicaThreads(setup, inputs, outputs, self.n_threads)
        else:
            self.description = f"Hogwild with subwords, threads={self.n_threads}"
            self.threads = HogwildThreads(
                setup, inputs, outputs, self.n_threads, segments_per_job=segments_per_job
            )

    def _train_segments(self, segments: Segments, round: Round) -> LossTotals:
        n_tokens = len(segments.bounds) * self.setup.schedule.segment_length
        if n_tokens >= FULL_ROUND_TOKENS_PER_WORD * self.setup.n_input_rows:
            self.ngrams.compose_words()
        else:
            segments = segments.compact(self.setup.examples.margin)
            self.ngrams.compose_words(self.setup.examples.input_ids(segments.tokens))
        totals = self.threads.train(segments, round)
        self.ngrams.apply_word_changes()
        return totals


def _subword_round_lengths(setup: TrainingSetup, thread_pairs: int) -> RoundLengths:
    """Return the lengths of the rounds with subwords."""
    schedule = setup.schedule
    max_tokens = _subword_round_tokens(setup, thread_pairs)
    max_jobs = int(MAX_STALE_JOBS * max(1, max_tokens / MAX_STALE_TOKENS))
    return RoundLengths(
        shortest=int(FIRST_SUBWORD_ROUND * schedule.n_segments * schedule.epochs),
        longest=min(max_tokens // schedule.segment_length, max_jobs * schedule.segments_per_job),
        growth=SUBWORD_ROUND_GROWTH,
    )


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
        # Longer rounds are only for a longer run, so that it has no fewer of them.
        by_words = min(STALE_TOKENS_PER_WORD * setup.n_input_rows, MAX_STALE_TOKENS * run_fraction)
        return int(max(by_words, MAX_STALE_TOKENS * min(thread_pairs, MAX_ROUND_FACTOR)))
    shortest = max(MIN_SUBWORD_ROUND_TOKENS, run_tokens / setup.max_subword_rounds)
    return int(max(shortest, MAX_STALE_TOKENS * run_fraction**2.5))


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
    """Return an engine whose threads race, or are replicas if the run must be `reproducible`."""
    n_threads = (count_replicas if reproducible else count_hogwild_threads)(setup, n_threads)
    if ngrams is not None:
        return SubwordEngine(setup, tokens, ngrams, outputs, n_threads, reproducible=reproducible)
    if reproducible and n_threads > 1:
        return ReplicaEngine(setup, tokens, inputs, outputs, n_threads)
    return HogwildEngine(setup, tokens, inputs, outputs, n_threads)
