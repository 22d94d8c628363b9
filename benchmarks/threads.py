"""Time and quality on 1, 2, 4 and more threads, up to `--threads`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import fastvec as fv
from benchmarks import counting, trainers, word2vec
from benchmarks.harness import Case, Figures, Setup, measure, timed
from benchmarks.tsne import N_JUDGED, nearest

N_CLUSTERS, N_FACTORS = 30, 10
N_CHECKED = 100  # queries whose answers are compared with a float64 ranking


def clusters(n: int, dim: int) -> np.ndarray:
    """Return points that lie in clusters near a subspace, so that there is structure to find."""
    rng = np.random.default_rng(0)
    normal = partial(rng.standard_normal, dtype=np.float32)
    centres = 3 * normal((N_CLUSTERS, N_FACTORS))
    factors = centres[rng.integers(N_CLUSTERS, size=n)] + normal((n, N_FACTORS))
    return factors @ normal((N_FACTORS, dim)) + normal((n, dim))


def share_found(found: np.ndarray, wanted: np.ndarray) -> float:
    return float((found[:, :, None] == wanted[:, None, :]).any(axis=2).mean())


def read(setup: Setup) -> Figures:
    return word2vec.read_fastvec(word2vec.wiki(setup), setup.threads)


def train_word2vec(setup: Setup, **options: Any) -> Figures:
    return word2vec.train(word2vec.fit_fastvec, word2vec.wiki(setup), setup, options)


def train_other(setup: Setup, name: str, **options: Any) -> Figures:
    return trainers.train(name, word2vec.wiki(setup), setup, "en", **options)


def search(setup: Setup, n: int, n_queries: int) -> Figures:
    matrix = clusters(n, 100)
    vectors, queries = fv.Vectors([f"w{i}" for i in range(n)], matrix), matrix[:n_queries]
    vectors.search(queries[:1])  # the first call prepares the index
    with timed() as figures:
        rows = vectors.search(queries, 10, n_jobs=setup.threads).rows
    exact = matrix.astype(np.float64)
    wanted = nearest(exact, exact[:N_CHECKED], 10, "cosine")[1]
    return figures | {"agreement": share_found(rows[:N_CHECKED], wanted)}


def tsne(setup: Setup, n: int) -> Figures:
    points, model = clusters(n, 50), fv.TSNE(n_jobs=setup.threads, random_state=0, progress=False)
    with timed() as figures:
        embedding = model.fit_transform(points)
    near = (nearest(x, x[:N_JUDGED], 11, "euclidean")[1][:, 1:] for x in (embedding, points))
    return figures | {"recall": share_found(*near)}


def pca(setup: Setup, n: int) -> Figures:
    points, model = clusters(n, 784), fv.PCA(50, n_jobs=setup.threads)
    with timed() as figures:
        reduced = model.fit_transform(points)
    kept, whole = (x.var(axis=0, dtype=np.float64).sum() for x in (reduced, points))
    return figures | {"variance kept": float(kept / whole)}


def scaling(function: Callable[..., Figures], setup: Setup, **options: Any) -> dict[str, Figures]:
    counts = sorted({2**power for power in range(setup.threads.bit_length())} | {setup.threads})
    return {
        f"{n} thread{'s' * (n > 1)}": measure(
            partial(function, **options), replace(setup, threads=n), repeats=setup.repeats
        )
        for n in counts
    }


CASES: dict[str, Case] = {
    "reading": partial(scaling, read),
    "skip-gram, racing": partial(scaling, train_word2vec),
    "skip-gram, seeded": partial(scaling, train_word2vec, random_state=0),
    "minibatch CBOW": partial(scaling, train_other, name="Word2Vec"),
    "CBOW": partial(scaling, train_word2vec, architecture="cbow"),
    "subword skip-gram": partial(scaling, train_word2vec, subwords=(3, 6)),
    "GloVe": partial(scaling, train_other, name="GloVe", **counting.CLASSIC),
    "eigenwords": partial(scaling, train_other, name="eigenwords"),
    "20,000 queries, 400,000 × 100": partial(scaling, search, n=400_000, n_queries=20_000),
    "t-SNE, 70,000 × 50": partial(scaling, tsne, n=70_000),
    "PCA, 200,000 × 784": partial(scaling, pca, n=200_000),
}
