# A trainable matrix, and its update by Adam with decoupled weight decay (AdamW).

import numpy as np

cimport cython

from common.rows cimport prefetch_row
from common.simd cimport LANES, LINE_FLOATS, v_fill, v_load, v_sqrt, v_store, vfloat

cdef enum:
    # Weights are updated a tile at a time, so that a tile's gradient never leaves the cache.
    TILE_ROWS = 48
    TILE_COLUMNS = 256

# Adam's constants, from Kingma and Ba (2015).
cdef float BETA_1 = 0.9
cdef float BETA_2 = 0.999
cdef float EPSILON = 1e-8


@cython.final
cdef class Parameter(BufferOwner):
    """A matrix of weights: the first `width` columns of `values`.

    Given `moments`, which stacks Adam's first and second moments in the shape of `values`, the
    parameter is trainable, and both arrays are changed in place. Otherwise `n_tiles` is 0.
    """

    cdef MatrixView values
    cdef MatrixView transposed  # a copy for the backward pass, made by `keep_transposed`
    cdef float* first_moments
    cdef float* second_moments
    cdef const int64_t* tile_row_offsets
    cdef Py_ssize_t n_rows, width, n_tiles

    def __init__(self, const float[:, ::1] values, Py_ssize_t width, float[:, :, ::1] moments):
        cdef Py_ssize_t n_rows = values.shape[0], stride = values.shape[1]
        require(n_rows > 0 and 0 < width <= stride and width % LINE_FLOATS == 0, "the weights")
        self.buffers += [values, moments]
        self.n_rows = n_rows
        self.width = width
        self.values = MatrixView(<float*>&values[0, 0], self.strided_offsets(n_rows, stride), NULL)
        if moments is not None:
            require(np.shape(moments) == (2, n_rows, stride), "the moments")
            self.first_moments = &moments[0, 0, 0]
            self.second_moments = &moments[1, 0, 0]
            self.tile_row_offsets = self.strided_offsets(TILE_ROWS, TILE_COLUMNS)
            self.n_tiles = ((n_rows - 1) // TILE_ROWS + 1) * ((width - 1) // TILE_COLUMNS + 1)

    cdef int require_shape(self, Py_ssize_t n_rows, Py_ssize_t width) except -1:
        return require(n_rows == self.n_rows and width == self.width, "the weights' shape")

    cdef int keep_transposed(self) except -1:
        """Make a transposed copy of the weights, which `update_tile` then keeps up to date."""
        self.transposed = self.new_matrix(self.width, self.n_rows)
        copy_transposed(self.values, self.transposed, self.n_rows, self.width)
        return 0

    cdef inline float* row(self, Py_ssize_t row) noexcept nogil:
        return row_of(self.values, row)

    cdef inline void prefetch(self, Py_ssize_t row) noexcept nogil:
        """Prefetch one row of weights and its moments, ahead of its `adam_step`."""
        prefetch_row(self.row(row), self.width)
        prefetch_row(self.first_moments + self.values.row_offsets[row], self.width)
        prefetch_row(self.second_moments + self.values.row_offsets[row], self.width)

    cdef void adam_step(
        self, Py_ssize_t row, Py_ssize_t column, Py_ssize_t width, const float* gradient_sums,
        const Batch* batch,
    ) noexcept nogil:
        """Update `width` weights of a row, from `column` on, and their two moments.

        `gradient_sums` is summed over the batch's steps, and is turned into a mean here.
        """
        cdef Py_ssize_t j, offset = self.values.row_offsets[row] + column
        cdef float* weights = self.values.data + offset
        cdef float* first_moments = self.first_moments + offset
        cdef float* second_moments = self.second_moments + offset
        cdef vfloat gradient, mean, square, step
        cdef vfloat per_step = v_fill(<float>1 / batch.n_steps)
        cdef vfloat step_size = v_fill(batch.step_size), epsilon = v_fill(batch.epsilon)
        cdef vfloat decay_factor = v_fill(batch.decay_factor)
        cdef vfloat beta_1 = v_fill(BETA_1), beta_2 = v_fill(BETA_2)
        for j from 0 <= j < width by LANES:
            gradient = v_load(gradient_sums + j) * per_step
            mean = flush_tiny(gradient + beta_1 * (v_load(first_moments + j) - gradient))
            square = gradient * gradient + v_fill(1e-30)  # The floor keeps denormals away.
            square = square + beta_2 * (v_load(second_moments + j) - square)
            step = step_size * mean / (v_sqrt(square) + epsilon)
            v_store(first_moments + j, mean)
            v_store(second_moments + j, square)
            v_store(weights + j, v_load(weights + j) * decay_factor - step)

    cdef void update_tile(
        self, Py_ssize_t tile, MatrixView inputs, MatrixView output_gradients, Py_ssize_t depth,
        const Batch* batch, float* scratch,
    ) noexcept nogil:
        """Compute one tile of the gradient `inputs.T @ output_gradients`, and take Adam's step.

        Both matrices have `depth` rows. Tiles are numbered down each column of tiles in turn.
        """
        cdef Py_ssize_t i, n_tiles_down = (self.n_rows - 1) // TILE_ROWS + 1
        cdef Py_ssize_t top = tile % n_tiles_down * TILE_ROWS
        cdef Py_ssize_t left = tile // n_tiles_down * TILE_COLUMNS
        cdef Py_ssize_t n_rows = min(TILE_ROWS, self.n_rows - top)
        cdef Py_ssize_t width = min(TILE_COLUMNS, self.width - left)
        cdef MatrixView gradient = MatrixView(scratch, self.tile_row_offsets, NULL)
        output_gradients.data += left
        matmul(
            rows_from(transposed_view(inputs), top), output_gradients, gradient,
            n_rows=n_rows, depth=depth, width=width, bias=NULL, accumulate=False,
        )
        for i in range(n_rows):
            self.adam_step(top + i, left, width, row_of(gradient, i), batch)
        if self.transposed.data:
            copy_transposed(
                MatrixView(self.values.data + left, self.values.row_offsets + top, NULL),
                MatrixView(self.transposed.data + top, self.transposed.row_offsets + left, NULL),
                n_rows, width,
            )
