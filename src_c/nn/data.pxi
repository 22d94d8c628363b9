# Layers that bring data into a batch, and take results out.

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from common.rng cimport random_below, mix_bits
from common.simd cimport prefetch

cdef enum:
    TABLE_PIECES = 8  # threads share a table's update by the remainder of the row's number

ctypedef fused number:
    uint8_t
    float
    double

ctypedef struct Entries:
    const int32_t* columns
    const float* values  # or NULL for ones
    Py_ssize_t n


cdef inline void standardize(
    const number* row, const double* mean, double factor, float* result, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        result[j] = (row[j] - mean[j]) * factor


@cython.final
cdef class Read(Layer):
    """Copies rows of `(data - mean) / scale`, for a matrix of uint8, float32 or float64."""

    cdef const uint8_t[:, ::1] data
    cdef const double[::1] mean
    cdef double factor
    cdef int item_size

    def __init__(self, data, const double[::1] mean not None, double scale, Tensor output):
        self.connect(output, output)
        require(data.dtype in (np.uint8, np.float32, np.float64), "the data's type")
        require(data.shape == (output.n_sources, mean.shape[0]), "the data's shape")
        require(mean.shape[0] <= output.width, "the data's width")
        self.data, self.item_size = data.view(np.uint8), data.itemsize
        self.mean, self.factor = mean, 1 / scale

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef Span rows = self.output.span(shard)
        cdef Py_ssize_t row, j, n = self.mean.shape[0]
        cdef const uint8_t* source
        cdef float* result
        for row in range(rows.start, rows.stop):
            for j in range(0, min(self.data.shape[1], 4096), 64):
                prefetch(&self.data[rows.sources[min(row + 2, rows.stop - 1)], j])
            source, result = &self.data[rows.sources[row], 0], self.output.value(row)
            if self.item_size == 1:
                standardize(source, &self.mean[0], self.factor, result, n)
            elif self.item_size == 4:
                standardize(<const float*>source, &self.mean[0], self.factor, result, n)
            else:
                standardize(<const double*>source, &self.mean[0], self.factor, result, n)


@cython.final
cdef class Write(Layer):
    """Copies to rows of a matrix."""

    cdef float[:, ::1] data

    def __init__(self, Tensor input, float[:, ::1] data not None):
        self.connect(input, input)
        require(data.shape[0] == input.n_sources and data.shape[1] <= input.width, "the result")
        self.data = data

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef Span rows = self.input.span(shard)
        cdef Py_ssize_t row, n_bytes = self.data.shape[1] * sizeof(float)
        for row in range(rows.start, rows.stop):
            memcpy(&self.data[rows.sources[row], 0], self.input.value(row), n_bytes)


@cython.final
cdef class Sparse:
    """Checked `SparseRows`."""

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] columns
    cdef const float[::1] values
    cdef Py_ssize_t n_rows, n_columns

    def __init__(self, starts, columns, values, n_columns):
        self.starts, self.columns, self.values = starts, columns, values
        self.n_rows, self.n_columns = len(starts) - 1, n_columns
        require(np.diff(starts, prepend=0).min() >= 0, "the row starts")
        require(starts[self.n_rows] <= len(columns) == len(values), "the entries")
        require(0 <= columns.min(initial=0) <= columns.max(initial=0) < n_columns, "the columns")

    cdef inline Entries row(self, Py_ssize_t row) noexcept nogil:
        cdef int64_t start = self.starts[row]
        return Entries(&self.columns[start], &self.values[start], self.starts[row + 1] - start)


@cython.final
cdef class ReadSparse(Layer):
    """Copies rows of a sparse matrix, with their zeros."""

    cdef Sparse data

    def __init__(self, Sparse data not None, Tensor output):
        self.connect(output, output)
        require(data.n_rows == output.n_sources and data.n_columns <= output.width, "the data")
        self.data = data

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef Span rows = self.output.span(shard)
        cdef Py_ssize_t row, i
        cdef Entries entries
        for row in range(rows.start, rows.stop):
            entries = self.data.row(rows.sources[row])
            memset(self.output.value(row), 0, self.output.width * sizeof(float))
            for i in range(entries.n):
                self.output.value(row)[entries.columns[i]] = entries.values[i]


cdef class Lookup(Layer):
    """Each entry of a step adds a row of a table to the output, `spacing` after the last one's.

    Only the rows that a batch uses take Adam's step. `dropout` is the chance to skip an entry.
    """

    cdef Parameter weights
    cdef Py_ssize_t spacing
    cdef float dropout
    cdef const uint8_t[::1] frozen
    cdef float* sums  # of each row's gradients; zero between updates
    cdef uint8_t* used

    cdef int hold(self, Tensor output, Parameter weights, float dropout, frozen) except -1:
        self.connect(output, output)
        require(not output.per_sample and 0 <= dropout < 1, "the output and the dropout")
        require(frozen is None or len(frozen) == weights.n_rows, "the frozen rows")
        self.weights, self.dropout, self.frozen = weights, dropout, frozen
        if weights.n_tiles:
            require(output.gradients.data != NULL, "the gradients")
            self.n_updates, self.sums = TABLE_PIECES, self.floats(weights.n_rows * weights.width)
            self.used = <uint8_t*>self.zeros(weights.n_rows)
        return 0

    cdef Entries entries(self, const Batch* batch, Py_ssize_t row) noexcept nogil:
        return Entries(NULL, NULL, 0)

    cdef inline float factor(
        self, const Batch* batch, Py_ssize_t row, Entries entries, Py_ssize_t i
    ) noexcept nogil:
        cdef float value = entries.values[i] if entries.values else 1
        if not (batch.corrupting and self.dropout):
            return value
        if random_below(mix_bits(batch.seed + (row << 32) + i), 1 << 24) < self.dropout * (1 << 24):
            return 0
        return value / (1 - self.dropout)

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef Span rows = self.output.span(shard)
        cdef Py_ssize_t row, i
        cdef Entries entries
        for row in range(rows.start, rows.stop):
            entries = self.entries(shard.batch, row)
            memset(self.output.value(row), 0, self.output.width * sizeof(float))
            for i in range(entries.n):
                add_scaled(
                    self.output.value(row) + i * self.spacing, self.weights.row(entries.columns[i]),
                    self.factor(shard.batch, row, entries, i), self.weights.width,
                )

    cdef void update(self, Py_ssize_t piece, const Shard* whole) noexcept nogil:
        cdef Py_ssize_t row, i, word, width = self.weights.width
        cdef Entries entries
        for row in range(whole.batch.n_steps):
            entries = self.entries(whole.batch, row)
            for i in range(entries.n):
                word = entries.columns[i]
                if word % TABLE_PIECES == piece and (self.frozen is None or not self.frozen[word]):
                    self.used[word] = True
                    add_scaled(
                        self.sums + word * width, self.output.gradient(row) + i * self.spacing,
                        self.factor(whole.batch, row, entries, i), width,
                    )
        for row in range(whole.batch.n_steps):
            entries = self.entries(whole.batch, row)
            for i in range(entries.n):
                word = entries.columns[i]
                if word % TABLE_PIECES == piece and self.used[word]:
                    self.used[word] = False
                    self.weights.descend(
                        self.weights.values.rows[word], width, self.sums + word * width, whole.batch
                    )
                    memset(self.sums + word * width, 0, width * sizeof(float))


@cython.final
cdef class SparseProduct(Lookup):
    """output = data @ weights"""

    cdef Sparse data

    def __init__(
        self, Sparse data not None, Tensor output, Parameter weights not None, float dropout
    ):
        self.hold(output, weights, dropout, None)
        weights.expect(data.n_columns, output.width)
        require(data.n_rows == output.n_sources, "the data")
        self.data = data

    cdef Entries entries(self, const Batch* batch, Py_ssize_t row) noexcept nogil:
        return self.data.row(batch.sources[row])


cdef int check_tokens(tokens, Tensor steps, Py_ssize_t n_words) except -1:
    require(len(tokens) == steps.n_sources and not steps.per_sample, "the number of tokens")
    return require(0 <= tokens.min() <= tokens.max() < n_words, "the tokens")


@cython.final
cdef class Window(Lookup):
    """The embeddings of a step's `left` earlier and `right` later tokens, side by side.

    With neither, it is the step's own token. `end` closes each line, and is all that lies outside.
    """

    cdef const int32_t[::1] tokens
    cdef int32_t* words
    cdef int32_t end
    cdef Py_ssize_t left, right, size

    def __init__(
        self, tokens, Tensor output, Parameter weights not None, Py_ssize_t left, Py_ssize_t right,
        int32_t end, float dropout, frozen,
    ):
        self.hold(output, weights, dropout, frozen)
        check_tokens(tokens, output, weights.n_rows)
        self.tokens, self.left, self.right, self.end = tokens, left, right, end
        self.size, self.spacing = max(1, left + right), weights.width
        require(min(left, right) >= 0 and self.size * weights.width == output.width, "the window")
        require(0 <= end < weights.n_rows, "the end mark")
        self.words = <int32_t*>self.zeros(output.n_rows * self.size * sizeof(int32_t))

    cdef Entries entries(self, const Batch* batch, Py_ssize_t row) noexcept nogil:
        return Entries(self.words + row * self.size, NULL, self.size)

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef Span rows = self.output.span(shard)
        cdef Py_ssize_t row, i, place
        cdef int32_t* words
        cdef bint inside
        for row in range(rows.start, rows.stop):
            words, place, inside = self.words + row * self.size, rows.sources[row], True
            words[0] = self.tokens[place]
            for i in range(1, self.left + 1):
                inside = inside and place >= i and self.tokens[place - i] != self.end
                words[self.left - i] = self.tokens[place - i] if inside else self.end
            inside = self.tokens[place] != self.end
            for i in range(1, self.right + 1):
                inside = inside and place + i < self.tokens.shape[0]
                inside = inside and self.tokens[place + i] != self.end
                words[self.left + i - 1] = self.tokens[place + i] if inside else self.end
        Lookup.forward(self, shard)
