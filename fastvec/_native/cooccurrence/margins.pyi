import numpy as np
from numpy.typing import NDArray

def add_row_sums(
    row_starts: NDArray[np.int64], values: NDArray[np.float32], sums: NDArray[np.float64]
) -> None: ...
def centre_and_scale(
    rows: NDArray[np.float32],
    terms: NDArray[np.float32],
    centre: NDArray[np.float32],
    scales: NDArray[np.float32],
) -> None: ...
