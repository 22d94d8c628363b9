"""Turns a query into its terms: a vector and a weight for each key or vector in it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import compress, filterfalse
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvec._native.vectors.convert import largest_size
from fastvec.core.keys import SETS, Key, is_key
from fastvec.core.validation import NUMBERS
from fastvec.linalg.norms import l2_normalize
from fastvec.vectors.validation import check_no_underflow

if TYPE_CHECKING:
    from fastvec.vectors.queries.searchable import Searchable

FLOAT32 = np.dtype(np.float32)

Query = Key | Iterable[Any] | ArrayLike
"""A key, a vector, `(key or vector, weight)`, or a list of those. A lone integer is a key."""


class Terms(NamedTuple):
    """The keys and vectors of a query, without any unknown key that was skipped."""

    matrix: NDArray[np.float32]  # a row for each term
    keys: list[Key]  # of those terms that were given as keys
    weights: NDArray[np.float64] | None = None  # None if no term came with one
    is_known: NDArray[np.bool_] | None = None  # for each given term; None if none was skipped

    @property
    def n_given(self) -> int:
        """The number of terms, with those that were skipped."""
        return len(self.matrix if self.is_known is None else self.is_known)

    def weights_or_ones(self) -> NDArray[np.float64]:
        return np.ones(len(self.matrix)) if self.weights is None else self.weights

    def known_mask(self) -> NDArray[np.bool_]:
        return np.ones(len(self.matrix), bool) if self.is_known is None else self.is_known

    def check_not_empty(self) -> None:
        if len(self.matrix):
            return
        if self.is_known is not None:
            raise ValueError("no key of the query is in the vocabulary")
        raise ValueError("the query is empty; give at least one key or vector")


def resolve_query(vectors: Searchable, query: Any, skip_unknown: bool = False) -> Terms:
    """Return the terms of a `Query`."""
    if is_key(query):
        if skip_unknown:
            return _look_up(vectors, [query], skip_unknown)
        return Terms(vectors[query][None], [query])
    if _is_lone_pair(vectors, query):
        return _resolve_weighted(vectors, [query], skip_unknown)
    if type(query) in (list, tuple) and (not query or is_key(query[0])):
        rows = vectors._keys.find(query)
        if not query or rows[rows.argmin()] >= 0:  # Every item is a stored key.
            return Terms(vectors._storage.rows(rows), list(query))
    if type(query) is list and all(_is_weighted(vectors, item) for item in query):
        return _resolve_weighted(vectors, query, skip_unknown)
    if not isinstance(query, Iterable):
        raise TypeError(f"expected a key, a vector or a list of them; got {query!r}")
    if hasattr(query, "__array__") and _holds_vectors(np.asarray(query), vectors.dim):
        return Terms(check_query_vectors(query, vectors.dim), [])
    if isinstance(query, dict) and any(isinstance(value, NUMBERS) for value in query.values()):
        raise TypeError(
            "a query takes weights as (key, weight) pairs; pass the dict's items(), or its keys()"
        )
    items = vectors._keys.list_in_order(query)
    if all(map(is_key, items)):
        return _look_up(vectors, items, skip_unknown)
    if any(isinstance(item, float | np.floating) for item in items):  # It is one vector.
        return Terms(check_query_vectors(items, vectors.dim), [])
    if type(query) is not list:  # As a list, it may be all pairs.
        return resolve_query(vectors, items, skip_unknown)
    return join_terms(
        [
            _resolve_weighted(vectors, [item], skip_unknown)
            if _is_weighted(vectors, item)
            else resolve_query(vectors, item, skip_unknown)
            for item in items
        ]
    )


def resolve_each(vectors: Searchable, queries: Any, skip_unknown: bool) -> Terms:
    """Return the terms of keys and vectors that each get an answer of their own.

    The terms of a set come in the order of a loop over it, so that `zip` pairs them with answers.
    """
    if isinstance(queries, (*SETS, dict)):
        queries = list(queries)
    elif type(queries) is list and queries and all(_is_row(row, vectors.dim) for row in queries):
        return Terms(check_query_vectors(queries, vectors.dim), [])
    terms = resolve_query(vectors, queries, skip_unknown)
    if terms.weights is not None:
        raise ValueError(
            "each key or vector gets its own answer here, so a weight has no meaning; "
            "mean_vector makes one vector of (key, weight) pairs"
        )
    return terms


def join_terms(parts: list[Terms]) -> Terms:
    """Return the terms of several queries as those of one."""
    weights = None
    if any(part.weights is not None for part in parts):
        weights = np.concatenate([part.weights_or_ones() for part in parts])
    is_known = None
    if any(part.is_known is not None for part in parts):
        is_known = np.concatenate([part.known_mask() for part in parts])
    matrix = np.concatenate([part.matrix for part in parts])
    return Terms(matrix, [key for part in parts for key in part.keys], weights, is_known)


def mean_of_terms(terms: Terms, normalize: bool = False) -> NDArray[np.float32]:
    """Return the weighted sum of the vectors, or of their directions, over the sum of |weight|."""
    terms.check_not_empty()
    matrix = l2_normalize(terms.matrix) if normalize else terms.matrix
    if terms.weights is None:
        return (np.add.reduce(matrix, dtype=np.float64) / len(matrix)).astype(np.float32)
    sizes = np.abs(terms.weights)
    if not (largest := sizes[sizes.argmax()]):
        raise ValueError("every weight of the query is 0")
    shares = terms.weights / largest  # Dividing by the largest first keeps the sum finite.
    shares /= np.add.reduce(np.abs(shares))
    return shares.dot(matrix).astype(np.float32)


def mean_of_query(
    vectors: Searchable, query: Any, skip_unknown: bool = False
) -> NDArray[np.float32]:
    """Return the weighted mean of the vectors of a `Query`."""
    if is_key(query) and not skip_unknown:
        return vectors[query]
    return mean_of_terms(resolve_query(vectors, query, skip_unknown))


def _look_up(vectors: Searchable, keys: list[Any], skip_unknown: bool) -> Terms:
    """Return the terms of a list of keys."""
    if skip_unknown and not (is_known := vectors._has_vectors(keys)).all():
        keys = list(compress(keys, is_known.tolist()))
        return Terms(vectors._look_up(keys), keys, is_known=is_known)
    return Terms(vectors._look_up(keys), keys)


def _holds_vectors(array: np.ndarray, dim: int) -> bool:
    """Return whether an array is vectors. Integers are keys, unless in rows or of 8 bits."""
    if array.dtype.kind == "f":
        return True
    if array.ndim == 2:
        return array.shape[1] == dim and all(isinstance(x, NUMBERS) for x in array[:1, 0].tolist())
    return array.shape == (dim,) and array.dtype.kind in "iu" and array.itemsize == 1


def _is_row(item: Any, dim: int) -> bool:
    """Return whether an item of a list is a list of `dim` numbers, which may be whole."""
    return type(item) is list and len(item) == dim and all(isinstance(x, NUMBERS) for x in item)


def _is_weighted(vectors: Searchable, item: Any) -> bool:
    """Return whether an item of a list is `(key or vector, weight)`.

    Among integer keys only a tuple is, since a list of two numbers is two keys or a vector.
    """
    if not isinstance(item, (tuple, list)) or len(item) != 2 or not isinstance(item[1], NUMBERS):
        return False
    if isinstance(item[0], str):
        return True
    if vectors._keys.integer:
        return isinstance(item, tuple) and not isinstance(item[0], float | np.floating)
    return not isinstance(item[0], NUMBERS)


def _is_lone_pair(vectors: Searchable, query: Any) -> bool:
    """Return whether a whole query is `(key or vector, weight)`, and not two terms."""
    if type(query) is not tuple or not _is_weighted(vectors, query):
        return False
    return not (vectors._keys.integer and is_key(query[1]))


def _resolve_weighted(vectors: Searchable, pairs: list[Any], skip_unknown: bool) -> Terms:
    """Return the terms of a list of `(key or vector, weight)`."""
    given, numbers = zip(*pairs, strict=True)
    if not all(map(math.isfinite, numbers)):
        raise ValueError(
            f"a weight must be finite; got {next(filterfalse(math.isfinite, numbers))}"
        )
    terms = resolve_query(vectors, list(given), skip_unknown)
    if terms.weights is not None or terms.n_given != len(numbers):
        raise ValueError("a weight goes with one key or one vector, as in [('king', 2), 'woman']")
    weights = np.array(numbers, np.float64)
    if terms.is_known is not None:
        weights = weights[terms.is_known]
    return Terms(terms.matrix, terms.keys, weights, terms.is_known)


def check_query_vectors(given: Any, dim: int, limit: float = math.inf) -> NDArray[np.float32]:
    """Return given vectors as a float32 matrix, if they have this size and values up to `limit`."""
    matrix = np.asarray(given)
    if matrix.dtype != FLOAT32 or not (matrix.flags.c_contiguous and matrix.flags.aligned):
        with np.errstate(over="ignore"):
            matrix = np.array(matrix, FLOAT32, order="C")
    if matrix.ndim == 1:
        matrix = matrix[None]
    if matrix.ndim != 2 or matrix.shape[1] != dim:
        raise ValueError(f"expected vectors of {dim} values; got shape {np.shape(given)}")
    if not (size := largest_size(matrix)) < math.inf:
        raise ValueError("the query holds NaN, infinity or a value too large for float32")
    if size > limit:
        raise ValueError(f"a query by distance may hold no value over {limit:g}")
    if not size:
        check_no_underflow("the query", given, matrix)
    return matrix
