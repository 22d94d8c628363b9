"""The client's side: it starts the rounds, and restarts the replicas when a worker is lost."""

import weakref
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fastvec.distributed.actor_group import ActorGroup
from fastvec.distributed.cluster import Future
from fastvec.embed.sgd.dask.plan import MergePlan, count_replicas
from fastvec.embed.sgd.dask.replica import Replica, Weights
from fastvec.embed.sgd.schedule import Round
from fastvec.embed.sgd.training_setup import LossTotals, TrainingSetup
from fastvec.text.corpus.shards import Shards


class ClusterEngine:
    """An `Engine` for a text whose shards lie on a cluster.

    A replica's threads race, so a `reproducible` run has a replica for each thread instead of one
    for each worker. After each round, two workers keep a snapshot of each home's rows. If both are
    lost, the replicas go back to `inputs` and `outputs`, and repeat the rounds since those.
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
        self.matrices = inputs, outputs
        self.reproducible = reproducible
        threads = list(text.cluster.workers.values())
        n_replicas = count_replicas(setup.schedule, sum(threads) if reproducible else len(threads))
        n_threads = n_replicas if reproducible else sum(threads[:n_replicas])
        self.plan = MergePlan.for_run(setup.schedule, len(inputs), n_replicas, n_threads)
        self.round_lengths = self.plan.round_lengths
        self.description = f"local SGD on Dask, replicas={n_replicas}"
        self.totals = np.zeros(2)
        self.rounds_since_fetch: list[Round] = []  # those that `matrices` lack
        self.snapshots: list[list[Future]] = []  # for each home, the results that hold its rows
        # A cycle of references would keep the replicas on the workers after the fit.
        start = partial(ClusterEngine._start_replicas, weakref.proxy(self))
        self.actors = ActorGroup(text.cluster, n_replicas, start)

    def train(self, round: Round) -> LossTotals:
        """Train a round, and return its totals."""
        totals, self.snapshots = self.actors.snapshot(lambda: self._train_round(round))
        self.rounds_since_fetch.append(round)
        self.totals += totals
        return totals

    def take_totals(self, *, update_matrices: bool) -> LossTotals:
        """Return the totals since the last call, and if asked fetch the weights."""
        if update_matrices:
            actors = self.actors
            ranks = [(rank,) for rank in range(actors.size)]
            homes = actors.snapshot(lambda: actors.gather(actors.call("copy_home", ranks)))
            for rank, home in enumerate(homes):
                ids = self._home_ids(rank)
                for matrix, rows in zip(self.matrices, home, strict=True):
                    matrix[ids] = rows[: len(ids)]
            self.rounds_since_fetch = []
        totals = self.totals
        self.totals = np.zeros(2)
        return totals

    def _train_round(self, round: Round) -> tuple[LossTotals, list[list[Future]]]:
        """Run a round as two tasks for each replica. Return its totals and its snapshots."""
        actors = self.actors
        keepers = _choose_keepers(actors.addresses)
        arguments = [
            (round, [home for home, ranks in enumerate(keepers) if rank in ranks])
            for rank in range(actors.size)
        ]
        snapshots = actors.call("train", arguments)
        totals = actors.gather(actors.call("take_totals"))
        return np.sum(totals, axis=0), [[snapshots[rank] for rank in ranks] for ranks in keepers]

    def _start_replicas(self) -> None:
        """Bring new replicas to the end of the last round, at the start and after a loss."""
        actors = self.actors
        ranks = range(actors.size)
        starts = [actors.cluster.first_held(futures) for futures in self.snapshots]
        has_snapshot = bool(starts) and all(starts)
        if not has_snapshot:
            starts = [
                actors.cluster.send({rank: self._client_rows(rank)}, address)
                for rank, address in enumerate(actors.addresses)
            ]
        shared = actors.cluster.send(self.setup, actors.addresses[0])  # The others fetch it there.
        threads = [1 if self.reproducible else actors.cluster.workers[a] for a in actors.addresses]
        arguments = [(starts[rank], shared, self.plan, threads[rank]) for rank in ranks]
        actors.create_actors(Replica, arguments, with_peers=True)
        del starts, arguments  # The workers can free these now.
        shards = [tuple(self.text.futures[rank :: actors.size]) for rank in ranks]
        actors.gather(actors.call("connect", shards))
        if not has_snapshot:
            for round in self.rounds_since_fetch:
                self._train_round(round)

    def _home_ids(self, rank: int) -> NDArray[np.intp]:
        """Return the rows of the matrices whose home is this replica, without the padding."""
        ids = self.plan.home_rows(rank).ravel()
        return ids[ids < len(self.matrices[0])]

    def _client_rows(self, rank: int) -> Weights:
        """Return a home's rows as the client has them, padded to whole blocks."""
        ids = self._home_ids(rank)
        n_rows = self.plan.n_blocks * self.plan.rows_per_home
        rows = np.zeros((2, n_rows, self.matrices[0].shape[1]), np.float32)
        for matrix, side_rows in zip(self.matrices, rows, strict=True):
            matrix.take(
                ids, axis=0, out=side_rows[: len(ids)], mode="clip"
            )  # This needs no buffer.
        return rows


def _choose_keepers(addresses: list[str]) -> list[list[int]]:
    """Return, for each home, its own rank and the next one on another worker.

    A single worker keeps no snapshot, since that would be lost with it.
    """
    size = len(addresses)
    if len(set(addresses)) == 1:
        return [[] for _ in addresses]
    keepers = []
    for home, address in enumerate(addresses):
        later = ((home + offset) % size for offset in range(1, size))
        keepers.append([home, next(rank for rank in later if addresses[rank] != address)])
    return keepers
