"""Compares predicted labels with the true ones."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastvec.embed.classifier.inputs.labels import Labels


class Counts(NamedTuple):
    """How often a label, or any label, was true, was predicted, and was both. 0/0 gives NaN."""

    n_true: float
    n_predicted: float
    n_right: float

    @property
    def precision(self) -> float:
        return _ratio(self.n_right, self.n_predicted)

    @property
    def recall(self) -> float:
        return _ratio(self.n_right, self.n_true)

    @property
    def f1(self) -> float:
        """With one true and one predicted label for each text, the total's F1 is the accuracy."""
        return _ratio(2 * self.n_right, self.n_true + self.n_predicted)


class Comparison(NamedTuple):
    """`counts[i]` holds the fields of `Counts` for `classes[i]`, which the model may not know."""

    classes: np.ndarray
    counts: NDArray[np.float64]
    n_texts: int

    def of_each(self) -> list[Counts]:
        return [Counts(*row) for row in self.counts.tolist()]

    def total(self) -> Counts:
        return Counts(*self.counts.sum(axis=0).tolist())


def join_rows(batches: Iterable[NDArray[np.int32]]) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows in results of a model's `top_k`, less the padding, and each text's count."""
    rows = [np.empty(0, np.int32)]
    lengths = [np.empty(0, np.intp)]
    for batch in batches:
        rows.append(batch[batch >= 0])
        lengths.append(np.count_nonzero(batch >= 0, axis=1))
    return np.concatenate(rows), np.concatenate(lengths)


def compare(
    truth: Labels,
    row_labels: np.ndarray,
    predicted: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray | None = None,
) -> Comparison:
    """Count the matches of true labels with what `join_rows` gave for a model's `row_labels`."""
    rows, lengths = predicted
    truth = truth.with_classes(row_labels)
    n_classes = len(truth.classes)
    true_pairs = truth.owners * n_classes + truth.ids
    predicted_ids = truth.classes.searchsorted(row_labels)[rows]
    predicted_pairs = np.repeat(np.arange(len(lengths)), lengths) * n_classes + predicted_ids

    def count(pairs: np.ndarray) -> np.ndarray:
        texts, ids = np.divmod(pairs, n_classes)
        return np.bincount(ids, None if weights is None else weights[texts], n_classes)

    right_pairs = np.intersect1d(true_pairs, predicted_pairs, assume_unique=True)
    counts = [count(true_pairs), count(predicted_pairs), count(right_pairs)]
    return Comparison(truth.classes, np.column_stack(counts).astype(np.float64), len(lengths))


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else float("nan")
