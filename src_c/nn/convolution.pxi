# Convolutions. A tensor's row is one image, stored as height by width by channels.

import numpy as np

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from common.simd cimport LANES

cdef enum:
    COL2IM_PIXELS = 48  # pixels whose patches `convolve_transposed` computes at once


cdef class ConvolutionLayer(AffineLayer):
    """Square filters with a stride of 1 and zero padding, so feature maps have the image's size.

    A convolution is the product of the im2col matrix, which has each pixel's patch as a row, with
    the weights, which have a row for each value of a patch and a column for each filter. The
    im2col matrix is never copied: it is a table of offsets into the padded images.
    """

    cdef Py_ssize_t height, width, channels  # of the image
    cdef Py_ssize_t patch_size  # filter_size * filter_size * channels
    cdef Py_ssize_t padded_size  # floats in one padded image
    cdef Py_ssize_t padded_stride  # floats in one line of pixels of a padded image
    cdef Py_ssize_t first_pixel_offset  # of the image's top left pixel, within the padded image
    cdef MatrixView im2col  # a row for each pixel of the batch; its data is the padded images
    cdef const int64_t* map_pixel_offsets  # of each pixel of the batch, in the feature maps
    cdef const int64_t* patch_row_offsets  # of the block of patches in `convolve_transposed`

    cdef int set_geometry(
        self, Tensor image, Tensor maps, Parameter weights, tuple shape, Py_ssize_t filter_size
    ) except -1:
        """Check the sizes, allocate the padded images, and build the tables of offsets.

        `shape` is the (height, width, channels) of a row of `image`.
        """
        self.height, self.width, self.channels = shape
        require(min(shape) > 0, "the shape")
        require(filter_size > 0 and filter_size % 2, "the filters' size")
        image_size = self.height * self.width * self.channels
        require(pad_to_cache_lines(image_size) == image.width, "the image")
        require(self.height * self.width * weights.width == maps.width, "the maps")
        self.patch_size = filter_size * filter_size * self.channels
        weights.require_shape(self.patch_size, weights.width)
        self.padded_stride = (self.width + filter_size - 1) * self.channels
        self.padded_size = pad_to_cache_lines((self.height + filter_size - 1) * self.padded_stride)
        self.first_pixel_offset = filter_size // 2 * (self.padded_stride + self.channels)

        samples, y, x = np.indices((image.max_rows, self.height, self.width), sparse=True)
        patch_corners = samples * self.padded_size + y * self.padded_stride + x * self.channels
        patch_lines = np.arange(filter_size)[:, None] * self.padded_stride
        self.im2col = MatrixView(
            self.new_floats(image.max_rows * self.padded_size),
            self.keep_integers(patch_corners),
            self.keep_integers(patch_lines + np.arange(filter_size * self.channels)),
        )
        self.map_pixel_offsets = self.pixel_offsets(maps, weights.width)
        patch_stride = odd_line_stride(self.patch_size)
        self.patch_row_offsets = self.strided_offsets(COL2IM_PIXELS, patch_stride)
        self.scratch_floats = self.padded_size + COL2IM_PIXELS * patch_stride
        return 0

    cdef const int64_t* pixel_offsets(self, Tensor tensor, Py_ssize_t channels) except NULL:
        """Return the row offsets that view a tensor of images as a matrix of pixels by channels."""
        rows, pixels = np.indices((tensor.max_rows, self.height * self.width), sparse=True)
        return self.keep_integers(rows * odd_line_stride(tensor.width) + pixels * channels)

    cdef void convolve(
        self, Py_ssize_t row, const float* image, float* batch_maps, const float* bias
    ) noexcept nogil:
        """Convolve the batch's image number `row`, into its own part of `batch_maps`.

        The padded copy of the image stays in `im2col`, where the weights' update reads it.
        """
        cdef Py_ssize_t y, line = self.width * self.channels, n_pixels = self.height * self.width
        cdef float* interior = self.im2col.data + row * self.padded_size + self.first_pixel_offset
        for y in range(self.height):
            memcpy(interior + y * self.padded_stride, image + y * line, line * sizeof(float))
        matmul(
            rows_from(self.im2col, row * n_pixels),
            self.weights.values,
            MatrixView(batch_maps, self.map_pixel_offsets + row * n_pixels, NULL),
            n_rows=n_pixels, depth=self.patch_size, width=self.weights.width,
            bias=bias, accumulate=False,
        )

    cdef void convolve_transposed(
        self, float* maps, const int64_t* channel_offsets, float* image, float* scratch
    ) noexcept nogil:
        """Apply the transpose of `convolve` to one sample's feature maps, overwriting `image`.

        `maps @ weights.T` gives a patch for each pixel, and the overlapping patches are summed
        into a padded image (col2im). `channel_offsets` is 0, 1, 2, ...
        """
        cdef Py_ssize_t first, n, k, i, y
        cdef Py_ssize_t line = self.width * self.channels, n_pixels = self.height * self.width
        cdef float* padded = scratch
        cdef float* interior = padded + self.first_pixel_offset
        cdef MatrixView patches = MatrixView(
            scratch + self.padded_size, self.patch_row_offsets, NULL
        )
        cdef const int64_t* corners
        cdef float* target
        memset(padded, 0, self.padded_size * sizeof(float))
        for first from 0 <= first < n_pixels by COL2IM_PIXELS:
            n = min(COL2IM_PIXELS, n_pixels - first)
            corners = self.im2col.row_offsets + first
            matmul(
                MatrixView(maps, self.map_pixel_offsets + first, channel_offsets),
                self.weights.transposed,
                patches,
                n_rows=n, depth=self.weights.width, width=pad_to_cache_lines(self.patch_size),
                bias=NULL, accumulate=False,
            )
            if self.channels % LANES:
                for k in range(self.patch_size):
                    target = padded + self.im2col.column_offsets[k]
                    for i in range(n):
                        target[corners[i]] += row_of(patches, i)[k]
            else:
                for k from 0 <= k < self.patch_size by LANES:
                    target = padded + self.im2col.column_offsets[k]
                    for i in range(n):
                        add_scaled(target + corners[i], row_of(patches, i) + k, 1, LANES)
        for y in range(self.height):
            memcpy(image + y * line, interior + y * self.padded_stride, line * sizeof(float))


@cython.final
cdef class Convolution(ConvolutionLayer):
    """A 2-D convolution with a bias. `shape` is the input's (height, width, channels)."""

    def __init__(
        self, Tensor input, Tensor output, Parameter weights not None, Parameter bias not None,
        tuple shape, Py_ssize_t filter_size,
    ):
        self.connect(input, output)
        self.set_geometry(input, output, weights, shape, filter_size)
        bias.require_shape(1, weights.width)
        cdef MatrixView gradients = MatrixView(output.gradients.data, self.map_pixel_offsets, NULL)
        self.set_parameters(weights, bias, self.im2col, gradients, self.height * self.width)

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef RowRange rows = self.input.shard_rows(shard)
        cdef Py_ssize_t row
        for row in range(rows.start, rows.stop):
            self.convolve(row, self.input.value_row(row), self.output.values.data, self.bias.row(0))

    cdef void backward(self, const Shard* shard) noexcept nogil:
        """Set the image's gradient to the transposed convolution of the maps' gradient."""
        cdef RowRange rows = self.input.shard_rows(shard)
        cdef Py_ssize_t row
        for row in range(rows.start, rows.stop):
            self.convolve_transposed(
                maps=self.output.gradient_row(row),
                channel_offsets=self.output.values.column_offsets,
                image=self.input.gradient_row(row),
                scratch=shard.scratch,
            )


@cython.final
cdef class TransposedConvolution(ConvolutionLayer):
    """A transposed 2-D convolution with a bias, from feature maps to an image.

    `shape` and the weights are those of a convolution from the output to the input, and the
    forward and backward passes are that convolution's, exchanged.
    """

    def __init__(
        self, Tensor input, Tensor output, Parameter weights not None, Parameter bias not None,
        tuple shape, Py_ssize_t filter_size,
    ):
        self.connect(input, output)
        self.set_geometry(output, input, weights, shape, filter_size)
        bias.require_shape(1, pad_to_cache_lines(self.channels))
        # The weights' gradient is `im2col(the output's gradient).T @ maps`.
        cdef MatrixView maps = MatrixView(input.values.data, self.map_pixel_offsets, NULL)
        self.set_parameters(weights, bias, self.im2col, maps, self.height * self.width)
        # With few channels, the bias's padding gets the next pixels' gradients, but is never read.
        self.bias_gradients = MatrixView(
            output.gradients.data, self.pixel_offsets(output, self.channels), NULL
        )
        if not input.requires_grad():
            require(not self.n_update_tasks, "the gradients")
            weights.keep_transposed()  # Here the forward pass needs the transposed weights.

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef RowRange rows = self.input.shard_rows(shard)
        cdef Py_ssize_t row, i, c, channels = self.channels, n_pixels = self.height * self.width
        cdef const float* bias = self.bias.row(0)
        cdef float* image
        for row in range(rows.start, rows.stop):
            image = self.output.value_row(row)
            self.convolve_transposed(
                self.input.value_row(row), self.input.values.column_offsets, image, shard.scratch
            )
            if channels % LANES:
                for c in range(channels):
                    for i in range(n_pixels):
                        image[i * channels + c] += bias[c]
            else:
                for i in range(n_pixels):
                    add_scaled(image + i * channels, bias, 1, channels)

    cdef void backward(self, const Shard* shard) noexcept nogil:
        """Set the maps' gradient to the convolution of the image's gradient."""
        cdef RowRange rows = self.input.shard_rows(shard)
        cdef Py_ssize_t row
        for row in range(rows.start, rows.stop):
            self.convolve(row, self.output.gradient_row(row), self.input.gradients.data, bias=NULL)
