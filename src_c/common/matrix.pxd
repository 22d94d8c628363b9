"""A caller's matrix, of floats or compressed, and how to read it as float32.

A compressed row is a float32 scale times whole numbers, its levels. If the matrix has an axis, the
row also has a float32 weight times that vector. The levels are stored as follows.

INT8     A byte for each column, which holds the level plus 128.
INT4     Four bytes for each eight columns. Byte `i` holds the level of column `i` plus 8 in its low
         half, and that of column `i + 4` in its high half.
PRODUCT  A byte for each part of the row, which picks one of that part's 256 centroids. A centroid
         is up to eight bytes as in INT8, padded with zeros. The parts differ in width by at most
         one column, and the narrow ones come first.
"""

from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from common.simd cimport (
    LANES, prefetch, v_fill, v_load_bytes, v_load_halves, v_load_nibbles, v_load_some, v_select,
    v_store_some, v_zero, vfloat,
)

cdef enum MatrixKind:
    FLOAT32
    FLOAT16
    INT8
    INT4
    PRODUCT

cdef enum:
    INT8_ZERO = 128  # the code of the level 0
    INT4_ZERO = 8
    PART_CENTROIDS = 256
    MAX_PART_WIDTH = 8

ctypedef struct Matrix:
    const char* data
    Py_ssize_t n_rows
    Py_ssize_t dim
    MatrixKind kind
    Py_ssize_t row_bytes  # For PRODUCT, this is the number of parts.
    const float* scales  # of compressed rows
    const float* axis  # or NULL
    const float* weights
    const uint64_t* centroids  # (parts, PART_CENTROIDS)
    uint32_t narrow_width  # of a part
    uint32_t n_narrow


cdef inline Matrix float_matrix(
    const float* data, Py_ssize_t n_rows, Py_ssize_t dim
) noexcept nogil:
    """Return the `Matrix` of float32 rows that have no padding."""
    return Matrix(<const char*>data, n_rows, dim, FLOAT32, 4 * dim, NULL, NULL, NULL, NULL, 0, 0)


cdef inline Matrix as_matrix(rows) except *:
    """Return a `Matrix` that points into `rows`, which the caller must keep alive.

    `rows` is a C-contiguous array of float32 or float16, or `CompressedRows`.
    """
    cdef const float[:, ::1] singles
    cdef const uint16_t[:, ::1] halves
    cdef Matrix matrix
    dtype = getattr(rows, "dtype", None)
    if dtype is None:
        return compressed_matrix(rows)
    if dtype == "float16":
        halves = rows.view("uint16")
        matrix = float_matrix(<const float*>&halves[0, 0], halves.shape[0], halves.shape[1])
        matrix.kind = FLOAT16
        matrix.row_bytes = 2 * matrix.dim
        return matrix
    singles = rows
    return float_matrix(&singles[0, 0], singles.shape[0], singles.shape[1])


cdef inline Matrix compressed_matrix(rows) except *:
    """Return the `Matrix` of `CompressedRows`, if no code in them can lead out of their arrays."""
    cdef const uint8_t[:, ::1] codes = rows.codes
    cdef const float[::1] scales = rows.scales
    cdef const float[::1] axis = rows.codec.axis
    cdef const float[::1] weights = rows.weights
    cdef const uint64_t[:, ::1] centroids
    cdef Matrix matrix = float_matrix(NULL, codes.shape[0], rows.codec.dim)
    cdef Py_ssize_t width = codes.shape[1]
    cdef bint fits
    matrix.data = <const char*>&codes[0, 0]
    matrix.row_bytes = width
    matrix.scales = &scales[0]
    if rows.codec.name == "int8":
        matrix.kind = INT8
        fits = width == matrix.dim
    elif rows.codec.name == "int4":
        matrix.kind = INT4
        fits = width == (matrix.dim + 7) // 8 * 4
    else:
        matrix.kind = PRODUCT
        centroids = rows.codec.centroid_words
        fits = centroids.shape[0] == width and centroids.shape[1] == PART_CENTROIDS
        fits &= 0 < width <= matrix.dim <= MAX_PART_WIDTH * width
        matrix.centroids = &centroids[0, 0]
        matrix.narrow_width = matrix.dim // max(width, 1)
        matrix.n_narrow = width - matrix.dim % max(width, 1)
    if axis is not None:
        fits &= axis.shape[0] == matrix.dim
        fits &= weights is not None and weights.shape[0] == matrix.n_rows
        matrix.axis = &axis[0]
        matrix.weights = &weights[0]
    if not fits or matrix.dim < 1 or scales.shape[0] != matrix.n_rows:
        raise ValueError(f"the compressed rows do not fit their {matrix.dim} columns")
    return matrix


cdef inline const uint8_t* row_start(const Matrix* matrix, Py_ssize_t row) noexcept nogil:
    return <const uint8_t*>matrix.data + row * matrix.row_bytes


cdef inline void prefetch_values(const Matrix* matrix, Py_ssize_t row) noexcept nogil:
    """Start to load each cache line of a row that is about to be read."""
    cdef Py_ssize_t offset
    for offset from 0 <= offset < matrix.row_bytes by 64:
        prefetch(row_start(matrix, row) + offset)
    prefetch(row_start(matrix, row + 1) - 1)
    if matrix.scales:
        prefetch(matrix.scales + row)
    if matrix.axis:
        prefetch(matrix.weights + row)


cdef inline vfloat load(const Matrix* matrix, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """Return LANES values of a row as floats, with zeros past the row's end.

    They start at `column`, which is a multiple of LANES.
    """
    cdef Py_ssize_t place = row * matrix.dim + column
    if matrix.kind == FLOAT32:
        return v_load_some(<const float*>matrix.data + place, matrix.dim - column)
    if matrix.kind == FLOAT16:
        return v_load_halves(<const uint16_t*>matrix.data + place, matrix.dim - column)
    cdef vfloat values = load_levels(matrix, row, column) * v_fill(matrix.scales[row])
    if matrix.axis:
        values += load_axis(matrix, column) * v_fill(matrix.weights[row])
    return values


cdef inline vfloat load_axis(const Matrix* matrix, Py_ssize_t column) noexcept nogil:
    return v_load_some(matrix.axis + column, matrix.dim - column)


cdef inline void decode_row(const Matrix* matrix, Py_ssize_t row, float* values) noexcept nogil:
    """Write the `dim` values of a row."""
    cdef Py_ssize_t column
    for column from 0 <= column < matrix.dim by LANES:
        v_store_some(values + column, load(matrix, row, column), matrix.dim - column)


cdef inline vfloat load_levels(
    const Matrix* matrix, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    """Do as `load` for a compressed row, without its scale and its axis."""
    cdef const uint8_t* codes = row_start(matrix, row)
    cdef Py_ssize_t i, count = matrix.dim - column
    cdef uint64_t[2] words
    cdef vfloat levels
    if matrix.kind == INT4:
        levels = v_load_nibbles(codes, column, count) - v_fill(INT4_ZERO)
    elif matrix.kind == PRODUCT:
        for i in range((LANES + 7) // 8):
            words[i] = product_levels(matrix, codes, column + 8 * i) if 8 * i < count else 0
        levels = v_load_bytes(<const uint8_t*>words) - v_fill(INT8_ZERO)
    elif count >= LANES or row + LANES < matrix.n_rows:  # A load may run into the next rows.
        levels = v_load_bytes(codes + column) - v_fill(INT8_ZERO)
    else:
        words[0] = words[1] = 0
        memcpy(words, codes + column, count)
        levels = v_load_bytes(<const uint8_t*>words) - v_fill(INT8_ZERO)
    return levels if count >= LANES else v_select((1U << count) - 1, levels, v_zero())


cdef inline Py_ssize_t part_start(const Matrix* matrix, Py_ssize_t part) noexcept nogil:
    """Return the first column of a part of a PRODUCT row, or `dim` for the one after the last."""
    return part * matrix.narrow_width + max(part - <Py_ssize_t>matrix.n_narrow, 0)


cdef inline uint64_t product_levels(
    const Matrix* matrix, const uint8_t* codes, Py_ssize_t column
) noexcept nogil:
    """Return eight columns of a PRODUCT row as INT8 holds them, from `column` on."""
    cdef Py_ssize_t part, start, stop = min(column + 8, matrix.dim)
    if column < matrix.n_narrow * matrix.narrow_width:
        part = <uint32_t>column // matrix.narrow_width
    else:
        part = <uint32_t>(column + matrix.n_narrow) // (matrix.narrow_width + 1)
    cdef uint64_t word = matrix.centroids[part * PART_CENTROIDS + codes[part]]
    word >>= 8 * (column - part_start(matrix, part))
    while (start := part_start(matrix, part + 1)) < stop:
        part += 1
        word |= matrix.centroids[part * PART_CENTROIDS + codes[part]] << 8 * (start - column)
    return word


cdef inline void write_product_levels(
    const Matrix* matrix, Py_ssize_t row, uint8_t* levels
) noexcept nogil:
    """Write a PRODUCT row as INT8 holds it, and up to 7 zeros after it."""
    cdef const uint8_t* codes = row_start(matrix, row)
    cdef const uint64_t* centroids = matrix.centroids
    cdef Py_ssize_t part, width = matrix.narrow_width
    cdef Py_ssize_t n_narrow = matrix.n_narrow, n_parts = matrix.row_bytes
    for part in range(n_narrow):
        memcpy(levels, centroids + codes[part], 8)
        centroids += PART_CENTROIDS
        levels += width
    for part in range(n_narrow, n_parts):
        memcpy(levels, centroids + codes[part], 8)
        centroids += PART_CENTROIDS
        levels += width + 1
