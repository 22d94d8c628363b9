"""Turns texts into the rows of their subword tokens, and tokenizes each distinct word once."""

import numpy as np

cimport cython
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.stdint cimport (
    INT32_MAX, UINT32_MAX, int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
)
from libc.stdlib cimport free
from libc.string cimport memcmp, memcpy, memset

from common.buffers cimport Buffer, append, reserve
from common.rng cimport mix_bits
from common.simd cimport lowest_bit, prefetch
from keys.keys cimport check_offsets, hash_key

include "id_table.pxi"
include "models.pxi"
include "plain_words.pxi"

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object string)

cdef enum:
    BATCH = 32  # words whose entries are prefetched together
    FIRST_KEYS = 4000  # that a new cache has room for
    MAX_WORD_IDS = 4 * MAX_KEY_BYTES
    NEEDS_CONTEXT = -1  # in place of a word's number of ids: its text must be tokenized whole

cdef enum Progress:
    DONE
    LACKS_WORDS
    NEEDS_WHOLE

ctypedef struct Text:
    Py_ssize_t start, stop  # of its bytes in `WordCache.bytes`
    Py_ssize_t first_id, n_ids  # in `WordCache.ids`
    Progress progress


cdef inline const uint8_t* next_blank(const uint8_t* text) noexcept nogil:
    """Return the first byte that is a space or below, looking at eight bytes at a time."""
    cdef uint64_t word, blanks
    while True:
        memcpy(&word, text, 8)
        # Adding 0x5F carries into the top bit of exactly those bytes that are above 0x20.
        blanks = ~((word & 0x7F7F7F7F7F7F7F7FULL) + 0x5F5F5F5F5F5F5F5FULL | word)
        blanks &= 0x8080808080808080ULL
        if blanks:
            return text + (lowest_bit(blanks) >> 3)
        text += 8


@cython.final
cdef class WordCache:
    """Cuts texts into words, and remembers the ids of each word. Each thread needs its own.

    A text is cut at each of the bytes in `separators`. If there are none, it is cut at each space
    that has no space or control character beside it; with `keeps_space`, the next word begins with
    that space. `plain_words` may be None. The cache is emptied once it exceeds `max_words` or
    `max_bytes`.
    """

    cdef IdTable words
    cdef PlainWords plain_words
    cdef uint64_t separators  # a bit for each byte
    cdef bint keeps_space
    cdef Py_ssize_t max_words, max_bytes
    # These four hold the work of one call.
    cdef Buffer bytes  # the texts, with zeros around each
    cdef Buffer texts  # a `Text` for each
    cdef Buffer ids
    cdef Buffer missing  # a `Key` for each word that only Python can tokenize

    def __cinit__(
        self, PlainWords plain_words, bytes separators not None, bint keeps_space,
        Py_ssize_t max_words, Py_ssize_t max_bytes,
    ):
        self.words = IdTable(FIRST_KEYS)
        self.plain_words = plain_words
        self.separators = sum({1 << byte for byte in list(separators)})
        self.keeps_space = keeps_space
        self.max_words = max_words
        self.max_bytes = max_bytes

    def __dealloc__(self):
        self.free_work()

    def __len__(self):
        return self.words.n_keys

    cdef void free_work(self) noexcept:
        free(self.bytes.data)
        free(self.texts.data)
        free(self.ids.data)
        free(self.missing.data)
        self.bytes = self.texts = self.ids = self.missing = Buffer(NULL, 0, 0)

    cdef inline const uint8_t* word_end(
        self, const uint8_t* word, const uint8_t* stop
    ) noexcept nogil:
        """Return the first place from `word` on where the text is cut, or else `stop`."""
        cdef const uint8_t* end = next_blank(word)
        while end < stop:
            if self.separators:
                if self.separators >> end[0] & 1:
                    break
            elif (end[0] == SPACE) & ((end - 1)[0] > SPACE) & (end[1] > SPACE):
                break
            end = next_blank(end + 1)
        return end

    cdef Entry* add_plain_word(self, const Key* word) except? NULL nogil:
        """Tokenize and enter a word. Return NULL if the word is not plain."""
        cdef int32_t[MAX_PIECE_BYTES] ids
        if self.plain_words is None:
            return NULL
        cdef Py_ssize_t n_ids = self.plain_words.split(word.text, word.length, ids)
        return NULL if n_ids == DECLINED else self.words.put(word, ids, n_ids)

    cdef int append_words(self, const Key* words, int n_words, Text* text) except -1 nogil:
        """Append the ids of up to `BATCH` words. A word that has none changes `text.progress`."""
        cdef int32_t* ids = <int32_t*>reserve(&self.ids, BATCH * MAX_WORD_IDS * sizeof(int32_t))
        cdef Entry* entry
        cdef int i
        for i in range(n_words):
            entry = self.words.probe(&words[i])
            if not entry.length:
                if words[i].length > MAX_KEY_BYTES:
                    text.progress = NEEDS_WHOLE
                    break
                entry = self.add_plain_word(&words[i])
                if entry == NULL:
                    append(&self.missing, &words[i], sizeof(Key))
                    text.progress = LACKS_WORDS
                    continue
            if 0 <= entry.n_ids <= INLINE_IDS:
                memcpy(ids, entry.ids, sizeof(entry.ids))
            elif entry.n_ids == NEEDS_CONTEXT:
                text.progress = NEEDS_WHOLE
                break
            else:
                memcpy(ids, self.words.spilled_ids(entry), entry.n_ids * sizeof(int32_t))
            ids += entry.n_ids
        self.ids.size = <char*>ids - self.ids.data
        return 0

    cdef int append_text(self, Text* text) except -1 nogil:
        """Append the ids of a text's words, and set its `progress`."""
        cdef Key[BATCH] words
        cdef const uint8_t* position = <uint8_t*>self.bytes.data + text.start
        cdef const uint8_t* stop = <uint8_t*>self.bytes.data + text.stop
        cdef const uint8_t* start = position
        cdef const uint8_t* end
        cdef int n_words
        text.first_id = self.ids.size // sizeof(int32_t)
        text.progress = DONE
        while position < stop and text.progress != NEEDS_WHOLE:
            n_words = 0
            while position < stop and n_words < BATCH:
                end = self.word_end(position, stop)
                words[n_words] = make_key(start, end - start)
                prefetch(&self.words.entries[words[n_words].hash & self.words.mask])
                n_words += end > start
                position = end + 1
                start = position - self.keeps_space
            self.append_words(words, n_words, text)
        text.n_ids = self.ids.size // sizeof(int32_t) - text.first_id
        return 0

    cdef int append_unfinished(self) except -1 nogil:
        """Go through each text that lacks words."""
        cdef Text* texts = <Text*>self.texts.data
        cdef Py_ssize_t i
        for i in range(self.texts.size // <Py_ssize_t>sizeof(Text)):
            if texts[i].progress == LACKS_WORDS:
                self.append_text(&texts[i])
        return 0

    cdef copy_texts(self, list texts, Py_ssize_t max_characters):
        """Begin a call, by copying its strings out of their Python objects."""
        cdef Text text = Text(0, 0, 0, 0, LACKS_WORDS)
        cdef const char* utf8
        cdef Py_ssize_t size
        self.bytes.size = self.texts.size = self.ids.size = self.missing.size = 0
        append(&self.bytes, b"\0", 1)
        for string in texts:
            if PyUnicode_IS_ASCII(<str?>string):
                utf8 = PyUnicode_AsUTF8AndSize(string, &size)
                size = min(size, max_characters)
            else:  # That call would leave a copy inside the user's string.
                encoded = string[:max_characters].encode()
                utf8 = encoded
                size = len(encoded)
            text.start = self.bytes.size
            text.stop = text.start + size
            append(&self.bytes, utf8, size)
            append(&self.bytes, b"\0", 1)
            append(&self.texts, &text, sizeof(Text))
        memset(reserve(&self.bytes, PADDING), 0, PADDING)

    cdef add_missing_words(self, tokenize_word):
        cdef Key* words = <Key*>self.missing.data
        cdef int32_t[MAX_WORD_IDS] ids
        cdef Py_ssize_t i, j, n_ids
        cdef list found
        for i in range(self.missing.size // <Py_ssize_t>sizeof(Key)):
            if self.words.probe(&words[i]).length:
                continue
            found = tokenize_word(PyUnicode_DecodeUTF8(<char*>words[i].text, words[i].length, NULL))
            n_ids = NEEDS_CONTEXT if found is None or len(found) > MAX_WORD_IDS else len(found)
            for j in range(n_ids):
                ids[j] = found[j]
            self.words.put(&words[i], ids, n_ids)

    cdef append_whole(self, Text* text, list ids):
        cdef int32_t id
        text.first_id = self.ids.size // sizeof(int32_t)
        text.n_ids = len(ids)
        for id in ids:
            append(&self.ids, &id, sizeof(id))

    cdef gather_rows(self, const int32_t[::1] row_of_id, Py_ssize_t max_tokens):
        """Return the rows of the first `max_tokens` of each text, and the offsets of the texts."""
        cdef Text* texts = <Text*>self.texts.data
        cdef const int32_t* ids
        cdef Py_ssize_t i, j, n_texts = self.texts.size // sizeof(Text)
        all_offsets = np.empty(n_texts + 1, np.int64)
        cdef int64_t[::1] offsets = all_offsets
        offsets[0] = 0
        for i in range(n_texts):
            offsets[i + 1] = offsets[i] + min(texts[i].n_ids, max_tokens)
        all_rows = np.empty(offsets[n_texts], np.int32)
        cdef int32_t[::1] rows = all_rows
        with nogil:
            for i in range(n_texts):
                ids = <int32_t*>self.ids.data + texts[i].first_id - offsets[i]
                for j in range(offsets[i], offsets[i + 1]):
                    rows[j] = row_of_id[ids[j]] if 0 <= ids[j] < row_of_id.shape[0] else -1
        return all_rows, all_offsets

    def encode(
        self, list texts not None, tokenize_word, tokenize_text,
        const int32_t[::1] row_of_id not None, Py_ssize_t max_characters, Py_ssize_t max_tokens,
    ):
        """Return `(rows, offsets)`: text `i` has the tokens `rows[offsets[i]:offsets[i + 1]]`.

        A text is cut to `max_characters`, and then to `max_tokens`.

        `tokenize_word` gives the ids of a new word that is not plain, or None if they depend on
        the words around it. `tokenize_text` then gives the ids of the whole text, as it does for
        every text if `tokenize_word` is None.
        """
        cdef Text* text
        cdef Py_ssize_t i
        texts = texts[:]  # No other thread can change this copy.
        self.copy_texts(texts, max(max_characters, 0))
        if tokenize_word is not None:
            with nogil:
                self.append_unfinished()
        if self.missing.size:
            self.add_missing_words(tokenize_word)
            with nogil:
                self.append_unfinished()
        for i in range(len(texts)):
            text = <Text*>self.texts.data + i
            if text.progress != DONE:
                self.append_whole(text, tokenize_text(texts[i][:max_characters]))
        result = self.gather_rows(row_of_id, max(max_tokens, 0))

        if self.bytes.capacity > self.max_bytes:  # One huge text must not leave its memory behind.
            self.free_work()
            self.words = IdTable(FIRST_KEYS)
        elif self.words.n_keys > self.max_words or self.words.spill.size > self.max_bytes:
            self.words.clear()
        return result
