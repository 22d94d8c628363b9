# Layers on plain rows: the dense layer, ReLU, dropout and noise, and the squared error.

cimport cython
from libc.stdint cimport uint32_t, uint64_t

from common.rng cimport mix_bits, random_below, random_bits
from common.simd cimport (
    LANES, LINE_FLOATS, v_at_least, v_load, v_load_some, v_mask_ge, v_select, v_store, v_sum,
    v_zero, vfloat,
)


@cython.final
cdef class Dense(AffineLayer):
    """A fully connected layer: `output = input @ weights + bias`."""

    def __init__(
        self, Tensor input, Tensor output, Parameter weights not None, Parameter bias not None
    ):
        self.connect(input, output)
        weights.require_shape(input.width, output.width)
        bias.require_shape(1, output.width)
        self.set_parameters(weights, bias, input.values, output.gradients)

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef RowRange rows = self.input.shard_rows(shard)
        matmul(
            rows_from(self.input.values, rows.start),
            self.weights.values,
            rows_from(self.output.values, rows.start),
            n_rows=rows.stop - rows.start, depth=self.input.width, width=self.output.width,
            bias=self.bias.row(0), accumulate=False,
        )

    cdef void backward(self, const Shard* shard) noexcept nogil:
        """Set the input's gradient to the output's gradient times the transposed weights."""
        cdef RowRange rows = self.input.shard_rows(shard)
        matmul(
            rows_from(self.output.gradients, rows.start),
            self.weights.transposed,
            rows_from(self.input.gradients, rows.start),
            n_rows=rows.stop - rows.start, depth=self.output.width, width=self.input.width,
            bias=NULL, accumulate=False,
        )


@cython.final
cdef class ReLU(Layer):
    """Replaces each activation x by max(x, 0), in place."""

    def __init__(self, Tensor tensor):
        self.connect(tensor, tensor)

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef RowRange rows = self.input.shard_rows(shard)
        cdef Py_ssize_t row, j
        cdef float* x
        for row in range(rows.start, rows.stop):
            x = self.input.value_row(row)
            for j from 0 <= j < self.input.width by LANES:
                v_store(x + j, v_at_least(v_load(x + j), v_zero()))

    cdef void backward(self, const Shard* shard) noexcept nogil:
        """Zero the gradient wherever the activation is not positive."""
        cdef RowRange rows = self.input.shard_rows(shard)
        cdef Py_ssize_t row, j
        cdef float* x
        cdef float* gradient
        cdef uint32_t is_inactive  # a bit for each lane
        for row in range(rows.start, rows.stop):
            x = self.input.value_row(row)
            gradient = self.input.gradient_row(row)
            for j from 0 <= j < self.input.width by LANES:
                is_inactive = v_mask_ge(v_zero(), v_load(x + j))
                v_store(gradient + j, v_select(is_inactive, v_zero(), v_load(gradient + j)))


@cython.final
cdef class DropoutAndNoise(Layer):
    """Replaces the first `size` activations x of each row by `x * mask + noise`, in place.

    Each cache line of a row reads its masks and its noise from random positions in two pools of
    numbers that were drawn beforehand, which costs a sixteenth of drawing each. `salt` makes the
    positions differ from those of other such layers in the same batch.
    """

    cdef const float[::1] mask_pool, noise_pool
    cdef Py_ssize_t size
    cdef uint64_t salt

    def __init__(
        self, Tensor tensor, Py_ssize_t size, const float[::1] mask_pool,
        const float[::1] noise_pool, uint64_t salt,
    ):
        self.connect(tensor, tensor)
        require(pad_to_cache_lines(size) == tensor.width, "the size")
        require(LINE_FLOATS < mask_pool.shape[0] == noise_pool.shape[0] < 1 << 30, "the pools")
        self.size = size
        self.mask_pool = mask_pool
        self.noise_pool = noise_pool
        self.salt = salt

    cdef void apply_mask(
        self, const Shard* shard, MatrixView target, bint add_noise
    ) noexcept nogil:
        """Multiply a shard's rows of `target` by the dropout mask and, if asked, add the noise.

        A row's mask depends only on the batch's seed and the row, so the backward pass repeats the
        forward pass's mask without storing it.
        """
        cdef RowRange rows = self.input.shard_rows(shard)
        cdef Py_ssize_t row, line, j
        cdef uint32_t n_positions = self.mask_pool.shape[0] - LINE_FLOATS
        cdef uint64_t bits, rng_state
        cdef const float* mask
        cdef const float* noise
        cdef float* x
        cdef vfloat result
        if not shard.batch.is_noisy:
            return
        for row in range(rows.start, rows.stop):
            rng_state = mix_bits((shard.batch.seed ^ self.salt) + row)
            for line from 0 <= line < self.size by LINE_FLOATS:
                bits = random_bits(&rng_state)
                mask = &self.mask_pool[random_below(bits, n_positions)]
                noise = &self.noise_pool[random_below(bits << 32, n_positions)]
                x = row_of(target, row) + line
                for j from 0 <= j < min(LINE_FLOATS, self.size - line) by LANES:
                    result = v_load(x + j) * v_load(mask + j)
                    if add_noise:
                        result = result + v_load_some(noise + j, self.size - line - j)
                    v_store(x + j, result)

    cdef void forward(self, const Shard* shard) noexcept nogil:
        self.apply_mask(shard, self.input.values, add_noise=True)

    cdef void backward(self, const Shard* shard) noexcept nogil:
        self.apply_mask(shard, self.input.gradients, add_noise=False)


@cython.final
cdef class SquaredError(Layer):
    """A loss: the squared distance of each step's prediction from its target.

    The target is the layer's `input`, and the prediction its `output`. The forward pass also sets
    the prediction's gradient, 2 * (prediction - target).
    """

    def __init__(self, Tensor prediction, Tensor target):
        self.connect(target, prediction)
        require(prediction.width == target.width and not prediction.per_sample, "the target")

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef RowRange rows = self.output.shard_rows(shard)
        cdef Py_ssize_t row, j
        cdef const float* prediction
        cdef const float* target
        cdef vfloat error, total
        cdef bint requires_grad = self.output.requires_grad()
        for row in range(rows.start, rows.stop):
            prediction = self.output.value_row(row)
            target = self.input.value_row(row)
            total = v_zero()
            for j from 0 <= j < self.output.width by LANES:
                error = v_load(prediction + j) - v_load(target + j)
                total = total + error * error
                if requires_grad:
                    v_store(self.output.gradient_row(row) + j, error + error)
            shard.batch.losses[row] = v_sum(total)
