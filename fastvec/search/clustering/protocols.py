"""What k-means asks of its rows, whether they are dense or sparse."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray


class SeedingRound(NamedTuple):
    """The random draws from which a round of k-means++ chooses up to `n_wanted` seeds."""

    squares: NDArray[np.float64]  # from each point to the nearest seed of the earlier rounds
    sample: NDArray[np.int64]  # the rows on which trials are judged
    sample_weights: NDArray[np.float64]
    proposals: NDArray[np.int64]
    # A proposal becomes a trial if this round's seeds leave it more than this share of its square.
    thresholds: NDArray[np.float64]
    n_trials: int  # for each seed
    n_wanted: int


class Points(Protocol):
    """Rows, each of which stands for the point `(row - origin) * scale`.

    All distances are between such points, which keeps their squares precise and within range.
    """

    origin: NDArray[np.float64]
    scale: float
    variance: float  # the mean over the columns
    max_seeds: int  # of a round

    def take(self, rows: NDArray[np.int64]) -> np.ndarray:
        """Return some of the rows as they were given, in a dense array."""

    def lower_distances(self, seeds: NDArray[np.int64], squares: NDArray[np.float64]) -> None:
        """Lower each point's square to its squared distance from the nearest of these rows."""

    def choose_seeds(self, seeding: SeedingRound) -> NDArray[np.int64]:
        """Return the rows that a round adds, of which there is at least one."""

    def clustering(
        self, centers: np.ndarray, weights: NDArray[np.float64], is_spherical: bool
    ) -> Clustering:
        """Start from a copy of `centers`. If they are float32, later ones are rounded to that."""


class Clustering(Protocol):
    """Centres in the units of the rows, and a label for each point once `assign` has run."""

    centers: NDArray[np.float64]
    labels: NDArray[np.int32]
    weights: NDArray[np.float64]

    @property
    def points(self) -> Points: ...

    def assign(self, exact: bool) -> None:
        """Give each point its nearest centre. Unless `exact`, a near tie may go either way."""

    def relabel(self, rows: NDArray[np.int64], labels: NDArray[np.int64]) -> None:
        """Give some points other labels. Like `assign`, this must be followed by `update`."""

    def update(self) -> tuple[float, list[int]]:
        """Move each centre to the weighted mean of its points, at unit length if spherical.

        Return the sum of the squared shifts, and the clusters that have no weight and so stayed.
        """

    def squared_distances(self) -> NDArray[np.float64]:
        """Return the squared distance from each point to the centre that its label names."""
