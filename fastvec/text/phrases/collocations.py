"""One pass of finding phrases: counts the candidates in bounded memory, and scores them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys import key_table
from fastvec._native.keys.key_sort import sort_keys
from fastvec._native.text.phrases import Scorer, Table, Tally, Text
from fastvec.core.keys import Keys
from fastvec.core.threads import map_threads, run_threads
from fastvec.text.encoded_text import EncodedText
from fastvec.text.phrases.phrase_set import PhraseSet, chunks, hashed

N_HASHES = 1 << 32  # a table counts the keys whose high half is in its part of this range
SLOT_BYTES = 16
SLOTS_PER_KEY = 1.6
SAMPLE_TOKENS = 1 << 19
CHUNKS_PER_ROUND = 32  # between two chances for Ctrl-C


class Scored(NamedTuple):
    """The phrases of one pass, spelled out and best first. A key may come more than once."""

    keys: Keys
    scores: NDArray[np.float64]


@dataclass
class Finder:
    npmi: bool
    min_count: int
    threshold: float
    connectors: tuple[str, ...]
    delimiter: str
    max_memory: int
    n_threads: int
    bar: Any

    def find(self, text: EncodedText) -> tuple[PhraseSet, Scored]:
        """Return the phrases of a text: hashed for joining, and spelled out with their scores."""
        words = hashed(text, text.keys.find(self.connectors), self.delimiter)
        n_threads = min(self.n_threads, max(1, len(chunks(len(text.ids)))))
        counts = text.counts.copy()
        plain, mixed, n_distinct = self._count(words, len(text.ids), counts, n_threads)
        scale = int(text.counts.sum()) if self.npmi else n_distinct
        settings = self.npmi, scale, self.min_count, self.threshold
        scorers = [Scorer(words, counts, *settings) for _ in range(n_threads)]
        with map_threads(Scorer.score, plain, scorers) as results:
            list(results)
        if mixed.n_keys:
            _scan(lambda scorer, *span: scorer.scan(mixed, *span), len(text.ids), scorers)
        found = np.concatenate([scorer.result() for scorer in scorers])
        if mixed.n_keys:  # of which several threads may have found the same
            found = found[np.unique(found["key"], return_index=True)[1]]

        spellings, offsets = words.spell(found["first"].copy(), found["last"].copy())
        order = sort_keys(spellings, offsets, np.arange(len(found)))
        order = order[np.argsort(-found["score"][order], kind="stable")]
        ends = text.ids[np.column_stack([found["first"], found["last"]])[order]]
        packed = key_table.gather(spellings, offsets[order], offsets[order + 1])
        phrases = PhraseSet.of(
            *packed,
            np.diff(text.keys.offsets).astype(np.int32)[ends],
            self.connectors,
            self.delimiter,
        )
        return phrases, Scored(Keys(*packed), found["score"][order])

    def _count(
        self, words: Text, n_tokens: int, counts: NDArray[np.int64], n_threads: int
    ) -> tuple[list[NDArray[np.int64]], Table, int]:
        """Return both kinds of frequent candidate (see `Tally`), and the number of distinct keys.

        Each thread reads the whole text for its own part of the keys, and does so again for
        further parts if they do not all fit in memory at once.
        """
        n_slots = SLOTS_PER_KEY * (_most_candidates(words, n_tokens, n_threads) + len(counts))
        n_parts = n_threads * math.ceil(n_slots * SLOT_BYTES / self.max_memory)
        parts = list(pairwise(N_HASHES * i // n_parts for i in range(n_parts + 1)))
        size = int(n_slots / n_parts)
        least = self.min_count if self.npmi else self.min_count + 1

        def finish(job: tuple[Tally, tuple[int, int]]) -> tuple[int, np.ndarray, np.ndarray]:
            table, part = job
            words.count_words(table, counts, part)
            return table.n_keys, *table.finish()

        results = []
        for first in range(0, n_parts, n_threads):
            jobs = [(Tally(size, least), part) for part in parts[first : first + n_threads]]
            for start, stop in chunks(n_tokens, CHUNKS_PER_ROUND):
                ranged = [(table, start, stop, part) for table, part in jobs]
                run_threads(lambda job: words.count(*job), ranged, n_threads)
                self.bar.update(stop - start)
            results += run_threads(finish, jobs, n_threads)
        n_keys, plain, entries = zip(*results, strict=True)
        mixed = Table(4 * sum(map(len, entries)))  # most look-ups miss, and should do so at once
        mixed.update(np.concatenate(entries))
        return list(plain), mixed, sum(n_keys)


def _most_candidates(words: Text, n_tokens: int, n_threads: int) -> float:
    """Return a close bound on the distinct candidates, from those in a small part of the keys."""
    if n_tokens <= SAMPLE_TOKENS:
        return n_tokens
    tables, share = [Tally(0, 0) for _ in range(n_threads)], SAMPLE_TOKENS / n_tokens / 16
    part = 0, int(share * N_HASHES)
    _scan(lambda table, start, stop: words.count(table, start, stop, part), n_tokens, tables)
    for table in tables[1:]:
        tables[0].update(table.entries())
    return (tables[0].n_keys + 4 * math.sqrt(tables[0].n_keys)) / share


def _scan(work: Callable[[Any, int, int], None], n_tokens: int, states: list[Any]) -> None:
    """Run `work(state, start, stop)` over the text, with a thread for each state."""
    with map_threads(lambda state, job: work(state, *job), chunks(n_tokens), states) as results:
        list(results)
