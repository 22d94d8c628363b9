"""Text that has been read once, and can train any number of models."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastvec.core.checks import check_choice
from fastvec.core.container import Saveable, State, checked
from fastvec.core.keys import Keys
from fastvec.core.progress import Progress
from fastvec.core.threads import count_threads
from fastvec.text.chinese import check_segmented
from fastvec.text.encoding import encode
from fastvec.text.sources import Source, read_source
from fastvec.text.tokenizer import BUILT_IN, Splitter, Tokenizer, WordList


class Corpus(Saveable):
    """Text as word ids, with its vocabulary.

    A `str` or `Path` is a file, folder, glob or URL, compressed or not, and a list of `Path` is
    files. Any other iterable yields lines: strings, or sequences of strings or integers. `field`
    picks from JSON Lines, CSV, Parquet, a DataFrame or dictionaries.

    `tokenizer` is "whitespace", "words", "chinese" or a function. `stop_words` and
    `user_dictionary` are lists of words, or files with one to a line.

    Attributes:
        keys: every distinct token, by falling count and then by key.
        counts: how often each occurs.
        n_tokens: their sum.
        ids: the text as rows of `keys`, with -1 after each line.
    """

    _kind = "Corpus"

    def __init__(
        self,
        source: Source,
        *,
        tokenizer: str | Splitter = "whitespace",
        lowercase: bool = False,
        encoding: str = "utf-8",
        field: str | None = None,
        stop_words: WordList = None,
        user_dictionary: WordList = None,
        n_jobs: int | None = -1,
        progress: Progress = False,
    ) -> None:
        if tokenizer is None:
            check_choice("tokenizer", tokenizer, BUILT_IN)
        rules = Tokenizer.of(tokenizer, lowercase, stop_words, user_dictionary)
        n_threads = count_threads(n_jobs)
        lines = read_source(source, field, encoding, blocks=rules.alphabet is not None)
        text = encode(lines, rules, n_threads, encoding=encoding, progress=progress)
        if text.split_natively:
            check_segmented(text.keys, text.counts)
        elif tokenizer == "whitespace":  # the tokens came ready, split in some unknown way
            rules = replace(rules, split=None)
        self._set(text.ids, text.keys, text.counts, rules)

    def _set(self, ids: np.ndarray, keys: Keys, counts: np.ndarray, tokenizer: Tokenizer) -> None:
        ids.flags.writeable = counts.flags.writeable = False
        self.ids, self.keys, self.counts, self._tokenizer = ids, keys, counts, tokenizer
        self.n_tokens = int(counts.sum())

    def __repr__(self) -> str:
        return f"<Corpus: {self.n_tokens:,} tokens, {len(self.keys):,} distinct>"

    def count_words(self, min_count: int, max_vocab: int | None) -> int:
        """Return how many of the first keys make the vocabulary; raise if none does."""
        if self.n_tokens == 0:
            raise ValueError("the corpus is empty: its source gave no tokens")
        if self.counts[0] < min_count:
            raise ValueError(
                f"min_count={min_count} removes every word: the commonest, {self.keys[0]!r}, has "
                f"a count of {self.counts[0]}; lower min_count or add text"
            )
        return min(int(np.count_nonzero(self.counts >= min_count)), max_vocab or len(self.keys))

    def _state(self) -> State:
        return {
            "ids": self.ids,
            "keys": self.keys.state(),
            "counts": self.counts,
            "tokenizer": self._tokenizer.state(),
        }

    @classmethod
    def _from_state(cls, state: State) -> "Corpus":
        corpus, keys = cls.__new__(cls), Keys.from_state(state["keys"])
        counts = checked(state["counts"], np.int64, len(keys))
        if len(counts) and (counts[-1] < 1 or (np.diff(counts) > 0).any()):
            raise ValueError("the counts are out of order")
        ids = checked(state["ids"], np.int32, None)
        corpus._set(ids, keys, counts, Tokenizer.from_state(state["tokenizer"]))
        return corpus


def as_corpus(source: Any, n_jobs: int | None, progress: Progress) -> Corpus:
    if hasattr(source, "tocsr") or hasattr(getattr(source, "matrix", None), "tocsr"):
        raise TypeError("this needs text; only GloVe trains on a matrix of counts")
    return (
        source if isinstance(source, Corpus) else Corpus(source, n_jobs=n_jobs, progress=progress)
    )
