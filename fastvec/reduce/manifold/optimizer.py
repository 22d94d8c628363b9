"""The optimiser of t-SNE and SNE: points that are pulled by their neighbours and pushed by all."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native.manifold import tsne_forces
from fastvec.core.memory import aligned_zeros
from fastvec.core.threads import run_threads
from fastvec.linalg.sparse import SparseRows
from fastvec.reduce.manifold.fft_repulsion import FftRepulsion

PADDING = int(tsne_forces.PADDING)
MOMENTUM = 0.8
MAX_STEP = 5.0
MAX_PULL = 2.0  # a point whose affinities sum to more takes shorter steps; the mean sum is 1
START_SIZE = 1e-4  # the first axis's standard deviation
PAIRS_PER_THREAD = 1_000_000  # fewer take less time than starting a thread
EDGE_COST = 6  # in pairs
MAX_JOB_PAIRS = 1 << 26
SAMPLES_PER_THREAD = 30_000


def by_axis(points: np.ndarray) -> NDArray[np.float32]:
    n, n_axes = points.shape
    padded = aligned_zeros((n_axes, -(-n // PADDING) * PADDING), np.float32)
    padded[:, :n] = points.T
    return padded


class Optimizer:
    """Moves `start` under `affinities`. With `fixed` points, each moves among those alone.

    `method` is "exact" or "grid" for t-SNE, and "gaussian" for SNE.
    """

    def __init__(
        self,
        affinities: SparseRows,
        start: np.ndarray,
        method: str,
        n_threads: int,
        fixed: np.ndarray | None = None,
    ) -> None:
        self.affinities, self.method = affinities, method
        self.n, self.n_sources = affinities.shape
        n_points = len(start if fixed is None else fixed)
        if not 0 <= affinities.columns.min() <= affinities.columns.max() < n_points:
            raise ValueError("the neighbours are not among the points; the model is damaged")
        self.points = by_axis(start)
        self.sources = self.points if fixed is None else by_axis(fixed)
        self.pulls, self.pushes, self.velocities = (np.zeros_like(self.points) for _ in range(3))
        self.gains, self.totals = np.ones_like(self.points), np.ones_like(self.points[:1])

        n_pairs = EDGE_COST * len(affinities.values) + (method != "grid") * self.n * self.n_sources
        # Each step starts its threads one by one, so the best number grows as the root of the work.
        self.n_threads = n = max(1, min(n_threads, math.isqrt(2 * n_pairs // PAIRS_PER_THREAD)))
        # Jobs even out the wait for the grid, but hundreds of short ones queue for the GIL.
        n_jobs = min(8 * n, 16 + 2 * n) if method == "grid" else n
        self.blocks = self._cut(max(n_pairs // MAX_JOB_PAIRS, n_jobs))
        self.samples = self._cut(min(max(1, n // 2), 1 + self.n // SAMPLES_PER_THREAD))
        # A hub is pulled by so many points that a full step would throw it past them all.
        self.mobilities = np.ones_like(self.totals)
        self.mobilities[0, : self.n] = MAX_PULL / affinities.row_sums().clip(MAX_PULL)
        self.field = FftRepulsion(self.n_threads)
        if method == "grid" and fixed is not None:
            self.field.update(self.sources, self.n_sources, margin=2 * MAX_STEP)

    @property
    def is_free(self) -> bool:
        return self.sources is self.points

    def embedding(self) -> NDArray[np.float32]:
        return self.points[:, : self.n].T.copy()

    def gradient(self, with_loss: bool = False) -> tuple[float, float]:
        """Fill `pulls` and `pushes`. Return the factor of `pushes` in the gradient, up to a
        constant, and, if asked, the cross-entropy of a free layout."""
        where = self.points, self.sources, self.n_sources

        def work(rows: slice) -> float:
            if self.method == "exact":
                tsne_forces.repel(*where, self.pushes, self.totals, rows.start, rows.stop)
            elif self.method == "gaussian":
                tsne_forces.gaussian_repel(*where, self.totals, self.pushes, rows.start, rows.stop)
            return tsne_forces.attract(
                *self.affinities[:3], self.points, self.sources, self.pulls, rows.start, rows.stop,
                self.method != "gaussian", with_loss,
            )  # fmt: skip

        jobs: list[Callable[[], Any]] = [partial(work, rows) for rows in self.blocks]
        if self.method == "gaussian":
            self._each(
                lambda rows: tsne_forces.gaussian_totals(*where, self.totals, rows.start, rows.stop)
            )
        elif self.method == "grid" and self.is_free:
            jobs.insert(0, self._repel_on_grid)
        elif self.method == "grid":
            self._repel_on_grid()
        loss = sum(filter(None, run_threads(lambda job: job(), jobs, self.n_threads))) / self.n

        if self.method == "gaussian":
            return (0.5 if self.is_free else 1), loss + self.totals[0, : self.n].mean(dtype=float)
        if not self.is_free:
            self.pushes /= self.totals.clip(1e-10)
            return 1, loss
        normaliser = max(self.totals[0, : self.n].sum(dtype=float), 1e-10)
        return self.n / normaliser, loss + np.log(normaliser / self.n)

    def step(self, rate: float, exaggeration: float = 1) -> None:
        """`rate` is relative to a point's own gradient, whose affinities sum to about 1."""
        push_rate = rate * self.gradient()[0]
        self.pulls *= self.mobilities
        self.pushes *= self.mobilities
        state = self.points, self.velocities, self.gains, self.pulls, self.pushes
        tsne_forces.step(*state, rate * exaggeration, push_rate, MOMENTUM, MAX_STEP)

    def recentre(self) -> None:
        """Keep float32's digits: a cloud that drifts or shrinks would end as a single point."""
        points = self.points[:, : self.n]
        points -= points.mean(axis=1, keepdims=True)
        if 0 < (size := np.abs(points).max()) < START_SIZE:
            points *= START_SIZE / size
            self.velocities *= START_SIZE / size
        self.points[:, self.n :] = self.velocities[:, self.n :] = 0

    def _repel_on_grid(self) -> None:
        if self.is_free:
            self.field.update(self.points, self.n)
        sample = partial(self.field.sample, self.points, forces=self.pushes, totals=self.totals)
        run_threads(sample, self.samples, len(self.samples))
        if self.field.near:
            self.field.near.add(self.pushes, self.totals, self.n_threads)

    def _cut(self, n_blocks: int) -> list[slice]:
        size = -(-self.n // (n_blocks * PADDING)) * PADDING
        return [slice(i, min(i + size, self.n)) for i in range(0, self.n, size)]

    def _each(self, work: Callable[[slice], None]) -> None:
        run_threads(work, self.blocks, self.n_threads)
