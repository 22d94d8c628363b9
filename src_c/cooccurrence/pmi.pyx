"""Selects the pairs of words that have a positive pointwise mutual information (PMI)."""

import numpy as np

from libc.stdint cimport int32_t, int64_t

from common.simd cimport prefetch

cdef enum:
    PREFETCH_DISTANCE = 48  # entries


def ratios_above_one(
    const int64_t[::1] row_starts, const int32_t[::1] columns, const float[::1] counts,
    const float[::1] row_factors, const float[::1] column_factors,
):
    """Multiply each count by its row's and its column's factor, and keep the results above 1.

    Return those as CSR: `(row_starts, columns, ratios)`. The given `row_starts` need not begin at
    0. The caller must ensure that `columns` are positions in `column_factors`.
    """
    cdef Py_ssize_t row, i, n_kept = 0, n_rows = row_factors.shape[0]
    if row_starts.shape[0] != n_rows + 1 or not (
        row_starts[n_rows] <= columns.shape[0] == counts.shape[0]
    ):
        raise ValueError("the rows do not fit the entries")
    starts_array = np.zeros(n_rows + 1, np.int64)
    columns_array = np.empty(row_starts[n_rows] - row_starts[0], np.int32)
    ratios_array = np.empty(len(columns_array), np.float32)
    cdef int64_t[::1] kept_starts = starts_array
    cdef int32_t[::1] kept_columns = columns_array
    cdef float[::1] ratios = ratios_array
    cdef float ratio
    cdef double row_factor  # A huge count times only one of its factors could overflow a float.
    cdef int32_t column
    cdef Py_ssize_t last = columns.shape[0] - 1
    with nogil:
        for row in range(n_rows):
            row_factor = row_factors[row]
            # Every entry is written, and the next overwrites a dropped one, which needs no branch.
            for i in range(row_starts[row], row_starts[row + 1]):
                prefetch(&column_factors[columns[min(i + PREFETCH_DISTANCE, last)]])
                column = columns[i]
                ratio = <float>(counts[i] * row_factor * column_factors[column])
                kept_columns[n_kept] = column
                ratios[n_kept] = ratio
                n_kept += ratio > 1
            kept_starts[row + 1] = n_kept
    return starts_array, columns_array[:n_kept], ratios_array[:n_kept]
