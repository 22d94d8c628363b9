"""UMAP beside umap-learn, at the same options."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.cluster import HDBSCAN
from sklearn.datasets import make_swiss_roll
from sklearn.metrics import adjusted_mutual_info_score

import fastvec as fv
from benchmarks.quality.comparison import Case, Scores
from benchmarks.quality.manifold import (
    N_NEIGHBORS,
    N_NEW,
    Judge,
    Source,
    blobs,
    images,
    repeated,
    with_hubs,
)
from benchmarks.quality.matrices import DISTORTIONS, clusters, topic_counts
from benchmarks.quality.setup import Setup

N_ROWS = 1000


def case(scores: Callable[[Any], Scores], **options: Any) -> Case:
    """Return the case in which `scores` fits and judges a model with these options."""

    def peer(seed: int) -> Scores:
        import umap

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return scores(umap.UMAP(random_state=seed, **options))

    def ours(seed: int, n_jobs: int) -> Scores:
        return scores(fv.UMAP(random_state=seed, n_jobs=n_jobs, progress=False, **options))

    return Case(ours, peer)


def map_case(source: Source, y: Source = lambda: None, **options: Any) -> Case:
    judge = Judge(source, metric=options.get("metric", "euclidean"))

    def scores(model: Any) -> Scores:
        points = model.fit_transform(judge.source(), y())
        found = KDTree(points).query(points, N_NEIGHBORS + 1)[1]
        return {"neighbours kept": judge.recall(judge.source(), found)}

    return case(scores, **options)


def transform_case(source: Source) -> Case:
    source = cache(source)
    judge = Judge(lambda: source()[:-N_NEW])

    def scores(model: Any) -> Scores:
        new = source()[-N_NEW:]
        placed = model.fit(judge.source()).transform(new)
        found = KDTree(model.embedding_).query(placed, N_NEIGHBORS)[1]
        error = ((model.inverse_transform(placed) - new) ** 2).mean() / new.var(axis=0).mean()
        return {"neighbours kept": judge.recall(new, found), "variance restored": 1 - error}

    return case(scores)


def topics_case() -> Case:
    """Cluster a map of five axes, as BERTopic does."""

    def scores(model: Any) -> Scores:
        rows, labels = clusters(0, 2000, 100, n_clusters=30, separation=5)
        found = HDBSCAN(10, copy=True).fit_predict(model.fit_transform(rows))
        return {"mutual information": adjusted_mutual_info_score(labels, found)}

    return case(scores, n_components=5, min_dist=0.0, metric="cosine")


def cases(setup: Setup) -> dict[str, Case]:
    shapes: dict[str, Source] = {
        **{name: partial(blobs, N_ROWS, name) for name in DISTORTIONS},
        "duplicate rows": partial(repeated, N_ROWS),
        "hubs": partial(with_hubs, N_ROWS),
        "wide": partial(blobs, N_ROWS, n_columns=1000),
        "30 points": partial(blobs, 30),
        "40 components": lambda: clusters(0, 2000, 20, n_clusters=40, separation=40)[0],
        "a Swiss roll": lambda: make_swiss_roll(3000, random_state=0)[0],
    }
    found = {name: map_case(shape) for name, shape in shapes.items()}
    for metric in "cosine", "correlation", "chebyshev":
        found[f"metric {metric}"] = map_case(shapes["plain"], metric=metric)
    found["sparse"] = map_case(lambda: topic_counts(0, N_ROWS, 300)[0], metric="cosine")
    found["precomputed"] = map_case(lambda: cdist(blobs(400), blobs(400)), metric="precomputed")
    pictures = cache(partial(images, setup, 2000))
    for name, values in {
        "n_neighbors": [3, 100],
        "n_components": [1, 3, 30],
        "n_epochs": [30],
        "min_dist": [0.0, 0.9],
        "spread": [0.2, 5.0],
        "init": ["pca", "random"],
        "negative_sample_rate": [1, 20],
        "set_op_mix_ratio": [0.25],
    }.items():
        found |= {f"{name}={value}": map_case(pictures, **{name: value}) for value in values}
    found["labels"] = map_case(pictures, y=lambda: np.digitize(pictures()[:, 2], [-300, 0, 300]))
    found["a numeric target"] = map_case(pictures, y=lambda: pictures()[:, 2], target_metric="l2")
    found["transform"] = transform_case(pictures)
    found["topics"] = topics_case()
    return found
