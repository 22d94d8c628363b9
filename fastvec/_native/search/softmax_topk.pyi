import numpy as np
from numpy.typing import NDArray

def top_probabilities(
    logits: NDArray[np.float32], k: int, sigmoid: bool
) -> tuple[NDArray[np.int64], NDArray[np.float64]]: ...
