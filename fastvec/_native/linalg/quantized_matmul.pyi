import numpy as np
from numpy.typing import NDArray

IS_FASTER_THAN_FLOATS: bool

def quantize(
    rows: NDArray[np.float32], codes: NDArray[np.uint8], scales: NDArray[np.float32]
) -> None: ...
def multiply(
    row_starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    values: NDArray[np.float32],
    codes: NDArray[np.uint8],
    scales: NDArray[np.float32],
    result: NDArray[np.float32],
    adds: bool,
) -> None: ...
