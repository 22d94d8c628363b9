"""Turns the distances to each point's neighbours into the weighted graph that UMAP lays out."""

from functools import partial

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from fastvec._native.manifold import fuzzy_graph as kernel
from fastvec.core.memory import ceil_div, row_blocks
from fastvec.core.threads import run_threads
from fastvec.linalg.sparse import SparseRows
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
    reverse = np.empty_like(weights)
    run_threads(
        lambda rows: kernel.find_reverse_weights(
            graph.rows, weights, reverse, rows.start, rows.stop
        ),
        row_blocks(n_points, k, JOB_EDGES),
        n_threads,
    )
    # Each of these jobs reads all edges, so a thread gets only one.
    jobs = row_blocks(n_points, k, max(JOB_EDGES, k * ceil_div(n_points, n_threads)))
    union = partial(kernel.fuzzy_union, graph.rows, weights, reverse, mix_ratio)
    lengths = np.zeros(n_points, np.int64)
    run_threads(lambda rows: union(lengths, None, None, rows.start, rows.stop), jobs, n_threads)
    row_starts = np.concatenate([[0], lengths.cumsum()])
    ends = row_starts[:-1].copy()
    columns = np.empty(row_starts[-1], np.int32)
    values = np.empty(row_starts[-1], np.float32)
    run_threads(lambda rows: union(ends, columns, values, rows.start, rows.stop), jobs, n_threads)
    return SparseRows(row_starts, columns, values, n_points)


def intersect_with_labels(graph: SparseRows, labels: np.ndarray, weight: float) -> SparseRows:
    """Weaken the edges between points whose labels differ. A label of -1 is unknown."""
    own = np.repeat(labels, np.diff(graph.row_starts))
    other = labels[graph.columns]
    between_labels = np.exp(-LABEL_DISTANCE / (1 - weight)) if weight < 1 else 0
    factors = np.where(own == other, 1, between_labels)
    factors[(own < 0) | (other < 0)] = np.exp(-UNLABELED_DISTANCE)
    return _reconnect(graph._replace(values=graph.values * factors).to_scipy().copy())


def intersect_with_graph(graph: SparseRows, target: SparseRows, weight: float) -> SparseRows:
    """Return the product of two graphs' weights, in which the target's have the share `weight`."""
    # One complex matrix has the edges of both, with the target's weights as its imaginary part.
    both = graph.to_scipy().astype(complex) + 1j * target.to_scipy()
    floor = max(graph.values.min(initial=1) / 2, MIN_ABSENT_WEIGHT)
    target_floor = np.clip(target.values.min() / 2, MIN_ABSENT_WEIGHT, MAX_ABSENT_TARGET_WEIGHT)
    larger = max(weight, 1 - weight)
    values = both.data.real.clip(floor) ** ((1 - weight) / larger)
    values *= both.data.imag.clip(target_floor) ** (weight / larger)
    return _reconnect(scipy.sparse.csr_array((values, both.indices, both.indptr), both.shape))


def _reconnect(matrix: scipy.sparse.csr_array) -> SparseRows:
    """Scale each row in place to a largest weight of 1, and return the fuzzy union."""
    matrix.eliminate_zeros()
    matrix.data /= np.repeat(matrix.max(axis=1).toarray().ravel(), np.diff(matrix.indptr))
    transpose = matrix.T.tocsr()
    union = (matrix + transpose - matrix * transpose).astype(np.float32)
    union.data[union.data < MIN_ABSENT_WEIGHT] = 0
    union.eliminate_zeros()
    return SparseRows.from_scipy(union, canonical=False)
