"""One pass of finding phrases: counts the candidates in bounded memory, and scores them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import methodcaller
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys import key_table
from fastvec._native.keys.key_sort import sort_keys
from fastvec._native.phrases.counting import CandidateCounter
from fastvec._native.phrases.hashed_text import HashedText
from fastvec._native.phrases.scoring import AmbiguousCounts, Scorer
from fastvec.core.keys import Keys
from fastvec.core.threads import map_threads, run_threads
from fastvec.text.encoded_text import EncodedText
from fastvec.text.phrases.phrase_set import PhraseSet, chunk_ranges, hash_text

Worker = TypeVar("Worker")

N_HASHES = 1 << 32  # A partition is the keys whose high 32 bits lie in a part of this range.
SLOT_BYTES = 16
SLOTS_PER_KEY = 1.6
SAMPLE_TOKENS = 1 << 19  # For a longer text, the number of distinct candidates is estimated.
CHUNKS_PER_ROUND = 32  # between two chances for Ctrl-C


class ScoredPhrases(NamedTuple):
    """The phrases of one pass, spelled out and best first. A key may come more than once."""

    keys: Keys
    scores: NDArray[np.float64]


class _FrequentCandidates(NamedTuple):
    """What counting finds. `CandidateCounter.take_frequent` explains the two kinds.

    Attributes:
        unambiguous: the rows of candidates from each partition.
        ambiguous: the counts of the other frequent keys.
        n_distinct: the number of distinct words and candidates, frequent or not.
    """

    unambiguous: list[NDArray[np.int64]]
    ambiguous: AmbiguousCounts
    n_distinct: int


@dataclass(kw_only=True)
class PhraseFinder:
    """Finds the phrases of a text, with the checked options of `Phrases`.

    `report_progress` is called with each number of tokens that has been counted.
    """

    npmi: bool
    min_count: int
    threshold: float
    connectors: tuple[str, ...]
    delimiter: str
    max_memory: int
    n_threads: int
    report_progress: Callable[[int], object]

    def find(self, text: EncodedText) -> tuple[PhraseSet, ScoredPhrases]:
        """Return the phrases of a text: hashed for joining, and spelled out with their scores."""
        hashed_text = hash_text(text, text.keys.find(self.connectors), self.delimiter)
        n_threads = min(self.n_threads, max(1, len(chunk_ranges(len(text.ids)))))
        word_counts = text.counts.copy()
        frequent = self._count(hashed_text, word_counts, n_threads)
        scale = text.vocabulary.n_tokens if self.npmi else frequent.n_distinct
        found = self._score(hashed_text, word_counts, frequent, scale, n_threads)

        # Sort by falling score, and by spelling among equal scores.
        spellings, offsets = hashed_text.spell(found["first"].copy(), found["last"].copy())
        order = sort_keys(spellings, offsets, np.arange(len(found)))
        order = order[np.argsort(-found["score"][order], kind="stable")]
        spellings, offsets = key_table.gather(spellings, offsets[order], offsets[order + 1])
        end_words = text.ids[np.column_stack([found["first"], found["last"]])[order]]
        end_lengths = np.diff(text.keys.offsets).astype(np.int32)[end_words]
        phrases = PhraseSet.from_spellings(
            spellings, offsets, end_lengths, self.connectors, self.delimiter
        )
        return phrases, ScoredPhrases(Keys(spellings, offsets), found["score"][order])

    def _count(
        self, hashed_text: HashedText, word_counts: NDArray[np.int64], n_threads: int
    ) -> _FrequentCandidates:
        """Count the candidates, and add those that spell a word to `word_counts`, in place.

        Each thread reads the whole text for its own partition of the keys, and does so again for
        further partitions if they do not all fit in memory at once.
        """
        n_keys = _estimate_candidates(hashed_text, n_threads) + len(word_counts)
        n_slots = SLOTS_PER_KEY * n_keys
        n_partitions = n_threads * math.ceil(n_slots * SLOT_BYTES / self.max_memory)
        partitions = list(pairwise(N_HASHES * i // n_partitions for i in range(n_partitions + 1)))
        # Mikolov's score subtracts `min_count`, so a pair with just that count cannot pass.
        min_count = self.min_count if self.npmi else self.min_count + 1

        def finish(counter: CandidateCounter) -> tuple[int, np.ndarray, np.ndarray]:
            counter.add_words(hashed_text, word_counts)
            return counter.n_keys, *counter.take_frequent()

        results = []
        for first in range(0, n_partitions, n_threads):
            counters = [
                CandidateCounter(int(n_slots / n_partitions), min_count, partition)
                for partition in partitions[first : first + n_threads]
            ]
            for start, stop in chunk_ranges(len(hashed_text.ids), CHUNKS_PER_ROUND):
                run_threads(methodcaller("count", hashed_text, start, stop), counters, n_threads)
                self.report_progress(stop - start)
            results += run_threads(finish, counters, n_threads)
        n_distinct, unambiguous, ambiguous = zip(*results, strict=True)
        return _FrequentCandidates(
            list(unambiguous), AmbiguousCounts(np.concatenate(ambiguous)), sum(n_distinct)
        )

    def _score(
        self,
        hashed_text: HashedText,
        word_counts: NDArray[np.int64],
        frequent: _FrequentCandidates,
        scale: int,
        n_threads: int,
    ) -> NDArray[np.void]:
        """Return a record, as `Scorer.result` gives it, for each candidate above the threshold."""
        scorers = [
            Scorer(
                hashed_text,
                word_counts,
                npmi=self.npmi,
                scale=scale,
                min_count=self.min_count,
                threshold=self.threshold,
            )
            for _ in range(n_threads)
        ]
        with map_threads(Scorer.score_candidates, frequent.unambiguous, scorers) as results:
            list(results)
        if not frequent.ambiguous.n_keys:
            return np.concatenate([scorer.result() for scorer in scorers])

        def score_chunk(scorer: Scorer, start: int, stop: int) -> None:
            scorer.score_ambiguous(frequent.ambiguous, start, stop)

        _for_each_chunk(score_chunk, len(hashed_text.ids), scorers)
        found = np.concatenate([scorer.result() for scorer in scorers])
        # Several threads may have found the same phrase.
        return found[np.unique(found["key"], return_index=True)[1]]


def _estimate_candidates(hashed_text: HashedText, n_threads: int) -> float:
    """Return a close upper bound on the number of distinct candidates in a text.

    It counts those in a small partition of the keys, adds four standard deviations, and scales up.
    """
    n_ids = len(hashed_text.ids)
    if n_ids <= SAMPLE_TOKENS:
        return n_ids
    share = SAMPLE_TOKENS / n_ids / 16
    partition = 0, int(share * N_HASHES)
    counters = [CandidateCounter(0, 0, partition) for _ in range(n_threads)]
    _for_each_chunk(
        lambda counter, start, stop: counter.count(hashed_text, start, stop), n_ids, counters
    )
    for counter in counters[1:]:
        counters[0].merge_keys(counter)
    n_sampled = counters[0].n_keys
    return (n_sampled + 4 * math.sqrt(n_sampled)) / share


def _for_each_chunk(
    work: Callable[[Worker, int, int], None], n_ids: int, workers: Sequence[Worker]
) -> None:
    """Run `work(worker, start, stop)` on each chunk of a text, with a thread for each worker."""
    ranges = chunk_ranges(n_ids)
    with map_threads(lambda worker, bounds: work(worker, *bounds), ranges, workers) as results:
        list(results)
