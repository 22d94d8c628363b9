import numpy as np
from numpy.typing import NDArray

def multiply(
    row_starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    values: NDArray[np.float32],
    dense: NDArray[np.float32],
    result: NDArray[np.float32],
) -> None: ...
