# Plain words: those of printable ASCII, which are normalised by a table and cut by a short rule.
# They are most of an English text, and need no call of the library.

cdef enum:
    SPACE = 0x20
    APOSTROPHE = 0x27
    MAX_MARKER_BYTES = 4

cpdef enum PieceRule:  # how a pre-tokenizer cuts a word
    WHOLE_WORD
    BERT  # Each punctuation mark is a piece.
    GPT2  # Contractions, and runs of letters, of digits and of other characters, are pieces.

cdef enum CharacterClass:
    LETTER
    DIGIT
    PUNCTUATION


cdef inline CharacterClass class_of(uint8_t byte) noexcept nogil:
    if c"a" <= byte | 0x20 <= c"z":
        return LETTER
    return DIGIT if c"0" <= byte <= c"9" else PUNCTUATION


cdef inline Py_ssize_t contraction_length(const uint8_t* text) noexcept nogil:
    """Return the length of the 's, 't, 'm, 'd, 're, 've or 'll that starts a C string, or 0."""
    if text[0] != APOSTROPHE:
        return 0
    if text[1] in b"stmd":
        return 2
    if text[1] in b"rv":
        return 3 if text[2] == c"e" else 0
    return 3 if text[1] == c"l" and text[2] == c"l" else 0


cdef inline Py_ssize_t piece_length(
    PieceRule rule, const uint8_t* text, Py_ssize_t length, bint follows_space
) noexcept nogil:
    """Return the length of the first piece of a C string of `length` plain characters."""
    cdef Py_ssize_t end = 1
    cdef CharacterClass first = class_of(text[0])
    if rule == WHOLE_WORD:
        return length
    if rule == BERT:
        while first != PUNCTUATION and end < length and class_of(text[end]) != PUNCTUATION:
            end += 1
        return end
    if not follows_space and contraction_length(text):
        return contraction_length(text)
    while end < length and class_of(text[end]) == first:
        end += 1
    return end


@cython.final
cdef class PlainWords:
    """Tokenizes plain words with a `model`. Threads may share it.

    `normalized` has for each byte what the normalizer makes of it, or 0 if the byte is not plain.
    A word is declined if `is_reserved[a, b]` for two neighbouring bytes, with 0 after the last,
    since an added token may begin there. `marker` is put for the space before a word, and with
    `marks_all` before every word.
    """

    cdef Model model
    cdef const uint8_t[::1] normalized
    cdef const uint8_t[:, ::1] is_reserved
    cdef PieceRule rule
    cdef uint8_t[MAX_MARKER_BYTES] marker
    cdef Py_ssize_t marker_length
    cdef bint marks_all

    def __cinit__(
        self, Model model not None, normalized, is_reserved, PieceRule rule, bytes marker not None,
        bint marks_all,
    ):
        if normalized.shape != (256,) or normalized.max() > 127 or is_reserved.shape != (128, 128):
            raise ValueError("the tables must cover all bytes, and all pairs of ASCII")
        if len(marker) > MAX_MARKER_BYTES:
            raise ValueError("the marker must be one character")
        self.model = model
        self.normalized = normalized
        self.is_reserved = is_reserved
        self.rule = rule
        self.marker_length = len(marker)
        self.marks_all = marks_all
        memcpy(self.marker, <char*>marker, self.marker_length)

    cdef Py_ssize_t split(
        self, const uint8_t* word, Py_ssize_t length, int32_t* ids
    ) noexcept nogil:
        """Write up to `MAX_PIECE_BYTES` ids, and return their number or `DECLINED`."""
        cdef uint8_t[MAX_PIECE_BYTES + PADDING] marked
        cdef bint has_space = word[0] == SPACE and not self.marks_all
        cdef Py_ssize_t n_marker = self.marker_length if has_space or self.marks_all else 0
        cdef uint8_t* text = marked + n_marker
        cdef Py_ssize_t i, size, n_new, n_ids = 0
        word += has_space
        length -= has_space
        if not 0 < length <= MAX_PIECE_BYTES - MAX_MARKER_BYTES:
            return DECLINED
        memcpy(marked, self.marker, MAX_MARKER_BYTES)
        for i in range(length):
            text[i] = self.normalized[word[i]]
            if not text[i]:
                return DECLINED
        text[length] = 0
        for i in range(length):
            if self.is_reserved[text[i], text[i + 1]]:
                return DECLINED

        while length:
            size = piece_length(self.rule, text, length, n_marker > 0)
            n_new = self.model.split(text - n_marker, n_marker + size, ids + n_ids)
            if n_new == DECLINED:
                return DECLINED
            n_ids += n_new
            text += size
            length -= size
            n_marker = 0
        return n_ids
