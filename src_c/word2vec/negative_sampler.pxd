"""A stream of noise words.

Training waits on memory, and most of that on the rows of noise words. So each draw is used a few
times while its row is still in the cache. The uses lie far enough apart to meet different
contexts (reuse in neighbouring windows costs accuracy), and the distribution is unchanged.
"""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memmove

from common.rng cimport random_below, random_bits
from common.simd cimport prefetch

cdef enum:
    NOISE_BATCH = 256  # fresh draws
    USES = 8
    FEW_WORDS = 1000  # Their rows stay in the cache anyway, so every draw is fresh.
    REPEAT_REACH = 8  # a draw is marked if it may equal one of so many before it, as in a tile
    REPEAT_BIT = 30  # of the mark, above the bits of any word
    STREAM_LENGTH = USES * NOISE_BATCH

ctypedef struct Noise:
    const uint32_t* alias_table
    uint32_t n_words
    int lag  # fresh draws between two uses of one
    uint32_t* history  # (USES - 1) * lag + NOISE_BATCH draws, oldest first
    uint32_t* stream  # STREAM_LENGTH draws, of which the last `n_left` are unused
    int n_left


cdef inline void draw_batch(const Noise* noise, uint64_t* rng) noexcept nogil:
    """Add to the history, in two passes so that the table's cache misses overlap."""
    cdef int i, n_old = (USES - 1) * noise.lag
    cdef uint32_t[NOISE_BATCH] coins
    cdef uint32_t* drawn = noise.history + n_old
    cdef uint64_t bits, state = rng[0]
    cdef const uint32_t* entry
    memmove(noise.history, noise.history + NOISE_BATCH, n_old * sizeof(uint32_t))
    for i in range(NOISE_BATCH):
        bits = random_bits(&state)
        drawn[i], coins[i] = random_below(bits, noise.n_words), <uint32_t>bits
        prefetch(noise.alias_table + 2 * <uint64_t>drawn[i])
    for i in range(NOISE_BATCH):
        entry = noise.alias_table + 2 * <uint64_t>drawn[i]
        drawn[i] += (entry[1] - drawn[i]) * (coins[i] >= entry[0])
    rng[0] = state


cdef inline void restart_noise(Noise* noise, uint64_t* rng) noexcept nogil:
    for _ in range((USES - 1) * noise.lag // NOISE_BATCH + 1):
        draw_batch(noise, rng)
    noise.n_left = 0


cdef inline void refill_noise(const Noise* noise, uint64_t* rng) noexcept nogil:
    """Fill the stream, with fresh draws spread evenly through it."""
    cdef uint32_t[STREAM_LENGTH] words
    cdef uint32_t is_repeat
    cdef uint32_t* stream = noise.stream
    cdef int i, use, distance, lag = noise.lag if noise.n_words > FEW_WORDS else 0
    draw_batch(noise, rng)
    for use in range(USES):
        if use and noise.n_words <= FEW_WORDS:
            draw_batch(noise, rng)
        for i in range(NOISE_BATCH):
            words[i * USES + use] = noise.history[use * lag + i]
    for i in range(REPEAT_REACH):  # These follow the last stream, which is gone.
        stream[i] = words[i] | 1 << REPEAT_BIT
    for i in range(REPEAT_REACH, STREAM_LENGTH):
        is_repeat = 0
        for distance in range(1, 1 + REPEAT_REACH):
            is_repeat |= words[i] == words[i - distance]
        stream[i] = words[i] | is_repeat << REPEAT_BIT


cdef inline uint32_t next_noise(Noise* noise, uint64_t* rng) noexcept nogil:
    """Return the next word, with its `REPEAT_BIT`."""
    if noise.n_left == 0:
        refill_noise(noise, rng)
        noise.n_left = STREAM_LENGTH
    noise.n_left -= 1
    return noise.stream[STREAM_LENGTH - 1 - noise.n_left]
