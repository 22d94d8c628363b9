"""The most probable words of a prediction, without computing every word's probability.

One pass over the logits selects the highest, and a second sums the softmax's denominator.
"""

import numpy as np

from libc.math cimport exp
from libc.stdint cimport INT32_MAX, int32_t

from common.simd cimport (
    LANES, v_at_least, v_at_most, v_exp, v_fill, v_load_some, v_select, v_sum, v_zero, vfloat,
)
from search.topk cimport (
    Entry, TopK, entry_score, first_lanes, roomy_capacity, topk_finish, topk_init, topk_push_array,
)

cdef enum:
    MAX_EXPONENT = 80  # exp of it fits float32, and a smaller term adds nothing to the sum
    FLOAT32_RUN = 64  # vectors that are summed in float32, before the sum moves to float64


cdef double sum_weights(
    const float* logits, Py_ssize_t n, float shift, float offset
) noexcept nogil:
    """Return the sum of `1 / (offset + exp(shift - logit))` over `n` logits."""
    cdef Py_ssize_t i
    cdef vfloat exponents, weights, sums = v_zero(), limit = v_fill(MAX_EXPONENT)
    cdef double total = 0
    for i from 0 <= i < n by LANES:
        exponents = v_fill(shift) - v_load_some(logits + i, n - i)
        exponents = v_at_least(v_at_most(exponents, limit), -limit)
        weights = v_fill(1) / (v_fill(offset) + v_exp(exponents))
        sums += v_select(first_lanes(n - i), weights, v_zero())
        if i % (FLOAT32_RUN * LANES) == 0:
            total += v_sum(sums)
            sums = v_zero()
    return total + v_sum(sums)


def top_probabilities(const float[::1] logits, Py_ssize_t k, bint sigmoid):
    """Return the rows of the `k` highest logits, best first, and their probabilities.

    A probability is proportional to `exp(logit)`, or with `sigmoid` to the logit's sigmoid. The
    probabilities of all rows sum to 1.
    """
    cdef Py_ssize_t i, n = logits.shape[0]
    if not 0 < n <= INT32_MAX:
        raise ValueError(f"cannot rank {n} words")
    cdef Py_ssize_t n_selected = max(min(k, n), 1)  # The highest logit is needed in any case.
    rows = np.empty(roomy_capacity(n_selected), np.int64)
    probabilities = np.empty(n_selected)
    cdef Entry[::1] entries = rows
    cdef double[::1] probabilities_out = probabilities
    cdef TopK top
    with nogil:
        topk_init(&top, n_selected, &entries[0], entries.shape[0])
        topk_push_array(&top, &logits[0], n)
        topk_finish(&top, &entries[0])
    rows[:n_selected].sort()

    # Either weight is proportional to 1 / (offset + exp(shift - logit)). The shift brings the
    # largest weight near 1, so that nothing overflows.
    cdef float highest = entry_score(entries[0])
    cdef float shift = min(highest, 0) if sigmoid else highest
    cdef float offset = exp(shift) if sigmoid else 0
    cdef double total
    with nogil:
        total = sum_weights(&logits[0], n, shift, offset)
        for i in range(n_selected):
            probabilities_out[i] = (
                1 / (offset + exp(<double>shift - entry_score(entries[i]))) / total
            )
            entries[i] = <int32_t>entries[i]  # the entry's row
    return rows[:min(k, n)], probabilities[:k]
