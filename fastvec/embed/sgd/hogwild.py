"""Threads that train word2vec on the same matrices, without locks."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.word2vec import word2vec
from fastvec.core.threads import map_threads
from fastvec.embed.sgd.hot_rows import count_hogwild_threads
from fastvec.embed.sgd.objectives import Load, Objective, Softmax
from fastvec.embed.sgd.schedule import Round, Schedule, Stretch

EVERY_WORD = slice(0, None, 1)
LEAST_JOBS = 4  # for each thread; jobs that run side by side blur the fall of the rate

Totals = NDArray[np.float64]
"""A sum of losses, and the number of predictions in it."""


class Task(NamedTuple):
    """All that a worker must know of a run, but for the text and the weights."""

    objective: Objective
    schedule: Schedule
    dim: int
    window: int | None
    cbow: bool
    keep: NDArray[np.uint32]  # each word's chance to survive subsampling, out of 2**32 - 1
    shares: NDArray[np.float64]  # of the text after that
    n_words: float  # that survive it, in the whole run
    frozen: NDArray[np.bool_]

    @property
    def reach(self) -> int:
        """How far past a segment to take text for its windows, which pass over dropped words."""
        return word2vec.WHOLE_LINE_REACH if self.window is None else 8 * self.window

    def count_threads(self, n_threads: int) -> int:
        """Return how many of the threads should race on this run."""
        n_jobs = math.ceil(self.schedule.n_segments / self.schedule.per_job)
        n_threads = max(1, min(n_threads, n_jobs * self.schedule.epochs // LEAST_JOBS))
        if isinstance(self.objective, Softmax):  # which has no private rows
            return n_threads
        return count_hogwild_threads(self.shares, self.dim, self.n_words, n_threads)


def count_work(window: int | None, cbow: bool) -> tuple[int, int]:
    """Estimate a word's contexts, and its predictions."""
    n_contexts = word2vec.WHOLE_LINE_CONTEXTS if window is None else window + 1
    return n_contexts, 1 if cbow else n_contexts


class Hogwild:
    """Trains the padded matrices in place. Several threads race, so only one is repeatable.

    `outputs` has the rows of the `owned` words, and only they are predicted.
    """

    def __init__(
        self,
        task: Task,
        inputs: np.ndarray,
        outputs: np.ndarray,
        n_threads: int,
        owned: slice = EVERY_WORD,
        **options: Any,
    ) -> None:
        self.schedule, self.rank, self.per_job = task.schedule, owned.start, task.schedule.per_job
        work = count_work(task.window, task.cbow)
        load = Load(task.shares, task.dim, *work, task.n_words, n_threads, owned)
        new_worker = task.objective.worker_type(load)
        options |= {
            "dim": task.dim,
            "window": task.window or 0,
            "cbow": task.cbow,
            "max_segment": task.schedule.segment,
            "frozen": task.frozen.view(np.uint8) if task.frozen.any() else None,
        }
        self.workers = [new_worker(task.keep, inputs, outputs, **options) for _ in range(n_threads)]

    def train(self, stretch: Stretch, round: Round) -> Totals:
        """The matrices are whole before and after, so the caller may change them in between."""
        jobs = self.schedule.jobs(stretch, round, self.rank, self.per_job)
        self._flush()
        with map_threads(lambda w, job: w.train(*job[0], job[1]), jobs, self.workers) as results:
            totals = sum(results, np.zeros(2))
        self._flush()
        return totals

    def _flush(self) -> None:
        for worker in self.workers:
            worker.flush()
