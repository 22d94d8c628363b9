"""The loops that run the optimiser: one fits a map, and one places new points in a finished map."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.reduce.manifold.optimizer import MapOptimizer

STEPS_PER_CHECK = 50  # A check computes the loss, and applies the stopping rules.
STEPS_PER_RECENTERING = 10
MAX_EXAGGERATED_STEPS = 250
PLACEMENT_STEPS = 100
PLACEMENT_STEP_SIZE = 0.1

StopReason = Literal["max_iter", "callback", "n_iter_without_progress", "min_grad_norm"]


@dataclass(frozen=True)
class DescentPlan:
    """The two phases of a fit, and its stopping rules. Step sizes are those of `apply_forces`."""

    exaggeration: float
    exaggerated_step_size: float
    step_size: float
    max_iter: int
    n_iter_without_progress: int
    min_grad_norm: float

    @property
    def n_exaggerated_steps(self) -> int:
        return min(MAX_EXAGGERATED_STEPS, self.max_iter // 3)


class MapSnapshot(NamedTuple):
    """The map after some steps, and its KL divergence."""

    n_steps: int
    loss: float
    embedding: NDArray[np.float32]


class DescentResult(NamedTuple):
    embedding: NDArray[np.float32]
    loss: float
    initial_loss: float
    n_steps: int
    stop_reason: StopReason


def fit_map(
    optimizer: MapOptimizer,
    entropy: float,
    plan: DescentPlan,
    on_step: Callable[[], object],
    on_check: Callable[[MapSnapshot], object],
) -> DescentResult:
    """Take gradient steps until a rule of the plan ends the run.

    `entropy` is that of the affinities, which turns the optimiser's cross-entropy into the KL
    divergence. `on_check` gets the map every `STEPS_PER_CHECK` steps, and a true result ends the
    run. A run that ends for lack of progress gives the best map that a check has seen.
    """
    initial_loss = float(optimizer.compute_forces(with_loss=True) - entropy)
    best = MapSnapshot(0, math.inf, optimizer.embedding())
    stop_reason: StopReason = "max_iter"
    for step in range(1, plan.max_iter + 1):
        if step <= plan.n_exaggerated_steps:
            optimizer.apply_forces(plan.exaggerated_step_size, plan.exaggeration)
        else:
            optimizer.apply_forces(plan.step_size)
        if step % STEPS_PER_RECENTERING == 0:
            optimizer.recenter()
        on_step()

        # The loss comes with the forces for the next step, and so costs little.
        is_check = step % STEPS_PER_CHECK == 0
        if not is_check and step < plan.max_iter:
            optimizer.compute_forces()
            continue
        loss = float(optimizer.compute_forces(with_loss=True) - entropy)
        latest = MapSnapshot(step, loss, optimizer.embedding())
        if is_check and on_check(latest):
            stop_reason = "callback"
            break
        # Exaggeration raises the loss, and may leave a map so small that its gradient is tiny.
        if step < plan.n_exaggerated_steps + STEPS_PER_CHECK or step == plan.max_iter:
            continue
        if loss < best.loss:
            best = latest
        elif step - best.n_steps > plan.n_iter_without_progress:
            return DescentResult(
                best.embedding, best.loss, initial_loss, step, "n_iter_without_progress"
            )
        if optimizer.gradient_norm() < plan.min_grad_norm:
            stop_reason = "min_grad_norm"
            break
    return DescentResult(latest.embedding, latest.loss, initial_loss, step, stop_reason)


def place_points(optimizer: MapOptimizer) -> NDArray[np.float32]:
    """Move new points among the optimiser's fixed points, and return where they end."""
    with optimizer.threads():
        for _ in range(PLACEMENT_STEPS):
            optimizer.compute_forces()
            optimizer.apply_forces(PLACEMENT_STEP_SIZE)
    return optimizer.embedding()
