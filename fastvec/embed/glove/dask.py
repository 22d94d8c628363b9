"""GloVe on a Dask cluster, by stratified SGD.

Partition `p` of `P` is the groups `p::P`. Actor `p` keeps the word rows and the counts of that
partition. The partitions of context rows go round the actors, so that in the `P` steps of an epoch
each actor trains with each of them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.distributed.actor_group import ActorGroup
from fastvec.distributed.cluster import Future
from fastvec.embed.cooccurrence.counting import OnProgress, ignore_progress
from fastvec.embed.cooccurrence.dask import PartitionedCounts
from fastvec.embed.glove.blocks import BlockEngine
from fastvec.embed.glove.count_scale import CountScale
from fastvec.embed.glove.parameters import CONTEXTS, WORDS, GloVeParameters, GloVeSetup
from fastvec.linalg.sparse import SparseRows


class ParameterPartition(NamedTuple):
    """One side's parameters in one partition. The first two axes are the group and its row."""

    rows: NDArray[np.float32]
    scalars: NDArray[np.float32]

    def copy(self) -> "ParameterPartition":
        """Return a copy, which later training does not change."""
        return ParameterPartition(self.rows.copy(), self.scalars.copy())

    def assign(self, source: "ParameterPartition") -> None:
        """Overwrite these parameters in place."""
        self.rows[:] = source.rows
        self.scalars[:] = source.scalars


def _partition_views(
    parameters: GloVeParameters, setup: GloVeSetup, side: int, n_partitions: int
) -> list[ParameterPartition]:
    """Return a view of each partition of one side's parameters."""
    shape = setup.groups.n_groups, setup.groups.group_size, -1
    rows = parameters.rows[side].reshape(shape)
    scalars = parameters.scalars[side].reshape(shape)
    return [
        ParameterPartition(rows[partition::n_partitions], scalars[partition::n_partitions])
        for partition in range(n_partitions)
    ]


class GloVeActor:
    """Lives on a worker, and trains the words of partition `rank`. `counts` has one matrix."""

    def __init__(
        self,
        counts: list[SparseRows],
        words: ParameterPartition,
        setup: GloVeSetup,
        rank: int,
        n_actors: int,
        n_threads: int,
    ) -> None:
        self.rank = rank
        self.n_actors = n_actors
        self.all_groups = np.arange(setup.groups.n_groups)
        parameters = GloVeParameters.zeros(setup)
        self.words = _partition_views(parameters, setup, WORDS, n_actors)[rank]
        self.words.assign(words)
        self.contexts = _partition_views(parameters, setup, CONTEXTS, n_actors)
        self.engine = BlockEngine(counts[0], parameters, setup, n_threads)
        self.loss = 0.0

    def train(self, epoch: int, step: int, contexts: ParameterPartition) -> ParameterPartition:
        """Train with the contexts of partition `rank + step`, and return them for another actor."""
        partition = (self.rank + step) % self.n_actors
        self.contexts[partition].assign(contexts)
        word_groups = self.all_groups[self.rank :: self.n_actors]
        context_groups = self.all_groups[partition :: self.n_actors]
        self.loss += self.engine.train_blocks(word_groups, context_groups, epoch, ignore_progress)
        return self.contexts[partition].copy()

    def end_epoch(self) -> tuple[ParameterPartition, float]:
        """Return this actor's words and its sum of losses, and reset that sum."""
        loss = self.loss
        self.loss = 0.0
        return self.words.copy(), loss

    def count_scale(self) -> CountScale:
        """Return the scale of this actor's counts."""
        return self.engine.scale


class ClusterBlockEngine:
    """A `GloVeEngine` whose counts are on a cluster.

    `parameters` are the snapshot from which the actors start, and to which they go back when a
    worker is lost. The snapshot is renewed after each epoch.
    """

    def __init__(
        self, counts: PartitionedCounts, parameters: GloVeParameters, setup: GloVeSetup
    ) -> None:
        self.counts = counts
        self.setup = setup
        self.n_pairs = counts.n_pairs
        n_actors = len(counts.partitions)
        self.description = f"groups={setup.groups.n_groups}, on Dask, actors={n_actors}"
        self.words = _partition_views(parameters, setup, WORDS, n_actors)
        self.contexts = _partition_views(parameters, setup, CONTEXTS, n_actors)
        self.next_contexts: list[Future] = []  # the partition that each actor trains with next
        self.actors = ActorGroup(counts.cluster, n_actors, self._create_actors)

    def count_scales(self) -> list[CountScale]:
        """Return the scale of each partition's counts, which its actor has measured."""
        actors = self.actors
        return actors.run(lambda: actors.gather(actors.call("count_scale")))

    def train_epoch(self, epoch: int, on_progress: OnProgress) -> float:
        """Take a step for every pair, and return the sum of their losses. Progress is in pairs."""
        actors = self.actors

        def train_and_fetch() -> tuple[
            list[tuple[ParameterPartition, float]], list[ParameterPartition]
        ]:
            for step in range(actors.size):
                arguments = [(epoch, step, contexts) for contexts in self.next_contexts]
                trained = actors.call("train", arguments)
                self.next_contexts = [*trained[1:], trained[0]]
            results = actors.gather(actors.call("end_epoch") + self.next_contexts)
            return results[: actors.size], results[actors.size :]

        words_and_losses, trained_contexts = actors.snapshot(train_and_fetch)
        for rank, (trained_words, _) in enumerate(words_and_losses):
            self.words[rank].assign(trained_words)
            self.contexts[rank].assign(trained_contexts[rank])
        on_progress(self.n_pairs)
        return sum(loss for _, loss in words_and_losses)

    def _create_actors(self) -> None:
        """Create the actors from the snapshot, at the start and after a worker is lost."""
        actors = self.actors
        words = actors.send(self.words)
        arguments = []
        for rank, address in enumerate(actors.addresses):
            counts = self.counts.partitions[rank]
            n_threads = actors.cluster.workers[address]
            arguments.append((counts, words[rank], self.setup, rank, actors.size, n_threads))
        actors.create_actors(GloVeActor, arguments)
        self.next_contexts = actors.send(self.contexts)
