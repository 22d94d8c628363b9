import numpy as np
from numpy.typing import NDArray

class Shard:
    def __init__(
        self, tokens: NDArray[np.int32], start: int, stop: int, n_words: int, reach: int
    ) -> None: ...
    def occurrences(self) -> NDArray[np.int64]: ...

class Counter:
    def __init__(
        self, weights: NDArray[np.uint64], shifts: NDArray[np.int32], n_words: int
    ) -> None: ...
    def count(
        self, shard: Shard, start: int, stop: int, runs: list[tuple[np.ndarray, ...]], unit: float
    ) -> tuple[NDArray[np.int64], NDArray[np.int32], np.ndarray]: ...
