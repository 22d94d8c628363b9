"""The methods of `Vectors` that take texts. They import the tokenizers when called."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import NDArray

from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key, as_list
from fastvec.core.state import State
from fastvec.core.threads import MAX_THREADS, ThreadLimit
from fastvec.core.validation import DaskCollection, is_dask_collection
from fastvec.text.splitters import SplitFunction
from fastvec.text.tokenizer import is_subword
from fastvec.vectors.mapping import VectorMapping

if TYPE_CHECKING:
    from fastvec._native.subword.encoding import TextPooler
    from fastvec.text.subword.splitter import SubwordSplitter


class TextMethods(VectorMapping):
    """The part of `Vectors` that turns texts into tokens and vectors."""

    _pooler: TextPooler | None = None  # of a static model, once it has embedded a text

    @overload
    def embed(
        self,
        texts: DaskCollection,
        tokenizer: str | SplitFunction | None = ...,
        *,
        lowercase: bool | None = ...,
        weighting: str = ...,
        n_jobs: int | None = ...,
    ) -> Any: ...
    @overload
    def embed(
        self,
        texts: str | Iterable[str | Sequence[Key]],
        tokenizer: str | SplitFunction | None = ...,
        *,
        lowercase: bool | None = ...,
        weighting: str = ...,
        n_jobs: int | None = ...,
    ) -> NDArray[np.float32]: ...
    @fill_docstring()
    def embed(
        self,
        texts: Any,
        tokenizer: str | SplitFunction | None = None,
        *,
        lowercase: bool | None = None,
        weighting: str = "mean",
        n_jobs: int | None = -1,
    ) -> Any:
        """Return a vector for each text: the mean of the vectors of its known words.

        A static sentence model splits, truncates and scales as the library that made it does.

        Parameters
        ----------
        texts : str, or iterable of str or of lists of tokens
            A table or an array of one column holds texts too, and so does a Dask bag or Series.
        tokenizer : "whitespace", "words", "chinese", "icu", callable or None, default None
            How to split a string. None splits it as in training. A tokenizer that is given also
            splits the strings in a list, as in `Corpus`.
        lowercase : bool or None, default None
            Whether to lowercase the texts. None does as in training.
        weighting : "mean" or "sif", default "mean"
            "sif" gives common words less weight (Arora, Liang and Ma 2017).
        {n_jobs}

        Returns
        -------
        ndarray of shape (n_texts, dim), float32
            A text without a known word gets zeros. One string gives one vector. A Dask bag gives a
            lazy bag of rows, and a Dask Series a lazy DataFrame with the same index.
        """
        if type(texts) is not str and is_dask_collection(texts):
            from fastvec.vectors.dask import embed_lazily

            # A task has one thread, as Dask runs its own.
            given: State = {"tokenizer": tokenizer, "lowercase": lowercase, "weighting": weighting}
            return embed_lazily(self, texts, partial(TextMethods.embed, **given, n_jobs=1))
        if tokenizer is None and lowercase is None and weighting == "mean":
            # A static model's usual calls skip the steps and imports below.
            is_valid = n_jobs is None or (type(n_jobs) is int and 0 < abs(n_jobs) <= MAX_THREADS)
            if self._pooler is not None and type(texts) is str and is_valid:
                return self._pooler.mean(texts)
            if is_subword(splitter := self._tokenizer.splitter):
                return self._embed_subwords(splitter, texts, n_jobs)
        from fastvec.vectors.sentences import choose_tokenizer, embed_texts, split_lists

        chosen = choose_tokenizer(self, tokenizer, lowercase)
        with ThreadLimit(n_jobs):
            if isinstance(texts, str):
                return embed_texts(self, [texts], chosen, weighting, n_jobs)[0]
            texts = texts if tokenizer is None else split_lists(texts, chosen)
            return embed_texts(self, texts, chosen, weighting, n_jobs)

    def _embed_subwords(
        self,
        splitter: SubwordSplitter,
        texts: str | Iterable[str | Sequence[Key]],
        n_jobs: int | None,
    ) -> NDArray[np.float32]:
        """Do as `embed` with a static model's own rules."""
        from fastvec.vectors.subword_texts import embed_subword_texts, make_pooler

        if self._pooler is None:
            self._pooler = make_pooler(self, splitter)
        listed = [texts] if isinstance(texts, str) else texts
        rows = embed_subword_texts(self, splitter, listed, n_jobs, pooler=self._pooler)
        return rows[0] if isinstance(texts, str) else rows

    def tokenize(
        self,
        text: str,
        tokenizer: str | SplitFunction | None = None,
        *,
        lowercase: bool | None = None,
    ) -> list[Key]:
        """Return the tokens of a text, as `embed` sees them.

        Parameters
        ----------
        text : str
            One text.
        tokenizer : "whitespace", "words", "chinese", "icu", callable or None, default None
            How to split the text. None splits it as in training.
        lowercase : bool or None, default None
            Whether to lowercase the text. None does as in training.

        Returns
        -------
        list of keys
            The tokens in order, with phrases joined and without stop words. Unknown words are
            among them. A static sentence model gives the subwords that count in the mean.

        Examples
        --------
        >>> import fastvec as fv
        >>> vectors = fv.Vectors(["good", "film"], [[1, 0], [0, 1]])
        >>> vectors.tokenize("A good film!", "words", lowercase=True)
        ['a', 'good', 'film']
        """
        from fastvec.vectors.sentences import choose_tokenizer, tokenize_text

        if not isinstance(text, str):
            raise TypeError(f"tokenize takes one string; got {type(text).__name__}")
        return tokenize_text(self, text, choose_tokenizer(self, tokenizer, lowercase))

    def word_keys(self, words: Iterable[Key]) -> list[Key | None]:
        """Return each whole word as these vectors spell it in a key.

        A BPE model's key for the word "king" is "▁king" or "Ġking", whereas its key "king" ends
        other words. The commands and `fv.evaluate` find words by this rule.

        Parameters
        ----------
        words : iterable of keys
            Words as they stand in a text.

        Returns
        -------
        list of keys and None
            A static sentence model gives a word's one token, or None if it makes several of the
            word. Any other word stays as it is, whether or not it is stored.

        Examples
        --------
        >>> import fastvec as fv
        >>> fv.Vectors(["good", "film"], [[1, 0], [0, 1]]).word_keys(["film", "novel"])
        ['film', 'novel']
        """
        if isinstance(words, str):
            raise TypeError(f"word_keys takes a list of words; pass [{words!r:.60}]")
        listed = as_list(words)
        if not is_subword(splitter := self._tokenizer.splitter):
            return [*listed]
        return [*splitter.whole_tokens(list(map(str, listed)))]
