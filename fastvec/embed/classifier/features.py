"""Which input rows of a classifier a text has."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Keys
from fastvec.text.tokenizer import Tokenizer

END_TOKEN = "</s>"
LABEL_PREFIX = "__label__"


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
