# Remembers what each recent token adds to a text.
#
# The cache is direct-mapped: a token has one place, and evicts what was there. A look-up therefore
# needs no branch, where probing a table would mispredict for most new words.

cdef enum:
    # The cache has so many entries. With subwords, a word also has a sum to keep in reach.
    N_ENTRIES = 1 << 17
    N_SUBWORD_ENTRIES = 1 << 15

cdef enum:  # in place of a word's row; `ABSENT` is an unknown word, which still is in n-grams
    SKIPPED = -3  # a label, or a token that spelling leaves empty
    ENDS_TEXT = -4

ctypedef struct Word:
    uint32_t hash  # fastText's
    int32_t row  # an input row, or with subwords a row of `SubwordSums.matrix`

ctypedef struct Entry:  # a cache line
    uint64_t[KEY_WORDS] key  # the token, with zeros past its end; a longer one is not cached
    int64_t length  # 0 in an empty entry
    Word word

ctypedef struct Token:
    const uint8_t* text
    Py_ssize_t length
    Entry* entry


cdef inline bint is_cached(const Token* token) noexcept nogil:
    cdef uint64_t differences = token.entry.length ^ token.length
    cdef int i
    for i in range(KEY_WORDS):
        differences |= token.entry.key[i] ^ key_word(token.text, token.length, i)
    return differences == 0


@cython.final
cdef class WordCache:
    """Gives each token its `Word`. Each thread needs its own. `sums` is None without subwords."""

    cdef InputLayer inputs
    cdef Spelling spelling
    cdef SubwordSums sums
    cdef list owned
    cdef Entry* entries
    cdef Py_ssize_t n_entries
    cdef Buffer respelled

    def __cinit__(self, InputLayer inputs not None, Spelling spelling not None, SubwordSums sums):
        self.inputs = inputs
        self.spelling = spelling
        self.sums = sums
        self.owned = []
        self.n_entries = N_ENTRIES if sums is None else N_SUBWORD_ENTRIES
        self.entries = <Entry*>allocate_huge(self.owned, self.n_entries * sizeof(Entry))

    def __dealloc__(self):
        free(self.respelled.data)

    cdef inline Token prefetched(self, const uint8_t* text, Py_ssize_t length) noexcept nogil:
        cdef Entry* entry = &self.entries[quick_hash(text, length) & (self.n_entries - 1)]
        prefetch(entry)
        return Token(text, length, entry)

    cdef int look_up(self, const Token* tokens, Py_ssize_t n_tokens, Word* words) except -1 nogil:
        """Fill in the `Word` of each token. The rows from an earlier call may no longer hold."""
        cdef int32_t[MAX_TOKENS] missing
        cdef Py_ssize_t i, token, n_missing = 0, n_unusual = 0
        if self.sums is not None and self.sums.matrix.n_rows + n_tokens > self.sums.max_rows:
            memset(self.entries, 0, self.n_entries * sizeof(Entry))
            self.sums.matrix.n_rows = 0
        for i in range(n_tokens):
            words[i] = tokens[i].entry.word
            missing[n_missing] = i
            n_missing += not is_cached(&tokens[i])

        if self.inputs.word_filter == NULL:
            self.prefetch_words(tokens, missing, n_missing)
        for i in range(n_missing):
            token = missing[i]
            missing[n_unusual] = token
            n_unusual += not self.add_usual(&tokens[token], &words[token])
        if n_unusual:
            with gil:
                for i in range(n_unusual):
                    self.add_unusual(&tokens[missing[i]], &words[missing[i]])
        return 0 if self.sums is None else self.sums.sum_new_words()

    cdef inline void prefetch_words(
        self, const Token* tokens, const int32_t* chosen, Py_ssize_t n_chosen
    ) noexcept nogil:
        """Load what `find_key` first reads for some tokens, so that their cache misses overlap."""
        cdef const KeyArrays* keys = &self.inputs.words
        cdef uint64_t[MAX_TOKENS] places
        cdef const Token* token
        cdef Py_ssize_t i
        for i in range(n_chosen):
            token = &tokens[chosen[i]]
            places[i] = hash_key(token.text, token.length, key_word(token.text, token.length, 0))
            places[i] &= keys.n_slots - 1
            prefetch(keys.slots + places[i])
        for i in range(n_chosen):
            places[i] = min(<uint32_t>keys.slots[places[i]], <uint64_t>keys.n_keys)
            prefetch(keys.offsets + places[i])
        for i in range(n_chosen):
            prefetch(keys.text + min(<uint64_t>keys.offsets[places[i]], <uint64_t>keys.n_bytes))

    cdef inline bint add_usual(self, const Token* token, Word* word) except -1 nogil:
        """Add a token, unless only Python can spell it. Return whether `word` is filled in."""
        cdef const uint8_t* spelled = token.text
        cdef Py_ssize_t length = token.length
        if self.spelling.respells:
            spelled = <uint8_t*>reserve(&self.respelled, 3 * length + PADDING)
            length = self.spelling.respell(token.text, length, <uint8_t*>spelled)
            if length == 0:
                return False
        self.add(token, spelled, length, word)
        return True

    cdef int add_unusual(self, const Token* token, Word* word) except -1:
        cdef bytes spelled = self.spelling.spell(token.text[:token.length].decode()).encode()
        cdef char* padded = reserve(&self.respelled, len(spelled) + PADDING)
        memcpy(padded, <const char*>spelled, len(spelled))
        return self.add(token, <uint8_t*>padded, len(spelled), word)

    cdef inline int add(
        self, const Token* token, const uint8_t* spelled, Py_ssize_t length, Word* word
    ) except -1 nogil:
        """Work out the `Word` of a token with this spelling, and remember it."""
        cdef int i
        cdef bint is_end = starts_with(spelled, length, END_TOKEN, END_LENGTH)
        is_end &= length == END_LENGTH
        word.hash = hash_word(spelled, length) if self.inputs.word_ngrams > 1 else 0
        word.row = self.inputs.find_word(spelled, length)
        if self.spelling.is_raw and is_end:
            word.row = ENDS_TEXT
        elif length == 0 or (self.is_label(spelled, length) and word.row == ABSENT):
            word.row = SKIPPED
        elif self.sums is not None:
            if is_end:
                spelled = NULL
            word.row = self.sums.add_word(spelled, length, word.row)
        if token.length <= 8 * KEY_WORDS:
            for i in range(KEY_WORDS):
                token.entry.key[i] = key_word(token.text, token.length, i)
            token.entry.length = token.length
            token.entry.word = word[0]
        return 0

    cdef inline bint is_label(self, const uint8_t* token, Py_ssize_t length) except -1 nogil:
        """Return whether fastText's rule applies, and would take an unknown token for a label."""
        if not self.spelling.is_raw:
            return False
        if starts_with(token, length, LABEL_PREFIX, PREFIX_LENGTH):
            return True
        cdef const KeyArrays* labels = &self.inputs.other_labels
        return labels.n_keys > 0 and find_key(labels, token, length) != ABSENT
