"""Exact nearest neighbours by cosine, dot product or distance, in bounded memory.

This module cuts a search into jobs for threads. `src_c/search/exact_topk.pyx` does the scanning.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.search import exact_topk as kernel
from fastvec._native.search.row_topk import top_k
from fastvec.core.memory import aligned_zeros, ceil_div, row_blocks
from fastvec.core.state import State, check_stored_array
from fastvec.core.threads import count_threads, run_threads

GROUP_ROWS = int(kernel.GROUP_ROWS)  # A range of rows to scan starts at a multiple of this.
MAX_BATCH = 192  # queries in a job, whose codes stay in the L1 cache while the rows stream past
MAX_BATCH_WITH_TERMS = 1024  # queries in a job, which share the scans of their terms
MAX_JOB_PRODUCTS = 1 << 34  # about a tenth of a second, which keeps Ctrl-C prompt
BATCHES_PER_THREAD = 16  # between merges: enough to keep threads busy, few enough to bound memory
# Work is measured in the bytes that a scan would read in the same time.
MIN_WORK_PER_THREAD = 6 << 20  # A shorter scan is over before another thread has started.
WORK_PER_RESULT = 6000
METRICS = {
    "cosine": kernel.Metric.COSINE,
    "dot": kernel.Metric.DOT,
    "euclidean": kernel.Metric.EUCLIDEAN,
    "multiply": kernel.Metric.COSMUL,
    "direction": kernel.Metric.PAIR_DIRECTION,
}

RowLists = Sequence[Sequence[int]] | NDArray[np.int64]
"""A list of rows for each query."""

RowsAndScores = tuple[NDArray[np.int64], NDArray[np.float32]]
"""Two arrays of shape (queries, k), best first."""


class QueryTerms(NamedTuple):
    """Says that query `i` is the sum of the three `vectors[indices[i]]`."""

    vectors: NDArray[np.float32]
    indices: NDArray[np.int64]

    def for_queries(self, queries: slice) -> kernel.SharedTerms:
        """Return the kernel's form of only those terms that some queries use."""
        indices = self.indices[queries]
        used, renumbered = np.unique(indices, return_inverse=True)
        return kernel.SharedTerms(self.vectors[used], renumbered.reshape(indices.shape))


class ExactIndex:
    """Searches a float32 or float16 matrix, by scanning 8-bit codes of its rows.

    The codes are computed, unless `state` holds those that a file saved.
    """

    def __init__(self, matrix: np.ndarray, state: State | None = None) -> None:
        self.matrix = matrix
        n_rows, dim = matrix.shape
        n_groups = ceil_div(n_rows, GROUP_ROWS)
        if state is None:
            self.codes = aligned_zeros((n_groups, ceil_div(dim, 4), GROUP_ROWS, 4), np.uint8)
            self.quantizations = aligned_zeros((3, n_groups * GROUP_ROWS), np.float32)
        else:
            self.codes = check_stored_array(state["codes"], np.uint8, n_groups, None, GROUP_ROWS, 4)
            self.quantizations = check_stored_array(state["directions"], np.float32, 3, None)
        self._scanner = kernel.Scanner(self.matrix, self.codes, self.quantizations)
        if state is None:
            run_threads(
                lambda rows: self._scanner.encode(rows.start, rows.stop),
                row_blocks(n_rows, dim, block_size=1 << 20),
                count_threads(-1),
            )

    def state(self) -> State:
        return {"codes": self.codes, "directions": self.quantizations}

    def search(
        self,
        queries: NDArray[np.float32],
        k: int,
        *,
        metric: str = "cosine",
        n_negative: int = 0,
        exclude: RowLists | None = None,
        limit: int | None = None,
        terms: QueryTerms | None = None,
        n_jobs: int | None = -1,
    ) -> RowsAndScores:
        """Return the rows and scores of the best `k` of the first `limit` rows, for each query.

        A "euclidean" score is minus the squared distance. For "multiply" and "direction", queries
        have the shape (queries, examples, dim), as `src_c/search/exact_queries.pxi` describes.
        Ties go to the lower row. Places that exclusions leave empty hold -1 and minus infinity.
        `terms` speed up a search by cosine, if there are far fewer terms than queries.
        """
        queries = queries[:, None] if queries.ndim == 2 else queries
        n_queries = len(queries)
        n_rows = len(self.matrix[:limit])
        k = min(k, n_rows)
        if n_queries == 0 or k == 0:
            return np.empty((n_queries, k), np.int64), np.empty((n_queries, k), np.float32)
        excluded, offsets = _flatten_exclusions(exclude, n_queries)
        n_threads, batch_size, range_size = _plan_jobs(
            queries.shape, n_rows, k, n_jobs, has_terms=terms is not None
        )

        def scan(job: tuple[int, int]) -> RowsAndScores:
            first_query, first_row = job
            batch = slice(first_query, first_query + batch_size)
            return self._scanner.search(
                queries[batch],
                k,
                METRICS[metric],
                n_negative,
                excluded,
                offsets[first_query : batch.stop + 1],
                np.array([[first_row, min(first_row + range_size, n_rows)]]),
                terms.for_queries(batch) if terms else None,
            )

        if batch_size == n_queries and range_size >= n_rows:
            return scan((0, 0))
        rows = np.empty((n_queries, k), np.int64)
        scores = np.empty((n_queries, k), np.float32)
        first_rows = range(0, n_rows, range_size)
        round_size = BATCHES_PER_THREAD * n_threads * batch_size
        for start in range(0, n_queries, round_size):
            first_queries = range(start, min(n_queries, start + round_size), batch_size)
            jobs = [(query, row) for query in first_queries for row in first_rows]
            results = iter(run_threads(scan, jobs, n_threads))
            for first_query in first_queries:
                batch = slice(first_query, first_query + batch_size)
                rows[batch], scores[batch] = _merge_ranges([next(results) for _ in first_rows], k)
        return rows, scores

    def cosines(self, vector: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the cosine of a vector with every row, exactly as `search` scores it."""
        cosines = np.empty(len(self.matrix), np.float32)
        n_threads = max(1, self.matrix.size * 4 // MIN_WORK_PER_THREAD)
        run_threads(
            lambda rows: self._scanner.cosines(vector, rows.start, rows.stop, cosines),
            row_blocks(len(cosines), len(vector), block_size=1 << 20),
            1 if n_threads == 1 else min(n_threads, count_threads(-1)),
        )
        return cosines

    def search_ranges(
        self, queries: NDArray[np.float32], k: int, ranges: NDArray[np.int64]
    ) -> RowsAndScores:
        """Search by "euclidean" among `(start, stop)` ranges of rows, on the calling thread.

        Each range starts at a multiple of `GROUP_ROWS`. Ties go to the earlier range.
        """
        excluded, offsets = _flatten_exclusions(None, len(queries))
        metric = METRICS["euclidean"]
        return self._scanner.search(queries[:, None], k, metric, 0, excluded, offsets, ranges)


def _plan_jobs(
    query_shape: tuple[int, ...], n_rows: int, k: int, n_jobs: int | None, *, has_terms: bool
) -> tuple[int, int, int]:
    """Return the number of threads, and the numbers of queries and of rows in one job.

    `query_shape` is (queries, examples, dim).
    """
    n_queries, n_examples, dim = query_shape
    # Reading the codes costs as much as three more examples, and all examples share one reading.
    scan_work = n_rows * dim * (n_queries * n_examples + 3) // 4
    ranking_work = (n_queries - 1) * k * WORK_PER_RESULT
    n_threads = max(1, (scan_work + ranking_work) // MIN_WORK_PER_THREAD)
    if n_threads > 1 or n_jobs != -1:  # Counting the CPUs takes as long as a small scan.
        n_threads = min(n_threads, count_threads(n_jobs))

    n_batches = ceil_div(n_queries, MAX_BATCH_WITH_TERMS if has_terms else MAX_BATCH)
    if ranking_work > scan_work or has_terms:
        # Threads divide the queries. If they divided the rows, each would rank k for every query.
        n_batches = max(n_batches, min(n_queries, n_threads))
    if n_batches > n_threads:  # Give every thread an equal share.
        n_batches += -n_batches % n_threads
    batch_size = ceil_div(n_queries, n_batches)

    n_ranges = max(
        ceil_div(n_threads, n_batches),
        ceil_div(batch_size * n_examples * dim * n_rows, MAX_JOB_PRODUCTS),
    )
    return n_threads, batch_size, ceil_div(n_rows, n_ranges * GROUP_ROWS) * GROUP_ROWS


def _merge_ranges(results: Sequence[RowsAndScores], k: int) -> RowsAndScores:
    """Return each query's best `k`, from its results in successive ranges of rows."""
    if len(results) == 1:
        return results[0]
    rows, scores = (np.concatenate(arrays, axis=1) for arrays in zip(*results, strict=True))
    columns, best_scores = top_k(scores, k)
    return rows[np.arange(len(rows))[:, None], columns], best_scores


def _flatten_exclusions(lists: RowLists | None, n_queries: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `(rows, offsets)`: query `i` excludes the sorted `rows[offsets[i]:offsets[i + 1]]`."""
    if isinstance(lists, np.ndarray):
        return np.sort(lists).ravel(), np.arange(n_queries + 1) * lists.shape[1]
    flat: list[int] = []
    offsets = [0] * (n_queries + 1)
    for i, rows in enumerate(lists or ()):
        flat += sorted(rows)
        offsets[i + 1] = len(flat)
    return np.array(flat, np.int64), np.array(offsets, np.int64)
