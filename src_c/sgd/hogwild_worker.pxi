# The base class of the losses that train a few output rows for each example. It adds hot rows,
# replicas and output shards to `Worker`.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int64_t, uint32_t, uint64_t

from common.rows cimport check_padded
from replicas.row_copies cimport REPLICA_CAPSULE, Replica, new_row_copies
from sgd.hot_rows cimport MatrixView, merge_hot_rows, sample_partner_length, view_with_hot_rows
from sgd.input_rows cimport new_input_rows

include "sgd/worker.pxi"


cdef class HogwildWorker(Worker):
    """Trains the padded matrices `inputs` and `outputs` in place; call `flush` at the end.

    `hot_inputs` and `hot_outputs` name the rows of which this thread keeps private copies. Inputs
    that are marked in `is_frozen` do not change.

    In sharded training the worker predicts only the targets `shard::n_shards`. `outputs` then holds
    those targets alone, and `row_of_id` gives each input's row.

    A worker that `is_replica` trains copies of the rows that it uses, for `Supersteps` to merge.
    """

    cdef MatrixView outputs
    cdef Replica as_replica
    cdef uint32_t shard, n_shards
    cdef uint64_t n_batches  # since the last flush
    cdef float learning_rate  # of the latest segment

    def __init__(
        self, source, float[:, ::1] inputs, float[:, ::1] outputs, *, Py_ssize_t dim,
        hot_inputs=None, hot_outputs=None, is_frozen=None, row_of_id=None, uint32_t shard=0,
        uint32_t n_shards=1, bint is_replica=False,
    ):
        if shard >= n_shards:
            raise ValueError("there is no such shard")
        super().__init__(source, dim)
        check_padded(inputs, self.source.n_input_ids, dim)
        check_padded(outputs, (<Py_ssize_t>self.source.n_targets - shard - 1) // n_shards + 1, dim)
        self.memory += [inputs, outputs]
        self.shard, self.n_shards = shard, n_shards
        self.outputs = view_with_hot_rows(outputs, hot_outputs, self.memory)
        self.inputs = new_input_rows(
            view_with_hot_rows(inputs, hot_inputs, self.memory), self.source.n_input_ids,
            row_of_id, is_frozen, self.source.max_inputs, self.memory,
        )
        if is_replica:
            if self.inputs.row_of_id or self.inputs.matrix.n_hot or self.outputs.n_hot:
                raise ValueError("a replica can have neither hot rows nor row_of_id")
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
        """Fill the queue with examples whose targets are in this shard, and return its length.

        Their targets are renumbered as rows of the shard's output matrix.
        """
        cdef int i, n_kept = self.n_queued
        cdef uint32_t target, shard = self.shard, n_shards = self.n_shards
        while self.n_queued < BATCH_EXAMPLES and self.fetch_examples():
            if n_shards > 1:
                for i in range(n_kept, self.n_queued):
                    target = self.queue[i].target
                    self.queue[n_kept] = self.queue[i]
                    self.queue[n_kept].target = target // n_shards
                    n_kept += target % n_shards == shard
                self.n_queued = n_kept
        return self.n_queued


cdef void train_replica(
    void* worker, const int64_t* segments, const float* learning_rates, Py_ssize_t n_segments,
    uint64_t seed, double* totals,
) noexcept nogil:
    """Do `Replica.train` for a `HogwildWorker`."""
    (<Worker>worker).train_job(segments, learning_rates, n_segments, seed)
    totals[0] += (<Worker>worker).loss
    totals[1] += (<Worker>worker).n_predictions
