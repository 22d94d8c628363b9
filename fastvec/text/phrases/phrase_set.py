"""`PhraseSet`: the phrases that one pass found, and joining them in encoded text."""

import dataclasses
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys import key_table
from fastvec._native.phrases.hashed_text import HashedText
from fastvec._native.phrases.joining import PhraseJoiner, build_bloom_filter, hash_phrases
from fastvec._native.text.documents import renumber
from fastvec._native.text.encoder import Encoder
from fastvec.core.state import State, check_stored_array
from fastvec.core.threads import map_threads, run_threads
from fastvec.io.spill_array import SpillArray
from fastvec.text.encoded_text import MAX_IDS_IN_MEMORY, EncodedText
from fastvec.text.hashed_keys import HashedKeys, derive_salt
from fastvec.text.vocabulary import Vocabulary
from fastvec.text.word_counts import PackedCounts, add_counts, sort_by_count

CHUNK_TOKENS = 1 << 17  # that one thread works on at a time


def chunk_ranges(n_ids: int, chunks_per_range: int = 1) -> list[tuple[int, int]]:
    """Cut a text into `(start, stop)` ranges of a whole number of chunks each."""
    step = chunks_per_range * CHUNK_TOKENS
    return [(start, min(start + step, n_ids)) for start in range(0, n_ids, step)]


def hash_text(text: EncodedText, connector_ids: NDArray[np.int64], delimiter: str) -> HashedText:
    """Return a text in the form that the phrase kernels take."""
    keys = text.keys
    return HashedText(text.ids, keys.text, keys.offsets, connector_ids, delimiter.encode())


@dataclasses.dataclass(frozen=True, repr=False)
class PhraseSet:
    """Phrases as salted hashes, best first. One comes once for each pair of end words that it has.

    Models keep all the phrases of their corpus, also those of words that they have removed. So a
    phrase's spelling is not kept, but taken from the text in which it is joined.

    Attributes:
        phrases: the `hash_phrases` of the joined spellings.
        end_lengths: the bytes in each phrase's first and last word.
        bloom_filter: the `build_bloom_filter` of the joined spellings.
        connectors: the words that may stand between a phrase's first and last word.
        delimiter: what joins the words.
        spellings: the packed text of a set from format 1, for `Phrases`. It is never saved.
    """

    phrases: HashedKeys
    end_lengths: NDArray[np.int32] = dataclasses.field(compare=False)
    bloom_filter: NDArray[np.uint8] = dataclasses.field(compare=False)
    connectors: HashedKeys
    delimiter: str
    spellings: tuple[np.ndarray, np.ndarray] | None = dataclasses.field(default=None, compare=False)

    @staticmethod
    def from_spellings(
        text: NDArray[np.uint8],
        offsets: NDArray[np.int64],
        end_lengths: NDArray[np.int32],
        connectors: tuple[str, ...],
        delimiter: str,
    ) -> "PhraseSet":
        """Hash packed phrases. The salt depends on them alone, so equal phrases give equal sets."""
        packed_connectors = key_table.pack(list(connectors), False)
        salt = derive_salt(text, offsets, end_lengths, *packed_connectors)
        return PhraseSet(
            phrases=HashedKeys(salt, hash_phrases(salt, text, offsets)),
            end_lengths=end_lengths,
            bloom_filter=build_bloom_filter(salt, text, offsets),
            connectors=HashedKeys.of(salt, *packed_connectors),
            delimiter=delimiter,
        )

    def __len__(self) -> int:
        return len(self.end_lengths)

    def __repr__(self) -> str:
        return f"<{len(self):,} phrases>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the set without `spellings` and without its look-up table."""
        parts = self.phrases, self.end_lengths, self.bloom_filter, self.connectors, self.delimiter
        return PhraseSet, parts

    @cached_property
    def _joiner(self) -> PhraseJoiner:
        """The kernel's look-up table of the phrases. It is built on first use."""
        return PhraseJoiner(
            self.phrases.salt, self.phrases.hashes, self.end_lengths, self.bloom_filter
        )

    def parts(self, key: str) -> list[str]:
        """Return the tokens that a phrase was joined from, or the key alone if it is no phrase."""
        if self.delimiter not in key:
            return [key]
        hashes = hash_phrases(self.phrases.salt, *key_table.pack([key], False))
        if (row := self.phrases.index.find_hashes(hashes)[0]) < 0:
            return [key]
        data = key.encode()
        first_length, last_length = self.end_lengths[row]
        between = data[first_length:-last_length].decode()
        connectors = filter(None, between.split(self.delimiter) if self.delimiter else [between])
        return [data[:first_length].decode(), *connectors, data[-last_length:].decode()]

    def join_line(self, keys: list[str]) -> list[str]:
        """Return the keys of one line with the phrases joined."""
        connectors = self.connectors.index if self.connectors else None
        return self._joiner.join_line(keys, connectors, self.delimiter)

    def join(self, text: EncodedText, n_threads: int) -> EncodedText:
        """Return a text in which each phrase is one token. Of two that overlap, the left wins."""
        if text.keys.integer or not len(self):
            return text
        is_connector = self.connectors.find(text.keys.text, text.keys.offsets) >= 0
        hashed_text = hash_text(text, np.flatnonzero(is_connector), self.delimiter)
        n_threads = min(n_threads, 1 + len(text.ids) // CHUNK_TOKENS)
        n_words = len(text.keys)
        ids, count_changes, occurrences = self._join_ids(hashed_text, n_words, n_threads)
        if len(ids) == len(text.ids):
            return text

        phrase_counts = count_changes[:, n_words:]
        used = np.flatnonzero(phrase_counts.any(axis=0))
        thread = phrase_counts[:, used].argmax(axis=0)  # For each phrase, one that has met it.
        spellings = hashed_text.spell(occurrences[thread, used, 0], occurrences[thread, used, 1])
        vocabulary, new_ids = _vocabulary_with_phrases(
            text.vocabulary, count_changes.sum(axis=0), used, spellings, n_threads
        )
        chunks = [ids[start:stop] for start, stop in chunk_ranges(len(ids))]
        run_threads(
            lambda chunk: renumber(chunk, new_ids, keep_empty_lines=True), chunks, n_threads
        )
        return text._replace(ids=ids, vocabulary=vocabulary)

    def _join_ids(
        self, hashed_text: HashedText, n_words: int, n_threads: int
    ) -> tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.int64]]:
        """Return a text's ids with `n_words + row` for each phrase, and two arrays by thread.

        These are the `count_changes` and `occurrences` that `PhraseJoiner.join_ids` fills.
        """
        joiner = self._joiner
        n_ids = len(hashed_text.ids)
        count_changes = np.zeros((n_threads, n_words + len(self)), np.int64)
        occurrences = np.zeros((n_threads, len(self), 2), np.int64)

        def ranges() -> Iterator[tuple[int, int]]:
            start = 0
            while start < n_ids:
                stop = joiner.next_cut(hashed_text, min(start + CHUNK_TOKENS, n_ids))
                yield start, stop
                start = stop

        def join_range(thread: int, bounds: tuple[int, int]) -> NDArray[np.int32]:
            return joiner.join_ids(hashed_text, *bounds, count_changes[thread], occurrences[thread])

        with (
            SpillArray(np.int32, MAX_IDS_IN_MEMORY) as ids,
            map_threads(join_range, ranges(), range(n_threads)) as pieces,
        ):
            for piece in pieces:
                ids.append(piece)
            return ids.array(), count_changes, occurrences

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
        delimiter = state["delimiter"]
        if not isinstance(delimiter, str):
            raise ValueError("the phrases are damaged")
        end_lengths = check_stored_array(state["end_lengths"], np.int32, None, 2)
        if "text" in state:  # Files of format 1 spell the phrases and connectors out.
            offsets = check_stored_array(state["offsets"], np.int64, len(end_lengths) + 1)
            text = check_stored_array(state["text"], np.uint8, None)
            connectors = tuple(state["connectors"])
            hashed = PhraseSet.from_spellings(text, offsets, end_lengths, connectors, delimiter)
            return dataclasses.replace(hashed, spellings=(text, offsets))
        phrases = HashedKeys.from_state(state["phrases"])
        check_stored_array(phrases.hashes, np.int64, len(end_lengths))
        return PhraseSet(
            phrases=phrases,
            end_lengths=end_lengths,
            bloom_filter=check_stored_array(state["bloom_filter"], np.uint8, None),
            connectors=HashedKeys.from_state(state["connectors"]),
            delimiter=delimiter,
        )


def _vocabulary_with_phrases(
    words: Vocabulary,
    count_changes: NDArray[np.int64],
    used: NDArray[np.int64],
    spellings: tuple[NDArray[np.uint8], NDArray[np.int64]],
    n_threads: int,
) -> tuple[Vocabulary, NDArray[np.int32]]:
    """Return the vocabulary of a text after joining, and the row there of each word and phrase.

    `count_changes` has an entry for each word, and then for each phrase. `used` are the rows of the
    phrases that were joined, and `spellings` is their packed text. Equal spellings become one key.
    """
    n_words = len(words.keys)
    encoder = Encoder()
    phrase_ids = encoder.add(*spellings, count_changes[n_words + used])
    word_counts = words.counts + count_changes[:n_words]
    remaining = PackedCounts(words.keys.text, words.keys.offsets, word_counts)
    merged, word_ids = add_counts(encoder, remaining, n_threads)
    vocabulary, rows = sort_by_count(merged, integer=False)
    new_ids = np.zeros(len(count_changes), np.int32)
    new_ids[:n_words] = rows[word_ids]
    new_ids[n_words + used] = rows[phrase_ids]
    return vocabulary, new_ids
