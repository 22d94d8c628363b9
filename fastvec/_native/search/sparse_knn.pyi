from typing import final

import numpy as np
from numpy.typing import NDArray

MAX_QUERIES: int

@final
class CsrPoints:
    def __init__(
        self,
        starts: NDArray[np.int64],
        columns: NDArray[np.int32],
        values: NDArray[np.float32],
        n_columns: int,
    ) -> None: ...

def search(
    queries: CsrPoints, start: int, stop: int, points: CsrPoints, k: int
) -> tuple[NDArray[np.int64], NDArray[np.float32]]: ...
