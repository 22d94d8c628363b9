"""Rounds rows to the codes that common/matrix.pxd describes, and reads such rows back."""

import numpy as np

cimport cython
from libc.math cimport copysign, sqrt
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from common.matrix cimport (
    INT4_ZERO, INT8_ZERO, Matrix, as_matrix, decode_row, load_axis, load_levels, prefetch_values,
)
from common.rows cimport vector_width
from common.simd cimport (
    LANES, v_at_least, v_at_most, v_fill, v_load_some, v_max, v_round, v_store_bytes, v_sum,
    v_zero, vfloat,
)

cdef enum:
    ROWS_AHEAD = 4  # how many rows are on their way from memory
    # Four bits are best spent by clipping a row's largest values. These levels are tried for the
    # largest, in steps of a half. Normal values do best near 9, and a little higher in wide rows.
    MIN_INT4_PEAK = 7
    MAX_INT4_PEAK = 12

cdef float MIN_FLOAT32_LENGTH = 1e-30  # The products of a shorter row lose digits in float32.
cdef float SMALLEST_FLOAT = 1.4e-45


def round_rows(const float[:, ::1] directions, int bits):
    """Return the INT8 or INT4 codes, as `bits` says, that point most nearly as some unit rows do.

    The codes may point the opposite way, which `fit_factors` makes up for with a negative scale.
    """
    cdef Py_ssize_t row, i, dim = directions.shape[1]
    cdef Py_ssize_t width = dim if bits == 8 else (dim + 7) // 8 * 4
    result = np.empty((directions.shape[0], width), np.uint8)
    cdef uint8_t[:, ::1] codes = result
    cdef float zero = INT8_ZERO if bits == 8 else INT4_ZERO
    cdef uint8_t[::1] scratch = np.full(vector_width(dim) + 8, zero, np.uint8)
    cdef const float* values
    cdef float factor
    cdef uint32_t[2] halves
    with nogil:
        for row in range(directions.shape[0]):
            values = &directions[row, 0]
            factor = -inverse_peak(values, dim)
            if bits == 8:
                factor *= INT8_ZERO - 1
            else:
                factor = best_int4_factor(values, dim, factor)
            for i from 0 <= i < dim by LANES:
                v_store_bytes(
                    &scratch[i],
                    to_levels(v_load_some(values + i, dim - i), factor, zero) + v_fill(zero),
                )
            if bits == 8:
                memcpy(&codes[row, 0], &scratch[0], width)
                continue
            for i from 0 <= i < width by 4:
                memcpy(halves, &scratch[2 * i], 8)
                halves[0] |= halves[1] << 4
                memcpy(&codes[row, i], halves, 4)
    return result


cdef inline float inverse_peak(const float* values, Py_ssize_t dim) noexcept nogil:
    """Return 1 over the value of the largest size, or 0 for a zero row."""
    cdef vfloat x, highest = v_zero(), lowest = v_zero()
    cdef Py_ssize_t i
    for i from 0 <= i < dim by LANES:
        x = v_load_some(values + i, dim - i)
        highest = v_at_least(highest, x)
        lowest = v_at_most(lowest, x)
    cdef float high = v_max(highest), low = v_max(-lowest)
    if low > high:
        return -1 / low
    return 1 / high if high else 0


cdef inline vfloat to_levels(vfloat x, float factor, float zero) noexcept nogil:
    """Round `x * factor` to the levels from `-zero` to `zero - 1`."""
    return v_at_most(v_at_least(v_round(x * v_fill(factor)), v_fill(-zero)), v_fill(zero - 1))


cdef inline float best_int4_factor(const float* values, Py_ssize_t dim, float unit) noexcept nogil:
    """Return the multiple of `unit` whose levels have the highest cosine with the values."""
    cdef vfloat x, levels, products, squares
    cdef float factor, fit, best_fit = 0, best_factor = 0
    cdef Py_ssize_t i, halves
    for halves in range(2 * MIN_INT4_PEAK, 2 * MAX_INT4_PEAK + 1):
        factor = unit * halves / 2
        products = squares = v_zero()
        for i from 0 <= i < dim by LANES:
            x = v_load_some(values + i, dim - i)
            levels = to_levels(x, factor, INT4_ZERO)
            products += x * levels
            squares += levels * levels
        fit = v_sum(products) * v_sum(products) / max(v_sum(squares), 1)
        if fit > best_fit:
            best_fit = fit
            best_factor = factor
    return best_factor


def fit_factors(const float[:, ::1] rows, const float[:, ::1] units, compressed):
    """Set the `scales` and any `weights` of `compressed`, whose codes stand for `rows`.

    Each row keeps its length, and its product with the axis. `units` are the rows at unit length.
    Return the lengths, of which one may be infinite.
    """
    cdef Matrix matrix = as_matrix(compressed)
    cdef Py_ssize_t row, i, dim = matrix.dim
    if not np.shape(rows) == np.shape(units) == (matrix.n_rows, dim):
        raise ValueError(f"expected {matrix.n_rows} rows of {dim} values")
    cdef float[::1] scales = compressed.scales
    cdef float[::1] weights = compressed.weights
    result = np.empty(matrix.n_rows, np.float64)
    cdef double[::1] lengths = result
    cdef vfloat axis, rest, levels, rest_squares, level_squares, rest_levels, axis_levels
    cdef double scale, along, overlap, squares
    with nogil:
        for row in range(matrix.n_rows):
            lengths[row] = row_length(&rows[row, 0], &units[row, 0], dim)
            along = dot(&units[row, 0], matrix.axis, dim) if matrix.axis else 0
            axis = rest_squares = level_squares = rest_levels = axis_levels = v_zero()
            for i from 0 <= i < dim by LANES:
                if matrix.axis:
                    axis = load_axis(&matrix, i)
                rest = v_load_some(&units[row, i], dim - i) - axis * v_fill(along)
                levels = load_levels(&matrix, row, i)
                rest_squares += rest * rest
                level_squares += levels * levels
                rest_levels += rest * levels
                axis_levels += axis * levels
            # The part of the levels that lies across the axis gets the length of the row's rest.
            overlap = v_sum(axis_levels)
            squares = v_sum(level_squares)
            squares = max(squares - overlap * overlap, squares / 2)
            scale = sqrt(v_sum(rest_squares) / squares) if squares else 0
            scales[row] = max(scale * lengths[row], SMALLEST_FLOAT if scale else 0)
            scales[row] = copysign(scales[row], v_sum(rest_levels))
            if matrix.axis:
                weights[row] = along * lengths[row] - scales[row] * overlap
    return result


cdef inline float dot(const float* a, const float* b, Py_ssize_t dim) noexcept nogil:
    cdef vfloat total = v_zero()
    cdef Py_ssize_t i
    for i from 0 <= i < dim by LANES:
        total += v_load_some(a + i, dim - i) * v_load_some(b + i, dim - i)
    return v_sum(total)


cdef inline double row_length(const float* row, const float* unit, Py_ssize_t dim) noexcept nogil:
    cdef double length = dot(row, unit, dim)
    cdef Py_ssize_t i
    if length < MIN_FLOAT32_LENGTH:
        length = 0
        for i in range(dim):
            length += <double>row[i] * unit[i]
    return length


@cython.final
cdef class Decoder:
    """Reads `CompressedRows` as float32. Threads may share it."""

    cdef object compressed  # keeps alive the memory that `matrix` points into
    cdef Matrix matrix

    def __init__(self, compressed):
        self.compressed = compressed
        self.matrix = as_matrix(compressed)

    def row(self, Py_ssize_t row):
        """Return one row as a new vector."""
        self.check_row(row)
        result = np.empty(self.matrix.dim, np.float32)
        cdef float[::1] values = result
        decode_row(&self.matrix, wrapped(&self.matrix, row), &values[0])
        return result

    def rows(self, const int64_t[::1] rows):
        """Return some rows as a new matrix."""
        cdef Py_ssize_t i, n = rows.shape[0]
        for i in range(n):
            self.check_row(rows[i])
        result = np.empty((n, self.matrix.dim), np.float32)
        cdef float[:, ::1] values = result
        with nogil:
            for i in range(n):
                if i + ROWS_AHEAD < n:
                    prefetch_values(&self.matrix, wrapped(&self.matrix, rows[i + ROWS_AHEAD]))
                decode_row(&self.matrix, wrapped(&self.matrix, rows[i]), &values[i, 0])
        return result

    cdef inline check_row(self, Py_ssize_t row):
        if not -self.matrix.n_rows <= row < self.matrix.n_rows:
            raise IndexError(f"row {row} is not among {self.matrix.n_rows}")


cdef inline Py_ssize_t wrapped(const Matrix* matrix, Py_ssize_t row) noexcept nogil:
    """Count a negative row from the end, as NumPy does."""
    return row + matrix.n_rows if row < 0 else row
