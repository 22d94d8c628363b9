"""GloVe's counts in blocks of one group of words by one group of contexts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastvec._native.cooccurrence import glove as kernel
from fastvec.core.memory import aligned_zeros, padded_rows
from fastvec.core.threads import map_threads
from fastvec.embed.glove.count_scale import measure_counts, slowing_weights
from fastvec.io.spill_array import SpillArray
from fastvec.linalg.sparse import SparseRows

MAX_GROUP = 1 << 14  # words
MIN_GROUP = 256  # in a smaller one, a batch of entries would often meet one row twice
USUAL_GROUP_BITS = 6
JOB_PRODUCTS = 1e8


class Weights(NamedTuple):
    """Words, then contexts; rows go group by group. `kernel.Fit` describes the scalars."""

    weights: np.ndarray
    scalars: np.ndarray


def group_bits(n_words: int) -> int:
    """Word `i` is in group `i % 2**bits`."""
    bits = min(USUAL_GROUP_BITS, max(0, (n_words // MIN_GROUP).bit_length() - 1))
    return max(bits, (n_words // MAX_GROUP).bit_length())


class Grid(NamedTuple):
    """All that a worker must know of a run, but for the counts and the weights."""

    n_words: int
    dim: int
    x_max: float
    alpha: float
    learning_rate: float
    max_memory: int
    seed: int
    start_product: float  # bounds the product of two rows at the start

    @property
    def n_groups(self) -> int:
        return 1 << group_bits(self.n_words)

    @property
    def group_size(self) -> int:
        return -(-self.n_words // self.n_groups)

    def places(self) -> np.ndarray:
        """Return the row of each word."""
        within, group = np.divmod(np.arange(self.n_words), self.n_groups)
        return group * self.group_size + within

    def zeros(self) -> Weights:
        n_rows = self.n_groups * self.group_size
        weights = padded_rows(2 * n_rows, self.dim).reshape(2, n_rows, -1)
        return Weights(weights, aligned_zeros((2, n_rows, 4), np.float32))


class Blocks:
    """Trains the weights in place, with the same result on any number of threads."""

    def __init__(self, counts: SparseRows, weights: Weights, grid: Grid, n_threads: int) -> None:
        self.grid, self.n_threads = grid, min(n_threads, max(1, grid.n_groups // 2))
        entries, block_starts = self._deal(counts)
        scale = measure_counts(entries, grid.x_max, grid.alpha)
        n_rows = max(1, int(np.count_nonzero(np.diff(counts.row_starts))))
        self.fit = kernel.Fit(
            entries,
            block_starts,
            weights.weights,
            weights.scalars,
            grid.n_groups,
            grid.dim,
            scale.x_max,
            grid.alpha,
            grid.learning_rate,
            scale.log_offset,
            *slowing_weights(scale.mean_weight, len(entries) / n_rows, grid.n_words),
        )
        self.n_entries = len(entries)
        self.start_loss = self.n_entries * scale.loss_bound(grid.start_product)
        per_block = max(1, np.diff(block_starts).max()) * grid.dim
        self.per_job = max(1, int(JOB_PRODUCTS / per_block))

    def train_epoch(self, epoch: int, advance: Callable[[int], object]) -> float:
        groups = np.arange(self.grid.n_groups)
        return self.train(groups, groups, epoch, advance)

    def train(
        self, words: np.ndarray, contexts: np.ndarray, epoch: int, advance: Callable[[int], object]
    ) -> float:
        """Train these word groups against these context groups, and return the sum of losses.

        `advance` is told of the entries that are done. Blocks go by diagonals, which share no row.
        """
        n = max(len(words), len(contexts))
        shifts = np.random.default_rng([self.grid.seed, 1, epoch]).permutation(n)
        met = (np.arange(len(words)) + shifts[:, None]) % n
        exists = met < len(contexts)
        self.fit.start(np.broadcast_to(words, met.shape)[exists], contexts[met[exists]])
        jobs = [self.per_job] * -(-len(words) * len(contexts) // self.per_job)
        with map_threads(kernel.Fit.train, jobs, [self.fit] * self.n_threads) as results:
            for n_entries in results:
                advance(n_entries)
        return self.fit.loss()

    def _deal(self, counts: SparseRows) -> tuple[np.ndarray, np.ndarray]:
        """Return the entries block by block, and where each block starts."""
        grid, sizes = self.grid, [np.zeros(1, np.int64)]
        seeds = np.random.default_rng([grid.seed, 2]).integers(2**63, size=grid.n_groups).tolist()

        def work(_: None, group: int) -> tuple[np.ndarray, np.ndarray]:
            return kernel.deal_entries(*counts[:3], group, group_bits(grid.n_words), seeds[group])

        with (
            SpillArray(np.uint64, grid.max_memory) as entries,
            map_threads(work, range(grid.n_groups), [None] * self.n_threads) as groups,
        ):
            for dealt, block_sizes in groups:
                entries.append(dealt)
                sizes.append(block_sizes)
            return entries.array(), np.concatenate(sizes).cumsum()
