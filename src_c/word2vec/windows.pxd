"""Subsampling and context windows, shared by the objectives of word2vec."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from common.rng cimport random_below, random_bits
from text.tokens cimport LINE_END

cdef enum:
    LINE_CONTEXTS = 100  # the most that a word meets when the whole line is its window
    LINE_REACH = 5000  # how far outside a segment they are looked for
    LOOK_AHEAD = 4  # words past a window that may be read, to prefetch their rows
    MARGIN_SCAN = 50000  # bounds the search for a margin through words that are all dropped

ctypedef struct Text:
    const int32_t* tokens
    Py_ssize_t n_tokens
    const uint32_t* keep  # a word stays when 32 random bits are at most its entry
    uint32_t n_words
    int window  # 0 for the whole line

# The words of one stretch of text that survive subsampling. Centres run from `first` to `stop`;
# the words on either side are only context, so no pair is lost where two segments meet.
ctypedef struct Segment:
    int32_t* words
    int first
    int stop
    int line_start
    int line_stop
    int reach  # of the latest window

ctypedef struct Window:
    int centre
    int start
    int stop


cdef inline int margin(int window) noexcept nogil:
    return window if window else LINE_REACH


cdef inline Py_ssize_t segment_capacity(Py_ssize_t length, int window) noexcept nogil:
    return length + 3 * margin(window) + LOOK_AHEAD + 3


cdef inline int open_text(
    Text* text, const int32_t[::1] tokens, const int64_t[:, ::1] segments, Py_ssize_t n_rates,
    Py_ssize_t max_length,
) except -1:
    cdef Py_ssize_t i
    cdef int64_t start, stop
    text.tokens, text.n_tokens = &tokens[0], tokens.shape[0]
    if segments.shape[0] != n_rates or segments.shape[1] != 2:
        raise ValueError("each segment needs a start, a stop and a rate")
    for i in range(n_rates):
        start, stop = segments[i, 0], segments[i, 1]
        if not 0 <= start <= stop <= min(text.n_tokens, start + max_length):
            raise ValueError(f"segment {i} is too long, or outside the text")
    return 0


cdef inline bint survives(const Text* text, int32_t token, uint64_t* rng) noexcept nogil:
    # Kept free of branches: whether a word survives cannot be predicted.
    cdef bint known = <uint32_t>token < text.n_words
    return known & (<uint32_t>random_bits(rng) <= text.keep[token * known])


cdef inline void load_segment(
    const Text* text, Py_ssize_t start, Py_ssize_t stop, uint64_t* rng, Segment* segment
) noexcept nogil:
    cdef int32_t* words = segment.words
    cdef int reach = margin(text.window), n = reach + 1, left = n
    cdef uint64_t state = rng[0]
    cdef Py_ssize_t i = start - 1
    while i >= max(0, start - MARGIN_SCAN) and left > 1 and text.tokens[i] != LINE_END:
        words[left - 1] = text.tokens[i]
        left -= survives(text, text.tokens[i], &state)
        i -= 1
    words[left - 1] = LINE_END
    segment.first, segment.line_stop = n, left - 1
    for i in range(start, stop):
        words[n] = text.tokens[i]
        n += survives(text, text.tokens[i], &state) | (text.tokens[i] == LINE_END)
    segment.stop = n
    for i in range(stop, min(text.n_tokens, stop + MARGIN_SCAN)):
        if n == segment.stop + reach or text.tokens[i] == LINE_END:
            break
        words[n] = text.tokens[i]
        n += survives(text, text.tokens[i], &state)
    words[n] = LINE_END
    segment.reach = random_below(random_bits(&state), text.window)
    rng[0] = state


cdef inline bint next_window(const Text* text, Segment* segment, Window* window) noexcept nogil:
    """Advance to the next word that has a context; return False when none is left.

    The reach goes round from 1 to the window, from a random start in each segment. Every word has
    a uniform reach, as with a draw of its own, but the processor can predict the loops over it.
    """
    cdef int centre
    while segment.first < segment.stop:
        centre = segment.first
        segment.first += 1
        if centre > segment.line_stop:
            segment.line_stop += 1
            segment.line_start = segment.line_stop
            while segment.words[segment.line_stop] != LINE_END:
                segment.line_stop += 1
        if centre == segment.line_stop or segment.line_stop - segment.line_start < 2:
            continue
        window[0] = Window(centre, segment.line_start, segment.line_stop)
        if text.window:
            segment.reach = segment.reach + 1 if segment.reach < text.window else 1
            window.start = max(window.start, centre - segment.reach)
            window.stop = min(window.stop, centre + segment.reach + 1)
        return True
    return False


cdef inline int most_contexts(int window) noexcept nogil:
    return 2 * window if window else LINE_CONTEXTS


cdef inline int count_contexts(const Text* text, const Window* window) noexcept nogil:
    return min(window.stop - window.start - 1, most_contexts(text.window))


cdef inline int context_place(
    const Window* window, int i, int n_contexts, uint64_t* rng
) noexcept nogil:
    """Return where in the segment context `i` is. A long line is sampled."""
    cdef int n_others = window.stop - window.start - 1
    cdef int place = window.start + (
        i if n_contexts == n_others else <int>random_below(random_bits(rng), n_others)
    )
    return place + (place >= window.centre)
