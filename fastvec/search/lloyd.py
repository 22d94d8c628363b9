"""Weighted k-means by Lloyd's algorithm, for points of few dimensions."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from fastvec._native.search.nearest_centroid import nearest_centroids
from fastvec.core.memory import ceil_div
from fastvec.core.state import sorted_distinct

SEEDING_ROUNDS = 6


def kmeans(
    points: NDArray[np.float32],
    weights: NDArray[np.float64],
    k: int,
    n_iterations: int,
    rng: np.random.Generator,
) -> NDArray[np.float32]:
    """Return up to `k` centroids that lower the weighted sum of squared distances to the points.

    Centroids join over the first iterations, each drawn in proportion to a point's share of that
    sum, as in k-means|| (Bahmani et al. 2012). One that loses its points is replaced in that way.
    Weights must be positive.
    """
    if len(points) <= k:
        return points.copy()
    weighted_columns = np.ascontiguousarray(points.T) * weights
    centroids = (weighted_columns.sum(axis=1) / weights.sum())[None].astype(np.float32)
    for _ in range(n_iterations):
        nearest, squared_distances = nearest_centroids(points, centroids)
        nearest_rows = nearest.astype(np.intp)
        totals = np.bincount(nearest_rows, weights)
        sums = np.stack([np.bincount(nearest_rows, column) for column in weighted_columns], axis=1)
        centroids = (sums[totals > 0] / totals[totals > 0, None]).astype(np.float32)
        if n_new := min(k - len(centroids), ceil_div(k, SEEDING_ROUNDS)):
            drawn = draw_in_proportion(weights * squared_distances, n_new, rng)
            centroids = np.concatenate([centroids, points[sorted_distinct(drawn)]])
    return centroids


def draw_in_proportion(
    weights: NDArray[np.float64], n_draws: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return rising rows, each drawn about `n_draws` times its share of the weights."""
    cumulative = weights.cumsum()
    places = (np.arange(n_draws) + rng.random()) / n_draws * cumulative[-1]
    return np.searchsorted(cumulative[:-1], places, "right")
