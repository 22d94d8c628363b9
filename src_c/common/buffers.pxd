"""A growing array of bytes, which can be used without the GIL."""

from libc.stdlib cimport realloc
from libc.string cimport memcpy


ctypedef struct Buffer:  # It starts with all fields zero, and its owner must free `data`.
    char* data
    Py_ssize_t size
    Py_ssize_t capacity


cdef inline char* reserve(Buffer* buffer, Py_ssize_t extra) except NULL nogil:
    """Make room for `extra` more bytes, and return where they go. The size does not change."""
    cdef char* grown
    cdef Py_ssize_t capacity
    if buffer.size + extra >= buffer.capacity:
        capacity = max(2 * buffer.capacity, buffer.size + extra + 64)
        grown = <char*>realloc(buffer.data, capacity)
        if grown == NULL:
            with gil:
                raise MemoryError(f"cannot allocate {capacity:,} bytes")
        buffer.data, buffer.capacity = grown, capacity
    return buffer.data + buffer.size


cdef inline int append(Buffer* buffer, const void* source, Py_ssize_t size) except -1 nogil:
    """Copy `size` bytes to the end of the buffer, which grows as needed."""
    memcpy(reserve(buffer, size), source, size)
    buffer.size += size
    return 0


cdef inline bytes as_bytes(const Buffer* buffer):
    return buffer.data[:buffer.size] if buffer.size else b""
