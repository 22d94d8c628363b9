import numpy as np
from numpy.typing import NDArray

def multiply_to_dense(
    row_starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    values: np.ndarray,
    codes: NDArray[np.int32],
    scale: float,
    slots: np.ndarray,
    result: np.ndarray,
) -> None: ...
def multiply_to_sparse(
    row_starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    values: np.ndarray,
    codes: NDArray[np.int32],
    scale: float,
    slots: np.ndarray,
    row_ends: NDArray[np.int64],
    result_columns: NDArray[np.int32],
    result_values: np.ndarray,
) -> None: ...
