from enum import IntEnum
from typing import final

import numpy as np
from numpy.typing import NDArray

GROUP_ROWS: int

class Metric(IntEnum):
    COSINE = 0
    DOT = 1
    EUCLIDEAN = 2
    COSMUL = 3
    PAIR_DIRECTION = 4

@final
class SharedTerms:
    def __init__(self, vectors: NDArray[np.float32], term_indices: NDArray[np.int64]) -> None: ...

@final
class Scanner:
    def __init__(
        self, matrix: np.ndarray, codes: NDArray[np.uint8], quantizations: NDArray[np.float32]
    ) -> None: ...
    def encode(self, start: int, stop: int) -> None: ...
    def cosines(
        self, vector: NDArray[np.float32], start: int, stop: int, cosines: NDArray[np.float32]
    ) -> None: ...
    def search(
        self,
        queries: NDArray[np.float32],
        k: int,
        metric: Metric,
        n_negative: int,
        excluded: NDArray[np.int64],
        excluded_offsets: NDArray[np.int64],
        ranges: NDArray[np.int64],
        terms: SharedTerms | None = None,
    ) -> tuple[NDArray[np.int64], NDArray[np.float32]]: ...
