"""What searches return."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.formatting import ranked_table, scored_table
from fastvec.core.keys import Key

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_SHOWN = 5  # queries, and results of each, in a `repr`


class ScoredKeys(list[tuple[Key, float]]):
    """A list of `(key, score)`, best first."""

    __slots__ = ()

    def to_pandas(self) -> DataFrame:
        """Return the list as a pandas table.

        Returns
        -------
        pandas.DataFrame
            A row for each result, with the columns `key` and `score`.
        """
        import pandas

        return pandas.DataFrame(self, columns=["key", "score"]).astype({"score": float})

    def _repr_html_(self) -> str:
        return scored_table(["key", "score"], self, len(self)).to_html()


class ScoredPairs(list[tuple[Key, Key, float]]):
    """A list of `(key, other key, score)`, best first."""

    __slots__ = ()

    def to_pandas(self) -> DataFrame:
        """Return the list as a pandas table.

        Returns
        -------
        pandas.DataFrame
            A row for each pair, with the columns `first`, `second` and `score`.
        """
        import pandas

        return pandas.DataFrame(self, columns=["first", "second", "score"]).astype({"score": float})

    def _repr_html_(self) -> str:
        return scored_table(["first", "second", "score"], self, len(self)).to_html()


class SearchResult(NamedTuple):
    """What `search` or `within` found for each query, best first.

    It is a named tuple, so `keys, rows, scores = vectors.search(...)` works. Where a query has
    fewer than `k` results, its list of keys is shorter, and the arrays are padded.

    Attributes
    ----------
    keys : list of lists of keys
        The keys that each query found.
    rows : ndarray of shape (n_queries, k), int64
        Their places in `keys()`, padded with -1.
    scores : ndarray of shape (n_queries, k), float32
        Their cosines or dot products with the query, padded with minus infinity. Distances are
        padded with infinity.

    Examples
    --------
    >>> import fastvec as fv
    >>> vectors = fv.Vectors(["a", "b", "c"], [[1, 0], [2, 1], [0, 3]])
    >>> found = vectors.search(["a", "c"], k=2, metric="dot")
    >>> found.keys
    [['b', 'a'], ['c', 'b']]
    >>> found
    SearchResult of 2 queries, k=2
    0: 'b' 2.0000, 'a' 1.0000
    1: 'c' 9.0000, 'b' 3.0000
    """

    keys: list[list[Key]]
    rows: NDArray[np.int64]
    scores: NDArray[np.float32]

    def to_pandas(self) -> DataFrame:
        """Return the results as a pandas table, without the padding.

        Returns
        -------
        pandas.DataFrame
            A row for each result. `query` is the query's position, from 0, and `rank` the result's,
            from 1. The other columns are `key` and `score`.
        """
        from itertools import chain

        import pandas

        is_found = self.rows >= 0
        queries, places = np.nonzero(is_found)
        keys = list(chain.from_iterable(self.keys))
        return pandas.DataFrame(
            {"query": queries, "rank": places + 1, "key": keys, "score": self.scores[is_found]}
        )

    def _title(self) -> str:
        n_queries, k = self.rows.shape
        return f"SearchResult of {n_queries:,} {'query' if n_queries == 1 else 'queries'}, k={k}"

    def _repr_html_(self) -> str:
        header = ["query", "rank", "key", "score"]
        return ranked_table(header, self.keys, self.scores, self._title()).to_html()

    def __repr__(self) -> str:
        lines = [self._title()]
        for query, keys in enumerate(self.keys[:MAX_SHOWN]):
            shown = zip(keys[:MAX_SHOWN], self.scores[query], strict=False)
            results = ", ".join(f"{key!r} {score:.4f}" for key, score in shown) or "nothing"
            lines.append(f"{query}: {results}{', ...' if len(keys) > MAX_SHOWN else ''}")
        if len(self.keys) > MAX_SHOWN:
            lines.append("...")
        return "\n".join(lines)
