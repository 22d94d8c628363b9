"""The two losses that are sums of logistic regressions: negative sampling and hierarchical softmax.

Both turn a target into a short list of output rows, each with a label of 0 or 1. In negative
sampling the list is the target's own row and a few random ones. In hierarchical softmax it is the
nodes on the target's path through a Huffman tree. sgns_tile.pxd trains inputs against such a list.

A batch of examples has all its output rows listed first, so that they can be prefetched.
"""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from common.rows cimport prefetch_row
from common.scratch cimport allocate
from common.simd cimport LANES, prefetch
from replicas.row_copies cimport RowCopies, claim_slots, fill_slots
from sgd.examples cimport Example, count_used_inputs, input_id
from sgd.hot_rows cimport MatrixView, row_address
from sgd.input_rows cimport InputRows, stored_row, trainable_row
from sgd.logistic_loss cimport LossProduct, total_loss, zero_loss
from sgd.negative_sampler cimport (
    REPEAT_BIT, STREAM_LENGTH, USES_PER_DRAW, NegativeSampler, restart_sampler, take_negatives,
)
from sgd.sgns_tile cimport PREFETCH_AHEAD, TILE_INPUTS, TILE_OUTPUTS, Tile, label_bits, train_tile
from word2vec.mean_inputs cimport MEAN_GROUP, MEAN_PREFETCH_AHEAD, MeanGroup, train_mean_group

include "hogwild_worker.pxi"

cdef enum:
    BATCH_OUTPUT_ROWS = 4096  # A batch ends early once it has listed this many.
    MAY_REPEAT = 2  # is added to the label of a row that may equal one of the few before it
    # A negative sample is reused after this many examples' worth of fresh draws. With
    # `USES_PER_DRAW` uses of each draw, that is about 40 examples later.
    REUSE_LAG_EXAMPLES = 5
    COPY_AHEAD = 8  # A replica prefetches this many of the rows that it is yet to copy.

cdef float FULL_TILE_RATE = 0.05  # the highest default learning rate, at which a tile is stable
cdef float MAX_TILE_RATE_SUM = 0.4  # past that, the rates of a tile's inputs may add up to this


@cython.final
cdef class LogisticWorker(HogwildWorker):
    """A `HogwildWorker` that trains on one example at a time, by plain SGD.

    For negative sampling, give the `alias_table` of the targets and the number of
    `negatives`. For hierarchical softmax, give the `paths` of a Huffman tree.
    """

    cdef int negatives  # 0 in hierarchical softmax
    cdef NegativeSampler sampler
    cdef const int64_t[::1] path_offsets
    cdef const uint32_t[::1] path_steps
    cdef int max_tile_inputs  # how many inputs may step from the same scores in this segment
    # The batch's lists of output rows, end to end, and the length of each list.
    cdef uint32_t* output_ids
    cdef float** output_rows
    cdef uint8_t* output_labels
    cdef int* list_lengths
    cdef int[BATCH_EXAMPLES + 1] output_starts  # of each example's lists
    # For each example, how many input and output rows a replica must have copied to train it.
    cdef uint32_t[BATCH_EXAMPLES][2] n_copies_needed
    cdef float** input_rows  # of the examples that are being trained
    cdef float* means  # of those examples' inputs
    cdef float* scores  # of those means
    cdef (float*)[TILE_INPUTS] input_copies

    def __init__(
        self, source, inputs, outputs, *, alias_table=None, int negatives=0, paths=None, **options
    ):
        super().__init__(source, inputs, outputs, **options)
        self.memory.append(alias_table)
        cdef Py_ssize_t max_lists = self.count_output_lists(self.source.max_inputs)
        if paths:
            self.set_paths(paths)
            self.allocate_batch(max_lists, np.diff(self.path_offsets).max())
        else:
            self.set_sampler(alias_table, outputs.shape[0], negatives, max_lists)
            self.allocate_batch(max_lists, 1 + negatives)

    cdef int set_sampler(
        self, const uint32_t[:, ::1] alias_table, Py_ssize_t n_targets, int negatives,
        Py_ssize_t max_lists,
    ) except -1:
        """Set up negative sampling, for examples with up to `max_lists` lists of output rows."""
        if alias_table.shape[0] != n_targets or alias_table.shape[1] != 2 or negatives < 1:
            raise ValueError("the alias table is for another vocabulary, or nothing is drawn")
        cdef int lag = REUSE_LAG_EXAMPLES * negatives * min(max_lists, 16)
        cdef Py_ssize_t history_length = USES_PER_DRAW * lag + STREAM_LENGTH
        self.negatives = negatives
        self.sampler = NegativeSampler(
            alias_table=&alias_table[0, 0], n_targets=n_targets, reuse_lag=lag,
            history=<uint32_t*>allocate(self.memory, history_length * sizeof(uint32_t)),
            stream=<uint32_t*>allocate(self.memory, STREAM_LENGTH * sizeof(uint32_t)), n_left=0,
        )
        return 0

    cdef int set_paths(self, paths) except -1:
        """Set up hierarchical softmax with the `(offsets, steps)` of a Huffman tree's paths."""
        self.path_offsets, self.path_steps = paths
        if self.path_offsets.shape[0] != self.source.n_targets + 1:
            raise ValueError("the tree is for another vocabulary")
        return 0

    cdef int allocate_batch(self, Py_ssize_t max_lists, Py_ssize_t max_list_length) except -1:
        """Allocate the scratch space, for examples with up to `max_lists` lists of output rows."""
        # Past the last list, rows are prefetched or scored in vain, and labels are read.
        cdef Py_ssize_t n_spare = max(<int>PREFETCH_AHEAD, <int>MEAN_PREFETCH_AHEAD)
        cdef Py_ssize_t n_outputs = BATCH_OUTPUT_ROWS + max_lists * max_list_length + n_spare
        cdef Py_ssize_t n_inputs = MEAN_GROUP * self.source.max_inputs
        cdef Py_ssize_t n_scores = MEAN_GROUP * max_list_length + LANES
        cdef Py_ssize_t i, row_bytes = self.width * sizeof(float)
        self.output_ids = <uint32_t*>allocate(self.memory, n_outputs * sizeof(uint32_t))
        self.output_rows = <float**>allocate(self.memory, n_outputs * sizeof(float*))
        self.output_labels = <uint8_t*>allocate(self.memory, n_outputs)
        self.list_lengths = <int*>allocate(self.memory, BATCH_EXAMPLES * max_lists * sizeof(int))
        self.input_rows = <float**>allocate(self.memory, n_inputs * sizeof(float*))
        self.means = <float*>allocate(self.memory, MEAN_GROUP * row_bytes)
        self.scores = <float*>allocate(self.memory, n_scores * sizeof(float))
        cdef float* copies = <float*>allocate(self.memory, TILE_INPUTS * row_bytes)
        for i in range(TILE_INPUTS):
            self.input_copies[i] = copies + i * self.width
        for i in range(n_outputs):
            self.output_rows[i] = self.means
        return 0

    cdef void start_job(self) noexcept nogil:
        """Restart the negative samples from the job's seed."""
        if self.negatives:
            restart_sampler(&self.sampler, &self.rng)

    cdef void train_segment(self, float learning_rate) noexcept nogil:
        """Train on the loaded segment batch by batch, and merge hot rows between the batches."""
        cdef int n_examples
        self.learning_rate = learning_rate
        self.max_tile_inputs = TILE_INPUTS
        if learning_rate > FULL_TILE_RATE:
            self.max_tile_inputs = max(1, <int>(MAX_TILE_RATE_SUM / learning_rate))
        while self.fill_queue():
            n_examples = self.list_output_rows()
            if self.source.averages_inputs:
                self.train_mean_inputs(n_examples)
            else:
                self.train_each_input(n_examples)
            self.drop_examples(n_examples)
            self.end_batch(
                self.means if self.source.averages_inputs else self.input_rows[0],
                self.output_rows[(self.n_batches + 1) % self.list_lengths[0]],
            )

    cdef inline int count_output_lists(self, int n_inputs) noexcept nogil:
        """Return how many lists of output rows an example needs: one for each tile of inputs."""
        return 1 if self.source.averages_inputs else (n_inputs + TILE_INPUTS - 1) // TILE_INPUTS

    cdef int list_output_rows(self) noexcept nogil:
        """List the output rows and labels of the first queued examples, which make up a batch.

        Return the number of those examples. A negative sample that equals its target is left out.
        """
        cdef uint32_t* ids = self.output_ids
        cdef uint8_t* labels = self.output_labels
        cdef int* list_length = self.list_lengths
        cdef const uint32_t* samples
        cdef uint32_t target, negative
        cdef int n_wanted, n_samples, list_start, n_inputs, n_examples = 0
        cdef Py_ssize_t i, n_rows = 0
        if not self.negatives:
            self.prefetch_paths()
        while n_examples < self.n_queued and n_rows < BATCH_OUTPUT_ROWS:
            target = self.queue[n_examples].target
            n_inputs = count_used_inputs(&self.queue[n_examples], self.source.max_inputs)
            for _ in range(self.count_output_lists(n_inputs)):
                list_start = n_rows
                if self.negatives:
                    ids[n_rows] = target
                    labels[n_rows] = 1
                    n_rows += 1
                    n_wanted = self.negatives
                    while n_wanted:
                        n_samples = n_wanted
                        samples = take_negatives(&self.sampler, &n_samples, &self.rng)
                        n_wanted -= n_samples
                        for i in range(n_samples):
                            negative = samples[i]
                            labels[n_rows] = (negative >> REPEAT_BIT) * MAY_REPEAT
                            negative &= (1 << REPEAT_BIT) - 1
                            ids[n_rows] = negative
                            n_rows += negative != target
                else:
                    for i in range(self.path_offsets[target], self.path_offsets[target + 1]):
                        ids[n_rows] = self.path_steps[i] >> 1
                        labels[n_rows] = self.path_steps[i] & 1
                        n_rows += 1
                list_length[0] = n_rows - list_start
                list_length += 1
            n_examples += 1
            self.output_starts[n_examples] = n_rows
        if self.outputs.copies:
            self.claim_rows(n_examples)
        self.find_output_rows(n_rows)
        return n_examples

    cdef inline void prefetch_paths(self) noexcept nogil:
        """Prefetch the paths of the queued targets, in a loop whose cache misses overlap."""
        cdef int i
        for i in range(self.n_queued):
            prefetch(&self.path_steps[self.path_offsets[self.queue[i].target]])
            prefetch(&self.path_steps[self.path_offsets[self.queue[i].target + 1]])

    cdef inline void find_output_rows(self, Py_ssize_t n_rows) noexcept nogil:
        """Turn the listed ids into addresses, and touch the rows of the batch."""
        cdef MatrixView outputs = self.outputs  # copies, which the compiler can keep in registers
        cdef const uint32_t* ids = self.output_ids
        cdef float** rows = self.output_rows
        cdef Py_ssize_t i
        for i in range(n_rows):
            rows[i] = row_address(&outputs, ids[i])
        # In a large matrix, the first prefetch of a row waits for its address to be translated.
        # Touching the batch's rows in one burst lets those waits overlap.
        for i in range(n_rows):
            prefetch(rows[i])
        for i in range(self.n_queued):
            prefetch(stored_row(&self.inputs, self.queue[i].upcoming_id))

    cdef void claim_rows(self, int n_examples) noexcept nogil:
        """Give a replica's slots to the rows of a batch, in the order of their first uses."""
        cdef RowCopies* inputs = self.inputs.matrix.copies
        cdef RowCopies* outputs = self.outputs.copies
        cdef const Example* example
        cdef const int32_t* start = NULL  # Windows overlap, and this run of ids has its slots.
        cdef const int32_t* stop = NULL
        cdef Py_ssize_t i, first, n_new
        for i in range(n_examples):
            example = &self.queue[i]
            if not start <= example.ids <= stop:
                start = stop = example.ids
            n_new = example.ids + example.n_inputs + (example.gap < example.n_inputs) - stop
            claim_slots(inputs, <const uint32_t*>stop, n_new)
            stop += max(0, n_new)
            first = self.output_starts[i]
            claim_slots(outputs, self.output_ids + first, self.output_starts[i + 1] - first)
            self.n_copies_needed[i][0] = inputs.n_slots
            self.n_copies_needed[i][1] = outputs.n_slots

    cdef inline void copy_rows(self, int last_example) noexcept nogil:
        """In a replica, copy the rows of the batch's examples up to this one."""
        if self.outputs.copies:
            fill_slots(self.inputs.matrix.copies, self.n_copies_needed[last_example][0], COPY_AHEAD)
            fill_slots(self.outputs.copies, self.n_copies_needed[last_example][1], COPY_AHEAD)

    cdef inline int list_input_rows(
        self, const Example* queued, float** rows, int* n_repeats
    ) noexcept nogil:
        """Write the addresses of a queued example's input rows to `rows`, and return how many.

        `n_repeats`, unless it is NULL, is raised for each row that its tile already holds.
        """
        cdef InputRows inputs = self.inputs  # copies, which the compiler can keep in registers
        cdef Example example = queued[0]
        cdef int32_t id
        cdef uint64_t seen = 0
        cdef int i, n_inputs = count_used_inputs(&example, self.source.max_inputs)
        prefetch_row(stored_row(&inputs, example.upcoming_id), self.width)
        for i in range(n_inputs):
            id = input_id(&example, i, n_inputs, &self.rng)
            rows[i] = trainable_row(&inputs, id, i)
            if n_repeats:  # Each id sets one of 64 bits, so a few that only hash alike count too.
                seen = seen if i % TILE_INPUTS else 0
                n_repeats[0] += seen >> (id & 63) & 1
                seen |= <uint64_t>1 << (id & 63)
        return n_inputs

    cdef inline Tile first_tile(self) noexcept nogil:
        """Return a tile without inputs, at the batch's first list of output rows."""
        return Tile(
            inputs=NULL, sources=NULL, outputs=self.output_rows, n_inputs=0, labels=0,
            width=self.width, learning_rate=self.learning_rate, may_repeat=False,
        )

    cdef void train_each_input(self, int n_examples) noexcept nogil:
        """Train a batch in which each input predicts its example's target alone, as in skip-gram.

        Up to `TILE_INPUTS` inputs share one list of output rows.
        """
        cdef Tile tile = self.first_tile()
        cdef const int* list_length = self.list_lengths
        cdef LossProduct loss = zero_loss()
        cdef float** list_start
        cdef int i, n_left, n_left_for_list, n_repeats, max_inputs
        for i in range(n_examples):
            self.copy_rows(i)
            n_repeats = 0
            n_left = self.list_input_rows(&self.queue[i], self.input_rows, &n_repeats)
            # A row that fills a tile would take many steps from one stale score, and overshoot.
            # So inputs that are mostly repeats go two at a time.
            max_inputs = min(
                self.max_tile_inputs, 2 if 2 * n_repeats >= max(n_left, 4) else TILE_INPUTS
            )
            tile.inputs = self.input_rows
            while n_left:
                list_start = tile.outputs
                n_left_for_list = min(n_left, TILE_INPUTS)
                n_left -= n_left_for_list
                while n_left_for_list:
                    tile.n_inputs = min(n_left_for_list, max_inputs)
                    tile.outputs = list_start
                    self.train_against_list(&tile, list_length[0], &loss)
                    tile.inputs += tile.n_inputs
                    n_left_for_list -= tile.n_inputs
                list_length += 1
        self.loss += total_loss(&loss)

    cdef void train_mean_inputs(self, int n_examples) noexcept nogil:
        """Train a batch in which the mean of an example's inputs predicts its target (CBOW)."""
        cdef MeanGroup group
        cdef LossProduct loss = zero_loss()
        cdef float** rows
        cdef int i, n_outputs, first = 0
        group.inputs, group.outputs = self.input_rows, self.output_rows
        group.labels = self.output_labels
        group.means, group.scores = self.means, self.scores
        group.width, group.learning_rate = self.width, self.learning_rate
        while first < n_examples:
            group.n_examples = min(n_examples - first, MEAN_GROUP)
            group.n_outputs = self.list_lengths + first
            self.copy_rows(first + group.n_examples - 1)
            rows = self.input_rows
            for i in range(group.n_examples):
                group.n_inputs[i] = self.list_input_rows(&self.queue[first + i], rows, NULL)
                rows += group.n_inputs[i]
            n_outputs = train_mean_group(&group, &loss)
            group.outputs += n_outputs
            group.labels += n_outputs
            first += group.n_examples
        self.n_predictions += n_examples
        self.loss += total_loss(&loss)

    cdef void train_against_list(self, Tile* tile, int n_outputs, LossProduct* loss) noexcept nogil:
        """Train the tile's inputs against its next `n_outputs` output rows, and advance past them.

        Where the negative samples fill several tiles, all of them see the inputs as they were
        before the first, as in the original word2vec. Otherwise the target's tile would swing the
        inputs one way and the others would swing them back, which lengthens the direction that all
        inputs have in common.
        """
        cdef uint64_t labels  # the next eight, a byte each
        cdef int i, size
        tile.sources = tile.inputs
        if self.negatives and n_outputs > TILE_OUTPUTS:
            tile.sources = &self.input_copies[0]
            for i in range(tile.n_inputs):
                memcpy(tile.sources[i], tile.inputs[i], self.width * sizeof(float))
        while n_outputs:
            memcpy(&labels, self.output_labels + (tile.outputs - self.output_rows), 8)
            size = min(n_outputs, TILE_OUTPUTS)
            # The mask covers the tile's rows after the first, which has nothing to repeat.
            tile.may_repeat = (labels & 0x010101010100ULL * MAY_REPEAT) != 0
            tile.labels = label_bits(<uint8_t*>&labels) & ((1 << size) - 1)
            train_tile(tile, size, loss)
            tile.outputs += size
            n_outputs -= size
        self.n_predictions += tile.n_inputs
