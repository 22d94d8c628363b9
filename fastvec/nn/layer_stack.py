"""Holds a network's layers and their memory, and runs them over a data set on several threads."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.nn import neural
from fastvec.core.memory import aligned_zeros, check_fits_memory
from fastvec.core.threads import run_threads
from fastvec.nn.batches import Batching, Indices
from fastvec.nn.parameters import NetworkParameters, PaddedShape

# Work is counted in multiply-adds. A thread pays for its synchronisation if it gets this much of a
# batch's forward pass, and this many of its steps.
MIN_BATCH_WORK_PER_THREAD = 1 << 20
MIN_BATCH_STEPS_PER_THREAD = 4
THREAD_START_COST = 32  # starting a thread pays if it gets so many times that work in a whole run
TRAINING_COST = 3  # of a batch with its backward pass and update, in forward passes
# The kernel returns after this much, so that Python can move the progress bar and see Ctrl-C.
MAX_CALL_WORK_PER_THREAD = 1 << 30
MAX_CALL_BATCHES = 512

Losses = NDArray[np.float64]


class Activations(NamedTuple):
    """The output of a layer: the kernel's buffer for a batch, and the shape of one of its rows."""

    tensor: neural.Tensor
    shape: PaddedShape


class LayerStack:
    """Layers that `run` applies in order. The subclass `Network` has the methods that add them.

    A `trainable` stack keeps gradients and Adam's moments, and can change `parameters` in place.
    """

    def __init__(
        self,
        parameters: NetworkParameters,
        batching: Batching,
        n_threads: int,
        *,
        trainable: bool = False,
        weight_decay: float = 0,
    ) -> None:
        self.parameters = parameters
        self.batching = batching
        self.n_threads = n_threads
        self.trainable = trainable
        self.weight_decay = weight_decay
        self.moments: dict[str, NDArray[np.float32]] = {}  # Adam's two, for each parameter
        self._max_samples, self._max_steps = batching.largest_batch()
        self._sizes = neural.DatasetSizes(
            batching.n_samples, batching.bounds, self._max_samples, self._max_steps, n_threads
        )
        self._layers: list[neural.Layer] = []
        self._runner: neural.BatchRunner | None = None
        self._batch_work = 0  # multiply-adds in the forward pass of the largest batch
        self._batch_floats = 0  # the memory of the largest batch

    def run(
        self,
        samples: Indices | None = None,
        *,
        schedule: Callable[[np.ndarray], np.ndarray] | None = None,
        rng: np.random.Generator | None = None,
        on_losses: Callable[[Losses], object] | None = None,
    ) -> Losses:
        """Run the layers on `samples`, by default all, and return each one's loss.

        `schedule` turns training on: it maps the fraction of `samples` that is done to the learning
        rate. `rng` turns noise and dropout on. `on_losses` is given the losses as they come.
        """
        if samples is None:
            samples = np.arange(self.batching.n_samples)
        edges = self.batching.batch_edges(samples)
        n_batches = len(edges) - 1
        learning_rates = seeds = None
        if schedule is not None:  # Each batch gets the rate of its midpoint.
            learning_rates = schedule((edges[:-1] + edges[1:]) / (2 * len(samples)))
        if rng is not None:
            seeds = rng.integers(2**64, size=n_batches, dtype=np.uint64)
        if self._runner is None:
            n_shards = self.count_useful_threads()
            self._runner = neural.BatchRunner(
                self._sizes, self._layers, n_shards, self.weight_decay
            )

        total_work = self._batch_work * n_batches * (1 if schedule is None else TRAINING_COST)
        threads_worth_starting = total_work // (THREAD_START_COST * MIN_BATCH_WORK_PER_THREAD)
        n_threads = max(1, min(self.count_useful_threads(), threads_worth_starting))
        batches_per_call = MAX_CALL_WORK_PER_THREAD * n_threads // (1 + self._batch_work)
        batches_per_call = max(1, min(batches_per_call, MAX_CALL_BATCHES))
        losses = np.empty(len(samples))
        for first in range(0, n_batches, batches_per_call):
            last = min(first + batches_per_call, n_batches)
            self._runner.set_batches(
                samples,
                edges[first : last + 1],
                losses,
                None if learning_rates is None else learning_rates[first:last],
                None if seeds is None else seeds[first:last],
            )
            run_threads(self._runner.work, range(n_threads), n_threads)
            if on_losses is not None:
                on_losses(losses[edges[first] : edges[last]])
        return losses

    def count_useful_threads(self) -> int:
        """Return how many threads, up to `n_threads`, one batch has enough work for."""
        by_work = self._batch_work // MIN_BATCH_WORK_PER_THREAD
        by_steps = self._max_steps // MIN_BATCH_STEPS_PER_THREAD
        return max(1, min(self.n_threads, by_work, by_steps))

    def _parameter(
        self, name: str, rows: PaddedShape, columns: PaddedShape, init_std: float
    ) -> neural.Parameter:
        """Give the kernel the matrix `name` and, if the stack is trainable, new moments for it."""
        matrix = self.parameters.get_or_create(name, rows, columns, init_std)
        if self.trainable:
            self.moments[name] = aligned_zeros((2, *matrix.shape), np.float32)
        return neural.Parameter(matrix, columns.size, self.moments.get(name))

    def _new_activations(
        self, shape: PaddedShape, per_sample: bool = False, requires_grad: bool = True
    ) -> Activations:
        """Allocate a row for each step or sample of a batch and, in training, their gradients."""
        requires_grad = requires_grad and self.trainable
        self._reserve_floats((2 if requires_grad else 1) * self._max_rows(per_sample) * shape.size)
        return Activations(neural.Tensor(self._sizes, shape.size, per_sample, requires_grad), shape)

    def _max_rows(self, per_sample: bool) -> int:
        return self._max_samples if per_sample else self._max_steps

    def _reserve_floats(self, n_floats: int) -> None:
        """Count memory that is about to be allocated, and refuse it if a batch would not fit."""
        self._batch_floats += n_floats
        n_bytes = 4 * self._batch_floats
        check_fits_memory(n_bytes, "one batch", "lower batch_size, or use smaller samples")

    def _append(self, layer: neural.Layer, y: Activations, work_per_row: int = 0) -> Activations:
        """Add a layer, count its multiply-adds for each row of `y`, and return `y`."""
        self._layers.append(layer)
        self._batch_work += (work_per_row + y.shape.size) * self._max_rows(y.tensor.per_sample)
        return y
