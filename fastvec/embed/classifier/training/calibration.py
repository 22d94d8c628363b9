"""Fits the scale of the logits, and the threshold for several labels, on held-out texts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.embed.classifier.training.records import Targets

Paths = tuple[NDArray[np.int64], NDArray[np.uint32]]

LOG_FACTORS = -4, 4  # the range that is searched, for logits with a root mean square of 1
SEARCH_STEPS = 12  # of a golden section, which leave an error of about 1%
GOLDEN = (5**0.5 - 1) / 2
MAX_LOGIT = 60  # Its exponential fits float32.
GAUSS_NEWTON_STEPS = 8
MAX_BIAS_FACTOR = 4
DAMPING = 0.01  # is added to the curvature, so that a sample that tells nothing moves nothing
THRESHOLD_STEPS = 4


class Predictions(NamedTuple):
    logits: NDArray[np.float32]
    row_shares: NDArray[np.float32]  # the share of each text's features that have a row


class Calibration(NamedTuple):
    """The model's input rows are the trained ones divided by `temperature`, plus `offsets`."""

    temperature: float
    offsets: NDArray[np.float32]  # of each label
    threshold: float  # for several labels
    n_texts: float  # that it rests on; texts of unequal weights count as fewer

    def pool(self, other: "Calibration") -> "Calibration":
        """Return the mean of two calibrations, weighted by their numbers of texts."""
        n_texts = self.n_texts + other.n_texts
        share = other.n_texts / n_texts
        return Calibration(
            self.temperature ** (1 - share) * other.temperature**share,
            self.offsets + np.float32(share) * (other.offsets - self.offsets),
            self.threshold + share * (other.threshold - self.threshold),
            n_texts,
        )


def calibrate(
    predictions: Predictions,
    documents: NDArray[np.int32],
    targets: Targets,
    *,
    loss: str,
    paths: Paths,
    biases: NDArray[np.float32],
) -> Calibration:
    """Return the calibration for the predictions of these documents.

    The offsets are a positive multiple of the `biases`.
    """
    logits, row_shares = predictions
    truth = targets.matrix(documents)
    weights = np.ones(len(truth), np.float32)
    if targets.weights is not None:
        weights = targets.weights[documents] / targets.weights[documents].max()
    n_texts = float(weights.sum() ** 2 / (weights @ weights))  # Kish's effective sample size
    # As in Platt's scaling, the targets are drawn in a little, so that a sample without errors does
    # not ask for certainty.
    goals = truth.astype(np.float32)
    if loss != "one-vs-all":
        goals /= goals.sum(axis=1, keepdims=True).clip(1)
    goals += (goals.mean() - goals) * np.float32(2 / (n_texts + 2))

    scale = float(np.sqrt(np.mean(np.square(logits, dtype=float)))) or 1
    logits = logits / np.float32(scale)
    bias_terms = row_shares[:, None] * biases
    if biases.any():
        factor, bias_factor = _fit_two_factors(logits, bias_terms, goals, weights, loss, paths)
    else:
        factor, bias_factor = _fit_factor(logits, goals, weights, loss, paths), 0
    logits = np.float32(factor) * logits + np.float32(bias_factor) * bias_terms
    threshold = _fit_threshold(probabilities(logits, loss, paths), truth, weights)
    return Calibration(scale / factor, np.float32(bias_factor) * biases, threshold, n_texts)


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


def _fit_factor(
    logits: NDArray[np.float32],
    goals: NDArray[np.float32],
    weights: NDArray[np.float32],
    loss: str,
    paths: Paths,
) -> float:
    """Return the factor of the logits that gives the least Brier score.

    The log loss would let a few short texts, whose means are extreme, make all the others timid.
    """

    def brier_score(log_factor: float) -> float:
        errors = probabilities(logits * np.float32(np.exp(log_factor)), loss, paths) - goals
        return float(np.einsum("i,ij,ij->", weights, errors, errors))

    return float(np.exp(_minimize(brier_score, *LOG_FACTORS)))


def _fit_two_factors(
    logits: NDArray[np.float32],
    bias_terms: NDArray[np.float32],
    goals: NDArray[np.float32],
    weights: NDArray[np.float32],
    loss: str,
    paths: Paths,
) -> tuple[float, float]:
    """Return the positive factors of two terms for the least Brier score. The loss has no tree."""
    terms = np.stack([logits, bias_terms])
    roots = np.sqrt(weights)[:, None]
    factors = np.ones(2, np.float32)
    for _ in range(GAUSS_NEWTON_STEPS):
        predicted = probabilities(np.tensordot(factors, terms, 1), loss, paths)
        means = terms * predicted
        if loss == "softmax":
            means = means.sum(axis=2, keepdims=True)
        slopes = ((terms - means) * (roots * predicted)).reshape(2, -1)
        curvature = slopes @ slopes.T + DAMPING * np.eye(2)
        gradient = slopes @ (roots * (goals - predicted)).ravel()
        # Each moves by at most half. The first then takes its best step, given that of the second.
        step, limits = np.linalg.solve(curvature, gradient), factors / 2
        step[1] = np.clip(step[1], -limits[1], min(limits[1], MAX_BIAS_FACTOR - factors[1]))
        step[0] = (gradient[0] - curvature[0, 1] * step[1]) / curvature[0, 0]
        factors += step.clip(-limits, limits)
    return float(factors[0]), float(factors[1])


def _fit_threshold(
    predicted: NDArray[np.float32], truth: NDArray[np.bool_], weights: NDArray[np.float32]
) -> float:
    """Return the probability from which to give a label, for the best micro-averaged F1.

    For calibrated probabilities that is half of the best F1 (Lipton et al. 2014), which is far less
    noisy than the place of the sample's own peak.
    """
    threshold = 0.5
    for _ in range(THRESHOLD_STEPS):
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
