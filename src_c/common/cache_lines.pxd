"""Counts of floats, rounded up to cache lines."""

from common.simd cimport LINE_FLOATS


cdef inline Py_ssize_t pad_to_cache_lines(Py_ssize_t n) noexcept nogil:
    """Round `n` floats up to a whole number of cache lines."""
    return (n + LINE_FLOATS - 1) // LINE_FLOATS * LINE_FLOATS


cdef inline Py_ssize_t odd_line_stride(Py_ssize_t n) noexcept nogil:
    """Round `n` floats up to an odd number of cache lines.

    With such a stride between rows, a column is spread over all the sets of a cache.
    """
    return pad_to_cache_lines(n) | LINE_FLOATS
