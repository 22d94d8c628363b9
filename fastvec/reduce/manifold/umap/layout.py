"""Lays a weighted graph out by gradient descent, or places new points in a finished map."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.optimize
from numpy.typing import NDArray

from fastvec._native.manifold import umap_layout as kernel
from fastvec.core.memory import aligned_zeros, ceil_div, row_blocks
from fastvec.core.threads import run_threads, thread_team
from fastvec.linalg.sparse import SparseRows

BLOCK = int(kernel.BLOCK)
GROUP = int(kernel.GROUP)
FAR_AWAY = 1e9  # where the padding lies
SAMPLES_PER_NEIGHBOR = 4  # how many of its edges a point draws in all, for each of `n_neighbors`
MAX_ROUNDS = 32
N_WARMUP_EPOCHS = 20
SAMPLED_ROWS_PER_JOB = 1024
MIN_POINTS_PER_THREAD = 500  # Fewer would spend longer waiting for each other than working.
WORK_PER_REPORT = 1 << 22  # coordinates that a thread moves between two reports of progress
NEGATIVE_GROUPS_PER_RATE = 0.4  # A point draws 16 negative samples an epoch at the usual rate of 5.


class Forces(NamedTuple):
    """The similarity `1 / (1 + a d^(2b))` of two points in the map, and how strongly they repel."""

    a: float
    b: float
    repulsion_strength: float
    negative_sample_rate: float


class Schedule(NamedTuple):
    """How long the descent runs, and what it samples."""

    n_epochs: int
    step_size: float
    n_neighbors: int
    seed: int


@lru_cache
def fit_curve(min_dist: float, spread: float) -> tuple[float, float]:
    """Return the `a` and `b` of the similarity nearest `exp(-max(d - min_dist, 0) / spread)`."""
    distances = np.linspace(0, 3, 300)[1:]  # in units of `spread`, so that any size converges
    wanted = np.exp(-(distances - min_dist / spread).clip(0))
    (a, b), _ = scipy.optimize.curve_fit(
        lambda d, a, b: 1 / (1 + a * d ** (2 * b)), distances, wanted
    )
    return float(a / spread ** (2 * b)), float(b)


def optimize_layout(
    graph: SparseRows,
    start: np.ndarray,
    forces: Forces,
    schedule: Schedule,
    n_threads: int,
    *,
    fixed: np.ndarray | None = None,
    on_epochs: Callable[[int], object] = lambda n_epochs: None,
) -> NDArray[np.float32]:
    """Return the positions of the graph's rows after the descent from `start`.

    The graph's columns are the points of `fixed` or, without that, the moving points themselves.
    `on_epochs` is told of each few epochs that are done.
    """
    n_points = len(start)
    n_threads = min(n_threads, ceil_div(n_points, MIN_POINTS_PER_THREAD))
    positions = _pad_by_axis(start, n_copies=2)
    descent = kernel.Descent(
        positions,
        None if fixed is None else _pad_by_axis(fixed, n_copies=1)[0],
        graph.n_columns,
        *_sample_neighbors(graph, schedule.n_neighbors, n_threads),
        _step_sizes(schedule),
        a=forces.a,
        b=forces.b,
        # In umap-learn, an edge pulls both of its ends, and its negative samples push only one.
        repulsion=forces.repulsion_strength * forces.negative_sample_rate / 2,
        n_negative_groups=int(np.ceil(NEGATIVE_GROUPS_PER_RATE * forces.negative_sample_rate)),
        seed=schedule.seed,
        n_threads=n_threads,
    )
    with thread_team(n_threads) as team:
        for epochs in row_blocks(schedule.n_epochs, start.size, WORK_PER_REPORT * n_threads):
            for epoch in range(epochs.start, epochs.stop):
                descent.start_epoch(epoch)
                team.run(descent)
            on_epochs(epochs.stop - epochs.start)
    return np.ascontiguousarray(positions[schedule.n_epochs % 2, :, BLOCK : BLOCK + n_points].T)


def _step_sizes(schedule: Schedule) -> NDArray[np.float32]:
    """Return steps that rise from zero, and then fall as a square.

    Adam's first steps have full length whatever the force, and would tear a good start. The long
    tail of a square keeps more neighbours than a line does.
    """
    done = np.arange(schedule.n_epochs) / max(schedule.n_epochs, 1)
    warmup = np.arange(1, schedule.n_epochs + 1) / N_WARMUP_EPOCHS
    return (schedule.step_size * warmup.clip(max=1) * (1 - done) ** 2).astype(np.float32)


def _pad_by_axis(points: np.ndarray, n_copies: int) -> NDArray[np.float32]:
    """Return copies of the points in the kernel's layout, shaped (copies, axes, padded points)."""
    n_points, n_axes = points.shape
    n_blocks = ceil_div(n_points, BLOCK) + 2
    padded = aligned_zeros((n_copies, n_axes, n_blocks * BLOCK), np.float32)
    padded[:, :, :BLOCK] = FAR_AWAY
    padded[:, :, BLOCK : BLOCK + n_points] = points.T
    padded[:, :, BLOCK + n_points :] = FAR_AWAY
    return padded


def _sample_neighbors(
    graph: SparseRows, n_neighbors: int, n_threads: int
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Return the kernel's table of sampled neighbours, and each point's total weight."""
    n_blocks = ceil_div(graph.shape[0], BLOCK)
    n_rounds = min(ceil_div(SAMPLES_PER_NEIGHBOR * n_neighbors, GROUP), MAX_ROUNDS)
    samples = aligned_zeros((n_rounds, n_blocks, GROUP, BLOCK), np.int32)
    degrees = aligned_zeros(n_blocks * BLOCK, np.float32)
    run_threads(
        lambda rows: kernel.sample_neighbors(*graph[:3], samples, degrees, rows.start, rows.stop),
        row_blocks(graph.shape[0], 1, SAMPLED_ROWS_PER_JOB),
        n_threads,
    )
    return samples, degrees
