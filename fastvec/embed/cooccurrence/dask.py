"""Co-occurrence counts whose rows are shared out between workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import aligned_zeros
from fastvec.distributed.actor_group import ActorGroup
from fastvec.distributed.cluster import Cluster
from fastvec.embed.cooccurrence.counting import PairCounter, Run
from fastvec.linalg.sparse import SparseRows
from fastvec.text.corpus.shards import Shards


def count_shards(shards: Shards, counting: PairCounter, keepers: np.ndarray) -> list[Any]:
    """Return a future for each keeper: a matrix for each layout, with only that keeper's rows.

    `keepers` holds the rank of each row's keeper. Sums are of integers, and so are exact.
    """
    cluster, n_keepers = shards.cluster, int(keepers.max()) + 1
    runs, addresses = shards.map(_count, counting), list(cluster.workers)
    table = cluster.submit(np.asarray, keepers)
    return [
        cluster.submit(
            _add,
            [cluster.submit(_rows_of, shard_runs, table, rank) for shard_runs in runs],
            counting,
            near=addresses[rank % len(addresses)],
        )
        for rank in range(n_keepers)
    ]


def _threads() -> int:
    from distributed import get_worker

    return get_worker().state.nthreads


def _count(tokens: NDArray[np.int32], counting: PairCounter) -> list[list[Run]]:
    return counting.runs(tokens, _threads())


def _rows_of(layouts: list[list[Run]], keepers: np.ndarray, rank: int) -> list[list[Run]]:
    def kept(starts: np.ndarray, *entries: np.ndarray) -> Run:
        lengths = np.diff(starts)
        is_kept = (keepers == rank).repeat(lengths)
        columns, sums = (array[starts[0] : starts[-1]][is_kept] for array in entries)
        return np.append(0, (lengths * (keepers == rank)).cumsum()), columns, sums

    return [[kept(*run) for run in runs] for runs in layouts]


def _add(shards: list[list[list[Run]]], counting: PairCounter) -> list[SparseRows]:
    runs = [[run for runs in layout for run in runs] for layout in zip(*shards, strict=True)]
    return counting.add(runs, _threads())


def count_entries(cluster: Cluster, part: Any) -> int:
    return cluster.gather([cluster.submit(_count_entries, part)])[0]


def _count_entries(matrices: list[SparseRows]) -> int:
    return sum(len(matrix.values) for matrix in matrices)


def gather_rows(cluster: Cluster, parts: list[Any], keepers: np.ndarray) -> SparseRows:
    """Bring the first layout's matrix to this process."""
    matrices = [layouts[0] for layouts in cluster.gather(parts)]
    if len(matrices) == 1:
        return matrices[0]
    lengths = sum(np.diff(matrix.row_starts) for matrix in matrices)
    starts = np.append(0, np.cumsum(lengths))
    columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    for rank, matrix in enumerate(matrices):
        is_kept = (keepers == rank).repeat(lengths)
        columns[is_kept], values[is_kept] = matrix.columns, matrix.values
    return SparseRows(starts, columns, values, matrices[0].n_columns)


class Keeper:
    """The rows `rank::n_keepers` of each layout's counts, raised to a power."""

    def __init__(self, matrices: list[SparseRows], rank: int, n_keepers: int, power: float) -> None:
        self.matrices = [
            m._replace(
                row_starts=np.append(m.row_starts[:-1][rank::n_keepers], m.row_starts[-1]),
                values=m.values**power,
            )
            for m in matrices
        ]

    def row_sums(self, layouts: Sequence[int]) -> list[np.ndarray]:
        return [self.matrices[layout].row_sums() for layout in layouts]

    def multiply(self, layouts: Sequence[int], dense: np.ndarray) -> list[np.ndarray]:
        return [self.matrices[layout].multiply(dense, _threads()) for layout in layouts]


@dataclass(frozen=True)
class KeptRows:
    """Some layouts' counts, one below the other. They are `stacks.Rows`."""

    crew: ActorGroup
    layouts: tuple[int, ...]
    n_words: int
    n_columns: int

    @classmethod
    def of(
        cls, cluster: Cluster, parts: list[Any], counting: PairCounter, power: float
    ) -> list[Any]:
        """Return a matrix for each layout, from parts that have every `len(parts)`th row."""

        def start() -> None:
            crew.create_actors(
                Keeper, [(part, rank, len(parts), power) for rank, part in enumerate(parts)]
            )

        crew = ActorGroup(cluster, len(parts), start)
        widths = map(counting.n_columns, counting.layouts)
        return [cls(crew, (i,), counting.n_words, width) for i, width in enumerate(widths)]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.layouts) * self.n_words, self.n_columns

    @staticmethod
    def stack(parts: "list[KeptRows]") -> "KeptRows":
        return replace(parts[0], layouts=tuple(i for part in parts for i in part.layouts))

    def row_sums(self) -> np.ndarray:
        return self._assemble(
            lambda: self.crew.call("row_sums", [(self.layouts,)] * self.crew.size)
        )

    def matmat(self, dense: np.ndarray) -> np.ndarray:
        crew = self.crew

        def start() -> list[Any]:
            sent = crew.cluster.send(dense, crew.addresses[0])  # the others fetch it from there
            return crew.call("multiply", [(self.layouts, sent)] * crew.size)

        return self._assemble(start)

    def _assemble(self, start: Callable[[], list[Any]]) -> np.ndarray:
        # The keepers never change, so there are no earlier steps to repeat after a loss.
        results = self.crew.snapshot(lambda: self.crew.gather(start()))
        first = results[0][0]
        whole = aligned_zeros((len(self.layouts), self.n_words, *first.shape[1:]), first.dtype)
        for rank, blocks in enumerate(results):
            for target, block in zip(whole, blocks, strict=True):
                target[rank :: len(results)] = block
        return whole.reshape(-1, *first.shape[1:])
