"""Multiplicative updates of an NMF, X ~ W H, for any beta-divergence (Fevotte and Idier 2011).

With `Y = W H`, the loss's gradient by W is `denominators - numerators`, where

    numerators = (X * Y^(beta - 2)) @ H.T        denominators = Y^(beta - 1) @ H.T

and the gradient by H is alike. Both need every entry of Y, even where X is sparse. So Y is made in
tiles that stay in the cache, and sparse rows are expanded a tile at a time.

The "fit term" is the part of the loss that depends on Y. It is the sum of
`Y^beta / beta - X Y^(beta - 1) / (beta - 1)` or, for beta = 0, of `X / Y - log(X / Y)`.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from common.blas cimport gemm
from common.real cimport (
    r_at_least, r_at_most, r_exp, r_fill, r_lanes, r_load_some, r_log, r_sqrt, r_store_some, r_sum,
    real, vreal,
)
from common.scratch cimport allocate
from common.simd cimport d_zero, v_zero, vfloat
from nmf.nnls cimport extrapolate_by_ratio

cdef enum:
    TILE_ROWS = 64
    TILE_COLUMNS = 256
    TILE_SIZE = TILE_ROWS * TILE_COLUMNS

# `Y^(beta - 1)` has a quicker form than exp and log for the usual values of beta.
cdef enum PowerForm:
    RECIPROCAL  # beta = 0
    RECIPROCAL_ROOT  # beta = 0.5
    ROOT  # beta = 1.5
    SQUARE  # beta = 3
    GENERAL

# A fitted value counts as at least this share of its data. A word that no topic has is fitted by 0.
cdef double MIN_FIT_SHARE = 1e-12

ctypedef struct Tile:
    Py_ssize_t n_rows
    Py_ssize_t n_columns
    Py_ssize_t data_stride  # Scratch tiles have a stride of `TILE_COLUMNS`.


cdef inline Py_ssize_t count_tiles(Py_ssize_t length, Py_ssize_t tile_length) noexcept nogil:
    return (length + tile_length - 1) // tile_length


cdef inline vreal smallest_value(vreal zero) noexcept nogil:
    """Return a floor for divisors, far enough above the denormals that its products stay normal."""
    if vreal is vfloat:
        return r_fill(1e-30, zero)
    else:
        return r_fill(1e-200, zero)


cdef inline vreal clipped_power(vreal x, vreal exponent) noexcept nogil:
    """Return `x ** exponent`, limited so that its product with `1 / MIN_FIT_SHARE` is finite."""
    cdef vreal limit
    if vreal is vfloat:
        limit = r_fill(55, x)
    else:
        limit = r_fill(600, x)
    return r_exp(r_at_most(r_at_least(exponent * r_log(x), -limit), limit))


cdef inline double gradient_weights(
    const real* data, real* numerator_weights, real* denominator_weights, Py_ssize_t size,
    double beta, PowerForm form, bint with_loss, vreal zero,
) noexcept nogil:
    """Turn a row of Y into `X * Y^(beta - 2)` and `Y^(beta - 1)`, and return its fit term.

    Y comes in `denominator_weights`. The result is 0 unless `with_loss`.
    """
    cdef vreal x, fitted, y, power, ratio, is_present
    cdef vreal one = r_fill(1, zero)
    cdef vreal floor = smallest_value(zero)
    cdef vreal total = zero
    cdef vreal fit_factor = r_fill(0 if form == RECIPROCAL else 1 / beta, zero)
    cdef vreal data_factor = r_fill(1 / (beta - 1), zero)
    cdef Py_ssize_t i = 0
    while i < size:
        x = r_load_some(data + i, size - i, zero)
        fitted = r_load_some(denominator_weights + i, size - i, zero)
        y = r_at_least(fitted, x * r_fill(MIN_FIT_SHARE, zero) + floor)
        if form == RECIPROCAL:
            power = one / y
        elif form == RECIPROCAL_ROOT:
            power = one / r_sqrt(y)
        elif form == ROOT:
            power = r_sqrt(y)
        elif form == SQUARE:
            power = y * y
        else:
            power = clipped_power(y, r_fill(beta - 1, zero))
        ratio = x * power if form == RECIPROCAL else x / y
        r_store_some(numerator_weights + i, x * y if form == SQUARE else ratio * power, size - i)
        r_store_some(denominator_weights + i, power, size - i)
        if with_loss and form == RECIPROCAL:
            is_present = r_at_most(x / floor, one)  # It is 0 only in lanes past the row's end.
            total = total + ratio - is_present * r_log(ratio + floor)
        elif with_loss:
            total = total + power * (fitted * fit_factor - x * data_factor)
        i += r_lanes(zero)
    return r_sum(total)


cdef inline double tile_gradient_weights(
    Tile tile, const real* data, real* numerator_weights, real* denominator_weights, double beta,
    bint with_loss, vreal zero,
) noexcept nogil:
    """Call `gradient_weights` on each row of a tile. Each constant `form` gets its own loop."""
    cdef Py_ssize_t row
    cdef Py_ssize_t n = tile.n_columns
    cdef const real* x
    cdef real* above
    cdef real* below
    cdef double total = 0
    for row in range(tile.n_rows):
        x = data + row * tile.data_stride
        above = numerator_weights + row * TILE_COLUMNS
        below = denominator_weights + row * TILE_COLUMNS
        if beta == 0:
            total += gradient_weights(x, above, below, n, beta, RECIPROCAL, with_loss, zero)
        elif beta == 0.5:
            total += gradient_weights(x, above, below, n, beta, RECIPROCAL_ROOT, with_loss, zero)
        elif beta == 1.5:
            total += gradient_weights(x, above, below, n, beta, ROOT, with_loss, zero)
        elif beta == 3:
            total += gradient_weights(x, above, below, n, beta, SQUARE, with_loss, zero)
        else:
            total += gradient_weights(x, above, below, n, beta, GENERAL, with_loss, zero)
    return total


cdef double add_tile_terms(
    Tile tile, double beta, const real* data, const real* w, const real* h, Py_ssize_t k,
    Py_ssize_t d, bint for_h, real* numerators, real* denominators, real* scratch,
) noexcept nogil:
    """Add one tile's share to the numerators and denominators of W, or `for_h` to those of H.

    Each pointer is at the tile's first row or column. `h` has a stride of `d`, and `scratch` holds
    two tiles. Return the tile's fit term, or 0 `for_h`.
    """
    cdef Py_ssize_t n = tile.n_rows
    cdef Py_ssize_t m = tile.n_columns
    cdef real* above = scratch  # the numerators' weights
    cdef real* below = scratch + TILE_SIZE  # Y, and then the denominators' weights
    cdef double fit_term
    gemm(b"N", b"N", n, m, k, w, k, h, d, 0, below, TILE_COLUMNS)
    if real is float:
        fit_term = tile_gradient_weights(tile, data, above, below, beta, not for_h, v_zero())
    else:
        fit_term = tile_gradient_weights(tile, data, above, below, beta, not for_h, d_zero())
    if for_h:
        gemm(b"T", b"N", k, m, n, w, k, above, TILE_COLUMNS, 1, numerators, d)
        gemm(b"T", b"N", k, m, n, w, k, below, TILE_COLUMNS, 1, denominators, d)
    else:
        gemm(b"N", b"T", n, k, m, above, TILE_COLUMNS, h, d, 1, numerators, k)
        gemm(b"N", b"T", n, k, m, below, TILE_COLUMNS, h, d, 1, denominators, k)
    return fit_term


cdef int check_terms(
    double beta, const real[:, ::1] w, const real[:, ::1] h, bint for_h,
    const real[:, :, ::1] terms,
) except -1:
    """Raise unless W and H can be multiplied, and `terms` is two arrays shaped like one of them."""
    cdef const real[:, ::1] factor = h if for_h else w
    if beta == 1:
        raise ValueError("beta = 1 is the KL loss, which has kernels of its own")
    if not (0 < w.shape[1] == h.shape[0] and h.shape[1] < 2**31):
        raise ValueError("the factors do not fit each other")
    if (terms.shape[0], terms.shape[1], terms.shape[2]) != (2, factor.shape[0], factor.shape[1]):
        raise ValueError("the terms do not fit the factor")
    return 0


def add_dense_terms(
    double beta, const real[:, ::1] data, const real[:, ::1] w, const real[:, ::1] h, bint for_h,
    real[:, :, ::1] terms,
):
    """Add W's numerators to `terms[0]` and its denominators to `terms[1]`, or `for_h` those of H.

    `h` has a row for each component. Return the fit term, or 0 `for_h`.
    """
    check_terms(beta, w, h, for_h, terms)
    if data.shape[0] != w.shape[0] or data.shape[1] != h.shape[1]:
        raise ValueError("the factors do not fit the data")
    cdef Py_ssize_t k = h.shape[0]
    cdef Py_ssize_t d = h.shape[1]
    owner = []
    cdef real* scratch = <real*>allocate(owner, 2 * TILE_SIZE * sizeof(real))
    cdef Tile tile = Tile(0, 0, d)
    cdef Py_ssize_t row_tile, column_tile, row, column, offset
    cdef double total = 0
    with nogil:
        for row_tile in range(count_tiles(w.shape[0], TILE_ROWS)):
            row = row_tile * TILE_ROWS
            tile.n_rows = min(TILE_ROWS, w.shape[0] - row)
            for column_tile in range(count_tiles(d, TILE_COLUMNS)):
                column = column_tile * TILE_COLUMNS
                tile.n_columns = min(TILE_COLUMNS, d - column)
                offset = column if for_h else row * k
                total += add_tile_terms(
                    tile, beta, &data[row, column], &w[row, 0], &h[0, column], k, d, for_h,
                    &terms[0, 0, 0] + offset, &terms[1, 0, 0] + offset, scratch,
                )
    return total


def add_sparse_terms(
    double beta, const int64_t[::1] row_starts, const int32_t[::1] columns, const real[::1] values,
    const real[:, ::1] w, const real[:, ::1] h, real[:, :, ::1] terms,
):
    """Add W's numerators to `terms[0]` and its denominators to `terms[1]`, for CSR rows.

    Each row's columns must be sorted. `h` has a row for each component. Return the fit term.
    """
    check_terms(beta, w, h, False, terms)
    if row_starts.shape[0] != w.shape[0] + 1 or columns.shape[0] != values.shape[0]:
        raise ValueError("the factors do not fit the data")
    cdef Py_ssize_t row_tile, column_tile, row, column, i
    for row in range(w.shape[0]):
        if not 0 <= row_starts[row] <= row_starts[row + 1] <= values.shape[0]:
            raise ValueError("the rows do not fit the entries")
    cdef Py_ssize_t k = h.shape[0]
    cdef Py_ssize_t d = h.shape[1]
    owner = []
    cdef real* scratch = <real*>allocate(owner, 3 * TILE_SIZE * sizeof(real))
    cdef real* data = scratch + 2 * TILE_SIZE
    cdef int64_t[TILE_ROWS] next_entries  # For each row, this is the first that no tile has taken.
    cdef Tile tile = Tile(0, 0, TILE_COLUMNS)
    cdef double total = 0
    with nogil:
        for row_tile in range(count_tiles(w.shape[0], TILE_ROWS)):
            row = row_tile * TILE_ROWS
            tile.n_rows = min(TILE_ROWS, w.shape[0] - row)
            for i in range(tile.n_rows):
                next_entries[i] = row_starts[row + i]
            for column_tile in range(count_tiles(d, TILE_COLUMNS)):
                column = column_tile * TILE_COLUMNS
                tile.n_columns = min(TILE_COLUMNS, d - column)
                memset(data, 0, tile.n_rows * TILE_COLUMNS * sizeof(real))
                for i in range(tile.n_rows):
                    next_entries[i] = expand_entries(
                        &columns[0], &values[0], next_entries[i], row_starts[row + i + 1], column,
                        data + i * TILE_COLUMNS,
                    )
                total += add_tile_terms(
                    tile, beta, data, &w[row, 0], &h[0, column], k, d, False, &terms[0, row, 0],
                    &terms[1, row, 0], scratch,
                )
    return total


cdef inline int64_t expand_entries(
    const int32_t* columns, const real* values, int64_t entry, int64_t stop,
    Py_ssize_t first_column, real* dense,
) noexcept nogil:
    """Write the entries in one tile's columns to `dense`, and return the first that is left."""
    while entry < stop and 0 <= columns[entry] - first_column < TILE_COLUMNS:
        dense[columns[entry] - first_column] = values[entry]
        entry += 1
    return entry


cdef inline void scale_values(
    real* values, const real* numerators, const real* denominators, Py_ssize_t size, double l1,
    double l2, double exponent, vreal zero,
) noexcept nogil:
    """Multiply `values` by `(numerators / (denominators + l1 + l2 * values)) ** exponent`."""
    cdef vreal value, ratio, is_positive
    cdef vreal floor = smallest_value(zero)
    cdef Py_ssize_t i = 0
    while i < size:
        value = r_load_some(values + i, size - i, zero)
        ratio = r_load_some(numerators + i, size - i, zero) / (
            r_load_some(denominators + i, size - i, zero)
            + r_fill(l1, zero) + r_fill(l2, zero) * value + floor
        )
        if exponent != 1:
            is_positive = r_at_most(ratio / floor, r_fill(1, zero))  # An empty row must get zeros.
            ratio = is_positive * clipped_power(ratio + floor, r_fill(exponent, zero))
        r_store_some(values + i, value * ratio, size - i)
        i += r_lanes(zero)


cdef inline void apply_momentum(
    real* values, real* current, Py_ssize_t size, double momentum, vreal zero
) noexcept nogil:
    """Copy new `values` to `current`, which has the old ones, and carry `values` on by momentum."""
    cdef vreal old, new
    cdef Py_ssize_t i = 0
    while i < size:
        old = r_load_some(current + i, size - i, zero)
        new = r_load_some(values + i, size - i, zero)
        r_store_some(current + i, new, size - i)
        r_store_some(values + i, extrapolate_by_ratio(old, new, r_fill(momentum, zero)), size - i)
        i += r_lanes(zero)


def multiplicative_update(
    real[:, ::1] extrapolated, real[:, ::1] current, const real[:, :, ::1] terms, double l1,
    double l2, double exponent, double min_share, double momentum,
):
    """Update rows of a factor in place, from the numerators and denominators at `extrapolated`.

    `current` becomes `extrapolated * (terms[0] / (terms[1] + l1 + l2 * extrapolated)) ** exponent`,
    with each value at least `min_share` of its row's largest, since a zero could never grow again.
    `extrapolated` becomes that, carried on by `momentum`.
    """
    cdef Py_ssize_t n_rows = current.shape[0]
    cdef Py_ssize_t k = current.shape[1]
    if not (
        terms.shape[0] == 2
        and n_rows == extrapolated.shape[0] == terms.shape[1]
        and k == extrapolated.shape[1] == terms.shape[2]
    ):
        raise ValueError("the terms do not fit the factor")
    cdef Py_ssize_t size = n_rows * k
    cdef real* values = &extrapolated[0, 0]
    cdef const real* numerators = &terms[0, 0, 0]
    cdef real largest
    cdef Py_ssize_t row, j
    with nogil:
        if real is float:
            scale_values(values, numerators, numerators + size, size, l1, l2, exponent, v_zero())
        else:
            scale_values(values, numerators, numerators + size, size, l1, l2, exponent, d_zero())
        for row in range(n_rows):
            largest = 0
            for j in range(k):
                largest = max(largest, extrapolated[row, j])
            for j in range(k):
                extrapolated[row, j] = max(extrapolated[row, j], <real>min_share * largest)
        if real is float:
            apply_momentum(values, &current[0, 0], size, momentum, v_zero())
        else:
            apply_momentum(values, &current[0, 0], size, momentum, d_zero())
