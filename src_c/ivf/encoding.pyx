"""Quantises the points of an IVF's cells to 2 or 4 bits, in the layout of blocks.pxd."""

import numpy as np

from libc.float cimport FLT_MIN
from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, memset

from common.matrix cimport Matrix, as_matrix, load, prefetch_values
from common.rows cimport vector_width
from common.simd cimport (
    LANES, v_at_least, v_at_most, v_fill, v_load, v_load_some, v_round, v_store_bytes,
    v_store_some, v_sum, v_zero, vfloat,
)
from ivf.blocks cimport BLOCK_SLOTS, bits_for, middle_level

cdef enum:
    POINTS_AHEAD = 8  # how many points are on their way from memory
    STRIDE = 2147483647  # a prime, and so a step that visits each member of a cell once


def encode_cells(
    points, const int32_t[::1] members, const int64_t[::1] offsets, const float[:, ::1] centroids,
    const int64_t[::1] first_blocks, bint by_distance, int32_t[:, :, ::1] blocks,
    int32_t[:, ::1] rows, float[::1] anchors,
):
    """Fill in the `blocks`, `rows` and `anchors` of some cells.

    Cell `i` holds the `points` that `members[offsets[i]:offsets[i + 1]]` name, from the block
    `first_blocks[i]` on. They are shuffled, so that its first slots are a fair sample for a filter.
    A score is a product with the query, less half the squared norm if `by_distance`. A scan
    estimates by how much a point's score exceeds its anchor's.
    """
    cdef Matrix matrix = as_matrix(points)
    cdef Py_ssize_t dim = matrix.dim, n_words = blocks.shape[1] - 1
    cdef int field, bits = bits_for(dim, n_words), n_fields = 8 // bits
    if centroids.shape[1] != dim:
        raise ValueError("the centroids do not fit the points")
    cdef float[::1] anchor = np.zeros(vector_width(dim), np.float32)
    cdef uint32_t[::1] levels = np.zeros(vector_width(dim) // 4, np.uint32)
    cdef Py_ssize_t cell, size, slot, block, word, row
    cdef uint32_t packed
    cdef const int32_t* own
    cdef int32_t* target
    with nogil:
        for cell in range(centroids.shape[0]):
            own = &members[offsets[cell]]
            size = offsets[cell + 1] - offsets[cell]
            anchors[cell] = place_anchor(&matrix, own, size, &centroids[cell, 0], &anchor[0])
            for slot in range((size + BLOCK_SLOTS - 1) // BLOCK_SLOTS * BLOCK_SLOTS):
                block = first_blocks[cell] + slot // BLOCK_SLOTS
                target = &blocks[block, 0, slot % BLOCK_SLOTS]
                row = own[slot * STRIDE % size] if slot < size else -1
                rows[block, slot % BLOCK_SLOTS] = row
                target[n_words * BLOCK_SLOTS] = encode_point(
                    &matrix, row, &anchor[0], by_distance, bits, <uint8_t*>&levels[0]
                )
                for word in range(n_words):
                    packed = 0
                    for field in range(n_fields):
                        packed |= levels[word * n_fields + field] << field * bits
                    target[word * BLOCK_SLOTS] = packed


cdef inline float place_anchor(
    const Matrix* points, const int32_t* members, Py_ssize_t size, const float* centroid,
    float* anchor,
) noexcept nogil:
    """Set `anchor` to the multiple of a centroid that is nearest its points; return the factor."""
    cdef Py_ssize_t i, member, dim = points.dim
    cdef vfloat x, products = v_zero(), squares = v_zero()
    for member in range(size):
        if member + POINTS_AHEAD < size:
            prefetch_values(points, members[member + POINTS_AHEAD])
        for i from 0 <= i < dim by LANES:
            x = v_load_some(centroid + i, dim - i)
            products = products + x * load(points, members[member], i)
    for i from 0 <= i < dim by LANES:
        x = v_load_some(centroid + i, dim - i)
        squares = squares + x * x
    cdef float factor = v_sum(products) / size / max(v_sum(squares), FLT_MIN)
    for i from 0 <= i < dim by LANES:
        v_store_some(anchor + i, v_load_some(centroid + i, dim - i) * v_fill(factor), dim - i)
    return factor


cdef inline uint32_t encode_point(
    const Matrix* points, Py_ssize_t row, const float* anchor, bint by_distance, int bits,
    uint8_t* levels,
) noexcept nogil:
    """Write a point's levels, and return the word of its scale and bias. Row -1 is no point."""
    cdef Py_ssize_t i, dim = points.dim
    cdef float scale, bias = -INFINITY
    if row < 0:
        memset(levels, 0, dim)
        return round_to_bfloat16(&bias)
    cdef vfloat residual, rounded, origin, middle = v_fill(middle_level(bits))
    cdef vfloat squares = v_zero(), along = v_zero(), with_anchor = v_zero()
    for i from 0 <= i < dim by LANES:
        residual = load(points, row, i) - v_load(anchor + i)
        squares = squares + residual * residual
    # The rotation makes the columns about normal, and these steps are then the best (Max 1960).
    cdef float step = (0.996 if bits == 2 else 0.335) * sqrtf(v_sum(squares) / dim)
    cdef vfloat gain = v_fill(1 / max(step, 1e-30))
    for i from 0 <= i < dim by LANES:
        origin = v_load(anchor + i)
        residual = load(points, row, i) - origin
        rounded = v_at_least(residual * gain + middle, v_zero())
        rounded = v_round(v_at_most(rounded, middle + middle))
        v_store_bytes(levels + i, rounded)
        rounded = rounded - middle
        along = along + residual * rounded
        with_anchor = with_anchor + origin * rounded
    # This scale makes the error orthogonal to the residual, as in RaBitQ (Gao and Long 2024).
    scale = v_sum(squares) / max(v_sum(along), FLT_MIN)
    cdef uint32_t word = round_to_bfloat16(&scale) >> 16
    # q . x - |x|^2 / 2 = q . a - |a|^2 / 2 + (q - a) . r - |r|^2 / 2, for the anchor a and the
    # residual r. Only the product with q - a, which is short, then meets the rounding of r.
    bias = -scale * v_sum(with_anchor) - v_sum(squares) / 2 if by_distance else 0
    return word | round_to_bfloat16(&bias)


cdef inline uint32_t round_to_bfloat16(float* value) noexcept nogil:
    """Round a float to its high 16 bits, and return its bits."""
    cdef uint32_t bits
    memcpy(&bits, value, 4)
    bits = (bits + 0x8000) >> 16 << 16
    memcpy(value, &bits, 4)
    return bits
