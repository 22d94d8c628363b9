"""The NMF solver for the generalised KL divergence: the sum of `X log(X / WH) - X + WH`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastvec._native.nmf import exact_nnls
from fastvec._native.nmf.nmf import FactorUpdate, summarize_factor
from fastvec.core.threads import run_threads
from fastvec.linalg.sparse import balanced_ranges
from fastvec.reduce.nmf.data import MomentumFactor, SparseData
from fastvec.reduce.nmf.solver import (
    CLOSE_FIT,
    MIN_VALUE_SHARE,
    NO_PENALTY,
    ElasticNetPenalty,
    NmfSolver,
    momentum_after,
)

# W gets this many multiplicative updates while H is fixed.
SOLVE_STEPS = 60
ROUGH_SOLVE_STEPS = 10
NEWTON_JOB_SIZE = 1 << 18  # a job's stored entries times the components


@dataclass(frozen=True, kw_only=True)
class KlSolver(NmfSolver):
    """Makes multiplicative updates, which visit only the stored entries of sparse data."""

    beta: float = 1

    patience: ClassVar[int] = 4

    def solve_w(self, h: np.ndarray, rough: bool = False) -> MomentumFactor:
        w = MomentumFactor.from_array(np.ones((self.data.shape[0], h.shape[1]), bool), h.dtype)
        h_sums = _column_sums(h)
        for step in range(ROUGH_SOLVE_STEPS if rough else SOLVE_STEPS):
            self.data.update_w(w, h, _make_update(h_sums, self.w_penalty, step), prepare_h=False)
        if not rough:
            self._solve_by_newton(w.current, h)
        w.reset_momentum()
        return w

    def finish(self, w: MomentumFactor, h: np.ndarray) -> float:
        w.reset_momentum()
        update = _make_update(_column_sums(h), self.w_penalty, n_improvements=0)
        self.data.update_w(w, h, update, prepare_h=False)
        loss = self._loss_from_totals(w.current, h)
        if loss >= CLOSE_FIT * self.total and not self.is_lost_in_rounding(loss):
            return loss
        self._solve_by_newton(w.current, h)
        return self._precise_loss(w.current, h)

    def _iterate(self, w: MomentumFactor, h: MomentumFactor) -> Iterator[float]:
        n_improvements = 0
        last_loss = np.inf
        while True:
            # The pass measures the loss before it updates W.
            h_sums = _column_sums(h.extrapolated)
            w_sums = _column_sums(w.extrapolated)
            penalties = self.w_penalty.evaluate(w.extrapolated)
            penalties += self.h_penalty.evaluate(h.extrapolated)
            update = _make_update(h_sums, self.w_penalty, n_improvements)
            cross_term = self.data.update_w(w, h.extrapolated, update, prepare_h=True)
            loss = self._loss(cross_term, w_sums, h_sums) + penalties
            loss = self._refine_loss(loss, w.current, h.extrapolated, penalties)
            n_improvements = n_improvements + 1 if loss <= last_loss < np.inf else 0
            update = _make_update(_column_sums(w.current), self.h_penalty, n_improvements)
            self.data.update_h(h, w.current, update)
            last_loss = loss
            yield loss

    def _loss(self, cross_term: float, w_sums: np.ndarray, h_sums: np.ndarray) -> float:
        """Return `sum(X log(X / WH)) + sum(WH) - sum(X)`, of which `cross_term` is the first."""
        return cross_term + float(np.vdot(w_sums, h_sums)) - self.total

    def _loss_from_totals(self, w: np.ndarray, h: np.ndarray) -> float:
        h_sums = _column_sums(h)
        no_change = FactorUpdate("kl", h_sums, *NO_PENALTY, n_sweeps=0, tolerance=0, momentum=0)
        cross_term = self.data.update_w(MomentumFactor(w, w), h, no_change, prepare_h=False)
        return self._loss(cross_term, _column_sums(w), h_sums)

    def _solve_by_newton(self, w: np.ndarray, h: np.ndarray) -> None:
        """Move each row of W that is still far from its minimum there, in float64."""
        h = h.astype(np.float64, copy=False)
        linear = h.sum(axis=0) + self.w_penalty.l1
        if isinstance(self.data, SparseData):
            row_starts, columns, values, _ = self.data.matrix
        else:
            row_starts = np.arange(len(w) + 1) * self.data.shape[1]
            columns = None
            values = self.data.matrix.ravel()

        def solve(rows: slice) -> None:
            solution = w[rows].astype(np.float64)
            starts = row_starts[rows.start : rows.stop + 1]
            exact_nnls.minimize_kl(starts, columns, values, h, linear, self.w_penalty.l2, solution)
            w[rows] = solution

        jobs = balanced_ranges(row_starts, NEWTON_JOB_SIZE // h.shape[1] + 1)
        run_threads(solve, jobs, self.data.n_threads)


def _column_sums(factor: np.ndarray) -> np.ndarray:
    return summarize_factor(factor, for_kl=True)


def _make_update(
    other_sums: np.ndarray, penalty: ElasticNetPenalty, n_improvements: int
) -> FactorUpdate:
    """Return one multiplicative update of a factor, given the other factor's column sums."""
    return FactorUpdate(
        "kl",
        other_sums,
        l1=penalty.l1,
        l2=penalty.l2,
        n_sweeps=1,
        tolerance=MIN_VALUE_SHARE,
        momentum=momentum_after(n_improvements),
    )
