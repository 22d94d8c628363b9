"""The character n-grams of a word, hashed as fastText hashes them, or as gensim once did."""

from libc.stdint cimport int8_t, uint8_t, uint32_t

from common.buffers cimport Buffer, append

ctypedef struct NgramHashing:
    int shortest  # the least and the most characters in an n-gram
    int longest
    uint32_t n_buckets
    bint code_points  # whether a character is hashed as its code point, and not byte by byte


cdef inline NgramHashing make_hashing(
    int shortest, int longest, uint32_t n_buckets, bint code_points
) except *:
    """Return the settings as a struct, or raise `ValueError` if there are no buckets."""
    if n_buckets == 0:
        raise ValueError("there are no buckets")
    return NgramHashing(shortest, longest, n_buckets, code_points)


cdef inline uint8_t byte_at(const uint8_t* word, Py_ssize_t length, Py_ssize_t i) noexcept nogil:
    """Return byte `i` of the word between its boundary marks, as in `<word>`."""
    return c"<" if i == 0 else c">" if i > length else word[i - 1]


cdef inline bint is_continuation(uint8_t byte) noexcept nogil:
    """Return whether a byte of UTF-8 continues a character."""
    return byte & 0xC0 == 0x80


cdef inline uint32_t extend_code_point(uint32_t code_point, uint8_t byte) noexcept nogil:
    """Return the part of a character's code point that is known after one more byte of UTF-8."""
    if is_continuation(byte):
        return code_point << 6 | byte & 0x3F
    return byte & (0x7F if byte < 0x80 else 0x1F if byte < 0xF0 else 0x07)


cdef inline int append_ngram_buckets(
    const uint8_t* word, Py_ssize_t length, NgramHashing hashing, Buffer* buckets
) except -1 nogil:
    """Append to `buckets` the bucket of each n-gram of `<word>`, as 32-bit integers.

    `word` is `length` bytes of UTF-8. A bucket is the n-gram's FNV-1a hash modulo the number of
    buckets. A boundary mark alone is no n-gram, except under gensim's hash of code points.
    """
    cdef Py_ssize_t start, i, end = length + 2
    cdef uint32_t fnv, bucket, code_point = 0
    cdef uint8_t byte
    cdef int n_characters
    cdef bint is_lone_mark
    for start in range(end):
        if is_continuation(byte_at(word, length, start)):
            continue
        fnv = 2166136261U
        i = start
        n_characters = 0
        while i < end and n_characters < hashing.longest:
            while True:  # Hash one character. fastText extends the sign of each byte.
                byte = byte_at(word, length, i)
                if hashing.code_points:
                    code_point = extend_code_point(code_point, byte)
                else:
                    fnv = (fnv ^ <uint32_t><int8_t>byte) * 16777619U
                i += 1
                if i == end or not is_continuation(byte_at(word, length, i)):
                    break
            if hashing.code_points:
                fnv = (fnv ^ code_point) * 16777619U
            n_characters += 1
            is_lone_mark = n_characters == 1 and (start == 0 or i == end)
            if n_characters >= hashing.shortest and (hashing.code_points or not is_lone_mark):
                bucket = fnv % hashing.n_buckets
                append(buckets, &bucket, sizeof(bucket))
    return 0
