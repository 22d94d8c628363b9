# The base class of the losses that train a few output rows for each example. It adds hot rows and
# replicas to `Worker`.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int64_t, uint64_t

from common.rows cimport check_padded
from replicas.row_copies cimport REPLICA_CAPSULE, Replica, new_row_copies
from sgd.hot_rows cimport MatrixView, merge_hot_rows, sample_partner_length, view_with_hot_rows
from sgd.input_rows cimport new_input_rows

include "sgd/worker.pxi"


cdef class HogwildWorker(Worker):
    """Trains the padded matrices `inputs` and `outputs` in place; call `flush` at the end.

    `hot_inputs` and `hot_outputs` name the rows of which this thread keeps private copies. Inputs
    that are marked in `is_frozen` do not change.

    A worker that `is_replica` trains copies of the rows that it uses, for `Supersteps` to merge.
    """

    cdef MatrixView outputs
    cdef Replica as_replica
    cdef uint64_t n_batches  # since the last flush
    cdef float learning_rate  # of the latest segment

    def __init__(
        self, source, float[:, ::1] inputs, float[:, ::1] outputs, *, Py_ssize_t dim,
        hot_inputs=None, hot_outputs=None, is_frozen=None, bint is_replica=False,
    ):
        super().__init__(source, dim)
        check_padded(inputs, self.source.n_input_ids, dim)
        check_padded(outputs, self.source.n_targets, dim)
        self.memory += [inputs, outputs]
        self.outputs = view_with_hot_rows(outputs, hot_outputs, self.memory)
        self.inputs = new_input_rows(
            view_with_hot_rows(inputs, hot_inputs, self.memory), self.source.n_input_ids,
            is_frozen, self.source.max_inputs, self.memory,
        )
        if is_replica:
            if self.inputs.matrix.n_hot or self.outputs.n_hot:
                raise ValueError("a replica can have no hot rows")
            self.inputs.matrix.copies = new_row_copies(inputs, self.memory)
            self.outputs.copies = new_row_copies(outputs, self.memory)
            self.as_replica.worker, self.as_replica.train = <void*>self, train_replica
            self.as_replica.matrices[0] = self.inputs.matrix.copies
            self.as_replica.matrices[1] = self.outputs.copies

    @property
    def replica(self):
        """A pointer to the `Replica`, which is valid while this object lives."""
        if not self.as_replica.worker:
            raise ValueError("this worker is no replica")
        return PyCapsule_New(&self.as_replica, REPLICA_CAPSULE, NULL)

    def flush(self):
        """Merge this thread's copies of hot rows with the shared matrices."""
        self.merge_both_matrices(merge_all=True)
        self.n_batches = 0

    cdef inline void end_batch(self, const float* input, const float* output) noexcept nogil:
        """Merge the hot rows that are due.

        `input` and `output` are a sample of the batch, whose lengths set each other's curvature.
        """
        self.n_batches += 1
        sample_partner_length(&self.inputs.matrix, output, self.width)
        sample_partner_length(&self.outputs, input, self.width)
        self.merge_both_matrices(False)

    cdef void merge_both_matrices(self, bint merge_all) noexcept nogil:
        """Merge the hot input and output rows that are due, or all of them."""
        merge_hot_rows(&self.inputs.matrix, self.n_batches, self.learning_rate, merge_all)
        merge_hot_rows(&self.outputs, self.n_batches, self.learning_rate, merge_all)

    cdef int fill_queue(self) noexcept nogil:
        """Fill the queue with examples, and return its length."""
        while self.n_queued < BATCH_EXAMPLES and self.fetch_examples():
            pass
        return self.n_queued


cdef void train_replica(
    void* worker, const int64_t* segments, const float* learning_rates, Py_ssize_t n_segments,
    uint64_t seed, double* totals,
) noexcept nogil:
    """Do `Replica.train` for a `HogwildWorker`."""
    (<Worker>worker).train_job(segments, learning_rates, n_segments, seed)
    totals[0] += (<Worker>worker).loss
    totals[1] += (<Worker>worker).n_predictions
