# Part of knn.pyx: the exact scores of the candidates that an approximate search has found.

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from common.matrix cimport prefetch_values
from common.rows cimport vector_width
from common.simd cimport highest_bit
from search.topk cimport topk_push

cdef enum:
    BYTES_AHEAD = 4096  # of rows that are on their way from memory


cdef inline int table_bits(Py_ssize_t n_candidates) noexcept nogil:
    """Return the size, as a power of two, of a hash table that is at most a quarter full."""
    return highest_bit(n_candidates | 1) + 3


cdef inline Py_ssize_t shortlist_size(
    const CodedMatrix* index, Py_ssize_t n_candidates
) noexcept nogil:
    """Return how many int32 of scratch space `rerank_batch` needs."""
    return n_candidates + (1LL << table_bits(n_candidates)) + vector_width(index.matrix.dim)


cdef void rerank_batch(
    const CodedMatrix* index, const Batch* batch, const int64_t* candidates,
    Py_ssize_t n_candidates, int32_t* rows,
) noexcept nogil:
    """Offer each query its `n_candidates` rows."""
    cdef int32_t* table = rows + n_candidates
    cdef uint8_t* codes = <uint8_t*>(table + (1LL << table_bits(n_candidates)))
    cdef Metric metric = batch.scoring.metric
    cdef Py_ssize_t i, q, size, n_ahead = BYTES_AHEAD // index.matrix.row_bytes + 1
    cdef Query* query
    cdef float score, norm = 0
    for q in range(batch.size):
        query = batch.queries + q
        size = list_distinct(index, query, candidates + q * n_candidates, n_candidates, table, rows)
        for i in range(min(size, n_ahead)):
            prefetch_values(&index.matrix, rows[i])
        for i in range(size):
            if i + n_ahead < size:
                prefetch_values(&index.matrix, rows[i + n_ahead])
            if metric != EUCLIDEAN:  # This is the norm that an exact scan would use.
                norm = quantize(&index.matrix, rows[i], MAX_ROW_LEVEL, codes).norm
            score = score_row(&index.matrix, rows[i], norm, query, metric)
            if score >= query.top.threshold:  # Candidates come in any order, so a tie may win.
                topk_push(&query.top, score, index.first_row + rows[i])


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
