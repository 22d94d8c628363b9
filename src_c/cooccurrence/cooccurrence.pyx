"""Counts co-occurrences, one row of the matrix at a time.

An inverted index lists where each word occurs. A word's row is summed in a dense table that stays
in the cache, and is read out in order of column, so nothing is hashed, sorted or shared. Weights
are fixed-point integers, which makes a sum the same in any order: on any number of threads, with
any memory budget, and on both sides of the diagonal.
"""

import numpy as np

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t, uint64_t

from common.scratch cimport allocate
from common.simd cimport lowest_bit, prefetch
from text.tokens cimport LINE_END

cdef enum:
    PREFETCH_AHEAD = 12  # occurrences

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
cdef class IndexedChunk:
    """A copy of `tokens[start:stop]` with an inverted index. Ids from `n_words` on are dropped.

    Up to `radius` words on either side of the chunk are copied too, to serve only as contexts.
    """

    cdef int32_t[::1] words  # the left margin, the chunk and the right margin, between line ends
    # Word `w` occurs in `words` at `positions[word_starts[w]:word_starts[w + 1]]`.
    cdef int32_t[::1] positions
    cdef int64_t[::1] word_starts
    cdef Py_ssize_t n_words
    cdef int radius

    def __init__(
        self, const int32_t[::1] tokens, Py_ssize_t start, Py_ssize_t stop, uint32_t n_words,
        int radius,
    ):
        if not 0 <= start <= stop <= min(tokens.shape[0], start + INT32_MAX // 2) or radius < 1:
            raise ValueError("the chunk is outside the text, or too long")
        self.n_words = n_words
        self.radius = radius
        self.words = np.empty(stop - start + 2 * radius + 3, np.int32)
        self.positions = np.zeros(stop - start + PREFETCH_AHEAD, np.int32)
        self.word_starts = np.zeros(n_words + 2, np.int64)
        cdef Py_ssize_t chunk_stop
        with nogil:
            chunk_stop = self.copy_words(&tokens[0], tokens.shape[0], start, stop)
            self.index_words(radius + 1, chunk_stop)

    def cumulative_counts(self):
        """Return, for each word and one more, how many words of the chunk have a lower id."""
        return np.array(self.word_starts[:self.n_words + 1])

    cdef Py_ssize_t copy_words(
        self, const int32_t* tokens, Py_ssize_t n_tokens, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil:
        """Fill `words`, with the chunk from position `radius + 1` on. Return where the chunk ends.

        Every token is written, and a dropped one is overwritten by the next, which needs no branch.
        """
        cdef int32_t* words = &self.words[0]
        cdef uint32_t n_words = self.n_words
        cdef Py_ssize_t chunk_stop, radius = self.radius
        cdef Py_ssize_t i = start - 1, position = radius
        while i >= 0 and position > 0 and tokens[i] != LINE_END:  # the left margin, backwards
            words[position] = tokens[i]
            position -= <uint32_t>tokens[i] < n_words
            i -= 1
        words[position] = LINE_END

        position = radius + 1
        for i in range(start, stop):
            words[position] = tokens[i]
            position += (<uint32_t>tokens[i] < n_words) | (tokens[i] == LINE_END)
        chunk_stop = position

        i = stop
        while i < n_tokens and position < chunk_stop + radius and tokens[i] != LINE_END:
            words[position] = tokens[i]
            position += <uint32_t>tokens[i] < n_words
            i += 1
        words[position] = LINE_END
        return chunk_stop

    cdef void index_words(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Fill `positions` and `word_starts` for `words[start:stop]`, by a counting sort."""
        cdef const int32_t* words = &self.words[0]
        cdef int64_t* word_starts = &self.word_starts[0]
        cdef Py_ssize_t i
        for i in range(start, stop):
            if words[i] != LINE_END:
                word_starts[words[i] + 2] += 1
        for i in range(self.n_words):
            word_starts[i + 2] += word_starts[i + 1]
        # Entry `w + 1` is now the start of word `w`. It serves as that word's cursor, and so ends
        # as the start of word `w + 1`.
        for i in range(start, stop):
            if words[i] != LINE_END:
                self.positions[word_starts[words[i] + 1]] = i
                word_starts[words[i] + 1] += 1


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
        self, IndexedChunk chunk not None, Py_ssize_t start, Py_ssize_t stop, list partials,
        double unit,
    ):
        """Return `(row_lengths, columns, values)` of the rows from `start` to `stop`.

        They are the chunk's counts plus `partials`, each of which is `(row_starts, columns, sums)`.
        The values are the sums times `unit`, as float32. If `unit` is 0, they are the sums.
        """
        cdef Py_ssize_t row, i, n_used, n_entries = 0, n_partials = len(partials)
        if chunk.n_words != self.n_words or chunk.radius < self.weights.shape[1]:
            raise ValueError("the chunk is for another vocabulary or a shorter window")
        if not 0 <= start <= stop <= self.n_words:
            raise ValueError(f"there are no rows {start} to {stop}")
        cdef list memory = []
        cdef PartialCounts* views = <PartialCounts*>allocate(
            memory, n_partials * sizeof(PartialCounts)
        )
        cdef Py_ssize_t n_occurrences = chunk.word_starts[stop] - chunk.word_starts[start]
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
                n_used = self.add_windows(chunk, row)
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

    cdef Py_ssize_t add_windows(self, IndexedChunk chunk, Py_ssize_t word) noexcept nogil:
        """Add the window of each occurrence of a word. Return the number of used columns."""
        cdef const int32_t* words = &chunk.words[0]
        cdef const int32_t* positions = &chunk.positions[0]
        cdef const int32_t* upcoming
        cdef const int32_t* neighbour
        cdef const uint64_t* weights
        cdef const int32_t* first_columns
        cdef uint64_t* sums = &self.sums[0]
        cdef int32_t* used_columns = &self.used_columns[0]
        cdef int[2] radii = self.radii
        cdef Py_ssize_t i, side, d, column, n_used = 0
        for i in range(chunk.word_starts[word], chunk.word_starts[word + 1]):
            upcoming = words + positions[i + PREFETCH_AHEAD]
            prefetch(upcoming - radii[0])
            prefetch(upcoming)
            prefetch(upcoming + radii[1])
            for side in range(2):
                neighbour = words + positions[i]
                weights = &self.weights[side, 0]
                first_columns = &self.first_columns[side, 0]
                for d in range(radii[side]):
                    neighbour += 2 * side - 1  # one step to the left, or to the right
                    if neighbour[0] == LINE_END:
                        break
                    if weights[d]:
                        column = neighbour[0] + first_columns[d]
                        used_columns[n_used] = column  # It stays only if the column is new.
                        n_used += sums[column] == 0
                        sums[column] += weights[d]
        return n_used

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
