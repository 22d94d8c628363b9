"""The k-nearest-neighbour (k-NN) graph of a set of points, by Euclidean distance.

Dense points are searched as in an inverted file (IVF). They are put in kd-tree order and cut into
cells of equal size, and the points of a cell probe the cells with the nearest centroids. Small
inputs probe all cells, and are exact. Large ones probe as many as a sample shows to be enough.
Sparse points are always searched by brute force.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from fastvec._native.search import sparse_knn
from fastvec._native.search.row_topk import top_k
from fastvec.core.logging import log_info
from fastvec.core.memory import ceil_div, row_blocks
from fastvec.core.threads import run_threads
from fastvec.linalg.sparse import SparseRows
from fastvec.search.exact import GROUP_ROWS, ExactIndex

CELL_SIZE = 2 * GROUP_ROWS  # points
MAX_EXACT_POINTS = 20_000  # Below this, skipping far cells saves little.
TARGET_RECALL = 0.99  # At 0.975, t-SNE's loss ends about 1% higher.
RECALL_SAMPLE_SIZE = 1000  # points whose true neighbours decide how many cells are probed
SPLIT_SAMPLE_SIZE = 1024  # points that choose the axis of a split, at most
TWO_MEANS_ITERATIONS = 4

Points: TypeAlias = "np.ndarray | scipy.sparse.csr_array"


class KnnGraph(NamedTuple):
    """Each query's neighbours, nearest first. Both arrays have the shape (queries, k)."""

    rows: NDArray[np.int32]
    squared_distances: NDArray[np.float32]

    @classmethod
    def empty(cls, n_queries: int, k: int) -> KnnGraph:
        """Return a graph whose arrays are yet to be filled."""
        return cls(np.empty((n_queries, k), np.int32), np.empty((n_queries, k), np.float32))

    @classmethod
    def from_scores(cls, rows: NDArray[np.int64], scores: NDArray[np.float32]) -> KnnGraph:
        """Convert the result of a search, whose scores are minus the squared distances."""
        return cls(rows.astype(np.int32), 0 - scores)

    def without_self(self, own_rows: np.ndarray) -> KnnGraph:
        """Return a graph with one neighbour fewer, in which query `i` lacks `own_rows[i]`."""
        keep = self.rows != own_rows[:, None]
        # Where duplicates have crowded out the point itself, its farthest neighbour goes.
        keep[keep.all(axis=1), -1] = False
        shape = len(own_rows), -1
        return KnnGraph(self.rows[keep].reshape(shape), self.squared_distances[keep].reshape(shape))

    def assign(self, queries: slice | np.ndarray, neighbors: KnnGraph) -> None:
        """Overwrite the neighbours of some queries."""
        self.rows[queries] = neighbors.rows
        self.squared_distances[queries] = neighbors.squared_distances


def kd_tree_order(points: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.int64]:
    """Return a permutation of the points in which each run of `CELL_SIZE` lies close together.

    It lists the leaves of a kd-tree that splits along the axis between two means, and not along a
    coordinate. Each split falls between two cells, and gives each side at least a quarter of them.
    """
    order = np.arange(len(points))
    nodes = [(0, len(points))]  # the ranges of `order` that are still to be split
    while nodes:
        start, stop = nodes.pop()
        n_cells = ceil_div(stop - start, CELL_SIZE)
        if n_cells < 2:
            continue
        members = order[start:stop]
        sample = points[members[:: ceil_div(len(members), SPLIT_SAMPLE_SIZE)]]
        axis, left_share = _two_means_axis(sample, rng)
        blocks = row_blocks(len(members), points.shape[1])
        projections = np.concatenate([points[members[rows]] @ axis for rows in blocks])
        n_left_cells = np.clip(round(n_cells * left_share), ceil_div(n_cells, 4), 3 * n_cells // 4)
        n_left = n_left_cells * CELL_SIZE
        order[start:stop] = members[np.argpartition(projections, n_left - 1)]
        nodes += [(start, start + n_left), (start + n_left, stop)]
    return order


def _two_means_axis(
    sample: NDArray[np.float32], rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Return an axis that separates two clusters, and the share of points at its lower end.

    It runs 2-means from the direction of a random point. `sample` is centred in place.
    """
    sample -= sample.mean(axis=0)
    axis = sample[rng.integers(len(sample))]
    is_right = np.zeros(len(sample), bool)
    for _ in range(TWO_MEANS_ITERATIONS):
        projections = sample @ axis
        midpoint = 0
        if is_right.any():
            midpoint = (projections[is_right].mean() + projections[~is_right].mean()) / 2
        is_right = projections > midpoint
        is_right &= not is_right.all()  # The left cluster must never be empty.
        # In a centred sample, one cluster's sum lies along the line between the two means.
        axis = is_right @ sample / len(sample)
    return axis, 1 - is_right.mean()


class IvfCells:
    """The cells of points that are in `kd_tree_order`: runs of `CELL_SIZE` rows."""

    def __init__(self, points: NDArray[np.float32]) -> None:
        starts = np.arange(0, len(points), CELL_SIZE)
        stops = np.minimum(starts + CELL_SIZE, len(points))
        self.ranges = np.stack([starts, stops], axis=1)
        self._centroids = np.add.reduceat(points, starts) / np.diff(self.ranges).astype(np.float32)
        self._half_squared_norms = np.einsum("ij,ij->i", self._centroids, self._centroids) / 2

    def __len__(self) -> int:
        return len(self.ranges)

    def nearest(self, cell: int, n_probes: int) -> NDArray[np.int64]:
        """Return the `n_probes` cells whose centroids are nearest to a cell's, itself first."""
        # -|a - b|^2 / 2 = a . b - |a|^2 / 2, up to a constant
        scores = self._centroids @ self._centroids[cell] - self._half_squared_norms
        scores[cell] = np.inf
        return top_k(scores[None], n_probes)[0][0]


def ivf_knn_graph(
    points: NDArray[np.float32], k: int, n_threads: int, rng: np.random.Generator
) -> KnnGraph:
    """Return each point's `k` nearest others. The points must be in `kd_tree_order`."""
    index = ExactIndex(points)
    cells = IvfCells(points)
    n_probes = len(cells)
    if len(points) > MAX_EXACT_POINTS:
        n_probes = _choose_n_probes(index, cells, k, n_threads, rng)
    log_info("k-NN graph: each point probes %d of %d cells", n_probes, len(cells))
    graph = KnnGraph.empty(len(points), k)

    def search_cell(cell: int) -> None:
        start, stop = cells.ranges[cell]
        probed = cells.ranges[cells.nearest(cell, n_probes)]
        neighbors = KnnGraph.from_scores(*index.search_ranges(points[start:stop], k + 1, probed))
        graph.assign(slice(start, stop), neighbors.without_self(np.arange(start, stop)))

    run_threads(search_cell, range(len(cells)), n_threads)
    return graph


def _choose_n_probes(
    index: ExactIndex, cells: IvfCells, k: int, n_threads: int, rng: np.random.Generator
) -> int:
    """Return how many cells must be probed to find `TARGET_RECALL` of a sample's neighbours."""
    points = index.matrix
    sample = rng.choice(len(points), min(len(points), RECALL_SAMPLE_SIZE), replace=False)
    true_rows, _ = index.search(points[sample], k + 1, metric="euclidean", n_jobs=n_threads)
    probe_ranks = []  # for each true neighbour, how many cells are probed before its own
    for point, rows in zip(sample, true_rows, strict=True):
        cell_ranks = np.argsort(cells.nearest(point // CELL_SIZE, len(cells)))
        probe_ranks.append(cell_ranks[rows[1:] // CELL_SIZE])
    min_probes = k // CELL_SIZE + 3  # These hold k others, even if one is the short last cell.
    return max(int(np.quantile(probe_ranks, TARGET_RECALL)) + 1, min_probes)


def exact_knn(queries: Points, points: Points, k: int, n_threads: int) -> KnnGraph:
    """Return each query's `k` nearest points, by brute force. Both are float32.

    If sparse `queries` are the same object as `points`, no point finds itself.
    """
    if isinstance(points, np.ndarray):
        result = ExactIndex(points).search(queries, k, metric="euclidean", n_jobs=n_threads)
        return KnnGraph.from_scores(*result)
    csr_points = csr_queries = sparse_knn.CsrPoints(*SparseRows.from_scipy(points))
    if queries is not points:
        csr_queries = sparse_knn.CsrPoints(*SparseRows.from_scipy(queries))
    graph = KnnGraph.empty(queries.shape[0], k)

    def search_batch(batch: slice) -> None:
        result = sparse_knn.search(csr_queries, batch.start, batch.stop, csr_points, k)
        graph.assign(batch, KnnGraph.from_scores(*result))

    batches = row_blocks(queries.shape[0], 1, block_size=int(sparse_knn.MAX_QUERIES))
    run_threads(search_batch, batches, n_threads)
    return graph


def knn_from_distances(
    squared_distances_of: Callable[[slice], NDArray[np.float32]],
    shape: tuple[int, int],
    k: int,
    skip_diagonal: bool,
    n_threads: int,
) -> KnnGraph:
    """Return the `k` smallest entries in each row of a matrix of squared distances.

    The matrix has this `shape`, and `squared_distances_of` computes a slice of its rows.
    """
    graph = KnnGraph.empty(shape[0], k)

    def select(rows: slice) -> None:
        scores = np.negative(squared_distances_of(rows), order="C")
        if skip_diagonal:
            np.fill_diagonal(scores[:, rows], -np.inf)
        graph.assign(rows, KnnGraph.from_scores(*top_k(scores, k)))

    run_threads(select, row_blocks(*shape, block_size=1 << 21), n_threads)
    return graph
