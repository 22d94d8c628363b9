"""Gaussian similarities whose spread is fitted to a perplexity."""

import numpy as np

from libc.math cimport INFINITY, expf, fabsf, logf

from common.simd cimport (
    LANES, v_at_most, v_exp, v_fill, v_load, v_mask_ge, v_select, v_store, v_sum, v_zero, vfloat,
)

cdef enum:
    MAX_STEPS = 60
    MAX_EXPONENT = 60  # a smaller weight would only become a slow denormal

cdef float TOLERANCE = 1e-5  # of the entropy
cdef float MAX_LOG_PRECISION = 80  # reached where ties alone exceed the perplexity


def calibrate(float[:, ::1] squares, float perplexity):
    """Replace each row of squared distances by probabilities. Infinity marks an empty place."""
    cdef Py_ssize_t row, i, k = squares.shape[1], n_vectors = (k + LANES - 1) // LANES
    cdef float[:, ::1] scratch = np.full((2, n_vectors * LANES), np.inf, np.float32)
    cdef float* gaps = &scratch[0, 0]
    cdef float* weights = &scratch[1, 0]
    cdef float nearest, farthest, span, total
    with nogil:
        for row in range(squares.shape[0]):
            nearest, farthest = INFINITY, 0
            for i in range(k):
                nearest = min(nearest, squares[row, i])
                farthest = max(farthest, squares[row, i] if squares[row, i] < INFINITY else 0)
            span = farthest - nearest if farthest > nearest else 1
            for i in range(k):  # from 0 to 1, so that no scale of the data is special
                gaps[i] = (squares[row, i] - nearest) / span
            total = fit_weights(gaps, weights, n_vectors, logf(perplexity))
            for i in range(k):
                squares[row, i] = weights[i] / total


cdef float fit_weights(
    const float* gaps, float* weights, Py_ssize_t n_vectors, float entropy
) noexcept nogil:
    """Newton's method on the log of the precision, kept inside a bracket; return the sum."""
    cdef float guess = 2, low = -MAX_LOG_PRECISION, high = MAX_LOG_PRECISION
    cdef float total = 1, mean, excess, variance
    cdef vfloat x, weight, sums, firsts, seconds, limit = v_fill(MAX_EXPONENT)
    cdef Py_ssize_t i
    for _ in range(MAX_STEPS):
        sums = firsts = seconds = v_zero()
        for i in range(n_vectors):
            x = v_at_most(v_load(gaps + i * LANES) * v_fill(expf(guess)), limit)
            weight = v_select(v_mask_ge(x, limit), v_zero(), v_exp(-x))
            v_store(weights + i * LANES, weight)
            sums, firsts, seconds = sums + weight, firsts + weight * x, seconds + weight * x * x
        total = v_sum(sums)
        mean = v_sum(firsts) / total
        excess, variance = logf(total) + mean - entropy, v_sum(seconds) / total - mean * mean
        if fabsf(excess) < TOLERANCE or high - low < TOLERANCE:
            break
        if excess > 0:
            low = guess
        else:
            high = guess
        guess += excess / max(variance, <float>1e-10)
        if not low < guess < high:
            guess = (low + high) / 2
    return total
