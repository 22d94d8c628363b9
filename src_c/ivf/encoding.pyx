"""Quantises the points of an IVF's cells to 4 bits, in the layout of blocks.pxd."""

import numpy as np

from libc.float cimport FLT_MIN
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memset

from common.matrix cimport Matrix, as_matrix, load, prefetch_values
from common.rows cimport vector_width
from common.simd cimport (
    LANES, v_abs, v_at_least, v_fill, v_load, v_load_some, v_max, v_round, v_store_bytes,
    v_store_some, v_sum, v_zero, vfloat,
)
from ivf.blocks cimport BLOCK_SLOTS, middle_level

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
    With the biases, a scan estimates `query . point`, less `|point|^2 / 2` if `by_distance`.
    """
    cdef Matrix matrix = as_matrix(points)
    cdef Py_ssize_t dim = matrix.dim, n_octets = dim // 8
    if dim % 8 or centroids.shape[1] != dim or blocks.shape[1] != n_octets + 2:
        raise ValueError("the points, centroids and blocks do not fit together")
    cdef float[::1] anchor = np.zeros(vector_width(dim), np.float32)
    cdef uint32_t[::1] levels = np.zeros(vector_width(dim) // 4, np.uint32)
    cdef Py_ssize_t cell, size, slot, block, octet, row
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
                encode_point(
                    &matrix, row, &anchor[0], by_distance, <uint8_t*>&levels[0],
                    <float*>target + n_octets * BLOCK_SLOTS,
                )
                for octet in range(n_octets):
                    target[octet * BLOCK_SLOTS] = levels[2 * octet] | levels[2 * octet + 1] << 4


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


cdef inline void encode_point(
    const Matrix* points, Py_ssize_t row, const float* anchor, bint by_distance, uint8_t* levels,
    float* scale_and_bias,
) noexcept nogil:
    """Write a point's levels, and its scale and bias a block apart. Row -1 is an empty slot."""
    cdef Py_ssize_t i, dim = points.dim
    if row < 0:
        memset(levels, 0, dim)
        scale_and_bias[0], scale_and_bias[BLOCK_SLOTS] = 0, -INFINITY
        return
    cdef vfloat residual, rounded, origin, largest = v_zero(), middle = v_fill(middle_level())
    for i from 0 <= i < dim by LANES:
        largest = v_at_least(largest, v_abs(load(points, row, i) - v_load(anchor + i)))
    cdef vfloat gain = v_fill((middle_level() + 0.49) / max(v_max(largest), 1e-30))
    cdef vfloat squares = v_zero(), along = v_zero()
    cdef vfloat with_anchor = v_zero(), anchor_squares = v_zero()
    for i from 0 <= i < dim by LANES:
        origin = v_load(anchor + i)
        residual = load(points, row, i) - origin
        rounded = v_round(residual * gain + middle)
        v_store_bytes(levels + i, rounded)
        rounded = rounded - middle
        squares = squares + residual * residual
        along = along + residual * rounded
        with_anchor = with_anchor + origin * rounded
        anchor_squares = anchor_squares + origin * origin
    # This scale makes the error orthogonal to the residual, as in RaBitQ (Gao and Long 2024).
    cdef float scale = v_sum(squares) / max(v_sum(along), FLT_MIN)
    scale_and_bias[0] = scale
    scale_and_bias[BLOCK_SLOTS] = 0
    if by_distance:
        # q . x - |x|^2 / 2 = q . a + (q - a) . r - (|a|^2 + |r|^2) / 2, for the anchor a and the
        # residual r. Only the product with q - a, which is short, meets the rounding of r.
        squares = squares + anchor_squares
        scale_and_bias[BLOCK_SLOTS] = -scale * v_sum(with_anchor) - v_sum(squares) / 2
