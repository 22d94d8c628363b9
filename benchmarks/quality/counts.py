"""GloVe beside Stanford's program, and PPMI and eigenwords beside a fully converged SVD.

Those cases take the classic settings. Further ones compare the defaults with those settings.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any
from unittest import mock

import numpy as np
from scipy.sparse.linalg import svds

import fastvec as fv
from benchmarks.quality import corpora
from benchmarks.quality.comparison import Case, Scores
from benchmarks.quality.corpora import Text, prepared, topics
from benchmarks.quality.setup import Setup
from benchmarks.quality.shapes import large_shapes, small_shapes
from benchmarks.quality.stanford import fit_stanford
from fastvec.embed.cooccurrence.cooccurrence import Cooccurrence
from fastvec.embed.glove.defaults import CLASSIC

CLASSIC_PPMI: dict[str, Any] = {
    "smoothing": 0.75,
    "shift": 0,
    "frequency_power": 0,
    "center": False,
    "scaling": 0.5,
}
CONVERGED_ITERATIONS = {"two-step": 30, "one-step": 30}
EIGENWORDS_DIMS = {"10 words": 2, "20 words": 3, "64 words": 7}  # These have a lower rank than 9.
# Stanford's program would take minutes for each of the other large texts.
LARGE = {"large, 100 words", "large, repeated lines", "large, graph walks", "large, Wikipedia"}
OPTIONS: dict[str, list[Any]] = {"dim": [8, 300], "x_max": [1, 10_000], "alpha": [0, 1]}


@lru_cache(1)
def counted(
    make_text: Callable[[], Text], window: int, min_count: int, scale: float
) -> Cooccurrence:
    counts = fv.cooccurrence(prepared(make_text)[1], window, min_count=min_count, progress=False)
    counts.matrix.data *= scale
    return counts


def glove_case(
    setup: Setup,
    make_text: Callable[[], Text],
    *,
    scale: float = 1,
    n_peer_seeds: int | None = None,
    **options: Any,
) -> Case:
    options = CLASSIC | options
    same = fv.GloVe(**options)
    count = partial(counted, make_text, same.window, same.min_count, scale)

    def ours(seed: int, n_threads: int) -> Scores:
        model = fv.GloVe(n_jobs=n_threads, random_state=seed, progress=False, **options)
        return prepared(make_text)[0].score(model.fit(count()).vectors_)

    def peer(seed: int) -> Scores:
        if setup.glove is None:
            raise SystemExit("the GloVe cases need --glove, the folder of Stanford's programs")
        counts = count()
        matrix = fit_stanford(setup.glove, counts, same, seed)
        return prepared(make_text)[0].score(fv.Vectors(counts.keys, matrix, counts.counts))

    return Case(ours, peer, corpora.resolution, n_peer_seeds)


def trainer_scores(
    trainer: Callable[..., Any], make_text: Callable[[], Text], seed: int, n_threads: int = 1
) -> Scores:
    text, corpus = prepared(make_text)
    model = trainer(n_jobs=n_threads, random_state=seed, progress=False)
    return text.score(model.fit(corpus).vectors_)


def defaults_case(
    trainer: Callable[..., Any], classic: dict[str, Any], make_text: Callable[[], Text]
) -> Case:
    """Compare a trainer's defaults with its own results at the classic settings."""
    return Case(
        partial(trainer_scores, trainer, make_text),
        partial(trainer_scores, partial(trainer, **classic), make_text),
        corpora.resolution,
    )


def ppmi_case(make_text: Callable[[], Text], in_ci: bool = False) -> Case:
    trainer = partial(fv.PPMI, **CLASSIC_PPMI)

    def peer(_: int) -> Scores:
        same = trainer()
        counts = counted(make_text, same.window, same.min_count, 1)
        matrix = counts.matrix.tocoo().astype(np.float64)
        totals = matrix.sum(axis=1)
        contexts = totals**same.smoothing / (totals**same.smoothing).sum()
        matrix.data = np.log(matrix.data / (totals[matrix.row] * contexts[matrix.col])).clip(0)
        if len(totals) > 2 * same.dim:
            left, values, _ = svds(matrix.tocsr(), same.dim, random_state=0)
        else:
            left, values, _ = np.linalg.svd(matrix.toarray())
        largest = np.argsort(-values)[: same.dim]
        vectors = left[:, largest] * values[largest] ** same.scaling
        return prepared(make_text)[0].score(fv.Vectors(counts.keys, vectors, counts.counts))

    ours = partial(trainer_scores, trainer, make_text)
    return Case(ours, peer, corpora.resolution, n_peer_seeds=1, in_ci=in_ci)


def eigenwords_case(make_text: Callable[[], Text], in_ci: bool = False, **options: Any) -> Case:
    ours = partial(trainer_scores, partial(fv.Eigenwords, **options), make_text)

    def peer(seed: int) -> Scores:
        with mock.patch("fastvec.embed.eigenwords.N_ITERATIONS", CONVERGED_ITERATIONS):
            return ours(seed, 1)

    return Case(ours, peer, corpora.resolution, in_ci=in_ci)


def cases(setup: Setup) -> dict[str, Case]:
    small, large = small_shapes(setup.data), large_shapes(setup.data)
    glove = partial(glove_case, setup)
    found = {}
    for name, shape in small.items():
        found[f"GloVe, {name}"] = glove(shape.text, epochs=shape.options.get("epochs", 15))
    for name in sorted(LARGE):
        found[f"GloVe, {name}"] = glove(large[name].text, n_peer_seeds=1)
    for name, shape in (small | large).items():
        if "epoch" not in name and "million" not in name:
            found[f"GloVe's defaults, {name}"] = defaults_case(fv.GloVe, CLASSIC, shape.text)
    found["GloVe, large, a million words"] = glove(
        large["large, a million words"].text, n_peer_seeds=1, window=1, min_count=1, dim=32
    )
    whole = partial(corpora.wikipedia, setup.data)
    found["GloVe, Wikipedia, one epoch"] = glove(whole, n_peer_seeds=1, epochs=1)
    few_words = partial(topics, 100, 5, 5000)
    for scale in (1e-9, 1e-3, 1e3, 1e9, 1e30):
        found[f"GloVe, counts times {scale:g}"] = glove(few_words, scale=scale)
    for option, values in OPTIONS.items():
        for value in values:
            found[f"GloVe, {option}={value}"] = glove(few_words, **{option: value})
    for name, shape in small.items():
        if "epoch" not in name:
            found[f"PPMI, {name}"] = ppmi_case(shape.text, in_ci=name == "500 words")
            found[f"PPMI's defaults, {name}"] = defaults_case(fv.PPMI, CLASSIC_PPMI, shape.text)
    for name in ["large, graph walks", "large, baskets", "large, Wikipedia"]:
        found[f"PPMI, {name}"] = ppmi_case(large[name].text)
        found[f"PPMI's defaults, {name}"] = defaults_case(fv.PPMI, CLASSIC_PPMI, large[name].text)
    for method in ("two-step", "one-step"):
        for name, shape in small.items():
            # The two-step method needs words with a context on both sides.
            if "epoch" not in name and (method, name) != ("two-step", "two-token lines"):
                found[f"eigenwords, {method}, {name}"] = eigenwords_case(
                    shape.text, name == "500 words", dim=EIGENWORDS_DIMS.get(name, 9), method=method
                )
        for name in ["large, graph walks", "large, baskets", "large, Wikipedia"]:
            found[f"eigenwords, {method}, {name}"] = eigenwords_case(
                large[name].text, method=method
            )
    return found
