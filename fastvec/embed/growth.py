"""A vocabulary that grows with each text."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.container import State, checked
from fastvec.core.keys import Keys
from fastvec.text.corpus import Corpus


class Tally(NamedTuple):
    """Keys, and how often each has been seen."""

    keys: Keys
    counts: NDArray[np.int64]

    def take(self, rows: np.ndarray) -> "Tally":
        return Tally(self.keys.take(rows), self.counts[rows])

    def followed_by(self, other: "Tally") -> "Tally":
        return Tally(self.keys.followed_by(other.keys), np.concatenate([self.counts, other.counts]))

    def state(self) -> State:
        return {"keys": self.keys.state(), "counts": self.counts}

    @classmethod
    def from_state(cls, state: State) -> "Tally":
        keys = Keys.from_state(state["keys"])
        keys.check()
        return cls(keys, checked(state["counts"], np.int64, len(keys)))


class Lexicon(NamedTuple):
    """The `words` that have vectors, and the keys that are `waiting` to become frequent."""

    words: Tally
    waiting: Tally

    @classmethod
    def of(cls, corpus: Corpus, n_words: int) -> "Lexicon":
        seen = Tally(corpus.keys, corpus.counts)
        return cls(seen.take(np.arange(n_words)), seen.take(np.arange(n_words, len(seen.keys))))

    def grown(
        self, corpus: Corpus, min_count: int, max_vocab: int | None
    ) -> tuple["Lexicon", NDArray[np.int32]]:
        """Count a further text. Old words keep their rows, and new ones follow by falling count.

        Also return the row of each key of the corpus; those that still wait lie past the words.
        """
        if corpus.keys.integer != self.words.keys.integer:
            kind = "integers" if self.words.keys.integer else "strings"
            raise TypeError(f"the model's keys are {kind}, and those of the new text are not")
        seen, n_old = self.words.followed_by(self.waiting), len(self.words.keys)
        places = seen.keys.find(corpus.keys)
        fresh = np.flatnonzero(places < 0)
        places[fresh] = len(seen.keys) + np.arange(len(fresh))
        seen = seen.followed_by(Tally(corpus.keys.take(fresh), np.zeros(len(fresh), np.int64)))
        seen.counts[places] += corpus.counts

        order = np.arange(len(seen.keys))
        claims = np.zeros(len(order), np.int64)  # a word that this text lacks could not be trained
        claims[places] = seen.counts[places]
        order[n_old:] = n_old + np.argsort(-claims[n_old:], kind="stable")
        n_words = n_old + int(np.count_nonzero(claims[n_old:] >= max(1, min_count)))
        n_words = max(n_old, min(n_words, max_vocab or n_words))
        rows = np.empty(len(order), np.int32)
        rows[order] = np.arange(len(order))
        return Lexicon(seen.take(order[:n_words]), seen.take(order[n_words:])), rows[places]
