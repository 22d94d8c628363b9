"""A sparse matrix times a dense one."""

from libc.stdint cimport int32_t, int64_t

from simd cimport LANES, LINE_FLOATS, prefetch, v_fill, v_load, v_store, v_zero, vfloat

cdef enum:
    MOST_VECTORS = 8  # sums held in registers
    AHEAD = 8  # entries

ctypedef struct Entries:
    const int32_t* columns
    const float* values
    Py_ssize_t start
    Py_ssize_t stop
    Py_ssize_t last  # of the whole matrix


cdef inline void multiply_strip(
    Entries row, const float* dense, Py_ssize_t stride, float* result, int n_vectors
) noexcept nogil:
    cdef vfloat[MOST_VECTORS] sums
    cdef const float* coming
    cdef Py_ssize_t i
    cdef int v
    for v in range(n_vectors):
        sums[v] = v_zero()
    for i in range(row.start, row.stop):
        coming = dense + row.columns[min(i + AHEAD, row.last)] * stride
        for v in range(n_vectors):
            if v * LANES % LINE_FLOATS == 0:
                prefetch(coming + v * LANES)
            sums[v] = sums[v] + v_fill(row.values[i]) * v_load(
                dense + row.columns[i] * stride + v * LANES
            )
    for v in range(n_vectors):
        v_store(result + v * LANES, sums[v])


def multiply(
    const int64_t[::1] row_starts, const int32_t[::1] columns, const float[::1] values,
    const float[:, ::1] dense, float[:, ::1] result,
):
    """Set `result` to the product of CSR rows, whose columns must lie within `dense`, with it.

    The dense rows fill whole cache lines.
    """
    cdef Py_ssize_t i, column, width = dense.shape[1], n_rows = result.shape[0]
    if row_starts.shape[0] != n_rows + 1 or result.shape[1] != width or width % LINE_FLOATS:
        raise ValueError(f"the result does not fit, or rows of {width} are not padded")
    if not row_starts[n_rows] <= columns.shape[0] == values.shape[0]:
        raise ValueError("the rows do not fit the entries")
    cdef Entries row = Entries(&columns[0], &values[0], 0, 0, columns.shape[0] - 1)
    with nogil:
        for i in range(n_rows):
            row.start, row.stop, column = row_starts[i], row_starts[i + 1], 0
            while column + MOST_VECTORS * LANES <= width:
                multiply_strip(row, &dense[0, column], width, &result[i, column], MOST_VECTORS)
                column += MOST_VECTORS * LANES
            if column + 4 * LANES <= width:
                multiply_strip(row, &dense[0, column], width, &result[i, column], 4)
                column += 4 * LANES
            while column < width:
                multiply_strip(row, &dense[0, column], width, &result[i, column], 16 // LANES)
                column += LINE_FLOATS
