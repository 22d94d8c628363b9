"""GloVe's weighted least squares, in blocks that share no row.

Words are dealt into groups, and the counts are stored by (word group, context group). A block
waits for the block before it in its word group and in its context group, so every row sees the
same updates in the same order on any number of threads.

The rate suits text, where most pairs are rare and have a small weight. A row whose pairs are all
heavy would overshoot at that rate, and keep the overshoot as noise in the directions that the
counts do not constrain. So each row tracks the mean weight of its pairs, and slows down with it.
"""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t
from posix.time cimport nanosleep, timespec

from common.rng cimport random_below, random_bits
from common.rows cimport check_padded, vector_width
from common.simd cimport (
    LANES, prefetch_to_write, v_at_least, v_at_most, v_exp, v_fill, v_load, v_log, v_select,
    v_sqrt, v_store, v_sum, v_sums, v_zero, vfloat,
)


cdef extern from * nogil:
    enum:
        ACQUIRE "__ATOMIC_ACQUIRE"
        RELEASE "__ATOMIC_RELEASE"
    int64_t atomic_add "__atomic_fetch_add"(int64_t* value, int64_t step, int order)
    int64_t atomic_load "__atomic_load_n"(int64_t* value, int order)


cdef enum:
    BATCH = 16  # entries scored together, so that the scalar work is done in vectors too
    SPINS = 20000  # some ten microseconds; a block takes not much longer
    MOST_SLOWING = 12  # which takes the default rate down to Stanford's
    BIAS_SLOWING = 4  # for a mean weight of 1; a batch may hold one row several times
    WEIGHT_MEMORY = 32  # about so many pairs make up a row's mean weight

ctypedef struct Entry:  # eight bytes; the ids count from the start of their groups
    uint16_t word
    uint16_t context
    float count

ctypedef struct Scalars:  # of one row
    float bias
    float squares  # AdaGrad's sum, of the mean over the row's values
    float bias_squares
    float extra_weight  # how far the mean weight of its recent pairs is above `start_weight`

ctypedef struct Side:  # one group of words, or of contexts
    float* rows
    Scalars* scalars


def deal_entries(
    const int64_t[::1] row_starts, const int32_t[::1] columns, const float[::1] counts,
    Py_ssize_t group, int group_bits, uint64_t seed,
):
    """Return the positive entries of one word group, shuffled within each context group, and the
    number in each. Word `i` is number `i >> group_bits` of group `i % 2**group_bits`."""
    cdef Py_ssize_t i, j, row, n_groups = 1 << group_bits, n_words = row_starts.shape[0] - 1
    if (n_words - 1) >> group_bits > 0xFFFF or not 0 <= group < n_groups:
        raise ValueError(f"{n_words} words do not fit in {n_groups} groups")
    if not row_starts[n_words] <= columns.shape[0] == counts.shape[0]:
        raise ValueError("the rows do not fit the entries")
    all_sizes = np.zeros(n_groups, np.int64)
    cdef int64_t[::1] sizes = all_sizes
    with nogil:
        row = group
        while row < n_words:
            for i in range(row_starts[row], row_starts[row + 1]):
                sizes[columns[i] & (n_groups - 1)] += counts[i] > 0
            row += n_groups
    dealt = np.empty(all_sizes.sum(), np.uint64)
    cdef uint64_t[::1] memory = dealt
    cdef int64_t[::1] ends = np.cumsum(all_sizes) - all_sizes
    cdef Entry* block = <Entry*>&memory[0]
    with nogil:
        row = group
        while row < n_words:
            for i in range(row_starts[row], row_starts[row + 1]):
                if counts[i] > 0:
                    j = columns[i] & (n_groups - 1)
                    block[ends[j]] = Entry(row >> group_bits, columns[i] >> group_bits, counts[i])
                    ends[j] += 1
            row += n_groups
        for row in range(n_groups):
            for i in range(1, sizes[row]):
                j = random_below(random_bits(&seed), i + 1)
                block[i], block[j] = block[j], block[i]
            block += sizes[row]
    return dealt, all_sizes


@cython.final
cdef class Fit:
    """The state of a run, which threads share. `weights` and `scalars` change in place.

    Their first axis is words, then contexts; rows go group by group. `scalars` holds each row's
    bias, its sum of squared gradients and that of its bias, which both start at 1, and its extra
    weight, which starts at 0. `log_offset` is taken off every logarithm of a count. A row's mean
    weight begins at `start_weight`; past `heavy_weight`, its rate falls with the square of it.
    """

    cdef const uint64_t[::1] entries
    cdef const int64_t[::1] block_starts
    cdef float[:, :, ::1] weights, scalars
    cdef Py_ssize_t n_groups, group_size, width, stride
    cdef float x_max, alpha, rate, per_value, log_offset, start_weight, heavy_weight
    cdef int64_t[:, ::1] groups, turns  # of each block: its two groups, and its turn in each
    cdef int64_t[:, ::1] turns_done
    cdef double[::1] losses
    cdef int64_t next_block

    def __init__(
        self, const uint64_t[::1] entries, const int64_t[::1] block_starts,
        float[:, :, ::1] weights, float[:, :, ::1] scalars, Py_ssize_t n_groups, Py_ssize_t dim,
        float x_max, float alpha, float rate, float log_offset, float start_weight,
        float heavy_weight,
    ):
        check_padded(weights[1], scalars.shape[1], dim)
        if not (weights.shape[0] == scalars.shape[0] == 2 and scalars.shape[2] == 4):
            raise ValueError("weights and scalars are needed for words and for contexts")
        if block_starts.shape[0] != n_groups * n_groups + 1 or weights.shape[1] % n_groups:
            raise ValueError(f"the entries or the weights are not in {n_groups} groups")
        self.entries, self.block_starts = entries, block_starts
        self.weights, self.scalars = weights, scalars
        self.n_groups, self.group_size = n_groups, weights.shape[1] // n_groups
        self.width, self.stride = vector_width(dim), weights.shape[2]
        self.x_max, self.alpha, self.rate, self.per_value = x_max, alpha, rate, 1.0 / dim
        self.log_offset = log_offset
        self.start_weight, self.heavy_weight = start_weight, heavy_weight

    def start(self, const int64_t[::1] words, const int64_t[::1] contexts):
        """Line up blocks, each as its word group and its context group."""
        cdef Py_ssize_t i, side
        self.groups = np.stack([words, contexts], axis=1)
        if not 0 <= np.min(self.groups) <= np.max(self.groups) < self.n_groups:
            raise ValueError(f"there are only {self.n_groups} groups")
        self.turns, self.next_block = np.empty_like(self.groups), 0
        self.turns_done = np.zeros((2, self.n_groups), np.int64)
        for i in range(words.shape[0]):
            for side in range(2):
                self.turns[i, side] = self.turns_done[side, self.groups[i, side]]
                self.turns_done[side, self.groups[i, side]] += 1
        self.turns_done[:, :] = 0
        self.losses = np.zeros(words.shape[0])

    def loss(self):
        """Return the blocks' sum of weighted squared errors, each taken before its step."""
        return float(np.sum(self.losses))

    def train(self, Py_ssize_t n_blocks):
        """Take up to `n_blocks` of the next blocks; return how many entries they had."""
        cdef Py_ssize_t number, group, other, block, n_entries = 0
        with nogil:
            for _ in range(n_blocks):
                number = atomic_add(&self.next_block, 1, ACQUIRE)
                if number >= self.losses.shape[0]:
                    break
                group, other = self.groups[number, 0], self.groups[number, 1]
                # Both earlier blocks were taken by threads that are running, so this ends.
                wait_for(&self.turns_done[0, group], self.turns[number, 0])
                wait_for(&self.turns_done[1, other], self.turns[number, 1])
                block = group * self.n_groups + other
                self.losses[number] = self.train_block(
                    block, self.side(0, group), self.side(1, other)
                )
                n_entries += self.block_starts[block + 1] - self.block_starts[block]
                atomic_add(&self.turns_done[0, group], 1, RELEASE)
                atomic_add(&self.turns_done[1, other], 1, RELEASE)
        return n_entries

    cdef inline Side side(self, int which, Py_ssize_t group) noexcept nogil:
        cdef Py_ssize_t first = group * self.group_size
        return Side(&self.weights[which, first, 0], <Scalars*>&self.scalars[which, first, 0])

    cdef double train_block(self, Py_ssize_t block, Side words, Side contexts) noexcept nogil:
        cdef const Entry* entries = <const Entry*>&self.entries[0]
        cdef Py_ssize_t i = self.block_starts[block], stop = self.block_starts[block + 1]
        cdef double loss = 0
        while i < stop:
            loss += self.train_batch(entries + i, stop - i, words, contexts)
            i += BATCH
        return loss

    cdef inline float train_batch(
        self, const Entry* entries, Py_ssize_t n_left, Side words, Side contexts
    ) noexcept nogil:
        cdef Py_ssize_t column, width = self.width, stride = self.stride
        cdef int i, k, side, n = min(n_left, BATCH)
        cdef Entry entry
        cdef float[BATCH] counts, errors, extra_weights
        cdef float[2][BATCH] biases, squares, bias_squares, row_weights, steps, bias_steps
        cdef vfloat[3][BATCH] sums  # word . context, |context|^2, |word|^2
        cdef Scalars* scalars
        cdef float* word
        cdef float* context
        cdef vfloat x, y, error, weight, gradient, slowing, loss = v_zero()
        for i in range(BATCH):
            entry = entries[min(i, n - 1)]
            word, context = words.rows + entry.word * stride, contexts.rows + entry.context * stride
            counts[i] = entry.count
            for side in range(2):
                scalars = contexts.scalars + entry.context if side else words.scalars + entry.word
                biases[side][i], squares[side][i] = scalars.bias, scalars.squares
                bias_squares[side][i] = scalars.bias_squares
                row_weights[side][i] = scalars.extra_weight
            multiply_rows(word, context, width, &sums[0][i], &sums[2][i], &sums[1][i])
        for k in range(BATCH // LANES):
            i = k * LANES
            x = v_log(v_load(counts + i))
            error = v_sums(&sums[0][i], LANES) + v_load(biases[0] + i) + v_load(biases[1] + i)
            error = error - (x - v_fill(self.log_offset))
            x = v_at_most((x - v_log(v_fill(self.x_max))) * v_fill(self.alpha), v_zero())
            weight = v_exp(v_at_least(x, v_fill(-80)))
            v_store(extra_weights + i, weight - v_fill(self.start_weight))
            gradient = v_select(((1 << n) - 1) >> i, weight * error, v_zero())
            loss = loss + gradient * error
            v_store(errors + i, gradient * gradient)
            for side in range(2):
                weight = v_load(row_weights[side] + i) + v_fill(self.start_weight)
                slowing = weight * v_fill(1 / self.heavy_weight)
                slowing = v_at_most(slowing * slowing, v_fill(MOST_SLOWING))
                # A step's own gradient counts in its divisor, which bounds the step.
                x = gradient * gradient * v_sums(&sums[1 + side][i], LANES) * v_fill(self.per_value)
                y = v_at_least(v_sqrt(v_load(squares[side] + i) + x), slowing)
                v_store(steps[side] + i, v_fill(-self.rate) * gradient / y)
                v_store(squares[side] + i, x)
                y = v_sqrt(v_load(bias_squares[side] + i) + gradient * gradient)
                y = v_at_least(y, weight * v_fill(BIAS_SLOWING))
                v_store(bias_steps[side] + i, gradient / y)
        for i in range(n):
            entry = entries[i]
            word, context = words.rows + entry.word * stride, contexts.rows + entry.context * stride
            for side in range(2):
                scalars = contexts.scalars + entry.context if side else words.scalars + entry.word
                scalars.bias -= bias_steps[side][i]
                scalars.squares += squares[side][i]
                scalars.bias_squares += errors[i]
                scalars.extra_weight += (extra_weights[i] - scalars.extra_weight) / WEIGHT_MEMORY
            entry = entries[min(i + BATCH, n_left - 1)]
            column = 0
            while column < width:
                if column % 16 == 0:
                    prefetch_to_write(words.rows + entry.word * stride + column)
                    prefetch_to_write(contexts.rows + entry.context * stride + column)
                x, y = v_load(word + column), v_load(context + column)
                v_store(word + column, x + v_fill(steps[0][i]) * y)
                v_store(context + column, y + v_fill(steps[1][i]) * x)
                column += LANES
        return v_sum(loss)


cdef inline void multiply_rows(
    const float* a, const float* b, Py_ssize_t width, vfloat* ab, vfloat* aa, vfloat* bb
) noexcept nogil:
    cdef vfloat x, y, xy = v_zero(), xx = v_zero(), yy = v_zero()
    cdef Py_ssize_t column = 0
    while column < width:
        x, y = v_load(a + column), v_load(b + column)
        xy, xx, yy = xy + x * y, xx + x * x, yy + y * y
        column += LANES
    ab[0], aa[0], bb[0] = xy, xx, yy


cdef inline void wait_for(int64_t* counter, int64_t value) noexcept nogil:
    cdef timespec pause = timespec(0, 1000)
    cdef int n_spins = 0
    while atomic_load(counter, ACQUIRE) < value:
        n_spins += 1
        if n_spins > SPINS:
            nanosleep(&pause, NULL)
