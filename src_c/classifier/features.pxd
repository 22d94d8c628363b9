"""fastText's hashes of words and word n-grams, which training and prediction must share.

The n-gram of the words `i` to `j` has the bucket `ngram % n_buckets`, where:

    ngram = start_ngram(hashes[i])
    for k in range(i + 1, j + 1):
        ngram = extend_ngram(ngram, hashes[k])

Unknown words and the end token `</s>` take part. Subwords are in vectors/subwords.pxd.
"""

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t


cdef inline uint32_t hash_word(const uint8_t* word, Py_ssize_t length) noexcept nogil:
    """Return the FNV-1a hash of a word's bytes, each with its sign extended."""
    cdef uint32_t fnv = 2166136261U
    cdef Py_ssize_t i
    for i in range(length):
        fnv = (fnv ^ <uint32_t><int8_t>word[i]) * 16777619U
    return fnv


cdef inline uint64_t start_ngram(uint32_t word_hash) noexcept nogil:
    """Return the hash of an n-gram's first word. fastText extends its sign to 64 bits."""
    return <uint64_t><int64_t><int32_t>word_hash


cdef inline uint64_t extend_ngram(uint64_t ngram, uint32_t word_hash) noexcept nogil:
    """Return the hash of an n-gram with one more word."""
    return ngram * 116049371ULL + start_ngram(word_hash)


cdef inline uint32_t ngram_bucket(uint64_t ngram, uint32_t n_buckets) noexcept nogil:
    """Return the bucket of an n-gram of two words or more. `n_buckets` must not be 0."""
    return <uint32_t>(ngram % n_buckets)
