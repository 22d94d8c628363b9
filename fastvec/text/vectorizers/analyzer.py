"""`Analyzer`: how a vectorizer turns documents into terms, by scikit-learn's rules."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.text import terms
from fastvec._native.text.alphabet import Alphabet, Kind
from fastvec._native.text.encoder import Encoder
from fastvec.core.keys import as_iterated
from fastvec.core.patterns import lazy_pattern
from fastvec.core.unicode import normalize
from fastvec.core.validation import check_choice, check_integer
from fastvec.text.corpus.corpus import Corpus
from fastvec.text.encoding import check_texts
from fastvec.text.sources.reading import decoding_error
from fastvec.text.spelling import LATEST_RULES, lower
from fastvec.text.splitters import SPLITTER_NAMES, STRING_SEPARATOR
from fastvec.text.stop_words import english_stop_words
from fastvec.text.tokenizer import Tokenizer

Spans = tuple[NDArray[np.uint8], NDArray[np.int64]]
"""UTF-8, and the `(start, length)` of pieces of it. A length of -1 ends a document."""

# A batch should give about this many bytes of terms, so that it fits the cache.
BATCH_CHARACTERS = 1 << 19
WORD_CHARACTERS = 6  # about, with its space; so characters give that many times the n-grams
OBJECT_CHARACTERS = 32  # what a token counts as if it is a Python object
MAX_NGRAM = 1 << 30
# This matches a pattern for whole runs of one class of characters, such as \b\w\w+\b or [a-z]{3,}.
RUN_PATTERN = lazy_pattern(
    r"(?:\(\?u\))?(?P<edge>\\b)?(?P<class>\\[wdS]|\[(?:[^][\\]|\\.)+\])(?P<more>(?P=class)*)"
    r"(?:\+|\{(?P<least>[1-9]),\})(?(edge)\\b)"
)
NOT_COMBINING = Alphabet(lambda c: Kind.SPACE if unicodedata.combining(c) else Kind.LETTER)


class NativeSplit(NamedTuple):
    """A word is a run of at least `min_length` letters of `alphabet`."""

    alphabet: Alphabet
    min_length: int = 1


def _strip_accents_unicode(text: str) -> str:
    """Decompose the characters, and remove the combining marks."""
    if text.isascii():
        return text
    return NOT_COMBINING.keep_letters(normalize("NFKD", text))


def _strip_accents_ascii(text: str) -> str:
    """Decompose the characters, and remove all that is not ASCII."""
    return normalize("NFKD", text).encode("ascii", "ignore").decode()


ACCENT_STRIPPERS = {None: None, "unicode": _strip_accents_unicode, "ascii": _strip_accents_ascii}


@dataclass
class Analyzer:
    """A vectorizer's options for text, checked. Functions among them run on the calling thread.

    A document is decoded, preprocessed and split into words. Stop words are dropped, and the rest
    give n-grams. `batches` does the steps that need Python, and any thread can then call
    `split_words` and `ngrams`. `decoder`, if given, replaces `decode_document`.
    """

    input: str
    encoding: str
    decode_error: str
    strip_accents: str | Callable[[str], str] | None
    lowercase: bool
    preprocessor: Callable[[Any], Any] | None
    tokenizer: str | Callable[[Any], Iterable[str]] | None
    stop_words: str | Collection[str] | None
    token_pattern: Any
    ngram_range: tuple[int, int]
    analyzer: str | Callable[[Any], Iterable[str]]
    rules_version: int = LATEST_RULES  # of a tokenizer that is given by name
    decoder: Callable[[Any], Any] | None = None

    @staticmethod
    def from_options(options: tuple[Any, ...]) -> "Analyzer":
        """Return the analyzer with these values of its fields, from a cache if they are plain.

        Checking them anew would add half to the time for transforming one document.
        """
        if not any(map(callable, options)):
            try:
                return _cached_analyzer(*options)
            except TypeError:  # A list, say, cannot be hashed.
                pass
        return Analyzer(*options)

    def __post_init__(self) -> None:
        check_choice("input", self.input, ["content", "filename", "file"])
        check_choice("decode_error", self.decode_error, ["strict", "ignore", "replace"])
        check_choice("lowercase", self.lowercase, [True, False])
        for name, choices in [
            ("strip_accents", ACCENT_STRIPPERS),
            ("preprocessor", [None]),
            ("tokenizer", [None, *SPLITTER_NAMES]),
            ("analyzer", ["word", "char", "char_wb"]),
        ]:
            if not callable(value := getattr(self, name)):
                check_choice(f"{name}, if it is no function,", value, choices)
        if not isinstance(self.ngram_range, tuple | list) or len(self.ngram_range) != 2:
            raise TypeError(f"ngram_range must be a pair such as (1, 2); got {self.ngram_range!r}")
        min_n = check_integer("ngram_range[0]", self.ngram_range[0], 1, MAX_NGRAM)
        check_integer("ngram_range[1]", self.ngram_range[1], min_n, MAX_NGRAM)

        self._by_words = self.analyzer == "word"
        self._named_tokenizer = None
        if isinstance(self.tokenizer, str):
            named = Tokenizer.from_options(self.tokenizer)
            self._named_tokenizer = replace(named, rules_version=self.rules_version)
        # Without any of these, the kernel that packs the text can also lower it.
        steps = self.preprocessor, self.strip_accents, self._named_tokenizer
        self._preprocesses_in_python = any(step is not None for step in steps)
        stop_words = read_stop_words(self.stop_words) if self._by_words else None
        self._stop_table = _stop_word_table(stop_words) if stop_words else None

    @cached_property
    def native_split(self) -> NativeSplit | None:
        """How the kernel splits text, or None if Python must. This checks any `token_pattern`."""
        if callable(self.analyzer):
            return None
        if not self._by_words:  # The kernel for n-grams of characters is told the white space.
            return native_split_of(r"\S+")
        if self._named_tokenizer is not None:
            alphabet = self._named_tokenizer.splitter.alphabet
            return None if alphabet is None else NativeSplit(alphabet)
        if self.tokenizer is not None:
            return None
        try:
            n_groups = re.compile(self.token_pattern).groups
        except (re.error, TypeError) as error:
            raise ValueError(f"token_pattern={self.token_pattern!r} is invalid: {error}") from None
        if n_groups > 1:
            raise ValueError(f"token_pattern={self.token_pattern!r} has over one capturing group")
        return native_split_of(self.token_pattern)

    @property
    def splits_words_natively(self) -> bool:
        """Whether terms are made of words that the kernel finds."""
        return self._by_words and self.native_split is not None

    def decode(self, document: Any) -> Any:
        """Return a document's text, read from its file and decoded as the options say."""
        if self.decoder is not None:
            return self.decoder(document)
        return decode_document(document, self.input, self.encoding, self.decode_error)

    def preprocess(self, text: Any) -> Any:
        """Apply the `preprocessor`, or else lower a text and strip its accents as asked."""
        if self.preprocessor is not None:
            return self.preprocessor(text)
        if self.lowercase:  # Without a named tokenizer, text is lowered as scikit-learn lowers it.
            text = _check_string(text)
            text = lower(text, self.rules_version) if self._named_tokenizer else text.lower()
        strip = self.strip_accents
        strip = strip if callable(strip) else ACCENT_STRIPPERS[strip]
        return strip(text) if strip else text

    def tokenize(self, text: Any) -> Iterable[str]:
        """Return the words of one preprocessed text, with its stop words."""
        if callable(self.tokenizer):
            return self.tokenizer(text)
        text = _check_string(text)
        if self._named_tokenizer is None:
            return re.findall(self.token_pattern, text)
        if alphabet := self._named_tokenizer.splitter.alphabet:
            packed = terms.pack_texts((self._named_tokenizer.normalize(text),), False)
            return decode_spans(packed, alphabet.split(packed, STRING_SEPARATOR))
        return self._named_tokenizer.tokenize(text)

    def batches(self, documents: Iterable[Any]) -> Iterator[tuple[Any, ...]]:
        """Group the documents in order, for `split_words`.

        A batch holds strings if the kernel splits them, and otherwise tuples of tokens. A document
        of a `Corpus` is its tokens joined by spaces, unless a function takes the list of them.
        """
        if isinstance(documents, str | bytes):
            raise ValueError("expected an iterable of documents; got one string")
        check_texts(documents)
        if hasattr(documents, "to_pylist"):  # This is far faster than an Arrow object for each.
            documents = as_iterated(documents)
        if isinstance(documents, Corpus) and not any(
            map(callable, (self.tokenizer, self.analyzer))
        ):
            documents = (" ".join(map(str, tokens)) for tokens in documents)
        is_native = self.native_split is not None
        prepare = self._prepare_text if is_native else self._prepare_tokens
        needs_decoding = self.input != "content" or self.decoder is not None
        strings_are_ready = is_native and not (needs_decoding or self._preprocesses_in_python)
        max_size = self._batch_size
        batch = []
        size = 0
        for document in documents:
            if not (strings_are_ready and type(document) is str):
                document = prepare(document)
            batch.append(document)
            size += len(document) + 1
            if size >= max_size:
                yield tuple(batch)
                batch = []
                size = 0
        if batch:
            yield tuple(batch)

    @cached_property
    def _batch_size(self) -> int:
        """The characters in a batch of strings, or the tokens in a batch of tuples."""
        min_n, max_n = self.ngram_range
        size = BATCH_CHARACTERS // min(max_n - min_n + 1, 64)
        if self.native_split is None:
            return size // OBJECT_CHARACTERS
        return size if self._by_words else size // WORD_CHARACTERS

    def _prepare_text(self, document: Any) -> str:
        """Return a document as the string that the kernel splits, and may still have to lower."""
        text = self.decode(document)
        text = _check_string(self.preprocess(text) if self._preprocesses_in_python else text)
        if self._named_tokenizer and self._by_words:
            return self._named_tokenizer.normalize(text)
        return text

    def _prepare_tokens(self, document: Any) -> tuple[str, ...]:
        """Return a document's words from a tokenizer in Python, or its terms from `analyzer`."""
        text = self.decode(document)
        if callable(self.analyzer):
            tokens = self.analyzer(text)
        else:
            tokens = self.tokenize(self.preprocess(text))
        if isinstance(tokens, str) or not isinstance(tokens, Iterable):
            name = "tokenizer" if self._by_words else "analyzer"
            raise TypeError(f"the {name} must return a list of strings; got {tokens!r:.60}")
        return tuple(tokens)

    def split_words(self, batch: tuple[Any, ...]) -> Spans:
        """Return the words of a batch, without those that are too short or are stop words."""
        split = self.native_split
        if split is None:
            text, spans = terms.pack_tokens(batch)
        else:
            text = terms.pack_texts(batch, self.lowercase and not self._preprocesses_in_python)
            spans = split.alphabet.split(text, STRING_SEPARATOR)
            if split.min_length > 1:
                spans = spans[: terms.drop_short(text, spans, split.min_length)]
        if self._stop_table is not None:
            spans = spans[: terms.drop_known(spans, self._stop_table.find_spans(text, spans))]
        return text, spans

    def ngrams(self, words: Spans) -> Spans:
        """Return the terms that the words of a batch give."""
        min_n, max_n = self.ngram_range
        if callable(self.analyzer) or (self._by_words and max_n == 1):
            return words
        if self._by_words:
            return terms.word_ngrams(*words, min_n, max_n)
        return terms.character_ngrams(*words, min_n, max_n, self.analyzer == "char_wb")

    def analyze(self, document: Any) -> list[str]:
        """Return the terms of one document."""
        (batch,) = self.batches([document])
        return decode_spans(*self.ngrams(self.split_words(batch)))


_cached_analyzer = lru_cache(maxsize=16, typed=True)(Analyzer)


@lru_cache(maxsize=16)
def native_split_of(pattern: str | re.Pattern[str]) -> NativeSplit | None:
    """Return how the kernel finds the matches of a `token_pattern`, or None if it cannot.

    The result is cached, since its alphabet asks the pattern about each new character.
    """
    run = RUN_PATTERN.fullmatch(pattern) if isinstance(pattern, str) else None
    if not run or (run["edge"] and run["class"] != r"\w"):
        return None
    matches = re.compile(run["class"]).match
    alphabet = Alphabet(lambda character: Kind.LETTER if matches(character) else Kind.SPACE)
    return NativeSplit(alphabet, len(run["more"]) // len(run["class"]) + int(run["least"] or 1))


@lru_cache(maxsize=16)
def _stop_word_table(words: frozenset[str]) -> Encoder:
    """Return an encoder in which exactly these words are found."""
    table = Encoder()
    table.encode_spans(*terms.pack_tokens((tuple(words),)))
    return table


def read_stop_words(stop_words: str | Collection[str] | None) -> frozenset[str] | None:
    """Return the words that a vectorizer's `stop_words` option lists or names."""
    if stop_words is None:
        return None
    if isinstance(stop_words, str) and stop_words == "english":
        return english_stop_words()
    stop_words = stop_words.to_pylist() if hasattr(stop_words, "to_pylist") else stop_words
    if isinstance(stop_words, str) or not isinstance(stop_words, Collection):
        raise ValueError(f'stop_words must be "english", a list or a path; got {stop_words!r}')
    return frozenset(stop_words)


def decode_document(document: Any, source: str, encoding: str, decode_error: str) -> Any:
    """Read a document if `source` is "filename" or "file", and decode it if it is bytes."""
    name = "a document"
    document = document.as_py() if hasattr(document, "as_py") else document  # an Arrow cell
    if source == "filename":
        name = document
        with open(name, "rb") as file:
            document = file.read()
    elif source == "file":
        document = document.read()
    if isinstance(document, bytes):
        try:
            return document.decode(encoding, decode_error)
        except UnicodeError as error:
            raise decoding_error(name, error) from None
    if document is None or (isinstance(document, float) and np.isnan(document)):
        raise ValueError(f'a document is {document}; fill empty cells, as with fillna("")')
    return document


def decode_spans(text: NDArray[np.uint8], spans: NDArray[np.int64]) -> list[str]:
    """Return the string of each span, passing over the ends of documents."""
    data = text.tobytes()
    return [data[start : start + size].decode() for start, size in spans.tolist() if size >= 0]


def _check_string(document: object) -> str:
    """Return a document, which must be a string."""
    if isinstance(document, str):
        return document
    message = f"a document must be a string; got {document!r:.60}"
    if isinstance(document, list | tuple):
        message += "; for lists of tokens, pass tokenizer=list, lowercase=False"
    raise TypeError(message)
