"""Nearest neighbours within clusters that lie too far from the origin for float32.

The distances within such a cluster are lost to rounding. So the cluster is moved to the origin in
float64, and searched again. Points are dense or CSR.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse

from fastvec.core.memory import row_blocks
from fastvec.search.knn_graph import KnnGraph, Points, exact_knn

# Both are relative to a point's norm.
MIN_PRECISE_DISTANCE = 3e-5  # A shorter distance keeps under three digits in float32.
CLUSTER_RADIUS = 1e-2
MAX_RELATIVE_ERROR = 1e-3  # of a distance

PointReader = Callable[[np.ndarray], Points]
"""Returns the float64 points with the given row numbers."""


def find_imprecise_queries(
    graph: KnnGraph, queries: Points, read_queries: PointReader, read_points: PointReader
) -> np.ndarray:
    """Return the queries whose distance to their farthest neighbour in `graph` is wrong.

    Only distances that are tiny beside the query's norm are computed again, in float64.
    """
    distances = np.sqrt(graph.squared_distances[:, -1])
    suspects = np.flatnonzero(distances < MIN_PRECISE_DISTANCE * _row_norms(queries))
    is_wrong = np.empty(len(suspects), bool)
    for block in row_blocks(len(suspects), queries.shape[1]):
        rows = suspects[block]
        exact = _row_norms(read_queries(rows) - read_points(graph.rows[rows, -1]))
        is_wrong[block] = abs(exact - distances[rows]) > MAX_RELATIVE_ERROR * exact
    return suspects[is_wrong]


def precise_knn(queries: Points, points: Points, k: int, n_threads: int) -> KnnGraph:
    """Return each float64 query's `k` nearest float64 points, whatever the other queries are."""
    graph = exact_knn(queries.astype(np.float32), points.astype(np.float32), k, n_threads)
    rough = np.sqrt(graph.squared_distances)
    is_suspect = rough[:, -1] < 2 * MIN_PRECISE_DISTANCE * _row_norms(queries)
    distances = _measure(graph.rows, queries, points)
    is_wrong = is_suspect & (abs(distances - rough) > MAX_RELATIVE_ERROR * distances).any(axis=1)
    wrong = np.flatnonzero(is_wrong)
    if len(wrong):
        own = KnnGraph(graph.rows[wrong], graph.squared_distances[wrong])
        everyone = np.arange(len(wrong))
        refine_distant_clusters(own, everyone, queries[wrong], points, n_threads, skip_own=False)
        graph.rows[wrong] = own.rows
        # Their rounding would otherwise depend on which query was the origin of the cluster.
        distances[wrong] = _measure(own.rows, queries[wrong], points)
    order = np.lexsort([graph.rows, distances])
    squares = np.square(np.take_along_axis(distances, order, axis=1)).astype(np.float32)
    return KnnGraph(np.take_along_axis(graph.rows, order, axis=1), squares)


def _measure(rows: np.ndarray, queries: Points, points: Points) -> np.ndarray:
    """Return the float64 distance from each query to each of its `rows` of the points."""
    distances = np.empty(rows.shape)
    for block in row_blocks(len(rows), queries.shape[1]):
        for column in range(rows.shape[1]):
            distances[block, column] = _row_norms(queries[block] - points[rows[block, column]])
    return distances


def refine_distant_clusters(
    graph: KnnGraph,
    imprecise: np.ndarray,
    queries: Points,
    points: Points,
    n_threads: int,
    skip_own: bool,
) -> None:
    """Correct `graph` in place, for the cluster around each of the `imprecise` queries.

    Queries and points are float64. With `skip_own` they are the same, and no point finds itself.
    """
    k = graph.rows.shape[1]
    distances = np.sqrt(graph.squared_distances[:, -1])
    is_pending = distances < 2 * MIN_PRECISE_DISTANCE * _row_norms(queries)
    for seed in imprecise:
        if not is_pending[seed]:
            continue
        origin = queries[[seed]]
        radius = CLUSTER_RADIUS * _row_norms(origin)[0]
        pending = np.flatnonzero(is_pending)
        cluster = pending[_row_norms(_subtract_row(queries[pending], origin)) <= radius]
        shifted_points = _subtract_row(points, origin)
        candidates = np.flatnonzero(_row_norms(shifted_points) <= 2 * radius)
        shifted_queries = _subtract_row(queries[cluster], origin)
        local = precise_knn(shifted_queries, shifted_points[candidates], k + skip_own, n_threads)
        local.rows[:] = candidates[local.rows]
        graph.assign(cluster, local.without_self(cluster) if skip_own else local)
        is_pending[cluster] = False


def _subtract_row(rows: Points, origin: Points) -> Points:
    """Return `rows - origin` for an origin of shape (1, dim), which SciPy would not broadcast."""
    if scipy.sparse.issparse(rows):
        return rows - origin[np.zeros(rows.shape[0], int)]
    return rows - origin


def _row_norms(rows: Points) -> np.ndarray:
    if scipy.sparse.issparse(rows):
        return np.sqrt((rows * rows).sum(axis=1))
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))
