"""Separates the labels from the text in fastText's format: `__label__good a fine film`."""

from libc.stdlib cimport free
from libc.string cimport memchr, memcmp, memset

from common.buffers cimport Buffer, append, as_bytes


cdef inline bint is_blank(char byte) noexcept nogil:
    """Return whether a byte ends a word in fastText."""
    return byte == c" " or byte == 0 or c"\t" <= byte <= c"\r"


cdef inline char* find(char* start, char* stop, char byte) noexcept nogil:
    """Return where a byte first occurs, or `stop`."""
    cdef char* found = <char*>memchr(start, byte, stop - start)
    return found if found else stop


cdef int move_labels(
    char* start, char* stop, const char* prefix, Py_ssize_t n_prefix, Buffer* labels
) except -1 nogil:
    """Append the labels of one line to `labels`, and put spaces in their place in the line."""
    cdef char* word = find(start, stop, prefix[0])
    cdef char* end
    while word < stop:
        end = word + 1
        if word == start or is_blank((word - 1)[0]):
            while end < stop and not is_blank(end[0]):
                end += 1
            if end - word > n_prefix and memcmp(word, prefix, n_prefix) == 0:
                append(labels, word + n_prefix, end - word - n_prefix)
                append(labels, b" ", 1)
                memset(word, c" ", end - word)
        word = find(end, stop, prefix[0])
    return 0


def take_labels(char[::1] text, bytes prefix not None):
    """Remove the labels from lines that each end in a line feed, and return them.

    No byte of `text` moves. Spaces replace each label and each CR, and also each whole line that
    has no label, with its end. Return `(labels, n_lines, unlabelled)`:

    - `labels` has a line for each line that is left, with its labels but not their prefix;
    - `n_lines` counts all lines that there were;
    - `unlabelled` lists those, from 0, that had words and no label.
    """
    cdef const char* prefix_bytes = prefix
    cdef Py_ssize_t n_prefix = len(prefix)
    cdef Py_ssize_t n_lines = 0, size_before
    cdef Buffer labels = Buffer(NULL, 0, 0)
    cdef char* start = &text[0]
    cdef char* stop = start + text.shape[0]
    cdef char* end
    cdef char* byte
    if not n_prefix:
        raise ValueError("the prefix is empty")
    if text.shape[0] and text[text.shape[0] - 1] != c"\n":
        raise ValueError("the last line has no end")
    unlabelled = []
    try:
        with nogil:
            byte = find(start, stop, c"\r")
            while byte < stop:
                byte[0] = c" "
                byte = find(byte, stop, c"\r")
            while start < stop:
                end = find(start, stop, c"\n")
                size_before = labels.size
                move_labels(start, end, prefix_bytes, n_prefix, &labels)
                if labels.size > size_before:
                    labels.data[labels.size - 1] = c"\n"
                else:
                    byte = start
                    while byte < end and is_blank(byte[0]):
                        byte += 1
                    if byte < end:
                        with gil:
                            unlabelled.append(n_lines)
                    memset(start, c" ", end + 1 - start)
                n_lines += 1
                start = end + 1
        return as_bytes(&labels), n_lines, unlabelled
    finally:
        free(labels.data)
