"""Exact nearest neighbours by the Manhattan and Chebyshev distances, which no product gives.

A tile of queries lies in the lanes of a few vectors, and each point's values are broadcast to them.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from common.real cimport r_abs, r_at_least, r_fill, r_lanes, r_load, r_store, real, vreal
from common.scratch cimport allocate
from common.simd cimport d_zero, v_zero, vfloat

cdef enum:
    TILE_VECTORS = 4
    MAX_TILE_QUERIES = 16 * TILE_VECTORS


def search(
    const real[:, ::1] queries,
    const real[:, ::1] points,
    Py_ssize_t k,
    bint is_chebyshev,
    Py_ssize_t first_own_row,
):
    """Return the rows of each query's `k` nearest points and its distances to them, nearest first.

    Unless `first_own_row` is negative, query `i` is the point `first_own_row + i`, and skips it.
    Ties go to the earlier point. A distance that overflows is left as infinity, with row 0.
    """
    cdef Py_ssize_t n_queries = queries.shape[0]
    cdef Py_ssize_t dim = queries.shape[1]
    if points.shape[1] != dim or not 0 < k <= points.shape[0]:
        raise ValueError(f"expected at least {k} points of {dim} values")
    found_rows = np.zeros((n_queries, k), np.int32)
    found_distances = np.full((n_queries, k), np.inf)
    cdef int32_t[:, ::1] rows = found_rows
    cdef double[:, ::1] distances = found_distances
    cdef list memory = []
    cdef real* tile = <real*>allocate(memory, TILE_VECTORS * dim * sizeof(vfloat))
    cdef Py_ssize_t width = TILE_VECTORS * sizeof(vfloat) // sizeof(real)
    cdef real[MAX_TILE_QUERIES] totals, limits
    cdef Py_ssize_t start, n_used, i, column, point, query
    cdef int n_closer
    cdef bint is_own
    cdef const real* values
    with nogil:
        start = 0
        while start < n_queries:
            n_used = min(width, n_queries - start)
            for i in range(width):
                limits[i] = INFINITY if i < n_used else 0
            for i in range(n_used):
                for column in range(dim):
                    tile[column * width + i] = queries[start + i, column]
            for point in range(points.shape[0]):
                values = &points[point, 0]
                if real is float:
                    measure_tile(tile, values, dim, is_chebyshev, totals, v_zero())
                else:
                    measure_tile(tile, values, dim, is_chebyshev, totals, d_zero())
                n_closer = 0
                for i in range(width):
                    n_closer += totals[i] < limits[i]
                for i in range(n_used if n_closer else 0):
                    query = start + i
                    is_own = first_own_row >= 0 and point == first_own_row + query
                    if totals[i] < limits[i] and not is_own:
                        insert(&rows[query, 0], &distances[query, 0], k, point, totals[i])
                        limits[i] = <real>distances[query, k - 1]
            start += width
    return found_rows, found_distances


cdef inline void measure_tile(
    const real* tile, const real* point, Py_ssize_t dim, bint is_chebyshev, real* totals, vreal zero
) noexcept nogil:
    """Set `totals` to the distances from a point to a tile's queries, shaped (dim, queries)."""
    cdef int lanes = r_lanes(zero)
    cdef vreal[TILE_VECTORS] sums
    cdef vreal value, gap
    cdef Py_ssize_t column, i
    for i in range(TILE_VECTORS):
        sums[i] = zero
    for column in range(dim):
        value = r_fill(point[column], zero)
        for i in range(TILE_VECTORS):
            gap = r_abs(r_load(tile + (column * TILE_VECTORS + i) * lanes, zero) - value)
            if is_chebyshev:
                sums[i] = r_at_least(sums[i], gap)
            else:
                sums[i] = sums[i] + gap
    for i in range(TILE_VECTORS):
        r_store(totals + i * lanes, sums[i])


cdef inline void insert(
    int32_t* rows, double* distances, Py_ssize_t k, Py_ssize_t row, double distance
) noexcept nogil:
    """Put a neighbour in its place among `k` ascending ones, and drop the last."""
    cdef Py_ssize_t place = k - 1
    while place > 0 and distances[place - 1] > distance:
        rows[place] = rows[place - 1]
        distances[place] = distances[place - 1]
        place -= 1
    rows[place] = <int32_t>row
    distances[place] = distance
