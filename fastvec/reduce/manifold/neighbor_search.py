"""What a map asks of a neighbour search, and the parts that the searches share."""

from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
import scipy.sparse

from fastvec.core.sparse import check_sparse
from fastvec.core.state import State
from fastvec.linalg.matmul import FloatType
from fastvec.linalg.sparse import SparseRows
from fastvec.search.knn_graph import KnnGraph

DenseOrCsr: TypeAlias = np.ndarray | scipy.sparse.csr_array | scipy.sparse.csr_matrix

# Values are clipped to this many times their typical size, so that their squares stay finite.
MAX_RELATIVE_SIZE = 1e12


class TrainingNeighbors(NamedTuple):
    """The neighbours of the training points among themselves."""

    graph: KnnGraph  # Point `i` of the graph is row `order[i]` of the data.
    order: np.ndarray
    search: "NeighborSearch"  # the one to keep for new points; it may have gained precision


class NeighborSearch(Protocol):
    """Finds neighbours among the training points, by one metric.

    Each row of a graph's distances may have a scale of its own, which calibration ignores.
    `k` must not exceed the number of candidates. A missing neighbour has an infinite distance.
    """

    def find_training_neighbors(
        self, data: DenseOrCsr, k: int, n_threads: int, rng: np.random.Generator
    ) -> TrainingNeighbors:
        """Find each training point's `k` nearest others. `data` holds the training points."""

    def find_neighbors(self, queries: DenseOrCsr, k: int, n_threads: int) -> KnnGraph:
        """Find each new point's `k` nearest training points."""

    def count_points(self, n_features: int) -> int:
        """Return the number of training points, or raise if they have not `n_features` columns."""

    def to_state(self) -> State:
        """Return what a `.fv` file stores of the search."""


def typical_size(values: np.ndarray) -> float:
    """Return the median magnitude of the values that are not zero, or 1 if there are none."""
    sizes = np.abs(values[values != 0])
    return float(np.median(sizes)) if len(sizes) else 1.0


def divide_clipped(values: np.ndarray, scale: float, dtype: FloatType = np.float32) -> np.ndarray:
    """Return `values / scale` in `dtype`, clipped to a magnitude of `MAX_RELATIVE_SIZE`."""
    limit = np.float64(MAX_RELATIVE_SIZE * scale)
    return (values.astype(float, copy=False).clip(-limit, limit) / scale).astype(dtype)


def to_dense(rows: DenseOrCsr) -> np.ndarray:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def points_to_state(points: DenseOrCsr) -> np.ndarray | State:
    """Return dense points as they are, and sparse ones as a dictionary of their arrays."""
    if isinstance(points, np.ndarray):
        return points
    return SparseRows.from_scipy(points, points.dtype)._asdict()


def points_from_state(stored: np.ndarray | State | None) -> DenseOrCsr:
    """Undo `points_to_state`, and raise `ValueError` if the result is not a sound matrix."""
    points = check_sparse(SparseRows(**stored).to_scipy()) if isinstance(stored, dict) else stored
    if points is None or points.ndim != 2 or points.dtype not in (np.float32, np.float64):
        raise ValueError("its points are not a matrix of floats")
    return points
