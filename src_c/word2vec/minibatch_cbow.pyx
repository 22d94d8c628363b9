"""CBOW with negative sampling, trained on minibatches of consecutive windows.

A minibatch has three phases. window_sums.pxd forms the inputs of all its windows,
shared_negatives.pxd trains the output rows group by group, and window_sums.pxd then gives the
gradients to the contexts. This file lists the rows that they work on, and sets their step sizes.

The examples must be windows that point into one text and have their centre as the gap, as those of
`WindowSource` and of Doc2Vec's `DocumentSource` are.
"""

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy

from common.rows cimport vector_width
from common.scratch cimport allocate
from common.simd cimport prefetch
from replicas.row_copies cimport RowCopies, claim_slots, fill_slots, original_row
from sgd.examples cimport Example
from sgd.hot_rows cimport MatrixView, row_address
from sgd.input_rows cimport InputRows, stored_row
from sgd.logistic_loss cimport LossProduct, total_loss, zero_loss
from sgd.negative_sampler cimport DRAWS_PER_REFILL, draw_targets
from word2vec.shared_negatives cimport (
    BLOCK_NEGATIVES, GROUP_EXAMPLES, Group, Prefetcher, Row, prefetch_next, train_group,
)
from word2vec.window_sums cimport Window, WindowSums, backward, forward

include "sgd/hogwild_worker.pxi"

cpdef enum:
    MINIBATCH_EXAMPLES = 64

cdef enum:
    SPARE_SLOTS = 4 * MINIBATCH_EXAMPLES  # Windows that do not overlap need more slots.
    USE_COUNTERS = 4096  # Ids that are equal modulo this are counted together.

# Example `i` of `n_groups` groups is member `i // n_groups` of group `i % n_groups`, so that the
# examples which share negative samples lie apart and have different contexts.
ctypedef struct Minibatch:
    int n_examples
    int n_groups
    int n_slots  # The words of its text each have a slot.
    int n_outputs  # GROUP_EXAMPLES targets for each group, and then each group's negative samples
    Window[MINIBATCH_EXAMPLES] windows
    uint32_t* output_ids
    int32_t* slot_ids
    Row* outputs
    Row* slots  # They follow `outputs` in memory, so that both are prefetched as one list.
    Row* stop  # ends that list. In a replica it goes on with the shared rows that are to be copied.


@cython.final
cdef class MinibatchWorker(HogwildWorker):
    """A `HogwildWorker` for CBOW in minibatches, in which groups share their negative samples.

    `alias_table` draws the negative samples. `row_steps` has a row for each word: the
    factor of the learning rate for that word, and the weight decay of each of its examples. Input
    rows take `input_gain` times both, and output rows `output_gain` times. A word's factors in a
    minibatch add up to `max_rate_sum` at most, and `shorten_long_inputs` explains `max_curvature`.

    `position_weights` has two padded rows, for the word before the centre and the word after it.
    Those words take `position_gain` times their gradient, as every context takes the mean's whole
    step. The last of the `dim` columns is the bias: inputs keep their values there.

    A group draws `n_shared` samples, or by default `negatives`, rounded up to whole blocks.
    """

    cdef const uint32_t[:, ::1] alias_table
    cdef const float[:, ::1] row_steps
    cdef const float[:, ::1] position_weights
    cdef float input_gain, output_gain, max_rate_sum
    cdef int max_slots
    cdef uint32_t[DRAWS_PER_REFILL] draws  # negative samples, of which the first are yet to be used
    cdef int n_draws_left
    cdef Minibatch[2] minibatches  # the one in training, and the next, whose rows are prefetched
    cdef Group group
    cdef uint16_t[USE_COUNTERS] use_counts
    cdef WindowSums sums
    cdef float* means  # the input of every example, group by group
    cdef float* gradients  # in the same order

    def __init__(
        self, source, inputs, outputs, *, Py_ssize_t dim, alias_table, int negatives, row_steps,
        float input_gain, float output_gain, position_weights, float position_gain,
        float max_rate_sum, float max_curvature, int n_shared=0, **options,
    ):
        super().__init__(source, inputs, outputs, dim=dim, **options)
        if alias_table.shape != (len(outputs), 2) or negatives < 1:
            raise ValueError("the alias table is for another vocabulary, or nothing is drawn")
        if row_steps.shape != (len(inputs), 2) or position_weights.shape != (2, inputs.shape[1]):
            raise ValueError("the rows' steps or the position weights are for other matrices")
        self.alias_table, self.row_steps = alias_table, row_steps
        self.position_weights = position_weights
        self.input_gain, self.output_gain = input_gain, output_gain
        self.max_rate_sum = max_rate_sum
        self.group.max_curvature = max_curvature
        self.sums.previous_weights = &self.position_weights[0, 0]
        self.sums.next_weights = &self.position_weights[1, 0]
        self.sums.position_width = vector_width(max(position_weights.nonzero()[1] + 1, default=0))
        self.sums.position_gain = position_gain
        self.max_slots = self.source.max_inputs + 1 + SPARE_SLOTS
        self.allocate_scratch(dim, negatives, n_shared if n_shared > 0 else negatives)

    cdef int allocate_scratch(self, Py_ssize_t dim, int negatives, int n_shared) except -1:
        """Allocate the scratch space. Samples come in whole blocks, and weigh `negatives`."""
        n_shared = (n_shared + BLOCK_NEGATIVES - 1) // BLOCK_NEGATIVES * BLOCK_NEGATIVES
        cdef int n_outputs = MINIBATCH_EXAMPLES // GROUP_EXAMPLES * (GROUP_EXAMPLES + n_shared)
        cdef Py_ssize_t n_rows = 2 * (n_outputs + self.max_slots)
        cdef Py_ssize_t row_bytes = self.width * sizeof(float)
        cdef Minibatch* batch
        cdef int i
        for i in range(2):
            batch = &self.minibatches[i]
            batch.output_ids = <uint32_t*>allocate(self.memory, n_outputs * sizeof(uint32_t))
            batch.slot_ids = <int32_t*>allocate(self.memory, self.max_slots * sizeof(int32_t))
            batch.outputs = <Row*>allocate(self.memory, n_rows * sizeof(Row))
        self.means = <float*>allocate(self.memory, MINIBATCH_EXAMPLES * row_bytes)
        self.gradients = <float*>allocate(self.memory, MINIBATCH_EXAMPLES * row_bytes)
        cdef float* trained_columns = <float*>allocate(self.memory, row_bytes)
        for i in range(dim - 1):
            trained_columns[i] = 1
        self.sums.trained_columns = self.group.decayed_columns = trained_columns
        self.sums.width = self.group.width = self.width
        self.group.n_negatives = n_shared
        self.group.negative_weight = <float>negatives / n_shared
        self.group.scores = <float*>allocate(
            self.memory, (1 + n_shared) * GROUP_EXAMPLES * sizeof(float)
        )
        return 0

    cdef void start_job(self) noexcept nogil:
        """Drop the negative samples that are left, so that only the job's seed decides the next."""
        self.n_draws_left = 0

    cdef void train_segment(self, float learning_rate) noexcept nogil:
        """Train on the loaded segment, listing each minibatch while the one before is to train."""
        cdef Minibatch* batch = &self.minibatches[0]
        cdef Minibatch* upcoming = &self.minibatches[1]
        cdef LossProduct target_loss = zero_loss(), negative_loss = zero_loss()
        self.learning_rate = self.group.learning_rate = self.sums.learning_rate = learning_rate
        self.list_minibatch(batch)
        while batch.n_examples:
            if self.outputs.copies:
                fill_slots(self.outputs.copies, self.outputs.copies.n_slots, 0)
                fill_slots(self.inputs.matrix.copies, self.inputs.matrix.copies.n_slots, 0)
            self.list_minibatch(upcoming)
            self.train_minibatch(batch, upcoming, &target_loss, &negative_loss)
            # Hot rows are merged after each `BATCH_EXAMPLES`, as with the other losses.
            if self.n_predictions % BATCH_EXAMPLES + batch.n_examples >= BATCH_EXAMPLES:
                self.end_batch(self.means, batch.outputs[0].values)
            self.n_predictions += batch.n_examples
            batch, upcoming = upcoming, batch
        self.loss += total_loss(&target_loss)
        self.loss += self.group.negative_weight * total_loss(&negative_loss)

    cdef void list_minibatch(self, Minibatch* batch) noexcept nogil:
        """Take the next examples from the queue, draw their samples, and list all their rows."""
        cdef int i, group, place
        batch.n_examples = self.list_slots(batch)
        batch.n_groups = (batch.n_examples + GROUP_EXAMPLES - 1) // GROUP_EXAMPLES
        for group in range(batch.n_groups):
            i, place = group, group * GROUP_EXAMPLES
            while i < batch.n_examples:
                batch.windows[i].place = place
                batch.output_ids[place] = self.queue[i].target
                i += batch.n_groups
                place += 1
            while place % GROUP_EXAMPLES:  # A short group is scored whole, so it needs some rows.
                batch.output_ids[place] = 0
                place += 1
        self.drop_examples(batch.n_examples)
        batch.n_outputs = batch.n_groups * GROUP_EXAMPLES
        for _ in range(batch.n_groups * self.group.n_negatives // BLOCK_NEGATIVES):
            memcpy(batch.output_ids + batch.n_outputs, self.next_block(), BLOCK_NEGATIVES * 4)
            batch.n_outputs += BLOCK_NEGATIVES
        batch.slots = batch.outputs + batch.n_outputs
        batch.stop = batch.slots + batch.n_slots
        if self.outputs.copies:
            claim_rows(self.outputs.copies, batch.output_ids, batch.n_outputs, batch)
            claim_rows(self.inputs.matrix.copies, <uint32_t*>batch.slot_ids, batch.n_slots, batch)
        self.list_rows(batch)

    cdef inline const uint32_t* next_block(self) noexcept nogil:
        """Return the next block of negative samples."""
        if self.n_draws_left == 0:
            draw_targets(
                &self.alias_table[0, 0], self.alias_table.shape[0], self.draws, DRAWS_PER_REFILL,
                &self.rng,
            )
            self.n_draws_left = DRAWS_PER_REFILL
        self.n_draws_left -= BLOCK_NEGATIVES
        return self.draws + self.n_draws_left

    cdef inline int list_slots(self, Minibatch* batch) noexcept nogil:
        """Give a slot to each word of the first queued windows, and return how many those are."""
        cdef const Example* example
        cdef const int32_t* run_start = NULL  # The latest slots hold this run of the text.
        cdef const int32_t* run_stop = NULL
        cdef int first, n_slots = 0, n_examples = 0
        cdef int max_examples = min(self.fill_queue(), MINIBATCH_EXAMPLES)
        while n_examples < max_examples and n_slots <= SPARE_SLOTS:
            example = &self.queue[n_examples]
            if not run_start <= example.ids <= run_stop:
                run_start = run_stop = example.ids
            first = n_slots - (run_stop - example.ids)
            batch.windows[n_examples] = Window(
                first=first, center=first + example.gap, stop=first + example.n_inputs + 1, place=0
            )
            while run_stop <= example.ids + example.n_inputs:
                batch.slot_ids[n_slots] = run_stop[0]
                n_slots += 1
                run_stop += 1
            n_examples += 1
        batch.n_slots = n_slots
        return n_examples

    cdef inline void list_rows(self, Minibatch* batch) noexcept nogil:
        """Find the row of every slot, target and negative sample, and prefetch its step sizes."""
        cdef InputRows inputs = self.inputs  # copies, which the compiler can keep in registers
        cdef MatrixView outputs = self.outputs
        cdef const float* row_steps = &self.row_steps[0, 0]
        cdef Py_ssize_t i, id
        for i in range(batch.n_outputs):
            id = batch.output_ids[i]
            batch.outputs[i].values = row_address(&outputs, id)
            prefetch(row_steps + 2 * id)
        for i in range(batch.n_slots):
            id = batch.slot_ids[i]
            batch.slots[i].values = stored_row(&inputs, id)
            prefetch(row_steps + 2 * id)
        # Touching the rows in one burst overlaps the waits for their addresses to be translated.
        for i in range(batch.stop - batch.outputs):
            prefetch(batch.outputs[i].values)

    cdef inline void set_step_sizes(self, Minibatch* batch) noexcept nogil:
        """Set the rate and the decay of every row.

        All uses of a word step from the same scores, so a burst of one word would overshoot. Its
        rate is therefore limited by how often the minibatch's text has it.
        """
        cdef const float* row_steps = &self.row_steps[0, 0]
        cdef const uint8_t* is_frozen = self.inputs.is_frozen
        cdef const int32_t* slot_ids = batch.slot_ids
        cdef const uint32_t* output_ids = batch.output_ids
        cdef uint16_t* use_counts = self.use_counts
        cdef Row* slots = batch.slots
        cdef Row* outputs = batch.outputs
        cdef size_t i, id, n_slots = batch.n_slots
        cdef float gain, max_sum = self.max_rate_sum
        for i in range(n_slots):
            use_counts[<size_t>slot_ids[i] % USE_COUNTERS] += 1
        for i in range(n_slots):
            id = slot_ids[i]
            gain = 0 if is_frozen and is_frozen[id] else self.input_gain
            set_steps(slots + i, row_steps + 2 * id, gain, use_counts[id % USE_COUNTERS], max_sum)
        gain = self.output_gain
        for i in range(<size_t>batch.n_outputs):
            id = output_ids[i]
            set_steps(outputs + i, row_steps + 2 * id, gain, use_counts[id % USE_COUNTERS], max_sum)
        for i in range(n_slots):
            use_counts[<size_t>slot_ids[i] % USE_COUNTERS] = 0

    cdef void train_minibatch(
        self, Minibatch* batch, const Minibatch* upcoming, LossProduct* target_loss,
        LossProduct* negative_loss,
    ) noexcept nogil:
        """Train the output rows group by group, and then the inputs with all their gradients."""
        cdef Prefetcher prefetcher = Prefetcher(upcoming.outputs, upcoming.stop)
        cdef Group group = self.group
        cdef int i, first, first_negative, n_upcoming = prefetcher.stop - prefetcher.next
        self.set_step_sizes(batch)
        self.sums.windows, self.sums.n_windows = batch.windows, batch.n_examples
        self.sums.slots = batch.slots
        forward(&self.sums, self.means)
        for i in range(batch.n_groups):
            first = i * GROUP_EXAMPLES
            group.n_examples = (batch.n_examples - i + batch.n_groups - 1) // batch.n_groups
            group.inputs = self.means + first * self.width
            group.gradients = self.gradients + first * self.width
            group.targets, group.target_ids = batch.outputs + first, batch.output_ids + first
            first_negative = batch.n_groups * GROUP_EXAMPLES + i * group.n_negatives
            group.negatives = batch.outputs + first_negative
            group.negative_ids = batch.output_ids + first_negative
            train_group(&group, &prefetcher, target_loss, negative_loss)
            # A group with few samples has too little arithmetic to prefetch its share amid it.
            while prefetcher.next < upcoming.outputs + (i + 1) * n_upcoming // batch.n_groups:
                prefetch_next(&prefetcher, self.width)
        backward(&self.sums, self.gradients)


cdef inline void claim_rows(
    RowCopies* copies, const uint32_t* ids, int n_ids, Minibatch* batch
) noexcept nogil:
    """Give a replica's rows their places, and list for prefetching those that it must copy."""
    cdef size_t i, n_earlier = copies.n_slots
    claim_slots(copies, ids, n_ids)
    for i in range(copies.n_slots - n_earlier):
        batch.stop[i].values = original_row(copies, n_earlier + 1 + i)
    batch.stop += copies.n_slots - n_earlier


cdef inline void set_steps(
    Row* row, const float* steps, float gain, float n_uses, float max_rate_sum
) noexcept nogil:
    """Give a row `gain` times its word's `(rate, decay)`, within the limit for `n_uses`."""
    row.rate = gain * (steps[0] if steps[0] * n_uses <= max_rate_sum else max_rate_sum / n_uses)
    row.decay = gain * steps[1]
