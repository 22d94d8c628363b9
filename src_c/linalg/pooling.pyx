"""Weighted means of rows: a text from its words, or a word from its character n-grams."""

import numpy as np

from libc.float cimport FLT_MAX
from libc.math cimport fabsf
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memset

from common.buffers cimport Buffer, reserve
from keys.keys cimport check_offsets
from common.matrix cimport Matrix, as_matrix, load
from common.rows cimport vector_width
from common.simd cimport LANES, prefetch, v_fill, v_load, v_store, vfloat
from vectors.subwords cimport NgramHashing, append_ngram_buckets, make_hashing

cdef enum:
    AHEAD = 6  # rows
    RUN = 1024  # rows that are summed in float32 before their sum moves to float64


cdef int mean_of(
    const Matrix* source, const int32_t* rows, const float* weights, Py_ssize_t n_rows,
    Py_ssize_t readable, bint absent_count, Buffer* scratch, float* mean, float scale=1,
) except -1 nogil:
    """Write a mean of `n_rows`, or zeros. A row outside the matrix is zero if `absent_count`.

    The rows are summed times `scale`, which does not change the result.
    """
    cdef Py_ssize_t i, column, n = 0, dim = source.dim, width = vector_width(dim)
    cdef Py_ssize_t row_bytes = dim * (2 if source.half else 4)
    cdef Py_ssize_t size = width * (sizeof(double) + sizeof(float))
    cdef double* total = <double*>memset(reserve(scratch, size), 0, size)
    cdef float* run = <float*>(total + width)
    cdef vfloat weight
    cdef int overflows = 0
    for i in range(n_rows):
        if i + AHEAD < readable:
            for column in range(0, row_bytes, 64):
                prefetch(source.data + rows[i + AHEAD] * row_bytes + column)
        if 0 <= rows[i] < source.n_rows:
            n += 1
            weight = v_fill(scale * weights[i] if weights else scale)
            for column in range(width // LANES):
                v_store(
                    run + column * LANES,
                    v_load(run + column * LANES) + weight * load(source, rows[i], column * LANES),
                )
        if (n_rows - i) % RUN == 1:
            for column in range(dim):
                total[column] += run[column]
                run[column] = 0
    cdef double divisor = <double>scale * max(n_rows if absent_count else n, 1)
    for column in range(dim):
        mean[column] = total[column] / divisor
        overflows |= not fabsf(mean[column]) <= FLT_MAX
    if overflows and scale == 1:  # at this scale, no run of finite rows can overflow
        mean_of(source, rows, weights, n_rows, readable, absent_count, scratch, mean, 0.5 / RUN)
    return 0


def mean_rows(
    matrix, const int32_t[::1] rows, const int64_t[::1] offsets, const float[::1] weights,
    float[:, ::1] means,
):
    """Set `means[i]` to the mean of `rows[offsets[i]:offsets[i + 1]]`, or to zero if none counts.

    Negative rows do not count. `weights` is None, or a factor for each entry of `rows`.
    """
    cdef Matrix source = as_matrix(matrix)
    cdef Buffer scratch = Buffer(NULL, 0, 0)
    cdef Py_ssize_t i, first
    cdef bint weighted = weights is not None
    if offsets.shape[0] != means.shape[0] + 1 or means.shape[1] != source.dim:
        raise ValueError(f"expected {offsets.shape[0] - 1} means of {source.dim} values")
    for i in range(means.shape[0]):
        if not 0 <= offsets[i] <= offsets[i + 1] <= rows.shape[0]:
            raise ValueError("the offsets do not fit the rows")
    if weighted and weights.shape[0] != rows.shape[0]:
        raise ValueError("there must be one weight for each entry of rows")
    try:
        with nogil:
            for i in range(means.shape[0]):
                first = offsets[i]
                mean_of(
                    &source, &rows[first], &weights[first] if weighted else NULL,
                    offsets[i + 1] - first, rows.shape[0] - first, False, &scratch, &means[i, 0],
                )
    finally:
        free(scratch.data)


cdef class Composer:
    """Gives a word the mean of its n-grams' rows. Threads may share it.

    `matrix` has a row for each of the sorted `used` buckets, or if that is None for every bucket.
    """

    cdef object matrix  # which `source` points into
    cdef Matrix source
    cdef const int32_t[::1] used
    cdef NgramHashing hashing

    def __init__(self, matrix, used, shortest, longest, n_buckets):
        self.matrix, self.source, self.used = matrix, as_matrix(matrix), used
        self.hashing = make_hashing(shortest, longest, n_buckets)

    cdef void find_rows(self, const int32_t* buckets, Py_ssize_t n, int32_t* rows) noexcept nogil:
        """All the binary searches take each step together, so that their cache misses overlap."""
        cdef const int32_t* used = &self.used[0]
        cdef Py_ssize_t i, half, size = self.used.shape[0]
        memset(rows, 0, n * sizeof(int32_t))
        while size > 1:
            half = size // 2
            size -= half
            for i in range(n):
                rows[i] += half * (used[rows[i] + half] <= buckets[i])
        for i in range(n):
            if size == 0 or used[rows[i]] != buckets[i]:
                rows[i] = -1

    cdef Py_ssize_t compose(
        self, const uint8_t* word, Py_ssize_t length, Buffer* ngrams, Buffer* scratch, float* mean
    ) except -1 nogil:
        """Write the mean, and return the number of n-grams."""
        ngrams.size = 0
        append_ngram_buckets(word, length, self.hashing, ngrams)
        cdef Py_ssize_t n = ngrams.size // sizeof(int32_t)
        cdef int32_t* rows = <int32_t*>ngrams.data
        if self.used is not None:
            rows = <int32_t*>reserve(ngrams, ngrams.size)
            self.find_rows(<int32_t*>ngrams.data, n, rows)
        mean_of(&self.source, rows, NULL, n, n, True, scratch, mean)
        return n

    def mean(self, bytes word not None):
        """Return the vector of one word."""
        cdef Buffer ngrams = Buffer(NULL, 0, 0), scratch = Buffer(NULL, 0, 0)
        vector = np.empty(self.source.dim, np.float32)
        cdef float[::1] values = vector
        try:
            self.compose(word, len(word), &ngrams, &scratch, &values[0])
        finally:
            free(ngrams.data)
            free(scratch.data)
        return vector

    def means(self, const uint8_t[::1] text, const int64_t[::1] offsets, float[:, ::1] means):
        """Write the vector of each packed word, and return how many n-grams each has."""
        cdef Buffer ngrams = Buffer(NULL, 0, 0), scratch = Buffer(NULL, 0, 0)
        cdef Py_ssize_t i, n_words = check_offsets(text, offsets)
        if means.shape[0] != n_words or means.shape[1] != self.source.dim:
            raise ValueError(f"expected {n_words} means of {self.source.dim} values")
        all_sizes = np.empty(n_words, np.int64)
        cdef int64_t[::1] sizes = all_sizes
        try:
            with nogil:
                for i in range(n_words):
                    sizes[i] = self.compose(
                        &text[offsets[i]], offsets[i + 1] - offsets[i], &ngrams, &scratch,
                        &means[i, 0],
                    )
        finally:
            free(ngrams.data)
            free(scratch.data)
        return all_sizes
