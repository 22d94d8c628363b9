"""Dask arrays: their moments are summed, and their rows transformed, block by block."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastvec.core.memory import align_arrays, call_aligned
from fastvec.distributed.tree_reduce import tree_reduce
from fastvec.linalg.matmul import result_dtype
from fastvec.linalg.moments import Moments, check_scatter_fits
from fastvec.linalg.scatter_root import ScatterRoot


def is_dask_array(array: object) -> bool:
    return type(array).__module__.startswith("dask.array")


def dask_moments(X: Any, view: Any = None, classes: Any = None, n_classes: int = 1) -> Moments:
    """Sum the rows of `X`, beside those of a second `view` or in `classes`. Only sums travel."""
    X = _whole_rows(X)
    check_scatter_fits(X.shape[1] + (0 if view is None else view.shape[1]))
    blocks = X.to_delayed().ravel()
    views, groups = (
        [None] * len(blocks) if array is None else _chunked_like(array, X).to_delayed().ravel()
        for array in (view, classes)
    )
    parts = [
        _aligned_task(_moments)(*given, n_classes)
        for given in zip(blocks, views, groups, strict=True)
    ]
    moments = align_arrays(tree_reduce(parts, _aligned_task(Moments.sum)).compute())
    _check_count(moments.count)
    return moments


def dask_scatter_root(X: Any, view: Any = None) -> ScatterRoot:
    """Factorise the rows of `X`, beside those of a second `view`. Only the factors travel."""
    X = _whole_rows(X)
    views = [X] if view is None else [X, _chunked_like(view, X)]
    blocks = zip(*(array.to_delayed().ravel() for array in views), strict=True)
    parts = [_aligned_task(ScatterRoot.from_rows)(*given) for given in blocks]
    root = align_arrays(tree_reduce(parts, _aligned_task(ScatterRoot.sum)).compute())
    _check_count(root.count)
    return root


def with_known_rows(X: Any) -> Any:
    """Return the array in blocks of whole rows, which are counted if Dask has not done so."""
    X = _whole_rows(X)
    return X.copy().compute_chunk_sizes() if np.isnan(X.shape[0]) else X


def _check_count(n_rows: int) -> None:
    if n_rows < 2:
        raise ValueError(f"X has {n_rows} rows, and a fit needs at least 2")


def dask_classes(y: Any) -> tuple[np.ndarray, Any]:
    """Return the sorted labels, and each row's place among them."""
    import dask
    import dask.array

    y = dask.array.asarray(y)
    if y.ndim != 1:
        raise ValueError(f"y must hold one label for each row; got shape {y.shape}")
    found = dask.compute(*map(dask.delayed(np.unique), y.to_delayed()))
    labels = np.unique(np.concatenate(found))
    return labels, y.map_blocks(labels.searchsorted, meta=np.empty(0, np.int64))


def dask_transform(model: Any, method: str, X: Any, n_inputs: int) -> Any:
    """Return an array that applies a method to each block when it is computed."""
    import dask

    X = _whole_rows(X)
    if X.shape[1] != n_inputs:
        raise ValueError(f"the array has {X.shape[1]} features, but the fit had {n_inputs}")
    # A copy, so that a later fit changes nothing; and Dask runs the threads.
    fitted = copy.copy(model).set_params(n_jobs=1)
    meta = np.empty((0, model._n_features_out), result_dtype(X))
    chunks = X.chunks[0], meta.shape[1]
    return X.map_blocks(_apply, dask.delayed(fitted), method, meta, chunks=chunks, meta=meta)


def _aligned_task(function: Callable[..., Any]) -> Any:
    """Return `dask.delayed(function)`, whose tasks align the arrays that Dask hands them."""
    import dask

    return dask.delayed(partial(call_aligned, function))


def _whole_rows(X: Any) -> Any:
    if X.ndim != 2 or not X.shape[1] > 0:
        raise ValueError(f"expected rows of a known number of features; got shape {X.shape}")
    if X.dtype.kind not in "fiub":
        raise TypeError(f"expected real numbers; got an array of {X.dtype}")
    return X.rechunk({1: -1})


def _chunked_like(array: Any, X: Any) -> Any:
    import dask.array

    if not array.shape[0] == X.shape[0]:
        raise ValueError(
            f"X has {X.shape[0]} rows and y has {array.shape[0]}; they must be equal, and known "
            "(see compute_chunk_sizes)"
        )
    return dask.array.asarray(array).rechunk((X.chunks[0], *array.shape[1:]))


def _moments(rows: Any, view: Any, classes: Any, n_classes: int) -> Moments:
    views = [rows] if view is None else [rows, view]
    return Moments.from_rows(*views, classes=classes, n_classes=n_classes)


def _apply(rows: Any, model: Any, method: str, empty: np.ndarray) -> np.ndarray:
    if not rows.shape[0]:
        return empty
    if not np.isfinite(rows.data if hasattr(rows, "tocsr") else rows).all():
        raise ValueError("the array holds NaN or infinity")
    return getattr(model, method)(align_arrays(rows)).astype(empty.dtype, copy=False)
