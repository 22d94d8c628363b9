"""The ways to split a line into tokens. Each is a `Splitter`, and `SPLITTERS` lists them."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fastvec._native.text.alphabet import Alphabet, Kind, fold_width
from fastvec._native.text.encoder import Encoder
from fastvec.core.keys import SETS, Key, Keys, as_list
from fastvec.core.state import State
from fastvec.core.validation import check_choice, import_extra
from fastvec.text import spelling as rules

if TYPE_CHECKING:
    from fastvec.text.segmenter import Entries, HashedDictionary


SplitFunction = Callable[[str], Iterable[Key]]

INVISIBLE_SPACES = "\ufeff\0"  # byte-order marks, also inside joined files, and padding
STRING_SEPARATOR = b"\xff"  # No UTF-8 has this byte, so a string's line breaks can stay spaces.


@dataclass(frozen=True)
class Splitter(ABC):
    """A way to split text.

    A subclass implements at least `split`, and is a dataclass if it has fields.

    Attributes:
        name: the value of the `tokenizer` option, which is also saved. It is None if a file cannot
            name this way of splitting.
        spelling: which of `stop_words.SPELLINGS` describes `fold`, `respell` and `is_word`.
        is_known: whether `split` works. If not, the user must supply tokens or another splitter.
        drops_punctuation: whether punctuation is known to give no tokens.
        alphabet: what the native splitter needs, or None if Python code splits the text.
        batch_characters: how much text one call of `encode_lines` should get, on any thread. It
            is None if there is only `split`, which then runs on the caller's thread.
    """

    name: ClassVar[str | None] = None
    spelling: ClassVar[str] = "plain"
    is_known: ClassVar[bool] = True
    drops_punctuation: ClassVar[bool] = False
    alphabet: ClassVar[Alphabet | None] = None
    batch_characters: ClassVar[int | None] = None

    @abstractmethod
    def split(self, line: str) -> Iterable[Key]:
        """Return the tokens of one line."""

    def encode_lines(self, encoder: Encoder, lines: list[str]) -> NDArray[np.int32]:
        """Split lines, and return their tokens' ids in `encoder`, with -1 after each line."""
        raise NotImplementedError("only a splitter with batch_characters encodes batches")

    def load(self) -> None:  # noqa: B027
        """Load any data that splitting needs, so that several threads do not each load them."""

    def fold(self, text: str) -> str:
        """Return a text with the changes that `split` makes to its characters."""
        return text

    def respell(self, token: str) -> str:
        """Return the spelling under which a token that is not ASCII is stored."""
        return token

    def is_word(self, token: str) -> bool:
        """Return whether a token is kept."""
        return True

    def under_first_rules(self) -> Splitter:
        """Return the splitter that had this one's name under `spelling.FIRST_RULES`."""
        return self

    def for_keys(self, keys: Keys) -> Splitter:
        """Return the splitter for vectors that now have these keys, and must spell no others."""
        return self

    def arrays(self) -> list[np.ndarray]:
        """Return an array of each part that may lie in a mapped file."""
        return []

    def state(self) -> State:
        """Return the splitter's entries in the state of a `Tokenizer`."""
        return {"split": self.name}

    @classmethod
    def from_state(cls, state: State) -> Splitter:
        return cls()


class LazyAlphabet:
    """A class's `Alphabet`. That fills a table of every code point, so it waits for a first use."""

    def __init__(self, classify: Callable[[str], Kind]) -> None:
        self._build = cache(partial(Alphabet, classify))

    def __get__(self, instance: object, owner: type) -> Alphabet:
        return self._build()


class AlphabetSplitter(Splitter):
    """Splits in the native kernel, by the kind that `alphabet` gives each character."""

    alphabet: ClassVar[LazyAlphabet]
    batch_characters = 1 << 20

    def split(self, line: str) -> Iterable[Key]:
        return self.alphabet.tokens(line)

    def encode_lines(self, encoder: Encoder, lines: list[str]) -> NDArray[np.int32]:
        text = STRING_SEPARATOR.join([*map(str.encode, lines), b""])
        return encoder.encode_text(text, self.alphabet, STRING_SEPARATOR)


def _kind_for_whitespace(character: str) -> Kind:
    """Classify a character for `WhitespaceSplitter`: as a space, or as part of a token."""
    return Kind.SPACE if character.isspace() or character in INVISIBLE_SPACES else Kind.LETTER


class WhitespaceSplitter(AlphabetSplitter):
    """A token is whatever lies between white space."""

    name = "whitespace"
    alphabet = LazyAlphabet(_kind_for_whitespace)


class WordSplitter(AlphabetSplitter):
    """A token is a run of letters, digits and marks, with any joiners inside it."""

    name = "words"
    spelling = "words"
    drops_punctuation = True
    alphabet = LazyAlphabet(rules.kind_for_words)

    def respell(self, token: str) -> str:
        return rules.respell_word(token)

    def under_first_rules(self) -> Splitter:
        return FirstWordSplitter()


class FirstWordSplitter(WordSplitter):
    """Splits as the models that were saved under `spelling.FIRST_RULES` did."""

    alphabet = LazyAlphabet(rules.first_kind_for_words)

    def respell(self, token: str) -> str:
        return rules.first_respell_word(token)


class SegmentingSplitter(Splitter):
    """Has a library find the words of text without spaces. Full-width forms become ASCII."""

    spelling = "chinese"
    drops_punctuation = True
    batch_characters = 1 << 14  # which take about a millisecond to segment

    @abstractmethod
    def segment(self, text: str) -> Iterable[str]:
        """Cut a text into words, and the punctuation and spaces between the words."""

    def split(self, line: str) -> Iterable[Key]:
        return self.segment(self.fold(line))

    def encode_lines(self, encoder: Encoder, lines: list[str]) -> NDArray[np.int32]:
        """Segment all lines in one call, during which jieba lets other threads run."""
        text = "\n".join([line.replace("\n", " ") for line in lines]) + "\n"
        spaced = " ".join(self.segment(self.fold(text)))
        return encoder.encode_text(spaced.encode(), WhitespaceSplitter.alphabet, b"\n")

    def load(self) -> None:
        """Load the library's dictionary, by segmenting an empty line."""
        self.segment("\n")

    def fold(self, text: str) -> str:
        return fold_width(text)

    def is_word(self, token: str) -> bool:
        return any(map(str.isalnum, token))


class IcuSplitter(SegmentingSplitter):
    """Segments with ICU's dictionaries of Japanese, Chinese, Thai, Lao, Khmer and Burmese."""

    name = "icu"

    def segment(self, text: str) -> Iterable[str]:
        return import_extra("icu4py.breakers", "icu").WordBreaker(text, "und")

    def split(self, line: str) -> Iterable[Key]:
        """Cut ICU's words at white space too, as `encode_lines` does. ICU keeps a narrow space."""
        return WhitespaceSplitter.alphabet.tokens(" ".join(self.segment(self.fold(line))))


@dataclass(frozen=True)
class ChineseSplitter(SegmentingSplitter):
    """Segments text with jieba, to whose dictionary `user_dictionary` adds words."""

    name = "chinese"

    user_dictionary: Entries | HashedDictionary = ()

    @cached_property
    def _segment(self) -> Callable[[str], list[str]]:
        """The function of jieba that segments a text. It is loaded on first use."""
        from fastvec.text.segmenter import load_segmenter

        return load_segmenter(self.user_dictionary)

    def segment(self, text: str) -> Iterable[str]:
        return self._segment(text)

    def arrays(self) -> list[np.ndarray]:
        from fastvec.text.segmenter import HashedDictionary

        dictionary = self.user_dictionary
        return [dictionary.counts] if isinstance(dictionary, HashedDictionary) else []

    def state(self) -> State:
        from fastvec.text.segmenter import hash_dictionary

        dictionary = hash_dictionary(self.user_dictionary)
        return super().state() | {"user_dictionary": dictionary.state() if dictionary else []}

    @classmethod
    def from_state(cls, state: State) -> ChineseSplitter:
        dictionary = state["user_dictionary"]
        if isinstance(dictionary, dict):
            from fastvec.text.segmenter import HashedDictionary

            return cls(HashedDictionary.from_state(dictionary))
        # The list is empty, unless a file of format 1 spells the entries out.
        if not isinstance(dictionary, list) or not all(isinstance(x, str) for x in dictionary):
            raise ValueError("the user dictionary is damaged")
        return cls(tuple(dictionary))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the dictionary as hashes, since the user may have removed its words."""
        from fastvec.text.segmenter import hash_dictionary

        return ChineseSplitter, (hash_dictionary(self.user_dictionary) or (),)

    def __deepcopy__(self, memo: dict[int, Any]) -> ChineseSplitter:
        """Copy the dictionary in the form that it has, since hashes make segmenting slower."""
        return ChineseSplitter(copy.deepcopy(self.user_dictionary, memo))


class UnknownSplitter(Splitter):
    """Stands for the unknown way in which ready tokens, or another program's keys, were split."""

    is_known = False

    def split(self, line: str) -> Iterable[Key]:
        raise ValueError(
            "the tokenizer is unknown, as it is for vectors from token lists, from another "
            'program, or saved with a function; pass tokenizer= ("whitespace", "words", '
            '"chinese", "icu" or a function), or lists of tokens. partial_fit takes '
            "fv.Corpus(text, tokenizer=...)"
        )


@dataclass(frozen=True)
class FunctionSplitter(Splitter):
    """Splits with the user's function. A file never holds code, so it is saved as unknown."""

    function: SplitFunction

    def split(self, line: str) -> Iterable[Key]:
        tokens = self.function(line)
        if isinstance(tokens, str) or not isinstance(tokens, Iterable):
            raise TypeError(f"a tokenizer must return a list of tokens; got {tokens!r:.60}")
        return as_list(tokens) if isinstance(tokens, SETS) else tokens

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the function by its name, or else by its code, or else as unknown."""
        if _can_pickle(self.function):
            return FunctionSplitter, (self.function,)
        from joblib import wrap_non_picklable_objects

        by_code = wrap_non_picklable_objects(self.function, keep_wrapper=False)  # a lambda, say
        if _can_pickle(by_code):
            return FunctionSplitter, (by_code,)
        return UnknownSplitter, ()  # The function holds a lock or a native object.

    def __deepcopy__(self, memo: dict[int, Any]) -> FunctionSplitter:
        """Share the function, which may be impossible to copy."""
        return self


def _can_pickle(value: object) -> bool:
    import pickle

    try:
        pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


SPLITTERS: dict[str | None, type[Splitter]] = {
    splitter.name: splitter
    for splitter in (
        WhitespaceSplitter,
        WordSplitter,
        ChineseSplitter,
        IcuSplitter,
        UnknownSplitter,
    )
}
SPLITTER_NAMES = [name for name in SPLITTERS if name is not None]


def make_splitter(
    tokenizer: str | SplitFunction, user_dictionary: Entries | HashedDictionary | None = None
) -> Splitter:
    """Return the splitter that a user's `tokenizer` and `user_dictionary` options describe."""
    if not callable(tokenizer):
        check_choice("tokenizer", tokenizer, SPLITTER_NAMES)
    if user_dictionary is None:
        return FunctionSplitter(tokenizer) if callable(tokenizer) else SPLITTERS[tokenizer]()
    if tokenizer != ChineseSplitter.name:
        raise ValueError('user_dictionary needs tokenizer="chinese"')
    return ChineseSplitter(user_dictionary)


def splitter_from_state(state: State) -> Splitter:
    """Return the splitter that the state of a `Tokenizer` names."""
    check_choice("tokenizer", state["split"], SPLITTERS)
    return SPLITTERS[state["split"]].from_state(state)
