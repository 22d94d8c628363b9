"""Elementwise functions for Fourier features, the RBF kernel and FastICA.

Each replaces, in place, a block that a matrix product has just left in the cache. The argument
`zero` of the inner functions only selects float32 or float64 vectors, as `common.real` explains.
"""

from libc.math cimport M_PI

from common.real cimport (
    r_abs, r_at_least, r_at_most, r_exp, r_fill, r_lanes, r_load_some, r_store_some, r_sum, real,
    vreal,
)
from common.simd cimport d_zero, v_zero, vfloat

cdef enum:  # positions in CONTRASTS
    LOGCOSH, GAUSSIAN, CUBE

CONTRASTS = ["logcosh", "exp", "cube"]

cdef enum:
    SINE_TERMS = 11  # of Taylor's series, enough for float64 up to a quarter turn; 6 for float32

cdef double[SINE_TERMS] SINE_SERIES  # sin(2 pi t) = t * sum(SINE_SERIES[i] * t^2i)
SINE_SERIES[0] = 2 * M_PI
cdef int order
for order in range(1, SINE_TERMS):
    SINE_SERIES[order] = -SINE_SERIES[order - 1] * (2 * M_PI) ** 2 / (2 * order * (2 * order + 1))


cdef inline void cosine_of_row(
    real* row, const real* offsets, Py_ssize_t n, double scale, vreal zero
) noexcept nogil:
    """Replace each `x` of a row by `scale * cos(x + offset)`.

    The angle is reduced to `t` turns from the nearest whole turn, and then
    cos(2 pi t) = sin(2 pi (1/4 - |t|)) comes from the Taylor series of the sine.
    """
    cdef int term, n_terms = 6 if vreal is vfloat else SINE_TERMS
    # Adding this number and subtracting it again rounds to the nearest integer.
    cdef vreal rounder = r_fill(1.5 * (2.0**23 if vreal is vfloat else 2.0**52), zero)
    cdef vreal turns, square, series
    cdef vreal[SINE_TERMS] coefficients
    cdef Py_ssize_t i = 0
    for term in range(n_terms):
        coefficients[term] = r_fill(scale * SINE_SERIES[term], zero)
    while i < n:
        turns = r_load_some(row + i, n - i, zero) + r_load_some(offsets + i, n - i, zero)
        turns = turns * r_fill(0.5 / M_PI, zero)
        # An angle too large to round has lost its phase; the clamp keeps its cosine in range.
        turns = r_at_most(r_abs(turns - ((turns + rounder) - rounder)), r_fill(0.5, zero))
        turns = r_fill(0.25, zero) - turns
        square = turns * turns
        series = coefficients[n_terms - 1]
        for term in range(2, n_terms + 1):
            series = series * square + coefficients[n_terms - term]
        r_store_some(row + i, turns * series, n - i)
        i += r_lanes(zero)


def apply_cosine(real[:, ::1] block, const real[::1] offsets, double scale):
    """Replace `block` by `scale * cos(block + offsets)`."""
    cdef Py_ssize_t i, n = block.shape[1]
    if offsets.shape[0] != n:
        raise ValueError(f"there are {offsets.shape[0]} offsets for {n} columns")
    with nogil:
        for i in range(block.shape[0]):
            if real is float:
                cosine_of_row(&block[i, 0], &offsets[0], n, scale, v_zero())
            else:
                cosine_of_row(&block[i, 0], &offsets[0], n, scale, d_zero())


cdef inline void rbf_of_row(
    real* row, double left_square, const real* right_squares, Py_ssize_t n, double gamma, vreal zero
) noexcept nogil:
    """Replace each dot product `x y` of a row by `exp(gamma (2 x y - |x|^2 - |y|^2))`."""
    # The floor on the exponent keeps out subnormal results, which would slow later products.
    cdef vreal exponent, right_square, floor = r_fill(-43 if vreal is vfloat else -350, zero)
    cdef Py_ssize_t i = 0
    while i < n:
        exponent = r_load_some(row + i, n - i, zero)
        right_square = r_load_some(right_squares + i, n - i, zero)
        exponent = (exponent - r_fill(left_square, zero)) + (exponent - right_square)
        exponent = r_at_least(r_at_most(exponent * r_fill(gamma, zero), zero), floor)
        r_store_some(row + i, r_exp(exponent), n - i)
        i += r_lanes(zero)


def apply_rbf(
    real[:, ::1] block, const real[::1] left_squares, const real[::1] right_squares, double gamma
):
    """Replace dot products `x y` by `exp(-gamma |x - y|^2)`, given each `|x|^2` and `|y|^2`."""
    cdef Py_ssize_t i, n = block.shape[1]
    if left_squares.shape[0] != block.shape[0] or right_squares.shape[0] != n:
        raise ValueError("the squared lengths do not fit the products")
    with nogil:
        for i in range(block.shape[0]):
            if real is float:
                rbf_of_row(&block[i, 0], left_squares[i], &right_squares[0], n, gamma, v_zero())
            else:
                rbf_of_row(&block[i, 0], left_squares[i], &right_squares[0], n, gamma, d_zero())


cdef inline double contrast_of_row(
    real* row, Py_ssize_t n, int kind, double alpha, vreal zero
) noexcept nogil:
    """Replace each `x` of a row by g(x), and return the row's sum of the derivative g'(x).

    `total` sums g'(x) - g'(0), so that the zero lanes past the end of the row add nothing.
    """
    cdef vreal x, g, gaussian
    cdef vreal total = zero
    cdef vreal one = r_fill(1, zero)
    cdef vreal limit = r_fill(80, zero)  # on an exponent, so that float32 cannot overflow
    cdef Py_ssize_t i = 0
    while i < n:
        x = r_load_some(row + i, n - i, zero)
        if kind == LOGCOSH:
            g = r_exp(r_at_least(r_at_most(x * r_fill(2 * alpha, zero), limit), zero - limit))
            g = (g - one) / (g + one)  # tanh(alpha x)
            total = total - g * g
        elif kind == GAUSSIAN:
            gaussian = r_exp(zero - r_at_most(x * x * r_fill(0.5, zero), r_fill(40, zero)))
            g = x * gaussian
            total = total + (gaussian - one - x * g)
        else:
            g = x * x * x
            total = total + x * x
        r_store_some(row + i, g, n - i)
        i += r_lanes(zero)
    return 3 * r_sum(total) if kind == CUBE else (n + r_sum(total)) * alpha


def apply_contrast(real[:, ::1] block, double[::1] derivative_sums, str name, double alpha):
    """Replace `block` by g(block), and add each row's sum of g' to `derivative_sums`.

    g is tanh(alpha x), x exp(-x^2 / 2) or x^3, by its name in `CONTRASTS`.
    """
    cdef Py_ssize_t i, n = block.shape[1]
    cdef int kind = CONTRASTS.index(name)
    if derivative_sums.shape[0] != block.shape[0]:
        raise ValueError(f"there are {derivative_sums.shape[0]} sums for {block.shape[0]} rows")
    alpha = alpha if kind == LOGCOSH else 1
    with nogil:
        for i in range(block.shape[0]):
            if real is float:
                derivative_sums[i] += contrast_of_row(&block[i, 0], n, kind, alpha, v_zero())
            else:
                derivative_sums[i] += contrast_of_row(&block[i, 0], n, kind, alpha, d_zero())
