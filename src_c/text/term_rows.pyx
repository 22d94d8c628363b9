"""Rows of a document-term matrix: counting, pruning and weighting them."""

import numpy as np

cimport cython
from cython cimport floating
from libc.math cimport fabs, log, sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from common.simd cimport highest_bit
from text.tokens cimport LINE_END

cdef enum:
    MAX_RANK_SORT = 48  # For so few terms, comparing all pairs beats the radix sort's buckets.
    MAX_DIGIT_BITS = 11
    N_LOGARITHMS = 64

# This is `1 + log(count)` for small counts.
cdef double[N_LOGARITHMS] SUBLINEAR_TF = [0, *(1 + np.log(np.arange(1, N_LOGARITHMS)))]


cdef int32_t* radix_sort(int32_t* values, int32_t* spare, uint32_t n, int n_bits) noexcept nogil:
    """Sort `n` numbers of `n_bits`, and return whichever of `values` and `spare` they end in."""
    cdef uint32_t[1 << MAX_DIGIT_BITS] starts
    cdef uint32_t i, j, total
    if n <= MAX_RANK_SORT:
        for i in range(n):  # A value's rank is how many precede it, which takes no branch.
            total = 0
            for j in range(n):
                total += values[j] < values[i] + (j < i)
            spare[total] = values[i]
        return spare
    cdef int shift = 0
    cdef int max_bits = min(max(highest_bit(n) + 2, 6), MAX_DIGIT_BITS)
    cdef int n_passes = (n_bits + max_bits - 1) // max_bits
    cdef int bits = (n_bits + n_passes - 1) // n_passes
    cdef uint32_t mask = (1 << bits) - 1
    for _ in range(n_passes):
        memset(starts, 0, sizeof(uint32_t) << bits)
        for i in range(n):
            starts[values[i] >> shift & mask] += 1
        total = 0
        for j in range(mask + 1):
            starts[j], total = total, total + starts[j]
        for i in range(n):
            j = values[i] >> shift & mask
            spare[starts[j]] = values[i]
            starts[j] += 1
        values, spare = spare, values
        shift += bits
    return values


@cython.final
cdef class TermCounts:
    """A block of rows of a document-term matrix of counts, as CSR with sorted columns."""

    cdef int32_t[::1] columns, counts
    cdef int64_t[::1] ends  # of each row's entries
    cdef readonly Py_ssize_t n_rows, n_entries
    cdef Py_ssize_t n_columns

    def __init__(self, int32_t[::1] ids, Py_ssize_t n_columns, const int32_t[::1] new_ids=None):
        """Count `ids`, which has `LINE_END` after each document. The array is overwritten.

        The column of the id `i` is `new_ids[i]`, or `i` without `new_ids`. Ids that have no column
        below `n_columns` are left out.
        """
        cdef Py_ssize_t i, n = 0, n_rows = 0, longest = 0, start = 0
        cdef bint has_new_ids = new_ids is not None
        cdef int32_t id
        with nogil:
            for i in range(ids.shape[0]):
                if ids[i] == LINE_END:
                    n_rows += 1
                    longest = max(longest, i - start)
                    start = i + 1
        if longest >= 1LL << 31:
            raise ValueError("a document has over 2**31 terms")
        self.columns = ids
        self.n_columns = n_columns
        self.counts = np.empty(ids.shape[0], np.int32)
        self.ends = np.empty(n_rows, np.int64)
        cdef int32_t[::1] row = np.empty(2 * longest + 1, np.int32)
        cdef int n_bits = highest_bit(n_columns | 1) + 1
        with nogil:
            for i in range(start):
                id = ids[i]
                if id == LINE_END:
                    self.add_row(radix_sort(&row[0], &row[longest], n, n_bits), n)
                    n = 0
                    continue
                if has_new_ids:
                    id = new_ids[id] if <uint32_t>id < <uint64_t>new_ids.shape[0] else -1
                row[n] = id
                n += <uint32_t>id < <uint64_t>n_columns

    cdef inline void add_row(self, const int32_t* ids, Py_ssize_t n) noexcept nogil:
        """Append a row from `n` sorted ids: each run of equal ids is an entry with its length."""
        cdef Py_ssize_t i
        cdef Py_ssize_t last = self.n_entries - 1
        cdef int32_t previous = -1, count = 0, is_new
        cdef int32_t* columns = &self.columns[0]
        cdef int32_t* counts = &self.counts[0]
        for i in range(n):
            is_new = ids[i] != previous
            previous = ids[i]
            last += is_new
            count = (count & (is_new - 1)) + 1  # The mask restarts the count without a branch.
            columns[last] = previous
            counts[last] = count
        self.ends[self.n_rows] = self.n_entries = last + 1
        self.n_rows += 1

    def count_documents(self, int64_t[::1] totals):
        """Add one to a column's total for each row that has it."""
        cdef Py_ssize_t i
        if totals.shape[0] != self.n_columns:
            raise ValueError("there must be a total for each column")
        with nogil:
            for i in range(self.n_entries):
                totals[self.columns[i]] += 1

    def keep_columns(self, const int32_t[::1] new_columns, Py_ssize_t n_columns):
        """Renumber the columns, without changing their order, and drop those that get -1."""
        cdef Py_ssize_t row, i, start = 0, n_kept = 0
        cdef int32_t column
        if new_columns.shape[0] < self.n_columns:
            raise ValueError("there must be a new number for each column")
        with nogil:
            for row in range(self.n_rows):
                for i in range(start, self.ends[row]):
                    column = new_columns[self.columns[i]]
                    self.columns[n_kept] = column
                    self.counts[n_kept] = self.counts[i]
                    n_kept += <uint32_t>column < <uint64_t>n_columns
                start = self.ends[row]
                self.ends[row] = n_kept
        self.n_entries = n_kept
        self.n_columns = n_columns

    def arrays(self):
        """Return views of the counts, their columns, and where each row ends."""
        n = self.n_entries
        return self.counts.base[:n], self.columns.base[:n], self.ends.base

    def write_tfidf(
        self, floating[::1] values, const floating[::1] weights, *, bint binary, bint sublinear,
        int norm,
    ):
        """Write `tf * weights[column]` for each entry to `values`, and normalise each row.

        `tf` is the count, or 1 if `binary`, and then `1 + log(tf)` if `sublinear`. `weights` may be
        None. `norm` is 1 or 2 for that norm, or 0 for none.
        """
        cdef Py_ssize_t row, i, start = 0
        cdef bint has_weights = weights is not None
        cdef double value, total
        cdef int32_t count
        if values.shape[0] != self.n_entries:
            raise ValueError("there must be a value for each entry")
        if has_weights and weights.shape[0] != self.n_columns:
            raise ValueError("there must be a weight for each column")
        with nogil:
            for row in range(self.n_rows):
                total = 0
                for i in range(start, self.ends[row]):
                    value = count = 1 if binary else self.counts[i]
                    if sublinear:
                        value = SUBLINEAR_TF[count] if count < N_LOGARITHMS else 1 + log(count)
                    if has_weights:
                        value *= weights[self.columns[i]]
                    values[i] = value
                    total += value * value if norm == 2 else fabs(value)
                if norm and total:
                    total = sqrt(total) if norm == 2 else total
                    for i in range(start, self.ends[row]):
                        values[i] /= total
                start = self.ends[row]
