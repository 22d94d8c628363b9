"""The assignment step of k-means for many centroids, where each point has only a few candidates."""

import numpy as np

from libc.float cimport FLT_MAX
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t

from common.matrix cimport Matrix, as_matrix, load, prefetch_values
from common.rows cimport vector_width
from common.simd cimport (
    LANES, lowest_bit, v_at_least, v_fill, v_load, v_mask_ge, v_max, v_store, vfloat,
)
from ivf.panels cimport PANEL_COLUMNS, multiply_panels, padded_columns

cdef enum:
    BLOCK_POINTS = 24  # a multiple of each height of a tile


def assign(
    points, const int32_t[::1] members, const float[:, ::1] centroids,
    const int64_t[::1] candidates, uint16_t[::1] labels,
):
    """Set `labels[member]` to the nearest of the `candidates`, for each member's row of `points`.

    Members and candidates must be valid rows. Of equally near centroids, the first wins.
    """
    cdef Matrix matrix = as_matrix(points)
    cdef Py_ssize_t dim = matrix.dim, width = vector_width(dim), n_members = members.shape[0]
    cdef Py_ssize_t n_columns = padded_columns(candidates.shape[0])
    if centroids.shape[1] != dim or labels.shape[0] != matrix.n_rows or not n_columns:
        raise ValueError("the points, centroids, candidates and labels do not fit together")
    cdef float[::1] memory = np.zeros(
        n_columns * (dim + 1 + BLOCK_POINTS) + BLOCK_POINTS * width + LANES, np.float32
    )
    cdef float* panels = &memory[0] + -<size_t>&memory[0] % sizeof(vfloat) // 4
    cdef float* offsets = panels + n_columns * dim
    cdef float* scores = offsets + n_columns
    cdef float* block = scores + n_columns * BLOCK_POINTS
    cdef Py_ssize_t i, j, size, start = 0
    with nogil:
        for i in range(n_columns):
            offsets[i] = -FLT_MAX
        for i in range(candidates.shape[0]):
            offsets[i] = pack_centroid(&centroids[candidates[i], 0], dim, i, panels)
        while start < n_members:
            size = min(n_members - start, BLOCK_POINTS)
            for i in range(size):
                for j in range(width // LANES):
                    v_store(
                        block + i * width + j * LANES, load(&matrix, members[start + i], j * LANES)
                    )
                if start + BLOCK_POINTS + i < n_members:
                    prefetch_values(&matrix, members[start + BLOCK_POINTS + i])
            multiply_panels(block, size, width, dim, panels, offsets, n_columns, scores)
            for i in range(size):
                labels[members[start + i]] = candidates[argmax(scores + i * n_columns, n_columns)]
            start += size


cdef inline float pack_centroid(
    const float* centroid, Py_ssize_t dim, Py_ssize_t column, float* panels
) noexcept nogil:
    """Write a centroid as a column of the panels, and return minus half its squared norm."""
    cdef float* target = panels + column // PANEL_COLUMNS * PANEL_COLUMNS * dim
    cdef float squares = 0
    cdef Py_ssize_t i
    for i in range(dim):
        target[i * PANEL_COLUMNS + column % PANEL_COLUMNS] = centroid[i]
        squares += centroid[i] * centroid[i]
    return -squares / 2


cdef inline Py_ssize_t argmax(const float* scores, Py_ssize_t n) noexcept nogil:
    """Return the place of the first highest of `n` scores, which fill whole vectors."""
    cdef vfloat highest = v_load(scores)
    cdef Py_ssize_t i
    cdef uint32_t lanes
    for i in range(1, n // LANES):
        highest = v_at_least(highest, v_load(scores + i * LANES))
    highest = v_fill(v_max(highest))
    for i in range(n // LANES):
        if (lanes := v_mask_ge(v_load(scores + i * LANES), highest)):
            return i * LANES + lowest_bit(lanes)
    return 0
