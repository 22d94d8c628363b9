# Part of knn.pyx: the exact scores of the candidates that an approximate search has found.

from libc.math cimport sqrtf
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from common.matrix cimport Matrix, load, prefetch_values
from common.rows cimport vector_width
from common.simd cimport LANES, highest_bit, v_sum, v_zero, vfloat
from search.topk cimport topk_push

cdef enum:
    BYTES_AHEAD = 6144  # of rows that are on their way from memory


cdef inline int table_bits(Py_ssize_t n_candidates) noexcept nogil:
    """Return the size, as a power of two, of a hash table that is at most a quarter full."""
    return highest_bit(n_candidates | 1) + 3


cdef int rerank_batch(
    const CodedMatrix* index, const Batch* batch, const int64_t* candidates, Py_ssize_t n_candidates
) except -1:
    """Offer each query its `n_candidates` rows."""
    cdef Py_ssize_t i, q, size = 0, table_size = 1LL << table_bits(n_candidates)
    cdef Py_ssize_t* stops = <Py_ssize_t*>malloc(
        batch.size * (8 + 4 * n_candidates) + 4 * table_size + vector_width(index.matrix.dim)
    )
    if stops == NULL:
        raise MemoryError(f"cannot list {n_candidates:,} candidates for {batch.size:,} queries")
    cdef int32_t* rows = <int32_t*>(stops + batch.size)
    cdef int32_t* table = rows + batch.size * n_candidates
    cdef Py_ssize_t n_ahead = BYTES_AHEAD // index.matrix.row_bytes + 1
    cdef Metric metric = batch.scoring.metric
    cdef Query* query
    cdef float score, norm = 0
    with nogil:
        # One list for all queries lets the prefetching run on from each into the next.
        for q in range(batch.size):
            size += list_distinct(
                index, batch.queries + q, candidates + q * n_candidates, n_candidates, table,
                rows + size,
            )
            stops[q] = size
        for i in range(min(size, n_ahead)):
            prefetch_values(&index.matrix, rows[i])
        for q in range(batch.size):
            query = batch.queries + q
            for i in range(stops[q - 1] if q else 0, stops[q]):
                if i + n_ahead < size:
                    prefetch_values(&index.matrix, rows[i + n_ahead])
                if metric != EUCLIDEAN:
                    norm = row_norm(&index.matrix, rows[i], <uint8_t*>(table + table_size))
                score = score_row(&index.matrix, rows[i], norm, query, metric)
                if score >= query.top.threshold:  # Candidates come in any order, so a tie may win.
                    topk_push(&query.top, score, index.first_row + rows[i])
    free(stops)
    return 0


cdef inline float row_norm(const Matrix* matrix, Py_ssize_t row, uint8_t* scratch) noexcept nogil:
    """Return a row's norm. `quantize` takes over where the squares leave the range of float32."""
    cdef vfloat x, squares = v_zero()
    cdef Py_ssize_t i
    for i from 0 <= i < matrix.dim by LANES:
        x = load(matrix, row, i)
        squares = squares + x * x
    cdef float total = v_sum(squares)
    if MIN_NORM < total < MAX_NORM:
        return sqrtf(total)
    return quantize(matrix, row, MAX_ROW_LEVEL, scratch).norm


cdef inline Py_ssize_t list_distinct(
    const CodedMatrix* index, const Query* query, const int64_t* candidates,
    Py_ssize_t n_candidates, int32_t* table, int32_t* rows,
) noexcept nogil:
    """Write each valid candidate that a query does not exclude to `rows`, once; count them."""
    cdef int bits = table_bits(n_candidates)
    cdef Py_ssize_t i, row, place, size = 0
    memset(table, -1, 4LL << bits)
    for i in range(n_candidates):
        row = candidates[i]
        if not 0 <= row < index.matrix.n_rows or is_excluded(query, index.first_row + row):
            continue
        place = <size_t>row * 0x9E3779B97F4A7C15ULL >> 64 - bits  # Fibonacci hashing
        while table[place] >= 0 and table[place] != row:
            place = place + 1 & (1LL << bits) - 1
        rows[size] = row
        size += table[place] < 0
        table[place] = row
    return size
