"""Sharded training: negative sampling without races, for a cluster.

Output shard `s` of `S` has the output rows `s::S`. It predicts only those targets, and draws its
negative samples among them. In a round, every shard reads the same text and trains its own copy of
the input rows that occur in that text. The copies are then merged.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fastvec._native.sgd import merge_updates
from fastvec.core.memory import aligned_zeros, row_blocks
from fastvec.core.threads import run_threads
from fastvec.embed.sgd.hogwild import HogwildThreads, count_hogwild_threads
from fastvec.embed.sgd.hot_rows import perplexity
from fastvec.embed.sgd.objectives import NegativeSampling, negative_probabilities
from fastvec.embed.sgd.schedule import Round, RoundLengths, Schedule, Segments
from fastvec.embed.sgd.training_setup import LossTotals, TrainingSetup

# Quality held within these bounds. With 32 shards, Wikipedia lost two points of analogy accuracy.
TOKENS_PER_SQUARED_SHARD = 1_000_000  # S shards need S**2 times this many, over all epochs.
PERPLEXITY_PER_SHARD = 200  # of the targets, and of the negative samples
ROUNDS_PER_SHARD = 10  # About this many pass for each shard while the trained text grows e-fold.


def count_output_shards(setup: TrainingSetup, n_workers: int) -> int:
    """Return how many shards, up to `n_workers`, a run can have without costing quality."""
    objective = setup.objective
    if not isinstance(objective, NegativeSampling):
        return 1
    noise = negative_probabilities(objective.counts, objective.noise_exponent)
    lower_perplexity = min(perplexity(setup.examples.target_frequencies), perplexity(noise))
    limit_by_targets = int(lower_perplexity / PERPLEXITY_PER_SHARD)
    n_tokens = setup.schedule.n_tokens * setup.schedule.epochs
    limit_by_text = math.isqrt(n_tokens // TOKENS_PER_SQUARED_SHARD)
    return max(1, min(n_workers, limit_by_text, limit_by_targets))


def round_lengths_for_merging(
    schedule: Schedule, n_copies: int, *, max_tokens: int, max_jobs: int
) -> RoundLengths:
    """Return rounds so short that `n_copies` copies of a row stay close enough to be merged."""
    return RoundLengths(
        shortest=schedule.n_segments * schedule.epochs // (ROUNDS_PER_SHARD * n_copies) ** 2,
        longest=min(max_tokens // schedule.segment_length, max_jobs * schedule.segments_per_job),
        growth=1 / (ROUNDS_PER_SHARD * max(0.1, n_copies - 1.5)),
    )


def aligned_copy(matrix: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return a contiguous copy that starts on a cache line."""
    copy = aligned_zeros(matrix.shape, matrix.dtype)
    copy[:] = matrix
    return copy


class OutputShard:
    """Trains its own copy of one shard's output rows, and copies of a round's input rows."""

    def __init__(
        self,
        setup: TrainingSetup,
        outputs: NDArray[np.float32],
        shard: int,
        n_shards: int,
        n_threads: int = 1,
    ) -> None:
        self.outputs = aligned_copy(outputs)
        # This has room for every input row, but only the pages that a round fills cost memory.
        self.input_copies = aligned_zeros((setup.n_input_rows, outputs.shape[1]), np.float32)
        self.row_of_id = np.zeros(setup.n_input_rows, np.int32)
        self.threads = HogwildThreads(
            setup,
            self.input_copies,
            self.outputs,
            count_hogwild_threads(setup, n_threads),
            shard=shard,
            n_shards=n_shards,
            row_of_id=self.row_of_id,
        )

    def train(self, segments: Segments, round: Round, input_ids: NDArray[np.int32]) -> LossTotals:
        """Train on a round. The caller has put the row of `input_ids[i]` in `input_copies[i]`."""
        self.row_of_id[input_ids] = np.arange(len(input_ids), dtype=np.int32)
        return self.threads.train(segments, round)


def merge_input_copies(
    inputs: NDArray[np.float32],
    rows: NDArray[np.int32],
    copies: list[NDArray[np.float32]],
    n_threads: int,
) -> None:
    """Add to `inputs[rows]` the damped sum of the changes in each shard's copy of those rows."""

    def merge_block(block: slice) -> None:
        merge_updates.merge_copies(inputs, rows[block], [copy[block] for copy in copies])

    run_threads(merge_block, row_blocks(len(rows), inputs.shape[1]), n_threads)
