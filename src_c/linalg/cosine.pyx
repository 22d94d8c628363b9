"""Lengths and cosines of float32 vectors, summed in float64 so that squares cannot overflow."""

import numpy as np

from cython cimport floating
from libc.math cimport sqrt
from libc.stdint cimport int64_t

cdef enum:
    N_SUMS = 8  # partial sums of a dot product, which the compiler keeps in vector registers


cdef inline double dot(const floating* a, const floating* b, Py_ssize_t dim) noexcept nogil:
    """Return the dot product of `dim` values, with products and sums in float64."""
    cdef double[N_SUMS] sums
    cdef double total = 0
    cdef Py_ssize_t i, j
    for j in range(N_SUMS):
        sums[j] = 0
    for i in range(dim // N_SUMS):
        for j in range(N_SUMS):
            sums[j] += <double>a[i * N_SUMS + j] * b[i * N_SUMS + j]
    for i in range(dim - dim % N_SUMS, dim):
        total += <double>a[i] * b[i]
    for j in range(N_SUMS):
        total += sums[j]
    return total


def cosine(const float[::1] a, const float[::1] b):
    """Return the cosine of two vectors, or 0 if either is zero."""
    cdef Py_ssize_t dim = a.shape[0]
    if b.shape[0] != dim:
        raise ValueError(f"the vectors have {dim} and {b.shape[0]} values")
    cdef double norms = sqrt(dot(&a[0], &a[0], dim) * dot(&b[0], &b[0], dim))
    return max(-1.0, min(1.0, dot(&a[0], &b[0], dim) / norms)) if norms else 0.0


def scale_to_unit(const float[:, ::1] rows, float[:, ::1] units):
    """Set `units`, which may be `rows` itself, to the rows at length 1. Zero rows stay zero."""
    cdef Py_ssize_t row, i, dim = rows.shape[1]
    cdef double squared_norm, scale
    if units.shape[0] != rows.shape[0] or units.shape[1] != dim:
        raise ValueError("the result must have the shape of the rows")
    with nogil:
        for row in range(rows.shape[0]):
            squared_norm = dot(&rows[row, 0], &rows[row, 0], dim)
            scale = 1 / sqrt(squared_norm) if squared_norm else 0
            for i in range(dim):
                units[row, i] = rows[row, i] * scale


def remove_subspace(
    float[:, ::1] matrix, const int64_t[::1] rows, const double[:, ::1] basis, double negligible
):
    """Subtract from each of `matrix[rows]`, in place, its projection on the rows of `basis`.

    The basis must be orthonormal. A row that keeps at most the share `negligible` of its length is
    set to zero, because the direction of such a remainder is only rounding error.
    """
    cdef Py_ssize_t r, axis, i, dim = matrix.shape[1]
    cdef double[::1] residual = np.empty(dim)
    cdef double coordinate, min_squared_norm, is_kept
    cdef float* row
    if basis.shape[1] != dim:
        raise ValueError(f"the basis needs {dim} columns")
    for r in range(rows.shape[0]):
        if not 0 <= rows[r] < matrix.shape[0]:
            raise ValueError(f"there is no row {rows[r]}")
    with nogil:
        for r in range(rows.shape[0]):
            row = &matrix[rows[r], 0]
            min_squared_norm = negligible * negligible * dot(row, row, dim)
            for i in range(dim):
                residual[i] = row[i]
            for axis in range(basis.shape[0]):
                coordinate = dot(&residual[0], &basis[axis, 0], dim)
                for i in range(dim):
                    residual[i] -= coordinate * basis[axis, i]
            is_kept = dot(&residual[0], &residual[0], dim) > min_squared_norm
            for i in range(dim):
                row[i] = is_kept * residual[i]
