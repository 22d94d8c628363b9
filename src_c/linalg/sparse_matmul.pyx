"""A sparse matrix times a dense one."""

from libc.stdint cimport int32_t, int64_t

from common.real cimport r_fill, r_lanes, r_load, r_load_some, r_store, r_store_some, real, vreal
from common.simd cimport LANES, LINE_FLOATS, d_zero, prefetch, v_zero

cdef enum:
    MOST_VECTORS = 8  # sums held in registers
    AHEAD = 8  # entries

ctypedef struct Entries:
    const int32_t* columns
    Py_ssize_t start
    Py_ssize_t stop
    Py_ssize_t last  # of the whole matrix


cdef inline void multiply_strip(
    Entries row, const real* values, const real* dense, Py_ssize_t stride, real* result,
    int n_vectors, Py_ssize_t n_last, vreal zero,
) noexcept nogil:
    """Fill `n_vectors` vectors of a row of the result, and only `n_last` lanes of the last."""
    cdef vreal[MOST_VECTORS] sums
    cdef vreal value
    cdef const real* coming
    cdef const real* source
    cdef Py_ssize_t i
    cdef int v, lanes = r_lanes(zero), last = n_vectors - 1
    for v in range(n_vectors):
        sums[v] = zero
    for i in range(row.start, row.stop):
        coming = dense + row.columns[min(i + AHEAD, row.last)] * stride
        source, value = dense + row.columns[i] * stride, r_fill(values[i], zero)
        for v in range(n_vectors):
            if v * LANES % LINE_FLOATS == 0:
                prefetch(coming + v * lanes)
        for v in range(last):
            sums[v] = sums[v] + value * r_load(source + v * lanes, zero)
        sums[last] = sums[last] + value * r_load_some(source + last * lanes, n_last, zero)
    for v in range(last):
        r_store(result + v * lanes, sums[v])
    r_store_some(result + last * lanes, sums[last], n_last)


cdef inline void multiply_row(
    Entries row, const real* values, const real* dense, Py_ssize_t width, real* result, vreal zero
) noexcept nogil:
    cdef Py_ssize_t lanes = r_lanes(zero), left = width
    while left >= MOST_VECTORS * lanes:
        multiply_strip(row, values, dense, width, result, MOST_VECTORS, lanes, zero)
        dense += MOST_VECTORS * lanes
        result += MOST_VECTORS * lanes
        left -= MOST_VECTORS * lanes
    cdef Py_ssize_t n_vectors = (left + lanes - 1) // lanes, n_last = left - (n_vectors - 1) * lanes
    # Only a constant count keeps the sums in registers.
    if n_vectors == 8:
        multiply_strip(row, values, dense, width, result, 8, n_last, zero)
    elif n_vectors == 7:
        multiply_strip(row, values, dense, width, result, 7, n_last, zero)
    elif n_vectors == 6:
        multiply_strip(row, values, dense, width, result, 6, n_last, zero)
    elif n_vectors == 5:
        multiply_strip(row, values, dense, width, result, 5, n_last, zero)
    elif n_vectors == 4:
        multiply_strip(row, values, dense, width, result, 4, n_last, zero)
    elif n_vectors == 3:
        multiply_strip(row, values, dense, width, result, 3, n_last, zero)
    elif n_vectors == 2:
        multiply_strip(row, values, dense, width, result, 2, n_last, zero)
    elif n_vectors == 1:
        multiply_strip(row, values, dense, width, result, 1, n_last, zero)


def multiply(
    const int64_t[::1] row_starts, const int32_t[::1] columns, const real[::1] values,
    const real[:, ::1] dense, real[:, ::1] result,
):
    """Set `result` to the product of CSR rows, whose columns must lie within `dense`, with it."""
    cdef Py_ssize_t i, width = dense.shape[1], n_rows = result.shape[0]
    if row_starts.shape[0] != n_rows + 1 or result.shape[1] != width:
        raise ValueError("the result does not fit the factors")
    if not row_starts[n_rows] <= columns.shape[0] == values.shape[0]:
        raise ValueError("the rows do not fit the entries")
    cdef Entries row = Entries(&columns[0], 0, 0, columns.shape[0] - 1)
    with nogil:
        for i in range(n_rows):
            row.start, row.stop = row_starts[i], row_starts[i + 1]
            if real is float:
                multiply_row(row, &values[0], &dense[0, 0], width, &result[i, 0], v_zero())
            else:
                multiply_row(row, &values[0], &dense[0, 0], width, &result[i, 0], d_zero())
