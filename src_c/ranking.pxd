"""The best k results so far, as a heap with the worst on top. Ties go to the lower row.

A score and its row are packed in one integer, so choosing between two needs no branch.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy

ctypedef int64_t Result


cdef inline int32_t ordered(int32_t bits) noexcept nogil:
    """Map a float's bits to an integer of the same order, or back."""
    return bits ^ (bits >> 31 & 0x7FFFFFFF)


cdef inline Result result_of(float score, int32_t row) noexcept nogil:
    cdef int32_t bits
    score += 0  # minus zero ties with zero
    memcpy(&bits, &score, 4)
    return ordered(bits) * (1LL << 32) + <uint32_t>~row


cdef inline float score_in(Result result) noexcept nogil:
    cdef int32_t bits = ordered(result >> 32)
    cdef float score
    memcpy(&score, &bits, 4)
    return score


cdef inline int32_t row_in(Result result) noexcept nogil:
    return ~<int32_t>result


cdef inline void replace_worst(Result* heap, Py_ssize_t k, Result new) noexcept nogil:
    cdef Py_ssize_t place = 0, child = 1
    while child < k:
        child += heap[min(child + 1, k - 1)] < heap[child]
        if new <= heap[child]:
            break
        heap[place], place, child = heap[child], child, 2 * child + 1
    heap[place] = new


cdef inline void sort_best_first(Result* heap, Py_ssize_t k) noexcept nogil:
    cdef Result worst
    cdef Py_ssize_t last
    for last in range(k - 1, 0, -1):
        worst = heap[0]
        replace_worst(heap, last, heap[last])
        heap[last] = worst
