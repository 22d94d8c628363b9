# Works out once for each distinct token what it adds to a text.

cdef enum:
    FIRST_WORDS = 4000  # that a new cache has room for
    MAX_WORDS = (1 << 18) - 2  # These fill a table of 16 MiB.
    MIN_PREFETCHED_KEYS = 1000

cdef enum:  # in place of a word's row; `ABSENT` is an unknown word, which still is in n-grams
    SKIPPED = -3  # a label, or a token that spelling leaves empty
    ENDS_TEXT = -4

ctypedef struct Word:
    uint32_t hash  # fastText's
    int32_t row  # an input row, or with subwords a row of `SubwordSums.matrix`


cdef inline void prefetch_keys(
    const KeyArrays* keys, const Key* tokens, const int32_t* chosen, Py_ssize_t n_chosen
) noexcept nogil:
    """Load what `find_key` reads first for some tokens. Its three misses each overlap others'."""
    cdef uint64_t[MAX_TOKENS] places
    cdef const Key* token
    cdef Py_ssize_t i
    if keys.n_keys < MIN_PREFETCHED_KEYS:
        return
    for i in range(n_chosen):
        token = &tokens[chosen[i]]
        places[i] = hash_key(token.text, token.length, token.head) & (keys.n_slots - 1)
        prefetch(keys.slots + places[i])
    for i in range(n_chosen):
        places[i] = min(<uint32_t>keys.slots[places[i]], <uint64_t>keys.n_keys)
        prefetch(keys.offsets + places[i])
    for i in range(n_chosen):
        prefetch(keys.text + min(<uint64_t>keys.offsets[places[i]], <uint64_t>keys.n_bytes))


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

        prefetch_keys(&self.inputs.words, tokens, missing, n_missing)
        for i in range(n_missing):
            token = missing[i]
            missing[n_unusual] = token
            n_unusual += not self.add_usual(&tokens[token], &words[token])
        if n_unusual:
            with gil:
                for i in range(n_unusual):
                    self.add_unusual(&tokens[missing[i]], &words[missing[i]])
        return 0 if self.sums is None else self.sums.sum_new_words()

    cdef inline bint add_usual(self, const Key* token, Word* word) except -1 nogil:
        """Add a token, unless only Python can spell it. Return whether `word` is filled in."""
        cdef const uint8_t* spelled = token.text
        if not self.spelling.is_stable(token):
            spelled = <uint8_t*>reserve(&self.lowered, token.length)
            if not lower_ascii(token, <uint8_t*>spelled):
                return False
        self.add(token, spelled, token.length, word)
        return True

    cdef int add_unusual(self, const Key* token, Word* word) except -1:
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
