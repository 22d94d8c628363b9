"""The order in which word2vec visits a corpus, and its rate at each point."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.sgd import gather_segments

JOB_PRODUCTS = 4e8  # of two floats; some ten milliseconds, which keeps Ctrl-C prompt
MIN_SEGMENTS = 4096  # visiting this many in random order mixes the topics of a corpus
MIN_SEGMENT = 128  # tokens
MIN_RATES = 64  # a segment has one rate, so a tiny run gets shorter ones to let the rate fall
SINGLE_PASS_FALL = 0.2  # one epoch holds its first rate until this share of the text is left
MAX_HELD_RATE = 0.05  # a higher rate may diverge if it is held, so it falls to this first
MAX_HELD_STEP = 0.3  # the same bound for the summed rates of a word's pairs
PROBE_SEGMENTS = 16
FINAL_RATE = 1e-4  # as a share of the first


class Round(NamedTuple):
    """The segments from `start` to `stop` in an epoch's order."""

    epoch: int
    start: int
    stop: int


class Pace(NamedTuple):
    """A round has `growth` times as many segments as came before it, within two bounds.

    Rows change fastest at first, so that is when their copies must meet most often.
    """

    shortest: int
    longest: int
    growth: float = 0


class Stretch(NamedTuple):
    """Text to train on: `segments` holds rows of (start, stop) in `tokens`, each with its rate."""

    tokens: NDArray[np.int32]
    segments: NDArray[np.int64]
    rates: NDArray[np.float32]

    def cut(self, reach: int) -> "Stretch":
        """Return the same with a text of its own, in which windows see `reach` past a segment."""
        return Stretch(*gather_segments.cut(self.tokens, self.segments, reach), self.rates)

    @staticmethod
    def join(parts: "list[Stretch]") -> "Stretch":
        """Put stretches together in the order of their rates."""
        tokens, segments, rates = zip(*parts, strict=True)
        starts = np.cumsum([0, *map(len, tokens)])
        moved = np.concatenate(
            [part + start for part, start in zip(segments, starts, strict=False)]
        )
        order = np.argsort(-np.concatenate(rates), kind="stable")
        return Stretch(np.concatenate(tokens), moved[order], np.concatenate(rates)[order])


def stable_rate(rate: float, n_pairs: int) -> float:
    """Return the highest rate up to `rate` that can be held, with so many predictions a word."""
    return min(rate, MAX_HELD_RATE, MAX_HELD_STEP / n_pairs)


class Schedule:
    """Cuts a run into rounds. `cost` estimates the products of two floats that a token takes.

    The rate falls linearly, but a single epoch stays at `held_rate` or above until near its end.

    What a round does depends only on the seed and on where the round is, so a run can resume.
    """

    def __init__(
        self, n_tokens: int, epochs: int, cost: float, rate: float, seed: int, held_rate: float = 0
    ) -> None:
        self.n_tokens, self.epochs, self.rate, self.seed = n_tokens, epochs, rate, seed
        self.held_rate = held_rate
        job_tokens = max(1, int(JOB_PRODUCTS / cost))
        shortest = min(MIN_SEGMENT, 1 + n_tokens * epochs // MIN_RATES)
        self.segment = min(max(shortest, n_tokens // MIN_SEGMENTS), job_tokens)
        self.n_segments = -(-n_tokens // self.segment)
        self.per_job = job_tokens // self.segment
        self._orders: dict[int, tuple[int, np.ndarray]] = {}  # of each shard, in the latest epoch

    @property
    def probe(self) -> Round:
        """A round that is outside the run and has a rate of 0, to measure the loss on a sample."""
        return Round(self.epochs, 0, min(PROBE_SEGMENTS, self.n_segments))

    def rounds(self, epoch: int, start: int, pace: Pace) -> Iterator[Round]:
        """Yield the rounds of an epoch from segment `start` on."""
        while start < self.n_segments:
            grown = int(pace.growth * (epoch * self.n_segments + start))
            length = min(max(grown, pace.shortest), pace.longest)
            yield Round(epoch, start, start := min(start + max(1, length), self.n_segments))

    def stretch(self, tokens: NDArray[np.int32], round: Round, shard: int = 0) -> Stretch:
        """Return a round's part of the text, or of one of the shards that make it up."""
        n = -(-len(tokens) // self.segment)
        if self._orders.get(shard, [None])[0] != round.epoch:
            rng = np.random.default_rng([self.seed, round.epoch, shard])
            self._orders[shard] = round.epoch, rng.permutation(n)
        # Shards are out of step, or the first rounds would take nothing from any of them.
        lead = int(shard * (5**0.5 - 1) / 2 % 1 * self.n_segments)
        first, stop = ((place * n + lead) // self.n_segments for place in round[1:])
        starts = self._orders[shard][1][first:stop] * self.segment
        segments = np.stack([starts, np.minimum(starts + self.segment, len(tokens))], axis=1)
        epochs_left = self.epochs - round.epoch - np.arange(first, stop) / max(n, 1)
        rates = self.rate * np.maximum(epochs_left / self.epochs, FINAL_RATE)
        if round == self.probe:
            rates[:] = 0
        elif self.epochs == 1:
            # A single pass meets only fresh text, so a held rate gains more than its noise costs.
            held = np.minimum(rates / SINGLE_PASS_FALL, self.held_rate)
            rates = np.maximum(rates, held)
        return Stretch(tokens, segments, rates.astype(np.float32))

    def jobs(
        self, stretch: Stretch, round: Round, rank: int, per_job: int
    ) -> Iterator[tuple[Stretch, int]]:
        """Yield a stretch in pieces for threads, each with a seed."""
        rng = np.random.default_rng([self.seed, *round, rank])
        for first in range(0, len(stretch.rates), per_job):
            part = slice(first, first + per_job)
            job = Stretch(stretch.tokens, stretch.segments[part], stretch.rates[part])
            yield job, int(rng.integers(2**63))
