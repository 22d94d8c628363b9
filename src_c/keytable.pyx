"""Keys packed in flat arrays, so that a mapped file needs no object per key."""

import unicodedata

import numpy as np

from cpython.number cimport PyIndex_Check
from cpython.unicode cimport PyUnicode_AsEncodedString, PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

from keys cimport INTEGER_BYTES, first_bytes, hash_key, read_integer, spell_integer

cdef enum:
    ABSENT = -1
    DAMAGED = -2


cdef bytes spelling(key, bint integer):
    """Return a key's bytes, or None if a table of this kind cannot hold it."""
    cdef uint8_t[INTEGER_BYTES] digits
    try:
        if not integer:
            if not isinstance(key, str):
                return None
            return PyUnicode_AsEncodedString(key, "utf-8", "surrogateescape")
        if not PyIndex_Check(key) or isinstance(key, (bool, np.ndarray)):
            return None
        spell_integer(key, digits)
    except (OverflowError, UnicodeEncodeError):
        return None
    return digits[:INTEGER_BYTES]


def pack(list keys, bint integer):
    """Return the `(text, offsets)` of a list of keys."""
    spellings = [spelling(key, integer) for key in keys]
    if None in spellings:
        key = keys[spellings.index(None)]
        raise TypeError(f"keys must be all strings or all 64-bit integers; got {key!r}")
    offsets = np.zeros(len(keys) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, spellings), np.int64, len(keys)), out=offsets[1:])
    return np.frombuffer(b"".join(spellings), np.uint8), offsets


def gather(const uint8_t[::1] text, const int64_t[::1] starts, const int64_t[::1] stops):
    """Return the `(text, offsets)` of the given ranges of bytes."""
    cdef Py_ssize_t i, n = starts.shape[0]
    all_offsets = np.zeros(n + 1, np.int64)
    cdef int64_t[::1] offsets = all_offsets
    for i in range(n):
        if n != stops.shape[0] or not 0 <= starts[i] <= stops[i] <= text.shape[0]:
            raise ValueError("the table of keys is damaged")
        offsets[i + 1] = offsets[i] + stops[i] - starts[i]
    gathered = np.empty(offsets[n], np.uint8)
    cdef uint8_t[::1] target = gathered
    with nogil:
        for i in range(n):
            memcpy(&target[offsets[i]], &text[starts[i]], stops[i] - starts[i])
    return gathered, all_offsets


cdef class KeyTable:
    """Key `i` is `text[offsets[i]:offsets[i + 1]]`; `slots` is an open-addressed table of rows.

    The arrays may come from a damaged file, so every access checks its bounds.
    """

    cdef const uint8_t[::1] text
    cdef const int64_t[::1] offsets
    cdef const int32_t[::1] slots
    cdef Py_ssize_t n_keys
    cdef bint integer

    def __init__(self, text, offsets, slots, bint integer):
        if len(offsets) == 0 or len(slots) == 0 or len(slots) & (len(slots) - 1):
            raise ValueError("the table of keys is damaged")
        self.text, self.offsets, self.slots = text, offsets, slots
        self.n_keys, self.integer = len(offsets) - 1, integer

    cdef inline Py_ssize_t length(self, Py_ssize_t row) noexcept nogil:
        cdef int64_t start = self.offsets[row], stop = self.offsets[row + 1]
        if not 0 <= start <= stop <= self.text.shape[0]:
            return DAMAGED
        return DAMAGED if self.integer and stop - start != INTEGER_BYTES else stop - start

    cdef Py_ssize_t probe(self, const uint8_t* key, Py_ssize_t length) noexcept nogil:
        """Return the slot that holds the key, or the empty one where it belongs."""
        cdef uint64_t mask = self.slots.shape[0] - 1
        cdef uint64_t slot = hash_key(key, length, first_bytes(key, length)) & mask
        cdef int32_t row
        for _ in range(self.slots.shape[0]):
            row = self.slots[slot]
            if row == ABSENT:
                return slot
            if not 0 <= row < self.n_keys:
                break
            if self.length(row) == length:
                if memcmp(&self.text[self.offsets[row]], key, length) == 0:
                    return slot
            slot = (slot + 1) & mask
        return DAMAGED

    def index(self, int32_t[::1] slots):
        """Fill this table's own empty `slots`; return the rows whose key came earlier too."""
        cdef Py_ssize_t row, slot, n_repeats = 0
        cdef int64_t[::1] repeats = np.empty(self.n_keys, np.int64)
        if &slots[0] != &self.slots[0] or slots.shape[0] <= self.n_keys:
            raise ValueError("slots must be the table's own, and more than its keys")
        with nogil:
            for row in range(self.n_keys):
                if self.length(row) == DAMAGED:
                    with gil:
                        raise ValueError("the table of keys is damaged")
                slot = self.probe(&self.text[self.offsets[row]], self.length(row))
                if slots[slot] == ABSENT:
                    slots[slot] = row
                else:
                    repeats[n_repeats] = row
                    n_repeats += 1
        return np.array(repeats[:n_repeats])

    cdef Py_ssize_t find_exactly(self, key) except DAMAGED:
        cdef bytes spelled = spelling(key, self.integer)
        if spelled is None:
            return ABSENT
        cdef Py_ssize_t slot = self.probe(spelled, len(spelled))
        if slot == DAMAGED:
            raise ValueError("the table of keys is damaged")
        return self.slots[slot]

    cpdef Py_ssize_t find(self, key) except DAMAGED:
        """Return the row of a key or else of its NFC form, which training stores; or -1."""
        cdef Py_ssize_t row = self.find_exactly(key)
        if row == ABSENT and isinstance(key, str) and not key.isascii():
            return self.find_exactly(unicodedata.normalize("NFC", key))
        return row

    def find_all(self, list keys):
        """Return `find` of each key."""
        found = np.empty(len(keys), np.int64)
        cdef int64_t[::1] rows = found
        cdef Py_ssize_t i
        for i in range(rows.shape[0]):
            rows[i] = self.find(keys[i])
        return found

    cpdef key(self, Py_ssize_t row):
        """Return the key of a row."""
        if not 0 <= row < self.n_keys:
            raise IndexError(f"there is no row {row} among {self.n_keys}")
        cdef Py_ssize_t length = self.length(row)
        if length == DAMAGED:
            raise ValueError("the table of keys is damaged")
        cdef const uint8_t* spelled = &self.text[self.offsets[row]]
        if self.integer:
            return read_integer(spelled)
        return PyUnicode_DecodeUTF8(<const char*>spelled, length, "surrogateescape")

    def keys(self, const int64_t[::1] rows):
        """Return `key` of each row."""
        return [self.key(rows[i]) for i in range(rows.shape[0])]
