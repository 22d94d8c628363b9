"""Where an NMF starts."""

from dataclasses import replace

import numpy as np

from fastvec.reduce.nmf_data import Dense, Factor, Sparse
from fastvec.reduce.nmf_solver import Problem

INITS = [None, "random", "nndsvd", "nndsvda", "nndsvdar", "custom"]
LEAST = 1e-3  # of a factor's mean: multiplicative updates would never move a row of zeros
SAMPLE_SHARE = 8  # a sample has one row in this many
FEWEST_ROWS = 2000  # in a sample
FEWEST_ROWS_EACH = 100  # component


def start(
    problem: Problem, init: str | None, k: int, max_iter: int, tol: float, rng: np.random.Generator
) -> tuple[Factor, Factor]:
    """Return W, and H transposed."""
    data = problem.data
    if init is None and (sample := _sample(problem, k, rng)):
        w, h = start(sample, None, k, max_iter, tol, rng)
        sample.descend(w, h, max_iter, tol, lambda _: None)
        h = Factor.of(h.solved + LEAST * h.solved.mean(), data.dtype)
        return problem.place(h.solved, rough=True), h
    if init == "random" or k > min(data.shape):
        size = np.sqrt(_mean(data) / k)
        factors = [size * abs(rng.standard_normal((n, k))) for n in data.shape]
    else:
        factors = _singular_parts(data, k, rng)
    if init is None:  # Zeros are slow to leave, and components past the rank have nothing else.
        for part in factors:
            sizes = part.mean(axis=1, keepdims=True) / 5 + LEAST * part.mean()
            part += sizes * rng.random(part.shape, np.float32)
    elif init in ("nndsvda", "nndsvdar"):
        mean = _mean(data)
        for part in factors:
            share = 1 if init == "nndsvda" else abs(rng.standard_normal(part.shape)) / 100
            np.copyto(part, mean * share, where=part == 0)
    return Factor.of(factors[0], data.dtype), Factor.of(factors[1], data.dtype)


def _singular_parts(data: Dense | Sparse, k: int, rng: np.random.Generator) -> list[np.ndarray]:
    """NNDSVD (Boutsidis and Gallopoulos 2008): the larger one-signed part of each singular pair."""
    left, values, right = data.singular(k, rng)
    ups, downs = (
        np.array([np.linalg.norm((sign * side).clip(0), axis=0) for side in (left, right)])
        for sign in (1, -1)
    )
    rising = ups.prod(axis=0) >= downs.prod(axis=0)
    lengths = np.where(rising, ups, downs)
    sizes = np.where(rising, 1, -1) * np.sqrt(values * lengths.prod(axis=0))
    scales = (sizes / (lengths + (lengths == 0))).astype(np.float32)
    return [(side * scale).clip(0) for side, scale in zip((left, right), scales, strict=True)]


def _sample(problem: Problem, k: int, rng: np.random.Generator) -> Problem | None:
    """Return some rows of a tall dense matrix with about the same best H, if it has enough.

    A row's loss grows in step with its sum in `row_sums`. So rows are drawn in proportion to that
    and scaled to one size, and a few large ones are never missed. Penalties do not grow that way.
    """
    data, edges = problem.data, problem.row_sums.cumsum()
    n = data.shape[0] // SAMPLE_SHARE
    enough = n >= max(FEWEST_ROWS, FEWEST_ROWS_EACH * k) and edges[-1] > 0
    if not (enough and isinstance(data, Dense)) or any(problem.w_penalty + problem.h_penalty):
        return None
    rows = np.searchsorted(edges / edges[-1], (np.arange(n) + 1 - rng.random(n)) / n)
    size, matrix = edges[-1] / len(edges), data.matrix[rows]
    scales = (size / problem.row_sums[rows]) ** (1 if problem.divergence else 0.5)
    matrix *= scales.astype(data.dtype)[:, None]
    return replace(problem, data=Dense(matrix, data.n_threads), row_sums=np.full(n, size))


def _mean(data: Dense | Sparse) -> float:
    return data.totals(1).row_sums.sum() / data.shape[0] / data.shape[1]
