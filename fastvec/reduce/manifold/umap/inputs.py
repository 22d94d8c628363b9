"""Checks of what UMAP takes beside the rows: targets, and neighbours that the user has found."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_array

UNLABELED = -1


def check_target(y: ArrayLike, metric: object, n_rows: int) -> np.ndarray:
    """Return a code for each row's label or, for any metric but "categorical", a row of numbers."""
    # NumPy would turn a NaN among strings into a string.
    target = np.array(y, object) if isinstance(y, list | tuple) else np.asarray(y)
    if target.ndim not in (1, 2) or len(target) != n_rows:
        raise ValueError(f"y must have an entry for each of {n_rows} rows; got {target.shape}")
    target = target.reshape(n_rows, -1)
    if metric != "categorical":
        return check_array(target, dtype=np.float64, input_name="y")
    if target.shape[1] != 1:
        raise ValueError(
            f"y has {target.shape[1]} columns, but labels take one; for rows of numbers, pass "
            "target_metric='euclidean'"
        )
    if target.dtype.kind in "iu":  # Integers need no Python object for each row.
        codes = np.unique(target.ravel(), return_inverse=True)[1].astype(np.int32)
        codes[target.ravel() == UNLABELED] = UNLABELED
        return codes
    return _label_codes(target.ravel().tolist())


def _label_codes(labels: list[Any]) -> NDArray[np.int32]:
    """Number the distinct labels. -1, "-1", None, NaN and pandas's NA become `UNLABELED`."""
    codes = {
        label: UNLABELED if _is_missing(label) else code
        for code, label in enumerate(dict.fromkeys(labels))
    }
    return np.array([codes[label] for label in labels], np.int32)


def _is_missing(label: object) -> bool:
    equals_itself = label == label  # NaN gives False, and pandas's NA gives NA.
    is_value = isinstance(equals_itself, bool | np.bool_) and equals_itself
    return not is_value or label is None or label in (UNLABELED, str(UNLABELED))


def has_neighbors(precomputed_knn: object) -> bool:
    """Return whether `precomputed_knn` is given, or raise if it has not the form of that option."""
    if precomputed_knn is None:
        return False
    if not isinstance(precomputed_knn, tuple | list) or len(precomputed_knn) not in (2, 3):
        raise TypeError("precomputed_knn must be a tuple of indices and distances, or None")
    return precomputed_knn[0] is not None


def distance_graph(precomputed_knn: Any, n_rows: int) -> scipy.sparse.csr_array:
    """Return arrays of neighbours and distances as a sparse matrix. An index of -1 is left out."""
    indices, distances = map(np.asarray, precomputed_knn[:2])
    if indices.ndim != 2 or indices.shape != distances.shape or len(indices) != n_rows:
        raise ValueError(
            f"precomputed_knn must hold two arrays of shape ({n_rows}, n_neighbors); got "
            f"{indices.shape} and {distances.shape}"
        )
    if indices.dtype.kind not in "iu" or not ((indices >= -1) & (indices < n_rows)).all():
        raise ValueError(f"precomputed_knn's indices must be integers from -1 to {n_rows - 1}")
    is_edge = (indices >= 0) & (distances != np.inf)
    if np.isnan(distances[is_edge]).any():
        raise ValueError("precomputed_knn's distances hold NaN")
    ordered = np.sort(indices, axis=1)
    if ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)).any():
        raise ValueError("precomputed_knn's indices repeat a neighbour within a row")
    starts = np.concatenate([[0], is_edge.sum(axis=1).cumsum()])
    entries = distances[is_edge].astype(float), indices[is_edge], starts
    return scipy.sparse.csr_array(entries, (n_rows, n_rows))
