import numpy as np
from numpy.typing import NDArray

def ratios_above_one(
    row_starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    counts: NDArray[np.float32],
    row_factors: NDArray[np.float32],
    column_factors: NDArray[np.float32],
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float32]]: ...
