"""Alternating updates of W and H, with Nesterov's momentum from one iteration to the next."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastvec._native.nmf.nmf import Update, summarize
from fastvec.core.memory import row_blocks
from fastvec.linalg.matmul import result_dtype
from fastvec.linalg.sparse import SparseRows
from fastvec.reduce.nmf import precise
from fastvec.reduce.nmf.data import Dense, Factor, Sparse

SETTLED = 0.01  # a relative change in a row that makes another sweep not worth while
FLOOR = 1e-6  # of a row's largest value, for the multiplicative updates
# The most sweeps over a factor for each pass over the data, and their tolerance.
SWEEPS = {"cd": (5, SETTLED), "pg": (12, SETTLED), "mu": (8, FLOOR), "kl": (1, FLOOR)}
PATIENCE, KL_PATIENCE = 10, 4  # iterations over which `tol` is judged

# The quick formula for the loss subtracts totals. It needs the loss to be this many of their
# rounding errors, to see a fall of a ten-thousandth.
LEAST_ROUNDINGS = 1e4
CLOSE_FIT = 1e-3  # share of the data's total left unfitted, below which first-order steps crawl
HEAVY_COLUMN = 1e3  # times the data's typical variation
# What a run may lose through momentum and `FLOOR`, as shares of its first loss and of the total.
ALLOWED_RISE, ALLOWED_FLOOR = 0.05, 1e-4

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


class Descent(NamedTuple):
    """The factors that a run ended with, and its last loss with the penalties."""

    w: Factor
    h: Factor
    loss: float
    n_iter: int
    converged: bool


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

    @cached_property
    def variation(self) -> float:
        return precise.typical_variation(self.data, self.divergence)

    @cached_property
    def in_float64(self) -> "Problem":
        if self.data.dtype == np.float64:
            return self
        data = self.data.in_float64()
        return replace(self, data=data, row_sums=data.totals(1 if self.divergence else 2).row_sums)

    def is_drowned(self, loss: float) -> bool:
        """Say whether a loss is too small for the quick formula in `_loss` to follow it."""
        return loss < LEAST_ROUNDINGS * float(np.finfo(result_dtype(self.data)).eps) * self.total

    def descend(
        self, w: Factor, h: Factor, max_iter: int, tol: float, advance: Callable[[int], object]
    ) -> Descent:
        """Improve both factors in place."""
        bests: list[float] = []
        for n_iter, loss in enumerate(self._iterate(w, h), 1):
            advance(1)
            if n_iter < max_iter and (successor := self._successor(loss)):
                own_w, own_h = (Factor.of(part.solved, successor.data.dtype) for part in (w, h))
                rest = successor.descend(own_w, own_h, max_iter - n_iter, tol, advance)
                w.solved[:] = own_w.solved
                h.solved[:] = own_h.solved
                return Descent(w, h, rest.loss, n_iter + rest.n_iter, rest.converged)
            bests.append(min([*bests[-1:], loss]))
            converged = bool(tol) and self._has_converged(bests, tol)
            if converged or n_iter == max_iter:
                break
        if not loss <= (1 + ALLOWED_RISE) * bests[0] + ALLOWED_FLOOR * self.total:
            raise ValueError(
                "NMF diverged: its loss ended higher than it began; scale the start or the penalty"
            )
        return Descent(w, h, loss, n_iter, converged)

    def _successor(self, loss: float) -> "Problem | None":
        """Return the problem to go on with, once the fit is too close for this one."""
        if self.data.dtype == np.float32 and self.is_drowned(loss):
            return self.in_float64
        # A multiplicative step is the ratio of the data to its fit, which is then all but 1.
        if self.method == "mu" and loss < CLOSE_FIT * self.total:
            return replace(self, method="cd")
        return None

    def _has_converged(self, bests: list[float], tol: float) -> bool:
        """Judge the lowest loss so far after each iteration."""
        patience = KL_PATIENCE if self.divergence else PATIENCE
        if len(bests) <= patience:
            return False
        falls = -np.diff(bests[-patience - 1 :])
        if falls[-1] > falls[0]:  # momentum is still building up, or a plateau is ending
            return False
        fall, loss = falls.sum(), bests[-1]
        # In text, nearly all of the loss is noise that no factors fit, and must not set the scale.
        explained = loss if self.divergence else max(self.total / 2 - loss, 0)
        if fall <= tol * min(loss, explained):
            return True
        # This ends a fit that is all but exact, whose loss could fall for ever.
        return fall <= tol**2 * self.total and fall <= tol**2 * self.variation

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
            cost += self.h_penalty.of(h.ahead)
            loss = self._loss(measured, summary, h_summary) + cost
            if self.data.dtype == np.float64 and self.is_drowned(loss):
                loss = self._residual_loss(w.solved, h.ahead) + cost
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
            if not rough:
                precise.solve_divergence(self.data, w.solved, h, *self.w_penalty)
        else:
            self._solve(w, h, summary, SETTLED / 10 if rough else EXACT[h.itemsize])
            if not rough:
                self._solve_close_rows(w.solved, h, summary)
        w.ahead[:] = w.solved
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
        if loss >= CLOSE_FIT * self.total and not self.is_drowned(loss):
            return loss
        if self.divergence:
            precise.solve_divergence(self.data, w.solved, h, *self.w_penalty)
        else:
            self._solve_close_rows(w.solved, h, summary)
        loss = self.in_float64._residual_loss(w.solved.astype(np.float64), h.astype(np.float64))
        return max(loss, 0.0)

    def _solve_close_rows(self, w: np.ndarray, h: np.ndarray, gram: np.ndarray) -> None:
        fitted = np.einsum("ij,ij->i", w @ gram, w)
        rows = np.flatnonzero(fitted > (1 - CLOSE_FIT) * self.row_sums)
        precise.solve_least_squares(self.data, rows, w, h, *self.w_penalty)

    def _residual_loss(self, w: np.ndarray, h: np.ndarray) -> float:
        """Return the loss of float64 factors, without the rounding of the data's largest values.

        Sparse data has too many zeros to visit, so only its heavy columns are summed directly.
        """
        if isinstance(self.data, Dense):
            return precise.residual_loss(self.data, w, h, self.divergence)
        heavy_columns, heavy, light = self._split_columns
        heavy_h = h[heavy_columns]
        loss = sum(
            precise.block_loss(heavy[rows].toarray(), w[rows] @ heavy_h.T, self.divergence)
            for rows in row_blocks(*heavy.shape)
        )
        light_h = h.copy()
        light_h[heavy_columns] = 0
        summary = summarize(light_h, self.divergence)
        measured = light._measure(Factor.of(w, np.float64), light_h, summary)
        return loss + max(light._loss(measured, summarize(w, self.divergence), summary), 0.0)

    @cached_property
    def _split_columns(self) -> tuple[np.ndarray, Any, "Problem"]:
        """Return sparse data's heavy columns, a matrix of them, and the problem without them."""
        assert isinstance(self.data, Sparse)
        matrix, power = self.data.matrix.to_scipy(), 1 if self.divergence else 2
        is_heavy = (matrix**power).sum(axis=0) > HEAVY_COLUMN * self.variation
        light = matrix.copy()
        light.data[is_heavy[light.indices]] = 0
        data = Sparse(SparseRows.from_scipy(light, np.float64), self.data.n_threads)
        columns = np.flatnonzero(is_heavy)
        return columns, matrix[:, columns], Problem(data, self.method, data.totals(power).row_sums)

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
