# Layers on sequences. A sample's steps are consecutive rows.

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from common.rows cimport prefetch_row
from common.simd cimport LANES, v_at_least, v_at_most, v_exp, v_fill, v_load, v_store, vfloat

cdef enum:
    GRADIENT_LIMIT = 1000  # on a state's gradient, which can grow with every step back in time


cdef inline vfloat sigmoid(vfloat x) noexcept nogil:
    return v_fill(1) / (v_fill(1) + v_exp(v_at_least(v_at_most(-x, v_fill(20)), v_fill(-20))))


cdef inline vfloat tanh(vfloat x) noexcept nogil:
    return v_fill(2) * sigmoid(x + x) - v_fill(1)


@cython.final
cdef class Repeat(Layer):
    """Copies a sample's row to each of its steps, or adds it to them."""

    cdef bint add

    def __init__(self, Tensor input, Tensor output, bint add):
        self.connect(input, output, False)
        require(input.per_sample > output.per_sample and input.width == output.width, "the rows")
        self.add = add

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef Py_ssize_t i, row, width = self.input.width
        for i in range(shard.first, shard.last):
            for row in range(shard.batch.starts[i], shard.batch.starts[i + 1]):
                if self.add:
                    add_scaled(self.output.value(row), self.input.value(i), 1, width)
                else:
                    memcpy(self.output.value(row), self.input.value(i), width * sizeof(float))

    cdef void backward(self, const Shard* shard) noexcept nogil:
        cdef Py_ssize_t i, row, width = self.input.width
        for i in range(shard.first, shard.last):
            memset(self.input.gradient(i), 0, width * sizeof(float))
            for row in range(shard.batch.starts[i], shard.batch.starts[i + 1]):
                add_scaled(self.input.gradient(i), self.output.gradient(row), 1, width)


@cython.final
cdef class Recurrence(Affine):
    """A tanh cell, or a GRU if the input is three states wide. It overwrites its input x.

    With the state h, which starts as `initial` or zero, and u = h @ weights + bias:
        tanh: h = tanh(x + u)
        GRU:  r = sigmoid(x0 + u0), z = sigmoid(x1 + u1), n = tanh(x2 + r u2), h = n + z (h - n)
    The output is every state, or only the last if it has a row for each sample.
    """

    cdef Tensor initial, before, feedback  # the last two are each step's h and u
    cdef bint gated
    cdef int64_t* state_rows  # of the sequences that reach a time, for each shard
    cdef int64_t* gate_rows

    def __init__(
        self, Tensor input, Tensor output, Parameter weights not None, Parameter bias not None,
        Tensor initial,
    ):
        self.connect(input, output, False)
        cdef bint learns = input.gradients.data != NULL
        self.gated, self.initial = input.width == 3 * output.width, initial
        require(not input.per_sample and (self.gated or input.width == output.width), "the input")
        require(learns or not weights.n_tiles + bias.n_tiles, "the gradients")
        if initial is not None:
            require(initial.layout is input.layout and initial.per_sample, "the initial rows")
            require(initial.width == output.width, "the initial state")
        weights.expect(output.width, input.width)
        bias.expect(1, input.width)
        self.before = Tensor(input.layout, output.width, False, learns)
        self.feedback = Tensor(input.layout, input.width, False, learns)
        self.state_rows = self.multiples(input.layout.max_samples, 0)
        self.gate_rows = self.multiples(input.layout.max_samples, 0)
        self.hold(weights, bias, self.before.values, self.feedback.gradients)

    cdef Py_ssize_t select(self, const Shard* shard, Py_ssize_t time) noexcept nogil:
        """List the rows at `time` for `states` and `gates`, and return their number."""
        cdef Py_ssize_t i, row, n = 0
        for i in range(shard.first, shard.last):
            if (row := shard.batch.starts[i] + time) < shard.batch.starts[i + 1]:
                self.state_rows[shard.first + n] = self.before.values.rows[row]
                self.gate_rows[shard.first + n] = self.feedback.values.rows[row]
                n += 1
        return n

    cdef inline Operand states(self, const Shard* shard, Operand every) noexcept nogil:
        return Operand(every.data, self.state_rows + shard.first, every.columns)

    cdef inline Operand gates(self, const Shard* shard, Operand every) noexcept nogil:
        return Operand(every.data, self.gate_rows + shard.first, every.columns)

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef const int64_t* starts = shard.batch.starts
        cdef Py_ssize_t i, row, n, time = 0, width = self.output.width
        cdef float* state
        for i in range(shard.first, shard.last):
            if self.initial is None:
                memset(self.before.value(starts[i]), 0, width * sizeof(float))
            else:
                memcpy(self.before.value(starts[i]), self.initial.value(i), width * sizeof(float))
        while (n := self.select(shard, time)):
            multiply(
                self.states(shard, self.before.values), self.weights.values,
                self.gates(shard, self.feedback.values), n, width, self.input.width,
                self.bias.row(0), False,
            )
            for i in range(shard.first, shard.last):
                if (row := starts[i] + time) < starts[i + 1]:
                    state = self.output.value(i if self.output.per_sample else row)
                    self.advance(row, state)
                    if row + 1 < starts[i + 1]:
                        memcpy(self.before.value(row + 1), state, width * sizeof(float))
                        prefetch_row(self.input.value(row + 1), self.input.width)
            time += 1

    cdef inline void advance(self, Py_ssize_t row, float* state) noexcept nogil:
        cdef Py_ssize_t j, width = self.output.width
        cdef float* x = self.input.value(row)
        cdef const float* u = self.feedback.value(row)
        cdef const float* before = self.before.value(row)
        cdef vfloat n
        if not self.gated:
            for j from 0 <= j < width by LANES:
                n = tanh(v_load(x + j) + v_load(u + j))
                v_store(x + j, n)
                v_store(state + j, n)
            return
        for j from 0 <= j < 2 * width by LANES:
            v_store(x + j, sigmoid(v_load(x + j) + v_load(u + j)))
        for j from 0 <= j < width by LANES:
            n = tanh(v_load(x + 2 * width + j) + v_load(x + j) * v_load(u + 2 * width + j))
            v_store(x + 2 * width + j, n)
            v_store(state + j, n + v_load(x + width + j) * (v_load(before + j) - n))

    cdef void backward(self, const Shard* shard) noexcept nogil:
        cdef const int64_t* starts = shard.batch.starts
        cdef Py_ssize_t i, row, time, longest = 0, width = self.output.width
        cdef float* gradient
        for i in range(shard.first, shard.last):
            longest = max(longest, starts[i + 1] - starts[i])
        for time in range(longest - 1, -1, -1):
            for i in range(shard.first, shard.last):
                if (row := starts[i] + time) >= starts[i + 1]:
                    continue
                if row + 1 == starts[i + 1]:
                    gradient = self.output.gradient(i if self.output.per_sample else row)
                else:
                    gradient = self.before.gradient(row + 1)
                    if not self.output.per_sample:
                        add_scaled(gradient, self.output.gradient(row), 1, width)
                self.retreat(row, gradient)
            if time:
                multiply(
                    self.gates(shard, self.feedback.gradients), self.weights.flipped,
                    self.states(shard, self.before.gradients), self.select(shard, time),
                    self.input.width, width, NULL, self.gated,
                )

    cdef inline void retreat(self, Py_ssize_t row, const float* gradient) noexcept nogil:
        """From the gradient of a step's new state, make those of x and u, and part of h's."""
        cdef Py_ssize_t j, width = self.output.width
        cdef const float* gates = self.input.value(row)
        cdef const float* u = self.feedback.value(row)
        cdef const float* before = self.before.value(row)
        cdef float* d_x = self.input.gradient(row)
        cdef float* d_u = self.feedback.gradient(row)
        cdef float* d_before = self.before.gradient(row)
        cdef vfloat r, z, n, d_h, d_r, d_z, d_n, one = v_fill(1), limit = v_fill(GRADIENT_LIMIT)
        for j from 0 <= j < width by LANES:
            d_h = flushed(v_at_least(v_at_most(v_load(gradient + j), limit), -limit))
            if not self.gated:
                n = v_load(gates + j)
                v_store(d_x + j, d_h * (one - n * n))
                v_store(d_u + j, d_h * (one - n * n))
                continue
            r, z, n = v_load(gates + j), v_load(gates + width + j), v_load(gates + 2 * width + j)
            d_n = d_h * (one - z) * (one - n * n)
            d_r = d_n * v_load(u + 2 * width + j) * r * (one - r)
            d_z = d_h * (v_load(before + j) - n) * z * (one - z)
            v_store(d_x + j, d_r)
            v_store(d_u + j, d_r)
            v_store(d_x + width + j, d_z)
            v_store(d_u + width + j, d_z)
            v_store(d_x + 2 * width + j, d_n)
            v_store(d_u + 2 * width + j, d_n * r)
            v_store(d_before + j, d_h * z)
