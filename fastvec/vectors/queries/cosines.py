"""The methods of `Vectors` that measure cosines between given keys and vectors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fastvec._native.linalg.cosine import cosine
from fastvec.base.spellings import explain_keywords
from fastvec.core.docstrings import fill_docstring
from fastvec.core.keys import Key, is_key
from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.linalg.norms import l2_normalize
from fastvec.vectors.mapping import VectorMapping
from fastvec.vectors.queries.ranking import restore_skipped
from fastvec.vectors.queries.terms import (
    Query,
    mean_of_query,
    mean_of_terms,
    resolve_each,
    resolve_query,
)
from fastvec.vectors.storage.floats import Float32Storage

if TYPE_CHECKING:
    from fastvec.search.compressed.rows import Rows

MIN_ODD_ONE_OUT = 3  # Two keys are equally far from their mean.


class CosineMethods(VectorMapping):
    """The part of `Vectors` that compares keys and vectors with each other."""

    @fill_docstring()
    def similarity(self, a: Query, b: Query, *, skip_unknown: bool = False) -> float:
        """Return the cosine of two keys or vectors.

        Parameters
        ----------
        a, b : key, vector, or list of either
            A list stands for the mean of its vectors. An item may be `(key or vector, weight)`.
        {skip_unknown}

        Returns
        -------
        float
            The cosine, from -1 to 1.
        """
        if isinstance(a, (str, int)) and isinstance(b, (str, int)) and not skip_unknown:
            return cosine(self[a], self[b])  # The commonest call skips the handling of lists.
        return cosine(mean_of_query(self, a, skip_unknown), mean_of_query(self, b, skip_unknown))

    @explain_keywords("queries")
    @fill_docstring()
    def mean_vector(
        self, query: Query, *, normalize: bool = False, skip_unknown: bool = False
    ) -> NDArray[np.float32]:
        """Return the mean of some keys' vectors.

        Parameters
        ----------
        query : key, vector, or list of either
            An item may be `(key or vector, weight)`. The weighted sum is divided by the sum of the
            weights' absolute values.
        normalize : bool, default False
            Whether each vector counts at unit length.
        {skip_unknown}

        Returns
        -------
        ndarray of shape (dim,), float32
            The mean.

        Examples
        --------
        >>> import fastvec as fv
        >>> vectors = fv.Vectors(["a", "b"], [[4, 0], [0, 8]])
        >>> vectors.mean_vector([("a", 3), "b"]).tolist()
        [3.0, 2.0]
        """
        return mean_of_terms(resolve_query(self, query, skip_unknown), normalize)

    @explain_keywords("queries")
    def distances(
        self, query: Query, keys: Query | None = None, *, skip_unknown: bool = False
    ) -> NDArray[np.float32]:
        """Return the cosine distance, or 1 less the cosine, from a query to each of many keys.

        Parameters
        ----------
        query : key, vector, or list of either
            A list stands for the mean of its vectors, as in `similarity`.
        keys : list of keys or vectors, or None, default None
            None is every stored key, in row order.
        skip_unknown : bool, default False
            Whether to pass over keys that have no vector, in place of raising `KeyError`. One
            among `keys` keeps its place in the result, with NaN.

        Returns
        -------
        ndarray of shape (n_keys,), float32
            The distances, from 0 to 2.

        Examples
        --------
        >>> import fastvec as fv
        >>> vectors = fv.Vectors(["east", "north", "west"], [[1, 0], [0, 2], [-3, 0]])
        >>> vectors.distances("east").tolist()
        [0.0, 1.0, 2.0]
        >>> vectors.distances("east", ["west", "up"], skip_unknown=True).tolist()
        [2.0, nan]
        """
        vector = mean_of_query(self, query, skip_unknown)
        if keys is None:
            cosines = self._index.cosines(vector)
        else:
            others = resolve_each(self, keys, skip_unknown)
            cosines = _cosine_matrix(others.matrix, vector[None])[:, 0]
            cosines = restore_skipped(cosines, others.is_known, np.nan)
        return np.subtract(1, cosines, out=cosines)

    def similarity_matrix(
        self, a: Query | None = None, b: Query | None = None, *, skip_unknown: bool = False
    ) -> NDArray[np.float32]:
        """Return the cosine of each of some keys with each of some others.

        Parameters
        ----------
        a : list of keys or vectors, or None, default None
            One for each row of the result. None is every stored key, in row order.
        b : list of keys or vectors, or None, default None
            One for each column. None is the same as `a`.
        skip_unknown : bool, default False
            Whether a key that has no vector gets a row or column of NaN, in place of a `KeyError`.

        Returns
        -------
        ndarray of shape (n_a, n_b), float32
            The cosines, from -1 to 1.

        Examples
        --------
        >>> import fastvec as fv
        >>> vectors = fv.Vectors(["east", "north", "west"], [[1, 0], [0, 2], [-3, 0]])
        >>> vectors.similarity_matrix(["east", "north"], ["north", "west"]).tolist()
        [[0.0, -1.0], [1.0, 0.0]]
        """
        rows = None if a is None else resolve_each(self, a, skip_unknown)
        columns = rows if b is None else resolve_each(self, b, skip_unknown)
        n_rows = len(self) if rows is None else rows.n_given
        n_columns = len(self) if columns is None else columns.n_given
        check_fits_memory(
            4 * n_rows * n_columns,
            f"a similarity matrix of {n_rows:,} x {n_columns:,}",
            "pass fewer keys, or call search for the nearest ones",
        )
        cosines = _cosine_matrix(
            self._storage.kernel_rows if rows is None else rows.matrix,
            np.asarray(self) if columns is None else columns.matrix,
        )
        if columns is not None:
            cosines = restore_skipped(cosines.T, columns.is_known, np.nan).T
        return cosines if rows is None else restore_skipped(cosines, rows.is_known, np.nan)

    @explain_keywords("queries")
    @fill_docstring()
    def rank(self, query: Query, key: Query, *, skip_unknown: bool = False) -> int:
        """Return a key's place among the nearest neighbours of a query.

        Parameters
        ----------
        query : key, vector, or list of either
            The positive examples, as in `most_similar`.
        key : key or vector
            The one whose place is wanted.
        {skip_unknown}

        Returns
        -------
        int
            1 plus the number of stored keys that are nearer, not counting the query's own. Keys
            that are equally near share a rank.

        Examples
        --------
        >>> import fastvec as fv
        >>> vectors = fv.Vectors(["east", "north", "west"], [[1, 0], [0, 2], [-3, 0]])
        >>> vectors.rank("east", "north"), vectors.rank("east", "west")
        (1, 2)
        """
        terms = resolve_query(self, query, skip_unknown)
        terms.check_not_empty()
        vector = terms.matrix[0] if is_key(query) else mean_of_terms(terms, normalize=True)
        target = resolve_each(self, key, skip_unknown=False).matrix
        if len(target) != 1:
            raise ValueError(f"rank gives the place of one key or vector; got {len(target)}")
        cosines = self._index.cosines(vector)
        # The target is scored by the same kernel as the rows, so that a row equal to it is a tie.
        row = self._keys.find_one(key)
        if row >= 0:
            threshold = cosines[row]
        else:
            threshold = Float32Storage(target).make_index().cosines(vector)[0]
        cosines[self._keys.rows(terms.keys, skip_unknown=True)] = -np.inf
        return 1 + int(np.count_nonzero(cosines > threshold))

    @fill_docstring()
    def odd_one_out(self, keys: Iterable[Key], *, skip_unknown: bool = False) -> Key:
        """Return the key that fits least with the others.

        Parameters
        ----------
        keys : iterable of keys
            At least three keys.
        {skip_unknown}

        Returns
        -------
        key
            The one whose direction is farthest from the mean direction of all.
        """
        listed = self._keys.list_in_order(keys)
        if skip_unknown:
            listed = self._known_keys(listed)
        if isinstance(keys, str) or len(listed) < MIN_ODD_ONE_OUT:
            wanted = "known keys" if skip_unknown else "keys"
            raise ValueError(
                f"odd_one_out needs a list of at least three {wanted}; got {keys!r:.200}"
            )
        unit_vectors = l2_normalize(self[listed])
        return listed[int((unit_vectors @ np.add.reduce(unit_vectors)).argmin())]


def _cosine_matrix(a: Rows, b: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the cosine of each row of `a` with each row of `b`."""
    columns = l2_normalize(b).T
    cosines = np.empty((len(a), len(b)), np.float32)
    for rows in row_blocks(*a.shape):  # The product finds each normalised block in the cache.
        np.matmul(l2_normalize(a[rows]), columns, out=cosines[rows])
    return cosines.clip(-1, 1, out=cosines)
