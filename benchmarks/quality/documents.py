"""Labelled documents, and the scores of their vectors. The Doc2Vec benchmark uses them too."""

from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fastvec as fv
from benchmarks.quality.labelled import public_set

N_NEIGHBOUR_QUERIES = 2000


class Documents(NamedTuple):
    """Lists of tokens with a label each, in a part to fit on and a part to transform."""

    train: list[list[str]]
    train_labels: np.ndarray
    test: list[list[str]]
    test_labels: np.ndarray

    def score(self, train: np.ndarray, test: np.ndarray) -> dict[str, float]:
        """Return how well the fitted vectors give the labels of the transformed ones.

        "probe" is the accuracy of a logistic regression, and "neighbours" the share of a test
        document's ten nearest training documents that have its label.
        """
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=300, tol=1e-3))
        probe.fit(train, self.train_labels)
        queries = slice(None, None, max(1, len(test) // N_NEIGHBOUR_QUERIES))
        nearest = fv.Vectors(range(len(train)), train).search(test[queries], 10).rows
        is_right = self.train_labels[nearest] == self.test_labels[queries, None]
        return {"probe": probe.score(test, self.test_labels), "neighbours": is_right.mean()}


@lru_cache(1)
def labelled(data: Path, name: str, every: int = 1) -> Documents:
    """Return the lower-case words of a labelled set, with every so many of its training texts."""
    found = public_set(data, name)
    train, test = (
        fv.Corpus(texts, tokenizer="words", lowercase=True)
        for texts in (found.texts, found.test_texts)
    )
    rows = np.arange(0, len(train), every)
    np.random.default_rng(0).shuffle(rows)  # gensim learns far less from texts sorted by label.
    labels = np.array(found.labels)[rows]
    return Documents(list(train[rows]), labels, list(test), np.array(found.test_labels))


def planted(n_documents: int, length: int, n_words: int = 2000, n_topics: int = 10) -> Documents:
    """Return documents, sorted by topic, in which a quarter of the words are of that topic."""
    rng = np.random.default_rng(0)
    zipf = 1 / np.arange(1, 1 + n_words // n_topics)

    def draw(n: int) -> tuple[list[list[str]], np.ndarray]:
        labels = np.arange(n) * n_topics // n
        ranks = rng.choice(len(zipf), (n, length), p=zipf / zipf.sum())
        others = rng.integers(n_topics, size=ranks.shape)
        topics = np.where(rng.random(ranks.shape) < 0.25, labels[:, None], others)
        return (ranks * n_topics + topics).astype(str).tolist(), labels

    return Documents(*draw(n_documents), *draw(min(n_documents, 500)))


def fit_gensim(documents: list[list[str]], options: dict[str, Any]) -> Any:
    """Return gensim's Doc2Vec, trained with options under fastvec's names."""
    from gensim.models.doc2vec import Doc2Vec, TaggedDocument

    return Doc2Vec(
        [TaggedDocument(words, [number]) for number, words in enumerate(documents)],
        vector_size=options["dim"],
        dm=options["architecture"] == "dm",
        dbow_words=options["train_words"],
        window=options["window"],
        negative=options["negatives"],
        ns_exponent=options["noise_exponent"],
        sample=options["subsample"],
        min_count=options["min_count"],
        epochs=options["epochs"],
        alpha=options["learning_rate"],
        workers=options["n_jobs"],
        seed=options["random_state"] or 0,
    )


GENSIM_DEFAULTS: dict[str, Any] = {
    "dim": 100,
    "architecture": "dm",
    "train_words": False,
    "window": 5,
    "negatives": 5,
    "noise_exponent": 0.75,
    "subsample": 1e-3,
    "min_count": 5,
    "epochs": 10,
    "learning_rate": 0.025,
}
ARCHITECTURES: dict[str, dict[str, Any]] = {
    "DBOW": {"architecture": "dbow"},
    "DM": {"architecture": "dm"},
    "DBOW with words": {"architecture": "dbow", "train_words": True},
}
