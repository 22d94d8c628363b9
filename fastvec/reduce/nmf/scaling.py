"""Poses an NMF in units in which the powers of the data neither overflow nor vanish."""

import math
from typing import NamedTuple

import numpy as np

from fastvec.reduce.nmf.solver import NO_PENALTY, ElasticNetPenalty

# Data whose largest value lies within 2 to the power of plus or minus this is left as it is.
MAX_USUAL_EXPONENT = 24


class NmfUnits(NamedTuple):
    """The solver works on `X / root**2`, for a loss of the given `beta`. `root` is a power of 2."""

    root: float
    beta: float

    @property
    def error_unit(self) -> float:
        """The factor from the root of the solver's loss to that of the caller's."""
        try:
            return self.root**self.beta
        except OverflowError:
            return math.inf

    def scale_penalty(
        self, alpha: float, l1_ratio: float, length: int, factor_unit: float
    ) -> ElasticNetPenalty:
        """Return the solver's penalty on a factor that has been divided by `factor_unit`.

        scikit-learn multiplies `alpha` by `length`, the number of rows in the other factor.
        """
        if not alpha:
            return NO_PENALTY
        if not self.error_unit:
            raise ValueError("NMF's loss vanishes beside the penalty; scale the data")
        l1 = length * alpha / self.error_unit * factor_unit / self.error_unit
        return ElasticNetPenalty(l1 * l1_ratio, l1 * factor_unit * (1 - l1_ratio))


def choose_root(highest: float, beta: float = 2) -> float:
    """Return a power of two whose square is near `highest`, or 1 if that is of a usual size.

    Float32 holds the powers that a loss takes of a usual size, so a steep loss has fewer of those.
    """
    limit = 2.0 ** (MAX_USUAL_EXPONENT / max(1, abs(beta - 1)))
    if highest == 0 or 1 / limit <= highest <= limit:
        return 1.0
    return 2.0 ** (math.frexp(highest)[1] // 2)


def unscale_factor(factor: np.ndarray, unit: float, dtype: np.dtype) -> np.ndarray:
    """Return a contiguous copy of `factor * unit` in `dtype`, or raise if that overflows."""
    with np.errstate(over="ignore", invalid="ignore"):
        factor = np.multiply(factor, unit, order="C").astype(dtype, copy=False)
    if not np.isfinite(factor.max()):
        raise ValueError(f"NMF overflowed {dtype}; scale the data, the start or the penalty")
    return factor
