"""The check that numbers have not all become zeros on their way to float32."""

import numpy as np
from numpy.typing import ArrayLike


def underflows(given: ArrayLike, narrowed: np.ndarray) -> bool:
    """Return whether `given` is not all zero, but its form in a narrower type is.

    One tiny row among others may underflow, since it is only noise beside them.
    """
    # The first row nearly always settles it.
    return not (narrowed[:1].any() or narrowed.any()) and bool(np.asarray(given, np.float64).any())


def underflow_error(name: str) -> ValueError:
    return ValueError(f"{name} is too small for float32; scale it up")
