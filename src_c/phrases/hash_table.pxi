# The hash table of the phrase kernels. Each includes its own copy, so that look-ups are inlined.

import numpy as np

cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t

from common.rng cimport random_below

cdef enum:
    MIN_SLOTS = 2048

ctypedef struct Slot:
    uint64_t key  # 0 if the slot is empty
    int64_t value


@cython.internal
cdef class HashTable:
    """Maps 64-bit keys to integers, by linear probing. It doubles when three quarters full."""

    cdef object memory  # the NumPy array that holds the slots
    cdef Slot* slots
    cdef uint32_t n_slots
    cdef readonly Py_ssize_t n_keys

    def __init__(self, Py_ssize_t n_slots):
        self.allocate(n_slots)

    cdef int allocate(self, Py_ssize_t n_slots) except -1:
        """Replace the slots by at least this many empty ones."""
        if n_slots >= 1LL << 32:
            raise MemoryError("there are too many frequent pairs; raise min_count")
        self.n_slots = max(n_slots, MIN_SLOTS)
        self.n_keys = 0
        self.memory = np.zeros((self.n_slots, 2), np.uint64)
        cdef uint64_t[:, ::1] view = self.memory
        self.slots = <Slot*>&view[0, 0]
        return 0

    cdef inline Slot* home_slot(self, uint64_t key) noexcept nogil:
        """Return the slot at which the search for a key starts.

        The low half of the key picks the slot, since the high half picks the partition.
        """
        return self.slots + random_below(key << 32, self.n_slots)

    cdef inline Slot* probe(self, uint64_t key) noexcept nogil:
        """Return the slot that holds a key, or the empty one where it belongs."""
        cdef Slot* slot = self.home_slot(key)
        while slot.key != key and slot.key:
            slot += 1
            if slot == self.slots + self.n_slots:
                slot = self.slots
        return slot

    cdef inline int add(self, uint64_t key, int64_t value) except -1 nogil:
        """Add to a key's value, and return whether the key is new."""
        cdef Slot* slot = self.probe(key)
        return self.store(slot, key, slot.value + value)

    cdef inline int store(self, Slot* slot, uint64_t key, int64_t value) except -1 nogil:
        """Fill the slot that `probe` gave, and return whether the key is new."""
        cdef bint is_new = slot.key == 0
        slot[0] = Slot(key, value)
        self.n_keys += is_new
        if self.n_keys > self.n_slots - self.n_slots // 4:
            with gil:
                self.grow()
        return is_new

    cdef int grow(self) except -1:
        """Move the entries to twice as many slots."""
        cdef uint64_t[:, ::1] old = self.memory
        cdef Py_ssize_t i
        cdef Py_ssize_t n_keys = self.n_keys
        self.allocate(2 * old.shape[0])
        self.n_keys = n_keys
        with nogil:
            for i in range(old.shape[0]):
                if old[i, 0]:
                    self.probe(old[i, 0])[0] = Slot(old[i, 0], old[i, 1])
        return 0

    cdef int add_entries(self, const uint64_t[:, ::1] entries) except -1:
        """Add rows of `(key, value)`. Rows with the key 0, as empty slots have, are skipped."""
        cdef Py_ssize_t i
        if entries.shape[1] != 2:
            raise ValueError("entries must have two columns")
        with nogil:
            for i in range(entries.shape[0]):
                if entries[i, 0]:
                    self.add(entries[i, 0], entries[i, 1])
        return 0
