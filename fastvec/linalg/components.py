"""The number, signs and range of components, alike for every reducer."""

from typing import Any

import numpy as np

from fastvec.core.validation import check_integer
from fastvec.linalg.matmul import FloatType


def count_components(wanted: Any, most: int, reason: str) -> int:
    """Return `n_components`, where None is the most that the data allows."""
    if wanted is not None and check_integer("n_components", wanted, 1) > most:
        raise ValueError(f"n_components={wanted} is too many: {reason} allow at most {most}")
    return most if wanted is None else int(wanted)


def describe_shape(n_rows: int, n_columns: int) -> str:
    return f"n_samples={n_rows} and n_features={n_columns}"


def component_signs(rows: np.ndarray) -> np.ndarray:
    """Return the signs that make each row's largest entry positive, as scikit-learn's are."""
    return np.where(rows.max(axis=1) < -rows.min(axis=1), -1, 1).astype(rows.dtype)


def pad_columns(values: np.ndarray, width: int, dtype: FloatType) -> np.ndarray:
    """Return a copy that has zeros for the components past the data's rank."""
    padded = np.zeros((*values.shape[:-1], width), dtype)
    padded[..., : values.shape[-1]] = values
    return padded


def check_variance_fits(variance: float, dtype: FloatType) -> None:
    if variance > float(np.finfo(dtype).max):
        raise ValueError("the variance is too large for float32; pass float64, or scale the data")
