"""Which input rows of a classifier a text has."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Keys
from fastvec.core.state import State, check_stored_array
from fastvec.core.validation import check_integer
from fastvec.text.tokenizer import Tokenizer

END_TOKEN = "</s>"
LABEL_PREFIX = "__label__"
MAX_NGRAM = 100  # words, or characters
MAX_INT32 = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Features:
    """A text's features are its known words, the end token, its word n-grams and its subwords.

    The end token follows the last word, is part of word n-grams, and has no subwords. Unknown words
    have no row of their own, but they take part in word n-grams and have subwords.

    Attributes:
        tokenizer: how a text becomes words. None is fastText's rule on raw bytes: words end at a
            space, tab, CR, LF, VT, FF or NUL, and are not normalised. Under that rule an unknown
            word that starts with `__label__` is skipped, and the word `</s>` ends the text.
        words: word `i` has row `i`. The end token is one of them.
        word_counts: how often each word occurred in training.
        word_ngrams: the most words in a hashed n-gram. 1 means that there are none.
        subwords: the least and the most characters in a hashed character n-gram, or None.
        n_buckets: the number of buckets that both kinds of n-gram are hashed into.
        buckets: the buckets that have a row, in rising order; `buckets[i]` has the row
            `len(words) + i`. None means that every bucket has one.
        is_pruned: whether a bucket without a row is skipped, as in a pruned `.ftz` file. If not, it
            stands for a row of zeros, which counts in the mean.
    """

    tokenizer: Tokenizer | None
    words: Keys
    word_counts: NDArray[np.int64]
    word_ngrams: int = 1
    subwords: tuple[int, int] | None = None
    n_buckets: int = 0
    buckets: NDArray[np.int32] | None = None
    is_pruned: bool = False

    @property
    def n_rows(self) -> int:
        """The number of input rows."""
        return len(self.words) + (self.n_buckets if self.buckets is None else len(self.buckets))

    def check(self) -> None:
        """Raise unless the fields, which come from a file, fit together.

        The kernel checks the order of `buckets`, so that opening a file need not read them.
        """
        has_ngrams = self.word_ngrams > 1 or self.subwords is not None
        check_integer("the number of words in an n-gram", self.word_ngrams, 1, MAX_NGRAM)
        check_integer("the number of buckets", self.n_buckets, int(has_ngrams), MAX_INT32)
        for length in self.subwords or ():
            check_integer("the number of characters in a subword", length, 1, MAX_NGRAM)
        check_stored_array(self.word_counts, np.int64, len(self.words))
        if self.buckets is not None:
            check_stored_array(self.buckets, np.int32, None)
        if self.words.integer:
            raise ValueError("the words of a classifier cannot be integers")

    def take(self, rows: NDArray[np.int64], is_pruned: bool) -> Features:
        """Return the features that have these rows, which rise. They hold no other word's text."""
        words, places = np.split(rows, [np.searchsorted(rows, len(self.words))])
        places = places - len(self.words)
        return replace(
            self,
            words=self.words.take(words),
            word_counts=self.word_counts[words],
            buckets=places.astype(np.int32) if self.buckets is None else self.buckets[places],
            is_pruned=is_pruned,
        )

    def state(self, compact: bool = False) -> State:
        """Return what a file holds. A `compact` one builds its table of words when it is opened."""
        words = self.words.state()
        counts: np.ndarray = self.word_counts
        if compact:
            words = {"text": self.words.text, "lengths": narrow(np.diff(self.words.offsets))}
            counts = narrow(counts)
        subwords = None
        if self.subwords is not None:
            subwords = {"shortest": self.subwords[0], "longest": self.subwords[1]}
        return {
            "tokenizer": None if self.tokenizer is None else self.tokenizer.state(),
            "words": words,
            "word_counts": counts,
            "word_ngrams": self.word_ngrams,
            "subwords": subwords,
            "n_buckets": self.n_buckets,
            "buckets": self.buckets,
            "is_pruned": self.is_pruned,
        }

    @classmethod
    def from_state(cls, state: State) -> Features:
        tokenizer = state["tokenizer"]
        subwords = state["subwords"]
        features = cls(
            tokenizer=None if tokenizer is None else Tokenizer.from_state(tokenizer),
            words=_words_from_state(state["words"]),
            word_counts=_widen(state["word_counts"]),
            word_ngrams=state["word_ngrams"],
            subwords=None if subwords is None else (subwords["shortest"], subwords["longest"]),
            n_buckets=state["n_buckets"],
            buckets=state["buckets"],
            is_pruned=state["is_pruned"],
        )
        features.check()
        return features


def narrow(counts: NDArray[np.int64]) -> np.ndarray:
    """Return counts in the smallest type of integer that they fit and a `.fv` file has."""
    largest = counts.max(initial=0)
    return counts.astype(np.uint8 if largest < 256 else np.int32 if largest < 2**31 else np.int64)


def _widen(stored: np.ndarray) -> NDArray[np.int64]:
    """Undo `narrow` on an array from a file. Any other array is left to fail its check."""
    return stored.astype(np.int64) if stored.dtype in (np.uint8, np.int32) else stored


def _words_from_state(state: State) -> Keys:
    if "slots" in state:
        return Keys.from_state(state)
    lengths = check_stored_array(_widen(state["lengths"]), np.int64, None)
    return Keys(check_stored_array(state["text"], np.uint8, None), np.append([0], lengths.cumsum()))
