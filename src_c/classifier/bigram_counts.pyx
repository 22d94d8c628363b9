"""Estimates how often the buckets of word bigrams occur, which a fitted model does not record."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from classifier.features cimport extend_ngram, hash_word, ngram_bucket, start_ngram
from keys.keys cimport check_offsets


def likely_bigrams(
    const uint8_t[::1] text, const int64_t[::1] offsets, const int64_t[::1] n_partners,
    uint32_t n_buckets,
):
    """Return the buckets of the bigrams of each packed word `i` with the first `n_partners[i]`."""
    cdef Py_ssize_t i, j, place = 0, n_words = check_offsets(text, offsets)
    cdef uint64_t first
    if n_partners.shape[0] != n_words or n_buckets == 0:
        raise ValueError("there must be buckets, and a number of partners for each word")
    if n_words and not 0 <= np.min(n_partners) <= np.max(n_partners) <= n_words:
        raise ValueError(f"a word can have 0 to {n_words} partners")
    found = np.empty(np.sum(n_partners), np.uint32)
    cdef uint32_t[::1] buckets = found
    cdef uint32_t[::1] hashes = np.empty(n_words, np.uint32)
    with nogil:
        for i in range(n_words):
            hashes[i] = hash_word(&text[offsets[i]], offsets[i + 1] - offsets[i])
        for i in range(n_words):
            first = start_ngram(hashes[i])
            for j in range(n_partners[i]):
                buckets[place] = ngram_bucket(extend_ngram(first, hashes[j]), n_buckets)
                place += 1
    return found.view(np.int32)
