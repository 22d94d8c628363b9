import numpy as np
from numpy.typing import NDArray

def assign(
    points: np.ndarray,
    members: NDArray[np.int32],
    centroids: NDArray[np.float32],
    codes: NDArray[np.uint8],
    scales: NDArray[np.float32],
    offsets: NDArray[np.float32],
    groups: NDArray[np.int64],
    labels: NDArray[np.uint16],
    spills: NDArray[np.uint16] | None = None,
) -> None: ...
def group_by_label(
    rows: NDArray[np.int32], labels: NDArray[np.uint16]
) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...
