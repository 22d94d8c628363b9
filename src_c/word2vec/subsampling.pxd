"""A text whose frequent words are thinned out at random before windows are formed."""

from libc.stdint cimport int32_t, uint32_t, uint64_t

from common.rng cimport random_bits

ctypedef struct Text:
    const int32_t* tokens
    Py_ssize_t n_tokens
    const uint32_t* keep_thresholds  # a word stays when 32 random bits are at most its entry
    uint32_t n_words
    uint32_t last_threshold  # This entry stands for all later words too, so few need be cached.
    int window  # the most words on either side of a centre; each source says what 0 means


cdef inline Text empty_text(const uint32_t[::1] keep_thresholds, int window) noexcept nogil:
    """Return a text that has no tokens yet, for a vocabulary with these thresholds."""
    cdef uint32_t n_words = keep_thresholds.shape[0], last = max(n_words, 1) - 1
    while last and keep_thresholds[last - 1] == keep_thresholds[last]:
        last -= 1
    return Text(
        tokens=NULL, n_tokens=0, keep_thresholds=&keep_thresholds[0], n_words=n_words,
        last_threshold=last, window=window,
    )


cdef inline bint survives(const Text* text, int32_t token, uint64_t* rng) noexcept nogil:
    """Draw whether a token is in the vocabulary and survives subsampling."""
    # There is no branch here, because the processor could not predict it.
    cdef uint32_t threshold = text.keep_thresholds[min(<uint32_t>token, text.last_threshold)]
    return (<uint32_t>token < text.n_words) & (<uint32_t>random_bits(rng) <= threshold)
