# Part of knn.pyx: the 8-bit codes that stand in for the rows during a scan.

from libc.float cimport FLT_MIN
from libc.math cimport sqrtf
from libc.stdint cimport int32_t, uint8_t, uint64_t

from common.matrix cimport Matrix, load
from common.rows cimport vector_width
from common.simd cimport (
    LANES, v_abs, v_at_least, v_fill, v_max, v_round, v_store, v_store_bytes, v_sum, v_zero, vfloat,
)
from search.byte_tile cimport ROWS_IN_GROUP

cpdef enum:
    GROUP_ROWS = ROWS_IN_GROUP

cdef enum:
    ZERO_POINT = 128  # the code of the value 0
    MAX_ROW_LEVEL = 127  # a row's largest value is quantised to plus or minus this

# Outside these norms, float32 products overflow or lose digits, so sums are taken in float64.
cdef float MIN_NORM = 1e-30
cdef float MAX_NORM = 1e37

# How a vector relates to its codes: vector / norm = scale * (codes - ZERO_POINT) + residual.
ctypedef struct Quantization:
    float norm
    float scale
    float error  # the length of the residual

# A matrix with codes in the layout of byte_tile.pxd, as one scan sees it. The codes have a slot for
# each row, or for each of `rows`. Without codes, each query holds its `products` with the slots.
ctypedef struct CodedMatrix:
    Matrix matrix
    const uint8_t* codes
    Py_ssize_t n_quads
    # These hold each slot's `Quantization`, padded to whole groups.
    const float* norms
    const float* scales
    const float* errors
    const float* axis_weights  # of compressed rows that have an axis, divided by their norms
    const int32_t* rows  # the row of each slot, or NULL if the two are the same
    Py_ssize_t first_row  # the number by which results, exclusions and `allowed` know row 0
    const uint64_t* allowed  # the words of a `RowSet`, or NULL for all rows


cdef inline Quantization quantize(
    const Matrix* matrix, Py_ssize_t row, float max_level, uint8_t* codes
) noexcept nogil:
    """Scale a row to a largest size of `max_level`, round it, and write it plus `ZERO_POINT`.

    `codes` is padded to whole vectors. A zero row gets a norm, scale and error of 0.
    """
    cdef Py_ssize_t i, n_vectors = vector_width(matrix.dim) // LANES
    cdef vfloat x, rounded, largest = v_zero(), squares = v_zero(), squared_errors = v_zero()
    for i in range(n_vectors):
        largest = v_at_least(largest, v_abs(load(matrix, row, i * LANES)))
    # Dividing by the largest value first keeps the squares of any finite row in range.
    cdef float peak = max(v_max(largest), FLT_MIN)
    for i in range(n_vectors):
        x = load(matrix, row, i * LANES) * v_fill(1 / peak) * v_fill(max_level)
        rounded = v_round(x)
        squares = squares + x * x
        squared_errors = squared_errors + (x - rounded) * (x - rounded)
        v_store_bytes(codes + i * LANES, rounded + v_fill(ZERO_POINT))
    cdef float length = sqrtf(v_sum(squares))
    if length == 0:
        return Quantization(norm=0, scale=0, error=0)
    return Quantization(
        norm=length / max_level * peak,
        scale=1 / length,
        error=sqrtf(v_sum(squared_errors)) / length,
    )


cdef inline bint needs_float64(float norm) noexcept nogil:
    """Return whether a vector of this norm is too long or too short for float32 products."""
    return norm != 0 and not MIN_NORM <= norm <= MAX_NORM


cdef double dot_float64(const Matrix* matrix, Py_ssize_t row, const float* other) noexcept nogil:
    """Return a row's dot product with a padded vector, or with itself if `other` is NULL."""
    cdef float[LANES] values
    cdef double total = 0
    cdef Py_ssize_t i, lane
    for i in range(vector_width(matrix.dim) // LANES):
        v_store(values, load(matrix, row, i * LANES))
        for lane in range(LANES):
            total += <double>values[lane] * (other[i * LANES + lane] if other else values[lane])
    return total
