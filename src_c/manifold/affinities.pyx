"""Turns distances into Gaussian probabilities whose bandwidth is fitted to a perplexity."""

import numpy as np

from libc.math cimport INFINITY, expf, fabsf, logf

from common.simd cimport (
    LANES, v_at_most, v_exp, v_fill, v_load, v_mask_ge, v_select, v_store, v_sum, v_zero, vfloat,
)

cdef enum:
    MAX_STEPS = 60
    MAX_EXPONENT = 60  # Weights below exp(-60) are set to zero, since denormals are slow.

cdef float ENTROPY_TOLERANCE = 1e-5
# The search stops at this bound if more neighbours tie for nearest than the perplexity allows.
cdef float MAX_LOG_PRECISION = 80


def calibrate_perplexity(float[:, ::1] distances, float perplexity):
    """Replace each row of squared distances by probabilities that have the given perplexity.

    A row becomes `exp(-precision * distances)`, divided by its sum, with a precision of its own.
    An infinite distance marks a missing neighbour, which gets a probability of zero.
    """
    cdef Py_ssize_t row, i
    cdef Py_ssize_t k = distances.shape[1]
    cdef Py_ssize_t n_vectors = (k + LANES - 1) // LANES
    cdef float[:, ::1] scratch = np.full((2, n_vectors * LANES), np.inf, np.float32)
    cdef float* scaled = &scratch[0, 0]
    cdef float* weights = &scratch[1, 0]
    cdef float nearest, farthest, span, total
    with nogil:
        for row in range(distances.shape[0]):
            nearest = INFINITY
            farthest = 0
            for i in range(k):
                nearest = min(nearest, distances[row, i])
                farthest = max(farthest, distances[row, i] if distances[row, i] < INFINITY else 0)
            # Scale the distances to [0, 1], so that the search is the same for data of any size.
            span = farthest - nearest if farthest > nearest else 1
            for i in range(k):
                scaled[i] = (distances[row, i] - nearest) / span
            total = fit_gaussian_weights(scaled, weights, n_vectors, logf(perplexity))
            for i in range(k):
                distances[row, i] = weights[i] / total


cdef float fit_gaussian_weights(
    const float* distances, float* weights, Py_ssize_t n_vectors, float target_entropy
) noexcept nogil:
    """Set `weights` to `exp(-precision * distances)`, and return their sum.

    The precision is chosen so that the normalised weights have `target_entropy`, by Newton's method
    on its logarithm. A step that leaves the bracket `(low, high)` is replaced by bisection.
    """
    cdef float log_precision = 2
    cdef float low = -MAX_LOG_PRECISION
    cdef float high = MAX_LOG_PRECISION
    cdef float total = 1
    cdef float mean, variance, excess_entropy
    cdef vfloat exponent, weight, sums, first_moments, second_moments
    cdef vfloat limit = v_fill(MAX_EXPONENT)
    cdef Py_ssize_t i
    for _ in range(MAX_STEPS):
        sums = first_moments = second_moments = v_zero()
        for i in range(n_vectors):
            exponent = v_at_most(v_load(distances + i * LANES) * v_fill(expf(log_precision)), limit)
            weight = v_select(v_mask_ge(exponent, limit), v_zero(), v_exp(-exponent))
            v_store(weights + i * LANES, weight)
            sums = sums + weight
            first_moments = first_moments + weight * exponent
            second_moments = second_moments + weight * exponent * exponent
        total = v_sum(sums)
        mean = v_sum(first_moments) / total
        excess_entropy = logf(total) + mean - target_entropy
        # The entropy's derivative by the log precision is minus the variance of the exponents.
        variance = v_sum(second_moments) / total - mean * mean
        if fabsf(excess_entropy) < ENTROPY_TOLERANCE or high - low < ENTROPY_TOLERANCE:
            break
        if excess_entropy > 0:
            low = log_precision
        else:
            high = log_precision
        log_precision += excess_entropy / max(variance, <float>1e-10)
        if not low < log_precision < high:
            log_precision = (low + high) / 2
    return total
