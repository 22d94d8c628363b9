"""The register tile of a matrix product that reads its left factor in place.

The argument `zero` only selects float32 or float64 vectors, as `common.real` explains.
"""

from common.real cimport r_fill, r_lanes, r_load, r_load_some, r_store, r_store_some, real, vreal
from common.simd cimport REGISTERS, prefetch

cdef enum:
    MAX_TILE_ROWS = 8
    MAX_TILE_VECTORS = 4

# The part of the product that a function computes. Each function narrows a copy for the next.
# Steps and offsets are in bytes.
ctypedef struct GemmBlock:
    const char* large  # the block's first value in the large matrix
    const char* base  # what the product is added to: the result itself, or a row of offsets
    Py_ssize_t base_step  # between rows of `base`; 0 if all rows share one
    Py_ssize_t row_step  # between rows of `large`
    Py_ssize_t term_step  # between columns of `large`
    Py_ssize_t n_rows
    Py_ssize_t depth  # terms in each sum
    Py_ssize_t width  # columns of the result
    Py_ssize_t factor_width  # columns of the factor, with its padding
    Py_ssize_t n_last  # lanes in a strip's last vector
    Py_ssize_t prefetch_offset  # to the same place in the next tile's rows or columns of `large`
    Py_ssize_t prefetch_step  # between the rows that are prefetched in turn; 0 if column-major


cdef inline void add_tile(
    GemmBlock p, const real* origin, const real* factor, real* result, int n_rows, int n_vectors,
    bint has_origin, vreal zero,
) noexcept nogil:
    """Set `n_rows` x `n_vectors` vectors of `result` to `base + (large - origin) @ factor`."""
    cdef vreal[MAX_TILE_ROWS * MAX_TILE_VECTORS] sums
    cdef vreal[MAX_TILE_VECTORS] factor_row
    cdef vreal x
    cdef const real* base
    cdef int i, v, lanes = r_lanes(zero), last = n_vectors - 1
    cdef Py_ssize_t j
    for i in range(n_rows):
        for v in range(n_vectors):
            sums[i * MAX_TILE_VECTORS + v] = zero
    for j in range(p.depth):
        prefetch(p.large + p.prefetch_offset + (j & (MAX_TILE_ROWS - 1)) * p.prefetch_step)
        for v in range(n_vectors):
            factor_row[v] = r_load(factor + v * lanes, zero)
        for i in range(n_rows):
            x = r_fill((<const real*>(p.large + i * p.row_step))[0], zero)
            if has_origin:
                x = x - r_fill(origin[j], zero)
            for v in range(n_vectors):
                sums[i * MAX_TILE_VECTORS + v] = sums[i * MAX_TILE_VECTORS + v] + x * factor_row[v]
        p.large += p.term_step
        factor += p.factor_width
    for i in range(n_rows):
        base = <const real*>(p.base + i * p.base_step)
        for v in range(last):
            x = r_load(base + v * lanes, zero)
            r_store(result + v * lanes, x + sums[i * MAX_TILE_VECTORS + v])
        x = r_load_some(base + last * lanes, p.n_last, zero)
        r_store_some(result + last * lanes, x + sums[i * MAX_TILE_VECTORS + last], p.n_last)
        result += p.width


cdef inline void add_strip(
    GemmBlock p, const real* origin, const real* factor, real* result, int n_vectors,
    bint has_origin, vreal zero,
) noexcept nogil:
    """Compute a strip that is `n_vectors` wide, in tiles as tall as the registers allow."""
    cdef int height = MAX_TILE_ROWS if (MAX_TILE_ROWS + 2) * n_vectors < REGISTERS else 6
    while p.n_rows >= height:
        add_tile(p, origin, factor, result, height, n_vectors, has_origin, zero)
        p.large += height * p.row_step
        p.base += height * p.base_step
        p.n_rows -= height
        result += height * p.width
    for _ in range(p.n_rows):
        add_tile(p, origin, factor, result, 1, n_vectors, has_origin, zero)
        p.large += p.row_step
        p.base += p.base_step
        result += p.width
