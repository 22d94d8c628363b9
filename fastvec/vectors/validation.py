"""Checks of the matrices and counts that become vectors."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastvec.core.keys import Keys
from fastvec.core.memory import row_blocks
from fastvec.core.underflow import underflow_error, underflows
from fastvec.core.validation import MAX_DIM


def check_matrix(keys: Keys, given: ArrayLike) -> NDArray[np.float32]:
    """Return a float32 copy of a user's matrix, if it has a finite row for each key."""
    with np.errstate(over="ignore"):  # `check_finite` names the key.
        matrix = np.array(given, np.float32, order="C")
    if matrix.ndim != 2 or len(matrix) != len(keys) or not 0 < matrix.shape[1] <= MAX_DIM:
        raise ValueError(
            f"{len(keys)} keys need a matrix of {len(keys)} rows and 1 to {MAX_DIM:,} columns; "
            f"got shape {matrix.shape}"
        )
    check_finite(keys, matrix)
    check_no_underflow("the matrix", given, matrix)
    return matrix


def check_counts(n_keys: int, given: ArrayLike) -> NDArray[np.int64]:
    """Return an int64 copy of a user's counts, if there is a whole number for each key."""
    with np.errstate(invalid="ignore"):
        counts = np.array(given).astype(np.int64)
    if counts.shape != (n_keys,) or ((counts < 0) | (counts != given)).any():
        raise ValueError(f"counts must be {n_keys} whole numbers, none of them negative")
    return counts


def check_finite(keys: Keys, matrix: np.ndarray) -> None:
    """Raise a `ValueError` that names the first key whose row holds NaN or infinity."""
    for rows in row_blocks(*matrix.shape):
        if not np.isfinite(matrix[rows]).all():
            key = keys[rows.start + int(np.isfinite(matrix[rows]).all(axis=1).argmin())]
            raise ValueError(
                f"the vector of {key!r} holds NaN, infinity or a value too large for {matrix.dtype}"
            )


def check_no_underflow(name: str, given: ArrayLike, matrix: NDArray[np.float32]) -> None:
    """Raise if `given` is not all zero, but its float32 form `matrix` is."""
    if underflows(given, matrix):
        raise underflow_error(name)


def read_only_view(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view
