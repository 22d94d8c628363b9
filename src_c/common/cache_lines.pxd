"""Counts of floats, rounded up to cache lines."""

from common.simd cimport LINE_FLOATS


cdef inline Py_ssize_t pad_to_cache_lines(Py_ssize_t n) noexcept nogil:
    return (n + LINE_FLOATS - 1) // LINE_FLOATS * LINE_FLOATS


cdef inline Py_ssize_t odd_line_stride(Py_ssize_t n) noexcept nogil:
    """A stride that spreads a column over all the sets of a cache."""
    return pad_to_cache_lines(n) | LINE_FLOATS
