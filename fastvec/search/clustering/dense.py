"""Dense rows for k-means: drives the kernel of `src_c/kmeans/` on threads."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fastvec._native.kmeans import dense as kernel
from fastvec.core.memory import ceil_div, row_blocks
from fastvec.core.threads import run_threads
from fastvec.search.clustering.protocols import SeedingRound

Result = TypeVar("Result")

N_MEDIAN_ROWS = 63
MIN_SQUARE = 2.0**-60  # Points whose squared norms all lie below this are scaled up.
RESCALED_PEAK_EXPONENT = 30  # It leaves room for squares on both sides within float32.
# Work is counted in byte products. Reading a value from memory takes as long as this many of them.
READING_WORK = 32
THREAD_WORK = 1 << 27  # Less than this takes no longer than starting a thread.
JOB_WORK = 1 << 31
# Rounding changes a distance by about 1 / sqrt(dim) of the worst case, unless it is aligned with
# the data. An inexact assignment allows for this many times as much, at each of the two centres.
ERROR_DEVIATIONS = 2.0
MAX_SURPRISES = 1e-3  # If a larger share of the points shows far more error, all is done exactly.


def rough_median(rows: np.ndarray) -> NDArray[np.float64]:
    """Return the median of each column over a few rows. Unlike a mean, it ignores outliers."""
    sample = rows[:: ceil_div(len(rows), N_MEDIAN_ROWS)]
    return np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)


def scale_for(peak: float) -> float:
    """Return a power of two that brings values of up to `peak` to where squares keep all digits."""
    return 2.0 ** min(RESCALED_PEAK_EXPONENT - math.frexp(peak)[1], 1000) if peak else 1.0


class DensePoints:
    """The `Points` of dense rows, which hold a byte for each value besides the rows themselves.

    `rows` are C-contiguous float32 or float64. `centers` are any that the rows will be compared
    with, other than their own means. Values that are not finite raise `FloatingPointError`.
    """

    max_seeds = kernel.MAX_SEEDS

    def __init__(self, rows: np.ndarray, n_threads: int, centers: np.ndarray | None = None) -> None:
        self.rows = rows
        self.shape = rows.shape
        self.n_threads = n_threads
        self.origin = rough_median(rows)
        self._has_strips = False
        with np.errstate(all="ignore"):
            reach = 0.0 if centers is None else float(np.abs(centers - self.origin).max())
            largest = max(self._encode(1.0), reach * reach * rows.shape[1])
            if not MIN_SQUARE <= largest <= 2.0**kernel.MAX_SQUARE_EXPONENT:
                ends = np.array([rows.min(axis=0), rows.max(axis=0)])
                peak = float(np.abs(ends - self.origin).max())
                if not math.isfinite(peak + reach):
                    raise FloatingPointError("the rows are not finite, or too far apart")
                self._encode(scale_for(max(peak, reach)))

    def _encode(self, scale: float) -> float:
        """Write the codes at this scale, set `variance`, and return the largest squared norm."""
        n, dim = self.shape
        self.scale = scale
        self.kernel = kernel.Points(self.rows, self.origin, scale)
        # The blocks ignore the number of threads, which must not change the sums.
        found = run_threads(
            lambda block: self.kernel.encode(block.start, block.stop),
            row_blocks(n, dim + 32, 1 << 20),
            self.threads_for(n * dim * 8 * READING_WORK),
        )
        sums, squares, largest = zip(*found, strict=True)
        self.variance = float(sum(squares) / n - np.square(sum(sums) / n).sum()) / dim
        return float(np.max(largest))

    def threads_for(self, work: float) -> int:
        return max(1, min(self.n_threads, int(work // THREAD_WORK)))

    def run_blocks(self, work: Callable[[int, int], Result], n_centers: int) -> list[Result]:
        """Return `work(start, stop)` for blocks of points, each of which meets `n_centers`."""
        n, dim = self.shape
        total = n * (dim + 64) * (n_centers + READING_WORK)
        n_threads = self.threads_for(total)
        n_jobs = max(ceil_div(total, JOB_WORK), 1 if n_threads == 1 else 2 * n_threads)
        size = kernel.TILE_POINTS * ceil_div(n, kernel.TILE_POINTS * n_jobs)
        return run_threads(
            lambda start: work(start, min(start + size, n)), range(0, n, size), n_threads
        )

    def lay_out(self, in_strips: bool) -> None:
        """Put the codes in strips, as the scan of a few centres reads them, or else in rows."""
        if in_strips != self._has_strips:
            self._has_strips = in_strips
            self.run_blocks(lambda start, stop: self.kernel.transpose(start, stop, in_strips), 0)

    def take(self, rows: NDArray[np.int64]) -> np.ndarray:
        return self.rows[rows]

    def lower_distances(self, seeds: NDArray[np.int64], squares: NDArray[np.float64]) -> None:
        def lower(start: int, stop: int) -> None:
            kernel.lower_distances(self.kernel, seeds, start, stop, squares)

        self.lay_out(in_strips=False)
        self.run_blocks(lower, len(seeds))

    def choose_seeds(self, seeding: SeedingRound) -> NDArray[np.int64]:
        self.lay_out(in_strips=False)
        sample = kernel.Sample(self.kernel, seeding.squares, seeding.sample, seeding.sample_weights)
        return sample.choose_seeds(
            seeding.proposals, seeding.thresholds, seeding.n_trials, seeding.n_wanted
        )

    def clustering(
        self, centers: np.ndarray, weights: NDArray[np.float64], is_spherical: bool
    ) -> DenseClustering:
        return DenseClustering(self, centers, weights, is_spherical)


class DenseClustering:
    """The `Clustering` of dense points."""

    def __init__(
        self,
        points: DensePoints,
        centers: np.ndarray,
        weights: NDArray[np.float64],
        is_spherical: bool,
    ) -> None:
        k = len(centers)
        self.points = points
        self.weights = weights
        self.centers = np.array(centers, np.float64, order="C")
        self._group_slots = kernel.NARROW_GROUP
        if k > kernel.NARROW_GROUP:
            n_wide = ceil_div(k, kernel.WIDE_GROUP)
            self._group_slots = kernel.WIDE_GROUP * ceil_div(n_wide, kernel.MAX_GROUPS)
        is_single = centers.dtype == np.float32
        self._kernel = kernel.Clustering(
            points.kernel, weights, self.centers, self._group_slots, is_spherical, is_single
        )
        self.labels = self._kernel.labels
        self._moves = np.empty((0, 3), np.int32)
        self._n_assignments = 0
        self._error_share = 1.0
        self._is_surprised = False

    def assign(self, exact: bool) -> None:
        k, dim = self.centers.shape
        # The first centres are mostly single points, which say little of where clusters will lie.
        if self._n_assignments == 1 and k > self._group_slots and not exact:
            centroids = (self.centers - self.points.origin) * self.points.scale
            self._kernel.arrange(_order_by_place(centroids, self._group_slots))
        share = 1.0 if exact or self._is_surprised else min(1.0, ERROR_DEVIATIONS / math.sqrt(dim))
        if share != self._error_share:
            self._error_share = share
            self._kernel.forget_bounds(share)
        self._n_assignments += 1
        self.points.lay_out(in_strips=self._group_slots == kernel.NARROW_GROUP)
        moves, n_surprises = zip(*self.points.run_blocks(self._kernel.assign, k), strict=True)
        self._is_surprised |= sum(n_surprises) > MAX_SURPRISES * len(self.labels)
        self._moves = np.concatenate(moves)

    def relabel(self, rows: NDArray[np.int64], labels: NDArray[np.int64]) -> None:
        self._moves = self._kernel.relabel(rows, labels)

    def update(self) -> tuple[float, list[int]]:
        k, dim = self.centers.shape
        work = (len(self._moves) + 2 * k) * (dim + 64) * 8 * READING_WORK
        n_jobs = min(k, self.points.threads_for(work))
        edges = list(pairwise(k * job // n_jobs for job in range(n_jobs + 1)))
        run_threads(lambda edge: self._kernel.update(self._moves, *edge), edges, n_jobs)
        return self._kernel.finish_update()

    def squared_distances(self) -> NDArray[np.float64]:
        squares = np.empty(len(self.labels))
        self.points.run_blocks(
            lambda start, stop: self._kernel.measure(start, stop, squares), 4 * READING_WORK
        )
        return squares


def _order_by_place(centroids: NDArray[np.float64], group_slots: int) -> NDArray[np.int64]:
    """Return an order in which each run of `group_slots` centroids lies close together.

    The centroids are halved again and again, each time across about their principal axis.
    """
    values = (centroids / max(np.abs(centroids).max(), 1e-300)).astype(np.float32)

    def ordered(labels: NDArray[np.int64]) -> list[NDArray[np.int64]]:
        if len(labels) <= group_slots:
            return [labels]
        part = values[labels]
        part -= part.mean(axis=0)
        places = np.einsum("ij,j->i", part, part[0])
        for _ in range(3):
            places = np.einsum("ij,j->i", part, np.einsum("i,ij->j", np.sign(places), part))
        labels = labels[np.argsort(places)]
        middle = ceil_div(len(labels), group_slots) // 2 * group_slots
        return ordered(labels[:middle]) + ordered(labels[middle:])

    return np.concatenate(ordered(np.arange(len(values))))
