"""A large dense matrix times one with few columns, or few rows.

BLAS first copies the large factor into its own layout and clears the result, which costs more
than such a product does.
"""

from common.real cimport r_fill, r_lanes, r_load, r_load_some, r_store, r_store_some, real, vreal
from common.simd cimport REGISTERS, d_zero, prefetch, v_zero

cdef enum:
    MOST_ROWS = 8
    MOST_VECTORS = 4
    BAND = 192  # rows of a wide result, which stay in the cache until all its strips are done
    ROW_DEPTH = 1024  # terms summed at a time, if the large factor is stored by rows
    COLUMN_DEPTH = 16  # and if by columns, each of which is then a stream from memory

ctypedef struct Product:
    const char* large
    const char* base  # what the product is added to
    Py_ssize_t base_step  # in bytes: 0 if all rows share one
    Py_ssize_t row_step  # in bytes
    Py_ssize_t term_step
    Py_ssize_t n_rows
    Py_ssize_t depth
    Py_ssize_t width
    Py_ssize_t thin_width
    Py_ssize_t n_last  # lanes in a strip's last vector
    Py_ssize_t ahead  # to the same place in the next streams
    Py_ssize_t stream_step  # to the next row, if each is a stream from memory


cdef inline void add_tile(
    Product p, const real* origin, const real* thin, real* result, int n_rows, int n_vectors,
    bint shifted, vreal zero,
) noexcept nogil:
    cdef vreal[MOST_ROWS * MOST_VECTORS] sums
    cdef vreal[MOST_VECTORS] factors
    cdef vreal x
    cdef const real* base
    cdef int i, v, lanes = r_lanes(zero), last = n_vectors - 1
    cdef Py_ssize_t j
    for i in range(n_rows):
        for v in range(n_vectors):
            sums[i * MOST_VECTORS + v] = zero
    for j in range(p.depth):
        prefetch(p.large + p.ahead + (j & (MOST_ROWS - 1)) * p.stream_step)
        for v in range(n_vectors):
            factors[v] = r_load(thin + v * lanes, zero)
        for i in range(n_rows):
            x = r_fill((<const real*>(p.large + i * p.row_step))[0], zero)
            if shifted:
                x = x - r_fill(origin[j], zero)
            for v in range(n_vectors):
                sums[i * MOST_VECTORS + v] = sums[i * MOST_VECTORS + v] + x * factors[v]
        p.large += p.term_step
        thin += p.thin_width
    for i in range(n_rows):
        base = <const real*>(p.base + i * p.base_step)
        for v in range(last):
            x = r_load(base + v * lanes, zero)
            r_store(result + v * lanes, x + sums[i * MOST_VECTORS + v])
        x = r_load_some(base + last * lanes, p.n_last, zero)
        r_store_some(result + last * lanes, x + sums[i * MOST_VECTORS + last], p.n_last)
        result += p.width


cdef inline void add_strip(
    Product p, const real* origin, const real* thin, real* result, int n_vectors, bint shifted,
    vreal zero,
) noexcept nogil:
    cdef int height = MOST_ROWS if (MOST_ROWS + 2) * n_vectors < REGISTERS else 6
    while p.n_rows >= height:
        add_tile(p, origin, thin, result, height, n_vectors, shifted, zero)
        p.large += height * p.row_step
        p.base += height * p.base_step
        p.n_rows -= height
        result += height * p.width
    for _ in range(p.n_rows):
        add_tile(p, origin, thin, result, 1, n_vectors, shifted, zero)
        p.large += p.row_step
        p.base += p.base_step
        result += p.width


cdef inline void add_strips(
    Product p, const real* origin, const real* thin, real* result, bint shifted, vreal zero
) noexcept nogil:
    cdef Py_ssize_t n_vectors, start = 0, lanes = r_lanes(zero)
    while start < p.width:
        n_vectors = min(REGISTERS // 8, (p.width - start + lanes - 1) // lanes)
        p.n_last = p.width - start - (n_vectors - 1) * lanes
        # Only a constant count keeps the sums in registers.
        if n_vectors == 1:
            add_strip(p, origin, thin + start, result + start, 1, shifted, zero)
        elif n_vectors == 2:
            add_strip(p, origin, thin + start, result + start, 2, shifted, zero)
        elif n_vectors == 3:
            add_strip(p, origin, thin + start, result + start, 3, shifted, zero)
        else:
            add_strip(p, origin, thin + start, result + start, 4, shifted, zero)
        start += n_vectors * lanes
        p.base += n_vectors * sizeof(vreal)


cdef inline void add_band(
    Product p, const real* origin, const real* thin, real* result, Py_ssize_t run, vreal zero
) noexcept nogil:
    """Sum `run` terms at a time."""
    cdef Py_ssize_t start = 0, depth = p.depth
    while True:
        p.depth = min(run, depth - start)
        if origin:
            add_strips(p, origin + start, thin + start * p.thin_width, result, True, zero)
        else:
            add_strips(p, origin, thin + start * p.thin_width, result, False, zero)
        p.large += p.depth * p.term_step
        p.base, p.base_step = <const char*>result, p.width * sizeof(real)
        start += p.depth
        if start == depth:
            return


cdef void add_all(
    Product p, const real* origin, const real* thin, real* result, vreal zero
) noexcept nogil:
    cdef bint by_rows = p.row_step > p.term_step
    cdef bint is_shallow = p.depth <= p.width
    cdef Py_ssize_t left = p.n_rows, band = BAND if is_shallow else left
    p.ahead = MOST_ROWS * p.row_step if by_rows else COLUMN_DEPTH * p.term_step
    p.stream_step = p.row_step if by_rows else 0
    while left:
        p.n_rows = min(band, left)
        add_band(p, origin, thin, result, ROW_DEPTH if by_rows else COLUMN_DEPTH, zero)
        p.large += p.n_rows * p.row_step
        p.base += p.n_rows * p.base_step
        result += p.n_rows * p.width
        left -= p.n_rows


def add_product(
    const real[:, :] large, const real[::1] origin, const real[:, ::1] thin, real[:, ::1] result,
    const real[::1] offset=None,
):
    """Add `(large - origin) @ thin` to `result` or, given an `offset`, set `result` to their sum.

    An `origin` of None is zero. The rows of `thin` fill whole cache lines, past the width of the
    result if need be.
    """
    cdef Product p = Product(
        <const char*>&large[0, 0], <const char*>&result[0, 0], result.shape[1] * sizeof(real),
        large.strides[0], large.strides[1], large.shape[0], large.shape[1], result.shape[1],
        thin.shape[1], 0, 0, 0,
    )
    cdef const real* shift = &origin[0] if origin is not None else NULL
    if not (
        thin.shape[0] == p.depth
        and result.shape[0] == p.n_rows
        and (origin is None or origin.shape[0] == p.depth)
        and (offset is None or offset.shape[0] == p.width)
    ):
        raise ValueError("the factors, the origin, the offset and the result do not fit together")
    if p.thin_width < p.width or p.thin_width * sizeof(real) % 64:
        raise ValueError(f"rows of {p.thin_width} are too short, or not padded")
    if offset is not None:
        p.base, p.base_step = <const char*>&offset[0], 0
    with nogil:
        if real is float:
            add_all(p, shift, &thin[0, 0], &result[0, 0], v_zero())
        else:
            add_all(p, shift, &thin[0, 0], &result[0, 0], d_zero())
