"""Lengths and cosines of float32 vectors, summed in float64 so that no square leaves the range."""

import numpy as np

from cython cimport floating
from libc.math cimport sqrt
from libc.stdint cimport int64_t

cdef enum:
    STRANDS = 8  # separate sums, which the compiler keeps in vectors


cdef inline double dot(const floating* a, const floating* b, Py_ssize_t dim) noexcept nogil:
    cdef double[STRANDS] sums
    cdef double total = 0
    cdef Py_ssize_t i, strand
    for strand in range(STRANDS):
        sums[strand] = 0
    for i in range(dim // STRANDS):
        for strand in range(STRANDS):
            sums[strand] += <double>a[i * STRANDS + strand] * b[i * STRANDS + strand]
    for i in range(dim - dim % STRANDS, dim):
        total += <double>a[i] * b[i]
    for strand in range(STRANDS):
        total += sums[strand]
    return total


def cosine(const float[::1] a, const float[::1] b):
    """Return the cosine of two vectors, or 0 if either is zero."""
    cdef Py_ssize_t dim = a.shape[0]
    if b.shape[0] != dim:
        raise ValueError(f"the vectors have {dim} and {b.shape[0]} values")
    cdef double squares = dot(&a[0], &a[0], dim) * dot(&b[0], &b[0], dim)
    return max(-1.0, min(1.0, dot(&a[0], &b[0], dim) / sqrt(squares))) if squares else 0.0


def scale_to_unit(const float[:, ::1] rows, float[:, ::1] units):
    """Set `units` to the rows at length 1. Zero rows stay zero."""
    cdef Py_ssize_t row, i, dim = rows.shape[1]
    cdef double scale
    if units.shape[0] != rows.shape[0] or units.shape[1] != dim:
        raise ValueError("the result must have the shape of the rows")
    with nogil:
        for row in range(rows.shape[0]):
            scale = dot(&rows[row, 0], &rows[row, 0], dim)
            scale = 1 / sqrt(scale) if scale else 0
            for i in range(dim):
                units[row, i] = rows[row, i] * scale


def remove(
    float[:, ::1] matrix, const int64_t[::1] rows, const double[:, ::1] basis, double negligible
):
    """Take the span of an orthonormal basis out of some rows.

    One that keeps a `negligible` share of its length becomes zero: what is left points anywhere.
    """
    cdef Py_ssize_t place, axis, i, dim = matrix.shape[1]
    cdef double[::1] rest = np.empty(dim)
    cdef double along, least, kept
    cdef float* row
    if basis.shape[1] != dim:
        raise ValueError(f"the basis needs {dim} columns")
    for place in range(rows.shape[0]):
        if not 0 <= rows[place] < matrix.shape[0]:
            raise ValueError(f"there is no row {rows[place]}")
    with nogil:
        for place in range(rows.shape[0]):
            row = &matrix[rows[place], 0]
            least = negligible * negligible * dot(row, row, dim)
            for i in range(dim):
                rest[i] = row[i]
            for axis in range(basis.shape[0]):
                along = dot(&rest[0], &basis[axis, 0], dim)
                for i in range(dim):
                    rest[i] -= along * basis[axis, i]
            kept = dot(&rest[0], &rest[0], dim) > least
            for i in range(dim):
                row[i] = kept * rest[i]
