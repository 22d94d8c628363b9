# Layers on plain rows.

cimport cython
from libc.stdint cimport uint32_t, uint64_t

from common.rng cimport random_below, random_bits, mix_bits
from common.simd cimport (
    LANES, LINE_FLOATS, v_at_least, v_load, v_load_some, v_mask_ge, v_select, v_store, v_sum,
    v_zero, vfloat,
)


cdef class Affine(Layer):
    """Weights and a bias, and the rows whose products are their gradients."""

    cdef Parameter weights, bias
    cdef Operand inputs, errors, bias_inputs, bias_errors
    cdef Py_ssize_t terms_per_row

    cdef int hold(
        self, Parameter weights, Parameter bias, Operand inputs, Operand errors,
        Py_ssize_t terms_per_row=1,
    ) except -1:
        self.weights, self.bias, self.terms_per_row = weights, bias, terms_per_row
        self.inputs, self.errors, self.bias_errors = inputs, errors, errors
        self.n_updates = weights.n_tiles + bias.n_tiles
        if self.n_updates:
            require(self.output.gradients.data != NULL, "the gradients")
            self.bias_inputs = self.ones(self.input.n_rows * terms_per_row)
        if self.input.gradients.data:
            weights.keep_flipped()
        return 0

    cdef void update(self, Py_ssize_t piece, const Shard* whole) noexcept nogil:
        cdef Py_ssize_t depth = self.input.count(whole.batch) * self.terms_per_row
        if piece < self.bias.n_tiles:
            self.bias.learn_tile(piece, self.bias_inputs, self.bias_errors, depth, whole)
        else:
            self.weights.learn_tile(
                piece - self.bias.n_tiles, self.inputs, self.errors, depth, whole
            )


@cython.final
cdef class Dense(Affine):
    """output = input @ weights + bias"""

    def __init__(
        self, Tensor input, Tensor output, Parameter weights not None, Parameter bias not None
    ):
        self.connect(input, output)
        weights.expect(input.width, output.width)
        bias.expect(1, output.width)
        self.hold(weights, bias, input.values, output.gradients)

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef Span rows = self.input.span(shard)
        multiply(
            from_row(self.input.values, rows.start), self.weights.values,
            from_row(self.output.values, rows.start), rows.stop - rows.start, self.input.width,
            self.output.width, self.bias.row(0), False,
        )

    cdef void backward(self, const Shard* shard) noexcept nogil:
        cdef Span rows = self.input.span(shard)
        multiply(
            from_row(self.output.gradients, rows.start), self.weights.flipped,
            from_row(self.input.gradients, rows.start), rows.stop - rows.start, self.output.width,
            self.input.width, NULL, False,
        )


@cython.final
cdef class Rectify(Layer):
    """max(x, 0), in place."""

    def __init__(self, Tensor tensor):
        self.connect(tensor, tensor)

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef Span rows = self.input.span(shard)
        cdef Py_ssize_t row, j
        cdef float* x
        for row in range(rows.start, rows.stop):
            x = self.input.value(row)
            for j from 0 <= j < self.input.width by LANES:
                v_store(x + j, v_at_least(v_load(x + j), v_zero()))

    cdef void backward(self, const Shard* shard) noexcept nogil:
        cdef Span rows = self.input.span(shard)
        cdef Py_ssize_t row, j
        cdef float* x
        cdef float* gradient
        cdef uint32_t off
        for row in range(rows.start, rows.stop):
            x, gradient = self.input.value(row), self.input.gradient(row)
            for j from 0 <= j < self.input.width by LANES:
                off = v_mask_ge(v_zero(), v_load(x + j))
                v_store(gradient + j, v_select(off, v_zero(), v_load(gradient + j)))


@cython.final
cdef class Corrupt(Layer):
    """x * factor + term, in place, on the first `size` values of a row: dropout and noise.

    Each cache line reads its factors and terms from random places in two pools, which costs a
    sixteenth of drawing them.
    """

    cdef const float[::1] factors, terms
    cdef Py_ssize_t size
    cdef uint64_t salt

    def __init__(
        self, Tensor tensor, Py_ssize_t size, const float[::1] factors, const float[::1] terms,
        uint64_t salt,
    ):
        self.connect(tensor, tensor)
        require(pad_to_cache_lines(size) == tensor.width, "the size")
        require(LINE_FLOATS < factors.shape[0] == terms.shape[0] < 1 << 30, "the pools")
        self.size, self.factors, self.terms, self.salt = size, factors, terms, salt

    cdef void apply(self, const Shard* shard, Operand target, bint add) noexcept nogil:
        cdef Span rows = self.input.span(shard)
        cdef Py_ssize_t row, line, j
        cdef uint32_t n_places = self.factors.shape[0] - LINE_FLOATS
        cdef uint64_t bits, state
        cdef const float* factors
        cdef const float* terms
        cdef float* x
        cdef vfloat result
        for row in range(rows.start, rows.stop if shard.batch.corrupting else 0):
            state = mix_bits((shard.batch.seed ^ self.salt) + row)
            for line from 0 <= line < self.size by LINE_FLOATS:
                bits, x = random_bits(&state), target.data + target.rows[row] + line
                factors = &self.factors[random_below(bits, n_places)]
                terms = &self.terms[random_below(bits << 32, n_places)]
                for j from 0 <= j < min(LINE_FLOATS, self.size - line) by LANES:
                    result = v_load(x + j) * v_load(factors + j)
                    if add:
                        result = result + v_load_some(terms + j, self.size - line - j)
                    v_store(x + j, result)

    cdef void forward(self, const Shard* shard) noexcept nogil:
        self.apply(shard, self.input.values, True)

    cdef void backward(self, const Shard* shard) noexcept nogil:
        self.apply(shard, self.input.gradients, False)


@cython.final
cdef class SquaredError(Layer):
    """A step's loss is its squared distance from the target."""

    def __init__(self, Tensor guess, Tensor target):
        self.connect(target, guess)
        require(guess.width == target.width and not guess.per_sample, "the target")

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef Span rows = self.output.span(shard)
        cdef Py_ssize_t row, j
        cdef vfloat error, total
        cdef bint learns = self.output.gradients.data != NULL
        for row in range(rows.start, rows.stop):
            total = v_zero()
            for j from 0 <= j < self.output.width by LANES:
                error = v_load(self.output.value(row) + j) - v_load(self.input.value(row) + j)
                total = total + error * error
                if learns:
                    v_store(self.output.gradient(row) + j, error + error)
            shard.batch.losses[row] = v_sum(total)
