"""The best k results so far, as a heap with the worst on top. Ties go to the lower row."""

from libc.stdint cimport int64_t


cdef inline bint beats(float score, int64_t row, float other, int64_t other_row) noexcept nogil:
    return score > other or (score == other and row < other_row)


cdef inline void replace_worst(
    float* scores, int64_t* rows, Py_ssize_t k, float score, int64_t row
) noexcept nogil:
    cdef Py_ssize_t place = 0, child = 1
    while child < k:
        if child + 1 < k:
            child += beats(scores[child], rows[child], scores[child + 1], rows[child + 1])
        if not beats(score, row, scores[child], rows[child]):
            break
        scores[place], rows[place] = scores[child], rows[child]
        place, child = child, 2 * child + 1
    scores[place], rows[place] = score, row


cdef inline void sort_best_first(float* scores, int64_t* rows, Py_ssize_t k) noexcept nogil:
    cdef float worst
    cdef int64_t worst_row
    cdef Py_ssize_t last
    for last in range(k - 1, 0, -1):
        worst, worst_row = scores[0], rows[0]
        replace_worst(scores, rows, last, scores[last], rows[last])
        scores[last], rows[last] = worst, worst_row
