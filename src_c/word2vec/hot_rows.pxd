"""A thread's view of a shared matrix, with private copies of the first rows.

Threads race on the shared rows (Hogwild): two rarely meet on one, and a lost update is only noise.
The commonest rows would bounce between the caches of all cores, so each thread moves its own copy
and merges it now and then.

A merge adds this thread's change to the other threads' change. Had this thread seen their change
first, its own steps would have undone a share of it, which grows with the curvature of the loss
along the way. That share is left out, because the plain sum overshoots. The share must not depend
on whether the two changes agree: that would discard the progress on which the threads agree.
"""

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from common.rows cimport prefetch_row, squared_length
from common.scratch cimport allocate
from common.simd cimport LANES, v_fill, v_load, v_store, vfloat

cdef enum:
    PARTNER_SAMPLES = 8  # about so many make up the running mean

ctypedef struct HotRows:
    float* shared
    float* private
    float* merged  # each private row as it was after its last merge
    Py_ssize_t stride
    uint32_t n_hot
    const int64_t* levels  # the first `levels[i]` rows are merged every 2**i plans
    int n_levels
    const float* curvatures  # of each private row in one plan, per rate and `partner_square`
    float partner_square  # a running mean squared length of the rows that these are multiplied by


cdef inline HotRows shared_rows(float[:, ::1] matrix) noexcept nogil:
    """Return a view without private rows."""
    return HotRows(&matrix[0, 0], NULL, NULL, matrix.shape[1], 0, NULL, 0, NULL, 0)


cdef inline HotRows new_hot_rows(float[:, ::1] matrix, plan, list memory) except *:
    """Return a view with the private rows of a plan, as `fastvec.embed.sgd.hot_rows` makes it."""
    cdef HotRows rows = shared_rows(matrix)
    if plan is None:
        return rows
    cdef const int64_t[::1] levels = plan.levels
    cdef const float[::1] curvatures = plan.curvatures
    if not levels.shape[0] or not max(levels) == curvatures.shape[0] <= matrix.shape[0]:
        raise ValueError("the private rows are for another matrix")
    memory += [levels, curvatures]
    rows.levels, rows.n_levels = &levels[0], levels.shape[0]
    rows.curvatures, rows.n_hot = &curvatures[0], curvatures.shape[0]
    cdef Py_ssize_t size = rows.n_hot * rows.stride * sizeof(float)
    rows.private = <float*>memcpy(allocate(memory, size), rows.shared, size)
    rows.merged = <float*>memcpy(allocate(memory, size), rows.shared, size)
    return rows


cdef inline float* row_of(const HotRows* rows, uint32_t id) noexcept nogil:
    # Arithmetic picks the matrix, because a compiler would emit an unpredictable branch.
    cdef size_t distance = <size_t>rows.private - <size_t>rows.shared
    distance &= -<size_t>(id < rows.n_hot)
    return <float*>(<size_t>rows.shared + distance) + id * rows.stride


cdef inline void note_partner(
    HotRows* rows, const float* partner, Py_ssize_t width
) noexcept nogil:
    cdef float square = squared_length(partner, width)
    rows.partner_square += (square - rows.partner_square) / PARTNER_SAMPLES


cdef inline void merge_row(const HotRows* rows, Py_ssize_t id, float curvature) noexcept nogil:
    cdef Py_ssize_t i, place
    cdef vfloat others, row, kept = v_fill(1 / (1 + curvature))
    prefetch_row(rows.shared + (id + 2) * rows.stride, rows.stride)
    for i in range(rows.stride // LANES):
        place = id * rows.stride + i * LANES
        others = v_load(rows.shared + place) - v_load(rows.merged + place)
        row = v_load(rows.private + place) + kept * others
        v_store(rows.shared + place, row)
        v_store(rows.private + place, row)
        v_store(rows.merged + place, row)


cdef inline void merge_rows(
    const HotRows* rows, uint64_t n_plans, float rate, bint everything
) noexcept nogil:
    """Exchange changes with the shared matrix: of the rows due after `n_plans`, or of all."""
    cdef Py_ssize_t id, first = 0
    cdef uint64_t interval, n_unmerged
    cdef int level
    for level in range(rows.n_levels):
        interval = <uint64_t>1 << level
        n_unmerged = n_plans % interval
        if not everything:
            if n_unmerged:
                return
            n_unmerged = interval
        for id in range(first, rows.levels[level]):
            merge_row(rows, id, rate * n_unmerged * rows.curvatures[id] * rows.partner_square)
        first = rows.levels[level]
