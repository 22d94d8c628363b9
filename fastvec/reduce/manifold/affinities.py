"""Turns the distances to each point's neighbours into the probabilities that a map must match."""

import numpy as np
import scipy.special

from fastvec._native.manifold.affinities import calibrate_perplexity
from fastvec.core.memory import row_blocks
from fastvec.core.threads import run_threads
from fastvec.linalg.sparse import SparseRows
from fastvec.search.knn_graph import KnnGraph

NEIGHBORS_PER_PERPLEXITY = 3  # Farther points would get next to no probability.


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


def symmetrize(conditionals: SparseRows) -> SparseRows:
    """Return (p(j|i) + p(i|j)) / 2, whose rows sum to about 1."""
    matrix = conditionals.to_scipy()
    matrix = matrix + matrix.T
    matrix.data /= 2
    return SparseRows.from_scipy(matrix, canonical=False)


def mean_row_entropy(probabilities: SparseRows) -> float:
    """Return the sum of `-p log p` over a matrix, divided by its number of rows."""
    values = probabilities.values
    parts = row_blocks(len(values), 1)
    total = sum(scipy.special.entr(values[part]).sum(dtype=float) for part in parts)
    return total / probabilities.shape[0]
