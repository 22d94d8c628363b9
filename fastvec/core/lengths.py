"""Rows rescaled so that their lengths can be computed, however large or small their values."""

from typing import Any

import numpy as np
import scipy.sparse


def rescaled_rows(rows: Any) -> Any:
    """Return a copy of float rows, dense or CSR, each scaled to a largest value of 0.5 to 1.

    Their squares then neither overflow nor vanish. The factors are powers of two, so no value is
    rounded and no cosine changes.
    """
    if not scipy.sparse.issparse(rows):
        exponents = np.frexp(np.abs(rows).max(axis=1, initial=0))[1]
        return np.ldexp(rows, -exponents[:, None])
    scaled = rows.copy()
    exponents = np.frexp(abs(scaled).max(axis=1).toarray().ravel())[1]
    scaled.data = np.ldexp(scaled.data, -exponents.repeat(np.diff(scaled.indptr)))
    return scaled
