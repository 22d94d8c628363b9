"""Lists the buckets of words' character n-grams."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.stdlib cimport free

from common.buffers cimport Buffer, as_bytes
from keys.keys cimport check_offsets
from vectors.subwords cimport NgramHashing, append_ngram_buckets, make_hashing


def hash_ngrams(
    const uint8_t[::1] text, const int64_t[::1] offsets, int shortest, int longest,
    uint32_t n_buckets, bint code_points=False,
):
    """Return the buckets of the n-grams of packed words, as `(buckets, starts)`.

    Word `i` is `text[offsets[i]:offsets[i + 1]]`, and has `buckets[starts[i]:starts[i + 1]]`.
    """
    cdef Buffer buckets = Buffer(NULL, 0, 0)
    cdef Py_ssize_t i, length
    cdef NgramHashing hashing = make_hashing(shortest, longest, n_buckets, code_points)
    check_offsets(text, offsets)
    all_starts = np.zeros(offsets.shape[0], np.int64)
    cdef int64_t[::1] starts = all_starts
    try:
        with nogil:
            for i in range(offsets.shape[0] - 1):
                length = offsets[i + 1] - offsets[i]
                append_ngram_buckets(&text[offsets[i]], length, hashing, &buckets)
                starts[i + 1] = buckets.size // sizeof(int32_t)
        return np.frombuffer(as_bytes(&buckets), np.int32), all_starts
    finally:
        free(buckets.data)
