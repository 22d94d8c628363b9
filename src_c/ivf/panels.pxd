"""Products of a few rows with many columns that are packed in panels, such as centroids.

Panels have the shape (panels, depth, PANEL_COLUMNS), so that each is read as one stream.
"""

from libc.stdint cimport uint32_t

from common.simd cimport (
    LANES, REGISTERS, lowest_bit, v_at_least, v_fill, v_load, v_mask_ge, v_max, v_zero, vfloat,
)
from linalg.gemm_tile cimport GemmBlock, add_strip

cdef enum:
    PANEL_COLUMNS = 32


cdef inline Py_ssize_t padded_columns(Py_ssize_t n_columns) noexcept nogil:
    """Round a number of columns up to whole panels."""
    return (n_columns + PANEL_COLUMNS - 1) // PANEL_COLUMNS * PANEL_COLUMNS


cdef inline void multiply_panels(
    const float* rows, Py_ssize_t n_rows, Py_ssize_t stride, Py_ssize_t depth, const float* panels,
    const float* offsets, Py_ssize_t n_columns, float* result,
) noexcept nogil:
    """Set `result` to `rows @ columns + offsets`. `n_columns` is padded to whole panels.

    A row's result does not depend on the other rows.
    """
    cdef GemmBlock block = GemmBlock(
        large=<const char*>rows, base=NULL, base_step=0, row_step=4 * stride, term_step=4,
        n_rows=n_rows, depth=depth, width=n_columns, factor_width=PANEL_COLUMNS, n_last=LANES,
        prefetch_offset=0, prefetch_step=0,
    )
    cdef int n_vectors = min(REGISTERS // 8, PANEL_COLUMNS // LANES)
    cdef int n_wide = min(4, PANEL_COLUMNS // LANES)  # One row has registers for more columns.
    cdef Py_ssize_t column = 0
    cdef const float* factor
    while column < n_columns:
        factor = panels + column // PANEL_COLUMNS * PANEL_COLUMNS * depth + column % PANEL_COLUMNS
        block.base = <const char*>(offsets + column)
        if n_rows == 1:
            add_strip(block, <float*>NULL, factor, result + column, n_wide, False, v_zero())
            column += n_wide * LANES
        else:
            add_strip(block, <float*>NULL, factor, result + column, n_vectors, False, v_zero())
            column += n_vectors * LANES


cdef inline Py_ssize_t argmax(const float* scores, Py_ssize_t n) noexcept nogil:
    """Return the place of the first highest of `n` scores, which fill whole panels."""
    cdef vfloat even = v_load(scores), odd = even
    cdef Py_ssize_t i
    cdef uint32_t lanes
    for i from 0 <= i < n by 2 * LANES:
        even = v_at_least(even, v_load(scores + i))
        odd = v_at_least(odd, v_load(scores + i + LANES))
    cdef vfloat highest = v_fill(v_max(v_at_least(even, odd)))
    for i from 0 <= i < n by LANES:
        if (lanes := v_mask_ge(v_load(scores + i), highest)):
            return i + lowest_bit(lanes)
    return 0
