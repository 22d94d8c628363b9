"""Hogwild (Niu et al. 2011): threads that train the same matrices without locks."""

import numpy as np
from numpy.typing import NDArray

from fastvec._native.sgd.logistic import Worker
from fastvec.core.threads import map_threads
from fastvec.embed.sgd.hot_rows import limit_threads_by_contention
from fastvec.embed.sgd.objectives import FullSoftmax, Workload
from fastvec.embed.sgd.schedule import Job, Round, Segments
from fastvec.embed.sgd.training_setup import LossTotals, TrainingSetup

# Jobs that run side by side blur the decay of the learning rate, so a thread needs several.
MIN_JOBS_PER_THREAD = 4


def count_hogwild_threads(setup: TrainingSetup, n_threads: int) -> int:
    """Return how many of the threads can race on a run without costing quality or speed."""
    jobs_in_run = setup.schedule.jobs_per_epoch * setup.schedule.epochs
    n_threads = max(1, min(n_threads, jobs_in_run // MIN_JOBS_PER_THREAD))
    if isinstance(setup.objective, FullSoftmax):  # It has no hot rows that could go stale.
        return n_threads
    frequencies = setup.examples.input_frequencies
    return limit_threads_by_contention(frequencies, setup.dim, setup.n_examples, n_threads)


def make_workers(
    setup: TrainingSetup,
    inputs: NDArray[np.float32],
    outputs: NDArray[np.float32],
    n_workers: int,
    *,
    is_replica: bool = False,
) -> list[Worker]:
    """Return workers that each have a source of their own. Replicas get no hot rows."""
    workload = Workload(
        examples=setup.examples,
        n_examples=setup.n_examples,
        dim=setup.dim,
        n_threads=1 if is_replica else n_workers,
    )
    new_worker = setup.objective.worker_factory(workload)
    options: dict[str, object] = {"dim": setup.dim}
    if setup.is_frozen.any():
        options["is_frozen"] = setup.is_frozen.view(np.uint8)
    if is_replica:
        options["is_replica"] = True
    sources = [setup.examples.new_source(setup.schedule.segment_length) for _ in range(n_workers)]
    return [new_worker(source, inputs, outputs, **options) for source in sources]


class HogwildThreads:
    """Trains the padded matrices in place. Threads race, so only one thread is reproducible."""

    def __init__(
        self,
        setup: TrainingSetup,
        inputs: NDArray[np.float32],
        outputs: NDArray[np.float32],
        n_threads: int,
        *,
        segments_per_job: int | None = None,
    ) -> None:
        self.schedule = setup.schedule
        self.segments_per_job = segments_per_job or setup.schedule.segments_per_job
        self.workers = make_workers(setup, inputs, outputs, n_threads)

    def train(self, segments: Segments, round: Round) -> LossTotals:
        """Train on a round's segments.

        Hot rows are merged before and after, so the caller may read and change the matrices
        between rounds.
        """
        jobs = self.schedule.jobs(segments, round, self.segments_per_job)
        self.merge_hot_rows()
        with map_threads(train_job, jobs, self.workers) as job_totals:
            totals = np.reshape([*job_totals], (-1, 2)).sum(axis=0)
        self.merge_hot_rows()
        return totals

    def merge_hot_rows(self) -> None:
        """Merge every thread's private rows with the shared matrices."""
        for worker in self.workers:
            worker.flush()


def train_job(worker: Worker, job: Job) -> tuple[float, int]:
    """Run one job in a worker's kernel. Return its sum of losses and its number of predictions."""
    tokens, bounds, learning_rates = job.segments
    return worker.train(tokens, bounds, learning_rates, job.seed)
