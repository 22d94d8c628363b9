"""The coordinates of points along their first principal axes, roughly, from which a map starts."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fastvec.core.memory import ceil_div, row_blocks
from fastvec.core.threads import run_threads
from fastvec.linalg.components import component_signs
from fastvec.linalg.sparse import DenseOrCsr
from fastvec.linalg.svd import OVERSAMPLING, RANK_TOLERANCE, principal_scores

N_POWER_ITERATIONS = 2
MAX_EXACT_DIM = 128  # Up to here, the whole scatter matrix costs less than the power method.
MAX_JOBS = 64  # Their number must not depend on the threads, since it sets the order of sums.
MIN_JOB_VALUES = 1 << 19


def principal_start(
    points: DenseOrCsr, k: int, n_threads: int, rng: np.random.Generator
) -> NDArray[np.float32]:
    """Return what `principal_scores` does, but on threads if the float32 rows are dense and many.

    The axes then come from the scatter matrix, so that all work on the rows is in jobs.
    """
    n_points, dim = points.shape
    if not isinstance(points, np.ndarray) or not k <= dim <= n_points:
        return principal_scores(points, k, rng)
    blocks = row_blocks(n_points, dim, max(MIN_JOB_VALUES, ceil_div(points.size, MAX_JOBS)))

    def sum_over_blocks(term: Callable[[NDArray[np.float32]], np.ndarray]) -> np.ndarray:
        terms = run_threads(lambda rows: term(points[rows]), blocks, n_threads)
        return np.sum(terms, axis=0, dtype=float)

    def project(rows: NDArray[np.float32], axes: NDArray[np.float32]) -> NDArray[np.float32]:
        projected = rows @ axes
        projected -= mean @ axes
        return projected

    mean = (sum_over_blocks(lambda rows: rows.sum(axis=0)) / n_points).astype(np.float32)
    if dim <= MAX_EXACT_DIM:
        basis = np.eye(dim, dtype=np.float32)
        scatter = sum_over_blocks(lambda rows: _gram_matrix(rows - mean))
    else:
        basis = rng.random((dim, min(k + OVERSAMPLING, dim)), np.float32) - np.float32(0.5)
        for _ in range(N_POWER_ITERATIONS):
            # The projections sum to zero, so the first factor needs no centring.
            product = sum_over_blocks(
                partial(lambda axes, rows: rows.T @ project(rows, axes), basis)
            )
            basis = np.linalg.qr(product)[0].astype(np.float32)
        scatter = sum_over_blocks(lambda rows: _gram_matrix(project(rows, basis)))
    squares, rotation = np.linalg.eigh(scatter)
    axes = basis @ rotation[:, ::-1][:, :k]
    is_kept = squares[::-1][:k] > RANK_TOLERANCE**2 * squares[-1]
    axes = (axes * component_signs(axes.T) * is_kept).astype(np.float32)
    return np.concatenate(run_threads(lambda rows: project(points[rows], axes), blocks, n_threads))


def _gram_matrix(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    return rows.T @ rows
