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


cdef inline uint64_t window_of(const uint8_t* key, Py_ssize_t length) noexcept nogil:
    cdef uint64_t window = min(length, WINDOW + 1)
    cdef Py_ssize_t i
    for i in range(min(length, WINDOW)):
        window |= <uint64_t>key[i] << (56 - 8 * i)
    return window


cdef inline int64_t check_row(
    const uint8_t[::1] text, const int64_t[::1] offsets, int64_t row
) except -1 nogil:
    """Return a row, after checking that its key lies in the text."""
    if not (
        0 <= row < offsets.shape[0] - 1 and 0 <= offsets[row] <= offsets[row + 1] <= text.shape[0]
    ):
        raise ValueError("the table of keys is damaged")
    return row


cdef void load_windows(
    Entry* entries, Py_ssize_t n, const uint8_t* text, const int64_t* offsets, Py_ssize_t depth
) noexcept nogil:
    """Set the window of each entry to the bytes of its key from `depth` on."""
    cdef Py_ssize_t i, start, length
    for i in range(n):
        prefetch(offsets + entries[min(i + 2 * PREFETCH_DISTANCE, n - 1)].row)
        prefetch(text + offsets[entries[min(i + PREFETCH_DISTANCE, n - 1)].row] + depth)
        start = offsets[entries[i].row] + depth
        length = offsets[entries[i].row + 1] - start
        entries[i].window = window_of(text + start, length)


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
    cdef Py_ssize_t i, n = rows.shape[0]
    table = np.empty((2 * n, 2), np.int64)  # the entries, and then as many spare ones
    cdef int64_t[:, ::1] memory = table
    cdef Entry* entries = <Entry*>&memory[0, 0]
    # The ranges still to sort. Recursion could overflow the stack, since keys may share megabytes.
    cdef Buffer pending = Buffer(NULL, 0, 0)
    cdef Range part = Range(0, n, 0)
    cdef Range tie
    try:
        with nogil:
            for i in range(n):
                entries[i].row = check_row(text, offsets, rows[i])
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


def assign_parts(
    const uint8_t[::1] text, const int64_t[::1] offsets, const int64_t[::1] counts,
    const int64_t[::1] splitters, Py_ssize_t start, Py_ssize_t stop, uint8_t[::1] parts,
):
    """Set `parts` of some rows to the number of `splitters` that come before the row, or with it.

    The order is by falling count, and then by the first bytes of the key. The splitters are up to
    255 rows in that order. So parts that are sorted on their own can be joined, as in sample sort.
    Return for each part how many of these rows have a count, and the bytes of their keys.
    """
    cdef int64_t[256] splitter_counts  # Place `i` has the splitter at which part `i` starts.
    cdef uint64_t[256] splitter_windows
    cdef Py_ssize_t i, row, low, half, n
    cdef Py_ssize_t n_splitters = splitters.shape[0]
    cdef uint64_t window
    if not (0 <= start <= stop <= parts.shape[0] == counts.shape[0] == offsets.shape[0] - 1):
        raise ValueError("the keys do not match their counts and parts")
    if n_splitters > 255:
        raise ValueError(f"there can be 255 splitters; got {n_splitters}")
    result = np.zeros((2, n_splitters + 1), np.int64)
    cdef int64_t[:, ::1] sizes = result
    with nogil:
        for i in range(n_splitters):
            row = check_row(text, offsets, splitters[i])
            splitter_counts[i + 1] = counts[row]
            window = window_of(&text[offsets[row]], offsets[row + 1] - offsets[row])
            splitter_windows[i + 1] = window
        for row in range(start, stop):
            check_row(text, offsets, row)
            window = window_of(&text[offsets[row]], offsets[row + 1] - offsets[row])
            low = 0
            n = n_splitters + 1
            while half := n // 2:
                i = low + half
                low += half * (
                    (splitter_counts[i] > counts[row])
                    | (splitter_counts[i] == counts[row]) & (splitter_windows[i] <= window)
                )
                n -= half
            parts[row] = <uint8_t>low
            if counts[row]:
                sizes[0, low] += 1
                sizes[1, low] += offsets[row + 1] - offsets[row]
    return result
