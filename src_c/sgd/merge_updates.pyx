"""Adds up changes that were made to one row without knowing of each other.

Unrelated changes should add, but a correction that several made must count once, or the sum
overshoots. So a row gets `sum(d) * min(1, sum(|d|^2) / |sum(d)|^2)`: the sum of orthogonal changes,
and the mean of equal ones. The changes come from workers, or from the words that share an n-gram.
"""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from common.rng cimport mix_bits, random_below
from common.rows cimport check_padded, mean_of_rows, prefetch_row, squared_length
from common.scratch cimport allocate
from common.simd cimport LANES, v_fill, v_load, v_store, v_sum, v_zero, vfloat

cdef enum:
    PREFETCH_AHEAD = 8  # rows
    RUN_BITS = 6  # Runs of 2**6 rows go to the same thread, because a run is quicker to walk.


cdef inline void add_damped_sum(
    float* row, float* total, float sum_of_squares, Py_ssize_t width
) noexcept nogil:
    """Add `total * min(1, sum_of_squares / |total|^2)` to `row`, and set `total` to zero.

    `total` is a sum of changes, and `sum_of_squares` the sum of their squared lengths.
    """
    cdef Py_ssize_t i
    cdef float total_square = squared_length(total, width)
    cdef vfloat damping = v_fill(
        sum_of_squares / total_square if total_square > sum_of_squares else 1
    )
    for i in range(width // LANES):
        v_store(row + i * LANES, v_load(row + i * LANES) + damping * v_load(total + i * LANES))
        v_store(total + i * LANES, v_zero())


cdef int check_row_numbers(const int32_t[::1] rows, Py_ssize_t n_rows) except -1:
    cdef Py_ssize_t i
    cdef uint32_t highest = 0  # A negative number counts as a very high one.
    for i in range(rows.shape[0]):
        highest = max(highest, <uint32_t>rows[i])
    if rows.shape[0] and highest >= n_rows:
        raise ValueError(f"a row lies outside the {n_rows} that there are")
    return 0


def merge_copies(float[:, ::1] matrix, const int32_t[::1] rows, list copies):
    """Add to `matrix[rows[i]]` the damped sum of the changes in row `i` of every copy.

    Each copy began as `matrix[rows]`, and has been trained since.
    """
    cdef Py_ssize_t i, j, k, width = matrix.shape[1], n_copies = len(copies)
    cdef const float[:, ::1] copy
    cdef list memory = []
    cdef const float** starts = <const float**>allocate(memory, n_copies * sizeof(float*))
    cdef float* total = <float*>allocate(memory, width * sizeof(float))
    cdef float* row
    cdef vfloat change, summed, squares
    check_padded(matrix, matrix.shape[0], width)
    check_row_numbers(rows, matrix.shape[0])
    for k, copy in enumerate(copies):
        if copy.shape[0] != rows.shape[0] or copy.shape[1] != width:
            raise ValueError(f"each copy must have {rows.shape[0]} rows of {width}")
        starts[k] = &copy[0, 0]
    with nogil:
        for i in range(rows.shape[0]):
            prefetch_row(&matrix[rows[min(i + PREFETCH_AHEAD, rows.shape[0] - 1)], 0], width)
            row = &matrix[rows[i], 0]
            squares = v_zero()
            for j in range(width // LANES):
                summed = v_zero()
                for k in range(n_copies):
                    change = v_load(starts[k] + i * width + j * LANES) - v_load(row + j * LANES)
                    summed = summed + change
                    squares = squares + change * change
                v_store(total + j * LANES, summed)
            add_damped_sum(row, total, v_sum(squares), width)


@cython.final
cdef class WordComposer:
    """Composes words from rows of `matrix`, and carries changes of the words back to those rows.

    Word `w` is the mean of `matrix[rows[offsets[w]:offsets[w + 1]]]`. The first of those rows
    is the word's own, and the others are shared n-grams.
    """

    cdef float[:, ::1] matrix
    cdef const int64_t[::1] offsets
    cdef const int32_t[::1] rows
    cdef Py_ssize_t n_words, max_rows_per_word

    def __init__(self, matrix, offsets, rows):
        self.matrix = matrix
        self.offsets = offsets
        self.rows = rows
        self.n_words = len(offsets) - 1
        self.max_rows_per_word = np.diff(offsets).max()
        check_padded(matrix, len(matrix), matrix.shape[1])
        check_row_numbers(rows, len(matrix))
        if offsets[0] != 0 or offsets.max() != len(rows) or np.diff(offsets).min() < 1:
            raise ValueError("every word needs a row")

    def compose(self, const int32_t[::1] words, float[:, ::1] vectors, float[:, ::1] copies):
        """Write the vector of each `words[i]` to `vectors[words[i]]` and to `copies[i]`."""
        cdef Py_ssize_t i, k, n_rows, first, width = self.matrix.shape[1]
        cdef list memory = []
        cdef float** addresses = <float**>allocate(memory, self.max_rows_per_word * sizeof(float*))
        check_row_numbers(words, self.n_words)
        check_padded(vectors, self.n_words, width)
        check_padded(copies, words.shape[0], width)
        with nogil:
            for i in range(words.shape[0]):
                first = self.offsets[words[i]]
                n_rows = self.offsets[words[i] + 1] - first
                for k in range(n_rows):
                    addresses[k] = &self.matrix[self.rows[first + k], 0]
                    prefetch_row(addresses[k], width)
                mean_of_rows(addresses, n_rows, width, &vectors[words[i], 0], &copies[i, 0])

    def update_own_rows(
        self,
        const int32_t[::1] words,
        const float[:, ::1] vectors,
        float[:, ::1] copies,
        float own_share,
    ):
        """Move each word's own row, and replace `copies[i]` by the step for its n-grams.

        The own row takes `own_share` times that step. The steps are as long as they must be for
        the mean of the rows to go from `copies[i]` to `vectors[words[i]]`.
        """
        cdef Py_ssize_t i, j, first, n_rows, width = self.matrix.shape[1]
        cdef const float* trained
        cdef float* own_row
        cdef float gain
        check_row_numbers(words, self.n_words)
        check_padded(vectors, self.n_words, width)
        check_padded(copies, words.shape[0], width)
        with nogil:
            for i in range(words.shape[0]):
                first = self.offsets[words[i]]
                n_rows = self.offsets[words[i] + 1] - first
                gain = n_rows / (n_rows - 1 + own_share)
                trained = &vectors[words[i], 0]
                own_row = &self.matrix[self.rows[first], 0]
                for j in range(width):
                    copies[i, j] = gain * (trained[j] - copies[i, j])
                    own_row[j] += own_share * copies[i, j]

    def list_uses(self, const int32_t[::1] words, uint32_t thread, uint32_t n_threads):
        """Return `row << 32 | i` for each n-gram of each `words[i]` that this thread updates.

        A hash assigns each row of the matrix to one of the threads, so no two write the same row.
        """
        cdef Py_ssize_t i, k, max_uses = 0, n_uses = 0
        cdef uint64_t row
        check_row_numbers(words, self.n_words)
        for i in range(words.shape[0]):
            max_uses += self.offsets[words[i] + 1] - self.offsets[words[i]]
        uses_array = np.empty(max_uses, np.uint64)
        cdef uint64_t[::1] uses = uses_array
        with nogil:
            for i in range(words.shape[0]):
                for k in range(self.offsets[words[i]] + 1, self.offsets[words[i] + 1]):
                    row = self.rows[k]
                    uses[n_uses] = row << 32 | i
                    n_uses += random_below(mix_bits(row >> RUN_BITS), n_threads) == thread
        return uses_array[:n_uses]

    def add_changes(self, const uint64_t[::1] uses, const float[:, ::1] changes):
        """Add to each row of the matrix the damped sum of `changes[i]` over its uses.

        `uses` come from `list_uses`, and must be sorted so that those of one row are adjacent.
        """
        cdef Py_ssize_t i, j, width = self.matrix.shape[1], last = uses.shape[0] - 1
        cdef list memory = []
        cdef float* total = <float*>allocate(memory, width * sizeof(float))
        cdef const float* change
        cdef uint64_t upcoming
        cdef vfloat x, squares = v_zero()
        check_padded(changes, changes.shape[0], width)
        with nogil:
            for i in range(last + 1):
                if uses[i] >> 32 >= <size_t>self.matrix.shape[0] or (
                    <uint32_t>uses[i] >= <size_t>changes.shape[0]
                ):
                    raise ValueError("a use is of another vocabulary")
            for i in range(last + 1):
                upcoming = uses[min(i + PREFETCH_AHEAD, last)]
                prefetch_row(&self.matrix[upcoming >> 32, 0], width)
                prefetch_row(&changes[<uint32_t>upcoming, 0], width)
                change = &changes[<uint32_t>uses[i], 0]
                for j in range(width // LANES):
                    x = v_load(change + j * LANES)
                    squares = squares + x * x
                    v_store(total + j * LANES, v_load(total + j * LANES) + x)
                if i == last or uses[i + 1] >> 32 != uses[i] >> 32:
                    add_damped_sum(&self.matrix[uses[i] >> 32, 0], total, v_sum(squares), width)
                    squares = v_zero()
