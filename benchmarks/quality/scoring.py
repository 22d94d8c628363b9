"""Scores of components against an exact reference, in which small directions count as large do."""

import numpy as np
import scipy.linalg
import scipy.sparse as sp


def dense(matrix: np.ndarray | sp.csr_matrix) -> np.ndarray:
    """Return the values that a matrix holds, in float64."""
    return np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix, np.float64)


def closeness(found: np.ndarray | float, exact: np.ndarray | float) -> float:
    """Return the largest relative error of any value, negated, and at worst -1."""
    errors = abs(np.asarray(found, np.float64) / exact - 1)
    return -float(np.minimum(errors.max(), 1))


def agreement(found: np.ndarray, exact: np.ndarray) -> float:
    """Return the smallest canonical correlation between two sets of scores for the same rows.

    It ignores signs, and turns among components of almost equal variance, but not a lost one.
    """
    found, exact = (dense(scores) - dense(scores).mean(axis=0) for scores in (found, exact))
    if not (np.isfinite(found).all() and found.any(axis=0).all()):
        return 0.0
    angles = scipy.linalg.subspace_angles(found / found.std(axis=0), exact / exact.std(axis=0))
    return float(np.cos(angles.max()))
