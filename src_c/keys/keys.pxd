"""Packed keys: key `i` is the bytes `text[offsets[i]:offsets[i + 1]]`, of UTF-8 or an integer."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from common.rng cimport mix_bits


cdef inline Py_ssize_t check_offsets(const uint8_t[::1] text, const int64_t[::1] offsets) except -1:
    """Return the number of packed keys, after checking that all lie in their text."""
    cdef Py_ssize_t i
    cdef Py_ssize_t n = offsets.shape[0] - 1
    if n < 0:
        raise ValueError("the table of keys is damaged")
    for i in range(n):
        if not 0 <= offsets[i] <= offsets[i + 1] <= text.shape[0]:
            raise ValueError("the table of keys is damaged")
    return n


cdef inline uint64_t first_bytes(const uint8_t* key, Py_ssize_t length) noexcept nogil:
    """Return up to eight bytes as a little-endian number."""
    cdef uint64_t word = 0
    cdef Py_ssize_t i
    if length >= 8:
        memcpy(&word, key, 8)
    else:
        for i in range(length):
            word |= <uint64_t>key[i] << (8 * i)
    return word


cdef inline uint64_t hash_key(
    const uint8_t* key, Py_ssize_t length, uint64_t head
) noexcept nogil:
    """Hash a key whose `first_bytes` are `head`. Saved look-up tables depend on every bit."""
    cdef uint64_t state = mix_bits(head + <uint64_t>length * 0x9E3779B97F4A7C15ULL)
    cdef Py_ssize_t i = 8
    while i < length:
        state = mix_bits(state ^ first_bytes(key + i, length - i))
        i += 8
    return state


cdef enum:
    INTEGER_BYTES = 8


cdef inline void write_integer(int64_t value, uint8_t* key) noexcept nogil:
    """Write an integer key: big-endian with the sign flipped, so that byte order is numeric."""
    cdef int i
    for i in range(INTEGER_BYTES):
        key[i] = <uint8_t>((<uint64_t>value ^ (1ULL << 63)) >> (56 - 8 * i))


cdef inline int64_t read_integer(const uint8_t* key) noexcept nogil:
    """Return the integer that `write_integer` wrote."""
    cdef uint64_t value = 0
    cdef int i
    for i in range(INTEGER_BYTES):
        value = value << 8 | key[i]
    return <int64_t>(value ^ (1ULL << 63))
