from typing import final

import numpy as np
from numpy.typing import NDArray

def mean_contexts(
    ids: NDArray[np.int32],
    positions: NDArray[np.int64],
    table: NDArray[np.float32],
    window: NDArray[np.float32],
    out: NDArray[np.float32],
) -> int: ...

@final
class Resampler:
    def __init__(self, matrix: NDArray[np.float32], n_first: int) -> None: ...
    def observe(self, out: NDArray[np.float32], means: NDArray[np.float32]) -> None: ...
    def shuffle(self, seed: int, out: NDArray[np.float32]) -> None: ...
    def halve(self, seed: int, out: NDArray[np.float32]) -> None: ...
