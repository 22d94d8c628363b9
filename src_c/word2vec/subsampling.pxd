"""A text whose frequent words are thinned out at random before windows are formed."""

from libc.stdint cimport int32_t, uint32_t, uint64_t

from common.rng cimport random_bits

ctypedef struct Text:
    const int32_t* tokens
    Py_ssize_t n_tokens
    const uint32_t* keep_thresholds  # a word stays when 32 random bits are at most its entry
    uint32_t n_words
    int window  # the most words on either side of a centre; each source says what 0 means


cdef inline bint survives(const Text* text, int32_t token, uint64_t* rng) noexcept nogil:
    """Draw whether a token is in the vocabulary and survives subsampling."""
    # There is no branch here, because the processor could not predict it.
    cdef bint is_known = <uint32_t>token < text.n_words
    return is_known & (<uint32_t>random_bits(rng) <= text.keep_thresholds[token * is_known])
