"""The look-up of a key in packed keys. Their arrays may be damaged, so bounds are checked."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp

from keys.keys cimport first_bytes, hash_key

cdef enum:
    ABSENT = -1
    DAMAGED = -2

ctypedef struct KeyArrays:  # Key `i` is `text[offsets[i]:offsets[i + 1]]`.
    const uint8_t* text
    const int64_t* offsets
    const int32_t* slots  # an open-addressed table of rows, whose size is a power of two
    Py_ssize_t n_bytes, n_keys, n_slots


cdef inline KeyArrays view_keys(
    const uint8_t[::1] text, const int64_t[::1] offsets, const int32_t[::1] slots
) except *:
    """Return pointers into arrays, which the caller must keep alive."""
    cdef Py_ssize_t n_slots = slots.shape[0]
    if offsets.shape[0] == 0 or n_slots == 0 or n_slots & (n_slots - 1):
        raise ValueError("the table of keys is damaged")
    return KeyArrays(&text[0], &offsets[0], &slots[0], text.shape[0], offsets.shape[0] - 1, n_slots)


cdef inline Py_ssize_t stored_length(const KeyArrays* keys, Py_ssize_t row) noexcept nogil:
    """Return the number of bytes in a row's key, or `DAMAGED` if its offsets are invalid."""
    cdef int64_t start = keys.offsets[row]
    cdef int64_t stop = keys.offsets[row + 1]
    return stop - start if 0 <= start <= stop <= keys.n_bytes else DAMAGED


cdef inline Py_ssize_t find_slot(
    const KeyArrays* keys, const uint8_t* key, Py_ssize_t length
) noexcept nogil:
    """Return the slot that holds the key, the empty one where it belongs, or `DAMAGED`."""
    cdef uint64_t mask = keys.n_slots - 1
    cdef uint64_t slot = hash_key(key, length, first_bytes(key, length)) & mask
    cdef int32_t row
    for _ in range(keys.n_slots):
        row = keys.slots[slot]
        if row == ABSENT:
            return slot
        if not 0 <= row < keys.n_keys:
            break
        if stored_length(keys, row) == length:
            if memcmp(keys.text + keys.offsets[row], key, length) == 0:
                return slot
        slot = (slot + 1) & mask
    return DAMAGED
