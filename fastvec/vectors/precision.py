"""The two types that vectors are stored in: float32, and float16 in half the space."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastvec._native.vectors.convert import to_float16
from fastvec.core.state import checked_array


def stored_as(values: np.ndarray, dtype: DTypeLike) -> np.ndarray | None:
    """Return contiguous vectors in either type, or None if a value is too large for float16."""
    if np.dtype(dtype) != np.float16 or values.dtype == dtype:
        return values.astype(dtype, copy=False)
    halves = np.empty(values.shape, np.float16)
    return halves if to_float16(values.ravel(), halves.ravel().view(np.uint16)) else None


def checked_vectors(array: Any, *shape: int | None) -> np.ndarray:
    """Return an array from a file if it has either type, and this shape."""
    is_half = getattr(array, "dtype", None) == np.float16
    return checked_array(array, np.float16 if is_half else np.float32, *shape)
