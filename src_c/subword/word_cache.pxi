# Cuts texts into words, and tokenizes each distinct word once.

cdef enum:
    BLOCK = 64  # bytes of text, which are searched together
    BATCH = 64  # words, at least, whose entries are prefetched together
    PREFETCHED_TEXT = 1024  # bytes of the next text
    FIRST_KEYS = 8000  # that a new cache has room for
    MAX_WORD_IDS = 4 * MAX_KEY_BYTES
    NEEDS_CONTEXT = -1  # in place of a word's number of ids: its text must be tokenized whole

cdef enum Progress:
    DONE
    LACKS_WORDS
    NEEDS_WHOLE

ctypedef struct Text:
    const char* utf8  # inside a Python object, which the caller keeps alive
    Py_ssize_t size
    Py_ssize_t first_id, n_ids  # in `WordCache.ids`
    Progress progress


cdef inline uint64_t possible_cuts(const uint8_t* block, bint finds_punctuation) noexcept nogil:
    """Return a bit for each space or control character of a block, and perhaps for punctuation.

    The compiler vectorizes the first loop. Nothing branches, since word ends are unpredictable.
    """
    cdef uint8_t[BLOCK] flags
    cdef uint8_t byte, is_letter, is_digit, limit = 0x7F if finds_punctuation else SPACE
    cdef uint64_t eight_flags, bits = 0
    cdef int i
    for i in range(BLOCK):
        byte = block[i]
        is_letter = <uint8_t>((byte | 0x20) - c"a") < 26
        is_digit = <uint8_t>(byte - c"0") < 10
        flags[i] = (byte <= limit) & ~(is_letter | is_digit)
    for i in range(BLOCK // 8):
        memcpy(&eight_flags, flags + 8 * i, 8)
        bits |= eight_flags * 0x0102040810204080ULL >> 56 << 8 * i  # The top byte gets all eight.
    return bits


@cython.final
cdef class WordCache:
    """Remembers the ids of each word, and holds the work of one call. Each thread needs its own.

    A text is cut at each of the bytes in `separators`, which are dropped, and before each ASCII
    mark in `word_starts`. If there are no separators, it is cut at each space that has no space or
    control character beside it; with `keeps_space`, the next word begins with that space.
    `plain_words` may be None. The cache is emptied once it exceeds `max_words` or `max_bytes`.
    """

    cdef IdTable words
    cdef PlainWords plain_words
    cdef uint8_t[256] is_cut
    cdef uint8_t[256] is_dropped
    cdef bint cuts_lone_spaces, cuts_punctuation
    cdef Py_ssize_t max_words, max_bytes
    cdef Buffer texts  # a `Text` for each
    cdef Buffer padded  # the current text, with zeros around it
    cdef Buffer ids
    cdef Buffer missing  # the words that only Python can tokenize, each followed by 0xFF
    cdef Buffer sums  # for `write_mean`

    def __cinit__(
        self, PlainWords plain_words, bytes separators not None, bytes word_starts not None,
        bint keeps_space, Py_ssize_t max_words, Py_ssize_t max_bytes,
    ):
        cdef uint8_t byte
        self.words = IdTable(FIRST_KEYS)
        self.plain_words = plain_words
        self.cuts_lone_spaces = not separators
        self.cuts_punctuation = bool(word_starts)
        self.max_words = max_words
        self.max_bytes = max_bytes
        for byte in word_starts:
            self.is_cut[byte] = True
        for byte in separators or b" ":
            self.is_cut[byte] = True
            self.is_dropped[byte] = not keeps_space

    def __dealloc__(self):
        self.free_work()

    def __len__(self):
        return self.words.n_keys

    cdef void free_work(self) noexcept:
        free(self.texts.data)
        free(self.padded.data)
        free(self.ids.data)
        free(self.missing.data)
        free(self.sums.data)
        self.texts = self.padded = self.ids = self.missing = self.sums = Buffer(NULL, 0, 0)

    cdef int keep_within_bounds(self) except -1:
        if self.ids.capacity + self.padded.capacity > self.max_bytes:
            self.free_work()  # One huge text must not leave its memory behind.
            self.words = IdTable(FIRST_KEYS)
        elif self.words.n_keys > self.max_words or self.words.spill.size > self.max_bytes:
            self.words.clear()
        return 0

    cdef Entry* add_plain_word(self, const Key* word) except? NULL nogil:
        """Tokenize and enter a word. Return NULL if the word is not plain."""
        cdef int32_t[MAX_PIECE_BYTES] ids
        if self.plain_words is None:
            return NULL
        cdef Py_ssize_t n_ids = self.plain_words.split(word.text, word.length, ids)
        return NULL if n_ids == DECLINED else self.words.put(word, ids, n_ids)

    cdef int append_rare_word(self, const Key* word, Entry* entry, Text* text) except -1 nogil:
        """Append the ids of a word that is new or has many, or else change `text.progress`."""
        if word.length > MAX_KEY_BYTES or (entry.length and entry.n_ids == NEEDS_CONTEXT):
            text.progress = NEEDS_WHOLE
            return 0
        if not entry.length:
            entry = self.add_plain_word(word)
        if entry == NULL:
            append(&self.missing, word.text, word.length)
            append(&self.missing, b"\xff", 1)
            text.progress = max(text.progress, LACKS_WORDS)
        elif entry.n_ids <= INLINE_IDS:
            append(&self.ids, entry.ids, entry.n_ids * sizeof(int32_t))
        else:
            append(&self.ids, self.words.spilled_ids(entry), entry.n_ids * sizeof(int32_t))
        return 0

    cdef int append_words(self, const Key* words, Py_ssize_t n_words, Text* text) except -1 nogil:
        """Append the ids of some words of a text."""
        cdef Py_ssize_t i, room = n_words * INLINE_IDS * sizeof(int32_t)
        cdef int32_t* ids = <int32_t*>reserve(&self.ids, room)
        cdef Entry* entry
        for i in range(n_words):
            entry = self.words.probe(&words[i])
            if entry.length and 0 <= entry.n_ids <= INLINE_IDS:
                memcpy(ids, entry.ids, sizeof(entry.ids))
                ids += entry.n_ids
            else:
                self.ids.size = <char*>ids - self.ids.data
                self.append_rare_word(&words[i], entry, text)
                ids = <int32_t*>reserve(&self.ids, room)
        self.ids.size = <char*>ids - self.ids.data
        return 0

    cdef inline bint cuts_at(self, const uint8_t* place) noexcept nogil:
        if self.cuts_lone_spaces:
            return (place[0] == SPACE) & ((place - 1)[0] > SPACE) & (place[1] > SPACE)
        return self.is_cut[place[0]]

    cdef const uint8_t* pad(self, const Text* text) except NULL nogil:
        """Return a copy of a text between two zeros, and then a block of letters, with no cut."""
        cdef char* copy = reserve(&self.padded, text.size + 2 + BLOCK)
        memcpy(copy + 1, text.utf8, text.size)
        copy[0] = copy[text.size + 1] = 0
        memset(copy + text.size + 2, c"a", BLOCK)
        return <uint8_t*>copy + 1

    cdef int append_text(self, Text* text) except -1 nogil:
        """Append the ids of a text's words, and set its `progress`."""
        cdef Key[BATCH + BLOCK] words
        cdef const uint8_t* block = self.pad(text)
        cdef const uint8_t* stop = block + text.size
        cdef const uint8_t* start = block  # of the next word
        cdef const uint8_t* end
        cdef uint64_t cuts
        cdef Py_ssize_t n_words = 0
        text.first_id = self.ids.size // sizeof(int32_t)
        text.progress = DONE
        while block < stop and text.progress != NEEDS_WHOLE:
            cuts = possible_cuts(block, self.cuts_punctuation)
            while cuts:
                end = block + lowest_bit(cuts)
                cuts &= cuts - 1
                if self.cuts_at(end):
                    words[n_words] = self.words.prefetched_key(start, end - start)
                    n_words += end > start
                    start = end + self.is_dropped[end[0]]
            block += BLOCK
            if n_words >= BATCH:
                self.append_words(words, n_words, text)
                n_words = 0
        words[n_words] = make_key(start, stop - start)
        self.append_words(words, n_words + (stop > start), text)
        text.n_ids = self.ids.size // sizeof(int32_t) - text.first_id
        return 0

    cdef bint append_unfinished(self) except -1 nogil:
        """Go through each text that lacks words. Return whether all texts are done."""
        cdef Text* texts = <Text*>self.texts.data
        cdef Py_ssize_t i, j, n_texts = self.texts.size // sizeof(Text)
        cdef bint are_done = True
        for i in range(n_texts):
            if texts[i].progress == LACKS_WORDS:
                if i + 1 < n_texts:
                    for j from 0 <= j < min(texts[i + 1].size, PREFETCHED_TEXT) by 64:
                        prefetch(texts[i + 1].utf8 + j)
                self.append_text(&texts[i])
            are_done &= texts[i].progress == DONE
        return are_done

    cdef int begin(self, list texts, Py_ssize_t max_characters, Progress progress) except -1:
        """Point at the UTF-8 of some strings. In `texts`, bytes replace each that is not ASCII."""
        cdef Text text = Text(NULL, 0, 0, 0, progress)
        cdef Py_ssize_t i
        self.texts.size = self.ids.size = self.missing.size = 0
        for i in range(len(texts)):
            string = texts[i]
            if type(string) is not str:
                raise TypeError(f"expected a string; got {type(string).__name__}")
            if PyUnicode_IS_ASCII(string):
                text.utf8 = PyUnicode_AsUTF8AndSize(string, &text.size)
                text.size = min(text.size, max_characters)
            else:  # That call would leave a copy inside the user's string.
                encoded = texts[i] = (<str>string)[:max_characters].encode()
                text.utf8 = encoded
                text.size = len(encoded)
            append(&self.texts, &text, sizeof(Text))
        return 0

    cdef int add_missing_words(self, tokenize_word) except -1:
        cdef int32_t[MAX_WORD_IDS] ids
        cdef Py_ssize_t i, n_ids
        cdef list found
        cdef bytes word, padded
        cdef Key key
        for word in set(as_bytes(&self.missing).split(b"\xff")) - {b""}:
            found = tokenize_word(word.decode())
            n_ids = NEEDS_CONTEXT if found is None or len(found) > MAX_WORD_IDS else len(found)
            for i in range(n_ids):
                ids[i] = found[i]
            padded = word + bytes(PADDING)
            key = make_key(padded, len(word))
            self.words.put(&key, ids, n_ids)
        return 0

    cdef int append_whole_texts(self, tokenize_text) except -1:
        """Append the ids of each text that cannot be tokenized word by word."""
        cdef Text* texts = <Text*>self.texts.data
        cdef Py_ssize_t i
        cdef int32_t id
        for i in range(self.texts.size // <Py_ssize_t>sizeof(Text)):
            if texts[i].progress != DONE:
                texts[i].first_id = self.ids.size // sizeof(int32_t)
                for id in tokenize_text(texts[i].utf8[:texts[i].size].decode("utf-8")):
                    append(&self.ids, &id, sizeof(id))
                texts[i].n_ids = self.ids.size // sizeof(int32_t) - texts[i].first_id
        return 0
