"""The factors that an NMF starts from, and the restarts of a fit that is stuck."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.linalg

from fastvec.core.logging import log_info
from fastvec.linalg.eigen import lanczos, top_eigenpairs
from fastvec.linalg.operators import GramOperator, as_tall
from fastvec.reduce.nmf.beta_divergence import BetaSolver
from fastvec.reduce.nmf.data import DenseData, MomentumFactor, NmfData
from fastvec.reduce.nmf.solver import CLOSE_FIT, Factorization, NmfSolver, OnIteration

INITS = [None, "random", "nndsvd", "nndsvda", "nndsvdar", "custom"]

SVD_TOLERANCE = 1e-3  # A rougher SVD leads to other components, and on average to a higher loss.
# LAPACK is faster than Lanczos for a matrix whose two sides are within these lengths.
MAX_DIRECT_SHORT_SIDE = 100
MAX_DIRECT_LONG_SIDE = 20_000
# The SVD in float64 has the settings of scikit-learn's.
POWER_ITERATIONS = 7
OVERSAMPLING = 10
# Singular values below these shares of the largest have lost their digits in each precision.
MIN_SINGULAR_SHARE_FLOAT32 = 3e-3
MIN_SINGULAR_SHARE_FLOAT64 = 1e-14

# These shares of the weakest component's mean are added to the default start. The first goes by the
# size of each row. The second is for all, since multiplicative updates would never move a zero.
ROW_FILL = 0.1
UNIFORM_FILL = 1e-3
CONCAVE_ROW_FILL = 1.0  # for a beta below 1, whose loss traps values that start near zero

# A fit is restarted if its loss is this many times the SVD's, and one direction holds this share.
POOR_FIT_RATIO = 1.1
MISSED_PATTERN_SHARE = 0.25
RESIDUAL_POWER_ITERATIONS = 4  # The power method finds that direction.
N_RESTARTS = 5
RESTART_NOISE = 20  # times the weakest component's mean

ROUGH_TOL = 1e-3  # the `tol` of a fit that is only the start for another loss
TRIAL_ITERATIONS = 10  # Two starts are compared after this many.
OUTLIER_SHARE = 0.5  # A row with more of the data's total counts as an outlier.

ROWS_PER_SAMPLED_ROW = 8
MIN_SAMPLED_ROWS = 2000
MIN_SAMPLED_ROWS_PER_COMPONENT = 100


class SingularTriplets(NamedTuple):
    left: np.ndarray
    values: np.ndarray
    right: np.ndarray  # has a column for each value, as `left` has


def initial_factors(data: NmfData, init: str, k: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return W, and H transposed, by one of scikit-learn's methods."""
    if init == "random":
        size = np.sqrt(_mean_value(data) / k)
        return [size * abs(rng.standard_normal((n, k))) for n in data.shape]
    factors = _nndsvd(_truncated_svd(data, k))
    if init in ("nndsvda", "nndsvdar"):
        mean = _mean_value(data)
        for factor in factors:
            share = 1 if init == "nndsvda" else abs(rng.standard_normal(factor.shape)) / 100
            np.copyto(factor, mean * share, where=factor == 0)
    return factors


def fit_from_default_start(
    solver: NmfSolver, k: int, max_iter: int, tol: float, on_iteration: OnIteration | None = None
) -> Factorization:
    """Fit from a fit to a sample of the rows if there are many, and otherwise from NNDSVD.

    Nothing here depends on the seed, because any change in the start can lead to other components.
    """
    data = solver.data
    rng = np.random.default_rng(0)
    if isinstance(solver, BetaSolver):
        if starts := _start_from_sample(solver, k, max_iter, tol, rng):
            return solver.fit_from(starts, max_iter, tol, on_iteration)
        return _fit_from_quicker_loss(solver, k, max_iter, tol, on_iteration)
    if sample_solver := _solver_for_sample(solver, k, rng):
        log_info("NMF: starting from a fit to %d of the rows", sample_solver.data.shape[0])
        sample_h = fit_from_default_start(sample_solver, k, max_iter, tol).h.current
        h = MomentumFactor.from_array(sample_h + UNIFORM_FILL * _weakest_mean(sample_h), data.dtype)
        return solver.fit(solver.solve_w(h.current, rough=True), h, max_iter, tol, on_iteration)
    svd = _truncated_svd(data, min(k, *data.shape))
    starts = [_fill_zeros(factor, k, rng) for factor in _nndsvd(svd)]
    best = solver.fit_from(starts, max_iter, tol, on_iteration)
    if not _has_missed_a_pattern(solver, best, svd.values, tol):
        return best
    log_info("NMF: the fit has missed a strong pattern; trying %d more starts", N_RESTARTS)
    for _ in range(N_RESTARTS):
        other = solver.fit_from([_add_noise(start, rng) for start in starts], max_iter, tol)
        if other.converged and other.loss < (1 - 10 * tol) * best.loss:
            best = other
    return best


def _start_from_sample(
    solver: BetaSolver, k: int, max_iter: int, tol: float, rng: np.random.Generator
) -> list[np.ndarray] | None:
    """Return a W and an H transposed from a fit to some of the rows, or None where that is unsafe.

    Below a beta of 1, the sample's scales would span too wide a range. And a close fit, as beside a
    column of Unix times, does not recover from the rough W that the other rows would get.
    """
    if solver.beta < 1 or not (sample_solver := _solver_for_sample(solver, k, rng)):
        return None
    sample_fit = fit_from_default_start(sample_solver, k, max_iter, tol)
    if sample_fit.loss < CLOSE_FIT * sample_solver.total:
        return None
    log_info("NMF: starting from a fit to %d of the rows", sample_solver.data.shape[0])
    h = sample_fit.h.current + UNIFORM_FILL * _weakest_mean(sample_fit.h.current)
    w = solver.quick_solver(min_beta_for_frobenius=1.5).solve_w(h, rough=True)
    return [_fill_zeros(w.current, k, rng), h]


def _fit_from_quicker_loss(
    solver: BetaSolver, k: int, max_iter: int, tol: float, on_iteration: OnIteration | None
) -> Factorization:
    """Fit from a rough fit with the KL or Frobenius loss, which saves time and finds lower minima.

    Where that start is known to lead to a poor minimum, a second one is tried.
    """
    rng = np.random.default_rng(0)
    # A Frobenius fit overlooks the quiet parts of the data, which matter unless beta is near 2.
    quick_solver = solver.quick_solver(min_beta_for_frobenius=1.75)
    starts = _start_from_rough_fit(solver, quick_solver, k, max_iter, rng)
    if quick_solver.beta < solver.beta < 2 and max_iter > TRIAL_ITERATIONS:
        # The KL loss spends components on one-hot columns, where this loss may share them better.
        frobenius_solver = solver.quick_solver(min_beta_for_frobenius=1)
        other_starts = _start_from_rough_fit(solver, frobenius_solver, k, max_iter, rng)
        return _fit_from_better_start(solver, starts, other_starts, max_iter, tol, on_iteration)
    best = solver.fit_from(starts, max_iter, tol, on_iteration)
    has_outlier = quick_solver.row_totals.max() > OUTLIER_SHARE * quick_solver.total
    if solver.beta > 1 or not has_outlier or k > min(solver.data.shape):
        return best
    # The KL loss gives a huge value a component, which a beta below 1 may have a better use for.
    log_info("NMF: one row holds most of the data's total; trying a second start")
    other = solver.fit_from(initial_factors(solver.data, "nndsvda", k, rng), max_iter, tol)
    return other if other.loss < best.loss else best


def _fit_from_better_start(
    solver: NmfSolver,
    first: list[np.ndarray],
    second: list[np.ndarray],
    max_iter: int,
    tol: float,
    on_iteration: OnIteration | None,
) -> Factorization:
    """Fit from whichever of two starts leads after a few iterations.

    An early lead says little about a close fit. There the second must beat the first one's result.
    """
    second_loss = solver.fit_from(second, TRIAL_ITERATIONS, tol).loss
    if second_loss < CLOSE_FIT * solver.total:
        best = solver.fit_from(first, max_iter, tol, on_iteration)
        return solver.fit_from(second, max_iter, tol) if second_loss < best.loss else best
    first_loss = solver.fit_from(first, TRIAL_ITERATIONS, tol).loss
    leader = second if second_loss < first_loss else first
    return solver.fit_from(leader, max_iter, tol, on_iteration)


def _start_from_rough_fit(
    solver: BetaSolver, quick_solver: NmfSolver, k: int, max_iter: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return a W and an H transposed for `solver`, from a rough fit by `quick_solver`."""
    log_info("NMF: starting from a rough fit with beta %g", quick_solver.beta)
    rough = fit_from_default_start(quick_solver, k, max_iter, ROUGH_TOL)
    row_fill = CONCAVE_ROW_FILL if solver.beta < 1 else ROW_FILL
    return [_fill_zeros(factor.current, k, rng, row_fill) for factor in (rough.w, rough.h)]


def _has_missed_a_pattern(
    solver: NmfSolver, result: Factorization, singular_values: np.ndarray, tol: float
) -> bool:
    """Return whether a least-squares fit has left out a strong pattern that the SVD has room for.

    The pattern is the residual's first singular pair. One-hot columns often lead to such a minimum.
    """
    if solver.beta != 2 or solver.has_penalty or not result.converged:
        return False
    if solver.is_lost_in_rounding(result.loss):
        solver = solver.in_float64
    svd_loss = (solver.total - singular_values @ singular_values) / 2
    if result.loss <= POOR_FIT_RATIO * svd_loss or result.loss <= tol * solver.variation:
        return False
    data = solver.data
    w = result.w.current.astype(data.dtype, copy=False)
    h = result.h.current.astype(data.dtype, copy=False)
    right = np.random.default_rng(0).standard_normal((len(h), 1)).astype(data.dtype)
    for _ in range(RESIDUAL_POWER_ITERATIONS):
        left = data.matmat(right) - w @ (h.T @ right)
        left /= scipy.linalg.norm(left.ravel()) or 1
        right = data.rmatmat(left) - h @ (w.T @ left)
    return scipy.linalg.norm(right.ravel()) ** 2 / 2 > MISSED_PATTERN_SHARE * result.loss


def _add_noise(factor: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a copy of a starting factor, with enough noise to lead to another local minimum."""
    return factor + RESTART_NOISE * _weakest_mean(factor) * rng.random(factor.shape)


def _fill_zeros(
    factor: np.ndarray, k: int, rng: np.random.Generator, row_fill: float = ROW_FILL
) -> np.ndarray:
    """Return a factor with `k` components and no zeros, which the solvers are slow to leave.

    What is added is small beside the weakest component, since an outlier can make another a
    million times as strong. Components past the data's rank get random values, to set them apart.
    """
    factor = np.pad(factor, [(0, 0), (0, k - factor.shape[1])])
    means = factor.mean(axis=0)
    is_empty = means == 0
    row_sizes = factor @ (1 / np.where(is_empty, np.inf, means)) / max(1, (~is_empty).sum())
    fill = (_weakest_mean(factor) * (row_fill * row_sizes + UNIFORM_FILL))[:, None]
    factor += fill
    factor[:, is_empty] += 2 * fill * rng.random((len(factor), is_empty.sum()))
    return factor


def _weakest_mean(factor: np.ndarray) -> float:
    """Return the lowest mean of a factor's components that are not all zeros, or 0."""
    means = factor.mean(axis=0)
    return float(means[means > 0].min()) if means.any() else 0.0


def _truncated_svd(data: NmfData, k: int) -> SingularTriplets:
    """Return the leading singular triplets, from the eigenvectors of the smaller Gram matrix."""
    tall = as_tall(data)
    gram = GramOperator(tall)
    n_short = min(data.shape)
    if n_short <= MAX_DIRECT_SHORT_SIDE and max(data.shape) <= MAX_DIRECT_LONG_SIDE:
        eigenvalues, short = top_eigenpairs(gram.matmat(np.eye(n_short, dtype=np.float32)), k)
    else:
        eigenvalues, short = lanczos(gram, k, np.float32, data.n_threads, SVD_TOLERANCE)
    if not eigenvalues[-1] > MIN_SINGULAR_SHARE_FLOAT32**2 * eigenvalues[0]:
        return _truncated_svd_in_float64(data, k)
    values = np.sqrt(eigenvalues)
    long = tall.matmat(np.ascontiguousarray(short / values, np.float32))
    if data.shape[0] >= data.shape[1]:
        return SingularTriplets(long, values, short)
    return SingularTriplets(short, values, long)


def _truncated_svd_in_float64(data: NmfData, k: int) -> SingularTriplets:
    """Return the leading singular triplets by subspace iteration.

    That forms no Gram matrix, and so keeps singular values that are far below the largest.
    """
    data = data.as_float64()
    n_vectors = min(k + OVERSAMPLING, *data.shape)
    right = np.random.default_rng(0).standard_normal((data.shape[1], n_vectors))
    for _ in range(POWER_ITERATIONS + 1):
        left = scipy.linalg.qr(data.matmat(np.ascontiguousarray(right)), mode="economic")[0]
        product = data.rmatmat(np.ascontiguousarray(left))
        right, values, rotation = scipy.linalg.svd(product, full_matrices=False)
    values[values < MIN_SINGULAR_SHARE_FLOAT64 * values[0]] = 0
    return SingularTriplets(left @ rotation[:k].T, values[:k], right[:, :k])


def _nndsvd(svd: SingularTriplets) -> list[np.ndarray]:
    """Return W, and H transposed, by NNDSVD (Boutsidis and Gallopoulos 2008).

    Each pair of singular vectors gives its positive parts or its negative parts, whichever have the
    larger product of lengths. Both are then scaled to one length.
    """
    sides = svd.left, svd.right
    positive_lengths, negative_lengths = (
        np.array([np.linalg.norm((sign * side).clip(0), axis=0) for side in sides])
        for sign in (1, -1)
    )
    use_positive = positive_lengths.prod(axis=0) >= negative_lengths.prod(axis=0)
    lengths = np.where(use_positive, positive_lengths, negative_lengths)
    signed_sizes = np.where(use_positive, 1, -1) * np.sqrt(svd.values * lengths.prod(axis=0))
    scales = (signed_sizes / (lengths + (lengths == 0))).astype(svd.left.dtype)
    return [(side * scale).clip(0) for side, scale in zip(sides, scales, strict=True)]


def _solver_for_sample(solver: NmfSolver, k: int, rng: np.random.Generator) -> NmfSolver | None:
    """Return a solver for some rows of a tall dense matrix that have about the same best H.

    A row's loss grows in step with its entry in `row_totals`. Half of the sample is drawn in
    proportion to that, so that large rows are never missed, and half evenly, so that they never
    crowd out the others. Each row is scaled to stand for those left out. Return None if there are
    too few rows, or penalties, which do not scale in that way.
    """
    data = solver.data
    n_rows = data.shape[0]
    n_sampled = n_rows // ROWS_PER_SAMPLED_ROW
    has_enough = n_sampled >= max(MIN_SAMPLED_ROWS, MIN_SAMPLED_ROWS_PER_COMPONENT * k)
    is_scalable = solver.total > 0 and not solver.has_penalty
    if not (has_enough and is_scalable and isinstance(data, DenseData)):
        return None
    probabilities = np.minimum(n_sampled * (solver.row_totals / solver.total + 1 / n_rows) / 2, 1)
    # This is systematic sampling: points a unit apart hit each row with its probability. The
    # shuffle hides any period in the data.
    order = rng.permutation(n_rows)
    edges = probabilities[order].cumsum()
    rows = np.sort(order[np.searchsorted(edges, np.arange(int(edges[-1])) + 0.5)])
    weights = 1 / (ROWS_PER_SAMPLED_ROW * probabilities[rows])
    matrix = data.take_rows(rows)
    matrix *= (weights ** (1 / solver.beta)).astype(data.dtype)[:, None]
    sample = DenseData(matrix, data.n_threads)
    return replace(solver, data=sample, row_totals=solver.row_totals[rows] * weights)


def _mean_value(data: NmfData) -> float:
    return data.statistics(1).row_totals.sum() / data.shape[0] / data.shape[1]
