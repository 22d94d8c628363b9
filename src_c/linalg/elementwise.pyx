"""Functions of each element of a block that a product has just left in the cache."""

from libc.math cimport M_PI

from common.real cimport (
    r_abs, r_at_least, r_at_most, r_exp, r_fill, r_lanes, r_load_some, r_store_some, r_sum, real,
    vreal,
)
from common.simd cimport d_zero, v_zero, vfloat

cdef enum:
    LOGCOSH, GAUSSIAN, CUBE

CONTRASTS = ["logcosh", "exp", "cube"]

cdef enum:
    SINE_TERMS = 11  # of Taylor's series, enough for float64 up to a quarter turn; 6 for float32

cdef double[SINE_TERMS] SINE  # sin(2 pi t) = t * sum(SINE[i] * t^2i)
SINE[0] = 2 * M_PI
for term in range(1, SINE_TERMS):
    SINE[term] = -SINE[term - 1] * (2 * M_PI) ** 2 / (2 * term * (2 * term + 1))


cdef inline void cosine_row(
    real* row, const real* offsets, Py_ssize_t n, double scale, vreal zero
) noexcept nogil:
    cdef int term, n_terms = 6 if vreal is vfloat else SINE_TERMS
    cdef vreal rounder = r_fill(1.5 * (2.0**23 if vreal is vfloat else 2.0**52), zero)
    cdef vreal turns, square, series
    cdef vreal[SINE_TERMS] factors
    cdef Py_ssize_t i = 0
    for term in range(n_terms):
        factors[term] = r_fill(scale * SINE[term], zero)
    while i < n:
        turns = r_load_some(row + i, n - i, zero) + r_load_some(offsets + i, n - i, zero)
        turns = turns * r_fill(0.5 / M_PI, zero)
        # An angle too large to round has lost its phase; the clamp keeps its cosine in range.
        turns = r_at_most(r_abs(turns - ((turns + rounder) - rounder)), r_fill(0.5, zero))
        turns = r_fill(0.25, zero) - turns
        square, series = turns * turns, factors[n_terms - 1]
        for term in range(2, n_terms + 1):
            series = series * square + factors[n_terms - term]
        r_store_some(row + i, turns * series, n - i)
        i += r_lanes(zero)


def cosines(real[:, ::1] block, const real[::1] offsets, double scale):
    """Replace `block` by `scale * cos(block + offsets)`."""
    cdef Py_ssize_t i, n = block.shape[1]
    if offsets.shape[0] != n:
        raise ValueError(f"there are {offsets.shape[0]} offsets for {n} columns")
    with nogil:
        for i in range(block.shape[0]):
            if real is float:
                cosine_row(&block[i, 0], &offsets[0], n, scale, v_zero())
            else:
                cosine_row(&block[i, 0], &offsets[0], n, scale, d_zero())


cdef inline void gaussian_row(
    real* row, double own, const real* squares, Py_ssize_t n, double gamma, vreal zero
) noexcept nogil:
    # The floor keeps out subnormal numbers, which would slow each later product.
    cdef vreal power, floor = r_fill(-43 if vreal is vfloat else -350, zero)
    cdef Py_ssize_t i = 0
    while i < n:
        power = r_load_some(row + i, n - i, zero)
        power = (power - r_fill(own, zero)) + (power - r_load_some(squares + i, n - i, zero))
        power = r_at_least(r_at_most(power * r_fill(gamma, zero), zero), floor)
        r_store_some(row + i, r_exp(power), n - i)
        i += r_lanes(zero)


def gaussians(real[:, ::1] block, const real[::1] left, const real[::1] right, double gamma):
    """Replace products `x y` by `exp(-gamma |x - y|^2)`, given the squares of each side."""
    cdef Py_ssize_t i, n = block.shape[1]
    if left.shape[0] != block.shape[0] or right.shape[0] != n:
        raise ValueError("the squares do not fit the products")
    with nogil:
        for i in range(block.shape[0]):
            if real is float:
                gaussian_row(&block[i, 0], left[i], &right[0], n, gamma, v_zero())
            else:
                gaussian_row(&block[i, 0], left[i], &right[0], n, gamma, d_zero())


cdef inline double contrast_row(
    real* row, Py_ssize_t n, int kind, double alpha, vreal zero
) noexcept nogil:
    """Each slope is summed less its value at 0, so that the lanes past the end add nothing."""
    cdef vreal x, g, bell, total = zero, one = r_fill(1, zero), limit = r_fill(80, zero)
    cdef Py_ssize_t i = 0
    while i < n:
        x = r_load_some(row + i, n - i, zero)
        if kind == LOGCOSH:
            g = r_exp(r_at_least(r_at_most(x * r_fill(2 * alpha, zero), limit), zero - limit))
            g = (g - one) / (g + one)
            total = total - g * g
        elif kind == GAUSSIAN:
            bell = r_exp(zero - r_at_most(x * x * r_fill(0.5, zero), r_fill(40, zero)))
            g = x * bell
            total = total + (bell - one - x * g)
        else:
            g = x * x * x
            total = total + x * x
        r_store_some(row + i, g, n - i)
        i += r_lanes(zero)
    return 3 * r_sum(total) if kind == CUBE else (n + r_sum(total)) * alpha


def contrast(real[:, ::1] block, double[::1] slopes, str name, double alpha):
    """Replace `block` by g(block), and add each row's sum of g' to `slopes`.

    g is tanh(alpha x), x exp(-x^2 / 2) or x^3, by its name in `CONTRASTS`.
    """
    cdef Py_ssize_t i, n = block.shape[1]
    cdef int kind = CONTRASTS.index(name)
    if slopes.shape[0] != block.shape[0]:
        raise ValueError(f"there are {slopes.shape[0]} slopes for {block.shape[0]} rows")
    alpha = alpha if kind == LOGCOSH else 1
    with nogil:
        for i in range(block.shape[0]):
            if real is float:
                slopes[i] += contrast_row(&block[i, 0], n, kind, alpha, v_zero())
            else:
                slopes[i] += contrast_row(&block[i, 0], n, kind, alpha, d_zero())
