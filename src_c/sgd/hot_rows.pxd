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
from replicas.row_copies cimport RowCopies, copy_address

cdef enum:
    PARTNER_SAMPLES = 8  # about this many samples make up the running mean of `partner_square`

ctypedef struct MatrixView:
    float* shared
    float* private  # this thread's copies of the first `n_hot` rows
    float* last_merged  # each private row as it was after its last merge
    Py_ssize_t stride
    uint32_t n_hot
    const int64_t* level_stops  # The first `level_stops[i]` rows are merged every 2**i batches.
    int n_levels
    const float* curvatures  # of each hot row in one batch, per learning rate and `partner_square`
    # A row's partners are the rows of the other matrix that it is multiplied by. This is a running
    # mean of their squared length, to which the curvature of the loss is proportional.
    float partner_square
    RowCopies* copies  # NULL, except in a replica, which copies every row and has no hot rows


cdef inline MatrixView shared_view(float[:, ::1] matrix) noexcept nogil:
    """Return a view without private rows."""
    return MatrixView(
        shared=&matrix[0, 0], private=NULL, last_merged=NULL, stride=matrix.shape[1], n_hot=0,
        level_stops=NULL, n_levels=0, curvatures=NULL, partner_square=0, copies=NULL,
    )


cdef inline MatrixView view_with_hot_rows(float[:, ::1] matrix, hot_rows, list memory) except *:
    """Return a view with private copies of `hot_rows`, a `fastvec.embed.sgd.hot_rows.HotRows`.

    `hot_rows` may be None. The copies live as long as `memory`.
    """
    cdef MatrixView view = shared_view(matrix)
    if hot_rows is None:
        return view
    cdef const int64_t[::1] level_stops = hot_rows.level_stops
    cdef const float[::1] curvatures = hot_rows.curvatures
    if not level_stops.shape[0] or not max(level_stops) == curvatures.shape[0] <= matrix.shape[0]:
        raise ValueError("the hot rows are for another matrix")
    memory += [level_stops, curvatures]
    view.level_stops, view.n_levels = &level_stops[0], level_stops.shape[0]
    view.curvatures, view.n_hot = &curvatures[0], curvatures.shape[0]
    cdef Py_ssize_t n_bytes = view.n_hot * view.stride * sizeof(float)
    view.private = <float*>memcpy(allocate(memory, n_bytes), view.shared, n_bytes)
    view.last_merged = <float*>memcpy(allocate(memory, n_bytes), view.shared, n_bytes)
    return view


cdef inline float* row_address(const MatrixView* view, uint32_t row) noexcept nogil:
    """Return this thread's copy of a row if it keeps one, and otherwise the shared row."""
    if view.copies:
        return copy_address(view.copies, row)
    # Arithmetic picks the matrix, because a compiler would emit an unpredictable branch.
    cdef size_t distance = <size_t>view.private - <size_t>view.shared
    distance &= -<size_t>(row < view.n_hot)
    return <float*>(<size_t>view.shared + distance) + row * view.stride


cdef inline void sample_partner_length(
    MatrixView* view, const float* partner, Py_ssize_t width
) noexcept nogil:
    """Add the squared length of a row of the other matrix to the running mean."""
    cdef float square = squared_length(partner, width)
    view.partner_square += (square - view.partner_square) / PARTNER_SAMPLES


cdef inline void merge_hot_row(
    const MatrixView* view, Py_ssize_t row, float curvature
) noexcept nogil:
    """Set every copy of a row to `private + (shared - last_merged) / (1 + curvature)`."""
    cdef Py_ssize_t i, offset
    cdef vfloat others_change, merged, kept_fraction = v_fill(1 / (1 + curvature))
    prefetch_row(view.shared + (row + 2) * view.stride, view.stride)
    for i in range(view.stride // LANES):
        offset = row * view.stride + i * LANES
        others_change = v_load(view.shared + offset) - v_load(view.last_merged + offset)
        merged = v_load(view.private + offset) + kept_fraction * others_change
        v_store(view.shared + offset, merged)
        v_store(view.private + offset, merged)
        v_store(view.last_merged + offset, merged)


cdef inline void merge_hot_rows(
    const MatrixView* view, uint64_t n_batches, float learning_rate, bint merge_all
) noexcept nogil:
    """Merge with the shared matrix the hot rows that are due after `n_batches`, or all of them."""
    cdef Py_ssize_t row, level_start = 0
    cdef uint64_t interval, n_unmerged  # both in batches
    cdef float curvature
    cdef int level
    for level in range(view.n_levels):
        interval = <uint64_t>1 << level
        n_unmerged = n_batches % interval
        if not merge_all:
            if n_unmerged:
                return
            n_unmerged = interval
        for row in range(level_start, view.level_stops[level]):
            curvature = learning_rate * n_unmerged * view.curvatures[row] * view.partner_square
            merge_hot_row(view, row, curvature)
        level_start = view.level_stops[level]
