"""Alternating updates of W and H, with Nesterov's momentum from one iteration to the next."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastvec._native.nmf import Update, summarize
from fastvec.reduce.nmf_data import Dense, Factor, Sparse

SETTLED = 0.01  # a relative change in a row that makes another sweep not worth while
FLOOR = 1e-6  # of a row's largest value, for the multiplicative updates
# The most sweeps over a factor for each pass over the data, and their tolerance.
SWEEPS = {"cd": (5, SETTLED), "pg": (12, SETTLED), "mu": (8, FLOOR), "kl": (1, FLOOR)}
PATIENCE, KL_PATIENCE = 10, 4  # iterations over which `tol` is judged

# For W alone, with H held.
MOST_SWEEPS = 2000
EXACT = {4: 2e-6, 8: 1e-11}  # in place of SETTLED, by the size of a float
KL_STEPS = 60


class Penalty(NamedTuple):
    l1: float
    l2: float

    def of(self, factor: np.ndarray) -> float:
        if not any(self):
            return 0.0
        squares = np.einsum("ij,ij", factor, factor, dtype=np.float64)
        return self.l1 * summarize(factor, True).sum() + self.l2 * squares / 2


NO_PENALTY = Penalty(0.0, 0.0)


@dataclass(frozen=True)
class Problem:
    """The loss is half the squared error or, for the method "kl", the KL divergence."""

    data: Dense | Sparse
    method: str
    row_sums: np.ndarray  # of the data's squares, or for "kl" of its values
    w_penalty: Penalty = NO_PENALTY
    h_penalty: Penalty = NO_PENALTY
    shuffler: np.random.Generator | None = None

    @cached_property
    def total(self) -> float:
        return float(self.row_sums.sum())

    @property
    def divergence(self) -> bool:
        return self.method == "kl"

    def descend(
        self, w: Factor, h: Factor, max_iter: int, tol: float, advance: Callable[[int], object]
    ) -> tuple[int, bool]:
        """Improve both factors; return the number of iterations, and whether they converged."""
        bests, patience = [np.inf], KL_PATIENCE if self.divergence else PATIENCE
        for n_iter, loss in zip(range(1, max_iter + 1), self._iterate(w, h), strict=False):
            advance(1)
            bests.append(min(bests[-1], loss))
            fall = bests[max(0, n_iter - patience)] - bests[-1]
            # The second term ends a fit that is all but exact, whose loss could fall for ever.
            if tol and fall <= tol * (max(loss, 0) + tol * self.total):
                return n_iter, True
        return max_iter, False

    def _iterate(self, w: Factor, h: Factor) -> Iterator[float]:
        """Yield the loss with its penalties, as each iteration found it on the way."""
        streak, last, divergence = 0, np.inf, self.divergence
        while True:
            h_summary = summarize(h.ahead, divergence)
            old = (summarize(w.ahead, True), self.w_penalty.of(w.ahead)) if divergence else None
            update = self._update(h_summary, self.w_penalty, streak)
            measured = self.data.improve_rows(w, h.ahead, update, alone=False)
            w_summary = summarize(w.solved, divergence)
            summary, cost = old or (w_summary, self.w_penalty.of(w.solved))
            loss = self._loss(measured, summary, h_summary) + cost + self.h_penalty.of(h.ahead)
            streak = streak + 1 if loss <= last < np.inf else 0
            self.data.improve_columns(h, w.solved, self._update(w_summary, self.h_penalty, streak))
            yield (last := loss)

    def place(self, h: np.ndarray, rough: bool = False) -> Factor:
        """Return the W that fits H. Each row depends on its own data alone."""
        w = Factor.of(np.full((self.data.shape[0], h.shape[1]), self.divergence), h.dtype)
        summary = summarize(h, self.divergence)
        if self.divergence:
            for step in range(KL_STEPS // 6 if rough else KL_STEPS):
                self._alone(w, h, self._update(summary, self.w_penalty, step))
            w.ahead[:] = w.solved
        else:
            self._solve(w, h, summary, SETTLED / 10 if rough else EXACT[h.itemsize])
        return w

    def finish(self, w: Factor, h: np.ndarray) -> float:
        """Bring W up to date with H, and return the loss without penalties."""
        w.ahead[:] = w.solved
        summary = summarize(h, self.divergence)
        if self.divergence:
            self._alone(w, h, self._update(summary, self.w_penalty, 0))
            measured = self._measure(w, h, summary)
        else:
            measured = self._solve(w, h, summary, EXACT[h.itemsize])
        loss = self._loss(measured, summarize(w.solved, self.divergence), summary)
        if loss < 1e4 * np.finfo(h.dtype).eps * self.total:  # drowned in the rounding of `_loss`
            if isinstance(self.data, Dense) and not self.divergence:
                return self.data.squared_error(w.solved, h) / 2
            if h.dtype == np.float32:
                loss = self._loss_in_float64(w.solved, h.astype(np.float64))
        return max(loss, 0.0)

    def _loss_in_float64(self, w: np.ndarray, h: np.ndarray) -> float:
        loss, summary = 0.0, summarize(h, self.divergence)
        for rows, data in self.data.in_float64():
            part = Problem(data, self.method, data.totals(1 if self.divergence else 2).row_sums)
            own = Factor.of(w[rows], h.dtype)
            measured = part._measure(own, h, summary)
            loss += part._loss(measured, summarize(own.solved, self.divergence), summary)
        return loss

    def _measure(self, w: Factor, h: np.ndarray, summary: np.ndarray) -> float:
        """Return what `improve_rows` does, and leave W as it is."""
        return self._alone(w, h, Update(self.method, summary, *NO_PENALTY, 0, FLOOR, 0))

    def _solve(self, w: Factor, h: np.ndarray, gram: np.ndarray, tolerance: float) -> float:
        return self._alone(w, h, Update("cd", gram, *self.w_penalty, MOST_SWEEPS, tolerance, 0))

    def _alone(self, w: Factor, h: np.ndarray, update: Update) -> float:
        return self.data.improve_rows(w, h, update, alone=True)

    def _loss(self, measured: float, w_summary: np.ndarray, h_summary: np.ndarray) -> float:
        fitted = float(np.vdot(w_summary, h_summary))
        if self.divergence:
            return measured + fitted - self.total
        return (self.total + fitted) / 2 - measured

    def _update(self, summary: np.ndarray, penalty: Penalty, streak: int) -> Update:
        """Momentum grows with the `streak` of iterations that have lowered the loss."""
        order = self.shuffler.permutation(summary.shape[1]).tolist() if self.shuffler else None
        momentum = streak / (streak + 2)
        return Update(self.method, summary, *penalty, *SWEEPS[self.method], momentum, order)
