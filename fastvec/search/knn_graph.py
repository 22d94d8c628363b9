"""Each point's nearest others.

Dense points are sorted into cells, and a cell's points scan the nearest cells first, with the
kernels of `ExactIndex`. Small inputs scan all cells, and are exact. Large ones scan as many as a
sample shows to be enough. Sparse points are always scanned whole.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.search import sparse_knn
from fastvec.core.memory import row_blocks
from fastvec.core.threads import run_threads
from fastvec.linalg.sparse import SparseRows
from fastvec.search.exact import GROUP, ExactIndex

CELL = 2 * GROUP
MAX_EXACT_POINTS = 20_000  # points; below this, passing over far cells saves little
RECALL = 0.99  # on the sample; at 0.975, t-SNE's loss ends about 1% higher
N_SAMPLED = 1000
SPLIT_SAMPLE = 1024


class KnnGraph(NamedTuple):
    """For each point, nearest first: the others' rows, and the squared distances to them."""

    rows: NDArray[np.int32]
    squared_distances: NDArray[np.float32]

    @classmethod
    def empty(cls, n: int, k: int) -> "KnnGraph":
        return cls(np.empty((n, k), np.int32), np.empty((n, k), np.float32))

    def without(self, own: np.ndarray) -> "KnnGraph":
        """Return one neighbour fewer for each point, by leaving out its own row."""
        others = self.rows != own[:, None]
        others[others.all(axis=1), -1] = False  # twins have crowded the point itself out
        return KnnGraph(*(part[others].reshape(len(own), -1) for part in self))

    def keep_sorted(self, part: slice, rows: np.ndarray, squares: np.ndarray) -> None:
        order = np.argsort(squares, kind="stable")
        self.rows[part] = np.take_along_axis(rows, order, 1)
        self.squared_distances[part] = np.take_along_axis(squares, order, 1)


def kd_tree_order(points: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.int64]:
    """Return an order in which each `CELL` points lie close together, by repeated 2-means."""
    order, parts = np.arange(len(points)), [(0, len(points))]
    while parts:
        start, stop = parts.pop()
        if (n_cells := -(-(stop - start) // CELL)) < 2:
            continue
        members = order[start:stop]
        sample = points[members[:: -(-len(members) // SPLIT_SAMPLE)]]
        sample -= sample.mean(axis=0)
        axis, side = sample[rng.integers(len(sample))], np.zeros(len(sample), bool)
        for _ in range(4):
            along = sample @ axis
            side = (
                along > (along[side].mean() + along[~side].mean()) / 2 if side.any() else along > 0
            )
            side &= not side.all()
            axis = side @ sample / len(sample)
        blocks = row_blocks(len(members), points.shape[1])
        along = np.concatenate([points[members[rows]] @ axis for rows in blocks])
        n_left = np.clip(round(n_cells * (1 - side.mean())), -(-n_cells // 4), 3 * n_cells // 4)
        order[start:stop] = members[np.argpartition(along, n_left * CELL - 1)]
        parts += [(start, start + n_left * CELL), (start + n_left * CELL, stop)]
    return order


def ivf_knn_graph(
    points: NDArray[np.float32], k: int, n_threads: int, rng: np.random.Generator
) -> KnnGraph:
    """Find the `k` nearest others of points that are in `kd_tree_order`."""
    n, index = len(points), ExactIndex(points)
    starts = np.arange(0, n, CELL)
    cells = np.stack([starts, np.minimum(starts + CELL, n)], axis=1)
    centres = np.add.reduceat(points, starts) / np.diff(cells).astype(np.float32)
    halves = np.einsum("ij,ij->i", centres, centres) / 2

    def by_distance(cell: int) -> np.ndarray:
        distances = halves - centres @ centres[cell]
        distances[cell] = -np.inf
        return np.argsort(distances)

    n_scanned = len(cells)
    if n > MAX_EXACT_POINTS:
        sampled = rng.choice(n, min(n, N_SAMPLED), replace=False)
        truth = index.search(points[sampled], k + 1, metric="euclidean", n_jobs=n_threads)[0]
        ranks = [
            np.argsort(by_distance(i // CELL))[rows[1:] // CELL]
            for i, rows in zip(sampled, truth, strict=True)
        ]
        n_scanned = max(int(np.quantile(ranks, RECALL)) + 1, k // CELL + 3)
    found = KnnGraph.empty(n, k)

    def search(cell: int) -> None:
        own = slice(*cells[cell])
        rows, scores = index.nearest_in(points[own], k + 1, cells[by_distance(cell)[:n_scanned]])
        others = KnnGraph(rows.astype(np.int32), -scores).without(np.arange(own.start, own.stop))
        found.rows[own], found.squared_distances[own] = others

    run_threads(search, range(len(cells)), n_threads)
    return found


def exact_knn(queries: Any, points: Any, k: int, n_threads: int) -> KnnGraph:
    """Find each query's `k` nearest points exactly. Sparse `points` as queries skip themselves."""
    if isinstance(points, np.ndarray):
        rows, scores = ExactIndex(points).search(queries, k, metric="euclidean", n_jobs=n_threads)
        return KnnGraph(rows.astype(np.int32), -scores)
    among = sparse_knn.Rows(*SparseRows.from_scipy(points))
    asked = among if queries is points else sparse_knn.Rows(*SparseRows.from_scipy(queries))
    found = KnnGraph.empty(queries.shape[0], k)

    def search(part: slice) -> None:
        rows, squares = found.rows[part], found.squared_distances[part]
        sparse_knn.search(asked, part.start, among, rows, squares)
        found.keep_sorted(part, rows, squares)

    run_threads(search, row_blocks(len(found.rows), 1, int(sparse_knn.QUERIES)), n_threads)
    return found


def knn_from_distances(
    squares_of: Any, shape: tuple[int, int], k: int, skip_diagonal: bool, n_threads: int
) -> KnnGraph:
    """Pick neighbours from squared distances, which `squares_of` makes for a slice of rows."""
    found = KnnGraph.empty(shape[0], k)

    def pick(rows: slice) -> None:
        squares = squares_of(rows)
        if skip_diagonal:
            np.fill_diagonal(squares[:, rows], np.inf)
        best = np.argpartition(squares, k - 1, axis=1)[:, :k]
        found.keep_sorted(rows, best, np.take_along_axis(squares, best, 1))

    run_threads(pick, row_blocks(*shape, block_size=1 << 21), n_threads)
    return found
