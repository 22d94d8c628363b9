"""The best k results so far. Ties go to the lower row.

A score and its row are packed in one integer, so choosing between two needs no branch.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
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


cdef inline Result insert(Result* results, Py_ssize_t k, Result new) noexcept nogil:
    """Put a result among `k` that run from best to worst, and return the worst that stays."""
    cdef Py_ssize_t i
    for i in range(k):
        results[i], new = max(results[i], new), min(results[i], new)
    return results[k - 1]


cdef inline Result keep_best(Result* results, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """Move the best `k` of `n` distinct results to the front, and return the worst of those."""
    cdef Py_ssize_t i, n_better, start = 0
    cdef uint64_t state = n
    cdef Result pivot, result
    while True:
        # Quickselect. The pivots are scattered, so that no usual order of scores is slow.
        state = state * 6364136223846793005ULL + 1442695040888963407ULL
        i = start + ((state >> 32) * <uint64_t>(n - start) >> 32)
        pivot, results[i] = results[i], results[n - 1]
        n_better = start
        for i in range(start, n - 1):
            result = results[i]
            results[i] = results[n_better]
            results[n_better] = result
            n_better += result > pivot
        results[n - 1] = results[n_better]
        results[n_better] = pivot
        if n_better == k - 1:
            return pivot
        if n_better < k:
            start = n_better + 1
        else:
            n = n_better
