"""The assignment step of k-means, for points of few dimensions. Each lane holds a point."""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from common.simd cimport (
    LANES, v_at_most, v_fill, v_load, v_mask_ge, v_select, v_store, v_zero, vfloat,
)

cdef enum:
    GROUP = 4  # vectors of points that meet each centroid together
    MAX_CENTROIDS = 1 << 24  # whose numbers a float holds exactly


cdef inline void assign_group(
    const float* columns, Py_ssize_t dim, const float* centroids, Py_ssize_t n_centroids,
    float* nearest, float* distances,
) noexcept nogil:
    """Write the nearest centroid, as a float, of `GROUP * LANES` transposed points."""
    cdef vfloat[GROUP] best, lowest, squares
    cdef vfloat difference
    cdef Py_ssize_t centroid, column, v
    for v in range(GROUP):
        best[v] = v_zero()
        lowest[v] = v_fill(INFINITY)
    for centroid in range(n_centroids):
        for v in range(GROUP):
            squares[v] = v_zero()
        for column in range(dim):
            for v in range(GROUP):
                difference = v_load(columns + (column * GROUP + v) * LANES)
                difference -= v_fill(centroids[centroid * dim + column])
                squares[v] += difference * difference
        for v in range(GROUP):
            best[v] = v_select(v_mask_ge(squares[v], lowest[v]), best[v], v_fill(centroid))
            lowest[v] = v_at_most(lowest[v], squares[v])
    for v in range(GROUP):
        v_store(nearest + v * LANES, best[v])
        v_store(distances + v * LANES, lowest[v])


def nearest_centroids(const float[:, :] points, const float[:, ::1] centroids):
    """Return the row of each point's nearest centroid, and the squared distance to it.

    Of equally near centroids, the first wins.
    """
    cdef Py_ssize_t i, column, size, start = 0, n_points = points.shape[0], dim = points.shape[1]
    if centroids.shape[1] != dim or not 0 < centroids.shape[0] <= MAX_CENTROIDS:
        raise ValueError(f"expected 1 to {MAX_CENTROIDS} centroids of {dim} values")
    results = np.empty(n_points, np.int32), np.empty(n_points, np.float32)
    cdef int32_t[::1] rows = results[0]
    cdef float[::1] squared_distances = results[1]
    cdef float[:, ::1] columns = np.zeros((dim, GROUP * LANES), np.float32)
    cdef float[GROUP * LANES] nearest, distances
    with nogil:
        while start < n_points:
            size = min(n_points - start, GROUP * LANES)
            for i in range(size):
                for column in range(dim):
                    columns[column, i] = points[start + i, column]
            assign_group(
                &columns[0, 0], dim, &centroids[0, 0], centroids.shape[0], nearest, distances
            )
            for i in range(size):
                rows[start + i] = <int32_t>nearest[i]
                squared_distances[start + i] = distances[i]
            start += size
    return results
