"""An IVF's cells, and the settings at which they deliver a recall."""

from __future__ import annotations

from bisect import bisect_left
from copy import copy
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.ivf import probing
from fastvec.core.keys import MAX_KEYS
from fastvec.core.state import State, check_stored_array, is_sorted
from fastvec.core.validation import MAX_DIM, check_integer
from fastvec.search.ivf.axes import Axes

MAX_BUDGETS = 32 * probing.BUDGETS_PER_OCTAVE  # These reach past any rank.
# Costs are in units of one column of a product of bytes.
SLOT_COST = 24  # of estimating a score, besides its columns
READING_COST = 12  # of fetching one byte of a slot, which the queries of a cell share
CANDIDATE_COST = 30_000  # of keeping and reranking a candidate, besides its columns
RERANKING_COST = 50  # of one column of a candidate
FILTER_COST = (
    8_000  # of rejecting the rows that a filter does not allow, for each candidate's worth
)


def budget_ranks(n_budgets: int) -> NDArray[np.float64]:
    """Return the rank for which each entry of a table of budgets is."""
    octaves, steps = np.divmod(np.arange(n_budgets), probing.BUDGETS_PER_OCTAVE)
    return 2.0**octaves * (1 + steps / probing.BUDGETS_PER_OCTAVE)


class Goal(NamedTuple):
    """What a search must deliver."""

    metric: str
    recall: float
    queries: NDArray[np.float32] | None = None  # a sample, or None if queries are like the rows


class Cells(NamedTuple):
    """The arrays of `probing.Prober`."""

    centroids: NDArray[np.uint8]
    scales: NDArray[np.float32]
    offsets: NDArray[np.float32]
    anchors: NDArray[np.float32]
    sizes: NDArray[np.int32]
    blocks: NDArray[np.int32]
    rows: NDArray[np.int32]

    @classmethod
    def from_state(cls, state: State) -> Cells:
        return cls(
            check_stored_array(state["centroids"], np.uint8, None, None, None, None),
            check_stored_array(state["scales"], np.float32, None),
            check_stored_array(state["offsets"], np.float32, None),
            check_stored_array(state["anchors"], np.float32, None),
            check_stored_array(state["sizes"], np.int32, None),
            check_stored_array(state["blocks"], np.int32, None, None, None),
            check_stored_array(state["rows"], np.int32, None, None),
        )


class Calibration(NamedTuple):
    """What a search needs to reach a recall. A rank past the tables needs an exact search."""

    budgets: NDArray[np.float32]  # for probing, at each of `budget_ranks`
    slots: NDArray[np.float32]  # that each budget scans, on average
    pool_sizes: NDArray[np.int32]  # for a `k` of 1, 2, and so on

    @classmethod
    def from_state(cls, state: State) -> Calibration:
        budgets = check_stored_array(state["budgets"], np.float32, None)
        slots = check_stored_array(state["slots"], np.float32, len(budgets))
        pool_sizes = check_stored_array(state["pool_sizes"], np.int32, None)
        is_finite = np.isfinite([budgets, slots]).all() and len(budgets) <= MAX_BUDGETS
        if not (len(pool_sizes) and is_finite and is_sorted(budgets) and (slots >= 0).all()):
            raise ValueError("the calibration of the index is damaged")
        return cls(budgets, slots, pool_sizes)


UNCALIBRATED = Calibration(np.zeros(0, np.float32), np.zeros(0, np.float32), np.ones(1, np.int32))


class Probing(NamedTuple):
    """What one query is expected to cost, and then the settings of `Prober.candidates`."""

    cost: float
    k: int
    rank: float
    budgets: NDArray[np.float32]  # They end where an exact scan is faster.
    pool_size: int


class InvertedFile:
    """Finds candidates among `n_rows` rows, of which `n_holes` more have been cleared."""

    def __init__(
        self,
        metric: str,
        n_rows: int,
        axes: Axes,
        cells: Cells,
        spread: float,
        calibration: Calibration = UNCALIBRATED,
        n_holes: int = 0,
    ) -> None:
        self.metric = metric
        self.n_rows = n_rows
        self.axes = axes
        self.cells = cells
        self.spread = spread
        self.n_holes = n_holes
        self.prober = probing.Prober(
            axes.for_queries(metric), *cells, n_rows, spread, metric != "dot"
        )
        self._routing_cost = axes.width * (len(cells.sizes) + len(axes.origin))
        self._reading_cost = READING_COST * 4 * cells.blocks.shape[1]
        self._candidate_cost = CANDIDATE_COST + RERANKING_COST * len(axes.origin)
        self._set_calibration(calibration)

    def _set_calibration(self, calibration: Calibration) -> None:
        self.calibration = calibration
        # A single query reads lists sooner than arrays.
        self._ranks = budget_ranks(len(calibration.budgets)).tolist()
        self._slots = calibration.slots.tolist()
        self._pool_sizes = calibration.pool_sizes.tolist()

    def calibrated(self, calibration: Calibration) -> InvertedFile:
        """Return the same cells with other settings."""
        other = copy(self)
        other._set_calibration(calibration)
        return other

    def plan(self, n_queries: int, k: int, n_allowed: int, max_cost: float) -> Probing | None:
        """Return how to search for each of `n_queries`, or None if that costs over `max_cost`."""
        dilution = (self.n_rows + self.n_holes) / n_allowed
        rank = (k + 1) * dilution - 1
        if (place := bisect_left(self._ranks, rank)) == len(self._ranks):
            return None
        sizes, slots, width = self._pool_sizes, self._slots[place], self.axes.width
        pool_size = sizes[k - 1] if k <= len(sizes) else sizes[-1] * k // len(sizes)
        pool_size = max(2 * k, min(pool_size, 2 * self.n_rows))
        sharing = 1 + (n_queries - 1) * slots / (2 * self.n_rows)
        slot_cost = SLOT_COST + width + self._reading_cost / sharing
        pool_cost = pool_size * (self._candidate_cost + FILTER_COST * (dilution - 1))
        if (cost := self._routing_cost + slots * slot_cost + pool_cost) > max_cost:
            return None
        n_budgets = max(bisect_left(self._slots, max_cost / slot_cost), place + 1)
        return Probing(cost, k, rank, self.calibration.budgets[:n_budgets], pool_size)

    def keep(self, kept: NDArray[np.int64]) -> InvertedFile:
        """Return the IVF of only some rising rows. The slots of the others are cleared."""
        new_rows = np.full(self.n_rows + 1, -1, np.int32)  # The last place is that of row -1.
        new_rows[kept] = np.arange(len(kept))
        rows = new_rows.take(self.cells.rows.clip(-1, self.n_rows))
        blocks = np.where(rows[:, None] < 0, np.int32(0), self.cells.blocks)
        blocks[:, -1].view(np.float32)[rows < 0] = -np.inf
        # The centroid of a cell that is now empty could be one removed row.
        owners = np.arange(len(self.cells.sizes)).repeat(-(-self.cells.sizes // rows.shape[1]))
        is_used = np.isin(np.arange(len(self.cells.scales)), owners[(rows >= 0).any(axis=1)])
        centroids = self.cells.centroids
        cells = self.cells._replace(
            centroids=centroids * is_used.reshape(len(centroids), 1, -1, 1),
            scales=self.cells.scales * is_used,
            offsets=np.where(is_used, self.cells.offsets, np.float32(-np.inf)),
            blocks=blocks,
            rows=rows,
        )
        n_holes = self.n_holes + self.n_rows - len(kept)
        return InvertedFile(
            self.metric, len(kept), self.axes, cells, self.spread, self.calibration, n_holes
        )

    def state(self) -> State:
        return {
            "axes": self.axes._asdict(),
            "cells": self.cells._asdict(),
            "spread": self.spread,
            "calibration": self.calibration._asdict(),
            "n_holes": self.n_holes,
        }

    @classmethod
    def from_state(cls, state: State, metric: str, n_rows: int, dim: int) -> InvertedFile:
        axes = Axes(
            check_stored_array(state["axes"]["origin"], np.float32, dim),
            state["axes"]["gain"],
            check_stored_array(state["axes"]["codes"], np.uint8, None, None, None, None),
            check_stored_array(state["axes"]["scales"], np.float32, None),
            check_integer("the width of the cells", state["axes"]["width"], 1, 2 * MAX_DIM),
        )
        return cls(
            metric,
            n_rows,
            axes,
            Cells.from_state(state["cells"]),
            state["spread"],
            Calibration.from_state(state["calibration"]),
            check_integer("the number of holes", state["n_holes"], 0, MAX_KEYS),
        )
