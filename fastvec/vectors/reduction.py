"""Vectors through a scikit-learn transformer."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from fastvec.vectors.shifted import mapped
from fastvec.vectors.table import T

# These commute with a mean, so the mean of reduced n-grams is the reduced vector of an unseen word.
AFFINE = {
    "CCA",
    "FastICA",
    "GaussianRandomProjection",
    "IncrementalPCA",
    "LinearDiscriminantAnalysis",
    "PCA",
    "SparseRandomProjection",
    "TruncatedSVD",
}


def reduce(table: T, reducer: Any, y: Any) -> T:
    if isinstance(reducer, type) or not hasattr(reducer, "fit_transform"):
        raise TypeError(f"reduce needs a transformer, such as fv.PCA(50); got {reducer!r:.80}")
    if not _is_fitted(reducer):
        rows = reducer.fit_transform(table.matrix, y)
    elif y is None:
        rows = reducer.transform(table.matrix)
    else:
        raise ValueError("the reducer is fitted already, so y would go unused; pass a new reducer")
    return with_reduced(table, reducer, rows[0] if isinstance(rows, tuple) else rows)  # CCA's pair


def with_reduced(table: T, reducer: Any, rows: Any) -> T:
    """Return the table's keys with `rows`, which the fitted reducer made of its matrix."""
    reduced = type(table)(table.keys(), _dense(rows))
    reduced._counts, reduced._tokenizer = table.counts, table._tokenizer
    if table._subwords and type(reducer).__name__ in AFFINE:
        reduced._subwords = mapped(table._subwords, lambda rows: _dense(reducer.transform(rows)))
    return reduced


def _is_fitted(reducer: Any) -> bool:
    if isinstance(reducer, Pipeline):  # it would ask only its last step, which may learn nothing
        return all(_is_fitted(step) for _, step in reducer.steps if hasattr(step, "fit"))
    try:
        check_is_fitted(reducer)
    except NotFittedError:
        return False
    return True


def _dense(rows: Any) -> np.ndarray:
    with np.errstate(over="ignore"):  # the table names the key
        return np.ascontiguousarray(rows.toarray() if scipy.sparse.issparse(rows) else rows, "f4")
