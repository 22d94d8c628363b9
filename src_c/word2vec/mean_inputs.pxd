"""One step of logistic regression for a few examples whose inputs are averaged, as in CBOW.

One example is a chain of dependent steps: a mean, its scores, their sigmoids and the updates. A
processor that follows one chain mostly waits. So a group of examples takes each step together, and
their scores fill whole SIMD vectors for the sigmoid.

The passes over rows keep their sums in registers, for up to `MAX_VECTORS` SIMD vectors of columns.
"""

from libc.stdint cimport uint8_t, uint32_t

from common.simd cimport (
    LANES, LINE_FLOATS, prefetch_to_write, v_fill, v_load, v_store, v_zero, vfloat,
)
from sgd.logistic_loss cimport LossProduct, logistic_gradient
from sgd.sgns_tile cimport TILE_OUTPUTS, label_bits, score_rows

cdef enum:
    MEAN_GROUP = 4  # examples
    MEAN_PREFETCH_AHEAD = 36  # output rows
    MAX_VECTORS = 7  # 100 columns with AVX-512. AVX2 has the registers for so many too.

ctypedef struct MeanGroup:
    int n_examples
    int[MEAN_GROUP] n_inputs
    const int* n_outputs  # of each example
    float** inputs  # the examples' lists of rows, end to end
    float** outputs  # the same, followed by the rows of later groups, which are prefetched
    const uint8_t* labels  # of each output, in the lowest bit
    float* means  # room for a row for each example
    float* scores  # room for one for each output, and a SIMD vector more
    Py_ssize_t width  # of a row in use: a multiple of LANES
    float learning_rate


cdef inline void average_columns(
    const MeanGroup* group, Py_ssize_t column, int n_vectors
) noexcept nogil:
    """Write each example's mean input, in `n_vectors` from `column` on."""
    cdef vfloat[MAX_VECTORS] total
    cdef vfloat share
    cdef float** inputs = group.inputs
    cdef int example, i, v
    for example in range(group.n_examples):
        share = v_fill(<float>1 / group.n_inputs[example])
        for v in range(n_vectors):
            total[v] = v_zero()
        for i in range(group.n_inputs[example]):
            for v in range(n_vectors):
                total[v] = total[v] + v_load(inputs[i] + column + v * LANES)
        for v in range(n_vectors):
            v_store(group.means + example * group.width + column + v * LANES, share * total[v])
        inputs += group.n_inputs[example]


cdef inline void update_mean_columns(
    const MeanGroup* group, Py_ssize_t column, int n_vectors
) noexcept nogil:
    """Step the rows of each example in turn, in `n_vectors` from `column` on.

    `scores` now holds the errors. Each input takes the whole step of the mean, as in the original
    word2vec.
    """
    cdef vfloat[MAX_VECTORS] mean
    cdef vfloat[MAX_VECTORS] step
    cdef vfloat error, y
    cdef float** inputs = group.inputs
    cdef float** outputs = group.outputs
    cdef const float* errors = group.scores
    cdef float* row
    cdef const float* upcoming
    cdef int example, i, v
    for example in range(group.n_examples):
        for v in range(n_vectors):
            mean[v] = v_load(group.means + example * group.width + column + v * LANES)
            step[v] = v_zero()
        for i in range(group.n_outputs[example]):
            row, error = outputs[i] + column, v_fill(errors[i])
            upcoming = outputs[i + MEAN_PREFETCH_AHEAD] + column
            for v in range(n_vectors):
                y = v_load(row + v * LANES)
                step[v] = step[v] + error * y
                v_store(row + v * LANES, y + error * mean[v])
                if v * LANES % LINE_FLOATS == 0:
                    prefetch_to_write(upcoming + v * LANES)
        for i in range(group.n_inputs[example]):
            row = inputs[i] + column
            for v in range(n_vectors):
                v_store(row + v * LANES, v_load(row + v * LANES) + step[v])
        inputs += group.n_inputs[example]
        outputs += group.n_outputs[example]
        errors += group.n_outputs[example]


cdef inline void pass_mean_columns(
    const MeanGroup* group, Py_ssize_t column, int n_vectors, bint is_update
) noexcept nogil:
    if is_update:
        update_mean_columns(group, column, n_vectors)
    else:
        average_columns(group, column, n_vectors)


cdef inline void pass_means(const MeanGroup* shared, bint is_update) noexcept nogil:
    """Run a pass over all columns. Each size of block is compiled apart, so that it unrolls."""
    cdef MeanGroup group = shared[0]  # a copy, which stores to the rows cannot alias
    cdef Py_ssize_t column = 0, n_left
    while column < group.width:
        n_left = (group.width - column) // LANES
        if n_left >= 7:
            pass_mean_columns(&group, column, 7, is_update)
            column += 7 * LANES
        elif n_left >= 4:
            pass_mean_columns(&group, column, 4, is_update)
            column += 4 * LANES
        elif n_left >= 2:
            pass_mean_columns(&group, column, 2, is_update)
            column += 2 * LANES
        else:
            pass_mean_columns(&group, column, 1, is_update)
            column += LANES


cdef inline int score_means(const MeanGroup* group) noexcept nogil:
    """Write the dot product of each output with its example's mean, and return their number."""
    cdef float* mean
    cdef float** outputs = group.outputs
    cdef float* scores = group.scores
    cdef Py_ssize_t width = group.width
    cdef int example, n_left, size
    for example in range(group.n_examples):
        mean, n_left = group.means + example * width, group.n_outputs[example]
        while n_left:
            # A short block is scored whole, and the next one overwrites its spare scores.
            if n_left > TILE_OUTPUTS // 2:
                score_rows(&mean, 1, outputs, TILE_OUTPUTS, width, scores)
            else:
                score_rows(&mean, 1, outputs, TILE_OUTPUTS // 2, width, scores)
            size = min(n_left, TILE_OUTPUTS)
            outputs += size
            scores += size
            n_left -= size
    return scores - group.scores


cdef inline int train_mean_group(const MeanGroup* group, LossProduct* loss) noexcept nogil:
    """Take one SGD step on the group's rows, and add its loss. Return its number of outputs."""
    cdef uint32_t labels, used
    cdef int first = 0
    pass_means(group, False)
    cdef int n_outputs = score_means(group)
    while first < n_outputs:
        labels = label_bits(group.labels + first) | label_bits(group.labels + first + 8) << 8
        used = (1 << min(n_outputs - first, LANES)) - 1
        v_store(
            group.scores + first,
            logistic_gradient(
                v_load(group.scores + first), labels, used, group.learning_rate, loss
            ),
        )
        first += LANES
    pass_means(group, True)
    return n_outputs
