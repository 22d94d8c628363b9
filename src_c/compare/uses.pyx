"""Finds where words are used, document by document, for `fv.compare`.

Document `d` of a text is `ids[bounds[d]:bounds[d + 1]]`. Ids outside the vocabulary are passed
over.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint32_t


cdef int check_bounds(const int64_t[::1] bounds, Py_ssize_t n_ids) except -1:
    if not len(bounds) or np.min(np.diff(bounds, prepend=0, append=n_ids)) < 0:
        raise ValueError("the bounds of the documents must be sorted, and lie in the text")
    return 0


def count_documents(const int32_t[::1] ids, const int64_t[::1] bounds, uint32_t n_words):
    """Return the number of documents in which each word occurs, and the number of its uses."""
    check_bounds(bounds, ids.shape[0])
    cdef int64_t[::1] n_documents = np.zeros(n_words, np.int64)
    cdef int64_t[::1] n_uses = np.zeros(n_words, np.int64)
    cdef int64_t[::1] last_document = np.full(n_words, -1, np.int64)
    cdef Py_ssize_t document, i
    cdef uint32_t word
    with nogil:
        for document in range(bounds.shape[0] - 1):
            for i in range(bounds[document], bounds[document + 1]):
                word = ids[i]
                if word < n_words:
                    n_uses[word] += 1
                    n_documents[word] += last_document[word] != document
                    last_document[word] = document
    return np.asarray(n_documents), np.asarray(n_uses)


def index_uses(
    const int32_t[::1] ids, const int64_t[::1] bounds, const int64_t[::1] n_documents,
    const int64_t[::1] n_wanted,
):
    """Return `(starts, positions)`: the uses of word `w` are `positions[starts[w]:starts[w + 1]]`.

    Of the `n_documents[w]` documents that have the word, `n_wanted[w]` are taken, evenly spaced.
    The first position in each document is stored as its complement, which is negative.
    """
    check_bounds(bounds, ids.shape[0])
    if n_wanted.shape[0] != n_documents.shape[0]:
        raise ValueError("n_documents and n_wanted must have the same length")
    cdef int64_t[::1] cursors = np.zeros(n_wanted.shape[0], np.int64)
    visit_uses(ids, bounds, n_documents, n_wanted, cursors, NULL)
    starts = np.concatenate([[0], np.cumsum(cursors)]).astype(np.int64)
    cursors = starts[:len(cursors)].copy()
    cdef int64_t[::1] positions = np.empty(starts[len(cursors)] + 1, np.int64)
    visit_uses(ids, bounds, n_documents, n_wanted, cursors, &positions[0])
    return starts, np.asarray(positions[:len(positions) - 1])


cdef int visit_uses(
    const int32_t[::1] ids, const int64_t[::1] bounds, const int64_t[::1] n_documents,
    const int64_t[::1] n_wanted, int64_t[::1] cursors, int64_t* positions,
) except -1:
    """Advance a word's cursor at each use that is taken, and write it to any `positions`."""
    cdef uint32_t word, n_words = n_wanted.shape[0]
    cdef int64_t[::1] last_document = np.full(n_words, -1, np.int64)
    # Each document adds `n_wanted` to the credit, and is taken if that then pays for it.
    cdef int64_t[::1] credits = np.zeros(n_words, np.int64)
    cdef unsigned char[::1] is_taken = np.zeros(n_words, np.uint8)
    cdef Py_ssize_t document, i
    cdef bint is_first
    with nogil:
        for document in range(bounds.shape[0] - 1):
            for i in range(bounds[document], bounds[document + 1]):
                word = ids[i]
                if word >= n_words or not n_wanted[word]:
                    continue
                is_first = last_document[word] != document
                if is_first:
                    last_document[word] = document
                    credits[word] += n_wanted[word]
                    is_taken[word] = credits[word] >= n_documents[word]
                    credits[word] -= is_taken[word] * n_documents[word]
                if is_taken[word]:
                    if positions:
                        positions[cursors[word]] = ~i if is_first else i
                    cursors[word] += 1
    return 0
