"""Threads that train without races, so that a seed fixes the result.

This is local SGD. In a superstep, each replica trains private copies of the rows that its own
segments use, and the copies are then merged. src_c/replicas/supersteps.pyx runs the supersteps.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fastvec._native.replicas.supersteps import Supersteps
from fastvec.core.memory import ceil_div
from fastvec.core.threads import count_threads, run_threads
from fastvec.embed.sgd.hogwild import make_workers
from fastvec.embed.sgd.hot_rows import perplexity
from fastvec.embed.sgd.objectives import FullSoftmax, HierarchicalSoftmax
from fastvec.embed.sgd.schedule import Round, Segments
from fastvec.embed.sgd.training_setup import LossTotals, TrainingSetup

MAX_REPLICAS = 32
TOKENS_PER_SQUARED_REPLICA = 300_000  # R replicas need R**2 times this many, over all epochs.
PERPLEXITY_PER_REPLICA = 100  # of the targets; with fewer, all replicas fight over every row
# A longer superstep copies fewer rows for each example, and a shorter one has fresher copies.
SUPERSTEPS_PER_REPLICA = 15  # at least, in a run
SUPERSTEPS_PER_E_FOLD = 10  # for each replica, while the trained text grows e-fold
MAX_SUPERSTEP_TOKENS = 1_000_000
MAX_TASK_JOBS = 25  # A replica's part of a superstep is so long at most, since Ctrl-C waits for it.


def count_replicas(setup: TrainingSetup, n_threads: int) -> int:
    """Return how many replicas, up to `n_threads`, a run can have without costing quality."""
    if isinstance(setup.objective, FullSoftmax):  # Each of its examples changes every output row.
        return 1
    n_tokens = setup.schedule.n_tokens * setup.schedule.epochs
    limit_by_text = math.isqrt(n_tokens // TOKENS_PER_SQUARED_REPLICA)
    if isinstance(setup.objective, HierarchicalSoftmax):  # Every example moves the top nodes.
        limit_by_text //= 2
    limit_by_targets = int(perplexity(setup.examples.target_frequencies) / PERPLEXITY_PER_REPLICA)
    return max(1, min(n_threads, MAX_REPLICAS, limit_by_text, limit_by_targets))


class ReplicaThreads:
    """Trains the padded matrices in place. The result depends on `n_replicas`, but not on CPUs."""

    def __init__(
        self,
        setup: TrainingSetup,
        inputs: NDArray[np.float32],
        outputs: NDArray[np.float32],
        n_replicas: int,
    ) -> None:
        self.schedule = schedule = setup.schedule
        self.n_replicas = n_replicas
        workers = make_workers(setup, inputs, outputs, n_replicas, is_replica=True)
        self.supersteps = Supersteps(workers)
        longest_superstep = min(
            schedule.n_segments * schedule.epochs // (SUPERSTEPS_PER_REPLICA * n_replicas),
            MAX_SUPERSTEP_TOKENS // schedule.segment_length,
        )
        self.longest_task = max(
            1, min(longest_superstep // n_replicas, MAX_TASK_JOBS * schedule.segments_per_job)
        )

    def train(self, segments: Segments, round: Round) -> LossTotals:
        """Train on a round's segments."""
        seed = int(np.random.default_rng([self.schedule.seed, *round]).integers(2**63))
        self.supersteps.start(*segments, self._cut_tasks(round), seed)
        supersteps_per_call = ceil_div(self.schedule.segments_per_job, self.longest_task)
        is_over = False

        def take_tasks(_: int) -> None:
            """Work until no task is left, or until Ctrl-C has stopped the calling thread."""
            nonlocal is_over
            try:
                while not is_over and self.supersteps.run(supersteps_per_call):
                    pass
            finally:
                is_over = True

        # Threads wait for each other in every superstep, so more of them than CPUs would stall.
        n_threads = min(self.n_replicas, count_threads(-1))
        run_threads(take_tasks, range(n_threads), n_threads)
        return self.supersteps.totals

    def _cut_tasks(self, round: Round) -> NDArray[np.int64]:
        """Return where each task starts among a round's segments, and then their number.

        Rows change fastest at the start of a run, so the supersteps are shortest there.
        """
        n_replicas, n_segments = self.n_replicas, round.stop - round.start
        n_earlier = round.epoch * self.schedule.n_segments + round.start
        bounds = [0]  # of the supersteps
        while bounds[-1] < n_segments:
            task_length = (n_earlier + bounds[-1]) // (SUPERSTEPS_PER_E_FOLD * n_replicas**2)
            length = n_replicas * min(max(1, task_length), self.longest_task)
            bounds.append(min(bounds[-1] + length, n_segments))
        starts = np.linspace(bounds[:-1], bounds[1:], n_replicas, endpoint=False, axis=1)
        return np.append(starts.astype(np.int64), n_segments)
