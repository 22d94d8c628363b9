"""Sparse rows times a matrix of signs that has the same number of entries in each of its rows.

An entry's code is twice its column, plus one if it is negative. A row of the product is summed in
`slots`, by code, so that an entry costs one addition. Columns must lie within `codes`, and codes
within `slots`, which starts and ends as zeros.
"""

from libc.stdint cimport int32_t, int64_t

from common.real cimport real
from common.simd cimport prefetch

cdef enum:
    AHEAD = 6  # entries
    SCAN_RATIO = 4  # a row with fewer additions than columns over this revisits its codes

ctypedef struct Table:
    const int32_t* codes
    Py_ssize_t per_row


cdef inline void add_row(
    const int32_t* columns, const real* values, Py_ssize_t n, Table table, real* slots
) noexcept nogil:
    cdef const int32_t* codes
    cdef real value
    cdef Py_ssize_t i, j
    for i in range(n):
        codes = table.codes + columns[min(i + AHEAD, n - 1)] * table.per_row
        prefetch(codes)
        prefetch(codes + table.per_row - 1)
        codes, value = table.codes + columns[i] * table.per_row, values[i]
        for j in range(0, table.per_row - 3, 4):
            slots[codes[j]] += value
            slots[codes[j + 1]] += value
            slots[codes[j + 2]] += value
            slots[codes[j + 3]] += value
        for j in range(table.per_row & ~3, table.per_row):
            slots[codes[j]] += value


cdef inline real take(real* slots, Py_ssize_t column) noexcept nogil:
    cdef real total = slots[2 * column] - slots[2 * column + 1]
    slots[2 * column] = slots[2 * column + 1] = 0
    return total


cdef check(const int64_t[::1] row_starts, Py_ssize_t n_rows, Py_ssize_t n_entries):
    if row_starts.shape[0] != n_rows + 1 or row_starts[n_rows] > n_entries:
        raise ValueError("the rows do not fit the entries or the result")


def to_dense(
    const int64_t[::1] row_starts, const int32_t[::1] columns, const real[::1] values,
    const int32_t[:, ::1] codes, double scale, real[::1] slots, real[:, ::1] result,
):
    """Set `result` to the product, times `scale`."""
    cdef Py_ssize_t i, j, start, width = result.shape[1]
    cdef Table table = Table(&codes[0, 0], codes.shape[1])
    cdef real factor = scale
    cdef real* row
    cdef real* sums = &slots[0]
    check(row_starts, result.shape[0], min(columns.shape[0], values.shape[0]))
    if slots.shape[0] != 2 * width:
        raise ValueError("there must be two slots for each column")
    with nogil:
        for i in range(result.shape[0]):
            start, row = row_starts[i], &result[i, 0]
            add_row(&columns[start], &values[start], row_starts[i + 1] - start, table, sums)
            for j in range(width):
                row[j] = factor * take(sums, j)


def to_sparse(
    const int64_t[::1] row_starts, const int32_t[::1] columns, const real[::1] values,
    const int32_t[:, ::1] codes, double scale, real[::1] slots,
    int64_t[::1] ends, int32_t[::1] found_columns, real[::1] found_values,
):
    """Write the product's non-zeros, times `scale`, and where each row ends among them.

    There must be room for one more than the rows could have.
    """
    cdef Py_ssize_t i, j, entry, start, n, column, count = 0, width = slots.shape[0] // 2
    cdef Py_ssize_t room = min(found_columns.shape[0], found_values.shape[0])
    cdef Table table = Table(&codes[0, 0], codes.shape[1])
    cdef real total, factor = scale
    cdef real* sums = &slots[0]
    cdef real* kept = &found_values[0]
    cdef int32_t* places = &found_columns[0]
    check(row_starts, ends.shape[0], min(columns.shape[0], values.shape[0]))
    with nogil:
        for i in range(ends.shape[0]):
            start, n = row_starts[i], row_starts[i + 1] - row_starts[i]
            if count + min(width, n * table.per_row) >= room:
                raise ValueError("there is no room for the product")
            add_row(&columns[start], &values[start], n, table, sums)
            if SCAN_RATIO * n * table.per_row < width:
                for entry in range(start, start + n):
                    for j in range(table.per_row):
                        column = table.codes[columns[entry] * table.per_row + j] >> 1
                        total = take(sums, column)
                        places[count], kept[count] = column, factor * total
                        count += total != 0
            else:
                for column in range(width):
                    total = take(sums, column)
                    places[count], kept[count] = column, factor * total
                    count += total != 0
            ends[i] = count
