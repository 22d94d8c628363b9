"""From data to the similarities that t-SNE and SNE try to keep."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from fastvec._native.manifold.affinities import calibrate
from fastvec.core.memory import row_blocks
from fastvec.core.sparse import check_sparse
from fastvec.core.state import State, checked_array
from fastvec.core.threads import run_threads
from fastvec.core.validation import check_number
from fastvec.linalg.matmul import FloatType
from fastvec.linalg.norms import rescaled_rows
from fastvec.linalg.sparse import SparseRows
from fastvec.search.knn_graph import (
    KnnGraph,
    exact_knn,
    ivf_knn_graph,
    kd_tree_order,
    knn_from_distances,
)
from fastvec.search.precise_knn import find_imprecise_queries, precise_knn, refine_distant_clusters

N_SAMPLED = 1000
# In typical distances. What lies beyond is taken to lie here, so that squares stay finite.
FARTHEST = 1e12
LARGEST_SQUARE = 1e15  # that can be squared again in float32


@dataclass(frozen=True, eq=False)
class Space:
    """The training points, with a typical one near the origin and of about unit size.

    They are float32 unless that would blur the detail of a far group. With precomputed distances
    there are none.
    """

    metric: str
    points: Any = None
    shift: Any = None  # sparse points have none
    scale: float = 1.0

    @classmethod
    def of(cls, data: Any, metric: str) -> "Space":
        if metric == "precomputed":
            return cls(metric)
        sample, shift = _measured(data[:: -(-data.shape[0] // N_SAMPLED)], metric), None
        if scipy.sparse.issparse(sample):
            scale = _typical(sample.data)
        else:
            shift = np.median(sample, axis=0)
            scale = _typical(np.abs(sample - shift).max(axis=1))
        return cls(metric, cls(metric, None, shift, scale).prepare(data), shift, scale)

    def prepare(self, data: Any, dtype: FloatType = np.float32) -> Any:
        if self.shift is None:
            rows = _measured(scipy.sparse.csr_array(data), self.metric)
            rows.data = _scaled(rows.data, self.scale, dtype)
            return rows
        prepared = np.empty((data.shape[0], len(self.shift)), dtype)
        for block in row_blocks(*data.shape):
            rows = data[block].toarray() if scipy.sparse.issparse(data) else data[block]
            prepared[block] = _scaled(_measured(rows, self.metric) - self.shift, self.scale, dtype)
        return prepared

    def own_neighbors(
        self, data: Any, perplexity: float, n_threads: int, rng: np.random.Generator
    ) -> tuple["Space", np.ndarray, KnnGraph]:
        """Find the training points' neighbours.

        Return the space in the precision that they needed, an order of the points, and the
        neighbours, numbered in that order.
        """
        order, k = np.arange(data.shape[0]), count_neighbors(perplexity, data.shape[0] - 1)
        if self.metric == "precomputed":
            return self, order, _given_neighbors(data, perplexity, True, n_threads)
        if self.shift is None:
            points = self.points
            found = exact_knn(points, points, k, n_threads)
        else:
            order = kd_tree_order(self.points, rng)  # which also keeps the forces' reads close
            points = self.points[order]
            found = ivf_knn_graph(points, k, n_threads, rng)

        def precise(rows: np.ndarray) -> Any:
            return self.prepare(data[order[rows]], np.float64)

        space = self
        if len(blurred := find_imprecise_queries(found, points, precise, precise)):
            space = replace(self, points=self.prepare(data, np.float64))
            points = space.points[order]
            refine_distant_clusters(found, blurred, points, points, n_threads, skip_own=True)
        return space, order, self._as_metric(found)

    def new_neighbors(self, data: Any, perplexity: float, n_threads: int) -> KnnGraph:
        if self.metric == "precomputed":
            return _given_neighbors(data, perplexity, False, n_threads)
        k = count_neighbors(perplexity, self.points.shape[0])
        dtype = self.points.dtype.type
        search = precise_knn if dtype == np.float64 else exact_knn
        return self._as_metric(search(self.prepare(data, dtype), self.points, k, n_threads))

    def _as_metric(self, found: KnnGraph) -> KnnGraph:
        if self.metric == "cosine":  # between unit vectors, |a - b|^2 = 2 (1 - cos)
            # Calibration ignores the scale of a row, and a far point's own would overflow.
            reach = found.squared_distances[:, -1:].copy()
            np.divide(
                found.squared_distances,
                reach,
                out=found.squared_distances,
                where=reach > LARGEST_SQUARE,
            )
            np.square(found.squared_distances, out=found.squared_distances)
        return found

    def state(self) -> State:
        points = self.points
        if scipy.sparse.issparse(points):
            points = SparseRows.from_scipy(points, points.dtype)._asdict()
        return vars(self) | {"points": points}

    @classmethod
    def from_state(cls, state: State) -> "Space":
        points, shift = state["points"], state["shift"]
        if isinstance(points, dict):
            points = check_sparse(SparseRows(**points).to_scipy())
            if shift is not None:
                raise ValueError("its sparse points are damaged")
        elif points is not None:
            dtype = np.float64 if getattr(points, "dtype", None) == np.float64 else np.float32
            checked_array(points, dtype, None, len(checked_array(shift, np.float64, None)))
        if (points is None) != (state["metric"] == "precomputed"):
            raise ValueError("its points do not fit its metric")
        check_number("its scale", state["scale"], above=0)
        return cls(**state | {"points": points})


def count_neighbors(perplexity: float, n_others: int) -> int:
    return min(n_others, int(3 * perplexity))


def _measured(rows: Any, metric: str) -> Any:
    """Return a float64 copy in which Euclidean distance orders neighbours as `metric` does."""
    sparse = scipy.sparse.issparse(rows)
    rows = (
        scipy.sparse.csr_array(rows, dtype=np.float64, copy=True) if sparse else rows.astype(float)
    )
    if metric != "cosine":
        return rows
    rows = rescaled_rows(rows)
    lengths = np.sqrt((rows * rows).sum(axis=1))
    # A zero row gets an axis of its own. At the origin, it would be near to everything.
    is_zero = (lengths == 0)[:, None]
    if not sparse:
        return np.hstack([rows / (lengths[:, None] + is_zero), is_zero])
    rows.data /= np.repeat(lengths + is_zero[:, 0], np.diff(rows.indptr))
    return scipy.sparse.csr_array(scipy.sparse.hstack([rows, scipy.sparse.csr_array(is_zero)]))


def _typical(values: np.ndarray) -> float:
    sizes = np.abs(values[values != 0])
    return float(np.median(sizes)) if len(sizes) else 1.0


def _scaled(values: np.ndarray, scale: float, dtype: FloatType = np.float32) -> np.ndarray:
    reach = np.float64(FARTHEST * scale)
    return (values.astype(float, copy=False).clip(-reach, reach) / scale).astype(dtype)


def conditional(found: KnnGraph, perplexity: float, n_sources: int, n_threads: int) -> SparseRows:
    """Return p(j|i), in the memory of the distances."""
    n, k = found.rows.shape
    run_threads(
        lambda rows: calibrate(found.squared_distances[rows], perplexity),
        row_blocks(n, k),
        n_threads,
    )
    return SparseRows(
        np.arange(n + 1) * k, found.rows.ravel(), found.squared_distances.ravel(), n_sources
    )


def joint(given: SparseRows) -> SparseRows:
    """Return (p(j|i) + p(i|j)) / 2, whose rows sum to about 1."""
    matrix = given.to_scipy()
    matrix = matrix + matrix.T
    matrix.data /= 2
    return SparseRows.from_scipy(matrix, canonical=False)


def _given_neighbors(distances: Any, perplexity: float, own: bool, n_threads: int) -> KnnGraph:
    """Take a dense matrix of distances, or a sparse graph that stores those of the neighbours."""
    (n, n_sources), sparse = distances.shape, scipy.sparse.issparse(distances)
    if own and n != n_sources:
        raise ValueError(f"precomputed distances must be square; got shape {distances.shape}")
    values = distances.data if sparse else distances
    k = count_neighbors(perplexity, n_sources - own)
    if values.min(initial=0) < 0:
        raise ValueError("precomputed distances must not be negative")
    if not sparse:

        def squares_of(rows: slice) -> np.ndarray:
            # Calibration ignores the scale of a row, so each takes that of its own neighbours.
            reach = np.partition(distances[rows], k - 1 + own, axis=1)[:, [k - 1 + own]].astype(
                float
            )
            return _scaled(distances[rows] / np.where(reach > 0, reach, 1e-30), 1) ** 2

        return knn_from_distances(squares_of, distances.shape, k, own, n_threads)
    rows = np.repeat(np.arange(n), np.diff(distances.indptr))
    kept = np.flatnonzero((rows != distances.indices) | (not own))
    kept = kept[np.lexsort([values[kept], rows[kept]])]
    lengths = np.bincount(rows[kept], minlength=n)
    if lengths.min() < min(int(perplexity), k):
        raise ValueError(
            f"row {lengths.argmin()} of the graph has {lengths.min()} neighbours, fewer than the "
            f"perplexity of {perplexity:g}; store about three times as many, or lower it"
        )
    places = np.arange(min(k, lengths.max()))
    picks = kept[(lengths.cumsum() - lengths)[:, None] + np.minimum(places, lengths[:, None] - 1)]
    squares = _scaled(values[picks], _typical(values[picks[:, 0]])) ** 2
    squares[places >= lengths[:, None]] = np.inf
    return KnnGraph(distances.indices[picks].astype(np.int32), squares)
