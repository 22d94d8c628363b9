"""One step of logistic regression between a few input rows and a few output rows.

Every pair is scored first, and then the inputs step in turn. Scores and output rows stay in
registers, so a step costs little more than its multiplications.

Each input steps along the output rows as the inputs before it have moved them, as in plain SGD.
If all stepped along the old rows, the outputs would outgrow the inputs in just those directions
that a window's words have in common, which blurs the very structure that is to be learned.
"""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from common.simd cimport (
    LANES, LINE_FLOATS, REGISTERS, prefetch_to_write, v_fill, v_load, v_store, v_sums, v_zero,
    vfloat,
)
from sgd.logistic_loss cimport LossProduct, logistic_gradient

cdef enum:
    TILE_INPUTS = 16  # more would add up too many stale gradients on one output row
    TILE_PAIRS = 8  # Inputs are scored two at a time.
    TILE_OUTPUTS = 6  # two inputs by six outputs fill the sixteen registers of AVX2
    PAIR_SLOTS = 16  # floats that hold the scores of two input rows
    PREFETCH_AHEAD = 12  # output rows

ctypedef struct Tile:
    float** inputs
    float** sources  # what the outputs see of the inputs: the same rows, or copies of them
    float** outputs  # followed by the rows of later tiles, which are prefetched
    int n_inputs
    uint32_t labels  # bit j is set if output j is a true example
    Py_ssize_t width  # of a row in use: a multiple of LANES
    float learning_rate
    bint may_repeat  # whether two outputs can be one row


cdef inline uint32_t label_bits(const uint8_t* labels) noexcept nogil:
    """Return the lowest bits of eight bytes, with the first byte's as bit 0."""
    cdef uint64_t eight
    memcpy(&eight, labels, 8)
    # The product gathers the low bit of each byte into the top byte.
    return ((eight & 0x0101010101010101ULL) * 0x0102040810204080ULL) >> 56


cdef inline void score_rows(
    float** inputs, int n_inputs, float** outputs, int n_outputs, Py_ssize_t width, float* scores
) noexcept nogil:
    """Write the dot product of input `i` and output `j` to `scores[i * n_outputs + j]`.

    There are one or two inputs.
    """
    cdef vfloat[PAIR_SLOTS] sums
    cdef vfloat[2] x
    cdef vfloat y
    cdef int i, j, n_pairs = n_inputs * n_outputs
    cdef Py_ssize_t column = 0
    for i in range(n_pairs):
        sums[i] = v_zero()
    while column < width:
        for i in range(n_inputs):
            x[i] = v_load(inputs[i] + column)
        for j in range(n_outputs):
            y = v_load(outputs[j] + column)
            for i in range(n_inputs):
                sums[i * n_outputs + j] = sums[i * n_outputs + j] + x[i] * y
        column += LANES
    for i in range((n_pairs + LANES - 1) // LANES):
        v_store(scores + i * LANES, v_sums(&sums[i * LANES], n_pairs - i * LANES))


cdef inline void logistic_gradients(
    const Tile* tile, int n_inputs, int n_outputs, const float* scores, float* gradients,
    LossProduct* loss,
) noexcept nogil:
    """Write learning_rate * (label - sigmoid(score)) for each score of one or two inputs.

    Whole SIMD vectors are written, so `gradients` needs room past its end. The scores' logistic
    losses are added to `loss`.
    """
    cdef vfloat gradient
    cdef int i, n_pairs = n_inputs * n_outputs
    cdef uint32_t labels = tile.labels | tile.labels << n_outputs, used = (1 << n_pairs) - 1
    for i in range((n_pairs + LANES - 1) // LANES):
        gradient = logistic_gradient(
            v_load(scores + i * LANES), labels >> i * LANES, used >> i * LANES, tile.learning_rate,
            loss,
        )
        v_store(gradients + i * LANES, gradient)


cdef inline void update_columns(
    const Tile* tile, int n_outputs, int n_vectors, Py_ssize_t column, const float* gradients,
    bint may_repeat,
) noexcept nogil:
    """Take the tile's SGD step in `n_vectors` SIMD vectors of every row, from `column` on.

    For each pair in turn, input `x` gains `gradient * y` and output `y` gains `gradient * x`. If
    two outputs may be one row, each adds its change to the row, so that neither change is lost.
    """
    cdef vfloat[TILE_OUTPUTS][2] y
    cdef vfloat[TILE_OUTPUTS][2] before
    cdef vfloat[2] x
    cdef vfloat[2] moved
    cdef vfloat gradient
    cdef float* row
    cdef const float* source
    cdef Py_ssize_t i
    cdef int j, v
    for j in range(n_outputs):
        for v in range(n_vectors):
            y[j][v] = v_load(tile.outputs[j] + column + v * LANES)
            before[j][v] = y[j][v]
            if (column + v * LANES) % LINE_FLOATS == 0:
                prefetch_to_write(tile.outputs[PREFETCH_AHEAD + j] + column + v * LANES)
    for i in range(tile.n_inputs):
        row, source = tile.inputs[i] + column, tile.sources[i] + column
        for v in range(n_vectors):
            x[v] = v_load(source + v * LANES)
            moved[v] = v_load(row + v * LANES)
        for j in range(n_outputs):
            gradient = v_fill(gradients[i * n_outputs + j])
            for v in range(n_vectors):
                moved[v] = moved[v] + gradient * y[j][v]
                y[j][v] = y[j][v] + gradient * x[v]
        for v in range(n_vectors):
            v_store(row + v * LANES, moved[v])
    for j in range(n_outputs):
        for v in range(n_vectors):
            row = tile.outputs[j] + column + v * LANES
            v_store(row, v_load(row) + (y[j][v] - before[j][v]) if may_repeat else y[j][v])


cdef inline void train_sized_tile(
    const Tile* shared, int n_outputs, LossProduct* total
) noexcept nogil:
    """Do the work of `train_tile` for a constant `n_outputs`: scores, gradients, then updates."""
    cdef Tile tile = shared[0]  # copies, which stores to the rows cannot alias
    cdef LossProduct loss = total[0]
    cdef float[TILE_PAIRS][PAIR_SLOTS] pairs
    cdef float[TILE_PAIRS * PAIR_SLOTS] gradients  # input by input
    cdef int i, n_pairs = tile.n_inputs >> 1, n_vectors = REGISTERS // 16
    cdef Py_ssize_t column = 0
    # Separate loops let the long chains of one pair's sigmoids overlap with the next pair's.
    for i in range(n_pairs):
        score_rows(tile.sources + 2 * i, 2, tile.outputs, n_outputs, tile.width, pairs[i])
    if tile.n_inputs & 1:
        i = n_pairs
        score_rows(tile.sources + 2 * i, 1, tile.outputs, n_outputs, tile.width, pairs[i])
    for i in range(n_pairs):
        logistic_gradients(&tile, 2, n_outputs, pairs[i], gradients + 2 * i * n_outputs, &loss)
    if tile.n_inputs & 1:
        i = n_pairs
        logistic_gradients(&tile, 1, n_outputs, pairs[i], gradients + 2 * i * n_outputs, &loss)
    total[0] = loss
    while not tile.may_repeat and column + n_vectors * LANES <= tile.width:
        update_columns(&tile, n_outputs, n_vectors, column, gradients, False)
        column += n_vectors * LANES
    if not tile.may_repeat and column < tile.width:
        update_columns(&tile, n_outputs, 1, column, gradients, False)
        return
    # Adding a change to a row takes more registers than storing it, and so one vector at a time.
    while column < tile.width:
        update_columns(&tile, n_outputs, 1, column, gradients, True)
        column += LANES


cdef inline void train_tile(const Tile* tile, int n_outputs, LossProduct* loss) noexcept nogil:
    """Take one SGD step on the tile's rows, in place, and add its logistic loss to `loss`."""
    # Each size is compiled on its own, so that its loops unroll.
    if n_outputs == 6:
        train_sized_tile(tile, 6, loss)
    elif n_outputs == 5:
        train_sized_tile(tile, 5, loss)
    elif n_outputs == 4:
        train_sized_tile(tile, 4, loss)
    elif n_outputs == 3:
        train_sized_tile(tile, 3, loss)
    elif n_outputs == 2:
        train_sized_tile(tile, 2, loss)
    else:
        train_sized_tile(tile, 1, loss)
