"""Rows of word2vec and GloVe files, parsed and written without the GIL."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memchr, memcpy

from common.buffers cimport Buffer, append, as_bytes
from io.float32_text cimport MAX_FLOAT_TEXT, DecimalTables, fill_tables, parse_float, write_float
from io.float64_text cimport MAX_DOUBLE_TEXT, WidePowers, fill_wide_powers, write_double
from common.signals cimport check_signals

ctypedef fused real:
    float
    double

cdef WidePowers wide_powers  # filled when doubles are first written
cdef DecimalTables tables
fill_tables(&tables)

cdef enum:
    SPACE = 0x20
    TAB = 0x09
    NEWLINE = 0x0A
    RETURN = 0x0D
    MAX_KEY_REST = 1024  # bytes after a key's first space, in which its end is looked for


cdef inline bint is_blank(uint8_t byte) noexcept nogil:
    return byte == SPACE or byte == TAB or byte == RETURN


def find_lines(const uint8_t[::1] data, Py_ssize_t start, Py_ssize_t limit, uint8_t line_end):
    """Return the `(start, stop)` of up to `limit` lines, from the byte `start` on.

    Blanks at the end of a line are left out of its range, and blank lines are skipped.
    """
    cdef Buffer found = Buffer(NULL, 0, 0)
    cdef int64_t[2] line
    cdef Py_ssize_t size = data.shape[0], last_signal_check = 0
    cdef const uint8_t* end
    try:
        with nogil:
            while 0 <= start < size and found.size // <Py_ssize_t>sizeof(line) < limit:
                check_signals(start, &last_signal_check)
                end = <const uint8_t*>memchr(&data[start], line_end, size - start)
                line[0] = start
                line[1] = end - &data[0] if end else size
                start = line[1] + 1
                while line[1] > line[0] and is_blank(data[line[1] - 1]):
                    line[1] -= 1
                if line[1] > line[0]:
                    append(&found, line, sizeof(line))
        return np.frombuffer(as_bytes(&found), np.int64).reshape(-1, 2)
    finally:
        free(found.data)


cdef inline bint parse_values(
    const uint8_t* text, const uint8_t* end, uint8_t separator, float* row, Py_ssize_t dim
) noexcept nogil:
    """Parse `dim` finite numbers, each after a separator, into `row`.

    Returns whether the text from `text` to `end` is exactly that.
    """
    cdef Py_ssize_t i
    for i in range(dim):
        if text == end or not (text[0] == separator or is_blank(text[0])):
            return False
        text += 1
        while text < end and is_blank(text[0]):
            text += 1
        text = parse_float(&tables, text, end, row + i)
        if text == NULL:
            return False
    return text == end


def parse_text(
    const uint8_t[::1] data, const int64_t[:, ::1] lines, uint8_t separator, float[:, ::1] matrix,
    int64_t[::1] key_stops,
):
    """Parse each line, a key and then values, into a row of `matrix`.

    `lines` has each line's `(start, stop)` in `data`. A key ends at the first separator, and that
    offset goes to `key_stops`. A line that cannot be parsed so gets -1 there.
    """
    cdef Py_ssize_t i, dim = matrix.shape[1]
    cdef const uint8_t* line
    cdef const uint8_t* end
    cdef const uint8_t* key_end
    check_ranges(lines, data.shape[0], matrix.shape[0], 0)
    if key_stops.shape[0] != lines.shape[0]:
        raise ValueError("key_stops needs one place for each line")
    with nogil:
        for i in range(lines.shape[0]):
            line = &data[lines[i, 0]]
            end = &data[0] + lines[i, 1]
            key_end = <const uint8_t*>memchr(line, separator, end - line)
            key_stops[i] = -1
            if key_end and parse_values(key_end, end, separator, &matrix[i, 0], dim):
                key_stops[i] = key_end - &data[0]


def find_keys(
    const uint8_t[::1] data, Py_ssize_t start, Py_ssize_t limit, uint8_t key_end,
    Py_ssize_t payload,
):
    """Return the `(start, stop)` of up to `limit` keys of a binary file, from the byte `start` on.

    Each key is followed by the byte `key_end` and then by `payload` bytes. The search stops at a
    record that is cut short.
    """
    cdef Buffer found = Buffer(NULL, 0, 0)
    cdef int64_t[2] key
    cdef Py_ssize_t size = data.shape[0], last_signal_check = 0
    cdef const uint8_t* end
    try:
        with nogil:
            while 0 <= start < size and found.size // <Py_ssize_t>sizeof(key) < limit:
                check_signals(start, &last_signal_check)
                start += data[start] == NEWLINE  # The C tool ends a row with one, but gensim not.
                end = <const uint8_t*>memchr(&data[0] + start, key_end, size - start)
                if end == NULL or payload > size - (end + 1 - &data[0]):
                    break
                key[0] = start
                key[1] = end - &data[0]
                append(&found, key, sizeof(key))
                start = key[1] + 1 + payload
        return np.frombuffer(as_bytes(&found), np.int64).reshape(-1, 2)
    finally:
        free(found.data)


cdef inline bint are_ordinary(const uint8_t* values, Py_ssize_t dim) noexcept nogil:
    """Return whether each of `dim` unaligned float32 values is zero, or of an ordinary size."""
    cdef Py_ssize_t j
    cdef float value
    for j in range(dim):
        memcpy(&value, values + 4 * j, 4)
        if not (value == 0 or 1e-12 < abs(value) < 1e6):
            return False
    return True


cdef inline bint is_word(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    """Return whether the bytes before any space lack control codes and headless UTF-8 sequences."""
    cdef Py_ssize_t j
    for j in range(size):
        if text[j] == SPACE:
            break
        if text[j] < SPACE or (0x80 <= text[j] < 0xC0 and (j == 0 or text[j - 1] < 0x80)):
            return False
    return True


cdef inline bint is_misaligned(
    const uint8_t* row, Py_ssize_t dim, Py_ssize_t n_after
) noexcept nogil:
    """Return whether a row's values are noise, or the next key starts with a value's bytes."""
    cdef bint has_newline = row[4 * dim] == NEWLINE
    if not is_word(row + 4 * dim + has_newline, n_after - has_newline):
        return True
    # In a short row, extreme values are weaker evidence than a newline at the right place.
    return not (are_ordinary(row, dim) or (has_newline and dim < 16))


def find_spaced_key(const uint8_t[::1] data, const int64_t[:, ::1] keys, Py_ssize_t dim):
    """Return the index and the true end of the first key that holds a space, or else None.

    `find_keys` ends such a key early. The row then starts with the rest of the key, its values
    are noise, and their last bytes are left over before the next key. The bytes after a later
    space, by contrast, are ordinary values.
    """
    cdef Py_ssize_t i, shift, n_spare, found = -1, size = data.shape[0]
    cdef const uint8_t* row
    check_ranges(keys, size, keys.shape[0], 1 + 4 * dim)
    with nogil:
        for i in range(keys.shape[0]):
            row = &data[keys[i, 1]] + 1
            n_spare = size - (keys[i, 1] + 1 + 4 * dim)
            for shift in range(1, min(n_spare, <Py_ssize_t>MAX_KEY_REST) + 1):
                if row[shift - 1] < SPACE:
                    break
                if (
                    row[shift - 1] == SPACE
                    and are_ordinary(row + shift, dim)
                    and is_word(row, shift)
                    and is_misaligned(row, dim, n_spare)
                ):
                    found = i
                    break
            if found >= 0:
                break
    return None if found < 0 else (found, keys[found, 1] + shift)


def copy_binary(const uint8_t[::1] data, const int64_t[:, ::1] keys, float[:, ::1] matrix):
    """Copy the float32 values that follow each key and its space into a row of `matrix`.

    Returns the first row that holds NaN or infinity, or -1.
    """
    cdef Py_ssize_t i, j, dim = matrix.shape[1], bad_row = -1
    cdef uint32_t exponent_carries
    check_ranges(keys, data.shape[0], matrix.shape[0], 1 + 4 * dim)
    with nogil:
        for i in range(keys.shape[0]):
            memcpy(&matrix[i, 0], &data[keys[i, 1] + 1], 4 * dim)
            exponent_carries = 0
            for j in range(dim):  # NaN's or infinity's exponent, all ones, carries into the sign.
                exponent_carries |= ((<uint32_t*>&matrix[i, 0])[j] & 0x7F800000) + 0x00800000
            if exponent_carries >> 31:
                bad_row = i
                break
    return bad_row


cdef int check_ranges(
    const int64_t[:, ::1] ranges, Py_ssize_t size, Py_ssize_t n_rows, Py_ssize_t tail_bytes
) except -1:
    """Raise unless there are `n_rows` ranges that fit in `size` bytes, with `tail_bytes` after."""
    cdef Py_ssize_t i
    if ranges.shape[0] != n_rows or ranges.shape[1] != 2:
        raise ValueError("there must be one (start, stop) for each row")
    for i in range(n_rows):
        if not 0 <= ranges[i, 0] <= ranges[i, 1] <= size - tail_bytes:
            raise ValueError(f"range {i} is outside the data")
    return 0


def write_rows(
    const uint8_t[::1] text, const int64_t[:, ::1] keys, const real[:, ::1] matrix, bint binary,
    uint8_t separator,
):
    """Return the bytes of a line for each row: its key, which may be empty, and then its values.

    `keys` has each key's `(start, stop)` in `text`. With `binary` the values are raw bytes.
    Otherwise they are decimal text, and must be finite.
    """
    cdef Py_ssize_t i, j, length, dim = matrix.shape[1], size = 0
    cdef Py_ssize_t max_text = <int>MAX_FLOAT_TEXT
    if real is double:
        max_text = <int>MAX_DOUBLE_TEXT
        if not wide_powers.is_filled:
            fill_wide_powers(&wide_powers)
    check_ranges(keys, text.shape[0], matrix.shape[0], 0)
    for i in range(keys.shape[0]):
        size += keys[i, 1] - keys[i, 0] + 2 + dim * (sizeof(real) if binary else 1 + max_text)
    written = np.empty(size + 2 * MAX_FLOAT_TEXT, np.uint8)
    cdef uint8_t[::1] memory = written
    cdef uint8_t* cursor = &memory[0]
    with nogil:
        for i in range(keys.shape[0]):
            length = keys[i, 1] - keys[i, 0]
            memcpy(cursor, &text[keys[i, 0]], length)
            cursor += length
            if binary:
                cursor[0] = separator
                memcpy(cursor + 1, &matrix[i, 0], sizeof(real) * dim)
                cursor += 1 + sizeof(real) * dim
            else:
                for j in range(dim):
                    cursor[0] = separator
                    cursor += j > 0 or length > 0
                    if real is float:
                        cursor = write_float(&tables, matrix[i, j], cursor)
                    else:
                        cursor = write_double(&tables, &wide_powers, matrix[i, j], cursor)
            cursor[0] = NEWLINE
            cursor += 1
    return written[:cursor - &memory[0]]
