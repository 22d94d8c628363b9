"""The weighted mean of some rows of a matrix."""

from libc.math cimport isfinite, sqrt
from libc.stdint cimport int32_t, uint16_t
from libc.string cimport memset

from common.buffers cimport Buffer, reserve
from common.matrix cimport (
    FLOAT16, FLOAT32, INT4, INT8, PRODUCT, Matrix, MatrixKind, load_axis, load_levels,
    prefetch_values,
)
from common.rows cimport vector_width
from common.simd cimport (
    DOUBLE_LANES, LANES, REGISTERS, d_load, d_sum, d_zero, prefetch, v_fill, v_load_halves,
    v_load_some, v_store, vdouble, vfloat,
)

cdef enum:
    PREFETCH_DISTANCE = 6  # rows
    FLOAT32_ROWS = 1024  # rows that are summed in float32 before their sum moves to float64
    WIDE_BLOCK = 16  # the most vectors of a row whose sums stay in registers

cdef enum Divisor:  # what a sum of rows is divided by
    ALL_ROWS
    PRESENT_ROWS  # the number of rows that lie in the matrix
    LENGTH  # the sum's own, which gives a unit vector

ctypedef struct Terms:  # The arguments of `write_mean` explain these.
    const int32_t* rows
    const float* weights
    Py_ssize_t n_rows, n_readable
    float scale  # a factor for every row


cdef inline void add_block(
    const Matrix source, const Terms terms, Py_ssize_t column, int n_vectors, double* total
) noexcept nogil:
    """Add the sum of `n_vectors` vectors of each row, from `column` on, to `total`.

    Callers pass constants for `n_vectors` and `source.kind`, so that the sums stay in registers.
    """
    cdef vfloat[WIDE_BLOCK] sums
    cdef float[WIDE_BLOCK * LANES] values
    cdef Py_ssize_t i, j, place, count
    cdef Py_ssize_t value_bytes = 2 if source.kind == FLOAT16 else 4
    cdef bint is_compressed = source.kind != FLOAT32 and source.kind != FLOAT16
    cdef vfloat weight, axis_weight = v_fill(0)
    for j in range(n_vectors):
        sums[j] = v_fill(0)
    for i in range(terms.n_rows):
        if is_compressed:
            if column == 0 and i + PREFETCH_DISTANCE < terms.n_readable:
                prefetch_values(&source, terms.rows[i + PREFETCH_DISTANCE])
        elif i + PREFETCH_DISTANCE < terms.n_readable:
            place = terms.rows[i + PREFETCH_DISTANCE] * source.dim + column
            for j in range((n_vectors * LANES * value_bytes + 63) // 64):
                prefetch(source.data + place * value_bytes + 64 * j)
        if not 0 <= terms.rows[i] < source.n_rows:
            continue
        weight = v_fill(terms.scale * terms.weights[i] if terms.weights else terms.scale)
        if is_compressed:
            if source.axis:
                axis_weight += weight * v_fill(source.weights[terms.rows[i]])
            weight *= v_fill(source.scales[terms.rows[i]])
        place = terms.rows[i] * source.dim + column
        for j in range(n_vectors):
            count = LANES if n_vectors > 1 else source.dim - column
            if is_compressed:
                sums[j] += weight * load_levels(&source, terms.rows[i], column + j * LANES)
            elif source.kind == FLOAT16:
                sums[j] += weight * v_load_halves(<const uint16_t*>source.data + place, count)
            else:
                sums[j] += weight * v_load_some(<const float*>source.data + place, count)
            place += LANES
    for j in range(n_vectors):
        if is_compressed and source.axis:
            sums[j] += axis_weight * load_axis(&source, column + j * LANES)
        v_store(values + j * LANES, sums[j])
    for j in range(n_vectors * LANES):
        total[column + j] += values[j]


cdef inline void add_terms(
    Matrix source, MatrixKind kind, const Terms terms, double* total
) noexcept nogil:
    """Add the weighted sum of some rows to `total`, a block of columns at a time.

    `kind` is that of `source`, as a constant.
    """
    cdef Py_ssize_t column = 0
    source.kind = kind
    while REGISTERS > WIDE_BLOCK and column + WIDE_BLOCK * LANES <= source.dim:
        add_block(source, terms, column, WIDE_BLOCK, total)
        column += WIDE_BLOCK * LANES
    while column + 8 * LANES <= source.dim:
        add_block(source, terms, column, 8, total)
        column += 8 * LANES
    while column + 3 * LANES <= source.dim:
        add_block(source, terms, column, 3, total)
        column += 3 * LANES
    while column < source.dim:
        add_block(source, terms, column, 1, total)
        column += LANES


cdef inline const double* sum_rows(
    const Matrix* source, Terms terms, Buffer* scratch
) except NULL nogil:
    """Return the weighted sum of any number of rows. It lies in `scratch`, padded with zeros."""
    cdef Py_ssize_t n_left = terms.n_rows, size = vector_width(source.dim) * sizeof(double)
    cdef double* total = <double*>memset(reserve(scratch, size), 0, size)
    while n_left:
        terms.n_rows = (n_left - 1) % FLOAT32_ROWS + 1
        if source.kind == FLOAT32:
            add_terms(source[0], FLOAT32, terms, total)
        elif source.kind == FLOAT16:
            add_terms(source[0], FLOAT16, terms, total)
        elif source.kind == INT8:
            add_terms(source[0], INT8, terms, total)
        elif source.kind == INT4:
            add_terms(source[0], INT4, terms, total)
        else:
            add_terms(source[0], PRODUCT, terms, total)
        terms.rows += terms.n_rows
        terms.weights += terms.n_rows if terms.weights else 0
        terms.n_readable -= terms.n_rows
        n_left -= terms.n_rows
    return total


cdef inline double squared_norm(const double* total, Py_ssize_t dim) noexcept nogil:
    """Return the sum of squares of what `sum_rows` gives."""
    cdef vdouble even = d_zero(), odd = d_zero()  # Two sums halve the wait for each addition.
    cdef Py_ssize_t column
    for column from 0 <= column < dim by LANES:
        even += d_load(total + column) * d_load(total + column)
        odd += d_load(total + column + DOUBLE_LANES) * d_load(total + column + DOUBLE_LANES)
    return d_sum(even + odd)


cdef inline int write_mean(
    const Matrix* source, const int32_t* rows, const float* weights, Py_ssize_t n_rows,
    Py_ssize_t n_readable, Divisor divisor, Buffer* scratch, float* mean,
) except -1 nogil:
    """Set `mean` to the mean of `n_rows` rows of `source`, each times its weight, or to zeros.

    `weights` may be NULL. A row number outside the matrix adds nothing. `rows` has `n_readable`
    entries in all, and those past `n_rows` are only prefetched.
    """
    cdef Terms terms = Terms(rows, weights, n_rows, n_readable, 1)
    cdef Py_ssize_t i, n_counted = n_rows, dim = source.dim
    cdef const double* total
    cdef double squares, factor
    while True:
        total = sum_rows(source, terms, scratch)
        squares = squared_norm(total, dim)
        if isfinite(squares) or terms.scale != 1:
            break
        terms.scale = 0.5 / FLOAT32_ROWS  # At this scale, no sum of finite rows can overflow.

    if divisor == PRESENT_ROWS:
        for i in range(n_rows):
            n_counted -= not 0 <= rows[i] < source.n_rows
    if divisor == LENGTH:
        factor = 1 / sqrt(squares) if squares else 0
    else:
        factor = 1 / (<double>terms.scale * max(n_counted, 1))
    for i in range(dim):
        mean[i] = total[i] * factor
    return 0
