"""Gradient descent for t-SNE and SNE: neighbours attract a point, and all other points repel it."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fastvec._native.manifold import tsne_forces
from fastvec.core.memory import aligned_zeros, ceil_div
from fastvec.core.threads import run_threads
from fastvec.linalg.sparse import SparseRows
from fastvec.reduce.manifold.fft_repulsion import FftRepulsion

PADDING = int(tsne_forces.PADDING)
MOMENTUM = 0.8
MAX_STEP = 5.0  # the farthest that a point moves at once
# A point whose affinities sum to more than this takes shorter steps. The mean sum is 1.
MAX_AFFINITY_SUM = 2.0
INITIAL_SCALE = 1e-4  # the standard deviation of a new map's first axis

# Work is counted in pairs of points that repel each other exactly.
PAIRS_PER_EDGE = 6  # One attraction costs as much as this many pairs.
PAIRS_PER_THREAD = 1_000_000  # Starting a thread takes about as long.
MAX_PAIRS_PER_JOB = 1 << 26
INTERPOLATIONS_PER_THREAD = 30_000


def to_axis_major(points: np.ndarray) -> NDArray[np.float32]:
    """Return rows of points in the kernels' layout: shaped (axes, points), padded with zeros."""
    n_points, n_axes = points.shape
    padded = aligned_zeros((n_axes, ceil_div(n_points, PADDING) * PADDING), np.float32)
    padded[:, :n_points] = points.T
    return padded


class MapOptimizer:
    """Moves points from `start` so that their similarities match `affinities`.

    `method` is "exact" or "grid" for t-SNE, and "gaussian" for SNE. With `fixed` points, which are
    a finished map, each point feels those alone, and `affinities` has a column for each of them.
    `coarseness` multiplies the spacing of the grid.
    """

    def __init__(
        self,
        affinities: SparseRows,
        start: np.ndarray,
        method: str,
        n_threads: int,
        fixed: np.ndarray | None = None,
        coarseness: float = 1.0,
    ) -> None:
        self.affinities = affinities
        self.method = method
        self.n_points, self.n_sources = affinities.shape
        n_available = len(start if fixed is None else fixed)
        if not 0 <= affinities.columns.min() <= affinities.columns.max() < n_available:
            raise ValueError("the neighbours are not among the points; the model is damaged")
        self.has_fixed_sources = fixed is not None
        self.points = to_axis_major(start)
        self.sources = self.points if fixed is None else to_axis_major(fixed)
        self.velocities = np.zeros_like(self.points)
        self.gains = np.ones_like(self.points)

        # `compute_forces` sets these. A point's gradient is, up to a constant factor,
        # `attraction - repulsion_scale * repulsion`.
        self.attraction = np.zeros_like(self.points)
        self.repulsion = np.zeros_like(self.points)
        self.repulsion_scale = 1.0
        self.kernel_sums = np.ones_like(self.points[:1])  # For SNE, these are their logarithms.

        # A hub is attracted by so many points that a full step would throw it past them all.
        self._step_scales = np.ones_like(self.kernel_sums)
        affinity_sums = affinities.row_sums().clip(MAX_AFFINITY_SUM)
        self._step_scales[0, : self.n_points] = MAX_AFFINITY_SUM / affinity_sums

        self._plan_jobs(n_threads)
        self._grid = FftRepulsion(self.n_threads, coarseness)
        if method == "grid" and self.has_fixed_sources:
            self._grid.update(self.sources, self.n_sources, margin=2 * MAX_STEP)

    def embedding(self) -> NDArray[np.float32]:
        """Return a copy of the map, with a row for each point."""
        return self.points[:, : self.n_points].T.copy()

    def compute_forces(self, with_loss: bool = False) -> float:
        """Set `attraction`, `repulsion` and `repulsion_scale` for the points as they lie.

        If `with_loss`, and no points are fixed, the result is the cross-entropy of the map's
        similarities with the affinities. Otherwise it has no meaning.
        """
        jobs: list[Callable[[], float | None]] = [
            partial(self._compute_pair_forces, rows, with_loss) for rows in self._force_jobs
        ]
        if self.method == "gaussian":
            run_threads(self._compute_gaussian_log_sums, self._force_jobs, self.n_threads)
        elif self.method == "grid" and self.has_fixed_sources:
            self._repel_on_grid()
        elif self.method == "grid":  # One thread convolves the grid while the others attract.
            jobs.insert(0, self._repel_on_grid)
        losses = run_threads(lambda job: job(), jobs, self.n_threads)
        attraction_loss = sum(filter(None, losses)) / self.n_points

        kernel_sums = self.kernel_sums[0, : self.n_points]
        if self.method == "gaussian":
            self.repulsion_scale = 1 if self.has_fixed_sources else 0.5
            return attraction_loss + kernel_sums.mean(dtype=float)
        if self.has_fixed_sources:  # Each new point has a normaliser of its own.
            self.repulsion /= self.kernel_sums.clip(1e-10)
            return attraction_loss
        normalizer = max(kernel_sums.sum(dtype=float), 1e-10)
        self.repulsion_scale = self.n_points / normalizer
        return attraction_loss + np.log(normalizer / self.n_points)

    def gradient_norm(self) -> float:
        """Return the length of the KL divergence's gradient, from the last `compute_forces`."""
        gradient = (self.attraction - self.repulsion_scale * self.repulsion)[:, : self.n_points]
        return 4 / self.n_points * float(np.linalg.norm(gradient))

    def apply_forces(self, step_size: float, exaggeration: float = 1) -> None:
        """Take one step along the forces of the last `compute_forces`, which this uses up.

        `step_size` multiplies the forces on a point whose affinities sum to about 1. It is
        `4 / n_points` times a learning rate in scikit-learn's units.
        """
        self.attraction *= self._step_scales
        self.repulsion *= self._step_scales
        tsne_forces.gradient_step(
            points=self.points,
            velocities=self.velocities,
            gains=self.gains,
            attraction=self.attraction,
            repulsion=self.repulsion,
            attraction_rate=step_size * exaggeration,
            repulsion_rate=step_size * self.repulsion_scale,
            momentum=MOMENTUM,
            max_step=MAX_STEP,
        )

    def recenter(self) -> None:
        """Move the map's mean to the origin, and enlarge a map that is below `INITIAL_SCALE`.

        In float32, a map that kept drifting or shrinking would end as a single point.
        """
        points = self.points[:, : self.n_points]
        points -= points.mean(axis=1, keepdims=True)
        size = np.abs(points).max()
        if 0 < size < INITIAL_SCALE:
            points *= INITIAL_SCALE / size
            self.velocities *= INITIAL_SCALE / size
        self.points[:, self.n_points :] = self.velocities[:, self.n_points :] = 0

    def _compute_pair_forces(self, rows: slice, with_loss: bool) -> float:
        """Compute some points' attraction, and their repulsion unless the grid gives that.

        Return the attraction's part of the loss, as `tsne_forces.attract` does.
        """
        if self.method == "exact":
            tsne_forces.repel(
                targets=self.points,
                sources=self.sources,
                n_sources=self.n_sources,
                forces=self.repulsion,
                kernel_sums=self.kernel_sums,
                start=rows.start,
                stop=rows.stop,
            )
        elif self.method == "gaussian":
            tsne_forces.gaussian_repel(
                targets=self.points,
                sources=self.sources,
                n_sources=self.n_sources,
                log_sums=self.kernel_sums,
                forces=self.repulsion,
                start=rows.start,
                stop=rows.stop,
            )
        return tsne_forces.attract(
            row_starts=self.affinities.row_starts,
            columns=self.affinities.columns,
            affinities=self.affinities.values,
            targets=self.points,
            sources=self.sources,
            forces=self.attraction,
            start=rows.start,
            stop=rows.stop,
            student_t=self.method != "gaussian",
            with_loss=with_loss,
        )

    def _compute_gaussian_log_sums(self, rows: slice) -> None:
        """Compute some points' normalisers for SNE, whose repulsion needs those of all points."""
        tsne_forces.gaussian_log_sums(
            targets=self.points,
            sources=self.sources,
            n_sources=self.n_sources,
            log_sums=self.kernel_sums,
            start=rows.start,
            stop=rows.stop,
        )

    def _repel_on_grid(self) -> None:
        """Set `repulsion` and `kernel_sums` for all points, from the potential on the grid."""
        if not self.has_fixed_sources:
            self._grid.update(self.points, self.n_points)
        interpolate = partial(
            self._grid.interpolate, self.points, forces=self.repulsion, kernel_sums=self.kernel_sums
        )
        run_threads(interpolate, self._interpolation_jobs, len(self._interpolation_jobs))
        if self._grid.near:
            self._grid.near.add_to(self.repulsion, self.kernel_sums, self.n_threads)

    def _plan_jobs(self, max_threads: int) -> None:
        """Choose the number of threads, and split the points into their jobs."""
        n_pairs = PAIRS_PER_EDGE * len(self.affinities.values)
        if self.method != "grid":
            n_pairs += self.n_points * self.n_sources
        # Each step starts its threads one by one, so the best number grows as the root of the work.
        n_threads = max(1, min(max_threads, math.isqrt(2 * n_pairs // PAIRS_PER_THREAD)))
        self.n_threads = n_threads
        # More jobs even out the wait for the grid, but hundreds of short ones queue for the GIL.
        n_jobs = min(8 * n_threads, 16 + 2 * n_threads) if self.method == "grid" else n_threads
        self._force_jobs = self._split_points(max(n_pairs // MAX_PAIRS_PER_JOB, n_jobs))
        self._interpolation_jobs = self._split_points(
            min(max(1, n_threads // 2), 1 + self.n_points // INTERPOLATIONS_PER_THREAD)
        )

    def _split_points(self, n_parts: int) -> list[slice]:
        """Return at most `n_parts` runs of points, which start at multiples of `PADDING`."""
        size = ceil_div(self.n_points, n_parts * PADDING) * PADDING
        return [slice(i, min(i + size, self.n_points)) for i in range(0, self.n_points, size)]
