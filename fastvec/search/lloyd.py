"""Weighted k-means: the greedy k-means++ start, and Lloyd's algorithm, for dense or sparse rows."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastvec._native.search.nearest_centroid import nearest_centroids
from fastvec.core.memory import ceil_div
from fastvec.core.state import sorted_distinct
from fastvec.search.clustering.protocols import Clustering, Points, SeedingRound

# The gain from a seed is estimated on this many points, and so many more for each seed.
MIN_SAMPLE = 2048
SAMPLE_PER_SEED = 32
PROPOSALS_PER_TRIAL = 4  # A round ends early once it must refuse about all but one of so many.
# The mean of equal points can miss them by rounding, but by less than this share of its norm.
MEAN_ROUNDING = 1e-10
SEEDING_ROUNDS = 6  # of `kmeans`


def run_lloyd(
    clustering: Clustering,
    max_iter: int,
    tol: float,
    on_iteration: Callable[[], None] | None = None,
) -> int:
    """Move the centres until they settle, and return the number of iterations.

    They have settled when their squared shifts add up to at most `tol` times the mean variance of a
    column. The labels are left as they were before the last shift.
    """
    n_iter = 0
    shift = math.inf
    while n_iter < max_iter and shift > tol * max(clustering.points.variance, 0):
        clustering.assign(exact=False)
        shift, empty = clustering.update()
        if empty:
            shift += _refill(clustering, empty)
        n_iter += 1
        if on_iteration:
            on_iteration()
    return n_iter


def _refill(clustering: Clustering, empty: list[int]) -> float:
    """Give empty clusters the points that lie farthest from their centres. Return the shift."""
    points = clustering.points
    squares = clustering.squared_distances()
    centroids = (clustering.centers - points.origin) * points.scale
    noise = MEAN_ROUNDING**2 * np.einsum("ij,ij->i", centroids, centroids)
    rows = np.flatnonzero((squares > noise[clustering.labels]) & (clustering.weights > 0))
    # Equal distances mostly come from equal points, which could fill only one cluster.
    rows = rows[np.unique(-squares[rows], return_index=True)[1][: len(empty)]]
    clustering.relabel(rows, np.array(empty[: len(rows)], np.int64))
    return clustering.update()[0]


def kmeans_plus_plus(
    points: Points, weights: NDArray[np.float64], k: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return `k` rows to start from, by greedy k-means++ (Arthur and Vassilvitskii 2007).

    Each seed is the best of a few trials, which are drawn in proportion to their weighted squared
    distance from the earlier seeds. The distances of all points are updated only once a round.
    Within a round, rejection sampling makes up for that, and the trials are judged on a sample.
    If there are fewer than `k` distinct points, the first seed is repeated.
    """
    n_trials = 2 + int(math.log(k))
    rounds = [draw_in_proportion(weights, 1, rng)]
    squares = np.full(len(weights), np.inf)
    n_seeds = 1
    while n_seeds < k:
        points.lower_distances(rounds[-1], squares)
        cumulative = (weights * squares).cumsum()
        if cumulative[-1] == 0:
            return np.concatenate([*rounds, rounds[0].repeat(k - n_seeds)])
        n_wanted = min(k - n_seeds, points.max_seeds)
        n_draws = MIN_SAMPLE + SAMPLE_PER_SEED * (n_seeds + n_wanted)
        if n_draws < len(weights):
            drawn = _rows_at(cumulative, _even_shares(n_draws, rng))
            sample, counts = np.unique(drawn, return_counts=True)
            sample_weights = counts * (squares[sample].min() / squares[sample])
        else:
            sample = np.flatnonzero(squares)
            sample_weights = weights[sample] / weights.max()
        shares, thresholds = rng.random((2, PROPOSALS_PER_TRIAL * n_trials * n_wanted))
        seeding = SeedingRound(
            squares=squares,
            sample=sample,
            sample_weights=sample_weights,
            proposals=_rows_at(cumulative, shares),
            thresholds=thresholds,
            n_trials=n_trials,
            n_wanted=n_wanted,
        )
        rounds.append(points.choose_seeds(seeding))
        n_seeds += len(rounds[-1])
    return np.concatenate(rounds)


def kmeans(
    points: NDArray[np.float32],
    weights: NDArray[np.float64],
    k: int,
    n_iterations: int,
    rng: np.random.Generator,
) -> NDArray[np.float32]:
    """Return up to `k` centroids that lower the weighted sum of squared distances to the points.

    This trains codebooks, whose points have so few dimensions that bounds and bytes would only slow
    it down. `run_lloyd` serves all other points.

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
    return _rows_at(weights.cumsum(), _even_shares(n_draws, rng))


def _even_shares(n_draws: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Return evenly spaced numbers between 0 and 1, from a random start."""
    return (np.arange(n_draws) + rng.random()) / n_draws


def _rows_at(cumulative: NDArray[np.float64], shares: NDArray[np.float64]) -> NDArray[np.int64]:
    """Return the rows at which the cumulative weights pass these shares of their total."""
    return np.searchsorted(cumulative[:-1], shares * cumulative[-1], "right")
