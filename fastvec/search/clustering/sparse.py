"""Sparse rows for k-means. Distances come from products in float64, and the centres are dense."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from fastvec._native.kmeans import sparse as kernel
from fastvec.core.memory import row_blocks
from fastvec.core.threads import run_threads
from fastvec.linalg.matmul import threads_for
from fastvec.linalg.sparse import SciPyCsr, SparseRows
from fastvec.search.clustering.dense import scale_for
from fastvec.search.clustering.protocols import SeedingRound

CANCELLATION = 1e-14  # A squared distance below this share of the squared norm is rounding error.


class SparsePoints:
    """The `Points` of a sparse matrix. `centers` are any that it will be compared with."""

    max_seeds = 1

    def __init__(self, matrix: SciPyCsr, n_threads: int, centers: np.ndarray | None = None) -> None:
        n, dim = matrix.shape
        self.matrix = matrix
        self.n_threads = n_threads
        rows = SparseRows.from_scipy(matrix, np.float64)
        if not np.isfinite(rows.values).all():
            raise FloatingPointError("the rows are not finite")
        mean = np.bincount(rows.columns, rows.values / n, dim).astype(np.float64)
        rows, rest = rows.center_full_columns(mean)
        self.origin = mean - rest
        reach = 0.0
        if centers is not None:
            reach = np.abs([centers.min(axis=0), centers.max(axis=0)] - self.origin).max()
        self.scale = scale_for(max(np.abs(rows.values).max(initial=0), reach))
        self.rows = rows._replace(values=rows.values * self.scale)
        self.squared_norms = self.rows._replace(values=self.rows.values**2).row_sums()
        self.variance = float(self.squared_norms.mean() - np.square(rest * self.scale).sum()) / dim

    def take(self, rows: NDArray[np.int64]) -> np.ndarray:
        return self.matrix[rows].toarray()

    def as_columns(self, centers: np.ndarray) -> NDArray[np.float64]:
        """Return the points of dense rows as the columns of a contiguous matrix."""
        columns = np.subtract(centers.T, self.origin[:, None], order="C")
        columns *= self.scale
        return columns

    def multiply(self, block: slice, columns: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the products of a block of the points with the result of `as_columns`."""
        starts = self.rows.row_starts[block.start : block.stop + 1]
        part = self.rows._replace(
            row_starts=starts - starts[0],
            columns=self.rows.columns[starts[0] : starts[-1]],
            values=self.rows.values[starts[0] : starts[-1]],
        )
        return part.multiply(columns, 1)

    def nearest(
        self, columns: NDArray[np.float64], labels: NDArray[np.int32] | None = None
    ) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
        """Return each point's nearest column, or else its label, and the squared distance to it."""
        half_squares = np.einsum("ij,ij->j", columns, columns) / 2
        n, k = len(self.squared_norms), columns.shape[1]
        found = np.empty(n, np.int32)
        scores = np.empty(n)

        def search(block: slice) -> None:
            products = self.multiply(block, columns)
            products -= half_squares
            found[block] = products.argmax(axis=1) if labels is None else labels[block]
            scores[block] = products[np.arange(len(products)), found[block]]

        n_values = len(self.rows.values) + n
        blocks = row_blocks(n, k + n_values // n)
        run_threads(search, blocks, threads_for(n_values * k, self.n_threads))
        squares = self.squared_norms - 2 * scores
        return found, np.where(squares > CANCELLATION * self.squared_norms, squares, 0)

    def lower_distances(self, seeds: NDArray[np.int64], squares: NDArray[np.float64]) -> None:
        np.minimum(squares, self.nearest(self.as_columns(self.take(seeds)))[1], out=squares)

    def choose_seeds(self, seeding: SeedingRound) -> NDArray[np.int64]:
        trials, sample = seeding.proposals[: seeding.n_trials], seeding.sample
        rows = self.rows.to_scipy()
        gains = 2 * (rows[sample] @ rows[trials].toarray().T) - self.squared_norms[trials]
        gains += (seeding.squares[sample] - self.squared_norms[sample])[:, None]
        return trials[[np.einsum("i,ij->j", seeding.sample_weights, gains.clip(0)).argmax()]]

    def clustering(
        self, centers: np.ndarray, weights: NDArray[np.float64], is_spherical: bool
    ) -> SparseClustering:
        return SparseClustering(self, centers, weights, is_spherical)


class SparseClustering:
    """The `Clustering` of sparse points. Its labels are always exact."""

    def __init__(
        self,
        points: SparsePoints,
        centers: np.ndarray,
        weights: NDArray[np.float64],
        is_spherical: bool,
    ) -> None:
        self.points = points
        self.weights = weights
        self.centers = np.array(centers, np.float64, order="F")
        self.labels = np.full(len(weights), -1, np.int32)
        self._centroids = points.as_columns(self.centers)
        self._means = np.zeros(self._centroids.shape)
        self._is_single = centers.dtype == np.float32
        self._is_spherical = is_spherical

    def assign(self, exact: bool) -> None:
        self.labels = self.points.nearest(self._centroids)[0]

    def relabel(self, rows: NDArray[np.int64], labels: NDArray[np.int64]) -> None:
        self.labels[rows] = labels

    def update(self) -> tuple[float, list[int]]:
        points, rows = self.points, self.points.rows
        totals = np.bincount(self.labels, self.weights, len(self.centers)).astype(np.float64)
        shares = self.weights / np.where(totals > 0, totals, 1)[self.labels]
        kernel.add_rows(
            rows.row_starts, rows.columns, rows.values, self.labels, shares, self._means
        )
        shift = kernel.move_centers(
            self._means,
            totals,
            points.origin,
            points.scale,
            self._is_spherical,
            self._is_single,
            self.centers.T,
            self._centroids,
        )
        return shift, np.flatnonzero(totals == 0).tolist()

    def squared_distances(self) -> NDArray[np.float64]:
        return self.points.nearest(self._centroids, self.labels)[1]
