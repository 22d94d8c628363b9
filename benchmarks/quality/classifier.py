"""`TextClassifier` beside a linear SVM on the TF-IDF of words and bigrams."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import fastvec as fv
from benchmarks.quality.comparison import Case, Scores
from benchmarks.quality.labelled import Labelled, planted, public_set
from benchmarks.quality.setup import Setup

RESOLUTIONS = {
    "score": 0.015,
    "calibration": 0.1,
}  # A perfect calibration stands in for the peer's.
PLANTED: dict[str, dict[str, Any]] = {
    "8 labels": {},
    "2 labels": {"n_labels": 2, "signal": 0.1},
    "500 labels": {"n_texts": 20_000, "n_labels": 500, "signal": 0.3, "n_words": 20_000},
    "200 texts": {"n_texts": 200, "n_labels": 4},
    "100,000 texts": {"n_texts": 100_000, "signal": 0.1},
    "three-word texts": {"length": 3, "signal": 0.6},
    "long texts": {"length": 2000, "signal": 0.005, "n_texts": 1000, "n_words": 50_000},
    "50 words": {"n_words": 50, "signal": 0.5, "n_labels": 3},
    "rare labels": {"skew": 2, "n_labels": 20},
    "a word repeated": {"repeats": 50},
    "several labels": {"max_labels": 3, "signal": 0.4},
}
# fastText's model takes counts as they are. Where that matters, so does the peer.
WITH_RAW_COUNTS = {"long texts", "a word repeated"}
SAMPLES = {
    "newsgroups": 2000,
    "banking": 1000,
    "languages": 5000,
    "reviews": 3000,
    "emotions": 5000,
}


def fit_svm(data: Labelled, sublinear_tf: bool = True) -> Callable[[list[str]], Any]:
    """Return the peer's `predict`. With several labels, it gives at least the best one."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.preprocessing import MultiLabelBinarizer
    from sklearn.svm import LinearSVC

    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=sublinear_tf)
    rows = vectorizer.fit_transform(data.texts)
    if not data.is_multilabel:
        svm = LinearSVC().fit(rows, data.labels)
        return lambda texts: svm.predict(vectorizer.transform(texts))
    binarizer = MultiLabelBinarizer()
    svms = OneVsRestClassifier(LinearSVC()).fit(rows, binarizer.fit_transform(data.labels))

    def predict(texts: list[str]) -> Any:
        scores = svms.decision_function(vectorizer.transform(texts))
        return binarizer.inverse_transform(scores >= scores.max(axis=1, keepdims=True).clip(max=0))

    return predict


def case(make_data: Callable[[], Labelled], in_ci: bool = False, sublinear_tf: bool = True) -> Case:
    """A seed holds fastvec to one thread, so the other numbers of threads run without."""
    make_data = cache(make_data)

    def ours(seed: int, n_threads: int) -> Scores:
        data = make_data()
        seed_option = {"random_state": seed} if n_threads == 1 or in_ci else {}
        model = fv.TextClassifier(n_jobs=n_threads, progress=False, **seed_option)
        model.fit(data.texts, data.labels)
        error = data.calibration_error(model.classes_, model.predict_proba(data.test_texts))
        return {"score": data.score(model.predict(data.test_texts)), "calibration": -error}

    def peer(_: int) -> Scores:
        data = make_data()
        return {"score": data.score(fit_svm(data, sublinear_tf)(data.test_texts)), "calibration": 0}

    return Case(ours, peer, RESOLUTIONS.__getitem__, n_peer_seeds=1, in_ci=in_ci)


def cases(setup: Setup) -> dict[str, Case]:
    found = {
        name: case(partial(planted, **shape), name == "2 labels", name not in WITH_RAW_COUNTS)
        for name, shape in PLANTED.items()
    }
    for name, n in SAMPLES.items():
        found[f"{n:,} of {name}"] = case(
            lambda name=name, n=n: public_set(setup.data, name).sample(n)
        )
    return found
