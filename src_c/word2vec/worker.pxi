# What the workers of word2vec's objectives share: the text, and the loop over its segments.

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from word2vec.input_rows cimport Inputs
from common.rows cimport vector_width
from common.scratch cimport allocate
from word2vec.windows cimport Segment, Text, load_segment, open_text, segment_capacity


cdef class TextWorker:
    """One thread's state. `keep` holds each word's chance to survive subsampling, of 2**32 - 1."""

    cdef Text text
    cdef Segment segment
    cdef Inputs inputs
    cdef Py_ssize_t width, max_segment
    cdef bint cbow
    cdef uint64_t rng
    cdef double loss
    cdef int64_t n_predictions
    cdef list memory  # keeps alive all that the pointers refer to

    def __init__(
        self, const uint32_t[::1] keep, Py_ssize_t dim, int window, bint cbow,
        Py_ssize_t max_segment,
    ):
        self.memory = [keep]
        self.text = Text(NULL, 0, &keep[0], keep.shape[0], window)
        self.cbow, self.width, self.max_segment = cbow, vector_width(dim), max_segment
        self.segment.words = <int32_t*>allocate(
            self.memory, segment_capacity(max_segment, window) * sizeof(int32_t)
        )

    def train(
        self, const int32_t[::1] tokens, const int64_t[:, ::1] segments, const float[::1] rates,
        uint64_t seed,
    ):
        """Train on each `(start, stop)` at its rate; return the loss and how many terms it sums."""
        cdef Py_ssize_t i
        open_text(&self.text, tokens, segments, rates.shape[0], self.max_segment)
        self.rng, self.loss, self.n_predictions = seed, 0, 0
        with nogil:
            self.start_job()
            for i in range(segments.shape[0]):
                load_segment(&self.text, segments[i, 0], segments[i, 1], &self.rng, &self.segment)
                self.train_segment(rates[i])
        return self.loss, self.n_predictions

    def flush(self):
        """Exchange the changes of any private rows with the shared matrices."""

    cdef void start_job(self) noexcept nogil:
        pass

    cdef void train_segment(self, float rate) noexcept nogil:
        pass
