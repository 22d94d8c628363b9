"""Checks of a caller's rows. Clean arrays skip scikit-learn's, which can outlast the work."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from fastvec.core.memory import row_blocks
from fastvec.core.threads import run_threads
from fastvec.linalg.matmul import threads_for

# Other types become the first. These are converted a block at a time, and never copied whole.
TYPES = [np.dtype(code) for code in "dfe?bBhHiIlL"]
BLOCK_ELEMENTS = 1 << 20


def check_fitted(model: Any) -> None:
    if not hasattr(model, "n_features_in_"):
        check_is_fitted(model)


def checked_rows(
    model: Any, X: Any, n_threads: int, *, reset: bool, sparse: bool, fewest: int = 1
) -> Any:
    """Return finite rows of one of `TYPES`, dense or CSR. With `reset`, call it in `_fitting`."""
    is_csr = sparse and _is_clean_csr(X, n_threads)
    if not (is_csr or is_clean(X, n_threads)) or X.shape[0] < fewest:
        return validate_data(model, X, reset=reset, ensure_min_samples=fewest, **formats(sparse))
    if reset:  # `_fitting` has forgotten any names of features
        model.n_features_in_ = X.shape[1]
    elif X.shape[1] != model.n_features_in_ or hasattr(model, "feature_names_in_"):
        validate_data(model, X, reset=False, skip_check_array=True)
    return X if is_csr else np.asarray(X)


def checked_scores(model: Any, X: Any, n_threads: int, *, sparse: bool) -> Any:
    """Check the input of `inverse_transform`."""
    check_fitted(model)
    if not is_clean(X, n_threads):
        X = check_array(X, input_name="X", estimator=model, **formats(sparse))
    if X.shape[1] != (k := model._n_features_out):
        raise ValueError(f"X has {X.shape[1]} columns, but there are {k} components")
    return X


def formats(sparse: bool) -> dict[str, Any]:
    """Return the options for scikit-learn's checks."""
    return {"dtype": TYPES, "accept_sparse": "csr" if sparse else False}


def is_clean(rows: Any, n_threads: int, n_axes: tuple[int, ...] = (2,)) -> bool:
    """Say whether this is a plain array of finite numbers."""
    if type(rows) not in (np.ndarray, np.memmap) or rows.ndim not in n_axes:
        return False
    if rows.dtype not in TYPES or not rows.size:
        return False
    if rows.dtype.kind != "f":
        return True
    if rows.size <= BLOCK_ELEMENTS:
        return bool(np.isfinite(rows).all())
    lines = rows.T if rows.flags.f_contiguous else rows
    blocks = row_blocks(len(lines), lines[0].size, BLOCK_ELEMENTS)
    n_threads = threads_for(rows.size, n_threads)
    return all(run_threads(lambda part: np.isfinite(lines[part]).all(), blocks, n_threads))


def _is_clean_csr(rows: Any, n_threads: int) -> bool:
    if not isinstance(rows, csr_array | csr_matrix) or rows.ndim != 2:
        return False
    return is_clean(rows.data, n_threads, n_axes=(1,))
