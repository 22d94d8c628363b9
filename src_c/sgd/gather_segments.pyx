"""Copies the text of one round of training out of a corpus."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from text.tokens cimport LINE_END


def copy_segments(const int32_t[::1] tokens, const int64_t[:, ::1] segments, Py_ssize_t margin):
    """Return a new text that holds each `(start, stop)` of `tokens`, and the segments in that text.

    Each segment comes with up to `margin` more tokens of its line on either side, and then a line
    end.
    """
    cdef Py_ssize_t i, start, stop, length = 0
    if segments.shape[1] != 2 or (np.diff(segments, prepend=0, append=len(tokens)) < 0).any():
        raise ValueError("a segment lies outside the text")
    new_segments_array = np.array(segments)
    cdef int64_t[:, ::1] new_segments = new_segments_array
    cdef int64_t[:, ::1] with_margins = np.array(segments)
    with nogil:
        for i in range(segments.shape[0]):
            start, stop = segments[i, 0], segments[i, 1]
            while start > max(0, segments[i, 0] - margin) and tokens[start - 1] != LINE_END:
                start -= 1
            while stop < min(tokens.shape[0], segments[i, 1] + margin) and tokens[stop] != LINE_END:
                stop += 1
            with_margins[i, 0], with_margins[i, 1] = start, stop
            new_segments[i, 0] += length - start
            new_segments[i, 1] += length - start
            length += stop - start + 1
    new_tokens_array = np.empty(length, np.int32)
    cdef int32_t[::1] new_tokens = new_tokens_array
    with nogil:
        length = 0
        for i in range(segments.shape[0]):
            start, stop = with_margins[i, 0], with_margins[i, 1]
            memcpy(&new_tokens[length], &tokens[start], (stop - start) * sizeof(int32_t))
            length += stop - start + 1
            new_tokens[length - 1] = LINE_END
    return new_tokens_array, new_segments_array


def distinct_ids(const int32_t[::1] tokens, Py_ssize_t n_ids):
    """Return the sorted, distinct values of `tokens` that lie from 0 to below `n_ids`."""
    occurs_array = np.zeros(n_ids + 1, np.uint8)  # The last entry takes all other values.
    cdef uint8_t[::1] occurs = occurs_array
    cdef Py_ssize_t i
    with nogil:
        for i in range(tokens.shape[0]):
            occurs[min(<size_t>tokens[i], <size_t>n_ids)] = 1
    return np.flatnonzero(occurs_array[:n_ids].view(bool)).astype(np.int32)
