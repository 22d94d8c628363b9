"""Arithmetic on padded rows: every `width` is a multiple of LANES."""

from common.simd cimport (
    LANES, LINE_FLOATS, prefetch_to_write, v_fill, v_load, v_store, v_sum, v_zero, vfloat,
)


cdef inline Py_ssize_t vector_width(Py_ssize_t dim) noexcept nogil:
    """Round `dim` up to a whole number of SIMD vectors."""
    return (dim + LANES - 1) // LANES * LANES


cdef inline void prefetch_row(const float* row, Py_ssize_t width) noexcept nogil:
    """Start to load each cache line of a row that is about to be changed."""
    cdef Py_ssize_t column = 0
    while column < width:
        prefetch_to_write(row + column)
        column += LINE_FLOATS


cdef inline float squared_length(const float* row, Py_ssize_t width) noexcept nogil:
    """Return the sum of the squares of a row."""
    cdef vfloat x, total = v_zero()
    cdef Py_ssize_t i
    for i in range(width // LANES):
        x = v_load(row + i * LANES)
        total = total + x * x
    return v_sum(total)


cdef inline void sum_columns(
    float** rows, int n_rows, Py_ssize_t column, int n_vectors, float factor, float* total,
    float* copy,
) noexcept nogil:
    """Do `scaled_sum_of_rows` for `n_vectors` SIMD vectors, at most four, from `column` on."""
    cdef vfloat[4] totals
    cdef vfloat share = v_fill(factor)
    cdef int i, v
    for v in range(n_vectors):
        totals[v] = v_zero()
    for i in range(n_rows):
        for v in range(n_vectors):
            totals[v] = totals[v] + v_load(rows[i] + column + v * LANES)
    for v in range(n_vectors):
        v_store(total + column + v * LANES, totals[v] * share)
        v_store(copy + column + v * LANES, totals[v] * share)


cdef inline void scaled_sum_of_rows(
    float** rows, int n_rows, Py_ssize_t width, float factor, float* total, float* copy
) noexcept nogil:
    """Write the sum of some rows, times `factor`, to both `total` and `copy`."""
    cdef Py_ssize_t column = 0
    if width == LANES:
        sum_columns(rows, n_rows, 0, 1, factor, total, copy)
    elif width < 4 * LANES:
        while column < width:  # Here and below, the last block overlaps the one before it.
            sum_columns(rows, n_rows, min(column, width - 2 * LANES), 2, factor, total, copy)
            column += 2 * LANES
    else:
        while column < width:
            sum_columns(rows, n_rows, min(column, width - 4 * LANES), 4, factor, total, copy)
            column += 4 * LANES


cdef inline void mean_of_rows(
    float** rows, int n_rows, Py_ssize_t width, float* mean, float* copy
) noexcept nogil:
    """Write the mean of some rows to both `mean` and `copy`.

    The caller trains one of the two, and their difference then gives the change for the rows.
    """
    scaled_sum_of_rows(rows, n_rows, width, <float>1 / n_rows, mean, copy)


cdef inline void add_change_to_rows(
    float** rows, int n_rows, Py_ssize_t width, float* after, const float* before
) noexcept nogil:
    """Add `after - before` to each row. That difference is left in `after`."""
    cdef Py_ssize_t column = 0
    cdef float* row
    cdef int i
    while column < width:
        v_store(after + column, v_load(after + column) - v_load(before + column))
        column += LANES
    for i in range(n_rows):
        row, column = rows[i], 0
        while column < width:
            v_store(row + column, v_load(row + column) + v_load(after + column))
            column += LANES


cdef inline int check_padded(
    const float[:, ::1] matrix, Py_ssize_t n_rows, Py_ssize_t dim
) except -1:
    """Raise unless a matrix has `n_rows` rows of `dim` floats, padded to whole cache lines."""
    cdef Py_ssize_t stride = (dim + LINE_FLOATS - 1) // LINE_FLOATS * LINE_FLOATS
    if not (0 < n_rows == matrix.shape[0] and 0 < stride == matrix.shape[1]):
        raise ValueError(
            f"expected {n_rows} rows padded to {stride}; got {matrix.shape[0]} of {matrix.shape[1]}"
        )
    return 0
