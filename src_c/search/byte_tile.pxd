"""The register tile of byte products, on which every scan of 8-bit codes is built.

Codes have the shape (groups, quads, GROUP_ROWS, 4), where a quad is four adjacent columns. A vector
register thus holds one quad of a strip of LANES rows, and a dot product needs no horizontal sum.
The other factor is a vector of signed bytes, the weights, of sizes up to `MAX_WEIGHT`.
"""

from libc.stdint cimport int8_t, int32_t, uint8_t
from libc.string cimport memcpy

from common.simd cimport (
    CODE_BIAS, LANES, REGISTERS, prefetch, v_dot_bytes, v_fill_ints, v_load_codes, v_to_factors,
    vint,
)

cdef enum:
    ROWS_IN_GROUP = 64
    QUAD_BYTES = 4 * ROWS_IN_GROUP  # of one quad of a whole group
    MAX_STRIPS = 4  # in a tile
    MAX_TILE_QUERIES = 6
    PREFETCH_BYTES = 4096  # how far ahead a single query asks for codes

ctypedef vint[MAX_STRIPS] StripSums


cdef inline int tile_strips() noexcept nogil:
    """Return the strips of the largest tile whose sums fit the registers."""
    return REGISTERS // 8


cdef inline int tile_queries() noexcept nogil:
    """Return the queries of that tile."""
    return MAX_TILE_QUERIES if REGISTERS == 32 else 4


cdef inline const uint8_t* strip_codes(
    const uint8_t* codes, Py_ssize_t n_quads, Py_ssize_t first
) noexcept nogil:
    """Return where the codes of row `first` start."""
    return codes + first // ROWS_IN_GROUP * n_quads * QUAD_BYTES + first % ROWS_IN_GROUP * 4


cdef inline void place_codes(
    uint8_t* codes, Py_ssize_t n_quads, Py_ssize_t row, const uint8_t* row_codes
) noexcept nogil:
    """Copy the adjacent codes of one row to their places in its group."""
    cdef uint8_t* target = <uint8_t*>strip_codes(codes, n_quads, row)
    cdef Py_ssize_t quad
    for quad in range(n_quads):
        memcpy(target + quad * QUAD_BYTES, row_codes + 4 * quad, 4)


cdef inline int32_t zero_point_correction(const uint8_t* weights, Py_ssize_t n) noexcept nogil:
    """Return the first value of a sum that takes the codes' zero point back out of a product."""
    cdef int32_t total = 0
    cdef Py_ssize_t i
    for i in range(n):
        total += <int8_t>weights[i]
    return -CODE_BIAS * total


cdef inline void dot_tile(
    const uint8_t* codes, Py_ssize_t n_quads, int n_strips, const uint8_t** weights, int n_queries,
    StripSums* sums,
) noexcept nogil:
    """Add to `sums[q][s]` the products of `weights[q]` with the rows of strip `s`.

    `codes` comes from `strip_codes`, and the strips lie within one group. Each sum must start at
    its `zero_point_correction`. The sizes of the tile must be constants, so that the compiler
    unrolls the loops over them.
    """
    cdef vint[MAX_STRIPS] row_codes
    cdef int32_t quad_weights
    cdef Py_ssize_t quad
    cdef int q, s
    for quad in range(n_quads):
        for s in range(n_strips):
            row_codes[s] = v_to_factors(v_load_codes(codes + quad * QUAD_BYTES + s * 4 * LANES))
            if n_queries == 1 and s * LANES % 16 == 0:  # once for each cache line
                prefetch(codes + quad * QUAD_BYTES + s * 4 * LANES + PREFETCH_BYTES)
        for q in range(n_queries):
            memcpy(&quad_weights, weights[q] + 4 * quad, 4)
            for s in range(n_strips):
                sums[q][s] = v_dot_bytes(sums[q][s], row_codes[s], v_fill_ints(quad_weights))
