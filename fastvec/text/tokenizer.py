"""How text becomes words."""

import copy
import os
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import filterfalse
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native.text.alphabet import Alphabet, Kind, fold_width
from fastvec.core.keys import SETS, Key, as_list, is_key
from fastvec.core.state import State
from fastvec.core.validation import check_choice
from fastvec.io.files import PathLike, open_single
from fastvec.text.hashed_keys import SALT_BYTES, HashedKeys
from fastvec.text.phrases.phrase_set import PhraseSet
from fastvec.text.segmenter import Entries, HashedDictionary, hashed_dictionary, segmenter
from fastvec.text.stop_words import SPELLINGS, StopWords

SplitFunction = Callable[[str], Iterable[Key]]
WordList = Iterable[Key] | PathLike | None

BUILT_IN = ["whitespace", "words", "chinese"]
DEBRIS = "\ufeff\0"  # byte-order marks, also inside joined files, and fixed-width padding


def _whitespace_kind(character: str) -> Kind:
    return Kind.SPACE if character.isspace() or character in DEBRIS else Kind.LETTER


def _words_kind(character: str) -> Kind:
    if character.isalnum():
        return Kind.LETTER
    if character in "'’_\u00ad\u200c\u200d":  # apostrophes, soft hyphen, zero-width joiners
        return Kind.JOINER
    return Kind.MARK if unicodedata.category(character).startswith("M") else Kind.SPACE


@cache
def _alphabet(name: str) -> Alphabet:
    return Alphabet({"whitespace": _whitespace_kind, "words": _words_kind}[name])


def stands_alone(character: str) -> bool:
    """Say whether NFC surely never merges this character into an earlier one, or moves it."""
    is_jamo = "\u1100" <= character <= "\u11ff"
    category = unicodedata.category(character)
    return character <= "\uffff" and not is_jamo and category not in ("Mn", "Mc", "Me", "Cs")


@cache
def _settled(split: str | None, lowercase: bool) -> Alphabet:
    spell = Tokenizer(split, lowercase).spell
    return Alphabet(lambda c: Kind.LETTER if stands_alone(c) and spell(c) == c else Kind.SPACE)


def read_word_list(name: str, words: WordList) -> tuple[Any, ...]:
    """Return the given words, or the lines of the given file."""
    if hasattr(words, "columns"):
        raise TypeError(f"{name} must be a list of words; got a table, so pick its column")
    if words is None or (isinstance(words, Iterable) and not isinstance(words, str)):
        return tuple(() if words is None else as_list(words) if isinstance(words, SETS) else words)
    try:
        with open_single(words) as (_, file):
            lines = file.read().decode("utf-8-sig").splitlines()
    except (FileNotFoundError, UnicodeDecodeError) as error:
        raise ValueError(
            f"{name} must be a list of words or a UTF-8 file of them: {error}"
        ) from None
    return tuple(filter(None, map(str.strip, lines)))


def _by_value(function: SplitFunction) -> Any:
    """Return what pickles as a function's own code, or else None: an unknown tokenizer."""
    import pickle

    from joblib import wrap_non_picklable_objects

    wrapped = wrap_non_picklable_objects(function, keep_wrapper=False)
    try:
        pickle.dumps(wrapped)
    except (pickle.PicklingError, AttributeError, TypeError):  # it holds a lock or a native object
        return None
    return wrapped


def hash_stop_words(words: tuple[Key, ...], salt: bytes) -> StopWords | None:
    """Return the hashes of stop words in every spelling, or None if there are none."""
    if not words:
        return None
    strings = [word for word in words if isinstance(word, str)]
    with_folded = [*{*strings, *map(fold_width, strings)}]  # The Chinese segmenter folds its text.
    keys = {}
    for split, lowercase in SPELLINGS:
        normalize = Tokenizer(split, lowercase).normalize
        keys[split, lowercase] = [*map(normalize, with_folded if split == "chinese" else strings)]
    return StopWords.of(salt, words, keys)


@dataclass(frozen=True)
class Tokenizer:
    """A way to split text, the spelling rules for each token, and the phrases to join then.

    It is saved and pickled with every set of vectors, so it writes no word as readable text.
    """

    split: str | SplitFunction | None = "whitespace"  # None if it is unknown
    lowercase: bool = False
    stop_words: StopWords | None = None
    user_dictionary: Entries | HashedDictionary = ()
    phrases: tuple[PhraseSet, ...] = ()  # one for each pass
    nfc: bool = True  # False only to look up another program's keys, and so never saved

    def __post_init__(self) -> None:
        if isinstance(self.stop_words, tuple):  # Pickles from the time of format 1 have the words.
            hashed = hash_stop_words(self.stop_words, os.urandom(SALT_BYTES))
            object.__setattr__(self, "stop_words", hashed)

    @classmethod
    def of(
        cls,
        split: str | SplitFunction | None,
        lowercase: bool = False,
        stop_words: WordList = None,
        user_dictionary: WordList = None,
    ) -> "Tokenizer":
        """Check a caller's options, and read the files that they name."""
        if split is not None and not callable(split):
            check_choice("tokenizer", split, BUILT_IN)
        if user_dictionary is not None and split != "chinese":
            raise ValueError('user_dictionary needs tokenizer="chinese"')
        lists = (
            read_word_list("stop_words", stop_words),
            read_word_list("user_dictionary", user_dictionary),
        )
        if not (all(map(is_key, lists[0])) and all(isinstance(word, str) for word in lists[1])):
            raise TypeError(f"stop_words and user_dictionary must list words; got {lists!r:.100}")
        return cls(
            split, bool(lowercase), hash_stop_words(lists[0], os.urandom(SALT_BYTES)), lists[1]
        )

    def or_whitespace(self) -> "Tokenizer":
        """Return these rules, with white space in place of an unknown way to split."""
        return self if self.split else self.with_overrides("whitespace")

    def with_overrides(
        self, split: str | SplitFunction | None, lowercase: bool | None = None
    ) -> "Tokenizer":
        """Return these rules with what a caller gives in their place. None changes nothing."""
        if split is None and lowercase is None:
            return self
        # Making rules takes longer than a short text does, so those of plain names are kept.
        kept = self._variants if split is None or type(split) is str else {}
        key = split if type(split) is str else None, lowercase
        if key not in kept:
            kept[key] = replace(
                self,
                split=self.split if split is None else Tokenizer.of(split).split,
                lowercase=self.lowercase if lowercase is None else bool(lowercase),
            )
        return kept[key]

    @cached_property
    def _variants(self) -> dict[tuple[str | None, bool | None], "Tokenizer"]:
        return {}

    @cached_property
    def alphabet(self) -> Alphabet | None:
        """What the native splitter needs, or None if Python code must do the splitting."""
        return _alphabet(self.split) if self.split in ("whitespace", "words") else None

    @cached_property
    def settled(self) -> Alphabet:
        """`spell` leaves a token of these letters as it is, so that few need to go through it."""
        return _settled(self.split if isinstance(self.split, str) else None, self.lowercase)

    @cached_property
    def stop_keys(self) -> HashedKeys:
        """The stop words as these rules spell them."""
        if not self.stop_words:
            return HashedKeys(bytes(SALT_BYTES), np.zeros(0, np.int64))
        return self.stop_words.strings(self.split, self.lowercase)

    def is_stop_word(
        self, text: NDArray[np.uint8], offsets: NDArray[np.int64], integer: bool
    ) -> NDArray[np.bool_]:
        """Mark the stop words among packed keys."""
        keys = self.stop_words.integers() if integer and self.stop_words else self.stop_keys
        return keys.find(text, offsets) >= 0

    def keys_of(self, line: str | Iterable[str]) -> list[str]:
        """Return the keys of one text or list of strings. `encode` gives the same for many."""
        tokens = self.split_line(line) if isinstance(line, str) else line
        keys = self.settled.mended(tokens, self.spell)
        if self.stop_words:
            keys = list(filterfalse(self.stop_keys.index.__contains__, keys))
        for phrases in self.phrases:
            keys = phrases.join_line(keys)
        return keys

    def split_line(self, line: str) -> Iterable[Key]:
        if self.alphabet:
            return self.alphabet.tokens(line)
        tokens = self._splitter(self._composed(line.removeprefix("\ufeff")))
        if isinstance(tokens, str) or not isinstance(tokens, Iterable):
            raise TypeError(f"a tokenizer must return a list of tokens; got {tokens!r:.60}")
        return as_list(tokens) if isinstance(tokens, SETS) else tokens

    def segmented(self, lines: list[str]) -> str:
        """Return Chinese lines as one text with spaces between the words.

        One call serves them all, since the segmenter lets other threads run while it works.
        """
        text = "\n".join([self._composed(line).replace("\n", " ") for line in lines])
        return " ".join(self._splitter(text + "\n"))  # type: ignore[arg-type]

    def spell(self, token: str) -> str:
        """Return the key that a token is stored under, or nothing if it is no word."""
        key = self.normalize(token)
        return "" if self.split == "chinese" and not any(map(str.isalnum, key)) else key

    def normalize(self, token: str) -> str:
        """Apply the rules of case and Unicode form."""
        token = token.lower() if self.lowercase else token
        if token.isascii():
            return token
        if self.split == "words":
            token = token.replace("’", "'").replace("\u00ad", "")
        return self._composed(token)

    def _composed(self, text: str) -> str:
        return unicodedata.normalize("NFC", text) if self.nfc else text

    @cached_property
    def _splitter(self) -> SplitFunction:
        if callable(self.split):
            return self.split
        if self.split is None:
            raise ValueError(
                "the tokenizer is unknown, as it is for vectors from token lists, from another "
                'program, or saved with a function; pass tokenizer= ("whitespace", "words", '
                '"chinese" or a function), or lists of tokens'
            )
        return segmenter(self.user_dictionary)

    def __reduce__(self) -> tuple[Any, ...]:
        import pickle

        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        try:
            pickle.dumps(self.split)
        except (pickle.PicklingError, AttributeError, TypeError):  # a lambda, say
            fields["split"] = _by_value(fields["split"])
        fields["user_dictionary"] = hashed_dictionary(self.user_dictionary) or ()
        return Tokenizer, tuple(fields.values())

    def __deepcopy__(self, memo: dict[int, Any]) -> "Tokenizer":
        """Copy the hashes, which may lie in a file, and share the function."""
        names = "stop_words", "user_dictionary", "phrases"
        return replace(self, **{name: copy.deepcopy(getattr(self, name), memo) for name in names})

    def arrays(self) -> list[np.ndarray]:
        """Return an array of each part that may lie in a mapped file."""
        arrays: list[np.ndarray] = [phrases.end_lengths for phrases in self.phrases]
        if self.stop_words:
            arrays.append(self.stop_words.spellings)
        if isinstance(self.user_dictionary, HashedDictionary):
            arrays.append(self.user_dictionary.counts)
        return arrays

    def state(self) -> State:
        """Return what a file can hold. A function is code, so it is never saved."""
        dictionary = hashed_dictionary(self.user_dictionary)
        return {
            "split": None if callable(self.split) else self.split,
            "lowercase": self.lowercase,
            "stop_words": self.stop_words.state() if self.stop_words else [],
            "user_dictionary": dictionary.state() if dictionary else [],
            "phrases": {str(i): phrases.state() for i, phrases in enumerate(self.phrases)},
        }

    @staticmethod
    def from_state(state: State) -> "Tokenizer":
        # Files of format 1 have lists of words in place of both kinds of hashes.
        stop_words, dictionary = state["stop_words"], state["user_dictionary"]
        plain = Tokenizer.of(
            state["split"],
            state["lowercase"],
            None if isinstance(stop_words, dict) else list(stop_words),
            None if isinstance(dictionary, dict) else list(dictionary) or None,
        )
        passes = state.get("phrases", {})
        parts: State = {
            "phrases": tuple(PhraseSet.from_state(passes[str(i)]) for i in range(len(passes)))
        }
        if isinstance(stop_words, dict):
            parts["stop_words"] = StopWords.from_state(stop_words)
        if isinstance(dictionary, dict):
            parts["user_dictionary"] = HashedDictionary.from_state(dictionary)
        return replace(plain, **parts)


DEFAULT_TOKENIZER = Tokenizer()
UNKNOWN_TOKENIZER = Tokenizer(None)
