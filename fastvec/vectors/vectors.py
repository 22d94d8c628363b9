"""`Vectors`: what trainers return and `fv.load` opens.

Some methods import their modules when called, so that serving needs NumPy alone.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

import fastvec
from fastvec.base.spellings import ExplainsNames, explain_keywords
from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key, as_keys, is_key
from fastvec.core.validation import check_choice, check_integer, check_size
from fastvec.text.splitters import SplitFunction
from fastvec.vectors.analogy import METHODS
from fastvec.vectors.exchange.methods import ExchangeMethods
from fastvec.vectors.queries.cosines import CosineMethods
from fastvec.vectors.queries.filters import QUERY_ENTRIES, Among
from fastvec.vectors.queries.ranking import rank_keys, search_batch
from fastvec.vectors.queries.results import ScoredKeys, ScoredPairs, SearchResult
from fastvec.vectors.queries.terms import Query, resolve_each
from fastvec.vectors.text_methods import TextMethods

if TYPE_CHECKING:
    from scipy.sparse import csr_array
    from typing_extensions import Self

    from fastvec import Index


class Vectors(CosineMethods, TextMethods, ExchangeMethods, ExplainsNames):
    """An immutable mapping from keys, which are strings or integers, to the rows of a matrix.

    `vectors[key]` gives a vector, and `vectors[keys]` a matrix. Vectors that were trained with
    subwords also compose one for an unseen word, though `in` is true only of stored keys.

    Every query is exact, and safe from many threads at once. A zero vector has a cosine of 0
    with everything. Equal scores come in row order. In a query, integers are always keys, and
    floats make a vector.

    Parameters
    ----------
    keys : iterable of str or int
        Distinct keys, which are all strings or all integers.
    matrix : array-like of shape (n_keys, dim)
        A finite row for each key. It is copied as float32.
    counts : array-like of int or None, default None
        How often each key occurred in the training text.

    Examples
    --------
    >>> import fastvec as fv
    >>> keys = ["man", "woman", "king", "queen"]
    >>> vectors = fv.Vectors(keys, [[1, 0, 0], [0, 1, 0], [3, 0, 4], [0, 3, 4]])
    >>> vectors["king"].tolist()
    [3.0, 0.0, 4.0]
    >>> [(key, round(cosine, 2)) for key, cosine in vectors.most_similar("king", k=2)]
    [('queen', 0.64), ('man', 0.6)]
    >>> vectors.analogy("man", "woman", "king")[0][0]
    'queen'
    """

    @explain_keywords("queries")
    @fill_docstring(QUERY_ENTRIES)
    def most_similar(
        self,
        query: Query,
        k: int = 10,
        *,
        negative: Query = (),
        method: str = "add",
        among: Among | None = None,
        skip_unknown: bool = False,
    ) -> ScoredKeys:
        """Return the keys that are most like some examples, leaving out the examples' own keys.

        Parameters
        ----------
        query : key, vector, or list of either
            The positive examples. Each counts at unit length, times its weight if it is given as
            `(key or vector, weight)`. A negative weight subtracts it.
        k : int, default 10
            The number of results, at most.
        negative : key, vector, or list of either, default ()
            Examples that the results should be unlike. Each is subtracted, whichever sign its
            weight has.
        method : "add" or "multiply", default "add"
            "add" scores by the cosine with the sum of the positive examples less the negative ones
            (3CosAdd). "multiply" is 3CosMul (Levy and Goldberg 2014), and takes no weights.
        {among}
        {skip_unknown}

        Returns
        -------
        list of (key, float)
            The keys and their scores, best first. The list has a method `to_pandas`.

        Examples
        --------
        >>> import fastvec as fv
        >>> keys = ["east", "north", "north-east", "north-west"]
        >>> vectors = fv.Vectors(keys, [[1, 0], [0, 1], [1, 1], [-1, 1]])
        >>> vectors.most_similar([("north", 1), ("east", -0.5)], k=1)[0][0]
        'north-west'
        """
        check_choice("method", method, ["add", "multiply"])
        if type(k) is list:  # gensim has the negative examples in this place.
            raise TypeError(f"k must be an integer; pass negative examples as negative={k!r:.60}")
        return rank_keys(
            self, query, negative, k, method=method, among=among, skip_unknown=skip_unknown
        )

    @explain_keywords("queries")
    def analogy(
        self, a: Query, b: Query, c: Query, k: int = 1, *, method: str = "add"
    ) -> ScoredKeys:
        """Answer "`a` is to `b` as `c` is to what?", never with one of the three.

        Parameters
        ----------
        a, b, c : key or vector
            The three given terms.
        k : int, default 1
            The number of answers, at most.
        method : "add", "multiply" or "direction", default "add"
            "direction" scores an answer `d` by cos(b - a, d - c). The others are as in
            `most_similar`, with `a` as the negative example.

        Returns
        -------
        list of (key, float)
            The answers and their scores, best first.
        """
        check_choice("method", method, METHODS)
        for term in a, b, c:
            if not is_key(term) and len(resolve_each(self, term, skip_unknown=False).matrix) != 1:
                raise ValueError(
                    "a, b and c must each be one key or vector; most_similar takes lists"
                )
        return rank_keys(self, [b, c], [a], k, method=method)

    @explain_keywords("queries")
    @fill_docstring(QUERY_ENTRIES)
    def search(
        self,
        queries: Query,
        k: int = 10,
        *,
        metric: str = "cosine",
        among: Among | None = None,
        exclude: Iterable[Iterable[Key]] | None = None,
        skip_unknown: bool = False,
        n_jobs: int | None = -1,
    ) -> SearchResult:
        """Return the nearest keys to each of many queries.

        Parameters
        ----------
        {queries}
        k : int, default 10
            The number of results for each query, at most.
        metric : "cosine" or "dot", default "cosine"
            The score: the cosine, or the dot product.
        {among}
        {exclude}
        {skip_unknown_queries}
        {n_jobs}

        Returns
        -------
        SearchResult
            The named tuple `(keys, rows, scores)`, with an entry for each query, best first.
            Its `to_pandas` gives a row for each result.
        """
        check_choice("metric", metric, ["cosine", "dot"])
        check_integer("k", k, 0)
        return search_batch(
            self,
            queries,
            k,
            metric=metric,
            among=among,
            exclude=exclude,
            skip_unknown=skip_unknown,
            n_jobs=n_jobs,
        )

    @fill_docstring(QUERY_ENTRIES)
    def within(
        self,
        queries: Query,
        threshold: float,
        *,
        metric: str = "cosine",
        among: Among | None = None,
        skip_unknown: bool = False,
        n_jobs: int | None = -1,
    ) -> SearchResult:
        """Return all the keys whose score with each query reaches a threshold.

        Parameters
        ----------
        {queries}
        threshold : float
            The least score.
        metric : "cosine" or "dot", default "cosine"
            The score: the cosine, or the dot product.
        {among}
        {skip_unknown_queries}
        {n_jobs}

        Returns
        -------
        SearchResult
            The results, best first. Its arrays are as wide as the longest list of keys.
        """
        from fastvec.vectors.queries.thresholds import search_within

        check_choice("metric", metric, ["cosine", "dot"])
        return search_within(self, queries, threshold, metric, among, skip_unknown, n_jobs)

    @fill_docstring(QUERY_ENTRIES)
    def duplicates(
        self, threshold: float, *, among: Among | None = None, n_jobs: int | None = -1
    ) -> ScoredPairs:
        """Return each pair of keys whose cosine reaches a threshold, once.

        The time grows with the square of the keys. For a million, use an `Index` with a `recall`.

        Parameters
        ----------
        threshold : float
            The least cosine.
        {among}
        {n_jobs}

        Returns
        -------
        ScoredPairs
            A list of `(key, later key, score)`, best first, which has `to_pandas`.
        """
        from fastvec.vectors.queries.thresholds import find_duplicates

        return find_duplicates(self, threshold, "cosine", among, n_jobs)

    @fill_docstring()
    def to_index(
        self,
        *,
        metric: str = "cosine",
        recall: float = 1.0,
        storage: str | None = None,
        n_jobs: int | None = -1,
    ) -> Index:
        """Return an `Index` of these keys and rows, which can be changed.

        Parameters
        ----------
        metric : "cosine", "dot" or "euclidean", default "cosine"
            The score.
        recall : float, default 1.0
            The share of the true nearest keys that a search finds, on average. 1 is exact.
        storage : "float32", "float16", "int8", "int4", "pq" or None, default None
            How the index holds the rows. None holds them as they are here.
        {n_jobs}

        Returns
        -------
        Index
            It has no counts, tokenizer or subwords.
        """
        index = fastvec.Index(
            self.dim, metric=metric, recall=recall, storage=storage or self._storage.name
        )
        index._fill(self._keys, self._storage, n_jobs)
        return index

    @explain_keywords("queries")
    def wmd(
        self,
        a: str | Iterable[Key],
        b: str | Iterable[Key],
        tokenizer: str | SplitFunction | None = None,
        *,
        lowercase: bool | None = None,
        normalize: bool = True,
        skip_unknown: bool = True,
    ) -> float:
        """Return the Word Mover's Distance of two texts (Kusner et al. 2015).

        It is the least mean distance over which the words of one text can be moved onto those of
        the other. This needs POT, from the `wmd` extra.

        Parameters
        ----------
        a, b : str or list of keys
            A string is split as `embed` splits it. A list is taken as it is.
        tokenizer : "whitespace", "words", "chinese", "icu", callable or None, default None
            How to split a string. None splits it as in training.
        lowercase : bool or None, default None
            Whether to lowercase a string. None does as in training.
        normalize : bool, default True
            Whether to take the Euclidean distances between the vectors at unit length.
        skip_unknown : bool, default True
            Whether to pass over unknown words, as `embed` does, in place of raising `KeyError`.

        Returns
        -------
        float
            The distance, which is infinite if either text has no known word.

        Examples
        --------
        >>> import fastvec as fv
        >>> vectors = fv.Vectors(["the", "cat", "kitten"], [[9, 9], [0, 1], [3, 5]])
        >>> vectors.wmd(["the", "cat"], ["the", "kitten"], normalize=False)
        2.5
        """
        from fastvec.vectors.queries.word_movers import tokens_of, word_movers_distance

        tokens_a = tokens_of(self, a, tokenizer, lowercase, skip_unknown)
        tokens_b = tokens_of(self, b, tokenizer, lowercase, skip_unknown)
        return word_movers_distance(self, tokens_a, tokens_b, normalize)

    def one_hot(self, keys: Key | Iterable[Key], *, skip_unknown: bool = False) -> csr_array:
        """Return the one-hot encoding of keys, so that `one_hot(keys) @ matrix` is `self[keys]`.

        Parameters
        ----------
        keys : key or iterable of keys
            Stored keys.
        skip_unknown : bool, default False
            Whether a key that is not stored gets a row of zeros, in place of a `KeyError`.

        Returns
        -------
        scipy.sparse.csr_array of shape (n_keys, len(self)), float32
            A 1 in the column of each key's row.
        """
        from scipy.sparse import csr_array

        rows = self._keys.find(as_keys(keys)) if skip_unknown else self._keys.rows(keys)
        columns = rows[rows >= 0]
        entries = np.ones(len(columns), np.float32), columns, np.append([0], np.cumsum(rows >= 0))
        return csr_array(entries, shape=(len(rows), len(self)))

    def compress(self, storage: str = "auto", max_bytes: int | str | None = None) -> Self:
        """Return the vectors in fewer bytes, with their n-grams. Every method works as before.

        Queries read the codes as they are, and are exact for the rounded vectors.

        Parameters
        ----------
        storage : "auto", "float16", "int8", "int4" or "pq", default "auto"
            A value takes 16, 8 or 4 bits, or in product codes ("pq") 2. With `max_bytes`, product
            codes take up to 4 bits. "auto" is "int8", or with `max_bytes` the most precise storage
            that fits, which may be the present one.
        max_bytes : int, str or None, default None
            The largest size of the `.fv` file that `save` then writes, such as `"5MB"`. Where the
            codes alone cannot reach it, the least useful n-grams and the rarest keys are dropped.
            Without `counts`, the last keys count as the rarest.

        Returns
        -------
        Vectors
            The kept keys in their order. To subword vectors, a dropped word becomes an unseen one.

        Raises
        ------
        ValueError
            If not even one vector fits `max_bytes`, or a vector is too large for the storage.

        Examples
        --------
        >>> import numpy as np
        >>> import fastvec as fv
        >>> vectors = fv.Vectors(range(1000), np.random.default_rng(0).normal(size=(1000, 64)))
        >>> small = vectors.compress("int4")
        >>> small.similarity(7, vectors[7]) > 0.99
        True
        >>> len(vectors.compress(max_bytes="100kB")), len(vectors.compress(max_bytes="30kB")) < 500
        (1000, True)
        """
        from fastvec.vectors.compression import compress_vectors

        if isinstance(storage, int | float) or str(storage)[:1].isdigit():
            raise TypeError(f"the first option is the storage; pass max_bytes={storage!r}")
        check_choice("storage", storage, ["auto", "float16", "int8", "int4", "pq"])
        size = None if max_bytes is None else check_size("max_bytes", max_bytes, 1)
        return compress_vectors(self, storage, size)

    def reduce(self, reducer: Any, y: Any = None) -> Self:
        """Return the same keys with their vectors reduced by a scikit-learn transformer.

        Parameters
        ----------
        reducer : transformer, such as `fv.PCA(50)`
            A new one is fitted to these vectors, and stays fitted. A fitted one is only applied, so
            that several sets can share its axes.
        y : array-like or None, default None
            The targets for fitting a supervised reducer, with one for each key.

        Returns
        -------
        Vectors
            The reduced vectors. The unseen words of subword vectors go through the reducer too.
        """
        from fastvec.vectors.reduction import reduce_vectors

        return reduce_vectors(self, reducer, y)
