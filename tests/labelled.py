"""Tiny labelled texts, in which each label has words of its own among shared ones."""

import numpy as np

import fastvec as fv

NAMES = ["sport", "art", "news"]  # These are not in sorted order, nor are their counts equal.
# With fewer than 11 threads, fastText 0.9.3 leaves a part of its input rows uninitialised.
FASTTEXT_OPTIONS = {"thread": 12, "verbose": 0}


def labelled_texts(n_texts=150, seed=0, names=NAMES):
    """Return lower-case texts without punctuation, and the label of each."""
    rng = np.random.default_rng(seed)
    shares = np.arange(len(names), 0, -1) + 1
    labels = rng.choice(names, n_texts, p=shares / shares.sum()).tolist()
    return [text_about([label], rng) for label in labels], labels


def multilabelled_texts(n_texts=300, seed=0):
    """Return texts, and a sorted list of one or two labels for each."""
    rng = np.random.default_rng(seed)
    labels = [sorted(rng.permutation(NAMES)[:n].tolist()) for n in rng.integers(1, 3, n_texts)]
    return [text_about(own, rng) for own in labels], labels


def text_about(labels, rng):
    own = [f"{label}{letter}" for label in labels for letter in rng.choice([*"abcd"], 3)]
    return " ".join(rng.permutation([*own, *rng.choice(["the", "of", "and", "it"], 3)]))


def label_lines(texts, labels, prefix="__label__"):
    """Return the content of a file in fastText's format."""
    lists = ([own] if isinstance(own, str) else own for own in labels)
    marks = (" ".join(prefix + label for label in own) for own in lists)
    return "".join(f"{mark} {text}\n" for mark, text in zip(marks, texts, strict=True))


def classifier(**options):
    return fv.TextClassifier(**{"random_state": 0, "n_jobs": 1} | options)


TEXTS, LABELS = labelled_texts()
NEW_TEXTS, NEW_LABELS = labelled_texts(40, seed=1)
