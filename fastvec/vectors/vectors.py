"""`Vectors`: what trainers return and `fv.load` opens.

Some methods import their modules when called, so that serving needs NumPy alone.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastvec._native.linalg.cosine import cosine
from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key, is_key
from fastvec.core.validation import check_choice, check_integer
from fastvec.linalg.norms import l2_normalize
from fastvec.vectors.analogy import METHODS
from fastvec.vectors.exchange.methods import ExchangeMethods
from fastvec.vectors.queries import (
    Query,
    ScoredKeys,
    SearchResult,
    mean_vector,
    rank_keys,
    resolve_query,
    search_batch,
)
from fastvec.vectors.text_methods import TextMethods

if TYPE_CHECKING:
    from scipy.sparse import csr_array
    from typing_extensions import Self

QUERY_ENTRIES = {
    "among": """
        among : iterable of keys or None, default None
            The only keys that may be returned. None allows all.
    """
}


class Vectors(TextMethods, ExchangeMethods):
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

    def similarity(self, a: Query, b: Query) -> float:
        """Return the cosine of two keys or vectors.

        Parameters
        ----------
        a, b : key, vector, or list of either
            A list stands for the mean of its vectors.

        Returns
        -------
        float
            The cosine, from -1 to 1.
        """
        return cosine(mean_vector(self, a), mean_vector(self, b))

    @fill_docstring(QUERY_ENTRIES)
    def most_similar(
        self,
        query: Query,
        k: int = 10,
        *,
        negative: Query = (),
        method: str = "add",
        among: Iterable[Key] | None = None,
    ) -> ScoredKeys:
        """Return the keys that are most like some examples, leaving out the examples' own keys.

        Parameters
        ----------
        query : key, vector, or list of either
            The positive examples. Each counts at unit length.
        k : int, default 10
            The number of results, at most.
        negative : key, vector, or list of either, default ()
            Examples that the results should be unlike.
        method : "add" or "multiply", default "add"
            "add" scores by the cosine with the sum of the positive examples less the negative ones
            (3CosAdd). "multiply" is 3CosMul (Levy and Goldberg 2014).
        {among}

        Returns
        -------
        list of (key, float)
            The keys and their scores, best first.
        """
        check_choice("method", method, ["add", "multiply"])
        return rank_keys(self, query, negative, k, method, among)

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
        if not all(is_key(term) or len(resolve_query(self, term)[0]) == 1 for term in (a, b, c)):
            raise ValueError("a, b and c must each be one key or vector; most_similar takes lists")
        return rank_keys(self, [b, c], [a], k, method, among=None)

    def odd_one_out(self, keys: Iterable[Key]) -> Key:
        """Return the key that fits least with the others.

        Parameters
        ----------
        keys : iterable of keys
            At least three keys.

        Returns
        -------
        key
            The one whose direction is farthest from the mean direction of all.
        """
        listed = self._keys.list_in_order(keys)
        if isinstance(keys, str) or len(listed) < 3:
            raise ValueError(f"odd_one_out needs a list of at least three keys; got {keys!r}")
        unit_vectors = l2_normalize(self[listed])
        return listed[int((unit_vectors @ unit_vectors.mean(axis=0)).argmin())]

    @fill_docstring(QUERY_ENTRIES)
    def search(
        self,
        queries: Query,
        k: int = 10,
        *,
        metric: str = "cosine",
        among: Iterable[Key] | None = None,
        exclude: Iterable[Iterable[Key]] | None = None,
        n_jobs: int | None = -1,
    ) -> SearchResult:
        """Return the nearest keys to each of many queries.

        Parameters
        ----------
        queries : key, vector, list of either, or array of shape (n_queries, dim)
            Each is searched for separately. A key finds itself.
        k : int, default 10
            The number of results for each query, at most.
        metric : "cosine" or "dot", default "cosine"
            The score: the cosine, or the dot product.
        {among}
        exclude : iterable of lists of keys, or None, default None
            For each query, the keys that must not answer it. They need not all be stored.
        {n_jobs}

        Returns
        -------
        SearchResult
            The named tuple `(keys, rows, scores)`, with an entry for each query, best first.
        """
        check_choice("metric", metric, ["cosine", "dot"])
        check_integer("k", k, 0)
        return search_batch(
            self, queries, k, metric=metric, among=among, exclude=exclude, n_jobs=n_jobs
        )

    def one_hot(self, keys: Key | Iterable[Key]) -> csr_array:
        """Return the one-hot encoding of keys, so that `one_hot(keys) @ matrix` is `self[keys]`.

        Parameters
        ----------
        keys : key or iterable of keys
            Stored keys.

        Returns
        -------
        scipy.sparse.csr_array of shape (n_keys, len(self)), float32
            A 1 in the column of each key's row.
        """
        from scipy.sparse import csr_array

        rows = self._keys.rows(keys)
        entries = np.ones(len(rows), np.float32), rows, np.arange(len(rows) + 1)
        return csr_array(entries, shape=(len(rows), len(self)))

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
