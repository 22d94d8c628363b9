# Copies Python's strings as UTF-8 without the GIL, which would otherwise limit a threaded batch.

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object string)
    int PyUnicode_KIND(object string)
    void* PyUnicode_DATA(object string)

cdef enum:
    RUN = 32  # characters that are converted together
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


cdef inline uint32_t pack_two_bytes(uint32_t code) noexcept nogil:
    """Return the UTF-8 of a code point from U+0080 to U+07FF, with its first byte lowest."""
    return 0x80C0 | code >> 6 | (code & 0x3F) << 8


cdef inline uint32_t pack_three_bytes(uint32_t code) noexcept nogil:
    """Do the same for a code point from U+0800 to U+FFFF."""
    return 0x8080E0 | code >> 12 | (code >> 6 & 0x3F) << 8 | (code & 0x3F) << 16


cdef inline uint8_t* write_character(uint32_t code, bint is_raw, uint8_t* target) noexcept nogil:
    """Write a code point's UTF-8 and up to three spare bytes, and return the character's end.

    A lone surrogate becomes U+FFFD, or if `is_raw` the byte that `surrogateescape` made it from.
    """
    cdef uint32_t packed
    cdef bint is_long = code >= 0x80
    if code < 0x800:  # Spaces break up a word of two-byte letters, so this case has no branch.
        packed = code ^ ((code ^ pack_two_bytes(code)) & -<uint32_t>is_long)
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
    packed = pack_three_bytes(code)
    memcpy(target, &packed, 4)
    return target + 3


cdef inline uint8_t* write_run(const CodeUnit* codes, bint is_raw, uint8_t* target) noexcept nogil:
    """Write the UTF-8 of `RUN` code points and up to three spare bytes, and return its end.

    The compiler vectorizes the loops that work out the bytes, so mixed widths cost no branch.
    """
    cdef CodeUnit[RUN] run
    cdef uint32_t[RUN] packed, widths
    cdef uint32_t code, two, three, is_rare = False
    cdef CodeUnit all_bits = 0
    cdef int i
    memcpy(run, codes, sizeof(run))
    for i in range(RUN):
        all_bits |= run[i]
    if all_bits < 0x80:
        for i in range(RUN):
            target[i] = <uint8_t>run[i]
        return target + RUN
    for i in range(RUN):
        code = run[i]
        two = pack_two_bytes(code)
        three = pack_three_bytes(code)
        packed[i] = code if code < 0x80 else two if code < 0x800 else three
        widths[i] = 1 + (code >= 0x80) + (code >= 0x800)
        is_rare |= (code >> 11 == 0xD800 >> 11) | (code >= 0x10000)
    if is_rare:
        for i in range(RUN):
            target = write_character(run[i], is_raw, target)
        return target
    for i in range(RUN):
        memcpy(target, &packed[i], 4)
        target += widths[i]
    return target


cdef inline uint8_t* write_characters(
    const CodeUnit* codes, Py_ssize_t length, bint is_raw, uint8_t* target
) noexcept nogil:
    """Write the UTF-8 of some code points and some spare bytes, and return its end."""
    cdef Py_ssize_t start, n_left = length % RUN
    cdef CodeUnit[RUN] last
    memset(last, 0, sizeof(last))  # Each zero becomes one spare byte.
    memcpy(last, codes + length - n_left, n_left * sizeof(CodeUnit))
    for start from 0 <= start < length - n_left by RUN:
        target = write_run(codes + start, is_raw, target)
    return write_run(&last[0], is_raw, target) - (RUN - n_left)


cdef inline Py_ssize_t most_utf8_bytes(Source source) noexcept nogil:
    return source.length * min(source.unit_bytes + 1, 4)


cdef uint8_t* write_utf8(Source source, bint is_raw, uint8_t* target) noexcept nogil:
    """Write a text's UTF-8 and under `PADDING` spare bytes, and return the text's end."""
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
