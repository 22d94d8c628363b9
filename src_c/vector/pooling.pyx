"""Weighted means of rows: a text from its words, or a word from its character n-grams."""

import numpy as np

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from matrix cimport Matrix, as_matrix, load
from rows cimport vector_width
from simd cimport LANES, prefetch, v_fill, v_load, v_store, vfloat

cdef enum:
    AHEAD = 6  # rows
    RUN = 1024  # rows that are summed in float32 before their sum moves to float64


def mean_rows(
    matrix, const int32_t[::1] rows, const int64_t[::1] offsets, const float[::1] weights,
    float[:, ::1] means,
):
    """Set `means[i]` to the mean of `rows[offsets[i]:offsets[i + 1]]`, or to zero if none counts.

    Negative rows do not count. `weights` is None, or a factor for each entry of `rows`.
    """
    cdef Matrix source = as_matrix(matrix)
    cdef Py_ssize_t i, j, column, n, dim = source.dim, row_bytes = matrix.strides[0]
    cdef float[::1] run = np.zeros(vector_width(dim), np.float32)
    cdef double[::1] total = np.zeros(dim)
    cdef bint weighted = weights is not None
    cdef vfloat weight
    if offsets.shape[0] != means.shape[0] + 1 or means.shape[1] != dim:
        raise ValueError(f"expected {offsets.shape[0] - 1} means of {dim} values")
    for i in range(means.shape[0]):
        if not 0 <= offsets[i] <= offsets[i + 1] <= rows.shape[0]:
            raise ValueError("the offsets do not fit the rows")
    if weighted and weights.shape[0] != rows.shape[0]:
        raise ValueError("there must be one weight for each entry of rows")
    with nogil:
        for i in range(means.shape[0]):
            n = 0
            memset(&total[0], 0, dim * sizeof(double))
            for j in range(offsets[i], offsets[i + 1]):
                if j + AHEAD < rows.shape[0]:
                    for column in range(0, row_bytes, 64):
                        prefetch(source.data + rows[j + AHEAD] * row_bytes + column)
                if 0 <= rows[j] < source.n_rows:
                    n += 1
                    weight = v_fill(weights[j] if weighted else 1)
                    for column in range(vector_width(dim) // LANES):
                        v_store(
                            &run[column * LANES],
                            v_load(&run[column * LANES])
                            + weight * load(&source, rows[j], column * LANES),
                        )
                if (offsets[i + 1] - j) % RUN == 1:
                    for column in range(dim):
                        total[column] += run[column]
                        run[column] = 0
            for column in range(dim):
                means[i, column] = total[column] / max(n, 1)
