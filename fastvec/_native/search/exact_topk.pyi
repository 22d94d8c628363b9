from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

GROUP: int

class Metric(IntEnum):
    COSINE = 0
    DOT = 1
    EUCLIDEAN = 2
    MULTIPLY = 3
    DIRECTION = 4

class Terms:
    def __init__(self, vectors: NDArray[np.float32], places: NDArray[np.int64]) -> None: ...

class Index:
    def __init__(
        self, matrix: np.ndarray, codes: NDArray[np.uint8], directions: NDArray[np.float32]
    ) -> None: ...
    def build(self, start: int, stop: int) -> None: ...
    def search(
        self,
        queries: NDArray[np.float32],
        k: int,
        metric: Metric,
        n_negative: int,
        excluded: NDArray[np.int64],
        excluded_offsets: NDArray[np.int64],
        ranges: NDArray[np.int64],
        terms: Terms | None = None,
    ) -> tuple[NDArray[np.int64], NDArray[np.float32]]: ...
