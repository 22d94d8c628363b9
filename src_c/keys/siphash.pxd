"""SipHash-2-4 (Aumasson and Bernstein 2012), with a salt as its key.

Unlike the hashes of the look-up tables, it cannot be run backwards to the text.
"""

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

from keys.keys cimport first_bytes

ctypedef struct Salt:
    uint64_t low
    uint64_t high


cdef inline Salt read_salt(bytes data) except *:
    """Return 16 bytes as the two halves of SipHash's key."""
    cdef Salt salt
    if data is None or len(data) != sizeof(Salt):
        raise ValueError("a salt must have 16 bytes")
    memcpy(&salt, <const char*>data, sizeof(Salt))
    return salt


cdef inline uint64_t rotate_left(uint64_t x, int bits) noexcept nogil:
    return x << bits | x >> (64 - bits)


cdef inline void sip_round(uint64_t* v) noexcept nogil:
    """Mix the four words of the state: the paper's SipRound."""
    v[0] += v[1]
    v[2] += v[3]
    v[1] = rotate_left(v[1], 13) ^ v[0]
    v[3] = rotate_left(v[3], 16) ^ v[2]
    v[0] = rotate_left(v[0], 32)
    v[2] += v[1]
    v[0] += v[3]
    v[1] = rotate_left(v[1], 17) ^ v[2]
    v[3] = rotate_left(v[3], 21) ^ v[0]
    v[2] = rotate_left(v[2], 32)


cdef inline void absorb(uint64_t* v, uint64_t word) noexcept nogil:
    """Take eight bytes of the message into the state, with two rounds."""
    v[3] ^= word
    sip_round(v)
    sip_round(v)
    v[0] ^= word


cdef inline uint64_t siphash(Salt salt, const uint8_t* text, Py_ssize_t length) noexcept nogil:
    """Return the 64-bit hash of `length` bytes."""
    cdef uint64_t[4] v
    cdef Py_ssize_t done = 0
    v[0] = salt.low ^ 0x736F6D6570736575ULL
    v[1] = salt.high ^ 0x646F72616E646F6DULL
    v[2] = salt.low ^ 0x6C7967656E657261ULL
    v[3] = salt.high ^ 0x7465646279746573ULL
    while done + 8 <= length:
        absorb(v, first_bytes(text + done, 8))
        done += 8
    absorb(v, first_bytes(text + done, length - done) | <uint64_t>length << 56)
    v[2] ^= 0xFF
    for _ in range(4):
        sip_round(v)
    return v[0] ^ v[1] ^ v[2] ^ v[3]
