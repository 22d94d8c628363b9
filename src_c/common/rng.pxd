"""SplitMix64 (Steele, Lea and Flood 2014), a random generator whose state is one integer."""

from libc.stdint cimport uint32_t, uint64_t


cdef inline uint64_t mix_bits(uint64_t x) noexcept nogil:
    """Return a one-to-one hash of `x` in which every bit depends on every bit of `x`."""
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


cdef inline uint64_t random_bits(uint64_t* state) noexcept nogil:
    """Advance a generator's state, and return 64 random bits."""
    state[0] += 0x9E3779B97F4A7C15ULL
    return mix_bits(state[0])


cdef inline uint32_t random_below(uint64_t bits, uint32_t bound) noexcept nogil:
    """Map the high 32 of these random `bits` to a nearly uniform integer in [0, bound)."""
    return <uint32_t>(((bits >> 32) * bound) >> 32)
