"""Vectors through a scikit-learn transformer."""

import copy
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import Normalizer
from sklearn.utils.validation import check_is_fitted

import fastvec
from fastvec.base.saving import KINDS
from fastvec.core.memory import row_blocks
from fastvec.core.threads import ThreadLimit, blas_threads, count_threads
from fastvec.vectors.dense_transform import as_dense, transform
from fastvec.vectors.storage import T
from fastvec.vectors.subwords import transformed

N_PROBES = 32  # stored vectors on which a transformer is tested for being affine
PROBE_SCALES = 1, -1, 1 / 16, 16  # which also show clipping and thresholds
TOLERANCE = 1e-4  # of a result's largest value; float32 products are a hundred times as exact


def reduce(table: T, reducer: Any, y: Any) -> T:
    if isinstance(reducer, type) or not hasattr(reducer, "fit_transform"):
        raise TypeError(f"reduce needs a transformer, such as fv.PCA(50); got {reducer!r:.80}")
    if not _is_fitted(reducer):
        rows = reducer.fit_transform(table._float32(), y)
    elif y is None:
        rows = reducer.transform(table._float32())
    else:
        raise ValueError("the reducer is fitted already, so y would go unused; pass a new reducer")
    return with_reduced_rows(
        table, reducer, rows[0] if isinstance(rows, tuple) else rows
    )  # CCA's pair


def with_reduced_rows(table: T, reducer: Any, rows: Any) -> T:
    """Return the table's keys with `rows`, which the fitted reducer made of its matrix."""
    values = type(table)(table.keys(), as_dense(rows))._values
    if not table._subwords or not hasattr(reducer, "transform"):  # without it, no new point fits
        reduced = table._with(values)
        reduced._subwords = None
        return reduced
    sample = table._values[:: max(1, len(table) // N_PROBES)].astype(np.float32)
    with ThreadLimit(getattr(reducer, "n_jobs", -1)), blas_threads(count_threads(-1)):
        reduced = table._with(values, *_as_steps(reducer, sample))
        reduced._subwords = reduced._subwords and transformed.folded(reduced._subwords)
    return reduced


def _as_steps(reducer: Any, sample: np.ndarray) -> list[transformed.Step]:
    """Return steps that do what a fitted transformer does, where possible as plain data.

    `sample` has some rows of its input. The steps do not change when it is fitted again.
    """
    if type(reducer) is Pipeline:
        steps: list[transformed.Step] = []
        for _, part in reducer.steps:
            if hasattr(part, "transform"):  # and is not "passthrough"
                steps += _as_steps(part, sample)
                sample = transform(part, sample)
        return steps
    if type(reducer) is Normalizer and reducer.norm == "l2":
        return [transformed.Normalize()]
    if affine := _as_affine(reducer, sample):
        return [affine]
    model = copy.deepcopy(reducer)
    if getattr(model, "_kind", None) in KINDS:
        with suppress(ValueError):  # An option is a function, or only a subclass takes it.
            step = transformed.StoredTransform(model._kind, model._state(), model._n_features_out)
            is_subclass = type(model) is not getattr(fastvec, model._kind)
            if not is_subclass or _agree(step.apply(sample, []), transform(model, sample)):
                return [step]
    return [transformed.Transform(model)]


def _as_affine(reducer: Any, sample: np.ndarray) -> transformed.Affine | None:
    """Return the affine map that a transformer computes, or None if it computes none.

    The class does not tell, since a subclass may override `transform`. So the map is tested on
    the sample, and then read off from the images of the origin and the axes.
    """
    dim, origin = sample.shape[1], np.zeros_like(sample[:1])
    reach = 16 * np.abs(sample).max() or np.float32(1)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the probes may be outside its domain
            shift = transform(reducer, origin)[0].astype(np.float64)
            probes = [sample * np.float32(scale) for scale in PROBE_SCALES]
            images = [transform(reducer, rows) for rows in probes]
            if not _agree(2 * shift - images[1], images[0]):  # which spares most the axes
                return None
            blocks = row_blocks(dim, dim)
            axes = (reach * np.eye(b.stop - b.start, dim, b.start, np.float32) for b in blocks)
            matrix = (np.vstack([transform(reducer, rows) for rows in axes]) - shift) / reach
            found = [rows @ matrix + shift for rows in probes]
            return transformed.Affine(matrix, shift) if all(map(_agree, found, images)) else None
    except ValueError:  # as NMF raises for negative values
        return None


def _agree(found: np.ndarray, wanted: np.ndarray) -> bool:
    return bool(np.abs(found - wanted).max() <= TOLERANCE * np.abs(wanted).max() < np.inf)


def _is_fitted(reducer: Any) -> bool:
    if isinstance(reducer, Pipeline):  # it would ask only its last step, which may learn nothing
        return all(_is_fitted(step) for _, step in reducer.steps if hasattr(step, "fit"))
    try:
        check_is_fitted(reducer)
    except NotFittedError:
        return False
    return True
