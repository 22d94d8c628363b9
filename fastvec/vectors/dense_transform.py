"""Applies any fitted scikit-learn transformer to rows, and returns dense float32."""

from typing import Any

import numpy as np
import scipy.sparse


def transform(reducer: Any, rows: np.ndarray) -> np.ndarray:
    """Return a fitted transformer's result as dense float32."""
    given: Any = rows.copy()  # a transformer may work in place
    if hasattr(reducer, "feature_names_in_"):  # as after an earlier step that gives tables
        import pandas

        given = pandas.DataFrame(given, columns=reducer.feature_names_in_)
    return as_dense(reducer.transform(given))


def as_dense(rows: Any) -> np.ndarray:
    with np.errstate(over="ignore"):  # the table names the key
        return np.ascontiguousarray(rows.toarray() if scipy.sparse.issparse(rows) else rows, "f4")
