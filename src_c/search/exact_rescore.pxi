# Part of exact_topk.pyx: the exact scores of the rows that a scan could not rule out.

from libc.float cimport FLT_MAX
from libc.math cimport sqrt, sqrtf
from libc.stdint cimport uint32_t

from common.matrix cimport load
from common.rows cimport vector_width
from common.simd cimport LANES, lowest_bit, v_load, v_sum, v_zero, vfloat
from search.topk cimport topk_push

cdef float COSMUL_EPSILON = 1e-6  # keeps 3CosMul's quotient finite; gensim's value
cdef float MIN_SQUARED_GAP = 1e-5  # unit vectors that are closer have no direction between them


cdef void rescore(
    const CodedMatrix* index, Query* query, Py_ssize_t first, uint32_t lanes, Py_ssize_t stop,
    Scoring scoring,
) noexcept nogil:
    """Score row `first + i` exactly for each bit `i` of `lanes`, and offer it to `query.top`.

    Excluded rows, and rows from `stop` on, are skipped.
    """
    cdef Py_ssize_t row
    cdef float score
    while lanes:
        row = first + lowest_bit(lanes)
        lanes &= lanes - 1
        if is_excluded(query, row) or row >= stop:
            continue
        if scoring.metric == COSMUL:
            score = cosmul_score(index, query, scoring, row)
        elif scoring.metric == PAIR_DIRECTION:
            score = pair_direction_score(index, query, row)
        else:
            score = exact_score(index, query, row, scoring.metric)
        if score > query.top.threshold:
            topk_push(&query.top, score, row)


cdef inline bint is_excluded(Query* query, Py_ssize_t row) noexcept nogil:
    """Return whether a query excludes a row. The rows of successive calls must rise."""
    while query.next_excluded < query.excluded_end and query.next_excluded[0] < row:
        query.next_excluded += 1
    return query.next_excluded < query.excluded_end and query.next_excluded[0] == row


cdef inline float exact_score(
    const CodedMatrix* index, const Query* query, Py_ssize_t row, Metric metric
) noexcept nogil:
    """Return a row's COSINE, DOT or EUCLIDEAN score with `query.values`."""
    cdef vfloat x, y, total = v_zero()
    cdef Py_ssize_t i
    if metric != EUCLIDEAN and needs_float64(index.norms[row]):
        return float64_score(index, query, row, metric)
    for i in range(vector_width(index.matrix.dim) // LANES):
        x = load(&index.matrix, row, i * LANES)
        y = v_load(query.values + i * LANES)
        total = total - (x - y) * (x - y) if metric == EUCLIDEAN else total + x * y
    cdef float score = v_sum(total)
    if metric == COSINE and score != 0:
        return max(-1, min(1, score / index.norms[row]))
    return score


cdef float float64_score(
    const CodedMatrix* index, const Query* query, Py_ssize_t row, Metric metric
) noexcept nogil:
    """Return the COSINE or DOT score of a row that is too long or too short for float32."""
    cdef double product = dot_float64(&index.matrix, row, query.values)
    if metric == DOT:
        return max(product, -FLT_MAX)  # Minus infinity would mark an empty place.
    return max(-1, min(1, product / sqrt(dot_float64(&index.matrix, row, NULL))))


cdef float cosmul_score(
    const CodedMatrix* index, const Query* examples, Scoring scoring, Py_ssize_t row
) noexcept nogil:
    """Return 3CosMul: the product of (1 + cos) / 2 over the positive examples, divided by that
    over the negative ones. Since those are given negated, their factor is (1 - cos) / 2."""
    cdef float product = 1, divisor = 1
    cdef Py_ssize_t i
    for i in range(scoring.n_examples):
        if i < scoring.n_negative:
            divisor *= (1 - exact_score(index, examples + i, row, COSINE)) / 2
        else:
            product *= (1 + exact_score(index, examples + i, row, COSINE)) / 2
    return product / (divisor + COSMUL_EPSILON)


cdef float pair_direction_score(
    const CodedMatrix* index, const Query* examples, Py_ssize_t row
) noexcept nogil:
    """Return cos(u, d - c) = (u . d - u . c) / |d - c|, for examples u and c and the unit row d."""
    # |d - c|^2 = |d|^2 + |c|^2 - 2 d . c, where each length is 1, or 0 for a zero vector.
    cdef float squared_gap = (index.norms[row] > 0) + (examples[1].quantization.norm > 0)
    squared_gap -= 2 * exact_score(index, examples + 1, row, COSINE)
    if squared_gap <= MIN_SQUARED_GAP:
        return 0
    cdef float cosine = exact_score(index, examples, row, COSINE)
    return (cosine - examples[1].cosine_with_first) / sqrtf(squared_gap)
