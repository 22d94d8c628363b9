import numpy as np
from numpy.typing import NDArray

def deal_entries(
    row_starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    counts: NDArray[np.float32],
    group: int,
    group_bits: int,
    seed: int,
) -> tuple[NDArray[np.uint64], NDArray[np.int64]]: ...

class Fit:
    def __init__(
        self,
        entries: NDArray[np.uint64],
        block_starts: NDArray[np.int64],
        weights: NDArray[np.float32],
        scalars: NDArray[np.float32],
        n_groups: int,
        dim: int,
        x_max: float,
        alpha: float,
        rate: float,
        log_offset: float,
        start_weight: float,
        heavy_weight: float,
    ) -> None: ...
    def start(self, words: NDArray[np.int64], contexts: NDArray[np.int64]) -> None: ...
    def loss(self) -> float: ...
    def train(self, n_blocks: int) -> int: ...
