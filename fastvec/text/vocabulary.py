"""`Vocabulary`: keys with their counts."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._old_pickles import moved_names
from fastvec.core.keys import Keys
from fastvec.core.state import State, check_stored_array

__getattr__ = moved_names(__name__)


class Vocabulary(NamedTuple):
    """Distinct keys, and how often each occurs: `counts[i]` belongs to `keys[i]`.

    The vocabulary of a text is sorted by falling count, and by key among equal counts. That of a
    model which has been trained further need not be.
    """

    keys: Keys
    counts: NDArray[np.int64]

    @property
    def n_tokens(self) -> int:
        """The sum of the counts."""
        return int(self.counts.sum())

    def first(self, n: int) -> "Vocabulary":
        """Return the first `n` entries, which hold neither the text nor the counts of the rest."""
        return Vocabulary(self.keys.first(n), self.counts[:n].copy())

    def check_not_empty(self) -> None:
        if not len(self.keys):
            raise ValueError("the corpus is empty: its source gave no tokens")

    def count_frequent(self, min_count: int, max_vocab: int | None) -> int:
        """Return how many keys occur at least `min_count` times, but at most `max_vocab`.

        The vocabulary must be sorted by falling count. It is an error if no key is left.
        """
        self.check_not_empty()
        if self.counts[0] < min_count:
            raise ValueError(
                f"min_count={min_count} removes every word: the commonest, {self.keys[0]!r}, has "
                f"a count of {self.counts[0]}; lower min_count or add text"
            )
        n_frequent = int(np.count_nonzero(self.counts >= min_count))
        return min(n_frequent, max_vocab or n_frequent)

    def prune(self, min_count: int, max_vocab: int | None) -> "Vocabulary":
        """Return the first entries, as many as `count_frequent` finds."""
        return self.first(self.count_frequent(min_count, max_vocab))

    def state(self) -> State:
        return {"keys": self.keys.state(), "counts": self.counts}

    @classmethod
    def from_state(cls, state: State) -> "Vocabulary":
        keys = Keys.from_state(state["keys"])
        return cls(keys, check_stored_array(state["counts"], np.int64, len(keys)))
