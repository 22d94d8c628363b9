import numpy as np
from numpy.typing import NDArray

def hash_ngrams(
    text: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    shortest: int,
    longest: int,
    n_buckets: int,
    code_points: bool = False,
) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...
