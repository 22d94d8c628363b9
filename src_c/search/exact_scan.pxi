# Part of knn.pyx: the scans, which bound scores from the codes and rescore what passes.
#
# A strip is LANES consecutive rows, one in each lane of a vector. A tile is a few queries by a few
# strips, whose sums fit the registers. The sizes of a tile are constants at each call, so the
# compiler unrolls the loops over them.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t, uint32_t

from common.simd cimport (
    LANES, REGISTERS, v_at_least, v_fill, v_fill_ints, v_load, v_mask_ge, v_select, v_sqrt,
    v_to_floats, v_zero, vfloat, vint,
)
from search.byte_tile cimport (
    MAX_STRIPS, MAX_TILE_QUERIES, dot_tile, strip_codes, tile_queries, tile_strips,
)

ctypedef vfloat[MAX_STRIPS] StripBounds  # a bound for each row of one step of a scan

# Queries that are each the sum of three terms, out of a set that is much smaller than the queries.
ctypedef struct TermSums:
    Query* terms
    Py_ssize_t n_terms
    const int64_t* term_indices  # (n_queries, 3)
    Py_ssize_t n_queries
    StripBounds* bounds  # scratch space, for each term

# The queries that go through the rows together.
ctypedef struct Batch:
    Query* queries  # `scoring.n_examples` for each
    Py_ssize_t size
    Scoring scoring
    TermSums* sums  # or NULL


cdef inline void scan_codes(
    const CodedMatrix* index, const Batch* batch, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Search slots `start`, which is a multiple of `GROUP_ROWS`, to `stop`."""
    if batch.scoring.metric == COSMUL or batch.scoring.metric == PAIR_DIRECTION:
        scan_examples(index, batch.queries, batch.size, batch.scoring, start, stop)
    elif batch.sums:
        scan_term_sums(index, batch.queries, batch.sums, start, stop)
    else:
        scan_vectors(index, batch.queries, batch.size, batch.scoring.metric, start, stop)


cdef inline void bound_tile(
    const CodedMatrix* index, const Query* queries, int n_queries, Py_ssize_t first, int n_strips,
    Metric metric, StripBounds* bounds,
) noexcept nogil:
    """Set `bounds[q][s]` to upper bounds of `score + shift`, for query `q` and strip `s`.

    The strips start at row `first`, and lie within one group.
    """
    cdef vint[MAX_TILE_QUERIES][MAX_STRIPS] sums
    cdef const uint8_t* weights[MAX_TILE_QUERIES]
    cdef const uint8_t* codes
    cdef uint32_t is_huge
    cdef vfloat bound, products, scales, errors, norms, squared_norms, axis_weights = v_zero()
    cdef int q, s
    for q in range(n_queries):
        weights[q] = queries[q].codes
        for s in range(n_strips):
            sums[q][s] = v_fill_ints(queries[q].zero_point_correction)
    cdef bint is_multiplied = n_queries == 1 and index.codes == NULL
    if not is_multiplied:
        codes = strip_codes(index.codes, index.n_quads, first)
        dot_tile(codes, index.n_quads, n_strips, weights, n_queries, sums)
    for s in range(n_strips):
        norms = v_fill(1)
        if metric != COSINE:
            norms = v_load(index.norms + first + s * LANES)
        scales = v_load(index.scales + first + s * LANES) * norms
        errors = v_load(index.errors + first + s * LANES) * norms
        if index.axis_weights:
            axis_weights = v_load(index.axis_weights + first + s * LANES) * norms
        squared_norms = v_fill(1 - MAX_ROUNDING if metric == EUCLIDEAN else 0) * norms * norms
        norms = norms + errors  # at least the norm of the decoded row
        for q in range(n_queries):
            # With row = r + e and unit query = q + f, where r and q are what the codes hold,
            # Cauchy-Schwarz gives: row . query <= r . q + |e| + |r| |f|.
            bound = errors + norms * v_fill(queries[q].quantization.error)
            if is_multiplied:
                products = v_load(queries[q].products + first + s * LANES)
            else:
                products = v_to_floats(sums[q][s])
            bound += products * scales * v_fill(queries[q].quantization.scale)
            if index.axis_weights:
                bound += axis_weights * v_fill(queries[q].axis_product)
            bounds[q][s] = bound * v_fill(queries[q].gain) - squared_norms
        if metric == DOT:  # The bound of a huge row may be NaN, so such a row is always rescored.
            is_huge = v_mask_ge(v_load(index.norms + first + s * LANES), v_fill(MAX_NORM))
            for q in range(n_queries if is_huge else 0):
                bounds[q][s] = v_select(is_huge, v_fill(INFINITY), bounds[q][s])


cdef inline void scan_tile(
    const CodedMatrix* index, Query* queries, int n_queries, Py_ssize_t first, int n_strips,
    Py_ssize_t stop, Metric metric,
) noexcept nogil:
    """Bound the scores of one tile, and rescore each row that could enter a query's top k."""
    cdef vfloat[MAX_TILE_QUERIES][MAX_STRIPS] bounds
    cdef uint32_t[MAX_TILE_QUERIES][MAX_STRIPS] passed
    cdef uint32_t any_passed = 0
    cdef int q, s
    bound_tile(index, queries, n_queries, first, n_strips, metric, bounds)
    for s in range(n_strips):
        for q in range(n_queries):
            passed[q][s] = v_mask_ge(
                bounds[q][s], v_fill(queries[q].top.threshold + queries[q].shift)
            )
            any_passed |= passed[q][s]
    if not any_passed:
        return
    cdef uint32_t allowed
    for s in range(n_strips):
        allowed = allowed_bits(index, first + s * LANES)
        for q in range(n_queries):
            if passed[q][s] & allowed:
                rescore(
                    index, queries + q, first + s * LANES, passed[q][s] & allowed, stop,
                    Scoring(metric, n_examples=1, n_negative=0),
                )


cdef void scan_vectors(
    const CodedMatrix* index, Query* queries, Py_ssize_t n, Metric metric, Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    """Search rows `start` to `stop` for `n` queries that are each a single vector."""
    cdef Py_ssize_t i, tile, first
    while start < stop:
        i = 0 if allowed_bits(index, start) else n
        while i + tile_queries() <= n:
            for tile in range(MAX_STRIPS // tile_strips()):
                first = start + tile * tile_strips() * LANES
                scan_tile(index, queries + i, tile_queries(), first, tile_strips(), stop, metric)
            i += tile_queries()
        while i < n:
            scan_tile(index, queries + i, 1, start, MAX_STRIPS, stop, metric)
            i += 1
        start += MAX_STRIPS * LANES


cdef void scan_term_sums(
    const CodedMatrix* index, Query* queries, const TermSums* sums, Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    """Search rows `start` to `stop` by cosine, for queries that are sums of shared terms.

    Each term's product with a row is bounded once. A query's bound is the sum of its terms' bounds,
    divided by its norm.
    """
    cdef StripBounds* bounds = sums.bounds
    cdef const int64_t* terms
    cdef vfloat total, inverse_norm
    cdef float norm
    cdef uint32_t[MAX_STRIPS] passed
    cdef uint32_t any_passed
    cdef int tile_terms = REGISTERS // 8
    cdef Py_ssize_t i, s, first, n_tiles = sums.n_terms // tile_terms
    while start < stop:
        for i in range(n_tiles):
            first = i * tile_terms
            bound_tile(
                index, sums.terms + first, tile_terms, start, MAX_STRIPS, COSINE, bounds + first
            )
        for i in range(n_tiles * tile_terms, sums.n_terms):
            bound_tile(index, sums.terms + i, 1, start, MAX_STRIPS, COSINE, bounds + i)
        for i in range(sums.n_queries):
            terms = sums.term_indices + 3 * i
            norm = queries[i].quantization.norm
            inverse_norm = v_fill(1 / norm if norm else 0)
            any_passed = 0
            for s in range(MAX_STRIPS):
                total = bounds[terms[0]][s] + bounds[terms[1]][s] + bounds[terms[2]][s]
                passed[s] = v_mask_ge(total * inverse_norm, v_fill(queries[i].top.threshold))
                any_passed |= passed[s]
            for s in range(MAX_STRIPS if any_passed else 0):
                passed[s] &= allowed_bits(index, start + s * LANES)
                rescore(
                    index, queries + i, start + s * LANES, passed[s], stop,
                    Scoring(COSINE, n_examples=1, n_negative=0),
                )
        start += MAX_STRIPS * LANES


cdef void scan_examples(
    const CodedMatrix* index, Query* queries, Py_ssize_t n, Scoring scoring, Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    """Search rows `start` to `stop` for `n` queries of several examples each."""
    cdef vfloat[MAX_STRIPS] bounds
    cdef Query* query
    cdef Py_ssize_t i, s
    cdef uint32_t passed
    while start < stop:
        for i in range(n):
            query = queries + i * scoring.n_examples
            if scoring.metric == COSMUL:
                bound_cosmul(index, query, scoring, start, bounds)
            else:
                bound_pair_direction(index, query, start, bounds)
            for s in range(MAX_STRIPS):
                if (passed := v_mask_ge(bounds[s], v_fill(query.top.threshold))):
                    passed &= allowed_bits(index, start + s * LANES)
                    rescore(index, query, start + s * LANES, passed, stop, scoring)
        start += MAX_STRIPS * LANES


cdef inline void bound_cosmul(
    const CodedMatrix* index, const Query* examples, Scoring scoring, Py_ssize_t first,
    vfloat* bounds,
) noexcept nogil:
    """Set `bounds` to upper bounds of `cosmul_score`, for `MAX_STRIPS` strips from row `first`.

    The score rises with each example's cosine, so the bounds of the cosines give its bound.
    """
    cdef vfloat[MAX_STRIPS] cosines, divisors
    cdef vfloat half = v_fill(0.5)
    cdef Py_ssize_t i, s
    for s in range(MAX_STRIPS):
        bounds[s] = divisors[s] = v_fill(1)
    for i in range(scoring.n_examples):
        bound_tile(index, examples + i, 1, first, MAX_STRIPS, COSINE, &cosines)
        for s in range(MAX_STRIPS):
            if i < scoring.n_negative:
                divisors[s] = divisors[s] * v_at_least(half - half * cosines[s], v_zero())
            else:
                bounds[s] = bounds[s] * (half + half * cosines[s])
    for s in range(MAX_STRIPS):
        bounds[s] = bounds[s] / (divisors[s] + v_fill(COSMUL_EPSILON))


cdef inline void bound_pair_direction(
    const CodedMatrix* index, const Query* examples, Py_ssize_t first, vfloat* bounds
) noexcept nogil:
    """Set `bounds` to upper bounds of `pair_direction_score`, for `MAX_STRIPS` strips from `first`.

    Upper bounds of the two cosines give the largest numerator and the smallest denominator.
    """
    cdef vfloat[2][MAX_STRIPS] cosines
    cdef vfloat squared_gaps
    cdef uint32_t is_zero
    cdef int example, s
    for example in range(2):
        bound_tile(index, examples + example, 1, first, MAX_STRIPS, COSINE, cosines + example)
    for s in range(MAX_STRIPS):
        is_zero = v_mask_ge(v_zero(), v_load(index.norms + first + s * LANES))
        squared_gaps = v_select(is_zero, v_zero(), v_fill(1)) - cosines[1][s] - cosines[1][s]
        squared_gaps = squared_gaps + v_fill(examples[1].quantization.norm > 0)
        squared_gaps = v_at_least(squared_gaps, v_fill(MIN_SQUARED_GAP))
        bounds[s] = v_at_least(cosines[0][s] - v_fill(examples[1].cosine_with_first), v_zero())
        bounds[s] = bounds[s] / v_sqrt(squared_gaps)
