"""The likeliest words of a prediction, in two passes over its scores."""

import numpy as np

from libc.math cimport INFINITY, exp
from libc.stdint cimport int64_t, uint32_t

from search.topk cimport Result, keep_best, result_of, row_in, score_in
from common.simd cimport (
    LANES, lowest_bit, v_at_least, v_at_most, v_exp, v_fill, v_load_some, v_mask_ge, v_select,
    v_sum, v_zero, vfloat,
)

cdef enum:
    MAX_EXPONENT = 80  # within float32; a smaller term adds nothing to the sum
    RUN = 64  # vectors that are summed in float32


cdef inline uint32_t first_lanes(Py_ssize_t n) noexcept nogil:
    return (1 << min(n, <Py_ssize_t>LANES)) - 1


cdef void select(const float* logits, Py_ssize_t n, Result* best, Py_ssize_t k) noexcept nogil:
    """Put the highest `k` at the front of `best`, which has room for twice as many."""
    cdef Py_ssize_t i, row, n_kept = 0
    cdef float least = -INFINITY
    cdef uint32_t lanes
    for i from 0 <= i < n by LANES:
        # A NaN passes too, so that `k` are always found.
        lanes = v_mask_ge(v_fill(least), v_load_some(logits + i, n - i)) if n_kept >= k else 0
        lanes = ~lanes & first_lanes(n - i)
        while lanes:
            row = i + lowest_bit(lanes)
            lanes &= lanes - 1
            best[n_kept] = result_of(logits[row], row)
            n_kept += 1
            if n_kept == 2 * k:
                n_kept, least = k, score_in(keep_best(best, n_kept, k))
    keep_best(best, n_kept, k)


cdef double total(const float* logits, Py_ssize_t n, float shift, float floor) noexcept nogil:
    cdef Py_ssize_t i
    cdef vfloat x, sums = v_zero(), limit = v_fill(MAX_EXPONENT)
    cdef double found = 0
    for i from 0 <= i < n by LANES:
        x = v_at_least(v_at_most(v_fill(shift) - v_load_some(logits + i, n - i), limit), -limit)
        sums += v_select(first_lanes(n - i), v_fill(1) / (v_fill(floor) + v_exp(x)), v_zero())
        if i % (RUN * LANES) == 0:
            found, sums = found + v_sum(sums), v_zero()
    return found + v_sum(sums)


def top_probabilities(const float[::1] logits, Py_ssize_t k, bint sigmoid):
    """Return the rows of the highest `k` logits, and their shares. Ties go to the lower row.

    Shares are in proportion to the exponential of a logit, or to its `sigmoid`.
    """
    cdef Py_ssize_t i, n = logits.shape[0], n_kept = max(min(k, n), 1)
    if not 0 < n < 2**31:
        raise ValueError(f"cannot rank {n} words")
    found, shares = np.empty(2 * n_kept, np.int64), np.empty(n_kept)
    cdef int64_t[::1] best = found
    cdef double[::1] chances = shares
    with nogil:
        select(&logits[0], n, &best[0], n_kept)
    found[:n_kept][::-1].sort()
    # Both are 1 / (floor + exp(shift - logit)), scaled so that the first is near 1.
    cdef float shift = min(score_in(best[0]), 0) if sigmoid else score_in(best[0])
    cdef float floor = exp(shift) if sigmoid else 0
    cdef double whole
    with nogil:
        whole = total(&logits[0], n, shift, floor)
        for i in range(n_kept):
            chances[i] = 1 / (floor + exp(<double>shift - score_in(best[i]))) / whole
            best[i] = row_in(best[i])
    return found[:min(k, n)], shares[:k]
