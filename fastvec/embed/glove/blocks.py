"""Trains GloVe on this machine's threads, by stratified SGD.

The count matrix is cut into blocks, each of one word group by one context group. The blocks of a
diagonal share no row, so threads train them side by side without races.
"""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from fastvec._native.cooccurrence.glove import BlockQueue, shuffle_into_blocks
from fastvec.core.memory import ceil_div
from fastvec.core.threads import map_threads
from fastvec.embed.cooccurrence.counting import OnProgress
from fastvec.embed.glove.count_scale import CountScale, choose_damping, measure_counts
from fastvec.embed.glove.parameters import GloVeParameters, GloVeSetup
from fastvec.io.spill_array import SpillArray, append_in_threads, release_pages
from fastvec.linalg.sparse import SparseRows

JOB_PRODUCTS = 1e8  # pairs times `dim` in one call of the kernel, which keeps Ctrl-C prompt
# These follow the run's seed, to give each use of random numbers a stream of its own.
DIAGONAL_STREAM = 1
SHUFFLE_STREAM = 2


class GloVeEngine(Protocol):
    """Trains the `GloVeParameters` that it was given, which are up to date after each epoch."""

    description: str  # for the log
    n_pairs: int

    def count_scales(self) -> list[CountScale]:
        """Return the scale of each of the `P` partitions, where group `g` is in `g % P`."""

    def train_epoch(self, epoch: int, on_progress: OnProgress) -> float:
        """Take a step for every pair, and return the sum of their losses. Progress is in pairs."""


class BlockEngine:
    """A `GloVeEngine` whose counts are in this process. Any threads give the same bytes."""

    def __init__(
        self, counts: SparseRows, parameters: GloVeParameters, setup: GloVeSetup, n_threads: int
    ) -> None:
        self.setup = setup
        groups = setup.groups
        self.n_threads = min(n_threads, max(1, groups.n_groups // 2))
        self.description = f"groups={groups.n_groups}, threads={self.n_threads}"
        pairs, block_starts = _shuffle_all_groups(counts, setup, self.n_threads)
        release_pages(counts.columns)  # Training reads only the pairs.
        release_pages(counts.values)
        self.n_pairs = len(pairs)
        self.scale = measure_counts(pairs, setup.x_max, setup.alpha)
        if setup.starts_from_ppmi:  # The biases have the scale of the counts already.
            self.scale = self.scale._replace(log_offset=0)
        n_used_rows = max(1, int(np.count_nonzero(np.diff(counts.row_starts))))
        damping = choose_damping(self.scale.mean_weight, self.n_pairs / n_used_rows, groups.n_words)
        self.queue = BlockQueue(
            pairs,
            block_starts,
            parameters.rows,
            parameters.scalars,
            n_groups=groups.n_groups,
            dim=setup.dim,
            x_max=self.scale.x_max,
            alpha=setup.alpha,
            learning_rate=setup.learning_rate,
            log_offset=self.scale.log_offset,
            start_weight=damping.start_weight,
            heavy_weight=damping.heavy_weight,
            min_bias_weight=damping.min_bias_weight,
        )
        largest_block = max(1, np.diff(block_starts).max())
        self.blocks_per_job = max(1, int(JOB_PRODUCTS / (largest_block * setup.dim)))

    def count_scales(self) -> list[CountScale]:
        """Return the scale of the counts, which are a single partition."""
        return [self.scale]

    def train_epoch(self, epoch: int, on_progress: OnProgress) -> float:
        """Take a step for every pair, and return the sum of their losses. Progress is in pairs."""
        all_groups = np.arange(self.setup.groups.n_groups)
        return self.train_blocks(all_groups, all_groups, epoch, on_progress)

    def train_blocks(
        self,
        word_groups: NDArray[np.int64],
        context_groups: NDArray[np.int64],
        epoch: int,
        on_progress: OnProgress,
    ) -> float:
        """Train each of these word groups with each of these context groups; return the loss.

        The blocks are queued diagonal by diagonal, and the diagonals in random order.
        """
        n_diagonals = max(len(word_groups), len(context_groups))
        rng = np.random.default_rng([self.setup.seed, DIAGONAL_STREAM, epoch])
        shifts = rng.permutation(n_diagonals)
        # Entry `[d, i]` is the index of the context group that word group `i` has on diagonal `d`.
        partners = (np.arange(len(word_groups)) + shifts[:, None]) % n_diagonals
        exists = partners < len(context_groups)
        self.queue.fill(
            word_groups=np.broadcast_to(word_groups, partners.shape)[exists],
            context_groups=context_groups[partners[exists]],
        )
        n_blocks = len(word_groups) * len(context_groups)
        jobs = [self.blocks_per_job] * ceil_div(n_blocks, self.blocks_per_job)
        with map_threads(BlockQueue.train, jobs, [self.queue] * self.n_threads) as results:
            for n_pairs in results:
                on_progress(n_pairs)
        return self.queue.loss()


def _shuffle_all_groups(
    counts: SparseRows, setup: GloVeSetup, n_threads: int
) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
    """Return the kernel's pairs in shuffled blocks, and where each block starts."""
    groups = setup.groups
    rng = np.random.default_rng([setup.seed, SHUFFLE_STREAM])
    seeds = rng.integers(2**63, size=groups.n_groups).tolist()

    def shuffle_group(_: None, group: int) -> tuple[list[np.ndarray], NDArray[np.int64]]:
        pairs, block_sizes = shuffle_into_blocks(
            counts.row_starts, counts.columns, counts.values, group, groups.bits, seeds[group]
        )
        return [pairs], block_sizes

    all_sizes: list[NDArray[np.int64]] = []
    with SpillArray(np.uint64, setup.max_memory) as all_pairs:
        jobs = range(groups.n_groups)
        append_in_threads(shuffle_group, jobs, [None] * n_threads, [all_pairs], all_sizes.append)
        return all_pairs.array(), np.append([0], np.cumsum(all_sizes))
