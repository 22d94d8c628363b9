import numpy as np
from numpy.typing import NDArray

def mean_rows(
    matrix: np.ndarray,
    rows: NDArray[np.int32],
    offsets: NDArray[np.int64],
    weights: NDArray[np.float32] | None,
    means: NDArray[np.float32],
) -> None: ...
