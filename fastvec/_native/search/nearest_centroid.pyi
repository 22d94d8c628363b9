import numpy as np
from numpy.typing import NDArray

def nearest_centroids(
    points: NDArray[np.float32], centroids: NDArray[np.float32]
) -> tuple[NDArray[np.int32], NDArray[np.float32]]: ...
