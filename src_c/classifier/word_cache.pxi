# Works out once for each distinct token what it adds to a text.

cdef enum:
    FIRST_WORDS = 4000  # that a new cache has room for
    MAX_WORDS = (1 << 18) - 2  # These fill a table of 16 MiB.
    MAX_CACHED_BYTES = 1 << 24  # of the words' sums, and again of long tokens
    MAX_TOKENS = 2 * BATCH  # that are looked up together

cdef enum:  # in place of a word's row; `ABSENT` is an unknown word, which still is in n-grams
    SKIPPED = -3  # a label, or a token that spelling leaves empty
    ENDS_TEXT = -4

ctypedef struct Word:
    uint32_t hash  # fastText's
    int32_t row  # an input row, or with subwords a row of `WordCache.sums`

ctypedef struct NewSum:  # a word whose rows are yet to be summed
    Py_ssize_t start, n_buckets  # in `WordCache.buckets`, where a spare place follows
    Py_ssize_t n_rows
    int32_t own_row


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

    With subwords, it also keeps the sum of each word's rows. A text is always summed from those,
    so its result does not depend on what the cache held. The cache is emptied when it is full.
    """

    cdef InputLayer inputs
    cdef Spelling spelling
    cdef IdTable table
    cdef list owned
    cdef Matrix sums  # `n_rows` is how many are in use
    cdef Py_ssize_t max_sums
    cdef int64_t* n_features  # that each sum has
    cdef NewSum[MAX_TOKENS] new_sums
    cdef Py_ssize_t n_new
    cdef Buffer buckets, lowered, scratch

    def __cinit__(self, InputLayer inputs not None, Spelling spelling not None):
        cdef Py_ssize_t row_bytes = inputs.matrix.dim * sizeof(float)
        self.inputs = inputs
        self.spelling = spelling
        self.table = IdTable(FIRST_WORDS)
        self.owned = []
        self.max_sums = MAX_WORDS
        if inputs.hashing.longest > 0:
            self.max_sums = min(max(MAX_CACHED_BYTES // row_bytes, MAX_TOKENS), MAX_WORDS)
            self.sums.dim = inputs.matrix.dim
            self.sums.data = <char*>allocate(self.owned, self.max_sums * row_bytes)
            self.n_features = <int64_t*>allocate(self.owned, self.max_sums * sizeof(int64_t))

    def __dealloc__(self):
        free(self.buckets.data)
        free(self.lowered.data)
        free(self.scratch.data)

    cdef int look_up(self, const Key* tokens, Py_ssize_t n_tokens, Word* words) except -1 nogil:
        """Fill in the `Word` of each token. Earlier words' rows may no longer hold."""
        cdef int32_t[MAX_TOKENS] missing
        cdef Py_ssize_t i, token, n_missing = 0, n_unusual = 0
        cdef const Entry* entry
        if (
            self.table.n_keys + n_tokens > MAX_WORDS
            or self.sums.n_rows + n_tokens > self.max_sums
            or self.table.spill.size > MAX_CACHED_BYTES
        ):
            self.table.clear()
            self.sums.n_rows = 0
        for i in range(n_tokens):
            entry = self.table.probe(&tokens[i])
            memcpy(&words[i], entry.ids, sizeof(Word))
            missing[n_missing] = i
            n_missing += entry.length == 0

        self.n_new = self.buckets.size = 0
        for i in range(n_missing):
            token = missing[i]
            missing[n_unusual] = token
            n_unusual += not self.add_usual(&tokens[token], &words[token])
        if n_unusual:
            with gil:
                for i in range(n_unusual):
                    self.add_unusual(&tokens[missing[i]], &words[missing[i]])
        return self.sum_new_words()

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
        cdef Py_ssize_t start = self.buckets.size // sizeof(int32_t)
        word.hash = hash_word(spelled, length)
        word.row = find_key(&self.inputs.words, spelled, length)
        if self.spelling.is_raw and is_end:
            word.row = ENDS_TEXT
        elif length == 0 or (word.row == ABSENT and self.is_label(spelled, length)):
            word.row = SKIPPED
        elif self.sums.data != NULL:
            if not is_end:
                append_ngram_buckets(spelled, length, self.inputs.hashing, &self.buckets)
            self.new_sums[self.n_new] = NewSum(
                start, self.buckets.size // sizeof(int32_t) - start, 0, word.row
            )
            append(&self.buckets, &word.row, sizeof(int32_t))
            word.row = self.sums.n_rows + self.n_new
            self.n_new += 1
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

    cdef int sum_new_words(self) except -1 nogil:
        """Write the sums of the words just added. All their rows are prefetched first."""
        cdef Py_ssize_t i, j, dim = self.sums.dim
        cdef NewSum* new
        cdef int32_t* rows
        cdef const double* total
        cdef float* target
        for i in range(self.n_new):
            new = &self.new_sums[i]
            rows = <int32_t*>self.buckets.data + new.start
            new.n_rows = self.inputs.buckets_to_rows(rows, new.n_buckets)
            self.n_features[self.sums.n_rows + i] = (new.own_row != ABSENT) + (
                new.n_rows if self.inputs.is_pruned else new.n_buckets
            )
            rows[new.n_rows] = new.own_row
            new.n_rows += new.own_row != ABSENT
        for i in range(self.n_new):
            new = &self.new_sums[i]
            rows = <int32_t*>self.buckets.data + new.start
            total = self.inputs.sum(rows, new.n_rows, &self.scratch)
            target = <float*>self.sums.data + (self.sums.n_rows + i) * dim
            for j in range(dim):
                target[j] = total[j]
        self.sums.n_rows += self.n_new
        return 0
