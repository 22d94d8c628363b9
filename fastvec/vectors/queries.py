"""Turns the keys and vectors of a query into a search of the index, and its rows into keys."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvec.core.keys import SETS, Key, as_keys, is_key
from fastvec.core.memory import align_arrays
from fastvec.core.threads import ThreadLimit
from fastvec.core.validation import check_integer
from fastvec.linalg.norms import l2_normalize
from fastvec.search.exact import ExactIndex
from fastvec.vectors.analogy import rank_by_examples
from fastvec.vectors.mapping import VectorMapping
from fastvec.vectors.validation import check_no_underflow

Query = Key | Iterable[Any] | ArrayLike
"""A key, a vector, or several of either. Integers are always keys, and floats vectors."""

ScoredKeys = list[tuple[Key, float]]


class SearchResult(NamedTuple):
    """What `Vectors.search` found for each query, best first.

    It is a named tuple, so `keys, rows, scores = vectors.search(...)` works. Where exclusions leave
    a query fewer than `k` results, its list of keys is shorter, and the arrays are padded.

    Attributes
    ----------
    keys : list of lists of keys
        The keys that each query found.
    rows : ndarray of shape (n_queries, k), int64
        Their row numbers in the vectors, padded with -1.
    scores : ndarray of shape (n_queries, k), float32
        Their cosines or dot products with the query, padded with minus infinity.

    Examples
    --------
    >>> import fastvec as fv
    >>> vectors = fv.Vectors(["a", "b", "c"], [[1, 0], [2, 1], [0, 3]])
    >>> found = vectors.search(["a", "c"], k=2, metric="dot")
    >>> found.keys
    [['b', 'a'], ['c', 'b']]
    >>> found.scores.tolist()
    [[2.0, 1.0], [9.0, 3.0]]
    """

    keys: list[list[Key]]
    rows: NDArray[np.int64]
    scores: NDArray[np.float32]


def resolve_query(vectors: VectorMapping, query: Any) -> tuple[NDArray[np.float32], list[Key]]:
    """Return a `Query` as a matrix with a row for each key or vector, and the keys among it."""
    if is_key(query):
        return vectors[query][None], [query]
    if type(query) in (list, tuple) and all(map(is_key, query)):
        return vectors._look_up(list(query)), list(query)
    if not isinstance(query, Iterable):
        raise TypeError(f"expected a key, a vector or a list of them; got {query!r}")
    if hasattr(query, "__array__") and np.asarray(query).dtype.kind == "f":
        return _check_query_vectors(query, vectors.dim), []
    items = vectors.keys().list_in_order(query)
    if all(map(is_key, items)):
        return vectors._look_up(items), items
    if any(isinstance(item, float | np.floating) for item in items):  # It is one vector.
        return _check_query_vectors(items, vectors.dim), []
    resolved = [resolve_query(vectors, item) for item in items]
    matrix = np.concatenate([rows for rows, _ in resolved])
    return matrix, [key for _, keys in resolved for key in keys]


def _check_query_vectors(given: Any, dim: int) -> NDArray[np.float32]:
    """Return one or more given vectors as a float32 matrix, if they are finite and of this size."""
    with np.errstate(over="ignore"):
        matrix = align_arrays(np.ascontiguousarray(np.atleast_2d(given), np.float32))
    if matrix.ndim != 2 or matrix.shape[1] != dim:
        raise ValueError(f"expected vectors of {dim} values; got shape {np.shape(given)}")
    if not np.isfinite(matrix).all():
        raise ValueError("the query holds NaN, infinity or a value too large for float32")
    check_no_underflow("the query", given, matrix)
    return matrix


def _check_not_empty(matrix: NDArray[np.float32]) -> None:
    if not len(matrix):
        raise ValueError("the query is empty; give at least one key or vector")


def mean_vector(vectors: VectorMapping, query: Any) -> NDArray[np.float32]:
    """Return the mean of the vectors of a `Query`."""
    if is_key(query):
        return vectors[query]
    matrix, _ = resolve_query(vectors, query)
    _check_not_empty(matrix)
    return (np.add.reduce(matrix, dtype=np.float64) / len(matrix)).astype(np.float32)


def rank_keys(
    vectors: VectorMapping,
    positive: Any,
    negative: Any,
    k: int,
    method: str,
    among: Iterable[Key] | None,
) -> ScoredKeys:
    """Return the best `k` keys for positive and negative examples, other than the examples."""
    check_integer("k", k, 0)
    keys = vectors._keys
    index, candidates = _index_of_candidates(vectors, among)
    if is_key(positive) and method == "add" and type(negative) is tuple and not negative:
        # The commonest query skips the arithmetic, which takes as long as a small scan.
        excluded = [_rows_in_index(keys.find([positive]), candidates)]
        rows, scores = index.search(vectors[positive][None], k, exclude=excluded)
    else:
        negative_vectors, negative_keys = resolve_query(vectors, negative)
        positive_vectors, positive_keys = resolve_query(vectors, positive)
        examples = np.concatenate([negative_vectors, positive_vectors])
        _check_not_empty(examples)
        rows, scores = rank_by_examples(
            index,
            l2_normalize(examples)[None],
            k,
            n_negative=len(negative_vectors),
            method=method,
            exclude=[_rows_in_index(keys.find(positive_keys + negative_keys), candidates)],
        )
    found = rows[rows >= 0]
    found_keys = keys.at(found if candidates is None else candidates[found])
    return list(zip(found_keys, scores[0].tolist(), strict=False))


def search_batch(
    vectors: VectorMapping,
    queries: Any,
    k: int,
    *,
    metric: str,
    among: Iterable[Key] | None,
    exclude: Iterable[Iterable[Key]] | None,
    n_jobs: int | None,
) -> SearchResult:
    """Search for each key or vector of a `Query` separately, as `Vectors.search` describes."""
    keys = vectors._keys
    with ThreadLimit(n_jobs):  # Composing unseen words and building the index use threads too.
        # The results of a set come in the order of a loop over it.
        matrix, _ = resolve_query(vectors, list(queries) if isinstance(queries, SETS) else queries)
        index, candidates = _index_of_candidates(vectors, among)
    excluded = None
    if exclude is not None:
        excluded = [_rows_in_index(keys.find(as_keys(own)), candidates) for own in exclude]
        if isinstance(exclude, str) or len(excluded) != len(matrix):
            raise ValueError(f"exclude needs a list of keys for each of {len(matrix)} queries")
    rows, scores = index.search(matrix, k, metric=metric, exclude=excluded, n_jobs=n_jobs)
    if candidates is not None:
        rows = np.where(rows < 0, -1, candidates[rows])
    return SearchResult(keys.lists_at(rows), rows, scores)


def _index_of_candidates(
    vectors: VectorMapping, among: Iterable[Key] | None
) -> tuple[ExactIndex, np.ndarray | None]:
    """Return an index of the keys `among` and their sorted rows, or the whole index and None."""
    if among is None:
        return vectors._index, None
    rows = np.unique(vectors._keys.rows(among))
    return vectors._storage.take(rows).make_index(), rows


def _rows_in_index(rows: np.ndarray, candidates: np.ndarray | None) -> list[int]:
    """Renumber rows of the vectors as rows of the candidates' index, dropping all others and -1."""
    if candidates is None:
        return [row for row in rows.tolist() if row >= 0]
    positions = np.searchsorted(candidates, rows)
    return positions[positions < np.searchsorted(candidates, rows, side="right")].tolist()
