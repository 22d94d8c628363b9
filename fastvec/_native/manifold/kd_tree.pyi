from typing import final

import numpy as np
from numpy.typing import NDArray

@final
class KdTree:
    def __init__(self, points: NDArray[np.float32], cell_size: int, seed: int) -> None: ...
    @property
    def order(self) -> NDArray[np.int64]: ...
    def split(self, start: int, stop: int, n_levels: int) -> int: ...

def join_cells(
    probes: NDArray[np.int64], n_apart: int, cell_size: int, n_points: int
) -> list[NDArray[np.int64]]: ...
