"""Exact nearest neighbours by cosine, dot product or distance, in bounded memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.search import knn as kernel
from fastvec.core.memory import aligned_zeros, ceil_div, row_blocks
from fastvec.core.state import State, check_stored_array
from fastvec.core.threads import count_threads, run_threads
from fastvec.search.jobs import (
    MAX_BATCH,
    RowsAndScores,
    no_results,
    plan_exact_jobs,
    run_jobs,
    threads_for_work,
)

if TYPE_CHECKING:
    from fastvec.search.compressed.rows import Rows

GROUP_ROWS = int(kernel.GROUP_ROWS)  # A range of rows to scan starts at a multiple of this.
# Costs in columns of a product of bytes, besides those that grow with the columns of a row.
ROW_COST = 24  # of bounding a score
RESCORING_COST = 20_000  # of scoring a row exactly, and keeping it
METRICS = {
    "cosine": kernel.Metric.COSINE,
    "dot": kernel.Metric.DOT,
    "euclidean": kernel.Metric.EUCLIDEAN,
    "multiply": kernel.Metric.COSMUL,
    "direction": kernel.Metric.PAIR_DIRECTION,
}

RowLists = Sequence[Sequence[int]] | NDArray[np.int64]
"""A list of rows for each query."""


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
    """Searches a matrix, by scanning 8-bit codes of its rows.

    The codes are computed, unless `state` holds those that a file saved. If the index is not
    `coded`, it keeps none, and each scan encodes the rows that it passes. Compressed rows
    serve as their own codes.
    """

    def __init__(self, matrix: Rows, state: State | None = None, coded: bool = True) -> None:
        self.matrix = matrix
        self.n_rows, dim = matrix.shape
        self.codes = self.quantizations = None
        coded = coded and isinstance(matrix, np.ndarray)
        if state is not None:
            self.codes = check_stored_array(state["codes"], np.uint8, None, None, GROUP_ROWS, 4)
            self.quantizations = check_stored_array(state["directions"], np.float32, 3, None)
        elif coded:
            self.codes, self.quantizations = empty_codes(self.n_rows, dim)
        self.scanner = kernel.Scanner(self.matrix, self.codes, self.quantizations)
        if state is None and coded:
            run_threads(
                lambda rows: self.scanner.encode(rows.start, rows.stop),
                row_blocks(self.n_rows, dim, block_size=1 << 20),
                count_threads(-1),
            )

    def state(self) -> State | None:
        if self.codes is None:
            return None
        return {"codes": self.codes, "directions": self.quantizations}

    def search(
        self,
        queries: NDArray[np.float32],
        k: int,
        *,
        metric: str = "cosine",
        n_negative: int = 0,
        exclude: RowLists | None = None,
        allowed: kernel.RowSet | None = None,
        floor: float = -np.inf,
        start: int = 0,
        limit: int | None = None,
        terms: QueryTerms | None = None,
        n_jobs: int | None = -1,
    ) -> RowsAndScores:
        """Return each query's best `k` of the `allowed` rows from `start` to `limit`, with scores.

        A "euclidean" score is minus the squared distance. For "multiply" and "direction", queries
        have the shape (queries, examples, dim), as `src_c/search/exact_queries.pxi` describes.
        Ties go to the lower row. Places that exclusions or a `floor` on the scores leave empty hold
        -1 and minus infinity. `start` is a multiple of `GROUP_ROWS`. `terms` speed up a search by
        cosine, if there are far fewer terms than queries.
        """
        queries = queries[:, None] if queries.ndim == 2 else queries
        n_queries = len(queries)
        rows = range(self.n_rows)[start:limit]
        n_allowed = len(rows) if allowed is None else allowed.count(rows.start, rows.stop)
        k = min(k, n_allowed)
        if n_queries == 0 or k == 0:
            return no_results(n_queries, k)
        excluded, offsets = flatten_exclusions(exclude, n_queries)

        def scan(batch: slice, start: int, stop: int) -> RowsAndScores:
            search = kernel.Search(
                queries[batch],
                k,
                METRICS[metric],
                n_negative,
                excluded,
                None if offsets is None else offsets[batch.start : batch.stop + 1],
                allowed,
                floor,
                terms.for_queries(batch) if terms else None,
            )
            self.scanner.scan(search, start, stop, 0)
            return search.finish()

        plan = plan_exact_jobs(
            queries.shape, len(rows), k, n_jobs, n_allowed=n_allowed, has_terms=terms is not None
        )
        return run_jobs(scan, plan, n_queries, rows, k)

    def cosines(self, vector: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the cosine of a vector with every row, exactly as `search` scores it."""
        cosines = np.empty(self.n_rows, np.float32)
        run_threads(
            lambda rows: self.scanner.cosines(vector, rows.start, rows.stop, cosines),
            row_blocks(self.n_rows, len(vector), block_size=1 << 20),
            threads_for_work(4 * self.n_rows * len(vector), -1),
        )
        return cosines

    def search_ranges(
        self, queries: NDArray[np.float32], k: int, ranges: NDArray[np.int64]
    ) -> RowsAndScores:
        """Search by "euclidean" among `(start, stop)` ranges of rows, on the calling thread.

        Each range starts at a multiple of `GROUP_ROWS`. Ties go to the earlier range.
        """
        search = kernel.Search(queries[:, None], k, METRICS["euclidean"])
        for start, stop in ranges.tolist():
            self.scanner.scan(search, start, stop, 0)
        return search.finish()


def scan_cost(
    n_queries: int, k: int, n_rows: int, n_allowed: int, dim: int, has_codes: bool
) -> float:
    """Return what an exact scan costs one of `n_queries`, in columns of a product of bytes."""
    batch_size = min(n_queries, MAX_BATCH)
    cost = n_allowed * (1 + kernel.ENCODING_COST / batch_size)
    if has_codes:
        cost = min(cost, n_rows * (1 + kernel.READING_COST / batch_size))
    n_rescored = k * (n_allowed // k + 1).bit_length()  # The top k change so often during a scan.
    return cost * (dim + ROW_COST) + n_rescored * (RESCORING_COST + 8 * dim)


def empty_codes(n_rows: int, dim: int) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """Return the `codes` and `quantizations` that a scanner fills in for a matrix of this shape."""
    n_groups = ceil_div(n_rows, GROUP_ROWS)
    codes = aligned_zeros((n_groups, ceil_div(dim, 4), GROUP_ROWS, 4), np.uint8)
    return codes, aligned_zeros((3, n_groups * GROUP_ROWS), np.float32)


def flatten_exclusions(
    lists: RowLists | None, n_queries: int
) -> tuple[np.ndarray, np.ndarray] | tuple[None, None]:
    """Return `(rows, offsets)`: query `i` excludes the sorted `rows[offsets[i]:offsets[i + 1]]`."""
    if lists is None:
        return None, None
    if isinstance(lists, np.ndarray):
        return np.sort(lists).ravel(), np.arange(n_queries + 1) * lists.shape[1]
    flat: list[int] = []
    offsets = [0] * (n_queries + 1)
    for i, rows in enumerate(lists):
        flat += sorted(rows)
        offsets[i + 1] = len(flat)
    return np.array(flat, np.int64), np.array(offsets, np.int64)
