"""Splits UTF-8 into tokens, by the kind of each character."""

from cpython.object cimport PyObject
from libc.stdint cimport uint8_t, uint32_t

from text.spans cimport Span

cdef enum:  # the kinds of character
    SPACE = 0
    LETTER = 1
    MARK = 2  # continues a token, but starts none
    JOINER = 3  # part of a token only between two of its characters
    BREAK = 4  # ends a line
    UNKNOWN = 5  # not classified yet

cdef enum:
    N_CODE_POINTS = 0x110000
    BATCH = 512  # tokens that are split, and then looked up, together

ctypedef struct Kinds:
    uint8_t* of_code  # for each code point
    PyObject* classify  # is asked when a character first appears


cdef inline Kinds kinds_of(alphabet) except *:
    """The result is valid while the `Alphabet` lives."""
    cdef uint8_t[::1] table = alphabet.kinds
    if table.shape[0] != N_CODE_POINTS:
        raise ValueError("there must be a kind for each character")
    classify = alphabet.classify
    return Kinds(&table[0], <PyObject*>classify)


cdef inline int kind_of(const Kinds* kinds, uint32_t code) except -1 nogil:
    if kinds.of_code[code] == UNKNOWN:
        with gil:
            kinds.of_code[code] = (<object>kinds.classify)(chr(code))
    return kinds.of_code[code]


cdef inline int classify_bytes(const Kinds* kinds, bytes breaks, uint8_t* of_byte) except -1:
    cdef int byte
    for byte in range(256):
        of_byte[byte] = kind_of(kinds, byte) if byte < 0x80 else UNKNOWN
    for byte in breaks:
        of_byte[<uint8_t>byte] = BREAK
    return 0


cdef inline int read_character(
    const uint8_t* text, Py_ssize_t available, uint32_t* code
) noexcept nogil:
    """Decode one UTF-8 character of several bytes; return its width, or 0 if it is invalid."""
    cdef int i, width = 2 + (text[0] >= 0xE0) + (text[0] >= 0xF0)
    cdef uint32_t value = text[0] & (0x7F >> width)
    if not 0xC2 <= text[0] <= 0xF4 or width > available:
        return 0
    for i in range(1, width):
        if text[i] & 0xC0 != 0x80:
            return 0
        value = value << 6 | (text[i] & 0x3F)
    if (width == 3 and value < 0x800) or (width == 4 and value < 0x10000):
        return 0
    code[0] = value
    return 0 if 0xD800 <= value <= 0xDFFF or value >= N_CODE_POINTS else width


cdef inline int kind_at(
    const uint8_t* text, Py_ssize_t size, Py_ssize_t i, const uint8_t* of_byte, const Kinds* kinds,
    int* width,
) except -1 nogil:
    cdef uint32_t code
    width[0] = 1
    if of_byte[text[i]] != UNKNOWN:
        return of_byte[text[i]]
    width[0] = read_character(text + i, size - i, &code)
    if width[0] == 0:
        with gil:
            raise UnicodeDecodeError("utf-8", text[:size], i, i + 1, "invalid byte")
    return kind_of(kinds, code)


cdef inline int split(
    const uint8_t* text, Py_ssize_t size, Py_ssize_t* position, const uint8_t* of_byte,
    const Kinds* kinds, Span* spans,
) except -1 nogil:
    """Find up to `BATCH` spans from `position` on, advance it, and return their number."""
    cdef Py_ssize_t[2 * BATCH + 2] edges  # each token's start, then its end
    cdef Py_ssize_t i = position[0], n_edges = 0
    cdef int kind, width, next_width, inside = 0
    cdef bint ends_line = False
    while i < size and n_edges < 2 * BATCH - 2:
        kind, width = of_byte[text[i]], 1
        if kind > LETTER:
            kind = kind_at(text, size, i, of_byte, kinds, &width)
            if kind == BREAK:
                ends_line = True
                break
            if kind == MARK:
                kind = inside
            elif kind == JOINER:
                kind = inside and i + width < size and LETTER == kind_at(
                    text, size, i + width, of_byte, kinds, &next_width
                )
        # Word lengths cannot be predicted, so edges are recorded without a branch.
        edges[n_edges] = i
        n_edges += kind ^ inside
        inside = kind
        i += width
    edges[n_edges] = i
    cdef int n, n_spans = (n_edges + 1) // 2
    for n in range(n_spans):
        spans[n] = Span(edges[2 * n], edges[2 * n + 1] - edges[2 * n])
    spans[n_spans] = Span(i, -1)
    position[0] = i + ends_line
    return n_spans + ends_line
