"""Renumbers, finds and copies the documents in an array of word ids."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport free

from common.buffers cimport Buffer, append, as_bytes
from common.signals cimport check_signals
from text.tokens cimport LINE_END


def renumber(int32_t[::1] ids, const int32_t[::1] new_ids, *, bint keep_empty_lines):
    """Replace each word id `i` by `new_ids[i]` in place, and remove those that become negative.

    Unless `keep_empty_lines`, the end of a line without words is removed too. The first line end
    always stays, since its line may have begun before this array.

    Return the number of ids that remain at the front of the array, the number of line ends that
    were met, and the numbers (from 0) of the lines that were removed.
    """
    cdef Py_ssize_t i
    cdef Py_ssize_t n_kept = 0
    cdef int64_t n_lines = 0
    cdef int32_t id
    cdef Buffer removed_lines = Buffer(NULL, 0, 0)
    try:
        with nogil:
            for i in range(ids.shape[0]):
                id = ids[i]
                if <uint32_t>id < <uint64_t>new_ids.shape[0]:
                    ids[n_kept] = new_ids[id]
                    n_kept += new_ids[id] >= 0
                    continue
                if keep_empty_lines or n_kept == 0 or ids[n_kept - 1] != LINE_END:
                    ids[n_kept] = LINE_END
                    n_kept += 1
                else:
                    append(&removed_lines, &n_lines, sizeof(int64_t))
                n_lines += 1
        return n_kept, n_lines, np.frombuffer(as_bytes(&removed_lines), np.int64)
    finally:
        free(removed_lines.data)


def find_document_offsets(
    const int32_t[::1] ids, const int64_t[::1] empty_documents, Py_ssize_t n_keys
):
    """Return `offsets` such that document `i` is `ids[offsets[i]:offsets[i + 1]]`.

    That range includes the document's `LINE_END`. `ids` lacks the documents whose numbers are in
    the sorted `empty_documents`, and these get an empty range. Both arrays may come from a damaged
    file, so every value is checked.
    """
    cdef Py_ssize_t position = 0, last_check = 0
    cdef Py_ssize_t n_documents = 0, n_empty = 0
    cdef Buffer offsets = Buffer(NULL, 0, 0)
    try:
        with nogil:
            while True:
                append(&offsets, &position, sizeof(int64_t))
                if n_empty < empty_documents.shape[0] and empty_documents[n_empty] == n_documents:
                    n_empty += 1
                elif position == ids.shape[0]:
                    break
                else:
                    while position < ids.shape[0] and <uint32_t>ids[position] < <uint64_t>n_keys:
                        position += 1
                    if position == ids.shape[0] or ids[position] != LINE_END:
                        with gil:
                            raise ValueError(
                                "the corpus is damaged: it has an id without a key, or a line "
                                "without an end"
                            )
                    position += 1
                    check_signals(position, &last_check)
                n_documents += 1
        if n_empty < empty_documents.shape[0]:
            raise ValueError("the corpus is damaged: its empty documents do not fit its text")
        return np.frombuffer(as_bytes(&offsets), np.int64)
    finally:
        free(offsets.data)


def copy_documents(
    const int32_t[::1] ids, const int64_t[::1] starts, const int64_t[::1] stops, int64_t[::1] counts
):
    """Return the words `ids[starts[i]:stops[i]]` of each document, with `LINE_END` after each.

    Each word that is copied adds one to its entry of `counts`.
    """
    cdef Py_ssize_t i, position
    cdef Py_ssize_t size = 0
    cdef int32_t id
    if stops.shape[0] != starts.shape[0]:
        raise ValueError("there must be a stop for each start")
    for i in range(starts.shape[0]):
        if not 0 <= starts[i] <= stops[i] <= ids.shape[0]:
            raise ValueError("a document lies outside the text")
        size += stops[i] - starts[i] + 1
    result = np.empty(size, np.int32)
    cdef int32_t[::1] copied = result
    size = 0
    with nogil:
        for i in range(starts.shape[0]):
            for position in range(starts[i], stops[i]):
                id = ids[position]
                if <uint32_t>id >= <uint64_t>counts.shape[0]:
                    with gil:
                        raise ValueError(f"the id {id} has no key")
                counts[id] += 1
                copied[size] = id
                size += 1
            copied[size] = LINE_END
            size += 1
    return result
