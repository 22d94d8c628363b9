"""Searches the index for the terms of a query, and turns the rows that it finds into keys."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain, compress
from typing import TYPE_CHECKING, Any

import numpy as np

from fastvec.core.keys import Key, as_keys, is_key
from fastvec.core.threads import ThreadLimit
from fastvec.core.validation import check_integer
from fastvec.linalg.norms import l2_normalize
from fastvec.vectors.analogy import rank_by_examples
from fastvec.vectors.mapping import VectorMapping
from fastvec.vectors.queries.filters import Among, allowed_rows
from fastvec.vectors.queries.results import ScoredKeys, SearchResult
from fastvec.vectors.queries.terms import (
    Terms,
    check_query_vectors,
    join_terms,
    mean_of_terms,
    resolve_each,
    resolve_query,
)

if TYPE_CHECKING:
    from fastvec.vectors.queries.searchable import Searchable

# Below its limit, squared distances in `MAX_DIM` dimensions fit float32.
VALUE_LIMITS = {"cosine": np.inf, "dot": np.inf, "euclidean": 1e16}


def nearest_to_key(vectors: VectorMapping, key: Key, k: int) -> ScoredKeys:
    """Return the `k` nearest other keys. This commonest query skips all arithmetic on terms."""
    keys = vectors._keys
    own_row = keys.find_one(key)
    excluded = [[own_row]] if own_row >= 0 else None
    rows, scores = vectors._index.search(vectors[key][None], k, exclude=excluded)
    return ScoredKeys(zip(keys.lists_at(rows)[0], scores[0].tolist(), strict=False))


def rank_keys(
    vectors: VectorMapping,
    positive: Any,
    negative: Any,
    k: int,
    *,
    method: str,
    among: Among | None = None,
    skip_unknown: bool = False,
) -> ScoredKeys:
    """Return the best `k` keys for positive and negative examples, other than the examples."""
    check_integer("k", k, 0)
    has_no_negative = type(negative) is tuple and not negative
    is_plain = has_no_negative and method == "add" and among is None and not skip_unknown
    if is_plain and is_key(positive):
        return nearest_to_key(vectors, positive, k)

    keys = vectors._keys
    index = vectors._index
    allowed = allowed_rows(vectors, among, skip_unknown)
    terms = added = resolve_query(vectors, positive, skip_unknown)
    if not has_no_negative:
        terms = join_terms([resolve_query(vectors, negative, skip_unknown), added])
    terms.check_not_empty()
    n_negative = len(terms.matrix) - len(added.matrix)
    excluded = keys.find(terms.keys)[None]
    if terms.weights is None:
        examples = l2_normalize(terms.matrix)[None]
        rows, scores = rank_by_examples(
            index,
            examples,
            k,
            n_negative=n_negative,
            method=method,
            exclude=excluded,
            allowed=allowed,
        )
    elif method == "add":
        if n_negative:
            terms.weights[:n_negative] = -np.abs(terms.weights[:n_negative])
        query = mean_of_terms(terms, normalize=True)[None]
        rows, scores = index.search(query, k, exclude=excluded, allowed=allowed)
    else:
        raise ValueError(f'weights need method="add"; got method={method!r}')
    return ScoredKeys(zip(keys.lists_at(rows)[0], scores[0].tolist(), strict=False))


def rank_keys_in_batch(
    vectors: VectorMapping, queries: list[list[Key]], k: int, *, n_negative: int, method: str
) -> SearchResult:
    """Do as `rank_keys` for queries of equally many keys, each with its negative examples first."""
    check_integer("k", k, 0)
    all_keys = list(chain.from_iterable(queries))
    examples = l2_normalize(vectors[all_keys]).reshape(len(queries), -1, vectors.dim)
    own_rows = vectors._keys.find(all_keys).reshape(len(queries), -1)
    rows, scores = rank_by_examples(
        vectors._index, examples, k, n_negative=n_negative, method=method, exclude=own_rows
    )
    return SearchResult(vectors._keys.lists_at(rows), rows, scores)


def search_batch(
    vectors: Searchable,
    queries: Any,
    k: int,
    *,
    metric: str,
    among: Among | None,
    exclude: Iterable[Iterable[Key]] | None,
    skip_unknown: bool,
    n_jobs: int | None,
) -> SearchResult:
    """Search for each key or vector of a `Query` separately, as `Vectors.search` describes."""
    with ThreadLimit(n_jobs):  # Composing unseen words and building the index use threads too.
        terms = resolve_queries(vectors, queries, metric, skip_unknown)
        index = vectors._index
    rows, scores = index.search(
        terms.matrix,
        k,
        metric=metric,
        exclude=None if exclude is None else _excluded_rows(vectors, exclude, terms),
        allowed=allowed_rows(vectors, among, skip_unknown),
        n_jobs=n_jobs,
    )
    return make_result(vectors, rows, scores, metric, terms.is_known)


def resolve_queries(vectors: Searchable, queries: Any, metric: str, skip_unknown: bool) -> Terms:
    """Return the terms of queries that each get an answer, if the metric can score them."""
    limit = VALUE_LIMITS[metric]
    if type(queries) is np.ndarray and queries.dtype.kind == "f":
        return Terms(check_query_vectors(queries, vectors.dim, limit), [])
    terms = resolve_each(vectors, queries, skip_unknown)
    if limit < np.inf:
        check_query_vectors(terms.matrix, vectors.dim, limit)
    return terms


def make_result(
    vectors: Searchable,
    rows: np.ndarray,
    scores: np.ndarray,
    metric: str,
    is_known: np.ndarray | None = None,
) -> SearchResult:
    """Return what a search found for the known queries, as users see it."""
    if is_known is not None:
        rows = restore_skipped(rows, is_known, -1)
        scores = restore_skipped(scores, is_known, -np.inf)
    keys = vectors._keys.lists_at(rows)
    if (live := vectors._live_rows).size < live.n_rows:
        live.renumber(rows)
    return SearchResult(keys, rows, as_reported(scores, metric))


def as_reported(scores: np.ndarray, metric: str) -> np.ndarray:
    """Turn the kernels' scores into users'. A Euclidean one is minus the squared distance."""
    return np.sqrt(np.abs(scores)) if metric == "euclidean" else scores


def restore_skipped(answers: np.ndarray, is_known: np.ndarray | None, filler: float) -> np.ndarray:
    """Return answers with a row of `filler` in the place of each term that was skipped."""
    if is_known is None:
        return answers
    restored = np.full((len(is_known), *answers.shape[1:]), filler, answers.dtype)
    restored[is_known] = answers
    return restored


def _excluded_rows(
    vectors: Searchable, exclude: Iterable[Iterable[Key]], queries: Terms
) -> list[list[int]]:
    """Return the rows that each known query must not find. An unknown key gives -1."""
    excluded = [vectors._keys.find(as_keys(own)).tolist() for own in exclude]
    is_known = queries.known_mask().tolist()
    if isinstance(exclude, str) or len(excluded) != len(is_known):
        raise ValueError(f"exclude needs a list of keys for each of {len(is_known)} queries")
    return list(compress(excluded, is_known))
