"""One step of negative sampling for a group of examples that share their negative samples.

Sharing makes the scores and both gradients small matrix products (Ji et al. 2016), and a negative
sample's row is fetched from memory once for the whole group.
"""

from libc.stdint cimport uint32_t

from common.rows cimport prefetch_row
from common.simd cimport LANES, REGISTERS, v_fill, v_load, v_store, v_sums, v_zero, vfloat
from sgd.logistic_loss cimport SCORE_LIMIT, LossProduct, logistic_gradient

cdef enum:
    GROUP_EXAMPLES = 16
    BLOCK_NEGATIVES = 4  # Negative samples are scored and trained this many at a time.
    BLOCK_PAIRS = GROUP_EXAMPLES * BLOCK_NEGATIVES

# A row to train, with its own factors of the learning rate.
ctypedef struct Row:
    float* values
    float rate
    float decay  # Weight decay takes this fraction of the row, times the learning rate.

ctypedef struct Group:
    int n_examples
    int n_negatives  # a multiple of BLOCK_NEGATIVES
    Py_ssize_t width  # of a row in use: a multiple of LANES
    float* inputs  # GROUP_EXAMPLES rows, of which the first `n_examples` count
    float* gradients  # receives the step of each input
    const Row* targets  # GROUP_EXAMPLES, as the inputs
    const Row* negatives
    const uint32_t* target_ids
    const uint32_t* negative_ids
    const float* decayed_columns  # 1 in the columns that weight decay acts on, and otherwise 0
    float* scores  # room for `(1 + n_negatives) * GROUP_EXAMPLES`
    float learning_rate
    float negative_weight  # of each negative sample in the loss
    float max_curvature  # bounds the learning rate times the squared length of an input

# Rows that a later step needs. Prefetching them amid the arithmetic hides the wait for memory.
ctypedef struct Prefetcher:
    const Row* next
    const Row* stop


cdef inline void prefetch_next(Prefetcher* prefetcher, Py_ssize_t width) noexcept nogil:
    if prefetcher.next < prefetcher.stop:
        prefetch_row(prefetcher.next.values, width)
        prefetcher.next += 1


cdef inline void score_targets(const Group* group, float* scores) noexcept nogil:
    """Write the dot product of each input with its own target."""
    cdef vfloat[16] sums
    cdef Py_ssize_t column, width = group.width
    cdef int i, example, first
    for first in range(GROUP_EXAMPLES // LANES):
        for i in range(LANES):
            sums[i] = v_zero()
        column = 0
        while column < width:
            for i in range(LANES):
                example = first * LANES + i
                sums[i] = sums[i] + (
                    v_load(group.inputs + example * width + column)
                    * v_load(group.targets[example].values + column)
                )
            column += LANES
        v_store(scores + first * LANES, v_sums(&sums[0], LANES))


cdef inline void score_negatives(
    const Group* group, const Row* negatives, float* scores, Prefetcher* prefetcher
) noexcept nogil:
    """Write the dot product of input `i` and sample `j` of a block to `scores[i * BLOCK + j]`."""
    cdef vfloat[16] sums
    cdef vfloat[BLOCK_NEGATIVES] y
    cdef vfloat x
    cdef const float* inputs
    cdef Py_ssize_t column, width = group.width
    cdef int i, j, first = 0, n_inputs = REGISTERS // 8  # The sums take half of the registers.
    while first < group.n_examples:
        inputs = group.inputs + first * width
        for i in range(n_inputs * BLOCK_NEGATIVES):
            sums[i] = v_zero()
        column = 0
        while column < width:
            for j in range(BLOCK_NEGATIVES):
                y[j] = v_load(negatives[j].values + column)
            for i in range(n_inputs):
                x = v_load(inputs + i * width + column)
                for j in range(BLOCK_NEGATIVES):
                    sums[i * BLOCK_NEGATIVES + j] = sums[i * BLOCK_NEGATIVES + j] + x * y[j]
            column += LANES
        for i in range(n_inputs * BLOCK_NEGATIVES // LANES):
            v_store(scores + first * BLOCK_NEGATIVES + i * LANES, v_sums(&sums[i * LANES], LANES))
        prefetch_next(prefetcher, width)
        prefetch_next(prefetcher, width)
        first += n_inputs


cdef inline void leave_out_pairs(
    const Group* group, const uint32_t* negative_ids, float* scores
) noexcept nogil:
    """Give no loss to the pairs of a block whose sample is the target, or whose input is absent."""
    cdef int i, j
    cdef uint32_t any_equal = 0
    for i in range(GROUP_EXAMPLES):
        for j in range(BLOCK_NEGATIVES):
            any_equal |= group.target_ids[i] == negative_ids[j]
    if any_equal or group.n_examples < GROUP_EXAMPLES:
        for i in range(GROUP_EXAMPLES):
            for j in range(BLOCK_NEGATIVES):
                if i >= group.n_examples or group.target_ids[i] == negative_ids[j]:
                    scores[i * BLOCK_NEGATIVES + j] = -SCORE_LIMIT


cdef inline void shorten_long_inputs(const Group* group) noexcept nogil:
    """Scale down each scored input that is long enough to make the outputs' steps overshoot.

    A step changes its own score in proportion to the rate times the input's squared length. Past
    `max_curvature`, long inputs and long outputs would lengthen each other without end.
    """
    cdef vfloat[16] sums
    cdef float[GROUP_EXAMPLES] curvatures
    cdef vfloat x, rate = v_fill(group.learning_rate)
    cdef float* row
    cdef Py_ssize_t column, width = group.width
    cdef int i, first
    for first in range(GROUP_EXAMPLES // LANES):
        for i in range(LANES):
            sums[i] = v_zero()
        column = 0
        while column < width:
            for i in range(LANES):
                x = v_load(group.inputs + (first * LANES + i) * width + column)
                sums[i] = sums[i] + x * x
            column += LANES
        v_store(&curvatures[first * LANES], rate * v_sums(&sums[0], LANES))
    for i in range(group.n_examples):
        if curvatures[i] > group.max_curvature:
            row, column = group.inputs + i * width, 0
            x = v_fill(group.max_curvature / curvatures[i])
            while column < width:
                v_store(row + column, x * v_load(row + column))
                column += LANES


cdef inline void update_negative_columns(
    const Group* group, const Row* negatives, const float* errors, Py_ssize_t column, int n_vectors
) noexcept nogil:
    """Train a block of samples, and add to the inputs' gradients, in `n_vectors` from `column`."""
    cdef vfloat[BLOCK_NEGATIVES][2] y
    cdef vfloat[BLOCK_NEGATIVES][2] step
    cdef vfloat[2] x
    cdef vfloat[2] gradient
    cdef vfloat error
    cdef float* row
    cdef Py_ssize_t i, offset
    cdef int j, v
    for j in range(BLOCK_NEGATIVES):
        for v in range(n_vectors):
            y[j][v] = v_load(negatives[j].values + column + v * LANES)
            step[j][v] = v_zero()
    for i in range(group.n_examples):
        offset = i * group.width + column
        for v in range(n_vectors):
            x[v] = v_load(group.inputs + offset + v * LANES)
            gradient[v] = v_load(group.gradients + offset + v * LANES)
        for j in range(BLOCK_NEGATIVES):
            error = v_fill(errors[i * BLOCK_NEGATIVES + j])
            for v in range(n_vectors):
                gradient[v] = gradient[v] + error * y[j][v]
                step[j][v] = step[j][v] + error * x[v]
        for v in range(n_vectors):
            v_store(group.gradients + offset + v * LANES, gradient[v])
    for j in range(BLOCK_NEGATIVES):
        for v in range(n_vectors):
            row = negatives[j].values + column + v * LANES
            v_store(row, v_load(row) + v_fill(negatives[j].rate) * step[j][v])


cdef inline void update_target(const Group* group, int i, float error) noexcept nogil:
    """Train the target of example `i`, and begin that example's gradient."""
    cdef Row target = group.targets[i]
    cdef vfloat y, gain = v_fill(target.rate * error)
    cdef vfloat decay = v_fill(target.decay * group.learning_rate)
    cdef Py_ssize_t column = 0, offset = i * group.width
    while column < group.width:
        y = v_load(target.values + column)
        v_store(group.gradients + offset + column, v_fill(error) * y)
        y = y - decay * v_load(group.decayed_columns + column) * y
        v_store(target.values + column, y + gain * v_load(group.inputs + offset + column))
        column += LANES


cdef inline void train_group(
    const Group* shared, Prefetcher* prefetcher, LossProduct* target_loss,
    LossProduct* negative_loss,
) noexcept nogil:
    """Train the group's output rows in place, and write the inputs' steps to its `gradients`.

    Every pair is scored first. Each score is then replaced by its error, times the learning rate.
    """
    cdef Group group = shared[0]  # a copy, which stores to the rows cannot alias
    cdef float* scores = group.scores
    cdef float* blocks = scores + GROUP_EXAMPLES
    cdef const Row* negatives
    cdef float rate = group.learning_rate, negative_rate = rate * group.negative_weight
    cdef uint32_t every = 0xFFFF, used = (1 << group.n_examples) - 1
    cdef int i, n_blocks = group.n_negatives // BLOCK_NEGATIVES, n_vectors = REGISTERS // 16
    cdef Py_ssize_t column
    score_targets(&group, scores)
    for i in range(n_blocks):
        negatives = group.negatives + i * BLOCK_NEGATIVES
        score_negatives(&group, negatives, blocks + i * BLOCK_PAIRS, prefetcher)
    for i in range(n_blocks):
        leave_out_pairs(&group, group.negative_ids + i * BLOCK_NEGATIVES, blocks + i * BLOCK_PAIRS)

    for i in range(GROUP_EXAMPLES // LANES):
        v_store(
            scores + i * LANES,
            logistic_gradient(
                v_load(scores + i * LANES), every, used >> i * LANES, rate, target_loss
            ),
        )
    for i in range(n_blocks * BLOCK_PAIRS // LANES):
        v_store(
            blocks + i * LANES,
            logistic_gradient(v_load(blocks + i * LANES), 0, every, negative_rate, negative_loss),
        )

    shorten_long_inputs(&group)
    for i in range(group.n_examples):
        update_target(&group, i, scores[i])
    for i in range(n_blocks):
        negatives = group.negatives + i * BLOCK_NEGATIVES
        column = 0
        while column + n_vectors * LANES <= group.width:
            update_negative_columns(&group, negatives, blocks + i * BLOCK_PAIRS, column, n_vectors)
            prefetch_next(prefetcher, group.width)
            prefetch_next(prefetcher, group.width)
            prefetch_next(prefetcher, group.width)
            column += n_vectors * LANES
        if column < group.width:
            update_negative_columns(&group, negatives, blocks + i * BLOCK_PAIRS, column, 1)
