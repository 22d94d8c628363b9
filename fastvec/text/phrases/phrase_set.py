"""The phrases that one pass found, and joining them in encoded text."""

import dataclasses
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys import key_table
from fastvec._native.text.encoder import Encoder, renumber
from fastvec._native.text.phrases import PhraseIndex, Text, join_line, phrase_filter, phrase_hashes
from fastvec.core.state import State, checked_array
from fastvec.core.threads import map_threads, run_threads
from fastvec.io.spill_array import SpillArray
from fastvec.text.encoded_text import MAX_IDS_IN_MEMORY, EncodedText
from fastvec.text.hashed_keys import HashedKeys, derive_salt
from fastvec.text.vocabulary import Vocabulary
from fastvec.text.word_counts import PackedCounts, add_counts, sort_by_count

CHUNK_TOKENS = 1 << 17


def join_passes(text: EncodedText, passes: Iterable["PhraseSet"], n_threads: int) -> EncodedText:
    for phrases in passes:
        text = phrases.join(text, n_threads)
    return text


def chunks(n_tokens: int, n_chunks: int = 1) -> list[tuple[int, int]]:
    """Cut a text into ranges of `n_chunks` chunks each."""
    step = n_chunks * CHUNK_TOKENS
    return [(start, min(start + step, n_tokens)) for start in range(0, n_tokens, step)]


def hashed(text: EncodedText, connector_rows: NDArray[np.int64], delimiter: str) -> Text:
    keys = text.keys
    return Text(text.ids, keys.text, keys.offsets, connector_rows, delimiter.encode())


@dataclasses.dataclass(frozen=True, repr=False)
class PhraseSet:
    """Phrases as salted hashes, best first. One comes once for each way in which it arises.

    Models keep all the phrases of their corpus, also those of words that they have removed. So a
    phrase's spelling is not kept, but taken from the text in which it is joined.

    Attributes:
        phrases: the `phrase_hashes` of the joined spellings.
        end_lengths: the bytes in each one's first and last word.
        bloom_filter: the `phrase_filter` of the joined spellings.
        spellings: the packed text of a set from format 1, for `Phrases`. It is never saved.
    """

    phrases: HashedKeys
    end_lengths: NDArray[np.int32] = dataclasses.field(compare=False)
    bloom_filter: NDArray[np.uint8] = dataclasses.field(compare=False)
    connectors: HashedKeys
    delimiter: str
    spellings: tuple[np.ndarray, np.ndarray] | None = dataclasses.field(default=None, compare=False)

    @staticmethod
    def of(
        text: NDArray[np.uint8],
        offsets: NDArray[np.int64],
        end_lengths: NDArray[np.int32],
        connectors: tuple[str, ...],
        delimiter: str,
    ) -> "PhraseSet":
        """Hash packed phrases. Equal phrases give equal sets."""
        packed_connectors = key_table.pack(list(connectors), False)
        salt = derive_salt(text, offsets, end_lengths, *packed_connectors)
        phrases = HashedKeys(salt, phrase_hashes(salt, text, offsets))
        hashed_connectors = HashedKeys.of(salt, *packed_connectors)
        bloom_filter = phrase_filter(salt, text, offsets)
        return PhraseSet(phrases, end_lengths, bloom_filter, hashed_connectors, delimiter)

    def __len__(self) -> int:
        return len(self.end_lengths)

    def __repr__(self) -> str:
        return f"<{len(self):,} phrases>"

    def __reduce__(self) -> tuple[Any, ...]:
        parts = self.phrases, self.end_lengths, self.bloom_filter, self.connectors, self.delimiter
        return PhraseSet, parts

    @cached_property
    def _table(self) -> PhraseIndex:
        return PhraseIndex(
            self.phrases.salt, self.phrases.hashes, self.end_lengths, self.bloom_filter
        )

    def parts(self, key: str) -> list[str]:
        """Return what a phrase was joined from, or the key alone if it is none."""
        if self.delimiter not in key:
            return [key]
        hashes = phrase_hashes(self.phrases.salt, *key_table.pack([key], False))
        if (row := self.phrases.index.find_hashes(hashes)[0]) < 0:
            return [key]
        data, (first, last) = key.encode(), self.end_lengths[row]
        between = data[first:-last].decode()
        connectors = between.split(self.delimiter) if self.delimiter else [between]
        return [data[:first].decode(), *filter(None, connectors), data[-last:].decode()]

    def join_line(self, keys: list[str]) -> list[str]:
        connectors = self.connectors.index if self.connectors else None
        return join_line(keys, self._table, connectors, self.delimiter)

    def join(self, text: EncodedText, n_threads: int) -> EncodedText:
        """Return a text in which each phrase is one token. Of two that overlap, the left wins."""
        if text.keys.integer or not len(self):
            return text
        is_connector = self.connectors.find(text.keys.text, text.keys.offsets) >= 0
        words, table = hashed(text, np.flatnonzero(is_connector), self.delimiter), self._table
        n_words, n_tokens = len(text.keys), len(text.ids)

        def ranges() -> Iterator[tuple[int, int]]:
            start = 0
            while start < n_tokens:
                yield start, (start := words.next_cut(table, min(start + CHUNK_TOKENS, n_tokens)))

        def work(thread: int, job: tuple[int, int]) -> np.ndarray:
            return words.join(table, *job, changes[thread], places[thread])

        n_threads = min(n_threads, 1 + n_tokens // CHUNK_TOKENS)
        changes = np.zeros((n_threads, n_words + len(self)), np.int64)
        places = np.zeros((n_threads, len(self), 2), np.int64)
        with (
            SpillArray(np.int32, MAX_IDS_IN_MEMORY) as spool,
            map_threads(work, ranges(), range(n_threads)) as pieces,
        ):
            for piece in pieces:
                spool.append(piece)
            ids = spool.array()
        if len(ids) == n_tokens:
            return text
        used = np.flatnonzero(changes[:, n_words:].any(axis=0))
        finders = changes[:, n_words + used].argmax(axis=0)  # a thread that met each phrase
        spelled = words.spell(places[finders, used, 0], places[finders, used, 1])
        vocabulary, new_ids = _vocabulary(text, changes.sum(axis=0), used, spelled, n_threads)
        run_threads(
            lambda job: renumber(ids[slice(*job)], new_ids, True), chunks(len(ids)), n_threads
        )
        return text._replace(ids=ids, vocabulary=vocabulary)

    def state(self) -> State:
        return {
            "phrases": self.phrases.state(),
            "end_lengths": self.end_lengths,
            "bloom_filter": self.bloom_filter,
            "connectors": self.connectors.state(),
            "delimiter": self.delimiter,
        }

    @staticmethod
    def from_state(state: State) -> "PhraseSet":
        connectors, delimiter = state["connectors"], state["delimiter"]
        if not isinstance(delimiter, str):
            raise ValueError("the phrases are damaged")
        end_lengths = checked_array(state["end_lengths"], np.int32, None, 2)
        if "text" in state:  # Files of format 1 spell the phrases and connectors out.
            offsets = checked_array(state["offsets"], np.int64, len(end_lengths) + 1)
            text = checked_array(state["text"], np.uint8, None)
            found = PhraseSet.of(text, offsets, end_lengths, tuple(connectors), delimiter)
            return dataclasses.replace(found, spellings=(text, offsets))
        phrases = HashedKeys.from_state(state["phrases"])
        checked_array(phrases.hashes, np.int64, len(end_lengths))
        bloom_filter = checked_array(state["bloom_filter"], np.uint8, None)
        hashed_connectors = HashedKeys.from_state(connectors)
        return PhraseSet(phrases, end_lengths, bloom_filter, hashed_connectors, delimiter)


def _vocabulary(
    text: EncodedText,
    changes: NDArray[np.int64],
    used: NDArray[np.int64],
    spelled: tuple[NDArray[np.uint8], NDArray[np.int64]],
    n_threads: int,
) -> tuple[Vocabulary, NDArray[np.int32]]:
    """Return the keys that remain, their counts, and the new id of each word and phrase.

    `used` are the rows of the phrases that were joined, and `spelled` is their packed text.
    """
    n_words, merged = len(text.keys), Encoder()
    phrases = merged.add(*spelled, changes[n_words + used])
    remaining = PackedCounts(text.keys.text, text.keys.offsets, text.counts + changes[:n_words])
    packed, words = add_counts(merged, remaining, n_threads)
    vocabulary, ranks = sort_by_count(packed, integer=False)
    new_ids = np.zeros(len(changes), np.int32)
    new_ids[:n_words], new_ids[n_words + used] = ranks[words], ranks[phrases]
    return vocabulary, new_ids
