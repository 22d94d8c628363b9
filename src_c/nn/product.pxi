# The one matrix product of every layer. Its operands are addressed through tables of offsets, so
# that a transpose, an image's patches or some rows of a table cost no copy, as they would in BLAS.
# An element's terms are always added in the same order, whichever thread computes it.

from libc.stdint cimport int64_t

from common.simd cimport (
    LANES, LINE_FLOATS, REGISTERS, prefetch_to_write, v_fill, v_load, v_select, v_store, v_zero,
    vfloat,
)

cdef enum:
    BLOCK_ROWS = 8  # at most
    BLOCK_VECTORS = 4  # at most
    PANEL_DEPTH = 128  # so many rows of b stay in the first-level cache

ctypedef struct Operand:  # element (i, j) is data[rows[i] + columns[j]]
    float* data
    const int64_t* rows
    const int64_t* columns


cdef inline Operand transposed(Operand x) noexcept nogil:
    return Operand(x.data, x.columns, x.rows)


cdef inline Operand from_row(Operand x, Py_ssize_t first) noexcept nogil:
    return Operand(x.data, x.rows + first, x.columns)


ctypedef struct Panel:  # some columns of a product, over some of its terms
    Operand a
    Operand b
    Operand c
    Py_ssize_t n_rows
    Py_ssize_t depth
    const float* bias
    bint add


cdef inline void multiply_block(
    const Panel* panel, Py_ssize_t first, int n_rows, int n_vectors
) noexcept nogil:
    cdef vfloat[BLOCK_ROWS][BLOCK_VECTORS] sums
    cdef vfloat[BLOCK_VECTORS] right
    cdef const float* left[BLOCK_ROWS]
    cdef float* results[BLOCK_ROWS]
    cdef Py_ssize_t k, row, column
    cdef int i, v
    for i in range(n_rows):
        row = min(first + i, panel.n_rows - 1)  # a short block repeats its last row
        left[i], results[i] = panel.a.data + panel.a.rows[row], panel.c.data + panel.c.rows[row]
        for v in range(n_vectors):
            sums[i][v] = v_zero()
            prefetch_to_write(results[i] + v * LANES)
    for k in range(panel.depth):
        column = panel.a.columns[k]
        for v in range(n_vectors):
            right[v] = v_load(panel.b.data + panel.b.rows[k] + v * LANES)
        for i in range(n_rows):
            for v in range(n_vectors):
                sums[i][v] = sums[i][v] + v_fill(left[i][column]) * right[v]
    if panel.add:
        for i in range(n_rows):
            for v in range(n_vectors):
                sums[i][v] = sums[i][v] + v_load(results[i] + v * LANES)
    elif panel.bias:
        for i in range(n_rows):
            for v in range(n_vectors):
                sums[i][v] = sums[i][v] + v_load(panel.bias + v * LANES)
    for i in range(n_rows):
        for v in range(n_vectors):
            v_store(results[i] + v * LANES, sums[i][v])


cdef inline void multiply_panel(const Panel* panel, int n_vectors) noexcept nogil:
    cdef int n_rows = 6 if n_vectors == REGISTERS // 8 else BLOCK_ROWS
    cdef Py_ssize_t first = 0
    while panel.n_rows - first > 4:
        multiply_block(panel, first, n_rows, n_vectors)
        first += n_rows
    if panel.n_rows - first > 2:
        multiply_block(panel, first, 4, n_vectors)
    elif panel.n_rows > first:
        multiply_block(panel, first, 2, n_vectors)


cdef void multiply(
    Operand a, Operand b, Operand c, Py_ssize_t n_rows, Py_ssize_t depth, Py_ssize_t width,
    const float* bias, bint add,
) noexcept nogil:
    """c (n_rows by width) = a @ b, plus c itself with `add`, or else plus the row `bias`, if any.

    The rows of b and c are contiguous, and `width` fills whole cache lines.
    """
    cdef Panel panel = Panel(a, b, c, n_rows, 0, NULL, add)
    cdef Py_ssize_t column, n_vectors, done = 0
    while done < depth:
        panel.depth = depth - done if depth - done < 3 * PANEL_DEPTH // 2 else PANEL_DEPTH
        panel.a.columns, panel.b.rows, column = a.columns + done, b.rows + done, 0
        while column < width:
            panel.b.data, panel.c.data = b.data + column, c.data + column
            panel.bias = bias + column if bias else NULL
            n_vectors = min((width - column) // LANES, REGISTERS // 8)
            if n_vectors == REGISTERS // 8:
                multiply_panel(&panel, REGISTERS // 8)
            elif LANES == LINE_FLOATS:  # narrower vectors leave no remainder
                if n_vectors == 3:
                    multiply_panel(&panel, 3)
                elif n_vectors == 2:
                    multiply_panel(&panel, 2)
                else:
                    multiply_panel(&panel, 1)
            column += n_vectors * LANES
        panel.add = True
        done += panel.depth


cdef void transpose(
    Operand source, Operand target, Py_ssize_t n_rows, Py_ssize_t n_columns
) noexcept nogil:
    """Both have contiguous rows. The target's are filled up to whole vectors with the last row."""
    cdef const float* rows[LANES]
    cdef vfloat values
    cdef Py_ssize_t first, column
    cdef int i
    for first from 0 <= first < n_rows by LANES:
        for i in range(LANES):
            rows[i] = source.data + source.rows[min(first + i, n_rows - 1)]
        for column in range(n_columns):
            values = v_fill(rows[0][column])
            for i in range(1, LANES):
                values = v_select(1 << i, v_fill(rows[i][column]), values)
            v_store(target.data + target.rows[column] + first, values)
