"""Tokens as ranges of bytes in one text."""

from libc.stdint cimport int64_t


ctypedef struct Span:  # a token's bytes, or a line end if the length is negative
    Py_ssize_t start
    Py_ssize_t length


cdef inline const Span* view_spans(const int64_t[:, ::1] spans, Py_ssize_t size) except? NULL:
    """View an `n x 2` array as spans, after checking that all lie in a text of `size` bytes."""
    cdef const Span* first = <const Span*>&spans[0, 0]
    cdef Py_ssize_t i
    cdef int64_t signs = 0  # becomes negative if a span starts before the text or ends after it
    if spans.shape[1] != 2:
        raise ValueError("spans must have two columns")
    with nogil:
        for i in range(spans.shape[0]):
            signs |= first[i].start | (size - first[i].start - max(first[i].length, 0))
    if signs < 0:
        raise ValueError("a span lies outside its text")
    return first
