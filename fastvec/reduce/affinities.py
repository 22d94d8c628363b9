"""From data to the similarities that t-SNE and SNE try to keep."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from fastvec._native.affinities import calibrate
from fastvec.core.container import State
from fastvec.core.memory import row_blocks
from fastvec.core.neighbors import (
    Neighbors,
    cell_order,
    neighbors_among,
    ordered_neighbors,
    smallest_in_rows,
)
from fastvec.core.sparse import SparseRows
from fastvec.core.threads import run_threads
from fastvec.vectors.table import unit


@dataclass(frozen=True, eq=False)
class Space:
    """The training points as float32, near the origin and of about unit size, so that distances
    keep their digits. With precomputed distances there are none."""

    metric: str
    points: Any = None
    shift: Any = None
    scale: float = 1.0

    @classmethod
    def of(cls, data: Any, metric: str) -> "Space":
        if metric == "precomputed":
            return cls(metric)
        scale = 1.0 if metric == "cosine" else float(max(data.max(), -data.min())) or 1.0
        shift = None
        if not scipy.sparse.issparse(data):
            blocks, plain = row_blocks(*data.shape), cls(metric, None, 0.0, scale)
            shift = sum(plain._convert(data[rows]).sum(axis=0) for rows in blocks) / len(data)
        return cls(metric, cls(metric, None, shift, scale).prepare(data), shift, scale)

    def prepare(self, data: Any) -> Any:
        if self.shift is None:
            rows = scipy.sparse.csr_array(data, dtype=np.float64) / self.scale
            if self.metric == "cosine":
                lengths = np.sqrt(rows.multiply(rows).sum(axis=1))
                rows.data /= np.repeat(lengths + (lengths == 0), np.diff(rows.indptr))
            return rows.astype(np.float32)
        prepared = np.empty(data.shape, np.float32)
        for block in row_blocks(*data.shape):
            prepared[block] = self._convert(data[block])
        return prepared

    def _convert(self, rows: Any) -> NDArray[np.float64]:
        rows = (rows.toarray() if scipy.sparse.issparse(rows) else rows).astype(np.float64)
        return (unit(rows) if self.metric == "cosine" else rows) / np.float64(
            self.scale
        ) - self.shift

    def own_neighbors(
        self, data: Any, k: int, n_threads: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, Neighbors]:
        """Return an order of the training points, and their neighbours, numbered in that order."""
        order = np.arange(data.shape[0])
        if self.metric == "precomputed":
            return order, _given_neighbors(data, k, True, n_threads)
        if self.shift is None:
            return order, self._as_metric(neighbors_among(self.points, self.points, k, n_threads))
        order = cell_order(self.points, rng)  # which also keeps the forces' reads close together
        return order, self._as_metric(ordered_neighbors(self.points[order], k, n_threads, rng))

    def new_neighbors(self, data: Any, k: int, n_threads: int) -> Neighbors:
        if self.metric == "precomputed":
            return _given_neighbors(data, k, False, n_threads)
        return self._as_metric(neighbors_among(self.prepare(data), self.points, k, n_threads))

    def _as_metric(self, found: Neighbors) -> Neighbors:
        if self.metric == "cosine":  # between unit vectors, |a - b|^2 = 2 (1 - cos)
            np.square(found.squares, out=found.squares)
        return found

    def state(self) -> State:
        points = self.points
        if scipy.sparse.issparse(points):
            points = SparseRows.from_scipy(points)._asdict()
        return vars(self) | {"points": points}

    @classmethod
    def from_state(cls, state: State) -> "Space":
        points = state["points"]
        if isinstance(points, dict):
            points = SparseRows(**points).to_scipy()
            points.check_format()
        return cls(**state | {"points": points})


def conditional(found: Neighbors, perplexity: float, n_sources: int, n_threads: int) -> SparseRows:
    """Return p(j|i), in the memory of the distances."""
    n, k = found.rows.shape
    run_threads(
        lambda rows: calibrate(found.squares[rows], perplexity), row_blocks(n, k), n_threads
    )
    return SparseRows(np.arange(n + 1) * k, found.rows.ravel(), found.squares.ravel(), n_sources)


def joint(given: SparseRows) -> SparseRows:
    """Return (p(j|i) + p(i|j)) / 2, whose rows sum to about 1."""
    matrix = given.to_scipy()
    matrix = matrix + matrix.T
    matrix.data /= 2
    return SparseRows(
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data,
        given.n_columns,
    )


def _given_neighbors(distances: Any, k: int, own: bool, n_threads: int) -> Neighbors:
    """Take a dense matrix of distances, or a sparse graph that stores those of the neighbours."""
    if own and distances.shape[0] != distances.shape[1]:
        raise ValueError(f"precomputed distances must be square; got shape {distances.shape}")
    if distances.min() < 0:
        raise ValueError("precomputed distances must not be negative")
    scale = float(distances.max()) or 1.0
    if not scipy.sparse.issparse(distances):
        return smallest_in_rows(
            lambda r: (distances[r] / scale) ** 2, distances.shape, k, own, n_threads
        )
    rows = np.repeat(np.arange(distances.shape[0]), np.diff(distances.indptr))
    kept = np.flatnonzero((rows != distances.indices) | (not own))
    kept = kept[np.lexsort([distances.data[kept], rows[kept]])]
    lengths = np.bincount(rows[kept], minlength=distances.shape[0])
    if lengths.min() < k // 3:
        raise ValueError(
            f"row {lengths.argmin()} of the graph has {lengths.min()} neighbours, fewer than the "
            "perplexity; store about three times as many as it, or lower it"
        )
    places = np.arange(min(k, lengths.max()))
    picks = kept[(lengths.cumsum() - lengths)[:, None] + np.minimum(places, lengths[:, None] - 1)]
    squares = np.where(places < lengths[:, None], (distances.data[picks] / scale) ** 2, np.inf)
    return Neighbors(distances.indices[picks].astype(np.int32), squares.astype(np.float32))
