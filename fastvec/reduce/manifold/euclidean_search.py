"""Neighbour search with our own kernels, for the metrics that reduce to Euclidean distance."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from fastvec.core.memory import ceil_div, check_fits_memory, row_blocks
from fastvec.core.state import State, check_stored_array
from fastvec.core.threads import count_threads, run_threads
from fastvec.core.validation import check_number
from fastvec.linalg.matmul import FloatType
from fastvec.linalg.norms import rescaled_rows
from fastvec.reduce.manifold.neighbor_search import (
    DenseOrCsr,
    TrainingNeighbors,
    divide_clipped,
    points_from_state,
    points_to_state,
    to_dense,
    typical_size,
)
from fastvec.search.knn_graph import KnnGraph, exact_knn, ivf_knn_graph, kd_tree_order
from fastvec.search.precise_knn import find_imprecise_queries, precise_knn, refine_distant_clusters

EUCLIDEAN_METRICS = ("euclidean", "sqeuclidean", "cosine", "correlation", "hellinger")
ANGULAR_METRICS = ("cosine", "correlation", "hellinger")
N_SAMPLED_ROWS = 1000  # The points' centre and scale come from this many.
MAX_SQUARABLE = 1e15  # Larger values come too close to overflow when they are squared in float32.


@dataclass(frozen=True, eq=False)
class EuclideanSearch:
    """The training points, transformed so that Euclidean distance ranks them as `metric` does.

    A row is multiplied by `whitening`, or scaled to unit length for an angular metric. Then `shift`
    is subtracted and the result divided by `scale`, which leaves a typical point near the origin
    and of about unit size. The points are float32, unless that would blur a distant cluster.
    """

    metric: str  # one of `EUCLIDEAN_METRICS`
    points: DenseOrCsr
    shift: np.ndarray | None  # None for sparse points, which a shift would make dense
    scale: float
    whitening: np.ndarray | None = None  # a factor for each column, or a square matrix

    @classmethod
    def from_data(
        cls, data: DenseOrCsr, metric: str, whitening: np.ndarray | None = None
    ) -> "EuclideanSearch":
        """Choose the shift and scale from a sample of the rows, and transform them all."""
        sample = data[:: ceil_div(data.shape[0], N_SAMPLED_ROWS)]
        if whitening is not None and whitening.ndim == 2:  # This fills in a row's zeros.
            n_bytes = 4 * data.shape[0] * data.shape[1]
            check_fits_memory(n_bytes, "a dense copy of the points", "reduce their dimension first")
            sample = to_dense(sample)
        sample = _to_euclidean(sample, metric, whitening)
        if isinstance(sample, np.ndarray):
            shift = np.median(sample, axis=0)
            scale = typical_size(np.abs(sample - shift).max(axis=1))
        else:
            shift = None
            scale = typical_size(sample.data)
        search = cls(metric, points=sample[:0], shift=shift, scale=scale, whitening=whitening)
        return replace(search, points=search._transform(data))

    def find_training_neighbors(
        self, data: DenseOrCsr, k: int, n_threads: int, rng: np.random.Generator
    ) -> TrainingNeighbors:
        """Search in float32, and then again in float64 within any cluster that float32 blurs."""
        if self.shift is None:
            order = np.arange(data.shape[0])
            points = self.points
            graph = exact_knn(points, points, k, n_threads)
        else:
            # This order also keeps the reads of the force kernels close together in memory.
            order = kd_tree_order(self.points, n_threads, rng)
            points = _take_rows(self.points, order, n_threads)
            graph = ivf_knn_graph(points, k, n_threads, rng)

        def float64_points(rows: np.ndarray) -> DenseOrCsr:
            return self._transform(data[order[rows]], np.float64)

        search = self
        imprecise = find_imprecise_queries(graph, points, float64_points, float64_points)
        if len(imprecise):
            search = replace(self, points=self._transform(data, np.float64))
            points = search.points[order]
            refine_distant_clusters(graph, imprecise, points, points, n_threads, skip_own=True)
        self._convert_distances(graph)
        return TrainingNeighbors(graph, order, search)

    def find_neighbors(self, queries: DenseOrCsr, k: int, n_threads: int) -> KnnGraph:
        """Find each new point's nearest training points exactly, in the points' precision."""
        dtype = self.points.dtype.type
        find_knn = precise_knn if dtype == np.float64 else exact_knn
        graph = find_knn(self._transform(queries, dtype), self.points, k, n_threads)
        self._convert_distances(graph)
        return graph

    def count_points(self, n_features: int) -> int:
        if self.points.shape[1] != n_features + (self.metric in ANGULAR_METRICS):
            raise ValueError("its points do not fit its features")
        return self.points.shape[0]

    def to_state(self) -> State:
        state = {
            "metric": self.metric,
            "points": points_to_state(self.points),
            "shift": self.shift,
            "scale": self.scale,
        }
        return state if self.whitening is None else state | {"whitening": self.whitening}

    @classmethod
    def from_state(cls, state: State) -> "EuclideanSearch":
        """Undo `to_state`, and raise `ValueError` if the parts do not fit together."""
        points = points_from_state(state["points"])
        n_columns = points.shape[1]
        whitening = state.get("whitening")
        is_matrix = whitening is not None and whitening.ndim > 1
        if whitening is not None:
            shape = (n_columns, n_columns) if is_matrix else (n_columns,)
            check_stored_array(whitening, np.float64, *shape)
        if isinstance(points, np.ndarray):
            check_stored_array(state["shift"], np.float64, n_columns)
        elif state["shift"] is not None or state["metric"] == "correlation" or is_matrix:
            raise ValueError("its sparse points are damaged")
        if whitening is not None and state["metric"] in ANGULAR_METRICS:
            raise ValueError("its points do not fit its metric")
        check_number("its scale", state["scale"], above=0)
        return cls(state["metric"], points, state["shift"], state["scale"], whitening)

    def _transform(self, data: DenseOrCsr, dtype: FloatType = np.float32) -> DenseOrCsr:
        """Return rows of data in the coordinates of `points`, and dense or sparse as those are."""
        if self.shift is None:
            sparse: scipy.sparse.csr_array
            sparse = _to_euclidean(scipy.sparse.csr_array(data), self.metric, self.whitening)
            sparse.data = divide_clipped(sparse.data, self.scale, dtype)
            return sparse
        transformed = np.empty((data.shape[0], len(self.shift)), dtype)

        def transform_block(block: slice) -> None:
            rows = _to_euclidean(to_dense(data[block]), self.metric, self.whitening)
            transformed[block] = divide_clipped(rows - self.shift, self.scale, dtype)

        run_threads(transform_block, row_blocks(*data.shape), count_threads(-1))
        return transformed

    def _convert_distances(self, graph: KnnGraph) -> None:
        """Replace the graph's squared Euclidean distances by the squares of the metric's.

        Hellinger's is in proportion to the Euclidean distance of the points, and every other metric
        to its square. For unit vectors, `|a - b|^2 = 2 (1 - cos)`.
        """
        if self.metric in ("euclidean", "hellinger"):
            return
        distances = graph.squared_distances
        # The row of a distant point would overflow, so it is divided by its largest value.
        largest = distances[:, -1:].copy()
        np.divide(distances, largest, out=distances, where=largest > MAX_SQUARABLE)
        np.square(distances, out=distances)


def _take_rows(points: np.ndarray, order: np.ndarray, n_threads: int) -> np.ndarray:
    """Return `points[order]`, copied on threads."""
    taken = np.empty_like(points)
    run_threads(
        # Any mode but the default lets NumPy write straight to `out`.
        lambda rows: points.take(order[rows], axis=0, out=taken[rows], mode="clip"),
        row_blocks(len(points), points.shape[1], 1 << 19),
        n_threads,
    )
    return taken


def _to_euclidean(rows: DenseOrCsr, metric: str, whitening: np.ndarray | None) -> DenseOrCsr:
    """Return a float64 copy of rows, in which Euclidean distance ranks them as `metric` does."""
    if isinstance(rows, np.ndarray):
        rows = rows.astype(float)
    else:
        rows = scipy.sparse.csr_array(rows, dtype=np.float64, copy=True)
    if whitening is not None:
        return rows @ whitening if whitening.ndim == 2 else _scale_columns(rows, whitening)
    if metric == "correlation":
        rows = rescaled_rows(rows)
        rows -= rows[:, :1]  # A constant row must become exact zeros, which its mean may not give.
        rows -= rows.mean(axis=1, keepdims=True)
    if metric == "hellinger":
        values = rows if isinstance(rows, np.ndarray) else rows.data
        if values.min(initial=0) < 0:
            raise ValueError("the Hellinger distance needs rows without negative values")
        np.sqrt(values, out=values)
    return _to_unit_rows(rows) if metric in ANGULAR_METRICS else rows


def _scale_columns(rows: DenseOrCsr, factors: np.ndarray) -> DenseOrCsr:
    """Multiply each column by its factor in place, and return the rows."""
    if isinstance(rows, np.ndarray):
        rows *= factors
    else:
        rows.data *= factors[rows.indices]
    return rows


def _to_unit_rows(rows: DenseOrCsr) -> DenseOrCsr:
    """Return the rows scaled to length 1, with one more column that is 1 for the rows of zeros.

    That column gives such a row a cosine of 0 with the rest. At the origin, it would be near all.
    """
    rows = rescaled_rows(rows)
    lengths = np.sqrt((rows * rows).sum(axis=1))
    is_zero = (lengths == 0)[:, None]
    if isinstance(rows, np.ndarray):
        return np.hstack([rows / (lengths[:, None] + is_zero), is_zero])
    rows.data /= np.repeat(lengths + is_zero[:, 0], np.diff(rows.indptr))
    return scipy.sparse.csr_array(scipy.sparse.hstack([rows, scipy.sparse.csr_array(is_zero)]))
