# Splits UTF-8 into tokens, and spells them.

cdef enum:
    BLOCK = 64  # bytes of text, which are searched together
    PADDING = BLOCK  # bytes after a text or a token, which may be read
    KEY_WORDS = 6  # the most 64-bit words of a token that `key_word` gives

cdef enum:  # An entry of `Spelling.mapped` is 0, `NOT_MAPPED`, or a code point with these flags.
    N_MAPPED = 1 << 16
    IS_MAPPED = 1 << 16
    IS_MARK = 1 << 17
    NOT_MAPPED = 1 << 18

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

    `alphabet` splits a string, and `separator` the joined tokens of a list. Without `alphabet`,
    text is raw bytes, which split as in fastText. A token becomes `spell(token)`, or stays as it is
    if that is None. `map_character` says how most characters fare, as in text/character_map.py.
    """

    cdef object alphabet, spell, map_character
    cdef uint32_t[::1] mapped  # for each of `N_MAPPED` code points, filled as they appear
    cdef bint is_raw, respells
    cdef KindTable kinds
    cdef uint8_t[256] text_bytes  # the kind of each byte in a string
    cdef uint8_t[256] list_bytes  # and in a joined list
    cdef bytes separator

    def __cinit__(self, alphabet=None, spell=None, map_character=None):
        self.alphabet = alphabet
        self.map_character = map_character
        self.spell = spell
        self.is_raw = alphabet is None
        self.respells = spell is not None
        self.separator = b"\0" if self.is_raw else b"\xff"  # No word can hold this byte.
        memset(self.list_bytes, LETTER, 256)
        self.list_bytes[<uint8_t>self.separator[0]] = SPACE
        if not self.is_raw:
            self.kinds = kind_table_of(alphabet)
            classify_bytes(&self.kinds, b"", self.text_bytes)
        if self.respells:
            self.mapped = np.zeros(N_MAPPED, np.uint32)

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

    cdef uint32_t learn_character(self, uint32_t code) except 0 with gil:
        """Fill in and return a character's entry in `mapped`."""
        found = self.map_character(self.spell, chr(code))
        entry = NOT_MAPPED if found is None else IS_MAPPED | found[0] | found[1] * IS_MARK
        self.mapped[code] = entry
        return entry

    cdef inline Py_ssize_t respell(
        self, const uint8_t* token, Py_ssize_t length, uint8_t* spelled
    ) except -1 nogil:
        """Write a token's spelling and return its length, or return 0 if `spell` must be asked.

        `spelled` needs room for three times the token, and three more bytes.
        """
        cdef uint8_t* end = spelled
        cdef Py_ssize_t i = 0
        cdef uint32_t code, entry, previous = 0
        cdef int width
        while i < length:
            code = token[i]
            width = 1 if code < 0x80 else read_character(token + i, length - i, &code)
            if width == 0 or code >= N_MAPPED:
                return 0
            entry = self.mapped[code] or self.learn_character(code)
            if entry == NOT_MAPPED or entry & previous & IS_MARK:
                return 0
            end = write_character(entry % N_MAPPED, False, end)
            previous = entry
            i += width
        return end - spelled
