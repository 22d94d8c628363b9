# Part of knn.pyx: the bitmap of the rows that a filter allows, or that an index has not removed.

import numpy as np

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from common.simd cimport count_bits, lowest_bit

cdef enum:
    COUNTED_WORDS = 16  # A set knows how many members precede each run of so many words.

cdef uint64_t ALL_BITS = ~(<uint64_t>0)


cdef inline bint has_bit(const uint64_t* words, Py_ssize_t row) noexcept nogil:
    return words[row >> 6] >> (row & 63) & 1


cdef inline uint64_t bits_from(const uint64_t* words, Py_ssize_t row) noexcept nogil:
    """Return the 64 bits from `row` on. The word after that of `row` must exist."""
    return words[row >> 6] >> (row & 63) | words[(row >> 6) + 1] << 1 << (63 - (row & 63))


cdef inline uint64_t low_bits(Py_ssize_t n) noexcept nogil:
    """Return a word with its lowest `n >= 0` bits set."""
    return ALL_BITS if n >= 64 else ~(ALL_BITS << n)


@cython.final
cdef class RowSet:
    """An immutable set of rows below `n_rows`, which starts as all of them."""

    cdef readonly Py_ssize_t n_rows
    cdef readonly Py_ssize_t size  # the number of members
    cdef Py_ssize_t n_words  # They end with zeros, so that a scan can read past the last row.
    cdef uint64_t* words
    cdef int32_t* counts
    cdef object memory  # holds the words, and then the counts

    def __init__(self, Py_ssize_t n_rows):
        self.allocate(n_rows)
        self.fill_from(0)

    cdef int allocate(self, Py_ssize_t n_rows) except -1:
        """Make room for the bits and counts of `n_rows` rows, and leave both unset."""
        if self.words != NULL or not 0 <= n_rows <= INT32_MAX:
            raise ValueError(f"a set is made once, of at most {INT32_MAX:,} rows")
        cdef Py_ssize_t n_runs = (n_rows // 64 + 3) // COUNTED_WORDS + 1
        cdef uint64_t[::1] memory = np.empty(n_runs * (COUNTED_WORDS + 1), np.uint64)
        self.memory = memory.base
        self.words = &memory[0]
        self.n_rows = n_rows
        self.n_words = n_runs * COUNTED_WORDS
        self.counts = <int32_t*>(self.words + self.n_words)
        return 0

    cdef RowSet empty(self):
        """Return a set of the same `n_rows`, with no member and no counts yet."""
        cdef RowSet other = RowSet.__new__(RowSet)
        other.allocate(self.n_rows)
        memset(other.words, 0, 8 * other.n_words)
        return other

    cdef void fill_from(self, Py_ssize_t first) noexcept:
        """Make members of all rows from `first` on. What precedes them must be set already."""
        cdef Py_ssize_t i
        cdef uint64_t earlier = self.words[first >> 6] & low_bits(first & 63) if first else 0
        for i in range(first >> 6, self.n_words):
            self.words[i] = low_bits(max(self.n_rows - 64 * i, 0))
        self.words[first >> 6] = self.words[first >> 6] & ~low_bits(first & 63) | earlier
        self.count_from(first // (64 * COUNTED_WORDS))

    cdef void count_from(self, Py_ssize_t first_run) noexcept:
        """Set `size`, and the counts of the runs after `first_run`."""
        cdef Py_ssize_t i, run, total = self.counts[first_run] if first_run else 0
        for run in range(first_run, self.n_words // COUNTED_WORDS):
            self.counts[run] = total
            for i in range(COUNTED_WORDS):
                total += count_bits(self.words[run * COUNTED_WORDS + i])
        self.size = total

    cdef inline Py_ssize_t count_below(self, Py_ssize_t row) noexcept nogil:
        """Return how many members precede a row, which is at most `n_rows`."""
        cdef Py_ssize_t i, run = row // (64 * COUNTED_WORDS), total = self.counts[run]
        for i in range(run * COUNTED_WORDS, row >> 6):
            total += count_bits(self.words[i])
        return total + count_bits(self.words[row >> 6] & low_bits(row & 63))

    @property
    def bitmap(self):
        """The array of 64-bit words in which bit `i` is set if row `i` is a member."""
        return self.memory[: self.n_words]

    cpdef Py_ssize_t count(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        """Return the number of members from `start` to `stop`."""
        if not 0 <= start <= stop <= self.n_rows or self.words == NULL:
            raise ValueError(f"rows {start} to {stop} are not among {self.n_rows}")
        return self.count_below(stop) - self.count_below(start)

    def members(self, Py_ssize_t start, Py_ssize_t stop):
        """Return the rising members from `start` to `stop`, each less `start`."""
        found = np.empty(self.count(start, stop), np.int64)
        cdef int64_t[::1] rows = found
        cdef Py_ssize_t first, n = 0
        cdef uint64_t bits
        for first in range(0, stop - start, 64):
            bits = bits_from(self.words, start + first) & low_bits(stop - start - first)
            while bits:
                rows[n] = first + lowest_bit(bits)
                bits &= bits - 1
                n += 1
        return found

    def renumber(self, int64_t[:, ::1] rows):
        """Replace each member in `rows` by its place among the members, and leave each -1."""
        cdef Py_ssize_t i, j
        for i in range(rows.shape[0]):
            for j in range(rows.shape[1]):
                if 0 <= rows[i, j] < self.n_rows:
                    rows[i, j] = self.count_below(rows[i, j])

    def copy_members(self, const int64_t[::1] rows, Py_ssize_t first_row, int64_t[::1] target):
        """Set `target[i]` to `first_row + rows[i]` wherever that is a member, and not from -1."""
        cdef Py_ssize_t i, row
        for i in range(min(rows.shape[0], target.shape[0])):
            row = first_row + rows[i]
            if 0 <= first_row <= row < self.n_rows and has_bit(self.words, row):
                target[i] = row

    def changed(self, Py_ssize_t n_kept, Py_ssize_t n_added, const int64_t[::1] removed):
        """Return the members below `n_kept` that are not `removed`, and `n_added` rows after."""
        if not 0 <= n_kept <= self.n_rows or n_added < 0 or self.words == NULL:
            raise ValueError(f"cannot keep {n_kept} of {self.n_rows} rows and add {n_added}")
        cdef RowSet other = RowSet.__new__(RowSet)
        other.allocate(n_kept + n_added)
        cdef Py_ssize_t i, row, run, last_run = n_kept // (64 * COUNTED_WORDS)
        memcpy(other.words, self.words, 8 * (n_kept // 64 + 1))
        # Each run first counts its own removals, and these are then summed over earlier runs.
        memset(other.counts, 0, 4 * (last_run + 1))
        for i in range(removed.shape[0]):
            row = removed[i]
            if 0 <= row < n_kept and has_bit(other.words, row):
                other.words[row >> 6] ^= (<uint64_t>1) << (row & 63)
                other.counts[row // (64 * COUNTED_WORDS)] += 1
        cdef int32_t n_in_run, n_earlier = 0
        for run in range(last_run + 1):
            n_in_run = other.counts[run]
            other.counts[run] = self.counts[run] - n_earlier
            n_earlier += n_in_run
        other.fill_from(n_kept)
        return other

    def among_rows(self, const int64_t[::1] rows):
        """Return the set of those members that are in `rows`."""
        cdef RowSet other = self.empty()
        cdef Py_ssize_t i, row
        for i in range(rows.shape[0]):
            row = rows[i]
            if 0 <= row < self.n_rows:
                other.words[row >> 6] |= self.words[row >> 6] & (<uint64_t>1) << (row & 63)
        other.count_from(0)
        return other

    def among_mask(self, mask):
        """Return the set of the members for which a boolean mask, with a place for each, holds."""
        if np.shape(mask) != (self.size,):
            raise ValueError(f"expected a mask of {self.size} values; got shape {np.shape(mask)}")
        cdef const uint8_t[::1] packed = np.packbits(mask, bitorder="little")
        cdef RowSet chosen = self.empty()
        memcpy(chosen.words, &packed[0], packed.shape[0])
        if self.size == self.n_rows:
            chosen.count_from(0)
            return chosen
        cdef RowSet other = self.empty()
        cdef Py_ssize_t i, n_seen = 0
        for i in range(self.n_rows // 64 + 1):
            other.words[i] = deposit_bits(bits_from(chosen.words, n_seen), self.words[i])
            n_seen += count_bits(self.words[i])
        other.count_from(0)
        return other


cdef inline uint64_t deposit_bits(uint64_t bits, uint64_t places) noexcept nogil:
    """Spread the lowest `bits` over the set bits of `places`. It is quick if few are unset."""
    cdef uint64_t below, gaps = ~places
    while gaps:
        below = (gaps & (0 - gaps)) - 1
        bits = bits & below | (bits & ~below) << 1
        gaps &= gaps - 1
    return bits
