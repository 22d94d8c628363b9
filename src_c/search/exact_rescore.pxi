# Part of knn.pyx: the exact scores of the rows that a scan could not rule out.

from libc.float cimport FLT_MAX
from libc.math cimport sqrt, sqrtf
from libc.stdint cimport uint32_t, uint64_t

from common.matrix cimport FLOAT16, FLOAT32, Matrix, load
from common.simd cimport LANES, lowest_bit, v_load, v_sum, v_zero, vfloat
from search.topk cimport topk_push

cdef float COSMUL_EPSILON = 1e-6  # keeps 3CosMul's quotient finite; gensim's value
cdef float MIN_SQUARED_GAP = 1e-5  # unit vectors that are closer have no direction between them


cdef void rescore(
    const CodedMatrix* index, Query* query, Py_ssize_t first, uint32_t lanes, Py_ssize_t stop,
    Scoring scoring,
) noexcept nogil:
    """Score slot `first + i` exactly for each bit `i` of `lanes`, and offer its row to `query.top`.

    Excluded rows, and slots from `stop` on, are skipped.
    """
    cdef Py_ssize_t slot, row
    cdef float score
    while lanes:
        slot = first + lowest_bit(lanes)
        lanes &= lanes - 1
        if slot >= stop:
            return
        row = index.first_row + row_in_slot(index, slot)
        if is_excluded(query, row):
            continue
        if scoring.metric == COSMUL:
            score = cosmul_score(index, query, scoring, slot)
        elif scoring.metric == PAIR_DIRECTION:
            score = pair_direction_score(index, query, slot)
        else:
            score = exact_score(index, query, slot, scoring.metric)
        if score > query.top.threshold:
            topk_push(&query.top, score, row)


cdef inline Py_ssize_t row_in_slot(const CodedMatrix* index, Py_ssize_t slot) noexcept nogil:
    return index.rows[slot] if index.rows else slot


cdef inline uint64_t allowed_bits(const CodedMatrix* index, Py_ssize_t first) noexcept nogil:
    """Return a bit for each of the 64 rows from `first` on, which is set if the row is allowed."""
    return bits_from(index.allowed, index.first_row + first) if index.allowed else ALL_BITS


cdef inline bint is_excluded(const Query* query, Py_ssize_t row) noexcept nogil:
    """Return whether a query excludes a row, by binary search."""
    cdef Py_ssize_t middle, low = 0, high = query.n_excluded
    while low < high:
        middle = (low + high) // 2
        if query.excluded[middle] < row:
            low = middle + 1
        else:
            high = middle
    return low < query.n_excluded and query.excluded[low] == row


cdef inline float exact_score(
    const CodedMatrix* index, const Query* query, Py_ssize_t slot, Metric metric
) noexcept nogil:
    """Return the COSINE, DOT or EUCLIDEAN score of a slot's row with `query.values`."""
    return score_row(&index.matrix, row_in_slot(index, slot), index.norms[slot], query, metric)


cdef inline float score_row(
    const Matrix* matrix, Py_ssize_t row, float norm, const Query* query, Metric metric
) noexcept nogil:
    """Return the COSINE, DOT or EUCLIDEAN score of a row of this norm."""
    if metric != EUCLIDEAN and needs_float64(norm):
        return float64_score(matrix, query, row, metric)
    cdef float score = sum_terms(matrix, row, query.values, metric == EUCLIDEAN)
    if metric == COSINE and score != 0:
        return max(-1, min(1, score / norm))
    return score


cdef float sum_terms(
    const Matrix* matrix, Py_ssize_t row, const float* values, bint by_distance
) noexcept nogil:
    """Return a row's product with padded `values`, or minus its squared distance from them."""
    cdef Matrix known = matrix[0]
    # Each branch makes the kind a constant, which takes the tests of it out of the loop.
    if matrix.kind == FLOAT32:
        known.kind = FLOAT32
        return sum_known_terms(&known, row, values, by_distance)
    if matrix.kind == FLOAT16:
        known.kind = FLOAT16
        return sum_known_terms(&known, row, values, by_distance)
    return sum_known_terms(matrix, row, values, by_distance)


cdef inline float sum_known_terms(
    const Matrix* matrix, Py_ssize_t row, const float* values, bint by_distance
) noexcept nogil:
    cdef vfloat even = v_zero(), odd = v_zero()
    cdef Py_ssize_t i = 0
    while matrix.dim - i >= 2 * LANES:
        even = add_term(even, load(matrix, row, i), v_load(values + i), by_distance)
        i += LANES
        odd = add_term(odd, load(matrix, row, i), v_load(values + i), by_distance)
        i += LANES
    while i < matrix.dim:
        even = add_term(even, load(matrix, row, i), v_load(values + i), by_distance)
        i += LANES
    return v_sum(even + odd)


cdef inline vfloat add_term(vfloat total, vfloat x, vfloat y, bint by_distance) noexcept nogil:
    return total - (x - y) * (x - y) if by_distance else total + x * y


cdef float float64_score(
    const Matrix* matrix, const Query* query, Py_ssize_t row, Metric metric
) noexcept nogil:
    """Return the COSINE or DOT score of a row that is too long or too short for float32."""
    cdef double product = dot_float64(matrix, row, query.values)
    if metric == DOT:
        return max(product, -FLT_MAX)  # Minus infinity would mark an empty place.
    return max(-1, min(1, product / sqrt(dot_float64(matrix, row, NULL))))


cdef float cosmul_score(
    const CodedMatrix* index, const Query* examples, Scoring scoring, Py_ssize_t slot
) noexcept nogil:
    """Return 3CosMul: the product of (1 + cos) / 2 over the positive examples, divided by that
    over the negative ones. Since those are given negated, their factor is (1 - cos) / 2."""
    cdef float product = 1, divisor = 1
    cdef Py_ssize_t i
    for i in range(scoring.n_examples):
        if i < scoring.n_negative:
            divisor *= (1 - exact_score(index, examples + i, slot, COSINE)) / 2
        else:
            product *= (1 + exact_score(index, examples + i, slot, COSINE)) / 2
    return product / (divisor + COSMUL_EPSILON)


cdef float pair_direction_score(
    const CodedMatrix* index, const Query* examples, Py_ssize_t slot
) noexcept nogil:
    """Return cos(u, d - c) = (u . d - u . c) / |d - c|, for examples u and c and the unit row d."""
    # |d - c|^2 = |d|^2 + |c|^2 - 2 d . c, where each length is 1, or 0 for a zero vector.
    cdef float squared_gap = (index.norms[slot] > 0) + (examples[1].quantization.norm > 0)
    squared_gap -= 2 * exact_score(index, examples + 1, slot, COSINE)
    if squared_gap <= MIN_SQUARED_GAP:
        return 0
    cdef float cosine = exact_score(index, examples, slot, COSINE)
    return (cosine - examples[1].cosine_with_first) / sqrtf(squared_gap)
