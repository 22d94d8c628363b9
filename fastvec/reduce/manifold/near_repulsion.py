"""The short-range part of t-SNE's repulsion, summed exactly over pairs of close points.

A grid in three dimensions is too coarse for the kernel's peak. So the peak is taken out of the
grid's kernel and added here, as in the particle-particle particle-mesh method.
"""

import itertools

import numpy as np
from numpy.typing import NDArray

from fastvec._native.manifold import tsne_forces
from fastvec.core.memory import row_blocks
from fastvec.core.threads import run_threads

JOB_POINTS = 2048


def near_kernel(squares: np.ndarray | float, radius: float) -> np.ndarray:
    """Return the part of `1 / (1 + r^2)` within `radius`. The rest is smooth at that scale."""
    taper = np.maximum(1 - (1 + squares) / (1 + radius**2), 0)
    return taper * taper * taper / (1 + squares)


class NearRepulsion:
    """The first `n` points, sorted into cubic cells whose side is `radius`."""

    def __init__(self, points: NDArray[np.float32], n: int, radius: float) -> None:
        self.points, self.radius = points, radius
        # An empty layer of cells on each side gives every point's cell 26 others around it.
        places = 1 + ((points[:, :n] - points[:, :n].min(axis=1)[:, None]) / radius).astype(int)
        shape = places.max(axis=1) + 2
        numbers = np.ravel_multi_index(tuple(places), shape)
        self.order = np.argsort(numbers, kind="stable")
        counts = np.bincount(numbers, minlength=shape.prod())
        starts, filled = np.append(0, counts.cumsum()), np.flatnonzero(counts)
        self.cells = np.arange(len(filled)).repeat(counts[filled])
        # Three cells along the last axis are one run of sorted points.
        steps = np.array(list(itertools.product([-1, 0, 1], repeat=2)))
        middles = filled[:, None] + steps @ [shape[1] * shape[2], shape[2]]
        self.runs = np.stack([starts[middles - 1], starts[middles + 2]], axis=2)
        self.n_pairs = int(counts[filled] @ np.diff(self.runs).sum(axis=(1, 2)))

    def add(self, pushes: np.ndarray, totals: np.ndarray, n_threads: int) -> None:
        """Add each point's force and potential from the other points near it."""
        n = len(self.order)
        ordered, near_pushes = np.zeros((2, *self.points.shape), np.float32)
        near_totals = np.zeros_like(totals)
        ordered[:, :n] = self.points[:, self.order]

        def work(rows: slice) -> None:
            where = ordered, self.runs, self.cells, self.radius
            tsne_forces.repel_near(*where, near_pushes, near_totals, rows.start, rows.stop)

        run_threads(work, row_blocks(n, 1, JOB_POINTS), n_threads)
        pushes[:, self.order] += near_pushes[:, :n]
        totals[0, self.order] += near_totals[0, :n] - near_kernel(0.0, self.radius)
