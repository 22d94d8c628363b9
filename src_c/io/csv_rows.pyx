"""The rows of a CSV file, parsed without the GIL."""

import numpy as np

from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memchr

from common.buffers cimport Buffer, append, as_bytes
from io.float32_text cimport DecimalTables, fill_tables, parse_double
from common.signals cimport check_signals

ctypedef fused real:
    float
    double

cdef DecimalTables tables
fill_tables(&tables)

cdef enum:
    TAB = 0x09
    NEWLINE = 0x0A
    RETURN = 0x0D
    SPACE = 0x20
    QUOTE = 0x22


cdef inline const uint8_t* skip_blanks(
    const uint8_t* text, const uint8_t* end, uint8_t separator
) noexcept nogil:
    """Return the first byte that is not a space or a tab, or that is the separator."""
    while text < end and text[0] != separator and (text[0] == SPACE or text[0] == TAB):
        text += 1
    return text


cdef inline const uint8_t* next_cell(
    const uint8_t* text, const uint8_t* end, uint8_t separator
) noexcept nogil:
    """Return the start of the cell after the separator at `text`. A run of spaces is one."""
    return skip_blanks(text + 1, end, 0 if separator == SPACE else separator)


cdef inline const uint8_t* cell_end(
    const uint8_t* text, const uint8_t* end, uint8_t separator
) noexcept nogil:
    """Return the separator or line end after a cell, or NULL if its quotation never closes."""
    while text < end and text[0] == QUOTE:  # a doubled mark closes it and opens it again
        text = <const uint8_t*>memchr(text + 1, QUOTE, end - text - 1)
        if text == NULL:
            return NULL
        text += 1
    while text < end and text[0] != separator and text[0] != NEWLINE and text[0] != RETURN:
        text += 1
    return text


def find_rows(const uint8_t[::1] data, uint8_t separator, uint8_t line_end):
    """Return the `(start, stop)` of each row that holds more than separators and blanks.

    A row whose quotation never closes runs to the end of the data.
    """
    cdef Buffer found = Buffer(NULL, 0, 0)
    cdef int64_t[2] row
    cdef const uint8_t* first = &data[0]
    cdef const uint8_t* end = first + data.shape[0]
    cdef const uint8_t* text = first
    cdef const uint8_t* stop
    cdef const uint8_t* last
    cdef const uint8_t* next_end = NULL  # remembered, as rows with quotes may end long before it
    cdef Py_ssize_t last_signal_check = 0
    try:
        with nogil:
            while text < end:
                text = skip_blanks(text, end, 0 if separator == SPACE else separator)
                check_signals(text - first, &last_signal_check)
                if next_end == NULL or next_end < text:
                    next_end = <const uint8_t*>memchr(text, line_end, end - text)
                    next_end = next_end if next_end else end
                stop = next_end
                if memchr(text, QUOTE, stop - text):  # a quoted cell may hold line ends
                    stop = cell_end(text, end, separator)
                    while stop and stop < end and stop[0] == separator:
                        stop = cell_end(next_cell(stop, end, separator), end, separator)
                    stop = stop if stop else end
                last = stop  # empty cells at the end need not be there
                while last > text and ((last - 1)[0] <= SPACE or (last - 1)[0] == separator):
                    last -= 1
                if last > text:
                    row[0], row[1] = text - first, last - first
                    append(&found, row, sizeof(row))
                text = stop + 1
        return np.frombuffer(as_bytes(&found), np.int64).reshape(-1, 2)
    finally:
        free(found.data)


cdef inline Py_ssize_t parse_row(
    const uint8_t* first, const int64_t* row, uint8_t separator, uint8_t point,
    const int64_t[::1] places, real* values, int64_t* spans,
) noexcept nogil:
    """Parse a row as `parse_rows` describes, and return its first wrong column, or else -1.

    A row with too many cells gives the number of columns.
    """
    cdef const uint8_t* text = first + row[0]
    cdef const uint8_t* end = first + row[1]
    cdef Py_ssize_t column, place
    cdef double value
    cdef bint quoted
    for column in range(places.shape[0]):
        place = places[column]
        if column and text < end:
            text = next_cell(text, end, separator)
        if place < 0:
            spans[2 * ~place] = text - first
            text = cell_end(text, end, separator)
            if text == NULL:
                return column
            spans[2 * ~place + 1] = text - first
        else:
            quoted = text < end and text[0] == QUOTE
            text = parse_double(&tables, text + quoted, end, point, &value)
            if text == NULL or quoted and (text == end or text[0] != QUOTE):
                return column
            values[place] = <real>value
            if not isfinite(values[place]):
                return column
            text = skip_blanks(text + quoted, end, separator)
        if text < end and text[0] != separator:
            return column
    return -1 if text == end else places.shape[0]


def parse_rows(
    const uint8_t[::1] data, const int64_t[:, ::1] rows, uint8_t separator, uint8_t point,
    const int64_t[::1] places, real[:, ::1] matrix, int64_t[:, ::1] spans,
):
    """Parse rows; return the first `(row, column)` that is wrong, or None.

    A column goes to its place in `matrix`. If that is negative, the `(start, stop)` of its text
    goes to pair `~place` of `spans`.
    """
    cdef Py_ssize_t i, column = -1
    if not rows.shape[0] == matrix.shape[0] == spans.shape[0] or rows.shape[1] != 2:
        raise ValueError("there must be one (start, stop) for each row")
    for i in range(places.shape[0]):
        if not -(spans.shape[1] // 2) <= places[i] < matrix.shape[1]:
            raise ValueError(f"column {i} has no place")
    for i in range(rows.shape[0]):
        if not 0 <= rows[i, 0] <= rows[i, 1] <= data.shape[0]:
            raise ValueError(f"row {i} is outside the data")
    with nogil:
        for i in range(rows.shape[0]):
            column = parse_row(
                &data[0], &rows[i, 0], separator, point, places, &matrix[i, 0], &spans[i, 0]
            )
            if column >= 0:
                break
    return None if column < 0 else (i, column)
