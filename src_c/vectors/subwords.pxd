"""The character n-grams of a word, hashed as fastText hashes them."""

from libc.stdint cimport int8_t, uint8_t, uint32_t

from common.buffers cimport Buffer, append

ctypedef struct NgramHashing:
    int shortest  # characters
    int longest
    uint32_t n_buckets


cdef inline NgramHashing make_hashing(int shortest, int longest, uint32_t n_buckets) except *:
    if n_buckets == 0:
        raise ValueError("there are no buckets")
    return NgramHashing(shortest, longest, n_buckets)


cdef inline uint8_t byte_at(const uint8_t* word, Py_ssize_t length, Py_ssize_t i) noexcept nogil:
    """Return byte `i` of `<word>`."""
    return c"<" if i == 0 else c">" if i > length else word[i - 1]


cdef inline int append_ngram_buckets(
    const uint8_t* word, Py_ssize_t length, NgramHashing hashing, Buffer* buckets
) except -1 nogil:
    cdef Py_ssize_t start, i
    cdef uint32_t state, bucket
    cdef int n
    for start in range(length + 2):
        if byte_at(word, length, start) & 0xC0 == 0x80:
            continue
        state, i, n = 2166136261U, start, 0  # FNV-1a
        while i < length + 2 and n < hashing.longest:
            while True:  # one character; fastText extends the sign of each byte
                state = (state ^ <uint32_t><int8_t>byte_at(word, length, i)) * 16777619U
                i += 1
                if i == length + 2 or byte_at(word, length, i) & 0xC0 != 0x80:
                    break
            n += 1
            if n >= hashing.shortest and not (n == 1 and (start == 0 or i == length + 2)):
                bucket = state % hashing.n_buckets
                append(buckets, &bucket, sizeof(bucket))
    return 0
