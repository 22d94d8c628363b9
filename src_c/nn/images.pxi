# Layers on images. A row is one image, stored as height by width by channels.

import numpy as np

cimport cython
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcpy, memset

from common.simd cimport (
    LANES, LINE_FLOATS, v_at_least, v_fill, v_load, v_mask_ge, v_select, v_store, v_zero, vfloat,
)

cdef enum:
    PATCH_BLOCK = 48  # pixels whose patches are made at once


cdef class Filters(Affine):
    """Square filters that slide over an image with a border of zeros, giving maps of its size.

    `gather` goes from the image to the maps, and `scatter` is its transpose.
    """

    cdef Py_ssize_t height, width, channels, line, inset, frame_size, n_taps
    cdef Operand patches  # a row for each pixel of the batch, over its framed images
    cdef const int64_t* map_rows
    cdef const int64_t* block_rows

    cdef int arrange(
        self, Tensor image, Tensor maps, Parameter weights, tuple shape, Py_ssize_t size
    ) except -1:
        self.height, self.width, self.channels = shape
        require(min(shape) > 0 and size > 0 and size % 2, "the shape and the filters' size")
        require(
            pad_to_cache_lines(self.height * self.width * self.channels) == image.width, "the image"
        )
        require(self.height * self.width * weights.width == maps.width, "the maps")
        self.n_taps = size * size * self.channels
        weights.expect(self.n_taps, weights.width)
        self.line = (self.width + size - 1) * self.channels
        self.inset = size // 2 * (self.line + self.channels)
        self.frame_size = pad_to_cache_lines((self.height + size - 1) * self.line)
        samples, y, x = np.indices((image.n_rows, self.height, self.width), sparse=True)
        self.patches = Operand(
            self.floats(image.n_rows * self.frame_size),
            self.table(samples * self.frame_size + y * self.line + x * self.channels),
            self.table(np.arange(size)[:, None] * self.line + np.arange(size * self.channels)),
        )
        self.map_rows = self.pixel_rows(maps, weights.width)
        self.block_rows = self.multiples(PATCH_BLOCK, odd_line_stride(self.n_taps))
        self.scratch_floats = self.frame_size + PATCH_BLOCK * odd_line_stride(self.n_taps)
        return 0

    cdef const int64_t* pixel_rows(self, Tensor tensor, Py_ssize_t channels) except NULL:
        rows, pixels = np.indices((tensor.n_rows, self.height * self.width), sparse=True)
        return self.table(rows * odd_line_stride(tensor.width) + pixels * channels)

    cdef void gather(
        self, Py_ssize_t row, const float* image, float* all_maps, const float* bias
    ) noexcept nogil:
        cdef Py_ssize_t y, run = self.width * self.channels, n_pixels = self.height * self.width
        cdef float* inside = self.patches.data + row * self.frame_size + self.inset
        for y in range(self.height):
            memcpy(inside + y * self.line, image + y * run, run * sizeof(float))
        multiply(
            from_row(self.patches, row * n_pixels), self.weights.values,
            Operand(all_maps, self.map_rows + row * n_pixels, NULL), n_pixels, self.n_taps,
            self.weights.width, bias, False,
        )

    cdef void scatter(
        self, float* maps, const int64_t* counting, float* image, float* frame
    ) noexcept nogil:
        cdef Py_ssize_t first, n, tap, i, y
        cdef Py_ssize_t run = self.width * self.channels, n_pixels = self.height * self.width
        cdef Operand block = Operand(frame + self.frame_size, self.block_rows, NULL)
        cdef const int64_t* corners
        cdef float* target
        memset(frame, 0, self.frame_size * sizeof(float))
        for first from 0 <= first < n_pixels by PATCH_BLOCK:
            n, corners = min(PATCH_BLOCK, n_pixels - first), self.patches.rows + first
            multiply(
                Operand(maps, self.map_rows + first, counting), self.weights.flipped, block, n,
                self.weights.width, pad_to_cache_lines(self.n_taps), NULL, False,
            )
            if self.channels % LANES:
                for tap in range(self.n_taps):
                    target = frame + self.patches.columns[tap]
                    for i in range(n):
                        target[corners[i]] += block.data[block.rows[i] + tap]
            else:
                for tap from 0 <= tap < self.n_taps by LANES:
                    target = frame + self.patches.columns[tap]
                    for i in range(n):
                        add_scaled(target + corners[i], block.data + block.rows[i] + tap, 1, LANES)
        for y in range(self.height):
            memcpy(image + y * run, frame + self.inset + y * self.line, run * sizeof(float))


@cython.final
cdef class Convolution(Filters):
    """`shape` is the input's. The weights have a row for each of size * size * channels taps."""

    def __init__(
        self, Tensor input, Tensor output, Parameter weights not None, Parameter bias not None,
        tuple shape, Py_ssize_t size,
    ):
        self.connect(input, output)
        self.arrange(input, output, weights, shape, size)
        bias.expect(1, weights.width)
        cdef Operand errors = Operand(output.gradients.data, self.map_rows, NULL)
        self.hold(weights, bias, self.patches, errors, self.height * self.width)

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef Span rows = self.input.span(shard)
        cdef Py_ssize_t row
        for row in range(rows.start, rows.stop):
            self.gather(row, self.input.value(row), self.output.values.data, self.bias.row(0))

    cdef void backward(self, const Shard* shard) noexcept nogil:
        cdef Span rows = self.input.span(shard)
        cdef Py_ssize_t row
        for row in range(rows.start, rows.stop):
            self.scatter(
                self.output.gradient(row), self.output.values.columns, self.input.gradient(row),
                shard.scratch,
            )


@cython.final
cdef class TransposedConvolution(Filters):
    """`shape` and the weights are those of a convolution from the output to the input."""

    def __init__(
        self, Tensor input, Tensor output, Parameter weights not None, Parameter bias not None,
        tuple shape, Py_ssize_t size,
    ):
        self.connect(input, output)
        self.arrange(output, input, weights, shape, size)
        bias.expect(1, pad_to_cache_lines(self.channels))
        cdef Operand maps = Operand(input.values.data, self.map_rows, NULL)
        self.hold(weights, bias, self.patches, maps, self.height * self.width)
        # With few channels, the bias's padding gets other pixels' errors, but is never read.
        self.bias_errors = Operand(
            output.gradients.data, self.pixel_rows(output, self.channels), NULL
        )
        if not input.gradients.data:
            require(not self.n_updates, "the gradients")
            weights.keep_flipped()

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef Span rows = self.input.span(shard)
        cdef Py_ssize_t row, i, c, channels = self.channels, n_pixels = self.height * self.width
        cdef const float* bias = self.bias.row(0)
        cdef float* image
        for row in range(rows.start, rows.stop):
            image = self.output.value(row)
            self.scatter(self.input.value(row), self.input.values.columns, image, shard.scratch)
            if channels % LANES:
                for c in range(channels):
                    for i in range(n_pixels):
                        image[i * channels + c] += bias[c]
            else:
                for i in range(n_pixels):
                    add_scaled(image + i * channels, bias, 1, channels)

    cdef void backward(self, const Shard* shard) noexcept nogil:
        cdef Span rows = self.input.span(shard)
        cdef Py_ssize_t row
        for row in range(rows.start, rows.stop):
            self.gather(row, self.output.gradient(row), self.input.gradients.data, NULL)


cdef class Halving(Layer):
    """Pairs each pixel of a small image with a square of four in a large one, of `shape`.

    At the edge of an odd size, a square names its pixels twice.
    """

    cdef Py_ssize_t n_squares, channels
    cdef const int64_t* squares

    cdef int arrange(self, Tensor large, Tensor small, tuple shape) except -1:
        height, width, self.channels = shape
        require(min(shape) > 0 and self.channels % LINE_FLOATS == 0, "the shape")
        y, x, down, across = np.indices(((height + 1) // 2, (width + 1) // 2, 2, 2), sparse=True)
        y, x = np.minimum(2 * y + down, height - 1), np.minimum(2 * x + across, width - 1)
        pixels = y * width + x
        self.squares, self.n_squares = self.table(pixels * self.channels), pixels.size // 4
        require(height * width * self.channels == large.width, "the large image")
        return require(self.n_squares * self.channels == small.width, "the small image")


@cython.final
cdef class MaxPool(Halving):
    """The largest of each square. Of equals, the first gets the gradient."""

    def __init__(self, Tensor input, Tensor output, tuple shape):
        self.connect(input, output)
        self.arrange(input, output, shape)

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef Span rows = self.input.span(shard)
        cdef Py_ssize_t row, i, c, k, channels = self.channels
        cdef const int64_t* squares = self.squares
        cdef float* large
        cdef float* small
        cdef vfloat best
        for row in range(rows.start, rows.stop):
            large, small = self.input.value(row), self.output.value(row)
            for i in range(self.n_squares):
                for c from 0 <= c < channels by LANES:
                    best = v_load(large + squares[4 * i] + c)
                    for k in range(1, 4):
                        best = v_at_least(best, v_load(large + squares[4 * i + k] + c))
                    v_store(small + i * channels + c, best)

    cdef void backward(self, const Shard* shard) noexcept nogil:
        cdef Span rows = self.input.span(shard)
        cdef Py_ssize_t row, i, c, k, channels = self.channels
        cdef const int64_t* squares = self.squares
        cdef float* large
        cdef float* target
        cdef vfloat best, gradient
        cdef vfloat[4] shares
        cdef uint32_t wins
        for row in range(rows.start, rows.stop):
            large, target = self.input.value(row), self.input.gradient(row)
            for i in range(self.n_squares):
                for c from 0 <= c < channels by LANES:
                    best = v_load(self.output.value(row) + i * channels + c)
                    gradient = v_load(self.output.gradient(row) + i * channels + c)
                    for k in range(4):
                        wins = v_mask_ge(v_load(large + squares[4 * i + k] + c), best)
                        shares[k] = v_select(wins, gradient, v_zero())
                        gradient = v_select(wins, v_zero(), gradient)
                    for k in range(3, -1, -1):  # so that a pixel named twice keeps its first share
                        v_store(target + squares[4 * i + k] + c, shares[k])


@cython.final
cdef class Unpool(Halving):
    """Fills each square with its pixel. It needs nothing from the pooling, so a code is enough."""

    def __init__(self, Tensor input, Tensor output, tuple shape):
        self.connect(input, output)
        self.arrange(output, input, shape)

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef Span rows = self.input.span(shard)
        cdef Py_ssize_t row, i, c, k, channels = self.channels
        cdef const int64_t* squares = self.squares
        cdef float* large
        cdef float* small
        for row in range(rows.start, rows.stop):
            small, large = self.input.value(row), self.output.value(row)
            for i in range(self.n_squares):
                for c from 0 <= c < channels by LANES:
                    for k in range(4):
                        v_store(large + squares[4 * i + k] + c, v_load(small + i * channels + c))

    cdef void backward(self, const Shard* shard) noexcept nogil:
        cdef Span rows = self.input.span(shard)
        cdef Py_ssize_t row, i, c, repeats, channels = self.channels
        cdef const int64_t* square
        cdef float* large
        cdef float* small
        cdef vfloat total, share
        for row in range(rows.start, rows.stop):
            small, large = self.input.gradient(row), self.output.gradient(row)
            for i in range(self.n_squares):
                square = self.squares + 4 * i
                repeats = (1 + (square[0] == square[1])) * (1 + (square[0] == square[2]))
                share = v_fill(<float>1 / repeats)
                for c from 0 <= c < channels by LANES:
                    total = v_load(large + square[0] + c) + v_load(large + square[1] + c)
                    total = total + v_load(large + square[2] + c) + v_load(large + square[3] + c)
                    v_store(small + i * channels + c, total * share)
