"""The plain record from which every SGD engine and worker is set up."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import padded_rows
from fastvec.embed.sgd.examples import Examples
from fastvec.embed.sgd.objectives import Objective
from fastvec.embed.sgd.schedule import Schedule

LossTotals = NDArray[np.float64]
"""Two numbers: a sum of losses, and the number of predictions in that sum."""


class TrainingSetup(NamedTuple):
    """All that a worker must know of a run, except for the tokens and the weights."""

    examples: Examples
    objective: Objective
    schedule: Schedule
    dim: int
    is_frozen: NDArray[np.bool_]  # marks the input rows that must not change
    max_subword_rounds: float = np.inf  # past which the method gains nothing from shorter rounds

    @property
    def n_input_rows(self) -> int:
        return len(self.examples.input_frequencies)

    @property
    def n_examples(self) -> float:
        """The expected number of examples over all epochs."""
        return self.examples.n_per_epoch * self.schedule.epochs


def estimate_example_cost(examples: Examples, objective: Objective, dim: int) -> float:
    """Estimate the multiplications of two floats that training on one example takes."""
    padded_dim = padded_rows(0, dim).shape[1]
    n_output_rows = objective.output_rows_per_example(examples.predictions_per_example)
    return padded_dim * (examples.inputs_per_example + n_output_rows)
