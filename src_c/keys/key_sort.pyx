"""Sorts packed keys by their bytes, which for UTF-8 is the order of Python's strings.

It is a radix sort from the most significant end, on a window of seven bytes at a time.
"""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from common.buffers cimport Buffer, append
from common.simd cimport highest_bit, prefetch

cdef enum:
    WINDOW = 7  # bytes of a key that are compared as one number
    MAX_INSERTION_SORT = 24  # For so few entries, insertion beats a pass over 256 buckets.
    PREFETCH_DISTANCE = 8

ctypedef struct Entry:
    uint64_t window  # WINDOW bytes, big-endian, then how many bytes remain (up to WINDOW + 1)
    int64_t row

ctypedef struct Range:  # entries whose keys agree in their first `depth` bytes
    Py_ssize_t start
    Py_ssize_t stop
    Py_ssize_t depth


cdef void load_windows(
    Entry* entries, Py_ssize_t n, const uint8_t* text, const int64_t* offsets, Py_ssize_t depth
) noexcept nogil:
    """Set the window of each entry to the bytes of its key from `depth` on."""
    cdef Py_ssize_t i, j, start, length
    cdef uint64_t window
    for i in range(n):
        prefetch(offsets + entries[min(i + 2 * PREFETCH_DISTANCE, n - 1)].row)
        prefetch(text + offsets[entries[min(i + PREFETCH_DISTANCE, n - 1)].row] + depth)
        start = offsets[entries[i].row] + depth
        length = offsets[entries[i].row + 1] - start
        window = min(length, WINDOW + 1)
        for j in range(min(length, WINDOW)):
            window |= <uint64_t>text[start + j] << (56 - 8 * j)
        entries[i].window = window


cdef void sort_windows(Entry* entries, Entry* spare, Py_ssize_t n) noexcept nogil:
    """Sort entries by their windows, stably and in place. `spare` is scratch space for `n`.

    The entries go to 256 buckets by the highest eight bits in which they differ, and each bucket
    is sorted in the same way.
    """
    cdef Py_ssize_t[257] ends
    cdef Py_ssize_t i, j
    cdef Py_ssize_t start = 0
    cdef uint64_t differing_bits = 0
    cdef Entry entry
    if n <= MAX_INSERTION_SORT:
        for i in range(1, n):
            entry = entries[i]
            j = i
            while j and entries[j - 1].window > entry.window:
                entries[j] = entries[j - 1]
                j -= 1
            entries[j] = entry
        return
    for i in range(n):
        differing_bits |= entries[i].window ^ entries[0].window
    if not differing_bits:
        return
    cdef int shift = max(highest_bit(differing_bits) - 7, 0)
    memset(ends, 0, sizeof(ends))
    for i in range(n):
        ends[(entries[i].window >> shift & 255) + 1] += 1
    for i in range(256):
        ends[i + 1] += ends[i]
    for i in range(n):
        j = entries[i].window >> shift & 255
        spare[ends[j]] = entries[i]
        ends[j] += 1
    memcpy(entries, spare, n * sizeof(Entry))
    for i in range(256):
        if ends[i] - start > 1:
            sort_windows(entries + start, spare, ends[i] - start)
        start = ends[i]


def sort_keys(const uint8_t[::1] text, const int64_t[::1] offsets, const int64_t[::1] rows):
    """Return `rows` in the order of their keys."""
    cdef Py_ssize_t i, row, n = rows.shape[0]
    table = np.empty((2 * n, 2), np.int64)  # the entries, and then as many spare ones
    cdef int64_t[:, ::1] memory = table
    cdef Entry* entries = <Entry*>&memory[0, 0]
    # The ranges still to sort. Recursion could overflow the stack, since keys may share megabytes.
    cdef Buffer pending = Buffer(NULL, 0, 0)
    cdef Range part = Range(0, n, 0)
    cdef Range tie
    for i in range(n):
        row = entries[i].row = rows[i]
        if not (
            0 <= row < offsets.shape[0] - 1
            and 0 <= offsets[row] <= offsets[row + 1] <= text.shape[0]
        ):
            raise ValueError("the table of keys is damaged")
    try:
        with nogil:
            append(&pending, &part, sizeof(Range))
            while pending.size:
                pending.size -= sizeof(Range)
                part = (<Range*>(pending.data + pending.size))[0]
                i = part.start
                load_windows(entries + i, part.stop - i, &text[0], &offsets[0], part.depth)
                sort_windows(entries + i, entries + n, part.stop - i)
                while i < part.stop:  # Keys with equal windows and more bytes are sorted further.
                    tie = Range(i, i + 1, part.depth + WINDOW)
                    while tie.stop < part.stop and entries[tie.stop].window == entries[i].window:
                        tie.stop += 1
                    if tie.stop - i > 1 and entries[i].window & 255 > WINDOW:
                        append(&pending, &tie, sizeof(Range))
                    i = tie.stop
    finally:
        free(pending.data)
    return table[:n, 1].copy()
