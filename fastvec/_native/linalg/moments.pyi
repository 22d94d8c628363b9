import numpy as np
from numpy.typing import NDArray

MAX_NARROW: int

def center_by_class(
    block: np.ndarray,
    classes: NDArray[np.int64],
    counts: NDArray[np.int64],
    origins: np.ndarray,
    offsets: NDArray[np.float64],
    centered: np.ndarray,
) -> None: ...
def narrow_scatter(
    block: np.ndarray, mean: NDArray[np.float64], scatter: NDArray[np.float64]
) -> None: ...
