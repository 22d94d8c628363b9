"""Documents to the terms of a vectorizer. Every term, n-grams too, is one span of a text."""

import numpy as np

from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_GetLength
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from text.spans cimport Span, checked_spans

cdef extern from "Python.h" nogil:  # these only read a string, so they need no GIL
    Py_ssize_t PyUnicode_GET_LENGTH(PyObject* string)
    int PyUnicode_KIND(PyObject* string)
    void* PyUnicode_DATA(PyObject* string)
    bint PyUnicode_IS_ASCII(PyObject* string)
    uint32_t PyUnicode_READ(int kind, const void* data, Py_ssize_t index)
    uint32_t Py_UNICODE_TOLOWER(uint32_t code)
    PyObject* PyTuple_GET_ITEM(PyObject* items, Py_ssize_t index)

cdef enum:
    DOCUMENT_END = 0xFF  # in no UTF-8
    SPACE = 0x20
    SLACK = 16  # bytes that a short word's copy may write past its end
    # The two capitals that `str.lower` does not map by themselves to one character.
    DOTTED_I = 0x130
    SIGMA = 0x3A3
    NEEDS_CONTEXT = -1


cdef inline Py_ssize_t width(uint8_t first) noexcept nogil:
    return 1 + (first >= 0xC0) + (first >= 0xE0) + (first >= 0xF0)


cdef inline Py_ssize_t write_character(uint32_t code, uint8_t* target) noexcept nogil:
    cdef int i, n = 2 + (code >= 0x800) + (code >= 0x10000)
    if code < 0x80:
        target[0] = code
        return 1
    if 0xD800 <= code <= 0xDFFF:  # half of a character, which UTF-8 cannot hold
        code = 0xFFFD
    for i in range(n - 1, 0, -1):
        target[i] = 0x80 | (code & 0x3F)
        code >>= 6
    target[0] = (0xFF00 >> n) | code
    return n


cdef Py_ssize_t write_string(PyObject* string, bint lowercase, uint8_t* target) noexcept nogil:
    """Write UTF-8 and return its size, or `NEEDS_CONTEXT` if only `str.lower` can lower it."""
    cdef Py_ssize_t i, size = 0, length = PyUnicode_GET_LENGTH(string)
    cdef const uint8_t* data = <const uint8_t*>PyUnicode_DATA(string)
    cdef int kind = PyUnicode_KIND(string)
    cdef uint8_t shift = 32 if lowercase else 0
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


cdef Py_ssize_t room_for(string) except -1:
    if not isinstance(string, str):
        raise TypeError(f"a document or token must be a string; got {string!r:.60}")
    cdef Py_ssize_t length = PyUnicode_GetLength(string)  # `len` is up to a subclass
    return length * (1 if PyUnicode_IS_ASCII(<PyObject*>string) else 4) + 1


def pack_texts(tuple texts not None, bint lowercase):
    """Return strings as UTF-8, with the byte 0xFF after each."""
    cdef Py_ssize_t i, length, room = 0, size = 0, n_texts = len(texts)
    cdef PyObject* string
    for item in texts:
        room += room_for(item)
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
            room += room_for(token)
        n += len(tokens) + 1
    packed, found = np.empty(room, np.uint8), np.empty((n, 2), np.int64)
    cdef uint8_t[::1] text = packed
    cdef int64_t[:, ::1] spans = found
    n = 0
    for tokens in documents:
        for token in tokens:
            spans[n, 0], spans[n, 1] = size, write_string(<PyObject*>token, False, &text[size])
            size += spans[n, 1]
            n += 1
        spans[n, 0], spans[n, 1] = size, -1
        n += 1
    return packed[:size], found


def drop_short(const uint8_t[::1] text, int64_t[:, ::1] spans, int shortest):
    """Move the line ends and the spans of `shortest` characters or more up; return how many."""
    cdef Span* words = <Span*>checked_spans(spans, text.shape[0])
    cdef Py_ssize_t i, end, n_kept = 0, last = text.shape[0] - 1
    cdef Span word
    if last < 0:
        raise ValueError("the text is empty")
    with nogil:
        for i in range(spans.shape[0]):
            word = words[n_kept] = words[i]
            end = word.start
            for _ in range(shortest - 1):
                end += width(text[min(end, last)])
            n_kept += (end < word.start + word.length) | (word.length < 0)
    return n_kept


def drop_found(int64_t[:, ::1] spans, const int32_t[::1] ids):
    """Move the spans whose id is negative up; return how many."""
    cdef Py_ssize_t i, n_kept = 0
    cdef Span* words = <Span*>&spans[0, 0]
    if spans.shape[0] != ids.shape[0] or spans.shape[1] != 2:
        raise ValueError("there must be an id for each span")
    with nogil:
        for i in range(ids.shape[0]):
            words[n_kept] = words[i]
            n_kept += ids[i] < 0
    return n_kept


cdef class Ngrams:
    """Writes units (words or characters) to a new text, and lists the runs of them as spans."""

    cdef object packed, found
    cdef uint8_t[::1] text
    cdef int64_t[:, ::1] spans
    cdef int64_t[::1] starts  # of the units since the last `emit`, and of what follows them
    cdef Py_ssize_t size, n_spans, n_units, low, high

    def __init__(
        self, Py_ssize_t low, Py_ssize_t high, Py_ssize_t max_bytes, Py_ssize_t max_units
    ):
        if not 1 <= low <= high:
            raise ValueError("the range of n-grams is empty")
        self.low, self.high = low, high
        # Pages past what is written are never touched.
        self.text = self.packed = np.empty(max_bytes + SLACK, np.uint8)
        self.starts = np.empty(max_units + 1, np.int64)
        n_sizes = max(min(high, max_units) - low + 1, 1)
        self.spans = self.found = np.empty((max_units * <object>n_sizes + 1, 2), np.int64)

    cdef inline void add(
        self, const uint8_t* unit, Py_ssize_t length, Py_ssize_t readable
    ) noexcept nogil:
        if length <= SLACK <= readable:  # a fixed size needs no call
            memcpy(&self.text[self.size], unit, SLACK)
        else:
            memcpy(&self.text[self.size], unit, length)
        self.starts[self.n_units] = self.size
        self.n_units += 1
        self.size += length

    cdef inline void add_characters(self, const uint8_t* text, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(size):
            self.text[self.size + i] = text[i]
            self.starts[self.n_units] = self.size + i
            self.n_units += text[i] & 0xC0 != 0x80
        self.size += size

    cdef inline void add_span(self, Py_ssize_t start, Py_ssize_t length) noexcept nogil:
        self.spans[self.n_spans, 0], self.spans[self.n_spans, 1] = start, length
        self.n_spans += 1

    cdef inline void emit(self, Py_ssize_t separator) noexcept nogil:
        """List the runs of the latest units, each of which `separator` bytes follow."""
        cdef Span* spans = <Span*>&self.spans[self.n_spans, 0]
        cdef int64_t* starts = &self.starts[0]
        cdef Py_ssize_t i, n, n_units = self.n_units
        starts[n_units] = self.size
        for n in range(self.low, min(self.high, n_units) + 1):
            for i in range(n_units - n + 1):
                spans[i] = Span(starts[i], starts[i + n] - starts[i] - separator)
            spans += n_units - n + 1
            self.n_spans += n_units - n + 1
        self.n_units = 0

    cdef result(self):
        return self.packed[:self.size], self.found[:self.n_spans]


cdef const Span* ordered_spans(const int64_t[:, ::1] spans, Py_ssize_t size) except? NULL:
    """Like `checked_spans`, and none may overlap another, which bounds the size of the output."""
    cdef const Span* words = checked_spans(spans, size)
    cdef Py_ssize_t i
    cdef bint overlap = False
    with nogil:
        for i in range(1, spans.shape[0]):
            overlap |= words[i].start < words[i - 1].start + max(words[i - 1].length, 0)
    if overlap:
        raise ValueError("the spans overlap")
    return words


def word_ngrams(
    const uint8_t[::1] text, const int64_t[:, ::1] spans, Py_ssize_t low, Py_ssize_t high
):
    """Return the text and spans of each line's runs of `low` to `high` words, joined by spaces."""
    cdef Py_ssize_t i, size = text.shape[0], n_words = spans.shape[0]
    cdef const Span* words = ordered_spans(spans, size)
    cdef Ngrams ngrams = Ngrams(low, high, size + n_words, n_words)
    with nogil:
        for i in range(n_words):
            if words[i].length < 0:
                ngrams.emit(1)
                ngrams.add_span(0, -1)
            else:
                ngrams.add(&text[words[i].start], words[i].length, size - words[i].start)
                ngrams.text[ngrams.size] = SPACE
                ngrams.size += 1
    return ngrams.result()


def character_ngrams(
    const uint8_t[::1] text, const int64_t[:, ::1] spans, Py_ssize_t low, Py_ssize_t high,
    bint within_words,
):
    """Return the text and spans of runs of characters. `spans` are what white space separates.

    `within_words`, each word has a space on either side, and counts whole if it is below `low`.
    Otherwise runs cross words, and two or more characters of white space are one space.
    """
    cdef Py_ssize_t i, gap, end = 0, room = text.shape[0] + 2 * spans.shape[0]
    cdef const Span* words = ordered_spans(spans, text.shape[0])
    cdef Ngrams ngrams = Ngrams(low, high, room, room)
    cdef uint8_t space = SPACE
    with nogil:
        for i in range(spans.shape[0]):
            gap = words[i].start - end
            if gap > 0 and not within_words:
                if gap == width(text[end]):
                    ngrams.add_characters(&text[end], gap)
                else:
                    ngrams.add_characters(&space, 1)
            end = words[i].start + (words[i].length if words[i].length >= 0 else 1)
            if words[i].length < 0:
                ngrams.emit(0)
                ngrams.add_span(0, -1)
            elif within_words:
                ngrams.add_characters(&space, 1)
                ngrams.add_characters(&text[words[i].start], words[i].length)
                ngrams.add_characters(&space, 1)
                if ngrams.n_units < low:
                    ngrams.add_span(ngrams.starts[0], ngrams.size - ngrams.starts[0])
                ngrams.emit(0)
            else:
                ngrams.add_characters(&text[words[i].start], words[i].length)
    return ngrams.result()
