"""The assignment step of k-means for many centroids, where each point has only a few candidates."""

import numpy as np

from libc.float cimport FLT_MAX, FLT_MIN
from libc.stdint cimport int32_t, int64_t, uint16_t

from common.matrix cimport Matrix, as_matrix, load, prefetch_values
from common.rows cimport vector_width
from common.simd cimport LANES, v_load, v_load_some, v_store, v_sum, v_zero, vfloat
from ivf.panels cimport PANEL_COLUMNS, argmax, multiply_panels, padded_columns

cdef enum:
    BLOCK_POINTS = 24  # a multiple of each height of a tile
    MAX_SPILL_TRIALS = 6  # of the next nearest centroids


def assign(
    points, const int32_t[::1] members, const float[:, ::1] centroids,
    const int64_t[::1] candidates, uint16_t[::1] labels, uint16_t[::1] spills=None,
):
    """Set `labels[member]` to the nearest of the `candidates`, for each member's row of `points`.

    Members and candidates must be valid rows. Of equally near centroids, the first wins. `spills`
    gets a second cell for each member, which is the first again if there is no other.
    """
    cdef Matrix matrix = as_matrix(points)
    cdef Py_ssize_t dim = matrix.dim, width = vector_width(dim), n_members = members.shape[0]
    cdef Py_ssize_t n_columns = padded_columns(candidates.shape[0])
    if centroids.shape[1] != dim or labels.shape[0] != matrix.n_rows or not n_columns:
        raise ValueError("the points, centroids, candidates and labels do not fit together")
    cdef bint has_spills = spills is not None
    if has_spills and spills.shape[0] != matrix.n_rows:
        raise ValueError("each point needs a place in spills")
    cdef float[::1] memory = np.zeros(
        n_columns * (dim + 1 + BLOCK_POINTS) + BLOCK_POINTS * width + LANES, np.float32
    )
    cdef float* panels = &memory[0] + -<size_t>&memory[0] % sizeof(vfloat) // 4
    cdef float* offsets = panels + n_columns * dim
    cdef float* scores = offsets + n_columns
    cdef float* block = scores + n_columns * BLOCK_POINTS
    cdef Py_ssize_t i, j, size, nearest, start = 0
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
                nearest = argmax(scores + i * n_columns, n_columns)
                labels[members[start + i]] = candidates[nearest]
                if has_spills:
                    spills[members[start + i]] = candidates[
                        second_cell(
                            block + i * width, centroids, candidates, scores + i * n_columns,
                            nearest,
                        )
                    ]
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


cdef inline Py_ssize_t second_cell(
    const float* point, const float[:, ::1] centroids, const int64_t[::1] candidates,
    float* scores, Py_ssize_t nearest,
) noexcept nogil:
    """Return the candidate of least SOAR loss (Sun et al. 2023), and overwrite `scores`.

    The loss is the squared residual, plus its squared component along the first residual. A query
    that is far from the point's first centroid is thus unlikely to be far from its second too.
    """
    cdef Py_ssize_t dim = centroids.shape[1], n_columns = padded_columns(candidates.shape[0])
    cdef const float* first = &centroids[candidates[nearest], 0]
    cdef float squared_residual = residual_product(point, first, first, dim)
    cdef float loss, along, least_loss = FLT_MAX, best_score = scores[nearest]
    cdef Py_ssize_t other = nearest, best = nearest
    for _ in range(min(MAX_SPILL_TRIALS, candidates.shape[0] - 1)):
        scores[other] = -FLT_MAX
        other = argmax(scores, n_columns)
        loss = 2 * (best_score - scores[other])  # This is less the first squared residual.
        if loss >= least_loss:
            break
        along = residual_product(point, first, &centroids[candidates[other], 0], dim)
        loss += along * along / max(squared_residual, FLT_MIN)
        if loss < least_loss:
            least_loss, best = loss, other
    return best


cdef inline float residual_product(
    const float* point, const float* a, const float* b, Py_ssize_t dim
) noexcept nogil:
    """Return `(point - a) . (point - b)`, for a point that is padded with zeros."""
    cdef vfloat x, total = v_zero()
    cdef Py_ssize_t i
    for i from 0 <= i < dim by LANES:
        x = v_load(point + i)
        total = total + (x - v_load_some(a + i, dim - i)) * (x - v_load_some(b + i, dim - i))
    return v_sum(total)
