"""A small fitted instance of each public class, for the tests that every class must pass."""

import inspect

import numpy as np

import fastvec as fv
from fastvec.base.estimator import Estimator
from fastvec.base.registry import class_names

ESTIMATORS = [name for name in class_names() if issubclass(getattr(fv, name), Estimator)]
ROWS = np.random.default_rng(0).random((40, 6))
LABELS = np.arange(len(ROWS)) % 3
WORDS = [f"w{number}" for number in range(12)]
TEXTS = [" ".join(line) for line in np.random.default_rng(0).choice(WORDS, (60, 8))]
VECTORS = fv.Vectors(WORDS, ROWS[: len(WORDS)])

# Each class gets those of these options that it takes, and then its own.
SMALL_OPTIONS = {"dim": 3, "n_components": 2, "epochs": 2, "perplexity": 5, "n_jobs": 1}
OWN_OPTIONS = {
    "KernelPCA": {"kernel": "rbf", "n_landmarks": 10},
    "NMF": {"init": "random", "max_iter": 5, "tol": 0},
    "Phrases": {"min_count": 1, "threshold": 0.05},
    "SNE": {"max_iter": 30},
    "TSNE": {"max_iter": 100},
    "TextEmbedder": {"vectors": VECTORS, "tokenizer": "whitespace", "weighting": "sif"},
    "Word2Vec": {"subsample": 0},
}


def option_names(name):
    return list(inspect.signature(getattr(fv, name)).parameters)


def make(name, **options):
    small = {key: value for key, value in SMALL_OPTIONS.items() if key in option_names(name)}
    return getattr(fv, name)(**small | OWN_OPTIONS.get(name, {}) | options)


def training_data(name):
    """Return the arguments of `fit`."""
    if name == "TextClassifier":
        return TEXTS, np.arange(len(TEXTS)) % 3
    if name not in class_names("fastvec.reduce"):
        return (TEXTS,)
    if name in ("ConvAutoencoder", "RecurrentAutoencoder"):
        return (ROWS.reshape(-1, 2, 3),)
    return {"CCA": (ROWS, ROWS[::-1]), "LinearDiscriminantAnalysis": (ROWS, LABELS)}.get(
        name, (ROWS,)
    )


def fit(model):
    return model.fit(*training_data(model._kind))


def result(model):
    """Return an array that depends on all that a model has learned."""
    if isinstance(model, fv.Phrases):
        return np.array(list(model.phrases_.values()))
    if isinstance(model, fv.TextClassifier):
        return model.predict_proba(TEXTS)
    if not hasattr(model, "transform"):
        return model.vectors_.matrix
    rows = model.transform(training_data(model._kind)[0])
    return rows.toarray() if hasattr(rows, "toarray") else rows
