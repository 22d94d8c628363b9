"""How a vectorizer turns documents into terms, by scikit-learn's rules."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastvec._native.text import terms
from fastvec._native.text.alphabet import Alphabet, Kind
from fastvec._native.text.encoder import Encoder
from fastvec.core.validation import check_choice, check_integer
from fastvec.text.encoding import check_texts
from fastvec.text.sources.reading import undecodable
from fastvec.text.splitters import SPLITTER_NAMES, STRING_SEPARATOR
from fastvec.text.tokenizer import Tokenizer

Spans = tuple[NDArray[np.uint8], NDArray[np.int64]]
"""UTF-8, and the `(start, length)` of pieces of it. A length of -1 ends a document."""

BATCH_CHARACTERS = 1 << 19
TOKEN_CHARACTERS = 6  # about, with its space
OBJECT_CHARACTERS = 32  # what a token counts as if it is an object, so that a batch fits the cache
# A pattern that matches whole runs of one class of characters, such as \b\w\w+\b or [a-z]{3,}.
RUN_PATTERN = re.compile(
    r"(?:\(\?u\))?(?P<edge>\\b)?(?P<class>\\[wdS]|\[(?:[^][\\]|\\.)+\])(?P<more>(?P=class)*)"
    r"(?:\+|\{(?P<least>[1-9]),\})(?(edge)\\b)"
)
NO_MARKS = Alphabet(lambda c: Kind.SPACE if unicodedata.combining(c) else Kind.LETTER)


@lru_cache(maxsize=16)
def _runs_of(pattern: Any) -> tuple[Alphabet | None, int]:
    """Return the alphabet and least length of a pattern's tokens, if it is just those two."""
    run = RUN_PATTERN.fullmatch(pattern) if isinstance(pattern, str) else None
    if not run or (run["edge"] and run["class"] != r"\w"):
        return None, 1
    matches = re.compile(run["class"]).match
    shortest = len(run["more"]) // len(run["class"]) + int(run["least"] or 1)
    return Alphabet(lambda character: Kind.LETTER if matches(character) else Kind.SPACE), shortest


@lru_cache(maxsize=16)
def _table_of(words: frozenset[str]) -> Encoder:
    table = Encoder()
    table.encode_spans(*terms.pack_tokens((tuple(words),)))
    return table


def _without_marks(text: str) -> str:
    if text.isascii():
        return text
    return NO_MARKS.keep_letters(unicodedata.normalize("NFKD", text))


def _as_ascii(text: str) -> str:
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()


STRIPPERS = {None: None, "unicode": _without_marks, "ascii": _as_ascii}


def strings(text: NDArray[np.uint8], spans: NDArray[np.int64]) -> list[str]:
    data = text.tobytes()
    return [data[start : start + size].decode() for start, size in spans.tolist() if size >= 0]


def stop_list(stop_words: Any) -> frozenset[str] | None:
    if stop_words is None:
        return None
    if isinstance(stop_words, str) and stop_words == "english":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        return ENGLISH_STOP_WORDS
    if isinstance(stop_words, str) or not isinstance(stop_words, Collection):
        raise ValueError(f'stop_words must be "english" or a list of words; got {stop_words!r}')
    return frozenset(stop_words)


@dataclass
class Analyzer:
    """A vectorizer's options for text. Functions among them run on the caller's thread."""

    input: str
    encoding: str
    decode_error: str
    strip_accents: Any
    lowercase: bool
    preprocessor: Any
    tokenizer: Any
    stop_words: Any
    token_pattern: Any
    ngram_range: Any
    analyzer: Any

    @staticmethod
    def of(options: tuple[Any, ...]) -> "Analyzer":
        """Checking options takes as long as a sentence does, so plain ones are remembered."""
        if not any(map(callable, options)):
            try:
                return _remembered(*options)
            except TypeError:  # such as a list, which cannot be hashed
                pass
        return Analyzer(*options)

    def __post_init__(self) -> None:
        self._check()
        self.by_words = self.analyzer == "word"
        self._rules = (
            Tokenizer.from_options(self.tokenizer) if isinstance(self.tokenizer, str) else None
        )
        self._alphabet, self._shortest = self._choose_alphabet()
        self._cleans = self.preprocessor is not None or self.strip_accents is not None
        stop_words = stop_list(self.stop_words) if self.by_words else None
        self._stop_table = _table_of(stop_words) if stop_words else None

    def _check(self) -> None:
        check_choice("input", self.input, ["content", "filename", "file"])
        check_choice("decode_error", self.decode_error, ["strict", "ignore", "replace"])
        check_choice("lowercase", self.lowercase, [True, False])
        for name, choices in [
            ("strip_accents", STRIPPERS),
            ("preprocessor", [None]),
            ("tokenizer", [None, *SPLITTER_NAMES]),
            ("analyzer", ["word", "char", "char_wb"]),
        ]:
            if not callable(value := getattr(self, name)):
                check_choice(f"{name}, if it is no function,", value, choices)
        if not isinstance(self.ngram_range, tuple | list) or len(self.ngram_range) != 2:
            raise TypeError(f"ngram_range must be a pair such as (1, 2); got {self.ngram_range!r}")
        low = check_integer("ngram_range[0]", self.ngram_range[0], 1, 1 << 30)
        check_integer("ngram_range[1]", self.ngram_range[1], low, 1 << 30)

    def _choose_alphabet(self) -> tuple[Alphabet | None, int]:
        """Return the alphabet, or None if Python must split, and the least length of a word."""
        if not self.by_words:
            return (None, 1) if callable(self.analyzer) else _runs_of(r"\S+")
        if self.tokenizer is not None:
            return self._rules.splitter.alphabet if self._rules else None, 1
        try:
            n_groups = re.compile(self.token_pattern).groups
        except (re.error, TypeError) as error:
            raise ValueError(f"token_pattern={self.token_pattern!r} is invalid: {error}") from None
        if n_groups > 1:
            raise ValueError(f"token_pattern={self.token_pattern!r} has over one capturing group")
        return _runs_of(self.token_pattern)

    @property
    def splits_words_natively(self) -> bool:
        return self.by_words and self._alphabet is not None

    def decode(self, document: Any) -> Any:
        name = "a document"
        if self.input == "filename":
            with open(name := document, "rb") as file:
                document = file.read()
        elif self.input == "file":
            document = document.read()
        if isinstance(document, bytes):
            try:
                return document.decode(self.encoding, self.decode_error)
            except UnicodeError as error:
                raise undecodable(name, error) from None
        if document is None or (isinstance(document, float) and np.isnan(document)):
            raise ValueError(f'a document is {document}; fill empty cells, as with fillna("")')
        return document

    def preprocess(self, document: Any) -> Any:
        if self.preprocessor is not None:
            return self.preprocessor(document)
        document = _as_string(document).lower() if self.lowercase else document
        strip = self.strip_accents
        strip = strip if callable(strip) else STRIPPERS[strip]
        return strip(document) if strip else document

    def tokenize(self, text: Any) -> Iterable[str]:
        if callable(self.tokenizer):
            return self.tokenizer(text)
        if self._rules is None:
            return re.findall(self.token_pattern, _as_string(text))
        if alphabet := self._rules.splitter.alphabet:
            packed = terms.pack_texts((self._rules.normalize(_as_string(text)),), False)
            return strings(packed, alphabet.split(packed, STRING_SEPARATOR))
        return self._rules.tokenize(_as_string(text))

    def batches(self, documents: Iterable[Any]) -> Iterator[tuple[Any, ...]]:
        """Group the documents in order, as strings or as tuples of tokens, for `words`."""
        if isinstance(documents, str | bytes):
            raise ValueError("expected an iterable of documents; got one string")
        check_texts(documents)
        low, high = self.ngram_range
        per_word = 1 if self.by_words or self._alphabet is None else TOKEN_CHARACTERS
        most = BATCH_CHARACTERS // (per_word * min(high - low + 1, 64))
        most //= OBJECT_CHARACTERS if self._alphabet is None else 1
        plain = self._alphabet and self.input == "content" and not (self._cleans or self._rules)
        prepare: Callable[[Any], Any] = self._text_of if self._alphabet else self._tokens_of
        batch, size = [], 0
        for document in documents:
            if not (plain and type(document) is str):
                document = prepare(document)
            batch.append(document)
            size += len(document) + 1
            if size >= most:
                yield tuple(batch)
                batch, size = [], 0
        if batch:
            yield tuple(batch)

    def _text_of(self, document: Any) -> str:
        text = self.decode(document)
        text = _as_string(self.preprocess(text) if self._cleans or self._rules else text)
        return self._rules.normalize(text) if self._rules and self.by_words else text

    def _tokens_of(self, document: Any) -> tuple[str, ...]:
        text = self.decode(document)
        tokens = self.tokenize(self.preprocess(text)) if self.by_words else self.analyzer(text)
        if isinstance(tokens, str) or not isinstance(tokens, Iterable):
            name = "tokenizer" if self.by_words else "analyzer"
            raise TypeError(f"the {name} must return a list of strings; got {tokens!r:.60}")
        return tuple(tokens)

    def words(self, batch: tuple[Any, ...]) -> Spans:
        """Split a batch and drop its stop words."""
        if self._alphabet is None:
            text, spans = terms.pack_tokens(batch)
        else:
            text = terms.pack_texts(batch, self.lowercase and not (self._cleans or self._rules))
            spans = self._alphabet.split(text, STRING_SEPARATOR)
        if self._shortest > 1:
            spans = spans[: terms.drop_short(text, spans, self._shortest)]
        if self._stop_table is not None:
            spans = spans[: terms.drop_found(spans, self._stop_table.find_spans(text, spans))]
        return text, spans

    def ngrams(self, words: Spans) -> Spans:
        low, high = self.ngram_range
        if callable(self.analyzer) or (self.by_words and high == 1):
            return words
        if self.by_words:
            return terms.word_ngrams(*words, low, high)
        return terms.character_ngrams(*words, low, high, self.analyzer == "char_wb")

    def analyze(self, document: Any) -> list[str]:
        (batch,) = self.batches([document])
        return strings(*self.ngrams(self.words(batch)))


_remembered = lru_cache(maxsize=16, typed=True)(Analyzer)


def _as_string(document: Any) -> str:
    if not isinstance(document, str):
        advice = "; for lists of tokens, pass tokenizer=list, lowercase=False"
        raise TypeError(
            f"a document must be a string; got {document!r:.60}"
            + advice * isinstance(document, list | tuple)
        )
    return document
