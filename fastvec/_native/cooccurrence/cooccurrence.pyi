from collections.abc import Sequence
from typing import final

import numpy as np
from numpy.typing import NDArray

INDEX_PADDING: int

@final
class RowCounter:
    def __init__(
        self, weights: NDArray[np.uint64], first_columns: NDArray[np.int32], n_words: int
    ) -> None: ...
    def count_rows(
        self,
        words: NDArray[np.int32],
        positions: NDArray[np.int32],
        word_starts: NDArray[np.int64],
        start: int,
        partials: Sequence[tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.uint64]]],
        unit: float,
    ) -> tuple[NDArray[np.int64], NDArray[np.int32], np.ndarray]: ...

def split_column_blocks(
    row_lengths: NDArray[np.int64],
    columns: NDArray[np.int32],
    values: NDArray[np.float32],
    n_blocks: int,
    block_width: int,
) -> list[tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float32]]]: ...
