"""Weighted means of rows: a text from its words, or a word from its character n-grams."""

import numpy as np

from libc.float cimport FLT_MAX
from libc.math cimport fabsf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t
from libc.stdlib cimport free
from libc.string cimport memset

from common.buffers cimport Buffer, reserve
from keys.keys cimport check_offsets
from common.matrix cimport Matrix, as_matrix
from common.rows cimport vector_width
from common.simd cimport LANES, prefetch, v_fill, v_load_halves, v_load_some, v_store, vfloat
from vectors.subwords cimport NgramHashing, append_ngram_buckets, make_hashing

cdef enum:
    PREFETCH_DISTANCE = 6  # rows
    FLOAT32_ROWS = 1024  # rows that are summed in float32 before their sum moves to float64
    WIDE_BLOCK = 8  # vectors of a row whose sums stay in registers; every processor has 16 or more

ctypedef struct Terms:  # The arguments of `write_mean` explain these.
    const int32_t* rows
    const float* weights
    Py_ssize_t n_rows, n_readable
    float scale


cdef inline void add_block(
    const Matrix source, const Terms terms, Py_ssize_t column, int n_vectors, double* total
) noexcept nogil:
    """Add the sum of `n_vectors` vectors of each row, from `column` on, to `total`.

    Callers pass constants for `n_vectors` and `source.half`, so that the sums stay in registers.
    """
    cdef vfloat[WIDE_BLOCK] sums
    cdef float[WIDE_BLOCK * LANES] values
    cdef Py_ssize_t i, j, place, count
    cdef Py_ssize_t value_bytes = 2 if source.half else 4
    cdef vfloat weight
    for j in range(n_vectors):
        sums[j] = v_fill(0)
    for i in range(terms.n_rows):
        if i + PREFETCH_DISTANCE < terms.n_readable:
            place = terms.rows[i + PREFETCH_DISTANCE] * source.dim + column
            for j in range((n_vectors * LANES * value_bytes + 63) // 64):
                prefetch(source.data + place * value_bytes + 64 * j)
        if not 0 <= terms.rows[i] < source.n_rows:
            continue
        weight = v_fill(terms.scale * terms.weights[i] if terms.weights else terms.scale)
        place = terms.rows[i] * source.dim + column
        for j in range(n_vectors):
            count = LANES if n_vectors > 1 else source.dim - column
            if source.half:
                sums[j] += weight * v_load_halves(<const uint16_t*>source.data + place, count)
            else:
                sums[j] += weight * v_load_some(<const float*>source.data + place, count)
            place += LANES
    for j in range(n_vectors):
        v_store(values + j * LANES, sums[j])
    for j in range(n_vectors * LANES):
        total[column + j] += values[j]


cdef inline void add_terms(const Matrix source, const Terms terms, double* total) noexcept nogil:
    """Add the weighted sum of some rows to `total`, a block of columns at a time."""
    cdef Py_ssize_t column = 0
    while column + WIDE_BLOCK * LANES <= source.dim:
        add_block(source, terms, column, WIDE_BLOCK, total)
        column += WIDE_BLOCK * LANES
    while column + 3 * LANES <= source.dim:
        add_block(source, terms, column, 3, total)
        column += 3 * LANES
    while column < source.dim:
        add_block(source, terms, column, 1, total)
        column += LANES


cdef int write_mean(
    const Matrix* source, const int32_t* rows, const float* weights, Py_ssize_t n_rows,
    Py_ssize_t n_readable, bint absent_are_zero, Buffer* scratch, float* mean, float scale=1,
) except -1 nogil:
    """Set `mean` to the mean of `n_rows` rows of `source`, each times its weight, or to zeros.

    `weights` may be NULL. A row number outside the matrix counts as a row of zeros if
    `absent_are_zero`, and is otherwise skipped. `rows` has `n_readable` entries in all, and those
    past `n_rows` are only prefetched. Rows are summed times `scale`, which is divided out again.
    """
    cdef Py_ssize_t i, column, n_present = 0, dim = source.dim, width = vector_width(dim)
    cdef Py_ssize_t first = 0, size = width * sizeof(double)
    cdef double* total = <double*>memset(reserve(scratch, size), 0, size)
    cdef Terms terms
    cdef int overflows = 0
    for i in range(n_rows):
        n_present += 0 <= rows[i] < source.n_rows
    while first < n_rows:
        terms.rows = rows + first
        terms.weights = weights + first if weights else NULL
        terms.n_rows = (n_rows - first - 1) % FLOAT32_ROWS + 1
        terms.n_readable = n_readable - first
        terms.scale = scale
        if source.half:
            add_terms(Matrix(source.data, source.n_rows, dim, True), terms, total)
        else:
            add_terms(Matrix(source.data, source.n_rows, dim, False), terms, total)
        first += terms.n_rows
    cdef double divisor = <double>scale * max(n_rows if absent_are_zero else n_present, 1)
    for column in range(dim):
        mean[column] = total[column] / divisor
        overflows |= not fabsf(mean[column]) <= FLT_MAX
    if overflows and scale == 1:  # At the smaller scale, no sum of finite rows can overflow.
        write_mean(
            source, rows, weights, n_rows, n_readable, absent_are_zero, scratch, mean,
            0.5 / FLOAT32_ROWS,
        )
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
                write_mean(
                    &source, &rows[first], &weights[first] if weighted else NULL,
                    offsets[i + 1] - first, rows.shape[0] - first, False, &scratch, &means[i, 0],
                )
    finally:
        free(scratch.data)


cdef class NgramPooler:
    """Gives a word the mean of its n-grams' rows. Threads may share it.

    `matrix` has a row for each of the sorted `used` buckets, or if that is None for every bucket.
    An n-gram in an unused bucket counts as zeros, or with `skips_unused` does not count.
    """

    cdef object matrix  # keeps alive the memory that `source` points into
    cdef Matrix source
    cdef const int32_t[::1] used
    cdef NgramHashing hashing
    cdef bint skips_unused

    def __init__(
        self, matrix, used, shortest, longest, n_buckets, code_points=False, skips_unused=False
    ):
        self.matrix = matrix
        self.source = as_matrix(matrix)
        self.used = used
        self.hashing = make_hashing(shortest, longest, n_buckets, code_points)
        self.skips_unused = skips_unused

    cdef void find_bucket_rows(
        self, const int32_t* buckets, Py_ssize_t n, int32_t* rows
    ) noexcept nogil:
        """Set `rows` to the position of each of `n` buckets in `used`, or to -1 if it is absent.

        All the binary searches take each step together, so that their cache misses overlap.
        """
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

    cdef Py_ssize_t pool_word(
        self, const uint8_t* word, Py_ssize_t length, Buffer* ngrams, Buffer* scratch, float* mean
    ) except -1 nogil:
        """Set `mean` to the vector of a UTF-8 word, and return its number of n-grams."""
        ngrams.size = 0
        append_ngram_buckets(word, length, self.hashing, ngrams)
        cdef Py_ssize_t i, n_skipped = 0, n = ngrams.size // sizeof(int32_t)
        cdef int32_t* rows = <int32_t*>ngrams.data
        if self.used is not None:
            rows = <int32_t*>reserve(ngrams, ngrams.size)
            self.find_bucket_rows(<int32_t*>ngrams.data, n, rows)
        write_mean(&self.source, rows, NULL, n, n, not self.skips_unused, scratch, mean)
        if self.skips_unused:
            for i in range(n):
                n_skipped += rows[i] < 0
        return n - n_skipped

    def mean(self, bytes word not None):
        """Return the vector of one word."""
        cdef Buffer ngrams = Buffer(NULL, 0, 0), scratch = Buffer(NULL, 0, 0)
        vector = np.empty(self.source.dim, np.float32)
        cdef float[::1] values = vector
        try:
            self.pool_word(word, len(word), &ngrams, &scratch, &values[0])
        finally:
            free(ngrams.data)
            free(scratch.data)
        return vector

    def means(self, const uint8_t[::1] text, const int64_t[::1] offsets, float[:, ::1] means):
        """Set `means[i]` to the vector of `text[offsets[i]:offsets[i + 1]]`, a UTF-8 word.

        Return the number of n-grams of each word.
        """
        cdef Buffer ngrams = Buffer(NULL, 0, 0), scratch = Buffer(NULL, 0, 0)
        cdef Py_ssize_t i, n_words = check_offsets(text, offsets)
        if means.shape[0] != n_words or means.shape[1] != self.source.dim:
            raise ValueError(f"expected {n_words} means of {self.source.dim} values")
        ngram_counts = np.empty(n_words, np.int64)
        cdef int64_t[::1] counts = ngram_counts
        try:
            with nogil:
                for i in range(n_words):
                    counts[i] = self.pool_word(
                        &text[offsets[i]], offsets[i + 1] - offsets[i], &ngrams, &scratch,
                        &means[i, 0],
                    )
        finally:
            free(ngrams.data)
            free(scratch.data)
        return ngram_counts
