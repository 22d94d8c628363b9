"""What the solvers of all losses share: the loop over iterations, and when it ends.

An iteration updates W and then H. Both carry Nesterov's momentum from one iteration to the next.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import scipy.sparse

from fastvec._native.nmf.nmf import summarize_factor
from fastvec.core.logging import log_info
from fastvec.core.memory import row_blocks
from fastvec.linalg.matmul import result_dtype
from fastvec.linalg.sparse import SparseRows
from fastvec.reduce.nmf.data import DenseData, MomentumFactor, NmfData, SparseData
from fastvec.reduce.nmf.losses import beta_divergence, dense_entrywise_loss, typical_variation

# Multiplicative updates keep each value above this share of the largest in its row.
MIN_VALUE_SHARE = 1e-6
# A loss from totals must be this many of their rounding errors, to show a fall of a ten-thousandth.
MIN_LOSS_IN_ROUNDING_ERRORS = 1e4
# If less than this share of the data's total is left unfitted, first-order steps crawl.
CLOSE_FIT = 1e-3
HEAVY_COLUMN = 1e3  # A heavy column's total is this many times the data's typical variation.
# Momentum may raise a loss by a share of the first, and `MIN_VALUE_SHARE` by one of the total.
ALLOWED_RISE = 0.05
ALLOWED_SHARE_OF_TOTAL = 1e-4

OnIteration = Callable[[float], object]  # gets each iteration's loss


class ElasticNetPenalty(NamedTuple):
    """The penalty `l1 * sum(factor) + l2 * sum(factor ** 2) / 2`."""

    l1: float
    l2: float

    def evaluate(self, factor: np.ndarray) -> float:
        if not any(self):
            return 0.0
        sum_of_squares = np.einsum("ij,ij", factor, factor, dtype=np.float64)
        return self.l1 * summarize_factor(factor, for_kl=True).sum() + self.l2 * sum_of_squares / 2


NO_PENALTY = ElasticNetPenalty(0.0, 0.0)


class Factorization(NamedTuple):
    """The factors that a run ended with, and its last loss with the penalties."""

    w: MomentumFactor
    h: MomentumFactor
    loss: float
    n_iter: int
    converged: bool


def momentum_after(n_improvements: int) -> float:
    """Return the momentum after this many iterations in a row have lowered the loss."""
    return n_improvements / (n_improvements + 2)


@dataclass(frozen=True, kw_only=True)
class NmfSolver(ABC):
    """Minimises the beta-divergence of `data` from `w @ h.T`, plus the penalties."""

    data: NmfData
    beta: float
    row_totals: np.ndarray  # each row's sum of `values ** beta`
    w_penalty: ElasticNetPenalty = NO_PENALTY
    h_penalty: ElasticNetPenalty = NO_PENALTY

    patience: ClassVar[int]  # the number of iterations over which `tol` is judged

    @abstractmethod
    def solve_w(self, h: np.ndarray, rough: bool = False) -> MomentumFactor:
        """Return the best W for H, or a `rough` one. Each row depends on its own data alone."""

    @abstractmethod
    def finish(self, w: MomentumFactor, h: np.ndarray) -> float:
        """Bring W up to date with the final H, and return the loss without the penalties."""

    @abstractmethod
    def _iterate(self, w: MomentumFactor, h: MomentumFactor) -> Iterator[float]:
        """Update both factors for ever, and yield the penalised loss that each iteration met."""

    @abstractmethod
    def _loss_from_totals(self, w: np.ndarray, h: np.ndarray) -> float:
        """Return the loss without the penalties, by the solver's quick formula."""

    @cached_property
    def total(self) -> float:
        """The sum of `values ** beta`, which is the scale of the terms in the loss."""
        return float(self.row_totals.sum())

    @cached_property
    def variation(self) -> float:
        return typical_variation(self.data, self.beta)

    @property
    def has_penalty(self) -> bool:
        return any(self.w_penalty) or any(self.h_penalty)

    @cached_property
    def in_float64(self) -> NmfSolver:
        """This solver, computing in float64."""
        if self.data.dtype == np.float64:
            return self
        return self.with_data(self.data.as_float64())

    def with_data(self, data: NmfData) -> NmfSolver:
        """Return a solver with the same loss and penalties for other data."""
        return replace(self, data=data, row_totals=data.statistics(self.beta).row_totals)

    def is_lost_in_rounding(self, loss: float) -> bool:
        """Return whether a loss is too small for a difference of totals to follow its fall."""
        epsilon = float(np.finfo(result_dtype(self.data)).eps)
        return loss < MIN_LOSS_IN_ROUNDING_ERRORS * epsilon * self.total

    def fit(
        self,
        w: MomentumFactor,
        h: MomentumFactor,
        max_iter: int,
        tol: float,
        on_iteration: OnIteration | None = None,
    ) -> Factorization:
        """Improve both factors in place, until the loss has converged or `max_iter` is reached."""
        best_losses: list[float] = []
        for n_iter, loss in enumerate(self._iterate(w, h), 1):
            if on_iteration:
                on_iteration(loss)
            if n_iter < max_iter and (successor := self._successor(loss)):
                starts = [w.current, h.current]
                rest = successor.fit_from(starts, max_iter - n_iter, tol, on_iteration)
                w.current[:] = rest.w.current
                h.current[:] = rest.h.current
                return Factorization(w, h, rest.loss, n_iter + rest.n_iter, rest.converged)
            best_losses.append(min([*best_losses[-1:], loss]))
            converged = bool(tol) and self._has_converged(best_losses, tol)
            if converged or n_iter == max_iter:
                break
        if not loss <= (1 + ALLOWED_RISE) * best_losses[0] + ALLOWED_SHARE_OF_TOTAL * self.total:
            raise ValueError(
                "NMF diverged: its loss ended higher than it began; scale the start or the penalty"
            )
        return Factorization(w, h, loss, n_iter, converged)

    def fit_from(
        self,
        starts: list[np.ndarray],
        max_iter: int,
        tol: float,
        on_iteration: OnIteration | None = None,
    ) -> Factorization:
        """Fit copies, in this solver's type, of a starting W and a starting H transposed."""
        w, h = (MomentumFactor.from_array(start, self.data.dtype) for start in starts)
        return self.fit(w, h, max_iter, tol, on_iteration)

    def _successor(self, loss: float) -> NmfSolver | None:
        """Return the solver to go on with, if the fit has become too close for this one."""
        if self.data.dtype == np.float32 and self.is_lost_in_rounding(loss):
            log_info("NMF: the fit is too close for float32, and goes on in float64")
            return self.in_float64
        return None

    def _has_converged(self, best_losses: list[float], tol: float) -> bool:
        """Return whether the lowest loss so far, listed for each iteration, has stopped falling."""
        if len(best_losses) <= self.patience:
            return False
        falls = -np.diff(best_losses[-self.patience - 1 :])
        if falls[-1] > falls[0]:  # Momentum is still building up, or a plateau is ending.
            return False
        fall = falls.sum()
        if fall <= tol * self._convergence_scale(best_losses[-1]):
            return True
        # This ends a fit that is all but exact, whose loss could fall for ever.
        return fall <= tol**2 * self.total and fall <= tol**2 * self.variation

    def _convergence_scale(self, loss: float) -> float:
        """Return the amount of loss that `tol` is a share of."""
        return loss

    def _refine_loss(self, loss: float, w: np.ndarray, h: np.ndarray, penalties: float) -> float:
        """Return an iteration's penalised loss, summed again by entries if float64 has lost it."""
        if self.data.dtype == np.float64 and self.is_lost_in_rounding(loss):
            return self._entrywise_loss(w, h) + penalties
        return loss

    def _precise_loss(self, w: np.ndarray, h: np.ndarray) -> float:
        """Return the loss of factors of either type, summed by entries in float64."""
        return max(self.in_float64._entrywise_loss(w.astype(np.float64), h.astype(np.float64)), 0.0)

    def _entrywise_loss(self, w: np.ndarray, h: np.ndarray) -> float:
        """Return the loss of float64 factors, without the rounding of the data's largest values.

        Sparse data has too many zeros to visit, so only its heavy columns are summed by entries.
        """
        if isinstance(self.data, DenseData):
            return dense_entrywise_loss(self.data, w, h, self.beta)
        heavy_columns, heavy_matrix, light_solver = self._split_heavy_columns
        heavy_h = h[heavy_columns]
        heavy_loss = sum(
            beta_divergence(heavy_matrix[rows].toarray(), w[rows] @ heavy_h.T, self.beta)
            for rows in row_blocks(*heavy_matrix.shape)
        )
        light_h = h.copy()
        light_h[heavy_columns] = 0
        return heavy_loss + max(light_solver._loss_from_totals(w, light_h), 0.0)

    @cached_property
    def _split_heavy_columns(self) -> tuple[np.ndarray, scipy.sparse.csr_array, NmfSolver]:
        """Sparse data's heavy columns, a matrix of them, and a solver with zeros in their place."""
        assert isinstance(self.data, SparseData)
        matrix = self.data.matrix.to_scipy()
        is_heavy = (matrix**self.beta).sum(axis=0) > HEAVY_COLUMN * self.variation
        light = matrix.copy()
        light.data[is_heavy[light.indices]] = 0
        light_data = SparseData(SparseRows.from_scipy(light, np.float64), self.data.n_threads)
        columns = np.flatnonzero(is_heavy)
        return columns, matrix[:, columns], self.with_data(light_data)
