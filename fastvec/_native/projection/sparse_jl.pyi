import numpy as np
from numpy.typing import NDArray

def to_dense(
    row_starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    values: np.ndarray,
    codes: NDArray[np.int32],
    scale: float,
    slots: np.ndarray,
    result: np.ndarray,
) -> None: ...
def to_sparse(
    row_starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    values: np.ndarray,
    codes: NDArray[np.int32],
    scale: float,
    slots: np.ndarray,
    ends: NDArray[np.int64],
    found_columns: NDArray[np.int32],
    found_values: np.ndarray,
) -> None: ...
