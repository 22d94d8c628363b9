"""Subwords beside fastText and gensim, and what a seed costs."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import fastvec as fv
from benchmarks.harness import Case, Figures, Scorer, Setup, measure, quality, timed
from benchmarks.word2vec import fit_fastvec, train, wiki

RATE, SUBSAMPLE = 0.05, 1e-3


def train_fasttext(path: Path, setup: Setup, score: Scorer = quality) -> Figures:
    import fasttext

    with timed() as figures:
        model = fasttext.train_unsupervised(
            str(path), model="skipgram", lr=RATE, t=SUBSAMPLE, thread=setup.threads, verbose=0
        )
    vectors = fv.Vectors(model.words, [model[word] for word in model.words])
    return figures | score(vectors, setup.data)


def train_gensim(path: Path, setup: Setup) -> Figures:
    from gensim.models import FastText

    options = {"sg": 1, "alpha": RATE, "sample": SUBSAMPLE}
    with timed() as figures:
        model = FastText(corpus_file=str(path), workers=setup.threads, **options)
    return figures | quality(fv.Vectors.from_gensim(model), setup.data)


def ours(setup: Setup, **options: Any) -> Figures:
    return measure(train, fit_fastvec, wiki(setup), setup, options, repeats=setup.repeats)


def subwords(setup: Setup) -> dict[str, Figures]:
    peers = {"fastText": train_fasttext, "gensim": train_gensim}
    results = {name: measure(function, wiki(setup), setup) for name, function in peers.items()}
    fastest_first = sorted(results.items(), key=lambda peer: peer[1]["seconds"])
    return dict(fastest_first) | {"fastvec": ours(setup, subwords=(3, 6))}


def seeds(setup: Setup, threads: int = 0, **options: Any) -> dict[str, Figures]:
    setup = replace(setup, threads=threads or setup.threads)
    return {"racing": ours(setup, **options), "seeded": ours(setup, **options, random_state=0)}


CASES: dict[str, Case] = {
    "subword skip-gram": subwords,
    "subwords": partial(seeds, subwords=(3, 6)),
    "skip-gram": seeds,
    "skip-gram, 32 threads": partial(seeds, threads=32),
    "CBOW": partial(seeds, architecture="cbow"),
    "hierarchical": partial(seeds, objective="hierarchical"),
}
