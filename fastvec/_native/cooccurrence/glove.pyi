from typing import final

import numpy as np
from numpy.typing import NDArray

def shuffle_into_blocks(
    row_starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    counts: NDArray[np.float32],
    group: int,
    group_bits: int,
    seed: int,
) -> tuple[NDArray[np.uint64], NDArray[np.int64]]: ...

@final
class BlockQueue:
    def __init__(
        self,
        pairs: NDArray[np.uint64],
        block_starts: NDArray[np.int64],
        rows: NDArray[np.float32],
        scalars: NDArray[np.float32],
        *,
        n_groups: int,
        dim: int,
        x_max: float,
        alpha: float,
        learning_rate: float,
        log_offset: float,
        start_weight: float,
        heavy_weight: float,
        min_bias_weight: float,
    ) -> None: ...
    def fill(self, word_groups: NDArray[np.int64], context_groups: NDArray[np.int64]) -> None: ...
    def loss(self) -> float: ...
    def train(self, n_blocks: int) -> int: ...
