"""Neighbour search in distances that the user has computed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from fastvec.core.state import State
from fastvec.linalg.sparse import SparseRows
from fastvec.reduce.manifold.neighbor_search import (
    DenseOrCsr,
    TrainingNeighbors,
    divide_clipped,
    typical_size,
)
from fastvec.search.knn_graph import KnnGraph, knn_from_distances


@dataclass(frozen=True)
class PrecomputedSearch:
    """Keeps no points, since each input row holds a point's distances to the training points.

    The input is a dense matrix, or a sparse graph that stores only the neighbours' distances.
    """

    def find_training_neighbors(
        self, data: DenseOrCsr, k: int, n_threads: int, rng: np.random.Generator
    ) -> TrainingNeighbors:
        if data.shape[0] != data.shape[1]:
            raise ValueError(f"precomputed distances must be square; got shape {data.shape}")
        graph = _nearest_in_matrix(data, k, n_threads, skip_diagonal=True)
        return TrainingNeighbors(graph, np.arange(data.shape[0]), self)

    def find_neighbors(self, queries: DenseOrCsr, k: int, n_threads: int) -> KnnGraph:
        return _nearest_in_matrix(queries, k, n_threads, skip_diagonal=False)

    def count_points(self, n_features: int) -> int:
        return n_features

    def to_state(self) -> State:
        return {"metric": "precomputed", "points": None, "shift": None, "scale": 1.0}


def nearest_in_blocks(
    get_distances: Callable[[slice], np.ndarray],
    shape: tuple[int, int],
    k: int,
    n_threads: int,
    skip_diagonal: bool,
) -> KnnGraph:
    """Return the `k` nearest columns of each row of a distance matrix that comes in blocks of rows.

    The distances are those of `relative_squares`.
    """
    last = k - 1 + skip_diagonal

    def get_squared_distances(rows: slice) -> np.ndarray:
        distances = get_distances(rows)
        return relative_squares(distances, np.partition(distances, last, axis=1)[:, [last]])

    return knn_from_distances(get_squared_distances, shape, k, skip_diagonal, n_threads)


def relative_squares(distances: np.ndarray, to_last_neighbor: np.ndarray) -> np.ndarray:
    """Return the squares of each row over its distance to its last neighbour, which fit float32."""
    scales = to_last_neighbor.astype(float)
    return divide_clipped(distances / np.where(scales > 0, scales, 1e-30), scale=1) ** 2


def _nearest_in_matrix(
    distances: DenseOrCsr, k: int, n_threads: int, skip_diagonal: bool
) -> KnnGraph:
    """Check a dense or sparse matrix of distances, and return each row's nearest columns."""
    values = distances if isinstance(distances, np.ndarray) else distances.data
    if values.min(initial=0) < 0:
        raise ValueError("precomputed distances must not be negative")
    if isinstance(distances, np.ndarray):
        shape = distances.shape[0], distances.shape[1]
        return nearest_in_blocks(lambda rows: distances[rows], shape, k, n_threads, skip_diagonal)
    return _nearest_stored_entries(distances, k, skip_diagonal)


def _nearest_stored_entries(graph: csr_array, k: int, skip_diagonal: bool) -> KnnGraph:
    """Return the `k` smallest stored entries of each row of a CSR matrix of distances.

    A row that stores fewer is filled up with infinite distances.
    """
    graph = SparseRows.from_scipy(graph, np.float64).to_scipy()  # This sums any repeated entries.
    n_rows = graph.shape[0]
    entry_rows = np.repeat(np.arange(n_rows), np.diff(graph.indptr))
    entries = np.flatnonzero((entry_rows != graph.indices) | (not skip_diagonal))
    entries = entries[np.lexsort([graph.data[entries], entry_rows[entries]])]
    lengths = np.bincount(entry_rows[entries], minlength=n_rows)
    if lengths.min() == 0:
        raise ValueError(
            f"row {lengths.argmin()} of the graph has 0 neighbours; store each point's distances "
            f"to its {k} nearest"
        )
    ranks = np.arange(min(k, lengths.max()))
    row_starts = lengths.cumsum() - lengths
    nearest = entries[row_starts[:, None] + np.minimum(ranks, lengths[:, None] - 1)]
    distances = graph.data[nearest]
    squared_distances = divide_clipped(distances, typical_size(distances[:, 0])) ** 2
    squared_distances[ranks >= lengths[:, None]] = np.inf
    return KnnGraph(graph.indices[nearest].astype(np.int32), squared_distances)
