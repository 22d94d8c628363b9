from typing import final

import numpy as np
from numpy.typing import NDArray

def merge_copies(
    matrix: NDArray[np.float32], rows: NDArray[np.int32], copies: list[NDArray[np.float32]]
) -> None: ...

@final
class WordComposer:
    def __init__(
        self, matrix: NDArray[np.float32], offsets: NDArray[np.int64], rows: NDArray[np.int32]
    ) -> None: ...
    def compose(
        self, words: NDArray[np.int32], vectors: NDArray[np.float32], copies: NDArray[np.float32]
    ) -> None: ...
    def update_own_rows(
        self,
        words: NDArray[np.int32],
        vectors: NDArray[np.float32],
        copies: NDArray[np.float32],
        own_share: float,
    ) -> None: ...
    def list_uses(
        self, words: NDArray[np.int32], thread: int, n_threads: int
    ) -> NDArray[np.uint64]: ...
    def add_changes(self, uses: NDArray[np.uint64], changes: NDArray[np.float32]) -> None: ...
