"""Labelled texts for the classifier: planted topics, and the public sets of the benchmarks."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Y = list[Any]  # a label for each text, or a list of labels for each


class Labelled(NamedTuple):
    texts: list[str]
    labels: Y
    test_texts: list[str]
    test_labels: Y

    @property
    def is_multilabel(self) -> bool:
        return isinstance(self.labels[0], list)

    def score(self, predicted: Sequence[Any]) -> float:
        """Return the accuracy on the test texts, or for several labels the micro-averaged F1."""
        if not self.is_multilabel:
            return float(np.mean(np.array(predicted, str) == np.array(self.test_labels, str)))
        pairs = [
            (set(map(str, a)), set(map(str, b)))
            for a, b in zip(predicted, self.test_labels, strict=True)
        ]
        return 2 * sum(len(a & b) for a, b in pairs) / sum(len(a) + len(b) for a, b in pairs)

    def calibration_error(self, classes: Sequence[Any], probabilities: np.ndarray) -> float:
        """Return the likeliest label's gap between confidence and accuracy, over ten bins."""
        best = np.array(classes, str)[probabilities.argmax(axis=1)]
        is_right = [
            label in map(str, truth if self.is_multilabel else [truth])
            for label, truth in zip(best, self.test_labels, strict=True)
        ]
        confidence = probabilities.max(axis=1)
        gaps = np.bincount((10 * confidence).astype(int).clip(0, 9), is_right - confidence)
        return float(abs(gaps).sum() / len(best))

    def sample(self, n: int) -> "Labelled":
        """Return a random `n` of the training texts, in their order."""
        rows = np.sort(np.random.default_rng(0).choice(len(self.texts), n, replace=False))
        return self._replace(
            texts=[self.texts[i] for i in rows], labels=[self.labels[i] for i in rows]
        )


def public_set(data: Path, name: str) -> Labelled:
    """Read a set of `labelled/`, or the reviews, of which a random fifth are the test."""
    path = data / "reviews.jsonl" if name == "reviews" else data / "labelled" / f"{name}.jsonl"
    with open(path, encoding="utf-8") as lines:
        rows = list(map(json.loads, lines))
    if name == "reviews":
        rows = list({row["text"]: row for row in rows}.values())
        for row, place in zip(rows, np.random.default_rng(0).permutation(len(rows)), strict=True):
            row["split"] = "train" if place % 5 else "test"
    field = "labels" if "labels" in rows[0] else "label"
    return Labelled(
        *(
            [row[key] for row in rows if row["split"] == split]
            for split in ("train", "test")
            for key in ("text", field)
        )
    )


def planted(
    n_texts: int = 2000,
    n_labels: int = 8,
    *,
    length: int = 20,
    signal: float = 0.2,
    n_words: int = 2000,
    skew: float = 0,
    noise: float = 0,
    repeats: int = 1,
    max_labels: int = 1,
) -> Labelled:
    """Return texts, sorted by label, of which the share `signal` of words come from their topics.

    Label `i` has a share proportional to `(1 + i) ** -skew`. The share `noise` of the training
    labels is random. One word of each text comes `repeats` times.
    """
    rng = np.random.default_rng(0)
    spellings = np.array(["".join(rng.choice([*"abcdefghijklmnop"], 6)) for _ in range(n_words)])
    topics = rng.integers(n_words, size=(n_labels, 30))
    shares = np.arange(1, n_labels + 1) ** -float(skew)

    def draw(n: int, noise: float) -> tuple[list[str], Y]:
        texts, labels = [], []
        for first in np.sort(rng.choice(n_labels, n, p=shares / shares.sum())):
            own = [first, *rng.integers(n_labels, size=rng.integers(max_labels))]
            size = 1 + rng.poisson(length - 1)
            common = (n_words ** rng.random(size)).astype(int) - 1
            words = np.where(
                rng.random(size) < signal, rng.choice(topics[own].ravel(), size), common
            )
            texts.append(" ".join(spellings[[*words, *[rng.integers(n_words)] * (repeats - 1)]]))
            own = [rng.integers(n_labels)] if rng.random() < noise else own
            labels.append(sorted(set(map(int, own))) if max_labels > 1 else int(own[0]))
        return texts, labels

    return Labelled(*draw(n_texts, noise), *draw(1000, 0))
