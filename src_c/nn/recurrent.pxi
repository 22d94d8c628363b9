# Layers on sequences. A sample's steps are consecutive rows of a tensor.

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from common.rows cimport prefetch_row
from common.simd cimport LANES, v_at_least, v_at_most, v_exp, v_fill, v_load, v_store, vfloat

cdef enum:
    GRADIENT_CLIP = 1000  # bounds a state's gradient, which can explode on its way back in time


cdef inline vfloat sigmoid(vfloat x) noexcept nogil:
    """Return 1 / (1 + exp(-x)), with x clipped to [-20, 20] so that nothing overflows."""
    return v_fill(1) / (v_fill(1) + v_exp(v_at_least(v_at_most(-x, v_fill(20)), v_fill(-20))))


cdef inline vfloat tanh(vfloat x) noexcept nogil:
    return v_fill(2) * sigmoid(x + x) - v_fill(1)


@cython.final
cdef class RepeatOverSteps(Layer):
    """Copies each sample's row to all the sample's steps or, with `accumulate`, adds it to them."""

    cdef bint accumulate

    def __init__(self, Tensor input, Tensor output, bint accumulate):
        self.connect(input, output, same_rows=False)
        require(input.per_sample and not output.per_sample, "the rows")
        require(input.width == output.width, "the rows")
        self.accumulate = accumulate

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef Py_ssize_t sample, step, width = self.input.width
        cdef const float* source
        for sample in range(shard.first, shard.last):
            source = self.input.value_row(sample)
            for step in range(shard.batch.starts[sample], shard.batch.starts[sample + 1]):
                if self.accumulate:
                    add_scaled(self.output.value_row(step), source, 1, width)
                else:
                    memcpy(self.output.value_row(step), source, width * sizeof(float))

    cdef void backward(self, const Shard* shard) noexcept nogil:
        """Set each sample's gradient to the sum of its steps' gradients."""
        cdef Py_ssize_t sample, step, width = self.input.width
        cdef float* gradient
        for sample in range(shard.first, shard.last):
            gradient = self.input.gradient_row(sample)
            memset(gradient, 0, width * sizeof(float))
            for step in range(shard.batch.starts[sample], shard.batch.starts[sample + 1]):
                add_scaled(gradient, self.output.gradient_row(step), 1, width)


@cython.final
cdef class Recurrent(AffineLayer):
    """A recurrent layer: a tanh (Elman) cell, or a GRU if the input is three states wide.

    The input x has already been through the cell's input weights. The hidden state h starts as
    `initial_state`, or zero. With u = h @ weights + bias, each step computes
        tanh: h = tanh(x + u)
        GRU:  r = sigmoid(x0 + u0), z = sigmoid(x1 + u1), n = tanh(x2 + r u2), h = n + z (h - n)
    The output is every state, or only the last if it has a row for each sample. The forward pass
    overwrites x with the activations that the backward pass needs.
    """

    cdef Tensor initial_state
    cdef Tensor previous_states  # h before each step
    cdef Tensor projections  # u of each step
    cdef bint is_gru
    # The row offsets, in those two tensors, that `select_time` lists. Each shard uses its own part.
    cdef int64_t* state_offsets
    cdef int64_t* projection_offsets

    def __init__(
        self, Tensor input, Tensor output, Parameter weights not None, Parameter bias not None,
        Tensor initial_state,
    ):
        self.connect(input, output, same_rows=False)
        cdef bint requires_grad = input.requires_grad()
        self.is_gru = input.width == 3 * output.width
        self.initial_state = initial_state
        require(not input.per_sample and (self.is_gru or input.width == output.width), "the input")
        require(requires_grad or not weights.n_tiles + bias.n_tiles, "the gradients")
        if initial_state is not None:
            require(initial_state.sizes is input.sizes, "the initial state's rows")
            require(initial_state.per_sample, "the initial state's rows")
            require(initial_state.width == output.width, "the initial state")
        weights.require_shape(output.width, input.width)
        bias.require_shape(1, input.width)
        self.previous_states = Tensor(input.sizes, output.width, False, requires_grad)
        self.projections = Tensor(input.sizes, input.width, False, requires_grad)
        self.state_offsets = self.new_integers(input.sizes.max_samples)
        self.projection_offsets = self.new_integers(input.sizes.max_samples)
        self.set_parameters(weights, bias, self.previous_states.values, self.projections.gradients)

    cdef Py_ssize_t select_time(self, const Shard* shard, Py_ssize_t time) noexcept nogil:
        """Select step number `time` of each of a shard's sequences, and return how many have one.

        `selected_states` and `selected_projections` then view those steps as matrices.
        """
        cdef Py_ssize_t sample, step, n = 0
        for sample in range(shard.first, shard.last):
            if (step := shard.batch.starts[sample] + time) < shard.batch.starts[sample + 1]:
                self.state_offsets[shard.first + n] = self.previous_states.values.row_offsets[step]
                self.projection_offsets[shard.first + n] = self.projections.values.row_offsets[step]
                n += 1
        return n

    cdef inline MatrixView selected_states(self, const Shard* shard, MatrixView x) noexcept nogil:
        """View the rows that `select_time` chose, in `previous_states`' values or gradients."""
        return MatrixView(x.data, self.state_offsets + shard.first, x.column_offsets)

    cdef inline MatrixView selected_projections(
        self, const Shard* shard, MatrixView x
    ) noexcept nogil:
        """View the rows that `select_time` chose, in `projections`' values or gradients."""
        return MatrixView(x.data, self.projection_offsets + shard.first, x.column_offsets)

    cdef void forward(self, const Shard* shard) noexcept nogil:
        """Run a shard's sequences side by side, with one matrix product for each point in time."""
        cdef const int64_t* starts = shard.batch.starts
        cdef Py_ssize_t sample, step, n_active, time = 0, width = self.output.width
        cdef Py_ssize_t state_bytes = width * sizeof(float)
        cdef float* state
        for sample in range(shard.first, shard.last):
            state = self.previous_states.value_row(starts[sample])
            if self.initial_state is None:
                memset(state, 0, state_bytes)
            else:
                memcpy(state, self.initial_state.value_row(sample), state_bytes)
        while (n_active := self.select_time(shard, time)):
            matmul(
                self.selected_states(shard, self.previous_states.values),
                self.weights.values,
                self.selected_projections(shard, self.projections.values),
                n_rows=n_active, depth=width, width=self.input.width,
                bias=self.bias.row(0), accumulate=False,
            )
            for sample in range(shard.first, shard.last):
                if (step := starts[sample] + time) < starts[sample + 1]:
                    state = self.output.value_row(sample if self.output.per_sample else step)
                    self.cell_forward(step, state)
                    if step + 1 < starts[sample + 1]:
                        memcpy(self.previous_states.value_row(step + 1), state, state_bytes)
                        prefetch_row(self.input.value_row(step + 1), self.input.width)
            time += 1

    cdef inline void cell_forward(self, Py_ssize_t step, float* new_state) noexcept nogil:
        """Compute one step's new state from its x, u and previous state.

        x is overwritten with the activations: r, z and n for a GRU, or the tanh cell's new state.
        """
        cdef Py_ssize_t j, width = self.output.width
        cdef float* x = self.input.value_row(step)
        cdef const float* u = self.projections.value_row(step)
        cdef const float* h = self.previous_states.value_row(step)
        cdef vfloat n
        if not self.is_gru:
            for j from 0 <= j < width by LANES:
                n = tanh(v_load(x + j) + v_load(u + j))
                v_store(x + j, n)
                v_store(new_state + j, n)
            return
        for j from 0 <= j < 2 * width by LANES:  # the reset gate r, and the update gate z
            v_store(x + j, sigmoid(v_load(x + j) + v_load(u + j)))
        for j from 0 <= j < width by LANES:
            n = tanh(v_load(x + 2 * width + j) + v_load(x + j) * v_load(u + 2 * width + j))
            v_store(x + 2 * width + j, n)
            v_store(new_state + j, n + v_load(x + width + j) * (v_load(h + j) - n))

    cdef void backward(self, const Shard* shard) noexcept nogil:
        """Backpropagate through time, over the whole of each sequence."""
        cdef const int64_t* starts = shard.batch.starts
        cdef Py_ssize_t sample, step, time, n_active, longest = 0, width = self.output.width
        cdef float* gradient
        for sample in range(shard.first, shard.last):
            longest = max(longest, starts[sample + 1] - starts[sample])
        for time in range(longest - 1, -1, -1):
            for sample in range(shard.first, shard.last):
                if (step := starts[sample] + time) >= starts[sample + 1]:
                    continue
                # A state gets a gradient from the next step, and from the output if it is in it.
                if step + 1 == starts[sample + 1]:
                    gradient = self.output.gradient_row(sample if self.output.per_sample else step)
                else:
                    gradient = self.previous_states.gradient_row(step + 1)
                    if not self.output.per_sample:
                        add_scaled(gradient, self.output.gradient_row(step), 1, width)
                self.cell_backward(step, gradient)
            if time:
                # h's gradient through u. A GRU adds it to the part that `cell_backward` stored.
                n_active = self.select_time(shard, time)
                matmul(
                    self.selected_projections(shard, self.projections.gradients),
                    self.weights.transposed,
                    self.selected_states(shard, self.previous_states.gradients),
                    n_rows=n_active, depth=self.input.width, width=width,
                    bias=NULL, accumulate=self.is_gru,
                )

    cdef inline void cell_backward(self, Py_ssize_t step, const float* gradient) noexcept nogil:
        """Compute the gradients of one step's x and u, from the `gradient` of its new state.

        For a GRU, also store the part of the previous state's gradient that does not go through u.
        """
        cdef Py_ssize_t j, width = self.output.width
        cdef const float* activations = self.input.value_row(step)
        cdef const float* u = self.projections.value_row(step)
        cdef const float* h = self.previous_states.value_row(step)
        cdef float* d_x = self.input.gradient_row(step)
        cdef float* d_u = self.projections.gradient_row(step)
        cdef float* d_h = self.previous_states.gradient_row(step)
        # d_r, d_z and d_n are gradients with respect to the arguments of the sigmoids and the tanh.
        cdef vfloat r, z, n, d_new, d_r, d_z, d_n
        cdef vfloat one = v_fill(1), clip = v_fill(GRADIENT_CLIP)
        for j from 0 <= j < width by LANES:
            d_new = flush_tiny(v_at_least(v_at_most(v_load(gradient + j), clip), -clip))
            if not self.is_gru:
                n = v_load(activations + j)
                v_store(d_x + j, d_new * (one - n * n))
                v_store(d_u + j, d_new * (one - n * n))
                continue
            r = v_load(activations + j)
            z = v_load(activations + width + j)
            n = v_load(activations + 2 * width + j)
            d_n = d_new * (one - z) * (one - n * n)
            d_r = d_n * v_load(u + 2 * width + j) * r * (one - r)
            d_z = d_new * (v_load(h + j) - n) * z * (one - z)
            v_store(d_x + j, d_r)
            v_store(d_u + j, d_r)
            v_store(d_x + width + j, d_z)
            v_store(d_u + width + j, d_z)
            v_store(d_x + 2 * width + j, d_n)
            v_store(d_u + 2 * width + j, d_n * r)
            v_store(d_h + j, d_new * z)
