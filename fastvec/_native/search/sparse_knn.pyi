import numpy as np
from numpy.typing import NDArray

QUERIES: int

class Rows:
    def __init__(
        self,
        starts: NDArray[np.int64],
        columns: NDArray[np.int32],
        values: NDArray[np.float32],
        n_columns: int,
    ) -> None: ...

def search(
    queries: Rows, first: int, points: Rows, rows: NDArray[np.int32], squares: NDArray[np.float32]
) -> None: ...
