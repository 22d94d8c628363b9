# Layers that copy rows of the data set into a batch, and results out of it.

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from common.simd cimport prefetch

cdef enum:
    MAX_PREFETCH_BYTES = 4096  # of each row of the data

ctypedef fused input_value:
    uint8_t
    float
    double

# The `n` stored entries of one sparse row.
ctypedef struct SparseEntries:
    const int32_t* columns
    const float* values  # NULL if every value is 1
    Py_ssize_t n


cdef inline void standardize(
    const input_value* row, const double* mean, double factor, float* result, Py_ssize_t n
) noexcept nogil:
    """Set `result = (row - mean) * factor`, computed in double precision."""
    cdef Py_ssize_t j
    for j in range(n):
        result[j] = (row[j] - mean[j]) * factor


@cython.final
cdef class DenseInput(Layer):
    """Fills a tensor with a batch's rows of `(data - mean) / scale`.

    `data` is a contiguous matrix of uint8, float32 or float64.
    """

    cdef const uint8_t[:, ::1] data_bytes
    cdef const double[::1] mean
    cdef double inverse_scale
    cdef int item_size

    def __init__(self, data, const double[::1] mean not None, double scale, Tensor output):
        self.connect(output, output)
        require(data.dtype in (np.uint8, np.float32, np.float64), "the data's type")
        require(data.shape == (output.n_data_rows, mean.shape[0]), "the data's shape")
        require(mean.shape[0] <= output.width, "the data's width")
        self.data_bytes = data.view(np.uint8)
        self.item_size = data.itemsize
        self.mean = mean
        self.inverse_scale = 1 / scale

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef RowRange rows = self.output.shard_rows(shard)
        cdef Py_ssize_t row, j, n = self.mean.shape[0]
        cdef const uint8_t* source
        cdef float* result
        for row in range(rows.start, rows.stop):
            # Shuffled rows lie far apart, so the row after next is prefetched.
            for j in range(0, min(self.data_bytes.shape[1], MAX_PREFETCH_BYTES), 64):
                prefetch(&self.data_bytes[rows.data_rows[min(row + 2, rows.stop - 1)], j])
            source = &self.data_bytes[rows.data_rows[row], 0]
            result = self.output.value_row(row)
            if self.item_size == 1:
                standardize(source, &self.mean[0], self.inverse_scale, result, n)
            elif self.item_size == 4:
                standardize(<const float*>source, &self.mean[0], self.inverse_scale, result, n)
            else:
                standardize(<const double*>source, &self.mean[0], self.inverse_scale, result, n)


@cython.final
cdef class DenseOutput(Layer):
    """Copies each row of a tensor to its own row of `result`, which covers the whole data set."""

    cdef float[:, ::1] result

    def __init__(self, Tensor input, float[:, ::1] result not None):
        self.connect(input, input)
        require(result.shape[0] == input.n_data_rows, "the result's rows")
        require(result.shape[1] <= input.width, "the result's width")
        self.result = result

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef RowRange rows = self.input.shard_rows(shard)
        cdef Py_ssize_t row, n_bytes = self.result.shape[1] * sizeof(float)
        for row in range(rows.start, rows.stop):
            memcpy(&self.result[rows.data_rows[row], 0], self.input.value_row(row), n_bytes)


@cython.final
cdef class CsrInput:
    """The arrays of a CSR matrix, checked once so that layers can index them without checks."""

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] columns
    cdef const float[::1] values
    cdef Py_ssize_t n_rows, n_columns

    def __init__(self, starts, columns, values, n_columns):
        self.starts = starts
        self.columns = columns
        self.values = values
        self.n_rows = len(starts) - 1
        self.n_columns = n_columns
        require(np.diff(starts, prepend=0).min() >= 0, "the row starts")
        require(starts[self.n_rows] <= len(columns) == len(values), "the entries")
        require(0 <= columns.min(initial=0) <= columns.max(initial=0) < n_columns, "the columns")

    cdef inline SparseEntries row(self, Py_ssize_t row) noexcept nogil:
        cdef int64_t start = self.starts[row], stop = self.starts[row + 1]
        return SparseEntries(&self.columns[start], &self.values[start], stop - start)


@cython.final
cdef class SparseInput(Layer):
    """Fills a tensor with a batch's rows of a sparse matrix, made dense."""

    cdef CsrInput data

    def __init__(self, CsrInput data not None, Tensor output):
        self.connect(output, output)
        require(data.n_rows == output.n_data_rows and data.n_columns <= output.width, "the data")
        self.data = data

    cdef void forward(self, const Shard* shard) noexcept nogil:
        cdef RowRange rows = self.output.shard_rows(shard)
        cdef Py_ssize_t row, i
        cdef SparseEntries entries
        for row in range(rows.start, rows.stop):
            entries = self.data.row(rows.data_rows[row])
            memset(self.output.value_row(row), 0, self.output.width * sizeof(float))
            for i in range(entries.n):
                self.output.value_row(row)[entries.columns[i]] = entries.values[i]
