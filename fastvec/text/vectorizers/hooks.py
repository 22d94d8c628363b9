"""The methods of scikit-learn's vectorizers that a subclass may override to change its terms."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import MISSING, fields, replace
from operator import attrgetter
from typing import Any

from fastvec.io.paths import PathLike
from fastvec.text.spelling import LATEST_RULES
from fastvec.text.tokenizer import read_word_list
from fastvec.text.vectorizers.analyzer import Analyzer, decode_document, read_stop_words

OPTION_NAMES = [field.name for field in fields(Analyzer) if field.default is MISSING]
NGRAM_HOOKS = {"word": "_word_ngrams", "char": "_char_ngrams", "char_wb": "_char_wb_ngrams"}
HOOKS = frozenset(
    [
        "decode",
        "build_preprocessor",
        "build_tokenizer",
        "get_stop_words",
        "build_analyzer",
        *NGRAM_HOOKS.values(),
    ]
)
# scikit-learn's vectorizers also count through these methods, whose work the kernels do here.
UNSUPPORTED_HOOKS = ("_count_vocab", "_limit_features", "_sort_features")

_get_options = attrgetter(
    *("_stop_words" if name == "stop_words" else name for name in OPTION_NAMES), "_rules_version"
)


def is_stop_word_file(stop_words: object) -> bool:
    """Return whether the option `stop_words` is a path or a URL."""
    return isinstance(stop_words, str | os.PathLike) and stop_words != "english"


class AnalyzerHooks:
    """A vectorizer's steps from a document to its terms, as scikit-learn names and chains them.

    `_analyzer` calls those that have been overridden, and leaves the others to the kernels. The
    class that mixes this in has an attribute for each of `OPTION_NAMES`.
    """

    input: str
    encoding: str
    decode_error: str
    stop_words: PathLike | Collection[str] | None
    analyzer: str | Callable[[Any], Iterable[str]]
    _rules_version = LATEST_RULES  # A loaded vectorizer keeps the version that it was fitted with.
    # The file that `stop_words` named at the last fit, and its words, so that the file may go.
    _stop_word_file: tuple[object, frozenset[str]] | None = None

    @property
    def _stop_words(self) -> Any:
        """The option `stop_words`, with the words of a file in place of its name."""
        option = self.stop_words
        if option is None or not is_stop_word_file(option):
            return option
        if self._stop_word_file and self._stop_word_file[0] == option:
            return self._stop_word_file[1]
        return frozenset(read_word_list("stop_words", option))

    def _keep_stop_word_file(self) -> None:
        """Read any file of stop words anew, and keep its words."""
        self._stop_word_file = None
        if is_stop_word_file(self.stop_words):
            self._stop_word_file = self.stop_words, self._stop_words

    def decode(self, doc: Any) -> Any:
        """Read and decode one document, as `input`, `encoding` and `decode_error` say.

        Parameters
        ----------
        doc : str, bytes, path or file
            A document as `fit` takes it.

        Returns
        -------
        str
            Its text.
        """
        return decode_document(doc, self.input, self.encoding, self.decode_error)

    def build_preprocessor(self) -> Callable[[Any], Any]:
        """Return the function that cleans a text before it is split.

        Returns
        -------
        callable
            It applies `preprocessor`, or else `lowercase` and `strip_accents`.
        """
        return self._analyzer_from_options().preprocess

    def build_tokenizer(self) -> Callable[[Any], list[str]]:
        """Return the function that splits a cleaned text into words.

        Returns
        -------
        callable
            It applies `tokenizer`, or else `token_pattern`.
        """
        return self._analyzer_from_options().tokenize  # type: ignore[return-value]

    def get_stop_words(self) -> Collection[str] | None:
        """Return the words that are dropped before n-grams are formed.

        Returns
        -------
        frozenset of str or None
            The words that `stop_words` lists or names.
        """
        return read_stop_words(self._stop_words)

    def build_analyzer(self) -> Callable[[Any], list[str]]:
        """Return the function that does all steps from a document to its terms.

        Returns
        -------
        callable
            It takes one document as `fit` does, and returns a list of strings.
        """
        return self._analyzer_from_steps(self._overridden_hooks()).analyze

    def _word_ngrams(
        self, tokens: Iterable[str], stop_words: Collection[str] | None = None
    ) -> list[str]:
        """Return the n-grams of the tokens that are no stop words."""
        kept = [token for token in tokens if stop_words is None or token not in stop_words]
        return self._ngrams(kept, analyzer="word", tokenizer=list)

    def _char_ngrams(self, text_document: str) -> list[str]:
        """Return the n-grams of characters in a cleaned text."""
        return self._ngrams(text_document, analyzer="char", tokenizer=None)

    def _char_wb_ngrams(self, text_document: str) -> list[str]:
        """Return the n-grams of characters within each word of a cleaned text."""
        return self._ngrams(text_document, analyzer="char_wb", tokenizer=None)

    def _ngrams(self, units: str | list[str], **options: Any) -> list[str]:
        """Run only the step that forms n-grams, with these options in place of our own."""
        options |= {"decoder": _identity, "preprocessor": _identity, "stop_words": None}
        return replace(self._analyzer_from_options(), **options).analyze(units)

    def _overridden_hooks(self) -> Collection[str]:
        """Return the names of the hooks that a subclass, or this instance, has replaced."""
        cls = type(self)
        on_instance = HOOKS.intersection(vars(self))
        if cls.__module__.startswith("fastvec."):
            return on_instance
        on_class = (name for name in HOOKS if getattr(cls, name) is not vars(AnalyzerHooks)[name])
        return on_instance.union(on_class)

    def _check_hooks(self) -> None:
        """Refuse a subclass that overrides a method of scikit-learn's that is never called here."""
        for name in UNSUPPORTED_HOOKS:
            if hasattr(self, name):
                raise TypeError(
                    f"{type(self).__name__} overrides {name}, which fastvec's vectorizers do not "
                    "call; override build_analyzer, or subclass scikit-learn's vectorizer"
                )

    def _analyzer(self) -> Analyzer:
        """Return the analyzer that `fit` and `transform` use, with every overridden hook."""
        overridden = self._overridden_hooks()
        if "build_analyzer" not in overridden:
            return self._analyzer_from_steps(overridden)
        analyze = self.build_analyzer()  # It gets each document as it is, and decodes it itself.
        return replace(self._analyzer_from_options(), analyzer=analyze, decoder=_identity)

    def _analyzer_from_options(self) -> Analyzer:
        """Return the analyzer that the options alone describe."""
        return Analyzer.from_options(_get_options(self))

    def _analyzer_from_steps(self, overridden: Collection[str]) -> Analyzer:
        """Return the analyzer that calls the `overridden` hooks below `build_analyzer`.

        As in scikit-learn, a function as `analyzer` uses only `decode`, and n-grams of characters
        use neither a tokenizer nor stop words.
        """
        analyzer = self._analyzer_from_options()
        if not overridden:
            return analyzer
        steps: dict[str, Any] = {"decoder": self.decode} if "decode" in overridden else {}
        if callable(self.analyzer):
            return replace(analyzer, **steps)
        if NGRAM_HOOKS[self.analyzer] in overridden:
            return replace(analyzer, analyzer=self._chain_hooks(self.analyzer), **steps)
        if "build_preprocessor" in overridden:
            steps["preprocessor"] = self.build_preprocessor()
        if self.analyzer == "word" and "get_stop_words" in overridden:
            steps["stop_words"] = self.get_stop_words()
        if self.analyzer == "word" and "build_tokenizer" in overridden:
            steps["tokenizer"] = self.build_tokenizer()
        return replace(analyzer, **steps)

    def _chain_hooks(self, unit: str) -> Callable[[Any], list[str]]:
        """Return a function from decoded text to its n-grams of `unit`, made of the hooks alone."""
        preprocess = self.build_preprocessor()
        ngrams = getattr(self, NGRAM_HOOKS[unit])
        if unit != "word":
            return lambda text: ngrams(preprocess(text))
        stop_words = self.get_stop_words()
        tokenize = self.build_tokenizer()
        if stop_words is None:
            return lambda text: ngrams(tokenize(preprocess(text)))
        return lambda text: ngrams(tokenize(preprocess(text)), stop_words)


def _identity(value: Any) -> Any:
    return value
