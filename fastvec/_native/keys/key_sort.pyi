import numpy as np
from numpy.typing import NDArray

def sort_keys(
    text: NDArray[np.uint8], offsets: NDArray[np.int64], rows: NDArray[np.int64]
) -> NDArray[np.int64]: ...
