"""Finds all the rows, or all the pairs of rows, whose scores reach a threshold.

Each is a top-k search with a floor on the scores. A query that fills its `k` is asked again.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import check_fits_memory, row_blocks
from fastvec.core.threads import ThreadLimit
from fastvec.core.validation import check_number
from fastvec.vectors.queries.filters import Among, allowed_rows
from fastvec.vectors.queries.ranking import as_reported, make_result, resolve_queries
from fastvec.vectors.queries.results import ScoredPairs, SearchResult
from fastvec.vectors.queries.searchable import Searchable

if TYPE_CHECKING:
    from fastvec._native.search.knn import RowSet

FIRST_K = 8
K_GROWTH = 8
ROUNDING = 2e-6  # A score this close to a threshold reaches it, so that copies have the cosine 1.
MAX_RESULTS = 1 << 24  # places in the results of one search
BLOCK_QUERIES = 4096  # rows that look for their duplicates together
BYTES_PER_MATCH = 200  # of a match as Python objects, and on the way there


class Matches(NamedTuple):
    """Rows that reach a threshold, with the query of each. A query's own come best first."""

    queries: NDArray[np.int64]
    rows: NDArray[np.int64]
    scores: NDArray[np.float32]

    @classmethod
    def join(cls, parts: list[Matches]) -> Matches:
        empty = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32)
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))


def search_within(
    source: Searchable,
    queries: Any,
    threshold: float,
    metric: str,
    among: Among | None,
    skip_unknown: bool,
    n_jobs: int | None,
) -> SearchResult:
    """Return all the keys that reach a threshold with each query."""
    floor = _floor(threshold, metric)
    with ThreadLimit(n_jobs):
        terms = resolve_queries(source, queries, metric, skip_unknown)
        allowed = allowed_rows(source, among, skip_unknown)
        matches = _find_matches(source, terms.matrix, floor, metric, allowed)
    counts = np.bincount(matches.queries, minlength=len(terms.matrix))
    shape = len(counts), int(counts.max(initial=0))
    _check_room(12 * shape[0] * shape[1])
    rows, scores = np.full(shape, -1), np.full(shape, -np.inf, np.float32)
    order = matches.queries.argsort(kind="stable")
    is_used = np.arange(shape[1]) < counts[:, None]
    rows[is_used], scores[is_used] = matches.rows[order], matches.scores[order]
    return make_result(source, rows, scores, metric, terms.is_known)


def find_duplicates(
    source: Searchable, threshold: float, metric: str, among: Among | None, n_jobs: int | None
) -> ScoredPairs:
    """Return each pair of keys that reaches a threshold."""
    from fastvec.search.exact import GROUP_ROWS

    floor = _floor(threshold, metric)
    allowed = allowed_rows(source, among, False) or source._live_rows
    members = allowed.members(0, allowed.n_rows)
    parts: list[Matches] = []
    with ThreadLimit(n_jobs):
        for block in row_blocks(len(members), 1, BLOCK_QUERIES):
            own_rows = members[block]
            start = int(own_rows[0]) // GROUP_ROWS * GROUP_ROWS  # Earlier rows have had their turn.
            places, rows, scores = _find_matches(
                source, source._storage.rows(own_rows), floor, metric, allowed, start
            )
            is_other = rows != own_rows[places]
            parts.append(Matches(own_rows[places][is_other], rows[is_other], scores[is_other]))
            _check_room(BYTES_PER_MATCH * sum(len(part.rows) for part in parts))
    queries, rows, scores = Matches.join(parts)
    pairs = np.stack([np.minimum(queries, rows), np.maximum(queries, rows)], axis=1)
    # A pair may have been found from both ends.
    _, firsts = np.unique(pairs[:, 0] * allowed.n_rows + pairs[:, 1], return_index=True)
    order = firsts[(-scores[firsts]).argsort(kind="stable")]
    earlier, later = source._keys.lists_at(np.ascontiguousarray(pairs[order].T))
    return ScoredPairs(
        zip(earlier, later, as_reported(scores[order], metric).tolist(), strict=True)
    )


def reaches(scores: NDArray[np.float32], threshold: float, metric: str) -> NDArray[np.bool_]:
    """Return which scores of a `SearchResult` reach a threshold, as `search_within` judges it."""
    floor = _floor(threshold, metric)
    exact = scores.astype(np.float64)
    return (-(exact**2) if metric == "euclidean" else exact) > floor


def _floor(threshold: float, metric: str) -> float:
    """Return a score of the kernels that lies just below a user's threshold."""
    if metric == "cosine":
        return check_number("threshold", threshold, low=-1, high=1) - ROUNDING
    if metric == "euclidean":
        score = -(min(check_number("threshold", threshold, low=0), 1e19) ** 2)
    else:
        score = check_number("threshold", threshold)
    return score - ROUNDING * abs(score) - 1e-37


def _find_matches(
    source: Searchable,
    queries: NDArray[np.float32],
    floor: float,
    metric: str,
    allowed: RowSet | None,
    start: int = 0,
) -> Matches:
    """Return all the `allowed` rows from `start` on that score above `floor` with each query."""
    n_allowed = (allowed or source._live_rows).size
    parts: list[Matches] = []
    waiting, k = np.arange(len(queries)), FIRST_K
    while len(waiting):
        full = []
        for block in row_blocks(len(waiting), k, MAX_RESULTS):
            own = waiting[block]
            rows, scores = source._index.search(
                queries[own], k, metric=metric, allowed=allowed, floor=floor, start=start
            )
            is_full = (rows >= 0).sum(axis=1) == (k if k < n_allowed else -1)
            is_match = (rows >= 0) & ~is_full[:, None]
            parts.append(Matches(own[is_match.nonzero()[0]], rows[is_match], scores[is_match]))
            full.append(own[is_full])
            _check_room(BYTES_PER_MATCH * sum(len(part.rows) for part in parts))
        waiting, k = np.concatenate(full), k * K_GROWTH
        _check_room(BYTES_PER_MATCH * len(waiting) * (k // K_GROWTH))
    return Matches.join(parts)


def _check_room(n_bytes: int) -> None:
    check_fits_memory(n_bytes, "the matches", "use a stricter threshold, or fewer queries")
