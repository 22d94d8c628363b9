"""A caller's matrix: float32 or float16, with no padding."""

from libc.stdint cimport uint16_t

from common.simd cimport v_load_halves, v_load_some, vfloat

ctypedef struct Matrix:
    const char* data
    Py_ssize_t n_rows
    Py_ssize_t dim
    bint half  # whether the values are float16


cdef inline Matrix as_matrix(array) except *:
    """Return a `Matrix` that points into a C-contiguous array, which the caller must keep alive."""
    cdef const float[:, ::1] singles
    cdef const uint16_t[:, ::1] halves
    if array.dtype == "float16":
        halves = array.view("uint16")
        return Matrix(<const char*>&halves[0, 0], halves.shape[0], halves.shape[1], True)
    singles = array
    return Matrix(<const char*>&singles[0, 0], singles.shape[0], singles.shape[1], False)


cdef inline vfloat load(const Matrix* matrix, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """Return LANES values of a row as floats, from `column` on, with zeros past the row's end."""
    cdef Py_ssize_t place = row * matrix.dim + column
    if matrix.half:
        return v_load_halves(<const uint16_t*>matrix.data + place, matrix.dim - column)
    return v_load_some(<const float*>matrix.data + place, matrix.dim - column)
