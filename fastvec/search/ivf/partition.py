"""Cuts points into thousands of k-means cells, in time that grows about as the points do.

A first k-means makes a few regions, and a second one cuts each region into cells. Lloyd's
iterations then go on across the regions, with each point meeting only the cells near its own.

Each centroid is stretched to the norm of its points, as in spherical k-means. In many dimensions
a plain mean is much shorter, and the shortest means attract most points and most queries.
"""

import math
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.ivf.assignment import assign, group_by_label
from fastvec._native.search.row_topk import top_k
from fastvec.core.memory import row_blocks
from fastvec.core.threads import run_threads
from fastvec.linalg.pooling import mean_rows
from fastvec.search.exact import GROUP_ROWS
from fastvec.search.ivf.byte_vectors import ByteVectors

MAX_CELLS = 60_000  # A label has 16 bits.
REGION_SAMPLE = 128  # points for each region, which place the regions
CELL_SAMPLE = 40  # points for each cell, which place the cells of a region
CELL_ITERATIONS = 4
# In each further iteration, the points of a cell meet so many groups of centroids. In many
# dimensions, a point's cell says less about which others are near it.
NEAR_GROUPS = (12, 12, 24)
WIDE_NEAR_GROUPS = (16, 16, 16, 96)
MIN_WIDE_POINT = 96  # columns
MIN_TOGETHER = 0.35  # Where more neighbours share a cell, a second one costs more than it saves.
JOB_VALUES = 1 << 20  # of the points that one job assigns

Rows = NDArray[np.int32]


class Groups(NamedTuple):
    """The group with `labels[i]` holds `members[offsets[i]:offsets[i + 1]]`, and none is empty."""

    labels: NDArray[np.intp]
    members: Rows
    offsets: NDArray[np.int64]

    @classmethod
    def of(cls, rows: Rows, labels: NDArray[np.uint16]) -> "Groups":
        """Group `rows`, which have one label each."""
        members, sizes = group_by_label(rows, labels)
        used = np.flatnonzero(sizes)
        return cls(used, members, np.append([0], sizes[used].cumsum()))

    def split(self) -> list[Rows]:
        return [self.members[start:stop] for start, stop in pairwise(self.offsets.tolist())]


class Partitioner:
    """Holds the points and their labels while k-means runs."""

    def __init__(
        self, points: np.ndarray, squared_norms: NDArray[np.float32], n_threads: int
    ) -> None:
        self.points = points
        self.squared_norms = squared_norms
        self.n_threads = n_threads
        self.labels = np.zeros(len(points), np.uint16)

    def partition(
        self,
        rows: Rows,
        held_out: Rows,
        n_cells: int,
        neighbors: NDArray[np.int64] | None,
        rng: np.random.Generator,
    ) -> tuple[Groups, NDArray[np.float32]]:
        """Return up to about `n_cells` cells of some rows, and their centroids.

        The rows that are `held_out` get cells too, but move no centroid, and so are like new
        queries. Each line of `neighbors` has rows that one query finds. If the cells keep few of
        those together, each row is put in a second cell too.
        """
        self._label_by_regions(rows, min(n_cells, MAX_CELLS), rng)
        spills = None
        steps = WIDE_NEAR_GROUPS if self.points.shape[1] >= MIN_WIDE_POINT else NEAR_GROUPS
        for iteration, n_near in enumerate(steps, 1):
            cells = self._group(rows)
            centroids = self._centroids(cells, self.n_threads)
            if iteration == len(steps) and neighbors is not None:
                are_together = self.labels[neighbors[:, 1:]] == self.labels[neighbors[:, :1]]
                if are_together.mean() < MIN_TOGETHER:
                    spills = np.zeros_like(self.labels)
            rounded = ByteVectors.round(centroids, by_distance=True)
            near = _nearest_groups(rounded, n_near, self.n_threads)
            jobs = [
                (cell[block], groups)
                for cell, groups in zip(cells.split(), near, strict=False)
                for block in row_blocks(len(cell), self.points.shape[1], JOB_VALUES)
            ]
            self._assign([*jobs, (held_out, np.arange(len(rounded.codes)))], rounded, spills)
        rows = np.append(rows, held_out)
        labels = self.labels[rows]
        if spills is not None:
            rows, labels = np.tile(rows, 2), np.append(labels, spills[rows])
        cells = Groups.of(rows, labels)
        return cells, centroids[cells.labels]

    def _label_by_regions(self, rows: Rows, n_cells: int, rng: np.random.Generator) -> None:
        """Cut the rows into regions and those into cells, and label each row with its cell."""
        n_regions = math.isqrt(n_cells)
        centroids = self._lloyd(_sample(rows, REGION_SAMPLE * n_regions, rng), n_regions)
        rounded = ByteVectors.round(centroids, by_distance=True)
        blocks = row_blocks(len(rows), self.points.shape[1], JOB_VALUES)
        self._assign([(rows[block], np.arange(len(rounded.codes))) for block in blocks], rounded)
        regions = self._group(rows).split()
        sizes = [max(1, round(len(region) * n_cells / len(rows))) for region in regions]
        jobs = [
            (_sample(region, CELL_SAMPLE * size, rng), size)
            for region, size in zip(regions, sizes, strict=True)
        ]

        def cut_region(region: int) -> int:
            centroids = self._lloyd(*jobs[region])
            self._assign_among(regions[region], centroids)
            return len(centroids)

        counts = run_threads(cut_region, range(len(regions)), self.n_threads)
        for region, first_cell in zip(regions, accumulate(counts, initial=0), strict=False):
            self.labels[region] += first_cell

    def _group(self, rows: Rows) -> Groups:
        return Groups.of(rows, self.labels[rows])

    def _centroids(self, groups: Groups, n_threads: int) -> NDArray[np.float32]:
        """Return the mean of each group, stretched to the root mean square of its norms."""
        _, members, offsets = groups
        directions = mean_rows(self.points, members, offsets, None, n_threads, unit_length=True)
        squares = np.add.reduceat(self.squared_norms[members], offsets[:-1]) / np.diff(offsets)
        return directions * np.sqrt(squares, dtype=np.float32)[:, None]

    def _lloyd(self, rows: Rows, k: int) -> NDArray[np.float32]:
        """Return up to `k` centroids for some shuffled rows, and overwrite the rows' labels."""
        centroids = self.points[rows[:k]].astype(np.float32)
        for _ in range(CELL_ITERATIONS):
            self._assign_among(rows, centroids)
            centroids = self._centroids(self._group(rows), 1)
        return centroids

    def _assign_among(self, rows: Rows, centroids: NDArray[np.float32]) -> None:
        """Label some rows with the nearest of a few centroids, on the calling thread."""
        rounded = ByteVectors.round(centroids, by_distance=True)
        assign(self.points, rows, *rounded, np.arange(len(rounded.codes)), self.labels)

    def _assign(
        self,
        jobs: list[tuple[Rows, NDArray[np.int64]]],
        centroids: ByteVectors,
        spills: NDArray[np.uint16] | None = None,
    ) -> None:
        """Label the rows of each job with the nearest centroid in that job's groups."""
        run_threads(
            lambda job: assign(self.points, job[0], *centroids, job[1], self.labels, spills),
            jobs,
            self.n_threads,
        )


def _nearest_groups(centroids: ByteVectors, k: int, n_threads: int) -> NDArray[np.int64]:
    """Return, for each centroid, the `k` groups whose nearest member is nearest to it.

    Centroids are in the order of their regions, so those of a group lie close together.
    """
    values, n_groups = centroids.values, len(centroids.codes)
    if n_groups <= k:
        return np.tile(np.arange(n_groups), (len(values), 1))

    def select(rows: slice) -> NDArray[np.int64]:
        scores = values @ values[rows].T + centroids.offsets[:, None]
        return top_k(scores.reshape(n_groups, GROUP_ROWS, -1).max(axis=1).T.copy(), k)[0]

    return np.concatenate(run_threads(select, row_blocks(len(values), len(values)), n_threads))


def _sample(rows: Rows, size: int, rng: np.random.Generator) -> Rows:
    """Return up to `size` rows, in random order."""
    return rng.choice(rows, min(size, len(rows)), replace=False)
