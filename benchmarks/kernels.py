"""The main kernels on one core, beside the time that the core's limits allow for their work."""

import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg.blas import sscal

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, in_new_process
from benchmarks.tsne import fashion
from fastvec._native.manifold import tsne_forces
from fastvec._native.threads.team import Team
from fastvec.core.threads import blas_threads
from fastvec.reduce.manifold.affinities import conditional_probabilities, symmetrize
from fastvec.reduce.manifold.euclidean_search import EuclideanSearch
from fastvec.reduce.manifold.optimizer import to_axis_major

DIM, ROW_BYTES = 100, 448  # a row is padded to whole cache lines
ONE_CORE = {"n_jobs": 1, "progress": False}
BYTES_TO_A_FLOAT = 4  # a multiply-add of bytes has four times the lanes
Work = tuple[float, dict[str, float]]  # seconds, and the operations or bytes under each limit


def fastest(call: Callable[[], object], repeats: int = 5) -> float:
    return min(timeit.repeat(call, number=1, repeat=repeats))


def arithmetic() -> float:
    square, other, result = np.ones((3, 2048, 2048), np.float32)
    return 2 * 2048**3 / fastest(partial(np.matmul, square, other, result))


def memory() -> float:
    values = np.ones(1 << 27, np.float32)
    return values.nbytes / fastest(values.view(np.int32).max)


def cache() -> float:
    """Bytes that are read and written back, in an array the size of a block of GloVe's rows."""
    values = np.ones(240_000, np.float32)
    return values.nbytes / fastest(partial(sscal, -1, values), 1000)


LIMITS = {
    "float32 arithmetic": arithmetic,
    "byte arithmetic": lambda: BYTES_TO_A_FLOAT * arithmetic(),
    "memory": memory,
    "second-level cache": cache,
}


def skipgram(setup: Setup) -> Work:
    corpus, model = (
        fv.Corpus(setup.data / "wiki.txt"),
        fv.Word2Vec(DIM, architecture="skipgram", epochs=1, **ONE_CORE),
    )
    seconds = fastest(partial(model.fit, corpus), 1)
    counts = model.vectors_.counts
    rarity = model.subsample * counts.sum() / counts
    n_windows = counts @ np.minimum(1, np.sqrt(rarity) + rarity)
    n_pairs = n_windows * (model.window + 1) * (1 + model.negatives)
    return seconds, {"float32 arithmetic": 6 * DIM * n_pairs}


def glove(setup: Setup) -> Work:
    """The time is what three further epochs add."""
    counts = fv.cooccurrence(setup.data / "wiki.txt", progress=False)
    one, four = (
        fastest(partial(fv.GloVe(DIM, epochs=n, start="random", **ONE_CORE).fit, counts), 1)
        for n in (1, 4)
    )
    n = 3 * counts.matrix.nnz
    return four - one, {"second-level cache": 2 * ROW_BYTES * n, "float32 arithmetic": 10 * DIM * n}


def search(setup: Setup, n_rows: int, n_queries: int) -> Work:
    matrix = np.random.default_rng(0).standard_normal((n_rows, DIM), np.float32)
    seconds = fastest(
        partial(fv.Vectors(range(n_rows), matrix).search, matrix[:n_queries], n_jobs=1)
    )
    if n_queries == 1:
        return seconds, {"memory": n_rows * (DIM + 8)}
    return seconds, {"byte arithmetic": 2 * DIM * n_rows * n_queries}


def repulsion(setup: Setup, n: int = 10_000) -> Work:
    points = to_axis_major(np.random.default_rng(0).normal(0, 20, (n, 2)))
    results = np.zeros_like(points), np.zeros_like(points[:1])
    seconds = fastest(partial(Team().run, tsne_forces.Repulsion(points, n, points, n, *results)))
    return seconds, {"float32 arithmetic": 10 * n * n}


def attraction(setup: Setup, n: int = 70_000) -> Work:
    data = fashion(setup, n)
    neighbors, order, _ = EuclideanSearch.from_data(data, "euclidean").find_training_neighbors(
        data, 90, 1, np.random.default_rng(0)
    )
    graph = symmetrize(conditional_probabilities(neighbors, 30, n, 1), 1)
    points = to_axis_major(data[order, :2])
    forces = np.zeros_like(points)
    task = tsne_forces.Attraction(
        *graph[:3], points, points, forces, student_t=True, with_loss=False
    )
    seconds = fastest(partial(Team().run, task))
    return seconds, {"memory": 8 * len(graph.values), "float32 arithmetic": 12 * len(graph.values)}


def beside_limits(kernel: Any, setup: Setup) -> dict[str, Figures]:
    with blas_threads(1):
        seconds, work = kernel(setup)
        rates = {limit: LIMITS[limit]() for limit in work}
    return {
        limit: {"seconds": seconds, "work": work[limit], "rate": rate}
        for limit, rate in rates.items()
    }


KERNELS = {
    "skip-gram, one epoch": skipgram,
    "GloVe, three epochs": glove,
    "search, 1 query, 2,000,000 rows": partial(search, n_rows=2_000_000, n_queries=1),
    "search, 960 queries, 400,000 rows": partial(search, n_rows=400_000, n_queries=960),
    "t-SNE repulsion, 10,000 points": repulsion,
    "t-SNE attraction, 70,000 points": attraction,
}
CASES: dict[str, Case] = {
    name: partial(in_new_process, beside_limits, kernel) for name, kernel in KERNELS.items()
}
