import numpy as np
from numpy.typing import NDArray

def multiply(
    row_starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    values: np.ndarray,
    dense: np.ndarray,
    result: np.ndarray,
) -> None: ...
