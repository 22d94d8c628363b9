"""The order in which word2vec visits a corpus, and its rate at each point."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

JOB_PRODUCTS = 4e8  # of two floats; some ten milliseconds, which keeps Ctrl-C prompt
MIN_SEGMENTS = 4096  # visiting this many in random order mixes the topics of a corpus
MIN_SEGMENT = 128  # tokens
FINAL_RATE = 1e-4  # as a share of the first


class Job(NamedTuple):
    epoch: int
    segments: NDArray[np.int64]  # rows of (start, stop)
    rates: NDArray[np.float32]
    seed: int


class Schedule:
    """Cuts a run into jobs. `cost` estimates the products of two floats that a token takes."""

    def __init__(self, n_tokens: int, epochs: int, cost: float) -> None:
        self.n_tokens, self.epochs = n_tokens, epochs
        job_tokens = max(1, int(JOB_PRODUCTS / cost))
        self.segment = min(max(MIN_SEGMENT, n_tokens // MIN_SEGMENTS), job_tokens)
        self.n_segments = -(-n_tokens // self.segment)
        self.per_job = job_tokens // self.segment
        self.jobs_per_epoch = -(-self.n_segments // self.per_job)

    def jobs(self, learning_rate: float, rng: np.random.Generator) -> Iterator[Job]:
        for epoch in range(self.epochs):
            order = rng.permutation(self.n_segments)
            for first in range(0, self.n_segments, self.per_job):
                starts = order[first : first + self.per_job] * self.segment
                stops = np.minimum(starts + self.segment, self.n_tokens)
                done = (epoch + (first + np.arange(len(starts))) / self.n_segments) / self.epochs
                rates = (learning_rate * np.maximum(1 - done, FINAL_RATE)).astype(np.float32)
                yield Job(epoch, np.stack([starts, stops], 1), rates, int(rng.integers(2**63)))
