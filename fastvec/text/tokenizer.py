"""How text becomes words."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from fastvec._native.encoder import Alphabet, Kind
from fastvec.core.checks import check_choice
from fastvec.core.container import State
from fastvec.core.files import PathLike, open_single
from fastvec.core.keys import Key, is_key
from fastvec.text.joining import PhraseSet

Splitter = Callable[[str], Iterable[Key]]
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


def word_list(name: str, words: WordList) -> tuple[Any, ...]:
    """Return the given words, or the lines of the given file."""
    if words is None or (isinstance(words, Iterable) and not isinstance(words, str)):
        return tuple(() if words is None else words)
    try:
        with open_single(words) as (_, file):
            lines = file.read().decode("utf-8-sig").splitlines()
    except (FileNotFoundError, UnicodeDecodeError) as error:
        raise ValueError(
            f"{name} must be a list of words or a UTF-8 file of them: {error}"
        ) from None
    return tuple(filter(None, map(str.strip, lines)))


@dataclass(frozen=True)
class Tokenizer:
    """A way to split text, the spelling rules for each token, and the phrases to join then."""

    split: str | Splitter | None = "whitespace"  # None if it is unknown
    lowercase: bool = False
    stop_words: tuple[Key, ...] = ()
    user_dictionary: tuple[str, ...] = ()
    phrases: tuple[PhraseSet, ...] = ()  # one for each pass

    @classmethod
    def of(
        cls,
        split: str | Splitter | None,
        lowercase: bool = False,
        stop_words: WordList = None,
        user_dictionary: WordList = None,
    ) -> "Tokenizer":
        """Check a caller's options, and read the files that they name."""
        if split is not None and not callable(split):
            check_choice("tokenizer", split, BUILT_IN)
        if user_dictionary is not None and split != "chinese":
            raise ValueError('user_dictionary needs tokenizer="chinese"')
        lists = word_list("stop_words", stop_words), word_list("user_dictionary", user_dictionary)
        if not (all(map(is_key, lists[0])) and all(isinstance(word, str) for word in lists[1])):
            raise TypeError(f"stop_words and user_dictionary must list words; got {lists!r:.100}")
        return cls(split, bool(lowercase), *lists)

    def or_whitespace(self) -> "Tokenizer":
        """Return these rules, with white space in place of an unknown way to split."""
        return replace(self, split=self.split or "whitespace")

    def splitting(self, split: str | Splitter | None) -> "Tokenizer":
        """Return these rules with a caller's way to split, if one is given."""
        return self if split is None else replace(self, split=Tokenizer.of(split).split)

    @property
    def alphabet(self) -> Alphabet | None:
        """What the native splitter needs, or None if `split_line` must do the splitting."""
        return _alphabet(self.split) if self.split in ("whitespace", "words") else None

    def split_line(self, line: str) -> Iterable[Key]:
        tokens = self._splitter(unicodedata.normalize("NFC", line))
        if isinstance(tokens, str) or not isinstance(tokens, Iterable):
            raise TypeError(f"a tokenizer must return a list of tokens; got {tokens!r:.60}")
        return tokens

    def spell(self, tokens: Sequence[Any]) -> list[Any]:
        """Return the key that each token is stored under, or None if it is dropped.

        This runs once for each distinct token, not for each occurrence.
        """
        keys = list(map(self.normalize, tokens))
        if self.split == "chinese":
            keys = [key if any(map(str.isalnum, str(key))) else None for key in keys]
        if self.stop_words:
            stop_words = set(map(self.normalize, self.stop_words))
            keys = [None if key in stop_words else key for key in keys]
        return keys

    @property
    def keeps_ascii(self) -> bool:
        """Whether `spell` would leave all ASCII tokens as they are."""
        return not (self.lowercase or self.stop_words or self.split == "chinese")

    def normalize(self, token: Any) -> Any:
        """Apply the rules of case and Unicode form."""
        if not isinstance(token, str):
            return token
        token = token.lower() if self.lowercase else token
        if token.isascii():
            return token
        if self.split == "words":
            token = token.replace("’", "'").replace("\u00ad", "")
        return unicodedata.normalize("NFC", token)

    @cached_property
    def _splitter(self) -> Splitter:
        if callable(self.split):
            return self.split
        if self.split is None:
            raise ValueError(
                "the tokenizer is unknown, as it is for vectors from token lists, from another "
                'program, or saved with a function; pass tokenizer= ("whitespace", "words", '
                '"chinese" or a function), or lists of tokens'
            )
        from fastvec.text.chinese import segmenter

        return segmenter(self.user_dictionary)

    def __reduce__(self) -> tuple[Any, ...]:
        import pickle

        try:
            pickle.dumps(self.split)
        except (pickle.PicklingError, AttributeError, TypeError):  # a lambda, say
            return Tokenizer.from_state, (self.state(),)
        return Tokenizer, tuple(getattr(self, name) for name in self.__dataclass_fields__)

    def state(self) -> State:
        """Return what a file can hold. A function is code, so it is never saved."""
        state = {name: getattr(self, name) for name in self.__dataclass_fields__}
        state["phrases"] = {str(i): phrases.state() for i, phrases in enumerate(self.phrases)}
        return state | {"split": None if callable(self.split) else self.split}

    @staticmethod
    def from_state(state: State) -> "Tokenizer":
        words = list(state["stop_words"]), list(state["user_dictionary"]) or None
        passes = state.get("phrases", {})
        phrases = tuple(PhraseSet.from_state(passes[str(i)]) for i in range(len(passes)))
        return replace(Tokenizer.of(state["split"], state["lowercase"], *words), phrases=phrases)


UNKNOWN = Tokenizer(None)
