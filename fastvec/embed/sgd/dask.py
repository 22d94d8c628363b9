"""Sharded training on a Dask cluster, with an actor for each output shard.

Actor `r` of `R` is also the home of the input rows `r::R`: it sends them to all actors before a
round, and merges the trained copies that come back.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fastvec.distributed.actor_group import ActorGroup
from fastvec.embed.sgd.schedule import Round, Schedule, Segments
from fastvec.embed.sgd.sharded import (
    OutputShard,
    aligned_copy,
    count_output_shards,
    merge_input_copies,
    round_lengths_for_merging,
)
from fastvec.embed.sgd.training_setup import LossTotals, TrainingSetup
from fastvec.text.corpus.shards import Shards

if TYPE_CHECKING:
    from distributed import Future

# Bounds on a round. Every actor holds all of a round's text.
MAX_ROUND_TOKENS = 250_000_000
MAX_ROUND_JOBS_PER_ACTOR = 2000
MAX_SNAPSHOT_OVERHEAD = 0.03  # share of run time spent on snapshots for recovering a lost worker

TrainedCopies = list[NDArray[np.float32] | None]
"""Every actor's copy of one actor's input rows. That actor's own copy does not travel: None."""


class ShardActor:
    """Lives on a worker. `start` is the setup, and this actor's input rows and output rows."""

    def __init__(
        self,
        start: tuple[TrainingSetup, NDArray[np.float32], NDArray[np.float32]],
        rank: int,
        n_actors: int,
        n_threads: int,
    ) -> None:
        setup, home_inputs, outputs = start
        self.examples = setup.examples
        self.home_inputs = aligned_copy(home_inputs)
        self.shard = OutputShard(setup, outputs, rank, n_actors, n_threads)
        self.rank = rank
        self.n_actors = n_actors
        self.n_threads = n_threads
        self.totals = np.zeros(2)

    def begin_round(
        self, trained_copies: TrainedCopies | None, parts: list[Segments]
    ) -> NDArray[np.float32]:
        """Merge the last round's copies, and take in the next round's segments from all the text.

        Return those of this actor's input rows that the next round uses.
        """
        self._merge(trained_copies)
        self.segments = Segments.concatenate(parts)
        self.input_ids = self.examples.input_ids(self.segments.tokens)
        homes = self.input_ids % self.n_actors
        positions = [np.flatnonzero(homes == rank) for rank in range(self.n_actors)]
        # For each actor, where its rows lie in `input_ids` and in the shard's copies.
        self.positions: list[NDArray[np.intp] | slice] = [*positions]
        # Hogwild threads need the commonest rows first, since those are hot. A single thread can
        # have the rows grouped by their home, so that they move as slices.
        if self.n_threads == 1:
            self.input_ids = self.input_ids[np.concatenate(positions)]
            edges = np.cumsum([0, *map(len, positions)])
            self.positions = [slice(start, stop) for start, stop in pairwise(edges)]
        self.sent_rows = self.input_ids[self.positions[self.rank]] // self.n_actors
        return self.home_inputs.take(self.sent_rows, axis=0)

    def train(self, round: Round, input_rows: list[NDArray[np.float32]]) -> list[np.ndarray | None]:
        """Train a round on the input rows that each actor's `begin_round` has returned.

        Return the trained copies for each actor, with None for this one, and then the totals.
        """
        copies = self.shard.input_copies
        for positions, rows in zip(self.positions, input_rows, strict=True):
            copies[positions] = rows
        totals = self.shard.train(self.segments, round, self.input_ids)
        self.totals += totals
        # Views are safe to return, because every actor has merged them before any trains again.
        trained = [copies[positions] for positions in self.positions]
        self.own_copy = trained[self.rank]
        return [*trained[: self.rank], None, *trained[self.rank + 1 :], totals]

    def take_totals(self) -> LossTotals:
        """Return the totals since the last call, and reset them."""
        totals = self.totals
        self.totals = np.zeros(2)
        return totals

    def fetch_rows(
        self, trained_copies: TrainedCopies | None
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Merge the last round's copies, and return this actor's input rows and output rows."""
        self._merge(trained_copies)
        return self.home_inputs, self.shard.outputs

    def _merge(self, trained_copies: TrainedCopies | None) -> None:
        """Merge the copies of the rows that `begin_round` last sent, unless none are pending."""
        if trained_copies:
            copies = [self.own_copy if copy is None else copy for copy in trained_copies]
            merge_input_copies(self.home_inputs, self.sent_rows, copies, self.n_threads)


def _extract_round(
    tokens: NDArray[np.int32], schedule: Schedule, round: Round, text_shard: int, margin: int
) -> Segments:
    """Copy a round's segments out of one shard of the text, to be sent to every actor."""
    return schedule.segments(tokens, round, text_shard).compact(margin)


class ClusterEngine:
    """An `Engine` for a text whose shards lie on a cluster.

    `inputs` and `outputs` are the snapshot from which the actors start, and to which they go back
    when a worker is lost. An actor's threads race, so a `reproducible` run has an actor for each
    thread instead of one for each worker.
    """

    def __init__(
        self,
        setup: TrainingSetup,
        text: Shards,
        inputs: NDArray[np.float32],
        outputs: NDArray[np.float32],
        *,
        reproducible: bool,
    ) -> None:
        self.setup = setup
        self.text = text
        self.inputs = inputs
        self.outputs = outputs
        self.reproducible = reproducible
        worker_threads = text.cluster.workers.values()
        max_actors = sum(worker_threads) if reproducible else len(worker_threads)
        n_actors = count_output_shards(setup, max_actors)
        self.description = f"sharded on Dask, actors={n_actors}"
        self.actors = ActorGroup(text.cluster, n_actors, self._create_actors)
        self.round_lengths = round_lengths_for_merging(
            setup.schedule,
            n_actors,
            max_tokens=MAX_ROUND_TOKENS,
            max_jobs=MAX_ROUND_JOBS_PER_ACTOR * n_actors,
        )

    def train(self, round: Round) -> LossTotals:
        """Start a round, and return the first actor's totals of the round before."""
        return self.actors.run(lambda: self._start_round(round))

    def take_totals(self, *, update_matrices: bool) -> LossTotals:
        """Return the totals since the last call. Take a snapshot if asked to, or if one is due."""
        actors = self.actors
        totals = actors.run(lambda: actors.gather(actors.call("take_totals")))
        if update_matrices or time.monotonic() > self.next_snapshot_time:
            self._take_snapshot()
        return np.sum(totals, axis=0)

    def _take_snapshot(self) -> None:
        """Copy every actor's rows into `inputs` and `outputs`."""
        actors = self.actors
        start_time = time.monotonic()

        def fetch() -> list[tuple[np.ndarray, np.ndarray]]:
            arguments = [(copies,) for copies in self.pending_copies]
            return actors.gather(actors.call("fetch_rows", arguments))

        for rank, (inputs, outputs) in enumerate(actors.snapshot(fetch)):
            self.inputs[rank :: actors.size] = inputs
            self.outputs[rank :: actors.size] = outputs
        self._note_snapshot(start_time)

    def _create_actors(self) -> None:
        """Create the actors from the snapshot, at the start and after a worker is lost."""
        actors = self.actors
        start_time = time.monotonic()
        ranks = range(actors.size)
        starts = actors.send(
            [
                (self.setup, self.inputs[r :: actors.size], self.outputs[r :: actors.size])
                for r in ranks
            ]
        )
        threads = [1 if self.reproducible else actors.cluster.workers[a] for a in actors.addresses]
        actors.create_actors(ShardActor, [(starts[r], r, actors.size, threads[r]) for r in ranks])
        self._note_snapshot(start_time)

    def _note_snapshot(self, start_time: float) -> None:
        """Record that the actors equal the snapshot, after a transfer begun at `start_time`."""
        duration = time.monotonic() - start_time
        self.next_snapshot_time = start_time + duration / MAX_SNAPSHOT_OVERHEAD
        # For each actor, futures of the `TrainedCopies` that it has yet to merge.
        self.pending_copies: Sequence[list[Future | None] | None] = [None] * self.actors.size
        self.pending_totals: Future | None = None

    def _start_round(self, round: Round) -> LossTotals:
        """Start a round, and wait only for the one before, so that the workers are never idle."""
        actors = self.actors
        margin = self.setup.examples.margin
        parts = [
            actors.cluster.submit(_extract_round, tokens, self.setup.schedule, round, shard, margin)
            for shard, tokens in enumerate(self.text.futures)
        ]
        input_rows = actors.call("begin_round", [(copies, parts) for copies in self.pending_copies])
        trained = actors.call("train", [(round, input_rows)] * actors.size)
        self.pending_copies = actors.exchange(trained)
        previous_totals = self.pending_totals
        self.pending_totals = actors.select_item(trained, 0, -1)
        return np.zeros(2) if previous_totals is None else actors.gather([previous_totals])[0]
