"""The vectorizers on film reviews, beside scikit-learn's."""

import json
from functools import partial
from typing import Any

import scipy.sparse
from sklearn.feature_extraction import text as peer

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, measure, median_time, timed

CYRILLIC = str.maketrans(
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ",
    "абцдефгхийклмнопярстувшжызАБЦДЕФГХИЙКЛМНОПЯРСТУВШЖЫЗ",
)
SHORT = slice(-8530, None)  # Rotten Tomatoes' sentences


def run(
    setup: Setup,
    ours: bool,
    method: str = "fit_transform",
    kind: str = "TfidfVectorizer",
    rows: slice = slice(None),
    cyrillic: bool = False,
    calls: int = 1,
    **options: Any,
) -> Figures:
    with (setup.data / "reviews.jsonl").open() as file:
        documents = [json.loads(line)["text"] for line in file]
    documents = [text.translate(CYRILLIC) for text in documents] if cyrillic else documents
    if ours:
        model = getattr(fv, kind)(n_jobs=setup.threads, **options)
    else:
        model = getattr(peer, kind)(**options)
    if method == "transform":
        model.fit(documents[::10] if calls > 1 else documents)
    call = partial(getattr(model, method), documents[rows])
    with timed() as figures:
        matrix = call()
    figures = median_time(call, calls) if calls > 1 else figures
    if not ours:
        scipy.sparse.save_npz(setup.scratch / "theirs.npz", matrix, compressed=False)
    elif abs(matrix - scipy.sparse.load_npz(setup.scratch / "theirs.npz")).max() > 1e-12:
        raise ValueError("the two matrices differ")
    return figures


def compare(setup: Setup, **options: Any) -> dict[str, Figures]:
    return {
        "scikit-learn": measure(partial(run, setup, False, **options)),
        "fastvec": measure(partial(run, setup, True, **options), repeats=setup.repeats),
    }


OPTIONS: dict[str, dict[str, Any]] = {
    "TF-IDF": {},
    "TF-IDF, transform": {"method": "transform"},
    "counts": {"kind": "CountVectorizer"},
    "counts, transform": {"kind": "CountVectorizer", "method": "transform"},
    "1-2 words": {"ngram_range": (1, 2)},
    "1-2 words, transform": {"ngram_range": (1, 2), "method": "transform"},
    "1-3 words, stop words, min_df=5": {
        "ngram_range": (1, 3),
        "stop_words": "english",
        "min_df": 5,
    },
    "2-4 characters": {"analyzer": "char_wb", "ngram_range": (2, 4)},
    "in Cyrillic letters": {"cyrillic": True},
    "tokenizer=str.split": {"tokenizer": str.split, "token_pattern": None},
    "8,530 sentences": {"rows": SHORT, "calls": 9},
    "5 sentences": {"rows": slice(-5, None), "calls": 999},
    "1 sentence, transform": {"rows": slice(-1, None), "calls": 999, "method": "transform"},
    "1 sentence, counts, transform": {
        "rows": slice(-1, None),
        "calls": 999,
        "method": "transform",
        "kind": "CountVectorizer",
    },
}
CASES: dict[str, Case] = {name: partial(compare, **options) for name, options in OPTIONS.items()}
