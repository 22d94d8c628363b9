"""Updates beside gensim's: with more articles, and with baskets in which some items have moved."""

from functools import partial

import numpy as np

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, measure, quality, timed
from benchmarks.quality.updates.series import CBOW, SETTINGS, fit_gensim, update_gensim
from benchmarks.quality.updates.shop import Shop
from benchmarks.word2vec import wiki

SHOP = Shop(n_items=10_000, n_categories=200, zipf=0.7, night=1000, history=100, n_moved=500)
HALF_LIVES = {"fastvec": None, "fastvec, `half_life=1`": 1}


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
        options = SETTINGS | CBOW | {"dim": 100}
        model = fv.Word2Vec(n_jobs=setup.threads, progress=False, **options).fit(first)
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


def follow_drift(setup: Setup, program: str) -> Figures:
    """Time all of the shop's nights, or one fit on as long a history from after the move."""
    history, *nights = SHOP.texts()
    model = fv.Word2Vec(n_jobs=setup.threads, progress=False, **SETTINGS)
    if program == "gensim":
        peer = fit_gensim(history, SETTINGS, n_threads=setup.threads)
        with timed() as figures:
            vectors = update_gensim(peer, nights)
    elif program in HALF_LIVES:
        model.set_params(half_life=HALF_LIVES[program]).fit(history)
        with timed() as figures:
            for night in nights:
                vectors = model.partial_fit(night).vectors_
    else:
        history = SHOP.fresh_history()
        with timed() as figures:
            vectors = model.fit(history).vectors_
    return figures | SHOP.score(vectors)


def drift(setup: Setup) -> dict[str, Figures]:
    programs = ["gensim", *HALF_LIVES, "fastvec, fitted anew"]
    return {program: measure(follow_drift, setup, program) for program in programs}


CASES: dict[str, Case] = {
    "1% more": partial(updates, share=0.01),
    "10% more": partial(updates, share=0.1),
    "as much again": partial(updates, share=1),
    "items move": drift,
}
