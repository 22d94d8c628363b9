"""The architecture "minibatch-cbow": its loss and its step sizes.

It is CBOW with negative sampling, and three additions. Frequent words take smaller steps, every row
has weight decay, and the words beside the centre count extra in some columns, as in Mikolov et al.
(2018). The last column of the inputs is constant, so that of the outputs is a bias.
docs/internals/training-loop.md has the method; src_c/word2vec/minibatch_cbow.pyx is the kernel.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fastvec._native.word2vec import minibatch_cbow
from fastvec.core.memory import padded_rows
from fastvec.embed.sgd.objectives import (
    NegativeSampling,
    WorkerFactory,
    Workload,
)

BIAS_INPUT = 1  # the value of every input row in the last column
MAX_BIAS = 20  # An extreme `noise_exponent` would give far larger ones.

# A word's rate falls with the root of its uses in the run, as AdaGrad's would, from this many on.
FULL_RATE_USES = 600
WEIGHT_DECAY = 4  # In an epoch a row loses this many times its learning rate, however rare it is.
SUBWORD_WEIGHT_DECAY = 1.5  # An n-gram takes the decay of every word that has it.
MAX_SUBWORD_ROUNDS = 100  # in a short run; thousands take four times as long, and gain nothing
OUTPUT_GAIN = 1.4  # times the inputs' rate
MAX_RATE_SUM = 3  # A word's uses in one minibatch take so many full steps at most.
MAX_CURVATURE = 1  # bounds the learning rate times the squared length of an example's input
FULL_RATE_CONTEXTS = 16  # A context takes a step from every window, so wider ones get lower rates.

# The word before the centre has this weight in the first columns, and the word after it in as many
# further ones. Weights that were left free to train came close to this pattern.
POSITION_WEIGHT = 0.5
POSITION_COLUMNS = 0.28  # as a fraction of all, for each of the two
POSITION_GAIN = 4  # times their gradient, since a context takes the whole step of the mean


@dataclass(frozen=True, eq=False)
class MinibatchSampling(NegativeSampling):
    """Negative sampling for CBOW in minibatches, in which examples share their samples."""

    kept_counts: NDArray[np.float64]  # of each word in all texts so far, after subsampling
    has_subwords: bool

    def starting_biases(self) -> NDArray[np.float64]:
        """Return each word's log-odds of being the target, and not a negative sample."""
        odds = np.log(self.kept_counts / self.kept_counts.sum()) - self._log_expected_draws
        return odds.clip(-MAX_BIAS, MAX_BIAS) / BIAS_INPUT

    def worker_factory(self, workload: Workload) -> WorkerFactory:
        """Return what makes the workers."""
        examples = workload.examples
        rates = (1 + workload.n_examples * examples.input_frequencies / FULL_RATE_USES) ** -0.5
        weight_decay = SUBWORD_WEIGHT_DECAY if self.has_subwords else WEIGHT_DECAY
        decays = weight_decay * rates / self.kept_counts.clip(1)
        input_gain = min(1, FULL_RATE_CONTEXTS / examples.inputs_per_example)
        output_rates = OUTPUT_GAIN * rates
        return partial(
            minibatch_cbow.MinibatchWorker,
            **self._sampling_options(workload, input_gain * rates, output_rates),
            row_steps=np.stack([rates, decays], axis=1, dtype=np.float32),
            input_gain=input_gain,
            output_gain=OUTPUT_GAIN,
            position_weights=position_weights(workload.dim),
            position_gain=POSITION_GAIN,
            max_rate_sum=MAX_RATE_SUM,
            max_curvature=MAX_CURVATURE,
        )


def position_weights(dim: int) -> NDArray[np.float32]:
    """Return a padded row of weights for the word before the centre, and one for the word after."""
    weights = padded_rows(2, dim)
    n_columns = int(POSITION_COLUMNS * dim)
    weights[0, :n_columns] = weights[1, n_columns : 2 * n_columns] = POSITION_WEIGHT
    return weights
