"""Searching compressed vectors, beside float32 and beside faiss with codes of the same size."""

from collections.abc import Callable
from functools import cache, partial
from itertools import cycle
from typing import Any

import numpy as np

import fastvec as fv
from benchmarks.harness import Case, Figures, Setup, median_time
from fastvec.linalg.norms import l2_normalize

N_ROWS, N_QUERIES, N_SINGLE, K = 200_000, 400, 41, 10
N_FAISS_TRAINING = 20_000

Search = Callable[[np.ndarray], np.ndarray]


def faiss_search(rows: np.ndarray, codes: str, threads: int) -> Search:
    import faiss

    faiss.omp_set_num_threads(threads)
    # Among unit rows, faiss finds more of the nearest by distance than by the product.
    index = faiss.index_factory(rows.shape[1], codes, faiss.METRIC_L2)
    index.train(rows[:N_FAISS_TRAINING])
    index.add(rows)
    return lambda queries: index.search(queries, K)[1]


def fastvec_search(vectors: fv.Vectors, threads: int) -> Search:
    return lambda queries: vectors.search(queries, K, n_jobs=threads).rows


@cache
def contenders(name: str, setup: Setup) -> tuple[np.ndarray, dict[str, Search]]:
    """Return held-out queries, and each program's search among the other rows of a random part."""
    matrix: Any = (setup.data / name).as_posix()
    matrix = np.load(matrix, mmap_mode="r") if name.endswith(".npy") else fv.load(matrix).matrix
    chosen = np.random.default_rng(0).permutation(len(matrix))[: N_QUERIES + N_ROWS]
    queries, rows = np.split(l2_normalize(matrix[chosen]), [N_QUERIES])
    vectors = fv.Vectors(range(len(rows)), rows)
    searches = {"float32": fastvec_search(vectors, setup.threads)}
    peers = {"int8": "SQ8", "int4": "SQ4", "pq": f"PQ{vectors.dim // 4}np"}
    for storage, codes in peers.items():
        searches[storage] = fastvec_search(vectors.compress(storage), setup.threads)
        searches[f"faiss {codes.removesuffix('np')}"] = faiss_search(rows, codes, setup.threads)
    return queries, searches


def one_query(name: str, setup: Setup) -> dict[str, Figures]:
    queries, searches = contenders(name, setup)

    def time(search: Search) -> Figures:
        each = cycle(queries[:, None])
        return median_time(lambda: search(next(each)), N_SINGLE)

    return {program: time(search) for program, search in searches.items()}


def batch(name: str, setup: Setup) -> dict[str, Figures]:
    queries, searches = contenders(name, setup)
    true = searches["float32"](queries)

    def score(search: Search) -> Figures:
        recall = (true[:, :, None] == search(queries)[:, None]).sum() / true.size
        return median_time(lambda: search(queries), setup.repeats) | {"recall": float(recall)}

    return {program: score(search) for program, search in searches.items()}


CASES: dict[str, Case] = {
    f"{title}, {mode}": partial(function, name)
    for title, name in [("news", "news-vectors.bin"), ("passages", "passages.npy")]
    for mode, function in [("one query", one_query), (f"{N_QUERIES} queries", batch)]
}
