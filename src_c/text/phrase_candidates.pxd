"""Candidates for phrases: two words of a line with only connectors between them.

A candidate is known by a 64-bit polynomial hash of its joined spelling, which follows from its
words' hashes. So `a_b c`, `a b_c` and the word `a_b_c` are counted as the one key that they make.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from common.rng cimport mix_bits
from common.simd cimport prefetch

cdef enum:
    BATCH = 256  # candidates whose slots are prefetched together
    AHEAD = 48  # tokens, by which their words are prefetched

ctypedef struct Word:
    uint64_t hash
    uint64_t tail  # the hash of the delimiter and then the word
    uint64_t shift  # the base to the power of the tail's length
    uint32_t length
    uint8_t is_connector
    uint8_t is_word  # neither that nor a line end

ctypedef struct Candidate:
    uint64_t hash
    Py_ssize_t first  # places in the text
    Py_ssize_t last
    int64_t count


cdef inline uint64_t base() noexcept nogil:
    return 0x9E3779B97F4A7C15ULL


cdef inline uint64_t extend(uint64_t hash, const uint8_t* text, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        hash = hash * base() + text[i] + 1
    return hash


cdef inline uint64_t key_of(uint64_t hash) noexcept nogil:
    return mix_bits(hash) | 1


cdef inline uint64_t phrase_key(uint64_t hash, uint64_t first, uint64_t last) noexcept nogil:
    """The score depends on the end words, so their lengths are part of what a phrase is."""
    return key_of(hash ^ (first << 32 | last) * base())


cdef inline Word hashed_word(
    const uint8_t* text, Py_ssize_t length, const uint8_t* delimiter, Py_ssize_t n_between
) noexcept nogil:
    cdef uint64_t hash = extend(0, text, length), power = base() ** <uint64_t>length
    cdef uint64_t tail = extend(0, delimiter, n_between) * power + hash
    return Word(hash, tail, power * base() ** <uint64_t>n_between, length, False, True)


cdef inline int list_candidates(
    const int32_t* ids, const Word* words, uint32_t n_words, Py_ssize_t* position, Py_ssize_t stop,
    Py_ssize_t end, Candidate* batch,
) noexcept nogil:
    """List up to `BATCH` that start from `position` to `stop` and end before `end`."""
    cdef Py_ssize_t i = position[0], first = i, keep
    cdef uint64_t hash = 0, is_open = 0
    cdef const Word* word
    cdef int n = 0
    while i < end and first < stop and n < BATCH:
        prefetch(words + ids[min(i + AHEAD, end - 1)])
        word = words + min(<uint32_t>ids[i], n_words)
        hash = hash * word.shift + word.tail
        batch[n].hash, batch[n].first, batch[n].last = hash, first, i
        n += is_open & word.is_word
        # Connectors cannot be predicted, so a mask keeps the state or starts it again.
        keep = -<Py_ssize_t>(is_open & word.is_connector)
        hash = (hash & keep) | (word.hash & ~keep)
        first = (first & keep) | (i & ~keep)
        is_open = (keep & 1) | word.is_word
        i += 1
    position[0] = first if i < end else end
    return n
