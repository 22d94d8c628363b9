"""Single passes over the values of a set of vectors. Each says whether its result is finite."""

import numpy as np

from libc.stdint cimport int32_t, uint16_t, uint32_t
from libc.string cimport memcpy

cdef enum:
    SIZE_BITS = 0x7FFFFFFF
    INFINITE = 0x7F800000  # and NaN is above it
    HALF_NORMAL = 0x38800000  # 2 ** -14 as float32
    HALF_OVERFLOW = 0x477FF000  # 65,520, which rounds to infinity
    HALF_REBIAS = 0x38000000  # float32's bias less float16's, in the place of the exponent
    ONE_HALF = 0x3F000000


cdef inline int32_t size_of(float value) noexcept nogil:
    """Return an integer that grows with the magnitude."""
    cdef int32_t bits
    memcpy(&bits, &value, 4)
    return bits & SIZE_BITS


def center(const float[:, ::1] rows, float[:, ::1] centred):
    """Set `centred` to the rows less their mean, which is summed in float64."""
    cdef Py_ssize_t row, i, dim = rows.shape[1]
    cdef double[::1] totals = np.zeros(dim)
    cdef float[::1] mean = np.empty(dim, np.float32)
    cdef int32_t highest = 0
    cdef float value
    if centred.shape[0] != rows.shape[0] or centred.shape[1] != dim:
        raise ValueError("the result must have the shape of the rows")
    with nogil:
        for row in range(rows.shape[0]):
            for i in range(dim):
                totals[i] += rows[row, i]
        for i in range(dim):
            mean[i] = totals[i] / max(rows.shape[0], 1)
        for row in range(rows.shape[0]):
            for i in range(dim):
                centred[row, i] = value = rows[row, i] - mean[i]
                highest = max(highest, size_of(value))
    return highest < INFINITE


def narrow(const float[::1] values, uint16_t[::1] halves):
    """Set `halves` to the bits of the nearest float16, with ties to even; infinite if too large."""
    cdef Py_ssize_t i
    cdef int32_t size, normal, tiny, highest = 0
    cdef uint32_t bits
    cdef float magnitude
    if halves.shape[0] != values.shape[0]:
        raise ValueError("the result must have the length of the values")
    with nogil:
        for i in range(values.shape[0]):
            memcpy(&bits, &values[i], 4)
            size = min(<int32_t>bits & SIZE_BITS, <int32_t>HALF_OVERFLOW)
            highest = max(highest, size)
            normal = (size - HALF_REBIAS + 0xFFF + (size >> 13 & 1)) >> 13
            # Beside a half, the last bit of a float32 is worth that of a subnormal float16.
            memcpy(&magnitude, &size, 4)
            tiny = size_of(magnitude + <float>0.5) - ONE_HALF
            halves[i] = (bits >> 16 & 0x8000) | (normal + ((tiny - normal) & -(size < HALF_NORMAL)))
    return highest < HALF_OVERFLOW
