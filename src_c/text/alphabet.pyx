"""Sets of characters: to split text by, or to find the few tokens that need Python's rules."""

from enum import IntEnum

import numpy as np

cimport cython
from cpython.mem cimport PyMem_Free
from cpython.unicode cimport (
    PyUnicode_4BYTE_KIND,
    PyUnicode_AsUCS4Copy,
    PyUnicode_DecodeUTF8,
    PyUnicode_FromKindAndData,
    PyUnicode_FromObject,
)
from libc.stdint cimport int64_t, uint8_t, uint32_t

from keys.keys cimport check_offsets
from common.signals cimport check_signals
from text.spans cimport Span
from text.splitting cimport (
    BATCH,
    HEBREW_QUOTE,
    JOINER,
    LETTER,
    MARK,
    MID_LETTER,
    N_CODE_POINTS,
    SPACE,
    UNCLASSIFIED,
    KindTable,
    classify_bytes,
    kind_of,
    kind_table_of,
    read_character,
    split_batch,
)

Kind = IntEnum("Kind", {
    "SPACE": SPACE,
    "LETTER": LETTER,
    "MARK": MARK,
    "JOINER": JOINER,
    "MID_LETTER": MID_LETTER,
    "HEBREW_QUOTE": HEBREW_QUOTE,
})


@cython.final
cdef class Alphabet:
    """A table of each character's `Kind`, filled by `classify` as the characters appear.

    A "letter" below is any character of the kind `LETTER`.
    """

    cdef readonly object kinds, classify
    cdef KindTable table

    def __cinit__(self, classify):
        self.kinds = np.full(N_CODE_POINTS, UNCLASSIFIED, np.uint8)
        self.classify = classify
        self.table = kind_table_of(self)

    def split(self, const uint8_t[::1] text, bytes breaks not None):
        """Return the `(start, length)` of each token, with a length of -1 for each of `breaks`."""
        cdef uint8_t[256] byte_kinds
        cdef Py_ssize_t position = 0, n_spans = 0, last_check = 0
        classify_bytes(&self.table, breaks, byte_kinds)
        found = np.empty((text.shape[0] + 1, 2), np.int64)  # unused pages are never touched
        cdef int64_t[:, ::1] spans = found
        with nogil:
            while position < text.shape[0]:
                n_spans += split_batch(
                    &text[0], text.shape[0], &position, byte_kinds, &self.table,
                    <Span*>&spans[n_spans, 0],
                )
                check_signals(position, &last_check)
        return found[:n_spans]

    def tokens(self, line):
        """Return the tokens of one string."""
        cdef bytes text = str.encode(line)
        cdef const char* data = text
        cdef uint8_t[256] byte_kinds
        cdef Span[BATCH] spans
        cdef Py_ssize_t i, n_spans
        cdef Py_ssize_t position = 0
        classify_bytes(&self.table, b"", byte_kinds)
        found = []
        while position < len(text):
            n_spans = split_batch(text, len(text), &position, byte_kinds, &self.table, spans)
            for i in range(n_spans):
                found.append(PyUnicode_DecodeUTF8(data + spans[i].start, spans[i].length, NULL))
        return found

    def keys_with_other_characters(self, const uint8_t[::1] text, const int64_t[::1] offsets):
        """Return the rows of the packed keys that hold anything but letters."""
        cdef Py_ssize_t row, i
        cdef Py_ssize_t n = 0
        cdef Py_ssize_t n_keys = check_offsets(text, offsets)
        cdef uint32_t code
        cdef int width
        found = np.empty(n_keys, np.int64)
        cdef int64_t[::1] rows = found
        with nogil:
            for row in range(n_keys):
                i = offsets[row]
                while i < offsets[row + 1]:
                    code = text[i]
                    width = 1
                    if code >= 0x80:
                        width = read_character(&text[i], offsets[row + 1] - i, &code)
                    if width == 0 or kind_of(&self.table, code) != LETTER:
                        rows[n] = row
                        n += 1
                        break
                    i += width
        return found[:n]

    def respell(self, tokens, spell):
        """Return the tokens, with `spell(token)` for each that holds anything but letters.

        Tokens that are empty, or become so, are left out.
        """
        cdef str token
        cdef Py_UCS4 code
        found = []
        for given in tokens:
            token = PyUnicode_FromObject(given)
            for code in token:
                if kind_of(&self.table, code) != LETTER:
                    token.encode()  # This raises for a lone surrogate.
                    token = spell(token)
                    break
            if token:
                found.append(token)
        return found

    def keep_letters(self, text):
        """Return a string with only its letters."""
        cdef Py_ssize_t i
        cdef Py_ssize_t n = 0
        cdef Py_ssize_t length = str.__len__(text)  # A subclass could change what `len` gives.
        cdef Py_UCS4* codes = PyUnicode_AsUCS4Copy(text)
        try:
            for i in range(length):
                codes[n] = codes[i]
                n += kind_of(&self.table, codes[i]) == LETTER
            return PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, codes, n)
        finally:
            PyMem_Free(codes)


def fold_width(text):
    """Replace full-width letters, digits and signs by their ASCII forms."""
    cdef Py_ssize_t i
    cdef Py_ssize_t length = str.__len__(text)
    cdef uint32_t* codes = <uint32_t*>PyUnicode_AsUCS4Copy(text)
    for i in range(length):
        codes[i] -= 0xFEE0 if 0xFF01 <= codes[i] <= 0xFF5E else 0
    try:
        return PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, codes, length)
    finally:
        PyMem_Free(codes)
