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

POINTS_PER_JOB = 2048


def short_range_kernel(squared_distances: np.ndarray | float, radius: float) -> np.ndarray:
    """Return the peak of the kernel `1 / (1 + r^2)`, tapered so that it is zero past `radius`.

    What is left of the kernel is smooth at the scale of `radius`, so a coarse grid can hold it.
    """
    taper = np.maximum(1 - (1 + squared_distances) / (1 + radius**2), 0)
    return taper * taper * taper / (1 + squared_distances)


class NearRepulsion:
    """A cell list: the first `n_points` points, sorted into cubic cells whose side is `radius`.

    `n_pairs` is the number of pairs in adjacent cells, which is the cost of `add_to`.
    """

    def __init__(self, points: NDArray[np.float32], n_points: int, radius: float) -> None:
        self.radius = radius
        self._points = points
        offsets = points[:, :n_points] - points[:, :n_points].min(axis=1)[:, None]
        # An empty layer of cells on each side gives every point's cell 26 others around it.
        cell_coordinates = 1 + (offsets / radius).astype(int)
        shape = cell_coordinates.max(axis=1) + 2
        cell_numbers = np.ravel_multi_index(tuple(cell_coordinates), shape)
        self._order = np.argsort(cell_numbers, kind="stable")
        counts = np.bincount(cell_numbers, minlength=shape.prod())
        cell_starts = np.append([0], counts.cumsum())
        occupied = np.flatnonzero(counts)
        self._cell_of_point = np.arange(len(occupied)).repeat(counts[occupied])
        # Three cells along the last axis are one run of sorted points, so 27 cells are 9 runs.
        steps = np.array(list(itertools.product([-1, 0, 1], repeat=2)))
        middle_cells = occupied[:, None] + steps @ [shape[1] * shape[2], shape[2]]
        self._runs = np.stack(
            [cell_starts[middle_cells - 1], cell_starts[middle_cells + 2]], axis=2
        )
        self.n_pairs = int(counts[occupied] @ np.diff(self._runs).sum(axis=(1, 2)))

    def add_to(self, repulsion: np.ndarray, kernel_sums: np.ndarray, n_threads: int) -> None:
        """Add the short-range force and kernel sum that each point gets from the others."""
        n_points = len(self._order)
        sorted_points = np.zeros(self._points.shape, np.float32)
        sorted_points[:, :n_points] = self._points[:, self._order]
        near_forces = np.zeros_like(sorted_points)
        near_sums = np.zeros_like(kernel_sums)

        def repel(rows: slice) -> None:
            tsne_forces.repel_near(
                points=sorted_points,
                runs=self._runs,
                cells=self._cell_of_point,
                radius=self.radius,
                forces=near_forces,
                kernel_sums=near_sums,
                start=rows.start,
                stop=rows.stop,
            )

        run_threads(repel, row_blocks(n_points, 1, POINTS_PER_JOB), n_threads)
        repulsion[:, self._order] += near_forces[:, :n_points]
        own_share = short_range_kernel(0.0, self.radius)
        kernel_sums[0, self._order] += near_sums[0, :n_points] - own_share
