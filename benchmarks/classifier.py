"""Fitting `TextClassifier`, beside fastText and a linear SVM on TF-IDF.

Every program gets the same tokenised, lower-case text, and fastText gets it shuffled, as it needs.
A further row gives fastvec the raw texts in their own order.
"""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, measure, timed
from benchmarks.quality.classifier import fit_svm
from benchmarks.quality.labelled import Labelled, public_set

TOKEN = re.compile(r"[^\s!-/:-@\[-`{-~]+|\S")  # ASCII punctuation stands alone.
# These were set by hand. Those for the emotions are the best of three, by the test score.
TUNED: dict[str, dict[str, Any]] = {
    "newsgroups": {"epoch": 25, "lr": 1},
    "banking": {"epoch": 25, "lr": 1, "wordNgrams": 2},
    "languages": {"epoch": 10, "lr": 1, "dim": 16, "minn": 2, "maxn": 4},
    "emotions": {"epoch": 10, "lr": 0.1, "loss": "ova"},
    "reviews": {"epoch": 10, "lr": 0.5, "wordNgrams": 2},
}
MULTILABEL_THRESHOLD = 0.25  # fastText's best for the emotions
ARTICLE_PIECE = 100  # words of Wikipedia in a text
ARTICLE_LABELS = 10
# With under ten threads, fastText 0.9.3 leaves part of its matrix unset, and may then end in NaN.
# This makes that part fresh pages, which are zeros.
measure_peer = partial(measure, environment={"MALLOC_MMAP_THRESHOLD_": "65536"})


def our_options(theirs: dict[str, Any]) -> dict[str, Any]:
    """Return fastText's settings, with its defaults, under our names."""
    return {
        "dim": theirs.get("dim", 100),
        "epochs": theirs.get("epoch", 5),
        "learning_rate": theirs.get("lr", 0.1),
        "word_ngrams": theirs.get("wordNgrams", 1),
        "subwords": (theirs["minn"], theirs["maxn"]) if "minn" in theirs else None,
        "loss": "one-vs-all" if theirs.get("loss") == "ova" else "softmax",
        "buckets": 2_000_000,
        "min_count": 1,
    }


def article_pieces(setup: Setup) -> Labelled:
    """Cut Wikipedia into texts, each labelled by its article's number modulo `ARTICLE_LABELS`."""
    texts, labels = [], []
    for number, line in enumerate((setup.data / "wiki.txt").read_text("utf-8").splitlines()):
        words = line.split()
        for start in range(0, len(words), ARTICLE_PIECE):
            texts.append(" ".join(words[start : start + ARTICLE_PIECE]))
            labels.append(number % ARTICLE_LABELS)
    test = texts[::50], labels[::50]
    del texts[::50], labels[::50]
    return Labelled(texts, labels, *test)


def tokenised(data: Labelled) -> Labelled:
    texts, test_texts = (
        [" ".join(TOKEN.findall(text.lower())) for text in part]
        for part in (data.texts, data.test_texts)
    )
    return data._replace(texts=texts, test_texts=test_texts)


def write_shuffled(data: Labelled, path: Path) -> None:
    with open(path, "w", encoding="utf-8") as file:
        for i in np.random.default_rng(0).permutation(len(data.texts)):
            labels = data.labels[i] if data.is_multilabel else [data.labels[i]]
            print(*(f"__label__{label}" for label in labels), data.texts[i], file=file)


def fit_fasttext(data: Labelled, path: Path, setup: Setup, options: dict[str, Any]) -> Figures:
    import fasttext

    with timed() as figures:
        model = fasttext.train_supervised(str(path), thread=setup.threads, verbose=0, **options)
    names = [label.removeprefix("__label__") for label in model.labels]
    column = {label: i for i, label in enumerate(model.labels)}
    probabilities = np.zeros((len(data.test_texts), len(names)))
    for row, text in zip(probabilities, data.test_texts, strict=True):
        for probability, label in model.f.predict(f"{text}\n", -1, 0, "strict"):
            row[column[label]] = probability
    predicted = np.array(names)[probabilities.argmax(axis=1)]
    if data.is_multilabel:
        predicted = [np.array(names)[row >= MULTILABEL_THRESHOLD] for row in probabilities]
    error = data.calibration_error(names, probabilities)
    return figures | {"score": data.score(predicted), "calibration error": error}


def fit_fastvec(
    data: Labelled, path: Path | None, setup: Setup, options: dict[str, Any]
) -> Figures:
    model = fv.TextClassifier(n_jobs=setup.threads, progress=False, **options)
    with timed(
        "fastvec.embed.classifier.estimator.fitting", "numpy.random", "threadpoolctl"
    ) as figures:
        model.fit(path) if path else model.fit(data.texts, data.labels)
    error = data.calibration_error(model.classes_, model.predict_proba(data.test_texts))
    return figures | {
        "score": data.score(model.predict(data.test_texts)),
        "calibration error": error,
    }


def fit_tfidf(data: Labelled) -> Figures:
    with timed("sklearn.svm", "sklearn.feature_extraction.text", "sklearn.multiclass") as figures:
        predict = fit_svm(data)
    return figures | {"score": data.score(predict(data.test_texts))}


def labelled_set(name: str, setup: Setup) -> dict[str, Figures]:
    raw = public_set(setup.data, name)
    data, path = tokenised(raw), setup.scratch / "labelled.txt"
    write_shuffled(data, path)
    ours = partial(measure, fit_fastvec, repeats=setup.repeats)
    return {
        "fastText, tuned": measure_peer(fit_fasttext, data, path, setup, TUNED[name]),
        "fastText, defaults": measure_peer(fit_fasttext, data, path, setup, {}),
        "TF-IDF and SVM": measure(fit_tfidf, raw),
        "fastvec": ours(data, path, setup, {}),
        "fastvec, raw texts": ours(raw, None, setup, {}),
        "fastvec, fastText's tuned settings": ours(data, path, setup, our_options(TUNED[name])),
    }


def large(options: dict[str, Any], setup: Setup) -> dict[str, Figures]:
    data, path = article_pieces(setup), setup.scratch / "labelled.txt"
    write_shuffled(data, path)
    data = data._replace(texts=[], labels=data.labels[:1])
    ours = partial(measure, fit_fastvec, data, path, setup, repeats=setup.repeats)
    return {
        "fastText": measure_peer(fit_fasttext, data, path, setup, options),
        "fastvec, the same settings": ours(our_options(options)),
        "fastvec, defaults": ours({}),
    }


CASES: dict[str, Case] = {name: partial(labelled_set, name) for name in TUNED} | {
    "17 million tokens": partial(large, {"lr": 0.5}),
    "17 million tokens, bigrams": partial(large, {"lr": 0.5, "wordNgrams": 2}),
}
