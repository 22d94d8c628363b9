"""Word2vec beside gensim. Each case changes one thing of a base case: the text, or an option."""

from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import fastvec as fv
from benchmarks.quality import corpora
from benchmarks.quality.comparison import Case, Scores
from benchmarks.quality.corpora import Text, prepared, topics
from benchmarks.quality.setup import Setup
from benchmarks.quality.shapes import large_shapes, small_shapes
from benchmarks.word2vec import SKIP_GRAM

LARGE = 3_000_000  # tokens times epochs; from here on, gensim gets two threads
WHOLE_LINE = 100  # as gensim's window; no basket is longer

METHODS: dict[str, dict[str, Any]] = {
    "skip-gram": {},
    "CBOW": {"architecture": "cbow"},
    "hierarchical": {"objective": "hierarchical"},
    "subwords": {"subwords": (3, 6), "buckets": 100_000},
}
# Skip-gram meets every shape of text. The other methods meet those that strain a shortcut most.
TELLING = {
    "20 words",
    "500 words",
    "steep frequencies",
    "10,000 tokens",
    "one epoch",
    "100 epochs",
    "repeated tokens",
    "repeated lines",
    "two-token lines",
    "baskets",
    "graph walks",
    "4-mers",
    "letters",
    "large, repeated tokens",
    "large, Wikipedia",
}
IN_CI = {
    ("skip-gram", "10 words"),
    ("skip-gram", "10,000 tokens"),
    ("skip-gram", "two-token lines"),
    ("CBOW", "one epoch"),
    ("hierarchical", "500 words"),
}
SPARSE_TOPICS = partial(topics, 1000, 50, 3000)  # too little text for any setting to score 1
OPTIONS: dict[str, list[Any]] = {
    "dim": [8, 300],
    "window": [1, 50],
    "negatives": [1, 25],
    "noise_exponent": [-0.5, 0],
    "subsample": [0],
    "learning_rate": [0.2],
}
DEFAULTS_BUT: list[dict[str, Any]] = [
    {"dim": 16},
    {"window": 2, "epochs": 5},
    {"negatives": 2, "subsample": 0, "epochs": 2},
    {"subwords": (3, 6), "buckets": 100_000},
]


def fit_gensim(lines: list[list[str]], seed: int, same: fv.Word2Vec) -> fv.Vectors:
    from gensim.models import FastText, Word2Vec

    cbow = same.architecture == "cbow"
    hierarchical = same.objective == "hierarchical"
    trainer = Word2Vec
    if same.subwords:
        shortest, longest = same.subwords
        trainer = partial(FastText, min_n=shortest, max_n=longest, bucket=same.buckets)
    model = trainer(
        lines,
        vector_size=same.dim,
        sg=not cbow,
        hs=hierarchical,
        negative=0 if hierarchical else same.negatives,
        ns_exponent=same.noise_exponent,
        window=same.window or WHOLE_LINE,
        shrink_windows=same.window is not None,
        sample=same.subsample,
        min_count=same.min_count,
        alpha=same.learning_rate or (0.05 if cbow or same.subwords else 0.025),
        epochs=same.epochs,
        workers=2 if sum(map(len, lines)) * same.epochs >= LARGE else 1,
        seed=seed,
    )
    return fv.Vectors(model.wv.index_to_key, model.wv.vectors, model.wv.expandos["count"])


def case(
    make_text: Callable[[], Text],
    *,
    n_peer_seeds: int | None = None,
    in_ci: bool = False,
    with_defaults: bool = False,
    **options: Any,
) -> Case:
    """A seed changes how fastvec's threads share the work, so both ways are scored.

    gensim has its own defaults for skip-gram, and so has fastvec unless it runs `with_defaults`.
    """
    classic = SKIP_GRAM | {"learning_rate": None} | options
    options = options if with_defaults else classic

    def both(racing: Scores, seeded: Scores) -> Scores:
        return racing | {f"seeded {name}": score for name, score in seeded.items()}

    def fit(seed: int | None, n_threads: int) -> Scores:
        text, corpus = prepared(make_text)
        model = fv.Word2Vec(n_jobs=n_threads, random_state=seed, progress=False, **options)
        return text.score(model.fit(corpus).vectors_)

    def ours(seed: int, n_threads: int) -> Scores:
        seeded = fit(seed, n_threads)
        return both(fit(None, n_threads) if n_threads > 1 else seeded, seeded)

    def peer(seed: int) -> Scores:
        if options.get("objective") == "softmax":  # No peer has it, so plain SGD stands in.
            with mock.patch("fastvec.embed.sgd.objectives.MAX_SOFTMAX_BATCH", 1):
                return ours(seed, 1)
        text = prepared(make_text)[0]
        scores = text.score(fit_gensim(text.lines, seed, fv.Word2Vec(**classic)))
        return both(scores, scores)

    return Case(ours, peer, corpora.resolution, n_peer_seeds, in_ci)


def default_cases(setup: Setup) -> dict[str, Case]:
    """Return the cases in which fastvec chooses its options, on texts that get minibatches."""
    million = partial(corpora.wikipedia, setup.data, 16)
    texts = {
        "Wikipedia": million,
        "Chinese news": partial(corpora.chinese_news, setup.data),
        "4-mers": partial(corpora.kmers, 4),
    }
    new_case = partial(case, n_peer_seeds=3, with_defaults=True)
    found = {f"defaults, {name}": new_case(text) for name, text in texts.items()}
    for options in DEFAULTS_BUT:
        name = ", ".join(f"{option}={value}" for option, value in options.items())
        found[f"defaults, Wikipedia, {name}"] = new_case(million, **options)
    return found


def cases(setup: Setup) -> dict[str, Case]:
    small, large = small_shapes(setup.data), large_shapes(setup.data)
    found = {}
    for method, options in METHODS.items():
        for name, shape in small.items():
            if method == "skip-gram" or name in TELLING:
                in_ci = (method, name) in IN_CI
                found[f"{method}, {name}"] = case(
                    shape.text, in_ci=in_ci, **shape.options, **options
                )
        for name, shape in large.items():
            if method == "skip-gram" or name in TELLING:
                # A small text knows few test items, so one run would not show the peer's spread.
                n_peer_seeds = 3 if name == "large, Wikipedia" else 1
                found[f"{method}, {name}"] = case(
                    shape.text, n_peer_seeds=n_peer_seeds, **shape.options, **options
                )
    for option, values in OPTIONS.items():
        for value in values:
            found[f"skip-gram, {option}={value}"] = case(SPARSE_TOPICS, **{option: value})
    # These need more epochs for either program to leave its random start.
    for option, value in [("subsample", 1e-4), ("learning_rate", 0.005)]:
        found[f"skip-gram, {option}={value}, 25 epochs"] = case(
            SPARSE_TOPICS, epochs=25, **{option: value}
        )
    for method in ("skip-gram", "CBOW"):
        for negatives in (1, 15):
            options = {**METHODS[method], "negatives": negatives}
            found[f"{method}, 20 words, negatives={negatives}"] = case(
                small["20 words"].text, **options
            )
    for name in ["20 words", "repeated tokens", "graph walks"]:
        options = {**small[name].options, "objective": "softmax", "dim": 32}
        found[f"softmax, {name}"] = case(small[name].text, n_peer_seeds=1, **options)
    whole = partial(corpora.wikipedia, setup.data)
    for dim in (100, 200):
        name = f"skip-gram, Wikipedia, one epoch, {dim} dimensions"
        found[name] = case(whole, n_peer_seeds=1, epochs=1, dim=dim)
    return found | default_cases(setup)
