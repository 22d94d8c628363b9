"""The examples of a piece of one document, for both training and inference.

Every word that survives subsampling is a target. What predicts it depends on the architecture:

- In DBOW, whose `window` is 0, the document's row does so alone.
- In DM, the mean of the document's row and the rows of the window's words does.
- In DBOW with word training, the document's row does so alone, and the word itself predicts each
  word of its window. That has the pairs of skip-gram, and lets a window's examples share an input.

Each example has the form of a CBOW window, so that word2vec/minibatch_cbow.pyx can train on it. In
DM that is the document's row and then the window's words, with the centre as the gap. Consecutive
windows that begin at the same word share those ids. An input that predicts alone is listed twice:
its second place stands for the centre, which is the row that takes the weight decay.
"""

from libc.stdint cimport int32_t, uint64_t

from common.rng cimport random_below, random_bits
from common.scratch cimport allocate
from sgd.examples cimport Example
from word2vec.subsampling cimport Text, survives

cdef enum:
    MARGIN_WINDOWS = 4  # Contexts are sought among this many windows of tokens outside a piece.

ctypedef struct ExampleList:
    Example* examples
    Py_ssize_t n_examples
    int32_t* ids  # the inputs of all examples
    Py_ssize_t n_ids
    int32_t* words  # those of the latest piece that survived, between two margins
    bint averages_inputs  # whether this is DM
    bint shrinks_windows  # whether the radius of a window is uniform from 1 up, or always full


cdef inline ExampleList new_example_list(
    Py_ssize_t max_tokens, Py_ssize_t window, bint averages_inputs, bint shrinks_windows,
    list memory,
) except *:
    """Return an empty list with room for pieces of `max_tokens` tokens in all."""
    cdef Py_ssize_t max_ids = max_tokens * 2 * (1 + (window if averages_inputs else 2 * window))
    cdef Py_ssize_t max_examples = max_tokens * (1 if averages_inputs else 1 + 2 * window)
    return ExampleList(
        examples=<Example*>allocate(memory, max_examples * sizeof(Example)), n_examples=0,
        ids=<int32_t*>allocate(memory, max_ids * sizeof(int32_t)), n_ids=0,
        words=<int32_t*>allocate(memory, (max_tokens + 2 * window + 1) * sizeof(int32_t)),
        averages_inputs=averages_inputs, shrinks_windows=shrinks_windows,
    )


cdef inline void add_example(
    ExampleList* listed, const int32_t* ids, int n_inputs, int gap, int32_t target
) noexcept nogil:
    listed.examples[listed.n_examples] = Example(
        ids=ids, n_inputs=n_inputs, gap=gap, target=target, upcoming_id=ids[0]
    )
    listed.n_examples += 1


cdef inline void add_id(ExampleList* listed, int32_t id) noexcept nogil:
    listed.ids[listed.n_ids] = id
    listed.n_ids += 1


cdef inline const int32_t* add_single_input(ExampleList* listed, int32_t id) noexcept nogil:
    """Return the ids of an example in which this input predicts alone."""
    add_id(listed, id)
    add_id(listed, id)
    return listed.ids + listed.n_ids - 2


cdef inline void list_piece(
    ExampleList* shared, Text document, int32_t row, Py_ssize_t start, Py_ssize_t stop,
    uint64_t* shared_rng,
) noexcept nogil:
    """Add the examples of a document's tokens from `start` to `stop`. Its input id is `row`."""
    cdef ExampleList listed = shared[0]  # copies, which can stay in registers
    cdef uint64_t rng = shared_rng[0]
    cdef int32_t* words = listed.words
    cdef int window = document.window
    cdef Py_ssize_t left = window, right = window  # the words so far are `words[left:right]`
    cdef Py_ssize_t center, centers_stop, i = start - 1

    # Each token is written to the next free place, which advances only if the token survives.
    while left and i >= max(0, start - MARGIN_WINDOWS * window):
        words[left - 1] = document.tokens[i]
        left -= survives(&document, document.tokens[i], &rng)
        i -= 1
    for i in range(start, stop):
        words[right] = document.tokens[i]
        right += survives(&document, document.tokens[i], &rng)
    centers_stop, i = right, stop
    while right < centers_stop + window and i < min(
        document.n_tokens, stop + MARGIN_WINDOWS * window
    ):
        words[right] = document.tokens[i]
        right += survives(&document, document.tokens[i], &rng)
        i += 1

    cdef const int32_t* ids = NULL
    if centers_stop > window and not (window and listed.averages_inputs):
        ids = add_single_input(&listed, row)
        for center in range(window, centers_stop):
            add_example(&listed, ids, 1, 1, words[center])
    cdef int radius = random_below(random_bits(&rng), window) if listed.shrinks_windows else window
    cdef Py_ssize_t first, last, listed_first = -1, listed_stop = 0  # the words that `ids` has
    for center in range(window, centers_stop if window else 0):
        if listed.shrinks_windows:  # It cycles, as in word2vec's windows.
            radius = radius + 1 if radius < window else 1
        first, last = max(left, center - radius), min(right - 1, center + radius)
        if not listed.averages_inputs:
            ids = add_single_input(&listed, words[center])
            for i in range(first, last):
                add_example(&listed, ids, 1, 1, words[i + (i >= center)])
            continue
        if first != listed_first:
            ids, listed_first, listed_stop = listed.ids + listed.n_ids, first, first
            add_id(&listed, row)
        while listed_stop <= last:
            add_id(&listed, words[listed_stop])
            listed_stop += 1
        add_example(&listed, ids, 1 + last - first, 1 + center - first, words[center])
    shared[0] = listed
    shared_rng[0] = rng
