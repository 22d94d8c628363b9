"""What a run of the classifier starts from: nothing, given vectors, or an earlier model."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.core.keys import Keys
from fastvec.embed.classifier.features import Features
from fastvec.embed.classifier.training.calibration import Paths
from fastvec.embed.classifier.training.defaults import MAX_DIM
from fastvec.embed.classifier.training.records import ClassifierOptions, History, TrainedClassifier
from fastvec.vectors.internal import read_rows

INIT_LOGIT = 3  # Given vectors start by aiming at this lead of a text's label over the others.
RIDGE = 0.01  # times the mean variance of the columns


class Start(NamedTuple):
    """A model with an output row for each label. Its inputs lack the history's offsets.

    They also lack any last columns that are new.
    """

    features: Features
    inputs: NDArray[np.float32]
    outputs: NDArray[np.float32]
    history: History

    @property
    def is_identity(self) -> bool:
        return is_identity(self.outputs)


def is_identity(outputs: NDArray[np.float32]) -> bool:
    """Return whether each label's logit is a column of the inputs, which makes the loss convex."""
    n_labels, dim = outputs.shape
    is_diagonal = n_labels <= dim and np.count_nonzero(outputs) == n_labels
    return is_diagonal and bool((outputs.diagonal() == 1).all())


def first_start(
    options: ClassifierOptions, n_labels: int, n_buckets: int, rng: np.random.Generator
) -> Start:
    """Return a model that knows no feature, or only the words of `options.init`."""
    words, inputs = Keys.of([]), np.zeros((0, options.dim), np.float32)
    if options.init is not None:
        words = options.init.keys().first(options.max_vocab or len(options.init)).as_strings()
        inputs = read_rows(options.init, np.arange(len(words)))
        length = np.sqrt(np.einsum("ij,ij->", inputs, inputs, dtype=float) / len(inputs))
        inputs *= np.float32(1 / length if length else 0)
    features = Features(
        options.tokenizer,
        words,
        word_counts=np.zeros(len(words), np.int64),
        word_ngrams=options.word_ngrams,
        subwords=(options.subwords[0], options.subwords[1]) if options.subwords else None,
        n_buckets=n_buckets,
        buckets=np.empty(0, np.int32),
        # Unknown n-grams would thin out the biases in the mean, and so make every label likely.
        # They are skipped, unless fastText is to read the model: its `.bin` files cannot say that.
        is_pruned=options.loss == "one-vs-all" and options.tokenizer is not None,
    )
    if options.init is None and n_labels <= options.dim:
        outputs = np.eye(n_labels, options.dim, dtype=np.float32)
    else:
        outputs = _spread_rows(n_labels, options.dim, rng)
    return Start(features, inputs, outputs, _no_history(len(words), 0))


def further_start(earlier: TrainedClassifier, n_labels: int, rng: np.random.Generator) -> Start:
    """Return the earlier model with outputs for any new labels.

    A model that has just a dimension for each label gets one for each new label too.
    """
    inputs, old = earlier.model.float_rows()
    n_old, dim = old.shape
    if is_identity(old) and n_old == dim:
        dim = max(dim, min(n_labels, MAX_DIM))
    if is_identity(old) and n_labels <= dim:
        outputs = np.eye(n_labels, dim, dtype=np.float32)
    else:
        new = _spread_rows(n_labels, dim, rng)[n_old:]
        if len(new):
            _start_at_mean_logit(new[:, : old.shape[1]], old, inputs)
        outputs = np.vstack([np.pad(old, [(0, 0), (0, dim - old.shape[1])]), new])
    history = earlier.history or _no_history(len(inputs), n_old)
    if not is_identity(outputs):  # Offsets need a column for each label, so they stay in the rows.
        history = history._replace(offsets=np.zeros(n_old, np.float32))
    elif history.offsets.any():
        inputs = inputs - history.offsets @ old
    return Start(earlier.model.features, inputs, outputs, history)


def signed_targets(truth: NDArray[np.bool_], loss: str, paths: Paths) -> NDArray[np.float32]:
    """Return logits for each output row that lean towards these labels."""
    if loss != "hierarchical":
        return np.float32(INIT_LOGIT) * (truth - truth.mean(axis=0, dtype=np.float32))
    offsets, steps = paths
    logits = np.zeros(truth.shape, np.float32)
    for text, label in zip(*truth.nonzero(), strict=True):
        path = steps[offsets[label] : offsets[label + 1]]
        logits[text, path >> 1] = np.where(path & 1, INIT_LOGIT, -INIT_LOGIT) / 2
    return logits


def regress(hidden: NDArray[np.float32], logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the outputs of a ridge regression of the logits on the hidden rows."""
    gram = (hidden.T @ hidden).astype(float)
    n, dim = hidden.shape
    # A sample with few texts for its dimensions needs more of a penalty.
    gram += np.eye(dim) * ((RIDGE + dim / n) * gram.trace() / dim + 1e-30)
    return np.linalg.solve(gram, hidden.T @ logits).T.astype(np.float32)


def _start_at_mean_logit(
    new: NDArray[np.float32], old: NDArray[np.float32], inputs: NDArray[np.float32]
) -> None:
    """Make random outputs, in place, give the mean input the mean of the old labels' logits.

    Under one-vs-all that is far below zero. A random logit would give every text the new label.
    """
    center = inputs.mean(axis=0, dtype=float)
    new -= np.outer(new @ center, center / (center @ center + 1e-30))
    new += old.mean(axis=0)


def _no_history(n_rows: int, n_labels: int) -> History:
    frequencies, offsets = np.zeros(n_rows, np.float32), np.zeros(n_labels, np.float32)
    return History(frequencies, n_documents=0, temperature=1, offsets=offsets)


def _spread_rows(n_rows: int, dim: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """Return random rows of length 1 that are about as near to orthogonal as `dim` allows."""
    left, _, right = np.linalg.svd(rng.standard_normal((n_rows, dim)), full_matrices=False)
    rows = left @ right
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)
