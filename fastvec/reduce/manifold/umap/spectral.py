"""The spectral start: the smoothest eigenvectors of a graph's random walk, roughly.

A start needs only their shape. So the points are gathered into a few hundred aggregates, whose
graph LAPACK solves, and a few steps of the walk then smooth the result. That takes linear time
however small the gaps between the eigenvalues are, and cannot fail to converge.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from fastvec._native.manifold import fuzzy_graph as kernel
from fastvec.core.memory import ceil_div
from fastvec.core.threads import run_threads
from fastvec.linalg.eigen import top_eigenpairs
from fastvec.linalg.sparse import SparseRows, balanced_ranges

N_AGGREGATES = 256
N_SMOOTHING_STEPS = 10
MAX_JOBS = 32  # Their number must not depend on the threads, since it sets the order of sums.
MIN_JOB_EDGES = 1 << 17
# Only this many of the largest connected components are solved. The others start as small clouds.
MAX_SOLVED_COMPONENTS = 32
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
    # SciPy would sort and convert any weights but float64. In a symmetric graph, the strong
    # components are the usual ones, and need no transpose.
    edges = graph._replace(values=np.broadcast_to(1.0, len(graph.values))).to_scipy()
    n_components, components = connected_components(edges, connection="strong")
    if n_components == 1:
        return _connected_start(graph, n_axes, n_threads, rng)
    matrix = graph.to_scipy()
    sizes = np.bincount(components)
    largest = np.argsort(-sizes, kind="stable")[:MAX_SOLVED_COMPONENTS]
    offsets = rng.uniform(-1, 1, (len(components), n_axes))
    for component in largest[sizes[largest] > 2 * n_axes]:
        members = np.flatnonzero(components == component)
        part = SparseRows.from_scipy(matrix[members][:, members], canonical=False)
        offsets[members] = _connected_start(part, n_axes, n_threads, rng)
    sums = [np.bincount(components, axis) for axis in get_coordinates().T]
    centers = np.transpose(sums) / sizes[:, None]
    centers /= np.abs(centers - centers.mean(axis=0)).max() or 1
    radii = np.sqrt(sizes / len(components)) / 2
    centers[largest] = _separate(centers[largest], radii[largest], rng)
    return centers[components] + radii[components, None] * offsets


def _connected_start(
    graph: SparseRows, n_axes: int, n_threads: int, rng: np.random.Generator
) -> np.ndarray:
    """Return positions from -1 to 1 for a connected graph. Axes that it cannot fill are random."""
    n_points = graph.shape[0]
    n_aggregates = min(n_points, max(N_AGGREGATES, 4 * n_axes))
    job_edges = max(MIN_JOB_EDGES, ceil_div(len(graph.values), MAX_JOBS))
    jobs = balanced_ranges(graph.row_starts, job_edges)
    labels = _aggregate(graph, n_aggregates, jobs, n_threads, rng)
    parts = run_threads(
        lambda rows: kernel.sum_between_aggregates(
            *graph[:3], labels, n_aggregates, rows.start, rows.stop
        ),
        jobs,
        n_threads,
    )
    coarse = np.sum(parts, axis=0)
    scales = 1 / np.sqrt(coarse.sum(axis=1, keepdims=True))
    n_found = min(n_axes, n_aggregates - 1)
    # The first eigenvector is constant.
    vectors = top_eigenpairs(scales * coarse * scales.T, n_found + 1).vectors[:, 1:] * scales
    positions = to_unit_box(vectors).astype(np.float32)[labels]
    if n_aggregates < n_points:
        inverse_degrees = 1 / graph.multiply(np.ones((n_points, 1), np.float32), n_threads)
        for _ in range(N_SMOOTHING_STEPS):
            positions = graph.multiply(positions, n_threads)
            positions *= inverse_degrees
    return np.hstack([to_unit_box(positions), rng.uniform(-1, 1, (n_points, n_axes - n_found))])


def _aggregate(
    graph: SparseRows, n_seeds: int, jobs: list[slice], n_threads: int, rng: np.random.Generator
) -> NDArray[np.int32]:
    """Return for each point of a connected graph which of some random seeds reaches it first."""
    labels = np.full(graph.shape[0], -1, np.int32)
    labels[rng.choice(len(labels), n_seeds, replace=False)] = np.arange(n_seeds)
    grown = labels.copy()

    def grow(rows: slice) -> int:
        return kernel.grow_aggregates(*graph[:3], labels, grown, rows.start, rows.stop)

    while sum(run_threads(grow, jobs, n_threads)):
        labels[:] = grown
    return grown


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
