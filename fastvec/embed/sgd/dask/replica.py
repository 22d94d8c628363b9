"""The actor on a worker: a replica of the whole model, and a share of the text to train it on."""

import copy
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from fastvec._native.sgd import gather_segments
from fastvec.core.memory import aligned_zeros
from fastvec.core.threads import blas_threads
from fastvec.distributed.peers import Peers
from fastvec.embed.sgd.dask.combiners import choose_combiner
from fastvec.embed.sgd.dask.merging import Merger
from fastvec.embed.sgd.dask.plan import MergePlan
from fastvec.embed.sgd.hogwild import HogwildThreads, count_hogwild_threads
from fastvec.embed.sgd.schedule import Round
from fastvec.embed.sgd.training_setup import LossTotals, TrainingSetup

Weights = NDArray[np.float32]
"""Rows of the input and the output matrix, in the shape (2, rows, padded columns)."""

Snapshot = dict[int, Weights]
"""The rows of some homes at the end of a round, by the home's rank."""


class Replica:
    """Lives on a worker. `start` has the rows of its own home, and `connect` fetches the others."""

    def __init__(
        self, peers: Peers, start: Snapshot, setup: TrainingSetup, plan: MergePlan, n_threads: int
    ) -> None:
        self.peers = peers
        self.plan = plan
        self.examples_per_token = setup.examples.n_per_epoch / setup.schedule.n_tokens
        self.totals = np.zeros(2)
        own_rows = start[peers.rank]
        self.weights = aligned_zeros((2, plan.n_padded_rows, own_rows.shape[2]), np.float32)
        self.weights[:, plan.home_rows(peers.rank).ravel()] = own_rows
        self.merger: Merger | None = None
        if peers.size > 1:
            self.merger = Merger(self.weights, peers, plan, choose_combiner(setup), n_threads)

        self.schedule = copy.copy(setup.schedule)
        self.schedule.seed += peers.rank << 64  # Each replica draws its own random numbers.
        setup = setup._replace(schedule=self.schedule)
        inputs, outputs = self.weights[:, : setup.n_input_rows]
        self.threads = HogwildThreads(
            setup, inputs, outputs, count_hogwild_threads(setup, n_threads)
        )

    def connect(self, *text_shards: NDArray[np.int32]) -> None:
        """Deal these shards of the text out to all replicas, and fetch the other homes' rows."""
        self.peers.connect()
        self.tokens = _deal_text(self.peers, text_shards, self.schedule.segment_length)
        if self.merger:
            self.merger.fetch_all()

    def train(self, round: Round, homes_to_keep: Sequence[int]) -> Snapshot:
        """Train a round, after which all replicas are equal. Return a copy of some homes' rows."""
        if self.merger and round != self.schedule.probe_round:
            with blas_threads(1, with_scipy=False):
                self._train_and_merge(round, self.merger)
        else:
            self._train_step(round)
        return {home: self.copy_home(home) for home in homes_to_keep}

    def take_totals(self) -> LossTotals:
        """Return the totals since the last call, and reset them."""
        totals = self.totals
        self.totals = np.zeros(2)
        return totals

    def copy_home(self, rank: int) -> Weights:
        """Return the rows of a home. A sole replica, which keeps no snapshot, makes no copy."""
        if not self.merger:
            return self.weights
        return self.weights.take(self.plan.home_rows(rank).ravel(), axis=1)

    def _train_step(self, step: Round) -> float:
        """Train on this replica's text of a step. Return the sum of its examples' rates."""
        segments = self.schedule.segments(self.tokens, step, self.peers.rank)
        self.totals += self.threads.train(segments, step)
        lengths = segments.bounds[:, 1] - segments.bounds[:, 0]
        return self.examples_per_token * float((lengths * segments.learning_rates).sum())

    def _train_and_merge(self, round: Round, merger: Merger) -> None:
        """Train a round's steps. The blocks that are due after one are merged during the next."""
        steps = self.plan.steps(round)
        exchange: Future[None] | None = None
        with ThreadPoolExecutor(1) as background:
            for number, step in enumerate(steps):
                merger.rate_sums += self._train_step(step)
                if exchange:
                    exchange.result()
                    merger.correct()
                with np.errstate(all="ignore"):  # The client reports a divergence.
                    merger.combiner.observe(self.weights, number)
                if step != steps[-1]:
                    merger.take(self.plan.due_blocks(number, len(steps)))
                    exchange = background.submit(merger.exchange)
        merger.merge_all()


def _deal_text(
    peers: Peers, shards: Sequence[NDArray[np.int32]], segment_length: int
) -> NDArray[np.int32]:
    """Deal the segments of the shards out to the replicas in turn, and return this one's share.

    Replicas that each had one part of the text, with its own topics or language, would drift apart.
    """
    if peers.size == 1:
        return shards[0] if len(shards) == 1 else np.concatenate(shards)

    def share_of(shard: NDArray[np.int32], receiver: int) -> NDArray[np.int32]:
        first = (receiver + peers.rank) % peers.size * segment_length
        starts = np.arange(first, len(shard), peers.size * segment_length, dtype=np.int64)
        bounds = np.stack([starts, np.minimum(starts + segment_length, len(shard))], axis=1)
        return gather_segments.copy_segments(shard, bounds, 0)[0]

    shares = [
        np.concatenate([np.zeros(0, np.int32), *(share_of(shard, rank) for shard in shards)])
        for rank in range(peers.size)
    ]
    lengths = np.zeros((peers.size, 1), np.int64)
    peers.all_to_all(np.array([[len(share)] for share in shares], np.int64), lengths)
    tokens = np.empty(lengths.sum(), np.int32)
    peers.all_to_all(shares, np.split(tokens, lengths.cumsum()[:-1]))
    return tokens
