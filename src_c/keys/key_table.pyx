"""Keys packed in flat arrays, so that a mapped file needs no object per key."""

import numpy as np

from fastvec.core.unicode import normalize

cimport cython
from cpython.number cimport PyIndex_Check
from cpython.unicode cimport PyUnicode_AsEncodedString, PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from common.buffers cimport Buffer, append, as_bytes
from common.simd cimport prefetch
from keys.keys cimport INTEGER_BYTES, first_bytes, hash_key, read_integer, write_integer
from keys.probing cimport ABSENT, DAMAGED, KeyArrays, find_slot, stored_length, view_keys


cdef extern from "Python.h":
    const char* PyUnicode_AsUTF8AndSize(object text, Py_ssize_t* length) except NULL


ctypedef struct KeyBytes:  # `text` points into a Python object, or to `integer_bytes`
    const uint8_t* text
    Py_ssize_t length
    uint8_t[INTEGER_BYTES] integer_bytes


cdef inline object find_key_bytes(key, bint integer, KeyBytes* key_bytes):
    """Point `key_bytes` at the bytes under which a key is stored, and return their owner.

    The caller must keep the owner alive. The result is None if the key cannot be in a table of
    integers (or of strings, if not `integer`).
    """
    try:
        if integer:
            if not PyIndex_Check(key) or isinstance(key, (bool, np.ndarray)):
                return None
            write_integer(key, key_bytes.integer_bytes)
            key_bytes.text = key_bytes.integer_bytes
            key_bytes.length = INTEGER_BYTES
            return key
        if not isinstance(key, str):
            return None
        try:
            key_bytes.text = <const uint8_t*>PyUnicode_AsUTF8AndSize(key, &key_bytes.length)
        except UnicodeEncodeError:  # Such a key came from a file with bytes that are no UTF-8.
            key = PyUnicode_AsEncodedString(key, "utf-8", "surrogateescape")
            key_bytes.text = <bytes>key
            key_bytes.length = len(key)
        return key
    except (OverflowError, UnicodeEncodeError):
        return None


cdef inline bint may_change_in_nfc(const uint8_t* text, Py_ssize_t length) noexcept nogil:
    """Return False if UTF-8 text is surely in NFC: all Latin, basic Cyrillic or common Han."""
    cdef Py_ssize_t i
    for i in range(length):
        if text[i] >= 0xCC and not (0xD0 <= text[i] <= 0xD1 or 0xE4 <= text[i] <= 0xE9):
            return True
    return False


def pack(list keys, bint integer):
    """Return a list of strings, or of integers, as packed keys: `(text, offsets)`."""
    cdef Buffer text = Buffer(NULL, 0, 0)
    cdef KeyBytes key_bytes
    cdef Py_ssize_t i
    keys = keys[:]  # No other thread can change this copy.
    all_offsets = np.zeros(len(keys) + 1, np.int64)
    cdef int64_t[::1] offsets = all_offsets
    try:
        for i, key in enumerate(keys):
            owner = find_key_bytes(key, integer, &key_bytes)
            if owner is None:
                raise TypeError(f"keys must be all strings or all 64-bit integers; got {key!r}")
            append(&text, key_bytes.text, key_bytes.length)
            offsets[i + 1] = text.size
        return np.frombuffer(as_bytes(&text), np.uint8), all_offsets
    finally:
        free(text.data)


def gather(const uint8_t[::1] text, const int64_t[::1] starts, const int64_t[::1] stops):
    """Return the ranges `text[starts[i]:stops[i]]` as packed keys: `(text, offsets)`."""
    cdef Py_ssize_t i, n = starts.shape[0]
    all_offsets = np.zeros(n + 1, np.int64)
    cdef int64_t[::1] offsets = all_offsets
    with nogil:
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


def hash_keys(const uint8_t[::1] text, const int64_t[::1] offsets):
    """Return the hash of each packed key."""
    cdef Py_ssize_t row, length
    found = np.empty(offsets.shape[0] - 1, np.uint64)
    cdef uint64_t[::1] hashes = found
    with nogil:
        for row in range(hashes.shape[0]):
            if not 0 <= offsets[row] <= offsets[row + 1] <= text.shape[0]:
                raise ValueError("the table of keys is damaged")
            length = offsets[row + 1] - offsets[row]
            hashes[row] = hash_key(
                &text[offsets[row]], length, first_bytes(&text[offsets[row]], length)
            )
    return found


def slots_of_distinct_keys(const uint64_t[::1] hashes, Py_ssize_t n_slots):
    """Return the slots that `KeyTable.insert_rows` would fill, without comparing any keys."""
    cdef Py_ssize_t row
    cdef Py_ssize_t n_keys = hashes.shape[0]
    cdef uint64_t slot
    cdef uint64_t mask = n_slots - 1
    if n_slots <= n_keys or n_slots & mask:
        raise ValueError("the slots must be a power of two, and more than the keys")
    table = np.full(n_slots, ABSENT, np.int32)
    cdef int32_t[::1] slots = table
    with nogil:
        for row in range(n_keys):
            prefetch(&slots[hashes[min(row + 16, n_keys - 1)] & mask])
            slot = hashes[row] & mask
            while slots[slot] != ABSENT:
                slot = (slot + 1) & mask
            slots[slot] = <int32_t>row
    return table


@cython.final
cdef class KeyTable:
    """Key `i` is `text[offsets[i]:offsets[i + 1]]`; `slots` is an open-addressed table of rows.

    The arrays may come from a damaged file, so every access checks its bounds.
    """

    cdef const uint8_t[::1] text
    cdef const int64_t[::1] offsets
    cdef const int32_t[::1] slots
    cdef KeyArrays arrays
    cdef Py_ssize_t n_keys
    cdef bint integer
    cdef dict rows_by_nfc  # of the keys that are not in NFC; built when it is first needed

    def __init__(self, text, offsets, slots, bint integer):
        self.text = text
        self.offsets = offsets
        self.slots = slots
        self.arrays = view_keys(self.text, self.offsets, self.slots)
        self.n_keys = len(offsets) - 1
        self.integer = integer

    cdef inline Py_ssize_t key_length(self, Py_ssize_t row) noexcept nogil:
        """Return the number of bytes in a row's key, or `DAMAGED` if its offsets are invalid."""
        cdef Py_ssize_t length = stored_length(&self.arrays, row)
        return DAMAGED if self.integer and length != INTEGER_BYTES else length

    def insert_rows(self, int32_t[::1] slots, Py_ssize_t first):
        """Enter the rows from `first` on in this table's own `slots`, which hold those before.

        Return the rows whose key repeats that of an earlier row. These are not entered.
        """
        cdef Py_ssize_t row, slot
        cdef Buffer repeats = Buffer(NULL, 0, 0)
        if &slots[0] != &self.slots[0] or slots.shape[0] <= self.n_keys:
            raise ValueError("slots must be the table's own, and more than its keys")
        try:
            with nogil:
                for row in range(max(first, 0), self.n_keys):
                    slot = self.probe_row(self, row)
                    if slots[slot] == ABSENT:
                        slots[slot] = row
                    else:
                        append(&repeats, &row, sizeof(row))
            return np.frombuffer(as_bytes(&repeats), np.intp)
        finally:
            free(repeats.data)

    cdef inline Py_ssize_t probe_row(self, KeyTable source, Py_ssize_t row) except DAMAGED nogil:
        """Return the slot of this table for the key in a row of `source`, or raise on damage."""
        cdef Py_ssize_t slot = DAMAGED
        cdef Py_ssize_t length = source.key_length(row)
        if length != DAMAGED:
            slot = find_slot(&self.arrays, &source.text[source.offsets[row]], length)
        if slot == DAMAGED:
            with gil:
                raise ValueError("the table of keys is damaged")
        return slot

    cdef Py_ssize_t find_exactly(self, key) except DAMAGED:
        """Return the row of the key with the same bytes, or -1."""
        cdef KeyBytes key_bytes
        owner = find_key_bytes(key, self.integer, &key_bytes)
        if owner is None:
            return ABSENT
        cdef Py_ssize_t slot = find_slot(&self.arrays, key_bytes.text, key_bytes.length)
        if slot == DAMAGED:
            raise ValueError("the table of keys is damaged")
        return self.slots[slot]

    cpdef Py_ssize_t find(self, key) except DAMAGED:
        """Return the row of a key, or else of one that Unicode holds to be equivalent, or -1.

        Among equivalent keys the one in NFC is preferred, and then the first.
        """
        cdef Py_ssize_t row = self.find_exactly(key)
        if row != ABSENT or self.integer or not isinstance(key, str):
            return row
        if key.isascii():
            # Only these ASCII characters have another spelling, such as the Kelvin sign.
            if "K" not in key and ";" not in key and "`" not in key:
                return ABSENT
        else:
            key = normalize("NFC", key)
            row = self.find_exactly(key)
        return self.rows_not_in_nfc().get(key, ABSENT) if row == ABSENT else row

    cpdef dict rows_not_in_nfc(self):
        """Return a dictionary from NFC forms to the first row that has another such spelling."""
        if self.rows_by_nfc is not None:
            return self.rows_by_nfc
        cdef dict found = {}
        cdef Py_ssize_t row, length
        for row in range(0 if self.integer else self.n_keys):
            length = self.key_length(row)
            if length == DAMAGED or may_change_in_nfc(&self.text[self.offsets[row]], length):
                key = self.key(row)
                normalized = normalize("NFC", key)
                if normalized != key:
                    found.setdefault(normalized, row)
        self.rows_by_nfc = found
        return found

    def find_all(self, list keys, bint exact=False):
        """Return an array with the row of each key, or -1. An `exact` match has the same bytes."""
        found = np.empty(len(keys), np.int64)
        cdef int64_t[::1] rows = found
        cdef Py_ssize_t i
        for i in range(rows.shape[0]):
            rows[i] = self.find_exactly(keys[i]) if exact else self.find(keys[i])
        return found

    def find_table(self, KeyTable other not None, bint exact=False):
        """Return the row here of each key of another table, or -1.

        Unless the match must be `exact`, a miss is decoded, and sought in other Unicode forms.
        """
        found = np.full(other.n_keys, ABSENT, np.int64)
        cdef int64_t[::1] rows = found
        cdef Py_ssize_t i
        for i in range(other.n_keys if other.integer == self.integer else 0):
            rows[i] = self.slots[self.probe_row(other, i)]
            if rows[i] == ABSENT and not exact:
                rows[i] = self.find(other.key(i))
        return found

    cpdef key(self, Py_ssize_t row):
        """Return the key of a row."""
        if not 0 <= row < self.n_keys:
            raise IndexError(f"there is no row {row} among {self.n_keys}")
        cdef Py_ssize_t length = self.key_length(row)
        if length == DAMAGED:
            raise ValueError("the table of keys is damaged")
        cdef const uint8_t* key_bytes = &self.text[self.offsets[row]]
        if self.integer:
            return read_integer(key_bytes)
        return PyUnicode_DecodeUTF8(<const char*>key_bytes, length, "surrogateescape")

    def keys(self, const int64_t[::1] rows):
        """Return a list with the key of each row."""
        cdef Py_ssize_t i
        return [self.key(rows[i]) for i in range(rows.shape[0])]

    cdef inline void prefetch_keys(
        self, const int64_t[:, ::1] rows, Py_ssize_t line, Py_ssize_t first_row
    ) noexcept:
        """Start to load the keys of one `line` of `rows`, and the offsets of the next line's.

        Row 0 of this table is `first_row`. In a large table each key takes two cache misses, which
        would otherwise come in turn.
        """
        cdef Py_ssize_t i, row
        for i in range(rows.shape[1]):
            row = rows[min(line + 1, rows.shape[0] - 1), i] - first_row
            prefetch(&self.offsets[0] + row)
            if 0 <= (row := rows[min(line, rows.shape[0] - 1), i] - first_row) < self.n_keys:
                prefetch(&self.text[0] + self.offsets[row])

    def key_lists(self, const int64_t[:, ::1] rows):
        """Return a list of keys for each row of a matrix, passing over negative numbers."""
        cdef Py_ssize_t i, j
        cdef list keys
        cdef list lists = []
        cdef list decoded = None
        if rows.shape[0] * rows.shape[1] > 2 * self.n_keys:  # Keys repeat, so decode each once.
            decoded = [self.key(i) for i in range(self.n_keys)]
        for i in range(rows.shape[0]):
            keys = []
            if decoded is None:
                self.prefetch_keys(rows, i + 1, 0)
            for j in range(rows.shape[1]):
                if decoded is not None and 0 <= rows[i, j] < self.n_keys:
                    keys.append(decoded[rows[i, j]])
                elif rows[i, j] >= 0:
                    keys.append(self.key(rows[i, j]))
            lists.append(keys)
        return lists


def joined_key_lists(list sources, list first_rows, const int64_t[:, ::1] rows):
    """Do as `KeyTable.key_lists`, where `sources[i]` has the rows from `first_rows[i]` on.

    A source is a table or a list of keys.
    """
    cdef Py_ssize_t i, j, place, row
    cdef list keys
    cdef list lists = []
    for i in range(rows.shape[0]):
        keys = []
        for place, source in enumerate(sources):
            if type(source) is KeyTable:
                (<KeyTable>source).prefetch_keys(rows, i + 1, first_rows[place])
        for j in range(rows.shape[1]):
            if rows[i, j] < 0:
                continue
            place = 0
            while place + 1 < len(sources) and rows[i, j] >= <Py_ssize_t>first_rows[place + 1]:
                place += 1
            source, row = sources[place], rows[i, j] - <Py_ssize_t>first_rows[place]
            keys.append((<KeyTable>source).key(row) if type(source) is KeyTable else source[row])
        lists.append(keys)
    return lists
