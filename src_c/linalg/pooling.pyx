"""Weighted means of rows: a text from its words, or a word from its character n-grams."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memset

from common.buffers cimport Buffer, reserve
from keys.keys cimport check_offsets
from common.matrix cimport Matrix, as_matrix
from linalg.row_means cimport ALL_ROWS, LENGTH, PRESENT_ROWS, Divisor, write_mean
from vectors.subwords cimport NgramHashing, append_ngram_buckets, make_hashing


def mean_rows(
    matrix, const int32_t[::1] rows, const int64_t[::1] offsets, const float[::1] weights,
    float[:, ::1] means, bint unit_length=False,
):
    """Set `means[i]` to the mean of `rows[offsets[i]:offsets[i + 1]]`, or to zero if none counts.

    Negative rows do not count. `weights` is None, or a factor for each entry of `rows`. With
    `unit_length`, the means are scaled to length 1.
    """
    cdef Matrix source = as_matrix(matrix)
    cdef Buffer scratch = Buffer(NULL, 0, 0)
    cdef Py_ssize_t i, first
    cdef bint weighted = weights is not None
    cdef Divisor divisor = LENGTH if unit_length else PRESENT_ROWS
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
                    offsets[i + 1] - first, rows.shape[0] - first, divisor, &scratch,
                    &means[i, 0],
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
        cdef Divisor divisor = PRESENT_ROWS if self.skips_unused else ALL_ROWS
        write_mean(&self.source, rows, NULL, n, n, divisor, scratch, mean)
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
