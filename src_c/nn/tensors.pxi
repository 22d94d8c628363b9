# A batch, and the tensors that hold its activations and their gradients.
#
# A sample is a sequence of steps, and a step is one row of the data. A sample that is no sequence
# has a single step.

import numpy as np

cimport cython
from libc.stdint cimport int64_t, uint64_t

from common.cache_lines cimport odd_line_stride, pad_to_cache_lines
from common.scratch cimport allocate
from common.simd cimport LANES, LINE_FLOATS, v_fill, v_load, v_store, vfloat

cdef enum:
    LINE_BYTES = 4 * LINE_FLOATS
    SMALL_BUFFER_BYTES = 1 << 20

ctypedef struct Batch:
    Py_ssize_t n_samples
    Py_ssize_t n_steps
    const int64_t* samples  # each sample's index in the data set
    int64_t* starts  # sample i of the batch has the steps from starts[i] to starts[i + 1]
    int64_t* data_rows  # each step's row in the data set
    float* losses  # each step's loss
    uint64_t seed  # of noise, dropout and the sampled softmax
    bint is_training  # whether the backward pass and Adam's step follow the forward pass
    bint is_noisy  # whether noise and dropout are applied
    float step_size  # Adam's learning rate, with its bias correction
    float epsilon  # Adam's epsilon, with its bias correction
    float decay_factor  # decoupled weight decay multiplies each weight by this

# The samples of a batch, from `first` up to `last`, that one thread takes through every layer.
ctypedef struct Shard:
    const Batch* batch
    Py_ssize_t index
    Py_ssize_t first
    Py_ssize_t last
    float* scratch  # private to the thread

# The rows of a tensor that belong to a shard. Row i of the tensor is `data_rows[i]` of the data.
ctypedef struct RowRange:
    Py_ssize_t start
    Py_ssize_t stop
    const int64_t* data_rows


cdef inline vfloat flush_tiny(vfloat x) noexcept nogil:
    """Round values below about 1e-19 to zero, before they decay into slow denormals."""
    return (x + v_fill(1e-12)) - v_fill(1e-12)


cdef inline void add_scaled(
    float* target, const float* source, float factor, Py_ssize_t width
) noexcept nogil:
    """Add `factor * source` to `target`. `width` is a multiple of the vector length."""
    cdef Py_ssize_t j
    for j from 0 <= j < width by LANES:
        v_store(target + j, v_load(target + j) + v_fill(factor) * v_load(source + j))


cdef int require(bint condition, str argument) except -1:
    """Raise a ValueError that names `argument`, unless `condition` holds.

    Bounds checks are off, so these checks are the layers' only protection.
    """
    if not condition:
        raise ValueError(f"{argument} must fit the layer")
    return 0


cdef class BufferOwner:
    """Allocates buffers, and keeps them alive for as long as its raw pointers refer to them."""

    cdef list buffers

    def __cinit__(self):
        self.buffers = []

    cdef void* new_bytes(self, Py_ssize_t n_bytes) except NULL:
        """Allocate zeroed memory that starts on a cache line.

        Small buffers are bytearrays. A network has dozens, and making a NumPy array for each would
        take longer than running it on one sample.
        """
        if n_bytes > SMALL_BUFFER_BYTES:
            return allocate(self.buffers, n_bytes)
        cdef bytearray block = bytearray(n_bytes + LINE_BYTES)
        self.buffers.append(block)
        return <char*>block + (-<size_t><char*>block) % LINE_BYTES

    cdef float* new_floats(self, Py_ssize_t n) except NULL:
        """Allocate `n` zeros, and one more cache line for vector loads that run past the end."""
        return <float*>self.new_bytes((n + LINE_FLOATS) * sizeof(float))

    cdef int64_t* new_integers(self, Py_ssize_t n) except NULL:
        """Allocate `n` zeros."""
        return <int64_t*>self.new_bytes(n * sizeof(int64_t))

    cdef int64_t* keep_integers(self, values) except NULL:
        """Return an array-like as flat int64 memory, which lives as long as this object."""
        cdef int64_t[::1] kept = np.ascontiguousarray(values, np.int64).ravel()
        self.buffers.append(kept)
        return &kept[0]

    cdef int64_t* strided_offsets(self, Py_ssize_t n, Py_ssize_t stride) except NULL:
        """Allocate the `n` offsets 0, stride, 2 * stride, ..."""
        cdef int64_t* offsets = self.new_integers(n)
        cdef Py_ssize_t i
        for i in range(n):
            offsets[i] = i * stride
        return offsets

    cdef MatrixView new_matrix(self, Py_ssize_t n_rows, Py_ssize_t width) except *:
        """Allocate a matrix of zeros. An odd number of cache lines a row avoids cache conflicts."""
        cdef Py_ssize_t stride = odd_line_stride(width)
        return MatrixView(
            self.new_floats(n_rows * stride),
            self.strided_offsets(n_rows, stride),
            self.strided_offsets(width, 1),
        )

    cdef MatrixView new_ones_column(self, Py_ssize_t n) except *:
        """Allocate a column of `n` ones: every row is the same cache line, 1 and then zeros.

        A product with this column sums rows, which gives the gradient of a bias.
        """
        cdef MatrixView ones = MatrixView(
            self.new_floats(1), self.new_integers(n), self.new_integers(1)
        )
        ones.data[0] = 1
        return ones


@cython.final
cdef class DatasetSizes:
    """The sizes of a data set and of its largest batch, from which layers size their buffers.

    Sample `i` has the data's rows from `bounds[i]` to `bounds[i + 1]` as its steps. If `bounds` is
    None, sample `i` is row `i` alone.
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
        self.bounds = bounds
        self.n_samples = n_samples
        self.n_steps = n_samples if bounds is None else bounds[n_samples]
        self.max_samples = max_samples
        self.max_steps = max_steps
        self.max_threads = max_threads

    cdef inline int64_t first_row(self, int64_t sample) noexcept nogil:
        """Return the row of the data at which a sample starts."""
        return sample if self.bounds is None else self.bounds[sample]


@cython.final
cdef class Tensor(BufferOwner):
    """A batch's activations: a row for each step or, with `per_sample`, for each sample.

    With `requires_grad` it also holds the loss's gradient with respect to them. Otherwise
    `gradients.data` is NULL.
    """

    cdef DatasetSizes sizes
    cdef MatrixView values, gradients
    cdef Py_ssize_t width  # floats in a row, padded to whole cache lines
    cdef Py_ssize_t max_rows  # in one batch
    cdef Py_ssize_t n_data_rows  # in the whole data set
    cdef readonly bint per_sample

    def __init__(
        self, DatasetSizes sizes not None, Py_ssize_t size, bint per_sample, bint requires_grad
    ):
        require(size > 0, "the size")
        self.sizes = sizes
        self.width = pad_to_cache_lines(size)
        self.per_sample = per_sample
        self.max_rows = sizes.max_samples if per_sample else sizes.max_steps
        self.n_data_rows = sizes.n_samples if per_sample else sizes.n_steps
        self.values = self.new_matrix(self.max_rows, self.width)
        self.gradients = MatrixView(NULL, self.values.row_offsets, self.values.column_offsets)
        if requires_grad:
            self.gradients.data = self.new_floats(self.max_rows * odd_line_stride(size))

    cdef inline bint requires_grad(self) noexcept nogil:
        return self.gradients.data != NULL

    cdef inline float* value_row(self, Py_ssize_t row) noexcept nogil:
        return row_of(self.values, row)

    cdef inline float* gradient_row(self, Py_ssize_t row) noexcept nogil:
        return row_of(self.gradients, row)

    cdef inline RowRange shard_rows(self, const Shard* shard) noexcept nogil:
        """Return the rows of this tensor that belong to a shard's samples."""
        cdef const Batch* batch = shard.batch
        if self.per_sample:
            return RowRange(shard.first, shard.last, batch.samples)
        return RowRange(batch.starts[shard.first], batch.starts[shard.last], batch.data_rows)

    cdef inline Py_ssize_t count_rows(self, const Batch* batch) noexcept nogil:
        """Return how many rows of this tensor a batch fills."""
        return batch.n_samples if self.per_sample else batch.n_steps
