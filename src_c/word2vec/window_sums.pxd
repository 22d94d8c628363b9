"""The inputs of a minibatch's windows, and the way back for their gradients.

The radius of consecutive windows grows by one, so each begins where the one before did, and is two
words longer. A window's sum is then the earlier sum plus those words, and the gradients add up in
the same way from the last window back. The cost of an example thus does not grow with its window.

Both passes keep their running sum in registers, for up to `MAX_VECTORS` SIMD vectors of columns.
"""

from common.simd cimport LANES, v_fill, v_load, v_store, v_zero, vfloat
from word2vec.shared_negatives cimport Row

cdef enum:
    MAX_VECTORS = 7  # 100 columns with AVX-512. AVX2 has the registers for so many too.

# An example's contexts are the slots from `first` to `stop`, without `center`.
ctypedef struct Window:
    int first
    int center
    int stop
    int place  # the row of its input and of its gradient

ctypedef struct WindowSums:
    const Window* windows  # in the order of the text
    int n_windows
    const Row* slots  # the words of the text that the windows cover
    Py_ssize_t width  # of a row in use: a multiple of LANES
    const float* previous_weights  # of each column, for the word before the centre
    const float* next_weights
    Py_ssize_t position_width  # Every later column has weights of 0.
    const float* trained_columns  # 1 in the columns that inputs may change in, and otherwise 0
    float position_gain
    float learning_rate


cdef inline bint extends(const Window* window, const Window* earlier) noexcept nogil:
    return window.first == earlier.first and window.stop >= earlier.stop


cdef inline void forward_columns(
    const WindowSums* sums, float* inputs, Py_ssize_t column, int n_vectors
) noexcept nogil:
    """Do `forward` for `n_vectors` from `column` on."""
    cdef vfloat[MAX_VECTORS] total
    cdef vfloat x, share, previous_gate, next_gate
    cdef const Window* window
    cdef const float* row
    cdef const float* previous
    cdef const float* next
    cdef float* result
    cdef int i, v, slot = 0
    cdef Py_ssize_t at
    for i in range(sums.n_windows):
        window = sums.windows + i
        if i == 0 or not extends(window, window - 1):
            slot = window.first
            for v in range(n_vectors):
                total[v] = v_zero()
        while slot < window.stop:
            row = sums.slots[slot].values + column
            for v in range(n_vectors):
                total[v] = total[v] + v_load(row + v * LANES)
            slot += 1
        row = sums.slots[window.center].values
        # At the edge of a line, a neighbour's place is taken by the centre with a gate of 0.
        previous = sums.slots[window.center - (window.center > window.first)].values
        next = sums.slots[window.center + (window.center + 1 < window.stop)].values
        previous_gate = v_fill(window.center > window.first)
        next_gate = v_fill(window.center + 1 < window.stop)
        share = v_fill(<float>1 / (window.stop - window.first - 1))
        result = inputs + window.place * sums.width
        for v in range(n_vectors):
            at = column + v * LANES
            x = share * (total[v] - v_load(row + at))
            if at < sums.position_width:
                x = x + previous_gate * v_load(sums.previous_weights + at) * v_load(previous + at)
                x = x + next_gate * v_load(sums.next_weights + at) * v_load(next + at)
            v_store(result + at, x)


cdef inline void backward_columns(
    const WindowSums* sums, const float* gradients, Py_ssize_t column, int n_vectors
) noexcept nogil:
    """Do `backward` for `n_vectors` from `column` on."""
    cdef vfloat[MAX_VECTORS] total
    cdef vfloat x, trained, gradient, rate, decay, previous_rate, next_rate
    cdef const Window* window
    cdef const float* source
    cdef float* row
    cdef float* previous
    cdef float* next
    cdef bint has_previous, has_next, is_extension = False
    cdef int i, v, slot
    cdef Py_ssize_t at
    for i in range(sums.n_windows - 1, -1, -1):
        window = sums.windows + i
        if not is_extension:
            for v in range(n_vectors):
                total[v] = v_zero()
        has_previous, has_next = window.center > window.first, window.center + 1 < window.stop
        row = sums.slots[window.center].values
        previous = sums.slots[window.center - has_previous].values
        next = sums.slots[window.center + has_next].values
        rate = v_fill(sums.slots[window.center].rate)
        decay = v_fill(sums.slots[window.center].decay * sums.learning_rate)
        previous_rate = v_fill(
            sums.slots[window.center - has_previous].rate * sums.position_gain * has_previous
        )
        next_rate = v_fill(
            sums.slots[window.center + has_next].rate * sums.position_gain * has_next
        )
        source = gradients + window.place * sums.width
        for v in range(n_vectors):
            at = column + v * LANES
            trained = v_load(sums.trained_columns + at)
            gradient = trained * v_load(source + at)
            total[v] = total[v] + gradient
            # The centre is no context of its own window, so this takes back what the sum gives it.
            x = v_load(row + at)
            v_store(row + at, x - rate * gradient - decay * trained * x)
            if at < sums.position_width:
                x = v_load(sums.previous_weights + at) * gradient
                v_store(previous + at, v_load(previous + at) + previous_rate * x)
                x = v_load(sums.next_weights + at) * gradient
                v_store(next + at, v_load(next + at) + next_rate * x)
        is_extension = i > 0 and extends(window, window - 1)
        for slot in range((window - 1).stop if is_extension else window.first, window.stop):
            row, rate = sums.slots[slot].values + column, v_fill(sums.slots[slot].rate)
            for v in range(n_vectors):
                v_store(row + v * LANES, v_load(row + v * LANES) + rate * total[v])


cdef inline void pass_columns(
    const WindowSums* sums, float* rows, Py_ssize_t column, int n_vectors, bint is_forward
) noexcept nogil:
    if is_forward:
        forward_columns(sums, rows, column, n_vectors)
    else:
        backward_columns(sums, rows, column, n_vectors)


cdef inline void pass_windows(
    const WindowSums* shared, float* rows, bint is_forward
) noexcept nogil:
    """Run a pass over all columns. Each size of block is compiled apart, so that it unrolls."""
    cdef WindowSums sums = shared[0]  # a copy, which stores to the rows cannot alias
    cdef Py_ssize_t column = 0, n_left
    while column < sums.width:
        n_left = (sums.width - column) // LANES
        if n_left >= 7:
            pass_columns(&sums, rows, column, 7, is_forward)
            column += 7 * LANES
        elif n_left >= 4:
            pass_columns(&sums, rows, column, 4, is_forward)
            column += 4 * LANES
        elif n_left >= 2:
            pass_columns(&sums, rows, column, 2, is_forward)
            column += 2 * LANES
        else:
            pass_columns(&sums, rows, column, 1, is_forward)
            column += LANES


cdef inline void forward(const WindowSums* sums, float* inputs) noexcept nogil:
    """Write each window's input: its contexts' mean, and the weighted words beside its centre."""
    pass_windows(sums, inputs, True)


cdef inline void backward(const WindowSums* sums, float* gradients) noexcept nogil:
    """Give each window's gradient to its contexts, and decay its centre."""
    pass_windows(sums, gradients, False)
