"""Measures GloVe's counts, so that training takes the same course at any scale of them.

A pair's weight is its factor in the loss, `min(1, (count / x_max) ** alpha)`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

SAMPLE_SIZE = 1 << 16  # pairs
MIN_MEAN_WEIGHT = 0.01  # Text has about 0.025, and far lighter pairs teach nothing.
USUAL_MEAN_LOGS = (-3, 5)  # The biases soon absorb a mean log count in this range.
HEAVY_WEIGHT = 0.05  # A row's steps are damped once the mean weight of its pairs exceeds this.
SPARSE_DENSITY = 0.05  # A matrix is sparse if less than this fraction of its counts is non-zero.
HEAVY_ROW_SUM = 3  # In a sparse matrix, a damped row's weights must also add up to about this.
MIN_ROW_LENGTH = 12  # Shorter rows count as this long, so that full weights are fully damped.


class CountScale(NamedTuple):
    """How the kernel weighs and shifts some counts.

    Attributes:
        n_pairs: The number of those counts.
        x_max: The option, or less where the counts are all tiny, such as probabilities.
        mean_weight: The mean weight of a pair.
        log_offset: Is subtracted from every log count, which only shifts the biases.
        zero_model_loss: The mean loss of a pair if all rows and biases are zero.
    """

    n_pairs: int
    x_max: float
    mean_weight: float
    log_offset: float
    zero_model_loss: float

    def max_start_loss(self, max_product: float) -> float:
        """Bound a pair's mean loss, for biases of 0 and dot products up to `max_product`."""
        return (self.zero_model_loss**0.5 + max_product * self.mean_weight**0.5) ** 2


class Damping(NamedTuple):
    """When the kernel shortens a row's steps. `BlockQueue` explains the fields."""

    start_weight: float
    heavy_weight: float
    min_bias_weight: float


def measure_counts(pairs: NDArray[np.uint64], x_max: float, alpha: float) -> CountScale:
    """Return the scale of the kernel's pairs, from an evenly spaced sample of them."""
    if not len(pairs):  # A partition on a cluster may be empty.
        return CountScale(n_pairs=0, x_max=x_max, mean_weight=0, log_offset=0, zero_model_loss=0)
    sample = pairs[:: 1 + len(pairs) // SAMPLE_SIZE].copy()
    counts = sample.view(np.float32)[1::2].astype(np.float64)  # A pair ends with its count.
    largest = counts.max()
    if largest < x_max and np.mean((counts / x_max) ** alpha) < MIN_MEAN_WEIGHT:
        # Lower `x_max` to the value that gives a mean weight of `MIN_MEAN_WEIGHT`.
        x_max = largest * (np.mean((counts / largest) ** alpha) / MIN_MEAN_WEIGHT) ** (1 / alpha)
    weights = np.minimum(1, counts / x_max) ** alpha
    logs = np.log(counts)
    mean_log = np.average(logs, weights=weights)
    log_offset = mean_log - np.clip(mean_log, *USUAL_MEAN_LOGS)
    return CountScale(
        n_pairs=len(pairs),
        x_max=x_max,
        mean_weight=weights.mean(),
        log_offset=log_offset,
        zero_model_loss=np.mean(weights * (logs - log_offset) ** 2),
    )


def choose_damping(mean_weight: float, pairs_per_row: float, n_words: int) -> Damping:
    """Return the damping for a square matrix with `pairs_per_row` non-zero counts in a mean row.

    Which pairs occur at all is a signal that the vectors take up only in their first steps, before
    the biases explain it away. So only the rows of a dense matrix are damped from the start. The
    short rows of a sparse matrix take few steps, and need the full rate for longer.

    Biases cannot wait for a row's mean weight to build up. At a weight of 1, each of a pair's two
    undamped biases would remove the whole error, and so together they would overshoot.
    """
    density = pairs_per_row / n_words
    heavy_weight = HEAVY_WEIGHT
    if density < SPARSE_DENSITY:
        heavy_weight = max(HEAVY_WEIGHT, HEAVY_ROW_SUM / max(pairs_per_row, MIN_ROW_LENGTH))
    start_weight = mean_weight * density**2
    return Damping(start_weight, heavy_weight, min_bias_weight=mean_weight - start_weight)
