"""Searches the index for the terms of a query, and turns the rows that it finds into keys."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain, compress
from typing import TYPE_CHECKING, Any

import numpy as np

from fastvec.core.keys import Key, as_keys, is_key
from fastvec.core.state import sorted_distinct
from fastvec.core.threads import ThreadLimit
from fastvec.core.validation import check_integer
from fastvec.linalg.norms import l2_normalize
from fastvec.vectors.analogy import rank_by_examples
from fastvec.vectors.mapping import VectorMapping
from fastvec.vectors.queries.results import ScoredKeys, SearchResult
from fastvec.vectors.queries.terms import (
    Terms,
    join_terms,
    mean_of_terms,
    resolve_each,
    resolve_query,
)

if TYPE_CHECKING:
    from fastvec.search.exact import ExactIndex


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
    among: Iterable[Key] | None = None,
    skip_unknown: bool = False,
) -> ScoredKeys:
    """Return the best `k` keys for positive and negative examples, other than the examples."""
    check_integer("k", k, 0)
    has_no_negative = type(negative) is tuple and not negative
    is_plain = has_no_negative and method == "add" and among is None and not skip_unknown
    if is_plain and is_key(positive):
        return nearest_to_key(vectors, positive, k)

    keys = vectors._keys
    index, candidates = _index_of_candidates(vectors, among, skip_unknown)
    terms = added = resolve_query(vectors, positive, skip_unknown)
    if not has_no_negative:
        terms = join_terms([resolve_query(vectors, negative, skip_unknown), added])
    terms.check_not_empty()
    n_negative = len(terms.matrix) - len(added.matrix)
    excluded = [_rows_in_index(keys.find(terms.keys), candidates)]
    if terms.weights is None:
        examples = l2_normalize(terms.matrix)[None]
        rows, scores = rank_by_examples(
            index, examples, k, n_negative=n_negative, method=method, exclude=excluded
        )
    elif method == "add":
        if n_negative:
            terms.weights[:n_negative] = -np.abs(terms.weights[:n_negative])
        rows, scores = index.search(mean_of_terms(terms, normalize=True)[None], k, exclude=excluded)
    else:
        raise ValueError(f'weights need method="add"; got method={method!r}')
    if candidates is not None:
        rows = candidates[rows[rows >= 0]][None]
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
    vectors: VectorMapping,
    queries: Any,
    k: int,
    *,
    metric: str,
    among: Iterable[Key] | None,
    exclude: Iterable[Iterable[Key]] | None,
    skip_unknown: bool,
    n_jobs: int | None,
) -> SearchResult:
    """Search for each key or vector of a `Query` separately, as `Vectors.search` describes."""
    keys = vectors._keys
    with ThreadLimit(n_jobs):  # Composing unseen words and building the index use threads too.
        terms = resolve_each(vectors, queries, skip_unknown)
        index, candidates = _index_of_candidates(vectors, among, skip_unknown)
    excluded = None if exclude is None else _excluded_rows(vectors, exclude, terms, candidates)
    rows, scores = index.search(terms.matrix, k, metric=metric, exclude=excluded, n_jobs=n_jobs)
    if candidates is not None:
        rows = np.where(rows < 0, -1, candidates[rows])
    if terms.is_known is not None:
        rows = restore_skipped(rows, terms.is_known, -1)
        scores = restore_skipped(scores, terms.is_known, -np.inf)
    return SearchResult(keys.lists_at(rows), rows, scores)


def restore_skipped(answers: np.ndarray, is_known: np.ndarray | None, filler: float) -> np.ndarray:
    """Return answers with a row of `filler` in the place of each term that was skipped."""
    if is_known is None:
        return answers
    restored = np.full((len(is_known), *answers.shape[1:]), filler, answers.dtype)
    restored[is_known] = answers
    return restored


def _excluded_rows(
    vectors: VectorMapping,
    exclude: Iterable[Iterable[Key]],
    queries: Terms,
    candidates: np.ndarray | None,
) -> list[list[int]]:
    """Return the rows of the index that each known query must not find."""
    excluded = [_rows_in_index(vectors._keys.find(as_keys(own)), candidates) for own in exclude]
    is_known = queries.known_mask().tolist()
    if isinstance(exclude, str) or len(excluded) != len(is_known):
        raise ValueError(f"exclude needs a list of keys for each of {len(is_known)} queries")
    return list(compress(excluded, is_known))


def _index_of_candidates(
    vectors: VectorMapping, among: Iterable[Key] | None, skip_unknown: bool
) -> tuple[ExactIndex, np.ndarray | None]:
    """Return an index of the keys `among` and their sorted rows, or the whole index and None."""
    if among is None:
        return vectors._index, None
    rows = sorted_distinct(vectors._keys.rows(among, skip_unknown))
    return vectors._storage.take(rows).make_index(), rows


def _rows_in_index(rows: np.ndarray, candidates: np.ndarray | None) -> list[int]:
    """Renumber rows of the vectors as rows of the candidates' index, dropping all others and -1."""
    if candidates is None:
        return [row for row in rows.tolist() if row >= 0]
    positions = np.searchsorted(candidates, rows)
    return positions[positions < np.searchsorted(candidates, rows, side="right")].tolist()
