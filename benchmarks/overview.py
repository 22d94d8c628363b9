"""Sums up all recorded cases, as fastvec's speed beside the fastest peer of each.

`python -m benchmarks.overview` draws the chart and rewrites every table, without measuring.
"""

import itertools
import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Figures
from benchmarks.tables import (
    DOCS,
    fastest_peer,
    format_speed,
    markdown,
    read_results,
    update_docs,
    write_marked,
)

# The suites in which fastvec and other programs do the same job.
SUBJECTS = {
    "word2vec": "word2vec",
    "programs": "word2vec, beside pWord2Vec",
    "subwords": "subwords",
    "updates": "updating a model",
    "counting": "GloVe and counting",
    "doc2vec": "Doc2Vec",
    "classifier": "training a classifier",
    "classifier_serving": "serving a classifier",
    "phrases": "phrases",
    "vectorizers": "vectorizers",
    "static_models": "static sentence models",
    "vectors": "loading and exact search",
    "gensim_files": "opening gensim's files",
    "vector_tables": "loading vectors from tables",
    "index": "approximate search",
    "compressed_search": "compressed search",
    "changes": "comparing corpora",
    "reducers": "PCA and other reducers",
    "reduce_command": "the reduce command",
    "nmf": "NMF",
    "kmeans": "k-means",
    "tsne": "t-SNE",
    "umap": "UMAP",
    "maps": "named maps",
    "neural": "neural models",
    "operations": "every operation, at two sizes",
}
# These rows are yardsticks that do another job.
NOT_PEERS = {"`import numpy`", "importing NumPy alone", "scikit-learn PCA"}
# The README's table: a task, and its suite, case and peer.
HEADLINES = [
    ("skip-gram on 17 million words", "word2vec", "skip-gram", "gensim"),
    ("CBOW on the same", "word2vec", "CBOW", "gensim"),
    ("training a classifier of newsgroups", "classifier", "newsgroups", "fastText, tuned"),
    ("loading 400,000 vectors from text", "vectors", "load text, 400,000 × 100", "gensim"),
    ("batch search of GloVe vectors at 95% recall", "index", "GloVe, in a batch", "ScaNN"),
    ("UMAP of 70,000 images", "umap", "70,000 images", "umap-learn, Adam"),
    ("PCA of the same", "reducers", "PCA, images, 50", "scikit-learn, covariance_eigh"),
]


def speeds(suite: str) -> list[float]:
    """Return the speed of each case of a suite that has a peer."""
    races = (race for case in read_results(suite).values() for race in _races(suite, case))
    return [fastest_peer(race)[1] for race in races if "fastvec" in race and len(race) > 1]


def _races(suite: str, case: Figures) -> Iterator[dict[str, float]]:
    """Yield the seconds of the programs that did one job, with ours under `fastvec`."""
    rows = case["contenders"]
    if suite == "operations":  # Each row holds such times for each input.
        for inputs in rows.values():
            yield from inputs.values()
        return
    times = {name: row["seconds"] for name, row in rows.items() if name not in NOT_PEERS}
    if suite == "compressed_search":  # Each of faiss's rows follows our storage of that size.
        for ours, theirs in itertools.pairwise(times):
            if theirs.startswith("faiss"):
                yield {"fastvec": times[ours], theirs: times[theirs]}
        return
    peers = {name: seconds for name, seconds in times.items() if "fastvec" not in name}
    if ours := next((name for name in times if name not in peers), None):
        yield peers | {"fastvec": times[ours]}


def headline_table() -> str:
    rows = [["task", "peer", "speed"], ["---", "---", "---:"]]
    for task, suite, case, peer in HEADLINES:
        times = read_results(suite)[case]["contenders"]
        speed = times[peer]["seconds"] / times["fastvec"]["seconds"]
        rows.append([task, peer, format_speed(speed)])
    return markdown(rows)


def draw(path: Path = DOCS / "images/speed.png") -> None:
    """Plot a row for each subject, with a dot for each case and a bar at the median."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import StrMethodFormatter

    subjects = {label: np.array(speeds(suite)) for suite, label in SUBJECTS.items()}
    subjects = dict(sorted(subjects.items(), key=lambda item: -statistics.median(item[1])))
    figure = Figure(figsize=(9, 8), layout="constrained")
    axes = figure.subplots()
    rng = np.random.default_rng(0)
    for row, ratios in enumerate(subjects.values()):
        heights = row + rng.uniform(-0.25, 0.25, len(ratios))  # The jitter parts equal speeds.
        colors = np.where(ratios < 1, "C3", "C0")
        axes.scatter(ratios, heights, s=18, c=colors, alpha=0.6, linewidths=0)
        axes.vlines(statistics.median(ratios), row - 0.38, row + 0.38, color="black")
    axes.axvline(1, color="0.3", linewidth=1)
    axes.set_yticks(range(len(subjects)), list(subjects))
    medians = [format_speed(statistics.median(ratios)) for ratios in subjects.values()]
    right = axes.secondary_yaxis("right")
    right.set_yticks(range(len(subjects)), medians)
    right.set_ylabel("median")
    axes.set(xscale="log", ylim=(len(subjects) - 0.4, -0.6))
    axes.set_xlabel("the fastest peer's time ÷ fastvec's time; fastvec loses the red cases")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}×"))
    axes.grid(alpha=0.25)
    figure.savefig(path, dpi=100)


def update() -> None:
    draw()
    write_marked(DOCS.parent / "README.md", lambda _: headline_table())


if __name__ == "__main__":
    update_docs()
    update()
