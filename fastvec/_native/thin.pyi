import numpy as np
from numpy.typing import NDArray

def add_product(
    large: np.ndarray, origin: np.ndarray, thin: np.ndarray, result: np.ndarray
) -> None: ...
def centre(
    block: np.ndarray,
    classes: NDArray[np.int64],
    counts: NDArray[np.int64],
    origins: np.ndarray,
    rests: NDArray[np.float64],
    centred: np.ndarray,
) -> None: ...
