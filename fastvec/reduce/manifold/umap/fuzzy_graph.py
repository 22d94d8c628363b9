"""Turns the distances to each point's neighbours into the weighted graph that UMAP lays out."""

import numpy as np
from numpy.typing import NDArray

from fastvec._native.manifold import fuzzy_graph as kernel
from fastvec.core.memory import row_blocks
from fastvec.core.threads import run_threads
from fastvec.linalg.sparse import SparseRows, balanced_ranges
from fastvec.reduce.manifold.affinities import symmetrize
from fastvec.search.knn_graph import KnnGraph

JOB_EDGES = 1 << 16
# These constants of supervision are umap-learn's.
UNLABELED_DISTANCE = 1.0  # An edge to a point without a label is multiplied by exp(-this).
LABEL_DISTANCE = 2.5  # One between two labels is multiplied by exp(-this / (1 - target_weight)).
MIN_ABSENT_WEIGHT = 1e-8  # In an intersection, an edge that one graph lacks counts as a weak one.
MAX_ABSENT_TARGET_WEIGHT = 1e-4


def membership_weights(
    graph: KnnGraph, n_neighbors: int, local_connectivity: float, n_threads: int
) -> NDArray[np.float32]:
    """Turn each row of distances, in place, into weights that sum to `log2(n_neighbors)`."""
    total = np.log2(n_neighbors)
    weights = graph.squared_distances
    run_threads(
        lambda rows: kernel.calibrate_memberships(weights[rows], total, local_connectivity),
        row_blocks(len(weights), weights.shape[1], JOB_EDGES),
        n_threads,
    )
    return weights


def symmetric_graph(
    graph: KnnGraph, local_connectivity: float, mix_ratio: float, n_threads: int
) -> SparseRows:
    """Return the fuzzy union of a graph with its transpose. It overwrites the distances."""
    n_points, k = graph.rows.shape
    weights = membership_weights(graph, k + 1, local_connectivity, n_threads)
    directed = SparseRows(
        np.arange(n_points + 1) * k, graph.rows.ravel(), weights.ravel(), n_points
    )
    return symmetrize(directed, n_threads, mix_ratio)


def intersect_with_labels(
    graph: SparseRows, labels: NDArray[np.int32], weight: float, n_threads: int
) -> SparseRows:
    """Weaken the edges between points whose labels differ. A label of -1 is unknown."""
    between_labels = np.exp(-LABEL_DISTANCE / (1 - weight)) if weight < 1 else 0
    factors = np.exp(-UNLABELED_DISTANCE), between_labels
    values = np.empty_like(graph.values)
    run_threads(
        lambda rows: kernel.weaken_between_labels(
            *graph[:3], labels, *factors, values, rows.start, rows.stop
        ),
        balanced_ranges(graph.row_starts, JOB_EDGES),
        n_threads,
    )
    return _reconnect(graph._replace(values=values), n_threads)


def intersect_with_graph(
    graph: SparseRows, target: SparseRows, weight: float, n_threads: int
) -> SparseRows:
    """Return the product of two graphs' weights, in which the target's have the share `weight`."""
    floor = max(graph.values.min(initial=1) / 2, MIN_ABSENT_WEIGHT)
    target_floor = np.clip(target.values.min() / 2, MIN_ABSENT_WEIGHT, MAX_ABSENT_TARGET_WEIGHT)
    larger = max(weight, 1 - weight)

    def intersect_rows(rows: slice) -> SparseRows:
        # One complex matrix has the edges of both, with the target's weights as its imaginary part.
        both = _some_rows(graph, rows).to_scipy() + 1j * _some_rows(target, rows).to_scipy()
        values = both.data.real.clip(floor) ** ((1 - weight) / larger)
        values *= both.data.imag.clip(target_floor) ** (weight / larger)
        lengths = np.diff(both.indptr)
        largest = np.maximum.reduceat(values, both.indptr[:-1][lengths > 0])
        values /= np.repeat(largest, lengths[lengths > 0])
        return SparseRows(both.indptr, both.indices, values, graph.n_columns)

    jobs = balanced_ranges(graph.row_starts + target.row_starts, 2 * JOB_EDGES)
    parts = run_threads(intersect_rows, jobs, n_threads)
    lengths = np.concatenate([[0], *(np.diff(part.row_starts) for part in parts)])
    columns = np.concatenate([part.columns for part in parts], dtype=np.int32)
    values = np.concatenate([part.values for part in parts], dtype=np.float32)
    return _reconnect(SparseRows(lengths.cumsum(), columns, values, graph.n_columns), n_threads)


def _some_rows(graph: SparseRows, rows: slice) -> SparseRows:
    starts = graph.row_starts[rows.start : rows.stop + 1]
    edges = slice(starts[0], starts[-1])
    return SparseRows(
        starts - starts[0], graph.columns[edges], graph.values[edges], graph.n_columns
    )


def _reconnect(graph: SparseRows, n_threads: int) -> SparseRows:
    """Return the fuzzy union of a graph in which each row's largest weight is 1."""
    return symmetrize(graph, n_threads, mix_ratio=1, min_weight=MIN_ABSENT_WEIGHT)
