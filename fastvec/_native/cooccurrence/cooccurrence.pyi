from collections.abc import Sequence
from typing import final

import numpy as np
from numpy.typing import NDArray

@final
class IndexedChunk:
    def __init__(
        self, tokens: NDArray[np.int32], start: int, stop: int, n_words: int, radius: int
    ) -> None: ...
    def cumulative_counts(self) -> NDArray[np.int64]: ...

@final
class RowCounter:
    def __init__(
        self, weights: NDArray[np.uint64], first_columns: NDArray[np.int32], n_words: int
    ) -> None: ...
    def count_rows(
        self,
        chunk: IndexedChunk,
        start: int,
        stop: int,
        partials: Sequence[tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.uint64]]],
        unit: float,
    ) -> tuple[NDArray[np.int64], NDArray[np.int32], np.ndarray]: ...
