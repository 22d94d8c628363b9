"""Counts co-occurrences, one row of the matrix at a time.

An inverted index lists where each word occurs. A word's row is summed in a dense table that stays
in the cache, and is read out in order of column, so nothing is hashed, sorted or shared. Weights
are fixed-point integers, which makes a sum the same in any order: on any number of threads, with
any memory budget, and on both sides of the diagonal.
"""

import numpy as np

cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from common.scratch cimport allocate
from common.simd cimport lowest_bit, prefetch
from text.tokens cimport LINE_END

cdef enum:
    # This many occurrences ahead, a window's words are prefetched, and then its sums.
    WORDS_AHEAD = 48
    SUMS_AHEAD = 12
    MAX_CACHED_COLUMNS = 1 << 17  # A table of so few sums stays in the cache, without prefetching.

INDEX_PADDING = WORDS_AHEAD  # the positions that must follow those of the last word

ctypedef struct PartialCounts:  # the fixed-point counts of a part of the text, as CSR
    const int64_t* row_starts
    const int32_t* columns
    const uint64_t* sums


cdef PartialCounts view_partial_counts(
    const int64_t[::1] row_starts, const int32_t[::1] columns, const uint64_t[::1] sums,
    Py_ssize_t n_words,
) except *:
    """Check the lengths of the arrays, and return pointers to them."""
    if row_starts.shape[0] != n_words + 1 or not (
        row_starts[n_words] <= columns.shape[0] == sums.shape[0]
    ):
        raise ValueError("the rows of partial counts do not fit their entries")
    return PartialCounts(&row_starts[0], &columns[0], &sums[0])


@cython.final
cdef class RowCounter:
    """One thread's table, in which it sums a row of the matrix.

    A neighbour at distance `d` adds `weights[side, d - 1]` to the column that is its id plus
    `first_columns[side, d - 1]`. Side 0 is the left, and side 1 the right.
    """

    cdef const uint64_t[:, ::1] weights
    cdef const int32_t[:, ::1] first_columns
    cdef int[2] radii  # the greatest distance that has a weight, on each side
    cdef Py_ssize_t n_words
    cdef uint64_t[::1] sums  # of the current row, by column; all zero between rows
    cdef int32_t[::1] used_columns  # those whose sum is not zero, in no order
    cdef uint64_t[::1] column_bits  # a bit for each column
    cdef uint64_t[::1] summary_bits  # a bit for each element of `column_bits`

    def __init__(
        self, const uint64_t[:, ::1] weights, const int32_t[:, ::1] first_columns,
        Py_ssize_t n_words,
    ):
        if np.shape(weights) != np.shape(first_columns) or weights.shape[0] != 2:
            raise ValueError("weights and first_columns need one row for each side")
        if np.min(first_columns) < 0:
            raise ValueError("first_columns must not be negative")
        self.weights = weights
        self.first_columns = first_columns
        self.n_words = n_words
        for side in range(2):
            self.radii[side] = np.flatnonzero(weights[side]).max(initial=-1) + 1
        cdef Py_ssize_t n_columns = n_words + int(np.max(first_columns))
        self.sums = np.zeros(n_columns, np.uint64)
        self.used_columns = np.empty(n_columns + 1, np.int32)
        self.column_bits = np.zeros(n_columns // 64 + 1, np.uint64)
        self.summary_bits = np.zeros(n_columns // (64 * 64) + 1, np.uint64)

    def count_rows(
        self, const int32_t[::1] words, const int32_t[::1] positions,
        const int64_t[::1] word_starts, Py_ssize_t start, list partials, double unit,
    ):
        """Return `(row_lengths, columns, values)` of some rows, from row `start` on.

        Word `start + i` occurs in `words` at `positions[word_starts[i]:word_starts[i + 1]]`. The
        caller must ensure that the whole window of each of the `positions` lies within `words`.

        The rows are these counts plus `partials`, each of which is `(row_starts, columns, sums)`.
        The values are the sums times `unit`, as float32. If `unit` is 0, they are the sums.
        """
        cdef Py_ssize_t row, i, n_used, n_entries = 0, n_partials = len(partials)
        cdef Py_ssize_t stop = start + word_starts.shape[0] - 1
        if not 0 <= start <= stop <= self.n_words:
            raise ValueError(f"there are no rows {start} to {stop}")
        if word_starts[0] < 0 or word_starts[stop - start] + WORDS_AHEAD > positions.shape[0]:
            raise ValueError("the positions do not fit the words, or lack their padding")
        cdef list memory = []
        cdef PartialCounts* views = <PartialCounts*>allocate(
            memory, n_partials * sizeof(PartialCounts)
        )
        cdef Py_ssize_t n_occurrences = word_starts[stop - start] - word_starts[0]
        cdef Py_ssize_t max_entries = n_occurrences * np.count_nonzero(self.weights)
        for i in range(n_partials):
            views[i] = view_partial_counts(
                partials[i][0], partials[i][1], partials[i][2], self.n_words
            )
            max_entries += views[i].row_starts[stop] - views[i].row_starts[start]
        max_entries = min(max_entries, (stop - start) * self.sums.shape[0])

        lengths_array = np.empty(stop - start, np.int64)
        columns_array = np.empty(max_entries, np.int32)
        values_array = np.empty(max_entries, np.float32 if unit else np.uint64)
        cdef int64_t[::1] row_lengths = lengths_array
        cdef int32_t[::1] columns = columns_array
        cdef char* values = <char*><size_t>values_array.ctypes.data
        with nogil:
            for row in range(start, stop):
                n_used = self.add_windows(
                    &words[0], &positions[word_starts[row - start]],
                    word_starts[row - start + 1] - word_starts[row - start],
                )
                for i in range(n_partials):
                    n_used = self.add_partial_row(views[i], row, n_used)
                self.sort_used_columns(n_used, &columns[n_entries])
                for i in range(n_entries, n_entries + n_used):
                    if unit:
                        (<float*>values)[i] = <int64_t>self.sums[columns[i]] * unit
                    else:
                        (<uint64_t*>values)[i] = self.sums[columns[i]]
                    self.sums[columns[i]] = 0
                row_lengths[row - start] = n_used
                n_entries += n_used
        return lengths_array, columns_array[:n_entries], values_array[:n_entries]

    cdef inline Py_ssize_t add_windows(
        self, const int32_t* words, const int32_t* positions, Py_ssize_t n_positions
    ) noexcept nogil:
        """Add the window around each of the positions. Return the number of used columns."""
        # Only a constant flag leaves the test out of the inner loop.
        if self.sums.shape[0] > MAX_CACHED_COLUMNS:
            return add_windows(self, words, positions, n_positions, True)
        return add_windows(self, words, positions, n_positions, False)

    cdef Py_ssize_t add_partial_row(
        self, PartialCounts partial, Py_ssize_t row, Py_ssize_t n_used
    ) noexcept nogil:
        """Add a row of partial counts. Return the new number of used columns."""
        cdef Py_ssize_t i
        for i in range(partial.row_starts[row], partial.row_starts[row + 1]):
            self.used_columns[n_used] = partial.columns[i]
            n_used += self.sums[partial.columns[i]] == 0
            self.sums[partial.columns[i]] += partial.sums[i]
        return n_used

    cdef void sort_used_columns(self, Py_ssize_t n_used, int32_t* sorted_columns) noexcept nogil:
        """Write the used columns in order, by setting their bits and then scanning the bitmap.

        `summary_bits` lets the scan skip the empty parts. Both bitmaps end as zeros again.
        """
        cdef uint64_t* column_bits = &self.column_bits[0]
        cdef uint64_t* summary_bits = &self.summary_bits[0]
        cdef uint64_t summary, bits
        cdef Py_ssize_t i, column, element
        if not n_used:
            return
        for i in range(n_used):
            column = self.used_columns[i]
            element = column >> 6
            column_bits[element] |= 1ULL << (column & 63)
            summary_bits[element >> 6] |= 1ULL << (element & 63)
        for i in range(self.summary_bits.shape[0]):
            summary = summary_bits[i]
            if not summary:
                continue
            summary_bits[i] = 0
            while summary:
                element = 64 * i + lowest_bit(summary)
                summary &= summary - 1
                bits = column_bits[element]
                column_bits[element] = 0
                while bits:
                    sorted_columns[0] = 64 * element + lowest_bit(bits)
                    sorted_columns += 1
                    bits &= bits - 1


cdef inline Py_ssize_t add_windows(
    RowCounter counter, const int32_t* words, const int32_t* positions, Py_ssize_t n_positions,
    bint prefetches_sums,
) noexcept nogil:
    """Do the work of `RowCounter.add_windows`."""
    cdef const int32_t* upcoming
    cdef const int32_t* neighbour
    cdef const uint64_t* weights
    cdef const int32_t* first_columns
    cdef uint64_t* sums = &counter.sums[0]
    cdef int32_t* used_columns = &counter.used_columns[0]
    cdef int[2] radii = counter.radii
    cdef Py_ssize_t i, side, d, column, n_used = 0
    for i in range(n_positions):
        upcoming = words + positions[i + WORDS_AHEAD]
        prefetch(upcoming - radii[0])
        prefetch(upcoming)
        prefetch(upcoming + radii[1])
        for side in range(2):
            neighbour = words + positions[i]
            upcoming = words + positions[i + SUMS_AHEAD]
            weights = &counter.weights[side, 0]
            first_columns = &counter.first_columns[side, 0]
            for d in range(radii[side]):
                neighbour += 2 * side - 1  # one step to the left, or to the right
                if neighbour[0] == LINE_END:
                    break
                upcoming += 2 * side - 1
                if weights[d]:
                    if prefetches_sums:
                        prefetch(sums + upcoming[0] + first_columns[d])
                    column = neighbour[0] + first_columns[d]
                    used_columns[n_used] = column  # It stays only if the column is new.
                    n_used += sums[column] == 0
                    sums[column] += weights[d]
    return n_used


def split_column_blocks(
    const int64_t[::1] row_lengths, const int32_t[::1] columns, const float[::1] values,
    Py_ssize_t n_blocks, int32_t block_width,
):
    """Cut rows with sorted columns into blocks of columns, each of which begins at column 0.

    Return `(row_lengths, columns, values)` for each block.
    """
    if not np.sum(row_lengths) == columns.shape[0] == values.shape[0]:
        raise ValueError("the rows do not fit the entries")
    lengths_array = np.empty((n_blocks, row_lengths.shape[0]), np.int64)
    columns_array = np.empty(columns.shape[0], np.int32)
    values_array = np.empty(columns.shape[0], np.float32)
    cdef int64_t[:, ::1] new_lengths = lengths_array
    cdef int32_t[::1] new_columns = columns_array
    cdef float[::1] new_values = values_array
    cdef int64_t[::1] cursors = np.cumsum(row_lengths) - row_lengths  # each row's next entry
    cdef int64_t[::1] block_starts = np.zeros(n_blocks + 1, np.int64)
    cdef Py_ssize_t block, row, i, row_stop, first_column, n_written = 0
    with nogil:
        for block in range(n_blocks):
            first_column = block * block_width
            row_stop = 0
            for row in range(row_lengths.shape[0]):
                row_stop += row_lengths[row]
                i = cursors[row]
                while i < row_stop and columns[i] < first_column + block_width:
                    new_columns[n_written] = columns[i] - first_column
                    new_values[n_written] = values[i]
                    n_written += 1
                    i += 1
                new_lengths[block, row] = i - cursors[row]
                cursors[row] = i
            block_starts[block + 1] = n_written
    blocks = [slice(block_starts[block], block_starts[block + 1]) for block in range(n_blocks)]
    return [
        (lengths, columns_array[entries], values_array[entries])
        for lengths, entries in zip(lengths_array, blocks)
    ]
