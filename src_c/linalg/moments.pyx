"""Means of a block of rows, and what is left of the rows without them."""

from libc.stdint cimport int64_t

from common.real cimport real
from common.simd cimport DOUBLE_LANES, d_load, d_sum, d_zero, vdouble

cpdef enum:
    NARROW = 16  # the most columns for `narrow_scatter`

cdef enum:
    TILE = 192  # rows; a multiple of four vectors


def centre(
    const real[:, ::1] block, const int64_t[::1] classes, const int64_t[::1] counts,
    const real[:, ::1] origins, double[:, ::1] rests, real[:, :] centred,
):
    """Write each row less its class's mean, which is its origin plus its rest.

    `rests` comes as zeros. The rows of `centred` are contiguous.
    """
    cdef Py_ssize_t i, j, n = block.shape[0], d = block.shape[1], n_classes = counts.shape[0]
    cdef const real* row
    cdef const real* origin
    cdef double* rest
    cdef real* target
    if not (
        classes.shape[0] == centred.shape[0] == n
        and origins.shape[0] == rests.shape[0] == n_classes
        and origins.shape[1] == rests.shape[1] == centred.shape[1] == d
        and (d == 1 or centred.strides[1] == sizeof(real))
    ):
        raise ValueError("the rows, the classes and the results do not fit together")
    with nogil:
        for i in range(n):
            if not 0 <= classes[i] < n_classes:
                raise ValueError("a class is out of range")
            row, origin, rest = &block[i, 0], &origins[classes[i], 0], &rests[classes[i], 0]
            for j in range(d):
                rest[j] += row[j] - origin[j]
        for i in range(n_classes):
            for j in range(d):
                rests[i, j] /= max(counts[i], 1)
        for i in range(n):
            row, origin, rest = &block[i, 0], &origins[classes[i], 0], &rests[classes[i], 0]
            target = &centred[i, 0]
            for j in range(d):
                target[j] = (row[j] - origin[j]) - <real>rest[j]


cdef inline double dot(const double* a, const double* b) noexcept nogil:
    cdef vdouble[4] sums
    cdef int v
    for v in range(4):
        sums[v] = d_zero()
    for _ in range(TILE // DOUBLE_LANES // 4):
        for v in range(4):
            sums[v] = sums[v] + d_load(a) * d_load(b)
            a += DOUBLE_LANES
            b += DOUBLE_LANES
    return d_sum((sums[0] + sums[1]) + (sums[2] + sums[3]))


def narrow_scatter(const real[:, :] block, double[::1] mean, double[:, ::1] scatter):
    """Set the mean of rows with few columns, and the sum of their outer products about it.

    A row would fill little of a vector, so tiles of rows are turned on their side, in float64.
    Each is centred and then merged with the earlier ones, as `Moments.sum` merges blocks.
    """
    cdef Py_ssize_t i, j, k, n, done = 0, d = block.shape[1]
    cdef double[NARROW][TILE] columns
    cdef double[TILE] present  # 1 for each of a tile's rows, and then 0
    cdef double[NARROW] gaps
    cdef double first, rest, share
    cdef bint fits = NARROW >= d == mean.shape[0] == scatter.shape[0] == scatter.shape[1]
    if not (fits and block.shape[0]):
        raise ValueError("the rows and the results do not fit together")
    with nogil:
        mean[:], scatter[:, :] = 0, 0
        while done < block.shape[0]:
            n = min(TILE, block.shape[0] - done)
            share = <double>n / (done + n)
            for i in range(TILE):
                present[i] = i < n
            for j in range(d):
                first = block[0, j]  # as in `centre`
                for i in range(n):
                    columns[j][i] = block[done + i, j] - first
                for i in range(n, TILE):
                    columns[j][i] = 0
                rest = dot(columns[j], present) / n
                for i in range(TILE):
                    columns[j][i] -= rest * present[i]
                gaps[j] = rest - mean[j]
                mean[j] += gaps[j] * share
                for k in range(j + 1):
                    scatter[j, k] += dot(columns[j], columns[k]) + done * share * gaps[j] * gaps[k]
            done += n
        for j in range(d):
            mean[j] += block[0, j]
            for k in range(j):
                scatter[k, j] = scatter[j, k]
