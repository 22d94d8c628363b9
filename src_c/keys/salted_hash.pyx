"""Salted hashes of keys, by which a model recognises text that it does not hold."""

import numpy as np

cimport cython
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from keys.keys cimport check_offsets
from keys.siphash cimport Salt, read_salt, siphash


def salted_hashes(bytes salt, const uint8_t[::1] text, const int64_t[::1] offsets):
    """Return the hash of each packed key."""
    cdef Salt key = read_salt(salt)
    cdef Py_ssize_t i, n_keys = check_offsets(text, offsets)
    result = np.empty(n_keys, np.int64)
    cdef int64_t[::1] hashes = result
    with nogil:
        for i in range(n_keys):
            hashes[i] = siphash(key, &text[offsets[i]], offsets[i + 1] - offsets[i])
    return result


cdef inline bint starts_character(uint8_t byte) noexcept nogil:
    """Return whether a byte of UTF-8 is the first of its character."""
    return byte & 0xC0 != 0x80


@cython.final
cdef class HashIndex:
    """Finds the row of a key among salted hashes. Of equal hashes, the first is found."""

    cdef Salt salt
    cdef const int64_t[::1] hashes
    cdef int32_t[::1] slots  # rows or -1, by linear probing

    def __init__(self, bytes salt, hashes):
        cdef Py_ssize_t row
        cdef int32_t* slot
        if len(hashes) >= 2**31:
            raise ValueError("there are over 2**31 distinct tokens")
        self.salt = read_salt(salt)
        self.hashes = hashes
        self.slots = np.full(2 << len(hashes).bit_length(), -1, np.int32)
        with nogil:
            for row in range(self.hashes.shape[0]):
                slot = self.probe(self.hashes[row])
                if slot[0] < 0:
                    slot[0] = row

    cdef inline int32_t* probe(self, int64_t hash) noexcept nogil:
        """Return the slot that holds a hash's row, or the empty one where it belongs."""
        cdef uint64_t mask = self.slots.shape[0] - 1
        cdef uint64_t slot = hash & mask
        while self.slots[slot] >= 0 and self.hashes[self.slots[slot]] != hash:
            slot = (slot + 1) & mask
        return &self.slots[slot]

    cdef inline int32_t find_key(self, const uint8_t* key, Py_ssize_t length) noexcept nogil:
        """Return the row of the key with these bytes, or -1."""
        return self.probe(siphash(self.salt, key, length))[0]

    def __contains__(self, key):
        cdef Py_ssize_t length
        cdef const uint8_t* text
        try:
            text = <const uint8_t*>PyUnicode_AsUTF8AndSize(key, &length)
        except UnicodeEncodeError:  # No token of a corpus holds a lone surrogate.
            return False
        return self.find_key(text, length) >= 0

    def find_hashes(self, const int64_t[::1] hashes):
        """Return the row of each hash, or -1."""
        cdef Py_ssize_t i
        result = np.empty(hashes.shape[0], np.int64)
        cdef int64_t[::1] rows = result
        with nogil:
            for i in range(hashes.shape[0]):
                rows[i] = self.probe(hashes[i])[0]
        return result

    def find_substrings(
        self, const uint8_t[::1] text, const int64_t[::1] lengths, const uint8_t[::1] wanted
    ):
        """Return `{row: key}` for the keys that occur anywhere in a UTF-8 text.

        Only rows whose flag in `wanted` is set are reported. `lengths` are all the numbers of
        bytes that a key can have.
        """
        cdef Py_ssize_t i, start, stop, size = text.shape[0]
        cdef int32_t row
        if wanted.shape[0] != self.hashes.shape[0]:
            raise ValueError("there must be a flag for each hash")
        found = {}
        with nogil:
            for start in range(size):
                for i in range(lengths.shape[0] if starts_character(text[start]) else 0):
                    if not 0 < lengths[i] <= size - start:
                        continue
                    stop = start + lengths[i]
                    if stop < size and not starts_character(text[stop]):
                        continue
                    row = self.find_key(&text[start], lengths[i])
                    if row >= 0 and wanted[row]:
                        with gil:
                            found[row] = (<const char*>&text[start])[:lengths[i]].decode()
        return found
