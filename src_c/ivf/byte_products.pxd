"""Approximate products of a few vectors with many, both rounded to bytes.

They take a quarter of the time and the cache of floats. An IVF's calibration sees their error.
"""

from libc.stdint cimport int32_t, uint8_t

from common.simd cimport (
    CODE_BIAS, LANES, v_abs, v_at_least, v_fill, v_fill_ints, v_load, v_max, v_round, v_store,
    v_store_bytes, v_sum, v_to_floats, v_zero, vfloat, vint,
)
from search.byte_tile cimport (
    MAX_STRIPS, MAX_TILE_QUERIES, ROWS_IN_GROUP, dot_tile, strip_codes, tile_queries, tile_strips,
)

cdef enum:
    MAX_TOTAL = 1 << 23  # No vector's bytes add up to this.

# The many vectors. A product with one is its scale times that with its codes, plus its offset.
ctypedef struct ByteVectors:
    const uint8_t* codes  # in the layout of byte_tile.pxd
    const float* scales
    const float* offsets
    Py_ssize_t size  # in whole groups
    Py_ssize_t n_quads

# One of the few vectors, which is about `scale * bytes`.
ctypedef struct Weights:
    uint8_t* bytes  # signed
    float scale
    int32_t total  # of the bytes


cdef inline ByteVectors as_byte_vectors(
    const uint8_t[:, :, :, ::1] codes, const float[::1] scales, const float[::1] offsets,
    Py_ssize_t dim,
) except *:
    """Return a struct that points into arrays, if they fit together. The caller keeps them."""
    cdef Py_ssize_t size = codes.shape[0] * ROWS_IN_GROUP, n_quads = (dim + 3) // 4
    if (codes.shape[1], codes.shape[2], codes.shape[3]) != (n_quads, ROWS_IN_GROUP, 4):
        raise ValueError(f"the codes are not those of vectors of {dim} values")
    if not size == scales.shape[0] == offsets.shape[0]:
        raise ValueError("the codes do not fit their scales")
    return ByteVectors(&codes[0, 0, 0, 0], &scales[0], &offsets[0], size, n_quads)


cdef inline void round_weights(
    Weights* weights, const float* values, Py_ssize_t size, float max_weight
) noexcept nogil:
    """Round a vector, which is padded to `size`, into `weights.bytes`."""
    cdef Py_ssize_t i
    cdef uint8_t* target = weights.bytes
    cdef vfloat x, largest = v_zero(), total = v_zero()
    for i from 0 <= i < size by LANES:
        largest = v_at_least(largest, v_abs(v_load(values + i)))
    weights.scale = max(v_max(largest), 1e-30) / max_weight
    cdef vfloat factor = v_fill(1 / weights.scale)
    for i from 0 <= i < size by LANES:
        x = v_round(v_load(values + i) * factor)
        total = total + x
        v_store_bytes(target + i, x + v_fill(128))
    for i in range(size):
        target[i] ^= 128
    cdef float sum = v_sum(total)  # It is NaN for a damaged index, and NaN has no integer.
    weights.total = <int32_t>sum if -MAX_TOTAL < sum < MAX_TOTAL else 0


cdef inline void multiply_group(
    const ByteVectors* vectors, Py_ssize_t group, const Weights* weights, Py_ssize_t n,
    float* products, Py_ssize_t stride,
) noexcept nogil:
    """Write the products of each of `n` weights with one group, `stride` floats apart."""
    cdef Py_ssize_t i = 0, row, first = group * ROWS_IN_GROUP
    while i + tile_queries() <= n:
        for row from 0 <= row < ROWS_IN_GROUP by tile_strips() * LANES:
            multiply_tile(
                vectors, weights + i, tile_queries(), first + row, tile_strips(),
                products + i * stride + row, stride,
            )
        i += tile_queries()
    while i < n:
        for row from 0 <= row < ROWS_IN_GROUP by MAX_STRIPS * LANES:
            multiply_tile(
                vectors, weights + i, 1, first + row, MAX_STRIPS, products + i * stride + row, 0
            )
        i += 1


cdef inline void multiply_tile(
    const ByteVectors* vectors, const Weights* weights, int n, Py_ssize_t first, int n_strips,
    float* products, Py_ssize_t stride,
) noexcept nogil:
    """Multiply with some strips of vectors, from `first` on. The tile's sizes must be constants."""
    cdef vint[MAX_TILE_QUERIES][MAX_STRIPS] sums
    cdef const uint8_t* factors[MAX_TILE_QUERIES]
    cdef Py_ssize_t column
    cdef vfloat scales
    cdef int q, s
    for q in range(n):
        factors[q] = weights[q].bytes
        for s in range(n_strips):
            sums[q][s] = v_fill_ints(-CODE_BIAS * weights[q].total)
    cdef const uint8_t* codes = strip_codes(vectors.codes, vectors.n_quads, first)
    dot_tile(codes, vectors.n_quads, n_strips, factors, n, sums)
    for q in range(n):
        for s in range(n_strips):
            column = first + s * LANES
            scales = v_load(vectors.scales + column) * v_fill(weights[q].scale)
            v_store(
                products + q * stride + s * LANES,
                v_to_floats(sums[q][s]) * scales + v_load(vectors.offsets + column),
            )
