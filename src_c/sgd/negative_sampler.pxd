"""A stream of negative samples, drawn from an alias table.

Training waits on memory, and mostly for the rows of negative samples. So each draw is used a few
times while its row is still in the cache. The uses lie far enough apart to meet different inputs
(reuse in neighbouring windows costs accuracy), and the distribution is unchanged.
"""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memmove

from common.rng cimport random_below, random_bits
from common.simd cimport prefetch

cdef enum:
    DRAWS_PER_REFILL = 256
    USES_PER_DRAW = 8
    STREAM_LENGTH = USES_PER_DRAW * DRAWS_PER_REFILL
    MAX_CACHED_TARGETS = 1000  # This many rows stay in the cache anyway, so no draw is reused.
    # A sample is flagged if it may equal one of this many before it, and so share a tile with it.
    REPEAT_DISTANCE = 8
    REPEAT_BIT = 30  # holds that flag, above the bits of any target

ctypedef struct NegativeSampler:
    const uint32_t* alias_table  # `n_targets` pairs of (threshold, alias)
    uint32_t n_targets
    int reuse_lag  # the number of fresh draws between two uses of one draw
    uint32_t* history  # (USES_PER_DRAW - 1) * reuse_lag + DRAWS_PER_REFILL draws, oldest first
    uint32_t* stream  # STREAM_LENGTH samples, of which the last `n_left` are unused
    int n_left


cdef inline void draw_targets(
    const uint32_t* alias_table, uint32_t n_targets, uint32_t* drawn, int n_draws, uint64_t* rng
) noexcept nogil:
    """Write `n_draws` independent draws, which may be up to `DRAWS_PER_REFILL`.

    The table is read in a second pass, so that its cache misses overlap.
    """
    cdef uint32_t[DRAWS_PER_REFILL] coins
    cdef uint64_t bits, state = rng[0]
    cdef const uint32_t* entry
    cdef int i
    for i in range(n_draws):
        bits = random_bits(&state)
        drawn[i] = random_below(bits, n_targets)
        coins[i] = <uint32_t>bits
        prefetch(alias_table + 2 * <uint64_t>drawn[i])
    for i in range(n_draws):  # A coin that reaches the threshold picks the alias.
        entry = alias_table + 2 * <uint64_t>drawn[i]
        drawn[i] += (entry[1] - drawn[i]) * (coins[i] >= entry[0])
    rng[0] = state


cdef inline void draw_into_history(const NegativeSampler* sampler, uint64_t* rng) noexcept nogil:
    """Drop the oldest `DRAWS_PER_REFILL` draws from the history, and append as many fresh ones."""
    cdef int n_kept = (USES_PER_DRAW - 1) * sampler.reuse_lag
    memmove(sampler.history, sampler.history + DRAWS_PER_REFILL, n_kept * sizeof(uint32_t))
    draw_targets(
        sampler.alias_table, sampler.n_targets, sampler.history + n_kept, DRAWS_PER_REFILL, rng
    )


cdef inline void restart_sampler(NegativeSampler* sampler, uint64_t* rng) noexcept nogil:
    """Replace the whole history and empty the stream, so that only `rng` decides what follows."""
    for _ in range((USES_PER_DRAW - 1) * sampler.reuse_lag // DRAWS_PER_REFILL + 1):
        draw_into_history(sampler, rng)
    sampler.n_left = 0


cdef inline void refill_stream(const NegativeSampler* sampler, uint64_t* rng) noexcept nogil:
    """Fill the stream with fresh draws and earlier ones, interleaved, and flag the repeats."""
    cdef uint32_t[STREAM_LENGTH] samples
    cdef uint32_t is_repeat
    cdef uint32_t* stream = sampler.stream
    cdef bint reuses_draws = sampler.n_targets > MAX_CACHED_TARGETS
    cdef int i, use, distance, lag = sampler.reuse_lag if reuses_draws else 0
    draw_into_history(sampler, rng)
    for use in range(USES_PER_DRAW):
        if use and not reuses_draws:
            draw_into_history(sampler, rng)
        for i in range(DRAWS_PER_REFILL):
            samples[i * USES_PER_DRAW + use] = sampler.history[use * lag + i]
    for i in range(REPEAT_DISTANCE):  # The samples before these are gone, so any may be a repeat.
        stream[i] = samples[i] | 1 << REPEAT_BIT
    for i in range(REPEAT_DISTANCE, STREAM_LENGTH):
        is_repeat = 0
        for distance in range(1, 1 + REPEAT_DISTANCE):
            is_repeat |= samples[i] == samples[i - distance]
        stream[i] = samples[i] | is_repeat << REPEAT_BIT


cdef inline const uint32_t* take_negatives(
    NegativeSampler* sampler, int* n_samples, uint64_t* rng
) noexcept nogil:
    """Return the next negative samples, each with its flag in `REPEAT_BIT`.

    `n_samples` gives how many are wanted, and is lowered where the stream ends before that.
    """
    if sampler.n_left == 0:
        refill_stream(sampler, rng)
        sampler.n_left = STREAM_LENGTH
    n_samples[0] = min(n_samples[0], sampler.n_left)
    sampler.n_left -= n_samples[0]
    return sampler.stream + STREAM_LENGTH - sampler.n_left - n_samples[0]
