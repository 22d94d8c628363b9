"""The full softmax loss, for a batch of examples at a time through BLAS."""

cimport cython
from libc.stdint cimport int32_t

from common.blas cimport gemm
from common.rows cimport check_padded, mean_of_rows, add_change_to_rows, vector_width
from common.scratch cimport allocate
from sgd.examples cimport Example, count_used_inputs, input_id
from sgd.hot_rows cimport shared_view
from sgd.input_rows cimport new_input_rows, trainable_row
from sgd.softmax_loss cimport softmax_gradient

include "worker.pxi"

cpdef enum:
    # More targets of one softmax share this many steps' worth of learning rate, because the sum of
    # their full steps would overshoot.
    FULL_RATE_TARGETS = 20

cdef enum:
    # A batch ends once it holds one target this often, since stale steps on one row add up.
    MAX_TARGET_REPEATS = 3


@cython.final
cdef class SoftmaxWorker(Worker):
    """Trains the padded matrices `inputs` and `outputs` in place, `batch_size` examples at a time.

    Inputs that are marked in `is_frozen` do not change.

    A softmax for each input of an example would be slow. So if the source does not average its
    inputs, the example is reversed: its target predicts all its inputs, with one softmax. Only a
    symmetric source, such as skip-gram's, allows that; others must give one input an example.
    """

    cdef float[:, ::1] outputs
    cdef bint is_reversed
    cdef int batch_size
    cdef int next_queued  # The examples before this one in the queue are done.
    # Row `i` of each of these arrays belongs to example `i` of the batch.
    cdef int* n_inputs
    cdef int32_t* ids  # `ids_stride` to a row: the target, and then the inputs
    cdef float* hidden  # the mean of the rows that predict
    cdef float* moved_hidden  # the same after its step
    cdef float* scores  # `scores_stride` to a row; they are overwritten by their gradients
    cdef float* overlaps  # the dot products of those gradients with each other
    cdef Py_ssize_t ids_stride, scores_stride
    cdef float** rows  # the addresses of the rows that predict in one example

    def __init__(
        self, source, float[:, ::1] inputs, float[:, ::1] outputs, *, Py_ssize_t dim,
        int batch_size, is_frozen=None,
    ):
        super().__init__(source, dim)
        check_padded(inputs, self.source.n_input_ids, dim)
        check_padded(outputs, self.source.n_targets, dim)
        self.is_reversed = not self.source.averages_inputs and self.source.is_symmetric
        if not (self.source.averages_inputs or self.is_reversed or self.source.max_inputs == 1):
            raise ValueError("the softmax needs averaged inputs, single ones or a symmetric source")
        self.memory.append(inputs)
        self.outputs = outputs
        self.batch_size = batch_size
        self.ids_stride = 1 + self.source.max_inputs
        self.scores_stride = vector_width(self.source.n_targets)
        self.inputs = new_input_rows(
            shared_view(inputs), self.source.n_input_ids, is_frozen, self.source.max_inputs,
            self.memory,
        )
        cdef Py_ssize_t column_bytes = batch_size * sizeof(float)
        self.n_inputs = <int*>allocate(self.memory, batch_size * sizeof(int))
        self.ids = <int32_t*>allocate(self.memory, batch_size * self.ids_stride * sizeof(int32_t))
        self.hidden = <float*>allocate(self.memory, self.width * column_bytes)
        self.moved_hidden = <float*>allocate(self.memory, self.width * column_bytes)
        self.scores = <float*>allocate(self.memory, self.scores_stride * column_bytes)
        self.overlaps = <float*>allocate(self.memory, batch_size * column_bytes)
        self.rows = <float**>allocate(self.memory, self.source.max_inputs * sizeof(float*))

    cdef void train_segment(self, float learning_rate) noexcept nogil:
        """Train on the loaded segment, batch by batch."""
        cdef int n_examples
        while (n_examples := self.collect_batch()):
            self.train_batch(n_examples, learning_rate)

    cdef inline const Example* next_example(self) noexcept nogil:
        """Return the segment's next example, or NULL if none is left."""
        if self.next_queued == self.n_queued:
            self.drop_examples(self.n_queued)
            self.next_queued = 0
            if not self.fetch_examples():
                return NULL
        self.next_queued += 1
        return &self.queue[self.next_queued - 1]

    cdef int collect_batch(self) noexcept nogil:
        """Copy the next batch's targets and inputs to `ids`, and return its number of examples."""
        cdef const Example* example
        cdef int32_t* ids
        cdef int i, n_inputs, n_repeats, n_examples = 0
        while n_examples < self.batch_size:
            example = self.next_example()
            if example == NULL:
                break
            n_inputs = count_used_inputs(example, self.source.max_inputs)
            ids = self.ids + n_examples * self.ids_stride
            ids[0] = example.target
            for i in range(n_inputs):
                ids[1 + i] = input_id(example, i, n_inputs, &self.rng)
            self.n_inputs[n_examples] = n_inputs
            n_examples += 1
            n_repeats = 0
            for i in range(n_examples):
                n_repeats += self.ids[i * self.ids_stride] == example.target
            if n_repeats == MAX_TARGET_REPEATS:
                break
        return n_examples

    cdef int list_predicting_rows(self, int example) noexcept nogil:
        """Write to `rows` the input rows whose mean predicts in an example; return how many."""
        cdef const int32_t* ids = self.ids + example * self.ids_stride + (not self.is_reversed)
        cdef int i, n_rows = 1 if self.is_reversed else self.n_inputs[example]
        for i in range(n_rows):
            self.rows[i] = trainable_row(&self.inputs, ids[i], i)
        return n_rows

    cdef void add_sequential_correction(self, int n_examples) noexcept nogil:
        """Correct `moved_hidden` as if each example had seen the earlier ones' output updates.

        With gradients `G`, this adds `strictly_lower(G @ G.T) @ hidden`. Without it the outputs
        would outgrow the inputs, as sgns_tile.pxd explains.
        """
        cdef Py_ssize_t i, j, n = n_examples, width = self.width
        gemm(
            b"N", b"T", n, n, self.source.n_targets, self.scores, self.scores_stride,
            self.scores, self.scores_stride, 0, self.overlaps, n,
        )
        for i in range(n):
            for j in range(i, n):
                self.overlaps[i * n + j] = 0
        gemm(
            b"N", b"N", n, width, n, self.overlaps, n, self.hidden, width,
            1, self.moved_hidden, width,
        )

    cdef void train_batch(self, int n_examples, float learning_rate) noexcept nogil:
        """Take one SGD step on the collected batch, in all output rows and in its input rows."""
        cdef Py_ssize_t i, width = self.width, n_outputs = self.source.n_targets
        cdef Py_ssize_t outputs_stride = self.outputs.shape[1]
        cdef float* outputs = &self.outputs[0, 0]
        cdef int n_rows, n_targets
        for i in range(n_examples):
            n_rows = self.list_predicting_rows(i)
            mean_of_rows(
                self.rows, n_rows, width, self.hidden + i * width, self.moved_hidden + i * width
            )
        # scores = hidden @ outputs.T
        gemm(
            b"N", b"T", n_examples, n_outputs, width, self.hidden, width, outputs, outputs_stride,
            0, self.scores, self.scores_stride,
        )
        for i in range(n_examples):
            n_targets = self.n_inputs[i] if self.is_reversed else 1
            self.loss += softmax_gradient(
                self.scores + i * self.scores_stride, n_outputs,
                self.ids + i * self.ids_stride + self.is_reversed, n_targets,
                learning_rate * min(n_targets, FULL_RATE_TARGETS) / n_targets,
            )
            self.n_predictions += n_targets
        # moved_hidden += gradients @ outputs
        gemm(
            b"N", b"N", n_examples, width, n_outputs, self.scores, self.scores_stride,
            outputs, outputs_stride, 1, self.moved_hidden, width,
        )
        self.add_sequential_correction(n_examples)
        # outputs += gradients.T @ hidden
        gemm(
            b"T", b"N", n_outputs, width, n_examples, self.scores, self.scores_stride,
            self.hidden, width, 1, outputs, outputs_stride,
        )
        for i in range(n_examples):
            n_rows = self.list_predicting_rows(i)
            add_change_to_rows(
                self.rows, n_rows, width, self.moved_hidden + i * width, self.hidden + i * width
            )
