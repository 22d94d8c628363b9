"""`Tokenizer`: all the rules by which text becomes keys."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterable
from dataclasses import InitVar, dataclass, field, fields, replace
from functools import cache, cached_property
from itertools import filterfalse
from typing import TYPE_CHECKING, TypeGuard

import numpy as np
from numpy.typing import NDArray

from fastvec._native.text.alphabet import Alphabet, Kind
from fastvec._native.text.encoder import Encoder
from fastvec.core.keys import Key, Keys, as_list, is_key
from fastvec.core.state import State
from fastvec.core.unicode import normalize
from fastvec.io.files import open_single
from fastvec.io.paths import PathLike
from fastvec.text.spelling import FIRST_RULES, LATEST_RULES, lower, stored_rules_version
from fastvec.text.splitters import (
    ChineseSplitter,
    SplitFunction,
    Splitter,
    UnknownSplitter,
    WhitespaceSplitter,
    WordSplitter,
    make_splitter,
    splitter_from_state,
)

if TYPE_CHECKING:
    from fastvec.text.hashed_keys import HashedKeys
    from fastvec.text.phrases.phrase_set import PhraseSet
    from fastvec.text.segmenter import Entries, HashedDictionary
    from fastvec.text.stop_words import StopWords
    from fastvec.text.subword.splitter import SubwordSplitter

WordList = Iterable[Key] | PathLike | None

SUBWORD = "subword"  # the name of `SubwordSplitter`, which only static sentence models import
SPLITTER_OF_SPELLING = {
    splitter.spelling: splitter
    for splitter in (WhitespaceSplitter(), WordSplitter(), ChineseSplitter())
}


@dataclass(frozen=True)
class Tokenizer:
    """Splits a line, spells each token, drops the stop words, and joins the phrases.

    It is saved and pickled with every set of vectors, so it writes no word as readable text.

    Attributes:
        phrases: the phrases of each pass, in the order in which they are joined.
        nfc: whether tokens are normalised to NFC. It is False only to look up another program's
            keys, and so is never saved.
        rules_version: which version of the rules in `spelling.py` applies. Comparisons, which ask
            whether the options are the defaults, ignore it.
    """

    splitter: Splitter
    lowercase: bool = False
    stop_words: StopWords | None = None
    old_user_dictionary: InitVar[Entries | HashedDictionary] = ()
    phrases: tuple[PhraseSet, ...] = ()
    nfc: bool = True
    rules_version: int = field(default=LATEST_RULES, compare=False)

    def __post_init__(self, old_user_dictionary: Entries | HashedDictionary) -> None:
        """Convert the arguments of older pickles, which hold options in place of objects."""
        if not isinstance(option := self.splitter, Splitter):
            dictionary = old_user_dictionary if option == ChineseSplitter.name else None
            splitter = UnknownSplitter() if option is None else make_splitter(option, dictionary)
            object.__setattr__(self, "splitter", splitter)
            object.__setattr__(self, "rules_version", FIRST_RULES)
        if self.rules_version == FIRST_RULES:
            object.__setattr__(self, "splitter", self.splitter.under_first_rules())
        if isinstance(self.stop_words, tuple):
            hashed = hash_stop_words(self.stop_words, rules_version=self.rules_version)
            object.__setattr__(self, "stop_words", hashed)

    @classmethod
    def from_options(
        cls,
        tokenizer: str | SplitFunction,
        lowercase: bool = False,
        stop_words: WordList = None,
        user_dictionary: WordList = None,
    ) -> Tokenizer:
        """Check a user's options, and read the files that they name."""
        words = read_word_list("stop_words", stop_words)
        listed = read_word_list("user_dictionary", user_dictionary)
        entries = tuple(entry for entry in listed if isinstance(entry, str))
        if not all(map(is_key, words)) or len(entries) < len(listed):
            raise TypeError(
                f"stop_words and user_dictionary must list words; got {(words, listed)!r:.100}"
            )
        splitter = make_splitter(tokenizer, None if user_dictionary is None else entries)
        return cls(splitter, bool(lowercase), hash_stop_words(words))

    def or_whitespace(self) -> Tokenizer:
        """Return this tokenizer, with white space in place of an unknown way to split."""
        return self if self.splitter.is_known else self.with_overrides(WhitespaceSplitter.name)

    def for_keys(self, keys: Keys) -> Tokenizer:
        """Return the tokenizer of vectors whose keys have been cut down or added to."""
        splitter = self.splitter.for_keys(keys)
        return self if splitter is self.splitter else replace(self, splitter=splitter)

    def with_overrides(
        self, tokenizer: str | SplitFunction | None, lowercase: bool | None = None
    ) -> Tokenizer:
        """Return this tokenizer with a user's options in place of its own. None changes nothing.

        Making a tokenizer takes longer than embedding a short text, so the results are cached,
        except for functions.
        """
        if tokenizer is None and lowercase is None:
            return self
        if not (tokenizer is None or isinstance(tokenizer, str)):
            return self._apply_overrides(tokenizer, lowercase)
        if (tokenizer, lowercase) not in self._variants:
            self._variants[tokenizer, lowercase] = self._apply_overrides(tokenizer, lowercase)
        return self._variants[tokenizer, lowercase]

    def _apply_overrides(
        self, tokenizer: str | SplitFunction | None, lowercase: bool | None
    ) -> Tokenizer:
        """Do the work of `with_overrides`. Naming the splitter in use keeps its dictionary."""
        splitter = self.splitter
        if tokenizer is not None and tokenizer != splitter.name:
            splitter = make_splitter(tokenizer)
        lowercase = self.lowercase if lowercase is None else bool(lowercase)
        return replace(self, splitter=splitter, lowercase=lowercase)

    @cached_property
    def _variants(self) -> dict[tuple[str | None, bool | None], Tokenizer]:
        """The cache of `with_overrides`."""
        return {}

    @cached_property
    def splits_natively(self) -> bool:
        """Whether the native kernel splits text, so that files need not be decoded first."""
        return self.splitter.alphabet is not None

    @cached_property
    def stable_characters(self) -> Alphabet:
        """The characters that `spell` never changes. Tokens of only these can skip it."""
        return _stable_characters(self.splitter.spelling, self.lowercase)

    @cached_property
    def stop_keys(self) -> HashedKeys:
        """The stop words as this tokenizer spells them."""
        if not self.stop_words:
            from fastvec.text.hashed_keys import SALT_BYTES, HashedKeys

            return HashedKeys(bytes(SALT_BYTES), np.zeros(0, np.int64))
        return self.stop_words.string_keys(self.splitter.spelling, self.lowercase)

    def is_stop_word(
        self, text: NDArray[np.uint8], offsets: NDArray[np.int64], integer: bool
    ) -> NDArray[np.bool_]:
        """Return whether each packed key is a stop word."""
        keys = self.stop_words.integer_keys() if integer and self.stop_words else self.stop_keys
        return keys.find(text, offsets) >= 0

    def tokenize(self, line: str | Iterable[str]) -> list[str]:
        """Return the keys of one text or list of strings. `encode` gives the same for many."""
        tokens = self.split_line(line) if isinstance(line, str) else line
        keys = self.stable_characters.respell(tokens, self.spell)
        if self.stop_words:
            keys = list(filterfalse(self.stop_keys.index.__contains__, keys))
        for phrases in self.phrases:
            keys = phrases.join_line(keys)
        return keys

    def split_line(self, line: str) -> Iterable[Key]:
        """Return the tokens of a line, not yet spelled. Python code gets the line in NFC."""
        if not self.splits_natively:
            line = self._to_nfc(line.removeprefix("\ufeff"))
        return self.splitter.split(line)

    def encode_lines(self, encoder: Encoder, lines: list[str]) -> NDArray[np.int32]:
        """Split many lines as `split_line` does, and return the tokens' ids in `encoder`."""
        if not self.splits_natively:
            lines = list(map(self._to_nfc, lines))
        return self.splitter.encode_lines(encoder, lines)

    def spell(self, token: str) -> str:
        """Return the key that a token is stored under, or "" if the token is no word."""
        key = self.normalize(token)
        return key if self.splitter.is_word(key) else ""

    def normalize(self, token: str) -> str:
        """Apply the rules of letter case and Unicode form."""
        token = lower(token, self.rules_version) if self.lowercase else token
        return token if token.isascii() else self._to_nfc(self.splitter.respell(token))

    def _to_nfc(self, text: str) -> str:
        """Normalise a text to NFC, unless this tokenizer leaves Unicode forms as they are."""
        return normalize("NFC", text) if self.nfc else text

    def __getstate__(self) -> State:
        """Pickle and copy the fields without the cached properties."""
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def __setstate__(self, state: State) -> None:
        vars(self).update({"rules_version": FIRST_RULES} | state)
        self.__post_init__(())

    def arrays(self) -> list[np.ndarray]:
        """Return an array of each part that may lie in a mapped file."""
        arrays: list[np.ndarray] = [phrases.end_lengths for phrases in self.phrases]
        if self.stop_words:
            arrays.append(self.stop_words.spellings)
        return arrays + self.splitter.arrays()

    def state(self) -> State:
        """Return what a file holds. Every file has all these entries, whatever its splitter."""
        state = {
            "split": None,
            "rules_version": self.rules_version,
            "lowercase": self.lowercase,
            "stop_words": self.stop_words.state() if self.stop_words else [],
            "user_dictionary": [],
            "phrases": {str(i): phrases.state() for i, phrases in enumerate(self.phrases)},
        }
        return state | self.splitter.state()

    @classmethod
    def from_state(cls, state: State) -> Tokenizer:
        version = stored_rules_version(state.get("rules_version"))
        words = state["stop_words"]
        stop_words: StopWords | None
        if isinstance(words, dict):
            from fastvec.text.stop_words import StopWords

            stop_words = StopWords.from_state(words)
        elif isinstance(words, list) and all(map(is_key, words)):
            # Files of format 1 spell them out.
            stop_words = hash_stop_words(tuple(words), rules_version=version)
        else:
            raise ValueError("the stop words are damaged")
        phrases: tuple[PhraseSet, ...] = ()
        if passes := state.get("phrases"):
            from fastvec.text.phrases import phrase_set  # Most files need none of its kernels.

            read = phrase_set.PhraseSet.from_state
            phrases = tuple(read(passes[str(i)]) for i in range(len(passes)))
        if state["split"] == SUBWORD:
            from fastvec.text.subword.splitter import SubwordSplitter

            splitter: Splitter = SubwordSplitter.from_state(state)
        else:
            splitter = splitter_from_state(state)
        return cls(
            splitter, bool(state["lowercase"]), stop_words, phrases=phrases, rules_version=version
        )


DEFAULT_TOKENIZER = Tokenizer(WhitespaceSplitter())
UNKNOWN_TOKENIZER = Tokenizer(UnknownSplitter())


def is_subword(splitter: Splitter) -> TypeGuard[SubwordSplitter]:
    """Return whether a splitter is that of a static sentence model."""
    return splitter.name == SUBWORD


def read_word_list(name: str, words: WordList) -> tuple[Key, ...]:
    """Return the given words, or the lines of the given file. `name` is the option, for errors."""
    if words is None:
        return ()
    if name == "stop_words" and isinstance(words, str) and words == "english":
        from fastvec.text.stop_words import english_stop_words

        return tuple(sorted(english_stop_words()))
    if hasattr(words, "columns"):
        raise TypeError(f"{name} must be a list of words; got a table, so pick its column")
    if isinstance(words, Iterable) and not isinstance(words, str):
        return tuple(as_list(words))
    try:
        with open_single(words) as (_, file):
            lines = file.read().decode("utf-8-sig").splitlines()
    except (FileNotFoundError, UnicodeDecodeError) as error:
        raise ValueError(
            f"{name} must be a list of words or a UTF-8 file of them: {error}"
        ) from None
    return tuple(filter(None, map(str.strip, lines)))


def hash_stop_words(
    words: tuple[Key, ...], salt: bytes | None = None, rules_version: int = LATEST_RULES
) -> StopWords | None:
    """Return the hashes of stop words in every spelling, or None if there are no words.

    The salt is random unless one is given.
    """
    if not words:
        return None
    from fastvec.text.hashed_keys import SALT_BYTES
    from fastvec.text.stop_words import SPELLINGS, StopWords

    strings = [word for word in words if isinstance(word, str)]
    keys = {}
    for spelling, lowercase in SPELLINGS:
        splitter = SPLITTER_OF_SPELLING[spelling]
        forms = {*strings, *map(splitter.fold, strings)}  # as a ready token, and from a text
        tokenizer = Tokenizer(splitter, lowercase, rules_version=rules_version)
        keys[spelling, lowercase] = list(map(tokenizer.normalize, forms))
    return StopWords.from_words(salt or os.urandom(SALT_BYTES), words, keys)


def never_combines(character: str) -> bool:
    """Return whether NFC surely never merges this character into an earlier one, or moves it."""
    is_jamo = "\u1100" <= character <= "\u11ff"
    category = unicodedata.category(character)
    return character <= "\uffff" and not is_jamo and category not in ("Mn", "Mc", "Me", "Cs")


@cache
def _stable_characters(spelling: str, lowercase: bool) -> Alphabet:
    """Return an alphabet whose letters are the characters that these options never change.

    The latest rules change every character that the first rules do, so the alphabet serves both.
    """
    spell = Tokenizer(SPLITTER_OF_SPELLING[spelling], lowercase).spell

    def classify(character: str) -> Kind:
        is_stable = never_combines(character) and spell(character) == character
        return Kind.LETTER if is_stable else Kind.SPACE

    return Alphabet(classify)
