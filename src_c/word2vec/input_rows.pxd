"""Where a thread of word2vec finds the input row of a word."""

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from word2vec.hot_rows cimport HotRows, row_of
from common.scratch cimport allocate

ctypedef struct Inputs:
    HotRows rows
    const int32_t* slots  # each word's row; NULL if that is its id
    const uint8_t* frozen  # NULL if no word is
    float* spare  # a frozen row is copied here, to take a step that nobody keeps


cdef inline Inputs new_inputs(
    HotRows rows, Py_ssize_t n_words, const int32_t[::1] slots, const uint8_t[::1] frozen,
    Py_ssize_t n_spare, list memory,
) except *:
    cdef Inputs inputs = Inputs(rows, NULL, NULL, NULL)
    memory += [slots, frozen]
    if slots is not None:
        if slots.shape[0] != n_words:
            raise ValueError("the slots are for another vocabulary")
        inputs.slots = &slots[0]
    if frozen is not None:
        if frozen.shape[0] != n_words:
            raise ValueError("the frozen rows are for another vocabulary")
        inputs.frozen = &frozen[0]
        inputs.spare = <float*>allocate(memory, n_spare * rows.stride * sizeof(float))
    return inputs


cdef inline float* stored_row(const Inputs* inputs, int32_t word) noexcept nogil:
    return row_of(&inputs.rows, inputs.slots[word] if inputs.slots else word)


cdef inline float* input_row(const Inputs* inputs, int32_t word, Py_ssize_t spare) noexcept nogil:
    """Return the row to train. Rows that are in use together need different `spare` numbers."""
    cdef float* row = stored_row(inputs, word)
    if inputs.frozen and inputs.frozen[word]:
        spare *= inputs.rows.stride
        return <float*>memcpy(inputs.spare + spare, row, inputs.rows.stride * sizeof(float))
    return row
