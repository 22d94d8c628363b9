"""Rules for the number, signs and range of components, which every reducer shares."""

import numpy as np

from fastvec.core.validation import check_integer
from fastvec.linalg.matmul import FloatType


def count_components(n_components: int | None, limit: int, reason: str) -> int:
    """Return `n_components`, or `limit` for None. The error for too many gives the `reason`."""
    if n_components is None:
        return limit
    if check_integer("n_components", n_components, 1) > limit:
        raise ValueError(f"n_components={n_components} is too many: {reason} allow at most {limit}")
    return int(n_components)


def describe_shape(n_rows: int, n_columns: int) -> str:
    return f"n_samples={n_rows} and n_features={n_columns}"


def component_signs(rows: np.ndarray) -> np.ndarray:
    """Return the signs that make each row's largest entry positive, as scikit-learn's are."""
    return np.where(rows.max(axis=1) < -rows.min(axis=1), -1, 1).astype(rows.dtype)


def pad_columns(values: np.ndarray, width: int, dtype: FloatType) -> np.ndarray:
    """Return a copy widened to `width` with zeros, for the components past the data's rank."""
    padded = np.zeros((*values.shape[:-1], width), dtype)
    padded[..., : values.shape[-1]] = values
    return padded


def check_variance_fits(variance: float, dtype: FloatType) -> None:
    """Refuse a variance that would overflow the type of the fitted attributes."""
    if variance > float(np.finfo(dtype).max):
        raise ValueError("the variance is too large for float32; pass float64, or scale the data")
