"""Centring a block of rows by class, and the scatter matrix of rows with few columns."""

from libc.stdint cimport int64_t

from common.real cimport real
from common.simd cimport DOUBLE_LANES, d_load, d_sum, d_zero, vdouble

cpdef enum:
    MAX_NARROW = 16  # the most columns for `narrow_scatter`

cdef enum:
    TILE_ROWS = 192  # a multiple of the lanes in four vectors


def center_by_class(
    const real[:, ::1] block, const int64_t[::1] classes, const int64_t[::1] counts,
    const real[:, ::1] origins, double[:, ::1] offsets, real[:, :] centered,
):
    """Set each row of `centered` to that row of `block` less the mean of its class.

    The mean of class `c`, which has `counts[c]` rows, is `origins[c] + offsets[c]`. The caller
    gives an origin near each class, and zeros as `offsets`, which this function fills. The rows of
    `centered` must be contiguous.
    """
    cdef Py_ssize_t i, j, n = block.shape[0], d = block.shape[1], n_classes = counts.shape[0]
    cdef const real* row
    cdef const real* origin
    cdef double* offset
    cdef real* target
    if not (
        classes.shape[0] == centered.shape[0] == n
        and origins.shape[0] == offsets.shape[0] == n_classes
        and origins.shape[1] == offsets.shape[1] == centered.shape[1] == d
        and (d == 1 or centered.strides[1] == sizeof(real))
    ):
        raise ValueError("the rows, the classes and the results do not fit together")
    with nogil:
        for i in range(n):
            if not 0 <= classes[i] < n_classes:
                raise ValueError("a class is out of range")
            row = &block[i, 0]
            origin = &origins[classes[i], 0]
            offset = &offsets[classes[i], 0]
            for j in range(d):
                offset[j] += row[j] - origin[j]
        for i in range(n_classes):
            for j in range(d):
                offsets[i, j] /= max(counts[i], 1)
        for i in range(n):
            row = &block[i, 0]
            origin = &origins[classes[i], 0]
            offset = &offsets[classes[i], 0]
            target = &centered[i, 0]
            for j in range(d):
                target[j] = (row[j] - origin[j]) - <real>offset[j]


cdef inline double tile_dot(const double* a, const double* b) noexcept nogil:
    """Return the dot product of two columns of `TILE_ROWS` values."""
    cdef vdouble[4] sums
    cdef int v
    for v in range(4):
        sums[v] = d_zero()
    for _ in range(TILE_ROWS // DOUBLE_LANES // 4):
        for v in range(4):
            sums[v] = sums[v] + d_load(a) * d_load(b)
            a += DOUBLE_LANES
            b += DOUBLE_LANES
    return d_sum((sums[0] + sums[1]) + (sums[2] + sums[3]))


def narrow_scatter(const real[:, :] block, double[::1] mean, double[:, ::1] scatter):
    """Set `mean` and `scatter`, the sum of `outer(x - mean, x - mean)`, for rows of few columns.

    A row would fill little of a vector register, so tiles of rows are transposed, in float64.
    Each tile is centred and then merged with the earlier ones, as `Moments.sum` merges blocks.
    """
    cdef Py_ssize_t i, j, k, n, n_done = 0, d = block.shape[1]
    cdef double[MAX_NARROW][TILE_ROWS] columns
    cdef double[TILE_ROWS] row_mask  # 1 for each of a tile's rows, and then 0
    cdef double[MAX_NARROW] mean_gaps  # the tile's mean less that of the earlier tiles
    cdef double origin, offset, tile_share
    cdef bint fits = MAX_NARROW >= d == mean.shape[0] == scatter.shape[0] == scatter.shape[1]
    if not (fits and block.shape[0]):
        raise ValueError("the rows and the results do not fit together")
    with nogil:
        mean[:] = 0
        scatter[:, :] = 0
        while n_done < block.shape[0]:
            n = min(TILE_ROWS, block.shape[0] - n_done)
            tile_share = <double>n / (n_done + n)
            for i in range(TILE_ROWS):
                row_mask[i] = i < n
            for j in range(d):
                origin = block[0, j]  # Subtracting it keeps the digits of large values.
                for i in range(n):
                    columns[j][i] = block[n_done + i, j] - origin
                for i in range(n, TILE_ROWS):
                    columns[j][i] = 0
                offset = tile_dot(columns[j], row_mask) / n
                for i in range(TILE_ROWS):
                    columns[j][i] -= offset * row_mask[i]
                mean_gaps[j] = offset - mean[j]
                mean[j] += mean_gaps[j] * tile_share
                for k in range(j + 1):
                    scatter[j, k] += (
                        tile_dot(columns[j], columns[k])
                        + n_done * tile_share * mean_gaps[j] * mean_gaps[k]
                    )
            n_done += n
        for j in range(d):
            mean[j] += block[0, j]
            for k in range(j):
                scatter[k, j] = scatter[j, k]
