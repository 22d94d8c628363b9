"""Adds up changes that were made to one row without knowing of each other.

Unrelated changes should add, but a correction that several made must count once, or the sum
overshoots. So a row gets `sum(d) * min(1, sum(|d|^2) / |sum(d)|^2)`: the sum of orthogonal changes,
and the mean of equal ones. The changes come from workers, or from the words that share an n-gram.
"""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from common.rng cimport random_below, mix_bits
from common.rows cimport check_padded, mean_of_rows, prefetch_row, squared_length
from common.scratch cimport allocate
from common.simd cimport LANES, v_fill, v_load, v_store, v_sum, v_zero, vfloat

cdef enum:
    AHEAD = 8  # rows
    NEIGHBOUR_BITS = 6  # parts go to a share in runs, which are quicker to walk


cdef inline void add_damped(
    float* row, float* total, float squares, Py_ssize_t width
) noexcept nogil:
    """Add a sum of changes, whose squared lengths sum to `squares`, and clear it."""
    cdef Py_ssize_t i
    cdef float length = squared_length(total, width)
    cdef vfloat x = v_fill(squares / length if length > squares else 1)
    for i in range(width // LANES):
        v_store(row + i * LANES, v_load(row + i * LANES) + x * v_load(total + i * LANES))
        v_store(total + i * LANES, v_zero())


cdef int check_rows(const int32_t[::1] rows, Py_ssize_t n_rows) except -1:
    if rows.shape[0] and not 0 <= np.min(rows) <= np.max(rows) < n_rows:
        raise ValueError(f"a row lies outside the {n_rows} that there are")
    return 0


def merge_copies(float[:, ::1] matrix, const int32_t[::1] rows, list copies):
    """Merge row `i` of every copy into `matrix[rows[i]]`, which they all started from."""
    cdef Py_ssize_t i, j, k, width = matrix.shape[1], n_copies = len(copies)
    cdef const float[:, ::1] copy
    cdef list memory = []
    cdef const float** starts = <const float**>allocate(memory, n_copies * sizeof(float*))
    cdef float* total = <float*>allocate(memory, width * sizeof(float))
    cdef float* row
    cdef vfloat change, summed, squares
    check_padded(matrix, matrix.shape[0], width)
    check_rows(rows, matrix.shape[0])
    for k, copy in enumerate(copies):
        if copy.shape[0] != rows.shape[0] or copy.shape[1] != width:
            raise ValueError(f"each copy must have {rows.shape[0]} rows of {width}")
        starts[k] = &copy[0, 0]
    with nogil:
        for i in range(rows.shape[0]):
            prefetch_row(&matrix[rows[min(i + AHEAD, rows.shape[0] - 1)], 0], width)
            row, squares = &matrix[rows[i], 0], v_zero()
            for j in range(width // LANES):
                summed = v_zero()
                for k in range(n_copies):
                    change = v_load(starts[k] + i * width + j * LANES) - v_load(row + j * LANES)
                    summed, squares = summed + change, squares + change * change
                v_store(total + j * LANES, summed)
            add_damped(row, total, v_sum(squares), width)


@cython.final
cdef class Parts:
    """Rows of `matrix` that make up words: `w` is the mean of `parts[starts[w]:starts[w + 1]]`."""

    cdef float[:, ::1] matrix
    cdef const int64_t[::1] starts
    cdef const int32_t[::1] parts
    cdef Py_ssize_t n_words, most

    def __init__(self, matrix, starts, parts):
        self.matrix, self.starts, self.parts = matrix, starts, parts
        self.n_words, self.most = len(starts) - 1, np.diff(starts).max()
        check_padded(matrix, len(matrix), matrix.shape[1])
        check_rows(parts, len(matrix))
        if starts[0] != 0 or starts.max() != len(parts) or np.diff(starts).min() < 1:
            raise ValueError("every word needs a part")

    def compose(self, const int32_t[::1] words, float[:, ::1] vectors, float[:, ::1] copies):
        """Write the vector of each `words[i]` to `vectors[words[i]]` and to `copies[i]`."""
        cdef Py_ssize_t i, k, n, first, width = self.matrix.shape[1]
        cdef list memory = []
        cdef float** rows = <float**>allocate(memory, self.most * sizeof(float*))
        check_rows(words, self.n_words)
        check_padded(vectors, self.n_words, width)
        check_padded(copies, words.shape[0], width)
        with nogil:
            for i in range(words.shape[0]):
                first = self.starts[words[i]]
                n = self.starts[words[i] + 1] - first
                for k in range(n):
                    rows[k] = &self.matrix[self.parts[first + k], 0]
                    prefetch_row(rows[k], width)
                mean_of_rows(rows, n, width, &vectors[words[i], 0], &copies[i, 0])

    def list_uses(self, const int32_t[::1] words, uint32_t share, uint32_t n_shares):
        """Return `part << 32 | i` for each part of each `words[i]` that is in this share."""
        cdef Py_ssize_t i, k, n = 0
        cdef uint64_t part
        check_rows(words, self.n_words)
        for i in range(words.shape[0]):
            n += self.starts[words[i] + 1] - self.starts[words[i]]
        found = np.empty(n, np.uint64)
        cdef uint64_t[::1] uses = found
        with nogil:
            n = 0
            for i in range(words.shape[0]):
                for k in range(self.starts[words[i]], self.starts[words[i] + 1]):
                    part = self.parts[k]
                    uses[n] = part << 32 | i
                    n += random_below(mix_bits(part >> NEIGHBOUR_BITS), n_shares) == share
        return found[:n]

    def spread(self, const uint64_t[::1] uses, const float[:, ::1] changes):
        """Merge `changes[i]` into the part of each use. Those of one part must be adjacent."""
        cdef Py_ssize_t i, j, width = self.matrix.shape[1], last = uses.shape[0] - 1
        cdef list memory = []
        cdef float* total = <float*>allocate(memory, width * sizeof(float))
        cdef const float* change
        cdef uint64_t coming
        cdef vfloat x, squares = v_zero()
        check_padded(changes, changes.shape[0], width)
        with nogil:
            for i in range(last + 1):
                if uses[i] >> 32 >= <size_t>self.matrix.shape[0] or (
                    <uint32_t>uses[i] >= <size_t>changes.shape[0]
                ):
                    raise ValueError("a use is of another vocabulary")
            for i in range(last + 1):
                coming = uses[min(i + AHEAD, last)]
                prefetch_row(&self.matrix[coming >> 32, 0], width)
                prefetch_row(&changes[<uint32_t>coming, 0], width)
                change = &changes[<uint32_t>uses[i], 0]
                for j in range(width // LANES):
                    x = v_load(change + j * LANES)
                    squares = squares + x * x
                    v_store(total + j * LANES, v_load(total + j * LANES) + x)
                if i == last or uses[i + 1] >> 32 != uses[i] >> 32:
                    add_damped(&self.matrix[uses[i] >> 32, 0], total, v_sum(squares), width)
                    squares = v_zero()
