"""Chinese word segmentation by jieba, with a user dictionary as text or as salted hashes."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys import key_table
from fastvec._native.text.alphabet import fold_width
from fastvec.core.state import State, check_stored_array
from fastvec.core.validation import import_extra
from fastvec.text.hashed_keys import HashedKeys, derive_salt

PLACEHOLDER = " \0"  # a word that no text matches, since jieba never looks across a space
PROBE = "\0"  # a character that is no part of any word
PROBE_COUNT = 1 << 33
MAX_COUNT = 1 << 53

Entries = tuple[str, ...]
"""A user dictionary as it is given, in jieba's form: `word [count] [tag]`."""


@dataclass(frozen=True, repr=False)
class HashedDictionary:
    """A user dictionary as it is saved. Its words may have been removed from the vocabulary.

    Attributes:
        lengths: the distinct lengths of the words, in bytes.
        counts: for each word, its count in jieba's own dictionary, and then in the user's.
    """

    words: HashedKeys
    lengths: NDArray[np.int64] = field(compare=False)
    counts: NDArray[np.int64] = field(compare=False)

    def state(self) -> State:
        return self.words.state() | {"lengths": self.lengths, "counts": self.counts}

    @classmethod
    def from_state(cls, state: State) -> "HashedDictionary":
        words = HashedKeys.from_state(state)
        counts = check_stored_array(state["counts"], np.int64, len(words), 2)
        if (counts < 0).any() or counts.sum(dtype=float) > MAX_COUNT:
            raise ValueError("the user dictionary is damaged")
        return cls(words, check_stored_array(state["lengths"], np.int64, None), counts)


def hash_dictionary(dictionary: Entries | HashedDictionary) -> HashedDictionary | None:
    """Return a user dictionary in the form that is saved, or None if it is empty."""
    if isinstance(dictionary, HashedDictionary):
        return dictionary
    return _load_entries(dictionary)[1] if dictionary else None


@lru_cache(maxsize=4)
def load_segmenter(dictionary: Entries | HashedDictionary) -> Callable[[str], list[str]]:
    """Return jieba's `cut` function with a user dictionary. Pass it text after `fold_width`."""
    rjieba = import_extra("rjieba", "chinese")
    if isinstance(dictionary, HashedDictionary):
        return _HashedSegmenter(rjieba.Jieba(), dictionary).cut
    return _load_entries(dictionary)[0].cut if dictionary else rjieba.cut


@lru_cache(maxsize=4)
def _load_entries(entries: Entries) -> tuple[Any, HashedDictionary]:
    """Return a jieba that has these entries, and their hashes with the counts that it gave them."""
    # The instance is a new one, since the added words must reach no other corpus.
    jieba = import_extra("rjieba", "chinese").Jieba()
    fields = [fold_width(entry).split() for entry in filter(str.strip, entries)]
    counts = {word: [_built_in_count(jieba, word), 0] for word, *_ in fields}
    for word, *rest in fields:
        given = int(rest[0]) if rest and rest[0].isdecimal() else None
        counts[word][1] = jieba.add_word(word, given, None)
    text, offsets = key_table.pack(list(counts), False)
    table = np.array(list(counts.values()), np.int64).reshape(-1, 2)
    words = HashedKeys.of(derive_salt(text, offsets, table), text, offsets)
    return jieba, HashedDictionary(words, np.unique(np.diff(offsets)), table)


def _built_in_count(jieba: Any, word: str) -> int:
    """Return a word's count in jieba's dictionary, from what the total loses without it."""
    if not jieba.has_word(word):
        return 0
    total = _total_count(jieba)
    jieba.add_word(word, 0, None)
    count = total - _total_count(jieba)
    jieba.add_word(word, count, None)
    return count


def _total_count(jieba: Any) -> int:
    """Return the exact total of jieba's counts, which it reveals only through its suggestions.

    For four words of count `c` in a row it suggests `floor(c**4 / total**3) + 1`. With a `c` that
    is most of the total, that changes by 3 when the total changes by 1.
    """
    jieba.add_word(PROBE, PROBE_COUNT, None)
    suggested = jieba.suggest_freq(PROBE * 4)
    jieba.add_word(PROBE, 0, None)
    return round(PROBE_COUNT * (PROBE_COUNT / (suggested - 0.5)) ** (1 / 3)) - PROBE_COUNT


class _HashedSegmenter:
    """Adds each word of a hashed dictionary to jieba when a text first spells it out.

    A word that a text lacks affects it only through the total of all counts, by which jieba
    divides. A placeholder holds the counts of the words that are still to come. The total must be
    exact, since its rounding decides between segmentations of equal probability.
    """

    def __init__(self, jieba: Any, dictionary: HashedDictionary) -> None:
        self._jieba = jieba
        self._dictionary = dictionary
        self._is_missing = np.ones(len(dictionary.words), np.uint8)
        self._missing_total = int(np.diff(dictionary.counts).sum())
        self._update_placeholder()
        # Many threads may cut at once, but words can be added only while none does.
        self._entry_lock = threading.Lock()
        self._cut_finished = threading.Condition()
        self._n_cutting = 0

    def cut(self, text: str) -> list[str]:
        """Add the dictionary's words that occur in a text to jieba, and then segment the text."""
        index = self._dictionary.words.index
        lengths = self._dictionary.lengths
        new_words = index.find_substrings(text.encode(), lengths, self._is_missing)
        with self._entry_lock, self._cut_finished:
            if new_words:
                self._cut_finished.wait_for(lambda: self._n_cutting == 0)
                self._add_words(new_words)
            self._n_cutting += 1
        try:
            return self._jieba.cut(text)
        finally:
            with self._cut_finished:
                self._n_cutting -= 1
                self._cut_finished.notify()

    def _add_words(self, words: dict[int, str]) -> None:
        """Give jieba the words of these rows of the dictionary, with their counts."""
        for row, word in words.items():
            if self._is_missing[row]:  # Another thread may have added it meanwhile.
                old_count, count = self._dictionary.counts[row].tolist()
                self._jieba.add_word(word, count, None)
                self._is_missing[row] = False
                self._missing_total -= count - old_count
        self._update_placeholder()

    def _update_placeholder(self) -> None:
        """Give the placeholder the total count of the words that jieba still lacks."""
        # Entries can also lower counts. jieba's total is unsigned, and wraps around at 2**64.
        self._jieba.add_word(PLACEHOLDER, self._missing_total % 2**64, None)
