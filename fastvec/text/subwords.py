"""Vectors for words that were never seen, from their character n-grams."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastvec._native import keytable, ngrams
from fastvec.core.container import State, checked
from fastvec.core.pooling import mean_rows


@dataclass(frozen=True, eq=False)
class Subwords:
    """A row for each bucket of n-grams that have `shortest` to `longest` characters."""

    shortest: int
    longest: int
    matrix: NDArray[np.float32]

    def rows(self, text: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of all n-grams of packed words, and where each word's begin."""
        return ngrams.hash_ngrams(text, offsets, self.shortest, self.longest, len(self.matrix))

    def compose(self, words: list[str]) -> NDArray[np.float32]:
        """Return the mean of each word's n-grams, or zeros if it has none."""
        return mean_rows(self.matrix, *self.rows(*keytable.pack(words, False)))

    def state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State) -> "Subwords":
        matrix = checked(state["matrix"], np.float32, None, None)
        return cls(int(state["shortest"]), int(state["longest"]), matrix)
