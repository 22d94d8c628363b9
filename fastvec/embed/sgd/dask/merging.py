"""Merges blocks of rows across the replicas, by a reduce-scatter and an all-gather.

Each replica is the home of a run of rows in every block. It gets all copies of those rows, combines
their changes, and sends the result back to all.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import aligned_zeros
from fastvec.core.threads import run_threads
from fastvec.distributed.peers import Peers
from fastvec.embed.sgd.dask.combiners import INPUTS, OUTPUTS, Combiner
from fastvec.embed.sgd.dask.plan import MergePlan

MESSAGE_BYTES = 1 << 20  # All blocks are merged in pieces, which bounds the buffers.


class Merger:
    """Keeps one replica's `weights`, of the shape (2, padded rows, columns), in step with the rest.

    A merge is `take`, `exchange` and `correct`. The replica may train during `exchange`.
    """

    def __init__(
        self,
        weights: NDArray[np.float32],
        peers: Peers,
        plan: MergePlan,
        combiner: Combiner,
        n_threads: int,
    ) -> None:
        self.peers = peers
        self.combiner = combiner
        self.n_threads = n_threads
        self.home_ids = plan.home_rows(peers.rank)
        # The axes are the home, the block, the side, the row and the column.
        shape = 2, plan.n_blocks, peers.size, plan.rows_per_home, -1
        self.blocks = weights.reshape(shape).transpose(2, 1, 0, 3, 4)
        self.home = aligned_zeros(self.blocks.shape[1:], np.float32)  # as last merged
        self.home[:] = self.blocks[peers.rank]
        self.rate_sums = np.zeros(plan.n_blocks)  # of the examples since each block's last merge

        n_buffered = max(plan.n_blocks.bit_length(), MESSAGE_BYTES // self.home[0].nbytes)
        n_buffered = min(n_buffered, plan.n_blocks)
        buffer_shape = peers.size, n_buffered, *self.home.shape[1:]
        self.sent = aligned_zeros(buffer_shape, np.float32)
        self.received = aligned_zeros(buffer_shape, np.float32)
        all_blocks = range(plan.n_blocks)
        self.pieces = [all_blocks[first : first + n_buffered] for first in all_blocks[::n_buffered]]

    def take(self, blocks: Sequence[int]) -> None:
        """Copy these blocks out of the weights, to be merged."""

        def copy_block(place: int) -> None:
            self.sent[:, place] = self.blocks[:, blocks[place]]

        self.taken = blocks
        self.taken_rate_sums = self.rate_sums[blocks]
        self.rate_sums[blocks] = 0
        run_threads(copy_block, range(len(blocks)), self.n_threads)

    def exchange(self) -> None:
        """Merge the blocks that were taken, and receive the results of all homes."""
        blocks = self.taken
        self.peers.all_to_all(self.sent[:, : len(blocks)], self.received[:, : len(blocks)])

        def merge_block(place: int) -> None:
            block, rate_sum = blocks[place], self.taken_rate_sums[place]
            for side in INPUTS, OUTPUTS:
                rows, copies = self.home[block, side], self.received[:, place, side]
                with np.errstate(all="ignore"):  # The client reports a divergence.
                    self.combiner.merge(side, self.home_ids[block], rows, copies, rate_sum)

        run_threads(merge_block, range(len(blocks)), self.n_threads)
        self._receive_homes(blocks)

    def correct(self) -> None:
        """Add to the weights what the merge has changed, which keeps the training since `take`."""

        def correct_block(place: int) -> None:
            with np.errstate(all="ignore"):
                self.received[:, place] -= self.sent[:, place]
                self.blocks[:, self.taken[place]] += self.received[:, place]

        run_threads(correct_block, range(len(self.taken)), self.n_threads)

    def merge_all(self) -> None:
        """Merge every row, after which all replicas are equal."""
        for piece in self.pieces:
            self.take(piece)
            self.exchange()
            self._overwrite(piece)

    def fetch_all(self) -> None:
        """Overwrite every row with that of its home."""
        for piece in self.pieces:
            self._receive_homes(piece)
            self._overwrite(piece)

    def _receive_homes(self, blocks: Sequence[int]) -> None:
        """Send this home's rows of the blocks to all replicas, and receive theirs."""
        received = self.received[:, : len(blocks)]
        own = self.home.take(blocks, axis=0, out=received[self.peers.rank], mode="clip")
        self.peers.all_to_all([own] * self.peers.size, received)

    def _overwrite(self, blocks: Sequence[int]) -> None:
        def copy_block(place: int) -> None:
            self.blocks[:, blocks[place]] = self.received[:, place]

        run_threads(copy_block, range(len(blocks)), self.n_threads)
