"""Finds words that belong together, such as `new_york`, and joins them into single tokens."""

import dataclasses
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from fastvec.base.estimator import Estimator
from fastvec.core.keys import Keys
from fastvec.core.progress import Progress, progress_bar
from fastvec.core.state import State, checked_array
from fastvec.core.threads import count_threads
from fastvec.core.validation import check_bytes, check_choice, check_integer, check_number
from fastvec.text.corpus.corpus import Corpus, as_corpus
from fastvec.text.encoding import check_texts, encode, tokenize_few
from fastvec.text.phrases.collocations import Finder, Scored
from fastvec.text.sources.columns import check_one_text_column, unwrap_single_column
from fastvec.text.sources.reading import Source
from fastvec.text.splitters import SplitFunction
from fastvec.text.tokenizer import Tokenizer, WordList, read_word_list

THRESHOLDS = {"count": 10.0, "npmi": 0.5}
ENGLISH = "a an and at by for from in of on or the to with without"
LEAST_MEMORY = 1 << 20
MAX_PASSES = 16
SEQUENCES = list | tuple


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class Phrases(Estimator):
    """Joins two neighbouring words whose score is above `threshold`.

    Attributes:
        min_count: rarer pairs are never joined.
        threshold: by default 10 for "count" and 0.5 for "npmi".
        scoring: "count" (Mikolov et al. 2013) or "npmi", normalised mutual information.
        passes: each further pass may join what the earlier ones made.
        connector_words: words that may stand inside a phrase but not at its ends, as in
            `bank_of_england`: a list, a file with one to a line, or "english".
        delimiter: what goes between the words.
        max_memory: for counting pairs. With less, the encoded text is read more often.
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

    def _check_options(self) -> None:
        check_integer("min_count", self.min_count, 1, 1 << 53)
        check_choice("scoring", self.scoring, THRESHOLDS)
        if self.threshold is not None and self.scoring == "npmi":
            check_number('threshold, with scoring="npmi",', self.threshold, low=-1, high=1)
        elif self.threshold is not None:
            check_number("threshold", self.threshold, above=0)
        check_integer("passes", self.passes, 1, MAX_PASSES)
        if not isinstance(self.delimiter, str):
            raise TypeError(f"delimiter must be a string; got {self.delimiter!r}")
        check_bytes("max_memory", self.max_memory, LEAST_MEMORY)
        check_choice("progress", self.progress, ["auto", True, False])
        count_threads(self.n_jobs)

    def fit(self, source: Source | Corpus, y: object = None) -> "Phrases":
        """Find the phrases of a `Corpus`, or of anything that it takes."""
        self._fit(source)
        return self

    def fit_transform(self, source: Source | Corpus, y: object = None) -> Corpus:
        """Find the phrases and return the text with them joined, reading it once."""
        return self.transform(self._fit(source))

    def transform(
        self, source: Source | Corpus, tokenizer: str | SplitFunction | None = None
    ) -> Corpus:
        """Return a `Corpus` with the phrases joined. What is trained on it joins them in `embed`.

        Any other source is split as in `fit`, unless `tokenizer` says otherwise.
        """
        rules, n_threads = self._rules().with_overrides(tokenizer), count_threads(self.n_jobs)
        if not isinstance(source, Corpus):
            return as_corpus(source, self.n_jobs, self.progress, rules=rules)
        if tokenizer is not None:
            raise ValueError("a Corpus is split already, so it takes no tokenizer")
        return source._join_phrases(rules.phrases, n_threads)

    def apply(
        self, lines: Iterable[str | Sequence[str]], tokenizer: str | SplitFunction | None = None
    ) -> list[list[Any]]:
        """Return the tokens of each text or list of tokens, with the phrases joined."""
        rules = self._rules().with_overrides(tokenizer)
        if (few := tokenize_few(lines, rules)) is not None:
            return few
        if isinstance(lines, str):
            raise TypeError("apply takes a list or column of texts; for one, use phrases[text]")
        lines = unwrap_single_column(lines)
        check_texts(lines)
        check_one_text_column(lines)
        text = encode(lines, rules, count_threads(self.n_jobs), keep_empty_lines=True)
        tokens = np.array([*text.keys[:], None], object)[text.ids]
        ends = np.flatnonzero(text.ids < 0).tolist()
        return [tokens[start + 1 : stop].tolist() for start, stop in pairwise([-1, *ends])]

    def __getitem__(self, line: str | Sequence[str]) -> list[Any]:
        """Return the tokens of one text or list of tokens, with the phrases joined."""
        if isinstance(line, SEQUENCES) and line and isinstance(line[0], SEQUENCES):
            raise TypeError("phrases[...] takes one text or list of tokens; for many, use apply")
        return self.apply([line])[0]

    @cached_property
    def phrases_(self) -> dict[str, float]:
        """The score of each phrase of every pass, best first."""
        self._rules()  # This raises before a fit.
        names = [str(name) for found in self._found for name in found.keys]
        scores = np.concatenate([found.scores for found in self._found])
        best: dict[str, float] = {}
        for row in np.argsort(-scores, kind="stable").tolist():
            best.setdefault(names[row], float(scores[row]))
        return best

    def _rules(self) -> Tokenizer:
        self._check_fitted()
        return self._tokenizer

    def __sklearn_is_fitted__(self) -> bool:
        return "_tokenizer" in vars(self)

    def _connectors(self) -> tuple[str, ...]:
        if isinstance(self.connector_words, str) and self.connector_words == "english":
            return tuple(ENGLISH.split())
        words = read_word_list("connector_words", self.connector_words)
        if not all(isinstance(word, str) for word in words):
            raise TypeError(f"connector_words must be strings; got {words!r:.100}")
        return words

    def _fit(self, source: Source | Corpus) -> Corpus:
        """Return the text with all passes but the last joined."""
        with self._fitting(reset=False):
            connectors, n_threads = self._connectors(), count_threads(self.n_jobs)
            corpus = as_corpus(source, self.n_jobs, self.progress)
            corpus._vocabulary.check_not_empty()
            if corpus.keys.integer:
                raise TypeError("phrases join strings, and these tokens are integers; convert them")
            sets, found = corpus._tokenizer.phrases, list[Scored]()
            with progress_bar(self.progress, "phrases", None, "words") as bar:
                finder = Finder(
                    self.scoring == "npmi",
                    self.min_count,
                    THRESHOLDS[self.scoring] if self.threshold is None else self.threshold,
                    tuple(sorted(set(map(corpus._tokenizer.normalize, connectors)))),
                    self.delimiter,
                    check_bytes("max_memory", self.max_memory, LEAST_MEMORY),
                    n_threads,
                    bar,
                )
                for _ in range(self.passes):
                    corpus = corpus._join_phrases(sets, n_threads)
                    phrases, scored = finder.find(corpus._encoded())
                    sets = (*sets, phrases)
                    found.append(scored)
            listed = sorted(connectors) or None  # not a file's name, which may mean nothing later
            options = self.get_params() | {"connector_words": listed}
            self._set(dataclasses.replace(corpus._tokenizer, phrases=sets), found, options)
            return corpus

    def _set(self, tokenizer: Tokenizer, found: list[Scored], options: State) -> None:
        vars(self).pop("phrases_", None)
        self._tokenizer, self._found, self._fitted_options = tokenizer, found, options

    def __setstate__(self, state: State) -> None:
        if scores := state.pop("_scores", None):  # The pickle is from the time of format 1.
            passes = zip(state["_tokenizer"].phrases[-len(scores) :], scores, strict=True)
            state["_found"] = [Scored(Keys(*found.spellings), values) for found, values in passes]
        super().__setstate__(state)

    def _state(self) -> State:
        return {
            "tokenizer": self._rules().state(),
            "keys": {str(i): found.keys.state() for i, found in enumerate(self._found)},
            "scores": {str(i): found.scores for i, found in enumerate(self._found)},
            "options": self._fitted_options,
        }

    @classmethod
    def _from_state(cls, state: State) -> "Phrases":
        model = cls._from_options(state["options"])
        tokenizer = Tokenizer.from_state(state["tokenizer"])
        if not len(state["scores"]) == model.passes <= len(tokenizer.phrases):
            raise ValueError("it is damaged: its phrases do not fit its number of passes")
        found, first_pass = [], len(tokenizer.phrases) - model.passes
        for i in range(model.passes):
            spellings = tokenizer.phrases[first_pass + i].spellings
            if not spellings and str(i) not in state.get("keys", {}):
                raise ValueError("it is damaged: the phrases of a pass are missing")
            keys = Keys(*spellings) if spellings else Keys.from_state(state["keys"][str(i)])
            found.append(
                Scored(keys, checked_array(state["scores"][str(i)], np.float64, len(keys)))
            )
        model._set(tokenizer, found, state["options"])
        return model
