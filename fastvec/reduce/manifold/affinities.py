"""Turns the distances to each point's neighbours into the probabilities that a map must match."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.special

from fastvec._native.manifold import symmetric_graph
from fastvec._native.manifold.affinities import calibrate_perplexity
from fastvec.core.memory import ceil_div, row_blocks
from fastvec.core.threads import run_threads
from fastvec.linalg.sparse import SparseRows
from fastvec.search.knn_graph import KnnGraph

NEIGHBORS_PER_PERPLEXITY = 3  # Farther points would get next to no probability.
JOB_EDGES = 1 << 16  # at least


def count_neighbors(perplexity: float, n_candidates: int) -> int:
    """Return how many of its `n_candidates` other points each point keeps as neighbours."""
    return min(n_candidates, int(NEIGHBORS_PER_PERPLEXITY * perplexity))


def check_enough_neighbors(graph: KnnGraph, perplexity: float, k: int) -> None:
    """Raise if a point has fewer neighbours than the perplexity, as in a user's sparse graph."""
    needed = min(int(perplexity), k)
    distances = graph.squared_distances
    if distances.shape[1] < needed or np.isinf(distances[:, needed - 1]).any():
        lengths = np.isfinite(distances).sum(axis=1)
        raise ValueError(
            f"row {lengths.argmin()} of the graph has {lengths.min()} neighbours, fewer than the "
            f"perplexity of {perplexity:g}; store about three times as many, or lower it"
        )


def conditional_probabilities(
    graph: KnnGraph, perplexity: float, n_sources: int, n_threads: int
) -> SparseRows:
    """Return p(j|i), with a row for each point of `graph` and `n_sources` columns.

    The probabilities overwrite the graph's distances.
    """
    n_points, k = graph.rows.shape
    values = graph.squared_distances
    run_threads(
        lambda rows: calibrate_perplexity(values[rows], perplexity),
        row_blocks(n_points, k),
        n_threads,
    )
    return SparseRows(np.arange(n_points + 1) * k, graph.rows.ravel(), values.ravel(), n_sources)


def symmetrize(
    graph: SparseRows, n_threads: int, mix_ratio: float = 0.5, min_weight: float = 0
) -> SparseRows:
    """Return the fuzzy union of a square graph with its transpose, in weights above `min_weight`.

    The weights `u` and `v` of an edge's two directions give `mix_ratio (u + v - u v)` plus
    `(1 - mix_ratio) u v`. The default is their mean, which is t-SNE's (p(j|i) + p(i|j)) / 2.
    """
    n_points = graph.shape[0]
    # Each job of the transposition reads all columns, so a thread gets only one.
    n_jobs = max(1, min(n_threads, len(graph.values) // JOB_EDGES))
    jobs = row_blocks(n_points, 1, ceil_div(n_points, n_jobs))

    def build(append_rows: Callable[..., None]) -> SparseRows:
        """Call a kernel once to count each row's edges, and again to write them."""
        lengths = np.zeros(n_points, np.int64)
        run_threads(lambda rows: append_rows(rows.start, rows.stop, lengths), jobs, n_threads)
        row_starts = np.concatenate([[0], lengths.cumsum()])
        edges = np.empty(row_starts[-1], np.int32), np.empty(row_starts[-1], np.float32)
        ends = row_starts[:-1].copy()
        run_threads(lambda rows: append_rows(rows.start, rows.stop, ends, *edges), jobs, n_threads)
        return SparseRows(row_starts, *edges, n_points)

    transposed = build(partial(symmetric_graph.transpose, graph))
    return build(partial(symmetric_graph.union, graph, transposed, mix_ratio, min_weight))


def mean_row_entropy(probabilities: SparseRows, n_threads: int) -> float:
    """Return the sum of `-p log p` over a matrix, divided by its number of rows."""
    values = probabilities.values
    sums = run_threads(
        lambda part: scipy.special.entr(values[part]).sum(dtype=float),
        row_blocks(len(values), 1),
        n_threads,
    )
    return sum(sums) / probabilities.shape[0]
