"""The phrases that one pass found, and joining them in encoded text."""

import dataclasses
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native import keytable
from fastvec._native.encoder import Encoder, renumber
from fastvec._native.phrases import PhraseIndex, Text, join_line
from fastvec.core.container import State, checked
from fastvec.core.keys import Keys
from fastvec.core.memory import rebuilt
from fastvec.core.spool import Spool
from fastvec.core.threads import map_threads, run_threads
from fastvec.text.vocabulary import MAX_MEMORY, Encoded, appended, ranked

CHUNK_TOKENS = 1 << 17


def join_passes(text: Encoded, passes: Iterable["PhraseSet"], n_threads: int) -> Encoded:
    for phrases in passes:
        text = phrases.join(text, n_threads)
    return text


def chunks(n_tokens: int, n_chunks: int = 1) -> list[tuple[int, int]]:
    """Cut a text into ranges of `n_chunks` chunks each."""
    step = n_chunks * CHUNK_TOKENS
    return [(start, min(start + step, n_tokens)) for start in range(0, n_tokens, step)]


def hashed(text: Encoded, connectors: tuple[str, ...], delimiter: str) -> Text:
    keys = text.keys
    return Text(text.ids, keys.text, keys.offsets, keys.find(connectors), delimiter.encode())


@dataclasses.dataclass(eq=False, repr=False)
class PhraseSet:
    """Phrases as packed keys, best first. A key comes once for each way in which it arises.

    Attributes:
        end_lengths: the bytes in each one's first and last word.
    """

    text: NDArray[np.uint8]
    offsets: NDArray[np.int64]
    end_lengths: NDArray[np.int32]
    connectors: tuple[str, ...]
    delimiter: str

    def __len__(self) -> int:
        return len(self.end_lengths)

    def __repr__(self) -> str:
        return f"<{len(self):,} phrases>"

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, PhraseSet)
            and all(map(np.array_equal, self.state().values(), other.state().values()))
        )

    def __hash__(self) -> int:
        return len(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuilt, (PhraseSet.from_state, self.state())

    @cached_property
    def _table(self) -> PhraseIndex:
        return PhraseIndex(self.text, self.offsets, self.end_lengths)

    @cached_property
    def _connector_set(self) -> frozenset[str]:
        return frozenset(self.connectors)

    @cached_property
    def keys(self) -> Keys:
        return Keys(self.text, self.offsets)

    def parts(self, key: str) -> list[str]:
        """Return what a phrase was joined from, or the key alone if it is none."""
        if key not in self.keys:
            return [key]
        data, (first, last) = key.encode(), self.end_lengths[self.keys.row(key)]
        between = data[first:-last].decode()
        connectors = between.split(self.delimiter) if self.delimiter else [between]
        return [data[:first].decode(), *filter(None, connectors), data[-last:].decode()]

    def join_line(self, keys: list[str]) -> list[str]:
        return join_line(keys, self._table, self._connector_set, self.delimiter)

    def join(self, text: Encoded, n_threads: int) -> Encoded:
        """Return a text in which each phrase is one token. Of two that overlap, the left wins."""
        if text.keys.integer or not len(self):
            return text
        words, table = hashed(text, self.connectors, self.delimiter), self._table
        n_words, n_tokens = len(text.keys), len(text.ids)

        def ranges() -> Iterator[tuple[int, int]]:
            start = 0
            while start < n_tokens:
                yield start, (start := words.next_cut(table, min(start + CHUNK_TOKENS, n_tokens)))

        def work(changes: np.ndarray, job: tuple[int, int]) -> np.ndarray:
            return words.join(table, *job, changes)

        n_threads = min(n_threads, 1 + n_tokens // CHUNK_TOKENS)
        changes = [np.zeros(n_words + len(self), np.int64) for _ in range(n_threads)]
        with Spool(np.int32, MAX_MEMORY) as spool, map_threads(work, ranges(), changes) as pieces:
            for piece in pieces:
                spool.append(piece)
            ids = spool.array()
        if len(ids) == n_tokens:
            return text
        keys, counts, new_ids = self._vocabulary(text, sum(changes[1:], changes[0]), n_threads)
        run_threads(
            lambda job: renumber(ids[slice(*job)], new_ids, True), chunks(len(ids)), n_threads
        )
        return Encoded(ids, keys, counts, text.split_natively)

    def _vocabulary(
        self, text: Encoded, changes: NDArray[np.int64], n_threads: int
    ) -> tuple[Keys, NDArray[np.int64], NDArray[np.int32]]:
        """Return the keys that remain, their counts, and the new id of each word and phrase."""
        n_words, merged = len(text.keys), Encoder()
        used = np.flatnonzero(changes[n_words:] > 0)
        spelled = keytable.gather(self.text, self.offsets[used], self.offsets[used + 1])
        phrases = merged.add(*spelled, changes[n_words + used])
        remaining = text.keys.text, text.keys.offsets, text.counts + changes[:n_words]
        vocabulary, words = appended(merged, remaining, n_threads)
        keys, counts, ranks = ranked(*vocabulary, False)
        new_ids = np.zeros(len(changes), np.int32)
        new_ids[:n_words], new_ids[n_words + used] = ranks[words], ranks[phrases]
        return keys, counts, new_ids

    def state(self) -> State:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @staticmethod
    def from_state(state: State) -> "PhraseSet":
        connectors, delimiter = tuple(state["connectors"]), state["delimiter"]
        if not all(isinstance(word, str) for word in (*connectors, delimiter)):
            raise ValueError("the phrases are damaged")
        end_lengths = checked(state["end_lengths"], np.int32, None, 2)
        offsets = checked(state["offsets"], np.int64, len(end_lengths) + 1)
        text = checked(state["text"], np.uint8, None)
        return PhraseSet(text, offsets, end_lengths, connectors, delimiter)
