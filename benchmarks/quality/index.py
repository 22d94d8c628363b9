"""The recall that an `Index` delivers on odd data, beside the recall that it was asked for."""

import numpy as np

import fastvec as fv
from benchmarks.quality import matrices
from benchmarks.quality.comparison import Case, Scores
from benchmarks.quality.compression import DISTORTIONS
from benchmarks.quality.setup import Setup

N_ROWS, N_QUERIES = 60_000, 1000
RECALL = 0.95
SEARCHES = {"k=1": (1, 1.0), "k=10": (10, 1.0), "k=100": (100, 1.0), "a fifth kept": (10, 0.2)}


def recall_case(dim: int, distort: matrices.Distortion, metric: str) -> Case:
    def ours(seed: int, n_threads: int) -> Scores:
        rng = np.random.default_rng(seed)
        matrix = matrices.clusters(seed, N_ROWS + N_QUERIES, dim, n_clusters=300, separation=8)[0]
        queries, rows = np.split(rng.permutation(distort(matrix, rng)), [N_QUERIES])
        index, exact = (fv.Index(dim, metric=metric, recall=recall) for recall in (RECALL, 1))
        for each in (index, exact):
            each.add(range(N_ROWS), rows, n_jobs=n_threads)
        scores = {}
        for name, (k, share) in SEARCHES.items():
            mask = rng.random(N_ROWS) < share
            true = exact.search(queries, k, among=mask).rows
            # Single queries are the last to turn to an exact scan.
            found = np.concatenate([index.search(query, k, among=mask).rows for query in queries])
            scores[name] = float((true[:, :, None] == found[:, None]).sum() / true.size)
        return scores

    return Case(ours, lambda seed: dict.fromkeys(SEARCHES, RECALL))


def cases(setup: Setup) -> dict[str, Case]:
    data = {name: (64, distort) for name, distort in DISTORTIONS.items()}
    data |= {f"{dim} columns": (dim, matrices.unchanged) for dim in (20, 400)}
    return {
        f"{metric}, {name}": recall_case(dim, distort, metric)
        for metric in ("cosine", "dot", "euclidean")
        for name, (dim, distort) in data.items()
        if metric == "cosine" or "scale" not in name  # Their products leave float32's range.
    }
