"""Opening the files that gensim saves, beside gensim's own `load`."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, measure, timed

DIM = 100
IMPORTS = "gensim.models", "fastvec.embed.word2vec.importing", "fastvec.embed.word2vec.word2vec"


def random_model(kind: str, n_words: int, **options: int) -> Any:
    """Return an untrained model of random words with Zipf's counts. It loads as any other does."""
    import gensim.models

    letters = np.random.default_rng(0).integers(ord("a"), ord("z") + 1, (n_words, 9), np.uint32)
    words = letters.view("U9").ravel().tolist()
    model = getattr(gensim.models, kind)(vector_size=DIM, min_count=1, **options)
    model.build_vocab_from_freq({word: n_words // rank for rank, word in enumerate(words, 1)})
    return model


def time_load(program: str, kind: str, path: Path) -> Figures:
    import gensim.models

    ours = fv.load if kind == "KeyedVectors" else fv.Word2Vec.load
    load = ours if program == "fastvec" else getattr(gensim.models, kind).load
    with timed(*IMPORTS) as figures:
        model = load(str(path))
    del model  # Freeing it is no part of the time.
    return figures


def compare(setup: Setup, kind: str, n_words: int, **options: int) -> dict[str, Figures]:
    path = setup.scratch / "gensim.model"
    if kind == "KeyedVectors":
        random_model("Word2Vec", n_words).wv.save(str(path))
    else:
        random_model(kind, n_words, **options).save(str(path))
    return {
        "gensim": measure(time_load, "gensim", kind, path, repeats=setup.repeats + 1),
        "fastvec": measure(time_load, "fastvec", kind, path, repeats=setup.repeats + 1),
    }


CASES: dict[str, Case] = {
    "`KeyedVectors`, 100,000 keys": partial(compare, kind="KeyedVectors", n_words=100_000),
    "`KeyedVectors`, 1,000,000 keys": partial(compare, kind="KeyedVectors", n_words=1_000_000),
    "`Word2Vec`, 1,000,000 keys": partial(compare, kind="Word2Vec", n_words=1_000_000),
    "`Word2Vec` with `hs=1`, 100,000 keys": partial(
        compare, kind="Word2Vec", n_words=100_000, hs=1, negative=0
    ),
    "`FastText`, 100,000 keys": partial(compare, kind="FastText", n_words=100_000),
}
