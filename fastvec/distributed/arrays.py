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

DaskArray = Any  # a `dask.array.Array`, which cannot be imported here since Dask is optional


def is_dask_array(array: object) -> bool:
    """Return whether this is a Dask array, without importing Dask."""
    return type(array).__module__.startswith("dask.array")


def dask_moments(
    X: DaskArray, view: Any = None, classes: Any = None, n_classes: int = 1
) -> Moments:
    """Return the count, mean and scatter of the rows of `X`. Only sums leave the workers.

    `view` has further columns for the same rows, as CCA needs. `classes` has each row's class, from
    0 to `n_classes - 1`, as LDA needs.
    """
    X = _rechunk_to_whole_rows(X)
    check_scatter_fits(X.shape[1] + (0 if view is None else view.shape[1]))
    blocks = X.to_delayed().ravel()
    absent = [None] * len(blocks)
    view_blocks = absent if view is None else _rechunk_like(view, X).to_delayed().ravel()
    class_blocks = absent if classes is None else _rechunk_like(classes, X).to_delayed().ravel()
    parts = [
        _delayed_aligned(_block_moments)(rows, view_rows, row_classes, n_classes)
        for rows, view_rows, row_classes in zip(blocks, view_blocks, class_blocks, strict=True)
    ]
    moments = align_arrays(tree_reduce(parts, _delayed_aligned(Moments.sum)).compute())
    _check_enough_rows(moments.count)
    return moments


def dask_scatter_root(X: DaskArray, view: Any = None) -> ScatterRoot:
    """Return the square root of the scatter matrix of `X`. Only factors leave the workers.

    `view` has further columns for the same rows, as CCA needs.
    """
    X = _rechunk_to_whole_rows(X)
    views = [X] if view is None else [X, _rechunk_like(view, X)]
    blocks = zip(*(array.to_delayed().ravel() for array in views), strict=True)
    parts = [_delayed_aligned(ScatterRoot.from_rows)(*view_blocks) for view_blocks in blocks]
    root = align_arrays(tree_reduce(parts, _delayed_aligned(ScatterRoot.sum)).compute())
    _check_enough_rows(root.count)
    return root


def with_known_rows(X: DaskArray) -> DaskArray:
    """Return the array in blocks of whole rows, computing their sizes if Dask lacks them."""
    X = _rechunk_to_whole_rows(X)
    return X.copy().compute_chunk_sizes() if np.isnan(X.shape[0]) else X


def _check_enough_rows(n_rows: int) -> None:
    if n_rows < 2:
        raise ValueError(f"X has {n_rows} rows, and a fit needs at least 2")


def dask_classes(y: Any) -> tuple[np.ndarray, DaskArray]:
    """Return the sorted distinct labels of `y`, and a lazy array of each row's index among them."""
    import dask
    import dask.array

    y = dask.array.asarray(y)
    if y.ndim != 1:
        raise ValueError(f"y must hold one label for each row; got shape {y.shape}")
    block_labels = dask.compute(*map(dask.delayed(np.unique), y.to_delayed()))
    labels = np.unique(np.concatenate(block_labels))
    return labels, y.map_blocks(labels.searchsorted, meta=np.empty(0, np.int64))


def dask_transform(model: Any, method: str, X: DaskArray, n_inputs: int) -> DaskArray:
    """Return a lazy array that calls the model's `method` on each block of rows of `X`.

    `n_inputs` is the number of columns that the method expects.
    """
    import dask

    X = _rechunk_to_whole_rows(X)
    if X.shape[1] != n_inputs:
        raise ValueError(f"the array has {X.shape[1]} features, but the fit had {n_inputs}")
    # Tasks use a copy, which a later fit cannot change. It has one thread, as Dask runs its own.
    fitted = copy.copy(model).set_params(n_jobs=1)
    meta = np.empty((0, model._n_features_out), result_dtype(X))
    chunks = X.chunks[0], meta.shape[1]
    return X.map_blocks(
        _transform_block, dask.delayed(fitted), method, meta, chunks=chunks, meta=meta
    )


def _delayed_aligned(function: Callable[..., Any]) -> Any:
    """Return `dask.delayed(function)`, whose tasks align the arrays that Dask hands them."""
    import dask

    return dask.delayed(partial(call_aligned, function))


def _rechunk_to_whole_rows(X: DaskArray) -> DaskArray:
    """Check that `X` is a matrix of real numbers, and return it in blocks that span all columns."""
    if X.ndim != 2 or not X.shape[1] > 0:
        raise ValueError(f"expected rows of a known number of features; got shape {X.shape}")
    if X.dtype.kind not in "fiub":
        raise TypeError(f"expected real numbers; got an array of {X.dtype}")
    return X.rechunk({1: -1})


def _rechunk_like(array: Any, X: DaskArray) -> DaskArray:
    """Return `array` as a Dask array whose blocks hold the same rows as those of `X`."""
    import dask.array

    if not array.shape[0] == X.shape[0]:
        raise ValueError(
            f"X has {X.shape[0]} rows and y has {array.shape[0]}; they must be equal, and known "
            "(see compute_chunk_sizes)"
        )
    return dask.array.asarray(array).rechunk((X.chunks[0], *array.shape[1:]))


def _block_moments(rows: Any, view: Any, classes: Any, n_classes: int) -> Moments:
    """Return the moments of one block of rows. This runs on a worker."""
    views = [rows] if view is None else [rows, view]
    return Moments.from_rows(*views, classes=classes, n_classes=n_classes)


def _transform_block(rows: Any, model: Any, method: str, empty: np.ndarray) -> np.ndarray:
    """Return `model.method(rows)` for one block. This runs on a worker.

    `empty` is a result of no rows, which gives the type and the number of columns.
    """
    if not rows.shape[0]:
        return empty
    if not np.isfinite(rows.data if hasattr(rows, "tocsr") else rows).all():
        raise ValueError("the array holds NaN or infinity")
    return getattr(model, method)(align_arrays(rows)).astype(empty.dtype, copy=False)
