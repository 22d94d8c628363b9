"""Turns texts into the rows of their subword tokens, or straight into the means of those rows."""

import numpy as np

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport (
    INT32_MAX, UINT32_MAX, int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
)
from libc.stdlib cimport free
from libc.string cimport memcmp, memcpy, memset

from common.buffers cimport Buffer, append, as_bytes, reserve
from common.matrix cimport Matrix, as_matrix
from common.rng cimport mix_bits
from common.simd cimport lowest_bit, prefetch
from keys.keys cimport check_offsets, hash_key
from linalg.row_means cimport LENGTH, PRESENT_ROWS, Divisor, write_mean

include "id_table.pxi"
include "models.pxi"
include "plain_words.pxi"
include "word_cache.pxi"

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object string)

cdef enum:
    TEXT_OVERHEAD = 32  # characters that cost as much as the work for each text
    # A long job finds more of its words in the processor's cache, which pooling then overwrites.
    MIN_JOB_CHARACTERS = 1 << 16
    MAX_JOB_CHARACTERS = 1 << 19
    ENOUGH_JOBS = 64

cdef object empty_array = np.empty
cdef object FLOAT32 = np.dtype(np.float32)


cdef inline Py_ssize_t cost_of(str text, Py_ssize_t max_characters) except -1:
    return min(len(text), max(max_characters, 0)) + TEXT_OVERHEAD


def plan_jobs(list texts not None, Py_ssize_t max_characters):
    """Return slices of `texts` that take about equally long, or None unless all are plain `str`."""
    cdef Py_ssize_t i, job_cost, start = 0, total = 0, cost = 0
    for text in texts:
        if type(text) is not str:
            return None
        total += cost_of(text, max_characters)
    job_cost = min(max(total // ENOUGH_JOBS, MIN_JOB_CHARACTERS), MAX_JOB_CHARACTERS)
    jobs = []
    for i, text in enumerate(texts):
        cost += cost_of(text, max_characters)
        if cost >= job_cost or i + 1 == len(texts):
            jobs.append(slice(start, i + 1))
            start = i + 1
            cost = 0
    return jobs


cdef class Encoder:
    """Lends each call a `WordCache`, of which up to `max_caches` are kept. It holds no lock.

    A subclass has these methods:

    - `_new_cache()`;
    - `_tokenize_word(word)`, for the ids of a new word that is not plain, or None if they depend on
      the words around it;
    - `_tokenize_text(text)`, for the ids of a text with such a word, and unless `by_words` of all;
    - `_explaining_errors()`, for a context manager in which any error is raised again.
    """

    cdef readonly list idle_caches
    cdef Py_ssize_t max_caches
    cdef Progress first_progress

    def __init__(self, bint by_words, Py_ssize_t max_caches):
        self.idle_caches = []
        self.max_caches = max_caches
        self.first_progress = LACKS_WORDS if by_words else NEEDS_WHOLE

    cdef WordCache begin(self, list texts, Py_ssize_t max_characters):
        """Take a cache for some texts. The caller must own the list, and keep it until `end`."""
        cdef WordCache cache = self.idle_caches.pop() if self.idle_caches else self._new_cache()
        try:
            cache.begin(texts, max(max_characters, 0), self.first_progress)
        except UnicodeError:
            with self._explaining_errors():
                raise
        return cache

    cdef int tokenize(self, WordCache cache) except -1 nogil:
        """Fill in the ids of a cache's texts. Only unusual words and texts take the GIL."""
        if cache.append_unfinished():
            return 0
        with gil, self._explaining_errors():
            cache.add_missing_words(self._tokenize_word)
        if not cache.append_unfinished():
            with gil, self._explaining_errors():
                cache.append_whole_texts(self._tokenize_text)
        return 0

    cdef int end(self, WordCache cache) except -1:
        cache.keep_within_bounds()
        if len(self.idle_caches) < self.max_caches:
            self.idle_caches.append(cache)
        return 0

    def encode(
        self, list texts not None, const int32_t[::1] row_of_id not None,
        Py_ssize_t max_characters, Py_ssize_t max_tokens,
    ):
        """Return `(rows, offsets)`: text `i` has the tokens `rows[offsets[i]:offsets[i + 1]]`.

        A text is cut to `max_characters`, and then to `max_tokens`.
        """
        texts = texts[:]
        cdef WordCache cache = self.begin(texts, max_characters)
        cdef const Text* parsed = <Text*>cache.texts.data
        cdef Py_ssize_t i, n_texts = len(texts)
        cdef int64_t[::1] offsets = np.zeros(n_texts + 1, np.int64)
        with nogil:
            self.tokenize(cache)
            ids_to_rows(cache, &row_of_id[0], row_of_id.shape[0])
            for i in range(n_texts):
                offsets[i + 1] = offsets[i] + min(parsed[i].n_ids, max(max_tokens, 0))
        cdef int32_t[::1] rows = np.empty(offsets[n_texts], np.int32)
        for i in range(n_texts):
            if offsets[i + 1] > offsets[i]:
                memcpy(
                    &rows[offsets[i]], <int32_t*>cache.ids.data + parsed[i].first_id,
                    (offsets[i + 1] - offsets[i]) * sizeof(int32_t),
                )
        self.end(cache)
        return rows.base, offsets.base


cdef Py_ssize_t ids_to_rows(
    WordCache cache, const int32_t* row_of_id, Py_ssize_t n_tokens
) noexcept nogil:
    """Replace each id in a cache's work by its row or -1, and return their number."""
    cdef int32_t* ids = <int32_t*>cache.ids.data
    cdef Py_ssize_t i, n_ids = cache.ids.size // sizeof(int32_t)
    for i in range(n_ids):
        ids[i] = row_of_id[ids[i]] if 0 <= ids[i] < n_tokens else -1
    return n_ids


@cython.final
cdef class TextPooler:
    """Gives a text the mean of the rows that `encoder.encode` would give. Threads may share it.

    A call releases the GIL once, and makes no Python object for a usual text.
    """

    cdef Encoder encoder
    cdef object matrix  # keeps alive the memory that `source` points into
    cdef Matrix source
    cdef const int32_t[::1] row_of_id
    cdef Py_ssize_t max_characters, max_tokens
    cdef Divisor divisor

    def __cinit__(
        self, Encoder encoder not None, matrix, const int32_t[::1] row_of_id not None,
        Py_ssize_t max_characters, Py_ssize_t max_tokens, bint unit_length,
    ):
        self.encoder = encoder
        self.matrix = matrix
        self.source = as_matrix(matrix)
        self.row_of_id = row_of_id
        self.max_characters = max_characters
        self.max_tokens = max(max_tokens, 0)
        self.divisor = LENGTH if unit_length else PRESENT_ROWS

    cdef int pool(self, list texts, float* means) except -1:
        """Write a mean for each text of a list that the caller owns."""
        cdef WordCache cache = self.encoder.begin(texts, self.max_characters)
        cdef const Text* parsed = <Text*>cache.texts.data
        cdef Py_ssize_t i, n_rows, n_texts = len(texts)
        with nogil:
            self.encoder.tokenize(cache)
            n_rows = ids_to_rows(cache, &self.row_of_id[0], self.row_of_id.shape[0])
            for i in range(n_texts):
                write_mean(
                    &self.source, <int32_t*>cache.ids.data + parsed[i].first_id, NULL,
                    min(parsed[i].n_ids, self.max_tokens), n_rows - parsed[i].first_id,
                    self.divisor, &cache.sums, means + i * self.source.dim,
                )
        return self.encoder.end(cache)

    def mean(self, text):
        """Return the vector of one text."""
        cdef Py_buffer values  # A memoryview would take as long to make as a short text to pool.
        vector = empty_array(self.source.dim, FLOAT32)
        PyObject_GetBuffer(vector, &values, PyBUF_WRITABLE)
        try:
            self.pool([text], <float*>values.buf)
        finally:
            PyBuffer_Release(&values)
        return vector

    def means(self, list texts not None, float[:, ::1] means not None):
        """Set `means[i]` to the vector of `texts[i]`."""
        texts = texts[:]
        if means.shape[0] != len(texts) or means.shape[1] != self.source.dim:
            raise ValueError(f"expected {len(texts)} means of {self.source.dim} values")
        self.pool(texts, &means[0, 0])
