# Splits UTF-8 into tokens, and finds those whose spelling changes.

cdef enum:
    BLOCK = 64  # bytes of text, which are searched together
    PADDING = BLOCK  # bytes after a text or a token, which may be read
    KEY_WORDS = 6  # the most 64-bit words of a token that `key_word` gives

# The bytes from `8 * KEY_WORDS - n` on are the mask that keeps the first `n` bytes of a token.
cdef uint8_t[16 * KEY_WORDS] KEY_MASKS
memset(KEY_MASKS, 0xFF, 8 * KEY_WORDS)


cdef inline uint64_t key_word(const uint8_t* token, Py_ssize_t length, int i) noexcept nogil:
    """Return 64-bit word `i` of a padded token, with zeros past the token's end."""
    cdef uint64_t word, mask
    memcpy(&word, token + 8 * i, 8)
    memcpy(&mask, KEY_MASKS + max(8 * KEY_WORDS - length, 0) + 8 * i, 8)
    return word & mask


cdef inline uint64_t quick_hash(const uint8_t* token, Py_ssize_t length) noexcept nogil:
    """Hash the length and the first 16 bytes of a padded token, with no branch."""
    cdef uint64_t second = (key_word(token, length, 1) + length) * 0x9E3779B97F4A7C15ULL
    return mix_bits(key_word(token, length, 0) + second)


cdef inline bint starts_with(
    const uint8_t* token, Py_ssize_t length, const uint8_t* prefix, Py_ssize_t prefix_length
) noexcept nogil:
    """Return whether a padded token has a prefix. The bytes decide first, since few match."""
    return memcmp(token, prefix, prefix_length) == 0 and length >= prefix_length


cdef inline uint64_t word_bytes(const uint8_t* block) noexcept nogil:
    """Return a bit for each byte of a block that is none of fastText's spaces.

    Those are NUL, the space, and the five from tab to CR. The compiler vectorizes the first loop.
    """
    cdef uint8_t[BLOCK] flags
    cdef uint64_t eight_flags, bits = 0
    cdef int i
    for i in range(BLOCK):
        flags[i] = ((block[i] | 0x20) != 0x20) & (<uint8_t>(block[i] - c"\t") > 4)
    for i in range(BLOCK // 8):
        memcpy(&eight_flags, flags + 8 * i, 8)
        bits |= eight_flags * 0x0102040810204080ULL >> 56 << 8 * i  # The top byte gets all eight.
    return bits


cdef inline int split_raw(
    const uint8_t* text, Py_ssize_t size, Py_ssize_t* position, Span* spans
) noexcept nogil:
    """Do what `split_batch` does, at fastText's spaces. The text must be padded."""
    cdef Py_ssize_t[2 * BATCH] edges  # each token's start, then its end
    cdef Py_ssize_t i, n_edges = 0, start = position[0]
    cdef uint64_t bits, changes, inside = 0
    while start < size and n_edges < 2 * BATCH - BLOCK:
        bits = word_bytes(text + start)
        if size - start < BLOCK:
            bits &= (1ULL << (size - start)) - 1
        changes = bits ^ (bits << 1 | inside)
        inside = bits >> 63
        while changes:
            edges[n_edges] = start + lowest_bit(changes)
            n_edges += 1
            changes &= changes - 1
        start += BLOCK
    position[0] = min(start, size)
    if inside and start < size:  # The open token waits for the next batch.
        position[0] = edges[n_edges - 1]
    elif inside:
        edges[n_edges] = size
        n_edges += 1
    for i in range(n_edges // 2):
        spans[i] = Span(edges[2 * i], edges[2 * i + 1] - edges[2 * i])
    return n_edges // 2


@cython.final
cdef class Spelling:
    """How text is split and spelled.

    `alphabet` splits a string, and `separator` the joined tokens of a list. A token with a
    character that is no letter of `stable` becomes `spell(token)`; for ASCII that must be its lower
    case. Without `alphabet`, text is raw bytes, which split as in fastText. Without
    `stable`, tokens stay as they are.
    """

    cdef object alphabet, stable, spell
    cdef bint is_raw, respells
    cdef KindTable kinds, stable_kinds
    cdef uint8_t[256] text_bytes  # the kind of each byte in a string
    cdef uint8_t[256] list_bytes  # and in a joined list
    cdef bytes separator

    def __cinit__(self, alphabet=None, stable=None, spell=None):
        self.alphabet = alphabet
        self.stable = stable
        self.spell = spell
        self.is_raw = alphabet is None
        self.respells = stable is not None
        self.separator = b"\0" if self.is_raw else b"\xff"  # No word can hold this byte.
        memset(self.list_bytes, LETTER, 256)
        self.list_bytes[<uint8_t>self.separator[0]] = SPACE
        if not self.is_raw:
            self.kinds = kind_table_of(alphabet)
            classify_bytes(&self.kinds, b"", self.text_bytes)
        if self.respells:
            self.stable_kinds = kind_table_of(stable)

    cdef bytes join(self, tokens):
        """Return a list of tokens as one text, for `list_bytes` to split."""
        errors = "surrogateescape" if self.is_raw else "replace"
        try:
            return self.separator.join([str.encode(token, "utf-8", errors) for token in tokens])
        except TypeError:
            raise TypeError(
                f"a text must be a string or a list of strings; got {tokens!r:.60}"
            ) from None

    cdef inline int split(
        self, const uint8_t* text, Py_ssize_t size, bint is_list, Py_ssize_t* position, Span* spans
    ) except -1 nogil:
        """Write up to `BATCH` spans from `position` on, advance it, and return their number."""
        if self.is_raw and not is_list:
            return split_raw(text, size, position, spans)
        cdef const uint8_t* byte_kinds = &self.list_bytes[0] if is_list else &self.text_bytes[0]
        return split_batch(text, size, position, byte_kinds, &self.kinds, spans)

    cdef inline bint is_stable(self, const uint8_t* token, Py_ssize_t length) except -1 nogil:
        """Return whether spelling surely leaves a token as it is."""
        cdef Py_ssize_t i = 0
        cdef uint32_t code
        cdef int width
        while self.respells and i < length:
            code = token[i]
            width = 1 if code < 0x80 else read_character(token + i, length - i, &code)
            if width == 0 or kind_of(&self.stable_kinds, code) != LETTER:
                return False
            i += width
        return True


cdef inline bint lower_ascii(
    const uint8_t* token, Py_ssize_t length, uint8_t* lower
) noexcept nogil:
    """Write a token with A to Z lowered, and return whether all of it is ASCII."""
    cdef Py_ssize_t i
    cdef uint8_t byte, all_bits = 0
    for i in range(length):
        byte = token[i]
        all_bits |= byte
        lower[i] = byte | (<uint8_t>(byte - c"A") < 26) << 5
    return all_bits < 0x80
