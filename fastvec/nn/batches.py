"""Divides a data set's samples into mini-batches."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import ceil_div

MAX_BATCH_STEPS = 8192  # bounds a batch's memory: a batch of long sequences has fewer of them

Indices = NDArray[np.int64]


class Batching(NamedTuple):
    """The lengths of a data set's samples, and the size of its batches.

    A sample is a sequence of steps, and a step is a row of the data. Sample `i` has the rows from
    `bounds[i]` to `bounds[i + 1]`. Without `bounds`, it is row `i` alone.
    """

    n_samples: int
    batch_size: int
    bounds: Indices | None = None

    @property
    def n_steps(self) -> int:
        """The number of rows in the whole data set."""
        return self.n_samples if self.bounds is None else int(self.bounds[-1])

    def count_steps(self, samples: Indices) -> int:
        """Return the total length of some samples."""
        if self.bounds is None:
            return len(samples)
        return int((self.bounds[samples + 1] - self.bounds[samples]).sum())

    def largest_batch(self) -> tuple[int, int]:
        """Return the most samples, and the most steps, that any batch can have."""
        n_samples = min(self.batch_size, self.n_samples)
        if self.bounds is None:
            return n_samples, n_samples
        longest = np.sort(np.diff(self.bounds))[-n_samples:]
        n_steps = int(min(longest.sum(), max(MAX_BATCH_STEPS, longest[-1])))
        return min(n_samples, n_steps), n_steps

    def batch_edges(self, samples: Indices) -> Indices:
        """Return `edges`, such that batch `i` is `samples[edges[i]:edges[i + 1]]`.

        The batches are nearly equal, so that no update rests on a few samples left over. A batch of
        several sequences is then halved until it has at most `MAX_BATCH_STEPS` steps.
        """
        n_batches = ceil_div(len(samples), self.batch_size)
        edges = np.arange(n_batches + 1) * len(samples) // n_batches
        if self.bounds is None:
            return edges
        lengths = self.bounds[samples + 1] - self.bounds[samples]
        steps_before = np.concatenate([[0], np.cumsum(lengths)])
        while True:
            must_split = (np.diff(steps_before[edges]) > MAX_BATCH_STEPS) & (np.diff(edges) > 1)
            if not must_split.any():
                return edges
            midpoints = (edges[:-1] + edges[1:]) // 2
            edges = np.union1d(edges, midpoints[must_split])
