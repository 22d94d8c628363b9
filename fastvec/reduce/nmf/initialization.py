"""Where an NMF starts, and when it starts again."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.linalg

from fastvec.linalg.eigen import lanczos, top_eigenpairs
from fastvec.linalg.operators import GramOperator, as_tall
from fastvec.reduce.nmf.data import Dense, Factor, Sparse
from fastvec.reduce.nmf.solver import Descent, Problem

INITS = [None, "random", "nndsvd", "nndsvda", "nndsvdar", "custom"]
SVD_TOLERANCE = 1e-3  # a rougher SVD leads to other components, and on average to a higher loss
MAX_DIRECT_SIDE, MAX_DIRECT_LENGTH = 100, 20_000  # of a matrix for which LAPACK beats Lanczos
POWER_STEPS, OVERSAMPLING = 7, 10  # of the SVD in float64, as in scikit-learn
FILL = 0.1  # share of the weakest component's mean that is added to the default start
LEAST = 1e-3  # of a component's mean: multiplicative updates would never move a zero
# Singular values below these shares of the largest have lost their digits in each precision.
LEAST_VALUE_FLOAT32, LEAST_VALUE_FLOAT64 = 3e-3, 1e-14
# A fit is tried again if its loss is this many times the SVD's, and one direction holds this share.
POOR_FIT, LEFT_OVER = 1.1, 0.25
N_RESTARTS = 5
RESTART_NOISE = 20  # times the weakest component's mean
RESIDUAL_STEPS = 4  # of the power method
SAMPLE_SHARE = 8  # a sample has one row in this many
FEWEST_ROWS = 2000  # in a sample
FEWEST_ROWS_EACH = 100  # component

Triplets = tuple[np.ndarray, np.ndarray, np.ndarray]  # left vectors, values, right vectors


def start(problem: Problem, init: str, k: int, rng: np.random.Generator) -> tuple[Factor, Factor]:
    """Return W, and H transposed, by one of scikit-learn's methods."""
    data = problem.data
    if init == "random":
        size = np.sqrt(_mean(data) / k)
        factors = [size * abs(rng.standard_normal((n, k))) for n in data.shape]
    else:
        factors = _singular_parts(*_svd(data, k))
    if init in ("nndsvda", "nndsvdar"):
        mean = _mean(data)
        for part in factors:
            share = 1 if init == "nndsvda" else abs(rng.standard_normal(part.shape)) / 100
            np.copyto(part, mean * share, where=part == 0)
    return Factor.of(factors[0], data.dtype), Factor.of(factors[1], data.dtype)


def descend_from_default(
    problem: Problem, k: int, max_iter: int, tol: float, advance: Callable[[int], object]
) -> Descent:
    """Fit from a sample of the rows if there are many, and otherwise from NNDSVD.

    Nothing here depends on the seed, because any change in the start can lead to other components.
    """
    data, rng = problem.data, np.random.default_rng(0)
    if sample := _sample(problem, k, rng):
        found = descend_from_default(sample, k, max_iter, tol, lambda _: None).h.solved
        h = Factor.of(found + LEAST * _weakest_mean(found), data.dtype)
        return problem.descend(problem.place(h.solved, rough=True), h, max_iter, tol, advance)
    left, values, right = _svd(data, min(k, *data.shape))
    parts = [_filled(part, k, rng) for part in _singular_parts(left, values, right)]
    w, h = (Factor.of(part, data.dtype) for part in parts)
    best = problem.descend(w, h, max_iter, tol, advance)
    if not _may_be_stuck(problem, best, values, tol):
        return best
    for _ in range(N_RESTARTS):
        w, h = (
            Factor.of(
                part + RESTART_NOISE * _weakest_mean(part) * rng.random(part.shape), data.dtype
            )
            for part in parts
        )
        other = problem.descend(w, h, max_iter, tol, lambda _: None)
        if other.converged and other.loss < (1 - 10 * tol) * best.loss:
            best = other
    return best


def _may_be_stuck(
    problem: Problem, found: Descent, singular_values: np.ndarray, tol: float
) -> bool:
    """Say whether a least-squares fit has left out a strong pattern that the SVD has room for.

    One-hot columns often lead to such a local minimum.
    """
    if problem.divergence or any(problem.w_penalty + problem.h_penalty) or not found.converged:
        return False
    if problem.is_drowned(found.loss):
        problem = problem.in_float64
    svd_loss = (problem.total - singular_values @ singular_values) / 2
    if found.loss <= POOR_FIT * svd_loss or found.loss <= tol * problem.variation:
        return False
    data = problem.data
    w, h = (part.solved.astype(data.dtype, copy=False) for part in (found.w, found.h))
    right = np.random.default_rng(0).standard_normal((len(h), 1)).astype(data.dtype)
    for _ in range(RESIDUAL_STEPS):
        left = data.matmat(right) - w @ (h.T @ right)
        left /= scipy.linalg.norm(left.ravel()) or 1
        right = data.rmatmat(left) - h @ (w.T @ left)
    return scipy.linalg.norm(right.ravel()) ** 2 / 2 > LEFT_OVER * found.loss


def _filled(part: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Return `k` components without zeros, which are slow to leave.

    What is added is small beside the weakest component, since an outlier can make another a
    million times as strong. Components past the data's rank get random values, to set them apart.
    """
    part = np.pad(part, [(0, 0), (0, k - part.shape[1])])
    means = part.mean(axis=0)
    is_empty = means == 0
    row_sizes = part @ (1 / np.where(is_empty, np.inf, means)) / max(1, (~is_empty).sum())
    fill = (_weakest_mean(part) * (FILL * row_sizes + LEAST))[:, None]
    part += fill
    part[:, is_empty] += 2 * fill * rng.random((len(part), is_empty.sum()))
    return part


def _weakest_mean(part: np.ndarray) -> float:
    means = part.mean(axis=0)
    return float(means[means > 0].min()) if means.any() else 0.0


def _svd(data: Dense | Sparse, k: int) -> Triplets:
    """Return the leading singular triplets, from the eigenvectors of the smaller Gram matrix."""
    is_tall = data.shape[0] >= data.shape[1]
    tall = as_tall(data)
    gram = GramOperator(tall)
    size = min(data.shape)
    if size <= MAX_DIRECT_SIDE and max(data.shape) <= MAX_DIRECT_LENGTH:
        squares, short = top_eigenpairs(gram.matmat(np.eye(size, dtype=np.float32)), k)
    else:
        squares, short = lanczos(gram, k, np.float32, data.n_threads, SVD_TOLERANCE)
    if not squares[-1] > LEAST_VALUE_FLOAT32**2 * squares[0]:
        return _svd_in_float64(data, k)
    values = np.sqrt(squares)
    long = tall.matmat(np.ascontiguousarray(short / values, np.float32))
    return (long, values, short) if is_tall else (short, values, long)


def _svd_in_float64(data: Dense | Sparse, k: int) -> Triplets:
    """Subspace iteration forms no squares, so it keeps values that are far below the largest."""
    data, rng = data.in_float64(), np.random.default_rng(0)
    right = rng.standard_normal((data.shape[1], min(k + OVERSAMPLING, *data.shape)))
    for _ in range(POWER_STEPS + 1):
        left = scipy.linalg.qr(data.matmat(np.ascontiguousarray(right)), mode="economic")[0]
        product = data.rmatmat(np.ascontiguousarray(left))
        right, values, rotation = scipy.linalg.svd(product, full_matrices=False)
    values[values < LEAST_VALUE_FLOAT64 * values[0]] = 0
    return left @ rotation[:k].T, values[:k], right[:, :k]


def _singular_parts(left: np.ndarray, values: np.ndarray, right: np.ndarray) -> list[np.ndarray]:
    """NNDSVD (Boutsidis and Gallopoulos 2008): the larger one-signed part of each singular pair."""
    ups, downs = (
        np.array([np.linalg.norm((sign * side).clip(0), axis=0) for side in (left, right)])
        for sign in (1, -1)
    )
    rising = ups.prod(axis=0) >= downs.prod(axis=0)
    lengths = np.where(rising, ups, downs)
    sizes = np.where(rising, 1, -1) * np.sqrt(values * lengths.prod(axis=0))
    scales = (sizes / (lengths + (lengths == 0))).astype(left.dtype)
    return [(side * scale).clip(0) for side, scale in zip((left, right), scales, strict=True)]


def _sample(problem: Problem, k: int, rng: np.random.Generator) -> Problem | None:
    """Return some rows of a tall dense matrix with about the same best H, if it has enough.

    A row's loss grows in step with its sum in `row_sums`. Half of the sample is drawn in proportion
    to that, so that large rows are never missed, and half evenly, so that they never crowd out the
    others. Each row is scaled to stand for those left out. Penalties do not scale that way.
    """
    data = problem.data
    n = data.shape[0] // SAMPLE_SHARE
    enough = n >= max(FEWEST_ROWS, FEWEST_ROWS_EACH * k) and problem.total > 0
    if not (enough and isinstance(data, Dense)) or any(problem.w_penalty + problem.h_penalty):
        return None
    chances = np.minimum(n * (problem.row_sums / problem.total + 1 / data.shape[0]) / 2, 1)
    order = rng.permutation(len(chances))
    edges = chances[order].cumsum()
    # Points a unit apart hit each row with its chance; a shuffle hides any period in the data.
    rows = np.sort(order[np.searchsorted(edges, np.arange(int(edges[-1])) + 0.5)])
    weights = 1 / (SAMPLE_SHARE * chances[rows])
    matrix = data.take(rows)
    matrix *= (weights if problem.divergence else np.sqrt(weights)).astype(data.dtype)[:, None]
    row_sums = problem.row_sums[rows] * weights
    return replace(problem, data=Dense(matrix, data.n_threads), row_sums=row_sums)


def _mean(data: Dense | Sparse) -> float:
    return data.totals(1).row_sums.sum() / data.shape[0] / data.shape[1]
