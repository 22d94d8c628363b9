"""The product of a CSR matrix and a dense one."""

from libc.stdint cimport int32_t, int64_t

from common.real cimport r_fill, r_lanes, r_load, r_load_some, r_store, r_store_some, real, vreal
from common.simd cimport LANES, LINE_FLOATS, d_zero, prefetch, v_zero

cdef enum:
    MAX_VECTORS = 8  # sums held in registers
    PREFETCH_DISTANCE = 8  # entries

# A row is the entries from `start` to `stop` of the matrix.
ctypedef struct CsrRow:
    const int32_t* columns
    Py_ssize_t start
    Py_ssize_t stop
    Py_ssize_t last  # the last entry of the whole matrix, where prefetching must stop


cdef inline void multiply_strip(
    CsrRow row, const real* values, const real* dense, Py_ssize_t stride, real* result,
    int n_vectors, Py_ssize_t n_last, vreal zero,
) noexcept nogil:
    """Fill `n_vectors` vectors of a row of the result, and only `n_last` lanes of the last."""
    cdef vreal[MAX_VECTORS] sums
    cdef vreal value
    cdef const real* upcoming
    cdef const real* source
    cdef Py_ssize_t i
    cdef int v, lanes = r_lanes(zero), last = n_vectors - 1
    for v in range(n_vectors):
        sums[v] = zero
    for i in range(row.start, row.stop):
        upcoming = dense + row.columns[min(i + PREFETCH_DISTANCE, row.last)] * stride
        source = dense + row.columns[i] * stride
        value = r_fill(values[i], zero)
        for v in range(n_vectors):
            if v * LANES % LINE_FLOATS == 0:
                prefetch(upcoming + v * lanes)
        for v in range(last):
            sums[v] = sums[v] + value * r_load(source + v * lanes, zero)
        sums[last] = sums[last] + value * r_load_some(source + last * lanes, n_last, zero)
    for v in range(last):
        r_store(result + v * lanes, sums[v])
    r_store_some(result + last * lanes, sums[last], n_last)


cdef inline void multiply_row(
    CsrRow row, const real* values, const real* dense, Py_ssize_t width, real* result, vreal zero
) noexcept nogil:
    """Set `result` to `row @ dense`, in strips of columns whose sums fit in the registers."""
    cdef Py_ssize_t lanes = r_lanes(zero), columns_left = width
    while columns_left >= MAX_VECTORS * lanes:
        multiply_strip(row, values, dense, width, result, MAX_VECTORS, lanes, zero)
        dense += MAX_VECTORS * lanes
        result += MAX_VECTORS * lanes
        columns_left -= MAX_VECTORS * lanes
    cdef Py_ssize_t n_vectors = (columns_left + lanes - 1) // lanes
    cdef Py_ssize_t n_last = columns_left - (n_vectors - 1) * lanes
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
    """Set `result` to `csr @ dense`. The caller must ensure that `columns` are rows of `dense`."""
    cdef Py_ssize_t i, width = dense.shape[1], n_rows = result.shape[0]
    if row_starts.shape[0] != n_rows + 1 or result.shape[1] != width:
        raise ValueError("the result does not fit the factors")
    if not row_starts[n_rows] <= columns.shape[0] == values.shape[0]:
        raise ValueError("the rows do not fit the entries")
    cdef CsrRow row = CsrRow(&columns[0], 0, 0, columns.shape[0] - 1)
    with nogil:
        for i in range(n_rows):
            row.start, row.stop = row_starts[i], row_starts[i + 1]
            if real is float:
                multiply_row(row, &values[0], &dense[0, 0], width, &result[i, 0], v_zero())
            else:
                multiply_row(row, &values[0], &dense[0, 0], width, &result[i, 0], d_zero())
