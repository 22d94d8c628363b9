"""Gradient descent for t-SNE and SNE: neighbours attract a point, and all other points repel it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fastvec._native.manifold import tsne_forces
from fastvec._native.threads.team import Team
from fastvec.core.memory import aligned_zeros, ceil_div
from fastvec.core.threads import thread_team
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
PAIRS_PER_THREAD = 250_000  # With less work in a step, a thread would mostly wait.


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
    `coarseness` multiplies the spacing of the grid. Steps use threads only in a `threads` block.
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
        step_scales = np.ones_like(self.kernel_sums)
        affinity_sums = affinities.row_sums().clip(MAX_AFFINITY_SUM)
        step_scales[0, : self.n_points] = MAX_AFFINITY_SUM / affinity_sums

        n_pairs = PAIRS_PER_EDGE * len(affinities.values)
        if method != "grid":
            n_pairs += self.n_points * self.n_sources
        self.n_threads = max(1, min(n_threads, n_pairs // PAIRS_PER_THREAD))
        self._team = Team()
        self._make_tasks(step_scales)
        self._grid = FftRepulsion(self.n_threads, coarseness)
        if method == "grid" and self.has_fixed_sources:
            with self.threads():
                self._grid.update(self._team, self.sources, self.n_sources, margin=2 * MAX_STEP)

    def _make_tasks(self, step_scales: NDArray[np.float32]) -> None:
        """Bind the kernels to the arrays, which must stay in place from then on."""
        attraction = partial(
            tsne_forces.Attraction,
            *self.affinities[:3],
            self.points,
            self.sources,
            self.attraction,
            student_t=self.method != "gaussian",
        )
        self._attract = attraction(with_loss=False)
        self._attract_with_loss = attraction(with_loss=True)
        pairs = self.points, self.n_points, self.sources, self.n_sources
        self._log_sums = tsne_forces.GaussianLogSums(*pairs, self.repulsion, self.kernel_sums)
        repel = (
            tsne_forces.GaussianRepulsion if self.method == "gaussian" else tsne_forces.Repulsion
        )
        self._repel = repel(*pairs, self.repulsion, self.kernel_sums)
        self._step = tsne_forces.GradientStep(
            self.points,
            velocities=self.velocities,
            gains=self.gains,
            attraction=self.attraction,
            repulsion=self.repulsion,
            scales=step_scales,
            momentum=MOMENTUM,
            max_step=MAX_STEP,
        )

    @contextmanager
    def threads(self) -> Iterator[None]:
        """Keep a team of threads for the steps in a `with` block."""
        with thread_team(self.n_threads) as self._team:
            yield

    def embedding(self) -> NDArray[np.float32]:
        """Return a copy of the map, with a row for each point."""
        return self.points[:, : self.n_points].T.copy()

    def compute_forces(self, with_loss: bool = False) -> float:
        """Set `attraction`, `repulsion` and `repulsion_scale` for the points as they lie.

        If `with_loss`, and no points are fixed, the result is the cross-entropy of the map's
        similarities with the affinities. Otherwise it has no meaning.
        """
        team = self._team
        attract = self._attract_with_loss if with_loss else self._attract
        if self.method != "grid":
            if self.method == "gaussian":  # SNE's repulsion needs the normalisers of all points.
                team.run(self._log_sums)
            team.run(self._repel, attract)
        else:
            if self.has_fixed_sources:
                team.run(attract)
            else:
                self._grid.update(team, self.points, self.n_points, meanwhile=[attract])
            self._grid.interpolate(
                team, self.points, self.n_points, self.repulsion, self.kernel_sums
            )
        attraction_loss = attract.losses.sum() / self.n_points if with_loss else 0.0

        kernel_sums = self.kernel_sums[0, : self.n_points]
        if self.method == "gaussian":
            self.repulsion_scale = 1 if self.has_fixed_sources else 0.5
            return attraction_loss + kernel_sums.mean(dtype=float)
        if self.has_fixed_sources:  # Each new point has a normaliser of its own.
            self.repulsion /= self.kernel_sums.clip(1e-10)
            return attraction_loss
        normalizer = max(float(kernel_sums.sum()), 1e-10)
        self.repulsion_scale = self.n_points / normalizer
        return attraction_loss + np.log(normalizer / self.n_points)

    def gradient_norm(self) -> float:
        """Return the length of the KL divergence's gradient, from the last `compute_forces`."""
        gradient = (self.attraction - self.repulsion_scale * self.repulsion)[:, : self.n_points]
        return 4 / self.n_points * float(np.linalg.norm(gradient))

    def apply_forces(self, step_size: float, exaggeration: float = 1) -> None:
        """Take one step along the forces of the last `compute_forces`.

        `step_size` multiplies the forces on a point whose affinities sum to about 1. It is
        `4 / n_points` times a learning rate in scikit-learn's units.
        """
        self._step.attraction_rate = step_size * exaggeration
        self._step.repulsion_rate = step_size * self.repulsion_scale
        self._team.run(self._step)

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
