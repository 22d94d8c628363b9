"""The NMF solver for every beta-divergence but the Frobenius and KL losses.

The loss is the sum of `x^beta / (beta (beta - 1)) + y^beta / beta - x y^(beta - 1) / (beta - 1)`
over the data `x` and its fit `y`. For beta = 0 it is Itakura and Saito's `x / y - log(x / y) - 1`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from fastvec._native.nmf import beta_divergence as kernel
from fastvec.core.memory import row_blocks
from fastvec.core.threads import run_threads
from fastvec.linalg.sparse import SparseRows
from fastvec.reduce.nmf.data import DenseData, MomentumFactor, SparseData
from fastvec.reduce.nmf.frobenius import FrobeniusSolver
from fastvec.reduce.nmf.kullback_leibler import KlSolver
from fastvec.reduce.nmf.solver import (
    ElasticNetPenalty,
    NmfSolver,
    momentum_after,
)

SOLVE_STEPS = 100  # the updates that W gets while H is fixed
JOB_SIZE = 1 << 23  # a job's entries of WH times the components
ROWS_PER_TILE = 64  # A job takes whole tiles of the kernel.
# Each value keeps this share of the largest in its row. It is far below the KL solver's, because a
# beta below 1 makes small fits of zeros costly, and one above 2 magnifies errors in large values.
# The product of two such values is still a normal float32.
MIN_VALUE_SHARE = 1e-14
MAX_FLOAT32_BETA = 8
MAX_FLOAT32_SPREAD = 1e15  # the ratio of the largest to the least of `values ** (beta - 1)`


class StepRule(NamedTuple):
    """How far one multiplicative update goes."""

    exponent: float  # of the numerators over the denominators
    momentum: float


@dataclass(frozen=True, kw_only=True)
class BetaSolver(NmfSolver):
    """Makes multiplicative updates, which visit every entry of WH even for sparse data."""

    patience: ClassVar[int] = 4

    def quick_solver(self, min_beta_for_frobenius: float) -> NmfSolver:
        """Return a solver of the same data without penalties, for the Frobenius or the KL loss."""
        if self.beta >= min_beta_for_frobenius:
            return FrobeniusSolver(data=self.data, row_totals=self.data.statistics(2).row_totals)
        return KlSolver(data=self.data, row_totals=self.data.statistics(1).row_totals)

    def solve_w(self, h: np.ndarray, rough: bool = False) -> MomentumFactor:
        """Start from a quicker loss's solution, which tells nearly parallel components apart."""
        w = self.quick_solver(min_beta_for_frobenius=1.5).solve_w(h, rough)
        for step in range(SOLVE_STEPS):
            self._update_w(w, h, StepRule(monotone_exponent(self.beta), momentum_after(step)))
        w.reset_momentum()
        return w

    def finish(self, w: MomentumFactor, h: np.ndarray) -> float:
        w.reset_momentum()
        self._update_w(w, h, self._step_rule(n_improvements=0))
        loss = self.in_float64._loss_from_totals(w.current.astype(float), h.astype(float))
        if self.in_float64.is_lost_in_rounding(loss):
            return self._precise_loss(w.current, h)
        return loss

    def is_lost_in_rounding(self, loss: float) -> bool:
        """Allow for the loss's terms, which grow without bound as beta nears 0 or 1."""
        return super().is_lost_in_rounding(loss * min(1, abs(self.beta * (self.beta - 1)) or 1))

    def _iterate(self, w: MomentumFactor, h: MomentumFactor) -> Iterator[float]:
        n_improvements = 0
        last_loss = np.inf
        while True:
            # The pass measures the loss before it updates W.
            penalties = self.w_penalty.evaluate(w.extrapolated)
            penalties += self.h_penalty.evaluate(h.extrapolated)
            loss = self._update_w(w, h.extrapolated, self._step_rule(n_improvements)) + penalties
            loss = self._refine_loss(loss, w.current, h.extrapolated, penalties)
            n_improvements = n_improvements + 1 if loss <= last_loss < np.inf else 0
            self._update_h(h, w.current, self._step_rule(n_improvements))
            last_loss = loss
            yield loss

    def _loss_from_totals(self, w: np.ndarray, h: np.ndarray) -> float:
        return self._update_w(
            MomentumFactor.from_array(w, w.dtype), h, self._step_rule(n_improvements=0)
        )

    def _step_rule(self, n_improvements: int) -> StepRule:
        """Return full steps while the loss falls, and a step that is sure to lower it otherwise."""
        exponent = 1.0 if n_improvements else monotone_exponent(self.beta)
        return StepRule(exponent, momentum_after(n_improvements))

    def _update_w(self, w: MomentumFactor, h: np.ndarray, rule: StepRule) -> float:
        """Update W in place, and return the loss that it had before, without the penalties."""
        data = self.data.matrix if isinstance(self.data, SparseData) else self.data
        fit_term = self._update_rows(data, w, h, self.w_penalty, rule)
        return fit_term + self.total / (self.beta * (self.beta - 1) if self.beta else -1)

    def _update_h(self, h: MomentumFactor, w: np.ndarray, rule: StepRule) -> None:
        """Update H in place. Dense data is not transposed, so each job sums a share of its rows."""
        data = self.data
        if isinstance(data, SparseData):
            self._update_rows(data.transposed, h, w, self.h_penalty, rule)
            return
        components = np.ascontiguousarray(h.extrapolated.T)

        def sum_terms(rows: slice) -> np.ndarray:
            terms = np.zeros((2, *components.shape), data.dtype)
            kernel.add_dense_terms(
                self.beta, data.take_rows(rows), w[rows], components, for_h=True, terms=terms
            )
            return terms

        shares = run_threads(sum_terms, data.split_rows(w.shape[1], for_h=True), data.n_threads)
        terms = np.ascontiguousarray(sum(shares[1:], shares[0]).transpose(0, 2, 1))
        self._apply_terms(h, slice(None), terms, self.h_penalty, rule)

    def _update_rows(
        self,
        data: DenseData | SparseRows,
        factor: MomentumFactor,
        other: np.ndarray,
        penalty: ElasticNetPenalty,
        rule: StepRule,
    ) -> float:
        """Update `factor` in `data ~ factor @ other.T`, and return the loss's earlier fit term."""
        components = np.ascontiguousarray(other.T)

        def update_block(rows: slice) -> float:
            start = factor.extrapolated[rows]
            terms = np.zeros((2, *start.shape), start.dtype)
            if isinstance(data, DenseData):
                fit_term = kernel.add_dense_terms(
                    self.beta, data.take_rows(rows), start, components, for_h=False, terms=terms
                )
            else:
                row_starts = data.row_starts[rows.start : rows.stop + 1]
                fit_term = kernel.add_sparse_terms(
                    self.beta, row_starts, data.columns, data.values, start, components, terms
                )
            self._apply_terms(factor, rows, terms, penalty, rule)
            return fit_term

        n_rows = ROWS_PER_TILE * max(1, JOB_SIZE // (ROWS_PER_TILE * other.size))
        jobs = row_blocks(data.shape[0], 1, n_rows)
        return sum(run_threads(update_block, jobs, self.data.n_threads))

    def _apply_terms(
        self,
        factor: MomentumFactor,
        rows: slice,
        terms: np.ndarray,
        penalty: ElasticNetPenalty,
        rule: StepRule,
    ) -> None:
        """Multiply some rows of a factor by a power of their numerators over their denominators."""
        kernel.multiplicative_update(
            extrapolated=factor.extrapolated[rows],
            current=factor.current[rows],
            terms=terms,
            l1=penalty.l1,
            l2=penalty.l2,
            exponent=rule.exponent,
            min_share=MIN_VALUE_SHARE,
            momentum=rule.momentum,
        )


def monotone_exponent(beta: float) -> float:
    """Return the power with which an update never raises the loss (Fevotte and Idier 2011)."""
    if beta < 1:
        return 1 / (2 - beta)
    return 1 / (beta - 1) if beta > 2 else 1.0


def needs_float64(beta: float, lowest: float, highest: float) -> bool:
    """Return whether the powers that the updates take of such data could overflow float32."""
    if abs(beta) > MAX_FLOAT32_BETA:
        return True
    return beta <= 0 and highest / lowest > MAX_FLOAT32_SPREAD ** (1 / (1 - beta))
