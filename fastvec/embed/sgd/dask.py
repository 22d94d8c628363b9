"""Word2vec's owners on a cluster. Member `r` of `R` also keeps and merges the input rows `r::R`."""

import time
from typing import Any

import numpy as np

from fastvec._native.sgd import gather_segments
from fastvec.distributed.actor_group import ActorGroup
from fastvec.embed.sgd.hogwild import Task, Totals
from fastvec.embed.sgd.schedule import Round, Schedule, Stretch
from fastvec.embed.sgd.sharded import Owner, aligned_copy, count_owners, merge, merging_pace
from fastvec.text.corpus.shards import Shards

# Bounds on a round. Every member holds all of its text.
MAX_TOKENS = 250_000_000
MAX_JOBS = 2000
SNAPSHOT_SHARE = 0.03  # of the time, at most, for those that only a loss would need


class Member:
    def __init__(
        self, start: tuple[Task, np.ndarray, np.ndarray], rank: int, n_members: int, n_threads: int
    ) -> None:
        task, inputs, outputs = start
        self.inputs, self.owner = (
            aligned_copy(inputs),
            Owner(task, outputs, rank, n_members, n_threads),
        )
        self.rank, self.n_members, self.n_threads = rank, n_members, n_threads
        self.n_words, self.totals = len(task.keep), np.zeros(2)

    def serve(self, returned: list[Any] | None, pieces: list[Stretch]) -> np.ndarray:
        """Merge the last round, and return those of our rows that the next one needs."""
        self._merge(returned)
        self.stretch = Stretch.join(pieces)
        self.words = gather_segments.occurring(self.stretch.tokens, self.n_words)
        keepers = self.words % self.n_members
        self.places: list[Any] = [np.flatnonzero(keepers == r) for r in range(self.n_members)]
        if self.n_threads == 1:  # racing threads need the commonest rows first; one can use slices
            self.words = self.words[np.concatenate(self.places)]
            edges = np.cumsum([0, *map(len, self.places)])
            self.places = list(map(slice, edges, edges[1:]))
        self.rows = self.words[self.places[self.rank]] // self.n_members
        return self.inputs.take(self.rows, axis=0)

    def train(self, round: Round, served: list[np.ndarray]) -> list[Any]:
        """Return each member's rows as we have trained them, and then the round's totals."""
        for places, rows in zip(self.places, served, strict=True):
            self.owner.copies[places] = rows
        totals = self.owner.train(self.stretch, round, self.words)
        self.totals += totals
        # Views are safe: every member has merged them before any trains again.
        trained: list[Any] = [self.owner.copies[places] for places in self.places]
        self.own, trained[self.rank] = trained[self.rank], None
        return [*trained, totals]

    def take_totals(self) -> Totals:
        totals, self.totals = self.totals, np.zeros(2)
        return totals

    def collect(self, returned: list[Any] | None) -> tuple[np.ndarray, np.ndarray]:
        self._merge(returned)
        return self.inputs, self.owner.outputs

    def _merge(self, returned: list[Any] | None) -> None:
        if returned:
            copies = [self.own if rows is None else rows for rows in returned]
            merge(self.inputs, self.rows, copies, self.n_threads)


def _cut(tokens: np.ndarray, schedule: Schedule, round: Round, shard: int, reach: int) -> Stretch:
    return schedule.stretch(tokens, round, shard).cut(reach)


class ClusterEngine:
    """`inputs` and `outputs` are the snapshot that the members start from, and go back to.

    A member's threads race, so a `repeatable` run has a member for each thread instead.
    """

    def __init__(
        self, task: Task, shards: Shards, inputs: np.ndarray, outputs: np.ndarray, repeatable: bool
    ) -> None:
        self.task, self.shards, self.repeatable = task, shards, repeatable
        self.matrices, threads = (inputs, outputs), shards.cluster.workers.values()
        n_members = count_owners(task, sum(threads) if repeatable else len(threads))
        self.crew = ActorGroup(shards.cluster, n_members, self._start)
        self.pace = merging_pace(task.schedule, n_members, MAX_TOKENS, MAX_JOBS * n_members)

    def train(self, round: Round) -> Totals:
        return self.crew.run(lambda: self._train(round))

    def collect(self, needed: bool) -> Totals:
        crew = self.crew
        totals = crew.run(lambda: crew.gather(crew.call("take_totals")))
        if needed or time.monotonic() > self.snapshot_due:
            start = time.monotonic()
            states = crew.snapshot(
                lambda: crew.gather(crew.call("collect", [(x,) for x in self.returned]))
            )
            for rank, state in enumerate(states):
                for rows, fetched in zip(self._share(rank), state, strict=True):
                    rows[:] = fetched
            self._settle(start)
        return np.sum(totals, axis=0)

    def _share(self, rank: int) -> list[np.ndarray]:
        return [matrix[rank :: self.crew.size] for matrix in self.matrices]

    def _start(self) -> None:
        crew, start = self.crew, time.monotonic()
        starts = crew.send([(self.task, *self._share(rank)) for rank in range(crew.size)])
        threads = [1 if self.repeatable else crew.cluster.workers[seat] for seat in crew.addresses]
        crew.create_actors(
            Member, [(x, rank, crew.size, threads[rank]) for rank, x in enumerate(starts)]
        )
        self._settle(start)

    def _settle(self, start: float) -> None:
        """Note that the members match the snapshot, after a transfer that began at `start`."""
        self.snapshot_due = start + (time.monotonic() - start) / SNAPSHOT_SHARE
        self.returned: list[Any] = [None] * self.crew.size
        self.unseen: list[Any] = []

    def _train(self, round: Round) -> Totals:
        """Start a round, and wait for the one before, so that the workers never wait for us."""
        crew, task = self.crew, self.task
        pieces = [
            crew.cluster.submit(_cut, tokens, task.schedule, round, shard, task.reach)
            for shard, tokens in enumerate(self.shards.futures)
        ]
        served = crew.call("serve", [(returned, pieces) for returned in self.returned])
        trained = crew.call("train", [(round, served)] * crew.size)
        self.returned = crew.exchange(trained)
        earlier, self.unseen = self.unseen, [crew.select_item(trained, 0, -1)]
        return crew.gather(earlier)[0] if earlier else np.zeros(2)
