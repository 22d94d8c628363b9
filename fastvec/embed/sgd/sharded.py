"""Negative sampling without races, for seeded threads and for a cluster.

Owner `r` of `R` has the output rows `r::R`. It predicts only those words, and draws its noise among
them. In a round, each owner trains its own copy of the input rows of the words that occur, on the
same text; then the copies are merged.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fastvec._native.sgd import merge_updates
from fastvec.core.memory import aligned_zeros, row_blocks
from fastvec.core.threads import run_threads
from fastvec.embed.sgd.hogwild import Hogwild, Task, Totals
from fastvec.embed.sgd.hot_rows import perplexity
from fastvec.embed.sgd.objectives import Negative, noise_probabilities
from fastvec.embed.sgd.schedule import Pace, Round, Schedule, Stretch

# Quality held within these bounds. With 32 owners, Wikipedia lost two points of analogy accuracy.
TOKENS_PER_SQUARED_OWNER = 1_000_000  # over all epochs
WORDS_PER_OWNER = 200  # as the perplexity of the text's words, and of the noise
ROUNDS_PER_OWNER = 10  # about, while the text that is done grows e-fold


def count_owners(task: Task, n_workers: int) -> int:
    """Return how many of the workers can share a run without costing quality."""
    if not isinstance(task.objective, Negative):
        return 1
    noise = noise_probabilities(task.objective.counts, task.objective.noise_exponent)
    n_words = min(perplexity(task.shares), perplexity(noise))
    by_text = math.isqrt(task.schedule.n_tokens * task.schedule.epochs // TOKENS_PER_SQUARED_OWNER)
    return max(1, min(n_workers, by_text, int(n_words / WORDS_PER_OWNER)))


def merging_pace(schedule: Schedule, n_owners: int, max_tokens: int, max_jobs: int) -> Pace:
    """Return a pace at which this many copies of a row stay close enough to be merged."""
    shortest = schedule.n_segments * schedule.epochs // (ROUNDS_PER_OWNER * n_owners) ** 2
    longest = min(max_tokens // schedule.segment, max_jobs * schedule.per_job)
    return Pace(shortest, longest, 1 / (ROUNDS_PER_OWNER * max(0.1, n_owners - 1.5)))


def aligned_copy(matrix: np.ndarray) -> np.ndarray:
    copy = aligned_zeros(matrix.shape, matrix.dtype)
    copy[:] = matrix
    return copy


class Owner:
    """Before `train`, fill the first rows of `copies` with the input rows of the round's words."""

    def __init__(
        self, task: Task, outputs: np.ndarray, rank: int, n_owners: int, n_threads: int = 1
    ) -> None:
        self.outputs = aligned_copy(outputs)
        # Only the pages that a round fills cost memory.
        self.copies = aligned_zeros((len(task.keep), outputs.shape[1]), np.float32)
        self.slots = np.zeros(len(task.keep), np.int32)
        owned = slice(rank, None, n_owners)
        n_threads = task.count_threads(n_threads)
        self.team = Hogwild(task, self.copies, self.outputs, n_threads, owned, slots=self.slots)

    def train(self, stretch: Stretch, round: Round, words: NDArray[np.int32]) -> Totals:
        self.slots[words] = np.arange(len(words), dtype=np.int32)
        return self.team.train(stretch, round)


def merge(
    inputs: np.ndarray, rows: NDArray[np.int32], copies: list[np.ndarray], n_threads: int
) -> None:
    """Merge every owner's copies into the rows of `inputs` that they were taken from."""

    def work(part: slice) -> None:
        merge_updates.merge_copies(inputs, rows[part], [copy[part] for copy in copies])

    run_threads(work, row_blocks(len(rows), inputs.shape[1]), n_threads)


class Owners:
    """A thread for each owner. `outputs` is brought up to date only by `collect`."""

    def __init__(self, task: Task, inputs: np.ndarray, outputs: np.ndarray, n_owners: int) -> None:
        self.inputs = inputs
        self.shares = [outputs[rank::n_owners] for rank in range(n_owners)]
        self.owners = [Owner(task, rows, rank, n_owners) for rank, rows in enumerate(self.shares)]

    def train(self, stretch: Stretch, round: Round, words: NDArray[np.int32]) -> Totals:
        def work(owner: Owner) -> Totals:
            self.inputs.take(words, axis=0, out=owner.copies[: len(words)], mode="clip")
            return owner.train(stretch, round, words)

        totals = run_threads(work, self.owners, len(self.owners))
        merge(self.inputs, words, [owner.copies for owner in self.owners], len(self.owners))
        return np.sum(totals, axis=0)

    def collect(self) -> None:
        for rows, owner in zip(self.shares, self.owners, strict=True):
            rows[:] = owner.outputs
