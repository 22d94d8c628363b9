"""Cutting samples into batches."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_BATCH_STEPS = 8192  # a batch of long sequences has fewer of them, which bounds its memory


class Batches(NamedTuple):
    """Sample `i` has the rows from `bounds[i]` to `bounds[i + 1]`, or without bounds row `i`."""

    n_samples: int
    bounds: NDArray[np.int64] | None
    size: int

    @property
    def n_steps(self) -> int:
        return self.n_samples if self.bounds is None else int(self.bounds[-1])

    def count_steps(self, samples: NDArray[np.int64]) -> int:
        if self.bounds is None:
            return len(samples)
        return int((self.bounds[samples + 1] - self.bounds[samples]).sum())

    def largest(self) -> tuple[int, int]:
        """Return the most samples, and the most steps, that a batch can have."""
        size = min(self.size, self.n_samples)
        if self.bounds is None:
            return size, size
        longest = np.sort(np.diff(self.bounds))[-size:]
        n_steps = int(min(longest.sum(), max(MAX_BATCH_STEPS, longest[-1])))
        return min(size, n_steps), n_steps

    def edges(self, samples: NDArray[np.int64]) -> NDArray[np.int64]:
        """Cut into nearly equal batches, so that no step rests on a few samples left over."""
        n_batches = -(-len(samples) // self.size)
        edges = np.arange(n_batches + 1) * len(samples) // n_batches
        if self.bounds is None:
            return edges
        steps = np.concatenate([[0], np.cumsum(self.bounds[samples + 1] - self.bounds[samples])])
        while (large := (np.diff(steps[edges]) > MAX_BATCH_STEPS) & (np.diff(edges) > 1)).any():
            edges = np.union1d(edges, (edges[:-1] + edges[1:])[large] // 2)
        return edges
