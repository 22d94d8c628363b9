"""Converts float32 to decimal text and back.

Both directions compute in doubles, whose extra bits make big integers unnecessary. Doubles are
parsed too, with an error in their last bits.
"""

from libc.math cimport fabs, isfinite
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from common.simd cimport highest_bit, lowest_bit

cdef enum:
    MAX_FLOAT_TEXT = 16  # room for the longest text, such as -0.000123456789
    MAX_POWER = 309  # 1e309 is the first power of ten that overflows a double.
    ZERO = 0x30
    POINT = 0x2E
    PLUS = 0x2B
    MINUS = 0x2D
    LETTER_E = 0x65

ctypedef struct DecimalTables:
    double[2 * MAX_POWER + 1] powers  # of ten, from -MAX_POWER on
    uint32_t[10000] digits  # the four ASCII digits of each number from 0000 to 9999


cdef inline void fill_tables(DecimalTables* tables) except *:
    cdef int i
    cdef uint8_t[4] digits
    for i in range(2 * MAX_POWER + 1):
        tables.powers[i] = float(f"1e{i - MAX_POWER}")
    for i in range(10000):
        digits = [ZERO + i // 1000, ZERO + i // 100 % 10, ZERO + i // 10 % 10, ZERO + i % 10]
        memcpy(&tables.digits[i], digits, 4)


cdef inline double power_of_ten(const DecimalTables* tables, int64_t exponent) noexcept nogil:
    """Return `10 ** exponent` from the table, with the exponent clamped to the table's range."""
    return tables.powers[MAX_POWER + max(-MAX_POWER, min(MAX_POWER, exponent))]


cdef inline const uint8_t* read_digits(
    const DecimalTables* tables, const uint8_t* text, const uint8_t* end, uint64_t* number,
    int64_t* n_dropped,
) noexcept nogil:
    """Append the digits at `text` to the decimal `number`, and return where they end.

    Digits that would overflow `number` are skipped, and counted in `n_dropped`.
    """
    cdef uint64_t word, non_digits
    cdef int n
    if end - text >= 8 and number[0] < 10000000000ULL:
        # Convert up to eight digits at once inside a 64-bit word (SWAR). A branch for each digit
        # would be mispredicted at the last one.
        memcpy(&word, text, 8)
        word ^= 0x3030303030303030ULL
        # This sets the top bit of each byte that is not a digit, so `n` counts the leading digits.
        non_digits = (word | (word + 0x7676767676767676ULL)) & 0x8080808080808080ULL
        n = lowest_bit(non_digits) >> 3 if non_digits else 8
        # Shift out the other bytes, and then join the digits in twos, fours and eights.
        word = word << (32 - 4 * n) << (32 - 4 * n)
        word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FFULL
        word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFFULL
        word = (word * 10000 + (word >> 32)) & 0xFFFFFFFFULL
        number[0] = number[0] * <uint32_t>power_of_ten(tables, n) + word
        text += n
    while text < end and <uint8_t>(text[0] - ZERO) < 10:
        if number[0] < 100000000000000000ULL:
            number[0] = 10 * number[0] + (text[0] - ZERO)
        else:
            n_dropped[0] += 1
        text += 1
    return text


cdef inline const uint8_t* parse_double(
    const DecimalTables* tables, const uint8_t* text, const uint8_t* end, uint8_t point,
    double* value,
) noexcept nogil:
    """Parse a decimal number into `value`, and return where it ends, or NULL if there is none.

    `point` is the decimal mark. A number that is too large gives infinity.
    """
    cdef uint64_t number = 0, written_exponent = 0
    cdef int64_t exponent = 0, n_dropped = 0
    cdef bint negative
    if text == end:
        return NULL
    cdef double sign = 1 - 2 * (text[0] == MINUS)
    text += (text[0] == MINUS) | (text[0] == PLUS)
    cdef const uint8_t* first = text
    # Most values have a single digit before the point.
    if end - text >= 2 and text[1] == point and <uint8_t>(text[0] - ZERO) < 10:
        number = text[0] - ZERO
        text += 1
    else:
        text = read_digits(tables, text, end, &number, &exponent)
    cdef Py_ssize_t n_digits = text - first
    if text < end and text[0] == point:
        first = text + 1
        text = read_digits(tables, first, end, &number, &n_dropped)
        n_digits += text - first
        exponent -= text - first - n_dropped
    if n_digits == 0:
        return NULL
    if end - text >= 2 and text[0] | 0x20 == LETTER_E:
        negative = text[1] == MINUS
        first = text + 1 + ((text[1] == MINUS) | (text[1] == PLUS))
        text = read_digits(tables, first, end, &written_exponent, &n_dropped)
        if text == first:
            return NULL
        exponent += -<int64_t>written_exponent if negative else <int64_t>written_exponent
    # Dividing by an exact power rounds once, as a correct parser of doubles does.
    if exponent < 0:
        value[0] = sign * <int64_t>number / power_of_ten(tables, -exponent)
    else:
        value[0] = sign * <int64_t>number * power_of_ten(tables, exponent if number else 0)
    return text


cdef inline const uint8_t* parse_float(
    const DecimalTables* tables, const uint8_t* text, const uint8_t* end, float* value
) noexcept nogil:
    """Parse a number into `value`, and return where it ends, or NULL unless it is finite."""
    cdef double wide = 0
    text = parse_double(tables, text, end, POINT, &wide)
    value[0] = <float>wide
    return text if isfinite(value[0]) else NULL


cdef inline uint8_t* write_float(
    const DecimalTables* tables, float value, uint8_t* text
) noexcept nogil:
    """Write a finite value in at most nine digits that read back exactly, and return their end.

    It may overwrite up to `2 * MAX_FLOAT_TEXT` bytes at `text`.
    """
    cdef uint32_t bits, lower_bits
    cdef float lower
    memcpy(&bits, &value, 4)
    text[0] = MINUS
    text += bits >> 31
    bits &= 0x7FFFFFFF
    if bits == 0:
        text[0] = ZERO
        return text + 1
    lower_bits = bits - 1
    memcpy(&lower, &lower_bits, 4)

    # Scale to nine digits before the point. Any number within `tolerance`, which is just under half
    # the gap to the next lower float, reads back as `value`.
    cdef double magnitude = fabs(value)
    cdef uint64_t double_bits
    memcpy(&double_bits, &magnitude, 8)
    # The decimal exponent is the binary one times log10(2), which is about 78913 / 2**18.
    cdef int exponent = ((<int>(double_bits >> 52) - 1023) * 78913) >> 18
    exponent += magnitude >= power_of_ten(tables, exponent + 1)
    cdef double scale = power_of_ten(tables, 8 - exponent)
    cdef double scaled = magnitude * scale
    cdef double tolerance = 0.4999 * (magnitude - lower) * scale
    cdef uint32_t rounded, number = <uint32_t>(scaled + 0.5)
    cdef int dropped
    for dropped in range(1, 4):  # Round to 8, 7 and 6 digits, and keep the last that reads back.
        rounded = <uint32_t>(scaled * power_of_ten(tables, -dropped) + 0.5)
        rounded *= <uint32_t>power_of_ten(tables, dropped)
        number += (rounded - number) * (fabs(rounded - scaled) < tolerance)
    if number >= 1000000000:
        number //= 10
        exponent += 1

    # `head` is the first digit. `tail` has the other eight, of which `n_tail` precede final zeros.
    cdef uint64_t tail = tables.digits[number // 10000 % 10000]
    tail |= <uint64_t>tables.digits[number % 10000] << 32
    cdef uint64_t nonzero = tail ^ 0x3030303030303030ULL
    cdef int n_tail = (highest_bit(nonzero) >> 3) + 1 if nonzero else 0
    cdef uint8_t head = ZERO + number // 100000000
    if -5 < exponent < 0:  # such as 0.00123
        memcpy(text, b"0.000000", 8)
        text += 1 - exponent
        text[0] = head
        memcpy(text + 1, &tail, 8)
        return text + 1 + n_tail
    text[0] = head
    cdef int n_whole = exponent if 0 <= exponent < 8 else 0  # digits of the tail before the point
    memcpy(text + 1, &tail, 8)
    text += 1 + n_whole
    text[0] = POINT
    tail >>= 8 * n_whole
    memcpy(text + 1, &tail, 8)
    text += (1 + n_tail - n_whole) * (n_tail > n_whole)
    if exponent == n_whole:
        return text
    text[0] = LETTER_E
    text[1] = MINUS if exponent < 0 else PLUS
    memcpy(text + 2, <const uint8_t*>&tables.digits[max(exponent, -exponent)] + 2, 2)
    return text + 4
