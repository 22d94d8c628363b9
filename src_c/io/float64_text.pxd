"""Writes float64 as decimal text, in the 17 digits that always read back exactly."""

from libc.math cimport fabs, fma, frexp, ldexp, llround, signbit
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from io.float32_text cimport LETTER_E, MINUS, PLUS, POINT, ZERO, DecimalTables

cdef enum:
    MAX_DOUBLE_TEXT = 24  # -1.2345678901234567e-308
    N_DIGITS = 17
    MAX_SCALE = 340  # the power of ten that gives the smallest double its 17 digits

# A power of ten is (high + low) * 2 ** shift, to 106 bits. One double would spoil the last digit.
ctypedef struct WidePower:
    double high
    double low
    int shift

ctypedef struct WidePowers:
    WidePower[2 * MAX_SCALE + 1] of_ten  # from -MAX_SCALE on
    bint is_filled


cdef inline void fill_wide_powers(WidePowers* powers) except *:
    """Compute each power of ten to 106 bits, as a pair of doubles and a power of two."""
    cdef object exponent, extra_bits = 1300  # Python's integers, which do not overflow
    cdef WidePower* power
    for exponent in range(-MAX_SCALE, MAX_SCALE + 1):
        number = (10 ** max(exponent, 0) << extra_bits) // 10 ** max(-exponent, 0)
        n_dropped = number.bit_length() - 106
        number >>= n_dropped
        power = &powers.of_ten[<int>exponent + MAX_SCALE]
        power.high = number
        power.low = number - int(power.high)
        power.shift = n_dropped - extra_bits
    powers.is_filled = True


cdef inline int64_t scale_and_round(
    const WidePower* power, double mantissa, int shift
) noexcept nogil:
    """Return `mantissa * 2 ** shift * power`, rounded to an integer.

    The result must exceed 2 ** 53, so that the product's leading double is a whole number.
    """
    cdef double product = mantissa * power.high
    cdef double error = fma(mantissa, power.high, -product) + mantissa * power.low
    cdef double scale = ldexp(1, shift + power.shift)
    return <int64_t>(product * scale) + llround(error * scale)


cdef inline uint8_t* write_double(
    const DecimalTables* tables, const WidePowers* powers, double value, uint8_t* text
) noexcept nogil:
    """Write a finite number, and return the end of its text."""
    text[0] = MINUS
    text += signbit(value) != 0
    if value == 0:
        text[0] = ZERO
        return text + 1

    # Scale to 17 digits before the point. The decimal exponent may be one more than this guess.
    cdef int shift
    cdef double mantissa = frexp(fabs(value), &shift)
    cdef int exponent = ((shift - 1) * 78913) >> 18  # 78913 / 2**18 is about log10(2).
    cdef const WidePower* power = &powers.of_ten[MAX_SCALE + N_DIGITS - 1 - exponent]
    cdef int64_t number = scale_and_round(power, mantissa, shift)
    if number >= 100000000000000000LL:
        exponent += 1
        number = scale_and_round(power - 1, mantissa, shift)

    cdef uint8_t[N_DIGITS] digits
    cdef int place, n_digits = N_DIGITS
    for place in range(N_DIGITS - 4, 0, -4):
        memcpy(&digits[place], &tables.digits[number % 10000], 4)
        number //= 10000
    digits[0] = ZERO + number
    while digits[n_digits - 1] == ZERO:
        n_digits -= 1

    if -5 < exponent < 0:  # such as 0.00123
        memcpy(text, b"0.000", 5)
        text += 1 - exponent
        memcpy(text, digits, n_digits)
        return text + n_digits
    cdef int n_whole = exponent + 1 if 0 <= exponent < N_DIGITS else 1
    memcpy(text, digits, n_whole)
    text += n_whole
    if n_digits > n_whole:
        text[0] = POINT
        memcpy(text + 1, &digits[n_whole], n_digits - n_whole)
        text += 1 + n_digits - n_whole
    if exponent == n_whole - 1:
        return text
    text[0] = LETTER_E
    text[1] = MINUS if exponent < 0 else PLUS
    memcpy(text + 2, <const uint8_t*>&tables.digits[max(exponent, -exponent)] + 1, 3)
    return text + 5
