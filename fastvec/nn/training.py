"""The training loop: epochs of Adam on a learning-rate schedule, with early stopping."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple, Protocol

import numpy as np

from fastvec.core.logging import log_info
from fastvec.core.memory import ceil_div
from fastvec.core.progress import Progress, progress_bar
from fastvec.core.threads import count_threads
from fastvec.core.validation import check_choice, check_integer, check_number
from fastvec.nn.batches import Indices
from fastvec.nn.layer_stack import LayerStack, Losses

MAX_BATCH_SIZE = 1 << 20
MAX_LAYER_WIDTH = 1 << 20
MAX_AUTO_EPOCHS = 500

# The learning rate warms up for this many updates, or for this fraction of a shorter run.
WARMUP_UPDATES = 300
MAX_WARMUP_FRACTION = 0.3
# A run of fewer updates has its default rate lowered: it could not undo Adam's large first step.
MIN_UPDATES_AT_FULL_RATE = 10

# validation_fraction="auto" takes this fraction, up to a maximum, or none if that is too few.
AUTO_VALIDATION_FRACTION = 0.1
MIN_VALIDATION_SAMPLES = 10
MAX_VALIDATION_SAMPLES = 5000

# Divergence is looked for on a probe of the training samples. The tolerances allow for a run with
# nothing to learn, which ends about where it began, and for a loss that starts near zero.
PROBE_SAMPLES = 256
RELATIVE_LOSS_TOLERANCE = 0.02
ABSOLUTE_LOSS_TOLERANCE = 1e-3

TRAINING_ENTRIES = {
    "validation_fraction": """
        validation_fraction : float or "auto", default "auto"
            The fraction of the samples that is held out for early stopping. "auto" is 10%, up to
            5,000 samples, or none if there are under 100. 0 trains on all.
    """,
    "patience": """
        patience : int or None, default None
            Stop after this many epochs without a lower validation loss. None is a quarter of the
            epochs, and at least 2. The best epoch's weights are kept.
    """,
}


class TrainingOptions(Protocol):
    """The options that this module reads from an estimator."""

    epochs: int | None
    patience: int | None
    dropout: float
    validation_fraction: float | Literal["auto"]
    n_jobs: int | None
    progress: Progress

    @property
    def learning_rate(self) -> float | None: ...


class TrainingSetup(NamedTuple):
    """What an estimator has chosen or measured for one run."""

    learning_rate: float  # at the peak of the schedule
    min_epochs: int  # with epochs=None, a run has at least this many epochs ...
    min_updates: int  # ... and this many updates, up to `MAX_AUTO_EPOCHS`
    baseline_loss: float  # of one step, under a model that knows only the mean or the word counts
    loss_scale: float = 1  # the factor from the network's losses to those that are reported
    noisy_validation: bool = False  # whether validation, like training, sees noise and dropout


class ValidationSplit(NamedTuple):
    """The indices of the samples to train on, and of those to validate on."""

    training: Indices
    validation: Indices


class LossCurves(NamedTuple):
    """The mean loss of a step in each epoch. `validation` is empty if nothing was held out."""

    training: list[float]
    validation: list[float]


def check_training_options(options: TrainingOptions) -> None:
    if options.epochs is not None:
        check_integer("epochs", options.epochs, 1)
    if options.patience is not None:
        check_integer("patience", options.patience, 1)
    if options.learning_rate is not None:
        check_number("learning_rate", options.learning_rate, above=0, high=1e30)
    _check_fraction("dropout", options.dropout)
    if isinstance(options.validation_fraction, str):
        check_choice("validation_fraction, if no number,", options.validation_fraction, ["auto"])
    else:
        _check_fraction("validation_fraction", options.validation_fraction)
    check_choice("progress", options.progress, ["auto", True, False])
    count_threads(options.n_jobs)  # This raises if the value is wrong.


def _check_fraction(name: str, value: object) -> None:
    """Raise unless `value` is a number from 0 up to, but not including, 1."""
    if check_number(name, value, low=0) >= 1:
        raise ValueError(f"{name} must be a share below 1; got {value}")


def split_for_validation(
    n_samples: int, fraction: float | Literal["auto"], rng: np.random.Generator
) -> ValidationSplit:
    """Hold out a random `fraction` of the samples."""
    if isinstance(fraction, str):
        n_held_out = min(int(AUTO_VALIDATION_FRACTION * n_samples), MAX_VALIDATION_SAMPLES)
        if n_held_out < MIN_VALIDATION_SAMPLES:
            n_held_out = 0
    else:
        n_held_out = math.ceil(fraction * n_samples)
        if n_held_out == n_samples:
            raise ValueError(
                f"validation_fraction={fraction} leaves none of {n_samples} samples to train on"
            )
    order = rng.permutation(n_samples)
    return ValidationSplit(training=order[n_held_out:], validation=np.sort(order[:n_held_out]))


def scheduled_learning_rate(
    epoch_fraction: float | np.ndarray, epoch: int, n_epochs: int, n_batches: int, peak: float
) -> np.ndarray:
    """Return the rate at a point of an epoch, on a linear warm-up and then a linear decay to 0."""
    run_fraction = (epoch + epoch_fraction) / n_epochs
    warmup = min(WARMUP_UPDATES / (n_epochs * n_batches), MAX_WARMUP_FRACTION)
    return peak * np.minimum(run_fraction / warmup, (1 - run_fraction) / (1 - warmup))


def train(
    network: LayerStack,
    options: TrainingOptions,
    setup: TrainingSetup,
    split: ValidationSplit,
    rng: np.random.Generator,
) -> LossCurves:
    """Train a network's parameters in place, and leave those of the best epoch in validation.

    `split.training` is shuffled in place. Raises ValueError if training diverges.
    """
    return _TrainingRun(network, options, setup, split, rng).run()


class _TrainingRun:
    """The state of one call of `train`."""

    def __init__(
        self,
        network: LayerStack,
        options: TrainingOptions,
        setup: TrainingSetup,
        split: ValidationSplit,
        rng: np.random.Generator,
    ) -> None:
        """Choose the number of epochs, the peak rate and the patience, where the options do not."""
        self.network = network
        self.options = options
        self.setup = setup
        self.split = split
        self.rng = rng
        self.name = type(options).__name__
        self.n_batches = len(network.batching.batch_edges(split.training)) - 1
        epochs_for_min_updates = min(ceil_div(setup.min_updates, self.n_batches), MAX_AUTO_EPOCHS)
        self.n_epochs = options.epochs or max(setup.min_epochs, epochs_for_min_updates)
        self.peak_rate = setup.learning_rate
        if options.learning_rate is None:
            self.peak_rate *= min(1, self.n_epochs * self.n_batches / MIN_UPDATES_AT_FULL_RATE)
        self.patience = options.patience or max(2, self.n_epochs // 4)
        self.validation_seed = rng.integers(2**63)
        self.curves = LossCurves(training=[], validation=[])

    def run(self) -> LossCurves:
        """Train, check for divergence, restore the best epoch, and return the scaled losses."""
        self._log_choices()
        probe = self.split.training[:PROBE_SAMPLES].copy()
        initial_probe_loss = self._evaluate(probe)
        best_matrices = self._run_epochs()
        if self._has_diverged(probe, initial_probe_loss):
            raise self._divergence_error()
        self.network.parameters.matrices.update(best_matrices)
        scale = self.setup.loss_scale
        return LossCurves(*([loss * scale for loss in curve] for curve in self.curves))

    def _run_epochs(self) -> dict[str, np.ndarray]:
        """Train until the last epoch, or until the patience runs out.

        Returns copies of the matrices of the best epoch, or none if there is no validation.
        """
        best_epoch = 0
        best_matrices = {}
        total = self.n_epochs * len(self.split.training)
        with progress_bar(self.options.progress, "training", total, "samples") as bar:

            def on_losses(losses: Losses) -> None:
                if not np.isfinite(losses).all():
                    raise self._divergence_error()
                bar.update(len(losses))

            for epoch in range(self.n_epochs):
                self.curves.training.append(self._train_epoch(epoch, on_losses))
                if len(self.split.validation):
                    self.curves.validation.append(self._evaluate(self.split.validation))
                status = self._describe_losses(epoch)
                bar.set_postfix_str(status, refresh=False)
                log_info("%s: epoch %d of %d, %s", self.name, epoch + 1, self.n_epochs, status)
                if not self.curves.validation:
                    continue
                if (
                    epoch == 0
                    or self.curves.validation[epoch] <= self.curves.validation[best_epoch]
                ):
                    best_epoch = epoch
                    matrices = self.network.parameters.matrices
                    best_matrices = {name: matrix.copy() for name, matrix in matrices.items()}
                elif epoch - best_epoch >= self.patience:
                    break
        if best_matrices:
            log_info("%s: keeping the weights of epoch %d", self.name, best_epoch + 1)
        return best_matrices

    def _train_epoch(self, epoch: int, on_losses: Callable[[Losses], None]) -> float:
        """Shuffle the training samples, train on each once, and return the mean loss of a step."""
        samples = self.split.training
        self.rng.shuffle(samples)
        schedule = partial(
            scheduled_learning_rate,
            epoch=epoch,
            n_epochs=self.n_epochs,
            n_batches=self.n_batches,
            peak=self.peak_rate,
        )
        losses = self.network.run(samples, schedule=schedule, rng=self.rng, on_losses=on_losses)
        return float(losses.sum()) / self.network.batching.count_steps(samples)

    def _evaluate(self, samples: Indices) -> float:
        """Return the mean loss of a step, without training. Any noise is the same in each call."""
        rng = np.random.default_rng(self.validation_seed) if self.setup.noisy_validation else None
        losses = self.network.run(samples, rng=rng)
        return float(losses.sum()) / self.network.batching.count_steps(samples)

    def _has_diverged(self, probe: Indices, initial_probe_loss: float) -> bool:
        """Return whether the model ended worse than it began, and also worse than the baseline.

        A run that went wrong after a good epoch has not diverged, since that epoch is kept.
        """
        baseline = self.setup.baseline_loss
        if self.curves.validation and min(self.curves.validation) < min(
            initial_probe_loss, baseline
        ):
            return False
        if not _exceeds(self._evaluate(probe), initial_probe_loss):
            return False
        # The probe is small, so confirm its rise on all the samples. If those are very few too,
        # noisy input makes their loss vary by about this factor.
        noise_allowance = 1 + 1 / len(self.split.training)
        return _exceeds(self._evaluate(self.split.training), noise_allowance * baseline)

    def _divergence_error(self) -> ValueError:
        rate = self.setup.learning_rate
        return ValueError(
            f"training diverged with learning_rate={rate:g}; use a lower learning_rate"
        )

    def _describe_losses(self, epoch: int) -> str:
        """Return an epoch's losses as text, for the progress bar and the log."""
        text = f"training loss {self.curves.training[epoch] * self.setup.loss_scale:.4g}"
        if self.curves.validation:
            text += f", validation loss {self.curves.validation[epoch] * self.setup.loss_scale:.4g}"
        return text

    def _log_choices(self) -> None:
        """Log the sizes of the layers and of the data, and the settings of the run."""
        parameters = self.network.parameters.arrays()
        shapes = [
            f"{n} {array.shape}" for n, array in parameters.items() if not n.endswith("_bias")
        ]
        n_parameters = sum(array.size for array in parameters.values())
        log_info("%s: %d parameters, in %s", self.name, n_parameters, ", ".join(shapes))
        log_info(
            "%s: %d training and %d validation samples; up to %d epochs of %d batches, "
            "batch size %d, peak learning rate %g, patience %d, up to %d threads",
            self.name,
            len(self.split.training),
            len(self.split.validation),
            self.n_epochs,
            self.n_batches,
            self.network.batching.batch_size,
            self.peak_rate,
            self.patience,
            self.network.count_useful_threads(),
        )


def _exceeds(loss: float, reference: float) -> bool:
    """Return whether `loss` is above `reference` by more than the tolerances, or is NaN."""
    return not loss <= (1 + RELATIVE_LOSS_TOLERANCE) * reference + ABSOLUTE_LOSS_TOLERANCE
