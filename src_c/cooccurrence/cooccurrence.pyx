"""Co-occurrence counts, one row at a time.

An index lists where each word occurs. A row is then summed in a table that stays in the cache and
comes out sorted, so nothing is hashed, sorted or shared. Weights are integers, which makes a sum
the same in any order: for any threads, any memory budget, and on both sides of the diagonal.
"""

import numpy as np

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t, uint64_t

from common.simd cimport lowest_bit, prefetch
from text.tokens cimport LINE_END

cdef enum:
    AHEAD = 12  # occurrences

ctypedef struct Run:  # the counts of an earlier shard
    const int64_t* row_starts
    const int32_t* columns
    const uint64_t* sums


cdef Run as_run(
    const int64_t[::1] row_starts, const int32_t[::1] columns, const uint64_t[::1] sums,
    Py_ssize_t n_words,
) except *:
    if row_starts.shape[0] != n_words + 1 or not (
        row_starts[n_words] <= columns.shape[0] == sums.shape[0]
    ):
        raise ValueError("a run's rows do not fit its entries")
    return Run(&row_starts[0], &columns[0], &sums[0])


@cython.final
cdef class Shard:
    """A stretch of text without its rare words, and the places of each word in it.

    Up to `reach` words on either side of the stretch are kept as context only.
    """

    cdef int32_t[::1] words
    cdef int32_t[::1] places
    cdef int64_t[::1] first_places
    cdef Py_ssize_t n_words
    cdef int reach

    def __init__(
        self, const int32_t[::1] tokens, Py_ssize_t start, Py_ssize_t stop, uint32_t n_words,
        int reach,
    ):
        if not 0 <= start <= stop <= min(tokens.shape[0], start + INT32_MAX // 2) or reach < 1:
            raise ValueError("the shard is outside the text, or too long")
        self.n_words, self.reach = n_words, reach
        self.words = np.empty(stop - start + 2 * reach + 3, np.int32)
        self.places = np.zeros(stop - start + AHEAD, np.int32)
        self.first_places = np.zeros(n_words + 2, np.int64)
        cdef int32_t* words = &self.words[0]
        cdef int64_t* firsts = &self.first_places[0]
        cdef Py_ssize_t i = start - 1, left = reach + 1, n = reach + 1, end
        with nogil:
            while i >= 0 and left > 1 and tokens[i] != LINE_END:
                words[left - 1] = tokens[i]
                left -= <uint32_t>tokens[i] < n_words
                i -= 1
            words[left - 1] = LINE_END
            for i in range(start, stop):
                words[n] = tokens[i]
                n += (<uint32_t>tokens[i] < n_words) | (tokens[i] == LINE_END)
            end, i = n, stop
            while i < tokens.shape[0] and n < end + reach and tokens[i] != LINE_END:
                words[n] = tokens[i]
                n += <uint32_t>tokens[i] < n_words
                i += 1
            words[n] = LINE_END

            # A counting sort. Each word's start is kept one entry late until its places are in.
            for i in range(reach + 1, end):
                if words[i] != LINE_END:
                    firsts[words[i] + 2] += 1
            for i in range(n_words):
                firsts[i + 2] += firsts[i + 1]
            for i in range(reach + 1, end):
                if words[i] != LINE_END:
                    self.places[firsts[words[i] + 1]] = i
                    firsts[words[i] + 1] += 1

    def occurrences(self):
        """Return the running total of the words' counts, from 0."""
        return np.array(self.first_places[:self.n_words + 1])


@cython.final
cdef class Counter:
    """One thread's table. A word at distance `d` adds `weights[side, d - 1]` to the column of its
    id plus `shifts[side, d - 1]`, where side 0 is the left."""

    cdef const uint64_t[:, ::1] weights
    cdef const int32_t[:, ::1] shifts
    cdef int[2] reaches
    cdef Py_ssize_t n_words
    cdef uint64_t[::1] sums
    cdef int32_t[::1] touched
    cdef uint64_t[::1] marks, coarse_marks

    def __init__(
        self, const uint64_t[:, ::1] weights, const int32_t[:, ::1] shifts, Py_ssize_t n_words
    ):
        if np.shape(weights) != np.shape(shifts) or weights.shape[0] != 2 or np.min(shifts) < 0:
            raise ValueError("weights and shifts need one row for each side")
        self.weights, self.shifts, self.n_words = weights, shifts, n_words
        for side in range(2):
            self.reaches[side] = np.flatnonzero(weights[side]).max(initial=-1) + 1
        cdef Py_ssize_t n_columns = n_words + int(np.max(shifts))
        self.sums, self.touched = np.zeros(n_columns, np.uint64), np.empty(n_columns + 1, np.int32)
        self.marks = np.zeros(n_columns // 64 + 1, np.uint64)
        self.coarse_marks = np.zeros(n_columns // 4096 + 1, np.uint64)

    def count(
        self, Shard shard not None, Py_ssize_t start, Py_ssize_t stop, list runs, double unit
    ):
        """Return `(lengths, columns, values)` of some rows, with those of earlier `runs` added.

        A run is `(row_starts, columns, sums)`. Values are float32 multiples of `unit`, or, if that
        is 0, the integer sums.
        """
        cdef Py_ssize_t row, i, n, n_entries = 0, n_runs = len(runs)
        if shard.n_words != self.n_words or shard.reach < self.weights.shape[1]:
            raise ValueError("the shard is for another vocabulary or a shorter window")
        if not 0 <= start <= stop <= self.n_words:
            raise ValueError(f"there are no rows {start} to {stop}")
        cdef uint64_t[::1] memory = np.empty(n_runs * sizeof(Run) // 8, np.uint64)
        cdef Run* earlier = <Run*>&memory[0]
        for i in range(n_runs):
            earlier[i] = as_run(runs[i][0], runs[i][1], runs[i][2], self.n_words)
        cdef Py_ssize_t most = np.count_nonzero(self.weights) * (
            shard.first_places[stop] - shard.first_places[start]
        ) + sum([run[0][stop] - run[0][start] for run in runs])
        most = min(most, (stop - start) * self.sums.shape[0])
        all_lengths, all_columns = np.empty(stop - start, np.int64), np.empty(most, np.int32)
        all_values = np.empty(most, np.float32 if unit else np.uint64)
        cdef int64_t[::1] lengths = all_lengths
        cdef int32_t[::1] columns = all_columns
        cdef char* values = <char*><size_t>all_values.ctypes.data
        with nogil:
            for row in range(start, stop):
                n = self.add_windows(shard, row)
                for i in range(n_runs):
                    n = self.add_run(earlier[i], row, n)
                self.sort_columns(n, &columns[n_entries])
                for i in range(n_entries, n_entries + n):
                    if unit:
                        (<float*>values)[i] = <int64_t>self.sums[columns[i]] * unit
                    else:
                        (<uint64_t*>values)[i] = self.sums[columns[i]]
                    self.sums[columns[i]] = 0
                lengths[row - start] = n
                n_entries += n
        return all_lengths, all_columns[:n_entries], all_values[:n_entries]

    cdef Py_ssize_t add_windows(self, Shard shard, Py_ssize_t row) noexcept nogil:
        """Add the windows around each occurrence; return how many columns that touched."""
        cdef const int32_t* words = &shard.words[0]
        cdef const int32_t* places = &shard.places[0]
        cdef const int32_t* near
        cdef const uint64_t* weights
        cdef const int32_t* shifts
        cdef uint64_t* sums = &self.sums[0]
        cdef int32_t* touched = &self.touched[0]
        cdef int[2] reaches = self.reaches
        cdef Py_ssize_t i, side, d, column, n = 0
        for i in range(shard.first_places[row], shard.first_places[row + 1]):
            near = words + places[i + AHEAD]
            prefetch(near - reaches[0])
            prefetch(near)
            prefetch(near + reaches[1])
            for side in range(2):
                near = words + places[i]
                weights, shifts = &self.weights[side, 0], &self.shifts[side, 0]
                for d in range(reaches[side]):
                    near += 2 * side - 1
                    if near[0] == LINE_END:
                        break
                    if weights[d]:
                        column = near[0] + shifts[d]
                        touched[n] = column
                        n += sums[column] == 0
                        sums[column] += weights[d]
        return n

    cdef Py_ssize_t add_run(self, Run run, Py_ssize_t row, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(run.row_starts[row], run.row_starts[row + 1]):
            self.touched[n] = run.columns[i]
            n += self.sums[run.columns[i]] == 0
            self.sums[run.columns[i]] += run.sums[i]
        return n

    cdef void sort_columns(self, Py_ssize_t n, int32_t* columns) noexcept nogil:
        """Write the touched columns in order, by way of a bitmap with two levels."""
        cdef uint64_t* marks = &self.marks[0]
        cdef uint64_t* coarse_marks = &self.coarse_marks[0]
        cdef uint64_t coarse, fine
        cdef Py_ssize_t i, word
        for i in range(n):
            marks[self.touched[i] >> 6] |= 1ULL << (self.touched[i] & 63)
            coarse_marks[self.touched[i] >> 12] |= 1ULL << (self.touched[i] >> 6 & 63)
        for i in range(self.coarse_marks.shape[0] if n else 0):
            coarse, coarse_marks[i] = coarse_marks[i], 0
            while coarse:
                word = 64 * i + lowest_bit(coarse)
                coarse &= coarse - 1
                fine, marks[word] = marks[word], 0
                while fine:
                    columns[0] = 64 * word + lowest_bit(fine)
                    columns += 1
                    fine &= fine - 1
