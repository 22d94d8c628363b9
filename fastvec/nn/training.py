"""Epochs of Adam, with held-out samples that decide when to stop."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.progress import progress_bar
from fastvec.core.threads import count_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.nn.network import Network

MAX_BATCH = 1 << 20
MAX_WIDTH = 1 << 20  # of a layer
MAX_AUTO_EPOCHS = 500
WARM_STEPS, MOST_WARM = 300, 0.3  # the rise of the rate, and its largest share of a run
FEWEST_STEPS = 10  # a shorter run has no time to undo Adam's first step at the default rate
HELD_SHARE, FEWEST_HELD, MOST_HELD = 0.1, 10, 5000  # for validation_fraction="auto"
N_PROBED = 256  # samples whose loss is compared before and after training
ALLOWED_RISE = 0.02  # share of the loss; a run with nothing to learn ends about where it began
LEAST_RISE = 1e-3  # for a loss that starts near zero

Samples = NDArray[np.int64]


class Task(NamedTuple):
    """What the loop must know about a model."""

    learning_rate: float
    least_epochs: int  # these two set the length of a run with epochs=None
    least_steps: int
    ignorant_loss: float  # for one step of a sample, by a model that knows only the mean or counts
    unit: float = 1  # losses are reported times this
    noisy_validation: bool = False


class History(NamedTuple):
    losses: list[float]
    validation_losses: list[float]


def check_training(model: Any) -> None:
    """Check the options that `train` and `hold_out` read from a model."""
    for name in ("epochs", "patience"):
        if getattr(model, name) is not None:
            check_integer(name, getattr(model, name), 1)
    if model.learning_rate is not None:
        check_number("learning_rate", model.learning_rate, above=0, high=1e30)
    check_share("dropout", model.dropout)
    if not isinstance(model.validation_fraction, str):
        check_share("validation_fraction", model.validation_fraction)
    else:
        check_choice("validation_fraction, if no number,", model.validation_fraction, ["auto"])
    check_choice("progress", model.progress, ["auto", True, False])
    count_threads(model.n_jobs)


def check_share(name: str, value: object) -> None:
    if check_number(name, value, low=0) >= 1:
        raise ValueError(f"{name} must be a share below 1; got {value}")


def hold_out(n: int, fraction: float | str, rng: np.random.Generator) -> tuple[Samples, Samples]:
    """Return the samples to train on, and those to validate on."""
    if isinstance(fraction, str):
        n_held = min(int(HELD_SHARE * n), MOST_HELD) * (HELD_SHARE * n >= FEWEST_HELD)
    elif (n_held := math.ceil(fraction * n)) == n:
        raise ValueError(f"validation_fraction={fraction} leaves none of {n} samples to train on")
    order = rng.permutation(n)
    return order[n_held:], np.sort(order[:n_held])


def rate_at(done: Any, epoch: int, epochs: int, n_batches: int, peak: float) -> Any:
    """Adam's rate when a share of an epoch is done: a short rise, then a straight fall to zero."""
    done, warm = (epoch + done) / epochs, min(WARM_STEPS / (epochs * n_batches), MOST_WARM)
    return peak * np.minimum(done / warm, (1 - done) / (1 - warm))


def train(
    network: Network,
    model: Any,
    task: Task,
    samples: Samples,
    held: Samples,
    rng: np.random.Generator,
) -> History:
    """Train with a model's options. The weights end as those of the best epoch on `held`.

    Raises ValueError if they fit the training samples worse than the first weights did.
    """
    n_batches = len(network.batches.edges(samples)) - 1
    epochs = model.epochs or max(
        task.least_epochs, min(-(-task.least_steps // n_batches), MAX_AUTO_EPOCHS)
    )
    peak = task.learning_rate
    if model.learning_rate is None:
        peak *= min(1, epochs * n_batches / FEWEST_STEPS)
    patience = model.patience or max(2, epochs // 4)
    history, matrices = History([], []), network.weights.matrices
    best, best_matrices, validation_seed = 0, {}, rng.integers(2**63)

    def mean_loss(chosen: Samples, **options: Any) -> float:
        return float(network.run(chosen, **options).sum()) / network.batches.count_steps(chosen)

    def validation_loss(chosen: Samples) -> float:
        noise = np.random.default_rng(validation_seed) if task.noisy_validation else None
        return mean_loss(chosen, rng=noise)

    probe = samples[:N_PROBED].copy()
    first_loss = validation_loss(probe)
    with progress_bar(model.progress, "training", epochs * len(samples), "samples") as bar:
        report = partial(_report, bar, task.learning_rate)
        for epoch in range(epochs):
            rng.shuffle(samples)
            rate = partial(rate_at, epoch=epoch, epochs=epochs, n_batches=n_batches, peak=peak)
            history.losses.append(mean_loss(samples, rate=rate, rng=rng, report=report))
            status = f"loss {history.losses[-1] * task.unit:.4g}"
            if len(held):
                history.validation_losses.append(loss := validation_loss(held))
                status += f", held out {loss * task.unit:.4g}"
            bar.set_postfix_str(status, refresh=False)
            if epoch == 0 or not len(held) or loss <= history.validation_losses[best]:
                best = epoch
                if len(held):
                    best_matrices = {name: matrix.copy() for name, matrix in matrices.items()}
            elif epoch - best >= patience:
                break
    # The probe is few samples, so a rise on it must be confirmed on all of them. A run that went
    # wrong after a good epoch has not failed, since that epoch is kept.
    has_good_epoch = len(held) and history.validation_losses[best] < min(
        first_loss, task.ignorant_loss
    )
    chance = 1 + 1 / len(samples)  # noisy input makes the loss of very few samples vary this much
    if (
        not has_good_epoch
        and _has_risen(validation_loss(probe), first_loss)
        and _has_risen(validation_loss(samples), chance * task.ignorant_loss)
    ):
        raise _diverged(task.learning_rate)
    matrices.update(best_matrices)
    return History(*([loss * task.unit for loss in curve] for curve in history))


def _has_risen(loss: float, reference: float) -> bool:
    """A loss of NaN counts as having risen."""
    return not loss <= (1 + ALLOWED_RISE) * reference + LEAST_RISE


def _report(bar: Any, learning_rate: float, losses: np.ndarray) -> None:
    if not np.isfinite(losses).all():
        raise _diverged(learning_rate)
    bar.update(len(losses))


def _diverged(learning_rate: float) -> ValueError:
    return ValueError(
        f"training diverged with learning_rate={learning_rate:g}; use a lower learning_rate"
    )
