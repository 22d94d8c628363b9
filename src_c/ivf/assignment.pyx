"""The assignment step of k-means for many centroids, where a point meets only some groups of them.

The scores are products of bytes, as those that lead a query to its cells are.
"""

import numpy as np

from libc.float cimport FLT_MAX, FLT_MIN
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t

from common.matrix cimport Matrix, as_matrix, load, prefetch_values
from common.rows cimport vector_width
from common.simd cimport LANES, MAX_WEIGHT, v_load, v_load_some, v_store, v_sum, v_zero, vfloat
from ivf.byte_products cimport ByteVectors, Weights, as_byte_vectors, multiply_group, round_weights
from ivf.tournament cimport Tournament, start_tournament, take_best
from search.byte_tile cimport ROWS_IN_GROUP

cdef enum:
    BLOCK_POINTS = 24  # a multiple of each height of a tile
    MAX_SPILL_TRIALS = 6  # of the next nearest centroids


def assign(
    points, const int32_t[::1] members, const float[:, ::1] centroids,
    const uint8_t[:, :, :, ::1] codes, const float[::1] scales, const float[::1] offsets,
    const int64_t[::1] groups, uint16_t[::1] labels, uint16_t[::1] spills=None,
):
    """Set `labels[member]` to the nearest centroid in `groups`, for each member's row of `points`.

    `codes`, `scales` and `offsets` are the `centroids` as `ByteVectors`. Members and groups must be
    valid. `spills` gets a second cell for each member, or the first again if there is no other.
    """
    cdef Matrix matrix = as_matrix(points)
    cdef Py_ssize_t dim = matrix.dim, width = vector_width(dim), n_members = members.shape[0]
    cdef ByteVectors rounded = as_byte_vectors(codes, scales, offsets, dim)
    cdef Py_ssize_t n_scores = groups.shape[0] * ROWS_IN_GROUP
    cdef bint has_spills = spills is not None
    if (centroids.shape[0], centroids.shape[1]) != (rounded.size, dim):
        raise ValueError("the centroids do not fit their codes")
    if labels.shape[0] != matrix.n_rows or (has_spills and spills.shape[0] != matrix.n_rows):
        raise ValueError("each point needs a place for its label")
    cdef float[::1] memory = np.empty(BLOCK_POINTS * (n_scores + 2 * width) + LANES, np.float32)
    cdef float* scores = &memory[0] + -<size_t>&memory[0] % sizeof(vfloat) // 4
    cdef float* block = scores + BLOCK_POINTS * n_scores
    cdef Weights[BLOCK_POINTS] weights
    cdef Tournament game
    cdef Py_ssize_t i, j, size, member, start = 0
    cdef float score = 0
    with nogil:
        while start < n_members:
            size = min(n_members - start, BLOCK_POINTS)
            for i in range(size):
                for j from 0 <= j < width by LANES:
                    v_store(block + i * width + j, load(&matrix, members[start + i], j))
                if start + BLOCK_POINTS + i < n_members:
                    prefetch_values(&matrix, members[start + BLOCK_POINTS + i])
                weights[i].bytes = <uint8_t*>(block + BLOCK_POINTS * width) + i * width
                round_weights(weights + i, block + i * width, width, MAX_WEIGHT)
            for j in range(groups.shape[0]):
                multiply_group(
                    &rounded, groups[j], weights, size, scores + j * ROWS_IN_GROUP, n_scores
                )
            for i in range(size):
                member = members[start + i]
                start_tournament(&game, scores + i * n_scores, n_scores)
                labels[member] = max(next_cell(&game, &groups[0], &score), 0)
                if has_spills:
                    spills[member] = second_cell(
                        block + i * width, &centroids[0, 0], dim, &game, &groups[0],
                        labels[member], score,
                    )
            start += size


cdef inline Py_ssize_t next_cell(
    Tournament* game, const int64_t* groups, float* score
) noexcept nogil:
    """Return the nearest cell that is left, or -1, and write its score."""
    cdef Py_ssize_t place = take_best(game, score)
    if place < 0:
        return -1
    return groups[place // ROWS_IN_GROUP] * ROWS_IN_GROUP + place % ROWS_IN_GROUP


cdef inline Py_ssize_t second_cell(
    const float* point, const float* centroids, Py_ssize_t dim, Tournament* game,
    const int64_t* groups, Py_ssize_t nearest, float nearest_score,
) noexcept nogil:
    """Return the cell of least SOAR loss (Sun et al. 2023), among the next few nearest.

    The loss is the squared residual, plus its squared component along the first residual. A query
    that is far from the point's first centroid is thus unlikely to be far from its second too.
    """
    cdef const float* first = centroids + nearest * dim
    cdef float squared_residual = residual_product(point, first, first, dim)
    cdef float loss, along, score = 0, least_loss = FLT_MAX
    cdef Py_ssize_t other, best = nearest
    for _ in range(MAX_SPILL_TRIALS):
        other = next_cell(game, groups, &score)
        loss = 2 * (nearest_score - score)  # This is less the first squared residual.
        if other < 0 or loss >= least_loss:
            break
        along = residual_product(point, first, centroids + other * dim, dim)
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


def group_by_label(const int32_t[::1] rows, const uint16_t[::1] labels):
    """Return the rows in the order of their labels, by a counting sort, and each label's count."""
    if labels.shape[0] != rows.shape[0]:
        raise ValueError("each row needs a label")
    cdef Py_ssize_t i, total = 0, n_labels = np.max(labels, initial=0).item() + 1
    cdef int32_t[::1] members = np.empty(rows.shape[0], np.int32)
    cdef int64_t[::1] counts = np.zeros(n_labels, np.int64), ends = np.empty(n_labels, np.int64)
    with nogil:
        for i in range(rows.shape[0]):
            counts[labels[i]] += 1
        for i in range(n_labels):
            ends[i] = total
            total += counts[i]
        for i in range(rows.shape[0]):
            members[ends[labels[i]]] = rows[i]
            ends[labels[i]] += 1
    return members.base, counts.base
