"""The one check of a SciPy sparse matrix that comes from a caller or a file."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from fastvec.core.state import is_sorted

if TYPE_CHECKING:
    from scipy.sparse import csr_array, csr_matrix


def is_sparse(value: object) -> bool:
    """Return whether this is a SciPy sparse matrix or array, without importing SciPy."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


def check_sparse(matrix: Any) -> csr_array | csr_matrix:
    """Return a sparse matrix of any format as CSR, or raise `ValueError` if its indices are wrong.

    SciPy's constructors do not look at the indices, and its kernels, like ours, trust them. So call
    this before anything else, even `tocsr`. The matrix is not changed, and CSR is not copied.
    """
    if matrix.format == "coo":
        for indices, length in zip(matrix.coords, matrix.shape, strict=True):
            _check_indices(indices, length, len(matrix.data))
    elif matrix.format in ("csr", "csc", "bsr"):
        _check_compressed(matrix)
    else:  # The other formats are converted without following their indices.
        matrix = matrix.tocsr()
        _check_compressed(matrix)
    return matrix.tocsr()


def _check_compressed(matrix: Any) -> None:
    """Check `indptr`, which says where each line starts, and `indices`, the places in a line.

    A line is a row of CSR, a column of CSC, or a row of blocks of BSR.
    """
    n_lines, line_length = (1, *matrix.shape)[-2:]  # An array of one axis is a single row.
    if matrix.format == "csc":
        n_lines, line_length = line_length, n_lines
    elif matrix.format == "bsr":
        n_lines //= matrix.blocksize[0]
        line_length //= matrix.blocksize[1]
    starts = matrix.indptr
    if len(starts) != n_lines + 1 or starts[-1] > len(matrix.indices):
        raise ValueError("the sparse matrix is damaged: its indptr does not fit its size")
    if starts[0] < 0 or not is_sorted(starts):
        raise ValueError("the sparse matrix is damaged: its indptr is out of order")
    _check_indices(matrix.indices, line_length, len(matrix.data))


def _check_indices(indices: np.ndarray, length: int, n_values: int) -> None:
    """Raise unless there are `n_values` indices, each from 0 to `length - 1`."""
    if len(indices) != n_values or indices.dtype.kind not in "iu":
        raise ValueError("the sparse matrix is damaged: it lacks an integer index for each value")
    # Read as unsigned, a negative index is huge, so one pass checks both ends.
    if n_values and int(indices.view(f"u{indices.itemsize}").max()) >= length:
        raise ValueError("the sparse matrix is damaged: an index lies outside its shape")
