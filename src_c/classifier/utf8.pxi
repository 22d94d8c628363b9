# Copies Python's strings as UTF-8 without the GIL, which would otherwise limit a threaded batch.

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object string)
    int PyUnicode_KIND(object string)
    void* PyUnicode_DATA(object string)

cdef enum:
    ASCII_RUN = 16  # characters that are tested together for being ASCII
    REPLACEMENT_CHARACTER = 0xFFFD
    PREFETCHED_BYTES = 1024  # of the next text

ctypedef fused CodeUnit:
    uint8_t
    uint16_t
    uint32_t

ctypedef struct Source:  # the content of a string or of bytes, which the caller keeps alive
    const void* data
    Py_ssize_t length
    int unit_bytes  # of a code point; 0 if the data are UTF-8 already


cdef inline Source source_of(text) except *:
    """Point at the content of a `str` or of `bytes`."""
    if isinstance(text, bytes):
        return Source(PyBytes_AS_STRING(text), PyBytes_GET_SIZE(text), 0)
    cdef Py_ssize_t length = PyUnicode_GetLength(text)
    cdef int unit_bytes = 0 if PyUnicode_IS_ASCII(text) else PyUnicode_KIND(text)
    return Source(PyUnicode_DATA(text), length, unit_bytes)


cdef inline uint8_t* write_character(uint32_t code, bint is_raw, uint8_t* target) noexcept nogil:
    """Write a code point's UTF-8 and up to three spare bytes, and return the character's end.

    A lone surrogate becomes U+FFFD, or if `is_raw` the byte that `surrogateescape` made it from.
    """
    cdef uint32_t packed
    cdef bint is_long = code >= 0x80
    if code < 0x800:  # Spaces break up a word of two-byte letters, so this case has no branch.
        packed = 0x80C0 | code >> 6 | (code & 0x3F) << 8
        packed = code ^ ((code ^ packed) & -<uint32_t>is_long)
        memcpy(target, &packed, 4)
        return target + 1 + is_long
    if code >= 0x10000:
        packed = code >> 18 | (code >> 12 & 0x3F) << 8 | (code >> 6 & 0x3F) << 16
        packed |= 0x808080F0U | (code & 0x3F) << 24
        memcpy(target, &packed, 4)
        return target + 4
    if 0xD800 <= code <= 0xDFFF:
        if is_raw and 0xDC80 <= code <= 0xDCFF:
            target[0] = <uint8_t>code
            return target + 1
        code = REPLACEMENT_CHARACTER
    packed = 0x8080E0 | code >> 12 | (code >> 6 & 0x3F) << 8 | (code & 0x3F) << 16
    memcpy(target, &packed, 4)
    return target + 3


cdef inline uint8_t* write_characters(
    const CodeUnit* codes, Py_ssize_t length, bint is_raw, uint8_t* target
) noexcept nogil:
    """Write the UTF-8 of some code points, and return its end."""
    cdef Py_ssize_t i, start = 0
    cdef CodeUnit[ASCII_RUN] run
    cdef CodeUnit all_bits
    while start + ASCII_RUN <= length:
        memcpy(run, codes + start, sizeof(run))
        all_bits = 0
        for i in range(ASCII_RUN):
            all_bits |= run[i]
        if all_bits < 0x80:
            for i in range(ASCII_RUN):
                target[i] = <uint8_t>run[i]
            target += ASCII_RUN
        else:
            for i in range(ASCII_RUN):
                target = write_character(run[i], is_raw, target)
        start += ASCII_RUN
    for i in range(start, length):
        target = write_character(codes[i], is_raw, target)
    return target


cdef inline Py_ssize_t most_utf8_bytes(Source source) noexcept nogil:
    return source.length * min(source.unit_bytes + 1, 4)


cdef uint8_t* write_utf8(Source source, bint is_raw, uint8_t* target) noexcept nogil:
    """Write a text's UTF-8 and up to three spare bytes, and return the text's end."""
    if source.unit_bytes == 0:
        return <uint8_t*>memcpy(target, source.data, source.length) + source.length
    if source.unit_bytes == 1:
        return write_characters(<const uint8_t*>source.data, source.length, is_raw, target)
    if source.unit_bytes == 2:
        return write_characters(<const uint16_t*>source.data, source.length, is_raw, target)
    return write_characters(<const uint32_t*>source.data, source.length, is_raw, target)


cdef inline void prefetch_source(Source source) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < min(source.length * max(source.unit_bytes, 1), PREFETCHED_BYTES) by 64:
        prefetch(<const char*>source.data + i)
