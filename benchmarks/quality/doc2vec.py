"""Doc2Vec beside gensim's: at equal settings, and our defaults beside a well-tuned DBOW."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import fastvec as fv
from benchmarks.quality.comparison import Case, Scores
from benchmarks.quality.documents import (
    ARCHITECTURES,
    GENSIM_DEFAULTS,
    Documents,
    fit_gensim,
    labelled,
    planted,
)
from benchmarks.quality.setup import Setup

TUNED = GENSIM_DEFAULTS | {"architecture": "dbow", "epochs": 40, "min_count": 2}


def case(
    make_documents: Callable[[], Documents],
    ours: dict[str, Any],
    theirs: dict[str, Any],
    in_ci: bool = False,
) -> Case:
    def our_scores(seed: int, n_threads: int) -> Scores:
        documents = make_documents()
        model = fv.Doc2Vec(**ours, n_jobs=n_threads, random_state=seed, progress=False)
        return documents.score(
            model.fit_transform(documents.train), model.transform(documents.test)
        )

    def their_scores(seed: int) -> Scores:
        documents = make_documents()
        model = fit_gensim(documents.train, theirs | {"n_jobs": 1, "random_state": seed})
        inferred = np.array([model.infer_vector(words) for words in documents.test])
        return documents.score(model.dv.vectors, inferred)

    return Case(our_scores, their_scores, resolution=0.02, n_peer_seeds=1, in_ci=in_ci)


def cases(setup: Setup) -> dict[str, Case]:
    shapes: dict[str, Callable[[], Documents]] = {
        "200 documents": partial(planted, 200, 60, n_words=500),
        "five-word documents": partial(planted, 5000, 5),
        "long documents": partial(planted, 40, 5000),
        "50 words": partial(planted, 1000, 40, n_words=50),
        "a tenth of the newsgroups": partial(labelled, setup.data, "newsgroups", 10),
        "a fifth of the banking questions": partial(labelled, setup.data, "banking", 5),
    }
    found = {}
    for name, shape in shapes.items():
        found[f"defaults, {name}"] = case(shape, {}, TUNED)
        for title, options in ARCHITECTURES.items():
            equal = GENSIM_DEFAULTS | options
            found[f"{title}, {name}"] = case(shape, equal, equal, in_ci=name == "200 documents")
    return found
