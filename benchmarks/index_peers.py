"""The libraries that `Index` is compared with, and a sweep of their options.

Each builder returns a function `search(queries, effort, rerank)`, where the effort is the number of
probes or the width of a graph search. Rows and queries are at unit length for the cosine.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

K = 10
Search = Callable[[np.ndarray, int, int], np.ndarray]


def scann(
    rows: np.ndarray, metric: str, threads: int, cells: int, soar: bool, block: int
) -> Search:
    import scann

    is_cosine = metric == "cosine"
    searcher = (
        scann.scann_ops_pybind.builder(rows, K, "dot_product" if is_cosine else "squared_l2")
        .tree(
            cells,
            num_leaves_to_search=1,
            training_sample_size=min(len(rows), 100 * cells),
            spherical=is_cosine,
            quantize_centroids=True,
            soar_lambda=1.5 if soar else None,
        )
        .score_ah(block, anisotropic_quantization_threshold=0.2 if is_cosine else np.nan)
        .reorder(K)
        .set_n_training_threads(threads)
        .build()
    )
    searcher.set_num_threads(threads)

    def search(queries: np.ndarray, effort: int, rerank: int) -> np.ndarray:
        if len(queries) == 1:
            return searcher.search(queries[0], K, rerank, effort)[0]
        return searcher.search_batched_parallel(queries, K, rerank, effort)[0]

    return search


def faiss(rows: np.ndarray, metric: str, threads: int, factory: str) -> Search:
    import faiss

    faiss.omp_set_num_threads(threads)
    kind = faiss.METRIC_INNER_PRODUCT if metric == "cosine" else faiss.METRIC_L2
    index = faiss.index_factory(rows.shape[1], factory, kind)
    cells = faiss.extract_index_ivf(index)
    index.train(rows[:: max(1, len(rows) // (100 * cells.nlist))])
    index.add(rows)
    settings = []

    def search(queries: np.ndarray, effort: int, rerank: int) -> np.ndarray:
        if settings != [effort, rerank]:  # Setting them takes longer than a short search.
            settings[:] = effort, rerank
            cells.nprobe = effort
            if "RFlat" in factory:
                index.k_factor = rerank / K
        return index.search(queries, K)[1]

    return search


def hnswlib(rows: np.ndarray, metric: str, threads: int, degree: int, width: int) -> Search:
    import hnswlib

    index = hnswlib.Index("ip" if metric == "cosine" else "l2", rows.shape[1])
    index.init_index(len(rows), M=degree, ef_construction=width)
    index.set_num_threads(threads)
    index.add_items(rows)

    def search(queries: np.ndarray, effort: int, rerank: int) -> np.ndarray:
        index.set_ef(effort)
        return index.knn_query(queries, K)[0]

    return search


def rabitqlib(rows: np.ndarray, metric: str, threads: int, kind: str, **options: Any) -> Search:
    import rabitqlib

    def padded(matrix: np.ndarray) -> np.ndarray:  # The library takes 64 columns or more.
        if matrix.shape[1] >= 64:
            return matrix
        wide = np.zeros((len(matrix), 64), np.float32)
        wide[:, : matrix.shape[1]] = matrix
        return wide

    index = getattr(rabitqlib, kind)(max(rows.shape[1], 64), metric="l2", **options)
    index.add(padded(rows), num_threads=threads)

    def search(queries: np.ndarray, effort: int, rerank: int) -> np.ndarray:
        n_threads = min(threads, len(queries))
        return index.search(padded(queries), K, effort, num_threads=n_threads)[0]

    return search


def recall(found: Any, truth: np.ndarray) -> float:
    return float((np.asarray(found)[:, :, None] == truth[:, None]).any(axis=1).mean())


def least_effort(reaches: Callable[[int], bool], first: int, limit: int) -> int | None:
    """Return the least effort up to `limit` that reaches the recall, to within 4%, or None."""
    low, high = 0, first
    while not reaches(high):
        if high >= limit:
            return None
        low, high = high, min(2 * high, limit)
    while high - low > max(1, high // 25):
        middle = (low + high) // 2
        low, high = (low, middle) if reaches(middle) else (middle, high)
    return high


def time_queries(search: Callable[[np.ndarray], Any], queries: np.ndarray) -> dict[str, float]:
    """Return the seconds for each query, in one batch and singly, as the best of three runs."""

    def best(calls: list[np.ndarray]) -> float:
        times = []
        for _ in range(3):
            start = time.perf_counter()
            for call in calls:
                search(call)
            times.append(time.perf_counter() - start)
        return min(times) / sum(map(len, calls))

    return {"batch": best([queries]), "singly": best(list(queries[:500, None]))}
