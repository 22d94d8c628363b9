"""t-SNE, neighbour search included, beside openTSNE and scikit-learn at their defaults."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, measure, timed

N_JUDGED = 2000  # points whose neighbours are compared
BARNES_HUT, FFT, SKLEARN = "openTSNE, Barnes-Hut", "openTSNE, FFT", "scikit-learn"


def fashion(setup: Setup, n: int) -> np.ndarray:
    """Past its 70,000 images, each further point lies between an image and a near neighbour."""
    from sklearn.decomposition import PCA

    images = np.load(setup.data / "fashion.npz")["x"].astype(np.float32)
    points = PCA(50, random_state=0).fit_transform(images)
    if n <= len(points):
        return points[:n]
    rng, near = np.random.default_rng(0), nearest(points, points, 21, "euclidean")[1]
    first = rng.integers(len(points), size=n - len(points))
    gaps = points[near[first, rng.integers(1, 21, len(first))]] - points[first]
    return np.concatenate([points, points[first] + gaps * rng.random(gaps.shape, np.float32)])


def words(setup: Setup, n: int) -> np.ndarray:
    return (
        fv.Word2Vec(architecture="skipgram", progress=False)
        .fit(setup.data / "wiki.txt")
        .vectors_.matrix[:n]
    )


def nearest(points: np.ndarray, queries: np.ndarray, k: int, metric: str) -> Any:
    from sklearn.neighbors import NearestNeighbors

    if metric == "cosine":  # the same order, by a much faster route
        points, queries = (m / np.linalg.norm(m, axis=1, keepdims=True) for m in (points, queries))
    distances, rows = NearestNeighbors(n_neighbors=k).fit(points).kneighbors(queries)
    return (distances**2 / 2 if metric == "cosine" else distances), rows


def embed(program: str, path: Path, metric: str, threads: int) -> Figures:
    points, options = np.load(path), {"metric": metric, "n_jobs": threads, "random_state": 0}
    with timed("openTSNE", "sklearn.manifold", "fastvec.reduce.manifold.tsne") as figures:
        if program == "fastvec":
            embedding = fv.TSNE(progress=False, **options).fit_transform(points)
        elif program == SKLEARN:
            from sklearn.manifold import TSNE

            embedding = TSNE(**options).fit_transform(points)
        else:
            import openTSNE

            method = "bh" if program == BARNES_HUT else "fft"
            embedding = openTSNE.TSNE(negative_gradient_method=method, **options).fit(points)
    np.save(path.with_name("map.npy"), np.asarray(embedding))
    return figures


def judge(points: np.ndarray, metric: str) -> Any:
    """Return one function for all maps: KL divergence from exact affinities, and recall."""
    from openTSNE.affinity import joint_probabilities_nn

    distances, rows = nearest(points, points, 91, metric)
    joint = joint_probabilities_nn(rows[:, 1:], distances[:, 1:].astype(float), [30]).tocoo()
    joint.eliminate_zeros()

    def score(embedding: np.ndarray) -> Figures:
        y = (embedding - embedding.mean(axis=0)).astype(float)
        squares, total = (y**2).sum(axis=1, keepdims=True), -len(y)
        left = np.hstack([-2 * y, 1 + squares, np.ones_like(squares)])
        right = np.hstack([y, np.ones_like(squares), squares]).T.copy()
        for start in range(0, len(y), 16):
            total += (1 / (left[start : start + 16] @ right)).sum()
        gaps = ((y[joint.row] - y[joint.col]) ** 2).sum(axis=1)
        found = nearest(y, y[:N_JUDGED], 11, "euclidean")[1][:, 1:, None]
        return {
            "KL": float(joint.data @ np.log(joint.data * (1 + gaps) * total)),
            "recall": float((found == rows[:N_JUDGED, None, 1:11]).any(axis=2).mean()),
        }

    return score


def compare(
    setup: Setup, n: int, peers: list[str], source: Any = fashion, metric: str = "euclidean"
) -> dict[str, Figures]:
    points, path = source(setup, n), setup.scratch / "points.npy"
    np.save(path, points)
    score, results = judge(points, metric), {}
    for program in ["fastvec", *peers]:
        figures = measure(embed, program, path, metric, setup.threads)
        results[program] = figures | score(np.load(path.with_name("map.npy")))
    fastest = min(peers, key=lambda peer: results[peer]["seconds"])
    return {name: results[name] for name in [fastest, *peers, "fastvec"]}


def scaling(setup: Setup) -> dict[str, Figures]:
    points, results = fashion(setup, 700_000), {}
    for n in 70_000, 700_000:
        np.save(path := setup.scratch / "points.npy", points[:n])
        results[f"fastvec, {n:,} points"] = measure(
            embed, "fastvec", path, "euclidean", setup.threads
        )
    return results


CASES: dict[str, Case] = {
    "2,000 images": partial(compare, n=2000, peers=[BARNES_HUT, FFT, SKLEARN]),
    "10,000 images": partial(compare, n=10_000, peers=[BARNES_HUT, FFT, SKLEARN]),
    "70,000 images": partial(compare, n=70_000, peers=[FFT]),
    "30,000 words": partial(compare, n=30_000, peers=[FFT], source=words, metric="cosine"),
    "scaling": scaling,
}
