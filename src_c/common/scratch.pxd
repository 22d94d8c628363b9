"""Scratch memory for a kernel's object, which Python frees."""

from libc.stdint cimport uint8_t


cdef inline void* allocate(list owner, Py_ssize_t n_bytes) except NULL:
    """Return zeroed memory that starts on a cache line and lives as long as `owner`."""
    from fastvec.core.memory import aligned_zeros

    cdef uint8_t[::1] block = aligned_zeros(max(n_bytes, 1), "uint8")
    owner.append(block)
    return &block[0]
