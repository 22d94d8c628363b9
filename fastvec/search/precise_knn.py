"""Neighbours within groups that lie so far from the origin that float32 blurs their detail.

Each such group is moved to the origin in float64, and searched again. Points are dense or CSR.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from fastvec.core.memory import row_blocks
from fastvec.search.knn_graph import KnnGraph, exact_knn

# Shares of a point's length: the distance that keeps under three digits, and a group's radius.
LEAST_REACH, GROUP_RADIUS = 3e-5, 1e-2
MAX_ERROR = 1e-3  # of a distance

Rows = Callable[[np.ndarray], Any]  # returns the float64 points with these numbers


def find_imprecise_queries(
    found: KnnGraph, queries: Any, query_rows: Rows, point_rows: Rows
) -> np.ndarray:
    """Return the queries whose distance to their last neighbour is wrong in float32."""
    reaches = np.sqrt(found.squared_distances[:, -1])
    suspects = np.flatnonzero(reaches < LEAST_REACH * _lengths(queries))
    if not len(suspects):
        return suspects
    is_wrong = np.empty(len(suspects), bool)
    for block in row_blocks(len(suspects), queries.shape[1]):
        rows = suspects[block]
        exact = _lengths(query_rows(rows) - point_rows(found.rows[rows, -1]))
        is_wrong[block] = abs(exact - reaches[rows]) > MAX_ERROR * exact
    return suspects[is_wrong]


def precise_knn(queries: Any, points: Any, k: int, n_threads: int) -> KnnGraph:
    """Find each float64 query's `k` nearest float64 points."""
    found = exact_knn(queries.astype(np.float32), points.astype(np.float32), k, n_threads)
    blurred = find_imprecise_queries(found, queries, queries.__getitem__, points.__getitem__)
    refine_distant_clusters(found, blurred, queries, points, n_threads, skip_own=False)
    return found


def refine_distant_clusters(
    found: KnnGraph, blurred: np.ndarray, queries: Any, points: Any, n_threads: int, skip_own: bool
) -> None:
    """Correct `found` for each group that has a blurred query, from float64 queries and points."""
    k = found.rows.shape[1]
    is_pending = np.sqrt(found.squared_distances[:, -1]) < 2 * LEAST_REACH * _lengths(queries)
    for first in blurred:
        if not is_pending[first]:
            continue
        origin = queries[[first]]
        radius = GROUP_RADIUS * _lengths(origin)[0]
        pending = np.flatnonzero(is_pending)
        group = pending[_lengths(_moved(queries[pending], origin)) <= radius]
        moved = _moved(points, origin)
        near = np.flatnonzero(_lengths(moved) <= 2 * radius)
        local = precise_knn(_moved(queries[group], origin), moved[near], k + skip_own, n_threads)
        local.rows[:] = near[local.rows]
        found.rows[group], found.squared_distances[group] = (
            local.without(group) if skip_own else local
        )
        is_pending[group] = False


def _moved(rows: Any, origin: Any) -> Any:
    is_sparse = scipy.sparse.issparse(rows)
    return rows - (origin[np.zeros(rows.shape[0], int)] if is_sparse else origin)


def _lengths(rows: Any) -> np.ndarray:
    if scipy.sparse.issparse(rows):
        return np.sqrt((rows * rows).sum(axis=1))
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))
