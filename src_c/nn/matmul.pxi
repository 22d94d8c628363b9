# The matrix product (GEMM) that every layer uses. Its operands are addressed through tables of
# offsets, so a transpose, an im2col matrix of image patches or a selection of rows costs no copy,
# as it would in BLAS. An element's terms are always added in the same order, whichever thread
# computes it.

from libc.stdint cimport int64_t

from common.simd cimport (
    LANES, LINE_FLOATS, REGISTERS, prefetch_to_write, v_fill, v_load, v_select, v_store, v_zero,
    vfloat,
)

cdef enum:
    # The largest block of the result that is accumulated in registers.
    BLOCK_ROWS = 8
    BLOCK_VECTORS = 4
    PANEL_DEPTH = 128  # rows of `b` in one panel, few enough to stay in the first-level cache

# A matrix whose element (i, j) is `data[row_offsets[i] + column_offsets[j]]`. Where a function
# takes the rows to be contiguous, `column_offsets` may be NULL.
ctypedef struct MatrixView:
    float* data
    const int64_t* row_offsets
    const int64_t* column_offsets


cdef inline MatrixView transposed_view(MatrixView x) noexcept nogil:
    return MatrixView(x.data, x.column_offsets, x.row_offsets)


cdef inline MatrixView rows_from(MatrixView x, Py_ssize_t first) noexcept nogil:
    """Return a view of `x[first:]`."""
    return MatrixView(x.data, x.row_offsets + first, x.column_offsets)


cdef inline float* row_of(MatrixView x, Py_ssize_t row) noexcept nogil:
    """Return the address of one row of a matrix whose rows are contiguous."""
    return x.data + x.row_offsets[row]


# One part of `c = a @ b`: a few vectors of columns of `c`, summed over `depth` rows of `b`.
ctypedef struct Panel:
    MatrixView a
    MatrixView b
    MatrixView c
    Py_ssize_t n_rows
    Py_ssize_t depth
    const float* bias  # or NULL
    bint accumulate  # whether to add to `c`, in which case `bias` is not used


cdef inline void matmul_block(
    const Panel* panel, Py_ssize_t first, int n_rows, int n_vectors
) noexcept nogil:
    """Compute `n_rows` rows of a panel, from row `first`, with all their sums in registers.

    This is the microkernel. Callers pass constant sizes, so that the compiler unrolls its loops.
    """
    cdef vfloat[BLOCK_ROWS][BLOCK_VECTORS] sums
    cdef vfloat[BLOCK_VECTORS] b_row
    cdef const float* a_rows[BLOCK_ROWS]
    cdef float* c_rows[BLOCK_ROWS]
    cdef Py_ssize_t k, row, column
    cdef int i, v
    for i in range(n_rows):
        row = min(first + i, panel.n_rows - 1)  # A block that runs over repeats the last row.
        a_rows[i] = row_of(panel.a, row)
        c_rows[i] = row_of(panel.c, row)
        for v in range(n_vectors):
            sums[i][v] = v_zero()
            prefetch_to_write(c_rows[i] + v * LANES)
    for k in range(panel.depth):
        column = panel.a.column_offsets[k]
        for v in range(n_vectors):
            b_row[v] = v_load(panel.b.data + panel.b.row_offsets[k] + v * LANES)
        for i in range(n_rows):
            for v in range(n_vectors):
                sums[i][v] = sums[i][v] + v_fill(a_rows[i][column]) * b_row[v]
    if panel.accumulate:
        for i in range(n_rows):
            for v in range(n_vectors):
                sums[i][v] = sums[i][v] + v_load(c_rows[i] + v * LANES)
    elif panel.bias:
        for i in range(n_rows):
            for v in range(n_vectors):
                sums[i][v] = sums[i][v] + v_load(panel.bias + v * LANES)
    for i in range(n_rows):
        for v in range(n_vectors):
            v_store(c_rows[i] + v * LANES, sums[i][v])


cdef inline void matmul_panel(const Panel* panel, int n_vectors) noexcept nogil:
    """Compute every row of a panel that is `n_vectors` vectors wide, a block of rows at a time."""
    # Six rows of the widest panel take three quarters of the registers.
    cdef int n_rows = 6 if n_vectors == REGISTERS // 8 else BLOCK_ROWS
    cdef Py_ssize_t first = 0
    while panel.n_rows - first > 4:
        matmul_block(panel, first, n_rows, n_vectors)
        first += n_rows
    if panel.n_rows - first > 2:
        matmul_block(panel, first, 4, n_vectors)
    elif panel.n_rows > first:
        matmul_block(panel, first, 2, n_vectors)


cdef void matmul(
    MatrixView a, MatrixView b, MatrixView c, Py_ssize_t n_rows, Py_ssize_t depth, Py_ssize_t width,
    const float* bias, bint accumulate,
) noexcept nogil:
    """Set `c = a @ b + bias`, or with `accumulate`, `c += a @ b`. The row `bias` may be NULL.

    `a` is n_rows by depth, and `b` is depth by width. The rows of `b` and `c` are contiguous, and
    `width` fills whole cache lines.
    """
    cdef Panel panel = Panel(a, b, c, n_rows=n_rows, depth=0, bias=NULL, accumulate=accumulate)
    cdef Py_ssize_t column, n_vectors, done = 0
    while done < depth:
        # A short remainder joins the last panel.
        panel.depth = depth - done if depth - done < 3 * PANEL_DEPTH // 2 else PANEL_DEPTH
        panel.a.column_offsets = a.column_offsets + done
        panel.b.row_offsets = b.row_offsets + done
        column = 0
        while column < width:
            panel.b.data = b.data + column
            panel.c.data = c.data + column
            panel.bias = bias + column if bias else NULL
            n_vectors = min((width - column) // LANES, REGISTERS // 8)
            if n_vectors == REGISTERS // 8:
                matmul_panel(&panel, REGISTERS // 8)
            elif LANES == LINE_FLOATS:  # With narrower vectors, every panel has the full width.
                if n_vectors == 3:
                    matmul_panel(&panel, 3)
                elif n_vectors == 2:
                    matmul_panel(&panel, 2)
                else:
                    matmul_panel(&panel, 1)
            column += n_vectors * LANES
        panel.accumulate = True
        done += panel.depth


cdef void copy_transposed(
    MatrixView source, MatrixView target, Py_ssize_t n_rows, Py_ssize_t n_columns
) noexcept nogil:
    """Write the transpose of `source` (n_rows by n_columns) to `target`. Rows are contiguous.

    The target's rows are padded to whole vectors by repeating their last value.
    """
    cdef const float* rows[LANES]
    cdef vfloat values
    cdef Py_ssize_t first, column
    cdef int i
    for first from 0 <= first < n_rows by LANES:
        for i in range(LANES):
            rows[i] = row_of(source, min(first + i, n_rows - 1))
        for column in range(n_columns):
            values = v_fill(rows[0][column])
            for i in range(1, LANES):
                values = v_select(1 << i, v_fill(rows[i][column]), values)
            v_store(row_of(target, column) + first, values)
