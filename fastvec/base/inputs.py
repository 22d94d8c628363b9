"""The one check of the rows that a caller gives to an estimator, dense or sparse."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.sparse import issparse
from sklearn.utils.validation import assert_all_finite, check_array, validate_data

from fastvec.base.sklearn_adapter import SklearnTransformer
from fastvec.core.logging import log_info
from fastvec.core.memory import align_arrays, row_blocks
from fastvec.core.sparse import check_sparse
from fastvec.core.threads import count_threads, run_threads
from fastvec.linalg.matmul import threads_for

Matrix = Any  # an array of two axes, or a SciPy CSR matrix or array

# The types that rows keep, since they are converted a block at a time and never copied whole.
# Any other type becomes the first.
ROW_DTYPES = [np.dtype(code) for code in "dfe?bBhHiIlL"]
BLOCK_ELEMENTS = 1 << 20  # tested for being finite by one thread at a time


def check_rows(
    model: SklearnTransformer,
    X: object,
    *,
    reset: bool,
    min_rows: int = 1,
    dtypes: Sequence[DTypeLike] = ROW_DTYPES,
    order: Literal["C"] | None = None,
    finite: bool = True,
) -> Matrix:
    """Return `X` as an array of two axes with one of `dtypes` or, if it is sparse, as CSR.

    With `reset`, which belongs inside `_fitting`, the number and names of the columns are recorded
    in the model. Otherwise the model must be fitted, and they must be those that it recorded.
    `finite=False` is for a caller that finds NaN and infinity in a pass of its own.
    """
    X = as_rows(X)
    if not reset:
        model._check_fitted()
    is_plain = _is_plain(X, dtypes, order)
    if is_plain and finite:
        check_finite(model, X)
    has_names = "feature_names_in_" in vars(model)
    if is_plain and not reset and not has_names and X.shape[1] == model.n_features_in_:
        # scikit-learn's checks would take several times as long as a single prediction.
        return align_arrays(X)
    X = validate_data(
        model,
        X,
        reset=reset,
        accept_sparse="csr",
        dtype=list(dtypes),
        order=order,
        ensure_all_finite=finite and not is_plain,
        ensure_min_samples=min_rows,
    )
    if reset:
        _log_training_rows(model, X)
    return align_arrays(X)


def check_labeled_rows(
    model: SklearnTransformer, X: object, y: ArrayLike | None, *, min_rows: int = 1
) -> tuple[Matrix, np.ndarray]:
    """Return training rows as `check_rows` does, and an array with a label for each."""
    X, y = validate_data(
        model,
        as_rows(X),
        y,
        accept_sparse="csr",
        dtype=ROW_DTYPES,
        ensure_all_finite=False,
        ensure_min_samples=min_rows,
    )
    check_finite(model, X)
    _log_training_rows(model, X)
    return align_arrays((X, np.asarray(y)))


def check_scores(model: SklearnTransformer, X: object) -> Matrix:
    """Return the input of `inverse_transform`: finite rows with a column for each component."""
    model._check_fitted()
    scores = as_rows(X)
    if _is_plain(scores, ROW_DTYPES):
        check_finite(model, scores)
    else:
        scores = check_array(
            scores, accept_sparse="csr", dtype=ROW_DTYPES, input_name="X", estimator=model
        )
    if scores.shape[1] != (n_components := model._n_features_out):
        raise ValueError(
            f"X has {scores.shape[1]} columns, but there are {n_components} components"
        )
    return align_arrays(scores)


def check_finite(model: SklearnTransformer, X: Matrix) -> None:
    """Raise scikit-learn's error if a sparse matrix, or an array of any shape, has NaN or infinity.

    A large array is tested in blocks on the model's threads, with no temporary of its size.
    """
    values = X.data if issparse(X) else X
    if values.dtype.kind != "f":
        return
    if values.size <= BLOCK_ELEMENTS:
        is_finite = bool(np.isfinite(values).all())
    else:
        lines = values.T if values.flags.f_contiguous else values
        blocks = row_blocks(len(lines), lines[0].size, BLOCK_ELEMENTS)
        n_threads = threads_for(values.size, count_threads(model.n_jobs))
        is_finite = all(run_threads(lambda part: np.isfinite(lines[part]).all(), blocks, n_threads))
    if not is_finite:
        assert_all_finite(values, estimator_name=type(model).__name__, input_name="X")


def as_rows(X: object) -> Matrix:
    """Return a sparse matrix as checked CSR, `Vectors` or a memory map as an array, or else `X`.

    scikit-learn would make float64 of `Vectors`, since they have no `dtype`.
    """
    if issparse(X):
        return check_sparse(X)
    is_vectors = isinstance(X, Mapping) and hasattr(X, "__array__")
    return np.asarray(X) if is_vectors or type(X) is np.memmap else X


def _log_training_rows(model: SklearnTransformer, X: Matrix) -> None:
    layout = "sparse" if issparse(X) else "dense"
    log_info("%s: fitting a %s %s matrix of %d x %d", model._kind, layout, X.dtype, *X.shape)


def _is_plain(X: Matrix, dtypes: Sequence[DTypeLike], order: Literal["C"] | None = None) -> bool:
    """Return whether scikit-learn's `check_array` would return these rows as they are."""
    has_layout = issparse(X) or (type(X) is np.ndarray and (order is None or X.flags.c_contiguous))
    return has_layout and X.ndim == 2 and 0 not in X.shape and X.dtype in dtypes
