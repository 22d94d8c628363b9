"""Searches several runs of rows as one, each exactly or through its IVF, whichever is faster."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fastvec._native.ivf.probing import Prober
from fastvec._native.search.knn import RowSet, Scanner, Search
from fastvec.search.exact import GROUP_ROWS, METRICS, RowLists, flatten_exclusions, scan_cost
from fastvec.search.ivf.inverted_file import InvertedFile
from fastvec.search.jobs import (
    MIN_WORK_PER_THREAD,
    RowsAndScores,
    no_results,
    plan_exact_jobs,
    plan_probing_jobs,
    run_jobs,
)

MAX_SERIAL_COST = 8 * MIN_WORK_PER_THREAD  # A longer scan is shared among threads.


class Run(Protocol):
    """Rows that follow each other."""

    @property
    def n_rows(self) -> int: ...
    @property
    def scanner(self) -> Scanner: ...
    @property
    def has_codes(self) -> bool: ...
    @property
    def ivf(self) -> InvertedFile | None: ...


class Steps(NamedTuple):
    """How to search each run that has an allowed row."""

    probed: list[tuple[Scanner, int, Prober, tuple[Any, ...]]]  # with `Prober.candidates`' settings
    scanned: list[tuple[Scanner, int, int]]  # with the first row and the number of rows
    cost: float  # for each query, in columns of a product of bytes


class SegmentedSearch:
    """Searches the `live` rows of some runs, of which run `i` starts at `first_rows[i]`."""

    def __init__(self, runs: Sequence[Run], first_rows: list[int], live: RowSet) -> None:
        self._runs = runs
        self._first_rows = first_rows
        self._live = live
        # The last `k` of `search_one`, and its steps. A service repeats them.
        self._last_steps: tuple[int, Steps] = -1, Steps([], [], 0)

    def search_one(self, query: NDArray[np.float32], k: int, metric: str) -> RowsAndScores | None:
        """Do as `search` for one query with no option, if the calling thread alone can do it.

        Otherwise return None. The planning in `search` would add a third to a service's query.
        """
        last_k, steps = self._last_steps
        if k != last_k:
            if not 0 < k <= self._live.size:
                return None
            steps = self._choose_steps(1, query.shape[1], k, self._live, 0, False)
            self._last_steps = k, steps
        if not steps.probed and steps.cost > MAX_SERIAL_COST:
            return None
        search = Search(query[:, None], k, METRICS[metric], 0, None, None, self._live)
        for scanner, first_row, prober, settings in steps.probed:
            candidates, failures = prober.candidates(query, *settings)
            if failures:
                return None
            scanner.rerank(search, candidates, first_row)
        for scanner, first_row, n_rows in steps.scanned:
            scanner.scan(search, 0, n_rows, first_row)
        return search.finish()

    def search(
        self,
        queries: NDArray[np.float32],
        k: int,
        *,
        metric: str,
        exclude: RowLists | None = None,
        allowed: RowSet | None = None,
        floor: float = -np.inf,
        start: int = 0,
        n_jobs: int | None = -1,
        is_exact: bool = False,
    ) -> RowsAndScores:
        """Do as `ExactIndex.search` does. Rows below `start` are not needed, but may be found."""
        n_queries, dim = queries.shape
        allowed = allowed or self._live
        k = min(k, allowed.size)
        if n_queries == 0 or k == 0:
            return no_results(n_queries, k)
        excluded, offsets = flatten_exclusions(exclude, n_queries)
        # If the nearest rows are excluded, the results have the mean rank of this many nearest.
        n_wanted = k if offsets is None else k + 2 * int(np.diff(offsets).max())
        steps = self._choose_steps(n_queries, dim, n_wanted, allowed, start, is_exact)
        failures: list[int] = []  # the queries for which an IVF cannot promise its recall

        def job(batch: slice, start: int, stop: int) -> RowsAndScores:
            own = queries[batch]
            own_offsets = None if offsets is None else offsets[batch.start : batch.stop + 1]
            search = Search(
                own[:, None], k, METRICS[metric], 0, excluded, own_offsets, allowed, floor
            )
            for scanner, first_row, prober, settings in steps.probed:
                candidates, own_failures = prober.candidates(own, *settings)
                scanner.rerank(search, candidates, first_row)
                if own_failures:
                    failures.extend([batch.start + query for query in own_failures])
            for scanner, first_row, n_rows in steps.scanned:
                low, high = (
                    _group_start(start - first_row, n_rows),
                    _group_start(stop - first_row, n_rows),
                )
                if low < high:
                    scanner.scan(search, low, high, first_row)
            return search.finish()

        all_rows = range(start, allowed.n_rows)
        if steps.probed:
            plan = plan_probing_jobs(n_queries, len(all_rows), steps.cost, n_jobs)
        else:
            shape = n_queries, 1, dim
            plan = plan_exact_jobs(shape, len(all_rows), k, n_jobs, n_allowed=allowed.size)
        rows, scores = run_jobs(job, plan, n_queries, all_rows, k)
        if failures:
            again = sorted(set(failures))
            rows[again], scores[again] = self.search(
                queries[again],
                k,
                metric=metric,
                exclude=None if exclude is None else [exclude[query] for query in again],
                allowed=allowed,
                floor=floor,
                start=start,
                n_jobs=n_jobs,
                is_exact=True,
            )
        return rows, scores

    def _choose_steps(
        self, n_queries: int, dim: int, k: int, allowed: RowSet, start: int, is_exact: bool
    ) -> Steps:
        probed, scanned, cost = [], [], 0.0
        for run, first_row in zip(self._runs, self._first_rows, strict=False):
            stop = first_row + run.n_rows
            if stop <= start or not (n_allowed := allowed.count(first_row, stop)):
                continue
            run_cost = scan_cost(n_queries, k, run.n_rows, n_allowed, dim, run.has_codes)
            ivf = None if is_exact else run.ivf
            if ivf and (probing := ivf.plan(n_queries, k, n_allowed, run_cost)):
                bitmap = allowed.bitmap if n_allowed < run.n_rows else None
                settings = *probing[1:], bitmap, first_row
                probed.append((run.scanner, first_row, ivf.prober, settings))
                run_cost = probing.cost
            else:
                scanned.append((run.scanner, first_row, run.n_rows))
            cost += run_cost
        return Steps(probed, scanned, cost)


def _group_start(row: int, n_rows: int) -> int:
    """Round one end of a job's range down to a group, within a run. The next job's rounds alike."""
    return n_rows if row >= n_rows else max(row, 0) // GROUP_ROWS * GROUP_ROWS
