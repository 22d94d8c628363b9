"""Applies any fitted scikit-learn transformer to rows, and returns dense float32."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray


def dense_transform(reducer: Any, rows: np.ndarray) -> NDArray[np.float32]:
    """Return a fitted transformer's result as dense float32."""
    given: Any = rows.copy()  # A transformer may work in place.
    if hasattr(reducer, "feature_names_in_"):  # It was fitted to a table, as in some pipelines.
        import pandas

        given = pandas.DataFrame(given, columns=reducer.feature_names_in_)
    return as_dense_float32(reducer.transform(given))


def as_dense_float32(rows: Any) -> NDArray[np.float32]:
    dense = rows.toarray() if scipy.sparse.issparse(rows) else rows
    with np.errstate(over="ignore"):  # For stored words, `check_finite` names the key.
        return np.ascontiguousarray(dense, np.float32)
