import numpy as np
from numpy.typing import NDArray

def cut(
    tokens: NDArray[np.int32], segments: NDArray[np.int64], reach: int
) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...
def occurring(tokens: NDArray[np.int32], n_words: int) -> NDArray[np.int32]: ...
