"""The sparse Johnson-Lindenstrauss transform: CSR rows times a sparse matrix of signs.

Each row of the sign matrix has the same number of entries, and `codes` holds a code for each: twice
its column, plus one if it is negative. A row of the product is summed in `slots`, which has a sum
for each code, so that an entry costs one addition. The caller must ensure that the input's columns
are rows of `codes`, and that codes lie within `slots`. The slots start and end as zeros.
"""

from libc.stdint cimport int32_t, int64_t

from common.real cimport real
from common.simd cimport prefetch

cdef enum:
    PREFETCH_DISTANCE = 6  # entries
    # A row of the product with fewer than `width / SCAN_RATIO` additions finds its non-zeros by
    # going through its codes again. Other rows scan all the slots.
    SCAN_RATIO = 4

ctypedef struct CodeTable:
    const int32_t* codes
    Py_ssize_t per_row


cdef inline void scatter_row(
    const int32_t* columns, const real* values, Py_ssize_t n, CodeTable table, real* slots
) noexcept nogil:
    """Add each of the `n` values of an input row to the slots that its column's codes name."""
    cdef const int32_t* codes
    cdef real value
    cdef Py_ssize_t i, j
    for i in range(n):
        codes = table.codes + columns[min(i + PREFETCH_DISTANCE, n - 1)] * table.per_row
        prefetch(codes)
        prefetch(codes + table.per_row - 1)
        codes = table.codes + columns[i] * table.per_row
        value = values[i]
        for j in range(0, table.per_row - 3, 4):
            slots[codes[j]] += value
            slots[codes[j + 1]] += value
            slots[codes[j + 2]] += value
            slots[codes[j + 3]] += value
        for j in range(table.per_row & ~3, table.per_row):
            slots[codes[j]] += value


cdef inline real pop_column(real* slots, Py_ssize_t column) noexcept nogil:
    """Return a column's positive slot less its negative one, and reset both to zero."""
    cdef real total = slots[2 * column] - slots[2 * column + 1]
    slots[2 * column] = slots[2 * column + 1] = 0
    return total


cdef check_row_starts(const int64_t[::1] row_starts, Py_ssize_t n_rows, Py_ssize_t n_entries):
    if row_starts.shape[0] != n_rows + 1 or row_starts[n_rows] > n_entries:
        raise ValueError("the rows do not fit the entries or the result")


def multiply_to_dense(
    const int64_t[::1] row_starts, const int32_t[::1] columns, const real[::1] values,
    const int32_t[:, ::1] codes, double scale, real[::1] slots, real[:, ::1] result,
):
    """Set `result` to the product, times `scale`."""
    cdef Py_ssize_t i, j, start, width = result.shape[1]
    cdef CodeTable table = CodeTable(&codes[0, 0], codes.shape[1])
    cdef real factor = scale
    cdef real* row
    cdef real* sums = &slots[0]
    check_row_starts(row_starts, result.shape[0], min(columns.shape[0], values.shape[0]))
    if slots.shape[0] != 2 * width:
        raise ValueError("there must be two slots for each column")
    with nogil:
        for i in range(result.shape[0]):
            start = row_starts[i]
            row = &result[i, 0]
            scatter_row(&columns[start], &values[start], row_starts[i + 1] - start, table, sums)
            for j in range(width):
                row[j] = factor * pop_column(sums, j)


def multiply_to_sparse(
    const int64_t[::1] row_starts, const int32_t[::1] columns, const real[::1] values,
    const int32_t[:, ::1] codes, double scale, real[::1] slots,
    int64_t[::1] row_ends, int32_t[::1] result_columns, real[::1] result_values,
):
    """Write the product, times `scale`, as CSR: its non-zeros, and the end of each row among them.

    The result's arrays need one entry more than the product could have, since a zero is written
    too, and then overwritten.
    """
    cdef Py_ssize_t i, j, entry, start, n, column, count = 0, width = slots.shape[0] // 2
    cdef Py_ssize_t capacity = min(result_columns.shape[0], result_values.shape[0])
    cdef CodeTable table = CodeTable(&codes[0, 0], codes.shape[1])
    cdef real total, factor = scale
    cdef real* sums = &slots[0]
    cdef real* out_values = &result_values[0]
    cdef int32_t* out_columns = &result_columns[0]
    check_row_starts(row_starts, row_ends.shape[0], min(columns.shape[0], values.shape[0]))
    with nogil:
        for i in range(row_ends.shape[0]):
            start = row_starts[i]
            n = row_starts[i + 1] - start
            if count + min(width, n * table.per_row) >= capacity:
                raise ValueError("there is no room for the product")
            scatter_row(&columns[start], &values[start], n, table, sums)
            if SCAN_RATIO * n * table.per_row < width:
                for entry in range(start, start + n):
                    for j in range(table.per_row):
                        column = table.codes[columns[entry] * table.per_row + j] >> 1
                        total = pop_column(sums, column)
                        out_columns[count] = column
                        out_values[count] = factor * total
                        count += total != 0
            else:
                for column in range(width):
                    total = pop_column(sums, column)
                    out_columns[count] = column
                    out_values[count] = factor * total
                    count += total != 0
            row_ends[i] = count
