# Part of knn.pyx: the metrics, and queries in the form that a scan reads.

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t

from common.matrix cimport Matrix, load
from common.rows cimport vector_width
from common.simd cimport LANES, MAX_WEIGHT, v_fill, v_load, v_store
from search.byte_tile cimport zero_point_correction
from search.topk cimport TopK

# The last two are the analogy scores of Levy and Goldberg (2014). Their queries consist of several
# unit vectors, the examples.
cpdef enum Metric:
    COSINE
    DOT
    EUCLIDEAN  # minus the squared distance
    COSMUL  # 3CosMul; the negative examples come first, and are given negated
    PAIR_DIRECTION  # cos(first example, unit row - second example)

cdef float MAX_ROUNDING = 1e-5  # more than float32 loses in a bound or in an exact cosine
# A unit vector times this has a finite product with any finite row of up to 2 ** 16 values.
cdef float OVERFLOW_SAFE_LENGTH = 1.0 / 256

# A query, or one example of a query. The examples of a query lie side by side, and the first holds
# the results and the exclusions.
ctypedef struct Query:
    float* values  # padded; of length `gain`, but as given for EUCLIDEAN
    uint8_t* codes  # padded signed bytes
    Quantization quantization
    double norm  # `quantization.norm`, in a type in which it cannot overflow
    # score + shift = gain * (row . unit query), less the row's squared norm for EUCLIDEAN
    float gain
    float shift
    float cosine_with_first  # of PAIR_DIRECTION's second example
    int32_t zero_point_correction  # takes the rows' `ZERO_POINT` back out of a product of codes
    # A scan of compressed rows sets these products of the query's codes.
    float axis_product  # with their axis, times `quantization.scale`
    const float* products  # with the levels of a group
    TopK top
    const int64_t* excluded  # sorted rows
    Py_ssize_t n_excluded

# How the examples of a query combine into one score.
ctypedef struct Scoring:
    Metric metric
    Py_ssize_t n_examples
    Py_ssize_t n_negative


cdef inline Py_ssize_t bytes_per_query(Py_ssize_t dim) noexcept nogil:
    """Return the memory that a `Query` takes, with its float32 values and its codes."""
    return sizeof(Query) + (sizeof(float) + 1) * vector_width(dim)


cdef void prepare_queries(Query* queries, const Matrix* given, Metric metric) noexcept nogil:
    """Make a `Query` of each row of `given`, in memory that has `bytes_per_query` for each.

    The memory holds all the structs, then all the values, and then all the codes.
    """
    cdef Py_ssize_t i, n = given.n_rows, width = vector_width(given.dim)
    cdef float* values = <float*>(queries + n)
    for i in range(n):
        queries[i].values = values + i * width
        queries[i].codes = <uint8_t*>(values + n * width) + i * width
        prepare_query(&queries[i], given, i, metric)


cdef void prepare_query(
    Query* query, const Matrix* given, Py_ssize_t row, Metric metric
) noexcept nogil:
    """Quantise and scale one row of `given`. This leaves `top` and the exclusions unset."""
    cdef Py_ssize_t i, width = vector_width(given.dim)
    query.quantization = quantize(given, row, MAX_WEIGHT, query.codes)
    query.quantization.error += MAX_ROUNDING
    for i in range(width):
        query.codes[i] ^= ZERO_POINT  # The byte product wants one factor signed.
    query.zero_point_correction = zero_point_correction(query.codes, width)

    cdef float norm = query.quantization.norm  # what the values are divided by
    query.gain = 1
    query.shift = 0
    if metric == EUCLIDEAN:  # -|r - q|^2 = 2 |q| (r . q / |q|) - |r|^2 - |q|^2
        query.gain = 2 * norm
        query.shift = (1 - MAX_ROUNDING) * norm * norm
        norm = 1
    query.norm = sqrt(dot_float64(given, row, NULL)) if needs_float64(norm) else norm
    cdef float divisor = norm if norm and not needs_float64(norm) else 1
    for i in range(width // LANES):
        v_store(query.values + i * LANES, load(given, row, i * LANES))
    for i in range(width // LANES if divisor != 1 else 0):
        v_store(query.values + i * LANES, v_load(query.values + i * LANES) / v_fill(divisor))
    if needs_float64(norm):
        for i in range(width):
            query.values[i] = query.values[i] / query.norm
    if metric == DOT and norm < 1:
        # Scaled up to unit length, a short query could overflow a score that in truth is finite.
        query.gain = OVERFLOW_SAFE_LENGTH
        for i in range(width):
            query.values[i] *= OVERFLOW_SAFE_LENGTH

    query.cosine_with_first = 0
    if metric == PAIR_DIRECTION and row % 2:
        for i in range(given.dim):
            query.cosine_with_first += query.values[i] * (query - 1).values[i]
