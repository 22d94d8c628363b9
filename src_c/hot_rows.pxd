"""A thread's view of a shared matrix, with private copies of the first rows.

Threads race on the shared rows: two rarely meet on one, and a lost update is only noise. The
commonest rows would bounce between the caches of all cores, so each thread moves its own copy
and merges it now and then.
"""

from libc.stdint cimport uint32_t

from rows cimport prefetch_row
from simd cimport LANES, v_fill, v_load, v_store, v_sum, v_zero, vfloat

ctypedef struct HotRows:
    float* shared
    float* private
    float* merged  # each private row as it was after its last merge
    Py_ssize_t stride
    uint32_t n_hot


cdef inline float* row_of(const HotRows* rows, uint32_t id) noexcept nogil:
    cdef float* matrix = rows.private if id < rows.n_hot else rows.shared
    return matrix + id * rows.stride


cdef inline void merge_row(
    float* shared, float* private, float* merged, Py_ssize_t width
) noexcept nogil:
    # Unrelated changes add up, but a correction that several threads made must count once, or
    # the sum overshoots and diverges. So this thread's change loses what it has in common with
    # the others' change since the last merge.
    cdef vfloat own, others, row, common = v_zero(), size = v_zero()
    cdef Py_ssize_t column = 0
    while column < width:
        own = v_load(private + column) - v_load(merged + column)
        others = v_load(shared + column) - v_load(merged + column)
        common, size = common + own * others, size + others * others
        column += LANES
    cdef float overlap = v_sum(common), total = v_sum(size)
    cdef vfloat kept = v_fill(1 - min(overlap / total, 1) if overlap > 0 and total > 0 else 1)
    column = 0
    while column < width:
        row = v_load(private + column) + kept * (v_load(shared + column) - v_load(merged + column))
        v_store(shared + column, row)
        v_store(private + column, row)
        v_store(merged + column, row)
        column += LANES


cdef inline void merge_rows(const HotRows* rows, Py_ssize_t n_rows) noexcept nogil:
    """Exchange the changes of the first `n_rows` rows with the shared matrix."""
    cdef Py_ssize_t i, offset
    for i in range(min(n_rows, rows.n_hot)):
        offset = i * rows.stride
        prefetch_row(rows.shared + offset + 2 * rows.stride, rows.stride)
        merge_row(rows.shared + offset, rows.private + offset, rows.merged + offset, rows.stride)
