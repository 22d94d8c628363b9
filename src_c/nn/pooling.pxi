# 2 x 2 max pooling, and unpooling. A tensor's row is one image, stored as height by width by
# channels.

import numpy as np

cimport cython
from libc.stdint cimport int64_t, uint32_t

from common.simd cimport (
    LANES, LINE_FLOATS, v_at_least, v_fill, v_load, v_mask_ge, v_select, v_store, v_zero, vfloat,
)


cdef class PoolingLayer(Layer):
    """Pairs each pixel of a small image with a 2 x 2 window of an image that is twice as large.

    If a side of the large image is odd, the windows at that edge list their pixels twice.
    """

    cdef Py_ssize_t n_windows, channels
    cdef const int64_t* windows  # four offsets into the large image for each window, row by row

    cdef int set_geometry(self, Tensor large, Tensor small, tuple shape) except -1:
        """Check the sizes, and list the windows. `shape` is the large image's."""
        height, width, self.channels = shape
        require(min(shape) > 0 and self.channels % LINE_FLOATS == 0, "the shape")
        y, x, down, across = np.indices(((height + 1) // 2, (width + 1) // 2, 2, 2), sparse=True)
        large_y = np.minimum(2 * y + down, height - 1)
        large_x = np.minimum(2 * x + across, width - 1)
        pixels = large_y * width + large_x
        self.windows = self.keep_integers(pixels * self.channels)
        self.n_windows = pixels.size // 4
        require(height * width * self.channels == large.width, "the large image")
        return require(self.n_windows * self.channels == small.width, "the small image")


@cython.final
cdef class MaxPool(PoolingLayer):
    """Keeps the largest value of each window, in each channel. `shape` is the input's."""

    def __init__(self, Tensor input, Tensor output, tuple shape):
        self.connect(input, output)
        self.set_geometry(input, output, shape)

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef RowRange rows = self.input.shard_rows(shard)
        cdef Py_ssize_t row, i, c, k, channels = self.channels
        cdef const int64_t* windows = self.windows
        cdef float* large
        cdef float* small
        cdef vfloat maximum
        for row in range(rows.start, rows.stop):
            large = self.input.value_row(row)
            small = self.output.value_row(row)
            for i in range(self.n_windows):
                for c from 0 <= c < channels by LANES:
                    maximum = v_load(large + windows[4 * i] + c)
                    for k in range(1, 4):
                        maximum = v_at_least(maximum, v_load(large + windows[4 * i + k] + c))
                    v_store(small + i * channels + c, maximum)

    cdef void backward(self, const Shard* shard) noexcept nogil:
        """Give each window's gradient to its first pixel with the maximum, and zero to the rest."""
        cdef RowRange rows = self.input.shard_rows(shard)
        cdef Py_ssize_t row, i, c, k, channels = self.channels
        cdef const int64_t* windows = self.windows
        cdef float* large
        cdef float* large_gradient
        cdef vfloat maximum, gradient
        cdef vfloat[4] pixel_gradients
        cdef uint32_t is_maximum  # a bit for each lane
        for row in range(rows.start, rows.stop):
            large = self.input.value_row(row)
            large_gradient = self.input.gradient_row(row)
            for i in range(self.n_windows):
                for c from 0 <= c < channels by LANES:
                    maximum = v_load(self.output.value_row(row) + i * channels + c)
                    gradient = v_load(self.output.gradient_row(row) + i * channels + c)
                    for k in range(4):
                        is_maximum = v_mask_ge(v_load(large + windows[4 * i + k] + c), maximum)
                        pixel_gradients[k] = v_select(is_maximum, gradient, v_zero())
                        gradient = v_select(is_maximum, v_zero(), gradient)
                    # Storing in reverse lets a pixel that is listed twice keep its first gradient.
                    for k in range(3, -1, -1):
                        v_store(large_gradient + windows[4 * i + k] + c, pixel_gradients[k])


@cython.final
cdef class Unpool(PoolingLayer):
    """Copies each pixel to its whole window (nearest-neighbour upsampling) in an image of `shape`.

    It does not need the positions of the encoder's maxima, so a code is enough to decode from.
    """

    def __init__(self, Tensor input, Tensor output, tuple shape):
        self.connect(input, output)
        self.set_geometry(output, input, shape)

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef RowRange rows = self.input.shard_rows(shard)
        cdef Py_ssize_t row, i, c, k, channels = self.channels
        cdef const int64_t* windows = self.windows
        cdef float* large
        cdef float* small
        for row in range(rows.start, rows.stop):
            small = self.input.value_row(row)
            large = self.output.value_row(row)
            for i in range(self.n_windows):
                for c from 0 <= c < channels by LANES:
                    for k in range(4):
                        v_store(large + windows[4 * i + k] + c, v_load(small + i * channels + c))

    cdef void backward(self, const Shard* shard) noexcept nogil:
        """Sum the gradients of each window's pixels, counting once those that are listed twice."""
        cdef RowRange rows = self.input.shard_rows(shard)
        cdef Py_ssize_t row, i, c, times_listed, channels = self.channels
        cdef const int64_t* window
        cdef float* large
        cdef float* small
        cdef vfloat total, factor
        for row in range(rows.start, rows.stop):
            small = self.input.gradient_row(row)
            large = self.output.gradient_row(row)
            for i in range(self.n_windows):
                window = self.windows + 4 * i
                times_listed = (1 + (window[0] == window[1])) * (1 + (window[0] == window[2]))
                factor = v_fill(<float>1 / times_listed)
                for c from 0 <= c < channels by LANES:
                    total = v_load(large + window[0] + c) + v_load(large + window[1] + c)
                    total = total + v_load(large + window[2] + c) + v_load(large + window[3] + c)
                    v_store(small + i * channels + c, total * factor)
