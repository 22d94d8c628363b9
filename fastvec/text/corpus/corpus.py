"""Text that has been read once, and can train any number of models."""

import os
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastvec.base.saving import Saveable
from fastvec.core.keys import Keys
from fastvec.core.memory import call_aligned
from fastvec.core.progress import Progress
from fastvec.core.state import State, checked_array, is_sorted
from fastvec.core.threads import count_threads
from fastvec.io.checksums import verify_mapped
from fastvec.text.chinese import check_segmented
from fastvec.text.encoded_text import EncodedText
from fastvec.text.encoding import encode
from fastvec.text.hashed_keys import derive_salt
from fastvec.text.phrases.phrase_set import PhraseSet, join_passes
from fastvec.text.sources.reading import Source, read_source
from fastvec.text.splitters import SplitFunction, UnknownSplitter, WhitespaceSplitter
from fastvec.text.tokenizer import (
    DEFAULT_TOKENIZER,
    Tokenizer,
    WordList,
    hash_stop_words,
    read_word_list,
)
from fastvec.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from fastvec.text.corpus.shards import Shards


class Corpus(Saveable):
    """Text as word ids, with its vocabulary.

    A `str` or `Path` is a file, folder, glob or URL, compressed or not, and a list of `Path` is
    files. Any other iterable yields lines: strings, or sequences of strings or integers. `field`
    picks from JSON Lines, CSV, Parquet, a DataFrame or dictionaries.

    `tokenizer` is "whitespace", "words", "chinese" or a function. `stop_words` and
    `user_dictionary` are lists of words, or files with one to a line. With a Dask `client`, its
    workers read files or a bag, and keep the ids.

    Attributes:
        keys: every distinct token, by falling count and then by key.
        counts: how often each occurs.
        n_tokens: their sum.
        ids: the text as rows of `keys`, with -1 after each line.
    """

    keys: Keys
    counts: NDArray[np.int64]
    n_tokens: int
    _tokenizer: Tokenizer
    _shards: "Shards | None"

    def __init__(
        self,
        source: Source,
        *,
        tokenizer: str | SplitFunction = "whitespace",
        lowercase: bool = False,
        encoding: str = "utf-8",
        field: str | None = None,
        stop_words: WordList = None,
        user_dictionary: WordList = None,
        client: Any = None,
        n_jobs: int | None = -1,
        progress: Progress = False,
    ) -> None:
        stop_words = read_word_list("stop_words", stop_words)
        rules = Tokenizer.from_options(tokenizer, lowercase, stop_words, user_dictionary)
        vars(self).update(
            vars(self._read(source, rules, client, n_jobs, progress, encoding, field))
        )
        if stop_words:  # A salt from the text, in place of a random one, makes files repeatable.
            hashed = hash_stop_words(stop_words, derive_salt(self.keys.text, self.counts))
            self._tokenizer = replace(self._tokenizer, stop_words=hashed)

    @classmethod
    def _read(
        cls,
        source: Source,
        rules: Tokenizer,
        client: Any,
        n_jobs: int | None,
        progress: Progress,
        encoding: str = "utf-8",
        field: str | None = None,
    ) -> "Corpus":
        n_threads, shards = count_threads(n_jobs), None
        unjoined: tuple[PhraseSet, ...] = ()
        if client is not None and _is_for_workers(source):
            from fastvec.text.corpus.shards import read_shards

            shards, text = read_shards(source, rules, client, progress, encoding, field)
        else:
            lines = read_source(source, field, encoding, blocks=rules.splits_natively)
            plain, unjoined = replace(rules, phrases=()), rules.phrases
            text = encode(lines, plain, n_threads, encoding=encoding, progress=progress)
        if not text.split_natively:
            if isinstance(
                rules.splitter, WhitespaceSplitter
            ):  # the tokens came ready, split in some unknown way
                rules = replace(rules, splitter=UnknownSplitter())
        elif unjoined == rules.phrases:  # or the check would take long phrases for unsegmented text
            check_segmented(text.keys, text.counts)
        return cls._of(join_passes(text, unjoined, n_threads), rules, shards)

    @classmethod
    def _of(
        cls, text: EncodedText, tokenizer: Tokenizer, shards: "Shards | None" = None
    ) -> "Corpus":
        corpus = cls.__new__(cls)
        text.ids.flags.writeable = text.counts.flags.writeable = False
        corpus.keys, corpus.counts, corpus.n_tokens = text.keys, text.counts, int(text.counts.sum())
        corpus._tokenizer, corpus._shards = tokenizer, shards
        if shards is None:
            corpus.ids = text.ids
        return corpus

    @cached_property
    def ids(self) -> NDArray[np.int32]:
        """Those of a cluster's corpus come to this process only when they are first used."""
        assert self._shards is not None
        return self._shards.gather()

    def _shards_on(self, client: Any) -> "Shards":
        from fastvec.text.corpus.shards import Shards

        if self._shards is None or self._shards.cluster.client is not client:
            return Shards.of(self.ids, client)
        self._shards.cluster.find_workers()
        return self._shards

    def __reduce__(self) -> tuple[Any, ...]:
        return call_aligned, (self._of, self._encoded(), self._tokenizer)

    def _encoded(self) -> EncodedText:
        return EncodedText(self.ids, self._vocabulary)

    def _join_phrases(self, passes: tuple[PhraseSet, ...], n_threads: int) -> "Corpus":
        """Return this text with the phrases of all these passes, some of which it may have had."""
        done = self._tokenizer.phrases
        if passes[: len(done)] != done:
            raise ValueError("this Corpus has other phrases joined already; pass the plain one")
        verify_mapped(self.counts)
        text = join_passes(self._encoded(), passes[len(done) :], n_threads)
        return self._of(text, replace(self._tokenizer, phrases=passes))

    def __repr__(self) -> str:
        return f"<Corpus: {self.n_tokens:,} tokens, {len(self.keys):,} distinct>"

    @property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.keys, self.counts)

    def _state(self) -> State:
        return {
            "ids": self.ids,
            "keys": self.keys.state(),
            "counts": self.counts,
            "tokenizer": self._tokenizer.state(),
        }

    @classmethod
    def _from_state(cls, state: State) -> "Corpus":
        keys = Keys.from_state(state["keys"])
        keys.check()
        counts = checked_array(state["counts"], np.int64, len(keys))
        if len(counts) and (counts[-1] < 1 or not is_sorted(counts[::-1])):
            raise ValueError("the counts are out of order")
        ids = checked_array(state["ids"], np.int32, None)
        if counts.sum(dtype=float) > len(ids):
            raise ValueError("the counts do not fit the text")
        return cls._of(
            EncodedText(ids, Vocabulary(keys, counts)), Tokenizer.from_state(state["tokenizer"])
        )


def as_corpus(
    source: Any,
    n_jobs: int | None,
    progress: Progress,
    client: Any = None,
    rules: Tokenizer = DEFAULT_TOKENIZER,
) -> Corpus:
    if hasattr(source, "tocsr") or hasattr(getattr(source, "matrix", None), "tocsr"):
        raise TypeError("this needs text; only GloVe trains on a matrix of counts")
    if not isinstance(source, Corpus):
        return Corpus._read(source, rules, client, n_jobs, progress)
    verify_mapped(source.counts)  # Training reads all of a loaded corpus.
    return source


def _is_for_workers(source: Any) -> bool:
    """Say whether a cluster's workers can read a source themselves: files, or a Dask bag."""
    if isinstance(source, list | tuple):
        return bool(source) and isinstance(source[0], os.PathLike)
    return isinstance(source, str | os.PathLike) or type(source).__module__.startswith("dask.bag")
