"""What an object is saved as, and checks of the arrays that come back from a file."""

from typing import Any

import numpy as np

State = dict[str, Any]
"""JSON values and arrays, in dictionaries to any depth."""


def checked_array(array: Any, dtype: type, *shape: int | None) -> np.ndarray:
    """Return an array from a file if it has this type and shape, where None is any length."""
    if not isinstance(array, np.ndarray):
        raise ValueError(f"it holds {array!r:.40} in place of an array")
    if array.dtype != dtype or array.ndim != len(shape):
        raise ValueError(f"an array has type {array.dtype} and shape {array.shape}")
    if any(wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True)):
        raise ValueError(f"an array has shape {array.shape} in place of {shape}")
    return array


def is_sorted(values: np.ndarray) -> bool:
    """Return whether `values` never decrease. It compares them, since `np.diff` can overflow."""
    return bool((values[1:] >= values[:-1]).all())
