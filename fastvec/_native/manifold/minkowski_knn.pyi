import numpy as np
from numpy.typing import NDArray

def search(
    queries: np.ndarray, points: np.ndarray, k: int, is_chebyshev: bool, first_own_row: int
) -> tuple[NDArray[np.int32], NDArray[np.float64]]: ...
