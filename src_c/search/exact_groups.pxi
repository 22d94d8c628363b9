# Part of knn.pyx: scans of rows whose codes are made on the way, one group at a time.
#
# That serves a matrix that keeps no codes, and a filter that allows too few rows for a scan of all.

from libc.stdint cimport int32_t, uint8_t, uint64_t

from common.matrix cimport prefetch_values
from common.rows cimport vector_width
from common.simd cimport lowest_bit
from search.byte_tile cimport QUAD_BYTES, place_codes

# Costs for one row, in units of one query's product with its codes.
cpdef enum:
    READING_COST = 4  # of fetching its stored codes
    ENCODING_COST = 60  # of fetching and encoding its values

cdef enum:
    MAX_UNENCODED_EXAMPLES = 3  # So few score every row in less time than encoding would take.
    ROWS_AHEAD = 4  # how many rows are on their way from memory

# One group of rows with their `Quantization`. Their codes, and then those of one row, follow it.
ctypedef struct Group:
    float[GROUP_ROWS] norms
    float[GROUP_ROWS] scales
    float[GROUP_ROWS] errors
    int32_t[GROUP_ROWS] rows


cdef inline Py_ssize_t bytes_per_group(const CodedMatrix* index) noexcept nogil:
    return sizeof(Group) + index.n_quads * QUAD_BYTES + vector_width(index.matrix.dim)


cdef inline bint is_gathering_faster(
    Py_ssize_t n_rows, Py_ssize_t n_allowed, Py_ssize_t n_examples
) noexcept nogil:
    """Return whether encoding the allowed rows costs less than scanning the codes of all."""
    return n_allowed * (ENCODING_COST + n_examples) < n_rows * (READING_COST + n_examples)


cdef void scan_groups(
    const CodedMatrix* index, const Batch* batch, Py_ssize_t start, Py_ssize_t stop, Group* group
) noexcept nogil:
    """Search the allowed rows from `start` to `stop`, with `bytes_per_group` of zeroed memory."""
    cdef Py_ssize_t size
    while (size := next_allowed_rows(index, &start, stop, group.rows)):
        scan_group(index, batch, group, size)


cdef inline Py_ssize_t next_allowed_rows(
    const CodedMatrix* index, Py_ssize_t* start, Py_ssize_t stop, int32_t* rows
) noexcept nogil:
    """List up to `GROUP_ROWS` allowed rows, move `start` past them, and return their number."""
    cdef Py_ssize_t size = 0, first = start[0]
    cdef uint64_t bits
    while first < stop and size < GROUP_ROWS:
        bits = allowed_bits(index, first) & low_bits(stop - first)
        while bits and size < GROUP_ROWS:
            rows[size] = first + lowest_bit(bits)
            bits &= bits - 1
            size += 1
        first += lowest_bit(bits) if bits else 64
    start[0] = first
    return size


cdef void scan_group(
    const CodedMatrix* index, const Batch* batch, Group* group, Py_ssize_t size
) noexcept nogil:
    """Search the first `size` of a group's `rows`."""
    cdef uint8_t* codes = <uint8_t*>(group + 1)
    cdef uint8_t* row_codes = codes + index.n_quads * QUAD_BYTES
    cdef CodedMatrix gathered = index[0]
    gathered.codes = codes
    gathered.norms = group.norms
    gathered.scales = group.scales
    gathered.errors = group.errors
    gathered.rows = group.rows
    gathered.allowed = NULL

    cdef Py_ssize_t i, query, n_examples = batch.scoring.n_examples
    cdef Quantization quantization
    cdef bint skips_codes = index.norms and batch.size * n_examples <= MAX_UNENCODED_EXAMPLES
    for i in range(min(size, ROWS_AHEAD)):
        prefetch_values(&index.matrix, group.rows[i])
    for i in range(size):
        if i + ROWS_AHEAD < size:
            prefetch_values(&index.matrix, group.rows[i + ROWS_AHEAD])
        if skips_codes:
            group.norms[i] = index.norms[group.rows[i]]
            for query in range(batch.size):
                rescore(&gathered, batch.queries + query * n_examples, i, 1, size, batch.scoring)
            continue
        quantization = quantize(&index.matrix, group.rows[i], MAX_ROW_LEVEL, row_codes)
        group.norms[i] = quantization.norm
        group.scales[i] = quantization.scale
        group.errors[i] = quantization.error
        place_codes(codes, index.n_quads, i, row_codes)
    if not skips_codes:
        scan_codes(&gathered, batch, 0, size)
