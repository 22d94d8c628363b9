"""Vectors at unit length."""

import numpy as np
from numpy.typing import NDArray

from fastvec._native import angles


def unit(rows: np.ndarray) -> NDArray[np.float32]:
    """Scale the last axis to length 1, leaving zeros as they are."""
    flat = np.ascontiguousarray(rows, np.float32).reshape(-1, rows.shape[-1])
    units = np.empty_like(flat)
    angles.scale_to_unit(flat, units)
    return units.reshape(rows.shape)
