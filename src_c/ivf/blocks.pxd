"""The layout of an IVF's cells.

A cell is a run of blocks, and a block has `BLOCK_SLOTS` slots. A slot holds one point's residual
from the cell's anchor, which is a multiple of its centroid:

    residual = scale * (levels - middle_level()), with a level from 0 to 15 for each column

Blocks have the shape (blocks, octets + 2, BLOCK_SLOTS), of 32 bits each. An octet is eight columns:
byte `i` has column `i` in its low nibble and column `i + 4` in its high one. The slots' scales and
biases follow the octets, as float32. An empty slot has the bias minus infinity.
"""

cdef enum:
    BLOCK_SLOTS = 16
    OCTET_BYTES = 4 * BLOCK_SLOTS


cdef inline float middle_level() noexcept nogil:
    return 7.5
