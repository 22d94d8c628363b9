"""Exact top-k search that reads a quarter of the bytes.

Each row has a copy of its direction in bytes, and the length of that copy's error. A scan of the
copies bounds every score from above, and only rows that could enter the top k are scored exactly.
"""

import numpy as np

cimport cython
from libc.float cimport FLT_MAX, FLT_MIN
from libc.math cimport INFINITY, sqrt, sqrtf
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from common.matrix cimport Matrix, as_matrix, load
from search.topk cimport Result, insert, keep_best, result_of, row_in, score_in
from common.rows cimport vector_width
from common.simd cimport (
    LANES, MAX_WEIGHT, REGISTERS, lowest_bit, prefetch, v_abs, v_at_least, v_dot_bytes, v_fill,
    v_fill_ints, v_load, v_load_codes, v_max, v_mask_ge, v_round, v_select, v_sqrt,
    v_store, v_store_bytes, v_sum, v_to_floats, v_zero, vfloat, vint,
)

# Codes have the shape (groups, quads, GROUP, 4): four columns of one row lie together, and a
# vector holds those of several rows, so a product needs no horizontal sum.
cpdef enum:
    GROUP = 64

cpdef enum Metric:
    COSINE
    DOT
    EUCLIDEAN  # scores are minus the squared distance
    MULTIPLY  # 3CosMul of several examples; the negative ones come first, with their signs turned
    DIRECTION  # the cosine of a first example with the row's direction less a second

cdef enum:
    QUAD_BYTES = 4 * GROUP
    CODE_ZERO = 128
    MAX_STRIPS = 4  # vectors of rows in a block
    MAX_QUERIES = 6
    PREFETCH_BYTES = 4096
    MAX_SORTED = 32  # results that are kept in order; more are gathered, and thinned out in rounds

cdef float ROUNDING = 1e-5  # more than float32 loses in a bound or an exact cosine
cdef float EPSILON = 1e-6  # keeps 3CosMul's quotient finite; gensim's value
cdef float SAME = 1e-5  # directions with a smaller squared distance are one
# Outside these norms, float32 products overflow or lose digits, so sums are taken in float64.
cdef float MIN_NORM = 1e-30
cdef float MAX_NORM = 1e37
# A unit vector times this has a finite product with any finite row of up to 2 ** 16 values.
cdef float SAFE_LENGTH = 1.0 / 256

ctypedef vfloat[MAX_STRIPS] Strips  # a number for each row of a block

ctypedef struct Direction:  # of a row: about `scale` times its bytes, and within `error` of that
    float norm
    float scale
    float error

ctypedef struct Query:  # or one example of it, of which the first holds the results
    float* values  # at length `gain`, but as given for EUCLIDEAN
    uint8_t* weights
    Direction direction
    double norm  # that of `direction`, in a type that always holds it
    float gain  # with `shift`, turns a product with the unit query into a score
    float shift
    float along  # of DIRECTION's second example: its cosine with the first
    int32_t offset  # takes `CODE_ZERO` back out of a product
    float worst  # the score to beat
    Result* best
    Py_ssize_t n_best
    Py_ssize_t room
    Py_ssize_t k
    const int64_t* excluded  # moves on as the scan does
    const int64_t* excluded_end

ctypedef struct Blend:  # how the examples of a query make a score
    Metric metric
    Py_ssize_t size
    Py_ssize_t n_negative


cdef inline Direction quantize(
    const Matrix* matrix, Py_ssize_t row, float levels, uint8_t* codes
) noexcept nogil:
    """Write the row as whole numbers up to `levels`, plus `CODE_ZERO`, padded to whole vectors."""
    cdef Py_ssize_t i, n_vectors = vector_width(matrix.dim) // LANES
    cdef vfloat x, rounded, highest = v_zero(), squares = v_zero(), errors = v_zero()
    for i in range(n_vectors):
        highest = v_at_least(highest, v_abs(load(matrix, row, i * LANES)))
    # Dividing by the largest value first keeps the squares of any finite row in range.
    cdef float peak = max(v_max(highest), FLT_MIN)
    for i in range(n_vectors):
        x = load(matrix, row, i * LANES) * v_fill(1 / peak) * v_fill(levels)
        rounded = v_round(x)
        squares = squares + x * x
        errors = errors + (x - rounded) * (x - rounded)
        v_store_bytes(codes + i * LANES, rounded + v_fill(CODE_ZERO))
    cdef float length = sqrtf(v_sum(squares))
    if length == 0:
        return Direction(0, 0, 0)
    return Direction(length / levels * peak, 1 / length, sqrtf(v_sum(errors)) / length)


cdef inline bint is_extreme(float norm) noexcept nogil:
    return norm != 0 and not MIN_NORM <= norm <= MAX_NORM


cdef double wide_product(const Matrix* matrix, Py_ssize_t row, const float* other) noexcept nogil:
    """Return a row's product with a padded vector, or with itself if that is NULL, in float64."""
    cdef float[LANES] values
    cdef double total = 0
    cdef Py_ssize_t i, lane
    for i in range(vector_width(matrix.dim) // LANES):
        v_store(values, load(matrix, row, i * LANES))
        for lane in range(LANES):
            total += <double>values[lane] * (other[i * LANES + lane] if other else values[lane])
    return total


@cython.final
cdef class Terms:
    """Query `i` as the sum of the three `vectors[places[i]]`. It serves one search at a time."""

    cdef uint8_t[::1] memory
    cdef const int64_t[:, ::1] places
    cdef Strips* bounds
    cdef Query* batch
    cdef Py_ssize_t n_terms, n_sums, dim

    def __init__(self, const float[:, ::1] vectors, const int64_t[:, ::1] places):
        cdef Py_ssize_t i, n = vectors.shape[0], dim = vectors.shape[1]
        if places.shape[1] != 3 or not 0 <= np.min(places) <= np.max(places) < n:
            raise ValueError(f"each query needs three of the {n} terms")
        self.places, self.n_terms, self.n_sums, self.dim = places, n, places.shape[0], dim
        self.memory = np.empty((n + 1) * sizeof(Strips) + n * query_bytes(dim), np.uint8)
        i = -<size_t>&self.memory[0] % sizeof(vfloat)
        self.bounds = <Strips*>&self.memory[i]
        self.batch = <Query*>(self.bounds + n)
        cdef Matrix given = Matrix(<const char*>&vectors[0, 0], n, dim, False)
        prepare_all(self.batch, &given, COSINE)
        for i in range(n):
            self.batch[i].gain = self.batch[i].direction.norm


@cython.final
cdef class Index:
    """A float32 or float16 matrix with its codes, and `(norms, scales, errors)` for each row."""

    cdef Matrix matrix
    cdef object owner
    cdef const uint8_t[:, :, :, ::1] codes
    cdef const float[:, ::1] directions
    cdef Py_ssize_t n_quads

    def __init__(self, matrix, const uint8_t[:, :, :, ::1] codes, const float[:, ::1] directions):
        self.matrix, self.owner = as_matrix(matrix), matrix
        self.codes, self.directions, self.n_quads = codes, directions, (self.matrix.dim + 3) // 4
        n_groups = (self.matrix.n_rows + GROUP - 1) // GROUP
        shapes = np.shape(codes), np.shape(directions)
        if shapes != ((n_groups, self.n_quads, GROUP, 4), (3, n_groups * GROUP)):
            raise ValueError(f"a search index of shapes {shapes} does not fit {matrix.shape}")
        if self.matrix.n_rows > INT32_MAX:
            raise ValueError(f"at most {INT32_MAX:,} rows can be searched")

    def build(self, Py_ssize_t start, Py_ssize_t stop):
        """Fill in the codes and directions of some rows. Their arrays must be writable."""
        cdef uint8_t[:, :, :, ::1] codes = self.codes.base
        cdef float[:, ::1] directions = self.directions.base
        cdef uint8_t[::1] row_codes = np.empty(vector_width(self.matrix.dim), np.uint8)
        cdef Py_ssize_t row, quad
        cdef Direction found
        with nogil:
            for row in range(max(start, 0), min(stop, self.matrix.n_rows)):
                found = quantize(&self.matrix, row, 127, &row_codes[0])
                directions[0, row], directions[1, row] = found.norm, found.scale
                directions[2, row] = found.error
                for quad in range(self.n_quads):
                    memcpy(&codes[row // GROUP, quad, row % GROUP, 0], &row_codes[4 * quad], 4)

    def search(
        self, const float[:, :, ::1] queries, Py_ssize_t k, Metric metric, Py_ssize_t n_negative,
        const int64_t[::1] excluded, const int64_t[::1] excluded_offsets,
        const int64_t[:, ::1] ranges, Terms terms=None,
    ):
        """Return the `(rows, scores)` of each query's best `k` in the `(start, stop)` ranges.

        Queries have the shape (queries, examples, dim).
        Query `i` passes over the sorted `excluded[excluded_offsets[i]:excluded_offsets[i + 1]]`.
        Places left empty hold -1 and minus infinity. Ranges start at multiples of `GROUP`;
        exclusions, and the order of ties, need them to rise. `terms` only makes it faster.
        """
        cdef Py_ssize_t i, j, n = queries.shape[0], size = queries.shape[1]
        if queries.shape[2] != self.matrix.dim or k < 1:
            raise ValueError(f"expected k >= 1 and queries of {self.matrix.dim} values")
        if size != (max(size, 1) if metric == MULTIPLY else 2 if metric == DIRECTION else 1):
            raise ValueError(f"this metric does not take {size} examples")
        for i in range(ranges.shape[0]):
            if ranges[i, 0] % GROUP or not 0 <= ranges[i, 0] <= ranges[i, 1] <= self.matrix.n_rows:
                raise ValueError(f"rows {ranges[i, 0]} to {ranges[i, 1]} are no range of groups")
        if excluded_offsets.shape[0] != n + 1 or excluded_offsets[n] > excluded.shape[0]:
            raise ValueError("there must be one list of exclusions for each query")
        if terms is not None and (metric, n, self.matrix.dim) != (COSINE, terms.n_sums, terms.dim):
            raise ValueError("terms need the cosine, and must add up to the queries")
        cdef Py_ssize_t room = k + k // 2
        rows, scores = np.empty((n, k), np.int64), np.empty((n, k), np.float32)
        cdef int64_t[:, ::1] best_rows = rows
        cdef float[:, ::1] best_scores = scores
        cdef uint8_t[::1] memory = np.empty(
            n * (room * sizeof(Result) + size * query_bytes(self.matrix.dim)), np.uint8
        )
        cdef Result* results = <Result*>&memory[0]
        cdef Query* batch = <Query*>(results + n * room)
        cdef Query* query
        cdef Matrix given = Matrix(<const char*>&queries[0, 0, 0], n * size, self.matrix.dim, False)
        with nogil:
            prepare_all(batch, &given, metric)
            for i in range(n):
                query = batch + i * size
                query.best, query.room = results + i * room, room
                query.n_best = k if k <= MAX_SORTED else 0
                for j in range(k):
                    query.best[j] = result_of(-INFINITY, -1)
                query.k, query.worst = k, -INFINITY
                query.excluded = &excluded[excluded_offsets[i]]
                query.excluded_end = &excluded[excluded_offsets[i + 1]]
            for i in range(ranges.shape[0]):
                if metric == MULTIPLY or metric == DIRECTION:
                    self.scan_blends(
                        batch, n, Blend(metric, size, n_negative), ranges[i, 0], ranges[i, 1]
                    )
                elif terms is not None:
                    self.scan_sums(batch, terms, ranges[i, 0], ranges[i, 1])
                else:
                    self.scan(batch, n, metric, ranges[i, 0], ranges[i, 1])
            for i in range(n):
                query = batch + i * size
                if query.n_best > k:
                    keep_best(query.best, query.n_best, k)
                for j in range(k):  # complements, so that the best sort first
                    best_rows[i, j] = ~query.best[j]
        rows.sort()
        for i in range(n):
            unpack(batch + i * size, metric, &best_rows[i, 0], &best_scores[i, 0])
        return rows, scores

    cdef void scan(
        self, Query* batch, Py_ssize_t n, Metric metric, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil:
        cdef int n_strips = REGISTERS // 8, n_queries = 6 if REGISTERS == 32 else 4
        cdef Py_ssize_t i, block, first
        while start < stop:
            i = 0
            while i + n_queries <= n:
                for block in range(MAX_STRIPS // n_strips):
                    first = start + block * n_strips * LANES
                    self.scan_block(batch + i, n_queries, first, n_strips, stop, metric)
                i += n_queries
            while i < n:
                self.scan_block(batch + i, 1, start, MAX_STRIPS, stop, metric)
                i += 1
            start += MAX_STRIPS * LANES

    cdef inline void bound_block(
        self, const Query* batch, int n_queries, Py_ssize_t first, int n_strips, Metric metric,
        Strips* bounds,
    ) noexcept nogil:
        """Set `bounds` to at least each query's score, plus its `shift`, for each row."""
        cdef const uint8_t* codes = &self.codes[first // GROUP, 0, first % GROUP, 0]
        cdef vint[MAX_QUERIES][MAX_STRIPS] sums
        cdef vint[MAX_STRIPS] strips
        cdef int32_t weights
        cdef uint32_t huge
        cdef vfloat bound, scales, errors, norms, penalties
        cdef Py_ssize_t quad
        cdef int q, s
        for q in range(n_queries):
            for s in range(n_strips):
                sums[q][s] = v_fill_ints(batch[q].offset)
        for quad in range(self.n_quads):
            for s in range(n_strips):
                strips[s] = v_load_codes(codes + quad * QUAD_BYTES + s * 4 * LANES)
                if n_queries == 1 and s * LANES % 16 == 0:
                    prefetch(codes + quad * QUAD_BYTES + s * 4 * LANES + PREFETCH_BYTES)
            for q in range(n_queries):
                memcpy(&weights, batch[q].weights + 4 * quad, 4)
                for s in range(n_strips):
                    sums[q][s] = v_dot_bytes(sums[q][s], strips[s], v_fill_ints(weights))
        for s in range(n_strips):
            norms = v_fill(1)
            if metric != COSINE:
                norms = v_load(&self.directions[0, first + s * LANES])
            scales = v_load(&self.directions[1, first + s * LANES]) * norms
            errors = v_load(&self.directions[2, first + s * LANES]) * norms
            penalties = v_fill(1 - ROUNDING if metric == EUCLIDEAN else 0) * norms * norms
            norms = norms + errors
            for q in range(n_queries):
                # With row = r + e and query = q + f: row . query <= r . q + |e| + |r| |f|.
                bound = errors + norms * v_fill(batch[q].direction.error)
                bound += v_to_floats(sums[q][s]) * scales * v_fill(batch[q].direction.scale)
                bounds[q][s] = bound * v_fill(batch[q].gain) - penalties
            if metric == DOT:  # the bound of a huge row may be NaN, so it is always scored
                huge = v_mask_ge(v_load(&self.directions[0, first + s * LANES]), v_fill(MAX_NORM))
                for q in range(n_queries if huge else 0):
                    bounds[q][s] = v_select(huge, v_fill(INFINITY), bounds[q][s])

    cdef inline void scan_block(
        self, Query* batch, int n_queries, Py_ssize_t first, int n_strips, Py_ssize_t stop,
        Metric metric,
    ) noexcept nogil:
        cdef vfloat[MAX_QUERIES][MAX_STRIPS] bounds
        cdef uint32_t[MAX_QUERIES][MAX_STRIPS] passed
        cdef uint32_t any_passed = 0
        cdef int q, s
        self.bound_block(batch, n_queries, first, n_strips, metric, bounds)
        for s in range(n_strips):
            for q in range(n_queries):
                passed[q][s] = v_mask_ge(bounds[q][s], v_fill(batch[q].worst + batch[q].shift))
                any_passed |= passed[q][s]
        if any_passed:
            for q in range(n_queries):
                for s in range(n_strips):
                    if passed[q][s]:
                        self.rescore(
                            batch + q, first + s * LANES, passed[q][s], stop, Blend(metric, 1, 0)
                        )

    cdef void scan_sums(
        self, Query* batch, Terms terms, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil:
        """Bound each term once, and each query by the sum of its terms' bounds."""
        cdef Strips* bounds = terms.bounds
        cdef const int64_t* own
        cdef vfloat total, share
        cdef uint32_t[MAX_STRIPS] passed
        cdef uint32_t any_passed
        cdef int together = REGISTERS // 8
        cdef Py_ssize_t i, s, n_together = terms.n_terms // together * together
        while start < stop:
            for i in range(n_together // together):
                s = i * together
                self.bound_block(terms.batch + s, together, start, MAX_STRIPS, COSINE, bounds + s)
            for i in range(n_together, terms.n_terms):
                self.bound_block(terms.batch + i, 1, start, MAX_STRIPS, COSINE, bounds + i)
            for i in range(terms.n_sums):
                own, any_passed = &terms.places[i, 0], 0
                share = v_fill(1 / batch[i].direction.norm if batch[i].direction.norm else 0)
                for s in range(MAX_STRIPS):
                    total = bounds[own[0]][s] + bounds[own[1]][s] + bounds[own[2]][s]
                    passed[s] = v_mask_ge(total * share, v_fill(batch[i].worst))
                    any_passed |= passed[s]
                for s in range(MAX_STRIPS if any_passed else 0):
                    self.rescore(batch + i, start + s * LANES, passed[s], stop, Blend(COSINE, 1, 0))
            start += MAX_STRIPS * LANES

    cdef void scan_blends(
        self, Query* batch, Py_ssize_t n, Blend blend, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil:
        cdef vfloat[MAX_STRIPS] bounds
        cdef Query* query
        cdef Py_ssize_t i, s
        cdef uint32_t passed
        while start < stop:
            for i in range(n):
                query = batch + i * blend.size
                if blend.metric == MULTIPLY:
                    self.bound_products(query, blend, start, bounds)
                else:
                    self.bound_directions(query, start, bounds)
                for s in range(MAX_STRIPS):
                    if (passed := v_mask_ge(bounds[s], v_fill(query.worst))):
                        self.rescore(query, start + s * LANES, passed, stop, blend)
            start += MAX_STRIPS * LANES

    cdef inline void bound_products(
        self, const Query* examples, Blend blend, Py_ssize_t first, vfloat* bounds
    ) noexcept nogil:
        cdef vfloat[MAX_STRIPS] cosines, divisors
        cdef vfloat half = v_fill(0.5)
        cdef Py_ssize_t i, s
        for s in range(MAX_STRIPS):
            bounds[s] = divisors[s] = v_fill(1)
        for i in range(blend.size):
            self.bound_block(examples + i, 1, first, MAX_STRIPS, COSINE, &cosines)
            for s in range(MAX_STRIPS):
                if i < blend.n_negative:
                    divisors[s] = divisors[s] * v_at_least(half - half * cosines[s], v_zero())
                else:
                    bounds[s] = bounds[s] * (half + half * cosines[s])
        for s in range(MAX_STRIPS):
            bounds[s] = bounds[s] / (divisors[s] + v_fill(EPSILON))

    cdef inline void bound_directions(
        self, const Query* examples, Py_ssize_t first, vfloat* bounds
    ) noexcept nogil:
        cdef vfloat[2][MAX_STRIPS] cosines
        cdef vfloat squares
        cdef uint32_t is_zero
        cdef int s
        for s in range(2):
            self.bound_block(examples + s, 1, first, MAX_STRIPS, COSINE, cosines + s)
        for s in range(MAX_STRIPS):
            is_zero = v_mask_ge(v_zero(), v_load(&self.directions[0, first + s * LANES]))
            squares = v_select(is_zero, v_zero(), v_fill(1)) - cosines[1][s] - cosines[1][s]
            squares = v_at_least(squares + v_fill(examples[1].direction.norm > 0), v_fill(SAME))
            bounds[s] = v_at_least(cosines[0][s] - v_fill(examples[1].along), v_zero())
            bounds[s] = bounds[s] / v_sqrt(squares)

    cdef void rescore(
        self, Query* query, Py_ssize_t first, uint32_t lanes, Py_ssize_t stop, Blend blend
    ) noexcept nogil:
        cdef Py_ssize_t row
        cdef float score
        while lanes:
            row = first + lowest_bit(lanes)
            lanes &= lanes - 1
            while query.excluded < query.excluded_end and query.excluded[0] < row:
                query.excluded += 1
            if row >= stop or (query.excluded < query.excluded_end and query.excluded[0] == row):
                continue
            if blend.metric == MULTIPLY:
                score = self.score_product(query, blend, row)
            elif blend.metric == DIRECTION:
                score = self.score_direction(query, row)
            else:
                score = self.score(query, row, blend.metric)
            if score > query.worst and query.k <= MAX_SORTED:
                query.worst = score_in(insert(query.best, query.k, result_of(score, row)))
            elif score > query.worst:
                query.best[query.n_best] = result_of(score, row)
                query.n_best += 1
                if query.n_best == query.room:
                    query.worst = score_in(keep_best(query.best, query.room, query.k))
                    query.n_best = query.k

    cdef inline float score(self, const Query* query, Py_ssize_t row, Metric metric) noexcept nogil:
        cdef vfloat x, y, total = v_zero()
        cdef Py_ssize_t i
        if metric != EUCLIDEAN and is_extreme(self.directions[0, row]):
            return self.score_extreme(query, row, metric)
        for i in range(vector_width(self.matrix.dim) // LANES):
            x, y = load(&self.matrix, row, i * LANES), v_load(query.values + i * LANES)
            total = total - (x - y) * (x - y) if metric == EUCLIDEAN else total + x * y
        cdef float score = v_sum(total)
        if metric == COSINE and score != 0:
            return max(-1, min(1, score / self.directions[0, row]))
        return score

    cdef float score_extreme(
        self, const Query* query, Py_ssize_t row, Metric metric
    ) noexcept nogil:
        cdef double product = wide_product(&self.matrix, row, query.values)
        if metric == DOT:  # minus infinity would mark an empty place
            return max(product, -FLT_MAX)
        return max(-1, min(1, product / sqrt(wide_product(&self.matrix, row, NULL))))

    cdef float score_product(
        self, const Query* examples, Blend blend, Py_ssize_t row
    ) noexcept nogil:
        cdef float product = 1, divisor = 1
        cdef Py_ssize_t i
        for i in range(blend.size):
            if i < blend.n_negative:
                divisor *= (1 - self.score(examples + i, row, COSINE)) / 2
            else:
                product *= (1 + self.score(examples + i, row, COSINE)) / 2
        return product / (divisor + EPSILON)

    cdef float score_direction(self, const Query* examples, Py_ssize_t row) noexcept nogil:
        cdef float square = (self.directions[0, row] > 0) + (examples[1].direction.norm > 0)
        square -= 2 * self.score(examples + 1, row, COSINE)
        if square <= SAME:
            return 0
        return (self.score(examples, row, COSINE) - examples[1].along) / sqrtf(square)


cdef inline Py_ssize_t query_bytes(Py_ssize_t dim) noexcept nogil:
    return sizeof(Query) + 5 * vector_width(dim)


cdef void prepare_all(Query* batch, const Matrix* given, Metric metric) noexcept nogil:
    """Make a query of each row, in memory that has `query_bytes` for each."""
    cdef Py_ssize_t i, n = given.n_rows, width = vector_width(given.dim)
    cdef float* units = <float*>(batch + n)
    for i in range(n):
        batch[i].values = units + i * width
        batch[i].weights = <uint8_t*>(units + n * width) + i * width
        prepare(&batch[i], given, i, metric)


cdef void prepare(Query* query, const Matrix* given, Py_ssize_t row, Metric metric) noexcept nogil:
    cdef Py_ssize_t i, width = vector_width(given.dim)
    query.direction = quantize(given, row, MAX_WEIGHT, query.weights)
    query.direction.error += ROUNDING
    query.offset = 0
    for i in range(width):
        query.offset -= CODE_ZERO * (query.weights[i] - CODE_ZERO)
        query.weights[i] ^= CODE_ZERO  # now a signed byte
    cdef float norm = query.direction.norm
    query.gain, query.shift = 1, 0
    if metric == EUCLIDEAN:  # -|r - q|^2 = 2 |q| (r . q / |q|) - |r|^2 - |q|^2
        query.gain, query.shift, norm = 2 * norm, (1 - ROUNDING) * norm * norm, 1
    query.norm = sqrt(wide_product(given, row, NULL)) if is_extreme(norm) else norm
    cdef float divisor = norm if norm and not is_extreme(norm) else 1
    for i in range(width // LANES):
        v_store(query.values + i * LANES, load(given, row, i * LANES) / v_fill(divisor))
    for i in range(width if is_extreme(norm) else 0):
        query.values[i] = query.values[i] / query.norm
    if metric == DOT and norm < 1:  # at unit length, a score could overflow where its own does not
        query.gain = SAFE_LENGTH
        for i in range(width):
            query.values[i] *= SAFE_LENGTH
    query.along = 0
    for i in range(given.dim if metric == DIRECTION and row % 2 else 0):
        query.along += query.values[i] * (query - 1).values[i]


cdef void unpack(const Query* query, Metric metric, int64_t* rows, float* scores) noexcept nogil:
    """Turn the complements of results into their rows and scores."""
    cdef Py_ssize_t i
    for i in range(query.k):
        scores[i], rows[i] = score_in(~rows[i]), row_in(~rows[i])
        if metric == DOT and rows[i] >= 0:
            scores[i] = scores[i] * (query.norm / query.gain)
