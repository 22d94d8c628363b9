"""The character n-grams of words, hashed as fastText hashes them."""

import numpy as np

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t
from libc.stdlib cimport free

from buffers cimport Buffer, append, as_bytes
from keys cimport check_offsets

cdef uint32_t FNV_START = 2166136261U
cdef uint32_t FNV_PRIME = 16777619


cdef inline uint8_t byte_at(const uint8_t* word, Py_ssize_t length, Py_ssize_t i) noexcept nogil:
    """Return byte `i` of `<word>`."""
    return c"<" if i == 0 else c">" if i > length else word[i - 1]


cdef int add_ngrams(
    const uint8_t* word, Py_ssize_t length, int shortest, int longest, uint32_t n_buckets,
    Buffer* found,
) except -1 nogil:
    cdef Py_ssize_t start, i
    cdef uint32_t state, bucket
    cdef int n
    for start in range(length + 2):
        if byte_at(word, length, start) & 0xC0 == 0x80:
            continue
        state, i, n = FNV_START, start, 0
        while i < length + 2 and n < longest:
            while True:  # one character; fastText extends the sign of each byte
                state = (state ^ <uint32_t><int8_t>byte_at(word, length, i)) * FNV_PRIME
                i += 1
                if i == length + 2 or byte_at(word, length, i) & 0xC0 != 0x80:
                    break
            n += 1
            if n >= shortest and not (n == 1 and (start == 0 or i == length + 2)):
                bucket = state % n_buckets
                append(found, &bucket, sizeof(bucket))
    return 0


def hash_ngrams(
    const uint8_t[::1] text, const int64_t[::1] offsets, int shortest, int longest,
    uint32_t n_buckets,
):
    """Return `(buckets, starts)`: word `i` has `buckets[starts[i]:starts[i + 1]]`."""
    cdef Buffer found = Buffer(NULL, 0, 0)
    cdef Py_ssize_t i, length
    check_offsets(text, offsets)
    if n_buckets == 0:
        raise ValueError("there are no buckets")
    all_starts = np.zeros(offsets.shape[0], np.int64)
    cdef int64_t[::1] starts = all_starts
    try:
        with nogil:
            for i in range(offsets.shape[0] - 1):
                length = offsets[i + 1] - offsets[i]
                add_ngrams(&text[offsets[i]], length, shortest, longest, n_buckets, &found)
                starts[i + 1] = found.size // sizeof(int32_t)
        return np.frombuffer(as_bytes(&found), np.int32), all_starts
    finally:
        free(found.data)
