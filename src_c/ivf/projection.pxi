# Part of probing.pyx: the map from rows and queries to the points that an IVF holds.

import numpy as np

cimport cython
from libc.float cimport FLT_MIN
from libc.math cimport sqrtf
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from common.matrix cimport Matrix, as_matrix, load
from common.rows cimport vector_width
from common.simd cimport (
    LANES, MAX_WEIGHT, v_abs, v_at_least, v_at_most, v_fill, v_load, v_load_some, v_max, v_store,
    v_sum, v_zero, vfloat,
)
from ivf.byte_products cimport ByteVectors, Weights, as_byte_vectors, multiply_group, round_weights
from search.byte_tile cimport ROWS_IN_GROUP

cdef enum:
    BLOCK_POINTS = 24  # that are multiplied together; a multiple of each height of a tile

cdef float MAX_POINT_NORM = 6e4  # An outlier is clipped to this, which float16 holds.


cdef void multiply_all(
    const ByteVectors* vectors, const Weights* weights, Py_ssize_t n, float* products
) noexcept nogil:
    """Write a row of products with all the vectors, for each of `n` weights."""
    cdef Py_ssize_t group
    for group in range(vectors.size // ROWS_IN_GROUP):
        multiply_group(vectors, group, weights, n, products + group * ROWS_IN_GROUP, vectors.size)


@cython.final
cdef class Projection:
    """Maps a row to `((row - origin) * gain) @ axes`, at unit length first if `normalizes`.

    `axes` are `width` orthonormal columns, as 8-bit codes with `scales`, in the layout of
    byte_tile.pxd.
    """

    cdef const float[::1] origin
    cdef ByteVectors axes
    cdef object owners  # of the memory that `axes` points into
    cdef float gain
    cdef bint normalizes
    cdef readonly Py_ssize_t dim
    cdef readonly Py_ssize_t width
    cdef Py_ssize_t stride  # `width` in whole groups

    def __init__(
        self, const float[::1] origin, float gain, const uint8_t[:, :, :, ::1] axes,
        const float[::1] scales, Py_ssize_t width, bint normalizes,
    ):
        self.origin = origin
        self.gain = gain
        self.normalizes = normalizes
        self.dim = origin.shape[0]
        self.width = width
        self.stride = scales.shape[0]
        cdef const float[::1] offsets = np.zeros(self.stride, np.float32)
        self.owners = axes, scales, offsets
        self.axes = as_byte_vectors(axes, scales, offsets, self.dim)
        if not 0 < width <= self.stride:
            raise ValueError(f"{self.stride} axes cannot give {width} columns")

    def transform(self, rows, Py_ssize_t start, Py_ssize_t stop):
        """Return the points of a range of rows, and their squared norms.

        A row that cannot be normalised, since it is zero, has the squared norm -1.
        """
        cdef Matrix matrix = as_matrix(rows)
        if matrix.dim != self.dim or not 0 <= start <= stop <= matrix.n_rows:
            raise ValueError(f"expected rows {start} to {stop}, of {self.dim} values each")
        cdef float[:, ::1] points = np.empty((stop - start, self.width), np.float32)
        cdef float[::1] squared_norms = np.empty(stop - start, np.float32)
        cdef float[::1] scratch = np.empty(self.scratch_size(), np.float32)
        cdef int32_t[BLOCK_POINTS] block
        cdef Py_ssize_t i, size, first = 0
        with nogil:
            while first < stop - start:
                size = min(stop - start - first, BLOCK_POINTS)
                for i in range(size):
                    block[i] = start + first + i
                self.project(&matrix, block, size, &scratch[0], &squared_norms[first])
                for i in range(size):
                    memcpy(&points[first + i, 0], &scratch[i * self.stride], 4 * self.width)
                first += size
        return points.base, squared_norms.base

    cdef inline Py_ssize_t scratch_size(self) noexcept nogil:
        return BLOCK_POINTS * self.stride + (BLOCK_POINTS // 4 + 1) * vector_width(self.dim)

    cdef void project(
        self, const Matrix* matrix, const int32_t* block, Py_ssize_t size, float* scratch,
        float* squared_norms,
    ) noexcept nogil:
        """Write the points of up to `BLOCK_POINTS` rows to `scratch`, `stride` values apart."""
        cdef Py_ssize_t i, j, padded_dim = vector_width(self.dim)
        cdef float* values = scratch + size * self.stride
        cdef Weights[BLOCK_POINTS] rows
        cdef vfloat x, squares
        rows[0].bytes = NULL  # The compiler cannot tell that there is a row, and would warn.
        for i in range(size):
            squared_norms[i] = 0 if self.center(matrix, block[i], values) else -1
            rows[i].bytes = <uint8_t*>(values + padded_dim) + i * padded_dim
            round_weights(rows + i, values, padded_dim, MAX_WEIGHT)
        multiply_all(&self.axes, rows, size, scratch)
        for i in range(size):
            squares = v_zero()
            for j from 0 <= j < self.stride by LANES:
                x = v_load(scratch + i * self.stride + j)
                squares = squares + x * x
            squared_norms[i] = squared_norms[i] or v_sum(squares)

    cdef inline bint center(
        self, const Matrix* matrix, Py_ssize_t row, float* values
    ) noexcept nogil:
        """Do all but the product with the axes. Return whether the row could be normalised."""
        cdef Py_ssize_t i, dim = self.dim
        cdef vfloat x, largest = v_zero(), squares = v_zero()
        for i from 0 <= i < dim by LANES:
            x = load(matrix, row, i)
            largest = v_at_least(largest, v_abs(x))
            v_store(values + i, x)
        cdef float peak = 1, length = 1
        if self.normalizes:
            # Dividing by the largest value first keeps the squares of any finite row in range.
            peak = max(v_max(largest), FLT_MIN)
            for i from 0 <= i < dim by LANES:
                x = v_load(values + i) * v_fill(1 / peak)
                squares = squares + x * x
            length = sqrtf(v_sum(squares))
        cdef vfloat factor = v_fill(1 / length if length else 0)
        cdef vfloat limit = v_fill(MAX_POINT_NORM / sqrtf(dim))
        for i from 0 <= i < dim by LANES:
            x = v_load(values + i) * v_fill(1 / peak) * factor
            x = (x - v_load_some(&self.origin[i], dim - i)) * v_fill(self.gain)
            v_store(values + i, v_at_least(v_at_most(x, limit), v_zero() - limit))
        return length > 0
