"""The softmax loss and its gradient."""

from libc.math cimport INFINITY, log
from libc.stdint cimport int32_t

from common.rows cimport vector_width
from common.simd cimport (
    LANES, v_at_least, v_exp, v_fill, v_load, v_max, v_store, v_sum, v_zero, vfloat,
)

cdef enum:
    LOWEST_EXPONENT = -30  # Smaller terms change nothing, and would end as slow denormals.


cdef inline double softmax_gradient(
    float* scores, Py_ssize_t n_scores, const int32_t* targets, int n_targets, float learning_rate
) noexcept nogil:
    """Overwrite `scores` with `learning_rate` times the gradient of the targets' log-likelihood.

    Return the loss, which is minus that log-likelihood. `scores` has room for whole SIMD vectors.
    """
    cdef Py_ssize_t i, n_vectors = vector_width(n_scores) // LANES
    cdef vfloat term, total = v_zero(), highest = v_fill(-INFINITY)
    cdef double loss = 0
    for i in range(n_scores, n_vectors * LANES):
        scores[i] = -INFINITY
    for i in range(n_vectors):
        highest = v_at_least(highest, v_load(scores + i * LANES))
    cdef float max_score = v_max(highest)
    for i in range(n_targets):
        loss += max_score - scores[targets[i]]
    for i in range(n_vectors):
        term = v_load(scores + i * LANES) - v_fill(max_score)
        term = v_exp(v_at_least(term, v_fill(LOWEST_EXPONENT)))
        v_store(scores + i * LANES, term)
        total = total + term
    cdef vfloat scale = v_fill(-learning_rate * n_targets / v_sum(total))
    for i in range(n_vectors):
        v_store(scores + i * LANES, v_load(scores + i * LANES) * scale)
    for i in range(n_targets):
        scores[targets[i]] += learning_rate
    return loss + n_targets * log(v_sum(total))
