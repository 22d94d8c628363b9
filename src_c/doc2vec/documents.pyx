"""Doc2Vec's source of examples: a document, alone or with a window, predicts each of its words.

The examples that share negative samples should come from different documents. So a segment does
not stand for one run of the text, but for `STRIPS` short runs that lie evenly over all of it, and
its examples take turns among those. The strips of all segments cover the text once.

example_list.pxd forms the examples, and sgd/examples.pxd describes the interface.
"""

import numpy as np

cimport cython
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from common.simd cimport LINE_FLOATS, prefetch
from doc2vec.example_list cimport ExampleList, list_piece, new_example_list
from sgd.examples cimport SOURCE_CAPSULE, Example, ExampleSource
from word2vec.subsampling cimport Text, empty_text

cpdef enum:
    STRIPS = 16

cdef enum:
    # A turn has as many examples as a minibatch has groups, so that each group gets one of them.
    # With a window it goes on while examples share their ids, which saves summing those again.
    MIN_TURN = 4
    MAX_TURN = 8
    PREFETCHED_LINES = 4  # of the cache, at the start of each strip

ctypedef struct Documents:
    Text text
    const int64_t* offsets
    Py_ssize_t n_documents
    bint extends_turns
    ExampleList listed  # strip by strip
    # The list is given out in `STRIPS` equal parts, which take turns.
    Py_ssize_t[STRIPS] part_starts  # of the examples that are left
    Py_ssize_t[STRIPS] part_stops
    unsigned int n_turns
    Py_ssize_t n_left


@cython.final
cdef class DocumentSource:
    """One thread's examples from segments of up to `max_segment_length` tokens.

    Document `i` has the tokens from `offsets[i]` to the next. Word `i` survives subsampling with
    probability `keep_thresholds[i] / (2**32 - 1)`, and any other token is dropped. The input ids
    are those of the words, and then one for each document. A `window` of 0 uses no words.
    """

    cdef Documents state
    cdef ExampleSource source
    cdef Py_ssize_t max_segment_length
    cdef const int32_t[::1] tokens
    cdef list memory  # keeps alive all that the pointers refer to

    def __init__(
        self, const uint32_t[::1] keep_thresholds, const int64_t[::1] offsets, *, int window,
        bint averages_inputs, Py_ssize_t max_segment_length,
    ):
        cdef Py_ssize_t n_words = keep_thresholds.shape[0], n_documents = offsets.shape[0] - 1
        if n_documents < 1 or offsets[0] != 0 or (np.diff(offsets) < 0).any():
            raise ValueError("the offsets must rise from 0")
        if window < 0 or not n_words or n_words + n_documents >= 2**31:
            raise ValueError("the window is negative, or there are no words or too many rows")
        self.memory = [keep_thresholds, offsets]
        self.max_segment_length = max_segment_length
        self.state.text = empty_text(keep_thresholds, window)
        self.state.text.n_tokens = offsets[n_documents]
        self.state.offsets, self.state.n_documents = &offsets[0], n_documents
        self.state.extends_turns = window > 0
        self.state.listed = new_example_list(  # Rounding may add a token to each strip.
            max_segment_length + STRIPS, window, averages_inputs, True, self.memory
        )
        # Without `averages_inputs` an example has one input, which is its own mean.
        self.source = ExampleSource(
            state=&self.state, load_segment=load_segment, next_examples=next_examples,
            n_input_ids=n_words + n_documents, n_targets=n_words,
            max_inputs=1 + 2 * window if averages_inputs else 1, averages_inputs=True,
            is_symmetric=False,
        )

    @property
    def capsule(self):
        """A pointer to the `ExampleSource`, which is valid while this object lives."""
        return PyCapsule_New(&self.source, SOURCE_CAPSULE, NULL)

    def open(self, const int32_t[::1] tokens, const int64_t[:, ::1] segments):
        """Read from `tokens`, after checking that each `(start, stop)` can be loaded from them."""
        cdef Py_ssize_t i
        cdef int64_t start, stop
        if tokens.shape[0] != self.state.text.n_tokens or segments.shape[1] != 2:
            raise ValueError("the offsets are for another text, or a segment is no pair")
        for i in range(segments.shape[0]):
            start, stop = segments[i, 0], segments[i, 1]
            if not 0 <= start <= stop <= min(tokens.shape[0], start + self.max_segment_length):
                raise ValueError(f"segment {i} is too long, or outside the text")
        self.tokens = tokens
        self.state.text.tokens = &tokens[0]


cdef inline Py_ssize_t in_strip(
    const Documents* documents, Py_ssize_t strip, Py_ssize_t bound
) noexcept nogil:
    """Return the place in the text that a segment's start or stop stands for in one strip."""
    return (strip * documents.text.n_tokens + bound) // STRIPS


cdef inline Py_ssize_t document_at(const Documents* documents, Py_ssize_t place) noexcept nogil:
    """Return the last document that starts at or before a place in the text."""
    cdef Py_ssize_t half, first = 0, n_left = documents.n_documents
    while n_left > 1:
        half = n_left // 2
        first += half * (documents.offsets[first + half] <= place)
        n_left -= half
    return first


cdef void load_segment(
    void* state, Py_ssize_t segment_start, Py_ssize_t segment_stop, uint64_t* rng
) noexcept nogil:
    """List the examples of each strip, document by document."""
    cdef Documents* documents = <Documents*>state
    cdef Text document = documents.text
    cdef Py_ssize_t strip, start, stop, number, first
    cdef Py_ssize_t[STRIPS] first_documents
    documents.listed.n_examples = documents.listed.n_ids = 0
    for strip in range(STRIPS):  # In a loop of their own, the waits for memory overlap.
        start = in_strip(documents, strip, segment_start)
        first_documents[strip] = document_at(documents, start)
        for first in range(PREFETCHED_LINES):
            prefetch(document.tokens + start + first * LINE_FLOATS)
    for strip in range(STRIPS):
        start = in_strip(documents, strip, segment_start)
        stop = in_strip(documents, strip, segment_stop)
        number = first_documents[strip]
        while documents.offsets[number] < stop:
            first = documents.offsets[number]
            document.tokens = documents.text.tokens + first
            document.n_tokens = documents.offsets[number + 1] - first
            list_piece(
                &documents.listed, document, document.n_words + number, max(0, start - first),
                min(document.n_tokens, stop - first), rng,
            )
            number += 1
    documents.n_left, documents.n_turns = documents.listed.n_examples, 0
    for strip in range(STRIPS):
        documents.part_starts[strip] = documents.n_left * strip // STRIPS
        documents.part_stops[strip] = documents.n_left * (strip + 1) // STRIPS


cdef int next_examples(void* state, Example* examples, int capacity) noexcept nogil:
    """Write the next examples, a few from each part in turn, and return how many."""
    cdef Documents* documents = <Documents*>state
    cdef const Example* listed = documents.listed.examples
    cdef Py_ssize_t i, start, stop, limit
    cdef int part, n_given = 0
    capacity = min(capacity, documents.n_left)
    while n_given < capacity:
        part = documents.n_turns % STRIPS
        documents.n_turns += 1
        start = documents.part_starts[part]
        limit = min(documents.part_stops[part], start + min(MAX_TURN, capacity - n_given))
        stop = min(limit, start + MIN_TURN)
        while documents.extends_turns and stop < limit and listed[stop].ids == listed[stop - 1].ids:
            stop += 1
        for i in range(start, stop):
            examples[n_given] = listed[i]
            n_given += 1
        documents.part_starts[part] = stop
    documents.n_left -= n_given
    return n_given
