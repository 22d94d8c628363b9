"""zlib's CRC-32, several times as fast for long data (the Chorba method of Russell 2024).

A CRC is the remainder of the data, read as a polynomial, and so stays the same when a multiple of
the CRC's polynomial is subtracted. x^300 + x^155 + x^117 + x^89 + 1 is such a multiple, and so is
its 128th power, whose terms lie whole words apart. Subtracting it clears a word with four XORs
into later ones. zlib gets only the last few words, which cannot be cleared.
"""

import zlib

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy, memmove, memset

cdef enum:
    # How many 64-bit words below the leading term each other term lies.
    LAG_1 = 2 * (300 - 155)
    LAG_2 = 2 * (300 - 117)
    LAG_3 = 2 * (300 - 89)
    SPAN = 2 * 300
    CHUNK = 2048  # words, which stay in the L1 cache together with the SPAN before them


cdef inline uint64_t carry_into(const uint64_t* place) noexcept nogil:
    """Return what clearing the earlier words XORs into the word at `place`."""
    return place[-LAG_1] ^ place[-LAG_2] ^ place[-LAG_3] ^ place[-SPAN]


def crc32(const uint8_t[::1] data):
    """Return the same checksum as `zlib.crc32(data)`, without the GIL for long data."""
    cdef Py_ssize_t n_cleared = data.shape[0] // 8 - SPAN
    if n_cleared <= 0:
        return zlib.crc32(data)

    cdef uint64_t window[SPAN + CHUNK]  # the last SPAN cleared words, and then a chunk
    cdef uint64_t* chunk = &window[SPAN]
    cdef uint64_t rest[SPAN]
    cdef uint64_t word
    cdef Py_ssize_t i, n_words, start = 0
    with nogil:
        memset(window, 0, 8 * SPAN)
        # CRC-32 inverts the data's first four bytes. These ones are carried into them alone.
        memset(window, 0xFF, 4)
        while start < n_cleared:
            n_words = min(<Py_ssize_t> CHUNK, n_cleared - start)
            for i in range(n_words):
                memcpy(&word, &data[8 * (start + i)], 8)
                chunk[i] = word ^ carry_into(chunk + i)
            memmove(window, &window[n_words], 8 * SPAN)
            start += n_words

        memset(chunk, 0, 8 * SPAN)  # The last words are not cleared, and so carry nothing.
        memcpy(rest, &data[8 * n_cleared], 8 * SPAN)
        for i in range(SPAN):
            rest[i] ^= carry_into(chunk + i)

    # This starting value undoes zlib's own inversion.
    checksum = zlib.crc32((<char*> rest)[:8 * SPAN], 0xFFFFFFFF)
    return zlib.crc32(data[8 * (n_cleared + SPAN):], checksum)
