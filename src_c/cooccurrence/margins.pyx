"""Sums the rows of counts, and centres and scales their products, in one pass without the GIL."""

from libc.stdint cimport int64_t


def add_row_sums(const int64_t[::1] row_starts, const float[::1] values, double[::1] sums):
    """Add the sum of each row of a CSR matrix to `sums`."""
    cdef Py_ssize_t row, i, stop, n_rows = sums.shape[0]
    if row_starts.shape[0] != n_rows + 1 or row_starts[n_rows] > values.shape[0]:
        raise ValueError("the rows do not fit the entries")
    cdef double[4] totals  # Four sums at a time hide the latency of an addition.
    cdef int lane
    with nogil:
        for row in range(n_rows):
            totals[0] = totals[1] = totals[2] = totals[3] = 0
            i = row_starts[row]
            stop = row_starts[row + 1]
            while i + 4 <= stop:
                for lane in range(4):
                    totals[lane] += values[i + lane]
                i += 4
            while i < stop:
                totals[0] += values[i]
                i += 1
            sums[row] += (totals[0] + totals[1]) + (totals[2] + totals[3])


def centre_and_scale(
    float[:, ::1] rows, const float[::1] terms, const float[::1] centre, const float[::1] scales
):
    """Replace row `i` by `(rows[i] - terms[i] * centre) * scales[i]`."""
    cdef Py_ssize_t row, i, width = rows.shape[1]
    if not rows.shape[0] == terms.shape[0] == scales.shape[0] or centre.shape[0] != width:
        raise ValueError("the terms, the centre and the scales do not fit the rows")
    cdef float* values
    cdef float term, scale
    with nogil:
        for row in range(rows.shape[0]):
            values = &rows[row, 0]
            term = terms[row]
            scale = scales[row]
            for i in range(width):
                values[i] = (values[i] - term * centre[i]) * scale
