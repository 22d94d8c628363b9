"""The logistic loss and its gradient, for a SIMD vector of scores at a time."""

from libc.math cimport M_LN2
from libc.stdint cimport uint32_t

from common.simd cimport (
    v_at_least, v_at_most, v_exp, v_fill, v_frexp, v_log, v_select, v_sum, v_zero, vfloat,
)

cdef enum:
    SCORE_LIMIT = 20  # a sigmoid is flat in float32 long before

# The loss is the logarithm of a running product, which costs far less than a sum of logarithms.
# Each lane holds its product as `mantissa * 2**power`, so that it cannot overflow.
ctypedef struct LossProduct:
    vfloat mantissa
    vfloat power


cdef inline LossProduct zero_loss() noexcept nogil:
    return LossProduct(v_fill(1), v_zero())


cdef inline double total_loss(const LossProduct* loss) noexcept nogil:
    """Return the sum of the losses in nats, which is the logarithm of the lanes' product."""
    return v_sum(v_log(loss.mantissa)) + M_LN2 * v_sum(loss.power)


cdef inline vfloat logistic_gradient(
    vfloat scores, uint32_t labels, uint32_t used, float learning_rate, LossProduct* loss
) noexcept nogil:
    """Return learning_rate * (label - sigmoid(score)), where bit `i` of `labels` is lane `i`'s.

    The losses of the lanes whose bits are set in `used` are added to `loss`.
    """
    cdef vfloat power, one = v_fill(1)
    cdef vfloat sign = v_select(labels, -one, one)
    cdef vfloat signed_scores = v_at_most(sign * scores, v_fill(SCORE_LIMIT))
    cdef vfloat odds = v_exp(v_at_least(signed_scores, v_fill(-SCORE_LIMIT)))  # against the label
    loss.mantissa = v_frexp(loss.mantissa * v_select(used, one + odds, one), &power)
    loss.power = loss.power + power
    return sign * v_fill(-learning_rate) * odds / (one + odds)
