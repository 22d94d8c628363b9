"""Finds the row to train for an input id: a shared row, a private copy, or a frozen row's copy."""

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from common.scratch cimport allocate
from sgd.hot_rows cimport MatrixView, row_address

ctypedef struct InputRows:
    MatrixView matrix
    const uint8_t* is_frozen  # by id; NULL if no row is frozen
    float* scratch_rows  # A frozen row is copied here, so that its update is thrown away.


cdef inline InputRows new_input_rows(
    MatrixView matrix, Py_ssize_t n_ids, const uint8_t[::1] is_frozen, Py_ssize_t n_scratch_rows,
    list memory,
) except *:
    """Check the optional mask, and add it and the scratch rows to `memory` to keep alive."""
    cdef InputRows inputs = InputRows(matrix, NULL, NULL)
    memory.append(is_frozen)
    if is_frozen is not None:
        if is_frozen.shape[0] != n_ids:
            raise ValueError("is_frozen is for another vocabulary")
        inputs.is_frozen = &is_frozen[0]
        inputs.scratch_rows = <float*>allocate(
            memory, n_scratch_rows * matrix.stride * sizeof(float)
        )
    return inputs


cdef inline float* stored_row(const InputRows* inputs, int32_t id) noexcept nogil:
    """Return where this thread keeps an input's row, whether or not the row is frozen."""
    return row_address(&inputs.matrix, id)


cdef inline float* trainable_row(
    const InputRows* inputs, int32_t id, Py_ssize_t scratch_index
) noexcept nogil:
    """Return an input's stored row, or a throwaway copy of it if the row is frozen.

    Rows that are in use together need different values of `scratch_index`.
    """
    cdef float* row = stored_row(inputs, id)
    cdef Py_ssize_t stride = inputs.matrix.stride
    if inputs.is_frozen and inputs.is_frozen[id]:
        return <float*>memcpy(
            inputs.scratch_rows + scratch_index * stride, row, stride * sizeof(float)
        )
    return row
