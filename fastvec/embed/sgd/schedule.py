"""The order in which SGD visits a text, and the learning rate at each point.

A segment is a run of consecutive tokens, and has one learning rate. An epoch visits every segment
once, in random order. A round is a run of that order, after which the threads meet. A job is the
few segments of a round that a thread trains in one call of its kernel.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.sgd import gather_segments
from fastvec.core.memory import ceil_div

JOB_PRODUCTS = 4e8  # multiplications in a job: some ten milliseconds, which keeps Ctrl-C prompt
MIN_SEGMENTS = 4096  # visiting this many in random order mixes the topics of a corpus
MIN_SEGMENT_LENGTH = 128  # tokens
MIN_RATE_STEPS = 64  # A tiny run gets shorter segments, so that its rate falls in this many steps.
SINGLE_EPOCH_DECAY = 0.2  # A single epoch holds its rate until this fraction of the text is left.
MAX_HELD_RATE = 0.05  # A higher rate may diverge if it is held, so it falls to this first.
MAX_HELD_RATE_SUM = 0.3  # the same bound for the summed rates of an example's predictions
FINAL_RATE_FRACTION = 1e-4  # of the first learning rate
PROBE_SEGMENTS = 16  # the sample on which the loss is measured before and after a run
INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2  # Its multiples, modulo 1, are spread evenly.


class Round(NamedTuple):
    """The segments from `start` to `stop` in an epoch's order."""

    epoch: int
    start: int
    stop: int


class RoundLengths(NamedTuple):
    """A round has `growth` times as many segments as were trained before it, within two bounds.

    Rows change fastest at first, so that is when their copies must be merged most often.
    """

    shortest: int
    longest: int
    growth: float = 0


class Segments(NamedTuple):
    """Text to train on. Each row of `bounds` is the (start, stop) of a segment in `tokens`."""

    tokens: NDArray[np.int32]
    bounds: NDArray[np.int64]
    learning_rates: NDArray[np.float32]

    def compact(self, margin: int) -> "Segments":
        """Return the segments in a copy of just their tokens, and `margin` more on either side."""
        tokens, bounds = gather_segments.copy_segments(self.tokens, self.bounds, margin)
        return Segments(tokens, bounds, self.learning_rates)


class Job(NamedTuple):
    """The work of one kernel call."""

    segments: Segments
    seed: int


def highest_held_rate(learning_rate: float, predictions_per_example: int) -> float:
    """Return the highest rate, up to `learning_rate`, that stays stable when it does not decay."""
    return min(learning_rate, MAX_HELD_RATE, MAX_HELD_RATE_SUM / predictions_per_example)


class Schedule:
    """Cuts a run of `epochs` passes over `n_tokens` tokens into segments, jobs and rounds.

    `token_cost` estimates the multiplications that a token takes. The rate falls linearly from
    `learning_rate`, but a single epoch stays at `held_rate` or above until near its end. A
    long text is cut into at least `min_segments` segments.

    What a round does depends only on the seed and on where the round is, so a run can resume.
    """

    def __init__(
        self,
        *,
        n_tokens: int,
        epochs: int,
        token_cost: float,
        learning_rate: float,
        seed: int,
        held_rate: float = 0,
        min_segments: int = MIN_SEGMENTS,
    ) -> None:
        self.n_tokens = n_tokens
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.held_rate = held_rate
        self.seed = seed
        tokens_per_job = max(1, int(JOB_PRODUCTS / token_cost))
        min_length = min(MIN_SEGMENT_LENGTH, 1 + n_tokens * epochs // MIN_RATE_STEPS)
        self.segment_length = min(max(min_length, n_tokens // min_segments), tokens_per_job)
        self.n_segments = ceil_div(n_tokens, self.segment_length)
        self.segments_per_job = tokens_per_job // self.segment_length
        self._latest_orders: dict[int, tuple[int, np.ndarray]] = {}  # (epoch, order) by text shard

    @property
    def jobs_per_epoch(self) -> int:
        return ceil_div(self.n_segments, self.segments_per_job)

    @property
    def probe_round(self) -> Round:
        """A round outside the run, with a learning rate of 0, to measure the loss on a sample."""
        return Round(self.epochs, 0, min(PROBE_SEGMENTS, self.n_segments))

    def rounds(self, epoch: int, start: int, lengths: RoundLengths) -> Iterator[Round]:
        """Yield the rounds of an epoch, from place `start` in its order of segments."""
        while start < self.n_segments:
            n_trained = epoch * self.n_segments + start
            length = min(max(int(lengths.growth * n_trained), lengths.shortest), lengths.longest)
            stop = min(start + max(1, length), self.n_segments)
            yield Round(epoch, start, stop)
            start = stop

    def segments(self, tokens: NDArray[np.int32], round: Round, text_shard: int = 0) -> Segments:
        """Return the segments that a round trains on, with their learning rates.

        `tokens` is the whole text, or on a cluster its shard number `text_shard`. A round takes
        the same fraction of each shard.
        """
        n_local = ceil_div(len(tokens), self.segment_length)
        # Shards round their fractions at different points, or the first rounds, which are short,
        # would take nothing from any of them.
        phase = int(text_shard * INVERSE_GOLDEN_RATIO % 1 * self.n_segments)
        first = (round.start * n_local + phase) // self.n_segments
        stop = (round.stop * n_local + phase) // self.n_segments
        order = self._segment_order(round.epoch, text_shard, n_local)
        starts = order[first:stop] * self.segment_length
        stops = np.minimum(starts + self.segment_length, len(tokens))
        rates = self._learning_rates(round, np.arange(first, stop) / max(n_local, 1))
        return Segments(tokens, np.stack([starts, stops], axis=1), rates.astype(np.float32))

    def jobs(self, segments: Segments, round: Round, segments_per_job: int) -> Iterator[Job]:
        """Yield a round's segments a few at a time. Each job has a seed of its own."""
        rng = np.random.default_rng([self.seed, *round, 0])
        for first in range(0, len(segments.bounds), segments_per_job):
            part = slice(first, first + segments_per_job)
            yield Job(
                Segments(segments.tokens, segments.bounds[part], segments.learning_rates[part]),
                seed=int(rng.integers(2**63)),
            )

    def _segment_order(self, epoch: int, text_shard: int, n_segments: int) -> np.ndarray:
        """Return the random order of a shard's segments in an epoch, cached for its rounds."""
        latest = self._latest_orders.get(text_shard)
        if latest is None or latest[0] != epoch:
            rng = np.random.default_rng([self.seed, epoch, text_shard])
            latest = self._latest_orders[text_shard] = epoch, rng.permutation(n_segments)
        return latest[1]

    def _learning_rates(self, round: Round, epoch_fractions: np.ndarray) -> np.ndarray:
        """Return the rate at each of these fractions of the way through the round's epoch."""
        if round == self.probe_round:
            return np.zeros_like(epoch_fractions)
        epochs_left = self.epochs - round.epoch - epoch_fractions
        rates = self.learning_rate * np.maximum(epochs_left / self.epochs, FINAL_RATE_FRACTION)
        if self.epochs > 1:
            return rates
        # A single pass meets only fresh text, so a held rate gains more than its noise costs.
        return np.maximum(rates, np.minimum(rates / SINGLE_EPOCH_DECAY, self.held_rate))
