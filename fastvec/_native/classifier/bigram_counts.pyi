import numpy as np
from numpy.typing import NDArray

def likely_bigrams(
    text: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    n_partners: NDArray[np.int64],
    n_buckets: int,
) -> NDArray[np.int32]: ...
