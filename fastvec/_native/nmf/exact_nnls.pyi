import numpy as np
from numpy.typing import NDArray

def minimize_least_squares(
    gram: NDArray[np.float64], targets: NDArray[np.float64], rows: NDArray[np.float64]
) -> None: ...
def minimize_kl(
    row_starts: NDArray[np.int64],
    columns: NDArray[np.int32] | None,
    values: np.ndarray,
    h: NDArray[np.float64],
    linear: NDArray[np.float64],
    l2: float,
    rows: NDArray[np.float64],
) -> None: ...
