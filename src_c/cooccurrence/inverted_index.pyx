"""The steps that copy a text's kept words, and list where each word occurs, by a counting sort.

Each function takes a part of the text, so that threads can share the work.
"""

import numpy as np

from libc.stdint cimport INT32_MAX, int32_t, uint32_t

from text.tokens cimport LINE_END

cdef enum:
    BATCH = 1024  # tokens that are filtered at a time


def keep_words(const int32_t[::1] tokens, uint32_t n_words):
    """Return a copy of the line ends and of the ids below `n_words`."""
    words_array = np.empty(tokens.shape[0], np.int32)
    cdef int32_t[::1] words = words_array
    cdef Py_ssize_t i, n_kept = 0
    with nogil:
        # Every token is written, and the next overwrites a dropped one, which needs no branch.
        for i in range(tokens.shape[0]):
            words[n_kept] = tokens[i]
            n_kept += (<uint32_t>tokens[i] < n_words) | (tokens[i] == LINE_END)
    return words_array[:n_kept]


def first_words(const int32_t[:] tokens, uint32_t n_words, Py_ssize_t length):
    """Return the first `length` ids below `n_words`. Line ends fill in once the line has ended."""
    words_array = np.full(length, LINE_END, np.int32)
    cdef int32_t[::1] words = words_array
    cdef Py_ssize_t i, n_kept = 0
    with nogil:
        for i in range(tokens.shape[0]):
            if n_kept == length or tokens[i] == LINE_END:
                break
            if <uint32_t>tokens[i] < n_words:
                words[n_kept] = tokens[i]
                n_kept += 1
    return words_array


def count_words(const int32_t[::1] words, int32_t[::1] counts):
    """Add each word's occurrences to `counts`."""
    cdef Py_ssize_t i
    cdef uint32_t n_words = counts.shape[0]
    with nogil:
        for i in range(words.shape[0]):
            if <uint32_t>words[i] < n_words:
                counts[words[i]] += 1


def list_positions(
    const int32_t[::1] words, Py_ssize_t start, Py_ssize_t stop, int32_t first_word,
    int32_t[::1] cursors, int32_t[::1] positions,
):
    """Write where some words occur in `words[start:stop]`.

    The positions of word `first_word + i` go to `positions`, from `cursors[i]` on, and the cursor
    advances. The caller must ensure that they have room there.
    """
    if not 0 <= start <= stop <= min(words.shape[0], INT32_MAX):
        raise ValueError("the part is outside the text, or the text is too long")
    cdef int32_t[BATCH] found
    cdef uint32_t n_words = cursors.shape[0]
    cdef Py_ssize_t i, word, n_found
    with nogil:
        while start < stop:
            # The wanted positions are collected first, which needs no unpredictable branch.
            n_found = 0
            for i in range(start, min(start + BATCH, stop)):
                found[n_found] = i
                n_found += <uint32_t>(words[i] - first_word) < n_words
            for i in range(n_found):
                word = words[found[i]] - first_word
                positions[cursors[word]] = found[i]
                cursors[word] += 1
            start += BATCH
