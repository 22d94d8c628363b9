"""Finding and joining phrases, beside gensim. Both start from the file."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, measure, timed

LETTERS = b"abcdefghijklmnopqrstuvwxyz"


def join_gensim(path: Path, options: dict[str, Any], result: Path) -> Figures:
    from gensim.models import phrases

    def lines(models: list[Any]) -> Any:
        with path.open() as file:
            for line in file:
                tokens = line.split()
                for model in models:
                    tokens = model[tokens]
                yield tokens

    options, models = dict(options), []
    passes = options.pop("passes", 1)
    if "connector_words" in options:
        options["connector_words"] = phrases.ENGLISH_CONNECTOR_WORDS
    with timed() as figures:
        for _ in range(passes):
            model = phrases.Phrases(lines(models), **options)
            # Frozen is faster, but scores a later pass's phrases by the wrong words.
            models = [*models, model if models else model.freeze()]
        for _ in lines(models):
            pass
    counts = Counter(token for tokens in lines(models) for token in tokens)
    result.write_text("\n".join(f"{key} {count}" for key, count in counts.items()))
    return figures


def join_fastvec(path: Path, options: dict[str, Any], result: Path | None = None) -> Figures:
    with timed("fastvec.text.phrases.phrases") as figures:
        corpus = fv.Corpus(path, n_jobs=options["n_jobs"])
        corpus = fv.Phrases(progress=False, **options).fit_transform(corpus)
    if result:
        theirs = set(result.read_text().splitlines())
        if theirs != set(map("{} {}".format, corpus.keys, corpus.counts)):
            raise ValueError("the two programs joined different phrases")
    return figures


def compare(setup: Setup, name: str = "wiki.txt", **options: Any) -> dict[str, Figures]:
    path, result = setup.data / name, setup.scratch / "counts.txt"
    theirs = measure(join_gensim, path, options, result)
    options |= {"n_jobs": setup.threads}
    ours = measure(join_fastvec, path, options, result, repeats=setup.repeats)
    return {"gensim": theirs, "fastvec": ours}


def write_tenfold(setup: Setup) -> Path:
    """Each copy has another cipher, so that the words and pairs are tenfold too."""
    path, text = setup.scratch / "tenfold.txt", (setup.data / "wiki.txt").read_bytes()
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for _ in range(10):
            cipher = bytes(rng.permutation(list(LETTERS)).tolist())
            file.write(text.translate(bytes.maketrans(LETTERS, cipher)))
    return path


def tenfold(setup: Setup) -> dict[str, Figures]:
    return {"fastvec": measure(join_fastvec, write_tenfold(setup), {"n_jobs": setup.threads})}


def find_fastvec(path: Path, max_memory: str, threads: int) -> Figures:
    corpus = fv.Corpus(path, n_jobs=threads)
    with timed("fastvec.text.phrases.phrases") as figures:
        fv.Phrases(max_memory=max_memory, n_jobs=threads, progress=False).fit(corpus)
    return figures


def budgets(setup: Setup) -> dict[str, Figures]:
    path = write_tenfold(setup)
    return {
        f"`max_memory={budget!r}`": measure(find_fastvec, path, budget, setup.threads)
        for budget in ("1GB", "2GB", "250MB")
    }


CASES: dict[str, Case] = {
    "count score": compare,
    "NPMI, connectors": partial(compare, scoring="npmi", threshold=0.5, connector_words="english"),
    "two passes": partial(compare, passes=2),
    "Penn Treebank": partial(compare, name="ptb/train.txt"),
    "ten times the text": tenfold,
    "its `fit` alone, on a `Corpus`": budgets,
}
