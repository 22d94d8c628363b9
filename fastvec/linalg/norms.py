"""Rescaling rows: to unit length, or to a range in which their lengths can be computed."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fastvec._native.linalg import cosine

if TYPE_CHECKING:
    from fastvec.linalg.sparse import DenseOrCsr


def l2_normalize(rows: np.ndarray) -> NDArray[np.float32]:
    """Return a float32 copy with each vector along the last axis at length 1. Zeros stay zeros."""
    flat = np.ascontiguousarray(rows, np.float32).reshape(-1, rows.shape[-1])
    units = np.empty_like(flat)
    cosine.scale_to_unit(flat, units)
    return units.reshape(rows.shape)


def rescaled_rows(rows: DenseOrCsr) -> DenseOrCsr:
    """Return a copy of float rows, dense or CSR, each scaled to a largest value of 0.5 to 1.

    Their squares then neither overflow nor vanish. The factors are powers of two, so no value is
    rounded and no cosine changes.
    """
    if isinstance(rows, np.ndarray):
        exponents = np.frexp(np.abs(rows).max(axis=1, initial=0))[1]
        return np.ldexp(rows, -exponents[:, None])
    scaled = rows.copy()
    exponents = np.frexp(abs(scaled).max(axis=1).toarray().ravel())[1]
    scaled.data = np.ldexp(scaled.data, -exponents.repeat(np.diff(scaled.indptr)))
    return scaled
