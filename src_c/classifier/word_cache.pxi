# Works out once for each distinct token what it adds to a text.

cdef enum:
    FIRST_WORDS = 4000  # that a new cache has room for

cdef enum:  # in place of a word's row; `ABSENT` is an unknown word, which still is in n-grams
    SKIPPED = -3  # a label, or a token that spelling leaves empty
    ENDS_TEXT = -4

ctypedef struct Word:
    uint32_t hash  # fastText's
    int32_t row  # an input row, or with subwords a row of `SubwordSums.matrix`


@cython.final
cdef class Spelling:
    """How text is split and spelled.

    `alphabet` splits a string, and `separator` the joined tokens of a list. A token with a
    character that is no letter of `stable` becomes `spell(token)`; for ASCII that must be its lower
    case. Without `alphabet`, text is raw bytes that end a word at `FASTTEXT_SPACES`. Without
    `stable`, tokens stay as they are.
    """

    cdef object alphabet, stable, spell
    cdef bint is_raw, respells
    cdef KindTable kinds, stable_kinds
    cdef uint8_t[256] text_bytes  # the kind of each byte in a string
    cdef uint8_t[256] list_bytes  # and in a joined list
    cdef bytes separator

    def __cinit__(self, alphabet=None, stable=None, spell=None):
        cdef uint8_t byte
        self.alphabet = alphabet
        self.stable = stable
        self.spell = spell
        self.is_raw = alphabet is None
        self.respells = stable is not None
        self.separator = b"\0" if self.is_raw else b"\xff"  # No word can hold this byte.
        memset(self.list_bytes, LETTER, 256)
        self.list_bytes[<uint8_t>self.separator[0]] = SPACE
        if self.is_raw:
            memset(self.text_bytes, LETTER, 256)
            for byte in FASTTEXT_SPACES:
                self.text_bytes[byte] = SPACE
        else:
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

    cdef inline bint is_stable(self, const Key* token) except -1 nogil:
        """Return whether spelling surely leaves a token as it is."""
        cdef Py_ssize_t i = 0
        cdef uint32_t code
        cdef int width
        while self.respells and i < token.length:
            code = token.text[i]
            width = 1 if code < 0x80 else read_character(token.text + i, token.length - i, &code)
            if width == 0 or kind_of(&self.stable_kinds, code) != LETTER:
                return False
            i += width
        return True


cdef inline bint lower_ascii(const Key* token, uint8_t* lowered) noexcept nogil:
    """Write a token with A to Z lowered, and return whether all of it is ASCII."""
    cdef Py_ssize_t i
    cdef uint8_t byte, all_bits = 0
    for i in range(token.length):
        byte = token.text[i]
        all_bits |= byte
        lowered[i] = byte | (<uint8_t>(byte - c"A") < 26) << 5
    return all_bits < 0x80


@cython.final
cdef class WordCache:
    """Remembers the `Word` of each token. Each thread needs its own.

    The cache is emptied when it is full. `sums` is None without subwords.
    """

    cdef InputLayer inputs
    cdef Spelling spelling
    cdef SubwordSums sums
    cdef IdTable table
    cdef Buffer lowered

    def __cinit__(self, InputLayer inputs not None, Spelling spelling not None, SubwordSums sums):
        self.inputs = inputs
        self.spelling = spelling
        self.sums = sums
        self.table = IdTable(FIRST_WORDS)

    def __dealloc__(self):
        free(self.lowered.data)

    cdef int look_up(self, const Key* tokens, Py_ssize_t n_tokens, Word* words) except -1 nogil:
        """Fill in the `Word` of each token. Earlier words' rows may no longer hold."""
        cdef int32_t[MAX_TOKENS] missing
        cdef Py_ssize_t i, token, n_missing = 0, n_unusual = 0
        cdef const Entry* entry
        if (
            self.table.n_keys + n_tokens > MAX_WORDS
            or (self.sums is not None and self.sums.matrix.n_rows + n_tokens > self.sums.max_rows)
            or self.table.spill.size > MAX_CACHED_BYTES
        ):
            self.table.clear()
            if self.sums is not None:
                self.sums.matrix.n_rows = 0
        for i in range(n_tokens):
            entry = self.table.probe(&tokens[i])
            memcpy(&words[i], entry.ids, sizeof(Word))
            missing[n_missing] = i
            n_missing += entry.length == 0

        for i in range(n_missing):
            token = missing[i]
            missing[n_unusual] = token
            n_unusual += not self.add_usual(&tokens[token], &words[token])
        if n_unusual:
            with gil:
                for i in range(n_unusual):
                    self.add_unusual(&tokens[missing[i]], &words[missing[i]])
        return 0 if self.sums is None else self.sums.sum_new_words()

    cdef inline bint recall(self, const Key* token, Word* word) noexcept nogil:
        """Fill in a token's word if it has been added meanwhile, and return whether it has."""
        cdef const Entry* entry = self.table.probe(token)
        memcpy(word, entry.ids, sizeof(Word))
        return entry.length != 0

    cdef inline bint add_usual(self, const Key* token, Word* word) except -1 nogil:
        """Add a token, unless only Python can spell it. Return whether `word` is filled in."""
        cdef const uint8_t* spelled = token.text
        if self.recall(token, word):
            return True
        if not self.spelling.is_stable(token):
            spelled = <uint8_t*>reserve(&self.lowered, token.length)
            if not lower_ascii(token, <uint8_t*>spelled):
                return False
        self.add(token, spelled, token.length, word)
        return True

    cdef int add_unusual(self, const Key* token, Word* word) except -1:
        if self.recall(token, word):
            return 0
        cdef bytes spelled = self.spelling.spell(token.text[:token.length].decode()).encode()
        return self.add(token, spelled, len(spelled), word)

    cdef int add(
        self, const Key* token, const uint8_t* spelled, Py_ssize_t length, Word* word
    ) except -1 nogil:
        """Work out the `Word` of a token with this spelling, and remember it."""
        cdef bint is_end = length == END_LENGTH and memcmp(spelled, END_TOKEN, END_LENGTH) == 0
        word.hash = hash_word(spelled, length) if self.inputs.word_ngrams > 1 else 0
        word.row = find_key(&self.inputs.words, spelled, length)
        if self.spelling.is_raw and is_end:
            word.row = ENDS_TEXT
        elif length == 0 or (word.row == ABSENT and self.is_label(spelled, length)):
            word.row = SKIPPED
        elif self.sums is not None:
            if is_end:
                spelled = NULL
            word.row = self.sums.add_word(spelled, length, word.row)
        if token.length <= MAX_KEY_BYTES:
            self.table.put(token, <int32_t*>word, INLINE_IDS)
        return 0

    cdef inline bint is_label(self, const uint8_t* token, Py_ssize_t length) except -1 nogil:
        """Return whether fastText's rule applies, and takes an unknown token for a label."""
        if not self.spelling.is_raw:
            return False
        if length >= PREFIX_LENGTH and memcmp(token, LABEL_PREFIX, PREFIX_LENGTH) == 0:
            return True
        cdef const KeyArrays* labels = &self.inputs.other_labels
        return labels.n_keys > 0 and find_key(labels, token, length) != ABSENT
