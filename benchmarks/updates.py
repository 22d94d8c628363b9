"""Training on half of the articles, and then on some of the others, beside gensim."""

from functools import partial

import numpy as np

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, measure, quality, timed
from benchmarks.word2vec import wiki


def neighbours(vectors: fv.Vectors, keys: list) -> list[set]:
    return [set(found[1:]) for found in vectors.search(keys, 11).keys]


def update(setup: Setup, share: float, peer: bool) -> Figures:
    """`kept` is the share of the ten neighbours of common words that an update leaves in place."""
    lines = np.random.default_rng(0).permutation(
        np.array(wiki(setup).read_text().splitlines(), object)
    )
    half, first, more = len(lines) // 2, setup.scratch / "first.txt", setup.scratch / "more.txt"
    first.write_text("\n".join(lines[:half]))
    more.write_text("\n".join(lines[half:][: int(share * half)]))
    if peer:
        from gensim.models import Word2Vec

        model = Word2Vec(corpus_file=str(first), alpha=0.05, workers=setup.threads)
        before = fv.Vectors.from_gensim(model)
        with timed() as figures:
            model.build_vocab(corpus_file=str(more), update=True)
            model.train(corpus_file=str(more), total_words=model.corpus_total_words, epochs=5)
        after = fv.Vectors.from_gensim(model)
    else:
        model = fv.Word2Vec(architecture="cbow", n_jobs=setup.threads, progress=False).fit(first)
        before = model.vectors_
        with timed() as figures:
            after = model.partial_fit(more).vectors_
    keys = before.keys()[:10_000:10]
    pairs = zip(
        neighbours(before, keys), neighbours(after.subset(before.keys()), keys), strict=True
    )
    figures["kept"] = float(np.mean([len(old & new) / 10 for old, new in pairs]))
    figures["analogies before"] = quality(before, setup.data)["analogies"]
    return figures | quality(after, setup.data)


def updates(setup: Setup, share: float) -> dict[str, Figures]:
    return {name: measure(update, setup, share, name == "gensim") for name in ("gensim", "fastvec")}


CASES: dict[str, Case] = {
    "1% more": partial(updates, share=0.01),
    "10% more": partial(updates, share=0.1),
    "as much again": partial(updates, share=1),
}
