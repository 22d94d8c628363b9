import numpy as np
from numpy.typing import NDArray

def add_rows(
    row_starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    values: NDArray[np.float64],
    labels: NDArray[np.int32],
    shares: NDArray[np.float64],
    means: NDArray[np.float64],
) -> None: ...
def move_centers(
    means: NDArray[np.float64],
    totals: NDArray[np.float64],
    origin: NDArray[np.float64],
    scale: float,
    is_spherical: bool,
    is_single: bool,
    centers: NDArray[np.float64],
    centroids: NDArray[np.float64],
) -> float: ...
