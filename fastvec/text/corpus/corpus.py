"""`Corpus`: text that has been read once, and can train any number of models."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvec._native.text.documents import find_document_offsets
from fastvec.base.saving import Saveable
from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key, Keys
from fastvec.core.logging import log_info
from fastvec.core.memory import call_aligned
from fastvec.core.progress import Progress
from fastvec.core.state import State, check_stored_array, is_sorted
from fastvec.core.threads import count_threads
from fastvec.io.checksums import verify_mapped
from fastvec.text.corpus import documents
from fastvec.text.encoded_text import NO_DOCUMENTS, EncodedText
from fastvec.text.encoding import encode, join_passes, split_listed_texts
from fastvec.text.hashed_keys import derive_salt
from fastvec.text.sources.fields import Field, make_field
from fastvec.text.sources.reading import Source, read_source
from fastvec.text.splitters import SplitFunction, UnknownSplitter, WhitespaceSplitter
from fastvec.text.tokenizer import (
    DEFAULT_TOKENIZER,
    UNKNOWN_TOKENIZER,
    Tokenizer,
    WordList,
    hash_stop_words,
    read_word_list,
)
from fastvec.text.unspaced_scripts import check_segmented
from fastvec.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from collections.abc import Sequence

    from distributed import Client
    from typing_extensions import Self

    from fastvec.text.corpus.shards import Shards
    from fastvec.text.phrases.phrase_set import PhraseSet


@fill_docstring()
class Corpus(Saveable):
    """Text as word ids, with its vocabulary.

    It is a sequence of documents, one for each input line or row, empty ones too. `corpus[i]` is a
    document's list of tokens. `corpus[rows]`, for a slice, a boolean mask or a list of indices, is
    a new `Corpus` of those documents, with a vocabulary and counts of its own.

    Parameters
    ----------
    source : str, path or iterable
        A `str` or `Path` is a file, folder, glob or URL, compressed or not, and a list of `Path` is
        files. Any other iterable yields lines: strings, or sequences of strings or integers.
    tokenizer : "whitespace", "words", "chinese", "icu" or callable, optional
        How strings are split; by default, at white space. "words" drops punctuation, and
        "chinese" segments with jieba. "icu" segments Japanese, Thai, Lao, Khmer and Burmese. A
        function gets a line and returns its tokens. A tokenizer that is given also splits the
        strings in a list, which are otherwise ready tokens.
    lowercase : bool, default False
        Whether every token is lowered.
    encoding : str, default "utf-8"
        The encoding of files, and of lines that are bytes.
    field : str or int, optional
        The column that holds the text in CSV, JSON, Parquet, Arrow, a DataFrame or dictionaries:
        its name, or its position counted from 0.
    header : bool, optional
        Whether a CSV file has a header. By default it has one if `field` is a name, or if its
        first row has words above columns of numbers.
    delimiter : str, optional
        The separator of a CSV file. By default it is a tab, comma, semicolon or bar, by content.
    stop_words : list, path, "english" or None
        Tokens to drop: a list, a UTF-8 file with one to a line, or scikit-learn's English list.
    user_dictionary : list, path or None
        More words for the Chinese segmenter, as jieba's entries `word [count] [tag]`.
    client : distributed.Client, optional
        A Dask client, whose workers then read the files or the bag, and keep the ids.
    {n_jobs}
    progress : bool or "auto", default False
        Whether to show a progress bar. "auto" shows one in a terminal or a notebook.

    Attributes
    ----------
    keys : sequence of str or int
        Every distinct token, by falling count and then by key.
    counts : ndarray of int64
        How often each key occurs.
    n_tokens : int
        The sum of the counts.
    n_documents : int
        The number of documents, which `len` also gives.
    ids : ndarray of int32
        The text as rows of `keys`, with -1 after each document that has tokens.

    Examples
    --------
    >>> import fastvec as fv
    >>> corpus = fv.Corpus(["The cat sat.", "", "The dog!"], tokenizer="words", lowercase=True)
    >>> corpus.keys[:2], corpus.n_tokens, corpus.n_documents
    (['the', 'cat'], 5, 3)
    >>> corpus[-1]
    ['the', 'dog']
    >>> list(corpus[1:])
    [[], ['the', 'dog']]
    """

    keys: Keys
    counts: NDArray[np.int64]
    n_tokens: int
    _empty_documents: NDArray[np.int64]  # the numbers of those that `ids` leaves out
    _tokenizer: Tokenizer
    _shards: Shards | None  # the ids, if a cluster keeps them

    def __init__(
        self,
        source: Source,
        *,
        tokenizer: str | SplitFunction | None = None,
        lowercase: bool = False,
        encoding: str = "utf-8",
        field: str | int | None = None,
        header: bool | None = None,
        delimiter: str | None = None,
        stop_words: WordList = None,
        user_dictionary: WordList = None,
        client: Client | None = None,
        n_jobs: int | None = -1,
        progress: Progress = False,
    ) -> None:
        words = read_word_list("stop_words", stop_words)
        splitter = WhitespaceSplitter.name if tokenizer is None else tokenizer
        rules = Tokenizer.from_options(splitter, lowercase, words, user_dictionary)
        column = make_field(field, header, delimiter)
        if isinstance(source, Corpus) and rules == DEFAULT_TOKENIZER and column is None:
            corpus = source  # Reading its tokens again would only lose its tokenizer and phrases.
        else:
            corpus = self._read(
                source,
                rules,
                client,
                n_jobs,
                progress,
                encoding,
                column,
                split_lists=tokenizer is not None,
            )
        vars(self).update(vars(corpus))
        if words:  # A salt from the text, in place of a random one, makes files repeatable.
            hashed = hash_stop_words(words, derive_salt(self.keys.text, self.counts))
            self._tokenizer = replace(self._tokenizer, stop_words=hashed)

    @classmethod
    def from_ids(cls, ids: ArrayLike, offsets: ArrayLike, keys: Iterable[Key]) -> Self:
        """Make a corpus from text that is numbered already.

        The result is that of passing the documents as lists of tokens: the keys are normalised to
        NFC and sorted by count, and unused ones are dropped. So its `ids` are not the given ones.

        Parameters
        ----------
        ids : array-like of int
            The tokens of all documents, one after another, as indices into `keys`.
        offsets : array-like of int
            Document `i` is `ids[offsets[i]:offsets[i + 1]]`. They run from 0 to `len(ids)`.
        keys : list of str or of int
            The distinct token that each id stands for.

        Returns
        -------
        Corpus
            A corpus of `len(offsets) - 1` documents, which shares no memory with the arguments.

        Examples
        --------
        >>> import fastvec as fv
        >>> list(fv.Corpus.from_ids([1, 0, 1], [0, 2, 2, 3], ["cat", "the"]))
        [['the', 'cat'], [], ['the']]
        """
        return cls._of(documents.text_from_ids(ids, offsets, keys), UNKNOWN_TOKENIZER)

    @classmethod
    def _read(
        cls,
        source: Source,
        tokenizer: Tokenizer,
        client: Client | None,
        n_jobs: int | None,
        progress: Progress,
        encoding: str = "utf-8",
        field: Field | None = None,
        split_lists: bool = False,
    ) -> Self:
        """Read a source with a ready tokenizer: on the workers of `client` if they can, or here.

        With `split_lists`, a list of strings holds texts, and not ready tokens.
        """
        n_threads = count_threads(n_jobs)
        shards = None
        if client is not None and _workers_can_read(source):
            from fastvec.text.corpus.shards import read_shards

            shards, text = read_shards(
                source, tokenizer, client, progress, encoding, field, split_lists
            )
            passes_to_join: tuple[PhraseSet, ...] = ()  # The workers have joined them.
        else:
            lines = read_source(source, field, encoding, blocks=tokenizer.splits_natively)
            if split_lists:
                lines = split_listed_texts(lines, tokenizer, encoding)
            without_phrases = replace(tokenizer, phrases=())
            text = encode(lines, without_phrases, n_threads, encoding=encoding, progress=progress)
            passes_to_join = tokenizer.phrases
        log_info(
            "read %d documents (%d empty): %d tokens, %d distinct",
            text.n_documents,
            len(text.empty_documents),
            text.vocabulary.n_tokens,
            len(text.keys),
        )
        # Long phrases look like unsegmented clauses, so only text without them is checked.
        if text.split_natively and passes_to_join == tokenizer.phrases:
            check_segmented(text.keys, text.counts)
        if not text.split_natively and isinstance(tokenizer.splitter, WhitespaceSplitter):
            # The tokens came ready, so the default tokenizer says nothing of how they were split.
            tokenizer = replace(tokenizer, splitter=UnknownSplitter())
        return cls._of(join_passes(text, passes_to_join, n_threads), tokenizer, shards)

    @classmethod
    def _of(cls, text: EncodedText, tokenizer: Tokenizer, shards: Shards | None = None) -> Self:
        """Return a corpus that takes over a text's arrays, and makes them read-only.

        With `shards`, the cluster holds the ids and `text` has none. Pickles name this method.
        """
        corpus = cls.__new__(cls)
        text.ids.flags.writeable = False
        text.counts.flags.writeable = False
        corpus.keys, corpus.counts = text.vocabulary
        corpus.n_tokens = text.vocabulary.n_tokens
        corpus._empty_documents = text.empty_documents
        corpus._tokenizer = tokenizer
        corpus._shards = shards
        if shards is None:
            corpus.ids = text.ids
        if text.n_documents is not None:
            corpus.n_documents = text.n_documents
        return corpus

    @cached_property
    def ids(self) -> NDArray[np.int32]:
        """The text as rows of `keys`, with -1 after each document that has tokens.

        The ids that a cluster keeps come to this process when they are first used.
        """
        assert self._shards is not None
        return self._shards.gather()

    @cached_property
    def n_documents(self) -> int:
        """The number of documents, empty ones too."""
        return len(self._offsets) - 1

    @cached_property
    def _offsets(self) -> NDArray[np.int64]:
        """Where each document starts in `ids`, and where the last ends. This reads all the ids."""
        verify_mapped(self.counts)
        return find_document_offsets(self.ids, self._empty_documents, len(self.keys))

    def __len__(self) -> int:
        return self.n_documents

    @overload
    def __getitem__(self, rows: int | np.integer[Any]) -> list[Any]: ...
    @overload
    def __getitem__(self, rows: slice | Sequence[int] | NDArray[Any]) -> Self: ...
    def __getitem__(self, rows: slice | ArrayLike) -> list[Any] | Self:
        """Return one document's tokens, or a `Corpus` of the documents that `rows` selects."""
        if isinstance(rows, int | np.integer) and not isinstance(rows, bool):
            documents.check_document_number(int(rows), self.n_documents)
            return self._tokens_of(int(rows) % self.n_documents)
        numbers = documents.document_numbers(rows, self.n_documents)
        text = documents.select_documents(self._encoded(), self._offsets, numbers)
        return self._of(text, self._tokenizer)

    def __iter__(self) -> Iterator[list[Any]]:
        """Yield each document's list of tokens."""
        return map(self._tokens_of, range(self.n_documents))

    def _tokens_of(self, number: int) -> list[Key]:
        """Return the tokens of the document with this number, which is not checked."""
        start, stop = self._offsets[number : number + 2].tolist()
        return self.keys.at(self.ids[start : stop - 1]) if start < stop else []

    def __repr__(self) -> str:
        return f"<Corpus: {self.n_tokens:,} tokens, {len(self.keys):,} distinct>"

    def __reduce__(self) -> tuple[Any, ...]:
        return call_aligned, (self._of, self._encoded(), self._tokenizer)

    @property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.keys, self.counts)

    def _encoded(self) -> EncodedText:
        """Return this text without its tokenizer, fetching the ids from any cluster."""
        return EncodedText(
            self.ids,
            self._vocabulary,
            empty_documents=self._empty_documents,
            n_documents=vars(self).get("n_documents"),
        )

    def _shards_on(self, client: Client) -> Shards:
        """Return the ids as the workers of `client` hold them, sending them there if need be."""
        from fastvec.text.corpus.shards import Shards

        if self._shards is None or self._shards.cluster.client is not client:
            return Shards.scatter(self.ids, client)
        self._shards.cluster.find_workers()
        return self._shards

    def _join_phrases(self, passes: tuple[PhraseSet, ...], n_threads: int) -> Self:
        """Return this text with the phrases of all `passes`, the first of which it may have had."""
        done = self._tokenizer.phrases
        if passes[: len(done)] != done:
            raise ValueError("this Corpus has other phrases joined already; pass the plain one")
        verify_mapped(self.counts)
        text = join_passes(self._encoded(), passes[len(done) :], n_threads)
        return self._of(text, replace(self._tokenizer, phrases=passes))

    def _state(self) -> State:
        state = {"ids": self.ids, **self._vocabulary.state(), "tokenizer": self._tokenizer.state()}
        if len(self._empty_documents):
            state["empty_documents"] = self._empty_documents
        return state

    @classmethod
    def _from_state(cls, state: State) -> Self:
        vocabulary = Vocabulary.from_state(state)
        vocabulary.keys.check()
        counts = vocabulary.counts
        if len(counts) and (counts[-1] < 1 or not is_sorted(counts[::-1])):
            raise ValueError("the counts are out of order")
        ids = check_stored_array(state["ids"], np.int32, None)
        if counts.sum(dtype=float) > len(ids):
            raise ValueError("the counts do not fit the text")
        empty_documents = check_stored_array(
            state.get("empty_documents", NO_DOCUMENTS), np.int64, None
        )
        text = EncodedText(ids, vocabulary, empty_documents=empty_documents)
        return cls._of(text, Tokenizer.from_state(state["tokenizer"]))


def as_corpus(
    source: Source,
    n_jobs: int | None,
    progress: Progress,
    client: Client | None = None,
    rules: Tokenizer = DEFAULT_TOKENIZER,
) -> Corpus:
    """Return a `Corpus` as it is, after verifying its file. Read any other source with `rules`."""
    if hasattr(source, "tocsr") or hasattr(getattr(source, "matrix", None), "tocsr"):
        raise TypeError("this needs text; only GloVe trains on a matrix of counts")
    if not isinstance(source, Corpus):
        return Corpus._read(source, rules, client, n_jobs, progress)
    verify_mapped(source.counts)  # Training reads all of a loaded corpus in any case.
    return source


def _workers_can_read(source: Source) -> bool:
    """Return whether a cluster's workers can read a source themselves: files, or a Dask bag."""
    if isinstance(source, list | tuple):
        return bool(source) and isinstance(source[0], os.PathLike)
    return isinstance(source, str | os.PathLike) or type(source).__module__.startswith("dask.bag")
