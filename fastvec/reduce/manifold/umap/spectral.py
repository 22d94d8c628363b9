"""The spectral start: the smoothest eigenvectors of a graph's random walk, roughly.

A start needs only their shape. So the points are gathered into a few hundred aggregates, whose
graph LAPACK solves, and a few steps of the walk then smooth the result. That takes linear time
however small the gaps between the eigenvalues are, and cannot fail to converge.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from fastvec._native.manifold import fuzzy_graph as kernel
from fastvec.core.memory import ceil_div
from fastvec.core.threads import run_threads, thread_team
from fastvec.linalg.eigen import top_eigenpairs
from fastvec.linalg.sparse import SparseRows, balanced_ranges

N_AGGREGATES = 256  # A map of very many axes gets four for each, up to the next constant.
MAX_AGGREGATES = 1024
N_SMOOTHING_STEPS = 10
MAX_JOBS = 32  # Their number must not depend on the threads, since it sets the order of sums.
MIN_JOB_EDGES = 1 << 17
MIN_THREAD_EDGES = 1 << 16
MAX_SEPARATED_COMPONENTS = 64  # Only the largest components are moved off each other.
N_SEPARATION_STEPS = 50


def spectral_start(
    graph: SparseRows,
    n_axes: int,
    get_coordinates: Callable[[], np.ndarray],
    n_threads: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return a position for each point of a symmetric graph.

    A graph in several connected components says nothing of where those lie. Each is then laid out
    on its own, about the mean of its points in `get_coordinates()`.
    """
    n_points = graph.shape[0]
    n_threads = min(n_threads, 1 + len(graph.values) // MIN_THREAD_EDGES)
    n_aggregates = min(n_points, max(N_AGGREGATES, 4 * n_axes), MAX_AGGREGATES)
    aggregates, coarse = _coarsen(graph, n_aggregates, n_threads, rng)
    n_components, coarse_components = connected_components(coarse > 0, directed=False)
    coarse_positions = rng.uniform(-1, 1, (n_aggregates, n_axes)).astype(np.float32)
    for component in range(n_components):
        members = np.flatnonzero(coarse_components == component)
        if n_found := min(n_axes, len(members) - 1):  # The other axes stay random.
            weights = coarse[np.ix_(members, members)]
            coarse_positions[members, :n_found] = _smoothest_eigenvectors(weights, n_found)
    positions = coarse_positions.take(aggregates, axis=0)

    unreached = np.flatnonzero(aggregates < 0)  # the components in which no seed fell
    positions[unreached] = rng.uniform(-1, 1, (len(unreached), n_axes))
    if n_aggregates < n_points:
        positions = _smooth(graph, positions, n_threads)
    if n_components == 1 and not len(unreached):
        return positions
    components = coarse_components[aggregates]
    if len(unreached):
        rest = graph.to_scipy()[unreached][:, unreached]
        components[unreached] = n_components + connected_components(rest, directed=False)[1]
    return _arrange(positions, components, get_coordinates(), rng)


def _coarsen(
    graph: SparseRows, n_seeds: int, n_threads: int, rng: np.random.Generator
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Return each point's aggregate, and a matrix of the total weights between aggregates.

    A point joins the first of some random seeds to reach it along the edges, or gets -1.
    """
    job_edges = max(MIN_JOB_EDGES, ceil_div(len(graph.values), MAX_JOBS))
    jobs = balanced_ranges(graph.row_starts, job_edges)
    labels = np.full(graph.shape[0], -1, np.int32)
    labels[rng.choice(len(labels), n_seeds, replace=False)] = np.arange(n_seeds)
    grown = labels.copy()
    with thread_team(n_threads) as team:
        while True:
            team.run(kernel.AggregateGrowth(*graph[:3], labels, grown))
            if np.array_equal(labels, grown):
                break
            labels, grown = grown, labels

    def sum_weights(rows: slice) -> NDArray[np.float64]:
        return kernel.sum_between_aggregates(*graph[:3], labels, n_seeds, rows.start, rows.stop)

    return labels, reduce(np.add, run_threads(sum_weights, jobs, n_threads))


def _smoothest_eigenvectors(weights: np.ndarray, k: int) -> np.ndarray:
    """Return `k` eigenvectors of the walk on a connected graph, past the constant one."""
    scales = 1 / np.sqrt(weights.sum(axis=1, keepdims=True))
    return to_unit_box(top_eigenpairs(scales * weights * scales.T, k + 1).vectors[:, 1:] * scales)


def _smooth(graph: SparseRows, positions: np.ndarray, n_threads: int) -> np.ndarray:
    """Replace each position by the weighted mean of its neighbours', several times over."""
    means = np.empty_like(positions)
    with thread_team(n_threads) as team:
        for _ in range(N_SMOOTHING_STEPS):
            team.run(kernel.WalkStep(*graph[:3], positions, means))
            positions, means = means, positions
    return positions


def _arrange(
    positions: np.ndarray, components: np.ndarray, coordinates: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Give each component an area by its size, near the mean of its points' `coordinates`."""
    sizes = np.bincount(components)
    sums = [np.bincount(components, axis) for axis in coordinates.T]
    centers = np.transpose(sums) / sizes[:, None]
    centers /= np.abs(centers - centers.mean(axis=0)).max() or 1
    radii = np.sqrt(sizes / len(components)) / 2
    largest = np.argsort(-sizes, kind="stable")[:MAX_SEPARATED_COMPONENTS]
    centers[largest] = _separate(centers[largest], radii[largest], rng)
    return centers.take(components, axis=0) + radii[components, None] * positions


def to_unit_box(points: np.ndarray) -> np.ndarray:
    """Shift and scale each axis to reach from -1 to 1."""
    axes = np.ascontiguousarray(points.T)
    axes = axes - axes.min(axis=1, keepdims=True)
    return (2 * axes / axes.max(axis=1, keepdims=True).clip(1e-30) - 1).T


def _separate(centers: np.ndarray, radii: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return centres near the given ones at which balls of these radii hardly overlap."""
    centers = centers + 1e-3 * rng.standard_normal(centers.shape)
    for _ in range(N_SEPARATION_STEPS):
        gaps = centers[:, None] - centers
        distances = np.linalg.norm(gaps, axis=2).clip(1e-12)
        overlaps = (radii[:, None] + radii - distances).clip(0)
        centers += (gaps * (overlaps / distances)[:, :, None]).sum(axis=1) / 4
    return centers
