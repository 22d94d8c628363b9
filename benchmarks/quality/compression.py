"""Compressed vectors, beside faiss's scalar and product quantisers with codes of the same size."""

from collections.abc import Callable
from functools import partial

import numpy as np

import fastvec as fv
from benchmarks.quality import matrices
from benchmarks.quality.comparison import Case, Scores
from benchmarks.quality.setup import Setup

N_ROWS, N_QUERIES, K = 4000, 200, 10
RESOLUTION = 0.02

Rows = Callable[[int], np.ndarray]


def topics(dim: int, distort: matrices.Distortion, seed: int) -> np.ndarray:
    rows = matrices.clusters(seed, N_ROWS + N_QUERIES, dim, n_clusters=40, separation=8)[0]
    return distort(rows, np.random.default_rng(seed)).astype(np.float32)


def with_columns(
    factor: float, shift: float, n: int, matrix: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Stretch and move the first `n` columns."""
    return np.column_stack([matrix[:, :n] * factor + shift, matrix[:, n:]])


DISTORTIONS: dict[str, matrices.Distortion] = {
    "plain": matrices.unchanged,
    "tiny scale": matrices.tiny_scale,
    "huge scale": matrices.huge_scale,
    "one wide column": partial(with_columns, 30, 0, 1),
    "three wide columns": partial(with_columns, 10, 0, 3),
    "one offset column": partial(with_columns, 1, 100, 1),
    "a narrow cone": lambda matrix, rng: matrix + 5 * rng.standard_normal(matrix.shape[1]),
    "falling variances": lambda matrix, rng: matrix / np.sqrt(1 + np.arange(matrix.shape[1])),
    "varied lengths": lambda matrix, rng: matrix * rng.lognormal(0, 2, (len(matrix), 1)),
    "heavy tails": lambda matrix, rng: matrix * rng.lognormal(0, 1, matrix.shape),
    "mostly zeros": lambda matrix, rng: (matrix - 1).clip(0),
}


def faiss_decoded(rows: np.ndarray, storage: str) -> np.ndarray:
    """Return the rows as faiss decodes them. For cosines, it is given unit rows."""
    import faiss

    dim = rows.shape[1]
    codes = {"int8": "SQ8", "int4": "SQ4", "pq": f"PQ{dim // 4}np"}[storage]
    index = faiss.index_factory(dim, codes)
    if storage == "pq":
        index.pq.cp.min_points_per_centroid = 1  # This only silences a warning.
    units = fv.Vectors(range(len(rows)), rows).normalize().matrix
    index.train(units)
    return index.sa_decode(index.sa_encode(units))


def recall(rows: np.ndarray, approximate: fv.Vectors) -> Scores:
    """Return the share of the held-out rows' true neighbours that the approximate rows give."""
    queries = rows[N_ROWS:]
    true = fv.Vectors(range(N_ROWS), rows[:N_ROWS]).search(queries, K).rows
    found = approximate.search(queries, K).rows
    return {"recall": float((true[:, :, None] == found[:, None]).sum() / true.size)}


def storage_case(make: Rows, storage: str) -> Case:
    def ours(seed: int, n_threads: int) -> Scores:
        rows = make(seed)
        return recall(rows, fv.Vectors(range(N_ROWS), rows[:N_ROWS]).compress(storage))

    def peer(seed: int) -> Scores:
        rows = make(seed)
        return recall(rows, fv.Vectors(range(N_ROWS), faiss_decoded(rows[:N_ROWS], storage)))

    return Case(ours, peer, RESOLUTION)


def cases(setup: Setup) -> dict[str, Case]:
    data = {name: partial(topics, 64, distort) for name, distort in DISTORTIONS.items()}
    data |= {f"{dim} columns": partial(topics, dim, matrices.unchanged) for dim in (8, 200)}
    return {
        f"{storage}, {name}": storage_case(make, storage)
        for storage in ("int8", "int4", "pq")
        for name, make in data.items()
    }
