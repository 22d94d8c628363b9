import numpy as np
from numpy.typing import NDArray

NARROW: int

def centre(
    block: np.ndarray,
    classes: NDArray[np.int64],
    counts: NDArray[np.int64],
    origins: np.ndarray,
    rests: NDArray[np.float64],
    centred: np.ndarray,
) -> None: ...
def narrow_scatter(
    block: np.ndarray, mean: NDArray[np.float64], scatter: NDArray[np.float64]
) -> None: ...
