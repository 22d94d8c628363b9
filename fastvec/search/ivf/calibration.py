"""Finds the least work at which an IVF reaches a recall, from the true neighbours of a sample.

No search is repeated at trial settings. Each true neighbour has a least budget at which its cell is
probed, and a place in its query's pool. The settings are quantiles of those.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.ivf.probing import BUDGETS_PER_OCTAVE
from fastvec._native.search.knn import RowSet
from fastvec.core.memory import row_blocks
from fastvec.core.threads import run_threads
from fastvec.search.exact import ExactIndex
from fastvec.search.ivf.inverted_file import (
    MAX_BUDGETS,
    UNCALIBRATED,
    Calibration,
    InvertedFile,
    budget_ranks,
)

MAX_K = 32  # neighbours that are found for each query of the sample
SAMPLED_K = (1, 2, 3, 5, 7, 10, 14, 20, 26, MAX_K)  # Settings for the others are interpolated.
# Neighbours among a random share of the rows stand for those of higher ranks among all rows.
DILUTIONS = (1, 16, 256)
POOL_SHARE = 0.15  # of the neighbours that may be missed, so many may be missed by the pool
MIN_MISSES = 3  # A sample in which fewer may be missed cannot show that a recall is reached.
POOL_TRIALS = (256, 2048)  # the sizes of the pools in which the neighbours are looked for
JOB_QUERIES = 128


class Truth(NamedTuple):
    """A sample of queries, with their true neighbours among each dilution of the rows."""

    queries: NDArray[np.float32]
    own_rows: NDArray[np.int64]  # of each query, or -1 if it is no row
    neighbors: dict[int, NDArray[np.int64]]


def find_truth(
    exact: ExactIndex,
    metric: str,
    queries: NDArray[np.float32],
    own_rows: NDArray[np.int64],
    n_threads: int,
    rng: np.random.Generator,
) -> Truth:
    """Search exactly for a sample, in which no query finds its own row."""
    neighbors = {}
    for dilution in DILUTIONS:
        if (size := exact.n_rows // dilution) < 2 * MAX_K:
            break
        allowed = RowSet(exact.n_rows)
        if dilution > 1:
            allowed = allowed.among_rows(rng.choice(exact.n_rows, size, replace=False))
        neighbors[dilution], _ = exact.search(
            queries,
            MAX_K,
            metric=metric,
            exclude=own_rows[:, None],
            allowed=allowed,
            n_jobs=n_threads,
        )
    return Truth(queries, own_rows, neighbors)


def calibrate(ivf: InvertedFile, truth: Truth, recall: float, n_threads: int) -> Calibration:
    """Return the settings at which an IVF finds `recall` of the truth, for any `k`."""
    max_missed = 1 - recall
    blocks = row_blocks(len(truth.queries), 1, JOB_QUERIES)
    costs = np.concatenate(
        run_threads(lambda rows: ivf.prober.costs(truth.queries[rows]), blocks, n_threads)
    )
    neighbor_costs = dict(zip(truth.neighbors, _neighbor_costs(ivf, costs, truth), strict=True))
    ranks, needed = [0], [0.0]
    for dilution, own_costs in neighbor_costs.items():
        for k in SAMPLED_K:
            rank = (k + 1) * dilution - 1  # The mean rank of the best `k` is then the same.
            if rank > ranks[-1] and len(costs) * k * max_missed >= MIN_MISSES:
                budget = _cover(own_costs[:, :k], max_missed * (1 - POOL_SHARE))
                if budget < np.inf:
                    ranks.append(rank)
                    needed.append(max(budget, needed[-1]))
    table_ranks = budget_ranks(BUDGETS_PER_OCTAVE * ranks[-1].bit_length())
    if not len(table_ranks := table_ranks[table_ranks <= ranks[-1]]):
        return UNCALIBRATED
    budgets = np.interp(table_ranks, ranks[1:], needed[1:]).astype(np.float32)

    some_costs = costs[blocks[0]]
    sizes = np.broadcast_to(ivf.cells.sizes, some_costs.shape)
    slots = np.bincount(budgets.searchsorted(some_costs).ravel(), sizes.ravel(), len(budgets) + 1)
    mean_slots = (slots.cumsum()[:-1] / len(some_costs)).astype(np.float32)

    budget = float(np.interp(MAX_K, table_ranks, budgets))
    is_probed = neighbor_costs[1] <= budget
    for trial in POOL_TRIALS:
        places = np.where(is_probed, _places_in_pools(ivf, truth, budget, trial, n_threads), 0)
        covers = [_cover(places[:, :k], max_missed * POOL_SHARE) for k in SAMPLED_K]
        if max(covers) < np.inf:
            break
    rising = np.maximum.accumulate(covers).clip(max=2 * ivf.n_rows)
    pool_sizes = np.ceil(np.interp(np.arange(MAX_K) + 1, SAMPLED_K, rising)).astype(np.int32)
    return Calibration(budgets, mean_slots, pool_sizes)


def _neighbor_costs(
    ivf: InvertedFile, costs: NDArray[np.float32], truth: Truth
) -> NDArray[np.float32]:
    """Return the least cost of a cell with each true neighbour, as (dilutions, queries, k)."""
    neighbors = np.stack(list(truth.neighbors.values()))
    is_neighbor = np.zeros(ivf.n_rows + 1, bool)  # The last place is that of row -1.
    is_neighbor[neighbors[neighbors >= 0]] = True
    slots = np.flatnonzero(is_neighbor[ivf.cells.rows])
    rows = ivf.cells.rows.ravel()[slots]
    block_slots = ivf.cells.rows.shape[1]
    cells = np.cumsum(-(-ivf.cells.sizes // block_slots)).searchsorted(
        slots // block_slots, "right"
    )
    # A row is in at most two cells: those of its first and its last slot.
    order = rows.argsort()
    rows, cells = np.append(rows[order], [ivf.n_rows]), np.append(cells[order], [0])
    first, last = rows.searchsorted(neighbors), rows.searchsorted(neighbors, "right") - 1
    queries = np.arange(len(costs))[:, None]
    least = np.minimum(costs[queries, cells[first]], costs[queries, cells[last]])
    return np.where(first <= last, least, np.inf)


def _places_in_pools(
    ivf: InvertedFile, truth: Truth, budget: float, pool_size: int, n_threads: int
) -> NDArray[np.float64]:
    """Return the size of the least pool that holds each true neighbour, or infinity."""
    budgets = np.full(MAX_BUDGETS, budget, np.float32)

    def find_places(rows: slice) -> NDArray[np.float64]:
        pools, _ = ivf.prober.candidates(truth.queries[rows], 1, 1, budgets, pool_size, ranked=True)
        is_found = pools[:, None] == truth.neighbors[1][rows, :, None]
        return np.where(is_found.any(axis=-1), is_found.argmax(axis=-1) + 1, np.inf)

    blocks = row_blocks(len(truth.queries), 1, JOB_QUERIES)
    return np.concatenate(run_threads(find_places, blocks, n_threads))


def _cover(needs: np.ndarray, max_missed: float) -> float:
    """Return the setting that meets all but a share of `needs`, which has a row for each query.

    It is raised by one standard error, since the queries are only a sample.
    """
    ordered = np.sort(needs, axis=None)

    def quantile(missed: float) -> float:
        return float(ordered[-1 - int(max(missed, 0) * len(ordered))])

    shares = (needs > quantile(max_missed)).mean(axis=1)
    return quantile(max_missed - shares.std() / len(shares) ** 0.5)
