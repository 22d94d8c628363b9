"""A replica's private copies of the rows that it uses in one superstep.

A replica never writes to a shared matrix. It gives each row a slot at its first use, copies the row
there, and trains the copy. supersteps.pyx then merges the copies of all replicas.
"""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from common.scratch cimport allocate
from common.simd cimport LANES, LINE_FLOATS, prefetch, prefetch_to_write, v_load, v_store


cdef extern from *:
    const char* REPLICA_CAPSULE '"fastvec.Replica"'

# Slots count from 1, so that 0 can stand for a row that has none.
ctypedef struct RowCopies:
    float* shared
    float* values  # a row for each slot
    Py_ssize_t n_rows
    Py_ssize_t stride
    uint32_t* slot_of_row
    uint32_t* row_of_slot
    size_t n_slots
    size_t n_filled  # Later slots have been given out, but their rows are yet to be copied.
    size_t n_prefetched

# What supersteps.pyx needs of a worker. Its `replica` is a PyCapsule that points to this.
ctypedef struct Replica:
    void* worker
    # Does `Worker.train` on the opened text, and adds the loss and the predictions to `totals`.
    void (*train)(
        void* worker, const int64_t* segments, const float* learning_rates, Py_ssize_t n_segments,
        uint64_t seed, double* totals,
    ) noexcept nogil
    (RowCopies*)[2] matrices  # the inputs and the outputs


cdef inline RowCopies* new_row_copies(float[:, ::1] matrix, list memory) except NULL:
    """Return room for a copy of every row. Only the slots that get used cost memory."""
    cdef Py_ssize_t n_rows = matrix.shape[0], stride = matrix.shape[1]
    cdef RowCopies* copies = <RowCopies*>allocate(memory, sizeof(RowCopies))
    copies.shared, copies.n_rows, copies.stride = &matrix[0, 0], n_rows, stride
    copies.values = <float*>allocate(memory, (n_rows + 1) * stride * sizeof(float))
    copies.slot_of_row = <uint32_t*>allocate(memory, n_rows * sizeof(uint32_t))
    copies.row_of_slot = <uint32_t*>allocate(memory, (n_rows + 2) * sizeof(uint32_t))
    return copies


cdef inline void claim_slots(RowCopies* copies, const uint32_t* rows, Py_ssize_t n) noexcept nogil:
    """Give a slot to each of these rows that has none. `fill_slots` must precede their use."""
    cdef uint32_t* slot_of_row = copies.slot_of_row
    cdef uint32_t* row_of_slot = copies.row_of_slot
    cdef uint32_t row, slot, n_slots = copies.n_slots
    cdef Py_ssize_t i
    for i in range(n):
        prefetch(slot_of_row + rows[i])
    for i in range(n):  # There is no branch here, because the processor could not predict it.
        row = rows[i]
        slot = slot_of_row[row]
        row_of_slot[n_slots + 1] = row
        n_slots += slot == 0
        slot_of_row[row] = slot | n_slots & -<uint32_t>(slot == 0)
    copies.n_slots = n_slots


cdef inline float* copy_address(const RowCopies* copies, uint32_t row) noexcept nogil:
    """Return the copy of a row. If the row has no slot, the address may only be prefetched."""
    return copies.values + copies.slot_of_row[row] * copies.stride


cdef inline void copy_row(float* target, const float* source, Py_ssize_t stride) noexcept nogil:
    """Copy a padded row, which is too short to be worth a call of `memcpy`."""
    cdef Py_ssize_t i
    for i in range(stride // LANES):
        v_store(target + i * LANES, v_load(source + i * LANES))


cdef inline float* original_row(const RowCopies* copies, size_t slot) noexcept nogil:
    """Return the shared row that a slot is for."""
    return copies.shared + copies.row_of_slot[slot] * copies.stride


cdef inline void fill_slots(RowCopies* shared, size_t n_slots, size_t n_ahead) noexcept nogil:
    """Copy their rows to the first `n_slots` slots, and prefetch the rows of `n_ahead` more."""
    cdef RowCopies copies = shared[0]  # a copy, which stores to the rows cannot alias
    cdef Py_ssize_t line, stride = copies.stride
    cdef size_t slot, last_ahead = min(n_slots + n_ahead, copies.n_slots)
    for slot in range(max(copies.n_prefetched, n_slots) + 1, last_ahead + 1):
        for line in range(stride // LINE_FLOATS):
            prefetch(original_row(&copies, slot) + line * LINE_FLOATS)
            prefetch_to_write(copies.values + slot * stride + line * LINE_FLOATS)
    for slot in range(copies.n_filled + 1, n_slots + 1):
        copy_row(copies.values + slot * stride, original_row(&copies, slot), stride)
    shared.n_filled, shared.n_prefetched = n_slots, last_ahead


cdef inline void free_slots(RowCopies* copies) noexcept nogil:
    """Forget all copies."""
    cdef uint32_t* slot_of_row = copies.slot_of_row
    cdef const uint32_t* row_of_slot = copies.row_of_slot
    cdef size_t slot
    for slot in range(1, copies.n_slots + 1):
        slot_of_row[row_of_slot[slot]] = 0
    copies.n_slots = copies.n_filled = copies.n_prefetched = 0
