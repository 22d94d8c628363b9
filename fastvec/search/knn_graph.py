"""The k-nearest-neighbour (k-NN) graph of a set of points, by Euclidean distance.

Dense points are searched as in an inverted file (IVF). They are put in kd-tree order and cut into
cells of equal size, and the points of a cell probe the cells with the nearest centroids. Small
inputs probe all cells, and are exact. Large ones probe as many as a sample shows to be enough.
Sparse points are always searched by brute force.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from fastvec._native.manifold import kd_tree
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
MIN_JOB_VALUES = 1 << 17  # A node of the kd-tree with fewer is split to its leaves in one job.
NODES_PER_THREAD = 2
NEIGHBORS_PER_LONE_CELL = 24
MIN_SEARCH_JOBS = 128
MAX_CELLS_PER_JOB = 8
RANKED_CELLS_PER_JOB = 1 << 16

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


def kd_tree_order(
    points: NDArray[np.float32], n_threads: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return a permutation of the points in which each run of `CELL_SIZE` lies close together.

    It lists the leaves of a kd-tree that splits along the axis between two means, and not along a
    coordinate. Each split falls between two cells, and gives each side at least a quarter of them.
    The result is the same on any number of threads.
    """
    tree = kd_tree.KdTree(np.ascontiguousarray(points), CELL_SIZE, int(rng.integers(2**63)))
    job_size = max(
        ceil_div(len(points), NODES_PER_THREAD * n_threads),
        MIN_JOB_VALUES // points.shape[1],
        CELL_SIZE,
    )

    def split_once(node: range) -> tuple[range, range]:
        cut = tree.split(node.start, node.stop, n_levels=1)
        return range(node.start, cut), range(cut, node.stop)

    # The top of the tree is split a level at a time, until the threads have enough subtrees.
    nodes = [range(len(points))]
    while large := [node for node in nodes if len(node) > job_size]:
        halves = run_threads(split_once, large, n_threads)
        nodes = [node for node in nodes if len(node) <= job_size] + list(chain(*halves))
    nodes.sort(key=len, reverse=True)
    run_threads(lambda node: tree.split(node.start, node.stop, len(node)), nodes, n_threads)
    return tree.order


class IvfCells:
    """The cells of points that are in `kd_tree_order`: runs of `CELL_SIZE` rows."""

    def __init__(self, points: NDArray[np.float32], n_threads: int) -> None:
        starts = np.arange(0, len(points), CELL_SIZE)
        stops = np.minimum(starts + CELL_SIZE, len(points))
        self.ranges = np.stack([starts, stops], axis=1)

        def sum_cells(cells: slice) -> NDArray[np.float32]:
            rows = points[cells.start * CELL_SIZE : cells.stop * CELL_SIZE]
            return rows.reshape(-1, CELL_SIZE, points.shape[1]).sum(axis=1)

        jobs = row_blocks(len(starts) - 1, CELL_SIZE * points.shape[1], 1 << 20)
        last = points[starts[-1] :].sum(axis=0, keepdims=True)  # This cell may be short.
        sums = np.concatenate([*run_threads(sum_cells, jobs, n_threads), last])
        self._centroids = sums / np.diff(self.ranges).astype(np.float32)
        self._half_squared_norms = np.einsum("ij,ij->i", self._centroids, self._centroids) / 2

    def __len__(self) -> int:
        return len(self.ranges)

    def nearest(self, cells: NDArray[np.int64], n_probes: int) -> NDArray[np.int64]:
        """Return for each of `cells` the `n_probes` with the nearest centroids, itself first."""
        # -|a - b|^2 / 2 = a . b - |a|^2 / 2, up to a constant
        scores = self._centroids[cells] @ self._centroids.T
        scores -= self._half_squared_norms
        scores[np.arange(len(cells)), cells] = np.inf
        return top_k(scores, n_probes)[0]


def ivf_knn_graph(
    points: NDArray[np.float32], k: int, n_threads: int, rng: np.random.Generator
) -> KnnGraph:
    """Return each point's `k` nearest others. The points must be in `kd_tree_order`."""
    index = ExactIndex(points)
    cells = IvfCells(points, n_threads)
    n_probes = len(cells)
    if len(points) > MAX_EXACT_POINTS:
        n_probes = _choose_n_probes(index, cells, k, n_threads, rng)
    log_info("k-NN graph: each point probes %d of %d cells", n_probes, len(cells))
    graph = KnnGraph.empty(len(points), k)

    def search_cells(job: slice) -> None:
        nearest = cells.nearest(np.arange(job.start, job.stop), n_probes)
        # The nearest cells go first and alone, since their points let the scan skip most others.
        ranges = kd_tree.join_cells(
            nearest, 1 + k // NEIGHBORS_PER_LONE_CELL, CELL_SIZE, len(points)
        )
        found = [
            index.search_ranges(points[start:stop], k + 1, probed)
            for (start, stop), probed in zip(cells.ranges[job], ranges, strict=True)
        ]
        neighbors = KnnGraph.from_scores(*map(np.concatenate, zip(*found, strict=True)))
        rows = slice(cells.ranges[job.start, 0], cells.ranges[job.stop - 1, 1])
        graph.assign(rows, neighbors.without_self(np.arange(rows.start, rows.stop)))

    # A job's size must not depend on the threads, since it sets the rounding of `nearest`.
    job_size = min(ceil_div(len(cells), MIN_SEARCH_JOBS), MAX_CELLS_PER_JOB)
    run_threads(search_cells, row_blocks(len(cells), 1, job_size), n_threads)
    return graph


def _choose_n_probes(
    index: ExactIndex, cells: IvfCells, k: int, n_threads: int, rng: np.random.Generator
) -> int:
    """Return how many cells must be probed to find `TARGET_RECALL` of a sample's neighbours."""
    points = index.matrix
    sample = rng.choice(len(points), min(len(points), RECALL_SAMPLE_SIZE), replace=False)
    true_rows, _ = index.search(points[sample], k + 1, metric="euclidean", n_jobs=n_threads)

    def rank_probes(part: slice) -> NDArray[np.int64]:
        """Return for each true neighbour how many cells are probed before its own."""
        cell_ranks = np.argsort(cells.nearest(sample[part] // CELL_SIZE, len(cells)))
        return np.take_along_axis(cell_ranks, true_rows[part, 1:] // CELL_SIZE, axis=1)

    jobs = row_blocks(len(sample), len(cells), RANKED_CELLS_PER_JOB)
    probe_ranks = np.concatenate(run_threads(rank_probes, jobs, n_threads))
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
