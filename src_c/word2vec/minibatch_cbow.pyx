"""CBOW with negative sampling, trained on minibatches of consecutive windows.

The windows of a minibatch overlap, so each word of its text is read and written once, in a slot.
A window's sum is the difference of two prefix sums over the slots, and the gradients come back
through a difference array. The cost of an example thus does not grow with its window.

An example's input is the mean of its contexts, plus the words just before and after its centre,
each multiplied by a weight for every column. The examples must come from `WindowSource`.
"""

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy, memset

from common.rows cimport vector_width
from common.scratch cimport allocate
from common.simd cimport LANES, prefetch, v_fill, v_load, v_store, vfloat
from sgd.examples cimport Example
from sgd.hot_rows cimport MatrixView, row_address
from sgd.input_rows cimport InputRows, stored_row
from sgd.logistic_loss cimport LossProduct, total_loss, zero_loss
from sgd.negative_sampler cimport DRAWS_PER_REFILL, draw_targets
from word2vec.shared_negatives cimport (
    BLOCK_NEGATIVES, GROUP_EXAMPLES, Group, Prefetcher, Row, train_group,
)

include "sgd/hogwild_worker.pxi"

cpdef enum:
    MINIBATCH_EXAMPLES = 64

cdef enum:
    SPARE_SLOTS = 4 * MINIBATCH_EXAMPLES  # A shard skips windows, so its text is longer.
    USE_COUNTERS = 4096  # Ids that are equal modulo this are counted together.

# Where an example lies among the slots. Its contexts are `first` to `stop`, without `center`.
ctypedef struct Window:
    int first
    int center
    int stop

# Example `i` of `n_groups` groups is member `i // n_groups` of group `i % n_groups`, so that the
# examples which share negative samples lie apart and have different contexts.
ctypedef struct Minibatch:
    int n_examples
    int n_groups
    int n_slots
    Window[MINIBATCH_EXAMPLES] windows  # group by group, GROUP_EXAMPLES for each
    int n_outputs  # the targets in that order, and then each group's negative samples
    uint32_t* output_ids  # rows of the shard's output matrix
    int32_t* slot_ids
    Row* outputs
    Row* slots  # They follow `outputs` in memory, so that both are prefetched as one list.

# The gradients of the examples in which a slot is the centre, or the word next to it.
ctypedef struct SlotRoles:
    const float* as_center
    const float* as_previous
    const float* as_next


@cython.final
cdef class MinibatchWorker(HogwildWorker):
    """A `HogwildWorker` for CBOW in minibatches, in which groups share their negative samples.

    `alias_table` draws from the shard's targets. `row_steps` has a row for each word: the factor
    of the learning rate for that word, and the weight decay of each of its examples. Input rows
    take `input_gain` times both, and output rows `output_gain` times. A word's factors in a
    minibatch add up to `max_rate_sum` at most, and `shorten_long_inputs` explains `max_curvature`.

    `position_weights` has two padded rows, for the word before the centre and the word after it.
    Those words take `position_gain` times their gradient, as every context takes the mean's whole
    step. The last of the `dim` columns is the bias: inputs keep their values there.
    """

    cdef const uint32_t[:, ::1] alias_table
    cdef const float[:, ::1] row_steps
    cdef const float[:, ::1] position_weights
    cdef Py_ssize_t position_width  # Every later column has position weights of 0.
    cdef float input_gain, output_gain, position_gain, max_rate_sum
    cdef int max_slots
    cdef uint32_t[DRAWS_PER_REFILL] draws  # negative samples, of which the first are yet to be used
    cdef int n_draws_left
    cdef Minibatch[2] minibatches  # the one in training, and the next, whose rows are prefetched
    cdef Group group
    cdef uint16_t[USE_COUNTERS] use_counts
    cdef float* sums  # prefix sums of the slots, and later the difference array of their steps
    cdef float* means  # the inputs of one group
    cdef float* gradients  # of every example, in the order of `Minibatch.windows`
    cdef float* zeros
    cdef float* trained_columns  # 1 in every column but the bias
    cdef SlotRoles* roles

    def __init__(
        self, source, inputs, outputs, *, Py_ssize_t dim, alias_table, int negatives, row_steps,
        float input_gain, float output_gain, position_weights, float position_gain,
        float max_rate_sum, float max_curvature, **options,
    ):
        super().__init__(source, inputs, outputs, dim=dim, **options)
        if alias_table.shape != (len(outputs), 2) or negatives < 1:
            raise ValueError("the alias table is for another vocabulary, or nothing is drawn")
        if row_steps.shape != (len(inputs), 2) or position_weights.shape != (2, inputs.shape[1]):
            raise ValueError("the rows' steps or the position weights are for other matrices")
        self.alias_table, self.row_steps = alias_table, row_steps
        self.position_weights = position_weights
        self.position_width = vector_width(
            max(position_weights[:, :dim].nonzero()[1] + 1, default=0)
        )
        self.input_gain, self.output_gain = input_gain, output_gain
        self.position_gain = position_gain
        self.max_rate_sum = max_rate_sum
        self.group.max_curvature = max_curvature
        self.max_slots = self.source.max_inputs + 1 + SPARE_SLOTS
        self.allocate_scratch(dim, negatives)

    cdef int allocate_scratch(self, Py_ssize_t dim, int negatives) except -1:
        """Allocate the scratch space. Samples come in whole blocks, and weigh `negatives`."""
        cdef int n_shared = (negatives + BLOCK_NEGATIVES - 1) // BLOCK_NEGATIVES * BLOCK_NEGATIVES
        cdef int n_outputs = MINIBATCH_EXAMPLES // GROUP_EXAMPLES * (GROUP_EXAMPLES + n_shared)
        cdef Py_ssize_t row_bytes = self.width * sizeof(float)
        cdef Minibatch* batch
        cdef int i
        for i in range(2):
            batch = &self.minibatches[i]
            batch.output_ids = <uint32_t*>allocate(self.memory, n_outputs * sizeof(uint32_t))
            batch.slot_ids = <int32_t*>allocate(self.memory, self.max_slots * sizeof(int32_t))
            batch.outputs = <Row*>allocate(self.memory, (n_outputs + self.max_slots) * sizeof(Row))
        self.sums = <float*>allocate(self.memory, (self.max_slots + 1) * row_bytes)
        self.means = <float*>allocate(self.memory, GROUP_EXAMPLES * row_bytes)
        self.gradients = <float*>allocate(self.memory, MINIBATCH_EXAMPLES * row_bytes)
        self.zeros = <float*>allocate(self.memory, row_bytes)
        self.roles = <SlotRoles*>allocate(self.memory, self.max_slots * sizeof(SlotRoles))
        self.trained_columns = <float*>allocate(self.memory, row_bytes)
        for i in range(dim - 1):
            self.trained_columns[i] = 1
        self.group.n_negatives = n_shared
        self.group.negative_weight = <float>negatives / n_shared
        self.group.width = self.width
        self.group.inputs = self.means
        self.group.decayed_columns = self.trained_columns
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
        self.learning_rate = self.group.learning_rate = learning_rate
        self.list_minibatch(batch)
        while batch.n_examples:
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
        cdef Window[MINIBATCH_EXAMPLES] windows
        cdef int i, group, place
        batch.n_examples = self.list_slots(batch, windows)
        batch.n_groups = (batch.n_examples + GROUP_EXAMPLES - 1) // GROUP_EXAMPLES
        for group in range(batch.n_groups):
            i = group
            for place in range(group * GROUP_EXAMPLES, (group + 1) * GROUP_EXAMPLES):
                batch.windows[place] = windows[i]
                batch.output_ids[place] = self.queue[i].target
                # A short group repeats its last example, so that all its rows can be read.
                i += batch.n_groups if i + batch.n_groups < batch.n_examples else 0
        self.drop_examples(batch.n_examples)
        batch.n_outputs = batch.n_groups * GROUP_EXAMPLES
        for _ in range(batch.n_groups * self.group.n_negatives // BLOCK_NEGATIVES):
            memcpy(batch.output_ids + batch.n_outputs, self.next_block(), BLOCK_NEGATIVES * 4)
            batch.n_outputs += BLOCK_NEGATIVES
        batch.slots = batch.outputs + batch.n_outputs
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

    cdef inline int list_slots(self, Minibatch* batch, Window* windows) noexcept nogil:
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
            windows[n_examples] = Window(first, first + example.gap, first + example.n_inputs + 1)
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
        cdef Py_ssize_t i, id, n_shards = self.n_shards, shard = self.shard
        for i in range(batch.n_outputs):
            id = batch.output_ids[i]
            batch.outputs[i].values = row_address(&outputs, id)
            prefetch(row_steps + 2 * (id * n_shards + shard))
        for i in range(batch.n_slots):
            id = batch.slot_ids[i]
            batch.slots[i].values = stored_row(&inputs, id)
            prefetch(row_steps + 2 * id)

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
        cdef size_t i, id, n_slots = batch.n_slots, n_shards = self.n_shards, shard = self.shard
        cdef float gain, max_sum = self.max_rate_sum
        for i in range(n_slots):
            use_counts[<size_t>slot_ids[i] % USE_COUNTERS] += 1
        for i in range(n_slots):
            id = slot_ids[i]
            gain = 0 if is_frozen and is_frozen[id] else self.input_gain
            set_steps(slots + i, row_steps + 2 * id, gain, use_counts[id % USE_COUNTERS], max_sum)
        gain = self.output_gain
        for i in range(<size_t>batch.n_outputs):
            id = output_ids[i] * n_shards + shard
            set_steps(outputs + i, row_steps + 2 * id, gain, use_counts[id % USE_COUNTERS], max_sum)
        for i in range(n_slots):
            use_counts[<size_t>slot_ids[i] % USE_COUNTERS] = 0

    cdef void train_minibatch(
        self, Minibatch* batch, const Minibatch* upcoming, LossProduct* target_loss,
        LossProduct* negative_loss,
    ) noexcept nogil:
        """Train the output rows group by group, and then the inputs with all their gradients."""
        cdef Prefetcher prefetcher = Prefetcher(upcoming.outputs, upcoming.slots + upcoming.n_slots)
        cdef Group group = self.group
        cdef int i, member, first, first_negative
        self.set_step_sizes(batch)
        self.sum_prefixes(batch)
        for i in range(batch.n_groups):
            first = i * GROUP_EXAMPLES
            group.n_examples = group_size(batch, i)
            group.gradients = self.gradients + first * self.width
            group.targets, group.target_ids = batch.outputs + first, batch.output_ids + first
            first_negative = batch.n_groups * GROUP_EXAMPLES + i * group.n_negatives
            group.negatives = batch.outputs + first_negative
            group.negative_ids = batch.output_ids + first_negative
            for member in range(group.n_examples):
                self.forward(batch, batch.windows[first + member], self.means + member * self.width)
            train_group(&group, &prefetcher, target_loss, negative_loss)
        self.scatter_gradients(batch)
        self.update_slots(batch)

    cdef inline void sum_prefixes(self, const Minibatch* batch) noexcept nogil:
        """Make row `i` of `sums` the sum of the first `i` slots."""
        cdef Py_ssize_t i, column, width = self.width
        cdef float* total = self.sums
        cdef const float* row
        memset(total, 0, width * sizeof(float))
        for i in range(batch.n_slots):
            row, column = batch.slots[i].values, 0
            while column < width:
                v_store(total + width + column, v_load(total + column) + v_load(row + column))
                column += LANES
            total += width

    cdef inline void forward(
        self, const Minibatch* batch, Window window, float* mean
    ) noexcept nogil:
        """Write a window's input: its contexts' mean, and the weighted words beside its centre."""
        cdef Py_ssize_t column = 0, width = self.width, position_width = self.position_width
        cdef const float* before = self.sums + window.first * width
        cdef const float* through = self.sums + window.stop * width
        cdef const float* center = batch.slots[window.center].values
        cdef const float* previous = self.zeros
        cdef const float* next = self.zeros
        cdef const float* previous_weights = &self.position_weights[0, 0]
        cdef const float* next_weights = &self.position_weights[1, 0]
        cdef vfloat x, share = v_fill(<float>1 / (window.stop - window.first - 1))
        if window.center > window.first:
            previous = batch.slots[window.center - 1].values
        if window.center + 1 < window.stop:
            next = batch.slots[window.center + 1].values
        while column < width:
            x = share * (
                v_load(through + column) - v_load(before + column) - v_load(center + column)
            )
            if column < position_width:
                x = x + v_load(previous_weights + column) * v_load(previous + column)
                x = x + v_load(next_weights + column) * v_load(next + column)
            v_store(mean + column, x)
            column += LANES

    cdef inline void scatter_gradients(self, const Minibatch* batch) noexcept nogil:
        """Make `sums` the difference array of the windows' gradients, and fill in `roles`."""
        cdef Py_ssize_t column, width = self.width
        cdef const float* gradient
        cdef float* start
        cdef float* stop
        cdef Window window
        cdef vfloat x
        cdef int i, place
        memset(self.sums, 0, (batch.n_slots + 1) * width * sizeof(float))
        for i in range(batch.n_slots):
            self.roles[i] = SlotRoles(self.zeros, self.zeros, self.zeros)
        for i in range(batch.n_groups):
            for place in range(i * GROUP_EXAMPLES, i * GROUP_EXAMPLES + group_size(batch, i)):
                window, gradient = batch.windows[place], self.gradients + place * width
                self.roles[window.center].as_center = gradient
                if window.center > window.first:
                    self.roles[window.center - 1].as_previous = gradient
                if window.center + 1 < window.stop:
                    self.roles[window.center + 1].as_next = gradient
                start, stop = self.sums + window.first * width, self.sums + window.stop * width
                column = 0
                while column < width:
                    x = v_load(gradient + column)
                    v_store(start + column, v_load(start + column) + x)
                    v_store(stop + column, v_load(stop + column) - x)
                    column += LANES

    cdef inline void update_slots(self, const Minibatch* batch) noexcept nogil:
        """Sum up the difference array, and move each slot's row. Only the centres decay."""
        cdef Py_ssize_t i, column, width = self.width, position_width = self.position_width
        cdef const float* previous_weights = &self.position_weights[0, 0]
        cdef const float* next_weights = &self.position_weights[1, 0]
        cdef const float* trained_columns = self.trained_columns
        cdef float* total = self.sums
        cdef vfloat x, step, rate, decay, position_gain = v_fill(self.position_gain)
        cdef SlotRoles roles
        cdef Row slot
        for i in range(batch.n_slots):
            slot, roles = batch.slots[i], self.roles[i]
            rate = v_fill(slot.rate)
            decay = v_fill(slot.decay * self.learning_rate * (roles.as_center != self.zeros))
            column = 0
            while column < width:
                step = v_load(total + column)
                v_store(total + width + column, v_load(total + width + column) + step)
                step = step - v_load(roles.as_center + column)
                if column < position_width:
                    step = step + position_gain * (
                        v_load(previous_weights + column) * v_load(roles.as_previous + column)
                        + v_load(next_weights + column) * v_load(roles.as_next + column)
                    )
                x = v_load(slot.values + column)
                step = rate * step - decay * x
                v_store(slot.values + column, x + v_load(trained_columns + column) * step)
                column += LANES
            total += width


cdef inline void set_steps(
    Row* row, const float* steps, float gain, float n_uses, float max_rate_sum
) noexcept nogil:
    """Give a row `gain` times its word's `(rate, decay)`, within the limit for `n_uses`."""
    row.rate = gain * (steps[0] if steps[0] * n_uses <= max_rate_sum else max_rate_sum / n_uses)
    row.decay = gain * steps[1]


cdef inline int group_size(const Minibatch* batch, int group) noexcept nogil:
    return (batch.n_examples - group + batch.n_groups - 1) // batch.n_groups
