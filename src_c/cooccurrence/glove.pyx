"""AdaGrad on GloVe's weighted least squares, in blocks of the count matrix that share no row.

The loss of a pair is `weight * (word . context + word_bias + context_bias - log(count))**2`, where
`weight = min(1, (count / x_max)**alpha)`.

The words are split into groups, and a block holds the pairs of one word group with one context
group. A block waits for the block before it in each of its two groups, so every row gets the same
updates in the same order on any number of threads.

The learning rate suits text, where most pairs are rare and have a small weight. A row whose pairs
are all heavy would overshoot at that rate, and keep the overshoot as noise in the directions that
the counts do not constrain. So each row tracks the mean weight of its pairs, and its steps are
damped as that mean grows.
"""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t

from common.atomics cimport ACQUIRE, RELEASE, atomic_add, wait_for
from common.rng cimport random_below, random_bits
from common.rows cimport check_padded, vector_width
from common.simd cimport (
    LANES, LINE_FLOATS, prefetch_to_write, v_at_least, v_at_most, v_exp, v_fill, v_load, v_log,
    v_select, v_sqrt, v_store, v_sum, v_sums, v_zero, vfloat,
)

cdef enum:
    WORDS = 0  # the two sides of a pair
    CONTEXTS = 1
    BATCH = 16  # pairs that are scored together, so that their scalar work is vectorised too
    MAX_SPINS = 20000  # before a waiting thread sleeps: some ten microseconds, or about a block
    MAX_DAMPING = 12  # divides the default learning rate down to that of Stanford's program
    BIAS_DAMPING = 4  # divides a bias's step at a mean weight of 1, as a batch may repeat a row
    WEIGHT_AVERAGE_PAIRS = 32  # About this many recent pairs make up a row's mean weight.
    LOWEST_LOG_WEIGHT = -80  # The exponential of less would be a slow denormal.

ctypedef struct Pair:  # one non-zero count in eight bytes; the ids are positions in their groups
    uint16_t word
    uint16_t context
    float count

ctypedef struct RowScalars:
    float bias
    float gradient_squares  # AdaGrad's one sum for the row, of its mean squared gradients
    float bias_gradient_squares  # AdaGrad's sum for the bias
    float weight_excess  # the mean weight of the row's recent pairs, minus `start_weight`

ctypedef struct Group:  # of words, or of contexts
    float* rows
    RowScalars* scalars

# What the three passes over a batch hand on. A leading axis of 2 is for WORDS and CONTEXTS.
ctypedef struct Batch:
    # From `read_batch`. The lanes of each `vfloat` have yet to be added up.
    vfloat[BATCH] products
    vfloat[2][BATCH] partner_squares  # the squared length of the pair's row on the other side
    float[BATCH] counts
    float[2][BATCH] biases
    float[2][BATCH] gradient_squares
    float[2][BATCH] bias_gradient_squares
    float[2][BATCH] weight_excesses
    # From `compute_steps`.
    float[2][BATCH] steps  # A row gains this multiple of its partner.
    float[2][BATCH] bias_steps  # A bias loses this.
    float[2][BATCH] new_gradient_squares
    float[BATCH] new_bias_gradient_squares
    float[BATCH] new_weight_excesses


def shuffle_into_blocks(
    const int64_t[::1] row_starts, const int32_t[::1] columns, const float[::1] counts,
    Py_ssize_t group, int group_bits, uint64_t seed,
):
    """Return the pairs of one word group of a CSR matrix, block by block, and each block's size.

    Word `i` has position `i >> group_bits` in group `i % 2**group_bits`. Counts of 0 are left out,
    and each block is shuffled.
    """
    cdef Py_ssize_t i, j, word, context_group
    cdef Py_ssize_t n_groups = 1 << group_bits, n_words = row_starts.shape[0] - 1
    if (n_words - 1) >> group_bits > 0xFFFF or not 0 <= group < n_groups:
        raise ValueError(f"{n_words} words do not fit in {n_groups} groups")
    if not row_starts[n_words] <= columns.shape[0] == counts.shape[0]:
        raise ValueError("the rows do not fit the entries")

    sizes_array = np.zeros(n_groups, np.int64)
    cdef int64_t[::1] block_sizes = sizes_array
    with nogil:
        word = group
        while word < n_words:
            for i in range(row_starts[word], row_starts[word + 1]):
                block_sizes[columns[i] & (n_groups - 1)] += counts[i] > 0
            word += n_groups

    pairs_array = np.empty(sizes_array.sum(), np.uint64)
    cdef uint64_t[::1] packed_pairs = pairs_array
    cdef Pair* pairs = <Pair*>&packed_pairs[0]
    cdef int64_t[::1] cursors = np.cumsum(sizes_array) - sizes_array
    with nogil:
        word = group
        while word < n_words:
            for i in range(row_starts[word], row_starts[word + 1]):
                if counts[i] > 0:
                    context_group = columns[i] & (n_groups - 1)
                    pairs[cursors[context_group]] = Pair(
                        word >> group_bits, columns[i] >> group_bits, counts[i]
                    )
                    cursors[context_group] += 1
            word += n_groups
        for context_group in range(n_groups):  # a Fisher-Yates shuffle of each block
            for i in range(1, block_sizes[context_group]):
                j = random_below(random_bits(&seed), i + 1)
                pairs[i], pairs[j] = pairs[j], pairs[i]
            pairs += block_sizes[context_group]
    return pairs_array, sizes_array


@cython.final
cdef class BlockQueue:
    """A queue of blocks, which any number of threads train. `rows` and `scalars` change in place.

    The first axis of both is for words and contexts, and the second goes group by group. The last
    axis of `scalars` is a `RowScalars`. Block `w * n_groups + c` has word group `w` and context
    group `c`, and its pairs begin at that entry of `block_starts`.

    `log_offset` is subtracted from the logarithm of every count. A row's mean weight begins at
    `start_weight`. Once that mean exceeds `heavy_weight`, the row's rate falls with its square.
    A bias is damped in proportion to that mean, or to `min_bias_weight` if that is greater.
    """

    cdef const uint64_t[::1] pairs
    cdef const int64_t[::1] block_starts
    cdef float[:, :, ::1] rows, scalars
    cdef Py_ssize_t n_groups, group_size
    cdef Py_ssize_t width  # `dim`, rounded up to whole SIMD vectors
    cdef Py_ssize_t stride  # from one row to the next
    cdef float x_max, alpha, learning_rate, inverse_dim, log_offset
    cdef float start_weight, heavy_weight, min_bias_weight
    # For each queued block and each side: its group, and how many blocks of that group precede it.
    cdef int64_t[:, ::1] groups, n_preceding
    cdef double[::1] losses  # of each queued block
    cdef int64_t[:, ::1] n_finished  # for each side and group, its blocks that have been trained
    cdef int64_t n_taken  # the queued blocks that threads have begun

    def __init__(
        self, const uint64_t[::1] pairs, const int64_t[::1] block_starts, float[:, :, ::1] rows,
        float[:, :, ::1] scalars, *, Py_ssize_t n_groups, Py_ssize_t dim, float x_max, float alpha,
        float learning_rate, float log_offset, float start_weight, float heavy_weight,
        float min_bias_weight,
    ):
        if not (rows.shape[0] == scalars.shape[0] == 2 and scalars.shape[2] == 4):
            raise ValueError("rows and scalars are needed for words and for contexts")
        check_padded(rows[CONTEXTS], scalars.shape[1], dim)
        if block_starts.shape[0] != n_groups * n_groups + 1 or rows.shape[1] % n_groups:
            raise ValueError(f"the pairs or the rows are not in {n_groups} groups")
        self.pairs = pairs
        self.block_starts = block_starts
        self.rows = rows
        self.scalars = scalars
        self.n_groups = n_groups
        self.group_size = rows.shape[1] // n_groups
        self.width = vector_width(dim)
        self.stride = rows.shape[2]
        self.x_max = x_max
        self.alpha = alpha
        self.learning_rate = learning_rate
        self.inverse_dim = 1.0 / dim
        self.log_offset = log_offset
        self.start_weight = start_weight
        self.heavy_weight = heavy_weight
        self.min_bias_weight = min_bias_weight

    def fill(self, const int64_t[::1] word_groups, const int64_t[::1] context_groups):
        """Replace the queue by the blocks `(word_groups[i], context_groups[i])`, in that order."""
        cdef Py_ssize_t i, side, n_blocks = word_groups.shape[0]
        self.groups = np.stack([word_groups, context_groups], axis=1)
        if not 0 <= np.min(self.groups) <= np.max(self.groups) < self.n_groups:
            raise ValueError(f"there are only {self.n_groups} groups")
        self.n_preceding = np.empty_like(self.groups)
        cdef int64_t[:, ::1] n_seen = np.zeros((2, self.n_groups), np.int64)
        for i in range(n_blocks):
            for side in range(2):
                self.n_preceding[i, side] = n_seen[side, self.groups[i, side]]
                n_seen[side, self.groups[i, side]] += 1
        self.losses = np.zeros(n_blocks)
        self.n_finished = np.zeros((2, self.n_groups), np.int64)
        self.n_taken = 0

    def loss(self):
        """Return the sum of the losses of the queued blocks' pairs, each taken before its step."""
        return float(np.sum(self.losses))

    def train(self, Py_ssize_t n_blocks):
        """Take up to `n_blocks` from the queue and train them. Return their number of pairs."""
        cdef Py_ssize_t i, word_group, context_group, block, n_pairs = 0
        with nogil:
            for _ in range(n_blocks):
                i = atomic_add(&self.n_taken, 1, ACQUIRE)
                if i >= self.losses.shape[0]:
                    break
                word_group = self.groups[i, WORDS]
                context_group = self.groups[i, CONTEXTS]
                # The preceding blocks were taken by threads that are running, so the waits end.
                wait_for(&self.n_finished[WORDS, word_group], self.n_preceding[i, WORDS], MAX_SPINS)
                wait_for(
                    &self.n_finished[CONTEXTS, context_group], self.n_preceding[i, CONTEXTS],
                    MAX_SPINS,
                )
                block = word_group * self.n_groups + context_group
                self.losses[i] = self.train_block(
                    block, self.find_group(WORDS, word_group),
                    self.find_group(CONTEXTS, context_group),
                )
                n_pairs += self.block_starts[block + 1] - self.block_starts[block]
                atomic_add(&self.n_finished[WORDS, word_group], 1, RELEASE)
                atomic_add(&self.n_finished[CONTEXTS, context_group], 1, RELEASE)
        return n_pairs

    cdef inline Group find_group(self, int side, Py_ssize_t group) noexcept nogil:
        """Return the addresses of a group's first row and of that row's scalars."""
        cdef Py_ssize_t first = group * self.group_size
        return Group(&self.rows[side, first, 0], <RowScalars*>&self.scalars[side, first, 0])

    cdef double train_block(self, Py_ssize_t block, Group words, Group contexts) noexcept nogil:
        """Take a step for each pair of a block, batch by batch. Return the sum of their losses."""
        cdef const Pair* pairs = <const Pair*>&self.pairs[0]
        cdef Py_ssize_t i = self.block_starts[block], stop = self.block_starts[block + 1]
        cdef int n_pairs
        cdef Batch batch
        cdef double loss = 0
        while i < stop:
            n_pairs = min(stop - i, BATCH)
            self.read_batch(&batch, pairs + i, n_pairs, words, contexts)
            loss += self.compute_steps(&batch, n_pairs)
            self.apply_steps(&batch, pairs + i, n_pairs, stop - i, words, contexts)
            i += BATCH
        return loss

    cdef inline void read_batch(
        self, Batch* batch, const Pair* pairs, int n_pairs, Group words, Group contexts
    ) noexcept nogil:
        """Gather the pairs' scalars, and multiply their rows. The last pair pads a short batch."""
        cdef Py_ssize_t width = self.width, stride = self.stride
        cdef const RowScalars* scalars
        cdef Pair pair
        cdef int i, side
        for i in range(BATCH):
            pair = pairs[min(i, n_pairs - 1)]
            batch.counts[i] = pair.count
            for side in range(2):
                scalars = contexts.scalars + pair.context if side else words.scalars + pair.word
                batch.biases[side][i] = scalars.bias
                batch.gradient_squares[side][i] = scalars.gradient_squares
                batch.bias_gradient_squares[side][i] = scalars.bias_gradient_squares
                batch.weight_excesses[side][i] = scalars.weight_excess
            multiply_rows(
                words.rows + pair.word * stride, contexts.rows + pair.context * stride, width,
                &batch.products[i], &batch.partner_squares[CONTEXTS][i],
                &batch.partner_squares[WORDS][i],
            )

    cdef inline float compute_steps(self, Batch* batch, int n_pairs) noexcept nogil:
        """Work out the AdaGrad steps of a batch, a lane for each pair. Return its sum of losses."""
        cdef vfloat log_count, log_weight, weight, error, gradient, loss = v_zero()
        cdef int i, k, side
        for k in range(BATCH // LANES):
            i = k * LANES
            log_count = v_log(v_load(batch.counts + i))
            error = v_sums(&batch.products[i], LANES)
            for side in range(2):
                error = error + v_load(batch.biases[side] + i)
            error = error - (log_count - v_fill(self.log_offset))
            log_weight = (log_count - v_log(v_fill(self.x_max))) * v_fill(self.alpha)
            weight = v_exp(v_at_least(v_at_most(log_weight, v_zero()), v_fill(LOWEST_LOG_WEIGHT)))
            # This is half the derivative of the loss by a bias. The padding's lanes get 0.
            gradient = v_select(((1 << n_pairs) - 1) >> i, weight * error, v_zero())
            loss = loss + gradient * error
            v_store(batch.new_weight_excesses + i, weight - v_fill(self.start_weight))
            v_store(batch.new_bias_gradient_squares + i, gradient * gradient)
            for side in range(2):
                self.compute_side_steps(batch, side, i, gradient)
        return v_sum(loss)

    cdef inline void compute_side_steps(
        self, Batch* batch, int side, int i, vfloat gradient
    ) noexcept nogil:
        """Work out the steps of one side's rows and biases, for a SIMD vector of pairs from `i` on.

        A step's own gradient counts in AdaGrad's divisor, which bounds the step. The damping for
        heavy pairs is a floor under that divisor.
        """
        cdef vfloat mean_weight, heaviness, damping, partner_square, mean_square, divisor
        mean_weight = v_load(batch.weight_excesses[side] + i) + v_fill(self.start_weight)
        heaviness = mean_weight * v_fill(1 / self.heavy_weight)
        damping = v_at_most(heaviness * heaviness, v_fill(MAX_DAMPING))
        partner_square = v_sums(&batch.partner_squares[side][i], LANES)
        mean_square = gradient * gradient * partner_square * v_fill(self.inverse_dim)
        divisor = v_sqrt(v_load(batch.gradient_squares[side] + i) + mean_square)
        divisor = v_at_least(divisor, damping)
        v_store(batch.steps[side] + i, v_fill(-self.learning_rate) * gradient / divisor)
        v_store(batch.new_gradient_squares[side] + i, mean_square)

        divisor = v_sqrt(v_load(batch.bias_gradient_squares[side] + i) + gradient * gradient)
        damping = v_at_least(mean_weight, v_fill(self.min_bias_weight)) * v_fill(BIAS_DAMPING)
        divisor = v_at_least(divisor, damping)
        v_store(batch.bias_steps[side] + i, gradient / divisor)

    cdef inline void apply_steps(
        self, const Batch* batch, const Pair* pairs, int n_pairs, Py_ssize_t n_left, Group words,
        Group contexts,
    ) noexcept nogil:
        """Update the rows and scalars of a batch, and prefetch the rows of the next batch.

        `n_left` is the number of pairs from `pairs` to the end of the block.
        """
        cdef Py_ssize_t column, width = self.width, stride = self.stride
        cdef RowScalars* scalars
        cdef float* word
        cdef float* context
        cdef Pair pair, upcoming
        cdef vfloat x, y
        cdef int i, side
        for i in range(n_pairs):
            pair = pairs[i]
            for side in range(2):
                scalars = contexts.scalars + pair.context if side else words.scalars + pair.word
                scalars.bias -= batch.bias_steps[side][i]
                scalars.gradient_squares += batch.new_gradient_squares[side][i]
                scalars.bias_gradient_squares += batch.new_bias_gradient_squares[i]
                scalars.weight_excess += (
                    batch.new_weight_excesses[i] - scalars.weight_excess
                ) / WEIGHT_AVERAGE_PAIRS
            word = words.rows + pair.word * stride
            context = contexts.rows + pair.context * stride
            upcoming = pairs[min(i + BATCH, n_left - 1)]
            prefetch_to_write(words.scalars + upcoming.word)
            prefetch_to_write(contexts.scalars + upcoming.context)
            column = 0
            while column < width:
                if column % LINE_FLOATS == 0:
                    prefetch_to_write(words.rows + upcoming.word * stride + column)
                    prefetch_to_write(contexts.rows + upcoming.context * stride + column)
                x = v_load(word + column)
                y = v_load(context + column)
                v_store(word + column, x + v_fill(batch.steps[WORDS][i]) * y)
                v_store(context + column, y + v_fill(batch.steps[CONTEXTS][i]) * x)
                column += LANES


cdef inline void multiply_rows(
    const float* a, const float* b, Py_ssize_t width, vfloat* ab, vfloat* aa, vfloat* bb
) noexcept nogil:
    """Write the dot products `a . b`, `a . a` and `b . b`, each as lanes that add up to it."""
    cdef vfloat x, y, xy = v_zero(), xx = v_zero(), yy = v_zero()
    cdef Py_ssize_t column = 0
    while column < width:
        x = v_load(a + column)
        y = v_load(b + column)
        xy = xy + x * y
        xx = xx + x * x
        yy = yy + y * y
        column += LANES
    ab[0], aa[0], bb[0] = xy, xx, yy
