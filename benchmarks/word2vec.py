"""Word2vec from file to vectors, beside gensim's fastest mode, `corpus_file`."""

import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, measure, median_time, quality, timed
from fastvec.embed.word2vec.defaults import CLASSIC

SKIP_GRAM = {"dim": 100, "architecture": "skipgram", **CLASSIC}  # gensim's defaults, with sg=1


def wiki(setup: Setup) -> Path:
    return setup.data / "wiki.txt"


def reviews(setup: Setup) -> Path:
    """gensim's fast mode reads only split text, so both programs get that."""
    source, path = setup.data / "reviews.jsonl", setup.scratch / "reviews.txt"
    corpus = fv.Corpus(source, field="text", tokenizer="words", lowercase=True)
    path.write_text(" ".join(np.array([*corpus.keys, "\n"], object)[corpus.ids]))
    return path


def tiny(setup: Setup) -> Path:
    with wiki(setup).open() as file:
        words = list(itertools.islice((word for line in file for word in line.split()), 10_000))
    path = setup.scratch / "tiny.txt"
    path.write_text("".join(" ".join(words[i : i + 100]) + "\n" for i in range(0, 10_000, 100)))
    return path


def fit_fastvec(path: Path, threads: int, options: dict[str, Any]) -> Any:
    return fv.Word2Vec(n_jobs=threads, progress=False, **SKIP_GRAM | options).fit(path)


def fit_gensim(path: Path, threads: int, options: dict[str, Any]) -> Any:
    from gensim.models import Word2Vec

    same = fv.Word2Vec(**SKIP_GRAM | options)
    cbow, tree = same.architecture == "cbow", same.objective == "hierarchical"
    return Word2Vec(
        corpus_file=str(path),
        vector_size=same.dim,
        window=same.window,
        sg=not cbow,
        hs=tree,
        negative=0 if tree else same.negatives,
        alpha=0.05 if cbow else 0.025,
        epochs=same.epochs,
        workers=threads,
    )


def train(fit: Callable[..., Any], path: Path, setup: Setup, options: dict[str, Any]) -> Figures:
    peer = ["gensim.models"] if fit is fit_gensim else []
    with timed("fastvec.embed.word2vec.word2vec", *peer) as figures:
        model = fit(path, setup.threads, options)
    return figures | quality(fv.Vectors.from_gensim(model) if peer else model.vectors_, setup.data)


def training(
    setup: Setup, text: Callable[[Setup], Path] = wiki, also: str = "", **options: Any
) -> dict[str, Figures]:
    arguments = text(setup), setup, options
    ours = partial(measure, train, fit_fastvec, *arguments, repeats=setup.repeats)
    results = {"fastvec": ours()}
    if also:
        results[f"fastvec, {also}"] = ours(environment={"FASTVEC_ISA": also})
    return {"gensim": measure(train, fit_gensim, *arguments), **results}


def train_tiny(fit: Callable[..., Any], path: Path, threads: int) -> Figures:
    return median_time(lambda: fit(path, threads, {}), 21)


def tiny_training(setup: Setup) -> dict[str, Figures]:
    fits = {"gensim": fit_gensim, "fastvec": fit_fastvec}
    return {
        name: measure(train_tiny, fit, tiny(setup), setup.threads) for name, fit in fits.items()
    }


def read_gensim(path: Path, threads: int) -> Figures:
    from gensim.models import Word2Vec

    with timed() as figures:
        Word2Vec(workers=threads).build_vocab(corpus_file=str(path))
    return figures


def read_fastvec(path: Path, threads: int) -> Figures:
    with timed("fastvec.text.corpus.corpus") as figures:
        fv.Corpus(path, n_jobs=threads)
    return figures


def reading(setup: Setup) -> dict[str, Figures]:
    readers = {"gensim `build_vocab`": read_gensim, "fastvec `Corpus`": read_fastvec}
    return {
        name: measure(read, wiki(setup), setup.threads, repeats=setup.repeats)
        for name, read in readers.items()
    }


CASES: dict[str, Case] = {
    "skip-gram": partial(training, also="avx2"),
    "CBOW": partial(training, architecture="cbow"),
    "hierarchical skip-gram": partial(training, objective="hierarchical"),
    "50 dimensions": partial(training, dim=50),
    "200 dimensions": partial(training, dim=200),
    "300 dimensions": partial(training, dim=300),
    "15 negatives": partial(training, negatives=15),
    "one epoch": partial(training, epochs=1),
    "one epoch, 200 dimensions": partial(training, epochs=1, dim=200),
    "reviews": partial(training, text=reviews),
    "10,000 tokens": tiny_training,
    "reading": reading,
}
