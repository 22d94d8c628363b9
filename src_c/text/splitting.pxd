"""Splits UTF-8 into tokens, by the kind of each character."""

from cpython.object cimport PyObject
from libc.stdint cimport uint8_t, uint32_t

from text.spans cimport Span

cdef enum:  # the kinds of character
    SPACE = 0  # separates tokens
    LETTER = 1  # starts or continues a token
    MARK = 2  # continues a token, but starts none
    JOINER = 3  # part of a token only between two of its characters
    MID_LETTER = 4  # a joiner, but not beside a digit or an East Asian character
    HEBREW_QUOTE = 5  # a joiner, but only inside a Hebrew word
    BREAK = 6  # ends a line
    UNCLASSIFIED = 7  # has not appeared yet

cdef enum:
    LINE_FEED = 0x0A
    CARRIAGE_RETURN = 0x0D
    N_CODE_POINTS = 0x110000
    FIRST_HEBREW = 0x0591
    LAST_HEBREW = 0x05F2
    FIRST_EAST_ASIAN = 0x2E80
    BATCH = 512  # tokens that are split, and then looked up, together

ctypedef struct KindTable:
    uint8_t* by_code_point
    PyObject* classify  # gives a character's kind when the character first appears


cdef inline KindTable kind_table_of(alphabet) except *:
    """Return pointers into an `Alphabet`, which are valid while it lives."""
    cdef uint8_t[::1] table = alphabet.kinds
    if table.shape[0] != N_CODE_POINTS:
        raise ValueError("there must be a kind for each character")
    classify = alphabet.classify
    return KindTable(&table[0], <PyObject*>classify)


cdef inline int kind_of(const KindTable* kinds, uint32_t code) except -1 nogil:
    """Return the kind of a code point. The first time, this takes the GIL to classify it."""
    if kinds.by_code_point[code] == UNCLASSIFIED:
        with gil:
            kinds.by_code_point[code] = (<object>kinds.classify)(chr(code))
    return kinds.by_code_point[code]


cdef inline int classify_bytes(const KindTable* kinds, bytes breaks, uint8_t* byte_kinds) except -1:
    """Fill the 256 `byte_kinds`: `BREAK` for `breaks`, and otherwise the kinds of ASCII.

    The other bytes belong to longer characters, and get `UNCLASSIFIED`.
    """
    cdef int byte
    for byte in range(256):
        byte_kinds[byte] = kind_of(kinds, byte) if byte < 0x80 else UNCLASSIFIED
    for byte in breaks:
        byte_kinds[<uint8_t>byte] = BREAK
    return 0


cdef inline int read_character(
    const uint8_t* text, Py_ssize_t available, uint32_t* code
) noexcept nogil:
    """Decode one UTF-8 character of several bytes; return its width, or 0 if it is invalid."""
    cdef int i
    cdef int width = 2 + (text[0] >= 0xE0) + (text[0] >= 0xF0)
    cdef uint32_t value = text[0] & (0x7F >> width)
    if not 0xC2 <= text[0] <= 0xF4 or width > available:
        return 0
    for i in range(1, width):
        if text[i] & 0xC0 != 0x80:
            return 0
        value = value << 6 | (text[i] & 0x3F)
    if (width == 3 and value < 0x800) or (width == 4 and value < 0x10000):  # an overlong form
        return 0
    code[0] = value
    return 0 if 0xD800 <= value <= 0xDFFF or value >= N_CODE_POINTS else width


cdef inline int kind_at(
    const uint8_t* text, Py_ssize_t size, Py_ssize_t i, const uint8_t* byte_kinds,
    const KindTable* kinds, int* width,
) except -1 nogil:
    """Return the kind of the character that starts at byte `i`, and set `width` to its bytes."""
    cdef uint32_t code
    width[0] = 1
    if byte_kinds[text[i]] != UNCLASSIFIED:
        return byte_kinds[text[i]]
    width[0] = read_character(text + i, size - i, &code)
    if width[0] == 0:
        with gil:
            raise UnicodeDecodeError("utf-8", text[:size], i, i + 1, "invalid byte")
    return kind_of(kinds, code)


cdef inline bint joins(int kind, const uint8_t* text, Py_ssize_t size, Py_ssize_t i) noexcept nogil:
    """Return whether this kind of joiner may stand beside the valid character that has byte `i`."""
    while text[i] & 0xC0 == 0x80:
        i -= 1
    cdef uint32_t code = text[i]
    if code >= 0x80:
        read_character(text + i, size - i, &code)
    if kind == HEBREW_QUOTE:
        return FIRST_HEBREW <= code <= LAST_HEBREW
    return code < FIRST_EAST_ASIAN and not c"0" <= code <= c"9"


cdef inline int split_batch(
    const uint8_t* text, Py_ssize_t size, Py_ssize_t* position, const uint8_t* byte_kinds,
    const KindTable* kinds, Span* spans,
) except -1 nogil:
    """Write up to `BATCH` spans from `position` on, advance it, and return their number.

    A batch stops at the first `BREAK`, which gives a last span of length -1. CR LF is one break.
    """
    cdef Py_ssize_t[2 * BATCH + 2] edges  # each token's start, then its end
    cdef Py_ssize_t i = position[0], n_edges = 0
    cdef int kind, width, next_width
    cdef int inside = 0  # whether the character before belongs to a token
    cdef bint is_between
    cdef bint ends_line = False
    while i < size and n_edges < 2 * BATCH - 2:
        kind = byte_kinds[text[i]]
        width = 1
        if kind > LETTER:
            kind = kind_at(text, size, i, byte_kinds, kinds, &width)
            if kind == BREAK:
                ends_line = True
                break
            if kind == MARK:
                kind = inside
            elif kind >= JOINER:
                is_between = inside and i + width < size and LETTER == kind_at(
                    text, size, i + width, byte_kinds, kinds, &next_width
                )
                kind = is_between and (
                    kind == JOINER
                    or (joins(kind, text, size, i - 1) and joins(kind, text, size, i + width))
                )
        # Word lengths cannot be predicted, so edges are recorded without a branch.
        edges[n_edges] = i
        n_edges += kind ^ inside
        inside = kind
        i += width
    edges[n_edges] = i
    cdef int n
    cdef int n_spans = (n_edges + 1) // 2
    for n in range(n_spans):
        spans[n] = Span(edges[2 * n], edges[2 * n + 1] - edges[2 * n])
    spans[n_spans] = Span(i, -1)
    if ends_line and text[i] == CARRIAGE_RETURN and i + 1 < size and text[i + 1] == LINE_FEED:
        i += 1
    position[0] = i + ends_line
    return n_spans + ends_line
