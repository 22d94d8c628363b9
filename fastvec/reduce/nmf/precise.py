"""The parts of an NMF that keep their digits when the loss is tiny beside the data.

One outlier, one large column or a large mean is enough for that: a single component then fits
nearly all of the data's total, and all else lies in the last digits. Everything here is in float64.
"""

import numpy as np
import scipy.optimize
import scipy.sparse

from fastvec._native.nmf import exact_nnls
from fastvec.core.memory import row_blocks
from fastvec.core.threads import run_threads
from fastvec.linalg.sparse import balanced_ranges
from fastvec.reduce.nmf.data import Dense, Sparse

N_SAMPLED_PAIRS = 128
JOB_ENTRIES = 1 << 18
MAX_CONDITION = 1e10  # of a Gram matrix with a unit diagonal, for the kernel that factorises it
MAX_PIVOTS = 100  # for each component
LEAST_FIT = 1e-12  # share of a value that stands in for a fit of zero, as in the kernels


def typical_variation(data: Dense | Sparse, divergence: bool) -> float:
    """Estimate the loss of fitting each row by another, as if all differences were small ones.

    Unlike the data's total, it does not grow with outliers, means or a few large columns.
    """
    rows = np.unique(np.linspace(0, data.shape[0] - 1, N_SAMPLED_PAIRS + 1, dtype=int))
    sample = scipy.sparse.csr_array(data.take(rows), dtype=np.float64)
    differences = sample[1:] - sample[:-1]
    if not differences.nnz:
        return 0.0
    terms = differences * differences
    if divergence:
        sums = sample[1:] + sample[:-1]
        sums.data = 1 / sums.data
        terms = terms * sums
    n_terms = terms.nnz * data.shape[0] / differences.shape[0]
    return float(n_terms * np.quantile(terms.data, 0.25)) if terms.nnz else 0.0


def residual_loss(data: Dense, w: np.ndarray, h: np.ndarray, divergence: bool) -> float:
    """Sum the loss entry by entry, which takes no difference of totals."""

    def work(rows: slice) -> float:
        return block_loss(data.take(rows), w[rows] @ h.T, divergence)

    return sum(run_threads(work, row_blocks(*data.shape), data.n_threads))


def block_loss(values: np.ndarray, fitted: np.ndarray, divergence: bool) -> float:
    gaps = fitted - values
    if not divergence:
        return float(np.vdot(gaps, gaps)) / 2
    shares = np.divide(gaps, values, out=np.zeros_like(gaps), where=values > 0)
    return float((gaps - values * np.log1p(shares.clip(LEAST_FIT - 1))).sum())


def solve_least_squares(
    data: Dense | Sparse, rows: np.ndarray, w: np.ndarray, h: np.ndarray, l1: float, l2: float
) -> None:
    """Set some rows of W to their exact minimum of the squared error."""
    if not len(rows):
        return
    h = h.astype(np.float64, copy=False)
    gram = h.T @ h + l2 * np.eye(h.shape[1])
    lengths = np.sqrt(gram.diagonal())
    is_used = lengths > 0
    cosines = gram[np.ix_(is_used, is_used)] / np.outer(lengths[is_used], lengths[is_used])
    if not (l1 or l2) and is_used.any() and np.linalg.cond(cosines) > MAX_CONDITION:
        _solve_by_qr(data, rows, w, h)
        return

    def work(part: slice) -> None:
        solved = w[rows[part]].astype(np.float64)
        exact_nnls.least_squares(gram, data.take(rows[part]) @ h - l1, solved)
        w[rows[part]] = solved

    row_cost = h.shape[1] ** 2 + data.shape[1] * isinstance(data, Dense)
    run_threads(work, row_blocks(len(rows), row_cost, 4 * JOB_ENTRIES), data.n_threads)


def _solve_by_qr(data: Dense | Sparse, rows: np.ndarray, w: np.ndarray, h: np.ndarray) -> None:
    """This is slower, but forms no Gram matrix, which would square the condition number."""
    lengths = np.linalg.norm(h, axis=0)
    lengths[lengths == 0] = 1
    basis, triangle = np.linalg.qr(h / lengths)
    max_pivots = MAX_PIVOTS * h.shape[1]
    for part in row_blocks(len(rows), data.shape[1]):
        for row, target in zip(rows[part], data.take(rows[part]) @ basis, strict=True):
            w[row] = scipy.optimize.nnls(triangle, target, maxiter=max_pivots)[0] / lengths


def solve_divergence(
    data: Dense | Sparse, w: np.ndarray, h: np.ndarray, l1: float, l2: float
) -> None:
    """Set each row of W that is still far from it to its minimum of the KL loss."""
    h = h.astype(np.float64, copy=False)
    linear = h.sum(axis=0) + l1
    if isinstance(data, Sparse):
        row_starts, columns, values, _ = data.matrix
    else:
        row_starts = np.arange(len(w) + 1) * data.shape[1]
        columns, values = None, data.matrix.ravel()

    def work(rows: slice) -> None:
        solved = w[rows].astype(np.float64)
        starts = row_starts[rows.start : rows.stop + 1]
        exact_nnls.divergence(starts, columns, values, h, linear, l2, solved)
        w[rows] = solved

    run_threads(work, balanced_ranges(row_starts, JOB_ENTRIES // h.shape[1] + 1), data.n_threads)
