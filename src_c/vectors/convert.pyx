"""Centring vectors, rounding them to float16, and telling whether they are finite."""

import numpy as np

from libc.stdint cimport int32_t, uint16_t, uint32_t
from libc.string cimport memcpy

# Bit patterns of float32. Without the sign bit, they order as the magnitudes do.
cdef enum:
    MAGNITUDE_MASK = 0x7FFFFFFF
    INFINITY_BITS = 0x7F800000  # NaN lies above it
    ONE_HALF_BITS = 0x3F000000  # 0.5
    FLOAT16_MIN_NORMAL = 0x38800000  # 2 ** -14
    FLOAT16_OVERFLOW = 0x477FF000  # 65,520, the least value that rounds to infinity
    EXPONENT_BIAS_DIFFERENCE = 0x38000000  # float32's bias less float16's, in the exponent's place


cdef inline int32_t magnitude_bits(float value) noexcept nogil:
    """Return the bits of `abs(value)`."""
    cdef int32_t bits
    memcpy(&bits, &value, 4)
    return bits & MAGNITUDE_MASK


def center(const float[:, ::1] rows, float[:, ::1] centered):
    """Set `centered` to the rows less their mean, and return whether all of it is finite.

    The mean is summed in float64.
    """
    cdef Py_ssize_t row, i, dim = rows.shape[1]
    cdef double[::1] totals = np.zeros(dim)
    cdef float[::1] mean = np.empty(dim, np.float32)
    cdef int32_t largest = 0
    cdef float value
    if centered.shape[0] != rows.shape[0] or centered.shape[1] != dim:
        raise ValueError("the result must have the shape of the rows")
    with nogil:
        for row in range(rows.shape[0]):
            for i in range(dim):
                totals[i] += rows[row, i]
        for i in range(dim):
            mean[i] = totals[i] / max(rows.shape[0], 1)
        for row in range(rows.shape[0]):
            for i in range(dim):
                centered[row, i] = value = rows[row, i] - mean[i]
                largest = max(largest, magnitude_bits(value))
    return largest < INFINITY_BITS


def to_float16(const float[::1] values, uint16_t[::1] halves):
    """Set `halves` to the bits of the nearest float16, and return whether all are finite.

    Ties round to even. A value that is too large, or NaN, becomes infinite. The loop has no branch,
    so that the compiler vectorises it.
    """
    cdef Py_ssize_t i
    cdef int32_t magnitude, normal, subnormal, subnormal_mask, largest = 0
    cdef uint32_t bits
    cdef float absolute
    if halves.shape[0] != values.shape[0]:
        raise ValueError("the result must have the length of the values")
    with nogil:
        for i in range(values.shape[0]):
            memcpy(&bits, &values[i], 4)
            magnitude = min(<int32_t>bits & MAGNITUDE_MASK, <int32_t>FLOAT16_OVERFLOW)
            largest = max(largest, magnitude)
            # A normal result: rebias the exponent, and round away the last 13 bits.
            normal = (magnitude - EXPONENT_BIAS_DIFFERENCE + 0xFFF + (magnitude >> 13 & 1)) >> 13
            # A subnormal result: adding 0.5 does the rounding, since the last bit of a float32 near
            # 0.5 is worth as much as that of a subnormal float16.
            memcpy(&absolute, &magnitude, 4)
            subnormal = magnitude_bits(absolute + <float>0.5) - ONE_HALF_BITS
            subnormal_mask = -(magnitude < FLOAT16_MIN_NORMAL)
            halves[i] = (bits >> 16 & 0x8000) | (normal + ((subnormal - normal) & subnormal_mask))
    return largest < FLOAT16_OVERFLOW


def largest_size(const float[:, ::1] rows):
    """Return the largest absolute value in a matrix, which is NaN if any value is, or 0."""
    cdef const float* values = &rows[0, 0]
    cdef Py_ssize_t i
    cdef int32_t largest = 0
    cdef float size
    with nogil:
        for i in range(rows.shape[0] * rows.shape[1]):
            largest = max(largest, magnitude_bits(values[i]))
    memcpy(&size, &largest, 4)
    return size


def fit_float16(const float[::1] values):
    """Return whether rounding to float16 would change no value, unless by overflow."""
    cdef Py_ssize_t i
    cdef int32_t magnitude, lost = 0
    cdef float size
    with nogil:
        for i in range(values.shape[0]):
            magnitude = magnitude_bits(values[i])
            memcpy(&size, &magnitude, 4)
            # A float16 has 13 bits fewer, and is a multiple of the last bit of a float32 near 0.5.
            lost |= magnitude & 0x1FFF
            lost |= (magnitude < FLOAT16_MIN_NORMAL) & (size + <float>0.5 - <float>0.5 != size)
    return lost == 0
