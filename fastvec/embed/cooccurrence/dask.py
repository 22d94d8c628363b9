"""Co-occurrence counts on a Dask cluster, as a map and a reduce.

Each worker counts its shard of the text. The rows of the matrix are split into partitions, and one
worker adds up each partition's rows from all shards. The sums are of integers, and so are exact.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import aligned_empty, row_blocks
from fastvec.distributed.actor_group import ActorGroup
from fastvec.distributed.cluster import Cluster, Future
from fastvec.embed.cooccurrence.count_matrix import DenseFactor, Finish, Layout, LocalCountMatrix
from fastvec.embed.cooccurrence.counting import OnProgress, PairCounter, PartialCounts
from fastvec.embed.cooccurrence.pmi import PmiFactors
from fastvec.linalg.sparse import SparseRows
from fastvec.text.corpus.shards import Shards

PartialsByWindow = list[list[PartialCounts]]


class PartitionedCounts(NamedTuple):
    """Finished counts on a cluster.

    Each of the `partitions` is the future of a list of the counter's matrices. Those matrices have
    the full shape, but the rows of other partitions are empty.
    """

    cluster: Cluster
    counter: PairCounter
    partitions: list[Future]
    partition_of_row: NDArray[np.int32]
    n_pairs: int  # the non-zero counts in all matrices

    def gather(self) -> SparseRows:
        """Bring the whole first matrix to this process."""
        matrices = [by_window[0] for by_window in self.cluster.gather(self.partitions)]
        if len(matrices) == 1:
            return matrices[0]
        row_lengths = sum(np.diff(matrix.row_starts) for matrix in matrices)
        row_starts = np.append([0], np.cumsum(row_lengths))
        columns = np.empty(row_starts[-1], np.int32)
        values = np.empty(row_starts[-1], np.float32)
        for partition, matrix in enumerate(matrices):
            in_partition = (self.partition_of_row == partition).repeat(row_lengths)
            columns[in_partition] = matrix.columns
            values[in_partition] = matrix.values
        return SparseRows(row_starts, columns, values, matrices[0].n_columns)


def count_partitions(
    text: Shards, counter: PairCounter, n_groups: int, on_progress: OnProgress
) -> PartitionedCounts:
    """Count a text on its cluster, into a partition for each worker, but at most `n_groups`.

    Row `i` is in group `i % n_groups`, and the groups go to the partitions in turn. Progress is
    in partitions.
    """
    cluster = text.cluster
    addresses = list(cluster.workers)
    partition_of_row = np.arange(counter.n_words, dtype=np.int32) % n_groups % len(addresses)
    shard_counts = text.map(_count_shard, counter)
    sent_partition_of_row = cluster.submit(np.asarray, partition_of_row)
    partitions = []
    for partition in range(int(partition_of_row.max()) + 1):
        selections = [
            cluster.submit(_select_partition, counts, sent_partition_of_row, partition)
            for counts in shard_counts
        ]
        partitions.append(cluster.submit(_add_up, selections, counter, near=addresses[partition]))
    n_pairs = 0
    for matrices in partitions:
        n_pairs += cluster.gather([cluster.submit(_count_nonzero, matrices)])[0]
        on_progress(1)
    return PartitionedCounts(cluster, counter, partitions, partition_of_row, n_pairs)


def _worker_threads() -> int:
    """Return the number of threads of the Dask worker that runs this task."""
    from distributed import get_worker

    return get_worker().state.nthreads


def _count_shard(tokens: NDArray[np.int32], counter: PairCounter) -> PartialsByWindow:
    """Return the partial counts of one shard of the text."""
    return counter.count_part(tokens, _worker_threads())


def _select_partition(
    shard_counts: PartialsByWindow, partition_of_row: NDArray[np.int32], partition: int
) -> PartialsByWindow:
    """Return a copy of a shard's counts in which the rows of other partitions are empty."""
    keeps_row = partition_of_row == partition

    def select_rows(partial: PartialCounts) -> PartialCounts:
        row_lengths = np.diff(partial.row_starts)
        entries = slice(partial.row_starts[0], partial.row_starts[-1])
        keeps_entry = keeps_row.repeat(row_lengths)
        return PartialCounts(
            row_starts=np.append([0], (row_lengths * keeps_row).cumsum()),
            columns=partial.columns[entries][keeps_entry],
            sums=partial.sums[entries][keeps_entry],
        )

    return [[select_rows(partial) for partial in partials] for partials in shard_counts]


def _add_up(all_shards: list[PartialsByWindow], counter: PairCounter) -> list[SparseRows]:
    """Return the counter's matrices, as the sum of the partial counts of all shards."""
    partials = [list(chain(*one_window)) for one_window in zip(*all_shards, strict=True)]
    return counter.add_up(partials, _worker_threads())


def _count_nonzero(matrices: list[SparseRows]) -> int:
    """Return the number of entries in all the matrices."""
    return sum(len(matrix.values) for matrix in matrices)


class PartitionActor:
    """Lives on a worker, with one partition's `rows` of each counted matrix."""

    def __init__(self, matrices: list[SparseRows], rows: NDArray[np.intp]) -> None:
        self.rows = rows
        self.matrices = []
        for matrix in matrices:
            # The rows in between are empty, so dropping their starts drops those rows.
            row_starts = np.append(matrix.row_starts[:-1][self.rows], matrix.row_starts[-1])
            self.matrices.append(matrix._replace(row_starts=row_starts))

    def row_sums(self, layout: Layout, pmi: PmiFactors | None) -> list[NDArray[np.float64]]:
        """Return the sums of this actor's rows, for each row of blocks."""
        return np.split(self._view(layout, pmi).row_sums(), len(layout))

    def count_pairs(self, layout: Layout) -> int:
        """Return how many counts this actor has in these blocks."""
        return self._view(layout, None).n_pairs

    def multiply(
        self, layout: Layout, pmi: PmiFactors | None, dense: DenseFactor
    ) -> list[np.ndarray]:
        """Return this actor's rows times `dense`, for each row of blocks."""
        return np.split(self._view(layout, pmi).matmat(dense), len(layout))

    def _view(self, layout: Layout, pmi: PmiFactors | None) -> LocalCountMatrix:
        """Return this actor's rows of a block matrix, or of its PPMI."""
        own_pmi = None if pmi is None else pmi.select_rows(self.rows)
        return LocalCountMatrix(self.matrices, _worker_threads(), layout, own_pmi)


@dataclass(frozen=True)
class ClusterCountMatrix:
    """A `CountMatrix` on a cluster."""

    actors: ActorGroup  # of `PartitionActor`
    actor_rows: list[NDArray[np.intp]]  # the words whose rows each actor has
    counter: PairCounter
    layout: Layout = ((0,),)
    pmi: PmiFactors | None = None

    @classmethod
    def of(cls, counts: PartitionedCounts) -> ClusterCountMatrix:
        """Return a view of finished counts, which starts an actor for each partition."""
        n_actors = len(counts.partitions)
        actor_rows = [np.flatnonzero(counts.partition_of_row == rank) for rank in range(n_actors)]

        def create_actors() -> None:
            arguments = list(zip(counts.partitions, actors.send(actor_rows), strict=True))
            actors.create_actors(PartitionActor, arguments)

        actors = ActorGroup(counts.cluster, n_actors, create_actors)
        return cls(actors, actor_rows, counts.counter)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(self.layout) * self.counter.n_words, len(self.layout[0]) * self.counter.n_columns

    @property
    def n_pairs(self) -> int:
        """The number of counts that are not zero."""
        arguments = [(self.layout,)] * self.actors.size
        return sum(self._gather(lambda: self.actors.call("count_pairs", arguments)))

    def with_layout(self, layout: Layout) -> ClusterCountMatrix:
        """Return another block matrix of the same counted matrices."""
        return replace(self, layout=layout)

    def with_ppmi(self, factors: PmiFactors) -> ClusterCountMatrix:
        """Return a view of a single block, whose entries are the PPMI of its counts."""
        return replace(self, pmi=factors)

    def row_sums(self) -> NDArray[np.float64]:
        """Return the sum of each row's entries."""
        arguments = [(self.layout, self.pmi)] * self.actors.size
        sums = np.empty(self.shape[0])
        self._gather_rows(lambda: self.actors.call("row_sums", arguments), sums)
        return sums

    def matmat(
        self,
        dense: DenseFactor,
        out: NDArray[np.float32] | None = None,
        finish: Finish | None = None,
    ) -> NDArray[np.float32]:
        """Return `self @ dense`, which is written to `out` if that is given."""
        actors = self.actors

        def start_products() -> list[Future]:
            # The matrix goes to one worker, from which the others fetch it.
            sent = actors.cluster.send(dense, actors.addresses[0])
            return actors.call("multiply", [(self.layout, self.pmi, sent)] * actors.size)

        product = aligned_empty((self.shape[0], dense.shape[1]), np.float32) if out is None else out
        self._gather_rows(start_products, product)
        if finish:
            for rows in row_blocks(*product.shape):
                finish(rows, product[rows])
        return product

    def _gather(self, start_calls: Callable[[], list[Future]]) -> list[Any]:
        """Run calls on the actors, and return their results."""
        # This counts as a snapshot: the actors never change, so no earlier step needs a replay.
        return self.actors.snapshot(lambda: self.actors.gather(start_calls()))

    def _gather_rows(self, start_calls: Callable[[], list[Future]], out: np.ndarray) -> None:
        """Run calls that return each actor's rows of each row of blocks, and interleave them."""
        results = self._gather(start_calls)
        for words, own_rows in zip(self.actor_rows, results, strict=True):
            for whole, rows in zip(np.split(out, len(self.layout)), own_rows, strict=True):
                whole[words] = rows
