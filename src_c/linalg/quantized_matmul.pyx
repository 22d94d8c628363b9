"""The product of a CSR matrix and a dense one whose rows are rounded to bytes.

A sparse product waits for the dense rows, which it reads in no order. Rounded rows take a quarter
of the cache and of the memory's bandwidth. A value is `(code - INT8_ZERO) * scale`, with a scale
for each row.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t

from common.matrix cimport INT8_ZERO
from common.simd cimport (
    LANES, LINE_FLOATS, prefetch, v_abs, v_at_least, v_fill, v_load, v_load_bytes, v_max, v_round,
    v_store, v_store_bytes, v_zero, vfloat,
)

cdef enum:
    MAX_VECTORS = 8  # sums held in registers
    LINE_BYTES = 64
    PREFETCH_DISTANCE = 64  # entries
    SEGMENT_ENTRIES = 1024  # The codes' offset is removed this often, before it drowns the sums.

cdef float MIN_PEAK = 1e-30  # A smaller row counts as zeros, since its inverse could overflow.

# With four lanes, widening the bytes takes longer than reading floats does.
IS_FASTER_THAN_FLOATS = LANES > 4

ctypedef struct Factors:
    const int32_t* columns
    const float* values
    Py_ssize_t last  # the last entry of the sparse matrix, where prefetching must stop
    const uint8_t* codes
    const float* scales
    Py_ssize_t width
    bint adds  # whether the product is added to the result


def quantize(const float[:, ::1] rows, uint8_t[:, ::1] codes, float[::1] scales):
    """Fill `codes` and `scales` with the rounded `rows`, which must be padded to cache lines."""
    cdef Py_ssize_t row, i, width = rows.shape[1]
    if not rows.shape[0] == codes.shape[0] == scales.shape[0] or codes.shape[1] != width:
        raise ValueError("the codes and the scales do not fit the rows")
    if width % LINE_FLOATS:
        raise ValueError(f"rows of {width} are not padded")
    cdef vfloat peaks, factor
    cdef float peak
    with nogil:
        for row in range(rows.shape[0]):
            peaks = v_fill(MIN_PEAK)
            for i from 0 <= i < width by LANES:
                peaks = v_at_least(peaks, v_abs(v_load(&rows[row, i])))
            peak = v_max(peaks)
            scales[row] = peak / (INT8_ZERO - 1) if peak > MIN_PEAK else 0
            factor = v_fill((INT8_ZERO - 1) / peak)
            for i from 0 <= i < width by LANES:
                v_store_bytes(
                    &codes[row, i], v_round(v_load(&rows[row, i]) * factor) + v_fill(INT8_ZERO)
                )


cdef inline void multiply_strip(
    Factors p, Py_ssize_t start, Py_ssize_t stop, float* result, int n_vectors
) noexcept nogil:
    """Compute `n_vectors` vectors of a row of the result, from the entries `start` to `stop`."""
    cdef vfloat[MAX_VECTORS] sums
    cdef const uint8_t* source
    cdef float weight, total_weight
    cdef Py_ssize_t i, upcoming
    cdef int v
    for v in range(n_vectors):
        sums[v] = v_load(result + v * LANES) if p.adds else v_zero()
    while start < stop:
        total_weight = 0
        for i in range(start, min(start + SEGMENT_ENTRIES, stop)):
            upcoming = p.columns[min(i + PREFETCH_DISTANCE, p.last)]
            prefetch(p.scales + upcoming)
            prefetch(p.codes + upcoming * p.width)
            if n_vectors * LANES > LINE_BYTES:
                prefetch(p.codes + upcoming * p.width + LINE_BYTES)
            if p.width % LINE_BYTES:  # The strip may reach into one more line.
                prefetch(p.codes + upcoming * p.width + n_vectors * LANES - 1)
            source = p.codes + p.columns[i] * p.width
            weight = p.values[i] * p.scales[p.columns[i]]
            total_weight += weight
            for v in range(n_vectors):
                sums[v] = sums[v] + v_fill(weight) * v_load_bytes(source + v * LANES)
        for v in range(n_vectors):
            sums[v] = sums[v] - v_fill(total_weight * INT8_ZERO)
        start += SEGMENT_ENTRIES
    for v in range(n_vectors):
        v_store(result + v * LANES, sums[v])


cdef inline void multiply_row(
    Factors p, Py_ssize_t start, Py_ssize_t stop, float* result
) noexcept nogil:
    """Compute a row of the result, in strips of columns whose sums fit in the registers."""
    cdef Py_ssize_t n_vectors = p.width // LANES
    while n_vectors >= MAX_VECTORS:
        multiply_strip(p, start, stop, result, MAX_VECTORS)
        p.codes += MAX_VECTORS * LANES
        result += MAX_VECTORS * LANES
        n_vectors -= MAX_VECTORS
    # Only a constant count keeps the sums in registers.
    if n_vectors == 7:
        multiply_strip(p, start, stop, result, 7)
    elif n_vectors == 6:
        multiply_strip(p, start, stop, result, 6)
    elif n_vectors == 5:
        multiply_strip(p, start, stop, result, 5)
    elif n_vectors == 4:
        multiply_strip(p, start, stop, result, 4)
    elif n_vectors == 3:
        multiply_strip(p, start, stop, result, 3)
    elif n_vectors == 2:
        multiply_strip(p, start, stop, result, 2)
    elif n_vectors == 1:
        multiply_strip(p, start, stop, result, 1)


def multiply(
    const int64_t[::1] row_starts, const int32_t[::1] columns, const float[::1] values,
    const uint8_t[:, ::1] codes, const float[::1] scales, float[:, ::1] result, bint adds,
):
    """Set `result` to `csr @ dense`, or with `adds` add that to it.

    `codes` and `scales` are from `quantize`. The caller must ensure that `columns` are their rows.
    """
    cdef Py_ssize_t i, width = codes.shape[1], n_rows = result.shape[0]
    if row_starts.shape[0] != n_rows + 1 or result.shape[1] != width:
        raise ValueError("the result does not fit the factors")
    if not row_starts[n_rows] <= columns.shape[0] == values.shape[0]:
        raise ValueError("the rows do not fit the entries")
    if scales.shape[0] != codes.shape[0] or width % LINE_FLOATS:
        raise ValueError("the codes are not padded, or do not fit the scales")
    cdef Factors factors = Factors(
        &columns[0], &values[0], columns.shape[0] - 1, &codes[0, 0], &scales[0], width, adds
    )
    with nogil:
        for i in range(n_rows):
            multiply_row(factors, row_starts[i], row_starts[i + 1], &result[i, 0])
