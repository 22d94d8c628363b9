"""The vocabulary of a model that is trained on one text after another."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys.salted_hash import salted_hashes
from fastvec.core.keys import Keys
from fastvec.core.state import State, check_stored_array
from fastvec.text.hashed_keys import HashedKeys, derive_salt
from fastvec.text.tokenizer import Tokenizer
from fastvec.text.vocabulary import Vocabulary


class HashedCounts(NamedTuple):
    """Salted hashes of keys, and how often each key has been seen."""

    keys: HashedKeys
    counts: NDArray[np.int64]

    @classmethod
    def from_vocabulary(cls, vocabulary: Vocabulary, first: int = 0) -> "HashedCounts":
        """Hash a vocabulary's keys from row `first` on, with a salt derived from all of it."""
        keys, counts = vocabulary
        hashed = HashedKeys.of(derive_salt(keys.text, counts), keys.text, keys.offsets[first:])
        return cls(hashed, counts[first:].copy())

    def state(self) -> State:
        """Return what a file holds of these counts."""
        return self.keys.state() | {"counts": self.counts}

    @classmethod
    def from_state(cls, state: State | None) -> "HashedCounts":
        """Read the counts from a file of any format."""
        if not state:  # The earliest files of format 1 have no such counts.
            return cls.from_vocabulary(Vocabulary(Keys.of([]), np.zeros(0, np.int64)))
        if "keys" in state:  # Later files of format 1 spell the keys out.
            return cls.from_vocabulary(Vocabulary.from_state(state))
        hashed = HashedKeys.from_state(state)
        return cls(hashed, check_stored_array(state["counts"], np.int64, len(hashed)))


class GrowingVocabulary(NamedTuple):
    """The `words` that have vectors, and the rare keys that are `waiting` to reach `min_count`.

    The user has removed the waiting keys, so they are kept only as hashes. When one joins the
    words, its spelling comes from the text that is being added.
    """

    words: Vocabulary
    waiting: HashedCounts

    @classmethod
    def from_text(cls, text: Vocabulary, n_words: int) -> "GrowingVocabulary":
        """Make words of the `n_words` commonest keys of a first text, and let the others wait."""
        return cls(text.first(n_words), HashedCounts.from_vocabulary(text, first=n_words))

    def add_text(
        self, text: Vocabulary, tokenizer: Tokenizer, *, min_count: int, max_vocab: int | None
    ) -> tuple["GrowingVocabulary", NDArray[np.int32]]:
        """Return the vocabulary with a further text's counts, and the row of each of its keys.

        Old words keep their rows, and new ones follow by falling count. The rows of keys that still
        wait lie past the words. The stop words of the model's `tokenizer` always wait, even if the
        text was read without stop words.
        """
        keys = text.keys
        n_old = len(self.words.keys)
        if keys.integer != self.words.keys.integer:
            kind = "integers" if self.words.keys.integer else "strings"
            raise TypeError(f"the model's keys are {kind}, and those of the new text are not")
        entries, hashes, counts = self._merge_counts(text)

        # A key can join only if this text has it, for otherwise it could not be trained.
        joining_counts = np.zeros(len(counts), np.int64)
        may_join = ~tokenizer.is_stop_word(keys.text, keys.offsets, keys.integer)
        joining_counts[entries] = counts[entries] * may_join
        n_words = n_old + int(np.count_nonzero(joining_counts[n_old:] >= max(1, min_count)))
        n_words = max(n_old, min(n_words, max_vocab or n_words))

        entry_of_row = np.arange(len(counts))
        entry_of_row[n_old:] = n_old + np.argsort(-joining_counts[n_old:], kind="stable")
        row_of_entry = np.empty(len(counts), np.int32)
        row_of_entry[entry_of_row] = np.arange(len(counts))
        rows = row_of_entry[entries]

        joining = np.flatnonzero((n_old <= rows) & (rows < n_words))
        new_keys = keys.take(joining[np.argsort(rows[joining])])
        words = Vocabulary(self.words.keys.concatenate(new_keys), counts[entry_of_row[:n_words]])
        still_waiting = entry_of_row[n_words:]
        waiting_keys = HashedKeys(self.waiting.keys.salt, hashes[still_waiting - n_old])
        return GrowingVocabulary(words, HashedCounts(waiting_keys, counts[still_waiting])), rows

    def _merge_counts(self, text: Vocabulary) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Add a text's counts to a list of entries: the words, the waiting keys, then unseen keys.

        Return the entry of each key of the text, the hash of each entry past the words, and the
        total count of every entry.
        """
        waiting = self.waiting.keys
        n_old = len(self.words.keys)
        text_hashes = salted_hashes(waiting.salt, text.keys.text, text.keys.offsets)
        entries = self.words.keys.find(text.keys)
        waiting_rows = waiting.index.find_hashes(text_hashes)
        is_waiting = (entries < 0) & (waiting_rows >= 0)
        entries[is_waiting] = n_old + waiting_rows[is_waiting]
        unseen = np.flatnonzero(entries < 0)
        entries[unseen] = n_old + len(waiting) + np.arange(len(unseen))
        counts = np.concatenate([self.words.counts, self.waiting.counts, np.zeros_like(unseen)])
        counts[entries] += text.counts
        return entries, np.concatenate([waiting.hashes, text_hashes[unseen]]), counts
