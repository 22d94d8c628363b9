"""How many replicas a run has, and when each row of theirs is merged.

A round is the text between two merges of all rows. It is cut into steps, after each of which only
some rows are merged: those of common words often, and those of rare words seldom or never.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import ceil_div
from fastvec.embed.sgd.schedule import Round, RoundLengths, Schedule

TOKENS_PER_SQUARED_REPLICA = 1_000_000  # R replicas need R**2 times this many, over all epochs.
MAX_REPLICAS = 256  # Each has a connection to every other.
# A job takes some ten milliseconds, so a round takes a minute at most, and a step a second.
MAX_ROUND_JOBS_PER_THREAD = 6000
MAX_STEP_JOBS_PER_THREAD = 100
MIN_STEPS = 100  # in a run
STEP_GROWTH = 0.15  # A step has at most this fraction of the text that was trained before it.
# A step merges a few blocks of rows. A block grows with the replica's text in a step, so that the
# transfer keeps its proportion to the training.
MIN_BLOCK_ROWS = 1024
TOKENS_PER_BLOCK_ROW = 1000


def count_replicas(schedule: Schedule, n_wanted: int) -> int:
    """Return how many replicas, up to `n_wanted`, a run can have without costing quality."""
    limit_by_text = math.isqrt(schedule.n_tokens * schedule.epochs // TOKENS_PER_SQUARED_REPLICA)
    return max(1, min(n_wanted, limit_by_text, MAX_REPLICAS))


class MergePlan(NamedTuple):
    """The rounds and steps of a run. It depends on no clock, so a seed can fix the result."""

    schedule: Schedule
    n_blocks: int
    n_replicas: int
    rows_per_home: int  # in a block, which has a run of rows for each replica in turn
    round_lengths: RoundLengths
    step_lengths: RoundLengths

    @classmethod
    def for_run(
        cls, schedule: Schedule, n_rows: int, n_replicas: int, n_threads: int
    ) -> "MergePlan":
        """Plan a run on matrices of `n_rows` rows, whose replicas have `n_threads` in all."""
        segments_per_job_each = n_threads * schedule.segments_per_job
        n_rounds = ceil_div(schedule.n_segments, MAX_ROUND_JOBS_PER_THREAD * segments_per_job_each)
        round_length = ceil_div(schedule.n_segments, n_rounds)
        step_length = min(
            ceil_div(schedule.n_segments * schedule.epochs, MIN_STEPS),
            MAX_STEP_JOBS_PER_THREAD * segments_per_job_each,
        )
        step_length = ceil_div(round_length, ceil_div(round_length, step_length))  # equal steps
        step_tokens = step_length * schedule.segment_length // n_replicas
        block_rows = min(n_rows, max(MIN_BLOCK_ROWS, step_tokens // TOKENS_PER_BLOCK_ROW))
        rows_per_home = ceil_div(block_rows, n_replicas)
        return cls(
            schedule,
            n_blocks=ceil_div(n_rows, rows_per_home * n_replicas),
            n_replicas=n_replicas,
            rows_per_home=rows_per_home,
            round_lengths=RoundLengths(round_length, round_length),
            step_lengths=RoundLengths(n_replicas, max(n_replicas, step_length), STEP_GROWTH),
        )

    @property
    def n_padded_rows(self) -> int:
        """The rows in all blocks. Those past the end of the matrices stay zero."""
        return self.n_blocks * self.n_replicas * self.rows_per_home

    def home_rows(self, rank: int) -> NDArray[np.intp]:
        """Return the rows whose home is this replica, in the shape (blocks, rows_per_home)."""
        starts = (np.arange(self.n_blocks) * self.n_replicas + rank) * self.rows_per_home
        return starts[:, None] + np.arange(self.rows_per_home)

    def steps(self, round: Round) -> list[Round]:
        """Return the steps of a round. The first of a run are short, as rows change fast then."""
        steps = []
        for step in self.schedule.rounds(round.epoch, round.start, self.step_lengths):
            steps.append(step._replace(stop=min(step.stop, round.stop)))
            if step.stop >= round.stop:
                break
        return steps

    def due_blocks(self, step: int, n_steps: int) -> list[int]:
        """Return the blocks to merge after this step of a round, unless it is the last.

        The first block is due after every step, the next two take turns, then the next four, and so
        on. By Zipf's law, each word is then merged after about as many uses. A block whose turn
        would come less than twice waits for the end of the round.
        """
        periods = [2**level for level in range(max(1, n_steps.bit_length() - 1))]
        blocks = (period - 1 + step % period for period in periods)
        return [block for block in blocks if block < self.n_blocks]
