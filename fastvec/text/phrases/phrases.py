"""`Phrases`: finds words that belong together, such as `new_york`, and joins them into tokens."""

from __future__ import annotations

import dataclasses
import io
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from fastvec.base.estimator import Estimator
from fastvec.base.spellings import ExplainsOptions
from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Keys
from fastvec.core.logging import log_info
from fastvec.core.progress import Progress, progress_bar
from fastvec.core.state import State, check_stored_array
from fastvec.core.threads import count_threads
from fastvec.core.validation import check_bytes, check_choice, check_integer, check_number
from fastvec.text.corpus.corpus import Corpus, as_corpus
from fastvec.text.encoding import check_texts, encode, tokenize_few
from fastvec.text.phrases.collocations import PhraseFinder, ScoredPhrases
from fastvec.text.phrases.phrase_set import PhraseSet
from fastvec.text.sources.columns import check_one_text_column, unwrap_single_column
from fastvec.text.sources.reading import Source
from fastvec.text.splitters import SplitFunction
from fastvec.text.tokenizer import UNKNOWN_TOKENIZER, Tokenizer, WordList, read_word_list

if TYPE_CHECKING:
    from typing_extensions import Self

    from fastvec.io.formats.gensim.saved_object import SavedObject

DEFAULT_THRESHOLDS = {"count": 10.0, "npmi": 0.5}
ENGLISH_CONNECTORS = "a an and at by for from in of on or the to with without"
MIN_MEMORY = 1 << 20  # bytes
MAX_PASSES = 16
SEQUENCES = list, tuple

DOCSTRING_ENTRIES = {
    "source": """
        source : Corpus, str, path or iterable
            A `Corpus`, or anything that it takes.
    """,
    "tokenizer": """
        tokenizer : "whitespace", "words", "chinese", "icu", callable or None
            How strings are split, as for `Corpus`. None splits them as in `fit`.
    """,
}


@fill_docstring()
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class Phrases(Estimator, ExplainsOptions):
    """Joins two neighbouring words whose score is above `threshold`.

    `phrases[text]` gives the tokens of one text or list of tokens, with the phrases joined.

    Parameters
    ----------
    min_count : int, default 5
        Pairs that occur less often are never joined.
    threshold : float, optional
        The score that a pair must exceed: by default 10 for "count", and 0.5 for "npmi".
    scoring : "count" or "npmi", default "count"
        "count" is `(n_ab - min_count) / (n_a * n_b)` times the number of distinct words and pairs
        (Mikolov et al. 2013). "npmi" is normalised pointwise mutual information, from -1 to 1.
    passes : int, default 1
        Each further pass may join what the earlier ones made, as in `new_york_times`.
    connector_words : list of str, path, "english" or None
        Words that may stand inside a phrase but not at its ends, as in `bank_of_england`: a list,
        or a file with one to a line.
    delimiter : str, default "_"
        What goes between the words of a phrase.
    max_memory : int or str, default "1GB"
        The bytes for counting pairs. With less, the encoded text is read more often.
    {n_jobs}
    {progress}

    Attributes
    ----------
    phrases_ : dict of str to float
        The score of each phrase of every pass, best first.

    Examples
    --------
    >>> import fastvec as fv
    >>> lines = [f"{verb} new york" for verb in ("visit", "love", "leave")]
    >>> phrases = fv.Phrases(min_count=2, threshold=0.5).fit(lines)
    >>> list(phrases.phrases_)
    ['new_york']
    >>> phrases["i love new york"]
    ['i', 'love', 'new_york']
    """

    min_count: int = 5
    threshold: float | None = None
    scoring: str = "count"
    passes: int = 1
    connector_words: WordList = None
    delimiter: str = "_"
    max_memory: int | str = "1GB"
    n_jobs: int | None = -1
    progress: Progress = "auto"

    @fill_docstring(DOCSTRING_ENTRIES)
    def fit(self, source: Source | Corpus, y: object = None) -> Self:
        """Find the phrases of a text, replacing any earlier fit.

        Parameters
        ----------
        {source}
        {ignored_y}

        Returns
        -------
        self
            This estimator.
        """
        self._fit(source)
        return self

    @fill_docstring(DOCSTRING_ENTRIES)
    def fit_transform(self, source: Source | Corpus, y: object = None) -> Corpus:
        """Find the phrases of a text and join them in it, reading the source once.

        Parameters
        ----------
        {source}
        {ignored_y}

        Returns
        -------
        Corpus
            The same documents, with the phrases joined.
        """
        return self.transform(self._fit(source))

    @fill_docstring(DOCSTRING_ENTRIES)
    def transform(
        self, source: Source | Corpus, tokenizer: str | SplitFunction | None = None
    ) -> Corpus:
        """Join the phrases in a text. Vectors trained on the result also join them in `embed`.

        Parameters
        ----------
        {source}
        {tokenizer}

        Returns
        -------
        Corpus
            The same documents, with the phrases joined.
        """
        rules = self._fitted_tokenizer().with_overrides(tokenizer)
        if not isinstance(source, Corpus):
            return as_corpus(source, self.n_jobs, self.progress, rules=rules)
        if tokenizer is not None:
            raise ValueError("a Corpus is split already, so it takes no tokenizer")
        return source._join_phrases(rules.phrases, count_threads(self.n_jobs))

    @fill_docstring(DOCSTRING_ENTRIES)
    def apply(
        self, lines: Iterable[str | Sequence[str]], tokenizer: str | SplitFunction | None = None
    ) -> list[list[Any]]:
        """Join the phrases in texts, and return their tokens as lists.

        Parameters
        ----------
        lines : iterable of str, or of lists of str
            Texts, lists of tokens, or a table of one column.
        {tokenizer}

        Returns
        -------
        list of list of str
            The tokens of each line, with the phrases joined.
        """
        rules = self._fitted_tokenizer().with_overrides(tokenizer)
        if (few := tokenize_few(lines, rules)) is not None:
            return few
        if isinstance(lines, str):
            raise TypeError("apply takes a list or column of texts; for one, use phrases[text]")
        lines = unwrap_single_column(lines)
        check_texts(lines)
        check_one_text_column(lines)
        text = encode(lines, rules, count_threads(self.n_jobs), keep_empty_lines=True)
        tokens = np.array([*text.keys[:], None], object)[text.ids]  # A line end picks the None.
        line_ends = np.flatnonzero(text.ids < 0).tolist()
        return [tokens[start + 1 : stop].tolist() for start, stop in pairwise([-1, *line_ends])]

    def __getitem__(self, line: str | Sequence[str]) -> list[Any]:
        """Return the tokens of one text or list of tokens, with the phrases joined."""
        if type(line) is not str and _holds_token_lists(line):
            raise TypeError("phrases[...] takes one text or list of tokens; for many, use apply")
        return self.apply([line])[0]

    def set_output(self, *, transform: str | None = None) -> Self:
        """Let a pipeline ask its steps for tables. This step's output stays a `Corpus`.

        Parameters
        ----------
        transform : str or None
            Not used.

        Returns
        -------
        self
            This estimator.
        """
        return self

    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> np.ndarray:
        """Return the name of the one column of texts, which a pipeline asks each step for.

        Parameters
        ----------
        input_features : iterable of str or None
            The name of the input's column, which the output keeps. None stands for "text".

        Returns
        -------
        ndarray of str objects
            The name.
        """
        self._check_fitted()
        return np.array(["text"] if input_features is None else list(input_features), object)

    @cached_property
    def phrases_(self) -> dict[str, float]:
        """The score of each phrase of every pass, best first."""
        self._check_fitted()
        names = [str(name) for found in self._found for name in found.keys]
        scores = np.concatenate([found.scores for found in self._found])
        best: dict[str, float] = {}
        for row in np.argsort(-scores, kind="stable").tolist():
            best.setdefault(names[row], float(scores[row]))
        return best

    def _check_options(self) -> None:
        check_integer("min_count", self.min_count, 1, 1 << 53)
        check_choice("scoring", self.scoring, DEFAULT_THRESHOLDS)
        if self.threshold is not None and self.scoring == "npmi":
            check_number('threshold, with scoring="npmi",', self.threshold, low=-1, high=1)
        elif self.threshold is not None:
            check_number("threshold", self.threshold, above=0)
        check_integer("passes", self.passes, 1, MAX_PASSES)
        if not isinstance(self.delimiter, str):
            raise TypeError(f"delimiter must be a string; got {self.delimiter!r}")
        check_bytes("max_memory", self.max_memory, MIN_MEMORY)
        check_choice("progress", self.progress, ["auto", True, False])
        count_threads(self.n_jobs)

    def __sklearn_is_fitted__(self) -> bool:
        return "_tokenizer" in vars(self)

    def _fitted_tokenizer(self) -> Tokenizer:
        """Return the tokenizer of the training text, with the phrases that were found added."""
        try:
            return self._tokenizer
        except AttributeError:
            raise self._not_fitted_error() from None

    def _read_connectors(self) -> tuple[str, ...]:
        """Return the words that `connector_words` lists or names."""
        if isinstance(self.connector_words, str) and self.connector_words == "english":
            return tuple(ENGLISH_CONNECTORS.split())
        words = read_word_list("connector_words", self.connector_words)
        strings = tuple(word for word in words if isinstance(word, str))
        if len(strings) < len(words):
            raise TypeError(f"connector_words must be strings; got {words!r:.100}")
        return strings

    def _fit(self, source: Source | Corpus) -> Corpus:
        """Find the phrases, and return the text with those of all passes but the last joined."""
        with self._fitting(reset=False):
            connectors = self._read_connectors()
            corpus = as_corpus(source, self.n_jobs, self.progress)
            corpus._vocabulary.check_not_empty()
            if corpus.keys.integer:
                raise TypeError("phrases join strings, and these tokens are integers; convert them")
            corpus, passes, found = self._run_passes(corpus, connectors)
            # A saved model lists its connectors, since a file's name may mean nothing later.
            options = self.get_params() | {"connector_words": sorted(connectors) or None}
            self._set_fitted(dataclasses.replace(corpus._tokenizer, phrases=passes), found, options)
            return corpus

    def _run_passes(
        self, corpus: Corpus, connectors: tuple[str, ...]
    ) -> tuple[Corpus, tuple[PhraseSet, ...], list[ScoredPhrases]]:
        """Find phrases `passes` times, each time after joining those that were found before.

        Return the text that the last pass saw, all passes including any that the corpus came with,
        and the scores of the new ones.
        """
        n_threads = count_threads(self.n_jobs)
        threshold = DEFAULT_THRESHOLDS[self.scoring] if self.threshold is None else self.threshold
        passes = corpus._tokenizer.phrases
        found = []
        with progress_bar(self.progress, "phrases", None, "words") as bar:
            finder = PhraseFinder(
                npmi=self.scoring == "npmi",
                min_count=self.min_count,
                threshold=threshold,
                connectors=tuple(sorted(set(map(corpus._tokenizer.normalize, connectors)))),
                delimiter=self.delimiter,
                max_memory=check_bytes("max_memory", self.max_memory, MIN_MEMORY),
                n_threads=n_threads,
                report_progress=bar.update,
            )
            for number in range(1, self.passes + 1):
                corpus = corpus._join_phrases(passes, n_threads)
                phrases, scored = finder.find(corpus._encoded())
                log_info(
                    "Phrases: pass %d found %d phrases that score above %g",
                    number,
                    len(phrases),
                    threshold,
                )
                passes = (*passes, phrases)
                found.append(scored)
        return corpus, passes, found

    def _set_fitted(
        self, tokenizer: Tokenizer, found: list[ScoredPhrases], fitted_options: State
    ) -> None:
        """Store a fit: the tokenizer with all phrases, each pass's scores, and the options used."""
        vars(self).pop("phrases_", None)
        self._tokenizer = tokenizer
        self._found = found
        self._fitted_options = fitted_options

    def __setstate__(self, state: State) -> None:
        # A pickle from the time of format 1 has only scores, since its phrase sets have the text.
        if scores := state.pop("_scores", None):
            passes = zip(state["_tokenizer"].phrases[-len(scores) :], scores, strict=True)
            state["_found"] = [
                ScoredPhrases(Keys(*phrases.spellings), values) for phrases, values in passes
            ]
        super().__setstate__(state)

    def _state(self) -> State:
        return {
            "tokenizer": self._fitted_tokenizer().state(),
            "keys": {str(i): found.keys.state() for i, found in enumerate(self._found)},
            "scores": {str(i): found.scores for i, found in enumerate(self._found)},
            "options": self._fitted_options,
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        model = cls._from_options(state["options"])
        tokenizer = Tokenizer.from_state(state["tokenizer"])
        if not len(state["scores"]) == model.passes <= len(tokenizer.phrases):
            raise ValueError("it is damaged: its phrases do not fit its number of passes")
        # Any passes before these were joined in the training text already.
        first_pass = len(tokenizer.phrases) - model.passes
        found = []
        for i in range(model.passes):
            spellings = tokenizer.phrases[first_pass + i].spellings  # set in files of format 1
            if not spellings and str(i) not in state.get("keys", {}):
                raise ValueError("it is damaged: the phrases of a pass are missing")
            keys = Keys(*spellings) if spellings else Keys.from_state(state["keys"][str(i)])
            scores = check_stored_array(state["scores"][str(i)], np.float64, len(keys))
            found.append(ScoredPhrases(keys, scores))
        model._set_fitted(tokenizer, found, state["options"])
        return model

    @classmethod
    def _load_foreign(cls, name: str, file: io.BufferedReader) -> Self:
        """Open the phrases that gensim saved."""
        from fastvec.io.formats.gensim.saved_object import read_object
        from fastvec.io.formats.gensim.signature import is_pickle

        if not is_pickle(file):
            return super()._load_foreign(name, file)
        return cls._from_gensim(read_object(name, file))

    @classmethod
    def _from_gensim(cls, saved_object: SavedObject) -> Self:
        from fastvec.io.formats.gensim.phrases import read_phrases
        from fastvec.text.phrases.from_gensim import convert_options, convert_phrases

        saved = read_phrases(saved_object)
        model = cls._from_options(convert_options(saved))
        phrases, found = convert_phrases(saved)
        tokenizer = dataclasses.replace(UNKNOWN_TOKENIZER, phrases=(phrases,))
        model._set_fitted(tokenizer, [found], model.get_params())
        return model


def _holds_token_lists(line: object) -> bool:
    """Return whether what should be one line is many: a list of lists, or a `Corpus`."""
    if isinstance(line, SEQUENCES):
        return bool(line) and isinstance(line[0], SEQUENCES)
    return isinstance(line, Corpus)
