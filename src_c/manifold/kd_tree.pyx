"""Splits points into cells of equal size, along the axes between two means."""

import numpy as np

cimport cython
from libc.math cimport lround
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from common.rng cimport mix_bits, random_below
from common.simd cimport LANES, prefetch, v_load, v_load_some, v_sum, v_zero, vfloat

cdef enum:
    SAMPLE_SIZE = 1024  # points that choose the axis of a split, at most
    TWO_MEANS_ITERATIONS = 4
    PREFETCH_DISTANCE = 8
    CACHE_LINE_FLOATS = 16


@cython.final
cdef class KdTree:
    """Reorders `order`, which lists the points, node by node. Threads split disjoint nodes.

    A node is a range of `order`. Its split depends only on its points and on `seed`.
    """

    cdef const float[:, ::1] points
    cdef int64_t[::1] rows
    cdef float[::1] projections  # of each point of `order` on the axis of its node
    cdef Py_ssize_t cell_size
    cdef uint64_t seed
    cdef readonly object order

    def __init__(self, const float[:, ::1] points, Py_ssize_t cell_size, uint64_t seed):
        if cell_size < 1:
            raise ValueError(f"cell_size must be at least 1; got {cell_size}")
        self.points = points
        self.order = np.arange(points.shape[0], dtype=np.int64)
        self.rows = self.order
        self.projections = np.empty(points.shape[0], np.float32)
        self.cell_size = cell_size
        self.seed = seed

    def split(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t n_levels):
        """Split a node, and its parts in turn, `n_levels` deep. Return where the node was cut.

        A cut falls between two cells, and gives each side about a quarter of them or more. A single
        cell is not split, and the result is then `stop`.
        """
        cdef Py_ssize_t cut
        cdef Py_ssize_t n_sampled = min(stop - start, SAMPLE_SIZE)
        if not 0 <= start < stop <= self.rows.shape[0]:
            raise ValueError(f"there are no points {start} to {stop}")
        cdef float[::1] scratch = np.empty((n_sampled + 2) * self.points.shape[1], np.float32)
        with nogil:
            cut = self.split_node(start, stop, n_levels, &scratch[0])
        return cut

    cdef Py_ssize_t split_node(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t n_levels, float* scratch
    ) noexcept nogil:
        cdef Py_ssize_t dim = self.points.shape[1]
        cdef Py_ssize_t n_cells = (stop - start + self.cell_size - 1) // self.cell_size
        cdef Py_ssize_t i, column, n_left_cells, cut
        cdef const float* ahead
        cdef uint64_t bits = mix_bits(mix_bits(self.seed + start) + stop)
        if n_cells < 2 or n_levels < 1:
            return stop
        cdef float* axis = scratch
        cdef float* sample = scratch + 2 * dim
        cdef Py_ssize_t n_sampled = self.take_sample(start, stop, sample, scratch + dim)
        memcpy(axis, sample + random_below(bits, n_sampled) * dim, dim * sizeof(float))
        n_left_cells = lround(n_cells * two_means(sample, n_sampled, dim, axis))
        n_left_cells = min(max(n_left_cells, (n_cells + 3) // 4), 3 * n_cells // 4)
        cut = start + n_left_cells * self.cell_size
        for i in range(start, stop):
            ahead = &self.points[self.rows[min(i + PREFETCH_DISTANCE, stop - 1)], 0]
            for column in range(min(dim // CACHE_LINE_FLOATS + 1, 4)):
                prefetch(ahead + column * CACHE_LINE_FLOATS)
            self.projections[i] = dot(&self.points[self.rows[i], 0], axis, dim)
        select(&self.projections[0], &self.rows[0], start, stop, cut, bits)
        self.split_node(start, cut, n_levels - 1, scratch)
        self.split_node(cut, stop, n_levels - 1, scratch)
        return cut

    cdef Py_ssize_t take_sample(
        self, Py_ssize_t start, Py_ssize_t stop, float* sample, float* mean
    ) noexcept nogil:
        """Copy evenly spaced points of a node to `sample`, less their mean. Return their number."""
        cdef Py_ssize_t dim = self.points.shape[1]
        cdef Py_ssize_t step = (stop - start + SAMPLE_SIZE - 1) // SAMPLE_SIZE
        cdef Py_ssize_t n = (stop - start + step - 1) // step
        cdef Py_ssize_t i, row
        memset(mean, 0, dim * sizeof(float))
        for i in range(n):
            row = self.rows[start + i * step]
            memcpy(sample + i * dim, &self.points[row, 0], dim * sizeof(float))
            add_scaled(mean, sample + i * dim, 1.0 / n, dim)
        for i in range(n):
            add_scaled(sample + i * dim, mean, -1, dim)
        return n


cdef double two_means(
    const float* sample, Py_ssize_t n, Py_ssize_t dim, float* axis
) noexcept nogil:
    """Turn `axis` until it separates two clusters, and return the share of points at its low end.

    The sample is centred, so the sum of one cluster lies along the line between the two means.
    """
    cdef float[SAMPLE_SIZE] projections
    cdef bint[SAMPLE_SIZE] is_right
    cdef double left_sum, right_sum
    cdef double midpoint = 0
    cdef Py_ssize_t i
    cdef Py_ssize_t n_right = 0
    for _ in range(TWO_MEANS_ITERATIONS):
        for i in range(n):
            projections[i] = dot(sample + i * dim, axis, dim)
        if n_right:
            left_sum = right_sum = 0
            for i in range(n):
                right_sum += projections[i] * is_right[i]
                left_sum += projections[i] * (1 - is_right[i])
            midpoint = (right_sum / n_right + left_sum / (n - n_right)) / 2
        n_right = 0
        for i in range(n):
            is_right[i] = projections[i] > midpoint
            n_right += is_right[i]
        memset(axis, 0, dim * sizeof(float))
        if n_right == 0 or n_right == n:  # The points are all equal.
            return 1
        for i in range(n):
            if is_right[i]:
                add_scaled(axis, sample + i * dim, 1.0 / n, dim)
    return 1 - <double>n_right / n


cdef inline float dot(const float* a, const float* b, Py_ssize_t dim) noexcept nogil:
    cdef vfloat total = v_zero()
    cdef Py_ssize_t i = 0
    while i + LANES <= dim:
        total = total + v_load(a + i) * v_load(b + i)
        i += LANES
    if i < dim:
        total = total + v_load_some(a + i, dim - i) * v_load_some(b + i, dim - i)
    return v_sum(total)


cdef inline void add_scaled(
    float* total, const float* row, float factor, Py_ssize_t dim
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(dim):
        total[i] += factor * row[i]


cdef void select(
    float* keys, int64_t* rows, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t cut, uint64_t bits
) noexcept nogil:
    """Reorder a range of keys with their rows, so that those before `cut` are the smallest."""
    cdef Py_ssize_t middle
    cdef float pivot
    while start < cut < stop:
        bits = mix_bits(bits + 1)
        pivot = keys[start + random_below(bits, stop - start)]
        middle = partition(keys, rows, start, stop, pivot, False)
        if middle == start:  # The pivot is the smallest key, so its equals go to the front.
            middle = partition(keys, rows, start, stop, pivot, True)
            if middle >= cut:
                return
        if middle <= cut:
            start = middle
        else:
            stop = middle


cdef inline Py_ssize_t partition(
    float* keys, int64_t* rows, Py_ssize_t start, Py_ssize_t stop, float pivot, bint with_equals
) noexcept nogil:
    """Move the keys below `pivot` to the front without a branch, and return where they end."""
    cdef Py_ssize_t i
    cdef Py_ssize_t end = start
    cdef float key
    for i in range(start, stop):
        key = keys[i]
        keys[i] = keys[end]
        keys[end] = key
        rows[i], rows[end] = rows[end], rows[i]
        end += (not key > pivot) if with_equals else key < pivot
    return end


def join_cells(
    const int64_t[:, ::1] probes, Py_ssize_t n_apart, Py_ssize_t cell_size, Py_ssize_t n_points
):
    """Return for each row of cells an array of the `(start, stop)` ranges that hold their points.

    The first `n_apart` cells have a range each. Of the others, those that are adjacent in the tree
    share one, which takes the place of the first of them.
    """
    cdef Py_ssize_t n_cells = (n_points + cell_size - 1) // cell_size
    cdef uint8_t[::1] memory = np.zeros(n_cells + 2, np.uint8)
    cdef uint8_t* is_waiting = &memory[1]  # A zero on either side ends every run.
    result = np.empty((probes.shape[0], probes.shape[1], 2), np.int64)
    cdef int64_t[:, :, ::1] ranges = result
    cdef int64_t[::1] lengths = np.zeros(probes.shape[0], np.int64)
    cdef Py_ssize_t row, i, first, last
    with nogil:
        for row in range(probes.shape[0]):
            for i in range(probes.shape[1]):
                if not 0 <= probes[row, i] < n_cells:
                    raise ValueError(f"there are only {n_cells} cells")
                is_waiting[probes[row, i]] = True
            for i in range(probes.shape[1]):
                first = last = probes[row, i]
                if not is_waiting[first]:
                    continue
                while i >= n_apart and is_waiting[first - 1]:
                    first -= 1
                while i >= n_apart and is_waiting[last + 1]:
                    last += 1
                memset(is_waiting + first, 0, last + 1 - first)
                ranges[row, lengths[row], 0] = first * cell_size
                ranges[row, lengths[row], 1] = min((last + 1) * cell_size, n_points)
                lengths[row] += 1
    return [result[row, : lengths[row]] for row in range(probes.shape[0])]
