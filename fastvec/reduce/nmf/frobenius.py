"""The NMF solver for the Frobenius loss, which is half the squared error."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import scipy.optimize

from fastvec._native.nmf import exact_nnls
from fastvec._native.nmf.nmf import FactorUpdate, summarize_factor
from fastvec.core.logging import log_info
from fastvec.core.memory import row_blocks
from fastvec.core.threads import run_threads
from fastvec.reduce.nmf.data import DenseData, MomentumFactor, NmfData
from fastvec.reduce.nmf.solver import (
    CLOSE_FIT,
    MIN_VALUE_SHARE,
    NO_PENALTY,
    ElasticNetPenalty,
    NmfSolver,
    momentum_after,
)

MAX_SWEEPS = {"cd": 5, "pg": 12, "mu": 8}  # over a factor, for each pass over the data
SWEEP_TOLERANCE = 0.01  # Once no row changes by this share, another sweep is not worth while.
# These two are for solving W while H is fixed. The tolerance goes by the bytes of a float.
MAX_SOLVE_SWEEPS = 2000
SOLVE_TOLERANCES = {4: 2e-6, 8: 1e-11}

ACTIVE_SET_JOB_SIZE = 1 << 20  # in values read
MAX_CONDITION = 1e10  # of a Gram matrix with a unit diagonal, for the kernel that factorises it
MAX_PIVOTS_PER_COMPONENT = 100


@dataclass(frozen=True, kw_only=True)
class FrobeniusSolver(NmfSolver):
    """Sweeps over each factor several times for one product of the data with the other factor."""

    beta: float = 2
    method: str = "cd"  # or "pg" or "mu"
    shuffle_rng: np.random.Generator | None = None  # orders the components anew for each update

    patience: ClassVar[int] = 10

    def solve_w(self, h: np.ndarray, rough: bool = False) -> MomentumFactor:
        w = MomentumFactor.from_array(np.zeros((self.data.shape[0], h.shape[1]), bool), h.dtype)
        gram = _gram_matrix(h)
        self._sweep_w(w, h, gram, SWEEP_TOLERANCE / 10 if rough else SOLVE_TOLERANCES[h.itemsize])
        if not rough:
            self._solve_close_rows(w.current, h, gram)
        w.reset_momentum()
        return w

    def finish(self, w: MomentumFactor, h: np.ndarray) -> float:
        w.reset_momentum()
        gram = _gram_matrix(h)
        cross_term = self._sweep_w(w, h, gram, SOLVE_TOLERANCES[h.itemsize])
        loss = self._loss(cross_term, _gram_matrix(w.current), gram)
        if loss >= CLOSE_FIT * self.total and not self.is_lost_in_rounding(loss):
            return loss
        self._solve_close_rows(w.current, h, gram)
        return self._precise_loss(w.current, h)

    def _iterate(self, w: MomentumFactor, h: MomentumFactor) -> Iterator[float]:
        n_improvements = 0
        last_loss = np.inf
        while True:
            h_gram = _gram_matrix(h.extrapolated)
            update = self._make_update(h_gram, self.w_penalty, n_improvements)
            cross_term = self.data.update_w(w, h.extrapolated, update, prepare_h=True)
            w_gram = _gram_matrix(w.current)
            penalties = self.w_penalty.evaluate(w.current) + self.h_penalty.evaluate(h.extrapolated)
            loss = self._loss(cross_term, w_gram, h_gram) + penalties
            loss = self._refine_loss(loss, w.current, h.extrapolated, penalties)
            n_improvements = n_improvements + 1 if loss <= last_loss < np.inf else 0
            update = self._make_update(w_gram, self.h_penalty, n_improvements)
            self.data.update_h(h, w.current, update)
            last_loss = loss
            yield loss

    def _successor(self, loss: float) -> NmfSolver | None:
        successor = super()._successor(loss)
        # A multiplicative step is the ratio of the data to its fit, which is then all but 1.
        if not successor and self.method == "mu" and loss < CLOSE_FIT * self.total:
            log_info("NMF: the fit is too close for 'mu', and goes on by coordinate descent")
            return replace(self, method="cd")
        return successor

    def _convergence_scale(self, loss: float) -> float:
        """Return the loss or, if that is less, the part of the data's total that has been fitted.

        In text, nearly all of the loss is noise that no factors fit, and must not set the scale.
        """
        return min(loss, max(self.total / 2 - loss, 0))

    def _loss(self, cross_term: float, w_gram: np.ndarray, h_gram: np.ndarray) -> float:
        """Return `(|X|^2 + |WH|^2) / 2 - sum(X * WH)`, of which `cross_term` is the last sum."""
        return (self.total + float(np.vdot(w_gram, h_gram))) / 2 - cross_term

    def _loss_from_totals(self, w: np.ndarray, h: np.ndarray) -> float:
        gram = _gram_matrix(h)
        no_change = FactorUpdate("cd", gram, *NO_PENALTY, n_sweeps=0, tolerance=0, momentum=0)
        cross_term = self.data.update_w(MomentumFactor(w, w), h, no_change, prepare_h=False)
        return self._loss(cross_term, _gram_matrix(w), gram)

    def _make_update(
        self, other_gram: np.ndarray, penalty: ElasticNetPenalty, n_improvements: int
    ) -> FactorUpdate:
        """Return one iteration's update of a factor, given the other factor's Gram matrix."""
        rng = self.shuffle_rng
        return FactorUpdate(
            self.method,
            other_gram,
            l1=penalty.l1,
            l2=penalty.l2,
            n_sweeps=MAX_SWEEPS[self.method],
            tolerance=MIN_VALUE_SHARE if self.method == "mu" else SWEEP_TOLERANCE,
            momentum=momentum_after(n_improvements),
            order=rng.permutation(len(other_gram)).tolist() if rng else None,
        )

    def _sweep_w(
        self, w: MomentumFactor, h: np.ndarray, gram: np.ndarray, tolerance: float
    ) -> float:
        """Run coordinate descent on W until it settles, and return the sum of `X * WH`."""
        update = FactorUpdate(
            "cd", gram, *self.w_penalty, n_sweeps=MAX_SOLVE_SWEEPS, tolerance=tolerance, momentum=0
        )
        return self.data.update_w(w, h, update, prepare_h=False)

    def _solve_close_rows(self, w: np.ndarray, h: np.ndarray, gram: np.ndarray) -> None:
        """Solve exactly the rows of W whose fit is so close that coordinate descent crawls."""
        fitted_totals = np.einsum("ij,ij->i", w @ gram, w)
        rows = np.flatnonzero(fitted_totals > (1 - CLOSE_FIT) * self.row_totals)
        if len(rows):
            _solve_by_active_set(self.data, rows, w, h.astype(float, copy=False), self.w_penalty)


def _gram_matrix(factor: np.ndarray) -> np.ndarray:
    return summarize_factor(factor, for_kl=False)


def _solve_by_active_set(
    data: NmfData, rows: np.ndarray, w: np.ndarray, h: np.ndarray, penalty: ElasticNetPenalty
) -> None:
    """Set some rows of W to their exact non-negative least squares solution. `h` is float64."""
    gram = h.T @ h + penalty.l2 * np.eye(h.shape[1])
    lengths = np.sqrt(gram.diagonal())
    is_used = lengths > 0
    cosines = gram[np.ix_(is_used, is_used)] / np.outer(lengths[is_used], lengths[is_used])
    if not any(penalty) and is_used.any() and np.linalg.cond(cosines) > MAX_CONDITION:
        _solve_by_qr(data, rows, w, h)
        return

    def solve(part: slice) -> None:
        solution = w[rows[part]].astype(np.float64)
        targets = data.take_rows(rows[part]) @ h - penalty.l1
        exact_nnls.minimize_least_squares(gram, targets, solution)
        w[rows[part]] = solution

    row_cost = h.shape[1] ** 2 + data.shape[1] * isinstance(data, DenseData)
    run_threads(solve, row_blocks(len(rows), row_cost, ACTIVE_SET_JOB_SIZE), data.n_threads)


def _solve_by_qr(data: NmfData, rows: np.ndarray, w: np.ndarray, h: np.ndarray) -> None:
    """Set some rows of W to their exact solution, for components that are nearly parallel.

    It is slower than the kernel, but forms no Gram matrix, which would square the condition number.
    """
    lengths = np.linalg.norm(h, axis=0)
    lengths[lengths == 0] = 1
    basis, triangle = np.linalg.qr(h / lengths)
    max_pivots = MAX_PIVOTS_PER_COMPONENT * h.shape[1]
    for part in row_blocks(len(rows), data.shape[1]):
        for row, target in zip(rows[part], data.take_rows(rows[part]) @ basis, strict=True):
            w[row] = scipy.optimize.nnls(triangle, target, maxiter=max_pivots)[0] / lengths
