"""A vocabulary that grows with each text."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys.salted_hash import salted_hashes
from fastvec.core.keys import Keys
from fastvec.core.state import State, checked_array
from fastvec.text.corpus.corpus import Corpus
from fastvec.text.hashed_keys import HashedKeys, derive_salt
from fastvec.text.tokenizer import Tokenizer


class Tally(NamedTuple):
    """Keys, and how often each has been seen."""

    keys: Keys
    counts: NDArray[np.int64]


class HashedTally(NamedTuple):
    """Salted hashes of keys, and how often each has been seen."""

    keys: HashedKeys
    counts: NDArray[np.int64]

    @classmethod
    def of(cls, keys: Keys, counts: NDArray[np.int64], first: int = 0) -> "HashedTally":
        """Hash the keys from row `first` on."""
        hashed = HashedKeys.of(derive_salt(keys.text, counts), keys.text, keys.offsets[first:])
        return cls(hashed, counts[first:].copy())

    def state(self) -> State:
        return self.keys.state() | {"counts": self.counts}

    @classmethod
    def from_state(cls, state: State | None) -> "HashedTally":
        if not state:  # The earliest files of format 1 have no such counts.
            return cls.of(Keys.of([]), np.zeros(0, np.int64))
        if "keys" in state:  # Later ones spell the keys out.
            keys = Keys.from_state(state["keys"])
            return cls.of(keys, checked_array(state["counts"], np.int64, len(keys)))
        hashed = HashedKeys.from_state(state)
        return cls(hashed, checked_array(state["counts"], np.int64, len(hashed)))


class Lexicon(NamedTuple):
    """The `words` that have vectors, and the keys that are `waiting` to become frequent.

    The user has removed the latter, so they are kept only as hashes. The text with which one of
    them joins the words gives its spelling.
    """

    words: Tally
    waiting: HashedTally

    @classmethod
    def of(cls, corpus: Corpus, n_words: int) -> "Lexicon":
        words = Tally(corpus.keys.take(np.arange(n_words)), corpus.counts[:n_words].copy())
        return cls(words, HashedTally.of(corpus.keys, corpus.counts, n_words))

    def grown(
        self, corpus: Corpus, min_count: int, max_vocab: int | None, rules: Tokenizer
    ) -> tuple["Lexicon", NDArray[np.int32]]:
        """Count a further text. Old words keep their rows, and new ones follow by falling count.

        Also return the row of each key of the corpus; those that still wait lie past the words.
        The stop words of the model's `rules` always wait, even if the corpus was made without them.
        """
        keys, n_old = corpus.keys, len(self.words.keys)
        if keys.integer != self.words.keys.integer:
            kind = "integers" if self.words.keys.integer else "strings"
            raise TypeError(f"the model's keys are {kind}, and those of the new text are not")
        places, hashes, counts = self._counted(corpus)

        claims = np.zeros(len(counts), np.int64)  # A word that this text lacks cannot be trained.
        may_join = ~rules.is_stop_word(keys.text, keys.offsets, keys.integer)
        claims[places] = counts[places] * may_join
        order = np.arange(len(counts))
        order[n_old:] = n_old + np.argsort(-claims[n_old:], kind="stable")
        n_words = n_old + int(np.count_nonzero(claims[n_old:] >= max(1, min_count)))
        n_words = max(n_old, min(n_words, max_vocab or n_words))
        new_places = np.empty(len(order), np.int32)
        new_places[order] = np.arange(len(order))
        rows = new_places[places]

        joining = np.flatnonzero((n_old <= rows) & (rows < n_words))
        new_keys = keys.take(joining[np.argsort(rows[joining])])
        words = Tally(self.words.keys.concatenate(new_keys), counts[order[:n_words]])
        waiting = HashedKeys(self.waiting.keys.salt, hashes[order[n_words:] - n_old])
        return Lexicon(words, HashedTally(waiting, counts[order[n_words:]])), rows

    def _counted(self, corpus: Corpus) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Line up the words, the waiting keys, and the keys of a corpus that are neither.

        Return the place of each key of the corpus, the hashes of all but the words, and the totals.
        """
        keys, waiting, n_old = corpus.keys, self.waiting.keys, len(self.words.keys)
        hashes = salted_hashes(waiting.salt, keys.text, keys.offsets)
        places, waiting_rows = self.words.keys.find(keys), waiting.index.find_hashes(hashes)
        is_waiting = (places < 0) & (waiting_rows >= 0)
        places[is_waiting] = n_old + waiting_rows[is_waiting]
        fresh = np.flatnonzero(places < 0)
        places[fresh] = n_old + len(waiting) + np.arange(len(fresh))
        counts = np.concatenate([self.words.counts, self.waiting.counts, np.zeros_like(fresh)])
        counts[places] += corpus.counts
        return places, np.concatenate([waiting.hashes, hashes[fresh]]), counts
