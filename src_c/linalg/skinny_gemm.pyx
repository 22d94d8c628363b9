"""The product of a large dense matrix and a factor with few columns, or with few rows.

BLAS first copies the large matrix into its own layout and clears the result, which costs more than
such a product does. Here the result is cut into bands of rows, a band into strips of columns, and a
strip into tiles whose sums fit in the registers. The argument `zero` of the inner functions only
selects float32 or float64 vectors, as `common.real` explains.
"""

from common.real cimport r_lanes, real, vreal
from common.simd cimport REGISTERS, d_zero, v_zero
from linalg.gemm_tile cimport MAX_TILE_ROWS, GemmBlock, add_strip

cdef enum:
    BAND_ROWS = 192  # rows of a wide result, which stay in the cache until all its strips are done
    ROW_DEPTH = 1024  # terms summed at a time, if the large matrix is row-major
    COLUMN_DEPTH = 16  # the same if it is column-major, when each column is a stream from memory


cdef inline void add_strips(
    GemmBlock p, const real* origin, const real* factor, real* result, bint has_origin,
    vreal zero,
) noexcept nogil:
    """Compute all the columns of a band, in strips of one to four vectors."""
    cdef Py_ssize_t n_vectors, start = 0, lanes = r_lanes(zero)
    while start < p.width:
        n_vectors = min(REGISTERS // 8, (p.width - start + lanes - 1) // lanes)
        p.n_last = p.width - start - (n_vectors - 1) * lanes
        # Only a constant count keeps the sums in registers.
        if n_vectors == 1:
            add_strip(p, origin, factor + start, result + start, 1, has_origin, zero)
        elif n_vectors == 2:
            add_strip(p, origin, factor + start, result + start, 2, has_origin, zero)
        elif n_vectors == 3:
            add_strip(p, origin, factor + start, result + start, 3, has_origin, zero)
        else:
            add_strip(p, origin, factor + start, result + start, 4, has_origin, zero)
        start += n_vectors * lanes
        p.base += n_vectors * sizeof(vreal)


cdef inline void add_band(
    GemmBlock p, const real* origin, const real* factor, real* result, Py_ssize_t max_depth,
    vreal zero,
) noexcept nogil:
    """Compute a band of rows, adding at most `max_depth` terms to each sum in a pass."""
    cdef Py_ssize_t start = 0, depth = p.depth
    while True:
        p.depth = min(max_depth, depth - start)
        if origin:
            add_strips(p, origin + start, factor + start * p.factor_width, result, True, zero)
        else:
            add_strips(p, origin, factor + start * p.factor_width, result, False, zero)
        p.large += p.depth * p.term_step
        p.base = <const char*>result  # Later passes add to the sums so far.
        p.base_step = p.width * sizeof(real)
        start += p.depth
        if start == depth:
            return


cdef void add_bands(
    GemmBlock p, const real* origin, const real* factor, real* result, vreal zero
) noexcept nogil:
    """Compute the whole product: in bands if the result is wider than `large`, or else as one."""
    cdef bint is_row_major = p.row_step > p.term_step
    cdef bint is_shallow = p.depth <= p.width
    cdef Py_ssize_t rows_left = p.n_rows, band = BAND_ROWS if is_shallow else rows_left
    p.prefetch_offset = MAX_TILE_ROWS * p.row_step if is_row_major else COLUMN_DEPTH * p.term_step
    p.prefetch_step = p.row_step if is_row_major else 0
    while rows_left:
        p.n_rows = min(band, rows_left)
        add_band(p, origin, factor, result, ROW_DEPTH if is_row_major else COLUMN_DEPTH, zero)
        p.large += p.n_rows * p.row_step
        p.base += p.n_rows * p.base_step
        result += p.n_rows * p.width
        rows_left -= p.n_rows


def add_product(
    const real[:, :] large, const real[::1] origin, const real[:, ::1] factor,
    real[:, ::1] result, const real[::1] offset=None,
):
    """Add `(large - origin) @ factor` to `result`.

    With an `offset`, set `result` to that product plus the offset instead. An `origin` of None is
    zero. The rows of `factor` must be padded to whole cache lines.
    """
    cdef GemmBlock p = GemmBlock(
        large=<const char*>&large[0, 0],
        base=<const char*>&result[0, 0],
        base_step=result.shape[1] * sizeof(real),
        row_step=large.strides[0],
        term_step=large.strides[1],
        n_rows=large.shape[0],
        depth=large.shape[1],
        width=result.shape[1],
        factor_width=factor.shape[1],
        n_last=0,
        prefetch_offset=0,
        prefetch_step=0,
    )
    cdef const real* shift = &origin[0] if origin is not None else NULL
    if not (
        factor.shape[0] == p.depth
        and result.shape[0] == p.n_rows
        and (origin is None or origin.shape[0] == p.depth)
        and (offset is None or offset.shape[0] == p.width)
    ):
        raise ValueError("the factors, the origin, the offset and the result do not fit together")
    if p.factor_width < p.width or p.factor_width * sizeof(real) % 64:
        raise ValueError(f"rows of {p.factor_width} are too short, or not padded")
    if offset is not None:
        p.base = <const char*>&offset[0]
        p.base_step = 0
    with nogil:
        if real is float:
            add_bands(p, shift, &factor[0, 0], &result[0, 0], v_zero())
        else:
            add_bands(p, shift, &factor[0, 0], &result[0, 0], d_zero())
