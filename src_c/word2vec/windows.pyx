"""Word2vec's source of examples: the words of a window predict its centre.

Frequent words are subsampled first, and words outside the vocabulary are dropped, so windows
reach across both. No window crosses the end of a line. sgd/examples.pxd describes the interface.
"""

cimport cython
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from common.rng cimport random_below, random_bits
from common.scratch cimport allocate
from sgd.examples cimport SOURCE_CAPSULE, Example, ExampleSource
from text.tokens cimport LINE_END
from word2vec.subsampling cimport Text, empty_text, survives

cpdef enum:
    WHOLE_LINE_CONTEXTS = 100  # the most contexts of one word, when the whole line is its window
    WHOLE_LINE_MARGIN = 5000  # how many words outside a segment such contexts may lie

cdef enum:
    PREFETCH_DISTANCE = 4  # The row of the word this far past the widest window is prefetched.
    MAX_MARGIN_SCAN = 50000  # bounds the search for a margin through tokens that are all dropped

# The words of one segment that survive subsampling, between two margins. The margins serve only
# as contexts, so that no pair is lost where two segments meet. The integers index `words`.
ctypedef struct Segment:
    int32_t* words
    int next_center
    int centers_stop  # where the right margin begins
    int line_start  # of the line that holds the latest centre
    int line_stop
    int radius  # of the latest window: its number of words on either side

ctypedef struct WindowState:
    Text text
    Segment segment


@cython.final
cdef class WindowSource:
    """One thread's windows over segments of up to `max_segment_length` tokens.

    Word `i` survives subsampling with probability `keep_thresholds[i] / (2**32 - 1)`. A `window`
    of 0 is the whole line. With `cbow` the mean of the contexts predicts the centre; without it,
    each context does so alone (skip-gram).
    """

    cdef WindowState state
    cdef ExampleSource source
    cdef Py_ssize_t max_segment_length
    cdef const int32_t[::1] tokens
    cdef list memory  # keeps alive all that the pointers refer to

    def __init__(
        self, const uint32_t[::1] keep_thresholds, *, int window, bint cbow,
        Py_ssize_t max_segment_length,
    ):
        cdef uint32_t n_words = keep_thresholds.shape[0]
        # There is room for two margins and their line ends, and to read ahead for prefetching.
        cdef Py_ssize_t capacity = max_segment_length + 3 * margin(window) + PREFETCH_DISTANCE + 3
        self.memory = [keep_thresholds]
        self.max_segment_length = max_segment_length
        self.state.text = empty_text(keep_thresholds, window)
        self.state.segment.words = <int32_t*>allocate(self.memory, capacity * sizeof(int32_t))
        self.source = ExampleSource(
            state=&self.state, load_segment=load_segment, next_examples=next_windows,
            n_input_ids=n_words, n_targets=n_words,
            max_inputs=2 * window if window else WHOLE_LINE_CONTEXTS,
            averages_inputs=cbow, is_symmetric=True,
        )

    @property
    def capsule(self):
        """A pointer to the `ExampleSource`, which is valid while this object lives."""
        return PyCapsule_New(&self.source, SOURCE_CAPSULE, NULL)

    def open(self, const int32_t[::1] tokens, const int64_t[:, ::1] segments):
        """Read from `tokens`, after checking that each `(start, stop)` can be loaded from them."""
        cdef Py_ssize_t i
        cdef int64_t start, stop
        for i in range(segments.shape[0]):
            start, stop = segments[i, 0], segments[i, 1]
            if not 0 <= start <= stop <= min(tokens.shape[0], start + self.max_segment_length):
                raise ValueError(f"segment {i} is too long, or outside the text")
        self.tokens = tokens
        self.state.text.tokens = &tokens[0]
        self.state.text.n_tokens = tokens.shape[0]


cdef inline int margin(int window) noexcept nogil:
    """Return the most words that are kept as contexts on either side of a segment."""
    return window if window else WHOLE_LINE_MARGIN


cdef void load_segment(
    void* state, Py_ssize_t start, Py_ssize_t stop, uint64_t* shared_rng
) noexcept nogil:
    """Subsample the tokens from `start` to `stop`, and a margin on either side, into the segment.

    Each token is written to the next free place, which advances only if the token survives.
    """
    cdef Text text = (<WindowState*>state).text  # copies, which can stay in registers
    cdef uint64_t rng = shared_rng[0]
    cdef Segment* segment = &(<WindowState*>state).segment
    cdef int32_t* words = segment.words
    cdef int max_margin = margin(text.window)
    cdef int left = max_margin + 1, right = left  # the words so far are `words[left:right]`

    cdef Py_ssize_t i = start - 1
    while i >= max(0, start - MAX_MARGIN_SCAN) and left > 1 and text.tokens[i] != LINE_END:
        words[left - 1] = text.tokens[i]
        left -= survives(&text, text.tokens[i], &rng)
        i -= 1
    words[left - 1] = LINE_END
    segment.line_stop = left - 1

    segment.next_center = right
    for i in range(start, stop):
        words[right] = text.tokens[i]
        right += survives(&text, text.tokens[i], &rng) | (text.tokens[i] == LINE_END)
    segment.centers_stop = right

    for i in range(stop, min(text.n_tokens, stop + MAX_MARGIN_SCAN)):
        if right == segment.centers_stop + max_margin or text.tokens[i] == LINE_END:
            break
        words[right] = text.tokens[i]
        right += survives(&text, text.tokens[i], &rng)
    words[right] = LINE_END
    segment.radius = random_below(random_bits(&rng), text.window)
    shared_rng[0] = rng


cdef int next_windows(void* state, Example* examples, int capacity) noexcept nogil:
    """Write an example for each of the next words that have a context, and return how many.

    The radius cycles from 1 to the window, from a random start in each segment. So each word's
    radius is uniform, as with a draw of its own, but the processor can predict the loops over it.
    """
    cdef Segment segment = (<WindowState*>state).segment  # a copy, which can stay in registers
    cdef int window = (<WindowState*>state).text.window
    cdef uint32_t upcoming, n_words = (<WindowState*>state).text.n_words
    cdef int center, start, stop, n_examples = 0
    while n_examples < capacity and segment.next_center < segment.centers_stop:
        center = segment.next_center
        segment.next_center += 1
        if center > segment.line_stop:
            segment.line_stop += 1
            segment.line_start = segment.line_stop
            while segment.words[segment.line_stop] != LINE_END:
                segment.line_stop += 1
        start, stop = segment.line_start, segment.line_stop
        if center == stop or stop - start < 2:
            continue
        if window:
            segment.radius = segment.radius + 1 if segment.radius < window else 1
            start = max(start, center - segment.radius)
            stop = min(stop, center + segment.radius + 1)
        # Past the segment's words lie line ends, and tokens that were dropped.
        upcoming = segment.words[center + window + PREFETCH_DISTANCE]
        examples[n_examples] = Example(
            ids=segment.words + start, n_inputs=stop - start - 1, gap=center - start,
            target=segment.words[center], upcoming_id=upcoming if upcoming < n_words else 0,
        )
        n_examples += 1
    (<WindowState*>state).segment = segment
    return n_examples
