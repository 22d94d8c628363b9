# The base class of every loss: a source of examples, and the loop over the segments of a job.
# It is included, because each loss is a module that is built for several instruction sets.

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memmove

from common.rows cimport vector_width
from sgd.examples cimport SOURCE_CAPSULE, Example, ExampleSource
from sgd.input_rows cimport InputRows

cpdef enum:
    # The most examples that a loss takes at a time. Hot rows are merged between such batches.
    BATCH_EXAMPLES = 256


cdef class Worker:
    """One thread's state: its source of examples, its random numbers and its sum of losses.

    A subclass is a loss, and implements `train_segment`. examples.pxd describes the source.
    """

    cdef object source_owner
    cdef ExampleSource source
    cdef Example[BATCH_EXAMPLES] queue  # examples that the source has given, in order
    cdef int n_queued
    cdef InputRows inputs
    cdef Py_ssize_t width  # `dim`, rounded up to whole SIMD vectors
    cdef uint64_t rng
    cdef double loss
    cdef int64_t n_predictions
    cdef list memory  # keeps alive all that the pointers refer to

    def __init__(self, source, Py_ssize_t dim):
        self.source_owner = source
        self.source = (<ExampleSource*>PyCapsule_GetPointer(source.capsule, SOURCE_CAPSULE))[0]
        self.width = vector_width(dim)
        self.memory = []

    def train(
        self, tokens, const int64_t[:, ::1] segments, const float[::1] learning_rates,
        uint64_t seed,
    ):
        """Train on each `(start, stop)` of `segments`, at that segment's learning rate.

        Return the sum of the losses, and the number of predictions in that sum.
        """
        if segments.shape[0] != learning_rates.shape[0] or segments.shape[1] != 2:
            raise ValueError("each segment needs a start, a stop and a learning rate")
        self.open(tokens, segments)
        with nogil:
            self.train_job(&segments[0, 0], &learning_rates[0], segments.shape[0], seed)
        return self.loss, self.n_predictions

    def open(self, tokens, segments):
        """Check that the source can load these segments, and point it at their tokens."""
        self.source_owner.open(tokens, segments)

    def flush(self):
        """Merge this thread's copies of hot rows, if it has any, with the shared matrices."""

    cdef void train_job(
        self, const int64_t* segments, const float* learning_rates, Py_ssize_t n_segments,
        uint64_t seed,
    ) noexcept nogil:
        """Train on segments that have been opened, and set `loss` and `n_predictions`."""
        cdef Py_ssize_t i
        self.rng = seed
        self.loss = 0
        self.n_predictions = 0
        self.start_job()
        for i in range(n_segments):
            self.source.load_segment(
                self.source.state, segments[2 * i], segments[2 * i + 1], &self.rng
            )
            self.train_segment(learning_rates[i])

    cdef void start_job(self) noexcept nogil:
        """Reset any state that must follow from the job's seed alone."""

    cdef void train_segment(self, float learning_rate) noexcept nogil:
        """Train on every example of the loaded segment, adding to `loss` and `n_predictions`."""

    cdef inline int fetch_examples(self) noexcept nogil:
        """Ask the source to fill the free end of the queue, and return how many it added."""
        cdef int n_added = self.source.next_examples(
            self.source.state, self.queue + self.n_queued, BATCH_EXAMPLES - self.n_queued
        )
        self.n_queued += n_added
        return n_added

    cdef inline void drop_examples(self, int n_done) noexcept nogil:
        """Remove the first `n_done` examples from the queue."""
        self.n_queued -= n_done
        memmove(self.queue, self.queue + n_done, self.n_queued * sizeof(Example))
