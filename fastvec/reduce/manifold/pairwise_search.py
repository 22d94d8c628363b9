"""Neighbour search by any metric that scikit-learn has, in bounded memory and quadratic time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse
from threadpoolctl import threadpool_limits

from fastvec._native.manifold import minkowski_knn
from fastvec.base.encoding import decode, encode
from fastvec.core.memory import row_blocks
from fastvec.core.state import State
from fastvec.core.threads import run_threads
from fastvec.linalg.norms import rescaled_rows
from fastvec.linalg.sparse import SparseRows
from fastvec.reduce.manifold.neighbor_search import (
    DenseOrCsr,
    TrainingNeighbors,
    points_from_state,
    points_to_state,
    to_dense,
)
from fastvec.reduce.manifold.precomputed_search import nearest_in_blocks, relative_squares
from fastvec.search.knn_graph import KnnGraph

Metric: TypeAlias = str | Callable[..., float]

BOOLEAN_METRICS = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
PAIRWISE_METRICS = (
    *BOOLEAN_METRICS,
    "braycurtis",
    "canberra",
    "chebyshev",
    "correlation",
    "hamming",
    "haversine",
    "manhattan",
    "minkowski",
)
KERNEL_METRICS = ("chebyshev", "manhattan")  # Dense rows without weights have a kernel for these.
QUERIES_PER_JOB = 64
MAX_DENSE_VALUES = 1 << 21  # Sparse rows are made dense in blocks of this size.


@dataclass(frozen=True, eq=False)
class PairwiseSearch:
    """Computes the distances from a block of queries to all training points, and keeps the least.

    `metric` is one of `PAIRWISE_METRICS`, or a function of two rows. `params` are its keywords.
    """

    metric: Metric
    params: dict[str, Any]
    points: DenseOrCsr

    @classmethod
    def from_data(
        cls, data: DenseOrCsr, metric: Metric, params: dict[str, Any]
    ) -> "PairwiseSearch":
        """Keep a copy of the training points."""
        return cls(metric, dict(params), _copy_as_floats(data, not isinstance(data, np.ndarray)))

    def find_training_neighbors(
        self, data: DenseOrCsr, k: int, n_threads: int, rng: np.random.Generator
    ) -> TrainingNeighbors:
        graph = self._search(self.points, k, n_threads, skip_diagonal=True)
        return TrainingNeighbors(graph, np.arange(data.shape[0]), self)

    def find_neighbors(self, queries: DenseOrCsr, k: int, n_threads: int) -> KnnGraph:
        queries = _copy_as_floats(queries, as_sparse=not isinstance(self.points, np.ndarray))
        return self._search(queries, k, n_threads, skip_diagonal=False)

    def count_points(self, n_features: int) -> int:
        if self.points.shape[1] != n_features:
            raise ValueError("its points do not fit its features")
        return self.points.shape[0]

    def to_state(self) -> State:
        if callable(self.metric):
            raise ValueError("cannot save a metric that is a function in a .fv file; use pickle")
        return {
            "metric": self.metric,
            "params": encode(self.params),
            "points": points_to_state(self.points),
        }

    @classmethod
    def from_state(cls, state: State) -> "PairwiseSearch":
        """Undo `to_state`, and raise `ValueError` if the parts do not fit together."""
        params = decode(state["params"])
        points = points_from_state(state["points"])
        if state["metric"] not in PAIRWISE_METRICS or not isinstance(params, dict):
            raise ValueError("its metric is damaged")
        return cls(state["metric"], params, points)

    def _search(self, queries: DenseOrCsr, k: int, n_threads: int, skip_diagonal: bool) -> KnnGraph:
        """Return the queries' neighbours. With `skip_diagonal`, the queries are the points."""
        if self.metric in KERNEL_METRICS and isinstance(queries, np.ndarray) and not self.params:
            return self._search_by_kernel(queries, k, n_threads, skip_diagonal)
        shape = queries.shape[0], self.points.shape[0]

        def get_distances(rows: slice) -> np.ndarray:
            distances = self._distances_to_points(queries[rows])
            if skip_diagonal:  # Not every metric gives 0 there.
                np.fill_diagonal(distances[:, rows], 0)
            is_valid = (distances >= 0) & (distances < np.inf)
            if not is_valid.all():
                row, point = np.argwhere(~is_valid)[0]
                raise ValueError(
                    f"the metric gave {distances[row, point]} for row {rows.start + row} and "
                    f"training row {point}; distances must be finite and not negative"
                )
            return distances

        # A user's function may not be safe to call from two threads.
        n_threads = 1 if callable(self.metric) else n_threads
        return nearest_in_blocks(get_distances, shape, k, n_threads, skip_diagonal)

    def _search_by_kernel(
        self, queries: np.ndarray, k: int, n_threads: int, skip_diagonal: bool
    ) -> KnnGraph:
        """Do the work of `_search` for one of `KERNEL_METRICS`, in the points' precision."""
        points = np.ascontiguousarray(self.points)
        with np.errstate(over="ignore"):
            queries = queries.astype(points.dtype, order="C", copy=False)
        graph = KnnGraph.empty(len(queries), k)

        def search_batch(batch: slice) -> None:
            first_own_row = batch.start if skip_diagonal else -1
            rows, distances = minkowski_knn.search(
                queries[batch], points, k, self.metric == "chebyshev", first_own_row
            )
            if np.isinf(farthest := distances[:, -1:]).any():
                raise ValueError(
                    f"the distances from row {batch.start + farthest.argmax()} overflow "
                    f"{points.dtype}; scale the rows down"
                )
            graph.assign(batch, KnnGraph(rows, relative_squares(distances, farthest)))

        run_threads(search_batch, row_blocks(len(queries), 1, QUERIES_PER_JOB), n_threads)
        return graph

    def _distances_to_points(self, queries: DenseOrCsr) -> np.ndarray:
        """Return a matrix with a row for each query, and a column for each training point."""
        if isinstance(queries, np.ndarray) or callable(self.metric):
            return self._pairwise_distances(queries, self.points)
        if self.metric in SPARSE_DISTANCES and not self.params:
            return SPARSE_DISTANCES[self.metric](queries, self.points)
        # SciPy's metrics take only dense rows.
        n_columns = queries.shape[1]
        distances = np.empty((queries.shape[0], self.points.shape[0]))
        for rows in row_blocks(queries.shape[0], n_columns, MAX_DENSE_VALUES):
            dense_queries = to_dense(queries[rows])
            for columns in row_blocks(self.points.shape[0], n_columns, MAX_DENSE_VALUES):
                dense_points = to_dense(self.points[columns])
                distances[rows, columns] = self._pairwise_distances(dense_queries, dense_points)
        return distances

    def _pairwise_distances(self, queries: DenseOrCsr, points: DenseOrCsr) -> np.ndarray:
        """Call scikit-learn, which would warn if it had to convert rows to booleans itself."""
        from sklearn.metrics import pairwise_distances

        if self.metric in BOOLEAN_METRICS:
            queries = queries != 0
            points = points != 0
        return pairwise_distances(queries, points, metric=self.metric, **self.params)


def _copy_as_floats(data: DenseOrCsr, as_sparse: bool) -> DenseOrCsr:
    """Return a dense copy, or a CSR copy with sorted columns. Bytes become float32."""
    dtype = np.result_type(data.dtype, np.float32)
    if not as_sparse:
        return np.array(to_dense(data), dtype, order="C")
    copy = scipy.sparse.csr_array(data, dtype=dtype, copy=True)
    # scikit-learn needs 32-bit indices, which `SparseRows` gives wherever they suffice.
    return SparseRows.from_scipy(copy, dtype).to_scipy()


def _sparse_manhattan(queries: DenseOrCsr, points: DenseOrCsr) -> np.ndarray:
    """Call scikit-learn's sparse kernel, without the OpenMP threads that would ignore `n_jobs`."""
    from sklearn.metrics import pairwise_distances

    with threadpool_limits(1, user_api="openmp"):
        return pairwise_distances(queries, points, metric="manhattan")


def _sparse_jaccard(queries: DenseOrCsr, points: DenseOrCsr) -> np.ndarray:
    """Return Jaccard distances between sets of non-zero columns. Two empty sets are equal."""
    query_sets = (queries != 0).astype(float)
    point_sets = (points != 0).astype(float)
    intersections = (point_sets @ query_sets.T).toarray().T
    unions = query_sets.sum(axis=1)[:, None] + point_sets.sum(axis=1) - intersections
    return (unions - intersections) / unions.clip(1)


def _sparse_correlation(queries: DenseOrCsr, points: DenseOrCsr) -> np.ndarray:
    """Return one minus the rows' correlations. A constant row has a correlation of 0."""
    n_columns = points.shape[1]

    def means_and_lengths(rows: DenseOrCsr) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's mean, and its length once that is subtracted, or infinity for 0."""
        means = rows.sum(axis=1) / n_columns
        squared_lengths = (rows * rows).sum(axis=1) - n_columns * means**2
        return means, np.sqrt(np.where(squared_lengths > 0, squared_lengths, np.inf))

    queries = rescaled_rows(queries.astype(float))
    points = rescaled_rows(points.astype(float))
    query_means, query_lengths = means_and_lengths(queries)
    point_means, point_lengths = means_and_lengths(points)
    products = (points @ queries.T).toarray().T - n_columns * np.outer(query_means, point_means)
    return (1 - products / np.outer(query_lengths, point_lengths)).clip(0, 2)


# These metrics visit only the stored entries of sparse rows.
SPARSE_DISTANCES = {
    "correlation": _sparse_correlation,
    "jaccard": _sparse_jaccard,
    "manhattan": _sparse_manhattan,
}
