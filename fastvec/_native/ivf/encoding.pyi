import numpy as np
from numpy.typing import NDArray

def encode_cells(
    points: np.ndarray,
    members: NDArray[np.int32],
    offsets: NDArray[np.int64],
    centroids: NDArray[np.float32],
    first_blocks: NDArray[np.int64],
    by_distance: bool,
    blocks: NDArray[np.int32],
    rows: NDArray[np.int32],
    anchors: NDArray[np.float32],
) -> None: ...
