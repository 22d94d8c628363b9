"""The loss of an NMF summed entry by entry in float64, and the scale to judge a tiny loss by.

The solvers get their loss cheaply, as a difference of totals. That fails when the loss is tiny
beside the data. One outlier, one large column or a large mean is enough: a single component then
fits nearly all of the data's total, and all else lies in the last digits.
"""

import numpy as np
import scipy.sparse

from fastvec.core.memory import row_blocks
from fastvec.core.threads import run_threads
from fastvec.reduce.nmf.data import DenseData, NmfData

N_SAMPLED_PAIRS = 128
MIN_FIT_SHARE = (
    1e-12  # A fitted value counts as at least this share of its data, as in the kernels.
)


def typical_variation(data: NmfData, beta: float) -> float:
    """Estimate the loss of fitting each row by another, as if all differences were small ones.

    It takes the lower quartile of the entries' losses over sampled pairs of rows. So, unlike the
    data's total, it does not grow with outliers, means or a few large columns.
    """
    rows = np.unique(np.linspace(0, data.shape[0] - 1, N_SAMPLED_PAIRS + 1, dtype=int))
    sample = scipy.sparse.csr_array(data.take_rows(rows), dtype=np.float64)
    differences = sample[1:] - sample[:-1]
    if not differences.nnz:
        return 0.0
    terms = differences * differences
    if beta != 2:  # Near its minimum, the loss is a squared error weighted by `x ** (beta - 2)`.
        weights = sample[1:] + sample[:-1]
        weights.data = weights.data ** (beta - 2)
        terms = terms * weights
    n_terms = terms.nnz * data.shape[0] / differences.shape[0]
    return float(n_terms * np.quantile(terms.data, 0.25)) if terms.nnz else 0.0


def dense_entrywise_loss(data: DenseData, w: np.ndarray, h: np.ndarray, beta: float) -> float:
    """Return the loss of `w @ h.T`, summed a block of rows at a time."""

    def loss_of_rows(rows: slice) -> float:
        return beta_divergence(data.take_rows(rows), w[rows] @ h.T, beta)

    return sum(run_threads(loss_of_rows, row_blocks(*data.shape), data.n_threads))


def beta_divergence(values: np.ndarray, fitted: np.ndarray, beta: float) -> float:
    """Return the loss of a dense block, by formulas that keep their digits for a close fit."""
    errors = fitted - values
    if beta == 2:
        return float(np.vdot(errors, errors)) / 2
    relative_errors = np.divide(errors, values, out=np.zeros_like(errors), where=values > 0)
    log_ratios = np.log1p(relative_errors.clip(MIN_FIT_SHARE - 1))  # of fitted to values
    if beta == 1:
        return float((errors - values * log_ratios).sum())
    if beta == 0:
        return float((np.expm1(-log_ratios) + log_ratios).sum())
    shapes = np.expm1(beta * log_ratios) / beta - np.expm1((beta - 1) * log_ratios) / (beta - 1)
    return float(np.vdot(values**beta, shapes) + (fitted[values == 0] ** beta).sum() / beta)
