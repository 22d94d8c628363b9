import numpy as np
from numpy.typing import NDArray

def copy_segments(
    tokens: NDArray[np.int32], segments: NDArray[np.int64], margin: int
) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...
def distinct_ids(tokens: NDArray[np.int32], n_ids: int) -> NDArray[np.int32]: ...
