"""Prepares encoded text for the kernels that count, score and join phrases."""

import numpy as np

cimport cython
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport free

from common.buffers cimport Buffer, append, as_bytes
from keys.keys cimport check_offsets
from phrases.candidates cimport (
    TextView,
    Word,
    check_range,
    hash_word,
    mark_connector,
    view_text,
    word_at,
)


@cython.final
cdef class HashedText:
    """Word ids, with the hashes and the role of each word. Threads may share it."""

    cdef readonly object ids
    cdef readonly object words  # the bytes of a `Word` for each key, and of one for a line end
    cdef const uint8_t[::1] key_text
    cdef const int64_t[::1] key_offsets
    cdef const uint8_t[::1] delimiter

    def __init__(
        self, ids, key_text, key_offsets, const int64_t[::1] connector_ids, bytes delimiter not None
    ):
        """Hash the packed keys that `ids` refer to. Negative `connector_ids` are skipped."""
        self.ids = ids
        self.key_text = key_text
        self.key_offsets = key_offsets
        self.delimiter = delimiter
        cdef Py_ssize_t i
        cdef Py_ssize_t n_words = check_offsets(self.key_text, self.key_offsets)
        memory = np.zeros((n_words + 2) * sizeof(Word), np.uint8)
        cdef uint8_t[::1] view = memory
        cdef size_t padding = -<size_t>&view[0] % sizeof(Word)  # keeps each in one cache line
        cdef Word* words = <Word*>&view[padding]
        self.words = memory[padding:padding + (n_words + 1) * sizeof(Word)]
        with nogil:
            for i in range(n_words):
                words[i] = hash_word(
                    &self.key_text[self.key_offsets[i]],
                    self.key_offsets[i + 1] - self.key_offsets[i],
                    &self.delimiter[0],
                    self.delimiter.shape[0],
                )
            for i in range(connector_ids.shape[0]):
                if 0 <= connector_ids[i] < n_words:
                    mark_connector(words + connector_ids[i])

    def spell(self, const int64_t[::1] firsts, const int64_t[::1] lasts):
        """Return the packed `(text, offsets)` of phrases, with the delimiter between their words.

        Phrase `i` is the words at the positions from `firsts[i]` to `lasts[i]`, inclusive.
        """
        cdef TextView text = view_text(self)
        cdef Buffer spelled = Buffer(NULL, 0, 0)
        cdef Py_ssize_t i, position, id
        if firsts.shape[0] != lasts.shape[0]:
            raise ValueError("there must be a last position for each first one")
        all_offsets = np.zeros(firsts.shape[0] + 1, np.int64)
        cdef int64_t[::1] offsets = all_offsets
        try:
            for i in range(firsts.shape[0]):
                check_range(&text, firsts[i], lasts[i] + 1)
                for position in range(firsts[i], lasts[i] + 1):
                    if position > firsts[i]:
                        append(&spelled, &self.delimiter[0], self.delimiter.shape[0])
                    id = word_at(&text, position) - text.words
                    append(&spelled, &self.key_text[self.key_offsets[id]], text.words[id].length)
                offsets[i + 1] = spelled.size
            return np.frombuffer(as_bytes(&spelled), np.uint8), all_offsets
        finally:
            free(spelled.data)
