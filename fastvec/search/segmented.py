"""Searches several runs of rows as one, each exactly or through its IVF, whichever is faster."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from fastvec._native.search.knn import RowSet, Scanner, Search
from fastvec.search.exact import GROUP_ROWS, METRICS, RowLists, flatten_exclusions, scan_cost
from fastvec.search.ivf.inverted_file import InvertedFile
from fastvec.search.jobs import (
    RowsAndScores,
    no_results,
    plan_exact_jobs,
    plan_probing_jobs,
    run_jobs,
)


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


class SegmentedSearch:
    """Searches the `live` rows of some runs, of which run `i` starts at `first_rows[i]`."""

    def __init__(self, runs: Sequence[Run], first_rows: list[int], live: RowSet) -> None:
        self._runs = list(zip(runs, first_rows, strict=False))
        self._live = live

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
        allowed = allowed or self._live
        n_queries, dim = queries.shape
        k = min(k, allowed.size)
        if n_queries == 0 or k == 0:
            return no_results(n_queries, k)
        excluded, offsets = flatten_exclusions(exclude, n_queries)
        # If the nearest rows are excluded, the results have the mean rank of this many nearest.
        n_wanted = k if offsets is None else k + 2 * int(np.diff(offsets).max())

        probed, scanned, cost = [], [], 0.0
        for run, first_row in self._runs:
            stop = first_row + run.n_rows
            if stop <= start or not (n_allowed := allowed.count(first_row, stop)):
                continue
            run_cost = scan_cost(n_queries, run.n_rows, n_allowed, dim, run.has_codes)
            ivf = None if is_exact else run.ivf
            if ivf and (probing := ivf.plan(n_queries, n_wanted, n_allowed, run_cost)):
                bitmap = allowed.bitmap if n_allowed < run.n_rows else None
                probed.append((run.scanner, ivf.prober, (*probing[1:], bitmap, first_row)))
                run_cost = probing.cost
            else:
                scanned.append((run.scanner, first_row, run.n_rows))
            cost += run_cost
        failures: set[int] = set()  # the queries for which an IVF cannot promise its recall

        def job(batch: slice, start: int, stop: int) -> RowsAndScores:
            own = queries[batch]
            own_offsets = None if offsets is None else offsets[batch.start : batch.stop + 1]
            search = Search(
                own[:, None], k, METRICS[metric], 0, excluded, own_offsets, allowed, floor
            )
            for scanner, prober, settings in probed:
                candidates, own_failures = prober.candidates(own, *settings)
                scanner.rerank(search, candidates, settings[-1])
                if own_failures:
                    failures.update([batch.start + query for query in own_failures])
            for scanner, first_row, n_rows in scanned:
                # Both ends are rounded alike, so that the ranges of two jobs meet.
                low = max(start - first_row, 0) // GROUP_ROWS * GROUP_ROWS
                high = (
                    n_rows
                    if stop >= first_row + n_rows
                    else (stop - first_row) // GROUP_ROWS * GROUP_ROWS
                )
                if low < high and start < first_row + n_rows:
                    scanner.scan(search, low, high, first_row)
            return search.finish()

        all_rows = range(start, allowed.n_rows)
        if not probed:
            plan = plan_exact_jobs(
                (n_queries, 1, dim), len(all_rows), k, n_jobs, n_allowed=allowed.size
            )
            return run_jobs(job, plan, n_queries, all_rows, k)
        plan = plan_probing_jobs(n_queries, len(all_rows), cost, n_jobs)
        rows, scores = run_jobs(job, plan, n_queries, all_rows, k)
        if failures:
            again = sorted(failures)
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
