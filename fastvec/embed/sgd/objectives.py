"""The three losses with which input rows predict a target.

Each one makes the kernel workers that train it, and turns trained rows into probabilities.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec._native.sgd import alias, logistic
from fastvec.embed.prediction import Logits
from fastvec.embed.sgd.examples import Examples
from fastvec.embed.sgd.hot_rows import HotRows, choose_hot_rows
from fastvec.embed.sgd.huffman import HuffmanTree

NODE_CURVATURE = 0.2  # of the logistic loss at a node of the tree, which is 0.25 at most
MAX_SOFTMAX_BATCH = 128  # examples
TOP_TARGET_PREDICTIONS = 6  # A batch of the softmax predicts the commonest target about this often.

Factors = float | NDArray[np.float64]
"""A number for each row of a matrix, or one for all of them."""

WorkerFactory = Callable[..., logistic.Worker]
"""Makes one thread's worker from `(source, inputs, outputs, *, dim, is_frozen, ...)`."""


class Workload(NamedTuple):
    """What a group of Hogwild threads will train on, from which a loss sizes its workers."""

    examples: Examples
    n_examples: float  # over all epochs
    dim: int
    n_threads: int

    def hot_rows(self, frequencies: NDArray[np.float64], curvature: Factors) -> HotRows:
        """Choose the hot rows of a matrix whose rows are used with these frequencies."""
        return choose_hot_rows(frequencies, curvature, self.dim, self.n_examples, self.n_threads)


def negative_probabilities(counts: NDArray[np.int64], exponent: float) -> NDArray[np.float64]:
    """Return the distribution of negative samples, which is proportional to `counts**exponent`."""
    logs = exponent * np.log(counts)
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()


def _log_sigmoid(x: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return `-log(1 + exp(-x))` without overflow. `np.logaddexp` is not vectorized."""
    return np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x)))


@dataclass(frozen=True, eq=False)
class NegativeSampling:
    """Logistic regression that tells the target from `negatives` randomly drawn targets."""

    counts: NDArray[np.int64]  # of each target
    negatives: int
    noise_exponent: float

    def output_rows_per_example(self, n_predictions: int) -> float:
        """Estimate how many output rows an example with this many predictions multiplies by."""
        return n_predictions * (1 + self.negatives)

    def output_row_counts(self, target_counts: np.ndarray) -> np.ndarray:
        """Return how often each output row stands for a true target: here, the same counts."""
        return target_counts

    def worker_factory(self, workload: Workload) -> WorkerFactory:
        """Return what makes the workers."""
        return partial(logistic.LogisticWorker, **self._sampling_options(workload))

    def _sampling_options(
        self, workload: Workload, input_rates: Factors = 1, output_rates: Factors = 1
    ) -> dict[str, Any]:
        """Return the options of workers that draw negative samples.

        The rates are factors of the learning rate for the inputs and for the outputs.
        """
        examples = workload.examples
        input_curvatures = input_rates * examples.inputs_per_example
        hot_inputs = workload.hot_rows(examples.input_frequencies, input_curvatures)
        return self._output_options(workload, output_rates) | {"hot_inputs": hot_inputs}

    def _output_options(self, workload: Workload, output_rates: Factors) -> dict[str, Any]:
        """Return all of `_sampling_options` but the hot input rows."""
        examples = workload.examples
        noise = negative_probabilities(self.counts, self.noise_exponent)
        targets = examples.target_frequencies
        # A prediction's curvature is about 1: half from its target, half from its negative samples.
        output_frequencies = (targets / (targets.sum() or 1) + noise) / 2
        output_curvatures = output_rates * examples.predictions_per_example
        return {
            "alias_table": alias.alias_table(noise),
            "negatives": self.negatives,
            "hot_outputs": workload.hot_rows(output_frequencies, output_curvatures),
        }

    def logits(self, scores: NDArray[np.float32]) -> Logits:
        """Return the targets' logits, given an input's dot product with each output row."""
        # A target is never its own negative sample, so for probability P its best score is
        # log(P / (1 - P)) - log(negatives * P_negative).
        return Logits(scores + self._log_expected_draws, sigmoid=True)

    @cached_property
    def _log_expected_draws(self) -> NDArray[np.float32]:
        """The logarithm of how often one prediction draws each target as a negative sample."""
        draws = self.negatives * negative_probabilities(self.counts, self.noise_exponent)
        return np.log(draws.clip(1e-300)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class HierarchicalSoftmax:
    """Logistic regression at each node on the target's path. Output rows belong to the nodes."""

    tree: HuffmanTree

    def output_rows_per_example(self, n_predictions: int) -> float:
        """Estimate how many output rows an example with this many predictions multiplies by."""
        return n_predictions * np.log2(1 + len(self.tree.word_steps))

    def output_row_counts(self, target_counts: np.ndarray) -> np.ndarray:
        """Return how often each node is passed, which is the sum of the counts below it."""
        offsets, steps = self._paths
        step_counts = target_counts.repeat(np.diff(offsets))
        return np.bincount(steps >> 1, step_counts, minlength=len(target_counts))

    def worker_factory(self, workload: Workload) -> WorkerFactory:
        """Return what makes the workers."""
        examples = workload.examples
        node_frequencies = self.output_row_counts(examples.target_frequencies)
        mean_depth = node_frequencies.sum()
        input_curvature = NODE_CURVATURE * mean_depth * examples.inputs_per_example
        output_curvature = NODE_CURVATURE * examples.predictions_per_example
        return partial(
            logistic.LogisticWorker,
            paths=self._paths,
            hot_inputs=workload.hot_rows(examples.input_frequencies, input_curvature),
            hot_outputs=workload.hot_rows(node_frequencies, output_curvature),
        )

    def logits(self, scores: NDArray[np.float32]) -> Logits:
        """Return the targets' log-probabilities, given an input's dot product with each node."""
        offsets, steps = self._paths
        step_logs = _log_sigmoid(np.stack([-scores, scores], axis=1)).ravel()
        return Logits(np.add.reduceat(step_logs[steps], offsets[:-1]))

    @cached_property
    def _paths(self) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
        return self.tree.paths()


@dataclass(frozen=True)
class FullSoftmax:
    """The softmax over all targets. Its workers use BLAS, and have no hot rows."""

    n_targets: int

    def output_rows_per_example(self, n_predictions: int) -> float:
        """Return the number of all output rows. An example's predictions share one softmax."""
        return self.n_targets

    def output_row_counts(self, target_counts: np.ndarray) -> np.ndarray:
        """Return how often each output row stands for a true target: here, the same counts."""
        return target_counts

    def worker_factory(self, workload: Workload) -> WorkerFactory:
        """Return what makes the workers, with batches in which no target occurs often."""
        from fastvec._native.sgd import full_softmax  # It imports SciPy, for BLAS.

        # A batch that held one target many times would add up as many stale steps on its row.
        examples = workload.examples
        n_full_steps = min(examples.predictions_per_example, full_softmax.FULL_RATE_TARGETS)
        top_uses = examples.target_frequencies.max() * max(TOP_TARGET_PREDICTIONS, n_full_steps)
        batch_size = np.clip(TOP_TARGET_PREDICTIONS / max(top_uses, 1e-9), 1, MAX_SOFTMAX_BATCH)
        return partial(full_softmax.SoftmaxWorker, batch_size=int(batch_size))

    def logits(self, scores: NDArray[np.float32]) -> Logits:
        """Return the targets' logits, which are an input's dot products with the output rows."""
        return Logits(scores)


Objective = NegativeSampling | HierarchicalSoftmax | FullSoftmax
