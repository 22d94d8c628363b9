"""Turns documents into a vectorizer's terms. Every term, n-grams too, is a span of a text."""

import numpy as np

cimport cython
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_GetLength
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from text.spans cimport Span, view_spans

cdef extern from "Python.h" nogil:  # these only read a string, so they need no GIL
    Py_ssize_t PyUnicode_GET_LENGTH(PyObject* string)
    int PyUnicode_KIND(PyObject* string)
    void* PyUnicode_DATA(PyObject* string)
    bint PyUnicode_IS_ASCII(PyObject* string)
    uint32_t PyUnicode_READ(int kind, const void* data, Py_ssize_t index)
    uint32_t Py_UNICODE_TOLOWER(uint32_t code)
    PyObject* PyTuple_GET_ITEM(PyObject* items, Py_ssize_t index)

cdef enum:
    DOCUMENT_END = 0xFF  # No UTF-8 has this byte.
    SPACE = 0x20
    SLACK = 16  # bytes that a short word's copy may write past its end
    # The two capitals that `str.lower` does not map by themselves to one character.
    DOTTED_I = 0x130
    SIGMA = 0x3A3
    NEEDS_CONTEXT = -1


cdef inline Py_ssize_t utf8_width(uint8_t first) noexcept nogil:
    """Return the number of bytes in the character that starts with this byte."""
    return 1 + (first >= 0xC0) + (first >= 0xE0) + (first >= 0xF0)


cdef inline Py_ssize_t write_character(uint32_t code, uint8_t* target) noexcept nogil:
    """Write a code point as UTF-8, and return the number of bytes."""
    cdef int i
    cdef int n = 2 + (code >= 0x800) + (code >= 0x10000)
    if code < 0x80:
        target[0] = code
        return 1
    if 0xD800 <= code <= 0xDFFF:  # UTF-8 cannot hold a surrogate, so it is replaced.
        code = 0xFFFD
    for i in range(n - 1, 0, -1):
        target[i] = 0x80 | (code & 0x3F)
        code >>= 6
    target[0] = (0xFF00 >> n) | code
    return n


cdef Py_ssize_t write_string(PyObject* string, bint lowercase, uint8_t* target) noexcept nogil:
    """Write UTF-8 and return its size, or `NEEDS_CONTEXT` if only `str.lower` can lower it."""
    cdef Py_ssize_t i
    cdef Py_ssize_t size = 0
    cdef Py_ssize_t length = PyUnicode_GET_LENGTH(string)
    cdef const uint8_t* data = <const uint8_t*>PyUnicode_DATA(string)
    cdef int kind = PyUnicode_KIND(string)
    cdef uint8_t shift = 32 if lowercase else 0  # from 'A' to 'Z' (65 to 90) to their lower case
    cdef uint32_t code
    if PyUnicode_IS_ASCII(string):
        for i in range(length):
            target[i] = data[i] + (shift if <uint8_t>(data[i] - 65) < 26 else 0)
        return length
    for i in range(length):
        code = PyUnicode_READ(kind, data, i)
        if code < 0x80:
            code += shift * (code - 65 < 26)
        elif lowercase:
            if code == DOTTED_I or code == SIGMA:
                return NEEDS_CONTEXT
            code = Py_UNICODE_TOLOWER(code)
        size += write_character(code, target + size)
    return size


cdef Py_ssize_t max_packed_size(string) except -1:
    """Return an upper bound on the UTF-8 bytes of a string, lowered or not, plus one."""
    if not isinstance(string, str):
        raise TypeError(f"a document or token must be a string; got {string!r:.60}")
    cdef Py_ssize_t length = PyUnicode_GetLength(string)  # A subclass could change `len`.
    return length * (1 if PyUnicode_IS_ASCII(<PyObject*>string) else 4) + 1


def pack_texts(tuple texts not None, bint lowercase):
    """Return strings as UTF-8, with the byte 0xFF after each."""
    cdef Py_ssize_t i, length, room = 0, size = 0, n_texts = len(texts)
    cdef PyObject* string
    for item in texts:
        room += max_packed_size(item)
    packed = np.empty(room, np.uint8)
    cdef uint8_t[::1] text = packed
    with nogil:
        for i in range(n_texts):
            string = PyTuple_GET_ITEM(<PyObject*>texts, i)
            length = write_string(string, lowercase, &text[size])
            if length == NEEDS_CONTEXT:
                with gil:
                    lowered = str.lower(<object>string)
                    length = write_string(<PyObject*>lowered, False, &text[size])
            text[size + length] = DOCUMENT_END
            size += length + 1
    return packed[:size]


def pack_tokens(tuple documents not None):
    """Return the text and spans of tuples of strings, with a line end after each tuple."""
    cdef Py_ssize_t room = 0, size = 0, n = 0
    cdef tuple tokens
    for tokens in documents:
        for token in tokens:
            room += max_packed_size(token)
        n += len(tokens) + 1
    packed = np.empty(room, np.uint8)
    found = np.empty((n, 2), np.int64)
    cdef uint8_t[::1] text = packed
    cdef int64_t[:, ::1] spans = found
    n = 0
    for tokens in documents:
        for token in tokens:
            spans[n, 0] = size
            spans[n, 1] = write_string(<PyObject*>token, False, &text[size])
            size += spans[n, 1]
            n += 1
        spans[n, 0] = size
        spans[n, 1] = -1
        n += 1
    return packed[:size], found


def drop_short(const uint8_t[::1] text, int64_t[:, ::1] spans, int min_length):
    """Remove the spans of fewer than `min_length` characters in place, and return how many remain.

    Line ends stay.
    """
    cdef Span* words = <Span*>view_spans(spans, text.shape[0])
    cdef Py_ssize_t i, end
    cdef Py_ssize_t n_kept = 0
    cdef Py_ssize_t last = text.shape[0] - 1
    cdef Span word
    if last < 0:
        raise ValueError("the text is empty")
    with nogil:
        for i in range(spans.shape[0]):
            word = words[n_kept] = words[i]
            end = word.start
            for _ in range(min_length - 1):
                end += utf8_width(text[min(end, last)])
            n_kept += (end < word.start + word.length) | (word.length < 0)
    return n_kept


def drop_known(int64_t[:, ::1] spans, const int32_t[::1] ids):
    """Remove in place the spans that a look-up found (id >= 0), and return how many remain."""
    cdef Py_ssize_t i, n_kept = 0
    cdef Span* words = <Span*>&spans[0, 0]
    if spans.shape[0] != ids.shape[0] or spans.shape[1] != 2:
        raise ValueError("there must be an id for each span")
    with nogil:
        for i in range(ids.shape[0]):
            words[n_kept] = words[i]
            n_kept += ids[i] < 0
    return n_kept


@cython.internal
cdef class NgramWriter:
    """Copies units (words or characters) to a new text, and lists their n-grams as spans."""

    cdef object packed, found  # the arrays behind `text` and `spans`
    cdef uint8_t[::1] text
    cdef int64_t[:, ::1] spans
    cdef int64_t[::1] starts  # where each unit since the last `list_ngrams` starts in `text`
    cdef Py_ssize_t size, n_spans, n_units, min_n, max_n

    def __init__(
        self, Py_ssize_t min_n, Py_ssize_t max_n, Py_ssize_t max_bytes, Py_ssize_t max_units
    ):
        if not 1 <= min_n <= max_n:
            raise ValueError("the range of n-grams is empty")
        self.min_n = min_n
        self.max_n = max_n
        # Pages past what is written are never touched.
        self.text = self.packed = np.empty(max_bytes + SLACK, np.uint8)
        self.starts = np.empty(max_units + 1, np.int64)
        n_sizes = max(min(max_n, max_units) - min_n + 1, 1)
        self.spans = self.found = np.empty((max_units * <object>n_sizes + 1, 2), np.int64)

    cdef inline void add_word(
        self, const uint8_t* unit, Py_ssize_t length, Py_ssize_t readable
    ) noexcept nogil:
        """Append `length` bytes as one unit. `readable` bytes from `unit` on may be read."""
        if length <= SLACK <= readable:  # A copy of a fixed size is inlined.
            memcpy(&self.text[self.size], unit, SLACK)
        else:
            memcpy(&self.text[self.size], unit, length)
        self.starts[self.n_units] = self.size
        self.n_units += 1
        self.size += length

    cdef inline void add_characters(self, const uint8_t* text, Py_ssize_t size) noexcept nogil:
        """Append UTF-8, with each of its characters as a unit."""
        cdef Py_ssize_t i
        for i in range(size):
            self.text[self.size + i] = text[i]
            self.starts[self.n_units] = self.size + i
            self.n_units += text[i] & 0xC0 != 0x80
        self.size += size

    cdef inline void add_span(self, Py_ssize_t start, Py_ssize_t length) noexcept nogil:
        """List one term, or the end of a document if `length` is -1."""
        self.spans[self.n_spans, 0] = start
        self.spans[self.n_spans, 1] = length
        self.n_spans += 1

    cdef inline void list_ngrams(self, Py_ssize_t separator) noexcept nogil:
        """List every n-gram of the units that were added since the last call.

        `separator` bytes follow each unit, and are cut from the end of each n-gram.
        """
        cdef Span* spans = <Span*>&self.spans[self.n_spans, 0]
        cdef int64_t* starts = &self.starts[0]
        cdef Py_ssize_t i, n
        cdef Py_ssize_t n_units = self.n_units
        starts[n_units] = self.size
        for n in range(self.min_n, min(self.max_n, n_units) + 1):
            for i in range(n_units - n + 1):
                spans[i] = Span(starts[i], starts[i + n] - starts[i] - separator)
            spans += n_units - n + 1
            self.n_spans += n_units - n + 1
        self.n_units = 0

    cdef result(self):
        """Return the new text, and the spans of its n-grams."""
        return self.packed[:self.size], self.found[:self.n_spans]


cdef const Span* view_ordered_spans(const int64_t[:, ::1] spans, Py_ssize_t size) except? NULL:
    """Do `view_spans`, and also check that no spans overlap, which bounds the output's size."""
    cdef const Span* words = view_spans(spans, size)
    cdef Py_ssize_t i
    cdef bint overlap = False
    with nogil:
        for i in range(1, spans.shape[0]):
            overlap |= words[i].start < words[i - 1].start + max(words[i - 1].length, 0)
    if overlap:
        raise ValueError("the spans overlap")
    return words


def word_ngrams(
    const uint8_t[::1] text, const int64_t[:, ::1] spans, Py_ssize_t min_n, Py_ssize_t max_n
):
    """Return the text and spans of each line's n-grams of words, joined by single spaces."""
    cdef Py_ssize_t i
    cdef Py_ssize_t size = text.shape[0]
    cdef Py_ssize_t n_words = spans.shape[0]
    cdef const Span* words = view_ordered_spans(spans, size)
    cdef NgramWriter ngrams = NgramWriter(min_n, max_n, size + n_words, n_words)
    with nogil:
        for i in range(n_words):
            if words[i].length < 0:
                ngrams.list_ngrams(1)
                ngrams.add_span(0, -1)
            else:
                ngrams.add_word(&text[words[i].start], words[i].length, size - words[i].start)
                ngrams.text[ngrams.size] = SPACE
                ngrams.size += 1
    return ngrams.result()


def character_ngrams(
    const uint8_t[::1] text, const int64_t[:, ::1] spans, Py_ssize_t min_n, Py_ssize_t max_n,
    bint within_words,
):
    """Return the text and spans of n-grams of characters. `spans` are what white space separates.

    With `within_words`, each word gets a space on either side, and counts whole if it is then
    shorter than `min_n`. Otherwise n-grams cross words, and two or more characters of white space
    become one space.
    """
    cdef Py_ssize_t i, gap
    cdef Py_ssize_t end = 0  # of the span before
    cdef Py_ssize_t room = text.shape[0] + 2 * spans.shape[0]
    cdef const Span* words = view_ordered_spans(spans, text.shape[0])
    cdef NgramWriter ngrams = NgramWriter(min_n, max_n, room, room)
    cdef uint8_t space = SPACE
    with nogil:
        for i in range(spans.shape[0]):
            gap = words[i].start - end
            if gap > 0 and not within_words:
                if gap == utf8_width(text[end]):
                    ngrams.add_characters(&text[end], gap)
                else:
                    ngrams.add_characters(&space, 1)
            end = words[i].start + (words[i].length if words[i].length >= 0 else 1)
            if words[i].length < 0:
                ngrams.list_ngrams(0)
                ngrams.add_span(0, -1)
            elif within_words:
                ngrams.add_characters(&space, 1)
                ngrams.add_characters(&text[words[i].start], words[i].length)
                ngrams.add_characters(&space, 1)
                if ngrams.n_units < min_n:
                    ngrams.add_span(ngrams.starts[0], ngrams.size - ngrams.starts[0])
                ngrams.list_ngrams(0)
            else:
                ngrams.add_characters(&text[words[i].start], words[i].length)
    return ngrams.result()
