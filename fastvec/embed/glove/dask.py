"""GloVe on a cluster: member `r` of `R` keeps the word groups `r::R`; context groups rotate."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastvec.distributed.actor_group import ActorGroup
from fastvec.distributed.cluster import Cluster
from fastvec.embed.glove.blocks import Blocks, Grid, Weights
from fastvec.linalg.sparse import SparseRows

WORDS, CONTEXTS = 0, 1

Rows = list[np.ndarray]
"""The weights and the scalars of some groups."""


def _share(weights: Weights, grid: Grid, side: int, rank: int, n_members: int) -> Rows:
    shape = grid.n_groups, grid.group_size, -1
    return [array[side].reshape(shape)[rank::n_members] for array in weights]


def _fill(targets: Rows, sources: Rows) -> None:
    for target, source in zip(targets, sources, strict=True):
        target[:] = source


class Member:
    def __init__(
        self,
        counts: list[SparseRows],
        words: Rows,
        grid: Grid,
        rank: int,
        size: int,
        n_threads: int,
    ) -> None:
        self.weights, self.grid, self.rank, self.size = grid.zeros(), grid, rank, size
        _fill(self._share(WORDS, rank), words)
        self.blocks, self.loss = Blocks(counts[0], self.weights, grid, n_threads), 0.0

    def train(self, epoch: int, step: int, contexts: Rows) -> Rows:
        """Train our words against some context groups, and return those for the next member."""
        turn, groups = (self.rank + step) % self.size, np.arange(self.grid.n_groups)
        _fill(self._share(CONTEXTS, turn), contexts)
        meeting = groups[self.rank :: self.size], groups[turn :: self.size]
        self.loss += self.blocks.train(*meeting, epoch, lambda _: None)
        return [rows.copy() for rows in self._share(CONTEXTS, turn)]

    def collect(self) -> tuple[Rows, float]:
        loss, self.loss = self.loss, 0.0
        return [rows.copy() for rows in self._share(WORDS, self.rank)], loss

    def start_loss(self) -> float:
        return self.blocks.start_loss

    def _share(self, side: int, rank: int) -> Rows:
        return _share(self.weights, self.grid, side, rank, self.size)


class ClusterBlocks:
    """Trains as `Blocks` does. `weights` is the snapshot, and is up to date after each epoch."""

    def __init__(
        self, cluster: Cluster, counts: list[Any], n_entries: int, weights: Weights, grid: Grid
    ) -> None:
        self.counts, self.n_entries, self.weights, self.grid = counts, n_entries, weights, grid
        self.contexts: list[Any] = []  # the groups that each member meets next
        self.crew = ActorGroup(cluster, len(counts), self._start)

    @property
    def start_loss(self) -> float:
        crew = self.crew
        return sum(crew.run(lambda: crew.gather(crew.call("start_loss"))))

    def train_epoch(self, epoch: int, advance: Callable[[int], object]) -> float:
        crew = self.crew

        def rotate() -> list[Any]:
            for step in range(crew.size):
                trained = crew.call("train", [(epoch, step, rows) for rows in self.contexts])
                self.contexts = [*trained[1:], trained[0]]
            return crew.gather(crew.call("collect") + self.contexts)

        results = crew.snapshot(rotate)
        for rank, ((words, _), contexts) in enumerate(
            zip(results, results[crew.size :], strict=False)
        ):
            _fill(self._share(WORDS, rank), words)
            _fill(self._share(CONTEXTS, rank), contexts)
        advance(self.n_entries)
        return sum(loss for _, loss in results[: crew.size])

    def _share(self, side: int, rank: int) -> Rows:
        return _share(self.weights, self.grid, side, rank, self.crew.size)

    def _start(self) -> None:
        crew, ranks = self.crew, range(self.crew.size)
        words = crew.send([self._share(WORDS, rank) for rank in ranks])
        threads = [crew.cluster.workers[seat] for seat in crew.addresses]
        crew.create_actors(
            Member, [(self.counts[r], words[r], self.grid, r, crew.size, threads[r]) for r in ranks]
        )
        self.contexts = crew.send([self._share(CONTEXTS, rank) for rank in ranks])
