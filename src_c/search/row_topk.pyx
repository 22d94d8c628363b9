"""Python's entry to the top-k selection of `topk.pxd`."""

import numpy as np

from libc.stdint cimport INT32_MAX

from search.topk cimport (
    Entry, TopK, roomy_capacity, topk_finish, topk_init, topk_push_array, unpack_entries,
)


def top_k(const float[:, ::1] scores, Py_ssize_t k):
    """Return the `(columns, scores)` of the `k` highest scores in each row, best first.

    Both have the shape (rows, min(k, columns)). Ties go to the lower column, and NaN counts as
    minus infinity.
    """
    cdef Py_ssize_t row, n_rows = scores.shape[0], n_columns = scores.shape[1]
    if k < 0 or n_columns > INT32_MAX:
        raise ValueError(f"cannot select {k} of {n_columns} columns")
    k = min(k, n_columns)
    columns = np.empty((n_rows, k), np.int64)
    best_scores = np.empty((n_rows, k), np.float32)
    if k == 0:
        return columns, best_scores

    cdef Entry[:, ::1] entries = columns
    cdef float[:, ::1] scores_out = best_scores
    cdef Entry[::1] memory = np.empty(roomy_capacity(k), np.int64)
    cdef TopK top
    with nogil:
        for row in range(n_rows):
            topk_init(&top, k, &memory[0], memory.shape[0])
            topk_push_array(&top, &scores[row, 0], n_columns)
            topk_finish(&top, &entries[row, 0])
    columns.sort()
    unpack_entries(&entries[0, 0], n_rows * k, &scores_out[0, 0])
    return columns, best_scores
