# Part of probing.pyx: the map from rows and queries to the points that an IVF holds.

import numpy as np

cimport cython
from libc.float cimport FLT_MIN
from libc.math cimport sqrtf
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from common.matrix cimport Matrix, as_matrix, load
from common.rows cimport vector_width
from common.simd cimport (
    LANES, v_abs, v_at_least, v_at_most, v_fill, v_load, v_load_some, v_max, v_store, v_sum, v_zero,
    vfloat,
)
from ivf.panels cimport PANEL_COLUMNS, multiply_panels

cdef enum:
    BLOCK_POINTS = 24  # that are multiplied together; a multiple of each height of a tile

cdef float MAX_POINT_NORM = 6e4  # An outlier is clipped to this, which float16 holds.


@cython.final
cdef class Projection:
    """Maps a row to `((row - origin) * gain) @ axes`, at unit length first if `normalizes`.

    `axes` are `width` orthonormal columns, packed as in panels.pxd.
    """

    cdef const float[::1] origin
    cdef const float[:, :, ::1] axes
    cdef const float[::1] zeros
    cdef float gain
    cdef bint normalizes
    cdef readonly Py_ssize_t dim
    cdef readonly Py_ssize_t width
    cdef Py_ssize_t stride  # `width` in whole panels

    def __init__(
        self, const float[::1] origin, float gain, const float[:, :, ::1] axes, Py_ssize_t width,
        bint normalizes,
    ):
        self.origin = origin
        self.gain = gain
        self.axes = axes
        self.normalizes = normalizes
        self.dim = origin.shape[0]
        self.width = width
        self.stride = axes.shape[0] * PANEL_COLUMNS
        self.zeros = np.zeros(self.stride, np.float32)
        if np.shape(axes)[1:] != (self.dim, PANEL_COLUMNS) or not 0 < width <= self.stride:
            raise ValueError(f"axes of shape {np.shape(axes)} do not fit {self.dim} dimensions")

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
        return BLOCK_POINTS * (self.stride + vector_width(self.dim))

    cdef void project(
        self, const Matrix* matrix, const int32_t* block, Py_ssize_t size, float* scratch,
        float* squared_norms,
    ) noexcept nogil:
        """Write the points of up to `BLOCK_POINTS` rows to `scratch`, `stride` values apart."""
        cdef Py_ssize_t i, j, padded_dim = vector_width(self.dim)
        cdef float* rows = scratch + size * self.stride
        cdef vfloat x, squares
        for i in range(size):
            squared_norms[i] = 0 if self.center(matrix, block[i], rows + i * padded_dim) else -1
        multiply_panels(
            rows, size, padded_dim, self.dim, &self.axes[0, 0, 0], &self.zeros[0], self.stride,
            scratch,
        )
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
