import numpy as np
from numpy.typing import NDArray

def sort_keys(
    text: NDArray[np.uint8], offsets: NDArray[np.int64], rows: NDArray[np.int64]
) -> NDArray[np.int64]: ...
def assign_parts(
    text: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    counts: NDArray[np.int64],
    splitters: NDArray[np.int64],
    start: int,
    stop: int,
    parts: NDArray[np.uint8],
) -> NDArray[np.int64]: ...
