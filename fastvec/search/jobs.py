"""Cuts a top-k search into jobs for threads, by queries and by ranges of rows, and merges them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.search.knn import GROUP_ROWS
from fastvec._native.search.row_topk import top_k
from fastvec.core.memory import ceil_div
from fastvec.core.threads import count_threads, run_threads

MAX_BATCH = 192  # queries in a job, whose codes stay in the L1 cache while the rows stream past
MAX_BATCH_WITH_TERMS = 1024  # queries in a job, which share the scans of their terms
MAX_JOB_PRODUCTS = 1 << 34  # about a tenth of a second, which keeps Ctrl-C prompt
MAX_PROBING_BATCH = 2048  # queries in a job, whose pools stay in the L2 cache
MAX_PROBING_COST = 1 << 35
BATCHES_PER_THREAD = 16  # between merges: enough to keep threads busy, few enough to bound memory
# Work is measured in the bytes that a scan would read in the same time.
MIN_WORK_PER_THREAD = 6 << 20  # A shorter scan is over before another thread has started.
WORK_PER_RESULT = 6000

RowsAndScores = tuple[NDArray[np.int64], NDArray[np.float32]]
"""Two arrays of shape (queries, k), best first."""

Job = Callable[[slice, int, int], RowsAndScores]
"""Searches for a slice of the queries, from one row up to another."""


class Plan(NamedTuple):
    """The number of threads, and the numbers of queries and of rows in one job."""

    n_threads: int
    batch_size: int
    range_size: int


def threads_for_work(work: int, n_jobs: int | None) -> int:
    """Return how many of the threads that `n_jobs` allows are worth starting."""
    n_threads = max(1, work // MIN_WORK_PER_THREAD)
    if n_threads > 1 or n_jobs != -1:  # Counting the CPUs takes as long as a small scan.
        return min(n_threads, count_threads(n_jobs))
    return 1


def even_batch_size(n_queries: int, n_batches: int, n_threads: int) -> int:
    """Return the size of at least `n_batches` batches, of which each thread gets equally many."""
    if n_batches > n_threads:
        n_batches += -n_batches % n_threads
    return ceil_div(n_queries, n_batches)


def plan_exact_jobs(
    query_shape: tuple[int, ...],
    n_rows: int,
    k: int,
    n_jobs: int | None,
    *,
    n_allowed: int,
    has_terms: bool = False,
) -> Plan:
    """Plan a scan of `n_rows`, for queries of the shape (queries, examples, dim)."""
    n_queries, n_examples, dim = query_shape
    # Reading the codes costs as much as three more examples, and all examples share one reading.
    scan_work = min(n_rows, 8 * n_allowed) * dim * (n_queries * n_examples + 3) // 4
    ranking_work = (n_queries - 1) * k * WORK_PER_RESULT
    n_threads = threads_for_work(scan_work + ranking_work, n_jobs)
    if n_threads == n_queries == 1 and n_rows * dim * n_examples <= MAX_JOB_PRODUCTS:
        return Plan(1, 1, n_rows)

    n_batches = ceil_div(n_queries, MAX_BATCH_WITH_TERMS if has_terms else MAX_BATCH)
    if ranking_work > scan_work or has_terms:
        # Threads divide the queries. If they divided the rows, each would rank k for every query.
        n_batches = max(n_batches, min(n_queries, n_threads))
    batch_size = even_batch_size(n_queries, n_batches, n_threads)
    n_ranges = max(
        ceil_div(n_threads, n_batches),
        ceil_div(batch_size * n_examples * dim * n_rows, MAX_JOB_PRODUCTS),
    )
    return Plan(n_threads, batch_size, ceil_div(n_rows, n_ranges * GROUP_ROWS) * GROUP_ROWS)


def plan_probing_jobs(n_queries: int, n_rows: int, cost: float, n_jobs: int | None) -> Plan:
    """Plan the search of an IVF, in which each query has a `cost` in columns of byte products.

    Batches are large, so that many queries share the reading of each cell.
    """
    if n_queries == 1:
        return Plan(1, 1, n_rows)
    n_threads = threads_for_work(int(n_queries * cost / 4), n_jobs)
    largest = min(MAX_PROBING_BATCH, int(MAX_PROBING_COST / cost) + 1)
    n_batches = max(ceil_div(n_queries, largest), n_threads)
    return Plan(n_threads, even_batch_size(n_queries, n_batches, n_threads), n_rows)


def run_jobs(job: Job, plan: Plan, n_queries: int, rows: range, k: int) -> RowsAndScores:
    """Return the best `k` of `rows` for each query."""
    n_threads, batch_size, range_size = plan
    if batch_size >= n_queries and range_size >= len(rows):
        return job(slice(0, n_queries), rows.start, rows.stop)

    def run(firsts: tuple[int, int]) -> RowsAndScores:
        query, row = firsts
        return job(slice(query, query + batch_size), row, min(row + range_size, rows.stop))

    best_rows = np.empty((n_queries, k), np.int64)
    scores = np.empty((n_queries, k), np.float32)
    first_rows = rows[::range_size]
    round_size = BATCHES_PER_THREAD * n_threads * batch_size
    for start in range(0, n_queries, round_size):
        first_queries = range(start, min(n_queries, start + round_size), batch_size)
        firsts = [(query, row) for query in first_queries for row in first_rows]
        results = iter(run_threads(run, firsts, n_threads))
        for first_query in first_queries:
            batch = slice(first_query, first_query + batch_size)
            best_rows[batch], scores[batch] = _merge_ranges([next(results) for _ in first_rows], k)
    return best_rows, scores


def no_results(n_queries: int, k: int) -> RowsAndScores:
    """Return the result of a search that has no queries, or finds nothing."""
    return np.full((n_queries, k), -1, np.int64), np.full((n_queries, k), -np.inf, np.float32)


def _merge_ranges(results: Sequence[RowsAndScores], k: int) -> RowsAndScores:
    """Return each query's best `k`, from its results in successive ranges of rows."""
    if len(results) == 1:
        return results[0]
    rows, scores = (np.concatenate(arrays, axis=1) for arrays in zip(*results, strict=True))
    columns, best_scores = top_k(scores, k)
    return rows[np.arange(len(rows))[:, None], columns], best_scores
