# Part of probing.pyx: a query's pool, a `TopK` buffer of the slots with the best estimates.

from libc.stdint cimport INT32_MAX, int32_t

from ivf.blocks cimport BLOCK_SLOTS
from search.topk cimport Entry, TopK, entry_score, quickselect

cdef enum:
    N_PIVOTS = 16


cdef inline Py_ssize_t pool_capacity(Py_ssize_t k) noexcept nogil:
    """Return room for so many slots that a trim is worthwhile, and for one more block."""
    return max(2 * k, k + N_PIVOTS) + BLOCK_SLOTS


cdef void trim_pool(TopK* top) noexcept nogil:
    """Cut a pool of at least `k + N_PIVOTS` entries back to a little over `k`, or else to `k`.

    One pass ranks all the pivots at once, with no branch. For a small pool, that takes a third of
    the time of quickselect.
    """
    cdef int32_t[N_PIVOTS] pivots, counts
    cdef Entry* entries = top.entries
    cdef Py_ssize_t i, size = top.size, n_kept = 0
    cdef int32_t key, cut = INT32_MAX
    cdef int j
    for j in range(N_PIVOTS):
        pivots[j], counts[j] = entries[size // N_PIVOTS * j] >> 32, 0
    for i in range(size):
        key = entries[i] >> 32
        for j in range(N_PIVOTS):
            counts[j] += key <= pivots[j]
    for j in range(N_PIVOTS):
        cut = min(cut, pivots[j] if counts[j] >= top.k else INT32_MAX)
    for i in range(size):
        entries[n_kept] = entries[i]
        n_kept += entries[i] >> 32 <= cut
    top.size = n_kept
    top.threshold = entry_score(cut * (1LL << 32))
    if 2 * n_kept > top.k + size or cut == INT32_MAX:  # Scores tie, or the pivots were unlucky.
        top.threshold = entry_score(quickselect(entries, n_kept, top.k))
        top.size = top.k
