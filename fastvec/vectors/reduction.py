"""Passes vectors through a scikit-learn transformer, and arranges for unseen words to follow."""

import copy
import warnings
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import Normalizer
from sklearn.utils.validation import check_is_fitted

import fastvec
from fastvec.base.saving import KINDS
from fastvec.core.memory import row_blocks
from fastvec.core.threads import ThreadLimit, blas_threads, count_threads
from fastvec.vectors.mapping import VectorMapping
from fastvec.vectors.storage.base import ALL_ROWS
from fastvec.vectors.subwords import transformed
from fastvec.vectors.subwords.dense_transform import as_dense_float32, dense_transform
from fastvec.vectors.subwords.steps import (
    AffineStep,
    ForeignReducerStep,
    NormalizeStep,
    SavedReducerStep,
    Step,
)
from fastvec.vectors.validation import check_matrix

V = TypeVar("V", bound=VectorMapping)

N_PROBES = 32  # stored vectors on which a transformer is tested for being affine
PROBE_SCALES = 1, -1, 1 / 16, 16  # The probes are scaled, to reveal clipping and thresholds too.
TOLERANCE = 1e-4  # of a result's largest value; float32 products are a hundred times as exact


def reduce_vectors(vectors: V, reducer: Any, y: Any) -> V:
    """Fit a reducer to the vectors unless it is fitted, and return the vectors that it gives."""
    if isinstance(reducer, type) or not hasattr(reducer, "fit_transform"):
        raise TypeError(f"reduce needs a transformer, such as fv.PCA(50); got {reducer!r:.80}")
    if not _is_fitted(reducer):
        rows = reducer.fit_transform(vectors._storage.rows(ALL_ROWS), y)
    elif y is None:
        rows = reducer.transform(vectors._storage.rows(ALL_ROWS))
    else:
        raise ValueError("the reducer is fitted already, so y would go unused; pass a new reducer")
    if isinstance(rows, tuple):  # CCA also returns the scores of y.
        rows = rows[0]
    return with_reduced_rows(vectors, reducer, rows)


def with_reduced_rows(vectors: V, reducer: Any, rows: Any) -> V:
    """Return the same keys with `rows`, which the fitted reducer made of the vectors' matrix."""
    matrix = check_matrix(vectors.keys(), as_dense_float32(rows))
    storage = vectors._storage.replaced(matrix, vectors.keys())
    # A reducer without `transform` cannot place an unseen word.
    if not vectors._subwords or not hasattr(reducer, "transform"):
        return vectors._with_storage(storage, subwords=None)
    sample = vectors._storage.rows(np.arange(0, len(vectors), max(1, len(vectors) // N_PROBES)))
    with ThreadLimit(getattr(reducer, "n_jobs", -1)), blas_threads(count_threads(-1)):
        subwords = transformed.append_steps(vectors._subwords, *_as_steps(reducer, sample))
        return vectors._with_storage(storage, transformed.fold_affine_steps(subwords))


def _as_steps(reducer: Any, sample: NDArray[np.float32]) -> list[Step]:
    """Return steps that do what a fitted transformer does, where possible as plain data.

    `sample` has some rows of its input. The steps do not change when it is fitted again.
    """
    if type(reducer) is Pipeline:
        steps: list[Step] = []
        for _, stage in reducer.steps:
            if hasattr(stage, "transform"):  # The stage "passthrough" has none.
                steps += _as_steps(stage, sample)
                sample = dense_transform(stage, sample)
        return steps
    if type(reducer) is Normalizer and reducer.norm == "l2":
        return [NormalizeStep()]
    if affine := _as_affine_step(reducer, sample):
        return [affine]
    model = copy.deepcopy(reducer)
    return [_as_saved_step(model, sample) or ForeignReducerStep(model)]


def _as_affine_step(reducer: Any, sample: NDArray[np.float32]) -> AffineStep | None:
    """Return the affine map that a transformer computes, or None if it is not affine.

    The class does not tell, since a subclass may override `transform`. So a map is read off from
    the images of the origin and the axes, and then tested on multiples of the sample.
    """
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The probes may lie outside the transformer's domain.
            shift = dense_transform(reducer, np.zeros_like(sample[:1]))[0].astype(np.float64)
            probes = [sample * np.float32(scale) for scale in PROBE_SCALES]
            images = [dense_transform(reducer, rows) for rows in probes]
            # An affine map has f(x) = 2 f(0) - f(-x). This cheap test rejects most other maps.
            if not _is_close(2 * shift - images[1], images[0]):
                return None
            axis_length = max(PROBE_SCALES) * np.abs(sample).max() or np.float32(1)
            matrix = (_transform_axes(reducer, sample.shape[1], axis_length) - shift) / axis_length
            predicted = [rows @ matrix + shift for rows in probes]
            return AffineStep(matrix, shift) if all(map(_is_close, predicted, images)) else None
    except ValueError:  # NMF, for one, refuses negative values.
        return None


def _transform_axes(reducer: Any, dim: int, length: np.float32) -> NDArray[np.float32]:
    """Return the transform of `length` times the identity matrix, a block of rows at a time."""
    blocks = (
        length * np.eye(rows.stop - rows.start, dim, k=rows.start, dtype=np.float32)
        for rows in row_blocks(dim, dim)
    )
    return np.vstack([dense_transform(reducer, block) for block in blocks])


def _as_saved_step(model: Any, sample: NDArray[np.float32]) -> SavedReducerStep | None:
    """Return a step that a file can hold, if the model acts as one of fastvec's own reducers."""
    if getattr(model, "_kind", None) not in KINDS:
        return None
    with suppress(ValueError):  # An option is a function, or only a subclass takes it.
        step = SavedReducerStep(model._kind, model._state(), model._n_features_out)
        is_subclass = type(model) is not getattr(fastvec, model._kind)
        if not is_subclass or _is_close(step.apply(sample, []), dense_transform(model, sample)):
            return step
    return None


def _is_close(actual: np.ndarray, expected: np.ndarray) -> bool:
    """Return whether two arrays are finite, and equal to within `TOLERANCE`."""
    return bool(np.abs(actual - expected).max() <= TOLERANCE * np.abs(expected).max() < np.inf)


def _is_fitted(reducer: Any) -> bool:
    if isinstance(
        reducer, Pipeline
    ):  # Its own test asks only its last step, which may be stateless.
        return all(_is_fitted(step) for _, step in reducer.steps if hasattr(step, "fit"))
    try:
        check_is_fitted(reducer)
    except NotFittedError:
        return False
    return True
