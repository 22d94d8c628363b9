"""Stop words as salted hashes, so that a model drops them without holding their text."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fastvec._native.keys import key_table
from fastvec._native.keys.salted_hash import salted_hashes
from fastvec.core.keys import Key
from fastvec.core.patterns import parse_int64
from fastvec.core.state import State, check_stored_array
from fastvec.text.hashed_keys import HashedKeys

Spelling = tuple[str, bool]
"""A splitter's `spelling` and the `lowercase` option, on which the key of a word depends."""

# Files number the spellings in this order, with integer tokens after them.
SPELLINGS: list[Spelling] = [
    (name, lowercase) for name in ("plain", "words", "chinese") for lowercase in (False, True)
]
INTEGER_BIT = len(SPELLINGS)


@dataclass(frozen=True, repr=False)
class StopWords:
    """The keys of the stop words in every spelling, since `embed` can override the tokenizer.

    Attributes:
        spellings: for each key, a bit for each spelling in which it is a stop word.
    """

    keys: HashedKeys
    spellings: NDArray[np.uint8] = field(compare=False)

    @classmethod
    def from_words(
        cls, salt: bytes, words: Iterable[Key], keys: Mapping[Spelling, list[str]]
    ) -> "StopWords":
        """Hash `keys`, the forms of `words` in each spelling, and the words that are integers."""
        packed = [key_table.pack(keys[spelling], False) for spelling in SPELLINGS]
        packed.append(key_table.pack(_integer_words(words), True))
        groups = [salted_hashes(salt, *group) for group in packed]
        hashes = np.unique(np.concatenate(groups))
        spellings = np.zeros(len(hashes), np.uint8)
        for bit, group in enumerate(groups):
            spellings[np.searchsorted(hashes, group)] |= 1 << bit
        return cls(HashedKeys(salt, hashes), spellings)

    def string_keys(self, spelling: str, lowercase: bool) -> HashedKeys:
        """Return the stop words as a tokenizer with these options spells them."""
        return self._with_bit(SPELLINGS.index((spelling, lowercase)))

    def integer_keys(self) -> HashedKeys:
        """Return the stop words of integer tokens."""
        return self._with_bit(INTEGER_BIT)

    def _with_bit(self, bit: int) -> HashedKeys:
        """Return the keys that are stop words in the spelling that has this number."""
        return HashedKeys(self.keys.salt, self.keys.hashes[self.spellings & (1 << bit) != 0])

    def state(self) -> State:
        return self.keys.state() | {"spellings": self.spellings}

    @classmethod
    def from_state(cls, state: State) -> "StopWords":
        keys = HashedKeys.from_state(state)
        return cls(keys, check_stored_array(state["spellings"], np.uint8, len(keys)))


def english_stop_words() -> frozenset[str]:
    """Return the words that `stop_words="english"` names, which are scikit-learn's."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return ENGLISH_STOP_WORDS


def _integer_words(words: Iterable[Key]) -> list[int]:
    """Return the words that are 64-bit integers, or digits that spell one, as a file gives them."""
    return [number for number in map(parse_int64, map(str, words)) if number is not None]
