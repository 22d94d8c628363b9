from typing import Any, final

import numpy as np
from numpy.typing import NDArray

BUDGETS_PER_OCTAVE: int
SLOTS_IN_BLOCK: int

@final
class Projection:
    @property
    def dim(self) -> int: ...
    @property
    def width(self) -> int: ...
    def __init__(
        self,
        origin: NDArray[np.float32],
        gain: float,
        axes: NDArray[np.uint8],
        scales: NDArray[np.float32],
        width: int,
        normalizes: bool,
    ) -> None: ...
    def transform(
        self, rows: Any, start: int, stop: int
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]: ...

@final
class Prober:
    def __init__(
        self,
        projection: Projection,
        centroids: NDArray[np.uint8],
        scales: NDArray[np.float32],
        offsets: NDArray[np.float32],
        anchors: NDArray[np.float32],
        sizes: NDArray[np.int32],
        blocks: NDArray[np.int32],
        rows: NDArray[np.int32],
        n_rows: int,
        spread: float,
        by_distance: bool,
    ) -> None: ...
    def costs(self, queries: NDArray[np.float32]) -> NDArray[np.float32]: ...
    def candidates(
        self,
        queries: NDArray[np.float32],
        k: int,
        rank: float,
        budgets: NDArray[np.float32],
        pool_size: int,
        allowed: NDArray[np.uint64] | None = None,
        first_row: int = 0,
        ranked: bool = False,
    ) -> tuple[NDArray[np.int64], list[int]]: ...
