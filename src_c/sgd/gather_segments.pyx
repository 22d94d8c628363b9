"""Copies the text of one round of training out of a corpus."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from text.tokens cimport LINE_END


def cut(const int32_t[::1] tokens, const int64_t[:, ::1] segments, Py_ssize_t reach):
    """Return a text that holds each `(start, stop)`, and their places in it.

    Each comes with up to `reach` more tokens of its line on either side, and then a line end.
    """
    cdef Py_ssize_t i, start, stop, size = 0
    spans, moved = np.array(segments), np.array(segments)
    cdef int64_t[:, ::1] wide = spans, places = moved
    if segments.shape[1] != 2 or (np.diff(spans, prepend=0, append=len(tokens)) < 0).any():
        raise ValueError("a segment lies outside the text")
    with nogil:
        for i in range(segments.shape[0]):
            start, stop = segments[i, 0], segments[i, 1]
            while start > max(0, segments[i, 0] - reach) and tokens[start - 1] != LINE_END:
                start -= 1
            while stop < min(tokens.shape[0], segments[i, 1] + reach) and tokens[stop] != LINE_END:
                stop += 1
            wide[i, 0], wide[i, 1] = start, stop
            places[i, 0] += size - start
            places[i, 1] += size - start
            size += stop - start + 1
    excerpt = np.empty(size, np.int32)
    cdef int32_t[::1] text = excerpt
    with nogil:
        size = 0
        for i in range(segments.shape[0]):
            memcpy(&text[size], &tokens[wide[i, 0]], (wide[i, 1] - wide[i, 0]) * sizeof(int32_t))
            size += wide[i, 1] - wide[i, 0] + 1
            text[size - 1] = LINE_END
    return excerpt, moved


def occurring(const int32_t[::1] tokens, Py_ssize_t n_words):
    """Return, in order, those of the first `n_words` that occur."""
    found = np.zeros(n_words + 1, np.uint8)
    cdef uint8_t[::1] marks = found
    cdef Py_ssize_t i
    with nogil:
        for i in range(tokens.shape[0]):
            marks[min(<size_t>tokens[i], <size_t>n_words)] = 1
    return np.flatnonzero(found[:n_words].view(bool)).astype(np.int32)
