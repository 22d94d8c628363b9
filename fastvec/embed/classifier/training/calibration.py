"""Fits the temperature of the logits, and the threshold for several labels, on held-out texts."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Paths = tuple[NDArray[np.int64], NDArray[np.uint32]]

LOG_TEMPERATURES = -4, 4  # the range that is searched, around the logits' root mean square
SEARCH_STEPS = 12  # of a golden section, which leave an error of about 1%
GOLDEN = (5**0.5 - 1) / 2
MAX_LOGIT = 60  # Its exponential fits float32.


def probabilities(logits: NDArray[np.float32], loss: str, paths: Paths) -> NDArray[np.float32]:
    """Return each label's probability from the logits of the output rows."""
    if loss == "softmax":
        odds = np.exp((logits - logits.max(axis=1, keepdims=True)).clip(-MAX_LOGIT))
        return odds / odds.sum(axis=1, keepdims=True)
    logits = logits.clip(-MAX_LOGIT, MAX_LOGIT)
    if loss == "one-vs-all":
        return 1 / (1 + np.exp(-logits))
    offsets, steps = paths
    branch_losses = np.log1p(np.exp(np.stack([logits, -logits], axis=2))).reshape(len(logits), -1)
    return np.exp(-np.add.reduceat(branch_losses[:, steps], offsets[:-1], axis=1))


def fit_temperature(
    logits: NDArray[np.float32],
    truth: NDArray[np.bool_],
    weights: NDArray[np.float32],
    loss: str,
    paths: Paths,
) -> float:
    """Return the divisor of the logits that gives the least Brier score.

    The log loss would let a few short texts, whose means are extreme, make all the others timid.
    As in Platt's scaling, the targets are drawn in a little, so that a sample without errors does
    not ask for certainty.
    """
    scale = float(np.sqrt(np.mean(np.square(logits, dtype=float)))) or 1
    targets = truth.astype(np.float32)
    if loss != "one-vs-all":
        targets /= targets.sum(axis=1, keepdims=True).clip(1)
    targets += (targets.mean() - targets) * np.float32(2 / (len(targets) + 2))

    def brier_score(log_temperature: float) -> float:
        factor = np.float32(np.exp(-log_temperature) / scale)
        errors = probabilities(logits * factor, loss, paths) - targets
        return float(np.einsum("i,ij,ij->", weights, errors, errors))

    return scale * float(np.exp(_minimize(brier_score, *LOG_TEMPERATURES)))


def fit_threshold(
    predicted: NDArray[np.float32], truth: NDArray[np.bool_], weights: NDArray[np.float32]
) -> float:
    """Return the probability from which to give a label, for the best micro-averaged F1.

    For calibrated probabilities that is half of the best F1 (Lipton et al. 2014), which is far less
    noisy than the place of the sample's own peak.
    """
    threshold = 0.5
    for _ in range(4):
        is_given = predicted >= threshold
        n_right = weights @ (is_given & truth).sum(axis=1)
        threshold = float(n_right / max(weights @ (is_given.sum(axis=1) + truth.sum(axis=1)), 1e-9))
        threshold = max(threshold, float(truth.mean()) / 2, 1e-6)
    return threshold


def _minimize(function: Callable[[float], float], low: float, high: float) -> float:
    """Return where a function with one valley is least. SciPy's search takes longer to import."""
    left, right = high - GOLDEN * (high - low), low + GOLDEN * (high - low)
    at_left, at_right = function(left), function(right)
    for _ in range(SEARCH_STEPS):
        if at_left < at_right:
            high, right, at_right = right, left, at_left
            left = high - GOLDEN * (high - low)
            at_left = function(left)
        else:
            low, left, at_left = left, right, at_right
            right = low + GOLDEN * (high - low)
            at_right = function(right)
    return (low + high) / 2
