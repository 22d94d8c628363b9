"""Quality against time on Wikipedia: the peers at their defaults, and fastvec at several lengths.

Unlike the other suites, this one does not give the programs equal settings. It asks how good the
vectors are that each program can give in a certain time. `draw` plots the results for the docs.
"""

from pathlib import Path
from typing import Any

import fastvec as fv
from benchmarks import counting, subwords, word2vec
from benchmarks.harness import Case, Figures, Setup, every_score, measure, timed
from benchmarks.tables import DOCS, read_results

# The contenders on each line of the plot, in the order of their times.
LINES = {
    "fastvec Word2Vec": ["1 epoch", "2 epochs, 12 negatives", "2 epochs", "defaults", "24 epochs"],
    "fastvec with subwords": ["subwords, 2 epochs", "subwords"],
    "fastvec GloVe": ["`GloVe`"],
    "fastvec PPMI": ["`PPMI`"],
    "gensim skip-gram": ["gensim skip-gram, 1 epoch", "gensim skip-gram"],
    "gensim CBOW": ["gensim CBOW, 1 epoch", "gensim CBOW"],
    "fastText": ["fastText"],
    "Stanford GloVe": ["Stanford GloVe"],
}
PANELS = {
    "analogies": "analogies answered",
    "word pairs": "mean correlation on four word-pair sets",
}


def train_fastvec(setup: Setup, trainer: str, options: dict[str, Any]) -> Figures:
    model = getattr(fv, trainer)(n_jobs=setup.threads, progress=False, **options)
    with timed() as figures:
        model.fit(word2vec.wiki(setup))
    return figures | every_score(model.vectors_, setup.data)


def train_gensim(setup: Setup, options: dict[str, Any]) -> Figures:
    with timed("gensim.models") as figures:
        model = word2vec.fit_gensim(word2vec.wiki(setup), setup.threads, options)
    return figures | every_score(fv.Vectors.from_gensim(model), setup.data)


def ours(setup: Setup, trainer: str = "Word2Vec", **options: Any) -> Figures:
    return measure(train_fastvec, setup, trainer, options, repeats=setup.repeats)


def words(setup: Setup) -> dict[str, Figures]:
    return {
        "gensim skip-gram": measure(train_gensim, setup, {}),
        "defaults": ours(setup),
        "defaults, seeded": ours(setup, random_state=0),
        "2 epochs": ours(setup, epochs=2),
        "2 epochs, 12 negatives": ours(setup, epochs=2, negatives=12),
        "1 epoch": ours(setup, epochs=1),
        "24 epochs": measure(train_fastvec, setup, "Word2Vec", {"epochs": 24}),
        "gensim skip-gram, 1 epoch": measure(train_gensim, setup, {"epochs": 1}),
        "gensim CBOW": measure(train_gensim, setup, {"architecture": "cbow"}),
        "gensim CBOW, 1 epoch": measure(train_gensim, setup, {"architecture": "cbow", "epochs": 1}),
    }


def ngrams(setup: Setup) -> dict[str, Figures]:
    return {
        "fastText": measure(subwords.train_fasttext, word2vec.wiki(setup), setup, every_score),
        "subwords": ours(setup, subwords=(3, 6)),
        "subwords, 2 epochs": ours(setup, subwords=(3, 6), epochs=2),
    }


def counts(setup: Setup) -> dict[str, Figures]:
    return {
        "Stanford GloVe": measure(counting.train_stanford, setup, every_score),
        "`GloVe`": ours(setup, "GloVe"),
        "`PPMI`": ours(setup, "PPMI"),
    }


def draw(path: Path = DOCS / "images/frontier.png") -> None:
    """Plot the recorded results: fastvec in colour, and the peers in grey."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter, StrMethodFormatter

    cases = read_results("frontier").values()
    runs = {name: run for case in cases for name, run in case["contenders"].items()}
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    for axes, (score, title) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
        for (label, names), marker in zip(LINES.items(), "osD^os^D", strict=True):
            points = [(runs[name]["seconds"], runs[name][score]) for name in names if name in runs]
            style = {} if label.startswith("fastvec") else {"color": "0.45", "linestyle": "--"}
            axes.plot(*zip(*points, strict=True), marker=marker, label=label, **style)
        default = runs["defaults"]["seconds"], runs["defaults"][score]
        axes.annotate("default", default, (2, -15), textcoords="offset points", color="C0")
        axes.set(xscale="log", xlabel="seconds, from file to vectors", title=title)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.grid(alpha=0.3)
    figure.axes[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend = figure.axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=100)


CASES: dict[str, Case] = {"words": words, "subwords": ngrams, "counts": counts}
