import numpy as np
from numpy.typing import NDArray

def count_documents(
    ids: NDArray[np.int32], bounds: NDArray[np.int64], n_words: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...
def index_uses(
    ids: NDArray[np.int32],
    bounds: NDArray[np.int64],
    n_documents: NDArray[np.int64],
    n_wanted: NDArray[np.int64],
) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...
