"""The layout of an IVF's cells.

A cell is a run of blocks, and a block has `BLOCK_SLOTS` slots. A slot holds one point's residual
from the cell's anchor, which is a multiple of its centroid, in 2 or 4 bits for each column:

    residual = scale * (levels - middle_level(bits))

Blocks have the shape (blocks, words + 1, BLOCK_SLOTS), of 32 bits each. Byte `i` of a word has the
word's column `i` in its lowest bits, column `i + 4` in the next, and so on. The last word of a slot
has its scale in the low half and its bias in the high one, both as bfloat16. An empty slot has the
bias minus infinity.
"""

cdef enum:
    BLOCK_SLOTS = 16
    LINE_BYTES = 4 * BLOCK_SLOTS  # of one word of each slot


cdef inline float middle_level(int bits) noexcept nogil:
    return ((1 << bits) - 1) / <float>2


cdef inline int bits_for(Py_ssize_t width, Py_ssize_t n_words) except -1:
    """Return the bits of a level, if points of this width fill so many words."""
    if width < 1 or width not in (8 * n_words, 16 * n_words):
        raise ValueError(f"{n_words} words cannot hold {width} columns")
    return 32 * n_words // width
