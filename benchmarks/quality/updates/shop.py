"""Baskets from a shop in which some items move to another category."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import fastvec as fv

BASKET = 8  # items
NEIGHBOURS = 10
MAX_SCORED = 1000  # items that stay

Baskets = list[list[int]]


class Shop(NamedTuple):
    """A history of baskets, after which `n_moved` items change category and some nights follow.

    A basket has one category, but for a share `noise` of its items, which come from any.
    """

    n_items: int = 2000
    n_categories: int = 40
    zipf: float = 0.0  # An item's popularity is its rank to the power of minus this.
    noise: float = 0.1
    night: int = 500  # baskets
    history: int = 60  # nights
    n_nights: int = 14
    n_moved: int = 100

    def categories(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return each item's category before the move, and after it."""
        rng = np.random.default_rng(0)
        before = np.arange(self.n_items) % self.n_categories
        moved = rng.choice(self.n_items, self.n_moved, replace=False)
        after = before.copy()
        after[moved] += rng.integers(1, self.n_categories, self.n_moved)
        return before, after % self.n_categories

    def baskets(self, categories: NDArray[np.int64], n_baskets: int, seed: int) -> Baskets:
        """Draw baskets in which each item appears in proportion to its popularity."""
        rng = np.random.default_rng(seed)
        items = np.argsort(categories, kind="stable")
        # Each item has an interval as long as its popularity, and a category's items are adjacent.
        ends = np.cumsum((items + 10.0) ** -self.zipf)
        edges = np.append(0, ends[np.cumsum(np.bincount(categories)) - 1])
        chosen = np.searchsorted(edges, rng.uniform(0, ends[-1], (n_baskets, 1))) - 1
        shape = n_baskets, BASKET
        inside = rng.uniform(edges[chosen], edges[chosen + 1], shape)
        points = np.where(rng.random(shape) < self.noise, rng.uniform(0, ends[-1], shape), inside)
        return items[np.searchsorted(ends, points)].tolist()

    def texts(self) -> list[Baskets]:
        """Return the history, and then each night."""
        before, after = self.categories()
        nights = [self.baskets(after, self.night, seed) for seed in range(2, 2 + self.n_nights)]
        return [self.baskets(before, self.history * self.night, seed=1), *nights]

    def fresh_history(self) -> Baskets:
        """Return as many baskets as the history has, from after the move."""
        return self.baskets(self.categories()[1], self.history * self.night, seed=1)

    def score(self, vectors: fv.Vectors) -> dict[str, float]:
        """Return the share of neighbours in an item's last category, for two groups of items."""
        before, after = self.categories()
        items = np.sort(list(vectors))
        has_moved = before[items] != after[items]
        stayed = items[~has_moved]
        groups = {"moved": items[has_moved], "stayed": stayed[:: 1 + len(stayed) // MAX_SCORED]}
        scores = {}
        for name, group in groups.items():
            if len(group):
                found = np.array(vectors.search(group.tolist(), NEIGHBOURS + 1).keys)[:, 1:]
                scores[name] = float(np.mean(after[found] == after[group, None]))
        return scores
