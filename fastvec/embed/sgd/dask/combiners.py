"""Two ways to combine the changes that several replicas have made to the same rows.

Changes that have nothing in common should add up. But a correction that every replica has made by
itself must count only once, or the sum overshoots.
"""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from fastvec._native.sgd import merge_updates
from fastvec.embed.sgd.objectives import NegativeSampling, negative_probabilities
from fastvec.embed.sgd.training_setup import TrainingSetup

INPUTS, OUTPUTS = 0, 1
N_PARTNERS = 512  # the sample of rows from which the second moments are taken
STEPS_PER_EIGENBASIS = 4  # The directions change slowly, and take longest to find.
# An input meets more curvature than its partners explain, since inputs also move together.
INPUT_CURVATURE = 2
MIN_CURVATURE = 1e-6  # avoids 0 / 0


class Combiner(Protocol):
    def observe(self, weights: NDArray[np.float32], step: int) -> None:
        """Take note of this replica's two matrices after a round's step of this number."""

    def merge(
        self,
        side: int,
        ids: NDArray[np.intp],
        rows: NDArray[np.float32],
        copies: NDArray[np.float32],
        rate_sum: float,
    ) -> None:
        """Add to `rows` the combined change of the `copies`, which began as those rows.

        They are the rows `ids` of the `side`, which is `INPUTS` or `OUTPUTS`. `rate_sum` is the
        sum of the learning rates of all examples that one replica has trained meanwhile. The
        copies may be overwritten.
        """


def choose_combiner(setup: TrainingSetup) -> Combiner:
    """Return the combiner that suits the objective. Curvatures are known only for plain SGD."""
    return CurvatureCombiner(setup) if type(setup.objective) is NegativeSampling else DampedSum()


class DampedSum:
    """Scales the sum of a row's changes down as far as they agree, as `merge_updates` explains."""

    def observe(self, weights: NDArray[np.float32], step: int) -> None:
        pass

    def merge(
        self,
        side: int,
        ids: NDArray[np.intp],
        rows: NDArray[np.float32],
        copies: NDArray[np.float32],
        rate_sum: float,
    ) -> None:
        merge_updates.merge_copies(rows, np.arange(len(rows), dtype=np.int32), list(copies))


class CurvatureCombiner:
    """Estimates where the `R` replicas would have come if they had trained in turn.

    Along a direction in which its steps meet the curvature `c`, a replica goes `1 - exp(-c)` of the
    way to the minimum. All in turn would go `1 - exp(-R c)` of it. So the sum of the changes counts
    in full where the loss is flat, and becomes their mean where it is steep.

    A row's curvature is about its uses, times their learning rate, times the second moments of its
    partners, which are the rows that it is multiplied by. Without a bias, all partners share one
    long direction. The changes agree along that one, so `DampedSum` would shorten them in all.
    """

    def __init__(self, setup: TrainingSetup) -> None:
        examples, objective = setup.examples, setup.objective
        assert isinstance(objective, NegativeSampling)
        noise = negative_probabilities(objective.counts, objective.noise_exponent)
        # A prediction's curvature is about 1: half from its target, half from its negative samples.
        frequencies = examples.input_frequencies, (examples.target_frequencies + noise) / 2
        quantiles = (np.arange(N_PARTNERS) + 0.5) / N_PARTNERS
        self.typical_rows = [np.searchsorted(f.cumsum(), quantiles * f.sum()) for f in frequencies]
        n_predictions = examples.predictions_per_example
        input_uses = INPUT_CURVATURE * np.sqrt(n_predictions * examples.inputs_per_example)
        self.uses = input_uses * frequencies[INPUTS], n_predictions * frequencies[OUTPUTS]
        self.dim = setup.dim

    def observe(self, weights: NDArray[np.float32], step: int) -> None:
        """Find the principal directions of each side's partners, and their moments along those."""
        partners = np.stack(
            [weights[side, self.typical_rows[side], : self.dim] for side in (OUTPUTS, INPUTS)]
        )
        if step % STEPS_PER_EIGENBASIS == 0:
            # A run that has diverged goes on until the client sees its weights.
            moments = np.nan_to_num(partners.transpose(0, 2, 1) @ partners, posinf=0, neginf=0)
            self.directions = np.linalg.eigh(moments)[1]
        self.moments = np.square(partners @ self.directions).mean(axis=1)

    def merge(
        self,
        side: int,
        ids: NDArray[np.intp],
        rows: NDArray[np.float32],
        copies: NDArray[np.float32],
        rate_sum: float,
    ) -> None:
        n_replicas = len(copies)
        copies -= rows  # Each is subtracted by itself, so that an unchanged row gives exactly 0.
        total = copies.sum(axis=0)[:, : self.dim]
        uses = (rate_sum * self.uses[side].take(ids, mode="clip")).astype(np.float32)
        exponents = -np.outer(uses, self.moments[side]).clip(MIN_CURVATURE)
        gains = np.expm1(n_replicas * exponents) / (n_replicas * np.expm1(exponents))
        rows[:, : self.dim] += (total @ self.directions[side] * gains) @ self.directions[side].T
