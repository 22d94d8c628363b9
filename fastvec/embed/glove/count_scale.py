"""Measures GloVe's counts, so that training takes the same course at any scale of them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

SAMPLE_SIZE = 1 << 16
LEAST_WEIGHT = 0.01  # on average; text has about 0.025, and far lighter pairs teach nothing
HEAVY_WEIGHT = 0.05  # a row slows down past this mean weight
HEAVY_ROW = 3  # in a sparse matrix, its weights must also add up to about this
SHORTEST_ROW = 12  # which leaves a row of full weights room to slow down all the way
SPARSE = 0.05  # as a share of all pairs
USUAL_LOGS = (-3, 5)  # the biases soon absorb a mean logarithm in this range


class CountScale(NamedTuple):
    """How the kernel weighs and shifts the counts.

    Attributes:
        x_max: the option, or less where the counts are all tiny, such as probabilities.
        mean_weight: of a pair.
        log_offset: is taken off every logarithm, which only shifts the biases.
        mean_square: the weighted square of what is left of a logarithm, on average.
    """

    x_max: float
    mean_weight: float
    log_offset: float
    mean_square: float

    def loss_bound(self, product: float) -> float:
        """Bound a pair's mean loss, with biases of 0 and products of rows up to `product`."""
        return (self.mean_square**0.5 + product * self.mean_weight**0.5) ** 2


def measure_counts(entries: NDArray[np.uint64], x_max: float, alpha: float) -> CountScale:
    """Measure an even sample of the kernel's entries, whose second halves are their counts."""
    sample = entries[:: 1 + len(entries) // SAMPLE_SIZE].copy()
    counts = sample.view(np.float32)[1::2].astype(np.float64)
    if not len(counts):  # One of a cluster's workers may have none.
        return CountScale(x_max, 0, 0, 0)
    largest = counts.max()
    if largest < x_max and np.mean((counts / x_max) ** alpha) < LEAST_WEIGHT:
        x_max = largest * (np.mean((counts / largest) ** alpha) / LEAST_WEIGHT) ** (1 / alpha)
    weights, logs = np.minimum(1, counts / x_max) ** alpha, np.log(counts)
    mean_log = np.average(logs, weights=weights)
    offset = mean_log - np.clip(mean_log, *USUAL_LOGS)
    return CountScale(x_max, weights.mean(), offset, np.mean(weights * (logs - offset) ** 2))


def slowing_weights(mean_weight: float, row_length: float, n_words: int) -> tuple[float, float]:
    """Return the kernel's `start_weight` and `heavy_weight`, for rows of so many pairs on average.

    Which pairs occur at all is a signal that the vectors take up only in their first steps, before
    the biases explain it away. So only the rows of a dense matrix start slowly. The short rows
    of a sparse one take few steps, and need the full rate for longer.
    """
    density = row_length / n_words
    least = HEAVY_ROW / max(row_length, SHORTEST_ROW) if density < SPARSE else 0
    return mean_weight * density**2, max(HEAVY_WEIGHT, least)
