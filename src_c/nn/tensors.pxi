# What layers are made of: a batch, its activations, and weights with their Adam step.

import numpy as np

cimport cython
from libc.stdint cimport int64_t, uint64_t

from common.cache_lines cimport odd_line_stride, pad_to_cache_lines
from common.rows cimport prefetch_row
from common.scratch cimport allocate
from common.simd cimport LANES, LINE_FLOATS, v_fill, v_load, v_sqrt, v_store, vfloat

cdef enum:
    TILE_ROWS = 48  # of weights, whose gradient is made and used while it is in the cache
    TILE_COLUMNS = 256
    LINE_BYTES = 4 * LINE_FLOATS
    SMALL_BUFFER = 1 << 20  # bytes

cdef float BETA_1 = 0.9, BETA_2 = 0.999, EPSILON = 1e-8  # Kingma and Ba (2015)

ctypedef struct Batch:
    Py_ssize_t n_samples
    Py_ssize_t n_steps
    const int64_t* samples
    int64_t* starts  # sample i has the steps from starts[i] to starts[i + 1]
    int64_t* sources  # each step's row in the data
    float* losses  # of each step
    uint64_t seed
    bint learning
    bint corrupting
    float step_size  # these two include Adam's correction of its start
    float epsilon
    float shrink  # by weight decay

ctypedef struct Shard:  # the samples that one thread takes through every layer
    const Batch* batch
    Py_ssize_t number
    Py_ssize_t first
    Py_ssize_t last
    float* scratch

ctypedef struct Span:
    Py_ssize_t start
    Py_ssize_t stop
    const int64_t* sources


cdef inline vfloat flushed(vfloat x) noexcept nogil:
    """Round what has faded below 1e-19 to zero, before it becomes a slow denormal."""
    return (x + v_fill(1e-12)) - v_fill(1e-12)


cdef inline void add_scaled(
    float* target, const float* source, float factor, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t j
    for j from 0 <= j < width by LANES:
        v_store(target + j, v_load(target + j) + v_fill(factor) * v_load(source + j))


cdef int require(bint condition, str what) except -1:
    if not condition:
        raise ValueError(f"{what} must fit the layer")
    return 0


cdef class Owner:
    """Keeps the memory that its pointers refer to."""

    cdef list memory

    def __cinit__(self):
        self.memory = []

    cdef void* zeros(self, Py_ssize_t n_bytes) except NULL:
        """A network has dozens of small buffers, and an array for each would outlast its run."""
        if n_bytes > SMALL_BUFFER:
            return allocate(self.memory, n_bytes)
        cdef bytearray block = bytearray(n_bytes + LINE_BYTES)
        self.memory.append(block)
        return <char*>block + (-<size_t><char*>block) % LINE_BYTES

    cdef float* floats(self, Py_ssize_t n) except NULL:
        return <float*>self.zeros((n + LINE_FLOATS) * sizeof(float))

    cdef int64_t* table(self, offsets) except NULL:
        cdef int64_t[::1] kept = np.ascontiguousarray(offsets, np.int64).ravel()
        self.memory.append(kept)
        return &kept[0]

    cdef int64_t* multiples(self, Py_ssize_t n, Py_ssize_t step) except NULL:
        cdef int64_t* table = <int64_t*>self.zeros(n * sizeof(int64_t))
        cdef Py_ssize_t i
        for i in range(n):
            table[i] = i * step
        return table

    cdef Operand matrix(self, Py_ssize_t n_rows, Py_ssize_t width) except *:
        cdef Py_ssize_t stride = odd_line_stride(width)
        return Operand(
            self.floats(n_rows * stride), self.multiples(n_rows, stride), self.multiples(width, 1)
        )

    cdef Operand ones(self, Py_ssize_t n) except *:
        """A column of `n` ones, in rows padded with zeros."""
        cdef Operand column = Operand(self.floats(1), self.multiples(n, 0), self.multiples(1, 0))
        column.data[0] = 1
        return column


@cython.final
cdef class Layout:
    """The sizes of a data set and of its largest batch.

    Sample `i` is the sequence of the data's rows from `bounds[i]` to `bounds[i + 1]`, its steps.
    Without `bounds` it is row `i` alone.
    """

    cdef const int64_t[::1] bounds
    cdef readonly Py_ssize_t n_samples, n_steps, max_samples, max_steps, max_threads

    def __init__(
        self, Py_ssize_t n_samples, bounds, Py_ssize_t max_samples, Py_ssize_t max_steps,
        Py_ssize_t max_threads,
    ):
        require(0 < min(n_samples, max_samples, max_threads) and max_samples <= max_steps, "sizes")
        if bounds is not None:
            require(len(bounds) == n_samples + 1 and bounds[0] == 0, "bounds")
            require(np.diff(bounds).min() > 0, "lengths")
        self.bounds, self.n_samples, self.max_threads = bounds, n_samples, max_threads
        self.n_steps = n_samples if bounds is None else bounds[n_samples]
        self.max_samples, self.max_steps = max_samples, max_steps

    cdef inline int64_t start(self, int64_t sample) noexcept nogil:
        return sample if self.bounds is None else self.bounds[sample]


@cython.final
cdef class Tensor(Owner):
    """A row for each step of a batch, or for each sample; with `learns`, its gradient too."""

    cdef Layout layout
    cdef Operand values, gradients
    cdef Py_ssize_t width, n_rows, n_sources
    cdef readonly bint per_sample

    def __init__(self, Layout layout not None, Py_ssize_t size, bint per_sample, bint learns):
        require(size > 0, "the size")
        self.layout, self.width, self.per_sample = layout, pad_to_cache_lines(size), per_sample
        self.n_rows = layout.max_samples if per_sample else layout.max_steps
        self.n_sources = layout.n_samples if per_sample else layout.n_steps
        self.values = self.gradients = self.matrix(self.n_rows, self.width)
        self.gradients.data = self.floats(self.n_rows * odd_line_stride(size)) if learns else NULL

    cdef inline float* value(self, Py_ssize_t row) noexcept nogil:
        return self.values.data + self.values.rows[row]

    cdef inline float* gradient(self, Py_ssize_t row) noexcept nogil:
        return self.gradients.data + self.gradients.rows[row]

    cdef inline Span span(self, const Shard* shard) noexcept nogil:
        cdef const Batch* batch = shard.batch
        if self.per_sample:
            return Span(shard.first, shard.last, batch.samples)
        return Span(batch.starts[shard.first], batch.starts[shard.last], batch.sources)

    cdef inline Py_ssize_t count(self, const Batch* batch) noexcept nogil:
        return batch.n_samples if self.per_sample else batch.n_steps


@cython.final
cdef class Parameter(Owner):
    """The first `width` columns of `values`. With `moments`, Adam changes them in place."""

    cdef Operand values, flipped, tile
    cdef float* means
    cdef float* squares
    cdef Py_ssize_t n_rows, width, n_tiles

    def __init__(self, const float[:, ::1] values, Py_ssize_t width, float[:, :, ::1] moments):
        cdef Py_ssize_t n_rows = values.shape[0], stride = values.shape[1]
        require(n_rows > 0 and 0 < width <= stride and width % LINE_FLOATS == 0, "the weights")
        self.memory += [values, moments]
        self.n_rows, self.width = n_rows, width
        self.values = Operand(<float*>&values[0, 0], self.multiples(n_rows, stride), NULL)
        if moments is not None:
            require(np.shape(moments) == (2, n_rows, stride), "the moments")
            self.means, self.squares = &moments[0, 0, 0], &moments[1, 0, 0]
            self.tile.rows = self.multiples(TILE_ROWS, TILE_COLUMNS)
            self.n_tiles = ((n_rows - 1) // TILE_ROWS + 1) * ((width - 1) // TILE_COLUMNS + 1)

    cdef int expect(self, Py_ssize_t n_rows, Py_ssize_t width) except -1:
        return require(n_rows == self.n_rows and width == self.width, "the weights' shape")

    cdef int keep_flipped(self) except -1:
        """From now on, keep a transposed copy."""
        self.flipped = self.matrix(self.width, self.n_rows)
        transpose(self.values, self.flipped, self.n_rows, self.width)
        return 0

    cdef inline float* row(self, Py_ssize_t row) noexcept nogil:
        return self.values.data + self.values.rows[row]

    cdef inline void prefetch(self, Py_ssize_t row) noexcept nogil:
        prefetch_row(self.row(row), self.width)
        prefetch_row(self.means + self.values.rows[row], self.width)
        prefetch_row(self.squares + self.values.rows[row], self.width)

    cdef void descend(
        self, Py_ssize_t place, Py_ssize_t width, const float* sums, const Batch* batch
    ) noexcept nogil:
        """Take Adam's step on `width` values, given their gradients summed over the batch."""
        cdef float* values = self.values.data + place
        cdef float* means = self.means + place
        cdef float* squares = self.squares + place
        cdef vfloat gradient, mean, square, step, share = v_fill(<float>1 / batch.n_steps)
        cdef vfloat size = v_fill(batch.step_size), epsilon = v_fill(batch.epsilon)
        cdef vfloat shrink = v_fill(batch.shrink), beta_1 = v_fill(BETA_1), beta_2 = v_fill(BETA_2)
        cdef Py_ssize_t j
        for j from 0 <= j < width by LANES:
            gradient = v_load(sums + j) * share
            mean = flushed(gradient + beta_1 * (v_load(means + j) - gradient))
            square = gradient * gradient + v_fill(1e-30)
            square = square + beta_2 * (v_load(squares + j) - square)
            step = size * mean / (v_sqrt(square) + epsilon)
            v_store(means + j, mean)
            v_store(squares + j, square)
            v_store(values + j, v_load(values + j) * shrink - step)

    cdef void learn_tile(
        self, Py_ssize_t number, Operand inputs, Operand errors, Py_ssize_t depth,
        const Shard* whole,
    ) noexcept nogil:
        """Step one tile down the gradient `inputs.T @ errors`, of `depth` rows each."""
        cdef Py_ssize_t i, n_down = (self.n_rows - 1) // TILE_ROWS + 1
        cdef Py_ssize_t first = number % n_down * TILE_ROWS, left = number // n_down * TILE_COLUMNS
        cdef Py_ssize_t n_rows = min(TILE_ROWS, self.n_rows - first)
        cdef Py_ssize_t width = min(TILE_COLUMNS, self.width - left)
        cdef Operand tile = Operand(whole.scratch, self.tile.rows, NULL)
        errors.data += left
        multiply(from_row(transposed(inputs), first), errors, tile, n_rows, depth, width, NULL, 0)
        for i in range(n_rows):
            self.descend(
                self.values.rows[first + i] + left, width, tile.data + tile.rows[i], whole.batch
            )
        if self.flipped.data:
            transpose(
                Operand(self.values.data + left, self.values.rows + first, NULL),
                Operand(self.flipped.data + first, self.flipped.rows + left, NULL), n_rows, width,
            )


cdef class Layer(Owner):
    """A step of training has three phases: `plan`, `forward` and `backward`, then `update`.

    A tensor has one reader, so `backward` overwrites its input's gradient. Threads share the
    samples in the second phase, and the layers' `n_updates` pieces of weights in the third.
    """

    cdef Tensor input, output
    cdef Py_ssize_t n_updates, scratch_floats

    cdef int connect(self, Tensor input, Tensor output, bint same_rows=True) except -1:
        require(input is not None and output is not None, "the tensors")
        require(input.layout is output.layout, "the layouts")
        require(not same_rows or input.per_sample == output.per_sample, "the rows")
        require(output.gradients.data != NULL or input.gradients.data == NULL, "the gradients")
        self.input, self.output = input, output
        return 0

    cdef void plan(self, const Batch* batch) noexcept nogil:
        pass

    cdef void forward(self, const Shard* shard) noexcept nogil:
        pass

    cdef void backward(self, const Shard* shard) noexcept nogil:
        """Called only if the input has a gradient."""

    cdef void update(self, Py_ssize_t piece, const Shard* whole) noexcept nogil:
        pass
