"""Word2vec's rounds on this machine's threads."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from fastvec._native.sgd import gather_segments
from fastvec.embed.sgd.hogwild import Hogwild, Task, Totals
from fastvec.embed.sgd.ngram_rows import NgramRows
from fastvec.embed.sgd.schedule import Pace, Round, Stretch
from fastvec.embed.sgd.sharded import Owners, count_owners, merging_pace

JOBS_PER_THREAD = 64  # in a round; threads idle while its last jobs end
MAX_OWNERS = 4  # eight are a fifth faster, but lower the word-pair scores
# Bounds on a round in which rows are copied or composed, and so go stale.
STALE_TOKENS = 1_000_000
STALE_JOBS = 50
LONG_RUN = 70_000_000  # tokens over all epochs, from which subwords can afford such rounds
WELL_TRAINED = 300  # uses of the median word, over all epochs
SHORT_ROUND = 2500  # tokens; a shorter one gains little, and is mostly overhead
# With subwords, that is a dozen jobs between two passes over the n-grams, too few to share.
# So four or more racing threads get longer rounds and shorter jobs, by up to these factors.
MAX_ROUND_FACTOR = 2
MAX_JOB_FACTOR = 4


def _subword_round(task: Task, crowding: int) -> int:
    """Return the most tokens in a round with subwords.

    Words learn from each other's n-grams only between rounds. The shorter the run, the more its
    vectors rest on that, and so the more rounds it gets. Where most words are well trained by
    themselves, many merges would only blur them.
    """
    share = task.schedule.n_tokens * task.schedule.epochs / LONG_RUN
    if share >= 1 or task.n_words * np.median(task.shares) >= WELL_TRAINED:
        return STALE_TOKENS * min(crowding, MAX_ROUND_FACTOR)
    return max(SHORT_ROUND, int(STALE_TOKENS * share**2.5))


class Engine(Protocol):
    pace: Pace

    def train(self, round: Round) -> Totals:
        """Start or finish a round. Return the latest totals, to show."""

    def collect(self, needed: bool) -> Totals:
        """Return the totals since the last call. If they are `needed`, update the matrices."""


class LocalEngine:
    """Threads race unless the run must be `repeatable`; then they are owners, or there is one."""

    def __init__(
        self,
        task: Task,
        tokens: NDArray[np.int32],
        inputs: np.ndarray,
        outputs: np.ndarray,
        ngrams: NgramRows | None,
        n_threads: int,
        repeatable: bool,
    ) -> None:
        self.task, self.tokens, self.ngrams, self.totals = task, tokens, ngrams, np.zeros(2)
        schedule = task.schedule
        # Merging owners' changes, and then those of an n-gram's words, costs accuracy.
        may_share = repeatable and not ngrams
        n_owners = count_owners(task, min(n_threads, MAX_OWNERS)) if may_share else 1
        self.workers: Hogwild | Owners
        if n_owners > 1:
            self.pace = merging_pace(schedule, n_owners, STALE_TOKENS, STALE_JOBS)
            self.workers, self.n_threads = Owners(task, inputs, outputs, n_owners), n_owners
            return
        n_threads = 1 if repeatable else task.count_threads(n_threads)
        per_job = schedule.per_job
        n_jobs = -(-schedule.n_segments // per_job)
        if ngrams:
            crowding = max(1, min(n_threads, n_jobs) // 2)
            longest = _subword_round(task, crowding)
            self.pace = merging_pace(schedule, 2, longest, STALE_JOBS)
            per_job = max(1, per_job // min(crowding, MAX_JOB_FACTOR))
            n_jobs = min(max(2, n_jobs), -(-max(1, self.pace.longest) // per_job))
        self.n_threads = max(1, min(n_threads, n_jobs))
        self.workers = Hogwild(task, inputs, outputs, self.n_threads)
        self.workers.per_job = per_job
        if not ngrams:
            length = JOBS_PER_THREAD * self.n_threads * schedule.per_job
            self.pace = Pace(length, length)

    def train(self, round: Round) -> Totals:
        stretch = self.task.schedule.stretch(self.tokens, round)
        if isinstance(self.workers, Owners):
            stretch, words = self._excerpt(stretch)
            totals = self.workers.train(stretch, round, words)
        elif self.ngrams:
            stretch, words = self._excerpt(stretch)
            self.ngrams.compose(words)
            totals = self.workers.train(stretch, round)
            self.ngrams.pass_on()
        else:
            totals = self.workers.train(stretch, round)
        self.totals += totals
        return totals

    def collect(self, needed: bool) -> Totals:
        if needed and isinstance(self.workers, Owners):
            self.workers.collect()
        totals, self.totals = self.totals, np.zeros(2)
        return totals

    def _excerpt(self, stretch: Stretch) -> tuple[Stretch, NDArray[np.int32]]:
        """Return a round's own text, and the words in it."""
        stretch = stretch.cut(self.task.reach)
        return stretch, gather_segments.occurring(stretch.tokens, len(self.task.keep))
