"""Word2vec's updates beside gensim's, on a first text and a series of further ones."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import fastvec as fv
from benchmarks.quality import corpora
from benchmarks.quality.comparison import Case, Scores
from benchmarks.quality.setup import Setup
from benchmarks.quality.updates.shop import Shop

if TYPE_CHECKING:
    import gensim

SETTINGS: dict[str, Any] = {
    "dim": 32,
    "architecture": "skipgram",
    "objective": "negative",
    "epochs": 5,
    "learning_rate": 0.025,
    "window": 5,
    "negatives": 5,
    "subsample": 1e-3,
}
CBOW = {"architecture": "cbow", "learning_rate": 0.05}
METHODS: dict[str, dict[str, Any]] = {
    "CBOW": CBOW,
    "20 epochs": {"epochs": 20},
    "hierarchical": {"objective": "hierarchical"},
    "half-life": {"half_life": 3},
}
SMALL_SHOP = Shop(n_items=300, n_categories=10, night=100, history=30, n_moved=30)
SHOPS = {
    "small shop": SMALL_SHOP,
    "shop": Shop(history=30),
    "no drift": Shop(history=30, n_moved=0),
    "no drift, noisy and a short history": Shop(noise=0.5, history=15, n_moved=0),
    "noisy baskets": Shop(noise=0.5),
    "all items move": Shop(history=30, n_moved=2000),
    "a third moves": Shop(n_items=1500, n_categories=25, noise=0.3, history=40, n_moved=500),
    "steep popularity": Shop(n_items=3000, zipf=1.2, noise=0.2, history=40),
    "three nights": Shop(history=30, n_nights=3),
    "one long night": Shop(night=5000, history=4, n_nights=1),
    "100 short nights": Shop(n_items=1000, night=30, history=400, n_nights=100),
}


class Series(NamedTuple):
    texts: list[list[Any]]
    score: Callable[[fv.Vectors], Scores]


def shop_series(shop: Shop) -> Series:
    return Series(shop.texts(), shop.score)


def wikipedia_series(data: Path, n_parts: int) -> Series:
    """Every eighth article as the first text, and as many others in parts."""
    lines, score = corpora.wikipedia(data, every=4)
    return Series([lines[::2], *(lines[1::2][part::n_parts] for part in range(n_parts))], score)


def fit_gensim(
    text: list[Any], options: dict[str, Any], seed: int = 0, n_threads: int = 1
) -> "gensim.models.Word2Vec":
    """Train gensim with the options that `SETTINGS` names."""
    from gensim.models import Word2Vec

    hierarchical = options["objective"] == "hierarchical"
    return Word2Vec(
        text,
        vector_size=options["dim"],
        sg=options["architecture"] == "skipgram",
        hs=hierarchical,
        negative=0 if hierarchical else options["negatives"],
        epochs=options["epochs"],
        alpha=options["learning_rate"],
        window=options["window"],
        sample=options["subsample"],
        workers=n_threads,
        seed=seed,
    )


def update_gensim(model: "gensim.models.Word2Vec", texts: list[list[Any]]) -> fv.Vectors:
    for text in texts:
        model.build_vocab(text, update=True)
        model.train(text, total_examples=len(text), epochs=model.epochs)
    return fv.Vectors(model.wv.index_to_key, model.wv.vectors)


@lru_cache(1)
def prepared(make_series: Callable[[], Series]) -> Series:
    """Make the texts once for all the runs of a case."""
    return make_series()


def case(make_series: Callable[[], Series], *, in_ci: bool = False, **changes: Any) -> Case:
    options = SETTINGS | changes

    def ours(seed: int, n_threads: int) -> Scores:
        texts, score = prepared(make_series)
        model = fv.Word2Vec(n_jobs=n_threads, random_state=seed, progress=False, **options)
        for text in texts:
            model.partial_fit(text)
        return score(model.vectors_)

    def peer(seed: int) -> Scores:
        (first, *others), score = prepared(make_series)
        return score(update_gensim(fit_gensim(first, options, seed), others))

    return Case(ours, peer, corpora.resolution, n_peer_seeds=1, in_ci=in_ci)


def cases(setup: Setup) -> dict[str, Case]:
    found = {
        name: case(partial(shop_series, shop), in_ci=shop is SMALL_SHOP)
        for name, shop in SHOPS.items()
    }
    for method, options in METHODS.items():
        found[f"shop, {method}"] = case(partial(shop_series, SHOPS["shop"]), **options)
    for n_parts in (4, 30):
        series = partial(wikipedia_series, setup.data, n_parts)
        found[f"Wikipedia in {n_parts} parts"] = case(series, dim=100, **CBOW)
    return found
