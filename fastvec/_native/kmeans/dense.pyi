from typing import final

import numpy as np
from numpy.typing import NDArray

GROUP_ROWS: int
MAX_DIM: int
MAX_GROUPS: int
MAX_SEEDS: int
MAX_SQUARE_EXPONENT: int
NARROW_GROUP: int
TILE_POINTS: int
TILE_STRIPS: int
WIDE_GROUP: int

@final
class Points:
    def __init__(self, rows: np.ndarray, origin: NDArray[np.float64], scale: float) -> None: ...
    def encode(self, start: int, stop: int) -> tuple[NDArray[np.float64], float, float]: ...
    def transpose(self, start: int, stop: int, to_strips: bool) -> None: ...

@final
class Clustering:
    def __init__(
        self,
        points: Points,
        weights: NDArray[np.float64],
        centers: NDArray[np.float64],
        group_slots: int,
        is_spherical: bool,
        is_single: bool,
    ) -> None: ...
    @property
    def labels(self) -> NDArray[np.int32]: ...
    def arrange(self, order: NDArray[np.int64]) -> None: ...
    def forget_bounds(self, error_share: float) -> None: ...
    def assign(self, start: int, stop: int) -> tuple[NDArray[np.int32], int]: ...
    def relabel(self, rows: NDArray[np.int64], labels: NDArray[np.int64]) -> NDArray[np.int32]: ...
    def update(self, moves: NDArray[np.int32], start: int, stop: int) -> None: ...
    def finish_update(self) -> tuple[float, list[int]]: ...
    def measure(self, start: int, stop: int, squares: NDArray[np.float64]) -> None: ...

@final
class Sample:
    def __init__(
        self,
        points: Points,
        squares: NDArray[np.float64],
        rows: NDArray[np.int64],
        weights: NDArray[np.float64],
    ) -> None: ...
    def choose_seeds(
        self,
        proposals: NDArray[np.int64],
        thresholds: NDArray[np.float64],
        n_trials: int,
        n_wanted: int,
    ) -> NDArray[np.int64]: ...

def squared_distances(centers: np.ndarray, row: NDArray[np.float64]) -> NDArray[np.float64]: ...
def lower_distances(
    points: Points, seeds: NDArray[np.int64], start: int, stop: int, squares: NDArray[np.float64]
) -> None: ...
